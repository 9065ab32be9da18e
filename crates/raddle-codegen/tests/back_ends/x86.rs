//! What the x86 back end's code looks like.

use crate::generator;
use crate::harness::{assert_runs, function, machine_code, reversal, shuffle};
use crate::listing::Listing;
use fastrand::Rng;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions};
use raddle_base::{DType, ScalarOp, UnaryOp};
use raddle_codegen::InstructionSet;
use raddle_kernel::*;

const FLOATS: Type = Type { lane: Lane::F32, lanes: 8 };

const SETS: [InstructionSet; 2] = [InstructionSet::Avx2, InstructionSet::Avx512];

impl Listing {
    fn of(build: impl FnOnce(&mut Builder, Value, Value)) -> Listing {
        Listing::new(&function(build), InstructionSet::Avx2)
    }
}

fn indexed(base: Value, index: Value, offset: i32) -> Address {
    Address { base, index: Some((index, 4)), offset }
}

fn apply(b: &mut Builder, op: UnaryOp, x: Value) -> Value {
    arithmetic::apply(b, ScalarOp::Unary(op), &[DType::F32], &[x])
}

/// The vectors in a row of a tile of 6 rows.
fn tile_vectors(target: Target) -> usize {
    target.vector_registers / 8
}

/// Tiles of a product of packed panels, each passed through `epilogue`.
fn matmul(target: Target, unroll: i32, epilogue: Option<UnaryOp>) -> Function {
    let (kind, vectors) =
        (Type { lanes: target.vector_bytes as u8 / 4, ..FLOATS }, tile_vectors(target));
    let (cells, offsets) = (6 * vectors, (0..).step_by(target.vector_bytes).take(vectors));
    function(|b, left, output| {
        let [right, depth, tiles, stride] = [2, 3, 4, 5].map(|position| b.argument(position));
        let zero = b.index(0);
        b.for_loop((zero, tiles, 16), &[], |b, tile, _| {
            let initial = [vec![b.float(kind, 0.0); cells], vec![left, right]].concat();
            let sums = b.for_loop((zero, depth, unroll), &initial, |b, _, carried| {
                let mut next = Values::from(carried);
                for _ in 0..unroll {
                    let columns: Values = offsets
                        .clone()
                        .map(|at| b.load(kind, Address::new(next[cells + 1], at)))
                        .collect();
                    for row in 0..6 {
                        let x = b.load(
                            Type::scalar(Lane::F32),
                            Address::new(next[cells], 4 * row as i32),
                        );
                        let x = b.splat(x, kind.lanes);
                        for (sum, &y) in next[vectors * row..].iter_mut().zip(&columns) {
                            *sum = b.multiply_add(x, y, *sum);
                        }
                    }
                    next[cells] = b.binary_with(Binary::Add, next[cells], 24);
                    next[cells + 1] = b.binary_with(
                        Binary::Add,
                        next[cells + 1],
                        (vectors * kind.bytes()) as i64,
                    );
                }
                next
            });
            let mut row = output;
            for sums in sums[..cells].chunks(vectors) {
                for (&sum, offset) in sums.iter().zip(offsets.clone()) {
                    let value = epilogue.map_or(sum, |op| apply(b, op, sum));
                    b.store(indexed(row, tile, offset), value);
                }
                row = b.add(row, stride);
            }
            Values::new()
        });
    })
}

#[test]
fn a_matmul_kernel_has_no_spills_and_no_moves() {
    for epilogue in [None, Some(UnaryOp::Tanh), Some(UnaryOp::Sin)] {
        for (set, unroll) in SETS.into_iter().flat_map(|set| (1..=4).map(move |x| (set, x))) {
            let all = Listing::new(&matmul(set.target(), unroll, epilogue), set);
            let vectors = tile_vectors(set.target());
            let row = format!("vbroadcastss {}", "vfmadd231ps ".repeat(vectors));
            let step = "vmovups ".repeat(vectors) + &row.repeat(6);
            let expected = step.repeat(unroll as usize) + "add add add cmp jl";
            assert_eq!((all.first_loop().mnemonics(), all.spills), (expected, 0), "\n{all}");
        }
    }
}

/// A loop over `count` floats, 8 at a time.
fn map(count: Option<i64>, body: impl Fn(&mut Builder, Value, Value) -> Value) -> Listing {
    Listing::of(|b, input, output| {
        let (zero, end) = (b.index(0), count.map(|count| b.index(count)));
        let end = end.unwrap_or_else(|| b.argument(2));
        b.for_loop((zero, end, 8), &[], |b, index, _| {
            let [x, y] = [input, output].map(|base| b.load(FLOATS, indexed(base, index, 0)));
            let value = body(b, x, y);
            b.store(indexed(output, index, 0), value);
            Values::new()
        });
    })
}

