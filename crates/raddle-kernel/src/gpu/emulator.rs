//! Runs a GPU's kernel in safe Rust, and reports whatever would be undefined on a real one.
//!
//! The threads of a block take each instruction in turn, and those that have parted ways wait.

use super::memory::{ATOMIC, FAILURE};
use super::{Atomic, EmulatedMemory, Geometry, Gpu, Program, Space, record};
use crate::fold::{evaluate_lane, signed};
use crate::interpreter::extend;
use crate::ir::*;
use crate::print::fault_at;
use raddle_base::{Error, ErrorKind, Result};

const OPERATION: &str = "emulate";

/// Launches a kernel of a program that [verifies](Program::verify).
///
/// It is an [`ErrorKind::Internal`] error for the kernel to reach outside a buffer, to misalign an access, to
/// read what nothing wrote, to write what it loads as invariant, to race with another thread, or to leave
/// some thread out of a barrier. Blocks run last to first, which exposes a kernel that depends on their order.
pub fn emulate(
    (program, geometry): (&Program, &Geometry),
    (kernel, blocks): (usize, u32),
    arguments: &[u64],
    memory: &mut EmulatedMemory,
) -> Result<()> {
    let (function, shape) = (&program.code.functions[kernel], &program.kernels[kernel]);
    let (threads, mut lanes, mut starts) = (shape.threads as usize, Vec::new(), Vec::new());
    let mut tables = Vec::new();
    for Instruction { op, kind } in &function.instructions {
        let bits = match op {
            Op::Constant(bits) => *bits,
            Op::Table(words) => {
                let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                tables.push(memory.add(Space::Table, bytes.len()));
                memory.upload(tables[tables.len() - 1], &bytes).map_err(internal)?;
                tables[tables.len() - 1]
            }
            _ => 0,
        };
        starts.push(lanes.len());
        lanes.resize(lanes.len() + threads * usize::from(kind.lanes), bits);
    }
    memory.start_launch(geometry.warp);
    let mut block =
        Emulation { function, arguments, memory, threads, starts, lanes, number: 0, shared: 0 };
    let outcome = (0..blocks).rev().try_for_each(|number| {
        block.memory.start_block();
        (block.number, block.shared) =
            (number, block.memory.add(Space::Shared, shape.shared_bytes));
        let outcome = block.run(&function.body, &mut (0..threads).collect());
        block.memory.free(block.shared);
        outcome
    });
    tables.into_iter().for_each(|table| memory.free(table));
    let id = FunctionId(kernel as u32);
    outcome.map_err(|(value, problem)| fault_at(OPERATION, &program.code, id, value, &problem))
}

pub(super) fn internal(problem: String) -> Error {
    Error::new(ErrorKind::Internal, OPERATION, problem)
}

/// The instruction that went wrong, and how.
type Outcome = Result<(), (Value, String)>;

/// The block that is running.
struct Emulation<'a> {
    function: &'a Function,
    arguments: &'a [u64],
    memory: &'a mut EmulatedMemory,
    threads: usize,
    /// Where each value's lanes start. Those of one thread are together.
    starts: Vec<usize>,
    lanes: Vec<u64>,
    number: u32,
    shared: u64,
}

