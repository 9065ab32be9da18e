//! Stages with reductions or scans.
//!
//! The lanes lie either *along* a reduced iterator, to be combined at the end, or *across* the
//! results. A long reduction is cut into chunks that accumulate in registers, and the chunks are
//! combined pairwise through a stack, as a binary counter carries. That bounds the rounding error of
//! a sum, and lets a reduction across wide rows walk a few rows at a time rather than down columns.

use super::accumulate::{advance, merge, neutral, write};
use super::evaluate::Evaluation;
use super::grid::{Grid, Piece, Side};
use super::kernel::{Kernel, Point, Span};
use super::stage::Workspace;
use crate::nest::{Access, Form, Operator, iterators_of};
use raddle_base::{Combiner, Size};
use raddle_kernel::{Address, Binary, Builder, Predicate, Unary, Value, Values};

/// A sum makes at most 64 additions in a row: these, and a few for what whole steps leave over.
const LONGEST_RUN: i64 = 56;
/// A row of more vectors than this outweighs the combining of its lanes.
const SHORT_VECTORS: i64 = 8;
const CHUNK_STEPS: i64 = 32;
/// How many wide rows are read at once. Each is a stream for the prefetcher to follow.
const STREAMED_ROWS: i64 = 8;
/// Rows are streamed if a stage covers more points than this, and so cannot be in cache already.
const CACHED_POINTS: i64 = 48 << 10;
/// The most results whose stacks are kept at once.
const STRIP: i64 = 4096;

struct Reducer<'a> {
    kernel: &'a Kernel<'a>,
    /// The vector iterator, if it is reduced...
    along: Option<usize>,
    /// ...and if it is not.
    across: Option<usize>,
    /// How many vectors of accumulators are in flight.
    width: i64,
    accumulators: usize,
    chunks: Grid,
}

fn span(piece: &Piece) -> Span {
    Span { iterator: piece.iterator, start: piece.origin.clone(), extent: piece.extent.clone() }
}

pub fn emit(builder: &mut Builder, kernel: &Kernel, workspace: &Workspace) {
    if let Some(along) = kernel.vector.filter(|&x| kernel.nest.serial.contains(x)) {
        return super::scan::emit(builder, kernel, along);
    }
    let reducer = Reducer::new(kernel);
    let (nest, scope) = (kernel.nest, kernel.scope);
    let outer = nest.reduced.others(nest.extents.len()).filter(|&x| Some(x) != reducer.across);
    let outer: Vec<_> = kernel.loop_order(outer).into_iter().map(|x| kernel.whole(x)).collect();
    if let Some((rows, outer)) = outer.split_last().filter(|x| reducer.has_short_rows(x.0.iterator))
    {
        let spans: Vec<_> =
            reducer.chunks.0.iter().map(|side| kernel.whole(side.iterator)).collect();
        let accumulate = |builder: &mut Builder, row: &Point| {
            reducer.accumulate(builder, std::slice::from_ref(row), &spans)
        };
        return super::rows::emit(builder, kernel, (outer, rows), workspace, &accumulate);
    }
    let stack =
        (reducer.chunks.most_cells(scope) > 1).then(|| Stack::new(builder, &reducer, workspace));
    kernel.loops(builder, &outer, &kernel.origin(), &[], &mut |builder, point, _| {
        match &stack {
            Some(stack) => {
                let strips = Grid(
                    reducer.across.iter().map(|&x| Side::new(x, &nest.extents[x], STRIP)).collect(),
                );
                strips.for_each(builder, scope, |builder, _, strip| {
                    reducer.chunk_by_chunk(builder, point, strip.first().map(span), stack);
                });
            }
            None => {
                let spans: Vec<_> =
                    reducer.chunks.0.iter().map(|side| kernel.whole(side.iterator)).collect();
                reducer.results(
                    builder,
                    point,
                    reducer.across.map(|x| kernel.whole(x)),
                    &mut |builder, points| {
                        let values = reducer.accumulate(builder, points, &spans);
                        reducer.finish(builder, points, &values);
                    },
                );
            }
        }
        Values::new()
    });
}

