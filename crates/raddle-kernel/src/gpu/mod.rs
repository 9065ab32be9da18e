//! What a GPU adds to the kernel IR, and the host's steps around its kernels.
//!
//! A kernel is a scalar function that many threads run, in blocks. Vectors serve only to load and store up
//! to 16 bytes at once, and every access must be aligned to its size.

mod emulator;
mod library;
mod memory;
mod program;
pub mod record;

pub use emulator::emulate;
pub use library::multiply;
pub use memory::EmulatedMemory;
pub use program::*;

use crate::{Address, Binary, Block, Function, Op, Target, Value};

/// How a GPU is filled. Rounding may depend on it, so it is fixed for each back end rather than measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// The threads that can [exchange](Gpu::Exchange) registers, or 1.
    pub warp: i64,
    /// The threads of a usual block, which is a power of four.
    pub block: i64,
    /// The threads of a block that runs alone.
    pub largest_block: i64,
    /// How many usual blocks keep a large device busy.
    pub blocks: i64,
    /// The shared memory that a block may use.
    pub shared_bytes: usize,
    /// Whether a library computes each [`Product`].
    pub has_library: bool,
}

impl Geometry {
    /// NVIDIA's GPUs.
    pub const CUDA: Geometry = Geometry {
        warp: 32,
        block: 256,
        largest_block: 512,
        blocks: 1024,
        shared_bytes: 48 << 10,
        has_library: true,
    };
    /// What OpenCL's GPUs have in common.
    pub const OPENCL: Geometry = Geometry {
        warp: 1,
        largest_block: 256,
        shared_bytes: 32 << 10,
        has_library: false,
        ..Geometry::CUDA
    };
    /// So small that the arrays of a test reach every schedule.
    pub const MINIATURE: Geometry = Geometry {
        warp: 4,
        block: 16,
        largest_block: 32,
        blocks: 8,
        shared_bytes: 4 << 10,
        has_library: true,
    };
    /// The registers of any of them.
    pub const TARGET: Target = Target { vector_bytes: 16, ..Target::AVX2 };

    /// How many threads keep the device busy.
    pub fn threads(&self) -> i64 {
        self.block * self.blocks
    }
}

/// The threads that a barrier joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Reach {
    Warp,
    Block,
}

/// An update of an integer in memory that other threads may be making too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Atomic {
    Add,
    Lesser,
    Greater,
    LesserUnsigned,
    GreaterUnsigned,
}

/// An instruction that only a GPU has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gpu {
    /// The thread's number within its block.
    Thread,
    /// The block's number.
    Block,
    /// The address of the block's shared memory.
    Shared,
    /// Waits for the others, and then sees what they wrote. Every thread of the block must get here.
    Barrier(Reach),
    /// The scalar of the thread in this warp whose number differs by these bits. Every thread of the
    /// block must get here.
    Exchange(Value, u8),
    /// Combines an integer with the one at an address.
    Atomic(Atomic, Address, Value),
    /// Takes the address of the [`record`], the launch, a rank, the check and its two values. Of all
    /// failures, the record keeps the one with the least rank.
    Fail([Value; 6]),
    /// Runs a block, which is all that an [`Op::ReturnIf`] inside it leaves.
    Attempt(Block),
}

impl Gpu {
    pub(crate) fn has_effect(&self) -> bool {
        !matches!(self, Gpu::Thread | Gpu::Block | Gpu::Shared | Gpu::Exchange(..))
    }
}

/// A kind of memory, which a GPU's compiler must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Space {
    Global,
    Shared,
    /// It alone may be read at any alignment.
    Table,
}

impl Function {
    /// Where `pointer` points. Pointers to anything but global memory are only ever added to.
    pub fn space(&self, mut pointer: Value) -> Space {
        loop {
            match &self[pointer].op {
                Op::Binary(Binary::Add, base, _) => pointer = *base,
                Op::Table(_) => return Space::Table,
                Op::Gpu(op) if **op == Gpu::Shared => return Space::Shared,
                _ => return Space::Global,
            }
        }
    }
}
