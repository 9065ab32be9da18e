//! Compiled C gives the bits that the interpreter does, with and without the x86 builtins.
//!
//! `scripts/test-arm` skips what needs a C compiler by this module's name.

use crate::harness::{function, interpreted, program, run_c};
use raddle_kernel::*;
use std::mem::offset_of;

const INDEX: Type = Type::INDEX;
const F32X8: Type = Type { lane: Lane::F32, lanes: 8 };
const NUMBERS: [Lane; 4] = [Lane::I32, Lane::I64, Lane::F32, Lane::F64];

/// Runs functions of one input and one result in every way, and compares the results' bytes.
fn compare(functions: Vec<Function>, target: Target, input: &[u8], result_bytes: usize) {
    let program = program(functions, target, input.len(), result_bytes);
    let expected = interpreted(&program, input);
    for prefix in ["", "#undef __AVX2__\n"] {
        let found = run_c(&program, prefix, input);
        let differs = found.bytes.iter().zip(&expected.bytes).position(|(x, y)| x != y);
        assert_eq!(differs, None, "first wrong byte, of {result_bytes}, with prefix {prefix:?}");
        assert_eq!(found.failure, expected.failure);
    }
}

fn indexed(base: Value, index: Value, scale: usize, offset: usize) -> Address {
    Address { base, index: Some((index, scale as u8)), offset: offset as i32 }
}

/// The bits of values at which operations change their behaviour.
fn edges(lane: Lane) -> Vec<u64> {
    let powers = [-149, -25, -24, -14, 31, 63].map(|exponent| 2f64.powi(exponent));
    let sizes = [0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 65519.0, 65520.0, f64::INFINITY, f64::NAN];
    let floats = sizes.into_iter().chain(powers).flat_map(|size| [size, -size]);
    match lane {
        Lane::F32 => floats.map(|value| u64::from((value as f32).to_bits())).collect(),
        Lane::F64 => floats.map(f64::to_bits).collect(),
        _ => floats.map(|value| value as i64 as u64 ^ value.to_bits() >> 53).collect(),
    }
}

/// Every operation that is defined on `kind`, applied to `x` and `y`.
fn operations(b: &mut Builder, kind: Type, target: Target, x: Value, y: Value) -> Vec<Value> {
    use {Binary::*, Conversion::*, Predicate::*, Unary::*};
    let fits = |lane| kind.with(lane).bytes() <= target.vector_bytes;
    let scalar = kind.lanes == 1;
    let mut values = Vec::new();
    let common = [Add, Subtract, Multiply, Lesser, Greater, And, Or, Xor, AndNot];
    values.extend(common.map(|op| b.binary(op, x, y)));
    let special = if kind.lane.is_float() { Unordered } else { LessUnsigned };
    let masks = [Equal, NotEqual, Less, LessEqual, special].map(|op| b.compare(op, x, y));
    values.extend(masks);
    values.extend([b.binary(AndNot, masks[3], masks[0]), b.not(masks[2])]);
    values.extend([b.select(masks[2], y, x), b.pure(Op::MaskBits(masks[3]), INDEX)]);
    let other = NUMBERS[NUMBERS.iter().position(|&lane| lane == kind.lane).unwrap() ^ 1];
    if fits(other) {
        values.extend([b.convert(Resize, x, other), b.convert(Resize, masks[2], other.mask())]);
    }
    if kind.lane.is_float() {
        values.extend([Negate, Abs, Sqrt, Floor, Ceil, Trunc, Round].map(|op| b.unary(op, x)));
        let fused = b.multiply_add(y, y, x);
        let product = b.multiply(x, x);
        values.extend([b.binary(Divide, x, y), b.unary(Negate, fused), b.subtract(product, y)]);
        let whole = b.convert(ToInteger, x, Lane::I32);
        let (zero, back) = (b.float(kind, 0.0), b.convert(ToFloat, whole, kind.lane));
        values.extend([whole, b.subtract(zero, back)]);
        let converts = fits(Lane::I64) && kind.with(Lane::I64).converts_with_floats();
        values.extend(converts.then(|| b.convert(ToInteger, x, Lane::I64)));
        values.extend((kind.lane == Lane::F32).then(|| b.convert(ToHalf, x, Lane::I32)));
    } else {
        let count = b.binary_with(And, y, 8 * kind.lane.bytes() as i64 - 1);
        values.extend([ShiftLeft, ShiftRight, ShiftRightUnsigned].map(|op| b.binary(op, x, count)));
        let convertible = |lane: &Lane| fits(*lane) && kind.converts_with_floats();
        let floats = [Lane::F32, Lane::F64].into_iter().filter(convertible);
        values.extend(floats.map(|lane| b.convert(ToFloat, x, lane)));
        let widens = kind.lane == Lane::I32 && fits(Lane::I64);
        values.extend(widens.then(|| b.convert(ZeroExtend, x, Lane::I64)));
        if scalar {
            let divisor = b.binary_with(Add, count, -70);
            values.extend([Divide, DivideUnsigned].map(|op| b.binary(op, x, divisor)));
            values.push(b.unary(TrailingZeros, x));
        } else {
            values.push(b.pure(Op::LaneNumbers, kind));
        }
    }
    if !scalar {
        let (first, last) = (b.extract(x, 0), b.extract(y, kind.lanes - 1));
        let truth = b.compare(Less, first, last);
        values.extend([b.splat(first, kind.lanes), b.splat(truth, kind.lanes)]);
        values.push(b.pure(Op::Insert(x, last, 1), kind));
        values.push(b.shuffle(x, y, |lane| (3 * lane + 1) % (2 * kind.lanes)));
    }
    values
}

