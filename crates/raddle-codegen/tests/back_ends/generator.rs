//! Random programs over every operation, type and form of operand.
//!
//! A program is a run of independent cases, each a function with its own part of the output. Cases
//! read the input, read and write a work area, and log the values that they compute.

use crate::harness;
use fastrand::Rng;
use raddle_kernel::*;

pub const INPUT_BYTES: usize = 1024;
const WORK_BYTES: usize = 640;
/// The output of one case: its work area, then its log.
pub const CASE_BYTES: usize = 32 << 10;
/// Each entry of a log has room for the widest vector.
pub const SLOT_BYTES: usize = 64;

const LANES: [Lane; 6] = [Lane::I32, Lane::I64, Lane::F32, Lane::F64, Lane::Mask32, Lane::Mask64];
const NARROW: [Memory; 4] = [Memory::I8, Memory::U8, Memory::I16, Memory::U16];
static TABLE: [u64; 12] =
    [3, 1 << 63, 0x3ff8 << 48, 0x4049_0fdb_3f80_0000, !0, 77, 1 << 31, 9, 0, 1 << 52, 5, !7];

/// The bits of a lane, with edge cases common.
fn bits(random: &mut Rng, lane: Lane) -> u64 {
    let floats = [0.0, -0.0, 1.0, -2.5, 0.5, 3.5, 65520.0, 6e-8, 1e-40, 2147483648.0, -1e19];
    let float = match random.u8(..8) {
        0 => random.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap(),
        1 | 2 => random.choice(floats).unwrap(),
        _ => (random.f64() - 0.5) * 100.0,
    };
    let integers = [0, -1, 1, 3, 5, 9, 127, 128, -128, -129, 1 << 31, -1 << 31, 1 << 32, i64::MIN];
    let bits = match lane {
        Lane::F32 => (float as f32).to_bits().into(),
        Lane::F64 => float.to_bits(),
        Lane::Mask32 | Lane::Mask64 => u64::from(random.bool()).wrapping_neg(),
        _ if random.bool() => random.choice(integers).unwrap() as u64,
        _ => (random.i64(..) >> random.u32(..64)) as u64,
    };
    bits & lane.ones()
}

/// Runs of lanes of each type.
pub fn input(random: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < INPUT_BYTES {
        let lane = LANES[random.usize(..4)];
        for _ in 0..64 / lane.bytes() {
            bytes.extend(&bits(random, lane).to_le_bytes()[..lane.bytes()]);
        }
    }
    bytes
}

/// A program whose functions are a helper, the cases and the entry.
pub fn program(random: &mut Rng, target: Target, cases: usize) -> Program {
    let mut functions = vec![helper(target)];
    let mut entry = Builder::default();
    for case in 0..cases {
        functions.push(Generator::case(random.fork(), target));
        let (input, output) = (entry.argument(0), entry.argument(1));
        let output = entry.binary_with(Binary::Add, output, (case * CASE_BYTES) as i64);
        entry.call(FunctionId(case as u32 + 1), vec![input, output], None);
    }
    functions.push(entry.finish());
    harness::program(functions, target, INPUT_BYTES, cases * CASE_BYTES)
}

/// Writes a vector made from its second and third arguments, in the slot of its task.
fn helper(target: Target) -> Function {
    let mut builder = Builder::default();
    let [base, x, y] = [0, 1, 2].map(|position| builder.argument(position));
    let task = builder.context_field(std::mem::offset_of!(Context, task));
    let task = builder.load(Type::INDEX, task);
    let vector = builder.pack(&[x, y, task, x].repeat(2)[..target.vector_bytes / 8]);
    let index = builder.binary_with(Binary::ShiftLeft, task, 3);
    builder.store(Address { base, index: Some((index, 8)), offset: 0 }, vector);
    builder.finish()
}

struct Generator {
    random: Rng,
    target: Target,
    /// The values in scope.
    scope: Vec<Value>,
    logged: usize,
    /// The types of this case, which are few so that its values meet.
    kinds: Vec<Type>,
    nesting: u32,
}

