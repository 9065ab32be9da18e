//! How each value is used: whether at all, until when, and whether its users can compute it.

use super::{Fold, Machine};
use raddle_kernel::{Address, Binary, Block, Function, Op, Value};
use regalloc2::RegClass;

/// Bounds the recursion of selection through chains of deferred instructions.
const DEEPEST_FOLD: u8 = 6;

/// A place between instructions.
#[derive(Clone, Copy, Default)]
struct Point {
    /// Rises in program order.
    position: u32,
    /// How many instructions that may write memory come before.
    writes: u32,
    block: u32,
    /// How many loops enclose it.
    loops: u16,
    /// How many deferred instructions lie between here and the one that is selected in its place.
    folds: u8,
}

/// What is known of one value.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Where it is computed.
    point: Point,
    /// Where its last user is computed.
    user: Point,
    uses: u32,
    /// Some user cannot compute it.
    pinned: bool,
    /// Its users can compute it, however many there are.
    repeatable: bool,
    /// The position of its last use, or of the end of a loop that keeps it alive. For a loop
    /// itself, the position of its end.
    pub last_use: u32,
    /// It is left for its users to compute.
    pub deferred: bool,
}

impl Usage {
    /// Where it is computed, in the numbering of [`Usage::last_use`].
    pub fn position(&self) -> u32 {
        self.point.position
    }

    /// Whether any instruction that runs reads it.
    pub fn is_used(&self) -> bool {
        self.uses > 0
    }
}

/// The usage of every value, indexed by [`Value`].
pub fn analyse<M: Machine>(function: &Function) -> Vec<Usage> {
    let values = vec![Usage::default(); function.instructions.len()];
    let mut analysis =
        Analysis { function, values, ends: Vec::new(), loop_ends: Vec::new(), fold: M::fold };
    analysis.number(&function.body, &mut Point::default());
    analysis.count(&function.body, None);
    analysis.values
}

/// About how many vector registers are taken after each position. A call takes them all.
pub fn pressure<M: Machine>(function: &Function, usage: &[Usage]) -> Vec<i32> {
    let last = usage.iter().map(|usage| usage.last_use.max(usage.position())).max().unwrap_or(0);
    let mut changes = vec![0; last as usize + 2];
    for (instruction, usage) in function.instructions.iter().zip(usage) {
        let (count, end) = match instruction.op {
            Op::Call(_) => (M::VECTOR_REGISTERS, usage.position() + 1),
            _ if usage.deferred || !usage.is_used() => continue,
            _ => (i32::from(M::class(instruction.kind) == RegClass::Float), usage.last_use),
        };
        changes[usage.position() as usize] += count;
        changes[end as usize] -= count;
    }
    (1..changes.len()).for_each(|position| changes[position] += changes[position - 1]);
    changes
}

/// The value of a scalar `I64` constant.
pub fn known(function: &Function, value: Value) -> Option<i64> {
    if let Op::Constant(bits) = function[value].op { Some(bits as i64) } else { None }
}

/// The same address, with constant terms moved into the offset and shifts into the scale.
pub fn simplify_address(function: &Function, mut address: Address) -> Address {
    let with_constant = |value: Value| match function[value].op {
        Op::Binary(op, x, y) => Some((op, x, known(function, y)?)),
        _ => None,
    };
    let moved = |offset: i32, constant: i64, scale: u8| {
        // Half of the range is left for the pieces of a partial access.
        let sum = constant.checked_mul(scale.into())?.checked_add(offset.into())?;
        (sum.unsigned_abs() < 1 << 30).then_some(sum as i32)
    };
    while let Some((Binary::Add, base, constant)) = with_constant(address.base)
        && let Some(offset) = moved(address.offset, constant, 1)
    {
        address = Address { base, offset, ..address };
    }
    while let Some((index, scale)) = address.index {
        let (index, constant) = match (known(function, index), with_constant(index)) {
            (Some(constant), _) => (None, constant),
            (_, Some((Binary::Add, x, constant))) => (Some((x, scale)), constant),
            (_, Some((Binary::ShiftLeft, x, count @ 0..=3))) if scale << count <= 8 => {
                (Some((x, scale << count)), 0)
            }
            _ => break,
        };
        let Some(offset) = moved(address.offset, constant, scale) else { break };
        address = Address { index, offset, ..address };
    }
    address
}

