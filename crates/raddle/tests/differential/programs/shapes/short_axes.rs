//! Last axes of two to four cells, which are written out, and scatters of short rows.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{Array, Ellipsis, Slice, complex, concatenate, fori_loop, stack, vjp};

type Step = Box<dyn Fn(&Array, &Array) -> Array>;

/// A function of two arrays that keeps the shape of `like`.
fn step(draw: &mut Draw, like: &Array, [rows, width]: [usize; 2]) -> Step {
    let dtype = like.dtype();
    let [first, second] = [(); 2].map(|()| draw.number(0..=width - 1) as i64);
    let cell = |x: &Array, cell: i64| x.get((Ellipsis, cell));
    let is_known = like.size().known().is_some();
    match draw.number(0..=16) {
        0 => Box::new(move |x, y| x * cell(y, first).expand_dims(-1)),
        1 => Box::new(move |x, y| x - y.sum_as(-1, dtype).expand_dims(-1)),
        2 => Box::new(move |x, y| x.at((Ellipsis, first)).set(cell(x, second) + cell(y, first))),
        3 => Box::new(move |x, y| x.at((Ellipsis, first)).add(cell(y, second).flip(0))),
        4 => Box::new(move |x, y| {
            let part = |own| cell(x, (own + first) % width as i64) - cell(y, own);
            stack(&(0..width as i64).map(part).collect::<Vec<_>>(), -1)
        }),
        5 => Box::new(move |x, y| x.roll(first, -1) + y.flip(-1)),
        6 => {
            let row = draw.small(dtype, &[width]);
            Box::new(move |x, _| (x + &row).materialize())
        }
        7 | 8 if is_known => {
            let positions = draw.input(I32, &[rows], Fill::Positions(rows));
            match draw.number(0..=3) {
                0 => Box::new(move |x, y| x + y.take(&positions, 0)),
                1 => Box::new(move |x, y| x.at(&positions).add(y)),
                2 => Box::new(move |x, y| x.at(&positions).set(y + 1)),
                _ => Box::new(move |x, y| x.at((&positions, Ellipsis, first)).add(cell(y, second))),
            }
        }
        9 => Box::new(|x, y| x.at(1..).set(x.get(..-1) + y.get(1..))),
        10 if dtype.is_float() && width.is_multiple_of(2) => Box::new(|x, y| {
            let [x, y] =
                [x, y].map(|x| x.split::<2>(-1)).map(|[real, imaginary]| complex(real, imaginary));
            let product = (x * y.conj()).materialize();
            concatenate(&[product.real(), product.imag()], -1)
        }),
        11 | 12 if dtype.is_float() && is_known => {
            // Overlapping windows, whose cotangents are added to the same cells.
            let (stride, dilation) = (draw.number(1..=4), draw.number(1..=2));
            let reach = (width - 1) * dilation;
            Box::new(move |x, y| {
                let windows = |x: &Array| x.windows(0, width, stride, dilation);
                let cotangent = y.narrow(0, 0, (rows - reach - 1) / stride + 1);
                x + vjp(windows, &cell(x, first)).1.call(&cotangent).expand_dims(-1)
            })
        }
        13 => {
            let matrix = draw.input(dtype, &[width, width], Fill::Whole(1));
            Box::new(move |x, _| x.matmul(&matrix))
        }
        14 if is_known => Box::new(move |x, y| x + y.max(0) - x.cummax(0)),
        15 => Box::new(move |x, y| {
            let even = || Slice::from(..).step(2);
            x.at(even()).add(y.get(even()) * cell(x, first).get(even()).expand_dims(-1))
        }),
        _ => Box::new(move |x, y| {
            let swapped = x.at((Ellipsis, first)).set(cell(x, second));
            swapped.at((Ellipsis, second)).set(cell(x, first) - cell(y, first))
        }),
    }
}

fn short_axes(draw: &mut Draw) -> Vec<Array> {
    let dtype = draw.pick(&[F32, F32, F32, F64, F64, I32, I64, I8, U16]);
    let (rows, width) = (draw.near(&[16, 40, 40, 300, 300, 9000]), draw.number(2..=4));
    let mut shape = vec![2, rows, width];
    if rows < 400 && draw.one_in(4) {
        shape.insert(2, draw.near(&[3, 16]));
    }
    let both = draw.small(dtype, &shape);
    let both = draw.shortened(both, 1, 0);
    let x =
        if both.size().known().is_some() { draw.small(dtype, &shape[1..]) } else { both.get(0) };
    let mut steps = Vec::new();
    for _ in 0..draw.number(1..=4) {
        steps.push((step(draw, &x, [rows, width]), draw.one_in(3)));
    }
    let all = |mut pair: (Array, Array)| {
        for (step, swaps) in &steps {
            let next = step(&pair.0, &pair.1);
            pair = if *swaps { (pair.1, next) } else { (next, pair.1) };
        }
        pair
    };
    let start = (x, both.get(1));
    let (x, y) = match draw.one_in(3) {
        true => {
            fori_loop(0, 3, |_, (x, y): (Array, Array)| all((x.clip(0, 2), y.clip(0, 2))), start)
        }
        false => all(start),
    };
    match draw.number(0..=2) {
        0 => vec![x.get((Ellipsis, 1)), y.max(-1)],
        1 => vec![x],
        _ => vec![x, y],
    }
}

/// Enough values that they are scattered into several tables.
fn scatters(draw: &mut Draw) -> Vec<Array> {
    let (dtype, width) = (draw.pick(&[F32, F64, I32, U8]), draw.number(1..=5));
    let (rows, cells) = (draw.near(&[90_000 / width]), draw.near(&[10, 8000 / width]));
    let (table, values) = (draw.small(dtype, &[cells, width]), draw.small(dtype, &[rows, width]));
    let positions = draw.input(I32, &[rows], Fill::Positions(cells));
    let at = table.at(&positions);
    vec![if draw.one_in(3) { at.max(values) } else { at.add(values * 2) }]
}

#[test]
fn short_axes_match_the_reference() {
    check(short_axes, 50, |x| x.interpreted >= 40);
}

#[test]
fn long_scatters_match_the_reference() {
    check(scatters, 3, |x| x.interpreted >= 2);
}