#[test]
fn loads_and_negations_fold() {
    let all = map(Some(64), |b, x, y| {
        let (half, x) = (b.float(FLOATS, 0.5), b.unary(Unary::Negate, x));
        let sum = b.multiply_add(x, half, y);
        b.multiply(half, sum)
    });
    let expected = "vmovups vfnmadd231ps vmulps vmovups add cmp jl";
    assert_eq!(all.first_loop().mnemonics(), expected, "\n{all}");
    assert_eq!((all.count("j"), all.count("push"), all.count("vzeroupper")), (1, 0, 1), "\n{all}");
}

#[test]
fn a_loop_keeps_constants_only_in_spare_registers() {
    for (degree, loaded) in [(8, 0..=0), (30, 17..=20)] {
        let all = map(None, |b, x, _| {
            (2..degree + 2).fold(x, |sum, coefficient| {
                let coefficient = b.float(FLOATS, coefficient.into());
                b.multiply_add(sum, x, coefficient)
            })
        });
        assert!(all.spills == 0 && loaded.contains(&all.first_loop().count("[0x")), "\n{all}");
    }
}

#[test]
fn elementary_functions_do_not_spill() {
    use UnaryOp::*;
    for op in [Exp, Log, Tanh, Sin, Tan] {
        let all = map(None, |b, x, _| apply(b, op, x));
        assert_eq!(all.spills, 0, "{op:?}\n{all}");
    }
}

#[test]
fn a_crowded_rare_branch_costs_the_loop_nothing() {
    let all = Listing::of(|b, input, output| {
        let (zero, end, initial) = (b.index(0), b.argument(2), [b.float(FLOATS, 0.0); 12]);
        let sums = b.for_loop((zero, end, 8), &initial, |b, index, sums| {
            let x = b.load(FLOATS, indexed(input, index, 0));
            let is_nan = b.compare(Predicate::Unordered, x, x);
            let is_nan = b.any(is_nan);
            let x = b.rarely(is_nan, &[x], |b| {
                let many: Vec<_> =
                    (0..12).map(|i| b.load(FLOATS, Address::new(input, 32 * i))).collect();
                let twice = many.iter().chain(&many);
                [twice.fold(x, |x, &y| b.multiply(x, y))].into_iter().collect()
            });
            sums.iter().map(|&sum| b.multiply_add(x[0], x[0], sum)).collect()
        });
        (0..).zip(sums).for_each(|(i, sum)| b.store(Address::new(output, 32 * i), sum));
    });
    let expected =
        format!("vmovups vcmpunordps vmovmskps test jne {}add cmp jl", "vfmadd231ps ".repeat(12));
    assert_eq!((all.first_loop().mnemonics(), all.spills), (expected, 0), "\n{all}");
}

#[test]
fn a_loop_with_too_many_values_reports_its_spills() {
    let all = Listing::of(|b, input, output| {
        let (zero, end, initial) = (b.index(0), b.argument(2), [b.float(FLOATS, 0.0); 18]);
        let sums = b.for_loop((zero, end, 8), &initial, |b, index, sums| {
            let x = b.load(FLOATS, indexed(input, index, 0));
            sums.iter().map(|&sum| b.add(sum, x)).collect()
        });
        (0..).zip(sums).for_each(|(i, sum)| b.store(Address::new(output, 32 * i), sum));
    });
    assert!((1..=12).contains(&all.spills), "\n{all}");
    assert_eq!(all.first_loop().count("rsp"), all.spills, "\n{all}");
}

#[test]
fn comparisons_fuse_with_their_users() {
    let all = Listing::of(|b, x, output| {
        let [y, z] = [2, 3].map(|position| b.argument(position));
        let is_outside = b.compare(Predicate::LessUnsigned, y, x);
        b.effect(Op::ReturnIf(is_outside));
        let is_less = b.compare(Predicate::Less, x, z);
        let chosen = b.select(is_less, y, x);
        b.store(Address::new(output, 0), chosen);
    });
    assert_eq!(all.mnemonics().replace("mov ", ""), "cmp jb cmp cmovl ret", "\n{all}");
}

