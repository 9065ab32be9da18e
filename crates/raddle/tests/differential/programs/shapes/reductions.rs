//! Positions of extremes, scans along the lanes, and reductions of short rows.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{Array, fori_loop, grad, select, vmap};

fn extremes(draw: &mut Draw) -> Vec<Array> {
    let extents: &[&[usize]] = &[
        &[100_000],
        &[70],
        &[4, 4],
        &[40, 40],
        &[3, 20_000],
        &[9000, 8],
        &[5, 33, 18],
        &[40, 2, 3],
    ];
    let shape: Vec<_> = draw.pick(extents).iter().map(|&x| draw.near(&[x])).collect();
    let dtype = draw.pick(&[&raddle::DType::REAL[..], &[F32; 6]].concat());
    let (x, shortened) = (draw.keys(dtype, &shape), draw.number(0..=shape.len() - 1));
    let x = draw.shortened(x, shortened, 1);
    let x = draw.turned(x);
    // Cells that are no better than the value that the search starts from.
    let x = match draw.number(0..=4) {
        0 if dtype.is_float() => select(x.equal(2), &x, f64::NEG_INFINITY),
        1 if dtype.is_float() => select(x.less(-900), &x, f64::INFINITY),
        _ => x,
    };
    let chosen = draw.number(1..=(1 << shape.len()) - 1);
    let axes: Vec<_> = (0..shape.len() as isize).filter(|axis| chosen >> axis & 1 == 1).collect();
    let both = |x: &Array| vec![x.argmax(&axes[..]), x.argmin(&axes[..])];
    match draw.number(0..=4) {
        0 if shape.len() > 1 => {
            let trips = |row: &Array| {
                fori_loop(0, 3, |i, sum: Array| sum * 3 + row.argmax(..) * i, Array::scalar(0i64))
            };
            vec![vmap(trips)(&x)]
        }
        1 => vec![x.argmax(&axes[..])],
        2 => [both(&x.materialize()), vec![x.equal(1).sum(&axes[..])]].concat(),
        _ => both(&x),
    }
}

fn scans(draw: &mut Draw) -> Vec<Array> {
    let dtype = draw.pick(&[F32, F32, F64, I32, I64, U32, U64, I8]);
    let mut shape = vec![draw.pick(&[1, 2, 5]); draw.number(0..=2)];
    let axis = if draw.one_in(4) { 0 } else { shape.len() };
    shape.insert(axis, draw.near(&[8, 16, 33, 64, 500, 3000]));
    let fill = draw.pick(&[Fill::Whole(100), Fill::Special(3), Fill::Special(200)]);
    let x = draw.input(dtype, &shape, fill);
    let (x, axis) = (draw.shortened(x, axis, 0), axis as isize);
    let x = if draw.one_in(3) { x.flip(axis) } else { x };
    match draw.number(0..=5) {
        0 => vec![x.cummax(axis), x.cummin(axis)],
        1 if dtype.is_float() => vec![grad(|y: &Array| (y.cumsum(axis) * &x).sum(..))(&x)],
        2 => vec![x.cumulative_sum(axis, Some(dtype), true)],
        3 => vec![x.cumsum(axis).flip(axis).transpose()],
        4 => vec![fori_loop(0, 2, |_, x: Array| x.cummax(axis) - &x, x)],
        _ => vec![x.cumsum(axis)],
    }
}

fn short_rows(draw: &mut Draw) -> Vec<Array> {
    let dtype = draw.pick(&[F32, F32, F32, F64, I32, I64, U8, I16, Bool]);
    let mut shape = vec![draw.near(&[5, 16, 50, 700]), draw.near(&[8, 16, 32, 100, 256])];
    if shape[0] < 100 && draw.one_in(2) {
        shape.insert(draw.number(0..=1), 3);
    }
    let fill = draw.pick(&[Fill::Whole(20), Fill::Special(100)]);
    let (x, axis) = (draw.input(dtype, &shape, fill), draw.number(0..=shape.len() - 1));
    let x = draw.shortened(x, axis, 1);
    match draw.number(0..=5) {
        0 => vec![x.max(-1), x.min(-1), x.sum(-1)],
        1 => vec![x.argmax(-1), x.greater(1).any(-1)],
        2 if dtype != Bool => vec![(&x - x.max(-1).expand_dims(-1)).sum(-1)],
        3 if dtype != Bool => vec![x.vecdot(x.flip(0), -1)],
        4 if shape.len() > 2 => vec![x.sum([draw.number(0..=1) as isize, 2])],
        _ => vec![x.sum(-1)],
    }
}

#[test]
fn positions_of_extremes_match_the_reference() {
    check(extremes, 30, |x| x.interpreted >= 20);
}

#[test]
fn scans_match_the_reference() {
    check(scans, 30, |x| x.interpreted >= 20);
}

#[test]
fn reductions_of_short_rows_match_the_reference() {
    check(short_rows, 24, |x| x.interpreted >= 16);
}
