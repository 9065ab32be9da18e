//! Reductions. Some threads share each result, take its points in turn and then combine what they have.

use super::crew::{Job, Partners};
use super::space::{Count, Space, ordered, split};
use super::wide::Run;
use super::{only_if, partials, power_of_two, scaled};
use crate::emit::accumulate::{advance, merge, neutral, write};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point};
use crate::nest::Nest;
use crate::schedule::gpu::expected_points;
use raddle_kernel::{Binary, Builder, Predicate, Value, Values};

/// A sum makes at most this many additions in a row. Longer ones are sums of such sums.
const LONGEST_RUN: i64 = 64;
const MOST_LEVELS: usize = 4;
/// A thread that has fewer steps than this spends more on combining than on them.
const FEWEST_STEPS: i64 = 4;

/// How a crew is laid over some results and the steps that lead to each.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The threads of one result.
    pub partners: Partners,
    /// The results that a crew has in hand.
    across: i64,
    /// See [`partials`].
    pub pieces: i64,
}

impl Layout {
    /// Neighbouring threads take neighbouring cells, whether those go to one result or to several.
    pub fn new(job: &Job, kernel: &Kernel, steps: i64, may_share: bool) -> Layout {
        let (nest, size) = (kernel.nest, job.crew.size);
        let results =
            expected_points(nest, nest.reduced.others(nest.extents.len()), kernel.scope).max(1);
        let is_row = ordered(kernel, 0..nest.extents.len())
            .last()
            .is_some_and(|&x| nest.reduced.contains(x));
        let line = size.min(2 * job.launch.geometry.block.isqrt());
        let (fewest, mut count) = match is_row {
            _ if !may_share || !job.can_combine(nest) => (1, 1),
            true => (line.min(power_of_two(steps + 1) / 2), size),
            false => (1, size / line.min(power_of_two(results))),
        };
        while count > fewest.max(1)
            && (count > steps || results.saturating_mul(count / 2) >= job.capacity())
        {
            count /= 2;
        }
        let wanted =
            (job.capacity() / results.saturating_mul(count)).min(steps / (count * FEWEST_STEPS));
        // A second launch costs as much as some dozens of steps.
        let pieces = if may_share && steps / count > 4 * FEWEST_STEPS {
            partials::pieces(job, kernel, wanted)
        } else {
            1
        };
        let across = size / count;
        Layout {
            partners: Partners { count, stride: if is_row { 1 } else { across } },
            across,
            pieces,
        }
    }

    /// Runs `body` for the results of `kernel`, whose last iterator is the piece if there are several.
    pub fn visit(
        &self,
        builder: &mut Builder,
        job: &Job,
        kernel: &Kernel,
        body: impl FnOnce(&mut Builder, &Seat),
    ) {
        let nest = kernel.nest;
        let piece = (self.pieces > 1).then(|| nest.extents.len() - 1);
        let kept =
            ordered(kernel, nest.reduced.others(nest.extents.len()).filter(|&x| Some(x) != piece));
        let results = Space::new(builder, kernel, piece.into_iter().chain(kept));
        let (groups, rank) = (results.count.in_units(builder, self.across), job.rank(builder));
        let [own, partner] = match self.partners.stride {
            1 => split(builder, rank, self.partners.count),
            _ => {
                let [partner, own] = split(builder, rank, self.across);
                [own, partner]
            }
        };
        job.share(builder, groups, |builder, group| {
            let number = scaled(builder, group, self.across, own);
            let (is_due, number) =
                (job.is_due(builder, number, results.count), results.count.clamp(builder, number));
            let point = results.point(builder, &kernel.origin(), number);
            let piece = piece.and_then(|x| point.positions[x].0).unwrap_or(builder.index(0));
            body(builder, &Seat { point, piece, partner, is_due });
        });
    }
}

/// One thread's place in a [`Layout`].
pub struct Seat {
    /// Its result, which is some other thread's if it is not due.
    pub point: Point,
    pub piece: Value,
    /// Which of the partners it is.
    pub partner: Value,
    pub is_due: Value,
}

