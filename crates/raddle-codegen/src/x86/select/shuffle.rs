//! Shuffles of up to 256 bits: one instruction where there is one, two to unzip, and otherwise
//! two permutations and a blend.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, unary};
use iced_x86::Code::{self, *};
use raddle_kernel::{Op, Value};

/// The number of the second source's first lane.
const SECOND: usize = 8;

/// For each 32-bit lane of the result, the set of source lanes that would do for it. Sets let one
/// test serve equal sources, sources whose lanes are all alike, and lanes that do not matter.
#[derive(Clone, Copy)]
struct Wanted([u16; 8]);

/// How to make a shuffle.
enum Recipe {
    /// It is the first source.
    Same,
    /// From the first source and an immediate.
    Permute(Code, u8),
    /// From both sources and perhaps an immediate.
    Merge(Code, Option<u8>),
    /// The low halves of both sources.
    JoinLowHalves,
    /// The first lane of the first source, everywhere.
    Broadcast,
    /// These lanes of the first source, each from its own half.
    WithinHalves([u8; 8]),
    /// These lanes of the first source.
    AcrossHalves([u8; 8]),
    /// Consecutive lanes of both sources laid end to end, from this one on.
    Slide(usize),
}

impl Wanted {
    fn swapped(self) -> Wanted {
        Wanted(self.0.map(u16::swap_bytes))
    }

    fn allows(self, lane: usize, source: usize) -> bool {
        self.0[lane] >> source & 1 != 0
    }

    fn fits(self, source: impl Fn(usize) -> usize) -> bool {
        (0..8).all(|lane| self.allows(lane, source(lane)))
    }

    /// Settings for an instruction in which `field(lane)` says which field governs a lane, and
    /// `source(lane, setting)` what the lane then gets.
    fn settings(
        self,
        choices: u8,
        field: impl Fn(usize) -> usize,
        source: impl Fn(usize, usize) -> usize,
    ) -> Option<[u8; 8]> {
        let mut possible = [u8::MAX; 8];
        for lane in 0..8 {
            let allowed = (0..choices).filter(|&x| self.allows(lane, source(lane, x.into())));
            possible[field(lane)] &= allowed.fold(0, |set, setting| set | 1 << setting);
            if possible[field(lane)] == 0 {
                return None;
            }
        }
        Some(possible.map(|set| set.trailing_zeros() as u8))
    }

    /// As [`Wanted::settings`], packed into an immediate with fields `bits` apart.
    fn immediate(
        self,
        (choices, bits): (u8, usize),
        field: impl Fn(usize) -> usize,
        source: impl Fn(usize, usize) -> usize,
    ) -> Option<u8> {
        let settings = self.settings(choices, field, source)?;
        Some((0..8 / bits).fold(0, |byte, field| byte | settings[field] << (bits * field)))
    }

