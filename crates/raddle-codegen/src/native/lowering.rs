//! Structured control flow to basic blocks.
//!
//! Every edge out of a branch gets a block of its own, where the allocator can put moves. Those
//! that stay empty cost nothing, because the layout jumps past them.

use super::Machine;
use super::graph::{Callee, Graph, Heat, Node};
use super::object::Pool;
use super::usage::{self, Usage};
use raddle_kernel::{
    Binary, Block, Call, For, Function, FunctionId, If, Op, Repeat, Type, Unary, Value,
};
use regalloc2::{Operand, RegClass, VReg};
use smallvec::SmallVec;

type Registers = SmallVec<VReg, 16>;
type Originals = Vec<(Value, Option<VReg>)>;

/// Vector registers that the estimate of pressure may miss, being temporaries of selection.
pub const MARGIN: i32 = 2;

/// How innermost loops are treated.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub usage: &'a [Usage],
    /// Whether they are cut off from the code around them; see Note [Isolation].
    pub isolates: bool,
    /// The result of [`usage::pressure`], if they may keep constants in registers to spare.
    pub pressure: Option<&'a [i32]>,
}

/// What selection knows of a virtual register, for choosing which operand to overwrite.
#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    /// As [`Usage::last_use`]; 0 for a temporary.
    pub last_use: u32,
    /// It is a loop's parameter, or overwrites one.
    pub is_carried: bool,
}

/// A function on its way to a [`Graph`].
pub struct Lowering<'a, M: Machine> {
    pub function: &'a Function,
    pub graph: &'a mut Graph<M>,
    pub pool: Pool,
    /// The addresses of the function's arguments and of its context.
    pub arguments: VReg,
    pub context: VReg,
    plan: Plan<'a>,
    /// Indexed by [`Value`].
    registers: Vec<Option<VReg>>,
    /// Indexed by virtual register.
    lifetimes: Vec<Lifetime>,
    position: u32,
    heat: Heat,
}

/// Fills `graph` with the code of `function`, and gives the constants that it refers to.
pub fn lower<M: Machine>(function: &Function, plan: Plan, graph: &mut Graph<M>) -> Pool {
    graph.clear();
    let mut lowering = Lowering {
        function,
        graph,
        pool: Pool::default(),
        arguments: VReg::invalid(),
        context: VReg::invalid(),
        plan,
        registers: vec![None; plan.usage.len()],
        lifetimes: Vec::with_capacity(2 * plan.usage.len()),
        position: 0,
        heat: Heat::Ordinary,
    };
    lowering.graph.begin(&[], &[], Heat::Ordinary);
    lowering.enter();
    lowering.block(&function.body);
    lowering.graph.end(Node::Return, &[]);
    lowering.pool
}

/// Whether a loop runs whenever `block` does, or in a branch of it that is not rare.
fn has_common_loop(function: &Function, block: &Block) -> bool {
    block.instructions.iter().any(|&value| match &function[value].op {
        Op::For(_) | Op::Repeat(_) => true,
        Op::If(branch) => {
            has_common_loop(function, &branch.otherwise)
                || !branch.rare && has_common_loop(function, &branch.then)
        }
        _ => false,
    })
}

impl<'a, M: Machine> Lowering<'a, M> {
    /// The type of `value`.
    pub fn kind(&self, value: Value) -> Type {
        self.function[value].kind
    }

