//! Values that carry their builder, so that formulas can be written with operators.

use crate::{Binary, Builder, Conversion, Lane, Op, Predicate, Type, Unary, Value, Values};
use std::cell::RefCell;

/// A value in a function that is being built. Each operation on it emits an instruction.
///
/// The body of a branch or a loop must use only the terms that it is handed.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    builder: &'a RefCell<&'a mut Builder>,
    pub value: Value,
}

/// A term, or a constant that takes the type of the term that it meets: an `f64` is a float's
/// value and an `i64` is a lane's bits.
pub trait Operand<'a>: Copy {
    fn like(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn like(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn like(self, other: Term<'a>) -> Term<'a> {
        other.emit(|builder, other| builder.float(builder.kind(other), self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn like(self, other: Term<'a>) -> Term<'a> {
        other.emit(|builder, other| builder.integer(builder.kind(other), self))
    }
}

/// Runs `body` on `values` as terms.
pub fn with_terms<R>(
    builder: &mut Builder,
    values: &[Value],
    body: impl for<'b> FnOnce(&[Term<'b>]) -> R,
) -> R {
    let builder = &RefCell::new(builder);
    let terms: smallvec::SmallVec<Term, 4> =
        values.iter().map(|&value| Term { builder, value }).collect();
    body(&terms)
}

fn values_of(terms: &[Term]) -> Values {
    terms.iter().map(|term| term.value).collect()
}

fn array_of<'a, const N: usize>(terms: &[Term<'a>]) -> [Term<'a>; N] {
    std::array::from_fn(|position| terms[position])
}

/// The layout of a floating-point lane.
#[derive(Clone, Copy)]
pub struct Format {
    /// The stored bits of the significand.
    pub fraction_bits: i64,
    /// What is added to an exponent to store it, which is also the greatest exponent.
    pub bias: i64,
}

/// `2^exponent`, which must be a normal `f64`.
pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    const SINGLE: Format = Format { fraction_bits: 23, bias: 127 };
    pub const DOUBLE: Format = Format { fraction_bits: 52, bias: 1023 };

    pub fn fraction_mask(self) -> i64 {
        (1 << self.fraction_bits) - 1
    }

    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }

    /// Adding this rounds a number to an integer, and leaves that integer in the sum's low bits.
    pub fn rounder(self) -> f64 {
        1.5 * power_of_two(self.fraction_bits)
    }
}

