//! Chains with halos or through offset windows, rolled rows, and rows that start between two vectors.

use super::check;
use super::draw::Draw;
use raddle::DType::*;
use raddle::{Array, Slice, arange, concatenate, fori_loop, scan, select, vmap};

/// The part of `x` that lacks `reach` cells of each axis, of which `start` come before it.
fn window(x: &Array, start: &[usize], reach: &[usize]) -> Array {
    (0..reach.len()).fold(x.clone(), |x, axis| {
        x.narrow(axis as isize, start[axis], &x.shape()[axis] - reach[axis] as i64)
    })
}

/// How far a stencil reaches along each axis, and where its taps are.
struct Stencil {
    reach: Vec<usize>,
    taps: Vec<Vec<usize>>,
    is_stored: bool,
}

impl Stencil {
    fn new(draw: &mut Draw, rank: usize) -> Stencil {
        let reach: Vec<_> = (0..rank).map(|_| draw.pick(&[0, 1, 2, 2])).collect();
        let taps = (0..draw.number(2..=4))
            .map(|_| reach.iter().map(|&most| draw.number(0..=most)).collect())
            .collect();
        Stencil { reach, taps, is_stored: !draw.one_in(4) }
    }

    fn apply(&self, x: &Array) -> Array {
        let taps = self.taps.iter().map(|start| window(x, start, &self.reach));
        let sum = taps.reduce(|sum, tap| tap - sum).unwrap();
        if self.is_stored { sum.materialize() } else { sum }
    }
}

fn stencils(draw: &mut Draw) -> Vec<Array> {
    let extents: &[&[usize]] = &[
        &[150_000],
        &[400, 300],
        &[2000, 60],
        &[48, 3000],
        &[100, 2000],
        &[64, 64, 40],
        &[4, 200, 200],
    ];
    let shape: Vec<_> = draw.pick(extents).iter().map(|&x| draw.near(&[x]) + 6).collect();
    let dtype = draw.pick(&[F32, F64, F64, I32, I16]);
    let x = draw.small(dtype, &shape);
    let x = if draw.one_in(2) { draw.shortened(x, 0, 8) } else { x };
    let stencils: Vec<_> =
        (0..draw.number(2..=3)).map(|_| Stencil::new(draw, shape.len())).collect();
    let (origin, joins) = (vec![0; shape.len()], draw.one_in(3));
    let lack = |x: &Array, y: &Array| -> Vec<_> {
        x.shape().iter().zip(y.shape()).map(|(x, y)| (x - y).known().unwrap() as usize).collect()
    };
    let stages = |x: &Array| {
        let mut stages = vec![stencils[0].apply(x)];
        for stencil in &stencils[1..] {
            let next = stencil.apply(&stages[stages.len() - 1]);
            let lack = lack(&stages[0], &next);
            stages.push(if joins { next + window(&stages[0], &lack, &lack) } else { next });
        }
        stages
    };
    let put_back = |x: Array| {
        let last = stages(&x).pop().unwrap();
        let lack = lack(&x, &last);
        let inside = |(&lack, extent): (&usize, &raddle::Size)| {
            Slice::new(lack as i64 / 2, extent + lack as i64 / 2).into()
        };
        let index: Vec<raddle::Index> = lack.iter().zip(last.shape()).map(inside).collect();
        x.at(index).set(last)
    };
    let (all, axis) = (stages(&x), draw.number(0..=shape.len() - 1) as isize);
    let (early, last) = (all[draw.number(0..=all.len() - 2)].clone(), all[all.len() - 1].clone());
    match draw.number(0..=9) {
        0 => vec![last, early],
        1 => vec![&early + last.max(..)],
        2 => vec![last.max(axis)],
        3 => vec![early.max(axis), last],
        4 => vec![put_back(x)],
        5 => vec![fori_loop(0, 2, |_, x: Array| put_back(x), x)],
        6 => vec![last, x + 1],
        7 => vec![window(&x, &origin, &lack(&x, &last)) * last.cummax(axis)],
        _ => vec![last],
    }
}

