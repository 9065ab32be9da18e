//! Moves between scalars and the lanes of vectors.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, unary};
use iced_x86::Code::*;
use raddle_kernel::{Lane, Type, Value};

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// The 128 bits of `x` that have this number. The lanes of a vector tend to be taken one after
    /// another, so the last answer is kept.
    fn part(&mut self, x: Register, number: u8) -> Register {
        let key = (self.graph.blocks.len(), x.name, number);
        match self.graph.machine.part {
            _ if number == 0 => x.at(Width::Xmm),
            Some((last, part)) if last == key => part,
            _ => {
                let code = match x.width {
                    Width::Zmm => EVEX_Vextractf32x4_xmmm128_k1z_zmm_imm8,
                    _ => VEX_Vextractf128_xmmm128_ymm_imm8,
                };
                let part = self.compute(code, Width::Xmm, [x.read(), Argument::byte(number)]);
                self.graph.machine.part = Some((key, part));
                part
            }
        }
    }

    /// The upper half of 256 bits.
    pub(super) fn high_half(&mut self, x: Register) -> Register {
        self.part(x, 1)
    }

    /// The 128 bits of `x` that hold `lane`, and its number among them.
    pub(super) fn part_with(&mut self, x: Value, lane: u8) -> (Register, u8) {
        let (per_part, x) = (16 / self.kind(x).lane.bytes() as u8, self.register(x));
        (self.part(x, lane / per_part), lane % per_part)
    }

    pub(super) fn splat(&mut self, x: Value, kind: Type) -> Register {
        let (width, source) = (Width::of(kind), self.operand_at(x, Width::Xmm));
        let is_wide = kind.lane.bytes() == 8;
        let (code, source) = match source {
            Argument::Either(x) | Argument::Read(x) if is_wide => {
                (VEX_Vbroadcastsd_ymm_xmm, x.read())
            }
            Argument::Either(x) | Argument::Read(x) => {
                (width.pick(VEX_Vbroadcastss_xmm_xmm, VEX_Vbroadcastss_ymm_xmm), x.read())
            }
            _ if is_wide => (VEX_Vbroadcastsd_ymm_m64, source),
            _ => (width.pick(VEX_Vbroadcastss_xmm_m32, VEX_Vbroadcastss_ymm_m32), source),
        };
        self.compute(code, width, [source])
    }

    pub(super) fn extract(&mut self, x: Value, lane: u8) -> Register {
        let (kind, (part, lane)) = (self.kind(x), self.part_with(x, lane));
        let (source, width) = (part.read(), Width::general(kind));
        match (kind.lane, lane) {
            (Lane::F32 | Lane::F64, 0) => part,
            (Lane::F32, _) => {
                let code = unary!(Width::Xmm, Vpermilps, imm8);
                self.compute(code, Width::Xmm, [source, Argument::byte(lane)])
            }
            (Lane::F64, _) => self.combine(binary!(Width::Xmm, Vunpckhpd), part, source),
            (_, 0) => {
                self.compute(width.pick(VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm), width, [source])
            }
            _ => {
                let code = width.pick(VEX_Vpextrd_rm32_xmm_imm8, VEX_Vpextrq_rm64_xmm_imm8);
                self.compute(code, width, [source, Argument::byte(lane)])
            }
        }
    }

    /// A broadcast from memory is only a load, and a blend runs on any unit, so the pair beats
    /// taking a 256-bit vector apart.
    pub(super) fn insert(&mut self, x: Value, scalar: Value, lane: u8) -> Register {
        let (kind, x) = (self.kind(x), self.register(x));
        if x.width == Width::Xmm {
            let (code, place) = match kind.lane {
                Lane::F32 => (VEX_Vinsertps_xmm_xmm_xmmm32_imm8, lane << 4),
                _ => (VEX_Vpinsrd_xmm_xmm_rm32_imm8, lane),
            };
            let scalar = self.operand(scalar);
            return self.compute(code, x.width, [x.read(), scalar, Argument::byte(place)]);
        }
        let spread = match lane {
            0 => self.vector(scalar).at(x.width),
            _ => self.splat(scalar, kind),
        };
        let chosen = if kind.lane.bytes() == 4 { 1 << lane } else { 0b11 << (2 * lane) };
        let sources = [x.read(), spread.read(), Argument::byte(chosen)];
        self.compute(binary!(x.width, Vblendps, imm8), x.width, sources)
    }
}