/// `value` in a form that can be stored and compared: masks as integers and all NaNs alike.
fn comparable(b: &mut Builder, value: Value) -> Value {
    let kind = b.kind(value);
    if !kind.lane.is_float() {
        return b.convert(Conversion::Bits, value, kind.lane.integer());
    }
    let (is_nan, nan) = (b.compare(Predicate::Unordered, value, value), b.float(kind, f64::NAN));
    b.select(is_nan, nan, value)
}

fn every_operation(lane: Lane) {
    let narrow = Target { vector_bytes: 16, vector_registers: 32, has_masks: false };
    let (edges, width) = (edges(lane), lane.bytes());
    let pairs = edges.len() * edges.len();
    let firsts = (0..pairs).map(|pair| edges[pair % edges.len()]);
    let seconds = (0..pairs).map(|pair| edges[pair / edges.len()]);
    let input: Vec<u8> =
        firsts.chain(seconds).flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect();
    for (target, counts) in
        [(Target::AVX2, &[1, 4, 8][..]), (Target::AVX512, &[8, 16]), (narrow, &[2])]
    {
        let mut filled = 0;
        let entry = function(|b, input, result| {
            let kinds = counts.iter().map(|&lanes| Type { lane, lanes });
            for kind in kinds.filter(|kind| kind.bytes() <= target.vector_bytes) {
                let range = (b.index(0), b.index(pairs as i64), kind.lanes.into());
                b.for_loop(range, &[], |b, pair, _| {
                    let [x, y] = [0, pairs * width]
                        .map(|offset| b.load(kind, indexed(input, pair, width, offset)));
                    for value in operations(b, kind, target, x, y) {
                        let value = comparable(b, value);
                        b.store(indexed(result, pair, 8, filled), value);
                        filled += 8 * pairs;
                    }
                    Values::new()
                });
            }
        });
        compare(vec![entry], target, &input, filled);
    }
}

#[test]
fn integer_operations() {
    [Lane::I32, Lane::I64].into_iter().for_each(every_operation);
}

#[test]
fn float_operations() {
    [Lane::F32, Lane::F64].into_iter().for_each(every_operation);
}