impl<'a> Reducer<'a> {
    fn new(kernel: &'a Kernel<'a>) -> Reducer<'a> {
        let (nest, lanes) = (kernel.nest, i64::from(kernel.lanes));
        let (along, across) = match kernel.vector {
            Some(vector) if nest.reduced.contains(vector) => (Some(vector), None),
            vector => (None, vector),
        };
        // Enough independent chains to hide the operator's latency, unless the body does that.
        let accumulators = nest.reduced_outputs().count();
        let vectors = kernel.vector.map_or(1, |vector| kernel.greatest(vector) / lanes);
        let room = (kernel.scope.target().vector_registers / 2 / accumulators) as i64;
        let length = i64::from(kernel.arithmetic()) + nest.accesses().count() as i64;
        // Processors with narrow vectors have more units to keep busy.
        let most_along = (128 / kernel.scope.target().vector_bytes as i64).max(4);
        let width = room.min((32 / length).max(kernel.chains())).min(if along.is_some() {
            (vectors / 2).min(most_along)
        } else {
            vectors
        });
        let width = 1 << width.max(1).ilog2();

        let mut order = kernel.loop_order(nest.reduced.iter().filter(|&x| Some(x) != along));
        order.extend(along);
        let unit = |x| if Some(x) == along { lanes * width } else { 1 };
        let sides: Vec<_> = order.iter().map(|&x| (x, &nest.extents[x], unit(x))).collect();
        let points =
            (0..nest.extents.len()).map(|x| kernel.greatest(x)).fold(1, i64::saturating_mul);
        let rounds = nest.reductions.iter().any(|reduction| {
            matches!(reduction.operator, Operator::SumOfProducts | Operator::Builtin(Combiner::Add))
                && nest.body.dtype(reduction.outputs[0].value).is_float()
        });
        // What whole steps leave over comes once for each row, not once for the chunk.
        let has_ragged_rows = order.len() > 1
            && along.is_some_and(|x| kernel.scope.remainders(&nest.extents[x], unit(x))[..] != [0]);
        let is_row = |(access, _): (&Access, bool)| {
            let iterators = iterators_of(&access.index, &kernel.dependencies);
            across.is_some_and(|x| iterators.contains(x))
                && nest.reduced.iter().any(|x| iterators.contains(x))
        };
        let (whole, part) = match () {
            _ if nest.form == Form::Scan => (i64::MAX, i64::MAX),
            _ if vectors > width && points > CACHED_POINTS && nest.accesses().any(is_row) => {
                (2 * STREAMED_ROWS, STREAMED_ROWS)
            }
            _ if rounds && has_ragged_rows => (CHUNK_STEPS, CHUNK_STEPS),
            _ if rounds => (LONGEST_RUN, CHUNK_STEPS),
            _ => (i64::MAX, i64::MAX),
        };
        let chunks = Grid::chunks(kernel.scope, &sides, whole, part);
        Reducer { kernel, along, across, width, accumulators, chunks }
    }

    /// Whether combining the lanes is much of the work, and a vector of results along `rows` can be stored at once.
    fn has_short_rows(&self, rows: usize) -> bool {
        let (kernel, lanes) = (self.kernel, i64::from(self.kernel.lanes));
        let cells =
            kernel.nest.reduced.iter().map(|x| kernel.greatest(x)).fold(1, i64::saturating_mul);
        self.along.is_some()
            && cells <= SHORT_VECTORS * lanes
            && kernel.greatest(rows) >= lanes / 2
            && self.chunks.most_cells(kernel.scope) == 1
            && kernel
                .nest
                .reduced_outputs()
                .all(|output| output.target.index[0].coefficient(rows) == 1)
    }

    /// Runs `body` on each few vectors of results in `columns` or, if the lanes do not lie across the
    /// results, on the one at `point`.
    fn results(
        &self,
        builder: &mut Builder,
        point: &Point,
        columns: Option<Span>,
        body: &mut dyn FnMut(&mut Builder, &[Point]),
    ) {
        let Some(columns) = columns else { return body(builder, std::slice::from_ref(point)) };
        self.kernel.sweep(builder, &columns, self.width, point, &[], &mut |builder, points, _| {
            body(builder, points);
            Values::new()
        });
    }

    /// Takes each of `points` into its own set of `values`.
    fn step(&self, builder: &mut Builder, points: &[Point], values: &[Value]) -> Values {
        let mut next: Values = values.into();
        self.kernel.for_each_vector(builder, points.len(), |builder, vector| {
            let own = &mut next[vector * self.accumulators..][..self.accumulators];
            let mut evaluation = Evaluation::new(self.kernel, &points[vector]);
            let advanced = advance(builder, self.kernel.nest, own, &mut |builder, x| {
                evaluation.term(builder, x)
            });
            evaluation.stores(builder, &[]);
            for (value, advanced) in own.iter_mut().zip(advanced) {
                let active = self
                    .along
                    .and_then(|_| evaluation.active(builder, builder.kind(advanced).lane));
                *value = active.map_or(advanced, |active| builder.select(active, advanced, *value));
            }
            if self.kernel.nest.form == Form::Scan {
                write(builder, &mut evaluation, own);
            }
        });
        next
    }

    /// The accumulators of each of `points`, over `spans` of the reduced iterators.
    fn accumulate(&self, builder: &mut Builder, points: &[Point], spans: &[Span]) -> Values {
        let (kernel, nest) = (self.kernel, self.kernel.nest);
        let sets = if self.along.is_some() { self.width as usize } else { points.len() };
        let start: Values = (0..sets).flat_map(|_| neutral(builder, nest, kernel.lanes)).collect();
        let (outer, swept) = spans.split_at(spans.len() - usize::from(self.along.is_some()));
        let mut values =
            kernel.loops(builder, outer, &points[0], &start, &mut |builder, first, values| {
                let Some(swept) = swept.first() else {
                    let mut points = points.to_vec();
                    for (point, iterator) in
                        (0..points.len()).flat_map(|x| nest.reduced.iter().map(move |y| (x, y)))
                    {
                        points[point].positions[iterator] = first.positions[iterator];
                    }
                    return self.step(builder, &points, values);
                };
                kernel.sweep(
                    builder,
                    swept,
                    self.width,
                    first,
                    values,
                    &mut |builder, points, values| self.step(builder, points, values),
                )
            });
        while values.len() > points.len() * self.accumulators {
            let sets =
                values.chunks(2 * self.accumulators).map(|pair| pair.split_at(self.accumulators));
            values = sets.flat_map(|(first, second)| merge(builder, nest, first, second)).collect();
        }
        values
    }

    /// Writes the results of `points`.
    fn finish(&self, builder: &mut Builder, points: &[Point], values: &[Value]) {
        let nest = self.kernel.nest;
        for (point, values) in points.iter().zip(values.chunks(self.accumulators)) {
            let mut values: Values = values.into();
            if self.along.is_some() {
                for distance in (0..self.kernel.lanes.ilog2()).rev().map(|level| 1 << level) {
                    let others: Values = values
                        .iter()
                        .map(|&x| builder.shuffle(x, x, |lane| lane ^ distance))
                        .collect();
                    values = merge(builder, nest, &values, &others);
                }
                values.iter_mut().for_each(|value| *value = builder.extract(*value, 0));
            }
            if nest.form != Form::Scan {
                write(builder, &mut Evaluation::new(self.kernel, point), &values);
            }
        }
    }

    fn chunk_by_chunk(
        &self,
        builder: &mut Builder,
        point: &Point,
        strip: Option<Span>,
        stack: &Stack,
    ) {
        let (scope, nest) = (self.kernel.scope, self.kernel.nest);
        let (zero, count) = (builder.index(0), self.chunks.count(builder, scope));
        let first_column =
            scope.value(builder, strip.as_ref().map_or(&Size::ZERO, |strip| &strip.start));
        builder.for_loop((zero, count, 1), &[zero], |builder, chunk, depth| {
            let spans: Vec<_> = self.chunks.cell(builder, scope, chunk).iter().map(span).collect();
            // The stack holds one entry for each set bit of `chunk`. Counting on carries through the
            // lowest run of them, and the last chunk takes in them all.
            let done = builder.binary_with(Binary::Add, chunk, 1);
            let is_last = builder.compare(Predicate::Equal, done, count);
            let carries = builder.unary(Unary::TrailingZeros, done);
            let popped = builder.select(is_last, depth[0], carries);
            let level = builder.subtract(depth[0], popped);
            self.results(builder, point, strip, &mut |builder, points| {
                let values = self.accumulate(builder, points, &spans);
                let values =
                    builder.for_loop((zero, popped, 1), &values, |builder, taken, values| {
                        let above = builder.subtract(depth[0], taken);
                        let top = builder.binary_with(Binary::Subtract, above, 1);
                        let slots = stack.slots(builder, self, top, points, first_column);
                        let earlier: Values = slots
                            .iter()
                            .zip(values)
                            .map(|(&slot, &x)| builder.load(builder.kind(x), slot))
                            .collect();
                        let sets =
                            earlier.chunks(self.accumulators).zip(values.chunks(self.accumulators));
                        sets.flat_map(|(earlier, later)| merge(builder, nest, earlier, later))
                            .collect()
                    });
                let finish = |builder: &mut Builder| {
                    self.finish(builder, points, &values);
                    Values::new()
                };
                builder.branch(is_last, false, finish, |builder| {
                    let slots = stack.slots(builder, self, level, points, first_column);
                    slots
                        .into_iter()
                        .zip(&values)
                        .for_each(|(slot, &value)| builder.store(slot, value));
                    Values::new()
                });
            });
            [builder.binary_with(Binary::Add, level, 1)][..].into()
        });
    }
}

