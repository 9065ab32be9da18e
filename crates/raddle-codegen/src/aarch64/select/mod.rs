//! Instruction selection.
//!
//! Scalar integers and masks live in general registers, and floats and vectors in vector registers.
//! The bits of a register beyond its value are arbitrary, so one instruction serves a whole vector and
//! half of one, and often both widths of integer. Constants are made at each use, unless an innermost
//! loop has a register to spare for them.

mod condition;
mod convert;
mod float;
mod integer;
mod lanes;
mod memory;
mod operands;
mod shuffle;

use super::frame::{CALL_CLOBBERS, PARAMETERS, REGISTERS};
use super::instruction::{Condition, Instruction};
use crate::native::folding::{self, is_test};
use crate::native::lowering::Lowering;
use crate::native::object::Symbol;
use crate::native::{Fold, Machine};
use memory::Sums;
use raddle_kernel::{Binary, Function, Op, Predicate, Target, Type, Unary, Value};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, VReg};

const GENERAL: RegClass = RegClass::Int;
const VECTOR: RegClass = RegClass::Float;

/// The instruction set, and what selection remembers of the function.
#[derive(Default)]
pub struct Neon {
    sums: Sums,
}

type Selector<'a> = Lowering<'a, Neon>;

impl Machine for Neon {
    type Instruction = Instruction;
    type Condition = Condition;

    const VECTOR_REGISTERS: i32 = Target::NEON.vector_registers as i32;
    const PARAMETERS: [PReg; 4] = PARAMETERS;
    const CALL_CLOBBERS: PRegSet = CALL_CLOBBERS;

    fn registers() -> &'static MachineEnv {
        &REGISTERS
    }

    fn class(kind: Type) -> RegClass {
        if kind.lanes > 1 || kind.lane.is_float() { VECTOR } else { GENERAL }
    }

    fn slot_words(&self, class: RegClass) -> usize {
        if class == VECTOR { 2 } else { 1 }
    }

    fn fold(function: &Function, value: Value, user: &Op) -> Fold {
        let kind = function[value].kind;
        match (&function[value].op, user) {
            (&Op::Compare(predicate, ..), _) if is_test(function, value, user) => match predicate {
                _ if kind.lanes == 1 => Fold::Always,
                // These are made by inverting another comparison, which a select gets for free.
                Predicate::NotEqual | Predicate::Unordered => Fold::Once,
                _ => Fold::Never,
            },
            // One factor of a product can be a lane of any register.
            (Op::Splat(_), &Op::MultiplyAdd(x, y, z)) if value != z && x != y => Fold::Always,
            (Op::Extract(..), Op::Splat(_)) => Fold::Always,
            (Op::Extract(..), Op::Insert(..)) => Fold::Once,
            _ => folding::common(function, value, user),
        }
    }

    fn loads_constant(function: &Function, constant: Value, user: &Op) -> bool {
        Neon::class(function[constant].kind) == VECTOR && !folding::is_shift_count(constant, user)
    }

    fn pass(selector: &mut Selector, position: u32, argument: Value) {
        let argument = selector.register(argument);
        selector.push(Instruction::Pass(position), &[argument]);
    }

    fn select(selector: &mut Selector, value: Value) -> Option<VReg> {
        match selector.function[value].op {
            // Arm cores find streams of stores by themselves, so these are plain and need no fence.
            Op::Store { place, value, streaming: _ } => selector.store(place, value),
            Op::Fence => {}
            Op::Prefetch(address) => selector.prefetch(address),
            _ => return Some(selector.evaluate(value)),
        }
        None
    }

    fn in_register(selector: &mut Selector, value: Value) -> VReg {
        selector.register(value)
    }

    fn test(selector: &mut Selector, mask: Value) -> Condition {
        selector.test(mask)
    }

    fn opposite(condition: Condition) -> Condition {
        condition.opposite()
    }

    fn test_below(selector: &mut Selector, index: VReg, end: Value) -> Condition {
        selector.compare_with(index, end);
        Condition::Less
    }

    fn advance(selector: &mut Selector, index: VReg, step: i32) -> VReg {
        selector.plus(index, step.into())
    }
}

impl Selector<'_> {
    /// Computes the value of an instruction, here.
    fn evaluate(&mut self, value: Value) -> VReg {
        use Binary::{And, AndNot, Or, Xor};
        let kind = self.kind(value);
        match self.function[value].op {
            Op::Constant(bits) => self.constant(kind, bits),
            Op::LaneNumbers if kind.lane.bytes() == 4 => self.pooled_lanes([0, 1, 2, 3]),
            Op::LaneNumbers => self.pooled([0, 1]),
            Op::Argument(position) => self.argument(position),
            Op::Context => self.context,
            Op::Table(words) => {
                let table = Symbol::Constant(self.pool.insert(words));
                self.define(Instruction::Address(table), GENERAL, &[])
            }
            Op::Load { place, .. } => self.load(place, kind),
            Op::Unary(Unary::TrailingZeros, x) => self.trailing_zeros(x),
            Op::Unary(op, x) => self.float_unary(op, x),
            Op::Binary(op, x, y) if Neon::class(kind) == GENERAL => self.scalar_binary(op, x, y),
            Op::Binary(op @ (And | Or | Xor | AndNot), x, y) => self.vector_bitwise(op, x, y),
            Op::Binary(op, x, y) if kind.lane.is_float() => self.float_binary(op, x, y),
            Op::Binary(op, x, y) => self.vector_binary(op, x, y),
            Op::MultiplyAdd(x, y, z) => self.multiply_add(x, y, z),
            Op::Compare(predicate, x, y) => self.comparison(predicate, x, y),
            Op::Select(mask, x, y) => self.select(mask, x, y),
            Op::Convert(conversion, x) => self.convert(conversion, x, kind),
            Op::Splat(x) => self.splat(x),
            Op::Extract(x, lane) => self.extract(x, lane),
            Op::Insert(x, scalar, lane) => self.insert(x, scalar, lane),
            Op::Shuffle(x, y, ref picks) => self.shuffle(x, y, picks),
            Op::MaskBits(mask) => self.mask_bits(mask),
            ref op => unreachable!("{op:?} computes no value with NEON"),
        }
    }
}