#[test]
fn common_shuffles_take_one_instruction() {
    let cases: [(Lane, &[u8], &str); 22] = [
        (Lane::F32, &[0, 8, 1, 9, 4, 12, 5, 13], "vunpcklps"),
        (Lane::F32, &[10, 2, 11, 3, 14, 6, 15, 7], "vunpckhps"),
        (Lane::F32, &[0, 1, 8, 9, 4, 5, 12, 13], "vshufps"),
        (Lane::F32, &[1, 0, 3, 2, 5, 4, 7, 6], "vpermilps"),
        (Lane::F32, &[0, 1, 2, 3, 8, 9, 10, 11], "vinsertf128"),
        (Lane::F32, &[4, 5, 6, 7, 12, 13, 14, 15], "vperm2f128"),
        (Lane::F32, &[4, 5, 6, 7, 0, 1, 2, 3], "vperm2f128"),
        (Lane::F32, &[0, 9, 2, 11, 12, 5, 6, 7], "vblendps"),
        (Lane::F32, &[3, 8, 9, 10, 7, 12, 13, 14], "vpalignr"),
        (Lane::F32, &[7, 6, 5, 4, 3, 2, 1, 0], "vpermps"),
        (Lane::F32, &[0; 8], "vbroadcastss"),
        (Lane::I32, &[2, 6, 3, 7], "vunpckhps"),
        (Lane::F64, &[1, 5, 3, 7], "vshufps"),
        (Lane::F64, &[1, 4, 2, 7], "vshufpd"),
        (Lane::I64, &[3, 0, 1, 2], "vpermpd"),
        (Lane::F32, &[0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29], "vunpcklps"),
        (Lane::F32, &[18, 2, 19, 3, 22, 6, 23, 7, 26, 10, 27, 11, 30, 14, 31, 15], "vunpckhps"),
        (Lane::F64, &[1, 0, 3, 2, 5, 4, 7, 6], "vpermilps"),
        (Lane::F64, &[1, 9, 3, 11, 5, 13, 7, 15], "vshufps"),
        (Lane::F64, &[2, 3, 6, 7, 8, 9, 12, 13], "vshuff32x4"),
        (Lane::F64, &[7, 6, 5, 4, 3, 2, 1, 0], "vpermps"),
        (Lane::I64, &[0, 2, 4, 6, 9, 11, 13, 15], "vpermi2ps"),
    ];
    for (lane, picks, expected) in cases {
        let function = shuffle(lane, picks, 64);
        let set = if lane.bytes() * picks.len() == 64 {
            InstructionSet::Avx512
        } else {
            InstructionSet::Avx2
        };
        assert_eq!(Listing::new(&function, set).work(), expected, "{picks:?}");
    }
}

#[test]
fn avx512_masks_a_tail_and_broadcasts_as_it_loads() {
    let function = function(|b, input, output| {
        let (kind, count) = (Type { lanes: 16, ..FLOATS }, Some(b.argument(2)));
        let first = |base| Place { count, ..Address::new(base, 0).into() };
        let (x, factor) =
            (b.load(kind, first(input)), b.load(Type::scalar(Lane::F32), Address::new(input, 64)));
        let (factor, limit) = (b.splat(factor, kind.lanes), b.float(kind, 0.5));
        let product = b.multiply(x, factor);
        let is_small = b.compare(Predicate::Less, product, limit);
        let chosen = b.select(is_small, x, product);
        b.store(first(output), chosen);
    });
    let all = Listing::new(&function, InstructionSet::Avx512);
    assert_eq!(all.work(), "bzhi vmulps vcmplt_oqps vblendmps", "\n{all}");
    assert_eq!((all.count("{k"), all.count("{1to16}")), (3, 2), "\n{all}");
}

#[test]
fn a_large_frame_is_probed() {
    let (function, set) = (reversal(FLOATS, 400), InstructionSet::Avx2);
    assert_eq!(Listing::new(&function, set).count("test [rsp]"), 3);
    assert_runs(function, set, 32 * 400);
}

/// A processor that has more would run a stray instruction without complaint.
#[test]
fn code_needs_only_the_features_of_its_instruction_set() {
    use CpuidFeature::*;
    let baseline = [INTEL8086, INTEL186, INTEL386, X64, CMOV, MULTIBYTENOP, SSE];
    let extensions =
        [&[AVX, AVX2, FMA, F16C, BMI1, BMI2][..], &[AVX512F, AVX512DQ, AVX512BW, AVX512VL]];
    for (set, known) in SETS.into_iter().zip(1..) {
        let allowed = [&baseline[..], &extensions[..known].concat()].concat();
        let program = generator::program(&mut Rng::with_seed(0), set.target(), 400);
        let code = machine_code(&program.functions, set);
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
