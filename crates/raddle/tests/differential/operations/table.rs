//! The rows. Result types and listed values are NumPy 2's, with `bf16` treated as `f16` is.

use super::{Definition, Row};
use raddle::*;

// The result type for operands of each of `DType::REAL`, or `-` for a type error.
const SAME: &str = "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64";
const NUMBERS: &str = "- i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64";
const BOOL_AS_I8: &str = "i8 i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64";
const BITS: &str = "bool i8 i16 i32 i64 u8 u16 u32 u64 - - - -";
const SHIFT: &str = "i8 i8 i16 i32 i64 u8 u16 u32 u64 - - - -";
const ELEMENTARY: &str = "f16 f16 f32 f64 f64 f16 f32 f64 f64 f16 bf16 f32 f64";
const QUOTIENT: &str = "f64 f64 f64 f64 f64 f64 f64 f64 f64 f16 bf16 f32 f64";
const SUM: &str = "i64 i64 i64 i64 i64 u64 u64 u64 u64 f16 bf16 f32 f64";
const WITH_INTEGER: &str = "i64 i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64";
const TRUTH: &str = "bool bool bool bool bool bool bool bool bool bool bool bool bool";
const POSITION: &str = "i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64 i64";
const DOUBLE: &str = "f64 f64 f64 f64 f64 f64 f64 f64 f64 f64 f64 f64 f64";

const WIDE: (f64, f64) = (-3.0, 3.0);
const UNIT: (f64, f64) = (-0.9, 0.9);
const POSITIVE: (f64, f64) = (0.2, 3.0);

/// The operands of the listed rows, which are 2 by 3. They tie nowhere, so that each row is smooth.
pub const OPERANDS: [[f64; 6]; 2] =
    [[3.0, -1.0, 2.0, 5.0, 4.0, -2.0], [2.0, 7.0, -3.0, -4.0, 1.0, 6.0]];

fn at<const N: usize>(positions: [i32; N]) -> Array {
    Array::from_slice(&positions, [N])
}

macro_rules! cellwise {
    ($(|$x:tt, $y:tt| $call:expr => $types:ident, $domain:expr, $cell:expr;)*) => {&[$(Row {
        name: stringify!($call),
        call: |$x, $y| $call,
        types: $types,
        definition: Definition::Cellwise { domain: $domain, cell: |$x, $y| $cell },
    }),*]};
}

macro_rules! listed {
    ($(|$x:tt, $y:tt| $call:expr => $types:ident, $shape:expr, [$($cell:expr),*];)*) => {&[$(Row {
        name: stringify!($call),
        call: |$x, $y| $call,
        types: $types,
        definition: Definition::Listed { shape: &$shape, cells: &[$($cell as f64),*] },
    }),*]};
}