#[test]
fn every_half_and_the_floats_between_them() {
    const COUNT: usize = 1 << 16;
    let input: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    let mut filled = 0;
    let entry = function(|b, input, result| {
        for lanes in [1, 4, 8] {
            let range = (b.index(0), b.index(COUNT as i64), lanes.into());
            b.for_loop(range, &[], |b, index, _| {
                let place = Place { memory: Memory::U16, ..indexed(input, index, 2, 0).into() };
                let half = b.load(Type { lane: Lane::I32, lanes }, place);
                let float = b.convert(Conversion::FromHalf, half, Lane::F32);
                let mut digest = b.convert(Conversion::Bits, float, Lane::I32);
                let bits = digest;
                for nudge in [0, 0xfff, 0x1000, 0x1001] {
                    let near = b.binary_with(Binary::Add, bits, nudge);
                    let near = b.convert(Conversion::Bits, near, Lane::F32);
                    let rounded = b.convert(Conversion::ToHalf, near, Lane::I32);
                    let mixed = b.binary_with(Binary::Multiply, digest, 31);
                    digest = b.add(mixed, rounded);
                }
                b.store(indexed(result, index, 4, filled), digest);
                filled += 4 * COUNT;
                Values::new()
            });
        }
    });
    compare(vec![entry], Target::AVX2, &input, filled);
}

#[test]
fn narrow_counted_and_streaming_memory() {
    let input: Vec<u8> = (0..64u8).map(|byte| byte.wrapping_mul(73) | 1).collect();
    let mut filled = 0;
    let entry = function(|b, input, result| {
        let source = Place::from(Address::new(input, 1));
        let mut next = |offset| {
            filled += 64;
            Place::from(Address::new(result, filled - 64 + offset))
        };
        for lanes in [1, 4, 8] {
            let kind = Type { lane: Lane::I32, lanes };
            for memory in [Memory::I8, Memory::U8, Memory::I16, Memory::U16] {
                let [narrow, whole] =
                    [Place { memory, ..source }, source].map(|at| b.load(kind, at));
                b.store(next(3), narrow);
                b.store(Place { memory, ..next(3) }, whole);
            }
        }
        let kinds = NUMBERS.into_iter().flat_map(|lane| [4, 8].map(|lanes| Type { lane, lanes }));
        for kind in kinds.filter(|kind| kind.bytes() <= 32) {
            let whole = b.load(kind, source);
            b.effect(Op::Store { place: next(0), value: whole, streaming: true });
            for count in [1, 3, kind.lanes.into()] {
                let count = Some(b.index(count));
                let first = b.load(kind, Place { count, ..source });
                b.store(next(3), first);
                b.store(Place { count, ..next(3) }, whole);
            }
        }
        b.effect(Op::Prefetch(Address::new(input, -4096)));
        b.effect(Op::Fence);
    });
    compare(vec![entry], Target::AVX2, &input, filled as usize);
}

#[test]
fn memory_may_be_read_as_another_type_than_it_was_written() {
    let entry = function(|b, input, result| {
        let offset = b.load(INDEX, Address::new(input, 0));
        let (count, ones) = (Some(b.index(7)), b.float(F32X8, 1.0));
        let place = Place::from(indexed(result, offset, 1, 0));
        let stores = [(Place { count, ..place }, false), (place, true), (place, false)];
        for (at, (place, streaming)) in (4..).zip(stores) {
            b.store(Address::new(result, 0), offset);
            b.effect(Op::Store { place, value: ones, streaming });
            let word = b.load(INDEX, Address::new(result, 0));
            b.store(Address::new(result, 8 * at), word);
        }
        let before = b.load(F32X8, Place { count, ..place });
        b.store(Address::new(result, 0), offset);
        let after = b.load(F32X8, Place { count, ..place });
        let change = b.subtract(after, before);
        b.store(Address::new(result, 0), change);
    });
    compare(vec![entry], Target::AVX2, &[0; 8], 64);
}