/// Many trips of stencils on narrow arrays, which are swept on the miniature machine.
fn time_steps(draw: &mut Draw) -> Vec<Array> {
    let extents: &[&[usize]] = &[&[3000], &[300, 10], &[140, 24], &[200, 5, 6], &[4, 200, 8]];
    let shape: Vec<_> = draw.pick(extents).iter().map(|&x| draw.near(&[x]) + 2).collect();
    let (dtype, trips) = (draw.pick(&[I32, I64, I16]), draw.number(3..=24) as i64);
    let [x, y, source] = [(); 3].map(|()| draw.small(dtype, &shape));
    let stencils = [(); 2].map(|()| Stencil::new(draw, shape.len()));
    let places = stencils
        .each_ref()
        .map(|x| x.reach.iter().map(|&most| draw.number(0..=most) as i64).collect::<Vec<_>>());
    let kind = draw.number(0..=5);
    // `x`, with its inside made from `from`.
    let relax = |which: usize, x: &Array, from: &Array| {
        let inside = stencils[which].apply(from);
        let slice =
            |(&start, extent): (&i64, &raddle::Size)| Slice::new(start, extent + start).into();
        let index: Vec<raddle::Index> =
            places[which].iter().zip(inside.shape()).map(slice).collect();
        if kind.is_multiple_of(2) { x.at(index).set(inside) } else { x.at(index).add(inside) }
    };
    let step = |i: &Array, (x, y): (Array, Array)| match kind {
        0 => (relax(0, &x, &x), y),
        1 => {
            let x = relax(0, &x, &y);
            (x.clone(), relax(1, &y, &x))
        }
        2 => (relax(0, &y, &x) + &source, x),
        3 => (relax(1, &x, &relax(0, &x, &x)), y + &x),
        4 => {
            let x = relax(0, &x, &x);
            (x.at(0).set(x.get(1)), y + i.astype(dtype))
        }
        _ => (relax(0, &x, &(&x * &source)).at(-1).set(i.astype(dtype)), y),
    };
    let (x, y) = fori_loop(0, trips, step, (x, y));
    vec![x, y]
}

/// Trips of stencils on an array that is long enough for a mesh to keep ghost rows.
fn long_time_steps(draw: &mut Draw) -> Vec<Array> {
    let shape = [draw.near(&[2400]), draw.pick(&[1, 3])];
    let (x, trips) = (draw.small(I32, &shape), draw.pick(&[4, 7, 70]));
    let trips = draw.shortened(arange(trips), 0, 0).shape()[0].clone();
    let (reach, kind) = (draw.number(1..=2) as i64, draw.number(0..=4));
    let place = draw.number(0..=reach as usize) as i64;
    let slope = |x: &Array| x.get(reach..) * 3 - x.get(..-reach);
    let padded = |x: &Array| slope(x).pad(&[(place, reach - place), (0, 0)], 1);
    let step = |i: &Array, (y, flux): (Array, Array)| match kind {
        0 => (padded(&y) + &x, flux),
        1 => (y.at(reach..).add(&flux), flux + slope(&y)),
        2 => (y.at(..-reach).set(slope(&y)).at(-1).set(i.astype(I32)), flux),
        3 => (padded(&padded(&y).materialize()).at(shape[0] as i64 / 2).add(1), flux),
        _ => (y.at(..-reach).add(&flux), slope(&y) + x.get(reach..)),
    };
    let (y, flux) = fori_loop(0, trips, step, (x.clone(), slope(&x)));
    vec![y, flux]
}

