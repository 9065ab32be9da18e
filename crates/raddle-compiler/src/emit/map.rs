//! Stages without reductions.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point, Span};
use super::packed::Packing;
use super::scope::{Range, remainder};
use crate::nest::{Access, Expression, Term};
use raddle_base::Size;
use raddle_kernel::{ALIGNMENT, Binary, Builder, Value, Values, arithmetic};

/// A shorter row has too many cache lines in common with its neighbours to be streamed on its own.
const SHORTEST_STREAMED_BYTES: i64 = 1024;

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let (nest, transposed) = (kernel.nest, kernel.transposed());
    let outer =
        (0..nest.extents.len()).filter(|&x| Some(x) != kernel.vector && Some(x) != transposed);
    let mut outer: Vec<_> = kernel.loop_order(outer).into_iter().map(|x| kernel.whole(x)).collect();
    let is_tight = kernel.vector.is_none() && nest.body.0.len() <= 12 && !nest.has_checks();
    let unrolled = outer.pop_if(|span| is_tight && span.extent.greatest(kernel.scope) >= 256);
    let targets = nest.stores.iter().map(|store| &store.target);
    let streamable = targets.filter(|target| transposed.is_none() && is_streamable(kernel, target));
    let (aligned, unaligned): (Vec<_>, Vec<_>) = streamable.partition(|x| is_aligned(kernel, x));
    let packing = kernel.vector.zip(Packing::find(kernel)).filter(|_| transposed.is_none());
    kernel.loops(builder, &outer, &kernel.origin(), &[], &mut |builder, point, _| {
        let row = transposed.is_none().then(|| with_shared_cells(builder, kernel, point)).flatten();
        let kernel = row.as_ref().unwrap_or(kernel);
        if let Some((vector, packing)) = packing {
            let rest = packing.row(builder, kernel, vector, point);
            sweep(builder, kernel, &rest, point, &[]);
            return Values::new();
        }
        let at = |builder: &mut Builder, point: &Point| {
            Evaluation::new(kernel, point).stores(builder, &[])
        };
        match (kernel.vector, transposed) {
            (None, _) => match &unrolled {
                Some(span) => {
                    _ = kernel.sweep(builder, span, 4, point, &[], &mut |builder, points, _| {
                        points.iter().for_each(|point| at(builder, point));
                        Values::new()
                    })
                }
                None => at(builder, point),
            },
            (Some(vector), Some(along)) => {
                whole_vectors(builder, kernel, along, point, |builder, point| {
                    whole_vectors(builder, kernel, vector, point, |builder, point| {
                        square(builder, kernel, along, point)
                    });
                })
            }
            (Some(vector), None) if !aligned.is_empty() => {
                sweep(builder, kernel, &kernel.whole(vector), point, &aligned)
            }
            (Some(vector), None)
                if !unaligned.is_empty() && is_long(kernel, vector, unaligned[0]) =>
            {
                let [head, lines, tail] = cache_lines(builder, kernel, vector, point, unaligned[0]);
                sweep(builder, kernel, &head, point, &[]);
                sweep(builder, kernel, &lines, point, &unaligned[..1]);
                sweep(builder, kernel, &tail, point, &[]);
            }
            (Some(vector), None) if straddles(kernel, vector) => {
                let [head, rest] = from_a_boundary(builder, kernel, vector, point);
                sweep(builder, kernel, &head, point, &[]);
                sweep(builder, kernel, &rest, point, &[]);
            }
            // An overlapping last vector spares a second copy of a long body.
            (Some(vector), None)
                if kernel.arithmetic() > 8
                    && kernel.chains() == 1
                    && kernel.has_whole_vectors(vector) =>
            {
                whole_vectors(builder, kernel, vector, point, at);
            }
            (Some(vector), None) => sweep(builder, kernel, &kernel.whole(vector), point, &[]),
        }
        Values::new()
    });
}

