//! Complex arrays, against `num_complex`, the Array API standard and finite differences.

use crate::cells::vector;
use raddle::{Array, Complex, DType, ErrorKind, Padding, complex, concatenate, einsum, jit};
use raddle::{grad, jvp, select, vjp};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

pub type Number = Complex<f64>;
type Function = fn(&Array) -> Array;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

pub fn numbers(count: usize, seed: u64) -> Vec<Number> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| Number::new(rng.f64() * 4.0 - 2.0, rng.f64() * 4.0 - 2.0)).collect()
}

pub fn random(shape: &[usize], seed: u64) -> Array {
    Array::from_slice(&numbers(shape.iter().product(), seed), shape)
}

pub fn cells(z: &Array) -> Vec<Number> {
    z.astype(DType::Complex128).to_vec().unwrap()
}

#[track_caller]
pub fn assert_close(what: &str, got: &Array, want: &[Number], tolerance: f64) {
    let got = cells(got);
    assert_eq!(got.len(), want.len(), "{what}");
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        let is_close = (got - want).norm() <= tolerance * want.norm().max(1.0);
        assert!(is_close, "{what}: cell {at} is {got}, not {want}");
    }
}

/// Checks both modes of `function` at `z` against a central difference.
#[track_caller]
pub fn check_derivatives(what: &str, function: impl Fn(&Array) -> Array, z: &Array) {
    let like = |x: &Array, seed| match random(&x.extents().unwrap(), seed) {
        direction if x.dtype().is_complex() => direction,
        direction => direction.real(),
    };
    let along = like(z, 7);
    let (value, tangent) = jvp(&function, z, &along);
    let difference = (function(&(z + &along * 1e-6)) - function(&(z - &along * 1e-6))) / 2e-6;
    assert_close(what, &tangent, &cells(&difference), 1e-6);
    let weights = like(&value, 8);
    let pulled = vjp(&function, z).1.call(&weights);
    let want = cells(&(tangent * weights).sum(..).real());
    assert_close(what, &(pulled * along).sum(..).real(), &want, 1e-9);
}