/// Steps of an elimination, each of which writes beside what it reads.
fn eliminations(draw: &mut Draw) -> Vec<Array> {
    let (dtype, shape) = (draw.pick(&[F64, F32, I64]), [draw.near(&[300]), draw.near(&[300])]);
    let (x, kind, gap) = (draw.small(dtype, &shape), draw.number(0..=3), draw.number(0..=2) as i64);
    let step = |i: &Array, x: Array| {
        let (rest, next) = (|| Slice::from(i + 1..), || Slice::from(i + gap..));
        let column = x.get((rest(), i)).clip(-1, 1);
        let x = if kind == 0 { x } else { x.at((rest(), i)).set(&column) };
        let column = if kind == 1 { column } else { x.get((rest(), i)) };
        let x = x.at((rest(), next())).add(column.outer(x.get((i, next()))));
        if kind == 3 { x.at((rest(), i)).add(x.get((rest(), next())).max(1)) } else { x }
    };
    match draw.one_in(3) {
        true => vec![step(&1.into(), step(&0.into(), x))],
        false => vec![fori_loop(0, 3, step, x)],
    }
}

fn rolls(draw: &mut Draw) -> Vec<Array> {
    let extents: &[&[usize]] =
        &[&[200, 130], &[3, 9000], &[20, 30, 45], &[1, 500, 50], &[600, 1, 45]];
    let shape: Vec<_> = draw.pick(extents).iter().map(|&x| draw.near(&[x]).max(1)).collect();
    let (dtype, axis) = (draw.pick(&[F32, F64, I32, U8]), draw.number(0..=shape.len() - 2));
    let (x, extent) = (draw.small(dtype, &shape), shape[axis]);
    let (shift, axis) = (draw.number(0..=extent), axis as isize);
    let [first, second] = [draw.number(0..=extent - shift), draw.number(0..=shift)];
    let pieces = |x: &Array| {
        concatenate(&[x.narrow(axis, first, shift), x.narrow(axis, second, extent - shift)], axis)
    };
    let step = |x: &Array| x.roll(shift, axis) + x.roll(-1, 0) - x.roll(1, -1);
    match draw.number(0..=3) {
        0 => vec![pieces(&x) - &x],
        1 => vec![fori_loop(0, 3, |_, x: Array| step(&x), x)],
        2 => vec![x.roll(1, 0).roll(shift, axis) * 2, x.roll(shift, axis)],
        _ => vec![step(&x)],
    }
}

/// Cell-by-cell work on long rows that are joined from parts.
fn joins(draw: &mut Draw) -> Vec<Array> {
    let extents: &[&[usize]] = &[&[160], &[9000], &[5, 140], &[150, 170], &[2, 3, 200]];
    let shape: Vec<_> = draw.pick(extents).iter().map(|&x| draw.near(&[x]).max(1)).collect();
    let (dtype, length) = (draw.pick(&[F32, F64, I32, U8]), shape[shape.len() - 1]);
    let (x, y) = (draw.small(dtype, &shape), draw.small(dtype, &shape));
    let [first, second, rows] = [(); 3].map(|()| draw.pick(&[1, 1, 2, 17, length - 1]));
    let kinds = [(); 3].map(|()| draw.number(0..=7));
    let joined = |kind: usize, x: &Array, i: &Array| match kind {
        0 => x.roll(first, -1),
        1 => x.roll(rows, 0).roll(second, -1),
        2 => x.roll(second, -1).roll(rows, 0),
        3 => {
            concatenate(&[x.narrow(-1, 0, first).zeros_like(), x.narrow(-1, 0, length - first)], -1)
        }
        4 => concatenate(
            &[x.narrow(-1, 0, 1), x.narrow(-1, 2, length - 2).flip(0), y.narrow(-1, 5, 1)],
            -1,
        ),
        5 => x.roll((i * first as i64).to_size_in(0..=100_000).unwrap(), -1),
        6 => concatenate(&[&x.narrow(-1, 0, 1), x, &x.narrow(-1, 3, 1)], -1).narrow(
            -1,
            first % 3,
            length,
        ),
        _ => x.flip(-1),
    };
    let step = |i: &Array, x: Array| {
        let sum = joined(kinds[0], &x, i) + &y - joined(kinds[1], &x, i);
        select(arange(length).less(second as i64), &sum, joined(kinds[2], &sum, i) - &x)
    };
    match draw.number(0..=2) {
        0 => vec![fori_loop(0, 3, step, x)],
        1 => vec![step(&Array::scalar(2i64), x).sum(-1)],
        _ => {
            vec![step(&Array::scalar(1i64), x.clone()), joined(kinds[0], &x, &Array::scalar(1i64))]
        }
    }
}

