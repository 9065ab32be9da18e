//! Loops over single cells and columns of a matrix, and scatters at computed places.

use super::check;
use super::draw::Draw;
use raddle::DType::*;
use raddle::{Array, Slice, fori_loop, select, vmap, zeros};

fn cells(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) = (draw.pick(&[F64, I32, U8]), draw.near(&[8, 30, 90]));
    let (rows, kind) = (draw.pick(&[2, 5, 20]), draw.number(0..=4));
    let (x, step) = (draw.small(dtype, &[rows, length]), draw.pick(&[1, 1, 2]));
    let end = draw.shortened(x.clone(), 1, 0).dim(1);
    let last = length as i64 - 1;
    let line = |x: &Array| {
        let trip = |j: &Array, x: Array| match kind {
            0 => x.at(j).set(x.get(j - step) + x.get(j)),
            1 => x.at(last - j).set(x.get(last - j + step).minimum(x.get(j)) + 1),
            2 => x.at(j).add(x.get(j - step)).at(0).add(1),
            3 => x.at(j - step).set(x.get(j) - x.get(j - step)),
            _ => x.at(j).set(select(x.get(j - step).less(1), x.get(0), x.get(j - step) - 1)),
        };
        fori_loop(step, &end, trip, x.clone())
    };
    match draw.number(0..=2) {
        0 => vec![line(&x.get(0))],
        1 => vec![vmap(line)(&x)],
        _ => {
            let cell = |i: &Array, j: &Array, x: Array| {
                x.at((i, j)).set(x.get((i, j - 1)).minimum(x.get((i - 1, j))) + x.get((i, j)))
            };
            vec![fori_loop(
                1,
                rows as i64,
                |i, x: Array| fori_loop(1, &end, |j, x: Array| cell(i, j, x), x),
                x.clone(),
            )]
        }
    }
}

/// Cell-by-cell work, whose trips are joined.
fn whole_arrays(draw: &mut Draw) -> Vec<Array> {
    let (shape, trips) = ([draw.pick(&[1, 7]), draw.near(&[80, 5000])], draw.number(2..=40));
    let [x, y] = [(); 2].map(|()| draw.small(I32, &shape));
    let (rows, kind) = (draw.small(I32, &[trips, shape[1]]), draw.number(0..=3));
    let step = |i: &Array, (x, y, scale): (Array, Array, Array)| match kind {
        0 => (x * &y + rows.get((i, 0)), y, scale),
        1 => (&y + rows.get(i), x ^ y, scale),
        2 => (select(x.less(&y), &x * 3, &x - &scale), y + i.astype(I32), scale + 1),
        _ => (y, x + 1, scale),
    };
    <[Array; 3]>::from(fori_loop(0, trips as i64, step, (x, y, rows.get((0, 0))))).into()
}

fn columns(draw: &mut Draw) -> Vec<Array> {
    let order = draw.near(&[24, 100]);
    let (x, trips) = (draw.small(I32, &[order, order]), draw.pick(&[1, 3, order]) as i64);
    let step = |k: &Array, x: Array| {
        let rest = || Slice::from(k + 1..);
        let column = x.get((rest(), k));
        x.at((rest(), rest())).add(column.expand_dims(1) ^ &column)
    };
    vec![fori_loop(0, trips, step, x.clone()), &x - x.get((.., 1))]
}

fn computed_places(draw: &mut Draw) -> Vec<Array> {
    let (dtype, count) = (draw.pick(&[F32, I32, U8]), draw.near(&[100, 300, 40_000]));
    let (places, values) = (draw.small(F32, &[count]), draw.small(dtype, &[count]));
    let bin = |scale: i64| (&places * scale + 3).astype(I32).clip(0, 6);
    let table = zeros([7, 7], dtype);
    vec![table.at((bin(2), bin(-1))).add(&values), table.get(0).at(bin(3)).set(values * 2)]
}

#[test]
fn recurrences_on_cells_match_the_reference() {
    check(cells, 40, |x| x.interpreted >= 40);
}

#[test]
fn joined_trips_match_the_reference() {
    check(whole_arrays, 16, |x| x.interpreted >= 16);
}

#[test]
fn products_of_columns_match_the_reference() {
    check(columns, 6, |x| x.interpreted >= 6);
}

#[test]
fn scatters_at_computed_places_match_the_reference() {
    check(computed_places, 8, |x| x.interpreted >= 8);
}
