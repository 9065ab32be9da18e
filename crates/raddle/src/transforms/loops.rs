//! Compiled loops.

use super::staging::{
    arrays_of, common_dtype, filled, fitted, name_of, own, require_alike, require_settled, staged,
};
use crate::engine::record::{Problem, Site, primitive, site, with_weakness};
use crate::engine::sizes;
use crate::engine::trace::{self, Nesting};
use crate::ops::Checked;
use crate::ops::promote::{cast, convert};
use crate::ops::shapes::{agree, greatest, user_count, with_extents};
use crate::tree::{failed_like, with_arrays};
use crate::{Array, Position, Tree, select};
use raddle_base::{Affine, DType, MAX_ELEMENTS, Size};
use raddle_graph::{Loop, Op, Region, Type};

/// A loop about to be traced.
struct Repetition {
    trips: Size,
    reverse: bool,
    conditional: bool,
    site: Site,
}

impl Repetition {
    /// Traces `body`, which takes the index and the carry, as one trip. A weak carry that it gives
    /// another type changes in `carry`, and then there is no region yet.
    fn trip<C: Tree, Y: Tree>(
        &self,
        carry: &mut C,
        body: &mut impl FnMut(Size, C) -> (C, Y),
    ) -> (Checked<Option<Region>>, Y) {
        let (site, mut promoted) = (self.site, Vec::new());
        let (region, rows) = trace::region(Nesting::Body, site.source, || {
            let index = trace::loop_index(&self.trips, site.source);
            let (next, rows) = body(
                index,
                carry.map_arrays(|x| trace::parameter(&x.0.kind, x.is_weak(), site.source)),
            );
            let mut fit = |position: usize, (path, first): (String, &Array), next: &Array| {
                let misfit = || {
                    format!(
                        "the body takes {} as {:?}, but gives {:?}",
                        name_of("the carry", &path),
                        first.0.kind,
                        next.0.kind
                    )
                };
                let dtype = common_dtype(first, next).ok_or_else(|| Problem::dtype(misfit()))?;
                if dtype != first.dtype() || first.is_weak() && !next.is_weak() {
                    promoted.push((position, dtype, next.is_weak()));
                }
                fitted(next, dtype, first.shape(), misfit)
            };
            let results = own(site, || {
                let (given, rows) = (arrays_of(&next)?, arrays_of(&rows)?);
                require_alike(&*carry, &next, "the carries that the body takes and gives")?;
                let carries = carry.named().into_iter().zip(&given).enumerate();
                carries
                    .map(|(at, (first, next))| fit(at, first, next))
                    .chain(rows.into_iter().map(Ok))
                    .collect()
            });
            (results, rows)
        });
        let promote = |region| {
            let mut arrays = arrays_of(carry)?;
            for &(position, dtype, weak) in &promoted {
                arrays[position] = with_weakness(convert(&arrays[position], dtype)?, weak);
            }
            *carry = with_arrays(carry, arrays);
            Ok(promoted.is_empty().then_some(region))
        };
        (own(site, || region.and_then(promote)), rows)
    }

    /// The last carry, and the stacks of what else `body` gives.
    fn run<C: Tree, Y: Tree>(
        &self,
        mut carry: C,
        mut body: impl FnMut(Size, C) -> (C, Y),
    ) -> (C, Y) {
        let (region, rows) = loop {
            match self.trip(&mut carry, &mut body) {
                (Ok(None), _) => {}
                (region, rows) => break (region, rows),
            }
        };
        let (source, both) = (self.site.source, (carry, rows));
        let results = region.and_then(|body| {
            for (path, row) in both.1.named() {
                require_settled(row, || name_of("the body's output", &path))?;
                sizes::check_limits(&[std::slice::from_ref(&self.trips), row.shape()].concat())?;
            }
            let (initial, body) =
                (trace::values(both.0.arrays(), source)?, body.expect("the types have settled"));
            let repeat = Loop {
                reverse: self.reverse,
                conditional: self.conditional,
                ..Loop::new(body, self.trips.clone())
            };
            let results =
                trace::with_active(|trace| trace.graph.add_loop(repeat, &initial, source));
            Ok(results
                .into_iter()
                .zip(both.arrays())
                .map(|(value, like)| trace::array_like(value, like))
                .collect())
        });
        filled(&both, results, self.site)
    }
}

/// The indices of a [`fori_loop`].
struct Indices {
    trips: Size,
    first: Array,
    /// The ends as sizes, unless the lower one may be too large for that.
    ends: Option<[Size; 2]>,
}

