//! Loads and stores. None touches a byte beyond its lanes.

use super::Selector;
use super::convert::{TO_NEAREST, to_half_code};
use crate::native::graph::Node;
use crate::native::usage::simplify_address;
use crate::x86::instruction::{Argument, Indexed, Instruction, Register, Width};
use crate::x86::opcodes::{binary, general};
use iced_x86::Code::{self, *};
use iced_x86::OpKind;
use raddle_kernel::{Address, Conversion, Memory, Op, Place, Type, Value};
use regalloc2::Operand;

/// For each count, a word with that many bytes set. Sign extension makes it a mask of lanes.
const FIRST_LANES: [u64; 9] = {
    let (mut words, mut count) = ([0; 9], 1);
    while count < words.len() {
        words[count] = words[count - 1] << 8 | 0xff;
        count += 1;
    }
    words
};

/// The store of the first 4, 8, 16, 32 or 64 bytes of a vector register.
pub fn store_code(bytes: usize) -> Code {
    match bytes {
        4 => VEX_Vmovss_m32_xmm,
        8 => VEX_Vmovsd_m64_xmm,
        16 => VEX_Vmovups_xmmm128_xmm,
        32 => VEX_Vmovups_ymmm256_ymm,
        _ => EVEX_Vmovups_zmmm512_k1z_zmm,
    }
}

