//! Broadcasts, insertions and the shuffles of 512-bit vectors.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, by_lane, unary};
use iced_x86::Code::{self, *};
use raddle_kernel::{Type, Value};
use regalloc2::RegClass;

/// The 32-bit lanes of a vector.
const LANES: usize = 16;

/// The immediate that holds four choices of one among four.
fn choices(picks: [usize; 4]) -> Argument {
    Argument::byte(picks.iter().rfold(0, |byte, pick| byte << 2 | (pick % 4) as u8))
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// The broadcast that takes `scalar` from wherever it is, and its source.
    fn broadcast_source(&mut self, scalar: Value, kind: Type) -> (Code, Argument) {
        let from_vector = [
            EVEX_Vbroadcastss_ymm_k1z_xmmm32,
            EVEX_Vbroadcastss_zmm_k1z_xmmm32,
            EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
        ];
        let from_general = [
            EVEX_Vpbroadcastd_ymm_k1z_r32,
            EVEX_Vpbroadcastd_zmm_k1z_r32,
            EVEX_Vpbroadcastq_zmm_k1z_r64,
        ];
        match self.computed(scalar).is_some_and(|register| register.class() == RegClass::Int) {
            true => {
                (by_lane(kind, from_general), self.register_at(scalar, Width::general(kind)).read())
            }
            false => (by_lane(kind, from_vector), self.operand_at(scalar, Width::Xmm)),
        }
    }

    pub(super) fn broadcast(&mut self, scalar: Value, kind: Type) -> Register {
        let (code, source) = self.broadcast_source(scalar, kind);
        self.compute(code, Width::of(kind), [source])
    }

    pub(super) fn insert_under_mask(&mut self, x: Value, scalar: Value, lane: u8) -> Register {
        let (vector, (code, source)) =
            (self.register(x), self.broadcast_source(scalar, self.kind(x)));
        let mask = self.mask_of(1 << lane);
        self.update(code, vector, [source, mask.merging()])
    }

    /// Any shuffle is one instruction, but the general ones need a register of lane numbers.
    pub(super) fn permute(&mut self, x: Value, y: Value, picks: &[u8]) -> Register {
        let (parts, width) = (LANES / picks.len(), Width::Zmm);
        let picks: [usize; LANES] = std::array::from_fn(|lane| {
            let pick = usize::from(picks[lane / parts]) * parts + lane % parts;
            if x == y { pick % LANES } else { pick }
        });
        let source = |pick: usize| if pick < LANES { x } else { y };
        let fits = |pick: &dyn Fn(usize) -> usize| (0..LANES).all(|lane| picks[lane] == pick(lane));
        let has_one_source = picks.iter().all(|&pick| source(pick) == source(picks[0]));
        let is_paired = |picks: [usize; 4]| {
            source(picks[0]) == source(picks[1]) && source(picks[2]) == source(picks[3])
        };
        let first = [0, 1, 2, 3].map(|lane| picks[lane]);
        let starts = [0, 4, 8, 12].map(|lane| picks[lane]);
        // Each 128 bits are shuffled alike, or else they move whole.
        let is_local =
            fits(&|lane| first[lane % 4] / LANES * LANES + first[lane % 4] % 4 + lane / 4 * 4);
        let moves_quarters = fits(&|lane| starts[lane / 4] / 4 * 4 + lane % 4);
        let interleaves = |start: usize| {
            is_local
                && [first[0], first[1]].map(|pick| pick % 4) == [start; 2]
                && fits(&|lane| first[lane % 2] + lane % 4 / 2 + lane / 4 * 4)
        };
        let (code, [low, high], immediate) = if is_local && has_one_source {
            let sources = [self.operand(source(first[0])), choices(first)];
            return self.compute(unary!(width, Vpermilps, imm8), width, sources);
        } else if is_local && is_paired(first) {
            (binary!(width, Vshufps, imm8), [first[0], first[2]], choices(first))
        } else if interleaves(0) {
            (binary!(width, Vunpcklps), [first[0], first[1]], Argument::Absent)
        } else if interleaves(2) {
            (binary!(width, Vunpckhps), [first[0], first[1]], Argument::Absent)
        } else if moves_quarters && is_paired(starts) {
            let quarters = choices(starts.map(|start| start / 4));
            (EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8, [starts[0], starts[2]], quarters)
        } else {
            let numbers = self.pooled_lanes(width, |lane| picks[lane] as u32);
            let numbers = self.compute(unary!(width, Vmovaps), width, [numbers]);
            if has_one_source {
                let vector = self.operand(source(picks[0]));
                return self.combine(EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32, numbers, vector);
            }
            let sources = [self.register(x).read(), self.operand(y)];
            return self.update(EVEX_Vpermi2ps_zmm_k1z_zmm_zmmm512b32, numbers, sources);
        };
        let sources = [self.register(source(low)).read(), self.operand(source(high)), immediate];
        self.compute(code, width, sources)
    }
}