    /// The recipes that stay within 128-bit halves, which take one cycle.
    fn quick(self, width: Width) -> Option<Recipe> {
        let half = |lane: usize| lane & 4;
        let interleave = |start: usize| {
            self.fits(|lane| half(lane) + start + lane % 4 / 2 + SECOND * (lane % 2))
        };
        let from_second = |lane: usize| SECOND * (lane / 2 % 2);
        let quarter = |lane, pick| half(lane) + pick;
        let pair = |lane, pick| half(lane) + 2 * pick + lane % 2;
        let aligned = |lane, by| half(lane) + (lane % 4 + by) % 4 + SECOND * ((lane % 4 + by) / 4);
        let merge = |code| move |byte| Recipe::Merge(code, Some(byte));
        let permute = |code| move |byte| Recipe::Permute(code, byte);
        (self.immediate((4, 2), |lane| lane % 4, quarter))
            .map(permute(unary!(width, Vpermilps, imm8)))
            .or_else(|| {
                let byte = self.immediate((2, 1), |lane| lane / 2, pair);
                byte.map(permute(unary!(width, Vpermilpd, imm8)))
            })
            .or_else(|| {
                let byte = self.immediate((2, 1), |lane| lane, |lane, pick| lane + SECOND * pick);
                byte.map(merge(binary!(width, Vblendps, imm8)))
            })
            .or_else(|| interleave(0).then(|| Recipe::Merge(binary!(width, Vunpcklps), None)))
            .or_else(|| interleave(2).then(|| Recipe::Merge(binary!(width, Vunpckhps), None)))
            .or_else(|| {
                let source = |lane, pick| quarter(lane, pick) + from_second(lane);
                let byte = self.immediate((4, 2), |lane| lane % 4, source);
                byte.map(merge(binary!(width, Vshufps, imm8)))
            })
            .or_else(|| {
                let source = |lane, pick| pair(lane, pick) + from_second(lane);
                let byte = self.immediate((2, 1), |lane| lane / 2, source);
                byte.map(merge(binary!(width, Vshufpd, imm8)))
            })
            .or_else(|| {
                // `vpalignr` takes its low lanes from its second source.
                let lanes = self.swapped().immediate((4, 8), |_| 0, aligned);
                lanes.map(|lanes| 4 * lanes).map(merge(binary!(width, Vpalignr, imm8)))
            })
            .or_else(|| self.settings(4, |lane| lane, quarter).map(Recipe::WithinHalves))
    }

    /// The recipes that move whole halves of 256-bit vectors.
    fn halves(self) -> Option<Recipe> {
        if self.fits(|lane| lane % 4 + SECOND * (lane / 4)) {
            return Some(Recipe::JoinLowHalves);
        }
        let byte = self.immediate((4, 4), |lane| lane / 4, |lane, half| 4 * half + lane % 4)?;
        Some(Recipe::Merge(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, Some(byte)))
    }

    /// The other recipes for 256-bit vectors.
    fn slow(self) -> Option<Recipe> {
        (self.fits(|_| 0).then_some(Recipe::Broadcast))
            .or_else(|| {
                let byte =
                    self.immediate((4, 2), |lane| lane / 2, |lane, pick| 2 * pick + lane % 2);
                byte.map(|byte| Recipe::Permute(VEX_Vpermpd_ymm_ymmm256_imm8, byte))
            })
            .or_else(|| self.settings(8, |lane| lane, |_, pick| pick).map(Recipe::AcrossHalves))
            .or_else(|| (1..8).find(|start| self.fits(|lane| lane + start)).map(Recipe::Slide))
    }

