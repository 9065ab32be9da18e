//! Makes a failing program smaller for as long as it fails in the same way.

use super::input::{Fill, Input, Passing};
use super::oracle::Oracle;
use super::program::{Op, Program, Step};
use super::run::{Coverage, Failure, Plan, check};
use std::collections::BTreeSet;

/// Bounds the time that a large program takes, in cells computed by the oracle.
const MOST_WORK: f64 = 3e7;

fn inputs(program: &mut Program) -> impl Iterator<Item = &mut Input> {
    program.steps.iter_mut().filter_map(|step| match &mut step.op {
        Op::Input(input) => Some(input),
        _ => None,
    })
}

fn candidates(program: &Program, oracle: &Oracle) -> Vec<Program> {
    let mut candidates = Vec::new();
    let mut propose = |change: &dyn Fn(&mut Program)| {
        let mut candidate = program.clone();
        change(&mut candidate);
        candidates.push(candidate.pruned());
    };
    for step in (0..program.steps.len()).filter(|&step| program.outputs != [step]) {
        propose(&|x| x.outputs = vec![step]);
    }
    for output in (0..program.outputs.len()).filter(|_| program.outputs.len() > 2) {
        propose(&|x| _ = x.outputs.remove(output));
    }
    for (position, step) in program.steps.iter().enumerate().rev() {
        let value = &oracle.values[position];
        if !step.operands.is_empty() {
            let (dtype, shape) = (value.dtype(), value.extents().unwrap());
            let (fill, passing) = (Fill::Whole(3), Passing::Borrowed);
            let op = Op::Input(Input { dtype, shape, fill, passing, seed: position as u16 });
            propose(&|x| x.steps[position] = Step { op: op.clone(), operands: Vec::new() });
        }
        for &operand in &step.operands {
            propose(&|x| {
                let uses = x.steps.iter_mut().flat_map(|x| &mut x.operands).chain(&mut x.outputs);
                uses.filter(|used| **used == position).for_each(|used| *used = operand);
            });
        }
    }
    let mut copy = program.clone();
    let extents: BTreeSet<_> = inputs(&mut copy).flat_map(|input| input.shape.clone()).collect();
    for &old in extents.iter().rev() {
        for new in BTreeSet::from([1, 2, old / 2, old * 7 / 8]).range(1..old.max(1)) {
            propose(&|x| {
                for Input { shape, fill, .. } in inputs(x) {
                    shape.iter_mut().filter(|extent| **extent == old).for_each(|x| *x = *new);
                    if *fill == Fill::Positions(old) {
                        *fill = Fill::Positions(*new);
                    }
                }
            });
        }
    }
    for (position, input) in inputs(&mut copy).enumerate() {
        if input.passing != Passing::Borrowed {
            propose(&|x| inputs(x).nth(position).unwrap().passing = Passing::Borrowed);
        }
        if !matches!(input.fill, Fill::Whole(3) | Fill::Positions(_)) {
            propose(&|x| inputs(x).nth(position).unwrap().fill = Fill::Whole(3));
        }
    }
    candidates
}

pub fn shrink(mut program: Program, plan: Plan, mut failure: Failure) -> (Program, Failure) {
    let (mut oracle, mut work) = (Oracle::of(&program).expect("the oracle made it"), 0.0);
    loop {
        let still_fails = |candidate: Program| {
            let oracle = (work < MOST_WORK).then(|| Oracle::of(&candidate))??;
            work += oracle.values.iter().map(super::oracle::count).sum::<f64>();
            let next = check(&candidate, plan, &mut Coverage::default()).err()?;
            next.is_like(&failure).then_some((candidate, oracle, next))
        };
        match candidates(&program, &oracle).into_iter().find_map(still_fails) {
            Some(smaller) => (program, oracle, failure) = smaller,
            None => return (program, failure),
        }
    }
}