type Elementary = (&'static str, Function, fn(Number) -> Number);

const FUNCTIONS: [Elementary; 24] = [
    ("sqrt", Array::sqrt, Number::sqrt),
    ("exp", Array::exp, Number::exp),
    ("expm1", Array::expm1, |z| z.exp() - 1.0),
    ("log", Array::log, Number::ln),
    ("log1p", Array::log1p, |z| (z + 1.0).ln()),
    ("log2", Array::log2, Number::log2),
    ("log10", Array::log10, Number::log10),
    ("sin", Array::sin, Number::sin),
    ("cos", Array::cos, Number::cos),
    ("tan", Array::tan, Number::tan),
    ("asin", Array::asin, Number::asin),
    ("acos", Array::acos, Number::acos),
    ("atan", Array::atan, Number::atan),
    ("sinh", Array::sinh, Number::sinh),
    ("cosh", Array::cosh, Number::cosh),
    ("tanh", Array::tanh, Number::tanh),
    ("asinh", Array::asinh, Number::asinh),
    ("acosh", Array::acosh, Number::acosh),
    ("atanh", Array::atanh, Number::atanh),
    ("sign", Array::sign, |z| z / z.norm()),
    ("abs", Array::abs, |z| z.norm().into()),
    ("quotient", |z| z.conj() / (z + 3.0), |z| z.conj() / (z + 3.0)),
    ("whole power", |z| z.pow(-5), |z| z.powi(-5)),
    ("power", |z| z.pow(z), |z| z.powc(z)),
];

#[test]
fn functions_and_their_derivatives_match_their_definitions() {
    let mut points = numbers(40, 1);
    points.extend([Number::new(0.5, 0.0), Number::new(0.0, 0.5), Number::new(0.0, -0.25)]);
    for (name, function, definition) in FUNCTIONS {
        // The real axis is a cut of `acosh` there.
        let points: Vec<_> =
            points.iter().copied().filter(|z| name != "acosh" || z.im != 0.0).collect();
        let (z, want) =
            (vector(&points), points.iter().map(|&z| definition(z)).collect::<Vec<_>>());
        assert_close(name, &function(&z), &want, 1e-13);
        assert_close(name, &function(&z.astype(DType::Complex64)), &want, 1e-5);
        check_derivatives(name, function, &z);
    }
}

#[test]
fn special_values_and_branch_cuts_follow_the_standard() {
    let cases: [(Function, [f64; 2], [f64; 2]); 28] = [
        (Array::sqrt, [-4.0, -0.0], [0.0, -2.0]),
        (Array::sqrt, [-0.0, 0.0], [0.0, 0.0]),
        (Array::sqrt, [NAN, INF], [INF, INF]),
        (Array::sqrt, [-INF, 1.0], [0.0, INF]),
        (Array::exp, [INF, 0.0], [INF, 0.0]),
        (Array::exp, [INF, NAN], [INF, NAN]),
        (Array::exp, [NAN, 0.0], [NAN, 0.0]),
        (Array::expm1, [-INF, INF], [-1.0, 0.0]),
        (Array::expm1, [1e-30, 1e-30], [1e-30, 1e-30]),
        (Array::log, [-0.0, 0.0], [-INF, PI]),
        (Array::log, [1.0, 1e-10], [5e-21, 1e-10]),
        (Array::log1p, [-1.0, 0.0], [-INF, 0.0]),
        (Array::sinh, [0.0, INF], [0.0, NAN]),
        (Array::cosh, [INF, 0.0], [INF, 0.0]),
        (Array::tanh, [INF, 2.0], [1.0, 0.0]),
        (Array::tanh, [0.0, NAN], [0.0, NAN]),
        (Array::acos, [0.0, NAN], [FRAC_PI_2, NAN]),
        (Array::acos, [-INF, INF], [3.0 * FRAC_PI_4, -INF]),
        (Array::acos, [0.0, 0.0], [FRAC_PI_2, -0.0]),
        (Array::acosh, [-INF, 1.0], [INF, PI]),
        (Array::asinh, [NAN, 0.0], [NAN, 0.0]),
        (Array::asinh, [INF, INF], [INF, FRAC_PI_4]),
        (Array::atanh, [1.0, 0.0], [INF, 0.0]),
        (Array::atanh, [INF, NAN], [0.0, NAN]),
        (Array::atanh, [1.0, -INF], [0.0, -FRAC_PI_2]),
        (|z| z / z, [1.5e308, 1.5e308], [1.0, 0.0]),
        (Array::reciprocal, [1e-200, 1e-200], [5e199, -5e199]),
        (|z| z.pow(0.5), [0.0, 0.0], [0.0, 0.0]),
    ];
    for (row, (function, [real, imaginary], want)) in cases.into_iter().enumerate() {
        let z = Number::new(real, imaginary);
        // A host scalar is computed at once, and an array by compiled code.
        for got in [cells(&function(&z.into()))[0], cells(&function(&vector(&[z])))[0]] {
            let agrees = |got: f64, want: f64| {
                got.to_bits() == want.to_bits()
                    || got.is_nan() && want.is_nan()
                    || (got / want - 1.0).abs() < 1e-15
            };
            assert!(agrees(got.re, want[0]) && agrees(got.im, want[1]), "row {row} gives {got:?}");
        }
    }
}

#[test]
fn rearrangements_and_sums_act_on_each_part() {
    let z = random(&[3, 4], 2);
    let linear: [Function; 10] = [
        |z| z.transpose().reshape([2, 6]).flip(1),
        |z| concatenate(&[z, &z.get(1..)], 0).get((3.., 1)),
        |z| z.get((.., Array::from_slice(&[3, 0, 3], [3]))),
        |z| z.at((1, 1..)).set(z.get((0, ..3))),
        |z| z.at(Array::from_slice(&[2, 0, 2], [3])).add(z),
        |z| z.pad(&[(1, 0), (0, 2)], Padding::Reflect).tril(0),
        |z| z.cumsum(1) - z.mean(0),
        |z| select(Array::from_slice(&[true, false, true, true], [4]), z, 0),
        |z| einsum("ii,ij->j", &[&z.get((.., ..3)), &raddle::ones([3, 2], DType::F64)]),
        |z| z.sum(..).materialize(),
    ];
    for (row, function) in linear.into_iter().enumerate() {
        let (what, want) =
            (format!("row {row}"), complex(function(&z.real()), function(&z.imag())));
        assert_close(&what, &function(&z), &cells(&want), 1e-14);
        assert_close(&what, &jit(function).call(&z).unwrap(), &cells(&want), 1e-14);
        check_derivatives(&what, function, &z);
    }
}

#[test]
fn products_mix_the_parts() {
    let (values, z) = (numbers(7, 3), random(&[7], 3));
    let prefixes: Vec<Number> = (1..=7).map(|count| values[..count].iter().product()).collect();
    assert_close("cumprod", &z.cumprod(0), &prefixes, 1e-14);
    assert_close("prod", &z.prod(..), &prefixes[6..], 1e-14);
    assert_close("empty prod", &z.get(..0).prod(..), &[1.0.into()], 0.0);
    let first = jit(|z: &Array, count: &Array| z.get(..count.to_size_in(0..=7).unwrap()).prod(0));
    assert_close("run-time prod", &first.call(&z, 3).unwrap(), &prefixes[2..3], 1e-14);

    let (cells_hit, mut want) = ([4i32, 1, 4, 4, 0, 1, 6], values.clone());
    cells_hit.iter().zip(&values).for_each(|(&cell, factor)| want[cell as usize] *= factor);
    let scatter = |z: &Array| z.at(Array::from_slice(&cells_hit, [7])).multiply(z);
    assert_close("scatter", &scatter(&z), &want, 1e-14);
    check_derivatives("products", |z| scatter(z) + z.cumprod(0) + z.prod(0), &z);

    let (x, y) = (random(&[3, 5], 4), random(&[5, 2], 5));
    assert_close("matmul", &x.matmul(&y), &cells(&(x.expand_dims(2) * &y).sum(1)), 1e-14);
    let mean = values.iter().sum::<Number>() / 7.0;
    let variance = values.iter().map(|z| (z - mean).norm_sqr()).sum::<f64>() / 7.0;
    assert!((z.var(0).item::<f64>().unwrap() - variance).abs() < 1e-14);
}

#[test]
fn the_gradient_of_a_real_function_is_conjugate_to_its_steepest_direction() {
    let z = Array::scalar(Number::new(3.0, 4.0));
    assert_close("grad", &grad(|z: &Array| z.abs().square())(&z), &[Number::new(6.0, -8.0)], 1e-14);
}

#[test]
fn host_numbers_are_weak_and_may_be_arguments() {
    let (x, i) = (raddle::ones([2], DType::F32), Number::I);
    assert_eq!((&x * i).dtype(), DType::Complex64);
    assert_eq!((raddle::arange(2) * i).dtype(), DType::Complex128);
    let turn = jit(|x: &Array, by: &Array| (x * by, Array::from(i), by.clone()));
    let (turned, constant, same) = turn.call(&x, i * 2.0).unwrap();
    assert_eq!(turned.to_vec::<Complex<f32>>().unwrap(), [Complex::new(0.0, 2.0); 2]);
    assert_eq!((constant.item().ok(), same.item().ok()), (Some(i), Some(i * 2.0)));
    assert_eq!(turned.equal(i * 2.0).to_vec::<bool>().unwrap(), [true; 2]);
}

#[test]
fn operations_on_real_numbers_only_refuse_complex_ones() {
    let refused: [Function; 23] = [
        |z| z.less(0),
        |z| z.maximum(z),
        |z| z.clip(0, 1),
        |z| z.max(..),
        |z| z.argmin(0),
        |z| z.cummax(0),
        |z| z.sort(0),
        |z| z.searchsorted(1, raddle::Side::Left),
        |z| z.nextafter(1),
        |z| z.logsumexp(0),
        |z| z.logaddexp(z),
        |z| z.at(Array::from_slice(&[0], [1])).min(1),
        |z| z % 2,
        |z| !z,
        |z| z.atan2(1),
        |z| z.astype(DType::F64),
        |z| z.real().at(0).set(z.get(0)),
        |z| z.real().bitcast(DType::Complex64),
        |z| raddle::nn::softmax(z, 0),
        |z| complex(z, 1),
        Array::floor,
        Array::erf,
        Array::signbit,
    ];
    for (row, function) in refused.into_iter().enumerate() {
        let kind = function(&random(&[3], 6)).error().map(|error| error.kind());
        assert_eq!(kind, Some(ErrorKind::Type), "row {row}");
    }
}

#[test]
fn sets_compare_both_parts() {
    let z = complex(Array::from([1.0, 0.0, 1.0, 1.0]), Array::from([2.0, 5.0, -2.0, 2.0]));
    let (values, counts) = z.unique_counts();
    assert_eq!(values.to_string(), "[0.+5.j 1.-2.j 1.+2.j]");
    assert_eq!(counts.to_vec::<i64>().unwrap(), [1, 1, 2]);
    assert_eq!(z.conj().isin(&z).to_vec::<bool>().unwrap(), [true, false, true, true]);
}

#[test]
fn printing_follows_numpy() {
    let z = vector(&[Number::new(1.0, -2.5), Number::new(-30.0, 10.0), Number::new(NAN, INF)]);
    assert_eq!(z.get(..2).to_string(), "[  1. -2.5j -30.+10.j ]");
    assert_eq!([0, 2].map(|at| z.get(at).to_string()), ["(1-2.5j)", "(nan+infj)"]);
}

#[test]
fn a_chain_of_operations_stores_nothing_between_them() {
    let z = random(&[1000], 9);
    let chain = jit(|z: &Array| ((z * z + 1).conj() * z.flip(0)).abs());
    let compiled = chain.compile(&z).unwrap();
    assert_eq!(compiled.call(&z).unwrap().dtype(), DType::F64);
    assert_eq!(compiled.report().kernels, 1);
}
