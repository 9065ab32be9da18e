//! Register allocation, and the order of the blocks that follows from it.
//!
//! # Note [Isolation]
//!
//! The allocator splits a value's life twice at most. After that it leaves the value in memory and
//! reloads it at every use, so a crowded epilogue, a call or a rare branch can put reloads into a
//! loop that has registers to spare. The cure is to isolate innermost loops: each works on copies
//! of what it reads, which live no longer than it does, and each rare branch in it starts with a
//! barrier, which makes the allocator save and restore registers inside the branch. Copies cost a
//! little, so at first loops are isolated only in a function that looks crowded. If one of them
//! spills, a second attempt keeps no constants in registers or makes the other choice, and the
//! better of the two is taken.

use super::graph::{Callee, Graph, Heat, Node};
use super::lowering::{MARGIN, Plan, lower};
use super::object::Pool;
use super::{Machine, usage};
use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::Function;
use regalloc2::{
    Algorithm, Allocation, Block, Ctx, Edit, InstOrEdit, Output, PRegSet, RegallocOptions,
};

/// One attempt at a function, whose memory serves the next function too.
#[derive(Default)]
struct Attempt<M: Machine> {
    graph: Graph<M>,
    context: Ctx,
}

/// Lowers functions and allocates their registers.
#[derive(Default)]
pub struct Allocator<M: Machine> {
    first: Attempt<M>,
    second: Attempt<M>,
}

/// A function whose registers have been allocated.
pub struct Allocated<'a, M: Machine> {
    pub graph: &'a Graph<M>,
    pub output: &'a Output,
    pub pool: Pool,
    /// The instructions in innermost loops that touch a spill slot.
    pub spills: usize,
}

/// Something to encode.
pub enum Step<'a, M: Machine> {
    /// An instruction, and where its operands are.
    Instruction(&'a M::Instruction, &'a [Allocation]),
    Call(Callee),
    /// A move between different places, of which one at least is a register.
    Move {
        from: Allocation,
        to: Allocation,
    },
}

impl<M: Machine> Allocator<M> {
    /// Selects instructions for `function` and allocates their registers.
    pub fn run(&mut self, function: &Function) -> Result<Allocated<'_, M>> {
        let usage = usage::analyse::<M>(function);
        let pressure = usage::pressure::<M>(function, &usage);
        let isolates = pressure.iter().any(|&taken| taken + MARGIN > M::VECTOR_REGISTERS);
        let plan = Plan { usage: &usage, isolates, pressure: Some(&pressure) };
        let first = self.first.run(function, plan)?;
        if first.spills == 0 {
            return Ok(first);
        }
        let isolates = !isolates || first.graph.keeps_constants;
        let second = self.second.run(function, Plan { isolates, pressure: None, ..plan })?;
        Ok(if second.spills < first.spills { second } else { first })
    }
}

impl<M: Machine> Attempt<M> {
    fn run(&mut self, function: &Function, plan: Plan) -> Result<Allocated<'_, M>> {
        let pool = lower(function, plan, &mut self.graph);
        let (graph, validate_ssa) = (&self.graph, cfg!(debug_assertions));
        let options =
            RegallocOptions { verbose_log: false, validate_ssa, algorithm: Algorithm::Ion };
        let output = regalloc2::run_with_ctx(graph, M::registers(), &options, &mut self.context)
            .map_err(|error| Error::new(ErrorKind::Internal, "allocate", error.to_string()))?;
        let mut allocated = Allocated { graph, output, pool, spills: 0 };
        if output.num_spillslots > 0 {
            let innermost = allocated.blocks().filter(|&x| allocated.heat(x) == Heat::Innermost);
            let spills = innermost.flat_map(|x| allocated.steps(x)).filter(|step| match step {
                Step::Instruction(_, places) => places.iter().any(|place| place.is_stack()),
                Step::Call(_) => false,
                Step::Move { from, to } => from.is_stack() || to.is_stack(),
            });
            allocated.spills = spills.count();
        }
        Ok(allocated)
    }
}

