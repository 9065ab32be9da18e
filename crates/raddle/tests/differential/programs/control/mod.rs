//! Random programs with loops, branches, batching and derivatives, nested freely.
//!
//! The reference interpreter sees a graph that has already been hoisted, batched and differentiated. So
//! the right answer comes from the host instead, which runs loops and branches as Rust's own, maps one
//! element at a time, and differentiates the straight-line code that results.
//!
//! Note [Wrapping or smooth]. A carry changes from trip to trip, so no step can be approved for its
//! operands as Note [No tolerances] has it. Either a program computes in integers, which wrap and so have
//! one right answer, or it is a well-conditioned function in `f64`, which has derivatives. The back ends of
//! one family must give the same bits for both.

mod evaluate;
mod expressions;
mod host;
mod language;
mod run;
mod shrink;
mod staged;
mod statements;

use super::{check_seeds, shrinks};
use run::Coverage;
use statements::{Scale, generate};
use std::ops::Range;

fn check(scale: &Scale, seeds: Range<u64>, is_enough: fn(&Coverage) -> bool) {
    let check = |seed, coverage: &mut Coverage| {
        let (program, plan) = (generate(scale, seed), scale.plan(seed));
        let (program, failure) = *run::check(&program, plan, coverage).err()?;
        let first = failure.to_string();
        if !shrinks() {
            return Some(format!("{first}\n{program}"));
        }
        let (program, failure) = shrink::shrink(program, plan, failure);
        // With `RADDLE_DUMP`, the last folder is then that of the failure.
        _ = run::check_values(&program, plan);
        Some(format!("{first}\nand after shrinking, {failure}\n{program}"))
    };
    check_seeds(seeds, check, is_enough);
}

#[test]
fn small_carries_match_the_host() {
    check(&Scale::SMALL, 0..200, |x| x.differences >= 40 && x.in_registers >= 40 && x.refused >= 2);
}

#[test]
fn medium_carries_match_the_host() {
    check(&Scale::MEDIUM, 0..100, |x| x.dynamic >= 5 && x.alternating >= 3 && x.set_aside >= 3);
}

#[test]
fn large_carries_match_the_host() {
    check(&Scale::LARGE, 0..8, |x| x.programs > x.refused);
}
