//! Arithmetic that looks as if it did nothing, on zeros of both signs, infinities and NaN.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{Array, stack};

fn constants(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) = (draw.pick(&[F32, F64]), draw.near(&[3, 40]));
    let x = draw.input(dtype, &[length], Fill::Special(1));
    let zeros = draw.small(dtype, &[length, 4]) * 0.0;
    let operation: fn(&Array, &Array) -> Array = [
        |x: &Array, y: &Array| x + y,
        |x: &Array, y: &Array| x - y,
        |x: &Array, y: &Array| x * y,
        |x: &Array, y: &Array| x / y,
    ][draw.number(0..=3)];
    let both_ways =
        |constant: f64| [operation(&x, &constant.into()), operation(&constant.into(), &x)];
    let axis = draw.number(0..=1) as isize;
    vec![
        stack([0.0, -0.0, 1.0, -1.0].map(both_ways).as_flattened(), 0),
        zeros.cumsum(axis),
        zeros.sum(axis),
    ]
}

#[test]
fn constants_and_signed_zeros_match_the_reference() {
    check(constants, 16, |x| x.interpreted >= 16);
}
