//! Appending instructions, and getting values into the forms that they take.

use super::{Selector, X86};
use crate::native::graph::Node;
use crate::native::object::repeated;
use crate::x86::evex::{VEX_REGISTERS, broadcast_bytes, is_confined};
use crate::x86::instruction::{Argument, Instruction, Register, Width};
use crate::x86::opcodes::{binary, unary};
use iced_x86::{Code, EncodingKind, OpKind};
use raddle_kernel::{Lane, Memory, Op, Place, Value};
use regalloc2::{Operand, OperandConstraint, RegClass};
use smallvec::SmallVec;

/// `operand`, kept to the registers that VEX can name.
fn confined(operand: Operand) -> Operand {
    match operand.constraint() {
        OperandConstraint::Reg | OperandConstraint::Any if operand.class() == RegClass::Float => {
            let limit = OperandConstraint::Limit(VEX_REGISTERS);
            Operand::new(operand.vreg(), limit, operand.kind(), operand.pos())
        }
        _ => operand,
    }
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// Appends an instruction that also has operands in `fixed` registers.
    pub(super) fn emit_with(
        &mut self,
        code: Code,
        arguments: impl IntoIterator<Item = Argument>,
        fixed: &[Operand],
    ) {
        let mut all = [Argument::Absent; 4];
        let is_confined = AVX512 && is_confined(code);
        for (slot, argument) in all.iter_mut().zip(arguments) {
            *slot = match argument {
                Argument::Repeated(word) => self.pool_for(code, word),
                _ => argument,
            };
            argument.for_each_operand(|operand| {
                self.graph.operand(if is_confined { confined(operand) } else { operand });
            });
        }
        fixed.iter().for_each(|&operand| self.graph.operand(operand));
        self.graph.push(Node::Machine(Instruction::Plain(code, all)));
    }

    /// Memory in which `code` finds `word` throughout. A broadcast takes an eighth of the cache.
    fn pool_for(&mut self, code: Code, word: u64) -> Argument {
        if code.encoding() != EncodingKind::EVEX {
            return Argument::Constant(self.pool.insert(&[word; 4]));
        }
        match (broadcast_bytes(code), word == repeated(Lane::I32, word)) {
            (8, _) | (4, true) => Argument::BroadcastConstant(self.pool.insert(&[word])),
            _ => Argument::Constant(self.pool.insert(&[word; 8])),
        }
    }

    /// Notes that the function has a register of this width.
    pub(super) fn note(&mut self, width: Width) {
        self.graph.machine.widest = self.graph.machine.widest.max(width);
    }

    pub(super) fn emit<const N: usize>(&mut self, code: Code, arguments: [Argument; N]) {
        self.emit_with(code, arguments, &[]);
    }

    pub(super) fn fresh(&mut self, width: Width) -> Register {
        self.note(width);
        Register { name: self.temporary(width.class()), width }
    }

    /// Appends an instruction whose first operand is a new register.
    pub(super) fn compute<const N: usize>(
        &mut self,
        code: Code,
        width: Width,
        sources: [Argument; N],
    ) -> Register {
        let result = self.fresh(width);
        self.emit_with(code, [Argument::Write(result)].into_iter().chain(sources), &[]);
        result
    }

    /// Appends a vector instruction with two sources, whose result is as wide as the first.
    pub(super) fn combine(&mut self, code: Code, x: Register, y: Argument) -> Register {
        self.compute(code, x.width, [x.read(), y])
    }

    /// Appends an instruction that overwrites its first operand. The allocator copies `from` if it
    /// is still needed.
    pub(super) fn update<const N: usize>(
        &mut self,
        code: Code,
        from: Register,
        sources: [Argument; N],
    ) -> Register {
        let to = self.successor(from.name);
        self.emit_with(code, [Argument::Update { from, to }].into_iter().chain(sources), &[]);
        Register { name: to, ..from }
    }

    /// A constant that fits in an instruction.
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.signed(value)?.try_into().ok()
    }

    /// Memory with `bits` in every lane. Scalars share it with vectors, and so can be operands of
    /// the bitwise instructions, which read a whole register's worth.
    pub(super) fn pooled(&self, lane: Lane, bits: u64) -> Argument {
        Argument::Repeated(repeated(lane, bits))
    }

    /// Memory with these 32-bit lanes.
    pub(super) fn pooled_lanes(&mut self, width: Width, lane: impl Fn(usize) -> u32) -> Argument {
        let word = |i| u64::from(lane(2 * i)) | u64::from(lane(2 * i + 1)) << 32;
        let words: SmallVec<u64, 8> = (0..width.bytes() / 8).map(word).collect();
        Argument::Constant(self.pool.insert(&words))
    }

    /// The address of read-only words.
    pub(super) fn table(&mut self, words: &[u64]) -> Register {
        let table = Argument::Constant(self.pool.insert(words));
        self.compute(Code::Lea_r64_m, Width::Qword, [table])
    }

    /// A register with `bits` in every lane. This may change the flags.
    pub(super) fn constant(&mut self, lane: Lane, bits: u64, width: Width) -> Register {
        let again = [Argument::Again; 2];
        if width == Width::Mask {
            let code = if bits == 0 { Code::VEX_Kxorw_kr_kr_kr } else { Code::VEX_Kxnorw_kr_kr_kr };
            return self.compute(code, width, again);
        }
        if width.is_vector() {
            self.note(width);
            return match repeated(lane, bits) {
                0 => self.compute(binary!(Width::Xmm, Vxorps), Width::Xmm, again).at(width),
                word if width == Width::Zmm => {
                    let word = Argument::Constant(self.pool.insert(&[word]));
                    self.compute(Code::EVEX_Vbroadcastsd_zmm_k1z_xmmm64, width, [word])
                }
                u64::MAX if !AVX512 => self.compute(binary!(width, Vpcmpeqd), width, again),
                _ => {
                    let memory = self.pooled(lane, bits);
                    self.compute(unary!(width, Vmovaps), width, [memory])
                }
            };
        }
        let (code, written, source) = match (u32::try_from(bits), i32::try_from(bits as i64)) {
            (Ok(0), _) => (Code::Xor_r32_rm32, Width::Dword, Argument::Again),
            (Ok(low), _) => {
                (Code::Mov_r32_imm32, Width::Dword, Argument::dword(Width::Dword, low as i32))
            }
            (_, Ok(low)) => {
                (Code::Mov_rm64_imm32, Width::Qword, Argument::dword(Width::Qword, low))
            }
            _ => {
                let source = Argument::Immediate(OpKind::Immediate64, bits as i64);
                (Code::Mov_r64_imm64, Width::Qword, source)
            }
        };
        self.compute(code, written, [source]).at(width)
    }

    /// Whether `value` is a deferred load of all its lanes, as they are in a register.
    pub(super) fn is_plain_load(&self, value: Value) -> bool {
        matches!(
            self.deferred(value),
            Some(
                Op::Argument(_)
                    | Op::Load { place: Place { memory: Memory::Lane, count: None, .. }, .. }
            )
        )
    }

    /// The load that `value` spreads across the lanes, if its user is to do both.
    fn broadcast_load(&self, value: Value) -> Option<Value> {
        match *self.deferred(value)? {
            Op::Splat(scalar) => self.is_plain_load(scalar).then_some(scalar),
            _ => None,
        }
    }

    /// Whether `value` can be a memory operand.
    pub(super) fn is_in_memory(&self, value: Value) -> bool {
        let is_constant = matches!(self.function[value].op, Op::Constant(_) | Op::LaneNumbers);
        is_constant && self.computed(value).is_none()
            || self.is_plain_load(value)
            || self.broadcast_load(value).is_some()
    }

    /// `value` in the register that its type belongs in.
    pub(super) fn register(&mut self, value: Value) -> Register {
        self.register_at(value, X86::<AVX512>::home(self.kind(value)))
    }

    /// `value` in a vector register.
    pub(super) fn vector(&mut self, value: Value) -> Register {
        self.register_at(value, Width::vector(self.kind(value)))
    }

    /// `value` in a register of the class of `width`.
    pub(super) fn register_at(&mut self, value: Value, width: Width) -> Register {
        let kind = self.kind(value);
        let name = match (self.computed(value), &self.function[value].op) {
            (Some(name), _) => name,
            (_, &Op::Constant(bits)) => return self.constant(kind.lane, bits, width),
            (_, Op::LaneNumbers) => {
                let numbers = self.operand(value);
                return self.compute(unary!(width, Vmovaps), width, [numbers]);
            }
            _ if self.is_plain_load(value) => return self.load(value, width),
            _ => self.evaluate(value).name,
        };
        let general = Width::general(kind);
        match (name.class(), width.is_vector()) {
            (RegClass::Int, true) => {
                let code = general.pick(Code::VEX_Vmovd_xmm_rm32, Code::VEX_Vmovq_xmm_rm64);
                self.compute(code, Width::Xmm, [Register { name, width: general }.either()])
            }
            (RegClass::Float, false) => {
                let code = general.pick(Code::VEX_Vmovd_rm32_xmm, Code::VEX_Vmovq_rm64_xmm);
                self.compute(code, general, [Register { name, width: Width::Xmm }.read()]).at(width)
            }
            _ => Register { name, width },
        }
    }

    /// `value` as a register or memory, for an instruction that reads no more than its bytes.
    pub(super) fn operand(&mut self, value: Value) -> Argument {
        self.operand_at(value, Width::of(self.kind(value)))
    }

    /// As [`Selector::operand`], in a register of the class of `width` if not in memory.
    pub(super) fn operand_at(&mut self, value: Value, width: Width) -> Argument {
        let lane = self.kind(value).lane;
        self.note(width);
        match self.function[value].op {
            _ if self.computed(value).is_some() => self.register_at(value, width).either(),
            Op::Constant(0) if width.is_vector() => self.constant(lane, 0, width).read(),
            Op::Constant(bits) => self.pooled(lane, bits),
            Op::LaneNumbers if lane.bytes() == 4 => self.pooled_lanes(width, |i| i as u32),
            Op::LaneNumbers => {
                self.pooled_lanes(width, |i| if i % 2 == 0 { i as u32 / 2 } else { 0 })
            }
            _ if self.is_plain_load(value) => Argument::Memory(self.source(value)),
            _ => match self.broadcast_load(value) {
                Some(load) => Argument::Broadcast(self.source(load)),
                None => self.register_at(value, width).either(),
            },
        }
    }

    /// `value` as a register or memory, for an instruction that reads a whole vector register.
    pub(super) fn whole_operand(&mut self, value: Value) -> Argument {
        let kind = self.kind(value);
        match kind.lanes == 1 && self.is_plain_load(value) {
            true => self.vector(value).read(),
            false => self.operand_at(value, Width::vector(kind)),
        }
    }

    /// How well `value` suits the operand that may be memory. Of two registers, the one that lives
    /// longer is the likelier to be spilled.
    pub(super) fn memory_rank(&self, value: Value) -> u64 {
        match self.computed(value) {
            Some(register) => self.lifetime(register).last_use.into(),
            None if self.is_plain_load(value) => u64::MAX - 1,
            None if self.is_in_memory(value) => u64::MAX,
            None => 0,
        }
    }

    /// The operands of a commutative operation, with the one that suits memory second.
    pub(super) fn commute(&self, x: Value, y: Value) -> (Value, Value) {
        if self.memory_rank(x) > self.memory_rank(y) { (y, x) } else { (x, y) }
    }

    /// A vector instruction on two values that it reads exactly.
    pub(super) fn apply(&mut self, code: Code, x: Value, y: Value) -> Register {
        let (x, y) = (self.register(x), self.operand(y));
        self.combine(code, x, y)
    }

    /// As [`Selector::apply`], where the order does not matter.
    pub(super) fn apply_commuted(&mut self, code: Code, x: Value, y: Value) -> Register {
        let (x, y) = self.commute(x, y);
        self.apply(code, x, y)
    }
}
