//! Comparisons, masks and selects.
//!
//! The allocator's moves leave the flags alone, so a comparison and its user are separate
//! instructions. Whatever else the user needs is made before the comparison.

use super::Selector;
use crate::x86::instruction::{Argument, Condition, Register, Width};
use crate::x86::opcodes::{arithmetic, binary, float, general, integer, scalar_float};
use iced_x86::Code;
use raddle_kernel::{Conversion, Lane, Op, Predicate, Value};
use regalloc2::RegClass;

/// The quiet test of floats, as it is and with its operands exchanged.
pub(super) fn float_tests(predicate: Predicate) -> (u8, u8) {
    match predicate {
        Predicate::Equal => (0x00, 0x00),
        Predicate::NotEqual => (0x04, 0x04),
        Predicate::Less => (0x11, 0x1e),
        Predicate::LessEqual => (0x12, 0x1d),
        Predicate::Unordered => (0x03, 0x03),
        Predicate::LessUnsigned => unreachable!("{predicate:?} of floats"),
    }
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// Whether `value` is a scalar mask that is cheapest to make in a vector register.
    pub(super) fn is_vector_mask(&self, value: Value) -> bool {
        let is_vector = |operand: Value| match self.computed(operand) {
            Some(register) => register.class() == RegClass::Float,
            None => self.bits(operand).is_some() || self.is_vector_mask(operand),
        };
        self.kind(value).lane.is_mask()
            && match self.function[value].op {
                Op::Compare(_, x, _) => self.kind(x).lane.is_float(),
                Op::Convert(_, x) => is_vector(x),
                Op::Binary(_, x, y) => is_vector(x) && is_vector(y),
                _ => false,
            }
    }

    /// Sets the flags from a scalar mask.
    pub(super) fn test(&mut self, mask: Value) -> Condition {
        if let Some(inner) = self.inverted(mask) {
            return self.test(inner).opposite();
        }
        match self.deferred(mask) {
            Some(&Op::Convert(Conversion::Resize, inner)) => return self.test(inner),
            Some(&Op::Compare(predicate, x, y)) => {
                if let Some(condition) = self.compare(predicate, x, y) {
                    return condition;
                }
            }
            _ => {}
        }
        let mask = self.register_at(mask, Width::Dword).read();
        self.emit(Code::Test_rm32_r32, [mask, mask]);
        Condition::NotEqual
    }

    /// Sets the flags as for `x - y`.
    pub(super) fn compare_with(&mut self, x: Register, y: Value) {
        if self.bits(y) == Some(0) {
            return self.emit(general!(x.width, Test, rm, r), [x.read(), x.read()]);
        }
        let (code, y) = self.second_operand(arithmetic!(x.width, Cmp), y);
        self.emit(code, [x.read(), y]);
    }

    /// Compares scalars. `None` for the equality of floats, which no one flag tells.
    fn compare(&mut self, predicate: Predicate, x: Value, y: Value) -> Option<Condition> {
        let lane = self.kind(x).lane;
        if lane.is_float() {
            // A NaN sets the flags for "below", so the test is for `y` above `x`.
            let condition = match predicate {
                Predicate::Less => Condition::Above,
                Predicate::LessEqual => Condition::AboveEqual,
                Predicate::Unordered => Condition::Parity,
                _ => return None,
            };
            let code = match lane {
                Lane::F32 => Code::VEX_Vucomiss_xmm_xmmm32,
                _ => Code::VEX_Vucomisd_xmm_xmmm64,
            };
            let operands = [self.register(y).read(), self.operand(x)];
            self.emit(code, operands);
            return Some(condition);
        }
        let condition = match predicate {
            Predicate::Equal => Condition::Equal,
            Predicate::NotEqual => Condition::NotEqual,
            Predicate::Less => Condition::Less,
            Predicate::LessEqual => Condition::LessEqual,
            Predicate::LessUnsigned => Condition::Below,
            Predicate::Unordered => unreachable!("{predicate:?} of {lane:?}"),
        };
        let (first, second) = self.commute(x, y);
        let register = self.register(first);
        self.compare_with(register, second);
        Some(if first == x { condition } else { condition.mirrored() })
    }

    /// The mask of a comparison.
    pub(super) fn comparison(&mut self, predicate: Predicate, x: Value, y: Value) -> Register {
        let kind = self.kind(x);
        if kind.lane.is_float() {
            return self.compare_floats(predicate, x, y);
        }
        let width = Width::of(kind);
        if kind.lanes == 1 {
            let (zero, ones) =
                (self.constant(kind.lane, 0, width), self.pooled(Lane::I64, u64::MAX));
            let condition = self.compare(predicate, x, y).expect("flags tell any integer test");
            return self.update(condition.move_if(width), zero, [ones]);
        }
        match self.compare_lanes(predicate, x, y) {
            (mask, false) => mask,
            (opposite, true) => {
                let ones = self.pooled(Lane::I64, u64::MAX);
                self.combine(binary!(width, Vpxor), opposite, ones)
            }
        }
    }

    fn compare_floats(&mut self, predicate: Predicate, x: Value, y: Value) -> Register {
        let (straight, mirrored) = float_tests(predicate);
        let (kind, (first, second)) = (self.kind(x), self.commute(x, y));
        let test = Argument::byte(if first == x { straight } else { mirrored });
        let sources = [self.register(first).read(), self.operand(second), test];
        self.compute(float!(kind, Vcmp, imm8), Width::of(kind), sources)
    }

    /// Compares integer vectors, and says whether the mask is the opposite of the one asked for.
    fn compare_lanes(&mut self, predicate: Predicate, x: Value, y: Value) -> (Register, bool) {
        let kind = self.kind(x);
        let (width, greater) = (Width::of(kind), integer!(kind, Vpcmpgt));
        match predicate {
            Predicate::Equal | Predicate::NotEqual => {
                (self.apply_commuted(integer!(kind, Vpcmpeq), x, y), predicate != Predicate::Equal)
            }
            Predicate::Less => (self.apply(greater, y, x), false),
            Predicate::LessEqual => (self.apply(greater, x, y), true),
            Predicate::LessUnsigned => {
                let sign = 1 << (8 * kind.lane.bytes() - 1);
                let [x, y] = [x, y].map(|value| match self.bits(value) {
                    Some(bits) => self.constant(kind.lane, bits ^ sign, width),
                    None => {
                        let (value, sign) = (self.register(value), self.pooled(kind.lane, sign));
                        self.combine(binary!(width, Vpxor), value, sign)
                    }
                });
                (self.combine(greater, y, x.read()), false)
            }
            Predicate::Unordered => unreachable!("{predicate:?} of {kind:?}"),
        }
    }

    pub(super) fn select(&mut self, mask: Value, x: Value, y: Value) -> Register {
        if let Some(inner) = self.inverted(mask) {
            return self.select(inner, y, x);
        }
        let kind = self.kind(x);
        let width = Width::of(kind);
        if !width.is_vector() {
            let (kept, other) = self.commute(y, x);
            let (result, source) = (self.register(kept), self.operand(other));
            let condition = self.test(mask);
            let replace = if kept == y { condition } else { condition.opposite() };
            return self.update(replace.move_if(width), result, [source]);
        }
        let (mask, is_opposite) = match self.deferred(mask) {
            Some(&Op::Compare(predicate, left, right))
                if kind.lanes > 1 && !self.kind(left).lane.is_float() =>
            {
                self.compare_lanes(predicate, left, right)
            }
            _ => (self.vector(mask), false),
        };
        let (x, y) = if is_opposite { (y, x) } else { (x, y) };
        let (code, other) = match (self.signed(x), self.signed(y)) {
            (_, Some(0)) => (binary!(width, Vandps), x),
            (Some(0), _) => (binary!(width, Vandnps), y),
            (Some(-1), _) => (binary!(width, Vorps), y),
            _ => {
                let (x, y) = (self.whole_operand(x), self.register(y));
                return self.blend(kind, mask, x, y);
            }
        };
        let other = self.whole_operand(other);
        self.combine(code, mask, other)
    }

    pub(super) fn mask_bits(&mut self, mask: Value) -> Register {
        let (kind, mask) = (self.kind(mask), self.register(mask));
        let code = match (kind.lanes, kind.lane.bytes()) {
            (1, _) => {
                let (code, one) = Argument::shortest(Width::Dword, [Code::And_rm32_imm8; 2], 1);
                return self.update(code, mask.at(Width::Dword), [one]).at(Width::Qword);
            }
            (_, 4) => mask.width.pick(Code::VEX_Vmovmskps_r32_xmm, Code::VEX_Vmovmskps_r32_ymm),
            _ => Code::VEX_Vmovmskpd_r32_ymm,
        };
        self.compute(code, Width::Dword, [mask.read()]).at(Width::Qword)
    }
}