impl Indices {
    fn new(ends: [Position; 2]) -> Checked<Indices> {
        let [lower, upper] = ends.map(|end| match end {
            Position::Size(size) => Array::from(size),
            Position::Array(array) => array,
        });
        let (zero, most) = (Size::ZERO, Size::from(MAX_ELEMENTS));
        // An upper end that had to be clamped is never reached.
        let ends = [sizes::from_array(&lower)?, sizes::from_array(&upper)?];
        if greatest(&ends[0]).max(greatest(&-&ends[0])) <= MAX_ELEMENTS / 2 {
            let trips = sizes::clamp(&(&ends[1] - &ends[0]), &zero, &most)?;
            return Ok(Indices { trips, first: sizes::to_array(&ends[0]), ends: Some(ends) });
        }
        let (first, end) =
            (with_weakness(cast(&lower, DType::I64)?, true), cast(&upper, DType::I64)?);
        let span = select(end.greater(&first), cast(&(&end - &first), DType::U64)?, 0);
        Ok(Indices { trips: sizes::from_array(&span)?, first, ends: None })
    }

    /// The index of the trip after `count` others.
    fn after(&self, count: Size) -> Checked {
        match &self.ends {
            None => (&self.first + count).checked(),
            Some([lower, upper]) if upper - lower == self.trips => {
                Ok(sizes::to_array(&(lower + count)))
            }
            // Where the trips had to be clamped, the count's bound says nothing of the ends.
            Some([lower, upper]) => {
                sizes::atom(&sizes::to_array(&(lower + count)), lower.clone(), upper - 1)
                    .map(|x| sizes::to_array(&x))
            }
        }
    }
}

/// Takes `carry` through `body` for each index from `lower` up to but not including `upper`.
///
/// The body is traced once, whatever the number of trips, which may be a run-time value. It must give a
/// carry of the shapes and types that it takes. The index is a weak integer whose range the compiler
/// knows, so positions and slices made from it need no checks, and their lengths may follow it.
///
/// ```
/// use raddle::{Array, fori_loop};
///
/// // Each cell becomes one more than the sum of those before it.
/// let powers = fori_loop(0, 5, |i, x: Array| x.at(i).set(x.get(..i).sum(..) + 1), raddle::arange(5));
/// assert_eq!(powers.to_vec::<i64>()?, [1, 2, 4, 8, 16]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn fori_loop<C: Tree>(
    lower: impl Into<Position>,
    upper: impl Into<Position>,
    mut body: impl FnMut(&Array, C) -> C,
    carry: C,
) -> C {
    let (site, ends) = (site("fori_loop"), [lower.into(), upper.into()]);
    staged(site, || {
        let indices = match own(site, || arrays_of(&carry).and_then(|_| Indices::new(ends))) {
            Ok(indices) => indices,
            Err(problem) => return failed_like(&carry, &problem.error(site)),
        };
        let trip = |count: Size, carry| {
            let index = own(site, || indices.after(count));
            (body(&index.unwrap_or_else(|problem| Array::failed(problem.error(site))), carry), ())
        };
        let trips = indices.trips.clone();
        Repetition { trips, reverse: false, conditional: false, site }.run(carry, trip).0
    })
}

/// Takes `carry` through `body` for as long as `condition` gives true for it.
///
/// It has derivatives in both modes. Reverse mode runs the loop once more, to store what it needs of
/// each trip.
///
/// ```
/// use raddle::{Array, grad, while_loop};
///
/// let grow = |x: &Array| while_loop(|v: &Array| v.less(100), |v| v * x, x.clone());
/// assert_eq!(grad(grow)(&Array::scalar(3.0)).item::<f64>()?, 405.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn while_loop<C: Tree>(
    mut condition: impl FnMut(&C) -> Array,
    mut body: impl FnMut(C) -> C,
    mut carry: C,
) -> C {
    let site = site("while_loop");
    let mut holds = |carry: &C| match condition(carry) {
        holds if holds.error().is_some() || holds.0.kind == Type::new(DType::Bool, &[]) => {
            with_weakness(holds, false)
        }
        other => Array::failed(
            Problem::dtype(format!("the condition must give one bool, not {:?}", other.0.kind))
                .error(site),
        ),
    };
    staged(site, || {
        let repetition =
            Repetition { trips: MAX_ELEMENTS.into(), reverse: false, conditional: true, site };
        if let Err(problem) = arrays_of(&carry) {
            return failed_like(&carry, &problem.error(site));
        }
        // The first test must see the types that the carry settles on.
        while carry.arrays().iter().any(|array| array.is_weak()) {
            match repetition.trip(&mut carry, &mut |_, carry| (body(carry), ())).0 {
                Ok(None) => {}
                Ok(Some(_)) => break,
                Err(problem) => return failed_like(&carry, &problem.error(site)),
            }
        }
        let start = Steered { goes_on: holds(&carry), trips: Array::scalar(0i64), carry };
        if let Some(error) = start.goes_on.error() {
            return failed_like(&start.carry, &error);
        }
        let trip = |_, Steered { trips, carry, .. }| {
            let carry = body(carry);
            (Steered { goes_on: holds(&carry), trips: own(site, || trips + 1), carry }, ())
        };
        repetition.run(start, trip).0.carry
    })
}