impl Generator {
    fn case(random: Rng, target: Target) -> Function {
        let (scope, kinds) = (Vec::new(), Vec::new());
        let mut this = Generator { random, target, scope, logged: WORK_BYTES, kinds, nesting: 0 };
        for _ in 0..this.random.usize(1..5) {
            let lane = this.pick(&LANES);
            let kind = this.any_width(lane);
            this.kinds.push(kind);
        }
        let mut builder = Builder::default();
        let statements = this.pick(&[2, 8, 20, 40]);
        this.block(&mut builder, statements, &[], &[]);
        builder.finish()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.random.u32(..one_in) == 0
    }

    fn vector(&mut self, lane: Lane) -> Type {
        let lane_bytes = self.pick(&[lane.bytes(), 8]);
        Type { lane, lanes: (self.target.vector_bytes / lane_bytes) as u8 }
    }

    fn any_width(&mut self, lane: Lane) -> Type {
        if self.chance(3) { Type::scalar(lane) } else { self.vector(lane) }
    }

    fn kind(&mut self) -> Type {
        self.kinds[self.random.usize(..self.kinds.len())]
    }

    /// Statements, then results of these types. Logging last keeps many values alive at once.
    fn block(&mut self, b: &mut Builder, count: u32, given: &[Value], results: &[Type]) -> Values {
        let outer = self.scope.len();
        self.scope.extend(given);
        self.nesting += 1;
        (0..count).for_each(|_| self.statement(b));
        let results = results.iter().map(|&kind| self.value(b, kind, 2)).collect();
        self.nesting -= 1;
        for value in self.scope.split_off(outer) {
            if !self.chance(4) {
                self.log(b, value);
            }
        }
        results
    }

    fn log(&mut self, b: &mut Builder, mut value: Value) {
        let lane = b.kind(value).lane;
        if lane.is_mask() {
            value = b.convert(Conversion::Bits, value, lane.integer());
        }
        let (value, output) = (settled(b, value), b.argument(1));
        let place = Address::new(output, self.logged as i32).into();
        let streaming = b.kind(value).lanes > 1 && self.chance(50);
        b.effect(Op::Store { place, value, streaming });
        if streaming {
            b.effect(Op::Fence);
        }
        let next = self.logged + SLOT_BYTES;
        self.logged = if next == CASE_BYTES { WORK_BYTES } else { next };
    }

    fn statement(&mut self, b: &mut Builder) {
        let kind = self.kind();
        match self.random.u32(..40) {
            0..6 if self.nesting < 4 => {
                let outputs = self.control(b);
                self.scope.extend(outputs);
            }
            6..11 if !kind.lane.is_mask() => {
                let value = self.value(b, kind, 2);
                let (value, place) = (settled(b, value), self.place(b, kind, false, 1));
                b.store(place, value);
            }
            11 => {
                let mut arguments = vec![b.argument(1)];
                arguments.extend([(); 2].map(|()| self.value(b, Type::INDEX, 1)));
                let tasks = self.random.bool().then(|| self.bounded(b, Type::INDEX, 3, 1));
                b.call(FunctionId(0), arguments, tasks);
            }
            12 if self.chance(3) => {
                let x = self.bounded(b, Type::INDEX, 15, 1);
                let y = b.index(11);
                let is_equal = b.compare(Predicate::Equal, x, y);
                b.effect(Op::ReturnIf(is_equal));
            }
            13 => {
                let place = self.place(b, Type::INDEX, true, 1);
                b.effect(Op::Prefetch(place.address));
            }
            _ => {
                let value = self.operation(b, kind, 2);
                self.scope.push(value);
            }
        }
    }

