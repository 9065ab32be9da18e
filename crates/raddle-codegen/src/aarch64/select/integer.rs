//! Arithmetic on integers, and on the bits of any type.

use super::Selector;
use crate::aarch64::instruction::{Condition, Encoding};
use crate::aarch64::instruction::{arranged, by_width, encoding, general, uniform, vector};
use crate::native::object::repeated;
use dynasmrt::aarch64::encode_logical_immediate_64bit;
use raddle_kernel::{Binary, Memory, Op, Packed, Type, Value};
use regalloc2::VReg;

/// Additions and comparisons take an immediate below this.
pub(super) const IMMEDIATE_LIMIT: u64 = 4096;

fn packed(op: Packed, part: Memory) -> Encoding {
    macro_rules! parts {
        ($name:ident) => {
            match part {
                Memory::I8 | Memory::U8 => arranged!(B16, $name(d, n, m)),
                _ => arranged!(H8, $name(d, n, m)),
            }
        };
    }
    match (op, matches!(part, Memory::I8 | Memory::I16)) {
        (Packed::Add, _) => parts!(add),
        (Packed::Subtract, _) => parts!(sub),
        (Packed::Multiply, _) => parts!(mul),
        (Packed::Lesser, true) => parts!(smin),
        (Packed::Lesser, false) => parts!(umin),
        (Packed::Greater, true) => parts!(smax),
        (Packed::Greater, false) => parts!(umax),
    }
}

