//! Runs a case with its named arrays stored and fused, planned and not, natively and under the interpreter.

use ndarray::{Array1, Array2, ArrayD, Dimension, IntoDimension};
use raddle::{Array, Backend, DType, Element, Error, Report, Result, Settings, jit};

/// Room for a few scalars, each in a cache line of its own, and for the square of vectors in which a reduction
/// combines short rows. Every array that must not take scratch is larger.
const SCALAR_BYTES: usize = 1024;

/// What a case does with each array that it names: store it, or leave it to fuse.
pub type Name = fn(Array) -> Array;

pub type Vector = Array1<i64>;
pub type Matrix = Array2<i64>;

/// Positive numbers in no order.
pub fn numbers<D: Dimension>(
    seed: u64,
    shape: impl IntoDimension<Dim = D>,
) -> ndarray::Array<i64, D> {
    let mut random = fastrand::Rng::with_seed(seed);
    ndarray::Array::from_shape_simple_fn(shape.into_dimension(), || random.i64(1..1000))
}

pub fn permutation(length: usize) -> Vector {
    let mut order: Vec<_> = (0..length as i64).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    order.into()
}

/// A copy of `array` with `change` made to it.
pub fn changed<T: Clone>(array: &T, change: impl FnOnce(&mut T)) -> T {
    let mut copy = array.clone();
    change(&mut copy);
    copy
}

pub fn with_row(matrix: &Matrix, row: usize, values: &Vector) -> Matrix {
    changed(matrix, |matrix| matrix.row_mut(row).assign(values))
}

/// An argument or an expected result.
pub trait Host {
    /// The same values, in a buffer that nothing else holds.
    fn array(&self) -> Array;
}

impl<T: Element, D: Dimension> Host for ndarray::Array<T, D> {
    fn array(&self) -> Array {
        Array::from(self)
    }
}

impl Host for i64 {
    fn array(&self) -> Array {
        Array::from_slice(&[*self], [0usize; 0])
    }
}

impl Host for bool {
    fn array(&self) -> Array {
        Array::from_slice(&[*self], [0usize; 0])
    }
}

fn contents(array: &Array) -> (DType, ArrayD<i64>) {
    (array.dtype(), array.astype(DType::I64).to_ndarray().unwrap())
}

struct Run {
    is_stored: bool,
    settings: Settings,
    report: Report,
    results: Result<Vec<Array>>,
}

impl std::fmt::Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "stored: {}, {:?}\n{}", self.is_stored, self.settings, self.report)
    }
}

/// What a case did, each way.
#[must_use]
pub struct Runs(Vec<Run>);

/// Runs `function` each way, and checks that it leaves the `borrowed` arguments alone.
#[track_caller]
pub fn run<const D: usize, const B: usize, const R: usize>(
    donated: [&dyn Host; D],
    borrowed: [&dyn Host; B],
    function: impl Fn(Name, [Array; D], [Array; B]) -> [Array; R] + Sync,
) -> Runs {
    let (mut runs, base) = (Vec::new(), Settings::current().unwrap());
    for is_stored in [true, false] {
        let name: Name = if is_stored { |x| x.materialize() } else { |x| x };
        let function = jit(|own: [Array; D], lent: [Array; B]| function(name, own, lent));
        for backend in [Backend::best(), Backend::Interpreter] {
            for plans in [true, false] {
                let settings = base.with_backend(backend).with_memory_planning(plans);
                let (own, lent) = (|| donated.map(Host::array), borrowed.map(Host::array));
                let report =
                    settings.scope(|| function.compile(own(), &lent)).unwrap().report().clone();
                let results = settings.scope(|| function.call(own(), &lent)).map(Vec::from);
                let run = Run { is_stored, settings, report, results };
                for (after, before) in lent.iter().zip(borrowed) {
                    assert_eq!(contents(after), contents(&before.array()), "{run}");
                }
                runs.push(run);
            }
        }
    }
    Runs(runs)
}

impl Runs {
    #[track_caller]
    pub fn gives<const R: usize>(&self, expected: [&dyn Host; R]) -> &Runs {
        let expected = expected.map(|x| contents(&x.array()));
        for run in &self.0 {
            let results = run.results.as_ref().unwrap_or_else(|error| panic!("{error}\n{run}"));
            assert_eq!(results.iter().map(contents).collect::<Vec<_>>(), expected, "{run}");
        }
        self
    }

    #[track_caller]
    pub fn fails(&self, is_expected: impl Fn(&Error) -> bool) {
        for run in &self.0 {
            let error = run.results.as_ref().err();
            assert!(error.is_some_and(&is_expected), "{error:?}\n{run}");
        }
    }

    /// Planned, it copies no more `i64` cells than `copied`, and holds no more than `held` in scratch.
    #[track_caller]
    pub fn costs_at_most(&self, copied: usize, held: usize) {
        for run in self.0.iter().filter(|run| run.settings.plans_memory()) {
            assert!(run.report.copied_bytes <= 8 * copied as u64, "{run}");
            assert!(run.report.scratch_bytes <= 8 * held + SCALAR_BYTES, "{run}");
        }
    }

    /// Planned, it copies nothing and holds only scalars in scratch.
    #[track_caller]
    pub fn is_in_place(&self) {
        self.costs_at_most(0, 0);
    }

    /// Stored and planned, it has a copy that the report puts at the line `cause`, for this `reason`.
    #[track_caller]
    pub fn explains(&self, cause: &str, reason: &str) {
        for run in self.0.iter().filter(|run| run.is_stored && run.settings.plans_memory()) {
            let text = run.report.to_string();
            let is_named = |kernel: &str| {
                let mut lines = kernel.lines().map(str::trim);
                lines.next().is_some_and(|x| x.ends_with(&format!(" bytes because {reason}")))
                    && lines.any(|x| x.starts_with(&format!("{cause}: ")))
            };
            assert!(text.split("kernel over").any(is_named), "{cause}, {reason}\n{run}");
        }
    }
}
