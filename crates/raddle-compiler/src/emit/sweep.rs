//! Loops that run several trips on each strip of rows; see [`Sweep`].
//!
//! A round is two parallel calls of one function. In the first, each task takes a segment whose inner ends move
//! inward by every nest's lag. In the second, each takes the wedge that this leaves between two segments.

use super::control::Entry;
use super::grid::Piece;
use super::group::{Band, Shared};
use super::scope::Range;
use super::trips::{counted, task_number};
use crate::schedule::{Repeat, Sweep};
use raddle_base::Size;
use raddle_kernel::{Binary, Builder, Predicate, Value, Values};

/// Beyond any row.
const FAR: i64 = 1 << 56;

/// Emits `count` trips of the loop whose body is the steps at `body`, and gives the scratch that they need.
pub fn emit(
    builder: &mut Builder,
    whole: &Entry,
    (repeat, sweep): (&Repeat, &Sweep),
    body: std::ops::Range<usize>,
    count: Value,
) -> usize {
    let (groups, mut scratch_bytes) = (&whole.schedule.groups[body.clone()], 0);
    let rounds = builder.binary_with(Binary::Add, count, sweep.trips - 1);
    let rounds = builder.binary_with(Binary::DivideUnsigned, rounds, sweep.trips);
    counted(builder, (rounds, Some(1)), &[], |builder, round, _| {
        let done = builder.binary_with(Binary::Multiply, round, sweep.trips);
        let left = builder.subtract(count, done);
        let trips = builder.binary_with(Binary::Lesser, left, sweep.trips);
        let first =
            if repeat.reverse { builder.binary_with(Binary::Subtract, left, 1) } else { done };
        whole.set(builder, repeat.index, first);
        let (mut shared, mut task) = (Shared::of(builder, whole, groups), Builder::default());
        let arguments = shared.pass_to(&mut task);
        let [own_trips, is_wedge] = [0, 1].map(|further| task.argument(arguments.len() + further));
        scratch_bytes =
            Round { whole, repeat, sweep, body, shared }.task(&mut task, own_trips, is_wedge);
        let function = whole.module.add(task.finish());
        let has_wedges = sweep.lag > 0 || sweep.nests.iter().any(|nest| nest.lag > 0);
        for (phase, tasks) in
            [(0, sweep.segments), (1, if has_wedges { sweep.segments - 1 } else { 0 })]
                .into_iter()
                .filter(|x| x.1 > 0)
        {
            let [phase, tasks] = [phase, tasks].map(|number| builder.index(number));
            builder.call(function, [&arguments[..], &[trips, phase]].concat(), Some(tasks));
        }
        let zero = builder.index(0);
        builder.for_loop((zero, trips, 1), &[], |builder, _, _| {
            for group in groups {
                if let Some(pair) = group.works[0].as_swap() {
                    whole.swap(builder, pair);
                }
            }
            Values::new()
        })
    });
    scratch_bytes
}

struct Round<'a> {
    whole: &'a Entry<'a>,
    repeat: &'a Repeat,
    sweep: &'a Sweep,
    body: std::ops::Range<usize>,
    /// As things are on the round's first trip.
    shared: Shared,
}