/// The call, its types, the range of its operands and its definition on one cell.
pub const CELLWISE: &[Row] = cellwise! {
    |x, _| x.negative() => NUMBERS, WIDE, -x;
    |x, _| x.abs() => SAME, WIDE, x.abs();
    |x, _| x.sign() => NUMBERS, WIDE, x.signum();
    |x, _| x.floor() => SAME, WIDE, x.floor();
    |x, _| x.ceil() => SAME, WIDE, x.ceil();
    |x, _| x.trunc() => SAME, WIDE, x.trunc();
    |x, _| x.round() => SAME, WIDE, x.round_ties_even();
    |x, _| x.sqrt() => ELEMENTARY, POSITIVE, x.sqrt();
    |x, _| x.exp() => ELEMENTARY, WIDE, x.exp();
    |x, _| x.expm1() => ELEMENTARY, WIDE, x.exp_m1();
    |x, _| x.log() => ELEMENTARY, POSITIVE, x.ln();
    |x, _| x.log1p() => ELEMENTARY, UNIT, x.ln_1p();
    |x, _| x.log2() => ELEMENTARY, POSITIVE, x.log2();
    |x, _| x.log10() => ELEMENTARY, POSITIVE, x.log10();
    |x, _| x.sin() => ELEMENTARY, WIDE, x.sin();
    |x, _| x.cos() => ELEMENTARY, WIDE, x.cos();
    |x, _| x.tan() => ELEMENTARY, UNIT, x.tan();
    |x, _| x.asin() => ELEMENTARY, UNIT, x.asin();
    |x, _| x.acos() => ELEMENTARY, UNIT, x.acos();
    |x, _| x.atan() => ELEMENTARY, WIDE, x.atan();
    |x, _| x.sinh() => ELEMENTARY, WIDE, x.sinh();
    |x, _| x.cosh() => ELEMENTARY, WIDE, x.cosh();
    |x, _| x.tanh() => ELEMENTARY, WIDE, x.tanh();
    |x, _| x.asinh() => ELEMENTARY, WIDE, x.asinh();
    |x, _| x.acosh() => ELEMENTARY, (1.2, 5.0), x.acosh();
    |x, _| x.atanh() => ELEMENTARY, UNIT, x.atanh();
    |x, _| x.erf() => ELEMENTARY, WIDE, libm::erf(x);
    |x, _| x.square() => SAME, WIDE, x * x;
    |x, _| x.reciprocal() => QUOTIENT, POSITIVE, 1.0 / x;
    |x, _| x.rsqrt() => ELEMENTARY, POSITIVE, x.powf(-0.5);
    |x, _| x.materialize() => SAME, WIDE, x;
    |x, _| x.bitwise_not() => BITS, (-90.0, 90.0), -1.0 - x;
    |x, _| x.logical_not() => TRUTH, WIDE, f64::from(x == 0.0);
    |x, _| x.is_nan() => TRUTH, WIDE, f64::from(x.is_nan());
    |x, _| x.is_inf() => TRUTH, WIDE, f64::from(x.is_infinite());
    |x, _| x.is_finite() => TRUTH, WIDE, f64::from(x.is_finite());
    |x, _| x.signbit() => TRUTH, WIDE, f64::from(x.is_sign_negative());
    |x, y| x.add(y) => SAME, WIDE, x + y;
    |x, y| x.subtract(y) => NUMBERS, WIDE, x - y;
    |x, y| x.multiply(y) => SAME, WIDE, x * y;
    |x, y| x.divide(y) => QUOTIENT, POSITIVE, x / y;
    |x, y| x.floor_divide(y) => BOOL_AS_I8, WIDE, (x / y).floor();
    |x, y| x.remainder(y) => BOOL_AS_I8, WIDE, x - y * (x / y).floor();
    |x, y| x.pow(y) => BOOL_AS_I8, POSITIVE, x.powf(y);
    |x, y| x.minimum(y) => SAME, WIDE, x.min(y);
    |x, y| x.maximum(y) => SAME, WIDE, x.max(y);
    |x, y| x.atan2(y) => ELEMENTARY, WIDE, x.atan2(y);
    |x, y| x.hypot(y) => ELEMENTARY, WIDE, x.hypot(y);
    |x, y| x.copysign(y) => ELEMENTARY, WIDE, x.copysign(y);
    |x, y| x.logaddexp(y) => ELEMENTARY, WIDE, (x.exp() + y.exp()).ln();
    |x, y| x.bitwise_and(y) => BITS, (-90.0, 90.0), f64::from(x as i32 & y as i32);
    |x, y| x.bitwise_or(y) => BITS, (-90.0, 90.0), f64::from(x as i32 | y as i32);
    |x, y| x.bitwise_xor(y) => BITS, (-90.0, 90.0), f64::from(x as i32 ^ y as i32);
    |x, y| x.shift_left(y) => SHIFT, (0.0, 20.0), x * y.exp2();
    |x, y| x.shift_right(y) => SHIFT, (0.0, 9.0), (x / y.exp2()).floor();
    |x, y| x.logical_and(y) => TRUTH, WIDE, f64::from(x != 0.0 && y != 0.0);
    |x, y| x.logical_or(y) => TRUTH, WIDE, f64::from(x != 0.0 || y != 0.0);
    |x, y| x.logical_xor(y) => TRUTH, WIDE, f64::from((x != 0.0) != (y != 0.0));
    |x, y| x.equal(y) => TRUTH, WIDE, f64::from(x == y);
    |x, y| x.not_equal(y) => TRUTH, WIDE, f64::from(x != y);
    |x, y| x.less(y) => TRUTH, WIDE, f64::from(x < y);
    |x, y| x.less_equal(y) => TRUTH, WIDE, f64::from(x <= y);
    |x, y| x.greater(y) => TRUTH, WIDE, f64::from(x > y);
    |x, y| x.greater_equal(y) => TRUTH, WIDE, f64::from(x >= y);
};

