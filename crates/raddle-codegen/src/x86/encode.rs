//! Allocated instructions to bytes.

use super::assembler::{Assembler, Label};
use super::frame::{Frame, PARAMETERS, memory, outgoing, physical};
use super::instruction::{Argument, Condition, Instruction, MASKS, Width};
use super::opcodes::{binary, general, unary};
use super::select::{X86, store_code};
use crate::native::allocation::{Allocated, Step};
use crate::native::graph::Callee;
use crate::native::object::{Object, Symbol};
use iced_x86::{Code, IcedError, Instruction as Encoded, MemoryOperand, OpKind, Register};
use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::{Context, Type};
use regalloc2::{Allocation, Block, RegClass};
use std::mem::offset_of;

/// The machine code of a function.
pub fn encode<const AVX512: bool>(allocated: Allocated<X86<AVX512>>) -> Result<Object> {
    let graph = allocated.graph;
    let mut encoder = Encoder {
        assembler: Assembler::new(graph.blocks.len() + 1, 8 * graph.nodes.len()),
        frame: Frame::new(&allocated),
        vector: graph.machine.widest,
    };
    encoder.frame.prologue(&mut encoder.assembler);
    let label = |block: Block| Label(block.index());
    for placed in allocated.layout() {
        if placed.is_aligned {
            encoder.assembler.align();
        }
        encoder.assembler.bind(label(placed.block));
        if placed.block == allocated.exit() {
            encoder.frame.epilogue(&mut encoder.assembler);
            continue;
        }
        allocated.steps(placed.block).for_each(|step| encoder.step(step));
        if let Some((condition, target)) = placed.branch {
            encoder.assembler.jump(Some(condition), label(target));
        }
        if let Some(target) = placed.jump {
            encoder.assembler.jump(None, label(target));
        }
    }
    let failure = |error: IcedError| Error::new(ErrorKind::Internal, "encode", error.to_string());
    let (code, relocations) = encoder.assembler.finish().map_err(failure)?;
    let Allocated { pool, spills, .. } = allocated;
    Ok(Object { code, pool, relocations, spills_in_innermost_loops: spills })
}

struct Encoder {
    assembler: Assembler,
    frame: Frame,
    /// The widest vector in the function. The allocator's moves do not say what they move.
    vector: Width,
}

fn register(place: Allocation, width: Width) -> Register {
    physical(place.as_reg().expect("the operand was constrained to a register"), width)
}

/// A memory operand that is relative to a symbol.
fn relative() -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, 0)
}

/// An `add` in place of a `lea` that adds to its own destination: it is shorter, and more of the
/// processor's units run it. Selection never puts a `lea` where the flags are live.
fn as_addition(lea: &Encoded) -> Option<Result<Encoded, IcedError>> {
    let (width, first) = match lea.code() {
        Code::Lea_r32_m => (Width::Dword, Register::EAX),
        Code::Lea_r64_m => (Width::Qword, Register::RAX),
        _ => return None,
    };
    let target = lea.op0_register();
    let whole = Register::RAX + (target as u32 - first as u32);
    let other = match (lea.memory_base(), lea.memory_index()) {
        (base, other) | (other, base) if base == whole && lea.memory_index_scale() == 1 => other,
        _ => return None,
    };
    Some(match (other, lea.memory_displacement64() as i32) {
        (Register::None, offset @ -128..128) => {
            Encoded::with2(general!(width, Add, rm; imm8), target, offset)
        }
        (Register::None, offset) => Encoded::with2(general!(width, Add, rm; imm32), target, offset),
        (_, 0) => {
            let other = first + (other as u32 - Register::RAX as u32);
            Encoded::with2(general!(width, Add, r, rm), target, other)
        }
        _ => return None,
    })
}

impl Encoder {
    fn step<const AVX512: bool>(&mut self, step: Step<X86<AVX512>>) {
        match step {
            Step::Move { from, to } => self.transfer(from, to),
            Step::Call(callee) => self.call(callee),
            Step::Instruction(Instruction::Plain(code, arguments), places) => {
                self.plain(*code, arguments, places);
            }
            Step::Instruction(&Instruction::StoreFirst(kind), places) => {
                self.store_first(kind, places);
            }
            Step::Instruction(&Instruction::Gather(kind), places) => self.gather(kind, places),
        }
    }

