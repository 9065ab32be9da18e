//! Appending instructions, and getting values into registers.

use super::{GENERAL, Neon, Selector, VECTOR};
use crate::aarch64::instruction::{Encoding, Instruction, encoding};
use crate::aarch64::transfer::put_integer;
use crate::native::Machine;
use crate::native::graph::Node;
use crate::native::object::repeated;
use raddle_kernel::{Type, Value};
use regalloc2::{Operand, RegClass, VReg};

impl Selector<'_> {
    /// Appends an instruction whose last operands are `sources`.
    pub(super) fn push(&mut self, instruction: Instruction, sources: &[VReg]) {
        sources.iter().for_each(|&source| self.graph.operand(Operand::reg_use(source)));
        self.graph.push(Node::Machine(instruction));
    }

    /// Appends an instruction whose first operand is a new register, which may be that of a source.
    pub(super) fn define(&mut self, what: Instruction, class: RegClass, sources: &[VReg]) -> VReg {
        let result = self.temporary(class);
        self.graph.operand(Operand::reg_def(result));
        self.push(what, sources);
        result
    }

    /// Appends an instruction that gives no value.
    pub(super) fn emit(&mut self, encoding: Encoding, sources: &[VReg]) {
        self.push(Instruction::Plain(encoding, 0), sources);
    }

    /// Appends an instruction whose result is in the class of its first source.
    pub(super) fn compute(&mut self, encoding: Encoding, sources: &[VReg]) -> VReg {
        self.compute_with(encoding, sources, 0)
    }

    /// As [`Selector::compute`], with an immediate.
    pub(super) fn compute_with(&mut self, encoding: Encoding, sources: &[VReg], bits: u64) -> VReg {
        self.define(Instruction::Plain(encoding, bits), sources[0].class(), sources)
    }

    /// Appends an instruction whose result is in the other class than its source.
    pub(super) fn cross(&mut self, encoding: Encoding, source: VReg, bits: u64) -> VReg {
        let class = if source.class() == GENERAL { VECTOR } else { GENERAL };
        self.define(Instruction::Plain(encoding, bits), class, &[source])
    }

    /// Appends an instruction that overwrites its first operand. The allocator copies `from` if it
    /// is still needed.
    pub(super) fn update(
        &mut self,
        encoding: Encoding,
        from: VReg,
        sources: &[VReg],
        bits: u64,
    ) -> VReg {
        let to = self.successor(from);
        self.graph.operand(Operand::reg_reuse_def(to, 1 + sources.len()));
        sources.iter().for_each(|&source| self.graph.operand(Operand::reg_use(source)));
        self.push(Instruction::Plain(encoding, bits), &[from]);
        to
    }

    /// As [`Selector::compute`], on values.
    pub(super) fn apply<const N: usize>(&mut self, encoding: Encoding, values: [Value; N]) -> VReg {
        let sources = values.map(|value| self.register(value));
        self.compute(encoding, &sources)
    }

    /// `value` in a register of the class that its type belongs in. This may change the flags.
    pub(super) fn register(&mut self, value: Value) -> VReg {
        self.computed(value).unwrap_or_else(|| self.evaluate(value))
    }

    /// A register with `bits` in every lane.
    pub(super) fn constant(&mut self, kind: Type, bits: u64) -> VReg {
        if Neon::class(kind) == GENERAL {
            return self.define(Instruction::Plain(put_integer, bits), GENERAL, &[]);
        }
        let word = repeated(kind.lane, bits);
        if !word.to_le_bytes().iter().all(|byte| matches!(byte, 0 | 0xff)) {
            return self.pooled([word; 2]);
        }
        let bytes = encoding!([d] word: u64 => movi V(d).D2, word);
        self.define(Instruction::Plain(bytes, word), VECTOR, &[])
    }

    /// A vector of these words.
    pub(super) fn pooled(&mut self, words: [u64; 2]) -> VReg {
        let piece = self.pool.insert(&words);
        self.define(Instruction::Constant(piece), VECTOR, &[])
    }

    /// A vector of these 32-bit lanes.
    pub(super) fn pooled_lanes(&mut self, lanes: [u32; 4]) -> VReg {
        self.pooled([0, 2].map(|low| u64::from(lanes[low]) | u64::from(lanes[low + 1]) << 32))
    }
}