    fn control(&mut self, b: &mut Builder) -> Values {
        let most = self.pick(&[1, 4, 4, self.target.vector_registers as u32 + 4]);
        let kinds: Vec<Type> = (0..self.random.u32(..=most)).map(|_| self.kind()).collect();
        let count = self.random.u32(..6);
        if self.chance(3) {
            let (condition, rare) = (self.condition(b), self.random.bool());
            let this = std::cell::RefCell::new(self);
            let arm = |b: &mut Builder| this.borrow_mut().block(b, count, &[], &kinds);
            return b.branch(condition, rare, arm, arm);
        }
        let mut initial: Vec<Value> = kinds.iter().map(|&kind| self.value(b, kind, 1)).collect();
        if self.chance(3) {
            initial.push(self.bounded(b, Type::INDEX, 3, 1));
            return b.repeat(&initial, |b, carried| {
                let mut next = self.block(b, count, carried, &kinds);
                next.push(b.binary_with(Binary::Add, carried[kinds.len()], -1));
                let zero = b.index(0);
                let again = b.compare(Predicate::Less, zero, next[kinds.len()]);
                (next, again)
            });
        }
        let [start, end] = [1, 3].map(|most| self.bounded(b, Type::INDEX, most, 1));
        let (step, origin) = (self.pick(&[1, 1, 2, 200]), self.pick(&[0, 0, -2, 1 << 40]));
        let [start, end] = [start, end].map(|bound| {
            let scaled = b.binary_with(Binary::Multiply, bound, if step > 2 { 199 } else { 1 });
            b.binary_with(Binary::Add, scaled, origin)
        });
        b.for_loop((start, end, step), &initial, |b, index, carried| {
            self.block(b, count, &[carried, &[index]].concat(), &kinds)
        })
    }

    fn condition(&mut self, b: &mut Builder) -> Value {
        let kind = self.kind();
        let mask = self.value(b, kind.with(kind.lane.mask()), 3);
        b.any(mask)
    }

    /// An integer with no bits beyond `mask`.
    fn bounded(&mut self, b: &mut Builder, kind: Type, mask: i64, depth: u32) -> Value {
        let value = match self.chance(3) {
            true => b.integer(kind, self.random.i64(..)),
            false => self.value(b, kind, depth),
        };
        b.binary_with(Binary::And, value, mask)
    }

