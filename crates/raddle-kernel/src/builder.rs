//! Builds a function, and optimises it on the way: each pure instruction is folded, shared with an
//! equal one and placed outside every loop that it does not depend on.

use crate::fold;
use crate::gpu::Gpu;
use crate::interleave::interleave;
use crate::ir::*;
use rustc_hash::FxHashMap;

/// A block that is still being written.
#[derive(Default)]
struct Frame {
    block: Block,
    /// Nothing leaves a branch: it might be slow or unsafe when the branch is not taken.
    is_branch: bool,
}

/// Builds one [`Function`].
pub struct Builder {
    instructions: Vec<Instruction>,
    /// For each value, how many blocks enclose its definition.
    depths: Vec<u16>,
    frames: Vec<Frame>,
    /// The pure instructions that are in scope.
    available: FxHashMap<Instruction, Value>,
}

impl Default for Builder {
    fn default() -> Builder {
        Builder {
            instructions: Vec::with_capacity(128),
            depths: Vec::with_capacity(128),
            frames: vec![Frame::default()],
            available: FxHashMap::with_capacity_and_hasher(128, Default::default()),
        }
    }
}

impl Builder {
    /// The finished function, without the instructions that nothing uses.
    pub fn finish(mut self) -> Function {
        let mut body = self.frames.swap_remove(0).block;
        let mut used = vec![false; self.instructions.len()];
        remove_unused(&mut body, &mut self.instructions, &mut used);
        Function { instructions: self.instructions, body }
    }

    /// The type of `value`.
    pub fn kind(&self, value: Value) -> Type {
        self.instructions[value.0 as usize].kind
    }

    /// The operation that gives `value`.
    pub fn op(&self, value: Value) -> &Op {
        &self.instructions[value.0 as usize].op
    }

    /// How many blocks enclose the definition of `value`.
    pub fn depth(&self, value: Value) -> usize {
        usize::from(self.depths[value.0 as usize])
    }

    /// The bits in each lane of `value`, if it is a constant.
    pub(crate) fn constant_bits(&self, value: Value) -> Option<u64> {
        if let Op::Constant(bits) = *self.op(value) { Some(bits) } else { None }
    }

    /// The signed value of an integer constant.
    pub fn known(&self, value: Value) -> Option<i64> {
        self.constant_bits(value).map(|bits| fold::signed(self.kind(value).lane, bits))
    }

    fn define(&mut self, instruction: Instruction, depth: usize) -> Value {
        let value = Value(self.instructions.len() as u32);
        if !matches!(instruction.op, Op::Constant(_) | Op::Parameter) {
            self.frames[depth].block.instructions.push(value);
        }
        self.instructions.push(instruction);
        self.depths.push(depth as u16);
        value
    }

    /// Appends an instruction to the innermost block, where it stays.
    fn pinned(&mut self, op: Op, kind: Type) -> Value {
        self.define(Instruction { op, kind }, self.frames.len() - 1)
    }

    /// The value of an operation that has no effect and cannot fail.
    pub fn pure(&mut self, op: Op, kind: Type) -> Value {
        if let Some(value) = fold::simplify(self, &op, kind) {
            return value;
        }
        let instruction = Instruction { op, kind };
        if let Some(&value) = self.available.get(&instruction) {
            return value;
        }
        let mut depth = match instruction.op {
            Op::Constant(_) => 0,
            _ => self.frames.iter().rposition(|frame| frame.is_branch).unwrap_or(0),
        };
        instruction.op.for_each_operand(|operand| depth = depth.max(self.depth(operand)));
        let value = self.define(instruction.clone(), depth);
        self.available.insert(instruction, value);
        value
    }

    /// A constant with the low bits of `bits` in every lane.
    pub fn constant(&mut self, kind: Type, bits: u64) -> Value {
        self.pure(Op::Constant(bits & kind.lane.ones()), kind)
    }

    /// An integer or mask constant.
    pub fn integer(&mut self, kind: Type, value: i64) -> Value {
        self.constant(kind, value as u64)
    }

    /// A float constant, rounded to `kind`.
    pub fn float(&mut self, kind: Type, value: f64) -> Value {
        self.constant(kind, fold::float_bits(kind.lane, value))
    }

    /// A scalar `I64` constant.
    pub fn index(&mut self, value: i64) -> Value {
        self.integer(Type::INDEX, value)
    }