/// Short loops inside another, whose index picks cells of small arrays.
fn short_inner_loops(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length, batch) =
        (draw.pick(&[F64, I32]), draw.number(2..=12), draw.pick(&[1, 5, 40]));
    let (rows, kind) = (draw.small(dtype, &[batch, 4, length]), draw.number(0..=2));
    let inner = |above: Array, row: Array| match kind {
        0 => {
            scan(
                |left: Array, (x, y): (Array, Array)| (left.minimum(&x) + &y, left - x),
                row.get(0),
                &(above, row),
            )
            .1
        }
        1 => {
            fori_loop(1, length as i64, |j, x: Array| x.at(j).set(x.get(j - 1) + row.get(j)), above)
        }
        _ => fori_loop(
            0,
            length as i64,
            |j, x: Array| select(row.get(j).less(0), x.roll(1, 0), x.at(j).add(1)),
            above,
        ),
    };
    let outer =
        |rows: &Array| fori_loop(0, 4, |i, above: Array| inner(above, rows.get(i)), rows.get(0));
    vec![vmap(outer)(&rows)]
}

/// Short work in many trips, which is hot enough to be aligned, and for each element of a map.
fn hot_loops(draw: &mut Draw) -> Vec<Array> {
    let (dtype, length) = (draw.pick(&[F32, F64, I32, I64]), draw.near(&[80, 200, 300, 1000]));
    let (rows, trips) = (draw.pick(&[1, 8, 70]), draw.number(8..=10));
    let x = draw.small(dtype, &[rows.max(8000 / length), length]);
    let axis = draw.number(0..=1);
    let x = draw.shortened(x, axis, 0);
    let (kind, start) = (draw.number(0..=3), draw.number(1..=17) as i64);
    let step = |i: &Array, x: Array| {
        let from = |start: Slice| (raddle::Ellipsis, start);
        let (positions, rest) = (arange(x.dim(-1)), || from(Slice::from(start..)));
        match kind {
            0 => x.at(rest()).add(x.get(from(Slice::from(..-start)))),
            1 => x.at(from(Slice::from(i * start..))).add(1),
            2 => {
                let wide = x.astype(I32).astype(I64);
                select(positions.astype(I32).greater(i * start) ^ wide.less(1), &x + 1, x.flip(-1))
            }
            _ => x.at(rest()).set(x.get(rest()) + positions.get(rest()).astype(dtype)),
        }
    };
    let all_trips = |x: &Array| fori_loop(0, trips as i64, step, x.clone());
    let is_mapped = draw.one_in(2) && !draw.is_plain;
    vec![if is_mapped { vmap(all_trips)(&x) } else { all_trips(&x) }]
}

#[test]
fn stencils_match_the_reference() {
    check(stencils, 6, |x| x.chained >= 3);
}

#[test]
fn eliminations_match_the_reference() {
    check(eliminations, 3, |x| x.chained >= 1);
}

#[test]
fn rolls_match_the_reference() {
    check(rolls, 8, |x| x.interpreted >= 6);
}

#[test]
fn joins_match_the_reference() {
    check(joins, 24, |x| x.interpreted >= 20);
}

#[test]
fn short_inner_loops_match_the_reference() {
    check(short_inner_loops, 12, |x| x.interpreted >= 12);
}

#[test]
fn hot_loops_match_the_reference() {
    check(hot_loops, 10, |x| x.interpreted >= 6);
}

#[test]
fn time_steps_match_the_reference() {
    check(time_steps, 12, |x| x.swept >= 2);
}

#[test]
fn long_time_steps_match_the_reference() {
    check(long_time_steps, 30, |x| x.interpreted >= 20);
}