    /// Sometimes, a number of lanes.
    fn count(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Option<Value> {
        self.chance(3).then(|| {
            let below = self.bounded(b, Type::INDEX, i64::from(kind.lanes) - 1, depth.min(1));
            b.binary_with(Binary::Add, below, 1)
        })
    }

    /// From the end of the input or from the work area. Idle lanes point where a read would fault.
    fn gather(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        let (wide, is_input) = (kind.with(Lane::I64), self.random.bool());
        let (indices, count) = (self.bounded(b, wide, 15, depth), self.count(b, kind, depth));
        let mut indices = b.binary_with(Binary::Subtract, indices, 16);
        if let Some(count) = count {
            let (numbers, count) = (b.pure(Op::LaneNumbers, wide), b.splat(count, kind.lanes));
            let (is_active, beyond) =
                (b.compare(Predicate::Less, numbers, count), b.integer(wide, 0));
            indices = b.select(is_active, indices, beyond);
        }
        let (start, end) =
            (b.argument(usize::from(!is_input)), if is_input { INPUT_BYTES } else { 128 });
        let base = b.binary_with(Binary::Add, start, end as i64);
        b.gather(kind.lane, Gather { base, indices, count, invariant: is_input })
    }

    /// A place in the input or in the work area.
    fn place(&mut self, b: &mut Builder, kind: Type, is_input: bool, depth: u32) -> Place {
        let is_narrow = kind.lane == Lane::I32 && self.chance(3);
        let memory = if is_narrow { self.pick(&NARROW) } else { Memory::Lane };
        let may_count = kind.lanes > 1 && (!is_narrow || self.target.has_masks);
        let count = if may_count { self.count(b, kind, depth) } else { None };
        let lane_bytes = memory.bytes(kind.lane) as i64;
        let base = b.argument(usize::from(!is_input));
        let address = match self.random.u8(..4) {
            // Against the end of the input, so that one byte too many faults.
            0 if is_input => {
                let lanes = count.unwrap_or_else(|| b.index(kind.lanes.into()));
                let back = b.binary_with(Binary::Multiply, lanes, -lane_bytes);
                Address { base, index: Some((back, 1)), offset: INPUT_BYTES as i32 }
            }
            1 if depth > 0 => {
                let index = self.bounded(b, Type::INDEX, 3, depth - 1);
                let index = b.binary_with(Binary::ShiftLeft, index, self.random.i64(0..=3));
                let index = b.binary_with(Binary::Add, index, self.random.i64(0..3));
                let far = self.pick(&[0, 40, -1 << 20, i32::MAX - 200]);
                let base = b.binary_with(Binary::Subtract, base, far.into());
                let index = Some((index, self.pick(&[1, 2, 4, 8])));
                Address { base, index, offset: far + self.random.i32(0..200) }
            }
            _ => {
                let bytes = if is_input { INPUT_BYTES } else { WORK_BYTES / 4 } as i32;
                Address::new(base, 8 * self.random.i32(0..bytes / 8 - 8))
            }
        };
        Place { address, memory, count }
    }

    fn load(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        let can_gather =
            self.target.has_masks && kind.with(Lane::I64).bytes() == self.target.vector_bytes;
        if can_gather && depth > 0 && self.chance(8) {
            return self.gather(b, kind, depth - 1);
        }
        if self.chance(12) {
            let table = b.pure(Op::Table(&TABLE), Type::INDEX);
            return b.load_invariant(kind, Address::new(table, 8 * self.random.i32(0..=4)));
        }
        let is_input = !self.chance(3);
        let place = self.place(b, kind, is_input, depth);
        if is_input && self.random.bool() {
            b.load_invariant(kind, place)
        } else {
            b.load(kind, place)
        }
    }

    /// A constant, a load, an earlier value or a new operation.
    fn value(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        let earlier: Vec<_> = self.scope.iter().copied().filter(|&x| b.kind(x) == kind).collect();
        match self.random.u32(..10) {
            0 => b.constant(kind, bits(&mut self.random, kind.lane)),
            1..5 if !earlier.is_empty() => self.pick(&earlier),
            1..8 if depth > 0 => self.operation(b, kind, depth - 1),
            _ if kind.lane.is_mask() => self.comparison(b, kind, depth.saturating_sub(1)),
            _ => self.load(b, kind, depth),
        }
    }

    fn settled(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        let value = self.value(b, kind, depth);
        settled(b, value)
    }

    fn comparison(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        use Predicate::*;
        let float = if kind.lane.bytes() == 4 { Lane::F32 } else { Lane::F64 };
        let (lane, own) = self.pick(&[(float, Unordered), (kind.lane.integer(), LessUnsigned)]);
        let x = self.value(b, kind.with(lane), depth);
        let y = if self.chance(8) { x } else { self.value(b, kind.with(lane), depth) };
        b.compare(self.pick(&[Equal, NotEqual, Less, LessEqual, own]), x, y)
    }

    fn operation(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        match self.random.u32(..13) {
            12 if !kind.lane.is_mask() => {
                let (x, mask) = (
                    self.settled(b, kind, depth),
                    self.value(b, kind.with(kind.lane.mask()), depth),
                );
                let bits = b.convert(Conversion::Bits, mask, kind.lane);
                b.binary(Binary::And, x, bits)
            }
            0 => {
                let [x, y] = [(); 2].map(|()| self.settled(b, kind, depth));
                b.binary(self.pick(&[Binary::And, Binary::Or, Binary::Xor, Binary::AndNot]), x, y)
            }
            1 => {
                let mask = self.value(b, kind.with(kind.lane.mask()), depth + 1);
                let [x, y] = [(); 2].map(|()| self.value(b, kind, depth));
                b.select(mask, x, y)
            }
            2 | 3 => self.conversion(b, kind, depth),
            4 | 5 => self.rearrangement(b, kind, depth),
            6 | 7 if kind.lane.is_mask() => {
                let mask = self.value(b, kind, depth);
                b.not(mask)
            }
            _ if kind.lane.is_mask() => self.comparison(b, kind, depth),
            _ if kind.lane.is_float() => self.float(b, kind, depth),
            _ => self.integer(b, kind, depth),
        }
    }

    fn float(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        use {Binary::*, Unary::*};
        let x = self.value(b, kind, depth);
        if self.chance(4) {
            return b.unary(self.pick(&[Negate, Abs, Sqrt, Floor, Ceil, Trunc, Round]), x);
        }
        let y = self.value(b, kind, depth);
        if self.random.bool() {
            return b.binary(self.pick(&[Add, Subtract, Multiply, Divide, Lesser, Greater]), x, y);
        }
        let [x, y, z] = [x, y, self.value(b, kind, depth)]
            .map(|value| if self.chance(3) { b.unary(Negate, value) } else { value });
        b.multiply_add(x, y, z)
    }

    fn integer(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        use Binary::*;
        let (x, width) = (self.value(b, kind, depth), 8 * kind.lane.bytes() as i64);
        let (op, y) = match self.random.u32(..10) {
            0 | 1 => {
                let count = self.bounded(b, kind, width - 1, depth);
                (self.pick(&[ShiftLeft, ShiftRight, ShiftRightUnsigned]), count)
            }
            5 if kind.lanes > 1 && kind.lane == Lane::I32 => {
                use raddle_kernel::Memory::{I8, I16, U8, U16};
                use raddle_kernel::Packed as Narrow;
                let op = self.pick(&[
                    Narrow::Add,
                    Narrow::Subtract,
                    Narrow::Multiply,
                    Narrow::Lesser,
                    Narrow::Greater,
                ]);
                let parts: &[_] =
                    if op == Narrow::Multiply { &[I16, U16] } else { &[I8, U8, I16, U16] };
                (Packed(op, self.pick(parts)), self.value(b, kind, depth))
            }
            2 if kind.lanes == 1 => return b.unary(Unary::TrailingZeros, x),
            2 => (Add, b.pure(Op::LaneNumbers, kind)),
            3 | 4 if kind.lanes == 1 => {
                let y = match self.random.u8(..4) {
                    0 => b.constant(kind, 1 << self.random.i64(0..width)),
                    1 => b.constant(kind, bits(&mut self.random, kind.lane)),
                    _ => self.value(b, kind, depth),
                };
                // Neither 0 nor -1.
                let (next, two) = (b.binary_with(Add, y, 1), b.integer(kind, 2));
                let (is_unsafe, seven) =
                    (b.compare(Predicate::LessUnsigned, next, two), b.integer(kind, 7));
                (self.pick(&[Divide, DivideUnsigned]), b.select(is_unsafe, seven, y))
            }
            5 => {
                let y = self.value(b, kind, depth);
                (Add, b.binary_with(ShiftLeft, y, self.random.i64(1..5)))
            }
            _ => {
                (self.pick(&[Add, Subtract, Multiply, Lesser, Greater]), self.value(b, kind, depth))
            }
        };
        b.binary(op, x, y)
    }

    fn conversion(&mut self, b: &mut Builder, to: Type, depth: u32) -> Value {
        use {Conversion::*, Lane::*};
        let choices: &[_] = match to.lane {
            I32 => &[
                (Bits, F32),
                (Bits, Mask32),
                (Resize, I64),
                (ToInteger, F32),
                (ToInteger, F64),
                (ToHalf, F32),
            ],
            I64 => &[
                (Bits, F64),
                (Bits, Mask64),
                (Resize, I32),
                (ZeroExtend, I32),
                (ToInteger, F32),
                (ToInteger, F64),
            ],
            F32 => &[
                (Bits, I32),
                (Bits, Mask32),
                (Resize, F64),
                (ToFloat, I32),
                (ToFloat, I64),
                (FromHalf, I32),
            ],
            F64 => &[(Bits, I64), (Bits, Mask64), (Resize, F32), (ToFloat, I32), (ToFloat, I64)],
            Mask32 => &[(Resize, Mask64)],
            Mask64 => &[(Resize, Mask32)],
        };
        let (conversion, from) = self.pick(choices);
        let from = to.with(from);
        let exists = match conversion {
            ToFloat => from.converts_with_floats(),
            ToInteger => to.converts_with_floats(),
            _ => true,
        };
        if from.bytes() > self.target.vector_bytes || !exists {
            return self.value(b, to, depth);
        }
        let x = match conversion {
            FromHalf if self.random.bool() => {
                let address =
                    Address::new(b.argument(0), INPUT_BYTES as i32 - 2 * i32::from(to.lanes));
                b.load(from, Place { address, memory: Memory::U16, count: None })
            }
            FromHalf => self.bounded(b, from, 0xffff, depth),
            Bits | ToHalf => self.settled(b, from, depth),
            _ => self.value(b, from, depth),
        };
        b.convert(conversion, x, to.lane)
    }

    /// An operation that moves lanes.
    fn rearrangement(&mut self, b: &mut Builder, kind: Type, depth: u32) -> Value {
        let lanes = kind.lanes;
        if kind == Type::INDEX && self.random.bool() {
            let lane = self.pick(&[Lane::Mask32, Lane::Mask64]);
            let mask = self.any_width(lane);
            let mask = self.value(b, mask, depth);
            return b.pure(Op::MaskBits(mask), kind);
        }
        if kind.lane.is_mask() || lanes > 1 && self.chance(5) {
            let scalar = self.value(b, Type::scalar(kind.lane), depth);
            return b.splat(scalar, lanes);
        }
        if lanes == 1 {
            let lanes = self.vector(kind.lane).lanes;
            let vector = self.value(b, Type { lanes, ..kind }, depth);
            return b.extract(vector, self.random.u8(..lanes));
        }
        let x = self.value(b, kind, depth);
        if self.chance(4) {
            let scalar = self.value(b, Type::scalar(kind.lane), depth);
            return b.pure(Op::Insert(x, scalar, self.random.u8(..lanes)), kind);
        }
        let y = if self.chance(4) { x } else { self.value(b, kind, depth) };
        let picks = self.picks(lanes);
        b.shuffle(x, y, |lane| picks[usize::from(lane)])
    }

    /// Picks in one of the patterns that processors have instructions for, or in none.
    fn picks(&mut self, lanes: u8) -> Vec<u8> {
        let (pattern, group) = (self.random.u8(..9), self.pick(&[lanes / 2, 4, 2]).min(lanes));
        let any: [u8; 16] = std::array::from_fn(|_| self.random.u8(..2 * lanes));
        let swap = self.pick(&[0, lanes]);
        let pick = |lane: u8| {
            let (start, within) = (lane / group * group, lane % group);
            let choice = |number: u8| any[usize::from(number)];
            let slid = within + choice(0) % group;
            swap ^ match pattern {
                0 => lane + lanes * (choice(lane) % 2),
                1 => start + within / 2 + choice(0) % 2 * group / 2 + lanes * (lane % 2),
                2 => {
                    start + choice(within) % group + lanes * (choice(7) % 2) * (2 * within / group)
                }
                3 => start + choice(lane) % group,
                4 => choice(lane / group) / group * group + within,
                5 => choice(lane / 2) % lanes / 2 * 2 + lane % 2,
                6 if choice(1) % 2 == 0 => lane + choice(0) % lanes,
                6 => start + slid % group + lanes * (slid / group),
                7 => choice(lane) % lanes * (choice(7) % 2),
                _ => choice(lane),
            }
        };
        (0..lanes).map(pick).collect()
    }
}

/// Whether the bits of `value` are defined. Those of a NaN that arithmetic gave are not.
fn is_settled(b: &Builder, value: Value, depth: u32) -> bool {
    use Binary::{And, AndNot, Or, Xor};
    !b.kind(value).lane.is_float()
        || match *b.op(value) {
            Op::Constant(_) | Op::Load { .. } | Op::Binary(And | Or | Xor | AndNot, ..) => true,
            Op::Convert(Conversion::Bits | Conversion::ToFloat, _) => true,
            ref op @ (Op::Select(..)
            | Op::Splat(_)
            | Op::Extract(..)
            | Op::Insert(..)
            | Op::Shuffle(..)) => {
                let mut all = depth > 0;
                op.for_each_operand(|operand| all = all && is_settled(b, operand, depth - 1));
                all
            }
            _ => false,
        }
}

/// `value`, with a number in place of any NaN whose bits are not defined.
fn settled(b: &mut Builder, value: Value) -> Value {
    if is_settled(b, value, 3) {
        return value;
    }
    let is_nan = b.compare(Predicate::Unordered, value, value);
    let number = b.float(b.kind(value), 42.0);
    b.select(is_nan, number, value)
}
