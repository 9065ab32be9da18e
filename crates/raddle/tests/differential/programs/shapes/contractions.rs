//! Contractions that leave a loop, convolutions and their gradients, and the choice of tiles.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{
    Array, ConvOptions, ScanOptions, checkpoint, einsum, grad, jvp, scan_with, vjp, vmap,
};

fn recurrences(draw: &mut Draw) -> Vec<Array> {
    let (kind, reverse, transposes) = (draw.number(0..=7), draw.one_in(3), draw.one_in(2));
    // Derivatives grow with each trip, and must stay exact.
    let dtype = if kind == 0 { draw.pick(&[F32, I32]) } else { F64 };
    let (trips, batch) =
        (draw.number(4..=if matches!(kind, 1 | 2) { 6 } else { 10 }), draw.pick(&[1, 2, 5, 8]));
    let (features, width) = (draw.near(&[12, 32]), draw.near(&[16, 32, 32, 100]));
    let shapes: [&[usize]; 4] =
        [&[features, width], &[width, width], &[trips, batch, features], &[batch, width]];
    let mut inputs = shapes.map(|shape| draw.input(dtype, shape, Fill::Whole(1))).to_vec();
    if draw.one_in(2) {
        inputs[2] = draw.shortened(inputs[2].clone(), 0, 0);
    }
    let (is_checkpointed, is_twice) = (draw.one_in(4), draw.one_in(3));
    let run = |x: &Vec<Array>| {
        let cell = |(state, row): &(Array, Array)| {
            let weights = if transposes { x[1].mt() } else { x[1].clone() };
            let next =
                (row.matmul(&x[0]) + state.matmul(&weights)).clip(-2.5, 2.5).astype(dtype) * 2;
            if is_twice { next - state.flip(-1).matmul(&x[1]).clip(-1, 1) } else { next }
        };
        let step = |state: Array, row: Array| {
            let pair = (state, row);
            let next = if is_checkpointed { checkpoint(cell)(&pair) } else { cell(&pair) };
            (next.clone(), next)
        };
        scan_with(step, x[3].clone(), &x[2], ScanOptions { length: None, reverse })
    };
    let loss = |x: &Vec<Array>| {
        let (last, all) = run(x);
        (&last * &last).sum(..) + all.sum(..)
    };
    let with_weights =
        |weights: &Array| [&inputs[..1], std::slice::from_ref(weights), &inputs[2..]].concat();
    let both = || raddle::stack(&[inputs[1].clone(), inputs[1].flip(0)], 0);
    match kind {
        0 => <[Array; 2]>::from(run(&inputs)).into(),
        1 => jvp(grad(loss), &inputs, &inputs).1,
        2 => grad(|x: &Vec<Array>| (&grad(loss)(x)[1] * &x[1]).sum(..))(&inputs),
        3 => vmap(|weights: &Array| grad(loss)(&with_weights(weights)))(&both()),
        4 => {
            let descend = |weights: Array, scale: Array| {
                let slope = grad(loss)(&with_weights(&weights));
                ((weights - slope[1].sign() * scale).clip(-1, 1), slope[0].clone())
            };
            let scales = raddle::ones([4], dtype);
            <[Array; 2]>::from(raddle::scan(descend, inputs[1].clone(), &scales)).into()
        }
        5 => {
            let with_rows =
                |rows: &Array| [&inputs[..2], std::slice::from_ref(rows), &inputs[3..]].concat();
            let rows = raddle::stack(&[inputs[2].clone(), -&inputs[2]], 0);
            vmap(|rows: &Array| grad(loss)(&with_rows(rows)))(&rows)
        }
        _ => grad(loss)(&inputs),
    }
}

fn convolutions(draw: &mut Draw) -> Vec<Array> {
    let (dtype, rank) = (draw.pick(&[F32, F32, F64]), draw.pick(&[1, 2, 2, 2, 3]));
    let mut options = ConvOptions { groups: draw.pick(&[1, 1, 1, 2]), ..ConvOptions::default() };
    let channels: &[[usize; 2]] = &[[3, 8], [8, 36], [48, 8], [40, 36], [4, 80], [1, 1], [100, 4]];
    let [inputs, outputs] = draw.pick(channels).map(|count| draw.near(&[count]).max(1));
    let mut shape = vec![draw.number(1..=2), inputs * options.groups];
    let mut taps = vec![outputs * options.groups, inputs];
    (options.stride, options.dilation, options.padding) = Default::default();
    for axis in 0..rank {
        let (length, dilation) = (draw.pick(&[1, 2, 3, 3, 3, 4]), draw.pick(&[1, 1, 1, 2]));
        let places =
            if axis + 1 == rank { draw.near(&[6, 12, 36]) } else { draw.number(1..=12 / rank) };
        shape.push(places + (length - 1) * dilation);
        taps.push(length);
        options.stride.push(draw.pick(&[1, 1, 1, 1, 2]));
        options.dilation.push(dilation);
        options.padding.push(draw.pick(&[(0, 0), (0, 0), (1, 1), (0, 2)]));
    }
    let (x, kernel) = (draw.small(dtype, &shape), draw.small(dtype, &taps));
    let axis = draw.pick(&[0, 0, 1 + rank]);
    let x = draw.shortened(x, axis, if axis == 0 { 0 } else { shape[axis] - 2 });
    let convolve = |(x, kernel): &(Array, Array)| x.conv(kernel, &options);
    let (y, pullback) = vjp(convolve, &(x.clone(), kernel.clone()));
    let cotangent = y.clip(-2, 2);
    let (to_input, to_kernel) = pullback.call(&cotangent);
    match draw.number(0..=3) {
        0 => vec![y.maximum(0) + 0],
        1 => vec![to_kernel + 0],
        // Forward mode says what the gradient's product with any direction is.
        _ => {
            let direction = x.flip(1) + x.flip(-1);
            let along = match draw.is_plain {
                true => jvp(|x: &Array| x.conv(&kernel, &options), &x, &direction).1 * cotangent,
                false => &to_input * direction,
            };
            vec![along.astype(F64).sum(..), to_input]
        }
    }
}

fn products(draw: &mut Draw) -> Vec<Array> {
    let formulas = [
        ["ak", "kw", "aw"],
        ["ak", "wk", "aw"],
        ["ak", "kbw", "bwa"],
        ["ask", "kbw", "abws"],
        ["sak", "sbwk", "abws"],
        ["sabk", "skw", "wabs"],
        ["kba", "ks", "bas"],
        ["asb", "bws", "aw"],
    ];
    let ([left, right, result], dtype) = (draw.pick(&formulas), draw.pick(&[F32, F32, F64, I32]));
    let extents = [[4, 20], [3, 8], [8, 40], [2, 4], [40, 80]].map(|extents| draw.near(&extents));
    let [x, y] = [left, right].map(|labels| {
        let shape: Vec<_> = labels.chars().map(|x| extents["abksw".find(x).unwrap()]).collect();
        draw.small(dtype, &shape)
    });
    let axis = left.find('a').unwrap();
    vec![einsum(&format!("{left},{right}->{result}"), &[&draw.shortened(x, axis, 0), &y]) + 0]
}

#[test]
fn recurrences_match_the_reference() {
    check(recurrences, 8, |x| x.tiled >= 4);
}

#[test]
fn convolutions_match_the_reference() {
    check(convolutions, 8, |x| x.tiled >= 4);
}

#[test]
fn products_match_the_reference() {
    check(products, 16, |x| x.tiled >= 8);
}