impl Seat {
    /// Has the first partner write `values` to the outputs.
    pub fn write(&self, builder: &mut Builder, kernel: &Kernel, values: &[Value]) {
        let zero = builder.index(0);
        let is_first = builder.compare(Predicate::Equal, self.partner, zero);
        let writes = builder.binary(Binary::And, is_first, self.is_due);
        only_if(builder, writes, |builder| {
            write(builder, &mut Evaluation::new(kernel, &self.point), values)
        });
    }
}

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel) -> bool {
    let reduced = ordered(kernel, kernel.nest.reduced.iter());
    let steps = expected_points(kernel.nest, reduced.iter().copied(), kernel.scope)
        / Run::new(job, kernel, &reduced).width;
    let layout = Layout::new(job, kernel, steps, true);
    if layout.pieces == 1 {
        accumulate(builder, job, kernel, layout);
        return false;
    }
    let [first, second] = partials::split(builder, job, kernel, layout.pieces);
    match job.phase {
        0 => accumulate(builder, job, &Kernel::new(kernel.scope, &first, None), layout),
        _ => finish(builder, job, &Kernel::new(kernel.scope, &second, None)),
    }
    job.phase == 0
}

/// Combines partial results.
pub fn finish(builder: &mut Builder, job: &Job, kernel: &Kernel) {
    let steps = expected_points(kernel.nest, kernel.nest.reduced.iter(), kernel.scope);
    accumulate(builder, job, kernel, Layout { pieces: 1, ..Layout::new(job, kernel, steps, true) });
}

fn accumulate(builder: &mut Builder, job: &Job, kernel: &Kernel, layout: Layout) {
    let (nest, reduced) = (kernel.nest, ordered(kernel, kernel.nest.reduced.iter()));
    let run = Run::new(job, kernel, &reduced);
    let (steps, stride) = (run.space(builder, &reduced), layout.pieces * layout.partners.count);
    layout.visit(builder, job, kernel, |builder, seat| {
        let (first, zero) =
            (scaled(builder, seat.piece, layout.partners.count, seat.partner), builder.index(0));
        let left = builder.subtract(steps.count.value, first);
        let trips = Count { value: left, ..steps.count }.in_units(builder, stride);
        let end = builder.select(seat.is_due, trips.value, zero);
        let rounds = nest.reduced_outputs().any(|x| nest.body.dtype(x.value).is_float());
        let runs =
            std::iter::successors(Some(LONGEST_RUN / run.width), |run| Some(run * LONGEST_RUN));
        let runs: Vec<_> =
            runs.take(MOST_LEVELS).filter(|&run| rounds && run < trips.most).collect();
        let own = in_runs(builder, nest, [zero, end], &runs, &mut |builder, trip, so_far| {
            let number = scaled(builder, trip, stride, first);
            let point = steps.point(builder, &seat.point, number);
            run.visit(builder, &point, so_far, &mut |builder, point, so_far| {
                advance(builder, nest, so_far, &mut |builder, term| point.term(builder, term))
            })
        });
        let [total, _] = job.combine(builder, nest, &own, layout.partners);
        seat.write(builder, kernel, &total);
    });
}

/// The accumulators after `step` has run on a range, cut into `runs` of these lengths, the longest last.
fn in_runs(
    builder: &mut Builder,
    nest: &Nest,
    [first, end]: [Value; 2],
    runs: &[i64],
    step: &mut dyn FnMut(&mut Builder, Value, &[Value]) -> Values,
) -> Values {
    let start = neutral(builder, nest, 1);
    let Some((&length, shorter)) = runs.split_last() else {
        return builder.for_loop((first, end, 1), &start, step);
    };
    builder.for_loop((first, end, length as i32), &start, |builder, first, so_far| {
        let further = builder.binary_with(Binary::Add, first, length);
        let end = builder.binary(Binary::Lesser, further, end);
        let run = in_runs(builder, nest, [first, end], shorter, step);
        merge(builder, nest, so_far, &run)
    })
}
