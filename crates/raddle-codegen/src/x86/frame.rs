//! The calling convention, which is System V's or that of Windows, and the stack frame.
//!
//! From the stack pointer upwards a frame holds the callee's home space, the arguments of calls, the
//! spill slots, the saved vectors, the old stack pointer if the frame was realigned, and the saved
//! general registers. There is no frame pointer, which leaves fifteen general registers to allocate.

use super::assembler::Assembler;
use super::instruction::{MASKS, Width};
use super::select::X86;
use crate::native::allocation::Allocated;
use crate::native::registers::{NONE, general, set};
use iced_x86::{Code, Instruction, MemoryOperand, Register};
use regalloc2::{Edit, MachineEnv, PReg, PRegSet, RegClass, SpillSlot};

pub const RAX: PReg = general(0);
pub const RDX: PReg = general(2);

const PAGE_BYTES: i32 = 4096;

/// What calling conventions differ in. A set of registers has a bit for each.
struct Convention {
    parameters: [PReg; 4],
    preserved: u32,
    /// Only their low 128 bits.
    preserved_vectors: u32,
    /// What a callee may overwrite above its return address.
    home_bytes: i32,
}

const SYSTEM_V: Convention = Convention {
    // `rdi`, `rsi`, `rdx` and `rcx`.
    parameters: [general(7), general(6), RDX, general(1)],
    // `rbx`, `rbp` and `r12` to `r15`.
    preserved: 0b1111_0000_0010_1000,
    preserved_vectors: 0,
    home_bytes: 0,
};

const WINDOWS: Convention = Convention {
    // `rcx`, `rdx`, `r8` and `r9`.
    parameters: [general(1), RDX, general(8), general(9)],
    // `rsi` and `rdi` as well.
    preserved: SYSTEM_V.preserved | 0b1100_0000,
    preserved_vectors: 0xffc0,
    home_bytes: 32,
};

/// What `extern "C"` stands for.
const CONVENTION: Convention = if cfg!(windows) { WINDOWS } else { SYSTEM_V };

pub const PARAMETERS: [PReg; 4] = CONVENTION.parameters;
/// All general registers but `rsp`.
const GENERAL_NUMBERS: u32 = 0b1111_1111_1110_1111;
const SCRATCH: PRegSet = set(NONE, RegClass::Int, GENERAL_NUMBERS & !CONVENTION.preserved);
const PRESERVED: PRegSet = set(NONE, RegClass::Int, CONVENTION.preserved);
const PRESERVED_VECTORS: PRegSet = set(NONE, RegClass::Float, CONVENTION.preserved_vectors);

/// The vector registers that have short encodings, and those that AVX-512 adds.
const LOWER_VECTORS: PRegSet = set(NONE, RegClass::Float, 0xffff);
const UPPER_VECTORS: PRegSet = set(NONE, RegClass::Float, 0xffff_0000);
/// `k1` to `k7`. As a mask, `k0` stands for all lanes.
const MASK_NUMBERS: u32 = 0b1111_1110;

/// What a call overwrites.
pub const fn call_clobbers(has_avx512: bool) -> PRegSet {
    match has_avx512 {
        true => set(set(SCRATCH, RegClass::Float, u32::MAX), MASKS, MASK_NUMBERS),
        false => set(SCRATCH, RegClass::Float, 0xffff),
    }
}