impl Selector<'_> {
    pub(super) fn scalar_binary(&mut self, op: Binary, x: Value, y: Value) -> VReg {
        let kind = self.kind(x);
        if let Some(result) = self.scalar_with_constant(op, x, y) {
            return result;
        }
        let encoding = match op {
            Binary::Add => return self.add(x, y),
            Binary::Subtract if self.bits(x) == Some(0) => {
                return self.apply(uniform!(X, neg(d, n)), [y]);
            }
            Binary::Subtract => uniform!(X, sub(d, n, m)),
            Binary::Multiply => general!(kind, mul(d, n, m)),
            Binary::Divide => general!(kind, sdiv(d, n, m)),
            Binary::DivideUnsigned => general!(kind, udiv(d, n, m)),
            Binary::Lesser | Binary::Greater => {
                let [x, y] = [x, y].map(|value| self.register(value));
                self.emit(general!(kind, cmp(n, m)), &[x, y]);
                let first = if op == Binary::Lesser { Condition::Less } else { Condition::Greater };
                return self.choose(first, x, y);
            }
            Binary::And => uniform!(X, and(d, n, m)),
            Binary::Or => uniform!(X, orr(d, n, m)),
            Binary::Xor => uniform!(X, eor(d, n, m)),
            Binary::AndNot => uniform!(X, bic(d, n, m)),
            Binary::ShiftLeft => general!(kind, lsl(d, n, m)),
            Binary::ShiftRight => general!(kind, asr(d, n, m)),
            Binary::ShiftRightUnsigned => general!(kind, lsr(d, n, m)),
            Binary::Packed(..) => unreachable!("only vectors are packed"),
        };
        self.apply(encoding, [x, y])
    }

    /// `None` unless `y` is a constant that fits in the instruction.
    fn scalar_with_constant(&mut self, op: Binary, x: Value, y: Value) -> Option<VReg> {
        let kind = self.kind(x);
        let pattern = repeated(kind.lane, self.bits(y)?);
        let logical = || encode_logical_immediate_64bit(pattern).map(|_| pattern);
        let (encoding, bits) = match op {
            Binary::And => (encoding!([d, n] bits: u64 => and XSP(d), X(n), bits), logical()?),
            Binary::Or => (encoding!([d, n] bits: u64 => orr XSP(d), X(n), bits), logical()?),
            Binary::Xor if pattern == u64::MAX => (uniform!(X, mvn(d, n)), 0),
            Binary::Xor => (encoding!([d, n] bits: u64 => eor XSP(d), X(n), bits), logical()?),
            Binary::ShiftLeft => (general!(kind, lsl(d, n) count), self.shift_count(y)?),
            Binary::ShiftRight => (general!(kind, asr(d, n) count), self.shift_count(y)?),
            Binary::ShiftRightUnsigned => (general!(kind, lsr(d, n) count), self.shift_count(y)?),
            _ => return None,
        };
        let x = self.register(x);
        Some(self.compute_with(encoding, &[x], bits))
    }

    /// A constant that every shift can take as an immediate.
    fn shift_count(&self, count: Value) -> Option<u64> {
        let width = 8 * self.kind(count).lane.bytes() as u64;
        self.bits(count).filter(|count| (1..width).contains(count))
    }

    fn add(&mut self, x: Value, y: Value) -> VReg {
        if let Some(constant) = self.signed(y) {
            let x = self.register(x);
            return self.plus(x, constant);
        }
        let shifted = |base: Value, term: Value| match *self.deferred(term)? {
            Op::Binary(Binary::ShiftLeft, index, count) => {
                Some((base, index, self.shift_count(count)?))
            }
            _ => None,
        };
        let (base, index, shift) = shifted(x, y).or(shifted(y, x)).unwrap_or((x, y, 0));
        let [base, index] = [base, index].map(|value| self.register(value));
        self.plus_shifted(base, index, shift)
    }

    /// `x + (y << shift)`.
    pub(super) fn plus_shifted(&mut self, x: VReg, y: VReg, shift: u64) -> VReg {
        let add = encoding!([d, n, m] shift: u32 => add X(d), X(n), X(m), LSL shift);
        self.compute_with(add, &[x, y], shift)
    }

    /// `x + constant`.
    pub(super) fn plus(&mut self, x: VReg, constant: i64) -> VReg {
        match constant.unsigned_abs() {
            0 => x,
            IMMEDIATE_LIMIT.. => {
                let y = self.constant(Type::INDEX, constant as u64);
                self.plus_shifted(x, y, 0)
            }
            size if constant < 0 => self.compute_with(uniform!(XSP, sub(d, n) size), &[x], size),
            size => self.compute_with(uniform!(XSP, add(d, n) size), &[x], size),
        }
    }

    pub(super) fn trailing_zeros(&mut self, x: Value) -> VReg {
        let kind = self.kind(x);
        let reversed = self.apply(general!(kind, rbit(d, n)), [x]);
        self.compute(general!(kind, clz(d, n)), &[reversed])
    }

    /// On anything in a vector register.
    pub(super) fn vector_bitwise(&mut self, op: Binary, x: Value, y: Value) -> VReg {
        let encoding = match op {
            Binary::And => arranged!(B16, and(d, n, m)),
            Binary::Or => arranged!(B16, orr(d, n, m)),
            Binary::Xor if self.signed(y) == Some(-1) => {
                return self.apply(arranged!(B16, not(d, n)), [x]);
            }
            Binary::Xor => arranged!(B16, eor(d, n, m)),
            _ => arranged!(B16, bic(d, n, m)),
        };
        self.apply(encoding, [x, y])
    }

    pub(super) fn vector_binary(&mut self, op: Binary, x: Value, y: Value) -> VReg {
        let kind = self.kind(x);
        let encoding = match (op, kind.lane.bytes()) {
            (Binary::Add, _) => vector!(kind, add(d, n, m)),
            (Binary::Subtract, _) => vector!(kind, sub(d, n, m)),
            (Binary::Multiply, 4) => arranged!(S4, mul(d, n, m)),
            (Binary::Multiply, _) => return self.multiply_wide(x, y),
            (Binary::Lesser, 4) => arranged!(S4, smin(d, n, m)),
            (Binary::Greater, 4) => arranged!(S4, smax(d, n, m)),
            (Binary::Lesser | Binary::Greater, _) => {
                return self.extreme(op, arranged!(D2, cmgt(d, n, m)), x, y);
            }
            (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightUnsigned, _) => {
                return self.shift_lanes(op, x, y);
            }
            (Binary::Packed(op, part), _) => packed(op, part),
            _ => unreachable!("{op:?} of {kind:?}"),
        };
        self.apply(encoding, [x, y])
    }

    /// From 32-bit halves: the product of the low ones, and the crossed ones shifted up.
    fn multiply_wide(&mut self, x: Value, y: Value) -> VReg {
        let [x, y] = [x, y].map(|value| self.register(value));
        let swapped = self.compute(arranged!(S4, rev64(d, n)), &[y]);
        let crossed = self.compute(arranged!(S4, mul(d, n, m)), &[x, swapped]);
        let sum = encoding!([d, n] => uaddlp V(d).D2, V(n).S4; shl V(d).D2, V(d).D2, 32);
        let high = self.compute(sum, &[crossed]);
        let low = [x, y].map(|whole| self.narrow(whole, 8));
        self.update(encoding!([d, n, m] => umlal V(d).D2, V(n).S2, V(m).S2), high, &low, 0)
    }

    fn shift_lanes(&mut self, op: Binary, x: Value, count: Value) -> VReg {
        let (kind, x) = (self.kind(x), self.register(x));
        if let Some(count) = self.shift_count(count) {
            let encoding = match op {
                Binary::ShiftLeft => vector!(kind, shl(d, n) count),
                Binary::ShiftRight => vector!(kind, sshr(d, n) count),
                _ => vector!(kind, ushr(d, n) count),
            };
            return self.compute_with(encoding, &[x], count);
        }
        // A negative count shifts to the right.
        let count = match op {
            Binary::ShiftLeft => self.register(count),
            _ => self.apply(vector!(kind, neg(d, n)), [count]),
        };
        let encoding = match op {
            Binary::ShiftRight => vector!(kind, sshl(d, n, m)),
            _ => vector!(kind, ushl(d, n, m)),
        };
        self.compute(encoding, &[x, count])
    }
}
