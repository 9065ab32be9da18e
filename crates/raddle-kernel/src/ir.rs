//! Functions, blocks and instructions.
//!
//! Registers hold only 32-bit and 64-bit lanes. Narrower integers, bools and 16-bit floats are
//! widened when they are loaded. A pointer is a scalar `I64`.

use crate::gpu::Gpu;
use smallvec::SmallVec;

/// What one lane holds. Integer lanes have no sign; the operations on them do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Lane {
    I32,
    I64,
    F32,
    F64,
    /// A truth value that comes from, or selects between, 32-bit lanes.
    Mask32,
    /// A truth value that comes from, or selects between, 64-bit lanes.
    Mask64,
}

impl Lane {
    /// The width of the lane.
    pub const fn bytes(self) -> usize {
        match self {
            Lane::I32 | Lane::F32 | Lane::Mask32 => 4,
            Lane::I64 | Lane::F64 | Lane::Mask64 => 8,
        }
    }

    /// Whether this is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// Whether this is `Mask32` or `Mask64`.
    pub const fn is_mask(self) -> bool {
        matches!(self, Lane::Mask32 | Lane::Mask64)
    }

    /// The mask of the same width.
    pub const fn mask(self) -> Lane {
        if self.bytes() == 4 { Lane::Mask32 } else { Lane::Mask64 }
    }

    /// The integer of the same width.
    pub const fn integer(self) -> Lane {
        if self.bytes() == 4 { Lane::I32 } else { Lane::I64 }
    }

    /// The lane with every bit set, which is how a true mask is written.
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes())
    }
}

/// A scalar (one lane), or a vector that fills a whole register of the [`Target`](crate::Target)
/// or, with 32-bit lanes, half of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Type {
    pub lane: Lane,
    pub lanes: u8,
}

impl Type {
    /// The type of pointers, counts and loop indices.
    pub const INDEX: Type = Type::scalar(Lane::I64);

    /// One lane.
    pub const fn scalar(lane: Lane) -> Type {
        Type { lane, lanes: 1 }
    }

    /// As many lanes, of another kind.
    pub const fn with(self, lane: Lane) -> Type {
        Type { lane, lanes: self.lanes }
    }

    /// The bytes of all lanes together.
    pub const fn bytes(self) -> usize {
        self.lane.bytes() * self.lanes as usize
    }

    /// Whether this is an integer that converts to floats and back. `I64` does as a scalar and in
    /// the eight lanes of AVX-512, but AVX2 has no such instruction.
    pub const fn converts_with_floats(self) -> bool {
        matches!((self.lane, self.lanes), (Lane::I32, _) | (Lane::I64, 1 | 8))
    }
}

/// An instruction, and the value that it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// A function's position in its [`Program`](crate::Program).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// Stands for [`Context::external`](crate::Context::external), which is called once and takes the
    /// position of an [`External`](crate::External) and the addresses of its operands and results, or a
    /// [`Service`](crate::Service) and its arguments.
    pub const EXTERNAL: FunctionId = FunctionId(u32::MAX);
}

/// An operation on one value, whose result has the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    /// Flips a float's sign bit.
    Negate,
    /// Clears a float's sign bit.
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// Halves go to the even neighbour.
    Round,
    /// Of a scalar integer; the width for 0.
    TrailingZeros,
}

/// An operation on two values of the result's type. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// On floats, or truncating on scalar signed integers, where it must not overflow and the
    /// divisor must not be 0.
    Divide,
    /// On scalar integers. The divisor must not be 0.
    DivideUnsigned,
    /// `if x < y { x } else { y }` on floats or signed integers, so a NaN on either side gives `y`.
    Lesser,
    /// `if x > y { x } else { y }` on floats or signed integers, so a NaN on either side gives `y`.
    Greater,
    /// On the bits of any type, as are `Or`, `Xor` and `AndNot`.
    And,
    Or,
    Xor,
    /// `x & !y`.
    AndNot,
    /// The count must be below the width, as for the other shifts.
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    /// On each byte or half of the lanes of an `I32` vector, read as this narrow type.
    Packed(Packed, Memory),
}

/// An operation on narrow integers, several to a lane. They wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Packed {
    Add,
    Subtract,
    /// Not on bytes.
    Multiply,
    Lesser,
    Greater,
}

/// A comparison of floats or integers, which gives the mask of their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Predicate {
    Equal,
    /// Holds if either float is NaN.
    NotEqual,
    /// Signed, on integers.
    Less,
    /// Signed, on integers.
    LessEqual,
    LessUnsigned,
    /// Either float is NaN.
    Unordered,
}

/// A change of lane type that keeps the number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// The same bits, between any lanes of one width. A mask reads as 0 or all ones; nothing is
    /// read as a mask.
    Bits,
    /// To the same kind of lane in the other width: rounds a float to nearest, sign-extends or
    /// wraps an integer, keeps a mask's truth.
    Resize,
    /// `I32` to `I64`, filling with zeros.
    ZeroExtend,
    /// A signed integer to the nearest float. See [`Type::converts_with_floats`].
    ToFloat,
    /// A float to a signed integer, truncating; the least integer if it is NaN or does not fit.
    /// See [`Type::converts_with_floats`].
    ToInteger,
    /// The `f16` in the low bits of an `I32` to `F32`. The high bits must be 0.
    FromHalf,
    /// `F32` to the nearest `f16`, in the low bits of an `I32` whose high bits are 0.
    ToHalf,
}

