//! The AAPCS64 calling convention, and the stack frame.
//!
//! From the stack pointer upwards a frame holds the arguments of calls, the spill slots, the saved
//! registers and the frame record. `x16` and `x17` are the linker's, `x18` is the system's, and `x29`
//! and `x30` make the record, so none of those is allocated.

use super::instruction::{Code, assemble};
use super::select::Neon;
use crate::native::allocation::Allocated;
use crate::native::registers::{NONE, general, set};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, SpillSlot};

pub const PARAMETERS: [PReg; 4] = [general(0), general(1), general(2), general(3)];

/// The smallest page that a system may have.
const PAGE_BYTES: u32 = 4096;
/// What may lie below the last touched byte when a function starts, as other compilers assume.
const UNPROBED_BYTES: u32 = 1024;

/// `x0` to `x15`.
const SCRATCH: PRegSet = set(NONE, RegClass::Int, 0xffff);
/// `x19` to `x28`.
const PRESERVED: PRegSet = set(NONE, RegClass::Int, 0x1ff8_0000);
/// `v8` to `v15`, of which only the low halves are preserved.
const PRESERVED_VECTORS: PRegSet = set(NONE, RegClass::Float, 0xff00);
const SCRATCH_VECTORS: PRegSet = set(NONE, RegClass::Float, !0xff00);

/// No whole vector survives a call.
pub const CALL_CLOBBERS: PRegSet = set(SCRATCH, RegClass::Float, u32::MAX);

pub static REGISTERS: MachineEnv = MachineEnv {
    preferred_regs_by_class: [SCRATCH, SCRATCH_VECTORS, NONE],
    non_preferred_regs_by_class: [PRESERVED, PRESERVED_VECTORS, NONE],
    scratch_by_class: [None; 3],
    fixed_stack_slots: Vec::new(),
};

/// The frame of one function.
pub struct Frame {
    /// In pairs, which keep the stack aligned.
    saved: Vec<(RegClass, u8, Option<u8>)>,
    /// Where the spill slots start.
    slots: u32,
    /// How far the stack pointer moves after the registers are saved.
    bytes: u32,
    has_record: bool,
}

impl Frame {
    pub fn new(allocated: &Allocated<Neon>) -> Frame {
        let (used, outgoing) = (allocated.registers(), allocated.graph.outgoing);
        let mut saved = Vec::new();
        for preserved in [PRESERVED, PRESERVED_VECTORS] {
            let mut registers = (used & preserved).into_iter();
            while let Some(first) = registers.next() {
                let second = registers.next().map(|x| x.hw_enc() as u8);
                saved.push((first.class(), first.hw_enc() as u8, second));
            }
        }
        let [slots, spilled] = [outgoing.unwrap_or(0), allocated.output.num_spillslots]
            .map(|words| 8 * words.next_multiple_of(2) as u32);
        let has_record = outgoing.is_some() || spilled > 0 || !saved.is_empty();
        Frame { saved, slots, bytes: slots + spilled, has_record }
    }

    /// The offset of `slot` from the stack pointer.
    pub fn slot(&self, slot: SpillSlot) -> i32 {
        self.slots as i32 + 8 * slot.index() as i32
    }

    pub fn prologue(&self, code: &mut Code) {
        if self.has_record {
            assemble!(code; stp x29, x30, [sp, -16]!; mov x29, sp);
        }
        for &pair in &self.saved {
            match pair {
                (RegClass::Int, x, Some(y)) => assemble!(code; stp X(x), X(y), [sp, -16]!),
                (RegClass::Int, x, None) => assemble!(code; str X(x), [sp, -16]!),
                (_, x, Some(y)) => assemble!(code; stp D(x), D(y), [sp, -16]!),
                (_, x, None) => assemble!(code; str D(x), [sp, -16]!),
            }
        }
        // Touch each page in turn, so that an overflow meets the guard page and cannot leap it.
        for _ in 0..self.bytes / PAGE_BYTES {
            assemble!(code; sub sp, sp, 1, LSL 12; str xzr, [sp]);
        }
        let rest = self.bytes % PAGE_BYTES;
        if rest > 0 {
            assemble!(code; sub sp, sp, rest);
        }
        if rest > UNPROBED_BYTES {
            assemble!(code; str xzr, [sp]);
        }
    }

    pub fn epilogue(&self, code: &mut Code) {
        if self.bytes > 0 {
            assemble!(code; sub sp, x29, 16 * self.saved.len() as u32);
        }
        for &pair in self.saved.iter().rev() {
            match pair {
                (RegClass::Int, x, Some(y)) => assemble!(code; ldp X(x), X(y), [sp], 16),
                (RegClass::Int, x, None) => assemble!(code; ldr X(x), [sp], 16),
                (_, x, Some(y)) => assemble!(code; ldp D(x), D(y), [sp], 16),
                (_, x, None) => assemble!(code; ldr D(x), [sp], 16),
            }
        }
        if self.has_record {
            assemble!(code; ldp x29, x30, [sp], 16);
        }
        assemble!(code; ret);
    }
}
