//! Random programs must write the same bytes in each back end as in the interpreter.

use crate::generator::{self, CASE_BYTES};
use crate::harness::{interpreted, run_c, run_x86};
use fastrand::Rng;
use raddle_codegen::x86;
use raddle_kernel::Program;
use std::ops::Range;

fn agrees(seeds: Range<u64>, cases: usize, run: impl Fn(&Program, &[u8]) -> Vec<u8>) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let (program, input) =
            (generator::program(&mut random, cases), generator::input(&mut random));
        let (expected, actual) = (interpreted(&program, &input), run(&program, &input));
        if let Some(first) = expected.iter().zip(&actual).position(|(x, y)| x != y) {
            let (case, start) = (first / CASE_BYTES, first / 32 * 32);
            panic!(
                "seed {seed}, case {case}, offset {}:\nexpected {:02x?}\n   found {:02x?}\n{}",
                start % CASE_BYTES,
                &expected[start..start + 32],
                &actual[start..start + 32],
                program.functions[case + 1],
            );
        }
    }
}

#[test]
fn x86_agrees_with_the_interpreter() {
    if x86::is_supported() {
        agrees(0..40, 50, run_x86);
    }
}

#[test]
fn c_agrees_with_the_interpreter() {
    agrees(0..1, 60, run_c);
}
