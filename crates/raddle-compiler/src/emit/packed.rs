//! Maps of narrow integers and bools, with four or two cells to a lane. A bool is 0 or 1 in its part.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point, Span};
use super::scope::round_down;
use crate::nest::{Expression, Term};
use raddle_base::{BinaryOp, Comparison, DType, Kind, ScalarOp, UnaryOp};
use raddle_kernel::{Binary, Builder, Lane, Memory, Packed, Type, Value, Values, arithmetic};

/// How a stage's cells are packed.
#[derive(Clone, Copy)]
pub struct Packing {
    /// The bytes of a cell.
    bytes: usize,
    kind: Type,
}

/// The count of a shift by a constant that is in range.
fn shift_count(kernel: &Kernel, count: Term) -> Option<i64> {
    let Expression::Constant(count) = kernel.nest.body.expression(count) else { return None };
    Some(count.to_integer() as i64).filter(|x| (0..i64::from(count.dtype().bits())).contains(x))
}

impl Packing {
    pub fn find(kernel: &Kernel) -> Option<Packing> {
        use BinaryOp::*;
        let (nest, vector) = (kernel.nest, kernel.vector?);
        let bytes = nest.body.dtype(nest.stores.first()?.value).bytes();
        let fits =
            |dtype: DType| dtype == DType::Bool || dtype.bytes() == bytes && !dtype.is_float();
        let is_packed = |term: Term| match nest.body.expression(term) {
            Expression::Load(load) => {
                nest.body.dtype(term).bytes() == bytes && kernel.stride(load) == Some(1)
            }
            Expression::Apply(op, operands) => {
                let kind = nest.body.dtype(term).kind();
                operands.iter().all(|&x| fits(nest.body.dtype(x)))
                    && match op {
                        ScalarOp::Binary(Add | Subtract | Multiply)
                        | ScalarOp::Unary(UnaryOp::Negate | UnaryOp::Abs) => kind != Kind::Bool,
                        ScalarOp::Binary(ShiftLeft) => shift_count(kernel, operands[1]).is_some(),
                        ScalarOp::Binary(ShiftRight) => {
                            kind == Kind::Unsigned && shift_count(kernel, operands[1]).is_some()
                        }
                        ScalarOp::Binary(op) => matches!(op, Minimum | Maximum | And | Or | Xor),
                        ScalarOp::Unary(op) => *op == UnaryOp::Not,
                        _ => matches!(
                            op,
                            ScalarOp::Compare(_) | ScalarOp::Select | ScalarOp::Cast(_)
                        ),
                    }
            }
            _ => false,
        };
        let mut terms = (0..nest.body.0.len()).map(Term).filter(|&term| kernel.is_vector(term));
        (bytes <= 2 && nest.serial.is_empty() && !nest.has_checks()).then_some(())?;
        terms.all(|term| fits(nest.body.dtype(term)) && is_packed(term)).then_some(())?;
        let mut stores =
            nest.stores.iter().map(|x| (nest.body.dtype(x.value), kernel.stride(&x.target)));
        stores
            .all(|(dtype, stride)| fits(dtype) && dtype.bytes() == bytes && stride == Some(1))
            .then_some(())?;
        let (whole, row) =
            (kernel.scope.target().vector_bytes, kernel.greatest(vector) as usize * bytes);
        let width = [whole, 32].into_iter().find(|&width| width <= row)?;
        Some(Packing { bytes, kind: Type { lane: Lane::I32, lanes: (width / 4) as u8 } })
    }

    /// Does the whole vectors of the row at `point`, and gives the span that is left.
    pub fn row(
        self,
        builder: &mut Builder,
        kernel: &Kernel,
        iterator: usize,
        point: &Point,
    ) -> Span {
        let (scope, extent, cells) =
            (kernel.scope, &kernel.nest.extents[iterator], (self.kind.bytes() / self.bytes) as i64);
        let (zero, end) = (builder.index(0), scope.value(builder, extent));
        let whole = round_down(builder, end, cells);
        builder.for_loop((zero, whole, cells as i32), &[], |builder, position, _| {
            self.stores(builder, &mut Evaluation::new(kernel, &point.at(iterator, position)));
            Values::new()
        });
        let left = scope.left_over(builder, extent, cells);
        Span { iterator, start: extent - &left, extent: left }
    }

    fn stores(self, builder: &mut Builder, evaluation: &mut Evaluation) {
        let (kernel, body) = (evaluation.kernel, &evaluation.kernel.nest.body);
        let mut values = vec![None; body.0.len()];
        let packed = |builder: &mut Builder,
                      evaluation: &mut Evaluation,
                      values: &[Option<Value>],
                      term: Term| {
            values[term.0].unwrap_or_else(|| {
                let cell = evaluation.term(builder, term);
                let cell = arithmetic::encode(builder, body.dtype(term), cell);
                let cell = builder.binary_with(Binary::And, cell, self.ones());
                let word = builder.binary_with(Binary::Multiply, cell, self.repeated(1));
                builder.splat(word, self.kind.lanes)
            })
        };
        for term in (0..body.0.len()).map(Term).filter(|&term| kernel.is_vector(term)) {
            values[term.0] = Some(match body.expression(term) {
                Expression::Load(load) => {
                    crate::nest::loaded_terms(&load.index)
                        .for_each(|x| _ = evaluation.term(builder, x));
                    let address = evaluation.first_address(builder, load, 0);
                    let cells = builder.load(self.kind, address);
                    if body.dtype(term) == DType::Bool {
                        self.is_nonzero(builder, cells)
                    } else {
                        cells
                    }
                }
                Expression::Apply(op, operands) => {
                    let given: Values =
                        operands.iter().map(|&x| packed(builder, evaluation, &values, x)).collect();
                    let count =
                        operands.get(1).and_then(|&count| shift_count(kernel, count)).unwrap_or(0);
                    self.apply(builder, (*op, body.dtype(operands[0]), count), &given)
                }
                _ => unreachable!("no other term is packed"),
            });
        }
        let stores = &kernel.nest.stores;
        let stored: Values =
            stores.iter().map(|store| packed(builder, evaluation, &values, store.value)).collect();
        let places: Vec<_> = stores
            .iter()
            .map(|store| evaluation.first_address(builder, &store.target, 0))
            .collect();
        places.into_iter().zip(stored).for_each(|(address, value)| builder.store(address, value));
    }

