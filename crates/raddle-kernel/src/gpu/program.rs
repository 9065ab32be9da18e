//! A program for a GPU: its kernels, and the steps by which the host launches them.
//!
//! Buffers are known by number. A scalar that steers the host, or that an atom stands for, is in a buffer too.
//! The host reads it back when it needs it, unless it is the index of one of its own loops.

use super::Geometry;
use crate::verify::verify_functions;
use raddle_base::{Affine, Atom, DType, Error, ErrorKind, Result, Size};
use rustc_hash::FxHashMap;
use std::fmt;

/// How the function at the same position is launched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The threads of each block.
    pub threads: u32,
    /// The shared memory of each block.
    pub shared_bytes: usize,
    /// For each argument, whether it is an address.
    pub is_pointer: Vec<bool>,
}

/// What a launch passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// The address of a buffer.
    Buffer(usize),
    /// The address of the arena.
    Arena,
    /// The address of the [scratch](crate::Program::scratch_bytes), which all threads share.
    Scratch,
    /// The address of the [`record`](super::record).
    Record,
    /// This number.
    Number(i64),
    /// The index of the loop with this buffer, as of the first replay.
    Index(usize),
    /// What each replay adds to that.
    Stride(usize),
    /// A number that the call's other launches do not get, unless they are replays.
    Serial,
}

impl Argument {
    /// Whether it is an address.
    pub fn is_pointer(self) -> bool {
        matches!(self, Argument::Buffer(_) | Argument::Arena | Argument::Scratch | Argument::Record)
    }
}

/// A batch of matrices whose columns are contiguous. All counts are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The type of the elements.
    pub dtype: DType,
    /// From the start of the buffer to the first.
    pub offset: i64,
    /// From one column to the next, as they are stored.
    pub leading: i64,
    /// From one matrix to the next.
    pub stride: i64,
    /// Whether the product takes the transpose of what is stored.
    pub is_transposed: bool,
}

/// `third = first · second`, in the terms of BLAS. It accumulates in `f32`, or for `f64` in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Product {
    pub batch: i64,
    pub rows: i64,
    pub columns: i64,
    pub depth: i64,
    pub matrices: [Matrices; 3],
    /// Whether `f32` factors may be rounded to TF32.
    pub allows_tf32: bool,
}

/// A loop on the host.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Loop {
    pub trips: Size,
    pub reverse: bool,
    /// The buffer that stands for the index. It is never in the device's memory.
    pub index: usize,
    /// The buffer with the bool that must hold before each trip.
    pub goes_on: Option<usize>,
    pub body: Vec<Step>,
}

/// What the host does next.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Step {
    Launch {
        kernel: usize,
        blocks: u32,
        arguments: Vec<Argument>,
        /// The buffers that it may write.
        writes: Vec<usize>,
    },
    /// On these buffers.
    Multiply(Box<Product>, [usize; 3]),
    Repeat(Box<Loop>),
    /// Runs the arm that the scalar of this type in this buffer picks, or else the last.
    Choose(usize, DType, Vec<Vec<Step>>),
    /// Exchanges the memory of two buffers.
    Swap([usize; 2]),
    /// As [`Service::Reserve`](crate::Service::Reserve), with a buffer and the factors.
    Reserve(usize, Vec<Size>),
    /// Runs a routine on the host for each point of a batch.
    External {
        routine: usize,
        batch: Vec<Size>,
        /// The buffer of each operand and result, and the byte in it at each point.
        items: Vec<(usize, Affine)>,
    },
    /// Waits for the device. It has -1 as a kernel starts, and the kernel's number as it ends.
    Time(i64),
}

/// Where a buffer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// It has no memory, or none until it is reserved.
    Nowhere,
    /// The input at this position, or after those a fresh result.
    Argument(usize),
    /// At this offset in the arena.
    Arena(usize),
    /// At this offset in the scratch.
    Scratch(usize),
}

/// Kernels, and the steps that together compute results from inputs.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Program {
    /// Its functions are the kernels' bodies, and it has no entry.
    pub code: crate::Program,
    pub kernels: Vec<Kernel>,
    pub steps: Vec<Step>,
    /// For each buffer.
    pub homes: Vec<Home>,
    /// The buffer that holds each atom.
    pub atoms: FxHashMap<Atom, usize>,
    /// The buffer and the bytes of each [delivered](crate::Destination::Delivered) result.
    pub deliveries: Vec<(usize, Size)>,
    /// The kernel that counts a replay. It takes the record, and 1 to go on or 0 to start again.
    pub counter: Option<usize>,
}

impl Program {
    /// What it asks of the library.
    pub fn products(&self) -> Vec<&Product> {
        let (mut waiting, mut products): (Vec<_>, _) = (self.steps.iter().collect(), Vec::new());
        while let Some(step) = waiting.pop() {
            match step {
                Step::Multiply(product, _) => products.push(&**product),
                Step::Repeat(repeat) => waiting.extend(&repeat.body),
                Step::Choose(_, _, arms) => waiting.extend(arms.iter().flatten()),
                _ => {}
            }
        }
        products
    }

    /// Checks that the kernels are well formed, and fit a device of this geometry.
    pub fn verify(&self, geometry: &Geometry) -> Result<()> {
        let arities = verify_functions(&self.code, &Geometry::TARGET)?;
        let fits = |(kernel, arity): (&Kernel, usize)| {
            arity <= kernel.is_pointer.len()
                && i64::from(kernel.threads) <= geometry.largest_block
                && kernel.shared_bytes <= geometry.shared_bytes
        };
        match self.kernels.iter().zip(arities).position(|x| !fits(x)) {
            None => Ok(()),
            Some(at) => {
                let problem = format!("f{at} does not fit the device: {:?}", self.kernels[at]);
                Err(Error::new(ErrorKind::Internal, "verify", problem))
            }
        }
    }
}

fn print(formatter: &mut fmt::Formatter<'_>, steps: &[Step], depth: usize) -> fmt::Result {
    for step in steps {
        write!(formatter, "{:1$}", "", 2 * depth)?;
        match step {
            Step::Launch { kernel, blocks, arguments, .. } => {
                writeln!(formatter, "launch f{kernel} on {blocks} blocks with {arguments:?}")?;
            }
            Step::Repeat(repeat) => {
                writeln!(formatter, "repeat {} times by buffer {}", repeat.trips, repeat.index)?;
                print(formatter, &repeat.body, depth + 1)?;
            }
            Step::Choose(selector, _, arms) => {
                writeln!(formatter, "choose by buffer {selector}")?;
                for (number, arm) in arms.iter().enumerate() {
                    writeln!(formatter, "{:1$}arm {number}", "", 2 * depth + 2)?;
                    print(formatter, arm, depth + 2)?;
                }
            }
            other => writeln!(formatter, "{other:?}")?,
        }
    }
    Ok(())
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        print(formatter, &self.steps, 0)?;
        for (number, Kernel { threads, shared_bytes, .. }) in self.kernels.iter().enumerate() {
            writeln!(formatter, "f{number}: {threads} threads, {shared_bytes} shared bytes")?;
        }
        write!(formatter, "{}", self.code)
    }
}
