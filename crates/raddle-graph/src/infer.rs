//! The typing rule of each primitive.

use crate::{Axes, Contraction, Op, Type, is_one_to_one};
use raddle_base::{Affine, Bounds, Combiner, DType, Error, ErrorKind, Result, Shape, Size};

use smallvec::SmallVec;

/// The type of `op`'s result. The API explains bad arguments before it gets here, so a broken rule is
/// an internal error.
pub fn infer(op: &Op, operands: &[&Type], bounds: &impl Bounds) -> Result<Type> {
    rule(op, operands, bounds).filter(|kind| !kind.dtype.is_complex()).ok_or_else(|| {
        let message = format!("{op:?} does not apply to {operands:?}");
        Error::new(ErrorKind::Internal, "infer", message)
    })
}

fn rule(op: &Op, operands: &[&Type], bounds: &impl Bounds) -> Option<Type> {
    let one_shape = |kinds: &[&Type]| kinds.iter().all(|kind| kind.shape == kinds[0].shape);
    let combines = |combiner: Combiner, dtype| combiner.operation().result(&[dtype; 2]).is_some();
    let (valid, dtype, shape) = match (op, operands) {
        (Op::Parameter(kind), []) | (Op::Result { kind, .. }, [_]) => return Some(kind.clone()),
        (Op::Fill { value, shape }, []) => (true, value.dtype(), shape.clone()),
        (Op::Iota { value, shape }, []) => (mentions_only(value, shape), DType::I64, shape.clone()),
        (Op::Scalar(op), [first, ..]) => {
            let dtypes: SmallVec<_, 3> = operands.iter().map(|kind| kind.dtype).collect();
            (one_shape(operands), op.result(&dtypes)?, first.shape.clone())
        }
        (Op::View { index, shape }, [x]) => (in_range(index, shape, x), x.dtype, shape.clone()),
        (Op::Reshape(shape), [x]) => (Size::product(shape) == x.count(), x.dtype, shape.clone()),
        (&Op::Concatenate { axis }, [first, ..]) => {
            let mut shape = first.shape.clone();
            *shape.get_mut(axis)? = Size::ZERO;
            for part in operands {
                let fits = |other: usize| other == axis || part.shape[other] == shape[other];
                let alike = part.dtype == first.dtype && part.rank() == shape.len();
                (alike && (0..shape.len()).all(fits)).then_some(())?;
                shape[axis] = &shape[axis] + &part.shape[axis];
            }
            (true, first.dtype, shape)
        }
        (Op::Update { index, add }, [base, values]) => {
            let valid = base.dtype == values.dtype
                && in_range(index, &values.shape, base)
                && match add {
                    true => combines(Combiner::Add, base.dtype),
                    false => is_one_to_one(index, &values.shape, bounds),
                };
            (valid, base.dtype, base.shape.clone())
        }
        (Op::Gather, [x, indices @ ..]) => (true, x.dtype, gathered(x, indices)?),
        (Op::Scatter(combiner), [base, values, indices @ ..]) => {
            let valid = base.dtype == values.dtype
                && gathered(base, indices)? == values.shape
                && combiner.is_none_or(|combiner| combines(combiner, base.dtype));
            (valid, base.dtype, base.shape.clone())
        }
        (&Op::Reduce { axes, combiner }, [x]) => {
            (combines(combiner, x.dtype), x.dtype, reduced(x, axes)?)
        }
        (Op::Fold { axes, neutral, operator }, [first, ..]) => {
            let valid = one_shape(operands)
                && neutral.iter().map(|x| x.dtype()).eq(operands.iter().map(|x| x.dtype))
                && operator.parameters.len() == 2 * operands.len()
                && operator.results.len() == 2 * operands.len();
            (valid, first.dtype, reduced(first, *axes)?)
        }
        (&Op::Scan { axis, combiner, .. }, [x]) => {
            (axis < x.rank() && combines(combiner, x.dtype), x.dtype, x.shape.clone())
        }
        (Op::Contract(labels), [left, right]) => {
            let valid = left.dtype == right.dtype && combines(Combiner::Add, left.dtype);
            (valid, left.dtype, contracted(labels, left, right)?)
        }
        (Op::External(call), [first, ..]) => {
            let (batch, result) = (first.shape.get(..call.batch_rank)?, call.results.first()?);
            let fits = |kind: &Type| {
                kind.shape
                    .strip_prefix(batch)
                    .is_some_and(|item| item.iter().all(|x| x.known().is_some()))
            };
            (
                operands.iter().copied().chain(&call.results).all(fits),
                result.dtype,
                result.shape.clone(),
            )
        }
        (Op::Unpack(shape), [x]) => (x.rank() == 1, x.dtype, shape.clone()),
        // The verifier checks these against their regions.
        (Op::Loop(_) | Op::Call(_), _) => (true, DType::Bool, Shape::new()),
        (Op::Branch(_), [x]) => (
            x.rank() == 0 && matches!(x.dtype, DType::Bool | DType::I32),
            DType::Bool,
            Shape::new(),
        ),
        (Op::Sort, [x]) => (x.rank() > 0, x.dtype, x.shape.clone()),
        (Op::ArgSort, [x]) => (x.rank() > 0, DType::I64, x.shape.clone()),
        (Op::Atom { .. }, [x]) => (**x == Type::new(DType::I64, &[]), x.dtype, Shape::new()),
        (Op::Check(_) | Op::Require(_), [holds, first, second]) => {
            let valid = [holds.dtype, first.dtype, second.dtype]
                == [DType::Bool, DType::I64, DType::I64]
                && one_shape(operands)
                && (matches!(op, Op::Check(_)) || holds.rank() == 0);
            (valid, DType::I64, first.shape.clone())
        }
        (Op::Mark | Op::StopGradient | Op::Materialize, [x]) => return Some((*x).clone()),
        _ => return None,
    };
    valid.then_some(Type { dtype, shape })
}