    fn call(&mut self, callee: Callee) {
        let [first, second, third, _] = PARAMETERS.map(|x| physical(x, Width::Qword));
        let arguments = |register| Encoded::with2(Code::Lea_r64_m, register, outgoing(0));
        let through =
            |context, field: usize| Encoded::with1(Code::Call_rm64, memory(context, field as i32));
        let assembler = &mut self.assembler;
        match callee {
            Callee::Function(function) => {
                assembler.put(arguments(first));
                let call = Encoded::with_branch(Code::Call_rel32_64, 0);
                assembler.put_relative(call, Symbol::Function(function));
            }
            Callee::External => {
                assembler.put(arguments(first));
                assembler.put(through(second, offset_of!(Context, external)));
            }
            Callee::Parallel(task) => {
                let address = Encoded::with2(Code::Lea_r64_m, second, relative());
                assembler.put_relative(address, Symbol::Function(task));
                assembler.put(arguments(third));
                self.frame.clear_upper_halves(assembler);
                assembler.put(through(first, offset_of!(Context, parallel)));
            }
        }
    }

    fn transfer(&mut self, from: Allocation, to: Allocation) {
        let class = from.as_reg().or(to.as_reg()).expect("a move has a register").class();
        let (width, load, store) = match class {
            RegClass::Int => (Width::Qword, Code::Mov_r64_rm64, Code::Mov_rm64_r64),
            MASKS => (Width::Mask, Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr),
            _ => {
                let stores = (Code::VEX_Vmovaps_xmmm128_xmm, Code::VEX_Vmovaps_ymmm256_ymm);
                (self.vector, unary!(self.vector, Vmovaps), self.vector.opcode(stores.0, stores.1))
            }
        };
        self.assembler.put(match (from.as_stack(), to.as_stack()) {
            (Some(slot), _) => Encoded::with2(load, register(to, width), self.frame.slot(slot)),
            (_, Some(slot)) => Encoded::with2(store, self.frame.slot(slot), register(from, width)),
            _ => Encoded::with2(load, register(to, width), register(from, width)),
        });
    }

    fn plain(&mut self, code: Code, arguments: &[Argument; 4], places: &[Allocation]) {
        let mut places = places.iter().copied();
        let mut next = || places.next().expect("each operand has a place");
        let mut encoded = Encoded::default();
        encoded.set_code(code);
        let mut symbol = None;
        for (number, &argument) in (0..).zip(arguments) {
            let mut set_register = |register| encoded.set_op_register(number, register);
            let operand = match argument {
                Argument::Absent => break,
                Argument::Write(operand) | Argument::Read(operand) => {
                    set_register(register(next(), operand.width));
                    continue;
                }
                Argument::Update { from, .. } => {
                    set_register(register([next(), next()][0], from.width));
                    continue;
                }
                Argument::Again => {
                    encoded.set_op_register(number, encoded.op0_register());
                    continue;
                }
                Argument::Immediate(kind, value) => {
                    encoded.set_op_kind(number, kind);
                    encoded.set_immediate_i64(number, value);
                    continue;
                }
                Argument::Mask { zeroes, .. } => {
                    encoded.set_op_mask(register(next(), Width::Mask));
                    encoded.set_zeroing_masking(zeroes);
                    continue;
                }
                Argument::Repeated(_) => unreachable!("selection has pooled it"),
                Argument::Either(operand) => {
                    let place = next();
                    let Some(slot) = place.as_stack() else {
                        set_register(register(place, operand.width));
                        continue;
                    };
                    self.frame.slot(slot)
                }
                Argument::Memory(address) | Argument::Broadcast(address) => {
                    let mut operand = memory(register(next(), Width::Qword), address.offset);
                    if let Some((_, scale)) = address.index {
                        operand.index = register(next(), Width::Qword);
                        operand.scale = scale.into();
                    }
                    operand
                }
                Argument::Outgoing(position) => outgoing(position),
                Argument::Constant(piece) | Argument::BroadcastConstant(piece) => {
                    symbol = Some(Symbol::Constant(piece));
                    relative()
                }
            };
            encoded.set_op_kind(number, OpKind::Memory);
            encoded.set_is_broadcast(matches!(
                argument,
                Argument::Broadcast(_) | Argument::BroadcastConstant(_)
            ));
            encoded.set_memory_base(operand.base);
            encoded.set_memory_index(operand.index);
            encoded.set_memory_index_scale(operand.scale);
            encoded.set_memory_displacement64(operand.displacement as u64);
            encoded.set_memory_displ_size(operand.displ_size);
        }
        match symbol {
            Some(symbol) => self.assembler.put_relative(Ok(encoded), symbol),
            None => self.assembler.put(as_addition(&encoded).unwrap_or(Ok(encoded))),
        }
    }