#[test]
fn control_flow_tables_and_parallel_calls() {
    let task = function(|b, _, result| {
        let field = b.context_field(offset_of!(Context, task));
        let task = b.load(INDEX, field);
        let table = b.pure(Op::Table(&[27, 1, 6, 97, 7]), INDEX);
        let start = b.load_invariant(INDEX, indexed(table, task, 8, 0));
        let [zero, one] = [0, 1].map(|value| b.index(value));
        let collatz = b.repeat(&[start, zero], |b, carried| {
            let parity = b.binary(Binary::And, carried[0], one);
            let odd = b.compare(Predicate::Equal, parity, one);
            let halved = b.binary(Binary::ShiftRight, carried[0], one);
            let next = b.rarely(odd, &[halved], |b| {
                let tripled = b.binary_with(Binary::Multiply, carried[0], 3);
                [b.add(tripled, one)].into()
            });
            ([next[0], b.add(carried[1], one)].into(), b.compare(Predicate::Less, one, next[0]))
        });
        let below = b.index(-1);
        let swapped = b.for_loop((below, task, 1), &collatz, |_, _, x| [x[1], x[0]].into());
        b.store(indexed(result, task, 8, 0), swapped[0]);
        let passes = b.compare(Predicate::LessEqual, task, one);
        b.effect(Op::ReturnIf(passes));
        let check = b.context_field(offset_of!(Context, failure.check));
        b.store(check, start);
    });
    let entry = function(|b, input, result| {
        let count = b.index(5);
        b.call(FunctionId(0), Vec::new(), None);
        b.call(FunctionId(1), vec![input, result], Some(count));
    });
    compare(vec![Function::default(), task, entry], Target::AVX2, &[], 40);
}

#[test]
fn a_register_tile_of_a_matrix_product() {
    const DEPTH: usize = 50;
    let input: Vec<u8> = (0..22 * DEPTH).flat_map(|at| (at as f32).sin().to_le_bytes()).collect();
    let entry = function(|b, input, result| {
        let (range, zero) = ((b.index(0), b.index(22 * DEPTH as i64), 22), b.float(F32X8, 0.0));
        let sums = b.for_loop(range, &[zero; 12], |b, step, sums| {
            let columns = [0, 32].map(|offset| b.load(F32X8, indexed(input, step, 4, offset)));
            let mut next = Values::new();
            for (row, sums) in sums.chunks(2).enumerate() {
                let x = b.load(Type::scalar(Lane::F32), indexed(input, step, 4, 64 + 4 * row));
                let x = b.splat(x, 8);
                next.extend([0, 1].map(|at| b.multiply_add(x, columns[at], sums[at])));
            }
            next
        });
        (0..).zip(sums).for_each(|(at, sum)| b.store(Address::new(result, 32 * at), sum));
    });
    compare(vec![entry], Target::AVX2, &input, 12 * 32);
}

#[test]
fn the_c_compiler_neither_adds_nor_drops_a_rounding_or_a_sign() {
    let input: Vec<u8> = [0.1f64; 16].iter().flat_map(|x| x.to_le_bytes()).collect();
    let at = |base, word: i32| Address::new(base, 8 * word);
    let f64 = Type::scalar(Lane::F64);
    let there_and_back = function(|b, input, result| {
        for (word, x) in (0..).zip([0, 1].map(|word| b.load(f64, at(input, word)))) {
            let narrow = b.convert(Conversion::Resize, x, Lane::F32);
            let wide = b.convert(Conversion::Resize, narrow, Lane::F64);
            b.store(at(result, word), wide);
        }
    });
    let alternating = function(|b, input, result| {
        let [x0, x1, y0, y1, z0, z1] = [0, 1, 2, 3, 4, 5].map(|word| b.load(f64, at(input, word)));
        let products = [b.multiply(x0, y0), b.multiply(x1, y1)];
        let others = [b.multiply(z0, y0), b.multiply(z1, y1)];
        let (difference, sum) = (b.subtract(products[0], others[0]), b.add(products[1], others[1]));
        b.store(at(result, 0), difference);
        b.store(at(result, 1), sum);
    });
    let negated_zero = function(|b, input, result| {
        for (word, kind) in [(0, f64), (4, Type { lanes: 4, ..f64 })] {
            let [x, y] = [0, 1].map(|word| b.load(kind, at(input, word)));
            let (one, opposite) = (b.binary(Binary::Divide, x, y), b.unary(Unary::Negate, y));
            let zero = b.multiply_add(x, one, opposite);
            let negated = b.unary(Unary::Negate, zero);
            b.store(at(result, word), negated);
        }
    });
    for entry in [there_and_back, alternating, negated_zero] {
        compare(vec![entry], Target::AVX2, &input, 64);
    }
}