/// How each lane lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Memory {
    /// As wide as the lane, which is not a mask.
    Lane,
    /// Narrower than the lane, which is `I32`: a load extends and a store keeps the low bits.
    I8,
    U8,
    I16,
    U16,
}

impl Memory {
    /// The bytes of one `lane` in memory.
    pub const fn bytes(self, lane: Lane) -> usize {
        match self {
            Memory::Lane => lane.bytes(),
            Memory::I8 | Memory::U8 => 1,
            Memory::I16 | Memory::U16 => 2,
        }
    }
}

/// `base + index * scale + offset`, in bytes. It need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Address {
    pub base: Value,
    /// A scalar `I64`, and a scale of 1, 2, 4 or 8.
    pub index: Option<(Value, u8)>,
    pub offset: i32,
}

impl Address {
    /// `base + offset`.
    pub fn new(base: Value, offset: i32) -> Address {
        Address { base, index: None, offset }
    }

    /// The cell `further` beyond the one with this `number`, in an array at `base` whose cells have so many `bytes`.
    pub fn cell(base: Value, bytes: usize, number: Value, further: i64) -> Address {
        Address { base, index: Some((number, bytes as u8)), offset: further as i32 * bytes as i32 }
    }
}

/// Consecutive lanes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Place {
    pub address: Address,
    pub memory: Memory,
    /// For a vector only: a scalar `I64` from 1 to the number of lanes. Only that many lanes touch
    /// memory; the others load as 0. Narrow memory needs a target with masks.
    pub count: Option<Value>,
}

impl From<Address> for Place {
    fn from(address: Address) -> Place {
        Place { address, memory: Memory::Lane, count: None }
    }
}

/// Lanes that each lie at their own place in an array of such lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// The address of element 0.
    pub base: Value,
    /// An `I64` vector.
    pub indices: Value,
    /// As [`Place::count`].
    pub count: Option<Value>,
    /// As for [`Op::Load`].
    pub invariant: bool,
}

/// A list of values.
pub type Values = SmallVec<Value, 4>;

/// Instructions that run in order. They see the values of enclosing blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    /// Set by the instruction that owns the block; each is an [`Op::Parameter`].
    pub parameters: Values,
    /// Every instruction but constants and parameters, which belong to no block.
    pub instructions: Vec<Value>,
    /// Handed to the instruction that owns the block.
    pub results: Values,
}

/// Runs `body` for `start, start + step, ...` while below `end`, perhaps never.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct For {
    pub start: Value,
    pub end: Value,
    /// Positive.
    pub step: i32,
    pub initial: Values,
    /// Takes the index and then the carried values, and gives the next carried values.
    pub body: Block,
    /// The last carried values; each is an [`Op::Parameter`].
    pub outputs: Values,
}

/// Runs `body` once, and again while it asks to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Repeat {
    pub initial: Values,
    /// Takes the carried values, and gives the next ones followed by a scalar mask: go on.
    pub body: Block,
    /// The last carried values; each is an [`Op::Parameter`].
    pub outputs: Values,
}

/// Runs one of two blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct If {
    /// A scalar mask.
    pub condition: Value,
    /// Whether `then` is so seldom run that it should stay out of the way of the hot path.
    pub rare: bool,
    pub then: Block,
    pub otherwise: Block,
    /// The results of the block that ran; each is an [`Op::Parameter`].
    pub outputs: Values,
}

/// Runs another function with these scalar `I64` arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Call {
    pub function: FunctionId,
    pub arguments: Vec<Value>,
    /// `None` calls it once with the caller's context. A count hands it to
    /// [`Context::parallel`](crate::Context::parallel), which runs it that many times.
    pub tasks: Option<Value>,
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// The same bits, zero-extended, in every lane. A back end makes it where it is used.
    Constant(u64),
    /// A value that a block or a control instruction defines.
    Parameter,
    /// The integer vector 0, 1, 2, ...
    LaneNumbers,
    /// One of the function's scalar `I64` arguments.
    Argument(u32),
    /// The address of the thread's [`Context`](crate::Context).
    Context,
    /// The address of read-only words.
    Table(&'static [u64]),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// `first * second + third` on floats, rounded once.
    MultiplyAdd(Value, Value, Value),
    Compare(Predicate, Value, Value),
    /// Lane by lane, `if first { second } else { third }`. The mask has the others' width.
    Select(Value, Value, Value),
    Convert(Conversion, Value),
    /// A scalar in every lane.
    Splat(Value),
    /// One lane of a vector that is not a mask.
    Extract(Value, u8),
    /// A vector that is not a mask, with one lane replaced by a scalar.
    Insert(Value, Value, u8),
    /// Lane `i` is lane `picks[i]` of the two vectors laid end to end. Not for masks.
    Shuffle(Value, Value, Box<[u8]>),
    /// A scalar `I64` whose bit `i` is lane `i` of a mask.
    MaskBits(Value),
    /// A load that is `invariant` reads memory that the function never writes, at an address that
    /// is valid wherever its operands are defined, so it can be shared and moved out of loops.
    Load {
        place: Place,
        invariant: bool,
    },
    /// Only on a target with masks.
    Gather(Gather),
    /// A `streaming` store is of a whole, aligned vector, and may bypass the caches until the next
    /// [`Op::Fence`].
    Store {
        place: Place,
        value: Value,
        streaming: bool,
    },
    /// Hints that the address, which need not be valid, will be read soon.
    Prefetch(Address),
    /// Orders streaming stores before whatever follows.
    Fence,
    For(Box<For>),
    Repeat(Box<Repeat>),
    If(Box<If>),
    Call(Box<Call>),
    /// Leaves the function if a scalar mask is true.
    ReturnIf(Value),
    /// Only in the kernels of a GPU.
    Gpu(Box<Gpu>),
}

