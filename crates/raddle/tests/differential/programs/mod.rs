//! Random programs, run on every back end and compared with the reference interpreter.
//!
//! Note [No tolerances]. The compiler may fuse a product into a sum and reassociate a reduction, and
//! its elementary functions are within 2 ULP. A tolerance for that would hide a dropped or repeated
//! cell, and a comparison downstream would still raise false alarms. So a program keeps only those
//! steps whose operands leave the liberties nothing to change (see [`oracle`]), and its results must
//! equal the reference's bit for bit. The same code then runs again on rough data, where rounding
//! does show, and the back ends and thread counts must agree among themselves.
//!
//! `RADDLE_SEEDS=1000..2000` runs other seeds, and prints each as it starts in case of a crash. With
//! `RADDLE_ROUNDS=1..10`, each family takes its usual number of new seeds in each round.
//! `RADDLE_FIRST_FAILURE=1` stops at one failure, and does not shrink it.
//! Programs with loops and branches are in [`control`], and those aimed at one optimisation in [`shapes`].

mod control;
mod generator;
mod guarded;
mod input;
mod motifs;
mod oracle;
mod program;
mod run;
mod shapes;
mod shrink;

use generator::Scale;
use run::Coverage;
use std::fmt::Debug;
use std::ops::Range;

/// Shrinking is slow, and more failures than this mostly repeat themselves.
const MOST_FAILURES: usize = 3;

fn range_in(variable: &str) -> Option<Range<u64>> {
    let text = std::env::var(variable).ok()?;
    let (first, end) = text.split_once("..").expect("a range is FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

fn chosen_seeds() -> Option<Range<u64>> {
    range_in("RADDLE_SEEDS")
}

fn shrinks() -> bool {
    std::env::var_os("RADDLE_FIRST_FAILURE").is_none()
}

/// Reports the failures of `check`. If the seeds are these, `is_enough` must hold of what they reach.
fn check_seeds<C: Default + Debug>(
    seeds: Range<u64>,
    check: impl Fn(u64, &mut C) -> Option<String>,
    is_enough: fn(&C) -> bool,
) {
    let rounds = range_in("RADDLE_ROUNDS").map(|x| x.start * seeds.end..x.end * seeds.end);
    let (chosen, mut coverage) = (chosen_seeds().or(rounds), C::default());
    let failure = |seed: u64| {
        if chosen.is_some() {
            eprintln!("seed {seed}");
        }
        let failure = format!("seed {seed}: {}", check(seed, &mut coverage)?);
        if chosen.is_some() {
            eprintln!("{failure}");
        }
        Some(failure)
    };
    let seeds = chosen.clone().unwrap_or(seeds);
    let failures: Vec<_> =
        seeds.filter_map(failure).take(if shrinks() { MOST_FAILURES } else { 1 }).collect();
    println!("{} cases, {coverage:?}", run::CASES.take());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(chosen.is_some() || is_enough(&coverage), "too little was reached: {coverage:?}");
}

fn check(scale: &Scale, seeds: Range<u64>, is_enough: fn(&Coverage) -> bool) {
    let check = |seed, coverage: &mut Coverage| {
        let plan = scale.plan(seed);
        let Ok(program) = std::panic::catch_unwind(|| generator::generate(scale, seed)) else {
            return Some("a step panicked while the program was generated".into());
        };
        let failure = run::check(&program, plan, coverage).err()?;
        let (program, failure) =
            if shrinks() { shrink::shrink(program, plan, failure) } else { (program, failure) };
        Some(format!("{failure}\n{program}"))
    };
    check_seeds(seeds, check, is_enough);
}

#[test]
fn small_programs_match_the_reference() {
    check(&Scale::SMALL, 0..2000, |x| x.run_time_sizes >= 50 && x.refused_indices >= 50);
}

#[test]
fn medium_programs_match_the_reference() {
    check(&Scale::MEDIUM, 0..400, |x| x.tiled >= 10 && x.banded >= 10);
}

#[test]
fn large_programs_match_the_reference() {
    check(&Scale::LARGE, 0..40, |x| x.tiled >= 3 && x.banded >= 10);
}