    /// The instruction clears its mask as it goes, and merges into its result, which starts as zero.
    fn gather(&mut self, kind: Type, places: &[Allocation]) {
        let &[result, pending, base, indices, ref wanted @ ..] = places else {
            unreachable!("a gather has four operands or five")
        };
        let (low, pending) = (register(result, Width::Xmm), register(pending, Width::Mask));
        self.assembler.put(Encoded::with3(binary!(Width::Xmm, Vxorps), low, low, low));
        self.assembler.put(match *wanted {
            [mask] => Encoded::with2(Code::VEX_Kmovw_kr_km16, pending, register(mask, Width::Mask)),
            _ => Encoded::with3(Code::VEX_Kxnorw_kr_kr_kr, pending, Register::K0, Register::K0),
        });
        let code = match kind.lane.bytes() {
            4 => Code::EVEX_Vgatherqps_ymm_k1_vm64z,
            _ => Code::EVEX_Vgatherqpd_zmm_k1_vm64z,
        };
        let (base, indices) = (register(base, Width::Qword), register(indices, Width::Zmm));
        let source = MemoryOperand::with_base_index_scale(base, indices, kind.lane.bytes() as u32);
        let gather = Encoded::with2(code, register(result, Width::of(kind)), source);
        self.assembler.put(gather.map(|mut gather| {
            gather.set_op_mask(pending);
            gather
        }));
    }

    /// One plain store for each bit that is set in the count. The branches predict well, and the
    /// masked store of AVX2 takes dozens of micro-operations on Zen.
    fn store_first(&mut self, kind: Type, places: &[Allocation]) {
        let &[pointer, _, rest, vector, count] = places else {
            unreachable!("a partial store has five operands")
        };
        let (width, assembler) = (Width::of(kind), &mut self.assembler);
        let pointer = register(pointer, Width::Qword);
        let (low, whole) = (register(rest, Width::Xmm), register(vector, width));
        assembler.put(Encoded::with2(
            Code::VEX_Vmovaps_xmm_xmmm128,
            low,
            register(vector, Width::Xmm),
        ));
        let sizes = kind.lane.bytes()..=kind.bytes();
        for bytes in [32, 16, 8, 4].into_iter().filter(|bytes| sizes.contains(bytes)) {
            let (skip, lanes) = (assembler.label(), (bytes / kind.lane.bytes()) as i32);
            assembler.put(Encoded::with2(Code::Test_rm8_imm8, register(count, Width::Byte), lanes));
            assembler.jump(Some(Condition::Equal), skip);
            let source = if bytes == 32 { whole } else { low };
            assembler.put(Encoded::with2(store_code(bytes), memory(pointer, 0), source));
            if bytes != *sizes.start() && bytes != *sizes.end() {
                assembler.put(match bytes {
                    16 => Encoded::with3(Code::VEX_Vextractf128_xmmm128_ymm_imm8, low, whole, 1),
                    _ => Encoded::with3(Code::VEX_Vmovhlps_xmm_xmm_xmm, low, low, low),
                });
                assembler.put(Encoded::with2(Code::Add_rm64_imm8, pointer, bytes as i32));
            }
            assembler.bind(skip);
        }
    }
}
