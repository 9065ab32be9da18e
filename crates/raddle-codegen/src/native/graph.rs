//! Basic blocks of machine instructions over virtual registers, as `regalloc2` reads them.

use super::Machine;
use raddle_kernel::FunctionId;
use regalloc2::{Block, Inst, InstRange, Operand, PRegSet, RegClass, VReg};
use smallvec::SmallVec;
use std::ops::Range;

/// An entry in a basic block.
pub enum Node<M: Machine> {
    Machine(M::Instruction),
    /// Defines the registers in which the function's arguments and context arrive.
    Enter,
    Call(Callee),
    /// Copies its second operand to its first. The allocator treats the two as unrelated.
    Copy,
    /// Does nothing, but no value stays in a register across it.
    Barrier,
    /// Goes to the only successor.
    Jump,
    /// Goes to the first successor if the condition holds, and to the second if not.
    Branch(M::Condition),
    Return,
}

/// What a call runs. The arguments are in the frame, and encoding passes their address.
#[derive(Clone, Copy)]
pub enum Callee {
    /// The context is in the second of [`Machine::PARAMETERS`].
    Function(FunctionId),
    /// `Context::external`, likewise.
    External,
    /// `Context::parallel`, with this task. The context is in the first parameter and the count in the fourth.
    Parallel(FunctionId),
}

/// How often a block runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Heat {
    /// It is kept out of the way.
    Rare,
    #[default]
    Ordinary,
    /// It is in a loop that holds no other, rare ones aside.
    Innermost,
}

/// Nodes that run in order. The last is a jump, a branch or a return.
#[derive(Default)]
pub struct BasicBlock {
    pub nodes: Range<usize>,
    pub successors: SmallVec<Block, 2>,
    predecessors: SmallVec<Block, 2>,
    /// In [`Graph::carried`], as are the arguments of its jump.
    parameters: Range<usize>,
    arguments: Range<usize>,
    pub heat: Heat,
    pub is_loop_head: bool,
}

/// One function. Blocks are in program order, rare ones too, because the allocator reads the depth
/// of loops from that order.
#[derive(Default)]
pub struct Graph<M: Machine> {
    pub machine: M,
    /// Whether some loop keeps a constant in a register.
    pub keeps_constants: bool,
    /// The most arguments that a call passes, if there is a call.
    pub outgoing: Option<usize>,
    pub blocks: Vec<BasicBlock>,
    pub nodes: Vec<Node<M>>,
    /// The operands of all nodes, and where each node's end.
    operands: Vec<Operand>,
    operand_ends: Vec<u32>,
    carried: Vec<VReg>,
    registers: usize,
}

impl<M: Machine> Graph<M> {
    /// Empties the graph and keeps its memory.
    pub fn clear(&mut self) {
        self.machine = M::default();
        self.keeps_constants = false;
        self.outgoing = None;
        self.blocks.clear();
        self.nodes.clear();
        self.operands.clear();
        self.operand_ends.clear();
        self.carried.clear();
        self.registers = 0;
    }

    /// A new virtual register. They are numbered from 0.
    pub fn register(&mut self, class: RegClass) -> VReg {
        self.registers += 1;
        VReg::new(self.registers - 1, class)
    }

    /// Adds an operand to the node that is pushed next.
    pub fn operand(&mut self, operand: Operand) {
        self.operands.push(operand);
    }

    /// Appends to the last block.
    pub fn push(&mut self, node: Node<M>) {
        self.nodes.push(node);
        self.operand_ends.push(self.operands.len() as u32);
    }

    /// Begins a block, as the next successor of each of `predecessors`.
    pub fn begin(&mut self, predecessors: &[Block], parameters: &[VReg], heat: Heat) -> Block {
        let block = Block::new(self.blocks.len());
        let (nodes, parameters) = (self.nodes.len()..0, self.carry(parameters));
        self.blocks.push(BasicBlock { nodes, parameters, heat, ..BasicBlock::default() });
        predecessors.iter().for_each(|&predecessor| self.connect(predecessor, block));
        block
    }

    /// Ends the last block. Only a jump has arguments.
    pub fn end(&mut self, node: Node<M>, arguments: &[VReg]) -> Block {
        self.push(node);
        let (last, arguments) = (self.blocks.len() - 1, self.carry(arguments));
        self.blocks[last].nodes.end = self.nodes.len();
        self.blocks[last].arguments = arguments;
        Block::new(last)
    }

    /// Makes `to` the next successor of `from`.
    pub fn connect(&mut self, from: Block, to: Block) {
        self.blocks[from.index()].successors.push(to);
        self.blocks[to.index()].predecessors.push(from);
    }

    fn carry(&mut self, registers: &[VReg]) -> Range<usize> {
        self.carried.extend_from_slice(registers);
        self.carried.len() - registers.len()..self.carried.len()
    }
}

impl<M: Machine> regalloc2::Function for Graph<M> {
    fn num_insts(&self) -> usize {
        self.nodes.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let nodes = &self.blocks[block.index()].nodes;
        InstRange::new(Inst::new(nodes.start), Inst::new(nodes.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.carried[self.blocks[block.index()].parameters.clone()]
    }

    fn is_ret(&self, node: Inst) -> bool {
        matches!(self.nodes[node.index()], Node::Return)
    }

    fn is_branch(&self, node: Inst) -> bool {
        matches!(self.nodes[node.index()], Node::Jump | Node::Branch(_))
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.carried[self.blocks[block.index()].arguments.clone()]
    }

    fn inst_operands(&self, node: Inst) -> &[Operand] {
        let start = node.index().checked_sub(1).map_or(0, |before| self.operand_ends[before]);
        &self.operands[start as usize..self.operand_ends[node.index()] as usize]
    }

    fn inst_clobbers(&self, node: Inst) -> PRegSet {
        match &self.nodes[node.index()] {
            Node::Call(_) => M::CALL_CLOBBERS,
            Node::Barrier => M::registers().into(),
            _ => PRegSet::empty(),
        }
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        self.machine.slot_words(class)
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].heat == Heat::Rare
    }
}