    /// The cheapest recipe, and whether it takes the sources the other way round.
    fn recipe(self, width: Width) -> Option<(Recipe, bool)> {
        let either_way = |find: &dyn Fn(Wanted) -> Option<Recipe>| {
            find(self).map(|x| (x, false)).or_else(|| find(self.swapped()).map(|x| (x, true)))
        };
        either_way(&|wanted| wanted.fits(|lane| lane).then_some(Recipe::Same))
            .or_else(|| either_way(&|wanted| wanted.quick(width)))
            .or_else(|| either_way(&Wanted::halves).filter(|_| width == Width::Ymm))
            .or_else(|| either_way(&Wanted::slow).filter(|_| width == Width::Ymm))
    }
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn shuffle(&mut self, x: Value, y: Value, picks: &[u8]) -> Register {
        let kind = self.kind(x);
        let (lanes, parts) = (usize::from(kind.lanes), kind.lane.bytes() / 4);
        let mut wanted = Wanted([u16::MAX; 8]);
        for (lane, set) in wanted.0.iter_mut().enumerate().take(lanes * parts) {
            let (pick, part) = (usize::from(picks[lane / parts]), lane % parts);
            let (source, first) = if pick < lanes { (x, 0) } else { (y, SECOND) };
            let alike = match self.function[source].op {
                Op::Constant(_) | Op::Splat(_) => {
                    (0..lanes).fold(0, |set, x| set | 1 << (x * parts))
                }
                _ => 1 << (pick % lanes * parts),
            };
            *set = alike << (first + part);
            if x == y {
                *set |= set.swap_bytes();
            }
        }
        let width = Width::of(kind);
        if let Some(result) = self.follow_recipe(wanted, x, y) {
            return result;
        }
        // Every other lane of two vectors: first within halves, and then the middle quarters change places.
        let unzipped =
            Wanted(std::array::from_fn(|lane| wanted.0[[0, 4, 2, 6][lane / 2] + lane % 2]));
        if width == Width::Ymm
            && unzipped.quick(width).is_some()
            && let Some(picked) = self.follow_recipe(unzipped, x, y)
        {
            let sources = [picked.either(), Argument::byte(0b11_01_10_00)];
            return self.compute(VEX_Vpermpd_ymm_ymmm256_imm8, width, sources);
        }
        let from_second = wanted.0.map(|set| set & 0xff == 0);
        let [x, y] = [(x, false), (y, true)].map(|(source, is_second)| {
            let own = Wanted(std::array::from_fn(|lane| match from_second[lane] == is_second {
                true => wanted.0[lane] | wanted.0[lane].swap_bytes(),
                false => u16::MAX,
            }));
            self.follow_recipe(own, source, source).expect("one source can be permuted at will")
        });
        let chosen = (0..8).fold(0, |byte, lane| byte | u8::from(from_second[lane]) << lane);
        let sources = [x.read(), y.either(), Argument::byte(chosen)];
        self.compute(binary!(width, Vblendps, imm8), width, sources)
    }

    fn follow_recipe(&mut self, wanted: Wanted, x: Value, y: Value) -> Option<Register> {
        let width = Width::of(self.kind(x));
        let (recipe, is_swapped) = wanted.recipe(width)?;
        let (x, y) = if is_swapped { (y, x) } else { (x, y) };
        Some(match recipe {
            Recipe::Same => self.register(x),
            Recipe::Permute(code, byte) => {
                let x = self.operand(x);
                self.compute(code, width, [x, Argument::byte(byte)])
            }
            Recipe::Merge(code, byte) => {
                let byte = byte.map_or(Argument::Absent, Argument::byte);
                let sources = [self.register(x).read(), self.operand(y), byte];
                self.compute(code, width, sources)
            }
            Recipe::JoinLowHalves => {
                let high = match self.operand(y) {
                    Argument::Read(y) | Argument::Either(y) => y.at(Width::Xmm).either(),
                    memory => memory,
                };
                let sources = [self.register(x).read(), high, Argument::byte(1)];
                self.compute(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, width, sources)
            }
            Recipe::Broadcast => {
                let x = self.register(x).at(Width::Xmm);
                self.compute(VEX_Vbroadcastss_ymm_xmm, width, [x.read()])
            }
            Recipe::WithinHalves(picks) => {
                let (x, picks) =
                    (self.register(x), self.pooled_lanes(width, |lane| picks[lane].into()));
                self.combine(binary!(width, Vpermilps), x, picks)
            }
            Recipe::AcrossHalves(picks) => {
                let (x, picks) =
                    (self.operand(x), self.pooled_lanes(width, |lane| picks[lane].into()));
                let picks = self.compute(unary!(width, Vmovaps), width, [picks]);
                self.combine(VEX_Vpermps_ymm_ymm_ymmm256, picks, x)
            }
            Recipe::Slide(start) => {
                const INNER_HALVES: u8 = 0x21;
                let (x, y) = (self.register(x), self.register(y));
                let sources = [x.read(), y.either(), Argument::byte(INNER_HALVES)];
                let middle = self.compute(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, width, sources);
                let (low, high) = if start < 4 { (x, middle) } else { (middle, y) };
                let sources = [high.read(), low.either(), Argument::byte(start as u8 % 4 * 4)];
                self.compute(binary!(width, Vpalignr, imm8), width, sources)
            }
        })
    }
}
