//! Random programs must write the same bytes in each back end as in the interpreter.

use crate::generator::{self, CASE_BYTES, SLOT_BYTES};
use crate::harness::{interpreted, machine_code, run_c, run_x86};
use fastrand::Rng;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions};
use raddle_codegen::x86::InstructionSet;
use raddle_kernel::{Program, Target};
use std::ops::Range;

fn agrees(
    target: Target,
    seeds: Range<u64>,
    cases: usize,
    run: impl Fn(&Program, &[u8]) -> Vec<u8>,
) {
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let (program, input) =
            (generator::program(&mut random, target, cases), generator::input(&mut random));
        let (expected, actual) = (interpreted(&program, &input), run(&program, &input));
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

fn native_code_agrees(set: InstructionSet) {
    if set.is_supported() {
        agrees(set.target(), 0..40, 50, |program, input| run_x86(program, set, input));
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
fn c_agrees_with_the_interpreter() {
    agrees(Target::AVX2, 0..1, 60, run_c);
    agrees(Target::AVX512, 0..1, 30, run_c);
}

/// A processor that has more would run a stray instruction without complaint.
#[test]
fn code_needs_only_the_features_of_its_instruction_set() {
    use CpuidFeature::*;
    let baseline = [INTEL8086, INTEL186, INTEL386, X64, CMOV, MULTIBYTENOP, SSE];
    let extensions =
        [&[AVX, AVX2, FMA, F16C, BMI1, BMI2][..], &[AVX512F, AVX512DQ, AVX512BW, AVX512VL]];
    for (set, known) in InstructionSet::ALL.into_iter().zip(1..) {
        let allowed = [&baseline[..], &extensions[..known].concat()].concat();
        let code =
            machine_code(&generator::program(&mut Rng::with_seed(0), set.target(), 400), set);
        for function in code.functions {
            for instruction in Decoder::new(64, &code.bytes[function], DecoderOptions::NONE) {
                let needed = instruction.cpuid_features();
                assert!(
                    needed.iter().all(|x| allowed.contains(x)),
                    "{instruction} needs {needed:?}"
                );
            }
        }
    }
}
