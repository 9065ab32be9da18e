//! Instruction selection.
//!
//! Scalar integers live in general registers, and floats and vectors in vector registers. A scalar
//! mask lives wherever it was made, and crosses over when a user needs it to. Constants are made at
//! each use, unless an innermost loop has a register to spare for them.
//!
//! AVX2 and AVX-512 share all of this but what is in [`avx512`], and the sequences that it replaces.

mod avx512;
mod condition;
mod convert;
mod float;
mod lanes;
mod memory;
mod operands;
mod scalar;
mod shuffle;
mod vector;

use super::frame::{AVX2_REGISTERS, AVX512_REGISTERS, PARAMETERS, call_clobbers};
use super::instruction::{Argument, Condition, Indexed, Instruction, Register, Width};
use crate::native::folding::{self, is_test};
use crate::native::lowering::Lowering;
use crate::native::usage::known;
use crate::native::{Fold, Machine};
use iced_x86::Code;
pub use memory::store_code;
use raddle_kernel::{Binary, Conversion, Function, Op, Predicate, Target, Type, Unary, Value};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, VReg};

/// The instruction set, and what selection has learnt of the function.
pub struct X86<const AVX512: bool> {
    /// The widest vector.
    pub widest: Width,
    /// The basic block, the vector and the number of the 128 bits last extracted, and those bits.
    part: Option<((usize, VReg, u8), Register)>,
    /// The basic block and the count of the last mask of first lanes, and that mask.
    first_lanes: Option<(usize, Value, Register)>,
}

impl<const AVX512: bool> Default for X86<AVX512> {
    fn default() -> Self {
        X86 { widest: Width::Xmm, part: None, first_lanes: None }
    }
}

impl<const AVX512: bool> X86<AVX512> {
    /// Where values of this type belong.
    fn home(kind: Type) -> Width {
        if AVX512 && kind.lanes > 1 && kind.lane.is_mask() { Width::Mask } else { Width::of(kind) }
    }
}

type Selector<'a, const AVX512: bool> = Lowering<'a, X86<AVX512>>;

impl<const AVX512: bool> Machine for X86<AVX512> {
    type Instruction = Instruction;
    type Condition = Condition;

    const VECTOR_REGISTERS: i32 =
        if AVX512 { Target::AVX512 } else { Target::AVX2 }.vector_registers as i32;
    const PARAMETERS: [PReg; 4] = PARAMETERS;
    const CALL_CLOBBERS: PRegSet = call_clobbers(AVX512);