impl<'a> Term<'a> {
    /// The value that `build` makes from this one.
    pub fn emit(self, build: impl FnOnce(&mut Builder, Value) -> Value) -> Term<'a> {
        let value = build(&mut self.builder.borrow_mut(), self.value);
        Term { value, ..self }
    }

    pub fn kind(self) -> Type {
        self.builder.borrow().kind(self.value)
    }

    pub fn lane(self) -> Lane {
        self.kind().lane
    }

    pub fn is_scalar(self) -> bool {
        self.kind().lanes == 1
    }

    /// The bits in a lane.
    pub fn width(self) -> i64 {
        8 * self.lane().bytes() as i64
    }

    pub fn format(self) -> Format {
        if self.width() == 32 { Format::SINGLE } else { Format::DOUBLE }
    }

    /// The signed value of an integer constant.
    pub fn known_integer(self) -> Option<i64> {
        self.builder.borrow().known(self.value)
    }

    /// The value of a float constant.
    pub fn known_float(self) -> Option<f64> {
        let bits = self.builder.borrow().constant_bits(self.value)?;
        Some(crate::fold::float(self.lane(), bits))
    }

    /// A constant of this term's type.
    pub fn constant(self, value: impl Operand<'a>) -> Term<'a> {
        value.like(self)
    }

    /// Zero in as many lanes, of any kind.
    pub fn zero(self, lane: Lane) -> Term<'a> {
        self.emit(|builder, x| builder.constant(builder.kind(x).with(lane), 0))
    }

    pub fn unary(self, op: Unary) -> Term<'a> {
        self.emit(|builder, x| builder.unary(op, x))
    }

    /// Masks of different widths meet in the width of the first.
    pub fn binary(self, op: Binary, other: impl Operand<'a>) -> Term<'a> {
        let other = other.like(self);
        let other = if other.lane().is_mask() { other.resize(self.lane()) } else { other };
        self.emit(|builder, x| builder.binary(op, x, other.value))
    }

    pub fn compare(self, predicate: Predicate, other: impl Operand<'a>) -> Term<'a> {
        let other = other.like(self);
        self.emit(|builder, x| builder.compare(predicate, x, other.value))
    }

    pub fn convert(self, conversion: Conversion, lane: Lane) -> Term<'a> {
        self.emit(|builder, x| builder.convert(conversion, x, lane))
    }

    pub fn resize(self, lane: Lane) -> Term<'a> {
        self.convert(Conversion::Resize, lane)
    }

    /// The same bits as an integer.
    pub fn bits(self) -> Term<'a> {
        self.convert(Conversion::Bits, self.lane().integer())
    }

    /// The same bits as a float.
    pub fn as_float(self) -> Term<'a> {
        self.convert(Conversion::Bits, if self.width() == 32 { Lane::F32 } else { Lane::F64 })
    }

    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Term<'a> {
        let (factor, addend) = (factor.like(self), addend.like(self));
        self.emit(|builder, x| builder.multiply_add(x, factor.value, addend.value))
    }

    pub fn abs(self) -> Term<'a> {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Term<'a> {
        self.unary(Unary::Sqrt)
    }

    pub fn floor(self) -> Term<'a> {
        self.unary(Unary::Floor)
    }

    /// The sign bit of a float, as a zero.
    pub fn sign_bit(self) -> Term<'a> {
        self & -0.0
    }

    /// The lesser of the two; `self` if either is NaN.
    pub fn at_most(self, limit: impl Operand<'a>) -> Term<'a> {
        limit.like(self).binary(Binary::Lesser, self)
    }

    /// The greater of the two; `self` if either is NaN.
    pub fn at_least(self, limit: impl Operand<'a>) -> Term<'a> {
        limit.like(self).binary(Binary::Greater, self)
    }

    /// Shifts right, filling with zeros. The operator `>>` fills with the sign.
    pub fn shift_down(self, count: impl Operand<'a>) -> Term<'a> {
        self.binary(Binary::ShiftRightUnsigned, count)
    }

    pub fn equals(self, other: impl Operand<'a>) -> Term<'a> {
        self.compare(Predicate::Equal, other)
    }

    pub fn differs(self, other: impl Operand<'a>) -> Term<'a> {
        self.compare(Predicate::NotEqual, other)
    }

    pub fn below(self, other: impl Operand<'a>) -> Term<'a> {
        self.compare(Predicate::Less, other)
    }

    pub fn above(self, other: impl Operand<'a>) -> Term<'a> {
        other.like(self).below(self)
    }

    /// Whether `self >= other`.
    pub fn reaches(self, other: impl Operand<'a>) -> Term<'a> {
        other.like(self).compare(Predicate::LessEqual, self)
    }

    pub fn is_nan(self) -> Term<'a> {
        self.compare(Predicate::Unordered, self)
    }

    /// `then` in the lanes where this mask holds, and `otherwise` in the rest.
    pub fn select(self, then: Term<'a>, otherwise: impl Operand<'a>) -> Term<'a> {
        let otherwise = otherwise.like(then);
        self.emit(|builder, mask| builder.select(mask, then.value, otherwise.value))
    }

    /// This term, but `replacement` in the lanes where `mask` holds.
    pub fn unless(self, mask: Term<'a>, replacement: impl Operand<'a>) -> Term<'a> {
        mask.select(replacement.like(self), self)
    }

    /// This term in the lanes where `mask` holds, and zero in the rest.
    pub fn only_if(self, mask: Term<'a>) -> Term<'a> {
        if self.is_scalar() {
            return mask.select(self, 0);
        }
        self & mask.resize(self.lane().mask()).convert(Conversion::Bits, self.lane())
    }

    /// `usual`, or what `then` makes of `inputs` if this mask holds in any lane, which is seldom.
    /// `then` must give the usual results in the other lanes.
    pub fn rarely<const N: usize, const M: usize>(
        self,
        usual: [Term<'a>; M],
        inputs: [Term<'a>; N],
        then: impl for<'b> FnOnce([Term<'b>; N]) -> [Term<'b>; M],
    ) -> [Term<'a>; M] {
        let mut builder = self.builder.borrow_mut();
        let any = builder.any(self.value);
        let outputs = builder.rarely(any, &values_of(&usual), |builder| {
            with_terms(builder, &values_of(&inputs), |inputs| values_of(&then(array_of(inputs))))
        });
        std::array::from_fn(|position| Term { value: outputs[position], ..self })
    }

    /// Applies `step` to `state` until the mask that it also gives holds in no lane. Further steps
    /// must leave the result of a finished lane as it is.
    pub fn repeat<const N: usize>(
        state: [Term<'a>; N],
        step: impl for<'b> FnOnce([Term<'b>; N]) -> ([Term<'b>; N], Term<'b>),
    ) -> [Term<'a>; N] {
        let outputs = state[0].builder.borrow_mut().repeat(&values_of(&state), |builder, state| {
            with_terms(builder, state, |state| {
                let (next, again) = step(array_of(state));
                (values_of(&next), again.emit(Builder::any).value)
            })
        });
        std::array::from_fn(|position| Term { value: outputs[position], ..state[0] })
    }

    /// Applies scalar code to each pair of lanes, with a copy of the code for each.
    pub fn zip_lanes(
        self,
        other: Term<'a>,
        scalar: impl Fn(Term<'a>, Term<'a>) -> Term<'a>,
    ) -> Term<'a> {
        let extract = |term: Term<'a>, lane| term.emit(|builder, x| builder.extract(x, lane));
        let results: Values = (0..self.kind().lanes)
            .map(|lane| scalar(extract(self, lane), extract(other, lane)).value)
            .collect();
        self.emit(|builder, _| builder.pack(&results))
    }

    /// Applies scalar code to each lane in a loop, which is slower than [`Term::zip_lanes`] but
    /// holds one copy of the code. The result has this term's type.
    pub fn loop_over_lanes(self, scalar: impl for<'b> FnOnce(Term<'b>) -> Term<'b>) -> Term<'a> {
        if self.is_scalar() {
            return scalar(self);
        }
        self.emit(|builder, vector| {
            let kind = builder.kind(vector);
            let range = (builder.index(0), builder.index(kind.lanes.into()), 1);
            // Only a constant can name a lane, so the vector rotates past lane 0.
            builder.for_loop(range, &[vector], |builder, _, carried| {
                let lane = builder.extract(carried[0], 0);
                let result = with_terms(builder, &[lane], |lane| scalar(lane[0]).value);
                let vector = builder.pure(Op::Insert(carried[0], result, 0), kind);
                [builder.shuffle(vector, vector, |lane| (lane + 1) % kind.lanes)].into()
            })[0]
        })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<'a, T: Operand<'a>> std::ops::$name<T> for Term<'a> {
            type Output = Term<'a>;

            fn $method(self, other: T) -> Term<'a> {
                self.binary(Binary::$op, other)
            }
        }

        impl<'a> std::ops::$name<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                self.like(other).binary(Binary::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    Div div Divide,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl<'a> std::ops::Neg for Term<'a> {
    type Output = Term<'a>;

    fn neg(self) -> Term<'a> {
        if self.lane().is_float() { self.unary(Unary::Negate) } else { self.constant(0) - self }
    }
}

impl<'a> std::ops::Not for Term<'a> {
    type Output = Term<'a>;

    fn not(self) -> Term<'a> {
        self.emit(Builder::not)
    }
}
