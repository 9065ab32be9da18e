//! Looking inside compiled code. [`Settings::checks_nans`](crate::Settings::checks_nans) finds where a NaN
//! comes from.

use crate::engine::external::{Derivatives, Differentiable, call};
use crate::engine::record::{Problem, check_message, try_build};
use crate::engine::{complex, sizes, trace};
use crate::ops::shapes::greatest;
use crate::ops::{Checked, apply};
use crate::{Array, Index, Slice, binding, evaluate, zeros};
use raddle_base::{DType, ErrorKind, Outcome, Result, Routine, Scalar};
use raddle_graph::{Op, Type};
use std::io::Write;

/// Makes the call fail with `message`, and this line, unless all of `condition` is true. Outside a
/// transform it is tested at once. A check that is not reached, as in a branch not taken, does not fail.
///
/// ```
/// use raddle::{Array, debug, jit};
///
/// let root = jit(|x: &Array| match debug::check(&x.greater_equal(0), "negative input") {
///     Ok(()) => x.sqrt(),
///     Err(error) => Array::failed(error),
/// });
/// assert_eq!(root.call(-1.0).unwrap_err().message(), "negative input");
/// ```
#[track_caller]
pub fn check(condition: &Array, message: &str) -> Result<()> {
    try_build("check", [condition], || {
        let (holds, zero, template) =
            (condition.all(..).checked()?, Array::scalar(0i64), message.replace('{', "{{"));
        match trace::is_active() {
            true => apply(
                Op::Require(check_message(ErrorKind::Value, template, false)),
                &[&holds, &zero, &zero],
            )
            .map(drop),
            false => sizes::require(&holds, ErrorKind::Value, template, [&zero; 2]),
        }
    })
}

/// Prints a line to standard output each time the code gets here, with each `{}` of `format` replaced by
/// the next of `arrays`. Lines come in the order of the program and of the trips, and under
/// [`vmap`](crate::vmap) there is one for each element that differs. Reverse mode does not repeat them.
#[track_caller]
pub fn print(format: &str, arrays: &[&Array]) -> Result<()> {
    let pieces: Vec<String> = format.split("{}").map(Into::into).collect();
    try_build("print", [], || {
        if pieces.len() != arrays.len() + 1 {
            return Err(Problem::value(format!(
                "the format has {} places for {} arrays",
                pieces.len() - 1,
                arrays.len()
            )));
        }
        Ok(show(format, arrays, move |arrays| {
            let texts = arrays.iter().map(Array::to_string).chain([String::new()]);
            let line: String =
                pieces.iter().zip(texts).map(|(piece, text)| format!("{piece}{text}")).collect();
            writeln!(std::io::stdout(), "{line}").is_ok()
        })?)
    })
}

/// Calls `printer` with the values of `arrays` where [`print()`] would print, and fails if that gives false.
/// Two printers with one `name` must do the same.
#[track_caller]
pub fn show(
    name: &str,
    arrays: &[&Array],
    printer: impl Fn(&[Array]) -> bool + Send + Sync + 'static,
) -> Result<()> {
    const FAILURE: &str = "the line could not be printed";
    try_build("print", arrays.iter().copied(), || {
        if !trace::is_active() {
            let arrays: Vec<_> = arrays.iter().map(|&array| array.clone()).collect();
            evaluate(&arrays)?;
            return printer(&arrays).then_some(()).ok_or_else(|| Problem::value(FAILURE));
        }
        let padded = arrays.iter().map(|array| padded(array)).collect::<Checked<Vec<_>>>()?;
        let extents = arrays.iter().flat_map(|array| array.shape()).map(sizes::to_array);
        let operands = padded
            .iter()
            .map(complex::as_pairs)
            .chain(extents.map(Ok))
            .chain([Ok(Array::scalar(0i64))]);
        let operands = operands.collect::<Checked<Vec<_>>>()?;
        let routine = Printing {
            name: name.into(),
            kinds: padded.iter().map(|x| x.0.kind.clone()).collect(),
            printer: Box::new(printer),
        };
        call(
            routine,
            &operands.iter().collect::<Vec<_>>(),
            0,
            vec![Type::new(DType::I64, &[])],
            FAILURE,
        )
        .map(drop)
    })
}

/// `array` in the corner of one whose extents are the greatest that its own can be.
fn padded(array: &Array) -> Checked {
    const MOST_CELLS: i64 = 1 << 26;
    if array.size().known().is_some() {
        return Ok(array.clone());
    }
    let bounds: Vec<_> = array.shape().iter().map(greatest).collect();
    if bounds.iter().fold(1, |cells: i64, &x| cells.saturating_mul(x)) > MOST_CELLS {
        return Err(Problem::Fresh(
            ErrorKind::Limit,
            format!(
                "an array of run-time shape that may have over {MOST_CELLS} cells cannot be printed; print a slice of it"
            ),
        ));
    }
    let index = raddle_base::Affine::identity(array.ndim());
    apply(Op::Update { index, add: false }, &[&zeros(bounds, array.dtype()), array])
}

type Printer = dyn Fn(&[Array]) -> bool + Send + Sync;

/// Its operands are the padded arrays, and then their extents.
struct Printing {
    name: String,
    kinds: Vec<Type>,
    printer: Box<Printer>,
}

impl std::fmt::Debug for Printing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "print {:?} {:?}", self.name, self.kinds)
    }
}

impl Routine for Printing {
    fn run(&self, operands: &[&[u8]], _: &mut [&mut [u8]]) -> Outcome {
        let mut extents =
            operands[self.kinds.len()..].iter().map(|x| Scalar::read(DType::I64, x).bits() as i64);
        let array = |(kind, bytes): (&Type, &&[u8])| {
            let (whole, own): (_, Vec<_>) = (
                binding::from_bytes(bytes, &kind.shape, kind.dtype),
                extents.by_ref().take(kind.rank()).collect(),
            );
            match kind.shape.iter().eq(&own) {
                true => whole,
                false => whole.get(
                    own.into_iter()
                        .map(|extent| Index::Slice(Slice::from(..extent)))
                        .collect::<Vec<_>>(),
                ),
            }
        };
        let arrays: Vec<_> = self.kinds.iter().zip(operands).map(array).collect();
        (self.printer)(&arrays).then_some(()).ok_or(None)
    }

    fn cycles(&self) -> f64 {
        1000.0
    }

    fn contract(&self) -> (String, String) {
        let (count, name) = (self.kinds.len(), &self.name);
        let text = format!(
            "Prints {name:?} with the first {count} operands, each padded to its greatest shape. Their actual \
             extents follow. The last operand and the result mean nothing."
        );
        ("print".into(), text)
    }
}

impl Differentiable for Printing {
    const PRINTS: bool = true;

    fn tangents(&self, _: &[Array], _: &[Array], _: &[Option<Array>]) -> Derivatives {
        Ok(Vec::new())
    }
}
