//! What a kernel needs of its launch, gathered while it is written.

use raddle_kernel::gpu::{Argument, Geometry, Gpu};
use raddle_kernel::{ALIGNMENT, Binary, Builder, Value};
use std::cell::{Cell, RefCell};

pub struct Launch<'a> {
    pub geometry: &'a Geometry,
    /// The threads of each block.
    pub threads: i64,
    pub blocks: Cell<i64>,
    pub arguments: RefCell<Vec<Argument>>,
    pub shared_bytes: Cell<usize>,
    pub scratch_bytes: Cell<usize>,
}

impl<'a> Launch<'a> {
    /// A launch of one block, which leaves the first `scratch_bytes` alone.
    pub fn new(geometry: &'a Geometry, threads: i64, scratch_bytes: usize) -> Launch<'a> {
        let (blocks, scratch_bytes) = (Cell::new(1), Cell::new(scratch_bytes));
        Launch {
            geometry,
            threads,
            blocks,
            arguments: RefCell::default(),
            shared_bytes: Cell::new(0),
            scratch_bytes,
        }
    }

    /// The value of `argument`, which is passed once however often it is asked for.
    pub fn argument(&self, builder: &mut Builder, argument: Argument) -> Value {
        let mut arguments = self.arguments.borrow_mut();
        let position = arguments.iter().position(|&other| other == argument).unwrap_or_else(|| {
            arguments.push(argument);
            arguments.len() - 1
        });
        builder.argument(position)
    }

    /// The address of `bytes` of shared memory, from `offset` on.
    pub fn shared(&self, builder: &mut Builder, offset: usize, bytes: usize) -> Value {
        self.shared_bytes.set(self.shared_bytes.get().max(offset + bytes));
        let start = builder.gpu(Gpu::Shared);
        builder.binary_with(Binary::Add, start, offset as i64)
    }

    /// The address of more scratch. The phases of a nest get the same if they ask in the same order.
    pub fn scratch(&self, builder: &mut Builder, bytes: usize) -> Value {
        let offset = self.scratch_bytes.get().next_multiple_of(ALIGNMENT);
        self.scratch_bytes.set(offset + bytes);
        let start = self.argument(builder, Argument::Scratch);
        builder.binary_with(Binary::Add, start, offset as i64)
    }
}
