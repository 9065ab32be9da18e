//! Run-time sizes: the way between integer arrays and [`Size`]s, and the arithmetic on sizes that
//! needs a new atom. Outside a trace every size is a plain number.

use super::record::{Problem, check_message, primitive, site};
use super::trace;
use crate::Array;
use crate::array::State;
use raddle_base::UnaryOp;
use raddle_base::{Affine, Atom, BinaryOp, Bounds, Comparison, DType, ErrorKind, Scalar, ScalarOp};
use raddle_base::{MAX_ELEMENTS, MAX_RANK, Shape, Size};
use raddle_graph::{Graph, Op, Value};

/// The bounds of the active trace's atoms. Sizes must pass [`check`] before they meet it.
pub struct Current;

impl Bounds for Current {
    fn bounds(&self, atom: Atom) -> (Size, Size) {
        match trace::check_scope(atom.scope) {
            Ok(()) => trace::with_active(|trace| trace.graph.bounds(atom)),
            // Nothing can be proved of an atom that escaped, and `check` refuses it soon after.
            Err(_) => ((-MAX_ELEMENTS).into(), MAX_ELEMENTS.into()),
        }
    }
}

/// Fails if `size` escaped from another trace.
pub fn check(size: &Size) -> Result<(), Problem> {
    size.atoms().try_for_each(|atom| {
        trace::check_scope(atom.scope)?;
        trace::with_active(|trace| trace.check_region(Value(atom.id)))
    })
}

/// Fails unless an array may have `shape`. The compiler's own arrays can be a few times larger, which
/// the limits leave room for.
pub fn check_limits(shape: &[Size]) -> Result<(), Problem> {
    let extents = || shape.iter().map(|extent| extent.greatest(&Current));
    let beyond = |message| Err(Problem::Fresh(ErrorKind::Limit, message));
    if shape.len() > MAX_RANK {
        beyond(format!("{} axes are more than the limit, {MAX_RANK}", shape.len()))
    } else if extents().any(|extent| extent < 0) && !trace::is_void() {
        Err(Problem::shape(format!("the shape {shape:?} has a negative extent")))
    } else if extents().fold(1i64, |count, x| count.saturating_mul(x.max(1))) > MAX_ELEMENTS {
        beyond(format!(
            "the shape {shape:?} may have over 2^48 elements; declare the ranges of its run-time extents"
        ))
    } else {
        Ok(())
    }
}

/// Whether `first <= second` can be proved.
pub fn at_most(first: &Size, second: &Size) -> bool {
    first.at_most(second, &Current)
}

/// The value of `size` as a weak `i64` scalar.
pub fn to_array(size: &Size) -> Array {
    match size.known() {
        Some(value) => value.into(),
        None => {
            let op = Op::Iota { value: Affine::constant(size), shape: Shape::new() };
            super::record::with_weakness(primitive(op, &[]), true)
        }
    }
}

fn binary(op: BinaryOp, first: &Array, second: &Array) -> Array {
    primitive(Op::Scalar(ScalarOp::Binary(op)), &[first, second])
}

/// The size whose value is that of the `i64` scalar `value`, which must lie within the bounds.
/// Outside a trace this reads the array.
pub fn atom(value: &Array, lower: Size, upper: Size) -> Result<Size, Problem> {
    if !value.is_traced() {
        return Ok(value.item::<i64>()?.into());
    }
    let atom = primitive(Op::Atom { lower, upper }, &[value]);
    trace::with_active(|trace| trace.value(&atom, site("size").source).map(|x| trace.graph.atom(x)))
}

