//! What native back ends share. A function goes through these steps:
//!
//! 1. [`usage`] finds the instructions that can become part of their users.
//! 2. [`lowering`] turns structured control flow into a [`graph`] of basic blocks, and has the
//!    [`Machine`] select instructions for the rest.
//! 3. [`allocation`] assigns registers and lays the blocks out.
//! 4. The back end encodes the result as an [`Object`], and [`object`] links those.

pub mod allocation;
pub mod folding;
pub mod graph;
pub mod lowering;
pub mod object;
pub mod registers;
pub mod usage;

use lowering::Lowering;
use raddle_kernel::{Function, Op, Type, Value};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, VReg};

/// Whether an instruction can be computed as part of a user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Never,
    /// If that is its only use.
    Once,
    /// In each of its users, because it costs them next to nothing.
    Always,
}

/// An instruction set. A value of the type holds what selection remembers of one function.
pub trait Machine: Default {
    type Instruction;
    /// What a branch tests, once the comparison has been made.
    type Condition: Copy;

    const VECTOR_REGISTERS: i32;
    /// Where the system's calling convention passes the first four integers.
    const PARAMETERS: [PReg; 4];
    /// What a call overwrites.
    const CALL_CLOBBERS: PRegSet;

    /// The registers that may be allocated.
    fn registers() -> &'static MachineEnv;

    /// Where values of this type cross from block to block.
    fn class(kind: Type) -> RegClass;

    /// The size of a spill slot, in words of 8 bytes.
    fn slot_words(&self, class: RegClass) -> usize;

    /// Whether `value`, which is not a load, folds into `user`. A block's results are used by the
    /// instruction that owns it.
    fn fold(function: &Function, value: Value, user: &Op) -> Fold;

    /// Whether `user` would read a constant that belongs in a vector register from memory.
    fn loads_constant(function: &Function, constant: Value, user: &Op) -> bool;

    /// Stores an argument of the next call in the frame.
    fn pass(lowering: &mut Lowering<Self>, position: u32, argument: Value);

    /// Selects instructions for anything but control flow and calls, and gives the result's register.
    fn select(lowering: &mut Lowering<Self>, value: Value) -> Option<VReg>;

    /// `value` in a register of its [`Machine::class`].
    fn in_register(lowering: &mut Lowering<Self>, value: Value) -> VReg;

    /// Tests a scalar mask.
    fn test(lowering: &mut Lowering<Self>, mask: Value) -> Self::Condition;

    /// Holds when `condition` does not.
    fn opposite(condition: Self::Condition) -> Self::Condition;

    /// Tests whether a loop's index is below its end.
    fn test_below(lowering: &mut Lowering<Self>, index: VReg, end: Value) -> Self::Condition;

    /// A loop's next index.
    fn advance(lowering: &mut Lowering<Self>, index: VReg, step: i32) -> VReg;
}
