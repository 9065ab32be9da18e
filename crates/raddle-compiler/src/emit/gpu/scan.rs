//! Scans. The partners of a line take a stretch of it at a time. A line that is cut into pieces is read twice:
//! once for the pieces' totals, and again from where those leave off.

use super::crew::Job;
use super::reduce::{Layout, Seat};
use super::space::Space;
use super::{below, only_if, partials, scaled};
use crate::emit::accumulate::{advance, merge, neutral, write};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point};
use crate::nest::Operator;
use crate::schedule::gpu::expected_points;
use raddle_base::Combiner;
use raddle_kernel::{Binary, Builder, Value, Values};

/// The neighbouring points that a thread takes, if it has partners.
const RUN: i64 = 4;

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel) -> bool {
    let (nest, reduction) = (kernel.nest, &kernel.nest.reductions[0]);
    let dtype = nest.body.dtype(reduction.outputs[0].value);
    // In another order a product could overflow and then meet a zero, and 16 bits would round more.
    let is_product = reduction.operator == Operator::Builtin(Combiner::Multiply);
    let may_share = !dtype.is_float() || !is_product && dtype.bytes() >= 4;
    let layout = Layout::new(
        job,
        kernel,
        expected_points(nest, nest.reduced.iter(), kernel.scope) / RUN,
        may_share,
    );
    if layout.pieces == 1 {
        layout.visit(builder, job, kernel, |builder, seat| {
            let start = neutral(builder, nest, 1);
            sweep(builder, (job, kernel), (&layout, seat), &start, true);
        });
        return false;
    }
    let [totals, earlier] = partials::split(builder, job, kernel, layout.pieces);
    let whole = crate::nest::Nest { extents: totals.extents.clone(), ..nest.clone() };
    let [totals, earlier, whole] =
        [&totals, &earlier, &whole].map(|x| Kernel::new(kernel.scope, x, None));
    layout.visit(builder, job, &totals, |builder, seat| {
        let start = neutral(builder, nest, 1);
        if job.phase == 0 {
            let total = sweep(builder, (job, &whole), (&layout, seat), &start, false);
            return seat.write(builder, &totals, &total);
        }
        let pieces = (seat.partner, seat.piece, layout.partners.count as i32);
        let own = builder.for_loop(pieces, &start, |builder, piece, so_far| {
            take(builder, &earlier, &seat.point.at(nest.extents.len(), piece), so_far)
        });
        let [before, _] = job.combine(builder, nest, &own, layout.partners);
        sweep(builder, (job, &whole), (&layout, seat), &before, true);
    });
    job.phase == 0
}

/// `so_far`, with one more point.
fn take(builder: &mut Builder, kernel: &Kernel, point: &Point, so_far: &[Value]) -> Values {
    let mut evaluation = Evaluation::new(kernel, point);
    advance(builder, kernel.nest, so_far, &mut |builder, term| evaluation.term(builder, term))
}

/// Goes along the seat's piece of its line from `start`, and gives the value at the end.
fn sweep(
    builder: &mut Builder,
    (job, kernel): (&Job, &Kernel),
    (layout, seat): (&Layout, &Seat),
    start: &[Value],
    writes: bool,
) -> Values {
    let (nest, zero) = (kernel.nest, builder.index(0));
    let (line, run) = (
        Space::new(builder, kernel, nest.reduced.iter()),
        if layout.partners.count > 1 { RUN } else { 1 },
    );
    let stretch = run * layout.partners.count;
    let stretches = line.count.in_units(builder, stretch * layout.pieces);
    let (first, end) = (
        builder.multiply(seat.piece, stretches.value),
        builder.select(seat.is_due, line.count.value, zero),
    );
    builder.for_loop((zero, stretches.value, 1), start, |builder, number, carry| {
        let (number, own) =
            (builder.add(first, number), builder.binary_with(Binary::Multiply, seat.partner, run));
        let own = scaled(builder, number, stretch, own);
        let mut so_far = if run == 1 { carry.into() } else { neutral(builder, nest, 1) };
        let mut cells = Vec::new();
        for further in 0..run {
            let position = builder.binary_with(Binary::Add, own, further);
            let (is_inside, point) =
                (below(builder, position, end), line.point(builder, &seat.point, position));
            so_far =
                builder.when(is_inside, &so_far, |builder| take(builder, kernel, &point, &so_far));
            cells.extend(writes.then(|| (is_inside, point, so_far.clone())));
        }
        let [total, before] = job.combine(builder, nest, &so_far, layout.partners);
        let before = merge(builder, nest, carry, &before);
        for (is_inside, point, value) in cells {
            let value = if run == 1 { value } else { merge(builder, nest, &before, &value) };
            only_if(builder, is_inside, |builder| {
                write(builder, &mut Evaluation::new(kernel, &point), &value)
            });
        }
        if run == 1 { total } else { merge(builder, nest, carry, &total) }
    })
}
