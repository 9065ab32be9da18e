//! Arithmetic on floats, both scalars and vectors.

use super::Selector;
use crate::aarch64::instruction::Condition;
use crate::aarch64::instruction::{arranged, by_width, encoding, float, scalar, uniform, vector};
use raddle_kernel::{Binary, Op, Unary, Value};
use regalloc2::VReg;

impl Selector<'_> {
    pub(super) fn float_unary(&mut self, op: Unary, x: Value) -> VReg {
        let kind = self.kind(x);
        let encoding = match op {
            Unary::Negate => float!(kind, fneg(d, n)),
            Unary::Abs => float!(kind, fabs(d, n)),
            Unary::Sqrt => float!(kind, fsqrt(d, n)),
            Unary::Floor => float!(kind, frintm(d, n)),
            Unary::Ceil => float!(kind, frintp(d, n)),
            Unary::Trunc => float!(kind, frintz(d, n)),
            Unary::Round => float!(kind, frintn(d, n)),
            Unary::TrailingZeros => unreachable!("{op:?} of {kind:?}"),
        };
        self.apply(encoding, [x])
    }

    pub(super) fn float_binary(&mut self, op: Binary, x: Value, y: Value) -> VReg {
        let kind = self.kind(x);
        let encoding = match op {
            Binary::Add => float!(kind, fadd(d, n, m)),
            Binary::Subtract => float!(kind, fsub(d, n, m)),
            Binary::Multiply => float!(kind, fmul(d, n, m)),
            Binary::Divide => float!(kind, fdiv(d, n, m)),
            // `fmin` and `fmax` order the zeros and pass on NaN from either side, so these compare.
            Binary::Lesser | Binary::Greater if kind.lanes > 1 => {
                return self.extreme(op, vector!(kind, fcmgt(d, n, m)), x, y);
            }
            Binary::Lesser | Binary::Greater => {
                let [x, y] = [x, y].map(|value| self.register(value));
                self.emit(scalar!(kind, fcmp(n, m)), &[x, y]);
                let first =
                    if op == Binary::Lesser { Condition::Minus } else { Condition::Greater };
                return self.choose(first, x, y);
            }
            _ => unreachable!("{op:?} of {kind:?}"),
        };
        self.apply(encoding, [x, y])
    }

    /// The scalar that a deferred instruction spreads across the lanes.
    fn spread(&self, value: Value) -> Option<Value> {
        if let Op::Splat(scalar) = *self.deferred(value)? { Some(scalar) } else { None }
    }

    pub(super) fn multiply_add(&mut self, x: Value, y: Value, z: Value) -> VReg {
        let kind = self.kind(x);
        let [(x, negates_x), (y, negates_y)] = [x, y].map(|factor| self.without_negation(factor));
        let subtracts = negates_x != negates_y;
        if kind.lanes == 1 {
            let (z, negates_z) = self.without_negation(z);
            let encoding = match (subtracts, negates_z) {
                (false, false) => scalar!(kind, fmadd(d, n, m, a)),
                (true, false) => scalar!(kind, fmsub(d, n, m, a)),
                (false, true) => scalar!(kind, fnmsub(d, n, m, a)),
                (true, true) => scalar!(kind, fnmadd(d, n, m, a)),
            };
            return self.apply(encoding, [x, y, z]);
        }
        macro_rules! by_element {
            ($name:ident) => {
                by_width!(
                    kind,
                    encoding!([d, n, m] lane: u32 => $name V(d).S4, V(n).S4, V(m).S[lane]),
                    encoding!([d, n, m] lane: u32 => $name V(d).D2, V(n).D2, V(m).D[lane])
                )
            };
        }
        let (x, y) = if self.spread(x).is_some() { (y, x) } else { (x, y) };
        let (encoding, (y, lane)) = match (self.spread(y), subtracts) {
            (Some(scalar), false) => (by_element!(fmla), self.element(scalar)),
            (Some(scalar), true) => (by_element!(fmls), self.element(scalar)),
            (None, false) => (vector!(kind, fmla(d, n, m)), (self.register(y), 0)),
            (None, true) => (vector!(kind, fmls(d, n, m)), (self.register(y), 0)),
        };
        let [x, z] = [x, z].map(|value| self.register(value));
        self.update(encoding, z, &[x, y], lane)
    }
}
