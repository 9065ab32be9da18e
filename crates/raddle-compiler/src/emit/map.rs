//! Stages without reductions.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point};
use crate::nest::Expression;
use raddle_kernel::{Binary, Builder, Op, Value, Values, arithmetic};

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let (nest, transposed) = (kernel.nest, kernel.transposed());
    let outer =
        (0..nest.extents.len()).filter(|&x| Some(x) != kernel.vector && Some(x) != transposed);
    let outer: Vec<_> = kernel.loop_order(outer).into_iter().map(|x| kernel.whole(x)).collect();
    let streams =
        transposed.is_none() && nest.stores.iter().any(|store| kernel.streams(&store.target));
    kernel.loops(builder, &outer, &kernel.origin(), &[], &mut |builder, point, _| {
        let at = |builder: &mut Builder, point: &Point| {
            Evaluation::new(kernel, point).stores(builder, streams)
        };
        match (kernel.vector, transposed) {
            (None, _) => at(builder, point),
            (Some(vector), Some(along)) => {
                whole_vectors(builder, kernel, along, point, |builder, point| {
                    whole_vectors(builder, kernel, vector, point, |builder, point| {
                        square(builder, kernel, along, point)
                    });
                })
            }
            // An overlapping last vector spares a second copy of a long body.
            (Some(vector), None)
                if !streams && kernel.arithmetic() > 8 && kernel.has_whole_vectors(vector) =>
            {
                whole_vectors(builder, kernel, vector, point, at);
            }
            (Some(vector), None) => {
                let width =
                    if nest.body.0.len() <= 4 && kernel.greatest(vector) >= 16 { 2 } else { 1 };
                kernel.sweep(
                    builder,
                    &kernel.whole(vector),
                    width,
                    point,
                    &[],
                    &mut |builder, points, _| {
                        points.iter().for_each(|point| at(builder, point));
                        Values::new()
                    },
                );
            }
        }
        Values::new()
    });
    if streams {
        builder.effect(Op::Fence);
    }
}

/// Runs `body` at every vector's worth of `iterator`; see [`Kernel::has_whole_vectors`].
fn whole_vectors(
    builder: &mut Builder,
    kernel: &Kernel,
    iterator: usize,
    point: &Point,
    body: impl FnOnce(&mut Builder, &Point),
) {
    let (extent, lanes) = (&kernel.nest.extents[iterator], i64::from(kernel.lanes));
    let (zero, end) = (builder.index(0), kernel.scope.value(builder, extent));
    builder.for_loop((zero, end, lanes as i32), &[], |builder, mut position, _| {
        if kernel.scope.remainders(extent, lanes)[..] != [0] {
            let last = builder.binary_with(Binary::Subtract, end, lanes);
            position = builder.binary(Binary::Lesser, position, last);
        }
        body(builder, &point.at(iterator, position));
        Values::new()
    });
}

/// Computes as many vectors along the iterator `along` as a vector has lanes.
fn square(builder: &mut Builder, kernel: &Kernel, along: usize, point: &Point) {
    let (lanes, vector) =
        (i64::from(kernel.lanes), kernel.vector.expect("only vectors are transposed"));
    let points: Vec<_> = (0..lanes).map(|row| point.moved(along, row)).collect();
    let mut rows: Vec<_> = points.iter().map(|point| Evaluation::new(kernel, point)).collect();
    for (term, (expression, dtype)) in kernel.nest.body.0.iter().enumerate() {
        let Expression::Load(load) = expression else { continue };
        if kernel.transposes(load, along) {
            let stride = load.index[0].coefficient(vector);
            let lines = (0..lanes).map(|lane| {
                let address = rows[0].first_address(builder, load, &stride * lane);
                rows[0].read(builder, load, address, kernel.lanes, None)
            });
            let lines: Vec<_> = lines.collect();
            for (row, raw) in rows.iter_mut().zip(transpose(builder, lines)) {
                row.values[term] = Some(arithmetic::decode(builder, *dtype, raw));
            }
        }
    }
    rows.iter_mut().for_each(|row| row.stores(builder, false));
}

/// Transposes a square of vectors: first within each 16-byte group of lanes, where shuffles are
/// cheapest, then the groups themselves. Each level is a perfect shuffle, repeated.
fn transpose(builder: &mut Builder, mut rows: Vec<Value>) -> Vec<Value> {
    let (lanes, group) = (rows.len(), 16 / builder.kind(rows[0]).lane.bytes());
    for (unit, count) in [(1, group), (group, lanes / group)] {
        let block = unit * count;
        for _ in 0..count.ilog2() {
            let zip = |row: usize| {
                let (first, item, within) = (row - row % block, row % block / unit, row % unit);
                let [x, y] =
                    [0, count / 2].map(|half| rows[first + (item / 2 + half) * unit + within]);
                builder.shuffle(x, y, |lane| {
                    let lane = usize::from(lane);
                    let (start, taken) = (lane - lane % block + lane % unit, lane % block / unit);
                    (taken % 2 * lanes + start + (taken / 2 + item % 2 * count / 2) * unit) as u8
                })
            };
            rows = (0..lanes).map(zip).collect();
        }
    }
    rows
}