/// `kernel`, given the cells of a written buffer that the whole row at `point` reads, if there are any. No point
/// writes what another reads, though the builder cannot know that.
fn with_shared_cells<'a>(
    builder: &mut Builder,
    kernel: &Kernel<'a>,
    point: &Point,
) -> Option<Kernel<'a>> {
    let nest = kernel.nest;
    (kernel.vector.is_some() && nest.serial.is_empty() && !nest.has_checks()).then_some(())?;
    let is_shared = |&term: &Term| {
        !kernel.is_vector(term)
            && matches!(nest.body.expression(term), Expression::Load(load) if kernel.is_written(load))
    };
    let mut terms = (0..nest.body.0.len()).map(Term).filter(is_shared).peekable();
    terms.peek()?;
    let mut evaluation = Evaluation::new(kernel, point);
    terms.for_each(|term| _ = evaluation.term(builder, term));
    Some(Kernel { given: evaluation.values, ..kernel.clone() })
}

fn sweep(builder: &mut Builder, kernel: &Kernel, span: &Span, point: &Point, streamed: &[&Access]) {
    // A trip of a short body covers two vectors, and at least a cache line's worth.
    let most = (ALIGNMENT / kernel.scope.target().vector_bytes).max(2) as i64;
    let vectors = span.extent.greatest(kernel.scope) / i64::from(kernel.lanes);
    let terms = (0..kernel.nest.body.0.len()).filter(|&x| kernel.is_vector(Term(x))).count();
    let is_short = kernel.nest.body.0.len() <= 4
        || terms <= 3 && kernel.arithmetic() <= 2 && kernel.scope.is_hot;
    let width = match is_short && vectors >= 2 {
        true => 1 << vectors.min(most).ilog2(),
        false => kernel.chains(),
    };
    kernel.sweep(builder, span, width, point, &[], &mut |builder, points, _| {
        kernel.for_each_vector(builder, points.len(), |builder, vector| {
            Evaluation::new(kernel, &points[vector]).stores(builder, streamed);
        });
        Values::new()
    });
}

fn element_bytes(kernel: &Kernel, access: &Access) -> i64 {
    kernel.scope.dtype(access.array).bytes() as i64
}

/// Whether `target` takes whole vectors, which should bypass the caches.
fn is_streamable(kernel: &Kernel, target: &Access) -> bool {
    kernel.scope.pointer(target.array).1.streams
        && element_bytes(kernel, target) * i64::from(kernel.lanes)
            == kernel.scope.target().vector_bytes as i64
        && kernel.stride(target) == Some(1)
}

/// Whether every row of `target` starts on a vector's boundary.
fn is_aligned(kernel: &Kernel, target: &Access) -> bool {
    let (address, lanes) = (&target.index[0], Size::from(i64::from(kernel.lanes)));
    let others =
        address.terms().iter().filter(|term| Some(term.0) != kernel.vector).map(|term| &term.1);
    kernel.scope.pointer(target.array).1.is_aligned
        && others.chain([&address.offset]).all(|size| size.divide_exactly(&lanes).is_some())
}

fn is_long(kernel: &Kernel, vector: usize, target: &Access) -> bool {
    kernel.nest.extents[vector].least(kernel.scope) * element_bytes(kernel, target)
        >= SHORTEST_STREAMED_BYTES
}

/// Splits the row at `point` where the whole cache lines of `target` begin and end.
fn cache_lines(
    builder: &mut Builder,
    kernel: &Kernel,
    iterator: usize,
    point: &Point,
    target: &Access,
) -> [Span; 3] {
    let (scope, bytes, extent) =
        (kernel.scope, element_bytes(kernel, target), &kernel.nest.extents[iterator]);
    let line = ALIGNMENT as i64 / bytes;
    let part_of_a_line = |builder: &mut Builder, elements| {
        let part = builder.binary_with(Binary::And, elements, line - 1);
        scope.variable(builder, part, Range::between(0, line - 1))
    };
    let to_go = to_next_line(builder, kernel, point, target);
    let head = part_of_a_line(builder, to_go);
    let rest = scope.value(builder, &(extent - &head));
    let (tail, lines) =
        (part_of_a_line(builder, rest), builder.binary_with(Binary::DivideUnsigned, rest, line));
    let lines =
        scope.variable(builder, lines, Range::between(0, kernel.greatest(iterator) / line)) * line;
    [(Size::ZERO, head.clone()), (head.clone(), lines.clone()), (head + lines, tail)]
        .map(|(start, extent)| Span { iterator, start, extent })
}