/// The polynomial that a traced `i64` scalar is, if it was made from sizes by sums and products that
/// cannot overflow. Its bounds then still prove what they did of the sizes.
pub fn recover(array: &Array) -> Option<Size> {
    fn polynomial(graph: &Graph, value: Value, depth: usize) -> Option<Size> {
        let node = Some(&graph[value])
            .filter(|x| x.kind.dtype == DType::I64 && x.kind.rank() == 0 && depth < 12)?;
        let operand = |position: usize| polynomial(graph, node.operands[position], depth + 1);
        let size = match &node.op {
            Op::Fill { value, .. } => Size::from(value.bits() as i64),
            Op::Iota { value, .. } => value.offset.clone(),
            Op::Scalar(ScalarOp::Binary(BinaryOp::Add)) => operand(0)? + operand(1)?,
            Op::Scalar(ScalarOp::Binary(BinaryOp::Subtract)) => operand(0)? - operand(1)?,
            Op::Scalar(ScalarOp::Unary(UnaryOp::Negate)) => -&operand(0)?,
            Op::Scalar(ScalarOp::Binary(BinaryOp::Multiply)) => {
                let factors = [operand(0)?, operand(1)?];
                let [first, second] = factors
                    .each_ref()
                    .map(|x| x.terms().iter().map(|x| x.coefficient.abs()).max().unwrap_or(0));
                first
                    .checked_mul(second)
                    .filter(|&x| x <= MAX_ELEMENTS)
                    .map(|_| &factors[0] * &factors[1])?
            }
            _ => return None,
        };
        (-MAX_ELEMENTS <= size.least(graph) && size.greatest(graph) <= MAX_ELEMENTS).then_some(size)
    }
    let State::Traced(scope, value, _) = array.0.state else { return None };
    trace::check_scope(scope).ok()?;
    trace::with_active(|trace| {
        trace.check_region(value).ok().and_then(|()| polynomial(&trace.graph, value, 0))
    })
}

/// The constant that was added to the traced scalar `first` to give `second`, if one was.
pub fn step_between(first: &Array, second: &Array) -> Option<i64> {
    let (State::Traced(scope, first, _), State::Traced(other, second, _)) =
        (&first.0.state, &second.0.state)
    else {
        return None;
    };
    trace::check_scope(*scope).ok().filter(|()| scope == other)?;
    trace::with_active(|trace| {
        let parts = |value: Value| {
            let node = &trace.graph[value];
            let constant = node
                .operands
                .get(1)
                .and_then(|&x| trace.graph.fill_value(x))
                .map(Scalar::to_integer);
            match (&node.op, constant) {
                (Op::Scalar(ScalarOp::Binary(BinaryOp::Add)), Some(constant)) => {
                    (node.operands[0], constant)
                }
                (Op::Scalar(ScalarOp::Binary(BinaryOp::Subtract)), Some(constant)) => {
                    (node.operands[0], -constant)
                }
                _ => (value, 0),
            }
        };
        let (end, starts) = (parts(*second), [(*first, 0), parts(*first)]);
        starts
            .into_iter()
            .find(|start| start.0 == end.0)
            .and_then(|start| i64::try_from(end.1 - start.1).ok())
    })
}

/// The least and the greatest that an integer scalar can be. Quotients, remainders, minima and maxima of
/// sizes are no polynomials, but keep their bounds this way.
fn reach(graph: &Graph, value: Value, depth: usize) -> (i128, i128) {
    let node = &graph[value];
    let whole = node.kind.dtype.integer_range();
    let (least, greatest) = match &node.op {
        _ if node.kind.dtype != DType::I64 || depth == 8 => whole,
        Op::Fill { value, .. } => (value.to_integer(), value.to_integer()),
        Op::Iota { value, .. } => {
            (value.offset.least(graph).into(), value.offset.greatest(graph).into())
        }
        Op::Scalar(ScalarOp::Binary(op)) => {
            let [first, second] = [0, 1].map(|at| reach(graph, node.operands[at], depth + 1));
            let corners = |apply: fn(i128, i128) -> i128| {
                let all = [first.0, first.1].map(|x| [apply(x, second.0), apply(x, second.1)]);
                let widen = |ends: (i128, i128), &x| (ends.0.min(x), ends.1.max(x));
                all.as_flattened().iter().fold((i128::MAX, i128::MIN), widen)
            };
            match op {
                BinaryOp::Add => corners(|x, y| x + y),
                BinaryOp::Subtract => corners(|x, y| x - y),
                BinaryOp::Multiply => corners(|x, y| x * y),
                BinaryOp::Minimum => corners(i128::min),
                BinaryOp::Maximum => corners(i128::max),
                BinaryOp::FloorDivide if second.0 > 0 => corners(i128::div_euclid),
                BinaryOp::Remainder if second.0 > 0 => (0, second.1 - 1),
                _ => whole,
            }
        }
        _ => whole,
    };
    if whole.0 <= least && least <= greatest && greatest <= whole.1 {
        (least, greatest)
    } else {
        whole
    }
}

