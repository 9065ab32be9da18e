//! The selections that only AVX-512 makes. Its vectors have 512 bits or, with 32-bit lanes, 256.

mod arithmetic;
mod lanes;
mod masks;
mod memory;

use super::Selector;
use crate::x86::instruction::Register;
use raddle_kernel::{Binary, Conversion, Op, Value};

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// Computes the value of an instruction, unless that is done as in AVX2.
    pub(super) fn evaluate_avx512(&mut self, value: Value) -> Option<Register> {
        let kind = self.kind(value);
        Some(match self.function[value].op {
            Op::MaskBits(mask) if self.kind(mask).lanes > 1 => self.bits_of_mask(mask),
            _ if kind.lanes == 1 => return None,
            Op::Load { place, .. } => return self.load_under_mask(place, kind),
            Op::Gather(gather) => self.gather(gather, kind),
            Op::Compare(predicate, x, y) => self.compare_into_mask(predicate, x, y),
            Op::Binary(op, x, y) if kind.lane.is_mask() => self.mask_bitwise(op, x, y),
            Op::Binary(Binary::And, x, y) => return self.and_with_mask(x, y),
            Op::Binary(op, x, y) => return self.wide_integer_binary(op, x, y),
            Op::Select(mask, x, y) => self.select_by_mask(mask, x, y),
            Op::Convert(Conversion::Resize, x) if kind.lane.is_mask() => self.register(x),
            Op::Convert(_, x) if self.kind(x).lane.is_mask() => self.mask_to_lanes(x, kind),
            Op::Convert(conversion, x) => return self.convert_width(conversion, x, kind),
            Op::Splat(x) if kind.lane.is_mask() => self.splat_mask(x),
            Op::Splat(x) => self.broadcast(x, kind),
            Op::Insert(x, scalar, lane) => self.insert_under_mask(x, scalar, lane),
            Op::Shuffle(x, y, ref picks) if kind.bytes() == 64 => self.permute(x, y, picks),
            _ => return None,
        })
    }
}
