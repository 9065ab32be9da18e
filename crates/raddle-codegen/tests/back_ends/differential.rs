//! Random programs must write the same bytes in each back end as in the interpreter.

use crate::generator::{self, CASE_BYTES, SLOT_BYTES};
use crate::harness::{Outcome, interpreted, run_c, run_native};
use fastrand::Rng;
use raddle_codegen::InstructionSet;
use raddle_kernel::{Program, Target};
use std::ops::Range;

fn agrees(
    target: Target,
    seeds: Range<u64>,
    cases: usize,
    run: impl Fn(&Program, &[u8]) -> Outcome,
) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let (program, input) =
            (generator::program(&mut random, target, cases), generator::input(&mut random));
        let (expected, actual) = (interpreted(&program, &input).bytes, run(&program, &input).bytes);
        if let Some(first) = expected.iter().zip(&actual).position(|(x, y)| x != y) {
            let (case, start) = (first / CASE_BYTES, first / SLOT_BYTES * SLOT_BYTES);
            panic!(
                "seed {seed}, case {case}, offset {}:\nexpected {:02x?}\n   found {:02x?}\n{}",
                start % CASE_BYTES,
                &expected[start..start + SLOT_BYTES],
                &actual[start..start + SLOT_BYTES],
                program.functions[case + 1],
            );
        }
    }
}

/// `RADDLE_SEEDS=FIRST..END` runs other seeds.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("RADDLE_SEEDS").ok()?;
    let (first, end) = text.split_once("..").expect("RADDLE_SEEDS is FIRST..END");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

fn native_code_agrees(set: InstructionSet) {
    if set.is_supported() {
        agrees(set.target(), chosen_seeds().unwrap_or(0..40), 50, |program, input| {
            run_native(program, set, input)
        });
    }
}

#[test]
fn avx2_agrees_with_the_interpreter() {
    native_code_agrees(InstructionSet::Avx2);
}

#[test]
fn avx512_agrees_with_the_interpreter() {
    native_code_agrees(InstructionSet::Avx512);
}

#[test]
fn neon_agrees_with_the_interpreter() {
    native_code_agrees(InstructionSet::Neon);
}

#[test]
fn c_agrees_with_the_interpreter() {
    agrees(Target::AVX2, 0..1, 60, |program, input| run_c(program, "", input));
}

#[test]
fn wide_c_agrees_with_the_interpreter() {
    agrees(Target::AVX512, 0..1, 30, |program, input| run_c(program, "", input));
}