/// An integer scalar as a size. Values beyond ±2^48, which no array reaches, are clamped.
pub fn from_array(value: &Array) -> Result<Size, Problem> {
    value.error().map_or(Ok(()), Err)?;
    if value.ndim() != 0 || !value.dtype().is_integer() {
        let kind = &value.0.kind;
        return Err(Problem::dtype(format!("a size or position is one integer, not {kind:?}")));
    }
    if let Some(size) = recover(value) {
        return Ok(size);
    }
    let (least, greatest) = match value.0.state {
        State::Traced(scope, traced, _) if trace::check_scope(scope).is_ok() => {
            trace::with_active(|trace| {
                trace.check_region(traced).map(|()| reach(&trace.graph, traced, 0))
            })?
        }
        _ => value.dtype().integer_range(),
    };
    let [least, greatest] =
        [least, greatest].map(|x| x.clamp((-MAX_ELEMENTS).into(), MAX_ELEMENTS.into()));
    let bound = |number| Array::scalar(Scalar::from_integer(value.dtype(), number));
    let clamped = binary(
        BinaryOp::Minimum,
        &binary(BinaryOp::Maximum, value, &bound(least)),
        &bound(greatest),
    );
    let wide = primitive(Op::Scalar(ScalarOp::Cast(DType::I64)), &[&clamped]);
    atom(&wide, (least as i64).into(), (greatest as i64).into())
}

/// `size`, brought within `lower..=upper`. `lower <= upper` must hold.
pub fn clamp(size: &Size, lower: &Size, upper: &Size) -> Result<Size, Problem> {
    match (at_most(lower, size), at_most(size, upper)) {
        (true, true) => Ok(size.clone()),
        _ if at_most(size, lower) => Ok(lower.clone()),
        _ if at_most(upper, size) => Ok(upper.clone()),
        _ => {
            let raised = binary(BinaryOp::Maximum, &to_array(size), &to_array(lower));
            let clamped = binary(BinaryOp::Minimum, &raised, &to_array(upper));
            // The tighter upper bound makes for smaller buffers.
            let reach = Size::from(size.greatest(&Current).max(lower.greatest(&Current)));
            atom(
                &clamped,
                lower.clone(),
                if at_most(&reach, upper) { reach } else { upper.clone() },
            )
        }
    }
}

/// `size / divisor`, rounded down. `divisor` must be positive.
pub fn floor_divide(size: &Size, divisor: i64) -> Result<Size, Problem> {
    if let Some(quotient) = size.divide_exactly(&divisor.into()) {
        return Ok(quotient);
    }
    let quotient = binary(BinaryOp::FloorDivide, &to_array(size), &divisor.into());
    let [lower, upper] =
        [size.least(&Current), size.greatest(&Current)].map(|x| x.div_euclid(divisor));
    atom(&quotient, lower.into(), upper.into())
}

/// Makes sure that `holds`, a bool scalar, is true before anything with a run-time size is built on
/// it: at once if it is not traced, and otherwise by a check in the program. `{0}` and `{1}` in
/// `template` stand for the scalars in `values`: any integer, and an `i64`.
pub fn require(
    holds: &Array,
    kind: ErrorKind,
    template: String,
    values: [&Array; 2],
) -> Result<(), Problem> {
    let message = check_message(kind, template, values[0].dtype() == DType::U64);
    if holds.is_traced() {
        let first = crate::ops::promote::cast(values[0], DType::I64)?;
        let check = primitive(Op::Require(message), &[holds, &first, values[1]]);
        return check.error().map_or(Ok(()), |error| Err(error.into()));
    }
    match holds.item()? {
        true => Ok(()),
        false => Err(message.error([values[0].item()?, values[1].item()?]).into()),
    }
}

/// As [`require`], that a comparison holds between two sizes, which are also the message's values.
/// What can be proved or disproved needs no check.
pub fn require_sizes(
    comparison: Comparison,
    [first, second]: [&Size; 2],
    kind: ErrorKind,
    template: impl FnOnce() -> String,
) -> Result<(), Problem> {
    let difference = first - second;
    let ends = [difference.least(&Current), difference.greatest(&Current)];
    let verdicts = [ends[0], ends[1], 0.min(ends[1]).max(ends[0])].map(|x| comparison.holds(x, 0));
    let is_sure = first.known().and(second.known()).is_some() || !trace::is_void();
    if is_sure && verdicts == [true; 3] {
        return Ok(());
    } else if is_sure && verdicts == [false; 3] {
        let message =
            template().replace("{0}", &first.to_string()).replace("{1}", &second.to_string());
        return Err(Problem::Fresh(kind, message));
    }
    let values = [to_array(first), to_array(second)];
    let holds = primitive(Op::Scalar(ScalarOp::Compare(comparison)), &values.each_ref());
    require(&holds, kind, template(), values.each_ref())
}