impl Emulation<'_> {
    fn range(&self, value: Value, thread: usize) -> std::ops::Range<usize> {
        let lanes = usize::from(self.function[value].kind.lanes);
        let start = self.starts[value.0 as usize] + thread * lanes;
        start..start + lanes
    }

    fn scalar(&self, value: Value, thread: usize) -> u64 {
        self.lanes[self.starts[value.0 as usize] + thread]
    }

    fn set(&mut self, value: Value, thread: usize, bits: u64) {
        self.lanes[self.starts[value.0 as usize] + thread] = bits;
    }

    /// Copies all of `sources`, which are scalars, to `targets` at once.
    fn assign(&mut self, targets: &[Value], sources: &[Value], threads: &[usize]) {
        let mut transit = Vec::with_capacity(targets.len());
        for &thread in threads {
            transit.extend(sources.iter().map(|&source| self.scalar(source, thread)));
            targets.iter().zip(transit.drain(..)).for_each(|(&x, bits)| self.set(x, thread, bits));
        }
    }

    fn place(&self, Address { base, index, offset }: Address, thread: usize) -> (u64, Space) {
        let scaled =
            index.map_or(0, |(x, scale)| self.scalar(x, thread).wrapping_mul(scale.into()));
        let address = self.scalar(base, thread).wrapping_add(scaled);
        (address.wrapping_add_signed(offset.into()), self.function.space(base))
    }

    /// Runs `block` on the `active` threads, and leaves those that did not return.
    fn run(&mut self, block: &Block, active: &mut Vec<usize>) -> Outcome {
        for &value in &block.instructions {
            match &self.function[value].op {
                _ if active.is_empty() => break,
                Op::For(each) => self.for_loop(each, active)?,
                Op::Repeat(repeat) => self.repeat(repeat, active)?,
                Op::If(branch) => {
                    let (then, otherwise) =
                        active.drain(..).partition(|&x| self.scalar(branch.condition, x) != 0);
                    for (block, mut threads) in
                        [(&branch.then, then), (&branch.otherwise, otherwise)]
                    {
                        self.run(block, &mut threads)?;
                        self.assign(&branch.outputs, &block.results, &threads);
                        active.append(&mut threads);
                    }
                }
                Op::ReturnIf(mask) => active.retain(|&thread| self.scalar(*mask, thread) == 0),
                Op::Gpu(op) => match &**op {
                    Gpu::Attempt(block) => self.run(block, &mut active.clone())?,
                    op => self.collective(value, op, active).map_err(|problem| (value, problem))?,
                },
                _ => {
                    let outcome = active.iter().try_for_each(|&x| self.instruction(value, x));
                    outcome.map_err(|problem| (value, problem))?;
                }
            }
        }
        Ok(())
    }

    fn for_loop(&mut self, each: &For, active: &mut Vec<usize>) -> Outcome {
        let (index, carried) = (each.body.parameters[0], &each.body.parameters[1..]);
        let mut running = std::mem::take(active);
        self.assign(&each.body.parameters, &[&[each.start], &each.initial[..]].concat(), &running);
        while !running.is_empty() {
            let is_done =
                |x: &mut usize| self.scalar(index, *x) as i64 >= self.scalar(each.end, *x) as i64;
            active.extend(running.extract_if(.., is_done));
            self.run(&each.body, &mut running)?;
            self.assign(carried, &each.body.results, &running);
            for &thread in &running {
                self.set(index, thread, self.scalar(index, thread).wrapping_add(each.step as u64));
            }
        }
        self.assign(&each.outputs, carried, active);
        Ok(())
    }

    fn repeat(&mut self, repeat: &Repeat, active: &mut Vec<usize>) -> Outcome {
        let carried = &repeat.body.parameters;
        let (next, again) = repeat.body.results.split_at(carried.len());
        let mut running = std::mem::take(active);
        self.assign(carried, &repeat.initial, &running);
        while !running.is_empty() {
            self.run(&repeat.body, &mut running)?;
            let done: Vec<_> = running.extract_if(.., |x| self.scalar(again[0], *x) == 0).collect();
            self.assign(&repeat.outputs, next, &done);
            self.assign(carried, next, &running);
            active.extend(done);
        }
        Ok(())
    }

    fn collective(&mut self, value: Value, op: &Gpu, active: &[usize]) -> Result<(), String> {
        if matches!(op, Gpu::Barrier(_) | Gpu::Exchange(..)) && active.len() < self.threads {
            return Err(format!("only {} of {} threads get here", active.len(), self.threads));
        } else if let Gpu::Barrier(reach) = *op {
            self.memory.barrier(reach);
        }
        for &thread in active {
            match *op {
                Gpu::Thread => self.set(value, thread, thread as u64),
                Gpu::Block => self.set(value, thread, self.number.into()),
                Gpu::Shared => self.set(value, thread, self.shared),
                Gpu::Exchange(x, bits) => {
                    self.set(value, thread, self.scalar(x, thread ^ usize::from(bits)));
                }
                Gpu::Atomic(op, address, x) => {
                    let (lane, x) = (self.function[x].kind.lane, self.scalar(x, thread));
                    let update = |old: u64| match op {
                        Atomic::Add => old.wrapping_add(x),
                        Atomic::Lesser => signed(lane, old).min(signed(lane, x)) as u64,
                        Atomic::Greater => signed(lane, old).max(signed(lane, x)) as u64,
                        Atomic::LesserUnsigned => old.min(x),
                        Atomic::GreaterUnsigned => old.max(x),
                    };
                    let place = self.place(address, thread);
                    self.memory.update([thread as u16, ATOMIC], place, lane.bytes(), update)?;
                }
                Gpu::Fail(operands) => {
                    let [start, failure @ ..] = operands.map(|x| self.scalar(x, thread));
                    for (address, word) in (start..).step_by(8).zip(record::words(failure)) {
                        let place = (address, Space::Global);
                        self.memory
                            .update([thread as u16, FAILURE], place, 8, |old| old.min(word))?;
                    }
                }
                Gpu::Barrier(_) | Gpu::Attempt(_) => {}
            }
        }
        Ok(())
    }

    /// Runs an instruction that concerns one thread alone, and does not pass control elsewhere.
    fn instruction(&mut self, value: Value, thread: usize) -> Result<(), String> {
        let (Instruction { op, kind }, own) = (&self.function[value], self.range(value, thread));
        match *op {
            Op::Argument(position) => self.lanes[own.start] = self.arguments[position as usize],
            Op::Table(_) => {}
            Op::Splat(x) => {
                let bits = self.scalar(x, thread);
                self.lanes[own].fill(bits);
            }
            Op::Extract(x, lane) => {
                self.lanes[own.start] = self.lanes[self.range(x, thread).start + usize::from(lane)];
            }
            Op::Insert(x, y, lane) => {
                let whole = self.range(x, thread);
                self.lanes.copy_within(whole, own.start);
                self.lanes[own.start + usize::from(lane)] = self.scalar(y, thread);
            }
            Op::Load { place: Place { address, memory, count: None }, invariant } => {
                let (width, place) = (memory.bytes(kind.lane), self.place(address, thread));
                let bytes = self.memory.read(thread as u16, place, width * own.len(), invariant)?;
                for (lane, bytes) in self.lanes[own].iter_mut().zip(bytes.chunks(width)) {
                    *lane = extend(bytes, memory);
                }
            }
            Op::Store { place: Place { address, memory, count: None }, value, .. } => {
                let (width, lanes) =
                    (memory.bytes(self.function[value].kind.lane), self.range(value, thread));
                let place = self.place(address, thread);
                let bytes = self.memory.write(thread as u16, place, width * lanes.len())?;
                for (bytes, bits) in bytes.chunks_mut(width).zip(&self.lanes[lanes]) {
                    bytes.copy_from_slice(&bits.to_le_bytes()[..width]);
                }
            }
            _ => {
                let operand = |x: Value| Some((self.function[x].kind.lane, self.scalar(x, thread)));
                let bits = evaluate_lane(op, kind.lane, operand).filter(|_| kind.lanes == 1);
                self.lanes[own.start] = bits.ok_or("it is undefined here, or no GPU has it")?;
            }
        }
        Ok(())
    }
}
