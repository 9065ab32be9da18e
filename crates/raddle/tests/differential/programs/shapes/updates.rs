//! Updates that read what they overwrite, and choices and searches among a few cells.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{
    Array, Keep, ScanOptions, Slice, arange, concatenate, fori_loop, scan_with, select, vmap,
};

/// Loops in either direction, whose rows are made from rows that other trips overwrite.
fn rows_in_place(draw: &mut Draw) -> Vec<Array> {
    let (count, width) = (draw.number(3..=7) as i64, draw.near(&[70, 200, 9000]));
    let x = (draw.small(I64, &[count as usize + 2, width]) + 1).materialize();
    let (shift, kind, is_reverse) = (draw.number(0..=2) as i64, draw.number(0..=3), draw.one_in(2));
    let options = ScanOptions { reverse: is_reverse, length: None };
    let inner = || Slice::new(1, count + 1);
    let row = |i: &Array| x.get(i + shift).flip(0) * 2;
    let stacked = || {
        let step = |sum: Array, i: Array| (&sum + row(&i), sum - x.get(&i + shift));
        let (start, indices) = (x.get(0).zeros_like(), arange(count));
        scan_with(step, start, &indices, options.clone()).1
    };
    let read_in_turn = || {
        let (step, rows) =
            (|sum: Array, row: Array| (&sum + &row, sum - row.flip(0)), x.narrow(0, shift, count));
        let start = x.get(0).zeros_like();
        scan_with(step, start, &rows, options.clone()).1
    };
    vec![match kind {
        0 => x.at(inner()).set(stacked()),
        1 => x.at(inner()).set(read_in_turn()),
        2 => concatenate(&[x.narrow(0, 0, 1), read_in_turn(), x.narrow(0, count + 1, 1)], 0),
        _ => x.at(inner()).set((x.get(inner()) * x.get(1 + shift)).materialize()),
    }]
}

/// Work along rows that is written to one window of an array, and goes on from another.
fn shifted_windows(draw: &mut Draw) -> Vec<Array> {
    let (rows, width) = (draw.near(&[300]), draw.near(&[100]));
    let (whole, x) = (draw.small(I64, &[rows + 3, width]), draw.small(I64, &[rows, width]));
    let [written, read] = [(); 2]
        .map(|()| draw.number(0..=3) as i64)
        .map(|start| Slice::new(start, start + rows as i64));
    let centred = |x: &Array| x - x.max(Keep(1));
    let whole = (whole + 1).at(written).set(centred(&x));
    vec![centred(&whole.get(read)) + x, whole]
}

/// Mapped loops on a few cells, which search them and update them if some test holds.
fn selections(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length, batch) =
        (draw.pick(&[F32, F64, I32, U8]), draw.pick(&[2, 5, 9, 80]), draw.pick(&[1, 5, 40]));
    let (rows, kind) = (draw.small(dtype, &[batch, length]), draw.number(0..=3));
    let step = |i: &Array, x: Array| {
        let (place, is_low) = (i % length as i64, x.get(0).less(1));
        match kind {
            0 => x.at(x.argmax(0)).set(x.get(&place).minimum(0)),
            1 => x.at(x.argmin(0)).add(1),
            2 => select(is_low, x.at(place).add(1), &x),
            _ => select(is_low, &x, x.at(&place).set(x.get(-1))),
        }
    };
    vec![vmap(|row: &Array| fori_loop(0, 20, step, row.clone()))(&rows)]
}

/// A long line of bytes, which is sorted by counting.
fn bytes(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) = (draw.pick(&[U8, I8, Bool]), draw.near(&[6000]));
    vec![draw.input(dtype, &[length], Fill::Any).sort(0)]
}

#[test]
fn rows_built_in_place_match_the_reference() {
    check(rows_in_place, 24, |x| x.interpreted >= 20);
}

#[test]
fn selections_match_the_reference() {
    check(selections, 16, |x| x.interpreted >= 16);
}

#[test]
fn sorted_bytes_match_the_reference() {
    check(bytes, 2, |x| x.interpreted >= 2);
}

#[test]
fn shifted_windows_match_the_reference() {
    check(shifted_windows, 6, |x| x.chained >= 2);
}
