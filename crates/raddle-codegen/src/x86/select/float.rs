//! Arithmetic on floats, scalar and vector.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, float, scalar_float, unary};
use iced_x86::Code;
use raddle_kernel::{Binary, Lane, Type, Unary, Value};

/// The three orders of a fused multiply-add: 132, 213 and 231.
fn fused_codes(kind: Type, negates_product: bool, negates_addend: bool) -> [Code; 3] {
    macro_rules! orders {
        ($name:ident) => {
            pastey::paste!([
                float!(kind, [<$name 132>]),
                float!(kind, [<$name 213>]),
                float!(kind, [<$name 231>]),
            ])
        };
    }
    match (negates_product, negates_addend) {
        (false, false) => orders!(Vfmadd),
        (false, true) => orders!(Vfmsub),
        (true, false) => orders!(Vfnmadd),
        (true, true) => orders!(Vfnmsub),
    }
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn float_unary(&mut self, op: Unary, x: Value) -> Register {
        let kind = self.kind(x);
        let (width, is_single) = (Width::of(kind), kind.lane == Lane::F32);
        let sign = 1 << (8 * kind.lane.bytes() - 1);
        let rounding = match op {
            Unary::Negate | Unary::Abs => {
                let (code, bits) = match op {
                    Unary::Negate => (binary!(width, Vxorps), sign),
                    _ => (binary!(width, Vandps), !sign),
                };
                let (x, bits) = (self.register(x), self.pooled(kind.lane, bits));
                return self.combine(code, x, bits);
            }
            // A scalar instruction keeps the other lanes of its first source. With `x` there it
            // waits for nothing else.
            Unary::Sqrt if kind.lanes == 1 => {
                let x = self.register(x);
                return self.combine(scalar_float!(kind.lane, Vsqrt), x, x.read());
            }
            Unary::Sqrt => {
                let code = if is_single { unary!(width, Vsqrtps) } else { unary!(width, Vsqrtpd) };
                let x = self.operand(x);
                return self.compute(code, width, [x]);
            }
            Unary::Round => 0,
            Unary::Floor => 1,
            Unary::Ceil => 2,
            Unary::Trunc => 3,
            Unary::TrailingZeros => unreachable!("{op:?} of {kind:?}"),
        };
        const NEVER_INEXACT: u8 = 8;
        let mode = Argument::byte(rounding | NEVER_INEXACT);
        if kind.lanes == 1 {
            let x = self.register(x).read();
            return self.compute(scalar_float!(kind.lane, Vround, imm8), width, [x, x, mode]);
        }
        let code = match is_single {
            true => unary!(width, Vroundps, imm8),
            false => unary!(width, Vroundpd, imm8),
        };
        let x = self.operand(x);
        self.compute(code, width, [x, mode])
    }

    pub(super) fn float_binary(&mut self, op: Binary, x: Value, y: Value) -> Register {
        let kind = self.kind(x);
        match op {
            Binary::Add => self.apply_commuted(float!(kind, Vadd), x, y),
            Binary::Subtract => self.apply(float!(kind, Vsub), x, y),
            Binary::Multiply => self.apply_commuted(float!(kind, Vmul), x, y),
            Binary::Divide => self.apply(float!(kind, Vdiv), x, y),
            Binary::Lesser => self.apply(float!(kind, Vmin), x, y),
            Binary::Greater => self.apply(float!(kind, Vmax), x, y),
            _ => unreachable!("{op:?} of {kind:?}"),
        }
    }

    /// The instruction overwrites one of its operands, and the allocator must be told which before
    /// it runs. The choice is one that dies here, if possible one that a loop carries, so that
    /// neither a copy before nor a move at the bottom of the loop is needed.
    pub(super) fn multiply_add(&mut self, x: Value, y: Value, z: Value) -> Register {
        let [(x, negates_x), (y, negates_y), (z, negates_z)] =
            [x, y, z].map(|value| self.without_negation(value));
        let [times_memory, plus_memory, accumulate] =
            fused_codes(self.kind(x), negates_x != negates_y, negates_z);
        let fitness = |value: Value| match self.computed(value) {
            Some(register) if !self.dies(register) => 0,
            Some(register) if self.lifetime(register).is_carried => 3,
            None if self.is_in_memory(value) => 1,
            _ => 2,
        };
        let (x, y) = if fitness(x) >= fitness(y) { (x, y) } else { (y, x) };
        let (code, first, (second, third)) = if fitness(z) >= fitness(x) {
            (accumulate, z, self.commute(x, y))
        } else if self.memory_rank(y) > self.memory_rank(z) {
            (times_memory, x, (z, y))
        } else {
            (plus_memory, x, (y, z))
        };
        let (first, second, third) =
            (self.register(first), self.register(second), self.operand(third));
        self.update(code, first, [second.read(), third])
    }
}