    /// A cell with every bit set.
    fn ones(self) -> i64 {
        (1 << (8 * self.bytes)) - 1
    }

    /// A lane with `cell` in each part.
    fn repeated(self, cell: i64) -> i64 {
        ((cell & self.ones()) * (0xffff_ffff / self.ones())) as i32 as i64
    }

    fn combine(
        self,
        builder: &mut Builder,
        op: Packed,
        is_signed: bool,
        [x, y]: [Value; 2],
    ) -> Value {
        let part = [[Memory::U8, Memory::I8], [Memory::U16, Memory::I16]][self.bytes - 1]
            [usize::from(is_signed)];
        builder.binary(Binary::Packed(op, part), x, y)
    }

    fn is_nonzero(self, builder: &mut Builder, x: Value) -> Value {
        let one = builder.integer(self.kind, self.repeated(1));
        self.combine(builder, Packed::Lesser, false, [x, one])
    }

    fn negate(self, builder: &mut Builder, x: Value) -> Value {
        let zero = builder.integer(self.kind, 0);
        self.combine(builder, Packed::Subtract, false, [zero, x])
    }

    fn multiply(self, builder: &mut Builder, [x, y]: [Value; 2]) -> Value {
        let halves = Binary::Packed(Packed::Multiply, Memory::U16);
        let low = builder.binary(halves, x, y);
        if self.bytes == 2 {
            return low;
        }
        let (x, y) = (
            builder.binary_with(Binary::ShiftRightUnsigned, x, 8),
            builder.binary_with(Binary::And, y, !0x00ff_00ff),
        );
        let (low, high) =
            (builder.binary_with(Binary::And, low, 0x00ff_00ff), builder.binary(halves, x, y));
        builder.binary(Binary::Or, low, high)
    }

    /// `dtype` is the first operand's, and `count` is that of a shift.
    fn apply(
        self,
        builder: &mut Builder,
        (op, dtype, count): (ScalarOp, DType, i64),
        operands: &[Value],
    ) -> Value {
        use BinaryOp::*;
        let (x, y, is_signed) =
            (operands[0], operands[operands.len() - 1], dtype.kind() == Kind::Signed);
        let combine = |builder: &mut Builder, op| self.combine(builder, op, is_signed, [x, y]);
        match op {
            ScalarOp::Binary(Add) => combine(builder, Packed::Add),
            ScalarOp::Binary(Subtract) => combine(builder, Packed::Subtract),
            ScalarOp::Binary(Multiply) => self.multiply(builder, [x, y]),
            ScalarOp::Binary(Minimum) => combine(builder, Packed::Lesser),
            ScalarOp::Binary(Maximum) => combine(builder, Packed::Greater),
            ScalarOp::Binary(And) => builder.binary(Binary::And, x, y),
            ScalarOp::Binary(Or) => builder.binary(Binary::Or, x, y),
            ScalarOp::Binary(Xor) => builder.binary(Binary::Xor, x, y),
            ScalarOp::Binary(shift) => {
                let (op, kept) = match shift {
                    ShiftLeft => (Binary::ShiftLeft, self.ones() << count),
                    _ => (Binary::ShiftRightUnsigned, self.ones() >> count),
                };
                let shifted = builder.binary_with(op, x, count);
                builder.binary_with(Binary::And, shifted, self.repeated(kept))
            }
            ScalarOp::Unary(UnaryOp::Not) => builder.binary_with(
                Binary::Xor,
                x,
                self.repeated(if dtype == DType::Bool { 1 } else { -1 }),
            ),
            ScalarOp::Unary(UnaryOp::Negate) => self.negate(builder, x),
            ScalarOp::Unary(UnaryOp::Abs) if is_signed => {
                let negated = self.negate(builder, x);
                self.combine(builder, Packed::Greater, true, [x, negated])
            }
            ScalarOp::Compare(comparison) => {
                let (other, is_opposite) = match comparison {
                    Comparison::Equal | Comparison::NotEqual => {
                        (y, comparison == Comparison::Equal)
                    }
                    Comparison::Less => (combine(builder, Packed::Greater), false),
                    Comparison::LessEqual => (combine(builder, Packed::Lesser), true),
                };
                let difference = builder.binary(Binary::Xor, x, other);
                let differs = self.is_nonzero(builder, difference);
                builder.binary_with(Binary::Xor, differs, self.repeated(is_opposite.into()))
            }
            ScalarOp::Select => {
                let (mask, difference) =
                    (self.negate(builder, x), builder.binary(Binary::Xor, operands[1], y));
                let change = builder.binary(Binary::And, mask, difference);
                builder.binary(Binary::Xor, y, change)
            }
            ScalarOp::Cast(DType::Bool) => self.is_nonzero(builder, x),
            _ => x,
        }
    }
}