const fn registers(more_vectors: PRegSet, masks: PRegSet) -> MachineEnv {
    MachineEnv {
        preferred_regs_by_class: [SCRATCH, LOWER_VECTORS, masks],
        non_preferred_regs_by_class: [PRESERVED, more_vectors, NONE],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

pub static AVX2_REGISTERS: MachineEnv = registers(NONE, NONE);
pub static AVX512_REGISTERS: MachineEnv = registers(UPPER_VECTORS, set(NONE, MASKS, MASK_NUMBERS));

/// The encoder's name for part of a register.
pub fn physical(register: PReg, width: Width) -> Register {
    let number = register.hw_enc() as u32;
    match width {
        // The encoder lists `ah` to `bh` after the first four.
        Width::Byte if number >= 4 => Register::SPL + (number - 4),
        Width::Byte => Register::AL + number,
        Width::Word => Register::AX + number,
        Width::Dword => Register::EAX + number,
        Width::Qword => Register::RAX + number,
        Width::Xmm => Register::XMM0 + number,
        Width::Ymm => Register::YMM0 + number,
        Width::Zmm => Register::ZMM0 + number,
        Width::Mask => Register::K0 + number,
    }
}

/// `base + offset`, in its shortest encoding.
pub fn memory(base: Register, offset: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ_size(base, offset.into(), u32::from(offset != 0))
}

/// Where an argument of the next call goes.
pub fn outgoing(position: u32) -> MemoryOperand {
    memory(Register::RSP, CONVENTION.home_bytes + 8 * position as i32)
}

/// The frame of one function.
pub struct Frame {
    saved: Vec<Register>,
    saved_vectors: Vec<(Register, MemoryOperand)>,
    /// Where the spill slots start.
    slots: i32,
    /// How far the stack pointer moves after the registers are saved, realignment aside.
    bytes: i32,
    /// Where the old stack pointer is kept, if the frame is aligned for whole vectors.
    old_pointer: Option<i32>,
    widest: Width,
}

impl Frame {
    pub fn new<const AVX512: bool>(allocated: &Allocated<X86<AVX512>>) -> Frame {
        let (graph, output, used) = (allocated.graph, allocated.output, allocated.registers());
        let saved: Vec<_> =
            (used & PRESERVED).into_iter().map(|x| physical(x, Width::Qword)).collect();
        let spills_vectors = output.edits.iter().any(|(_, Edit::Move { from, to })| {
            to.is_stack() && from.as_reg().is_some_and(|from| from.class() == RegClass::Float)
        });
        let widest = graph.machine.widest;
        let passed = graph.outgoing.map_or(0, |count| CONVENTION.home_bytes as usize + 8 * count);
        let slots = passed.next_multiple_of(widest.bytes()) as i32;
        let mut bytes = slots + 8 * output.num_spillslots as i32;
        let save = |vector| {
            bytes += 16;
            (physical(vector, Width::Xmm), memory(Register::RSP, bytes - 16))
        };
        let saved_vectors = (used & PRESERVED_VECTORS).into_iter().map(save).collect();
        let old_pointer = (spills_vectors && widest > Width::Xmm).then_some(bytes);
        if old_pointer.is_some() {
            bytes += 8;
        } else if bytes > 0 || graph.outgoing.is_some() {
            // With the return address and the saved registers, a multiple of 16.
            bytes += (bytes + 8 + 8 * saved.len() as i32) % 16;
        }
        Frame { saved, saved_vectors, slots, bytes, old_pointer, widest }
    }

    /// Where `slot` is.
    pub fn slot(&self, slot: SpillSlot) -> MemoryOperand {
        memory(Register::RSP, self.slots + 8 * slot.index() as i32)
    }

    pub fn prologue(&self, assembler: &mut Assembler) {
        use Register::{EAX, RAX, RSP};
        self.saved.iter().for_each(|&x| assembler.put(Instruction::with1(Code::Push_r64, x)));
        if self.old_pointer.is_some() {
            assembler.put(Instruction::with2(Code::Mov_r64_rm64, RAX, RSP));
        }
        // Touch each page in turn, so that an overflow meets the guard page and cannot leap it.
        // What remains leaves room for realignment and a return address.
        let mut remaining = self.bytes;
        while remaining > PAGE_BYTES - 64 {
            let step = remaining.min(PAGE_BYTES);
            assembler.put(Instruction::with2(Code::Sub_rm64_imm32, RSP, step));
            assembler.put(Instruction::with2(Code::Test_rm32_r32, memory(RSP, 0), EAX));
            remaining -= step;
        }
        if remaining > 0 {
            assembler.put(Instruction::with2(Code::Sub_rm64_imm32, RSP, remaining));
        }
        if let Some(offset) = self.old_pointer {
            let alignment = self.widest.bytes() as i32;
            assembler.put(Instruction::with2(Code::And_rm64_imm8, RSP, -alignment));
            assembler.put(Instruction::with2(Code::Mov_rm64_r64, memory(RSP, offset), RAX));
        }
        for &(vector, place) in &self.saved_vectors {
            assembler.put(Instruction::with2(Code::VEX_Vmovups_xmmm128_xmm, place, vector));
        }
    }

    /// Spares code that was compiled without AVX the cost of dirty upper halves.
    pub fn clear_upper_halves(&self, assembler: &mut Assembler) {
        if self.widest > Width::Xmm {
            assembler.put(Ok(Instruction::with(Code::VEX_Vzeroupper)));
        }
    }

    pub fn epilogue(&self, assembler: &mut Assembler) {
        use Register::RSP;
        self.clear_upper_halves(assembler);
        for &(vector, place) in &self.saved_vectors {
            assembler.put(Instruction::with2(Code::VEX_Vmovups_xmm_xmmm128, vector, place));
        }
        if let Some(offset) = self.old_pointer {
            assembler.put(Instruction::with2(Code::Mov_r64_rm64, RSP, memory(RSP, offset)));
        } else if self.bytes > 0 {
            assembler.put(Instruction::with2(Code::Add_rm64_imm32, RSP, self.bytes));
        }
        self.saved.iter().rev().for_each(|&x| assembler.put(Instruction::with1(Code::Pop_r64, x)));
        assembler.put(Ok(Instruction::with(Code::Retnq)));
    }
}
