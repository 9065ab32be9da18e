//! Labels, branches and references to symbols.

use super::instruction::{Code, Condition, assemble, conditional};
use super::transfer::TEMPORARY;
use crate::native::object::{Relocation, Symbol};
use dynasmrt::{AssemblyOffset, DynasmApi};
use regalloc2::Block;

/// Cores fetch instructions in aligned runs of this many bytes or more.
const LOOP_ALIGNMENT: usize = 16;
const PAGE_BYTES: i64 = 4096;

/// How far a conditional branch reaches, and an unconditional one.
pub const NEAR_BYTES: usize = 1 << 20;
pub const FAR_BYTES: usize = 128 << 20;

/// Assembles one function.
pub struct Assembler {
    pub code: Code,
    /// Whether a conditional branch only skips an unconditional one, which reaches further.
    is_far: bool,
    /// Where each block starts.
    labels: Vec<usize>,
    jumps: Vec<(usize, Option<Condition>, Block)>,
    relocations: Vec<Relocation>,
}

fn put_jump(code: &mut impl DynasmApi, condition: Option<Condition>, distance: i32) {
    macro_rules! branch {
        ($name:ident) => {
            assemble!(code; b.$name distance)
        };
    }
    match condition {
        Some(condition) => conditional!(condition, branch),
        None => assemble!(code; b distance),
    }
}

impl Assembler {
    pub fn new(labels: usize, is_far: bool) -> Assembler {
        let (labels, jumps, relocations) = (vec![0; labels], Vec::new(), Vec::new());
        Assembler { code: Code::new(), is_far, labels, jumps, relocations }
    }

    pub fn length(&self) -> usize {
        self.code.offset().0
    }

    /// Starts `block` at the next instruction.
    pub fn bind(&mut self, block: Block) {
        self.labels[block.index()] = self.length();
    }

    /// Pads so that the next instruction suits the head of a loop.
    pub fn align(&mut self) {
        while !self.length().is_multiple_of(LOOP_ALIGNMENT) {
            assemble!(self.code; nop);
        }
    }

    /// Jumps, always or if a condition holds.
    pub fn jump(&mut self, mut condition: Option<Condition>, target: Block) {
        if let Some(condition) = condition.take_if(|_| self.is_far) {
            put_jump(&mut self.code, Some(condition.opposite()), 8);
        }
        self.jumps.push((self.length(), condition, target));
        put_jump(&mut self.code, condition, 0);
    }

    fn refer(&mut self, symbol: Symbol) {
        self.relocations.push(Relocation { offset: self.length(), field: 0, symbol });
    }

    pub fn call(&mut self, function: Symbol) {
        self.refer(function);
        assemble!(self.code; bl 0);
    }

    /// Puts the address of `symbol` in a general register.
    pub fn address(&mut self, target: u8, symbol: Symbol) {
        self.refer(symbol);
        assemble!(self.code; adrp X(target), 0; add XSP(target), XSP(target), 0);
    }

    /// Loads a vector register from `symbol`, which is aligned for that.
    pub fn load(&mut self, target: u8, symbol: Symbol) {
        self.refer(symbol);
        assemble!(self.code; adrp X(TEMPORARY), 0; ldr Q(target), [XSP(TEMPORARY)]);
    }

    /// The code, and its references to symbols. Every jump must reach its target.
    pub fn finish(mut self) -> (Vec<u8>, Vec<Relocation>) {
        let mut code = self.code.alter();
        for (offset, condition, target) in self.jumps {
            code.goto(AssemblyOffset(offset));
            put_jump(&mut code, condition, self.labels[target.index()] as i32 - offset as i32);
        }
        (self.code.finalize(), self.relocations)
    }
}

/// Completes a call, or the page and the offset within it that make an address.
pub fn patch(code: &mut [u8], start: i64, target: i64) {
    const CALL: u32 = 0x9400_0000;
    const IS_LOAD: u32 = 1 << 27;
    assert!((target - start).unsigned_abs() < FAR_BYTES as u64, "a program is smaller than 128 MB");
    let (words, _) = code.as_chunks_mut();
    let [first, second] = [0, 1].map(|number| u32::from_le_bytes(words[number]));
    if first == CALL {
        words[0] = (CALL | ((target - start) / 4) as u32 & 0x03ff_ffff).to_le_bytes();
        return;
    }
    let pages = (target / PAGE_BYTES - start / PAGE_BYTES) as u32;
    let within = (target % PAGE_BYTES) as u32 / if second & IS_LOAD != 0 { 16 } else { 1 };
    words[0] = (first | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5).to_le_bytes();
    words[1] = (second | within << 10).to_le_bytes();
}