impl<'a, M: Machine> Allocated<'a, M> {
    fn blocks(&self) -> impl Iterator<Item = Block> + use<M> {
        (0..self.graph.blocks.len()).map(Block::new)
    }

    fn heat(&self, block: Block) -> Heat {
        self.graph.blocks[block.index()].heat
    }

    /// The registers that the function uses.
    pub fn registers(&self) -> PRegSet {
        let moved = self.output.edits.iter().map(|(_, Edit::Move { to, .. })| to);
        self.output.allocs.iter().chain(moved).filter_map(|place| place.as_reg()).collect()
    }

    /// Stands for the function's epilogue.
    pub fn exit(&self) -> Block {
        Block::new(self.graph.blocks.len())
    }

    /// What `block` does before it jumps, branches or returns.
    pub fn steps(&self, block: Block) -> impl Iterator<Item = Step<'a, M>> + use<'a, M> {
        let (graph, output) = (self.graph, self.output);
        output.block_insts_and_edits(graph, block).filter_map(move |item| match item {
            InstOrEdit::Edit(&Edit::Move { from, to }) => Some(Step::Move { from, to }),
            InstOrEdit::Inst(node) => {
                match (&graph.nodes[node.index()], output.inst_allocs(node)) {
                    (Node::Machine(instruction), places) => {
                        Some(Step::Instruction(instruction, places))
                    }
                    (&Node::Call(callee), _) => Some(Step::Call(callee)),
                    (Node::Copy, &[to, from]) if from != to => Some(Step::Move { from, to }),
                    _ => None,
                }
            }
        })
    }

    /// The blocks that hold code, in the order for memory: the common ones, the exit, the rare ones.
    pub fn layout(&self) -> Vec<Placed<M>> {
        let ending = |block: Block| {
            let block = &self.graph.blocks[block.index()];
            match self.graph.nodes[block.nodes.end - 1] {
                Node::Branch(test) => (Some((test, block.successors[0])), block.successors[1]),
                Node::Jump => (None, block.successors[0]),
                _ => (None, self.exit()),
            }
        };
        let is_empty = |block| ending(block).0.is_none() && self.steps(block).next().is_none();
        let empty: Vec<bool> = self.blocks().map(is_empty).chain([false]).collect();
        let past_empty = |mut block: Block| {
            while empty[block.index()] {
                block = ending(block).1;
            }
            block
        };
        let part = |rare: bool| {
            let belongs = move |&x: &Block| (self.heat(x) == Heat::Rare) == rare;
            self.blocks().filter(belongs).filter(|block| !empty[block.index()])
        };
        let order: Vec<Block> = part(false).chain([self.exit()]).chain(part(true)).collect();
        let place = |(number, &block): (usize, &Block)| {
            let Some(basic) = self.graph.blocks.get(block.index()) else {
                return Placed { block, is_aligned: false, branch: None, jump: None };
            };
            let following = order.get(number + 1).copied();
            let (branch, next) = ending(block);
            let (branch, next) = match branch.map(|(test, target)| (test, past_empty(target))) {
                Some((test, target)) if Some(target) == following => {
                    (Some((M::opposite(test), past_empty(next))), target)
                }
                branch => (branch, past_empty(next)),
            };
            let is_aligned = basic.is_loop_head && basic.heat == Heat::Innermost;
            Placed { block, is_aligned, branch, jump: (Some(next) != following).then_some(next) }
        };
        order.iter().enumerate().map(place).collect()
    }
}

/// A block in the layout.
pub struct Placed<M: Machine> {
    pub block: Block,
    pub is_aligned: bool,
    /// Where it goes if a condition holds.
    pub branch: Option<(M::Condition, Block)>,
    /// Where it goes otherwise, unless that is the next block.
    pub jump: Option<Block>,
}
