//! Derivative and batching rules, against the same function in operations that have other rules.
//!
//! The reference interpreter sees a graph that is already transformed, so it alone would confirm a wrong rule.

use super::check;
use super::draw::Draw;
use crate::programs::input::Fill;
use raddle::DType::*;
use raddle::{
    Array, arange, checkpoint, custom_jvp, custom_vjp, fori_loop, grad, jvp, select, stack, vmap,
};

/// `function` of each row, by `vmap` or else one at a time.
fn mapped(is_plain: bool, rows: &Array, function: impl Fn(&Array) -> Array) -> Array {
    match is_plain {
        true => stack(&rows.unstack(0).unwrap().iter().map(function).collect::<Vec<_>>(), 0),
        false => vmap(function)(rows),
    }
}

/// The tangent or the cotangent of `function` at `x`. Whole numbers have no sign of zero to disagree on.
fn derivative(is_reverse: bool, x: &Array, function: impl Fn(&Array) -> Array) -> Array {
    let weights =
        |like: &Array| (arange(like.size()) % 3 + 1).reshape(like.shape()).astype(like.dtype());
    let weighed = |x: &Array| {
        let y = function(x);
        (weights(&y) * y).sum(..)
    };
    if is_reverse { grad(weighed)(x) } else { jvp(&function, x, &weights(x)).1 }.astype(I64)
}

/// Scatters, scans and reductions with each combiner, against one step for each cell.
fn combiners(draw: &mut Draw) -> Vec<Array> {
    let (length, cells, batch) = (draw.number(1..=9), draw.number(1..=4), draw.number(1..=3));
    let (combiner, form, is_plain) = (draw.number(0..=3), draw.number(0..=2), draw.is_plain);
    let rows = draw.small(F64, &[batch, length + cells]);
    // Ties share a derivative in other parts if they are met two at a time.
    let rows = if combiner >= 2 { rows * 16 + arange(length + cells).astype(F64) } else { rows };
    let places = draw.input(I64, &[length], Fill::Positions(cells)) % cells as i64;
    let combine = |x: &Array, y: &Array| match combiner {
        0 => x + y,
        1 => x * y,
        2 => x.minimum(y),
        _ => x.maximum(y),
    };
    let function = |row: &Array| {
        let (table, values) = (row.narrow(0, 0, cells), row.narrow(0, cells, length));
        let running = || {
            let mut running = vec![values.get(0)];
            (1..length).for_each(|x| running.push(combine(&running[x - 1], &values.get(x as i64))));
            stack(&running, 0)
        };
        match (form, is_plain, combiner) {
            (0, true, _) => (0..length as i64).fold(table, |table, x| {
                select(arange(cells).equal(places.get(x)), combine(&table, &values.get(x)), &table)
            }),
            (0, _, 0) => table.at(&places).add(values),
            (0, _, 1) => table.at(&places).multiply(values),
            (0, _, 2) => table.at(&places).min(values),
            (0, ..) => table.at(&places).max(values),
            (1, true, _) => running(),
            (1, ..) => {
                [Array::cumsum, Array::cumprod, Array::cummin, Array::cummax][combiner](&values, 0)
            }
            (_, true, _) => running().get(-1),
            (.., 0) => values.sum(0),
            (.., 1) => values.prod(0),
            (.., 2) => values.min(0),
            _ => values.max(0),
        }
    };
    let is_reverse = draw.one_in(2);
    vec![match draw.one_in(2) {
        true => mapped(is_plain, &rows, |row| derivative(is_reverse, row, function)),
        false => derivative(is_reverse, &rows, |rows| mapped(is_plain, rows, function)),
    }]
}

/// Functions with rules of their own, inside and outside maps and loops, against the bare function.
fn custom_rules(draw: &mut Draw) -> Vec<Array> {
    let (batch, length) = (draw.number(1..=4), draw.pick(&[1, 3, 70]));
    let (rows, shared) = (draw.small(F64, &[batch, length]), draw.small(F64, &[length]));
    let (kind, trips, is_plain) = (draw.number(0..=2), draw.number(1..=2) as i64, draw.is_plain);
    type Pair = (Array, Array);
    let bare = |(x, y): &Pair| (x * y + x, y * 2);
    // It has no derivative but by a rule.
    let opaque = |pair: &Pair| bare(&(pair.0.stop_gradient(), pair.1.stop_gradient()));
    let function = |pair: &Pair| match kind {
        _ if is_plain => bare(pair),
        0 => custom_jvp(opaque, |(x, y): &Pair, (first, second): &Pair| {
            (first * (y + 1) + x * second, second * 2)
        })(pair),
        1 => custom_vjp(opaque, |(x, y): &Pair, (first, second): &Pair| {
            (first * (y + 1), first * x + second * 2)
        })(pair),
        _ => checkpoint(bare)(pair),
    };
    let element = |row: &Array, shared: &Array| {
        let (x, y) =
            fori_loop(0, trips, |_, pair: Pair| function(&pair), (row.clone(), shared.clone()));
        x - y
    };
    let whole = |rows: &Array, shared: &Array| mapped(is_plain, rows, |row| element(row, shared));
    let is_reverse = draw.one_in(2) || kind == 1;
    vec![match draw.number(0..=2) {
        0 => derivative(is_reverse, &rows, |rows| whole(rows, &shared)),
        1 => derivative(is_reverse, &shared, |shared| whole(&rows, shared)),
        _ => mapped(is_plain, &rows, |row| {
            derivative(is_reverse, &shared, |shared| element(row, shared))
        }),
    }]
}

/// Gradients of layers, whose activations the miniature machine computes again, and of overlapping windows.
fn layers(draw: &mut Draw) -> Vec<Array> {
    let (rows, width) = (draw.near(&[40, 130]), draw.near(&[8, 20]));
    let (x, weights) = (draw.small(F64, &[rows, width]), draw.small(F64, &[width, width]));
    let (depth, window) = (draw.number(2..=4), draw.one_in(3).then(|| draw.number(2..=5)));
    let network = |weights: &Array| {
        let y = (0..depth).fold(x.clone(), |x, _| {
            let inner = x.matmul(weights);
            let (gate, bent) = (inner.clip(-1, 1).abs(), inner.clip(-2, 2).square());
            (gate * bent).matmul(weights).clip(-3, 3)
        });
        window.map_or(y.clone(), |length| match draw.is_plain {
            true => {
                stack(&Vec::from_iter((0..length).map(|x| y.narrow(0, x, rows + 1 - length))), 0)
                    .square()
            }
            false => y.windows(0, length, 1, 1).square(),
        })
    };
    vec![grad(|weights: &Array| network(weights).sum(..))(&weights).astype(I64)]
}

#[test]
fn rules_of_combiners_match_those_of_single_steps() {
    check(combiners, 48, |x| x.interpreted >= 48);
}

#[test]
fn custom_rules_match_the_bare_function() {
    check(custom_rules, 20, |x| x.interpreted >= 20);
}

#[test]
fn gradients_of_layers_match_the_reference() {
    check(layers, 4, |x| x.interpreted >= 2);
}
