//! What the AArch64 back end's code looks like, and the cases that random programs are too small for.

use crate::generator;
use crate::harness::{assert_runs, function, machine_code, reversal, shuffle};
use crate::listing::Listing;
use fastrand::Rng;
use raddle_codegen::InstructionSet::Neon;
use raddle_kernel::*;

const FLOATS: Type = Type { lane: Lane::F32, lanes: 4 };

#[test]
fn every_word_is_an_instruction_that_leaves_x18_alone() {
    let program = generator::program(&mut Rng::with_seed(0), Target::NEON, 40);
    let text = machine_code(&program.functions, Neon).disassemble();
    let is_wrong = |line: &&str| [".byte", " x18", "[x18", " w18"].iter().any(|x| line.contains(x));
    assert_eq!(text.lines().find(is_wrong), None);
}

#[test]
fn an_unrolled_loop_adds_its_index_once_and_keeps_its_constants() {
    let function = function(|b, input, output| {
        let (zero, end, half) = (b.index(0), b.argument(2), b.float(FLOATS, 0.5));
        b.for_loop((zero, end, 8), &[], |b, index, _| {
            for offset in [0, 16] {
                let at = |base| Address { base, index: Some((index, 4)), offset };
                let x = b.load(FLOATS, at(input));
                let product = b.multiply(x, half);
                b.store(at(output), product);
            }
            Values::new()
        });
    });
    let all = Listing::new(&function, Neon);
    let expected = "add ldr fmul add str ldr fmul str add cmp b.lt";
    assert_eq!(all.first_loop().mnemonics(), expected, "\n{all}");
    assert_eq!(all.count("sp"), 0, "\n{all}");
}

#[test]
fn common_shuffles_take_one_instruction() {
    let cases: [(Lane, &[u8], &str); 9] = [
        (Lane::F32, &[0, 4, 1, 5], "zip1"),
        (Lane::F32, &[5, 7, 1, 3], "uzp2"),
        (Lane::F32, &[0, 4, 2, 6], "trn1"),
        (Lane::F32, &[1, 0, 3, 2], "rev64"),
        (Lane::F32, &[2, 3, 0, 1], "ext"),
        (Lane::F32, &[3, 2, 1, 0], "adrp tbl"),
        (Lane::I32, &[1, 3], "trn2"),
        (Lane::F64, &[1, 3], "zip2"),
        (Lane::I64, &[1, 2], "ext"),
    ];
    for (lane, picks, expected) in cases {
        let function = shuffle(lane, picks, 16);
        let work = Listing::new(&function, Neon).work().replace("ldr ", "").replace(" str", "");
        assert_eq!(work, expected, "{picks:?}");
    }
}

/// Its last slots and cells are beyond the reach of an offset, too.
#[test]
fn a_huge_frame_is_probed() {
    let function = reversal(FLOATS, 4400);
    assert_eq!(Listing::new(&function, Neon).count("str xzr, [sp]"), 17);
    assert_runs(function, Neon, 16 * 4400);
}

#[test]
fn branches_cross_a_huge_loop() {
    let function = function(|b, input, output| {
        let (zero, end) = (b.index(0), b.index(2));
        b.for_loop((zero, end, 1), &[], |b, index, _| {
            let is_first = b.compare(Predicate::Equal, index, zero);
            let count = Some(b.binary_with(Binary::Add, index, 2));
            let at = |base, offset| Place { count, ..Address::new(base, offset).into() };
            b.rarely(is_first, &[], |b| {
                let far = b.float(FLOATS, 1.5);
                b.store(at(output, 16), far);
                Values::new()
            });
            let x = b.load(FLOATS, at(input, 48));
            // Each takes eight instructions.
            (0..33_000).for_each(|_| b.store(at(output, 0), x));
            Values::new()
        });
    });
    assert!(machine_code(std::slice::from_ref(&function), Neon).bytes.len() > 1 << 20);
    assert_runs(function, Neon, 64);
}

#[cfg(target_arch = "aarch64")]
#[test]
fn the_callers_registers_are_preserved() {
    for kind in [FLOATS, Type::INDEX] {
        let bytes = 40 * kind.bytes();
        let program = crate::harness::program(vec![reversal(kind, 40)], Target::NEON, bytes, bytes);
        let code = raddle_runtime::Code::native(&program, Neon, 1).unwrap();
        let (input, mut output) = (vec![7u8; bytes], vec![0u8; bytes]);
        let arguments = [input.as_ptr(), output.as_mut_ptr()];
        let (mut integers, mut floats) = ([20u64, 28], [8.0f64, 15.0]);
        // SAFETY: the function keeps within the two buffers, and does not read its context.
        unsafe {
            std::arch::asm!(
                "blr {entry}",
                entry = in(reg) code.entry(),
                in("x0") arguments.as_ptr(),
                inout("x20") integers[0],
                inout("x28") integers[1],
                inout("d8") floats[0],
                inout("d15") floats[1],
                clobber_abi("C"),
            );
        }
        assert_eq!((integers, floats, output), ([20, 28], [8.0, 15.0], input));
    }
}