/// The call, its types, and the shape and cells that it gives for [`OPERANDS`].
pub const LISTED: &[Row] = listed! {
    |x, y| select(x.less(y), x, y) => SAME, [2, 3], [2, -1, -3, -4, 1, -2];
    |x, _| x.astype(DType::F64) => DOUBLE, [2, 3], [3, -1, 2, 5, 4, -2];
    |x, _| x * 3 => WITH_INTEGER, [2, 3], [9, -3, 6, 15, 12, -6];
    |x, _| x.pow(3) => WITH_INTEGER, [2, 3], [27, -1, 8, 125, 64, -8];
    |x, _| x.sum(0) => SUM, [3], [8, 3, 0];
    |x, _| x.sum(..) => SUM, [], [11];
    |x, _| x.sum(Keep(-1)) => SUM, [2, 1], [4, 7];
    |x, _| x.prod(1) => SUM, [2], [-6, -40];
    |x, _| x.mean(0) => QUOTIENT, [3], [4, 1.5, 0];
    |x, _| x.var(1) => QUOTIENT, [2], [2.888888888888889, 9.555555555555557];
    |x, _| x.var_corrected(1, 1.0) => QUOTIENT, [2], [4.333333333333333, 14.333333333333336];
    |x, _| x.std(0) => QUOTIENT, [3], [1, 2.5, 2];
    |x, _| x.std_corrected(.., 1.0) => QUOTIENT, [], [2.786873995477131];
    |x, _| x.max(1) => SAME, [2], [3, 5];
    |x, _| x.min(0) => SAME, [3], [3, -1, -2];
    |x, _| x.tril(0).all(0) => TRUTH, [3], [1, 0, 0];
    |x, _| x.tril(0).any(0) => TRUTH, [3], [1, 1, 0];
    |x, _| x.logsumexp(1) => ELEMENTARY, [2], [3.3265626412674707, 5.313928104546676];
    |x, _| x.argmax(1) => POSITION, [2], [0, 0];
    |x, _| x.argmin(..) => POSITION, [], [5];
    |x, _| x.cumsum(1) => SUM, [2, 3], [3, 2, 4, 5, 9, 7];
    |x, _| x.cumprod(1) => SUM, [2, 3], [3, -3, -6, 5, 20, -40];
    |x, _| x.cummax(1) => SAME, [2, 3], [3, 3, 3, 5, 5, 5];
    |x, _| x.cummin(0) => SAME, [2, 3], [3, -1, 2, 3, -1, -2];
    |x, _| x.sort(1) => SAME, [2, 3], [-1, 2, 3, -2, 4, 5];
    |x, _| x.argsort(1) => POSITION, [2, 3], [1, 2, 0, 2, 1, 0];
    |x, _| x.reshape([3, -1]) => SAME, [3, 2], [3, -1, 2, 5, 4, -2];
    |x, _| x.transpose().flatten() => SAME, [6], [3, 5, -1, 4, 2, -2];
    |x, _| x.expand_dims(1).permute([2, 0, 1]) => SAME, [3, 2, 1], [3, 5, -1, 4, 2, -2];
    |x, _| x.swap_axes(0, -1) => SAME, [3, 2], [3, 5, -1, 4, 2, -2];
    |x, _| x.expand_dims(0).move_axis(2, 0) => SAME, [3, 1, 2], [3, 5, -1, 4, 2, -2];
    |x, _| x.mt() => SAME, [3, 2], [3, 5, -1, 4, 2, -2];
    |x, _| x.get(1..).squeeze(0) => SAME, [3], [5, 4, -2];
    |x, _| x.get((.., ..1)).broadcast_to([2, 2, 2]) => SAME, [2, 2, 2], [3, 3, 5, 5, 3, 3, 5, 5];
    |x, _| x.flip(1) => SAME, [2, 3], [2, -1, 3, -2, 4, 5];
    |x, _| x.diagonal(1) => SAME, [2], [-1, -2];
    |x, _| x.flatten().windows(0, 2, 3, 2) => SAME, [2, 2], [3, 2, 5, -2];
    |x, _| x.split::<3>(1)[1].clone() => SAME, [2, 1], [-1, 4];
    |x, _| x.split_n(2, 0).unwrap().remove(1) => SAME, [1, 3], [5, 4, -2];
    |x, _| x.split_at([1], 1).unwrap().remove(1) => SAME, [2, 2], [-1, 2, 4, -2];
    |x, _| x.unstack(1).unwrap().remove(2) => SAME, [2], [2, -2];
    |x, y| concatenate(&[x, y], 1) => SAME, [2, 6], [3, -1, 2, 2, 7, -3, 5, 4, -2, -4, 1, 6];
    |x, y| stack(&[x, y], -1) => SAME, [2, 3, 2], [3, 2, -1, 7, 2, -3, 5, -4, 4, 1, -2, 6];
    |x, _| x.pad(&[(1, 0), (0, 1)], 1) => SAME, [3, 4], [1, 1, 1, 1, 3, -1, 2, 1, 5, 4, -2, 1];
    |x, _| x.get(0).pad(&[(2, 4)], Padding::Edge) => SAME, [9], [3, 3, 3, -1, 2, 2, 2, 2, 2];
    |x, _| x.get(0).pad(&[(2, 4)], Padding::Reflect) => SAME, [9], [2, -1, 3, -1, 2, -1, 3, -1, 2];
    |x, _| x.get(0).pad(&[(2, 4)], Padding::Wrap) => SAME, [9], [-1, 2, 3, -1, 2, 3, -1, 2, 3];
    |x, _| x.roll(-4, 1) => SAME, [2, 3], [-1, 2, 3, 4, -2, 5];
    |x, _| x.tile([1, 2]) => SAME, [2, 6], [3, -1, 2, 3, -1, 2, 5, 4, -2, 5, 4, -2];
    |x, _| x.repeat(2, 1) => SAME, [2, 6], [3, 3, -1, -1, 2, 2, 5, 5, 4, 4, -2, -2];
    |x, _| x.tril(0) => SAME, [2, 3], [3, 0, 0, 5, 4, 0];
    |x, _| x.triu(1) => SAME, [2, 3], [0, -1, 2, 0, 0, -2];
    |x, _| x.zeros_like() => SAME, [2, 3], [0, 0, 0, 0, 0, 0];
    |x, _| x.ones_like() => SAME, [2, 3], [1, 1, 1, 1, 1, 1];
    |x, y| x.full_like(y.get((0, 1))) => SAME, [2, 3], [7, 7, 7, 7, 7, 7];
    |x, _| x.get((-1, Slice::from(..).step(-2))) => SAME, [2], [-2, 5];
    |x, _| x.get((Ellipsis, NewAxis, 1)) => SAME, [2, 1], [-1, 4];
    |x, _| x.get((at([1, 0, 1]), at([2, -3, 2]))) => SAME, [3], [-2, 3, -2];
    |x, _| x.narrow(1, 1, 2) => SAME, [2, 2], [-1, 2, 4, -2];
    |x, _| x.take(at([2, 2, 0]), 1) => SAME, [2, 3], [2, 2, 3, -2, -2, 5];
    |x, _| x.take_along_axis(at([2, 0]).reshape([2, 1]), 1) => SAME, [2, 1], [2, 5];
    |x, y| x.at((.., 1..)).set(y.get((.., ..2))) => SAME, [2, 3], [3, 2, 7, 5, -4, 1];
    |x, y| x.at(1).add(y.get(0)) => SAME, [2, 3], [3, -1, 2, 7, 11, -5];
    |x, y| x.at(0).multiply(y.get(1)) => SAME, [2, 3], [-12, -1, 12, 5, 4, -2];
    |x, y| x.at((.., at([2, 0, 2]))).set(y) => SAME, [2, 3], [7, -1, -3, 1, 4, 6];
    |x, y| x.at((.., at([2, 0, 2]))).add(y) => SAME, [2, 3], [10, -1, 1, 6, 4, 0];
    |x, y| x.at((.., at([2, 0, 2]))).multiply(y) => SAME, [2, 3], [21, -1, -12, 5, 4, 48];
    |x, y| x.at((.., at([1, 0, 1]))).min(y) => SAME, [2, 3], [3, -3, 2, 1, -4, -2];
    |x, y| x.at((.., at([1, 0, 1]))).max(y) => SAME, [2, 3], [7, 2, 2, 5, 6, -2];
    |x, y| x.matmul(y.mt()) => SAME, [2, 2], [-7, -1, 44, -28];
    |x, y| x.dot(y.get(0)) => SAME, [2], [-7, 44];
    |x, y| x.get(0).outer(y.get((.., 0))) => SAME, [3, 2], [6, -12, -2, 4, 4, -8];
    |x, y| x.tensordot(y, 0, 0) => SAME, [3, 3], [-14, 26, 21, -18, -3, 27, 12, 12, -18];
    |x, y| einsum("ij,kj,kl->il", &[x, y, x]) => SAME, [2, 3], [-26, 3, -12, -8, -156, 144];
    |x, _| einsum("i->ii", &[x.get(0)]) => SAME, [3, 3], [3, 0, 0, 0, -1, 0, 0, 0, 2];
    |x, y| x.get(NewAxis).conv(&y.get((NewAxis, .., 1..)), &ConvOptions::default().padding(1))
        => SAME, [1, 1, 4], [21, 53, -21, 12];
    |x, _| x.max_pool(&[2], &[1], &[(0, 0)]) => SAME, [2, 2], [3, 2, 5, 4];
    |x, _| x.avg_pool(&[2], &[2], &[(1, 0)]) => QUOTIENT, [2, 2], [1.5, 0.5, 2.5, 1];
    |x, _| zeros([2], x.dtype()) => SAME, [2], [0, 0];
    |x, _| ones([2], x.dtype()) => SAME, [2], [1, 1];
    |x, _| full([2], 1, x.dtype()) => SAME, [2], [1, 1];
    |x, _| eye(2, x.dtype()) => SAME, [2, 2], [1, 0, 0, 1];
    |x, _| eye_offset(2, 3, 1, x.dtype()) => SAME, [2, 3], [0, 1, 0, 0, 0, 1];
    |x, _| at([2, 0]).one_hot(3, x.dtype()) => SAME, [2, 3], [0, 0, 1, 1, 0, 0];
    |x, _| arange(x.dim(1)) => POSITION, [3], [0, 1, 2];
    |_, _| range(1, 0, -0.25, DType::F64) => DOUBLE, [4], [1, 0.75, 0.5, 0.25];
    |_, _| linspace(1, 2, 5, DType::F64) => DOUBLE, [5], [1, 1.25, 1.5, 1.75, 2];
    |_, _| linspace_open(1, 2, 4, DType::F64) => DOUBLE, [4], [1, 1.25, 1.5, 1.75];
    |x, y| x.clip(y.get((1, 1)), y.get((0, 1))) => SAME, [2, 3], [3, 1, 2, 5, 4, 1];
};