    /// The bits in each lane of a constant.
    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Op::Constant(bits) = self.function[value].op { Some(bits) } else { None }
    }

    /// The signed value of an integer constant.
    pub fn signed(&self, value: Value) -> Option<i64> {
        let is_narrow = self.kind(value).lane.bytes() == 4;
        self.bits(value).map(|bits| if is_narrow { i64::from(bits as i32) } else { bits as i64 })
    }

    /// The mask that a deferred instruction inverts.
    pub fn inverted(&self, mask: Value) -> Option<Value> {
        match *self.deferred(mask)? {
            Op::Binary(Binary::Xor, x, y) if self.signed(y) == Some(-1) => Some(x),
            _ => None,
        }
    }

    /// `value` without a deferred negation, and whether it had one.
    pub fn without_negation(&self, value: Value) -> (Value, bool) {
        match self.deferred(value) {
            Some(&Op::Unary(Unary::Negate, inner)) => (inner, true),
            _ => (value, false),
        }
    }

    /// The operation of `value`, if it was left for its users to compute.
    pub fn deferred(&self, value: Value) -> Option<&'a Op> {
        self.plan.usage[value.0 as usize].deferred.then(|| &self.function[value].op)
    }

    /// The register of a value that has been computed.
    pub fn computed(&self, value: Value) -> Option<VReg> {
        self.registers[value.0 as usize]
    }

    /// A new virtual register.
    pub fn temporary(&mut self, class: RegClass) -> VReg {
        self.lifetimes.push(Lifetime::default());
        self.graph.register(class)
    }

    /// A new virtual register that will take the place of `old`.
    pub fn successor(&mut self, old: VReg) -> VReg {
        let new = self.temporary(old.class());
        self.lifetimes[new.vreg()].is_carried = self.lifetime(old).is_carried && self.dies(old);
        new
    }

    /// What is known of the life of `register`.
    pub fn lifetime(&self, register: VReg) -> Lifetime {
        self.lifetimes[register.vreg()]
    }

    /// Whether the current instruction seems to be the last to read `register`. Only speed may
    /// depend on the answer.
    pub fn dies(&self, register: VReg) -> bool {
        self.lifetime(register).last_use <= self.position
    }

    fn bind(&mut self, value: Value, register: VReg) {
        self.registers[value.0 as usize] = Some(register);
        let last_use = &mut self.lifetimes[register.vreg()].last_use;
        *last_use = self.plan.usage[value.0 as usize].last_use.max(*last_use);
    }

    /// New registers for the parameters of a basic block.
    fn parameters(&mut self, values: &[Value]) -> Registers {
        let parameter = |&value: &Value| {
            let register = self.temporary(M::class(self.kind(value)));
            self.bind(value, register);
            register
        };
        values.iter().map(parameter).collect()
    }

    fn in_registers(&mut self, values: &[Value]) -> Registers {
        values.iter().map(|&value| M::in_register(self, value)).collect()
    }

    fn copy(&mut self, from: VReg) -> VReg {
        let to = self.temporary(from.class());
        self.graph.operand(Operand::reg_def(to));
        self.graph.operand(Operand::any_use(from));
        self.graph.push(Node::Copy);
        to
    }

    fn block(&mut self, block: &Block) {
        for &value in &block.instructions {
            let (op, usage) = (&self.function[value].op, &self.plan.usage[value.0 as usize]);
            if usage.deferred || !(usage.is_used() || op.has_effect()) {
                continue;
            }
            self.position = usage.position();
            match op {
                Op::For(each) => self.for_loop(each, usage),
                Op::Repeat(repeat) => self.repeat(repeat, usage),
                Op::If(branch) => self.branch(branch),
                Op::ReturnIf(mask) => self.return_if(*mask),
                Op::Call(call) => self.call(call),
                _ => {
                    if let Some(register) = M::select(self, value) {
                        self.bind(value, register);
                    }
                }
            }
        }
    }

    fn enter(&mut self) {
        [self.arguments, self.context] = [0, 1].map(|position| {
            let register = self.temporary(RegClass::Int);
            self.graph.operand(Operand::reg_fixed_def(register, M::PARAMETERS[position]));
            register
        });
        self.graph.push(Node::Enter);
    }

    fn call(&mut self, call: &Call) {
        (0..).zip(&call.arguments).for_each(|(position, &x)| M::pass(self, position, x));
        self.graph.outgoing = self.graph.outgoing.max(Some(call.arguments.len()));
        let (callee, context) = match (call.tasks, call.function) {
            (Some(tasks), task) => {
                let tasks = M::in_register(self, tasks);
                self.graph.operand(Operand::reg_fixed_use(tasks, M::PARAMETERS[3]));
                (Callee::Parallel(task), M::PARAMETERS[0])
            }
            (None, FunctionId::EXTERNAL) => (Callee::External, M::PARAMETERS[1]),
            (None, function) => (Callee::Function(function), M::PARAMETERS[1]),
        };
        self.graph.operand(Operand::reg_fixed_use(self.context, context));
        self.graph.push(Node::Call(callee));
    }

    fn return_if(&mut self, mask: Value) {
        let condition = M::test(self, mask);
        let test = self.graph.end(Node::Branch(condition), &[]);
        self.graph.begin(&[test], &[], Heat::Rare);
        self.graph.end(Node::Return, &[]);
        self.graph.begin(&[test], &[], self.heat);
    }

    fn branch(&mut self, branch: &If) {
        let condition = M::test(self, branch.condition);
        let test = self.graph.end(Node::Branch(condition), &[]);
        let outer = self.heat;
        let first = if branch.rare { Heat::Rare } else { outer };
        let ends = [(&branch.then, first), (&branch.otherwise, outer)].map(|(block, heat)| {
            self.heat = heat;
            self.graph.begin(&[test], &[], heat);
            if self.plan.isolates && (outer, heat) == (Heat::Innermost, Heat::Rare) {
                self.graph.push(Node::Barrier);
            }
            self.block(block);
            let results = self.in_registers(&block.results);
            self.graph.end(Node::Jump, &results)
        });
        let outputs = self.parameters(&branch.outputs);
        self.graph.begin(&ends, &outputs, outer);
    }

    fn repeat(&mut self, repeat: &Repeat, extent: &Usage) {
        let initial = self.in_registers(&repeat.initial);
        let (&again, results) = repeat.body.results.split_last().expect("a condition");
        let last = self.cycle(&repeat.body, extent, initial, None, |this, _| {
            (this.in_registers(results), M::test(this, again))
        });
        repeat.outputs.iter().zip(last).for_each(|(&output, register)| self.bind(output, register));
    }

    /// The test is at the bottom, with a guard before the loop unless it is known to run.
    fn for_loop(&mut self, each: &For, extent: &Usage) {
        let mut initial = self.in_registers(&each.initial);
        initial.insert(0, M::in_register(self, each.start));
        let [start, end] = [each.start, each.end].map(|bound| usage::known(self.function, bound));
        let guard = start.zip(end).is_none_or(|(start, end)| start >= end).then(|| {
            let condition = M::test_below(self, initial[0], each.end);
            let guard = self.graph.end(Node::Branch(condition), &[]);
            self.graph.begin(&[guard], &[], self.heat);
            guard
        });
        let last =
            self.cycle(&each.body, extent, initial.clone(), Some(each.end), |this, parameters| {
                let mut next = this.in_registers(&each.body.results);
                next.insert(0, M::advance(this, parameters[0], each.step));
                let condition = M::test_below(this, next[0], each.end);
                (next, condition)
            });
        let Some(guard) = guard else {
            return each.outputs.iter().zip(&last[1..]).for_each(|(&x, &y)| self.bind(x, y));
        };
        let ran = self.graph.end(Node::Jump, &last[1..]);
        self.graph.begin(&[guard], &[], Heat::Rare);
        let skipped = self.graph.end(Node::Jump, &initial[1..]);
        let outputs = self.parameters(&each.outputs);
        self.graph.begin(&[ran, skipped], &outputs, self.heat);
    }

    /// A loop that runs at least once. After `body`, `bottom` takes the parameters and gives the
    /// next ones and whether to go on; it may read `end`. Gives the values that it gave last.
    fn cycle(
        &mut self,
        body: &Block,
        extent: &Usage,
        mut initial: Registers,
        end: Option<Value>,
        bottom: impl FnOnce(&mut Self, &[VReg]) -> (Registers, M::Condition),
    ) -> Registers {
        let outer = self.heat;
        if outer != Heat::Rare && !has_common_loop(self.function, body) {
            self.heat = Heat::Innermost;
        }
        let is_isolated = self.plan.isolates && self.heat == Heat::Innermost;
        // The values that have a register for this loop only, and those that they had before.
        let mut originals = Vec::new();
        if is_isolated {
            initial.iter_mut().for_each(|register| *register = self.copy(*register));
            self.copy_operands(body, end, &mut originals);
        }
        if self.heat == Heat::Innermost {
            self.keep_constants(body, extent, &mut originals);
        }
        let entry = self.graph.end(Node::Jump, &initial);
        let parameters = self.parameters(&body.parameters);
        parameters.iter().for_each(|register| self.lifetimes[register.vreg()].is_carried = true);
        let head = self.graph.begin(&[entry], &parameters, self.heat);
        self.graph.blocks[head.index()].is_loop_head = true;
        self.block(body);
        let (mut next, again) = bottom(self, &parameters);
        let test = self.graph.end(Node::Branch(again), &[]);
        self.graph.begin(&[test], &[], self.heat);
        let back = self.graph.end(Node::Jump, &next);
        self.graph.connect(back, head);
        self.heat = outer;
        self.graph.begin(&[test], &[], outer);
        originals.into_iter().for_each(|(value, old)| self.registers[value.0 as usize] = old);
        if is_isolated {
            let carried = next.iter_mut().skip(usize::from(end.is_some()));
            carried.for_each(|register| *register = self.copy(*register));
        }
        next
    }

    /// Gives `body` copies of the values that it reads from outside.
    fn copy_operands(&mut self, body: &Block, end: Option<Value>, originals: &mut Originals) {
        let (function, usage, first_copy) = (self.function, self.plan.usage, self.lifetimes.len());
        let mut isolate = |value: Value| {
            if let Some(register) = self.computed(value).filter(|x| x.vreg() < first_copy) {
                let copy = self.copy(register);
                self.bind(value, copy);
                originals.push((value, Some(register)));
            }
        };
        end.into_iter().for_each(&mut isolate);
        for_each_common_use(function, usage, body, &mut |value, _| isolate(value));
    }

    /// Puts the constants that `body` uses most in the registers that it has to spare. A processor
    /// loads fewer vectors in a cycle than it computes, so a polynomial runs up to a third faster.
    fn keep_constants(&mut self, body: &Block, extent: &Usage, originals: &mut Originals) {
        let Some(pressure) = self.plan.pressure else { return };
        let within = &pressure[extent.position() as usize..=extent.last_use as usize];
        let spare = M::VECTOR_REGISTERS - MARGIN - within.iter().max().unwrap_or(&0);
        let (function, mut uses) = (self.function, Vec::new());
        for_each_common_use(function, self.plan.usage, body, &mut |value, user| {
            let is_constant = matches!(function[value].op, Op::Constant(_));
            if is_constant && user.is_some_and(|user| M::loads_constant(function, value, user)) {
                uses.push(value);
            }
        });
        uses.sort_unstable();
        let mut constants: Vec<_> = uses.chunk_by(Value::eq).collect();
        constants.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
        for uses in constants.into_iter().take(spare.max(0) as usize) {
            let register = M::in_register(self, uses[0]);
            self.bind(uses[0], register);
            self.lifetimes[register.vreg()].last_use = u32::MAX;
            self.graph.keeps_constants = true;
            originals.push((uses[0], None));
        }
    }
}

/// Visits what `block` reads outside its rare branches, with the user unless it is a result.
fn for_each_common_use(
    function: &Function,
    usage: &[Usage],
    block: &Block,
    visit: &mut impl FnMut(Value, Option<&Op>),
) {
    for &value in &block.instructions {
        let op = &function[value].op;
        if usage[value.0 as usize].is_used() || op.has_effect() {
            usage::for_each_operand(function, op, |operand| visit(operand, Some(op)));
        }
        if let Op::If(branch) = op {
            for_each_common_use(function, usage, &branch.otherwise, visit);
            if !branch.rare {
                for_each_common_use(function, usage, &branch.then, visit);
            }
        }
    }
    block.results.iter().for_each(|&result| visit(result, None));
}
