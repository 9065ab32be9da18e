//! Structured control flow to basic blocks.
//!
//! Every edge out of a branch gets a block of its own, where the allocator can put moves. Those
//! that stay empty cost nothing, because the layout jumps past them.

use super::Machine;
use super::graph::{Graph, Heat, Node};
use super::object::Pool;
use super::usage::{self, Usage};
use raddle_kernel::{Block, For, Function, If, Op, Repeat, Type, Value};
use regalloc2::{Operand, RegClass, VReg};
use smallvec::SmallVec;

type Registers = SmallVec<[VReg; 16]>;

/// Whether innermost loops are cut off from the code around them; see Note [Isolation].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loops {
    Joined,
    Isolated,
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
    usage: &'a [Usage],
    /// Indexed by [`Value`].
    registers: Vec<Option<VReg>>,
    /// Indexed by virtual register.
    lifetimes: Vec<Lifetime>,
    position: u32,
    heat: Heat,
    loops: Loops,
}

/// Fills `graph` with the code of `function`, and gives the constants that it refers to.
pub fn lower<M: Machine>(
    function: &Function,
    usage: &[Usage],
    loops: Loops,
    graph: &mut Graph<M>,
) -> Pool {
    graph.clear();
    let mut lowering = Lowering {
        function,
        graph,
        pool: Pool::default(),
        usage,
        registers: vec![None; usage.len()],
        lifetimes: Vec::with_capacity(2 * usage.len()),
        position: 0,
        heat: Heat::Ordinary,
        loops,
    };
    lowering.graph.begin(&[], &[], Heat::Ordinary);
    M::enter(&mut lowering);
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

    /// The operation of `value`, if it was left for its users to compute.
    pub fn deferred(&self, value: Value) -> Option<&'a Op> {
        self.usage[value.0 as usize].deferred.then(|| &self.function[value].op)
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
        *last_use = self.usage[value.0 as usize].last_use.max(*last_use);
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
            let (op, usage) = (&self.function[value].op, &self.usage[value.0 as usize]);
            if usage.deferred || !(usage.is_used() || op.has_effect()) {
                continue;
            }
            self.position = usage.position();
            match op {
                Op::For(each) => self.for_loop(each),
                Op::Repeat(repeat) => self.repeat(repeat),
                Op::If(branch) => self.branch(branch),
                Op::ReturnIf(mask) => self.return_if(*mask),
                _ => {
                    if let Some(register) = M::select(self, value) {
                        self.bind(value, register);
                    }
                }
            }
        }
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
            if self.loops == Loops::Isolated && (outer, heat) == (Heat::Innermost, Heat::Rare) {
                self.graph.push(Node::Barrier);
            }
            self.block(block);
            let results = self.in_registers(&block.results);
            self.graph.end(Node::Jump, &results)
        });
        let outputs = self.parameters(&branch.outputs);
        self.graph.begin(&ends, &outputs, outer);
    }

    fn repeat(&mut self, repeat: &Repeat) {
        let initial = self.in_registers(&repeat.initial);
        let (&again, results) = repeat.body.results.split_last().expect("a condition");
        let last = self.cycle(&repeat.body, initial, None, |this, _| {
            (this.in_registers(results), M::test(this, again))
        });
        repeat.outputs.iter().zip(last).for_each(|(&output, register)| self.bind(output, register));
    }

    /// The test is at the bottom, with a guard before the loop unless it is known to run.
    fn for_loop(&mut self, each: &For) {
        let mut initial = self.in_registers(&each.initial);
        initial.insert(0, M::in_register(self, each.start));
        let [start, end] = [each.start, each.end].map(|bound| usage::known(self.function, bound));
        let guard = start.zip(end).is_none_or(|(start, end)| start >= end).then(|| {
            let condition = M::test_below(self, initial[0], each.end);
            let guard = self.graph.end(Node::Branch(condition), &[]);
            self.graph.begin(&[guard], &[], self.heat);
            guard
        });
        let last = self.cycle(&each.body, initial.clone(), Some(each.end), |this, parameters| {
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
        mut initial: Registers,
        end: Option<Value>,
        bottom: impl FnOnce(&mut Self, &[VReg]) -> (Registers, M::Condition),
    ) -> Registers {
        let outer = self.heat;
        if outer != Heat::Rare && !has_common_loop(self.function, body) {
            self.heat = Heat::Innermost;
        }
        let is_isolated = self.loops == Loops::Isolated && self.heat == Heat::Innermost;
        let mut originals = Vec::new();
        if is_isolated {
            initial.iter_mut().for_each(|register| *register = self.copy(*register));
            let first_copy = self.lifetimes.len();
            let mut isolate = |this: &mut Self, value: Value| {
                if let Some(register) = this.computed(value).filter(|x| x.vreg() < first_copy) {
                    let copy = this.copy(register);
                    this.bind(value, copy);
                    originals.push((value, register));
                }
            };
            end.into_iter().for_each(|end| isolate(self, end));
            self.for_each_common_use(body, &mut isolate);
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
        originals.into_iter().for_each(|(value, register)| self.bind(value, register));
        if is_isolated {
            let carried = next.iter_mut().skip(usize::from(end.is_some()));
            carried.for_each(|register| *register = self.copy(*register));
        }
        next
    }

    /// Visits what `block` reads outside its rare branches.
    fn for_each_common_use(&mut self, block: &Block, visit: &mut impl FnMut(&mut Self, Value)) {
        let function = self.function;
        for &value in &block.instructions {
            let op = &function[value].op;
            if self.usage[value.0 as usize].is_used() || op.has_effect() {
                usage::for_each_operand(function, op, |operand| visit(self, operand));
            }
            if let Op::If(branch) = op {
                self.for_each_common_use(&branch.otherwise, visit);
                if !branch.rare {
                    self.for_each_common_use(&branch.then, visit);
                }
            }
        }
        block.results.iter().for_each(|&result| visit(self, result));
    }
}