    /// One of the function's arguments.
    pub fn argument(&mut self, position: usize) -> Value {
        self.pure(Op::Argument(position as u32), Type::INDEX)
    }

    /// The address of the field of the [`Context`](crate::Context) at `offset`.
    pub fn context_field(&mut self, offset: usize) -> Address {
        Address::new(self.pure(Op::Context, Type::INDEX), offset as i32)
    }

    /// `address` as a number.
    pub fn address_value(&mut self, address: Address) -> Value {
        let (index, scale) = address.index.unwrap_or((self.index(0), 1));
        let scaled = self.binary_with(Binary::Multiply, index, scale.into());
        let sum = self.add(address.base, scaled);
        self.binary_with(Binary::Add, sum, address.offset.into())
    }

    /// See [`Unary`].
    pub fn unary(&mut self, op: Unary, x: Value) -> Value {
        self.pure(Op::Unary(op, x), self.kind(x))
    }

    /// See [`Binary`].
    pub fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let kind = self.kind(x);
        let divides = matches!(op, Binary::Divide | Binary::DivideUnsigned);
        if divides && !kind.lane.is_float() && self.known(y).is_none_or(|divisor| divisor <= 0) {
            return self.pinned(Op::Binary(op, x, y), kind);
        }
        self.pure(Op::Binary(op, x, y), kind)
    }

    /// A binary operation whose second operand is an integer constant.
    pub fn binary_with(&mut self, op: Binary, x: Value, constant: i64) -> Value {
        let y = self.integer(self.kind(x), constant);
        self.binary(op, x, y)
    }

    /// `x + y`.
    pub fn add(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Add, x, y)
    }

    /// `x - y`.
    pub fn subtract(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Subtract, x, y)
    }

    /// `x * y`.
    pub fn multiply(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Multiply, x, y)
    }

    /// `x * y + z` on floats, rounded once.
    pub fn multiply_add(&mut self, x: Value, y: Value, z: Value) -> Value {
        self.pure(Op::MultiplyAdd(x, y, z), self.kind(x))
    }

    /// Flips every bit of an integer or a mask.
    pub fn not(&mut self, x: Value) -> Value {
        self.binary_with(Binary::Xor, x, -1)
    }

    /// See [`Predicate`].
    pub fn compare(&mut self, predicate: Predicate, x: Value, y: Value) -> Value {
        let kind = self.kind(x);
        self.pure(Op::Compare(predicate, x, y), kind.with(kind.lane.mask()))
    }

    /// `if mask { x } else { y }`, lane by lane. The mask may have either width.
    pub fn select(&mut self, mask: Value, x: Value, y: Value) -> Value {
        let kind = self.kind(x);
        let mask = self.convert(Conversion::Resize, mask, kind.lane.mask());
        self.pure(Op::Select(mask, x, y), kind)
    }

    /// See [`Conversion`]. `Bits` and `Resize` to the lane that `x` has give `x`.
    pub fn convert(&mut self, conversion: Conversion, x: Value, lane: Lane) -> Value {
        self.pure(Op::Convert(conversion, x), self.kind(x).with(lane))
    }

    /// `x` in each of `lanes` lanes, or `x` itself if it has that many.
    pub fn splat(&mut self, x: Value, lanes: u8) -> Value {
        match self.kind(x) {
            kind if kind.lanes == lanes => x,
            kind => self.pure(Op::Splat(x), Type { lane: kind.lane, lanes }),
        }
    }

    /// One lane of `x`, or `x` itself if it is a scalar.
    pub fn extract(&mut self, x: Value, lane: u8) -> Value {
        match self.kind(x) {
            kind if kind.lanes == 1 => x,
            kind => self.pure(Op::Extract(x, lane), Type::scalar(kind.lane)),
        }
    }

    /// The vector whose lanes are `scalars`.
    pub fn pack(&mut self, scalars: &[Value]) -> Value {
        let first = self.splat(scalars[0], scalars.len() as u8);
        let others = (0..).zip(scalars).filter(|(_, scalar)| **scalar != scalars[0]);
        others.fold(first, |vector, (lane, &scalar)| {
            self.pure(Op::Insert(vector, scalar, lane), self.kind(first))
        })
    }

    /// Lane `i` is lane `pick(i)` of `x` and `y` laid end to end.
    pub fn shuffle(&mut self, x: Value, y: Value, pick: impl Fn(u8) -> u8) -> Value {
        let kind = self.kind(x);
        self.pure(Op::Shuffle(x, y, (0..kind.lanes).map(pick).collect()), kind)
    }

    /// A scalar mask: whether any lane of `mask` is true.
    pub fn any(&mut self, mask: Value) -> Value {
        if self.kind(mask).lanes == 1 {
            return mask;
        }
        let (bits, zero) = (self.pure(Op::MaskBits(mask), Type::INDEX), self.index(0));
        self.compare(Predicate::NotEqual, bits, zero)
    }

    /// A scalar `Mask64`: one lane of `mask`.
    pub fn holds_in_lane(&mut self, mask: Value, lane: u8) -> Value {
        if self.kind(mask).lanes == 1 {
            return self.convert(Conversion::Resize, mask, Lane::Mask64);
        }
        let (bits, zero) = (self.pure(Op::MaskBits(mask), Type::INDEX), self.index(0));
        let own = self.binary_with(Binary::And, bits, 1 << lane);
        self.compare(Predicate::NotEqual, own, zero)
    }

    /// Reads memory that may have been written.
    pub fn load(&mut self, kind: Type, place: impl Into<Place>) -> Value {
        self.pinned(Op::Load { place: place.into(), invariant: false }, kind)
    }

    /// Reads memory that this function never writes; see [`Op::Load`].
    pub fn load_invariant(&mut self, kind: Type, place: impl Into<Place>) -> Value {
        self.pure(Op::Load { place: place.into(), invariant: true }, kind)
    }

    /// Reads each lane from its own place.
    pub fn gather(&mut self, lane: Lane, gather: Gather) -> Value {
        let (op, kind) = (Op::Gather(gather), self.kind(gather.indices).with(lane));
        if gather.invariant { self.pure(op, kind) } else { self.pinned(op, kind) }
    }

    /// Writes memory.
    pub fn store(&mut self, place: impl Into<Place>, value: Value) {
        self.effect(Op::Store { place: place.into(), value, streaming: false });
    }

    /// Appends an instruction that gives no value.
    pub fn effect(&mut self, op: Op) {
        self.pinned(op, Type::INDEX);
    }

    /// An operation of a GPU that has no block.
    pub fn gpu(&mut self, op: Gpu) -> Value {
        match op {
            Gpu::Thread | Gpu::Block | Gpu::Shared => self.pure(Op::Gpu(op.into()), Type::INDEX),
            Gpu::Exchange(x, _) => self.pinned(Op::Gpu(op.into()), self.kind(x)),
            _ => self.pinned(Op::Gpu(op.into()), Type::INDEX),
        }
    }

    /// See [`Gpu::Attempt`].
    pub fn attempt(&mut self, body: impl FnOnce(&mut Builder)) {
        let block = self.block(true, &[], |this, _| {
            body(this);
            Values::new()
        });
        self.gpu(Gpu::Attempt(block));
    }

    /// Calls `function` once, or as `tasks` parallel tasks.
    pub fn call(&mut self, function: FunctionId, arguments: Vec<Value>, tasks: Option<Value>) {
        self.effect(Op::Call(Box::new(Call { function, arguments, tasks })));
    }

    /// Runs `body` for each number below `count`, and interleaves what the runs append. No run may
    /// write memory that another touches.
    pub fn interleaved(&mut self, count: usize, mut body: impl FnMut(&mut Builder, usize)) {
        let depth = self.frames.len() - 1;
        let mut run = |number| {
            let (start, length) = (
                Value(self.instructions.len() as u32),
                self.frames[depth].block.instructions.len(),
            );
            body(self, number);
            (start, self.frames[depth].block.instructions.split_off(length))
        };
        let runs: Vec<_> = (0..count).map(&mut run).collect();
        self.frames[depth].block.instructions.extend(interleave(&self.instructions, &runs));
    }

    fn parameters_like(&mut self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.pinned(Op::Parameter, self.kind(value))).collect()
    }

    /// Builds a nested block whose parameters have the types of `like`.
    fn block(
        &mut self,
        is_branch: bool,
        like: &[Value],
        body: impl FnOnce(&mut Builder, &[Value]) -> Values,
    ) -> Block {
        self.frames.push(Frame { block: Block::default(), is_branch });
        let parameters = self.parameters_like(like);
        let results = body(self, &parameters);
        let instructions = self.frames.pop().expect("the frame pushed above").block.instructions;
        for value in &instructions {
            let instruction = &self.instructions[value.0 as usize];
            if !instruction.op.has_effect() {
                self.available.remove(instruction);
            }
        }
        Block { parameters, instructions, results }
    }

    /// A [`For`] loop. `body` takes the index and the carried values and gives the next ones. A
    /// loop that is known to run once or never leaves no loop behind.
    pub fn for_loop(
        &mut self,
        (start, end, step): (Value, Value, i32),
        initial: &[Value],
        body: impl FnOnce(&mut Builder, Value, &[Value]) -> Values,
    ) -> Values {
        match self.known(start).zip(self.known(end)) {
            _ if start == end => return initial.into(),
            Some((first, last)) if first >= last => return initial.into(),
            Some((first, last)) if first + i64::from(step) >= last => {
                return body(self, start, initial);
            }
            _ => {}
        }
        let like = [&[start], initial].concat();
        let body = self.block(false, &like, |this, given| body(this, given[0], &given[1..]));
        let outputs = self.parameters_like(initial);
        let each =
            For { start, end, step, initial: initial.into(), body, outputs: outputs.clone() };
        self.effect(Op::For(Box::new(each)));
        outputs
    }

    /// A [`Repeat`] loop. `body` gives the next carried values and whether to go on.
    pub fn repeat(
        &mut self,
        initial: &[Value],
        body: impl FnOnce(&mut Builder, &[Value]) -> (Values, Value),
    ) -> Values {
        let body = self.block(false, initial, |this, carried| {
            let (mut results, again) = body(this, carried);
            results.push(again);
            results
        });
        let outputs = self.parameters_like(initial);
        let repeat = Repeat { initial: initial.into(), body, outputs: outputs.clone() };
        self.effect(Op::Repeat(Box::new(repeat)));
        outputs
    }

    /// The results of `then` if the scalar mask holds, and `otherwise` if not.
    pub fn when(
        &mut self,
        condition: Value,
        otherwise: &[Value],
        then: impl FnOnce(&mut Builder) -> Values,
    ) -> Values {
        self.branch(condition, false, then, |_| otherwise.into())
    }

    /// As [`Builder::when`], for a condition that seldom holds.
    pub fn rarely(
        &mut self,
        condition: Value,
        otherwise: &[Value],
        then: impl FnOnce(&mut Builder) -> Values,
    ) -> Values {
        self.branch(condition, true, then, |_| otherwise.into())
    }

    /// An [`If`]. A constant condition leaves no branch behind.
    pub fn branch(
        &mut self,
        condition: Value,
        rare: bool,
        then: impl FnOnce(&mut Builder) -> Values,
        otherwise: impl FnOnce(&mut Builder) -> Values,
    ) -> Values {
        match self.constant_bits(condition) {
            Some(0) => return otherwise(self),
            Some(_) => return then(self),
            None => {}
        }
        let then = self.block(true, &[], |this, _| then(this));
        let otherwise = self.block(true, &[], |this, _| otherwise(this));
        let outputs = self.parameters_like(&then.results);
        let branch = If { condition, rare, then, otherwise, outputs: outputs.clone() };
        self.effect(Op::If(Box::new(branch)));
        outputs
    }
}

fn remove_unused(block: &mut Block, instructions: &mut [Instruction], used: &mut [bool]) {
    block.results.iter().for_each(|value| used[value.0 as usize] = true);
    for value in block.instructions.iter().rev().map(|value| value.0 as usize) {
        used[value] |= instructions[value].op.has_effect();
        if !used[value] {
            continue;
        }
        let mut op = std::mem::replace(&mut instructions[value].op, Op::Fence);
        match &mut op {
            Op::For(each) => remove_unused(&mut each.body, instructions, used),
            Op::Repeat(repeat) => remove_unused(&mut repeat.body, instructions, used),
            Op::If(branch) => {
                remove_unused(&mut branch.then, instructions, used);
                remove_unused(&mut branch.otherwise, instructions, used);
            }
            Op::Gpu(op) => {
                if let Gpu::Attempt(block) = &mut **op {
                    remove_unused(block, instructions, used);
                }
            }
            _ => {}
        }
        op.for_each_operand(|operand| used[operand.0 as usize] = true);
        instructions[value].op = op;
    }
    block.instructions.retain(|value| used[value.0 as usize]);
}