    fn registers() -> &'static MachineEnv {
        if AVX512 { &AVX512_REGISTERS } else { &AVX2_REGISTERS }
    }

    fn class(kind: Type) -> RegClass {
        Self::home(kind).class()
    }

    fn slot_words(&self, class: RegClass) -> usize {
        match class {
            RegClass::Float => self.widest.bytes() / 8,
            _ => 1,
        }
    }

    fn fold(function: &Function, value: Value, user: &Op) -> Fold {
        use Binary::{Add, Divide, Multiply, Subtract};
        let kind = function[value].kind;
        let is_test = is_test(function, value, user);
        let is_float_arithmetic = kind.lane.is_float()
            && matches!(
                user,
                Op::MultiplyAdd(..) | Op::Binary(Add | Subtract | Multiply | Divide, ..)
            );
        match (&function[value].op, user) {
            (&Op::Compare(predicate, x, _), _) if is_test => {
                match (kind.lanes, function[x].kind.lane.is_float(), predicate) {
                    (1, false, _) => Fold::Always,
                    (1, true, _) => Fold::Once,
                    _ if AVX512 => Fold::Never,
                    // These are made by inverting another comparison, which a select gets for free.
                    (_, false, Predicate::NotEqual | Predicate::LessEqual) => Fold::Once,
                    _ => Fold::Never,
                }
            }
            (&Op::Convert(Conversion::Bits, mask), Op::Binary(Binary::And, ..))
                if Self::home(function[mask].kind) == Width::Mask =>
            {
                Fold::Always
            }
            // The instruction broadcasts as it loads. With more users, one load for all is better.
            (&Op::Splat(scalar), _)
                if kind.bytes() == 64
                    && is_float_arithmetic
                    && matches!(function[scalar].op, Op::Load { .. }) =>
            {
                Fold::Once
            }
            (Op::Extract(..) | Op::Convert(Conversion::ToHalf, _), Op::Store { .. }) => Fold::Once,
            _ => folding::common(function, value, user),
        }
    }

    fn loads_constant(function: &Function, constant: Value, user: &Op) -> bool {
        let is_immediate = match *user {
            Op::Store { .. } => function[constant].kind.lanes == 1,
            _ => folding::is_shift_count(constant, user),
        };
        let is_zero = known(function, constant) == Some(0);
        Self::home(function[constant].kind).is_vector() && !is_immediate && !is_zero
    }

    fn pass(selector: &mut Selector<AVX512>, position: u32, argument: Value) {
        selector.store_scalar(Argument::Outgoing(position), argument, Width::Qword);
    }

    fn select(selector: &mut Selector<AVX512>, value: Value) -> Option<VReg> {
        match &selector.function[value].op {
            &Op::Store { place, value, streaming } => selector.store(place, value, streaming),
            &Op::Prefetch(address) => {
                let address = selector.address(address);
                selector.emit(Code::Prefetcht0_m8, [Argument::Memory(address)]);
            }
            Op::Fence => selector.emit(Code::Sfence, []),
            Op::LaneNumbers => {}
            _ => return Some(selector.evaluate(value).name),
        }
        None
    }

    fn in_register(selector: &mut Selector<AVX512>, value: Value) -> VReg {
        selector.register(value).name
    }

    fn test(selector: &mut Selector<AVX512>, mask: Value) -> Condition {
        selector.test(mask)
    }

    fn opposite(condition: Condition) -> Condition {
        condition.opposite()
    }

    fn test_below(selector: &mut Selector<AVX512>, index: VReg, end: Value) -> Condition {
        selector.compare_with(Register { name: index, width: Width::Qword }, end);
        Condition::Less
    }

    fn advance(selector: &mut Selector<AVX512>, index: VReg, step: i32) -> VReg {
        selector.sum(Width::Qword, Indexed { base: index, index: None, offset: step }).name
    }
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// Computes the value of an instruction, here.
    fn evaluate(&mut self, value: Value) -> Register {
        if AVX512 && let Some(result) = self.evaluate_avx512(value) {
            return result;
        }
        let kind = self.kind(value);
        match self.function[value].op {
            Op::Argument(_) | Op::Load { .. } => self.load(value, Width::of(kind)),
            Op::Context => Register { name: self.context, width: Width::Qword },
            Op::Table(words) => self.table(words),
            Op::Unary(Unary::TrailingZeros, x) => self.trailing_zeros(x),
            Op::Unary(op, x) => self.float_unary(op, x),
            Op::Binary(op @ (Binary::And | Binary::Or | Binary::Xor | Binary::AndNot), x, y)
                if Width::of(kind).is_vector() || self.is_vector_mask(value) =>
            {
                self.vector_bitwise(op, x, y)
            }
            Op::Binary(op, x, y) if kind.lane.is_float() => self.float_binary(op, x, y),
            Op::Binary(op, x, y) if kind.lanes > 1 => self.vector_binary(op, x, y),
            Op::Binary(op, x, y) => self.scalar_binary(op, x, y),
            Op::MultiplyAdd(x, y, z) => self.multiply_add(x, y, z),
            Op::Compare(predicate, x, y) => self.comparison(predicate, x, y),
            Op::Select(mask, x, y) => self.select(mask, x, y),
            Op::Convert(conversion, x) => self.convert(conversion, x, kind),
            Op::Splat(x) => self.splat(x, kind),
            Op::Extract(x, lane) => self.extract(x, lane),
            Op::Insert(x, scalar, lane) => self.insert(x, scalar, lane),
            Op::Shuffle(x, y, ref picks) => self.shuffle(x, y, picks),
            Op::MaskBits(mask) => self.mask_bits(mask),
            ref op => unreachable!("{op:?} computes no value"),
        }
    }
}
