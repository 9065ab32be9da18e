//! Vector masks, which live in mask registers. The bits beyond a mask's lanes are arbitrary.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::by_lane;
use crate::x86::select::condition::float_tests;
use iced_x86::Code::*;
use raddle_kernel::{Binary, Conversion, Op, Predicate, Type, Value};

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// The mask whose lanes are the bits of a constant.
    pub(super) fn mask_of(&mut self, bits: u64) -> Register {
        let bits = Argument::Constant(self.pool.insert(&[bits]));
        self.compute(VEX_Kmovw_kr_km16, Width::Mask, [bits])
    }

    pub(super) fn compare_into_mask(
        &mut self,
        predicate: Predicate,
        x: Value,
        y: Value,
    ) -> Register {
        let kind = self.kind(x);
        // The tests as they are, and with their operands exchanged.
        let (straight, mirrored) = match predicate {
            _ if kind.lane.is_float() => float_tests(predicate),
            Predicate::Equal => (0, 0),
            Predicate::NotEqual => (4, 4),
            Predicate::Less | Predicate::LessUnsigned => (1, 6),
            Predicate::LessEqual => (2, 5),
            Predicate::Unordered => unreachable!("{predicate:?} of {kind:?}"),
        };
        let codes = match predicate {
            _ if kind.lane.is_float() => [
                EVEX_Vcmpps_kr_k1_ymm_ymmm256b32_imm8,
                EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
                EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
            ],
            Predicate::LessUnsigned => [
                EVEX_Vpcmpud_kr_k1_ymm_ymmm256b32_imm8,
                EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
                EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8,
            ],
            _ => [
                EVEX_Vpcmpd_kr_k1_ymm_ymmm256b32_imm8,
                EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
                EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8,
            ],
        };
        let (first, second) = self.commute(x, y);
        let test = Argument::byte(if first == x { straight } else { mirrored });
        let sources = [self.register(first).read(), self.operand(second), test];
        self.compute(by_lane(kind, codes), Width::Mask, sources)
    }

    pub(super) fn mask_bitwise(&mut self, op: Binary, x: Value, y: Value) -> Register {
        let (code, x, y) = match op {
            Binary::Xor if self.signed(y) == Some(-1) => {
                let x = self.register(x).read();
                return self.compute(VEX_Knotw_kr_kr, Width::Mask, [x]);
            }
            Binary::And => (VEX_Kandw_kr_kr_kr, x, y),
            Binary::Or => (VEX_Korw_kr_kr_kr, x, y),
            Binary::Xor => (VEX_Kxorw_kr_kr_kr, x, y),
            _ => (VEX_Kandnw_kr_kr_kr, y, x),
        };
        let (x, y) = (self.register(x), self.register(y));
        self.combine(code, x, y.read())
    }

    pub(super) fn select_by_mask(&mut self, mask: Value, x: Value, y: Value) -> Register {
        if let Some(inner) = self.inverted(mask) {
            return self.select_by_mask(inner, y, x);
        }
        let (kind, mask) = (self.kind(x), self.register(mask));
        if kind.lane.is_mask() {
            let [x, y] =
                [(VEX_Kandw_kr_kr_kr, x), (VEX_Kandnw_kr_kr_kr, y)].map(|(code, value)| {
                    let value = self.register(value);
                    self.combine(code, mask, value.read())
                });
            return self.combine(VEX_Korw_kr_kr_kr, x, y.read());
        }
        let sources = [self.register(y).read(), self.operand(x), mask.merging()];
        self.blend_under_mask(kind, sources)
    }

    /// Takes the second source in the lanes of the mask.
    fn blend_under_mask(&mut self, kind: Type, sources: [Argument; 3]) -> Register {
        let codes = match kind.lane.is_float() {
            true => [
                EVEX_Vblendmps_ymm_k1z_ymm_ymmm256b32,
                EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32,
                EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
            ],
            false => [
                EVEX_Vpblendmd_ymm_k1z_ymm_ymmm256b32,
                EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
                EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
            ],
        };
        self.compute(by_lane(kind, codes), Width::of(kind), sources)
    }

    /// `x & y`, if one of them is the bits of a mask, which then need not leave its register.
    pub(super) fn and_with_mask(&mut self, x: Value, y: Value) -> Option<Register> {
        let split = |bits: Value, other: Value| match *self.deferred(bits)? {
            Op::Convert(Conversion::Bits, mask) if self.kind(mask).lane.is_mask() => {
                Some((mask, other))
            }
            _ => None,
        };
        let (mask, kept) = split(y, x).or(split(x, y))?;
        let kind = self.kind(kept);
        let zero = self.constant(kind.lane, 0, Width::of(kind));
        let sources = [zero.read(), self.operand(kept), self.register(mask).merging()];
        Some(self.blend_under_mask(kind, sources))
    }

    pub(super) fn mask_to_lanes(&mut self, mask: Value, to: Type) -> Register {
        let codes = [EVEX_Vpmovm2d_ymm_kr, EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr];
        let mask = self.register(mask).read();
        self.compute(by_lane(to, codes), Width::of(to), [mask])
    }

    pub(super) fn splat_mask(&mut self, scalar: Value) -> Register {
        let ones = self.register_at(scalar, Width::Dword).read();
        self.compute(VEX_Kmovw_kr_r32, Width::Mask, [ones])
    }

    pub(super) fn bits_of_mask(&mut self, mask: Value) -> Register {
        let code = if self.kind(mask).lanes == 8 { VEX_Kmovb_r32_kr } else { VEX_Kmovw_r32_kr };
        let mask = self.register(mask).read();
        self.compute(code, Width::Dword, [mask]).at(Width::Qword)
    }
}