/// An operation and the type of its value; [`Type::INDEX`] where it gives none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Instruction {
    pub op: Op,
    pub kind: Type,
}

/// A function. In machine code it is an [`Entry`](crate::Entry).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// Indexed by [`Value`]. Entries that no block reaches are dead.
    pub instructions: Vec<Instruction>,
    /// Has no parameters and no results.
    pub body: Block,
}

impl std::ops::Index<Value> for Function {
    type Output = Instruction;

    fn index(&self, value: Value) -> &Instruction {
        &self.instructions[value.0 as usize]
    }
}

impl Op {
    /// Visits the operands, leaving out what the instruction's blocks use and give.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let mut visit_all = |values: &[Value]| values.iter().copied().for_each(&mut visit);
        let mut visit_address = |address: &Address, more: [Option<Value>; 2]| {
            let all = [Some(address.base), address.index.map(|index| index.0), more[0], more[1]];
            all.iter().for_each(|value| visit_all(value.as_slice()));
        };
        match self {
            Op::Constant(_) | Op::Parameter | Op::LaneNumbers | Op::Argument(_) => {}
            Op::Context | Op::Table(_) | Op::Fence => {}
            Op::Load { place, .. } => visit_address(&place.address, [place.count, None]),
            Op::Store { place, value, .. } => {
                visit_address(&place.address, [place.count, Some(*value)]);
            }
            Op::Gather(gather) => {
                visit_all(&[gather.base, gather.indices]);
                visit_all(gather.count.as_slice());
            }
            Op::Prefetch(address) => visit_address(address, [None, None]),
            Op::Unary(_, x) | Op::Convert(_, x) | Op::Splat(x) | Op::Extract(x, _) => visit(*x),
            Op::MaskBits(x) | Op::ReturnIf(x) => visit(*x),
            Op::Binary(_, x, y) | Op::Compare(_, x, y) => visit_all(&[*x, *y]),
            Op::Insert(x, y, _) | Op::Shuffle(x, y, _) => visit_all(&[*x, *y]),
            Op::MultiplyAdd(x, y, z) | Op::Select(x, y, z) => visit_all(&[*x, *y, *z]),
            Op::For(each) => {
                visit_all(&[each.start, each.end]);
                visit_all(&each.initial);
            }
            Op::Repeat(repeat) => visit_all(&repeat.initial),
            Op::If(branch) => visit(branch.condition),
            Op::Gpu(op) => match &**op {
                Gpu::Exchange(x, _) => visit(*x),
                Gpu::Atomic(_, address, x) => visit_address(address, [Some(*x), None]),
                Gpu::Fail(operands) => visit_all(operands),
                Gpu::Thread | Gpu::Block | Gpu::Shared | Gpu::Barrier(_) | Gpu::Attempt(_) => {}
            },
            Op::Call(call) => {
                visit_all(&call.arguments);
                visit_all(call.tasks.as_slice());
            }
        }
    }

    /// The blocks that the instruction owns.
    pub fn blocks(&self) -> SmallVec<&Block, 2> {
        match self {
            Op::For(each) => [&each.body].into(),
            Op::Repeat(repeat) => [&repeat.body].into(),
            Op::If(branch) => [&branch.then, &branch.otherwise].into(),
            Op::Gpu(op) => match &**op {
                Gpu::Attempt(block) => [block].into(),
                _ => SmallVec::new(),
            },
            _ => SmallVec::new(),
        }
    }

    /// The values that a loop or a branch defines.
    pub fn outputs(&self) -> &[Value] {
        match self {
            Op::For(each) => &each.outputs,
            Op::Repeat(repeat) => &repeat.outputs,
            Op::If(branch) => &branch.outputs,
            _ => &[],
        }
    }

    /// Whether the instruction must run even if its value is not used.
    pub fn has_effect(&self) -> bool {
        use Op::*;
        matches!(self, Store { .. } | Prefetch(_) | Fence | Call(_) | ReturnIf(_))
            || matches!(self, For(_) | Repeat(_) | If(_))
            || matches!(self, Op::Gpu(op) if op.has_effect())
    }
}