impl Round<'_> {
    fn task(&self, builder: &mut Builder, trips: Value, is_wedge: Value) -> usize {
        let &Sweep { rows, strip, segments, unit, lag, .. } = self.sweep;
        let (number, [zero, last]) =
            (task_number(builder), [0, segments - 1].map(|x| builder.index(x)));
        let [start, end] = [0, 1].map(|further| {
            let number = builder.binary_with(Binary::Add, number, further);
            let share = builder.binary_with(Binary::Multiply, number, rows);
            let units = builder.binary_with(Binary::DivideUnsigned, share, segments * unit);
            builder.binary_with(Binary::Multiply, units, unit)
        });
        let is_wedge = builder.compare(Predicate::NotEqual, is_wedge, zero);
        let [is_first, is_last] =
            [zero, last].map(|x| builder.compare(Predicate::Equal, number, x));
        let deepest = lag * (self.sweep.trips - 1)
            + self.sweep.nests.iter().map(|nest| nest.lag).max().unwrap_or(0);
        let [before, beyond, outermost] = [-FAR, FAR, rows + deepest].map(|x| builder.index(x));
        // With each lag added to its rows, a task ends at a fixed place, or two lags beyond one if it is a wedge.
        let edges = [builder.select(is_first, before, start), builder.select(is_last, beyond, end)]
            .map(|x| builder.select(is_wedge, end, x));
        let (widest, stop) = (
            builder.binary_with(Binary::Add, end, 2 * deepest),
            builder.select(is_last, outermost, end),
        );
        let [start, stop] =
            [builder.select(is_wedge, end, start), builder.select(is_wedge, widest, stop)];
        let (addresses, mut scratch_bytes): (Values, _) =
            (self.shared.buffers.iter().map(|x| x.1).collect(), 0);
        builder.for_loop((start, stop, strip as i32), &[], |builder, front, _| {
            builder.for_loop((zero, trips, 1), &addresses, |builder, trip, addresses| {
                let mut shared = self.shared.clone();
                shared
                    .buffers
                    .iter_mut()
                    .zip(addresses)
                    .for_each(|(buffer, &address)| buffer.1 = address);
                for (_, index) in shared.atoms.iter_mut().filter(|x| x.0 == self.repeat.atom) {
                    *index = builder.binary(
                        if self.repeat.reverse { Binary::Subtract } else { Binary::Add },
                        *index,
                        trip,
                    );
                }
                let behind = builder.binary_with(Binary::Multiply, trip, lag);
                scratch_bytes = self.trip(builder, &mut shared, |builder, own_lag| {
                    let behind = builder.binary_with(Binary::Add, behind, own_lag);
                    let back = builder.subtract(zero, behind);
                    let inward = builder.select(is_wedge, back, behind);
                    let (least, most) =
                        (builder.add(edges[0], inward), builder.subtract(edges[1], inward));
                    let first = builder.subtract(front, behind);
                    let end = builder.binary_with(Binary::Add, first, strip);
                    [
                        builder.binary(Binary::Greater, first, least),
                        builder.binary(Binary::Lesser, end, most),
                    ]
                });
                shared.buffers.iter().map(|buffer| buffer.1).collect()
            });
            Values::new()
        });
        scratch_bytes
    }

    /// Runs each nest on the rows that `due` gives for its lag, from the first to before the second.
    fn trip(
        &self,
        builder: &mut Builder,
        shared: &mut Shared,
        due: impl Fn(&mut Builder, i64) -> [Value; 2],
    ) -> usize {
        let (schedule, mut nests, mut scratch_bytes) =
            (self.whole.schedule, self.sweep.nests.iter(), 0);
        for position in self.body.clone() {
            let group = &schedule.groups[position];
            if let Some(pair) = group.works[0].as_swap() {
                let pair = pair.map(|array| {
                    shared
                        .buffers
                        .iter()
                        .position(|x| x.0 == schedule.arrays.storage(array))
                        .expect("it is passed in")
                });
                (shared.buffers[pair[0]].1, shared.buffers[pair[1]].1) =
                    (shared.buffers[pair[1]].1, shared.buffers[pair[0]].1);
                continue;
            }
            let rows = nests.next().expect("each nest has rows");
            let extent =
                group.axes.first().map_or(1, |axis| axis.extent.greatest(&schedule.arrays));
            let [first, end] = due(builder, rows.lag).map(|row| {
                let beyond = builder.binary_with(Binary::Add, row, rows.step - 1 - rows.first);
                let beyond = builder.binary_with(Binary::Greater, beyond, 0);
                let position = builder.binary_with(Binary::DivideUnsigned, beyond, rows.step);
                builder.binary_with(Binary::Lesser, position, extent)
            });
            let (has_rows, scratch) =
                (builder.compare(Predicate::Less, first, end), Entry::in_scratch(builder, 0));
            builder.when(has_rows, &[], |builder| {
                let mut band = Band::new(self.whole, position);
                band.streamed_bytes = usize::MAX;
                let needed = band.emit_part(
                    builder,
                    self.whole.module,
                    (shared, scratch),
                    |builder, scope| {
                        let length = builder.subtract(end, first);
                        let piece = |axis: &crate::schedule::BandAxis| Piece {
                            iterator: 0,
                            number: Size::ZERO,
                            origin: scope.variable(builder, first, Range::between(0, extent - 1)),
                            extent: scope.variable(
                                builder,
                                length,
                                Range::between(1, axis.rows.min(extent)),
                            ),
                        };
                        group.axes.iter().map(piece).collect()
                    },
                );
                scratch_bytes = needed.max(scratch_bytes);
                Values::new()
            });
        }
        scratch_bytes
    }
}
