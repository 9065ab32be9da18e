//! Interleaves independent runs of instructions.
//!
//! A processor looks only some dozens of instructions ahead, so it cannot overlap two long chains of
//! dependent operations that follow one another. Dealt out in turns, they hide each other's latency.

use crate::{Instruction, Value};

/// The newest value from before `start` that `value` uses, inside its blocks too.
fn newest_use(instructions: &[Instruction], value: Value, start: Value) -> Option<Value> {
    let op = &instructions[value.0 as usize].op;
    let mut newest = None;
    let mut note = |used: Value| newest = newest.max(Some(used).filter(|&used| used < start));
    op.for_each_operand(&mut note);
    for block in op.blocks() {
        let inner = block.instructions.iter().filter_map(|&x| newest_use(instructions, x, start));
        inner.chain(block.results.iter().copied()).for_each(&mut note);
    }
    newest
}

/// Deals out `runs` in turns. Each is the first value that it defined and its instructions, and may
/// use values of the runs before it.
pub(crate) fn interleave(instructions: &[Instruction], runs: &[(Value, Vec<Value>)]) -> Vec<Value> {
    let (mut order, mut taken) = (Vec::new(), vec![0; runs.len()]);
    while runs.iter().zip(&taken).any(|(run, &taken)| taken < run.1.len()) {
        for (position, (start, run)) in runs.iter().enumerate() {
            let Some(&next) = run.get(taken[position]) else { continue };
            // Values are numbered in order, so an earlier run has defined one if it has got that far.
            let needed = newest_use(instructions, next, *start);
            let has_defined_it = |((start, run), &taken): (&(Value, Vec<Value>), &usize)| {
                needed < Some(*start)
                    || taken == run.len()
                    || needed <= run[..taken].last().copied()
            };
            if runs[..position].iter().zip(&taken).all(has_defined_it) {
                order.push(next);
                taken[position] += 1;
            }
        }
    }
    order
}
