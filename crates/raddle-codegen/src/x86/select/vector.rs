//! Integer and bitwise arithmetic in vector registers.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, integer};
use iced_x86::Code;
use raddle_kernel::Memory::{I8, I16, U8};
use raddle_kernel::{Binary, Lane, Packed, Type, Value};

const SIGN: u64 = 1 << 63;

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn vector_bitwise(&mut self, op: Binary, x: Value, y: Value) -> Register {
        let kind = self.kind(x);
        let width = Width::vector(kind);
        // Some processors take a cycle to pass a value between their integer and float units.
        let [on_integers, on_floats] = match op {
            Binary::And => [binary!(width, Vpand), binary!(width, Vandps)],
            Binary::Or => [binary!(width, Vpor), binary!(width, Vorps)],
            Binary::Xor => [binary!(width, Vpxor), binary!(width, Vxorps)],
            _ => [binary!(width, Vpandn), binary!(width, Vandnps)],
        };
        let (x, y) = if op == Binary::AndNot { (y, x) } else { self.commute(x, y) };
        let (x, y) = (self.vector(x), self.whole_operand(y));
        self.combine(if kind.lane == kind.lane.integer() { on_integers } else { on_floats }, x, y)
    }

    pub(super) fn vector_binary(&mut self, op: Binary, x: Value, y: Value) -> Register {
        let kind = self.kind(x);
        let (width, is_wide) = (Width::of(kind), kind.lane.bytes() == 8);
        match op {
            Binary::Add => self.apply_commuted(integer!(kind, Vpadd), x, y),
            Binary::Subtract => self.apply(integer!(kind, Vpsub), x, y),
            Binary::Multiply if is_wide => self.wide_multiply(x, y),
            Binary::Multiply => self.apply_commuted(binary!(width, Vpmulld), x, y),
            Binary::Lesser | Binary::Greater if is_wide => {
                let (x, y) = (self.register(x), self.register(y));
                let is_greater = self.combine(binary!(width, Vpcmpgtq), x, y.either());
                let (x, y) = if op == Binary::Lesser { (x, y) } else { (y, x) };
                self.blend(kind, is_greater, y.either(), x)
            }
            Binary::Lesser => self.apply_commuted(binary!(width, Vpminsd), x, y),
            Binary::Greater => self.apply_commuted(binary!(width, Vpmaxsd), x, y),
            Binary::ShiftRight if is_wide => self.wide_arithmetic_shift(x, y),
            Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightUnsigned => {
                if let Some(count) = self.bits(y) {
                    let x = self.register(x);
                    return self.shift_lanes(op, kind.lane, x, count as u8);
                }
                let code = match op {
                    Binary::ShiftLeft => integer!(kind, Vpsllv),
                    Binary::ShiftRight => binary!(width, Vpsravd),
                    _ => integer!(kind, Vpsrlv),
                };
                self.apply(code, x, y)
            }
            Binary::Packed(op, part) => {
                let code = match (op, part) {
                    (Packed::Add, I8 | U8) => binary!(width, Vpaddb),
                    (Packed::Add, _) => binary!(width, Vpaddw),
                    (Packed::Subtract, I8 | U8) => binary!(width, Vpsubb),
                    (Packed::Subtract, _) => binary!(width, Vpsubw),
                    (Packed::Multiply, _) => binary!(width, Vpmullw),
                    (Packed::Lesser, I8) => binary!(width, Vpminsb),
                    (Packed::Lesser, U8) => binary!(width, Vpminub),
                    (Packed::Lesser, I16) => binary!(width, Vpminsw),
                    (Packed::Lesser, _) => binary!(width, Vpminuw),
                    (Packed::Greater, I8) => binary!(width, Vpmaxsb),
                    (Packed::Greater, U8) => binary!(width, Vpmaxub),
                    (Packed::Greater, I16) => binary!(width, Vpmaxsw),
                    (Packed::Greater, _) => binary!(width, Vpmaxuw),
                };
                if op == Packed::Subtract {
                    self.apply(code, x, y)
                } else {
                    self.apply_commuted(code, x, y)
                }
            }
            _ => unreachable!("{op:?} of {kind:?}"),
        }
    }

    /// `if mask { x } else { y }`.
    pub(super) fn blend(
        &mut self,
        kind: Type,
        mask: Register,
        x: Argument,
        y: Register,
    ) -> Register {
        let code = match (kind.lane.bytes(), y.width) {
            (4, Width::Xmm) => Code::VEX_Vblendvps_xmm_xmm_xmmm128_xmm,
            (4, _) => Code::VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
            (_, Width::Xmm) => Code::VEX_Vblendvpd_xmm_xmm_xmmm128_xmm,
            _ => Code::VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
        };
        self.compute(code, y.width, [y.read(), x, mask.read()])
    }

    fn shift_lanes(&mut self, op: Binary, lane: Lane, x: Register, count: u8) -> Register {
        use Code::*;
        let code = match (op, lane.bytes()) {
            (Binary::ShiftLeft, 4) => {
                x.width.opcode(VEX_Vpslld_xmm_xmm_imm8, VEX_Vpslld_ymm_ymm_imm8)
            }
            (Binary::ShiftLeft, _) => {
                x.width.opcode(VEX_Vpsllq_xmm_xmm_imm8, VEX_Vpsllq_ymm_ymm_imm8)
            }
            (Binary::ShiftRight, _) => {
                x.width.opcode(VEX_Vpsrad_xmm_xmm_imm8, VEX_Vpsrad_ymm_ymm_imm8)
            }
            (_, 4) => x.width.opcode(VEX_Vpsrld_xmm_xmm_imm8, VEX_Vpsrld_ymm_ymm_imm8),
            _ => x.width.opcode(VEX_Vpsrlq_xmm_xmm_imm8, VEX_Vpsrlq_ymm_ymm_imm8),
        };
        self.combine(code, x, Argument::byte(count))
    }

    /// Shifts in zeros, and then extends the sign from where it has landed.
    fn wide_arithmetic_shift(&mut self, x: Value, count: Value) -> Register {
        let (x, width) = (self.register(x), Width::Ymm);
        let (shifted, sign) = match self.bits(count) {
            Some(count) => (
                self.shift_lanes(Binary::ShiftRightUnsigned, Lane::I64, x, count as u8),
                self.pooled(Lane::I64, SIGN.wrapping_shr(count as u32)),
            ),
            None => {
                let (count, sign) = (self.register(count), self.constant(Lane::I64, SIGN, width));
                let [x, sign] =
                    [x, sign].map(|x| self.combine(binary!(width, Vpsrlvq), x, count.either()));
                (x, sign.read())
            }
        };
        let flipped = self.combine(binary!(width, Vpxor), shifted, sign);
        self.combine(binary!(width, Vpsubq), flipped, sign)
    }

    /// Multiplies 64-bit lanes by their 32-bit halves.
    fn wide_multiply(&mut self, x: Value, y: Value) -> Register {
        let (multiply, add) = (binary!(Width::Ymm, Vpmuludq), binary!(Width::Ymm, Vpaddq));
        let high =
            |this: &mut Self, x| this.shift_lanes(Binary::ShiftRightUnsigned, Lane::I64, x, 32);
        let (x, y) = self.commute(x, y);
        let x = self.register(x);
        let (y_low, y_high) = match self.bits(y) {
            Some(bits) => {
                (self.operand(y), (bits >> 32 != 0).then(|| self.pooled(Lane::I64, bits >> 32)))
            }
            None => {
                let y = self.register(y);
                (y.either(), Some(high(self, y).read()))
            }
        };
        let x_high = high(self, x);
        let mut cross = self.combine(multiply, x_high, y_low);
        if let Some(y_high) = y_high {
            let other = self.combine(multiply, x, y_high);
            cross = self.combine(add, cross, other.read());
        }
        let cross = self.shift_lanes(Binary::ShiftLeft, Lane::I64, cross, 32);
        let low = self.combine(multiply, x, y_low);
        self.combine(add, low, cross.read())
    }
}
