//! Runs a [`Program`] in safe Rust, and reports whatever would be undefined in machine code.

mod memory;
mod registers;

use crate::fold::evaluate_lane;
use crate::ir::*;
use crate::print::fault_at;
use crate::program::{Failure, Program, Service};
use memory::AddressSpace;
use raddle_base::{Error, ErrorKind, Result};
use registers::Registers;
use smallvec::SmallVec;

const OPERATION: &str = "interpret";

/// The buffer of an input or a result.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Region<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
}

/// Runs a program that [`verify`](crate::verify) accepts, on the buffers of its inputs and then of
/// its [`Destination::Fresh`](crate::Destination::Fresh) results, and gives the check that failed. The
/// other new results are added to `delivered`. A routine that fails with a cause gives its error.
///
/// It is an [`ErrorKind::Internal`] error for the program to
/// - reach outside a buffer, write to a read-only one or stream to a misaligned address, where
///   every buffer counts as aligned to [`ALIGNMENT`](crate::ALIGNMENT);
/// - read what nothing wrote; nothing in scratch outlives the start or the end of a parallel task;
/// - leave part of a fresh result unwritten, unless a check failed;
/// - write what it loads as invariant, in that call of the function or in the calls that it makes;
/// - use an operation where it is undefined;
/// - touch a byte in two tasks of a parallel call, and write it in either.
///
/// A lane of a load that shuffles drop need only be within bounds.
///
/// Tasks run last to first, which exposes a program that depends on their order.
pub fn interpret(
    program: &Program,
    buffers: &mut [Region<'_>],
    delivered: &mut Vec<Vec<u8>>,
) -> Result<Failure> {
    let internal = |message| Error::new(ErrorKind::Internal, OPERATION, message);
    let mut space = AddressSpace::new(program, buffers).map_err(internal)?;
    let mut files: Vec<_> = program.functions.iter().map(Registers::new).collect();
    let arguments = space.entry_arguments();
    call(program, &mut files, &mut space, program.entry(), &arguments)?;
    let failure = space.failure();
    if failure.check == 0 {
        space.check_results_are_written().map_err(internal)?;
    }
    delivered.append(&mut space.delivered);
    space.causes.explain(program, failure).map_or(Ok(failure), Err)
}

fn call(
    program: &Program,
    files: &mut [Registers],
    space: &mut AddressSpace<'_>,
    id: FunctionId,
    arguments: &[u64],
) -> Result<()> {
    let (callees, own) = files.split_at_mut(id.0 as usize);
    let function = &program.functions[id.0 as usize];
    space.enter();
    let mut invocation =
        Invocation { program, id, function, arguments, registers: &mut own[0], callees, space };
    match invocation.block(&function.body) {
        Ok(()) | Err(Stop::Return) => space.leave(),
        Err(Stop::Fault(error)) => return Err(error),
    }
    Ok(())
}

/// Why a block did not run to its end.
enum Stop {
    Return,
    Fault(Error),
}

/// One call of a function.
struct Invocation<'a, 'memory> {
    program: &'a Program,
    id: FunctionId,
    function: &'a Function,
    arguments: &'a [u64],
    registers: &'a mut Registers,
    /// The registers of the functions before this one.
    callees: &'a mut [Registers],
    space: &'a mut AddressSpace<'memory>,
}

impl Invocation<'_, '_> {
    fn block(&mut self, block: &Block) -> Result<(), Stop> {
        for &value in &block.instructions {
            match &self.function[value].op {
                Op::For(each) => self.for_loop(each)?,
                Op::Repeat(repeat) => self.repeat(repeat)?,
                Op::If(branch) => {
                    let holds = self.registers.scalar(branch.condition) != 0;
                    let taken = if holds { &branch.then } else { &branch.otherwise };
                    self.block(taken)?;
                    self.registers.assign(&branch.outputs, &taken.results);
                }
                Op::Call(callee) if callee.function == FunctionId::EXTERNAL => {
                    let fault =
                        |problem| Stop::Fault(Error::new(ErrorKind::Internal, "external", problem));
                    self.external(callee).map_err(fault)?;
                }
                Op::Call(callee) => self.call(callee).map_err(Stop::Fault)?,
                Op::ReturnIf(mask) if self.registers.scalar(*mask) != 0 => {
                    return Err(Stop::Return);
                }
                _ => self.instruction(value).map_err(|message| {
                    Stop::Fault(fault_at(OPERATION, self.program, self.id, value, &message))
                })?,
            }
        }
        Ok(())
    }

    fn for_loop(&mut self, each: &For) -> Result<(), Stop> {
        let (index, carried) = (each.body.parameters[0], &each.body.parameters[1..]);
        let [start, end] = [each.start, each.end].map(|bound| self.registers.scalar(bound) as i64);
        self.registers.assign(carried, &each.initial);
        for trip in (start..end).step_by(each.step as usize) {
            self.registers.fill(index, |_, _| trip as u64);
            self.block(&each.body)?;
            self.registers.assign(carried, &each.body.results);
        }
        self.registers.assign(&each.outputs, carried);
        Ok(())
    }

    fn repeat(&mut self, repeat: &Repeat) -> Result<(), Stop> {
        let carried = &repeat.body.parameters;
        let (next, again) = repeat.body.results.split_at(carried.len());
        self.registers.assign(carried, &repeat.initial);
        loop {
            self.block(&repeat.body)?;
            if self.registers.scalar(again[0]) == 0 {
                self.registers.assign(&repeat.outputs, next);
                return Ok(());
            }
            self.registers.assign(carried, next);
        }
    }

    fn call(&mut self, callee: &Call) -> Result<()> {
        let arguments: SmallVec<u64, 32> =
            callee.arguments.iter().map(|&argument| self.registers.scalar(argument)).collect();
        let mut run = |space: &mut AddressSpace<'_>| {
            call(self.program, self.callees, space, callee.function, &arguments)
        };
        match callee.tasks {
            None => run(self.space),
            Some(count) => self.space.parallel((self.registers.scalar(count) as i64).abs(), run),
        }
    }

    fn external(&mut self, callee: &Call) -> Result<(), String> {
        let mut arguments =
            callee.arguments.iter().map(|&argument| self.registers.scalar(argument));
        let code = arguments.next().ok_or("a call into Rust needs a code")?;
        if let Some(service) = Service::of(code as i64) {
            return self.space.serve(service, &arguments.collect::<Vec<_>>());
        }
        let external = self.program.externals.get(code as usize);
        let external = external.ok_or("there is no such routine")?;
        let mut operands = Vec::new();
        for (&bytes, address) in external.operand_bytes.iter().zip(&mut arguments) {
            operands.push(self.space.read(address, bytes, false)?.to_vec());
        }
        let mut results: Vec<_> =
            external.result_bytes.iter().map(|&bytes| vec![0; bytes]).collect();
        let operands: Vec<_> = operands.iter().map(Vec::as_slice).collect();
        let outcome = external
            .routine
            .attempt(&operands, &mut results.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>());
        for (result, address) in results.iter().zip(arguments) {
            self.space.write(address, result.len(), 1)?.copy_from_slice(result);
        }
        if let (Err(cause), 0) = (outcome, self.space.failure().check) {
            self.space.set_failure(self.space.causes.record(external, cause));
        }
        Ok(())
    }

    /// Runs an instruction that does not pass control elsewhere.
    fn instruction(&mut self, value: Value) -> Result<(), String> {
        let Instruction { ref op, kind } = self.function[value];
        let registers = &mut *self.registers;
        match *op {
            Op::LaneNumbers => registers.fill(value, |_, lane| lane as u64),
            Op::Argument(position) => {
                let argument = self.arguments.get(position as usize).ok_or("it was not passed")?;
                registers.fill(value, |_, _| *argument);
            }
            Op::Context => registers.fill(value, |_, _| self.space.context()),
            Op::Table(words) => registers.fill(value, |_, _| self.space.table(words)),
            Op::Splat(x) => registers.fill(value, |known, _| known.scalar(x)),
            Op::Extract(x, lane) => registers.fill(value, |known, _| known.all(x)[lane as usize]),
            Op::Insert(x, y, replaced) => registers.fill(value, |known, lane| {
                if lane == replaced.into() { known.scalar(y) } else { known.all(x)[lane] }
            }),
            Op::Shuffle(x, y, ref picks) => registers.fill(value, |known, lane| {
                let source = if picks[lane] < kind.lanes { x } else { y };
                known.all(source)[usize::from(picks[lane] % kind.lanes)]
            }),
            Op::MaskBits(x) => registers.fill(value, |known, _| {
                known.all(x).iter().rfold(0, |bits, lane| bits << 1 | lane & 1)
            }),
            Op::Load { ref place, invariant } => {
                let (address, count) = registers.locate(place, kind)?;
                let width = place.memory.bytes(kind.lane);
                let used = registers.used[value.0 as usize];
                let bytes = if matches!(used, 0 | u64::MAX) {
                    self.space.read(address, count * width, invariant)?
                } else {
                    for lane in (0..count).filter(|lane| used >> lane & 1 == 1) {
                        self.space.read(
                            address.wrapping_add((lane * width) as u64),
                            width,
                            invariant,
                        )?;
                    }
                    self.space.peek(address, count * width)?
                };
                let mut lanes = bytes.chunks(width);
                registers.fill(value, |_, _| {
                    lanes.next().map_or(0, |bytes| extend(bytes, place.memory))
                });
            }
            Op::Gather(Gather { base, indices, count, invariant }) => {
                let place = Place { count, ..Address::new(base, 0).into() };
                let ((base, count), width) = (registers.locate(&place, kind)?, kind.lane.bytes());
                registers.fill(value, |_, _| 0);
                for (lane, position) in registers.range(value).enumerate().take(count) {
                    let offset = registers.all(indices)[lane].wrapping_mul(width as u64);
                    let bytes = self.space.read(base.wrapping_add(offset), width, invariant)?;
                    registers.lanes[position] = extend(bytes, Memory::Lane);
                }
            }
            Op::Store { ref place, value: stored, streaming } => {
                let kind = self.function[stored].kind;
                let (address, count) = registers.locate(place, kind)?;
                let width = place.memory.bytes(kind.lane);
                let alignment = if streaming { kind.bytes() } else { 1 };
                let lanes = self.space.write(address, count * width, alignment)?.chunks_mut(width);
                for (bytes, bits) in lanes.zip(registers.all(stored)) {
                    bytes.copy_from_slice(&bits.to_le_bytes()[..width]);
                }
            }
            Op::Convert(Conversion::FromHalf, x)
                if registers.all(x).iter().any(|bits| bits >> 16 != 0) =>
            {
                return Err(format!("it is undefined for {:x?}", registers.all(x)));
            }
            Op::Unary(..)
            | Op::Binary(..)
            | Op::MultiplyAdd(..)
            | Op::Compare(..)
            | Op::Select(..)
            | Op::Convert(..) => {
                for (lane, position) in registers.range(value).enumerate() {
                    let bits = evaluate_lane(op, kind.lane, |x| Some(registers.lane(x, lane)));
                    registers.lanes[position] =
                        bits.ok_or_else(|| undefined(op, registers, lane))?;
                }
            }
            Op::Constant(_) | Op::Parameter | Op::Prefetch(_) | Op::Fence | Op::ReturnIf(_) => {}
            Op::Gpu(_) => return Err("only a GPU does that".into()),
            Op::For(_) | Op::Repeat(_) | Op::If(_) | Op::Call(_) => unreachable!("run by `block`"),
        }
        Ok(())
    }
}

/// The bits of the lane that lies in `bytes`.
pub(crate) fn extend(bytes: &[u8], memory: Memory) -> u64 {
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match memory {
        Memory::I8 => u64::from(bits as i8 as u32),
        Memory::I16 => u64::from(bits as i16 as u32),
        Memory::Lane | Memory::U8 | Memory::U16 => bits,
    }
}

#[cold]
fn undefined(op: &Op, registers: &Registers, lane: usize) -> String {
    let mut operands = Vec::new();
    op.for_each_operand(|x| operands.push(format!("{:#x}", registers.lane(x, lane).1)));
    format!("it is undefined for {}", operands.join(" and "))
}