/// The carry of a while loop, after the two that [`Loop::conditional`] asks for. Its arrays keep their names.
struct Steered<C> {
    goes_on: Array,
    trips: Array,
    carry: C,
}

impl<C: Tree> Tree for Steered<C> {
    fn walk<'tree>(&'tree self, visitor: &mut impl crate::Visitor<'tree>) {
        visitor.array(&self.goes_on);
        visitor.array(&self.trips);
        self.carry.walk(visitor);
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
        Steered {
            goes_on: replace(&self.goes_on),
            trips: replace(&self.trips),
            carry: self.carry.rebuild(replace),
        }
    }
}

/// How [`scan_with`] runs.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// The number of steps, which is needed if there are no arrays to scan.
    pub length: Option<Size>,
    /// Whether to go from the last row to the first. The outputs stay in the order of the rows.
    pub reverse: bool,
}

/// Takes `carry` through `step` with each row of the arrays of `rows`. Gives the last carry, and the
/// outputs stacked along a new first axis.
///
/// ```
/// use raddle::{Array, arange, scan};
///
/// let (total, before) = scan(|sum: Array, x: Array| (&sum + x, sum), Array::from(0), &arange(4));
/// assert_eq!((total.item::<i64>()?, before.to_vec::<i64>()?), (6, vec![0, 0, 1, 3]));
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, Y: Tree>(
    step: impl FnMut(C, X) -> (C, Y),
    carry: C,
    rows: &X,
) -> (C, Y) {
    scan_with(step, carry, rows, ScanOptions::default())
}

/// As [`scan`], backward or for a given number of steps.
#[track_caller]
pub fn scan_with<C: Tree, X: Tree, Y: Tree>(
    mut step: impl FnMut(C, X) -> (C, Y),
    carry: C,
    rows: &X,
    options: ScanOptions,
) -> (C, Y) {
    let site = site("scan");
    staged(site, || {
        let length = options.length.map(|length| user_count(length, 0, "the length")).transpose();
        let prepared = own(site, || {
            arrays_of(&carry).and(length).and_then(|length| with_one_length(rows, length))
        });
        match prepared {
            Ok((trips, rows)) => {
                let trip = |index: Size, carry| {
                    step(carry, own(site, || rows.map_arrays(|x| row_of(x, &index))))
                };
                Repetition { trips, reverse: options.reverse, conditional: false, site }
                    .run(carry, trip)
            }
            Err(problem) => {
                let error = problem.error(site);
                failed_like(&step(failed_like(&carry, &error), failed_like(rows, &error)), &error)
            }
        }
    })
}

/// The row of `x` at a loop's index.
pub(super) fn row_of(x: &Array, index: &Size) -> Array {
    let index = [vec![Affine::constant(index)], Affine::identity(x.ndim() - 1)].concat();
    primitive(Op::View { index, shape: x.shape()[1..].into() }, &[x])
}

/// The extent that the first axes of the arrays of `tree` share with `length`, and the tree with that one.
pub(super) fn with_one_length<T: Tree>(tree: &T, mut length: Option<Size>) -> Checked<(Size, T)> {
    let arrays = arrays_of(tree)?;
    for (path, array) in tree.named() {
        let name = name_of("the input", &path);
        let own = array
            .shape()
            .first()
            .ok_or_else(|| Problem::shape(format!("{name} has no axis to run along")))?;
        let template =
            || format!("{} has {{0}} rows, where there are {{1}}", name.replace('{', "{{"));
        length = Some(length.map_or(Ok(own.clone()), |length| agree(own, &length, template))?);
    }
    let length =
        length.ok_or_else(|| Problem::value("there is no array to run along, and no length"))?;
    let fit = |x: &Array| {
        with_extents(x, [&length].into_iter().chain(&x.shape()[1..]).cloned().collect())
    };
    Ok((length.clone(), with_arrays(tree, arrays.iter().map(fit).collect::<Checked<Vec<_>>>()?)))
}
