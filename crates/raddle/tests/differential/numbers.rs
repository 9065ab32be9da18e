//! Values at the edges, where fusion, vector tails and derivative rules tend to go wrong.

use crate::cells::{array, assert_gives, numbers};
use raddle::DType::*;
use raddle::{Array, ErrorKind, grad, jit, ones};

const AROUND_VECTOR_WIDTHS: [usize; 14] = [1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 130];

fn vector(cells: &[f64]) -> Array {
    Array::from_slice(cells, cells.len())
}

#[test]
fn a_reduction_is_complete_before_it_is_used() {
    assert_gives(
        |x| &x[0] / x[0].max(..),
        &[vector(&[1.0, 4.0, 2.0, 0.0, 8.0])],
        &[0.125, 0.5, 0.25, 0.0, 1.0],
    );
}

#[test]
fn a_product_with_two_uses_rounds_alike_in_both() {
    let gap = |x: &Vec<Array>| (&x[0] * 1e12 - (&x[0] * 1e12).max(..)).exp();
    assert_gives(gap, &[array(F32, &[5], [0.3, 4.9, 1.7, 2.1, 3.3])], &[0.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn idle_lanes_stay_out_of_reductions() {
    for count in AROUND_VECTOR_WIDTHS {
        let x = [array(I8, &[count], vec![90.0; count])];
        assert_gives(|x| x[0].min(..), &x, &[90.0]);
        assert_gives(|x| (-&x[0]).max(..), &x, &[-90.0]);
        let x = [array(F32, &[5, count], (0..5 * count).map(|cell| cell as f64))];
        let sums: Vec<_> = (0..count).map(|column| (5 * column + 10 * count) as f64).collect();
        assert_gives(|x| x[0].transpose().sum(1), &x, &sums);
    }
}

#[test]
fn the_first_nan_wins_every_extreme() {
    for first in [0, 3, 16, 68] {
        let cell = |at| if at == first || at == 69 { f64::NAN } else { f64::from(at) };
        let x = [array(F32, &[70], (0..70).map(cell))];
        assert_gives(|x| x[0].max(..), &x, &[f64::NAN]);
        assert_gives(|x| x[0].argmax(..), &x, &[first.into()]);
        assert_gives(|x| x[0].argmin(..), &x, &[first.into()]);
    }
}

#[test]
fn integer_division_rounds_down_and_never_traps() {
    let x = [array(I8, &[4], [-7.0, 7.0, 120.0, 5.0]), array(I8, &[4], [2.0, -2.0, -50.0, 0.0])];
    assert_gives(|x| x[0].floor_divide(&x[1]), &x, &[-4.0, -4.0, -3.0, 0.0]);
    assert_gives(|x| &x[0] % &x[1], &x, &[1.0, -1.0, -30.0, 0.0]);
    let x = [Array::from_slice(&[i64::MIN], 1), Array::from_slice(&[-1i64], 1)];
    assert_gives(|x| x[0].floor_divide(&x[1]), &x, &[i64::MIN as f64]);
}

#[test]
fn simplification_keeps_casts_and_signed_zeros() {
    assert_gives(|x| x[0].broadcast_to(6).astype(Bool).sum(..), &[Array::scalar(7)], &[6.0]);
    assert_gives(|x| x[0].ceil() + 0.0, &[vector(&[-0.5])], &[0.0]);
    assert_gives(|x| x[0].ceil() - 0.0, &[vector(&[-0.5])], &[-0.0]);
    assert_gives(|x| &x[0] * 0.0, &[vector(&[-1.0, f64::INFINITY])], &[-0.0, f64::NAN]);
    assert_gives(|x| x[0].bitcast(U32), &[array(F32, &[1], [-0.0])], &[2147483648.0]);
}

#[test]
fn long_single_precision_sums_stay_accurate() -> raddle::Result<()> {
    let tenths = Array::from_slice(&vec![0.1f32; 3_000_000], [3_000_000]);
    for sum in [tenths.sum(..), tenths.reshape([-1, 3]).sum(0).sum(..)] {
        assert!((sum.item::<f64>()? / 3e5 - 1.0).abs() < 1e-6, "{sum}");
    }
    // Added one by one, these would stop at 2^24.
    let mean = jit(|x: &Array| x.broadcast_to([20_000_000, 2]).mean(0)).call(ones([2], F32))?;
    assert!(numbers(&mean)?.iter().all(|x| (x - 1.0).abs() < 1e-6), "{mean}");
    Ok(())
}

#[test]
fn subnormals_and_huge_angles_keep_their_precision() -> raddle::Result<()> {
    let tiny = 5e-42f32;
    let logarithm = Array::from_slice(&[tiny], 1).log().item::<f64>()?;
    assert!((logarithm / f64::from(tiny).ln() - 1.0).abs() < 3e-7);
    let angles = [2e10, -7e15, 1e299].repeat(5);
    for (sine, angle) in numbers(&vector(&angles).sin())?.into_iter().zip(angles) {
        assert!((sine / angle.sin() - 1.0).abs() < 1e-15, "{angle}");
    }
    Ok(())
}

#[test]
fn indices_keep_their_value_whatever_their_type() {
    let x = array(F32, &[250], (0..250).map(f64::from));
    assert_gives(|x| x[0].get(&x[1]), &[x.clone(), Array::scalar(200u8)], &[200.0]);
    let get = jit(|x: &Array, positions: &Array| x.get(positions));
    for bad in [250, -251, 1i64 << 40] {
        let error = get.call(&x, Array::from_slice(&[0, bad], 2)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Index);
        assert!(error.message().contains(&bad.to_string()), "{error}");
    }
}

#[test]
fn empty_axes_give_neutral_elements() {
    let x = [array(F64, &[2, 0], []), array(F64, &[0, 3], []), array(I64, &[0], [])];
    assert_gives(|x| x[0].matmul(&x[1]), &x, &[0.0; 6]);
    assert_gives(|x| x[0].prod(1), &x, &[1.0; 2]);
    assert_gives(|x| x[1].get(&x[2]), &x, &[]);
}

#[test]
fn gradients_at_zeros_and_ties() {
    type Case = (fn(&Array) -> Array, [f64; 4], [f64; 4]);
    let cases: [Case; 11] = [
        (|x| x.prod(..), [2.0, 0.0, 3.0, 7.0], [0.0, 42.0, 0.0, 0.0]),
        (|x| x.prod(..), [2.0, 0.0, 0.0, 7.0], [0.0; 4]),
        (|x| x.cumprod(0), [2.0, 0.0, 3.0, 7.0], [1.0, 50.0, 0.0, 0.0]),
        (
            |x| x.get(..1).at(Array::from_slice(&[0; 3], 3)).multiply(x.get(1..)),
            [2.0, 0.0, 3.0, 7.0],
            [0.0, 42.0, 0.0, 0.0],
        ),
        (|x| x.max(..), [5.0, 1.0, 5.0, 2.0], [0.5, 0.0, 0.5, 0.0]),
        (|x| x.min(..), [1.0; 4], [0.25; 4]),
        (|x| x.maximum(2.0), [1.0, 2.0, 3.0, 2.0], [0.0, 0.5, 1.0, 0.5]),
        (|x| x.abs(), [-2.0, 0.0, 2.0, 0.0], [-1.0, 0.0, 1.0, 0.0]),
        (|x| x.get(..2).pow(x.get(2..)), [0.0, 0.0, 0.0, 2.0], [0.0; 4]),
        (|x| x.get(..2).hypot(x.get(2..)), [0.0, 3.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]),
        (|x| x * x.stop_gradient(), [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0]),
    ];
    for (function, x, expected) in cases {
        let gradient = |x: &Vec<Array>| grad(|x: &Array| function(x).sum(..))(&x[0]) + 0.0;
        assert_gives(gradient, &[vector(&x)], &expected);
    }
}