/// Visits the operands that selection reads, which are those of simplified addresses.
pub fn for_each_operand(function: &Function, op: &Op, mut visit: impl FnMut(Value)) {
    let (address, others) = match *op {
        Op::Load { place, .. } => (place.address, [place.count, None]),
        Op::Store { place, value, .. } => (place.address, [place.count, Some(value)]),
        Op::Prefetch(address) => (address, [None, None]),
        _ => return op.for_each_operand(visit),
    };
    let Address { base, index, .. } = simplify_address(function, address);
    visit(base);
    index.map(|index| index.0).into_iter().chain(others.into_iter().flatten()).for_each(visit);
}

struct Analysis<'a> {
    function: &'a Function,
    values: Vec<Usage>,
    /// The ends of the blocks, in program order.
    ends: Vec<Point>,
    /// The positions of the ends of the enclosing loops, outermost first.
    loop_ends: Vec<u32>,
    fold: fn(&Function, Value, &Op) -> Fold,
}

impl Analysis<'_> {
    /// Gives each instruction and parameter its point.
    fn number(&mut self, block: &Block, point: &mut Point) {
        point.position += 1;
        let identity = point.position;
        point.block = identity;
        block.parameters.iter().for_each(|value| self.values[value.0 as usize].point = *point);
        for &value in &block.instructions {
            point.position += 1;
            self.values[value.0 as usize].point = *point;
            let op = &self.function[value].op;
            if !op.has_effect() || matches!(op, Op::Prefetch(_)) {
                continue;
            }
            let loops = u16::from(matches!(op, Op::For(_) | Op::Repeat(_)));
            point.loops += loops;
            op.blocks().iter().for_each(|inner| self.number(inner, point));
            point.loops -= loops;
            point.block = identity;
            point.writes += 1;
            self.values[value.0 as usize].last_use = point.position;
            op.outputs().iter().for_each(|output| self.values[output.0 as usize].point = *point);
        }
        point.position += 1;
        self.ends.push(*point);
    }

    /// Goes backwards, so that all uses of a value are known when it is reached.
    fn count(&mut self, block: &Block, owner: Option<&Op>) {
        let function = self.function;
        let end = self.ends.pop().expect("every block was numbered");
        let enclosing = self.loop_ends.len();
        if let Some(Op::For(_) | Op::Repeat(_)) = owner {
            self.loop_ends.push(end.position);
        }
        if let Some(owner) = owner {
            block.results.iter().for_each(|&result| self.record(result, owner, end, 1));
        }
        if let Some(Op::For(each)) = owner {
            // The test at the bottom reads these.
            for value in [each.end, block.parameters[0]] {
                self.record(value, &Op::Parameter, end, 1);
                self.values[value.0 as usize].pinned = true;
            }
        }
        for &value in block.instructions.iter().rev() {
            let op = &function[value].op;
            let usage = &mut self.values[value.0 as usize];
            if op.has_effect() {
                op.blocks().iter().rev().for_each(|inner| self.count(inner, Some(op)));
            } else if usage.uses == 0 {
                continue;
            } else {
                let overwritten = matches!(op, Op::Load { invariant: false, .. })
                    && usage.user.writes != usage.point.writes;
                let few_uses = usage.uses == 1 || usage.repeatable;
                usage.deferred =
                    !usage.pinned && few_uses && !overwritten && usage.user.folds < DEEPEST_FOLD;
            }
            let (point, times) = match self.values[value.0 as usize] {
                Usage { deferred: true, user, uses, .. } => {
                    (Point { folds: user.folds + 1, ..user }, uses)
                }
                Usage { point, .. } => (point, 1),
            };
            for_each_operand(function, op, |operand| self.record(operand, op, point, times));
        }
        self.loop_ends.truncate(enclosing);
    }

    /// Notes that `user` reads `value` so many times, the last of them at `point`.
    fn record(&mut self, value: Value, user: &Op, point: Point, times: u32) {
        let fold = match self.function[value].op {
            Op::Constant(_) => return,
            // Reading it again is cheaper than keeping it across calls.
            Op::Argument(_) if matches!(user, Op::Call(_)) => Fold::Always,
            Op::Load { .. } | Op::Argument(_) => Fold::Once,
            _ => (self.fold)(self.function, value, user),
        };
        let usage = &mut self.values[value.0 as usize];
        usage.pinned |= fold == Fold::Never || point.block != usage.point.block;
        usage.repeatable = fold == Fold::Always && (usage.repeatable || usage.uses == 0);
        usage.uses = usage.uses.saturating_add(times);
        let folds = usage.user.folds.max(point.folds);
        if point.position > usage.user.position {
            usage.user = point;
        }
        usage.user.folds = folds;
        let outermost = self.loop_ends.get(usize::from(usage.point.loops));
        let last_use = outermost.map_or(point.position, |&end| end + 1);
        usage.last_use = usage.last_use.max(last_use);
    }
}
