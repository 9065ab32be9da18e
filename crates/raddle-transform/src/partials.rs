//! The forward rules of scalar operations.

use crate::builder::Builder;
use raddle_base::BinaryOp::{self, *};
use raddle_base::ScalarOp;
use raddle_base::UnaryOp::{self, *};
use raddle_graph::Value;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

impl Builder<'_> {
    pub fn scalar_tangent(
        &mut self,
        op: ScalarOp,
        operands: &[Value],
        result: Value,
        tangents: &[Option<Value>],
    ) -> Option<Value> {
        match op {
            ScalarOp::Unary(op) => self.unary_tangent(op, operands[0], result, tangents[0]?),
            ScalarOp::Binary(op) => {
                let (x, y) = (operands[0], operands[1]);
                let first = tangents[0].and_then(|t| self.first_tangent(op, x, y, result, t));
                let second = tangents[1].and_then(|t| self.second_tangent(op, x, y, result, t));
                self.sum([first, second])
            }
            ScalarOp::MultiplyAdd => {
                let first = tangents[0].map(|tangent| self.multiply(tangent, operands[1]));
                let second = tangents[1].map(|tangent| self.multiply(tangent, operands[0]));
                self.sum([first, second, tangents[2]])
            }
            ScalarOp::Select => {
                let [x, y] = [1, 2].map(|position| self.or_zeros(tangents[position], result));
                Some(self.select(operands[0], x, y))
            }
            ScalarOp::Cast(dtype) => Some(self.cast(tangents[0]?, dtype)),
            ScalarOp::Compare(_) | ScalarOp::Bitcast(_) => None,
        }
    }

    /// `(1 - x)(1 + x)`, which keeps its precision near ±1.
    fn one_minus_square(&mut self, x: Value) -> Value {
        let one = self.like(x, 1.0);
        let (below, above) = (self.binary(Subtract, one, x), self.add(one, x));
        self.multiply(below, above)
    }

    fn one_plus_square(&mut self, x: Value) -> Value {
        let square = self.multiply(x, x);
        self.with(Add, square, 1.0)
    }

    fn unary_tangent(&mut self, op: UnaryOp, x: Value, y: Value, tangent: Value) -> Option<Value> {
        let (scale, by) = match op {
            Negate => return Some(self.negate(tangent)),
            Sign | Not | Floor | Ceil | Trunc | Round => return None,
            Abs => (Multiply, self.unary(Sign, x)),
            Sqrt => (Divide, self.add(y, y)),
            Exp => (Multiply, y),
            Expm1 => (Multiply, self.unary(Exp, x)),
            Log => (Divide, x),
            Log1p => (Divide, self.with(Add, x, 1.0)),
            Log2 => (Divide, self.with(Multiply, x, LN_2)),
            Log10 => (Divide, self.with(Multiply, x, LN_10)),
            Sin => (Multiply, self.unary(Cos, x)),
            Cos => {
                let sine = self.unary(Sin, x);
                (Multiply, self.negate(sine))
            }
            Tan => (Multiply, self.one_plus_square(y)),
            Asin | Acos => {
                let square = self.one_minus_square(x);
                let root = self.unary(Sqrt, square);
                (Divide, if op == Asin { root } else { self.negate(root) })
            }
            Atan => (Divide, self.one_plus_square(x)),
            Sinh => (Multiply, self.unary(Cosh, x)),
            Cosh => (Multiply, self.unary(Sinh, x)),
            Tanh => (Multiply, self.one_minus_square(y)),
            Asinh => (Divide, self.with(Hypot, x, 1.0)),
            Acosh => {
                let [below, above] = [-1.0, 1.0].map(|step| {
                    let moved = self.with(Add, x, step);
                    self.unary(Sqrt, moved)
                });
                (Divide, self.multiply(below, above))
            }
            Atanh => (Divide, self.one_minus_square(x)),
            Erf => {
                let negated = self.negate(x);
                let exponent = self.multiply(negated, x);
                let bell = self.unary(Exp, exponent);
                (Multiply, self.with(Multiply, bell, FRAC_2_SQRT_PI))
            }
        };
        Some(self.binary(scale, tangent, by))
    }

    /// The share of a minimum's or maximum's tangent that comes from `x`: half on a tie.
    fn extreme_tangent(&mut self, x: Value, other: Value, result: Value, tangent: Value) -> Value {
        let (wins, ties) = (self.equal(x, result), self.equal(other, result));
        let (half, whole) = (self.like(x, 0.5), self.like(x, 1.0));
        let share = self.select(ties, half, whole);
        let shared = self.multiply(tangent, share);
        self.keep_where(wins, shared)
    }

    /// `numerator / (x² + y²)`, without overflow in the squares.
    fn over_squared_length(&mut self, numerator: Value, x: Value, y: Value) -> Value {
        let length = self.binary(Hypot, x, y);
        let once = self.divide(numerator, length);
        self.divide(once, length)
    }

    /// `x` with 1 in place of each 0 of `test`.
    fn one_where_zero(&mut self, test: Value, x: Value) -> Value {
        let (zeros, ones) = (self.like(test, 0.0), self.like(x, 1.0));
        let is_zero = self.equal(test, zeros);
        self.select(is_zero, ones, x)
    }

    /// The part of the tangent of `z = op(x, y)` that comes from `x`.
    fn first_tangent(
        &mut self,
        op: BinaryOp,
        x: Value,
        y: Value,
        z: Value,
        tangent: Value,
    ) -> Option<Value> {
        let factor = match op {
            Add | Subtract | Remainder => return Some(tangent),
            FloorDivide | And | Or | Xor | ShiftLeft | ShiftRight => return None,
            Minimum | Maximum => return Some(self.extreme_tangent(x, y, z, tangent)),
            Divide => return Some(self.divide(tangent, y)),
            Multiply => y,
            Power => {
                // At 0 to the power 0 the slope is 0, not 0 times infinity.
                let (zeros, ones) = (self.like(x, 0.0), self.like(x, 1.0));
                let zero = [x, y].map(|value| self.equal(value, zeros));
                let both_zero = self.binary(And, zero[0], zero[1]);
                let base = self.select(both_zero, ones, x);
                let lowered = self.with(Subtract, y, 1.0);
                let power = self.binary(Power, base, lowered);
                self.multiply(y, power)
            }
            Atan2 => self.over_squared_length(y, x, y),
            Hypot => {
                let length = self.one_where_zero(z, z);
                self.divide(x, length)
            }
            CopySign => {
                let ones = self.like(x, 1.0);
                let signs = [x, y].map(|value| self.binary(CopySign, ones, value));
                let (kept, flipped) = (self.equal(signs[0], signs[1]), self.negate(ones));
                self.select(kept, ones, flipped)
            }
        };
        Some(self.multiply(tangent, factor))
    }

    /// The part of the tangent of `z = op(x, y)` that comes from `y`.
    fn second_tangent(
        &mut self,
        op: BinaryOp,
        x: Value,
        y: Value,
        z: Value,
        tangent: Value,
    ) -> Option<Value> {
        let negated_factor = match op {
            Add => return Some(tangent),
            Subtract => return Some(self.negate(tangent)),
            FloorDivide | CopySign | And | Or | Xor | ShiftLeft | ShiftRight => return None,
            Multiply | Minimum | Maximum | Hypot => {
                return self.first_tangent(op, y, x, z, tangent);
            }
            Power => {
                let base = self.one_where_zero(x, x);
                let logarithm = self.unary(Log, base);
                let factor = self.multiply(logarithm, z);
                return Some(self.multiply(tangent, factor));
            }
            Divide => {
                // Transposed, this divides the cotangent by `y` just as the rule for `x` does, so
                // the two share one division.
                let negated = self.negate(tangent);
                let scaled = self.multiply(negated, z);
                return Some(self.divide(scaled, y));
            }
            Remainder => self.binary(FloorDivide, x, y),
            Atan2 => self.over_squared_length(x, x, y),
        };
        let factor = self.negate(negated_factor);
        Some(self.multiply(tangent, factor))
    }
}