/// Accumulators of finished chunks: for each level and each output, a row of the strip's results.
struct Stack {
    start: Value,
    /// The bytes that each result takes, which are those of the widest lane.
    scale: u8,
    row_bytes: i64,
}

impl Stack {
    fn new(builder: &mut Builder, reducer: &Reducer, workspace: &Workspace) -> Stack {
        let (kernel, lanes) = (reducer.kernel, i64::from(reducer.kernel.lanes));
        let scale = (kernel.scope.target().vector_bytes as i64 / lanes).min(8);
        let columns = reducer.across.map_or(1, |across| kernel.greatest(across).min(STRIP));
        let row_bytes = (columns + lanes - 1) / lanes * lanes * scale;
        let levels = i64::from(reducer.chunks.most_cells(kernel.scope).ilog2()) + 1;
        let start =
            workspace.reserve(builder, (levels * row_bytes) as usize * reducer.accumulators);
        Stack { start, scale: scale as u8, row_bytes }
    }

    /// Where each accumulator of each of `points` lies on `level`.
    fn slots(
        &self,
        builder: &mut Builder,
        reducer: &Reducer,
        level: Value,
        points: &[Point],
        first_column: Value,
    ) -> Vec<Address> {
        let above = builder.binary_with(
            Binary::Multiply,
            level,
            self.row_bytes * reducer.accumulators as i64,
        );
        let before = builder.binary_with(Binary::Multiply, first_column, self.scale.into());
        let base = builder.subtract(self.start, before);
        let base = builder.add(base, above);
        let slots = |point: &Point| {
            let (column, further) =
                reducer.across.map_or((None, 0), |across| point.positions[across]);
            let offset = move |output| {
                (further * i64::from(self.scale) + output as i64 * self.row_bytes) as i32
            };
            (0..reducer.accumulators).map(move |x| Address {
                base,
                index: column.map(|x| (x, self.scale)),
                offset: offset(x),
            })
        };
        points.iter().flat_map(slots).collect()
    }
}
