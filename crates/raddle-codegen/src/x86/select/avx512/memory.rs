//! Loads and stores under a mask, which neither touch nor fault on the lanes that it leaves out.

use super::Selector;
use crate::native::graph::Node;
use crate::x86::instruction::{Argument, Indexed, Instruction, Register, Width};
use crate::x86::opcodes::by_lane;
use crate::x86::select::memory::extending_code;
use iced_x86::Code::*;
use raddle_kernel::{Gather, Lane, Memory, Place, Type, Value};
use regalloc2::Operand;

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// The mask of the first `count` lanes. The accesses of a tail share it, so it is kept.
    fn first_lanes(&mut self, count: Value) -> Register {
        let block = self.graph.blocks.len();
        if let Some((made_in, counted, mask)) = self.graph.machine.first_lanes
            && (made_in, counted) == (block, count)
        {
            return mask;
        }
        let mask = match self.bits(count) {
            Some(count) => self.mask_of((1 << count) - 1),
            None => {
                let (ones, count) = (self.pooled(Lane::I64, u64::MAX), self.register(count));
                let sources = [ones, count.at(Width::Dword).read()];
                let bits = self.compute(VEX_Bzhi_r32_rm32_r32, Width::Dword, sources);
                self.compute(VEX_Kmovw_kr_r32, Width::Mask, [bits.read()])
            }
        };
        self.graph.machine.first_lanes = Some((block, count, mask));
        mask
    }

    /// The mask for `place`, unless a plain access covers its lanes exactly. Only those forward
    /// from a store to a load.
    fn mask_for(&mut self, place: Place) -> Option<Register> {
        let count = place.count?;
        let is_plain =
            place.memory == Memory::Lane && self.bits(count).is_some_and(u64::is_power_of_two);
        (!is_plain).then(|| self.first_lanes(count))
    }

    pub(super) fn load_under_mask(&mut self, place: Place, kind: Type) -> Option<Register> {
        let (mask, width) = (self.mask_for(place)?, Width::of(kind));
        let codes = [
            EVEX_Vmovups_ymm_k1z_ymmm256,
            EVEX_Vmovups_zmm_k1z_zmmm512,
            EVEX_Vmovupd_zmm_k1z_zmmm512,
        ];
        let code = extending_code(place.memory, width).unwrap_or(by_lane(kind, codes));
        let source = self.address(place.address);
        Some(self.compute(code, width, [source.plus(0), mask.zeroing()]))
    }

    /// Stores a vector if it is narrowed or needs a mask, and says whether it did.
    pub(in crate::x86::select) fn store_under_mask(
        &mut self,
        target: Indexed,
        place: Place,
        value: Value,
    ) -> bool {
        let (kind, mask) = (self.kind(value), self.mask_for(place));
        let codes = [
            EVEX_Vmovups_ymmm256_k1z_ymm,
            EVEX_Vmovups_zmmm512_k1z_zmm,
            EVEX_Vmovupd_zmmm512_k1z_zmm,
        ];
        let code = match (place.memory.bytes(kind.lane), Width::of(kind)) {
            (1, Width::Ymm) => EVEX_Vpmovdb_xmmm64_k1z_ymm,
            (1, _) => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            (2, width) => width.words_of_lanes(),
            _ if mask.is_some() => by_lane(kind, codes),
            _ => return false,
        };
        let mask = mask.map_or(Argument::Absent, Register::merging);
        let vector = self.register(value).read();
        self.emit(code, [target.plus(0), vector, mask]);
        true
    }

    pub(super) fn gather(&mut self, gather: Gather, kind: Type) -> Register {
        let (base, indices) = (self.register(gather.base), self.register(gather.indices));
        let mask = gather.count.map(|count| self.first_lanes(count));
        let (result, pending) = (self.fresh(Width::of(kind)), self.fresh(Width::Mask));
        self.graph.operand(Operand::reg_def_at_start(result.name));
        self.graph.operand(Operand::reg_temp(pending.name));
        for source in [base, indices].into_iter().chain(mask) {
            self.graph.operand(Operand::reg_use(source.name));
        }
        self.graph.push(Node::Machine(Instruction::Gather(kind)));
        result
    }
}