/// How many elements past a vector's boundary each row of the first store probably starts, if all do alike.
fn skew(kernel: &Kernel) -> Option<i64> {
    let (target, lanes) = (&kernel.nest.stores[0].target, Size::from(i64::from(kernel.lanes)));
    let mut others = target.index[0].terms().iter().filter(|term| Some(term.0) != kernel.vector);
    others.all(|term| term.1.divide_exactly(&lanes).is_some()).then_some(())?;
    remainder(&(&target.index[0].offset + kernel.scope.pointer(target.array).1.skew?), &lanes)
}

/// Whether the stage's time would go to vectors that lie across two cache lines.
fn straddles(kernel: &Kernel, vector: usize) -> bool {
    let Some(store) = kernel.nest.stores.first() else { return false };
    let (each, fewest_lines) =
        (element_bytes(kernel, &store.target), if skew(kernel).is_some() { 4 } else { 12 });
    let bytes = each * i64::from(kernel.lanes);
    kernel.scope.is_hot
        && 2 * bytes >= ALIGNMENT as i64
        && bytes == kernel.scope.target().vector_bytes as i64
        && kernel.nest.serial.is_empty()
        && kernel.nest.accesses().all(|x| matches!(kernel.stride(x.0), Some(0 | 1)))
        && kernel.arithmetic() <= 4 * kernel.nest.accesses().count() as u32
        && kernel.greatest(vector) >= fewest_lines * ALIGNMENT as i64 / each
        && skew(kernel) != Some(0)
}

/// Splits the row at `point` where the first store meets a vector's boundary.
fn from_a_boundary(
    builder: &mut Builder,
    kernel: &Kernel,
    iterator: usize,
    point: &Point,
) -> [Span; 2] {
    let (scope, lanes, extent) =
        (kernel.scope, i64::from(kernel.lanes), &kernel.nest.extents[iterator]);
    let mut head = match skew(kernel) {
        Some(skew) => builder.index(lanes - skew),
        None => {
            let to_go = to_next_line(builder, kernel, point, &kernel.nest.stores[0].target);
            builder.binary_with(Binary::And, to_go, lanes - 1)
        }
    };
    if extent.least(scope) < lanes {
        let whole = scope.value(builder, extent);
        head = builder.binary(Binary::Lesser, head, whole);
    }
    let head = scope.variable(builder, head, Range::between(0, lanes - 1));
    [(Size::ZERO, head.clone()), (head.clone(), extent - head)].map(|(start, extent)| Span {
        iterator,
        start,
        extent,
    })
}

/// The elements of `target` from `point` to the start of a cache line.
fn to_next_line(builder: &mut Builder, kernel: &Kernel, point: &Point, target: &Access) -> Value {
    let start = Evaluation::new(kernel, point).first_address(builder, target, 0);
    let (start, zero) = (builder.address_value(start), builder.index(0));
    let to_go = builder.subtract(zero, start);
    let to_go = builder.binary_with(Binary::And, to_go, ALIGNMENT as i64 - 1);
    builder.binary_with(Binary::DivideUnsigned, to_go, element_bytes(kernel, target))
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
    rows.iter_mut().for_each(|row| row.stores(builder, &[]));
}

/// Transposes a square of vectors: first within each 16-byte group of lanes, where shuffles are
/// cheapest, then the groups themselves. Each level is a perfect shuffle, repeated.
fn transpose(builder: &mut Builder, mut rows: Vec<Value>) -> Vec<Value> {
    let lanes = rows.len();
    let group = lanes.min(16 / builder.kind(rows[0]).lane.bytes());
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
