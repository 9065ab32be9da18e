//! Sorts in vectors, and what is built on them.

use super::check;
use super::draw::Draw;
use raddle::DType::*;
use raddle::random::{Key, permutation};
use raddle::{Array, arange, fori_loop, vjp, vmap};

fn sorts(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) =
        (draw.pick(&raddle::DType::REAL), draw.near(&[2, 16, 32, 64, 128, 256, 640, 1100, 4200]));
    let mut shape =
        vec![if length > 300 { 2 } else { draw.pick(&[0, 1, 3, 9]) }; draw.number(0..=2)];
    let axis = draw.number(0..=shape.len());
    shape.insert(axis, length);
    let x = draw.keys(dtype, &shape);
    let (x, axis) = (draw.shortened(x, axis, 0), axis as isize);
    match draw.number(0..=6) {
        0 => vec![x.sort(axis)],
        1 => vec![x.argsort(axis)],
        2 => vec![x.sort_descending(axis), x.argsort_descending(axis)],
        3 if axis > 0 => vec![vmap(|x: &Array| x.sort(axis - 1))(&x)],
        4 if dtype.is_float() => {
            let (sorted, pullback) = vjp(|x: &Array| x.sort(axis), &x);
            vec![pullback.call(&sorted)]
        }
        5 => vec![fori_loop(0, 2, |_, x: Array| x.flip(axis).sort(axis), x)],
        _ => vec![x.sort(axis).flip(axis), x.argsort(axis).astype(I32) + 1, x],
    }
}

fn greatest(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) = (draw.pick(&raddle::DType::REAL), draw.near(&[20, 64, 300, 1024, 5000]));
    let mut shape = vec![draw.pick(&[0, 1, 2, 3]); draw.number(0..=2)];
    let axis = draw.number(0..=shape.len());
    shape.insert(axis, length);
    let (x, count) = (draw.keys(dtype, &shape), draw.number(0..=(length / 14).min(20)));
    let (x, axis) = (draw.shortened(x, 0, if axis == 0 { count } else { 0 }), axis as isize);
    if draw.is_plain {
        let positions = x.argsort_descending(axis).narrow(axis, 0, count);
        return vec![x.take_along_axis(&positions, axis), positions];
    }
    <[Array; 2]>::from(x.top_k(count, axis)).into()
}

fn permutations(draw: &mut Draw) -> Vec<Array> {
    let (key, count) = (Key::new(draw.number(0..=99) as u64), draw.near(&[1, 64, 3000]));
    let order = permutation(&key, count);
    vec![if draw.is_plain { arange(count) } else { order.sort(0) }, order]
}

#[test]
fn sorts_match_the_reference() {
    check(sorts, 30, |x| x.interpreted >= 20);
}

#[test]
fn the_greatest_cells_are_the_first_of_a_descending_sort() {
    check(greatest, 12, |x| x.interpreted >= 8);
}

#[test]
fn a_permutation_has_each_position_once() {
    check(permutations, 3, |x| x.interpreted >= 2);
}