/// The load that widens narrow memory into a vector of this width.
pub(super) fn extending_code(memory: Memory, width: Width) -> Option<Code> {
    Some(match memory {
        Memory::Lane => return None,
        Memory::I8 => width.opcode(VEX_Vpmovsxbd_xmm_xmmm32, VEX_Vpmovsxbd_ymm_xmmm64),
        Memory::U8 => width.opcode(VEX_Vpmovzxbd_xmm_xmmm32, VEX_Vpmovzxbd_ymm_xmmm64),
        Memory::I16 => width.opcode(VEX_Vpmovsxwd_xmm_xmmm64, VEX_Vpmovsxwd_ymm_xmmm128),
        Memory::U16 => width.opcode(VEX_Vpmovzxwd_xmm_xmmm64, VEX_Vpmovzxwd_ymm_xmmm128),
    })
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn address(&mut self, address: Address) -> Indexed {
        let Address { base, index, offset } = simplify_address(self.function, address);
        let base = self.register(base).name;
        let index = index.map(|(index, scale)| (self.register(index).name, scale));
        let address = Indexed { base, index, offset };
        // The pieces of an access must be able to add to the offset.
        match offset.checked_add(32) {
            Some(_) => address,
            None => Indexed { base: self.sum(Width::Qword, address).name, index: None, offset: 0 },
        }
    }

    /// Where a load or an argument is read from.
    pub(super) fn source(&mut self, load: Value) -> Indexed {
        match self.function[load].op {
            Op::Load { place, .. } => self.address(place.address),
            Op::Argument(position) => {
                let base = self.arguments;
                Indexed { base, index: None, offset: 8 * position as i32 }
            }
            ref op => unreachable!("{op:?} reads no memory"),
        }
    }

    /// Loads into a register of this width, which may be of either class for a whole scalar.
    pub(super) fn load(&mut self, load: Value, width: Width) -> Register {
        let (kind, source) = (self.kind(load), self.source(load));
        let (memory, count) = match self.function[load].op {
            Op::Load { place, .. } => (place.memory, place.count),
            _ => (Memory::Lane, None),
        };
        let code = match (memory, width.is_vector()) {
            (Memory::Lane, true) => {
                let lanes = match count.map(|count| self.bits(count).ok_or(count)) {
                    Some(Err(count)) => return self.masked_load(source, kind, count),
                    Some(Ok(lanes)) => lanes as usize,
                    None => kind.lanes.into(),
                };
                self.note(width);
                return self.load_bytes(source, 0, lanes * kind.lane.bytes()).at(width);
            }
            (Memory::Lane, false) => general!(width, Mov, r, rm),
            (Memory::I8, false) => Movsx_r32_rm8,
            (Memory::U8, false) => Movzx_r32_rm8,
            (Memory::I16, false) => Movsx_r32_rm16,
            (Memory::U16, false) => Movzx_r32_rm16,
            (_, true) => extending_code(memory, width).expect("the memory is narrow"),
        };
        self.compute(code, width, [source.plus(0)])
    }

    /// Loads a multiple of 4 bytes and clears the rest of the register. The pieces are those of
    /// [`Selector::store_bytes`], so that a store just before can forward them.
    fn load_bytes(&mut self, source: Indexed, start: usize, bytes: usize) -> Register {
        let (code, width) = match bytes {
            4 => (VEX_Vmovss_xmm_m32, Width::Xmm),
            8 => (VEX_Vmovsd_xmm_m64, Width::Xmm),
            16 => (VEX_Vmovups_xmm_xmmm128, Width::Xmm),
            32 => (VEX_Vmovups_ymm_ymmm256, Width::Ymm),
            64 => (EVEX_Vmovups_zmm_k1z_zmmm512, Width::Zmm),
            12 => {
                let pair = self.load_bytes(source, start, 8).read();
                let sources = [pair, source.plus(start + 8), Argument::byte(2 << 4)];
                return self.compute(VEX_Vinsertps_xmm_xmm_xmmm32_imm8, Width::Xmm, sources);
            }
            _ => {
                let low = self.load_bytes(source, 0, 16).at(Width::Ymm).read();
                let sources =
                    [low, self.load_bytes(source, 16, bytes - 16).read(), Argument::byte(1)];
                return self.compute(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Width::Ymm, sources);
            }
        };
        self.compute(code, width, [source.plus(start)])
    }

    fn masked_load(&mut self, source: Indexed, kind: Type, count: Value) -> Register {
        let (width, count) = (Width::of(kind), self.register(count).name);
        let entry =
            Indexed { base: self.table(&FIRST_LANES).name, index: Some((count, 8)), offset: 0 };
        let extend = match kind.lane.bytes() {
            4 => width.pick(VEX_Vpmovsxbd_xmm_xmmm32, VEX_Vpmovsxbd_ymm_xmmm64),
            _ => VEX_Vpmovsxbq_ymm_xmmm32,
        };
        let mask = self.compute(extend, width, [entry.plus(0)]);
        let code = width.pick(VEX_Vmaskmovps_xmm_xmm_m128, VEX_Vmaskmovps_ymm_ymm_m256);
        self.combine(code, mask, source.plus(0))
    }

    pub(super) fn store(&mut self, place: Place, value: Value, streaming: bool) {
        let (kind, target) = (self.kind(value), self.address(place.address));
        let lane_bytes = place.memory.bytes(kind.lane);
        if kind.lanes == 1 {
            let width = [Width::Byte, Width::Word, Width::Dword, Width::Qword];
            return self.store_scalar(target.plus(0), value, width[lane_bytes.ilog2() as usize]);
        }
        if let Some(&Op::Convert(Conversion::ToHalf, floats)) = self.deferred(value)
            && lane_bytes == 2
            && place.count.is_none()
        {
            let floats = self.register(floats);
            let operands = [target.plus(0), floats.read(), Argument::byte(TO_NEAREST)];
            return self.emit(to_half_code(floats.width), operands);
        }
        if AVX512 && self.store_under_mask(target, place, value) {
            return;
        }
        let mut vector = self.register(value);
        if streaming && place.memory == Memory::Lane && place.count.is_none() {
            let code = vector.width.opcode(VEX_Vmovntps_m128_xmm, VEX_Vmovntps_m256_ymm);
            return self.emit(code, [target.plus(0), vector.read()]);
        }
        if place.memory != Memory::Lane {
            vector = self.narrow(vector, lane_bytes);
        }
        let lanes = match place.count.map(|count| self.bits(count).ok_or(count)) {
            Some(Err(count)) => return self.store_first(target, vector, kind, count),
            Some(Ok(lanes)) => lanes as usize,
            None => kind.lanes.into(),
        };
        self.store_bytes(target, 0, vector, lanes * lane_bytes);
    }

    /// Stores as many of the low bits of a scalar as a general register of this width has.
    pub(super) fn store_scalar(&mut self, target: Argument, value: Value, width: Width) {
        let (kind, is_whole) = (self.kind(value), matches!(width, Width::Dword | Width::Qword));
        if let Some(bits) = self.immediate(value) {
            let (code, bits) = match width {
                Width::Byte => (Mov_rm8_imm8, Argument::byte(bits as u8)),
                Width::Word => {
                    (Mov_rm16_imm16, Argument::Immediate(OpKind::Immediate16, bits.into()))
                }
                _ => (general!(width, Mov, rm; imm32), Argument::dword(width, bits)),
            };
            return self.emit(code, [target, bits]);
        }
        if let Some(&Op::Extract(vector, lane)) = self.deferred(value) {
            let (part, lane) = self.part_with(vector, lane);
            let (code, lane) = match (width, lane) {
                (Width::Byte, _) => (VEX_Vpextrb_r32m8_xmm_imm8, 4 * lane),
                (Width::Word, _) => (VEX_Vpextrw_r32m16_xmm_imm8, 2 * lane),
                (_, 0) => return self.emit(store_code(kind.bytes()), [target, part.read()]),
                (Width::Dword, _) => (VEX_Vextractps_rm32_xmm_imm8, lane),
                _ => return self.emit(VEX_Vmovhps_m64_xmm, [target, part.read()]),
            };
            return self.emit(code, [target, part.read(), Argument::byte(lane)]);
        }
        // A float that is only copied goes through a general register, which has more ports to memory.
        let is_copied = is_whole && self.is_plain_load(value);
        let source = if is_copied { self.load(value, width) } else { self.register(value) };
        let (code, source) = match width {
            _ if is_whole && source.width.is_vector() => (store_code(kind.bytes()), source),
            Width::Byte => (Mov_rm8_r8, source.at(width)),
            Width::Word => (Mov_rm16_r16, source.at(width)),
            _ => (general!(width, Mov, rm, r), source),
        };
        self.emit(code, [target, source.read()]);
    }

    /// The low 1 or 2 bytes of each 32-bit lane, side by side.
    fn narrow(&mut self, x: Register, bytes: usize) -> Register {
        let picks = self.pooled_lanes(x.width, |lane| match (bytes, lane % 2) {
            (1, _) => u32::from_le_bytes([0, 4, 8, 12]),
            (_, 0) => u32::from_le_bytes([0, 1, 4, 5]),
            _ => u32::from_le_bytes([8, 9, 12, 13]),
        });
        let halves = self.combine(binary!(x.width, Vpshufb), x, picks);
        if x.width == Width::Xmm {
            return halves;
        }
        let (low, high) = (halves.at(Width::Xmm), self.high_half(halves));
        let join = match bytes {
            1 => binary!(Width::Xmm, Vpunpckldq),
            _ => binary!(Width::Xmm, Vpunpcklqdq),
        };
        self.combine(join, low, high.read())
    }

    /// Stores the first bytes of `x`, a multiple of 4.
    fn store_bytes(&mut self, target: Indexed, start: usize, x: Register, bytes: usize) {
        let first = 1 << bytes.ilog2();
        let low = x.at(Width::holding(first)).read();
        self.emit(store_code(first), [target.plus(start), low]);
        if bytes == 12 {
            self.emit(
                VEX_Vextractps_rm32_xmm_imm8,
                [target.plus(start + 8), low, Argument::byte(2)],
            );
        } else if bytes > first {
            let high = self.high_half(x);
            self.store_bytes(target, first, high, bytes - first);
        }
    }

    fn store_first(&mut self, target: Indexed, x: Register, kind: Type, count: Value) {
        let (count, address) = (self.register(count), self.sum(Width::Qword, target));
        let (pointer, rest) = (self.fresh(Width::Qword), self.fresh(x.width));
        self.graph.operand(Operand::reg_reuse_def(pointer.name, 1));
        self.graph.operand(Operand::reg_use(address.name));
        self.graph.operand(Operand::reg_temp(rest.name));
        self.graph.operand(Operand::reg_use(x.name));
        self.graph.operand(Operand::reg_use(count.name));
        self.graph.push(Node::Machine(Instruction::StoreFirst(kind)));
    }
}