fn mentions_only(expression: &Affine, shape: &[Size]) -> bool {
    expression.terms().iter().all(|(axis, _)| *axis < shape.len())
}

/// Whether `index` keeps every point of `shape` inside `array`, as far as known sizes can tell.
fn in_range(index: &[Affine], shape: &[Size], array: &Type) -> bool {
    let stays_below = |(expression, extent): (&Affine, &Size)| {
        let (mut least, mut greatest) = (expression.offset.clone(), expression.offset.clone());
        for (axis, step) in expression.terms() {
            let end = if step.known().is_some_and(|x| x < 0) { &mut least } else { &mut greatest };
            *end = &*end + step * (&shape[*axis] - 1);
        }
        least.known().is_none_or(|least| least >= 0)
            && (extent - greatest).known().is_none_or(|room| room > 0)
    };
    let may_be_empty = shape.iter().any(|extent| extent.known().is_none_or(|extent| extent <= 0));
    index.len() == array.rank()
        && index.iter().all(|expression| mentions_only(expression, shape))
        && (may_be_empty || index.iter().zip(&array.shape).all(stays_below))
}

fn gathered(array: &Type, indices: &[&Type]) -> Option<Shape> {
    let first = indices.first()?;
    let rest = array.shape.get(indices.len()..)?;
    let valid = indices.iter().all(|index| index.dtype == DType::I64 && index.shape == first.shape);
    valid.then(|| first.shape.iter().chain(rest).cloned().collect())
}

fn reduced(array: &Type, axes: Axes) -> Option<Shape> {
    let kept = axes.others(array.rank()).map(|axis| array.shape[axis].clone());
    axes.iter().all(|axis| axis < array.rank()).then(|| kept.collect())
}

fn contracted(labels: &Contraction, left: &Type, right: &Type) -> Option<Shape> {
    let lists = [&labels.left, &labels.right, &labels.result];
    let count = |label, list: &[u8]| list.iter().filter(|&other| other == label).count();
    let well_formed = lists.iter().copied().flatten().all(|label| {
        let counts = lists.map(|list| count(label, list));
        counts.iter().all(|&count| count <= 1) && counts.iter().sum::<usize>() >= 2
    });
    let axes = || labels.left.iter().zip(&left.shape).chain(labels.right.iter().zip(&right.shape));
    let extent = |label| axes().find(|axis| axis.0 == label).map(|axis| axis.1);
    let agree = axes().all(|(label, size)| extent(label) == Some(size));
    let ranks = labels.left.len() == left.rank() && labels.right.len() == right.rank();
    (well_formed && agree && ranks).then_some(())?;
    labels.result.iter().map(|label| extent(label).cloned()).collect()
}
