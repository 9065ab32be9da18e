//! Sorts. A block sorts a span of each line in shared memory, by a bitonic network. Each later phase merges pairs
//! of sorted runs, from one half of the line's room to the other, and the last writes the result.

use super::crew::{Job, stride};
use super::space::{Count, Space, split};
use super::{below, only_if, power_of_two, scaled};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point};
use crate::schedule::gpu::sorted_at_once;
use raddle_kernel::gpu::Argument;
use raddle_kernel::{Address, Binary, Builder, Predicate, Type, Value, Values, arithmetic};

/// The items that a thread merges after each search for its place.
const MERGED: i64 = 8;
/// No device's memory holds a longer line.
const LONGEST: i64 = 1 << 36;

/// An item is a key, and its position if those are wanted.
struct Sort<'a> {
    job: &'a Job<'a>,
    kernel: &'a Kernel<'a>,
    lines: Space,
    along: usize,
    length: Count,
    kind: Type,
    parts: i64,
}

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel, positions: bool) -> bool {
    let (nest, along) = (kernel.nest, kernel.nest.extents.len() - 1);
    let (lines, length) =
        (Space::new(builder, kernel, 0..along), Count::of(builder, kernel, along));
    let kind = Type::scalar(arithmetic::lane(nest.body.dtype(nest.stores[0].value)));
    let sort = Sort { job, kernel, lines, along, length, kind, parts: 1 + i64::from(positions) };
    let span = power_of_two(length.most).clamp(2, sorted_at_once(job.launch.geometry));
    match job.phase {
        0 => sort.spans(builder, span),
        phase => {
            // As an argument, so that all of these phases are one kernel.
            let earlier = job.launch.argument(builder, Argument::Number(phase as i64 - 1));
            sort.merge(builder, span, earlier);
        }
    }
    span << job.phase < length.most.min(LONGEST)
}

impl Sort<'_> {
    /// Where the parts of an item are in one half of a line's room.
    fn room(
        &self,
        builder: &mut Builder,
        line: &Point,
        half: Value,
        position: Value,
    ) -> Vec<Address> {
        let start = Evaluation::new(self.kernel, line).first_address(
            builder,
            &self.kernel.nest.stores[1].target,
            0,
        );
        let base = builder.address_value(start);
        let address = |part: i64| {
            let part = builder.index(part);
            let row = scaled(builder, half, self.parts, part);
            let row = builder.multiply(row, self.length.value);
            Address::cell(base, self.kind.bytes(), builder.add(row, position), 0)
        };
        (0..self.parts).map(address).collect()
    }

    /// Writes an item of a sorted run of `run` items: to the result if that is the whole line, or else to `half`.
    fn put(
        &self,
        builder: &mut Builder,
        (line, position): (&Point, Value),
        item: &[Value],
        [run, half]: [Value; 2],
    ) {
        let is_whole = match self.kernel.nest.stores.len() {
            1 => builder.constant(Type::scalar(raddle_kernel::Lane::Mask64), u64::MAX),
            _ => builder.compare(Predicate::LessEqual, self.length.value, run),
        };
        let finish = |builder: &mut Builder| {
            let (point, target) =
                (line.at(self.along, position), &self.kernel.nest.stores[0].target);
            Evaluation::new(self.kernel, &point).store(
                builder,
                target,
                item[item.len() - 1],
                false,
            );
            Values::new()
        };
        builder.branch(is_whole, false, finish, |builder| {
            let places = self.room(builder, line, half, position);
            places.into_iter().zip(item).for_each(|(place, &part)| builder.store(place, part));
            Values::new()
        });
    }

    fn spans(&self, builder: &mut Builder, span: i64) {
        let (job, kind) = (self.job, self.kind);
        let (items, pieces) = (span.max(2 * job.crew.size), self.length.in_units(builder, span));
        let spans = self.lines.count.times(builder, pieces);
        let tables: Values =
            (0..self.parts).map(|_| job.shared(builder, items as usize * kind.bytes())).collect();
        let cells = |number: Value| {
            tables.iter().map(move |&base| Address::cell(base, kind.bytes(), number, 0))
        };
        let (rank, groups) = (job.rank(builder), spans.in_units(builder, items / span));
        let [zero, one, all, pairs] = [0, 1, items, items / 2].map(|x| builder.index(x));
        job.share(builder, groups, |builder, group| {
            // Whether an item of the table is in a line, and where.
            let locate = |builder: &mut Builder, item: Value| {
                let [own, within] = split(builder, item, span);
                let number = scaled(builder, group, items / span, own);
                let (exists, number) =
                    (below(builder, number, spans.value), spans.clamp(builder, number));
                let [line, piece] = spans.divide(builder, number, pieces.value);
                let position = scaled(builder, piece, span, within);
                let is_inside = below(builder, position, self.length.value);
                (
                    builder.binary(Binary::And, exists, is_inside),
                    self.lines.point(builder, &self.kernel.origin(), line),
                    position,
                )
            };
            stride(builder, (rank, all, job.crew.size), |builder, item| {
                let ((is_inside, line, position), greatest) =
                    (locate(builder, item), builder.constant(kind, kind.lane.ones() >> 1));
                let key = builder.when(is_inside, &[greatest], |builder| {
                    let point = line.at(self.along, position);
                    [Evaluation::new(self.kernel, &point)
                        .term(builder, self.kernel.nest.stores[0].value)][..]
                        .into()
                });
                cells(item)
                    .zip([key[0], position])
                    .for_each(|(cell, part)| builder.store(cell, part));
            });
            job.barrier(builder);
            // One loop over all the steps. Each merge starts by comparing its halves in mirror image.
            let levels = i64::from(span.ilog2());
            let steps = builder.index(levels * (levels + 1) / 2);
            builder.for_loop((zero, steps, 1), &[one, one], |builder, _, state| {
                let [half, distance] = [state[0], state[1]];
                let (mirrors, inside) = (
                    builder.compare(Predicate::Equal, half, distance),
                    builder.subtract(distance, one),
                );
                let mirror = builder.add(distance, inside);
                let bits = builder.select(mirrors, mirror, distance);
                stride(builder, (rank, pairs, job.crew.size), |builder, pair| {
                    let upper_bits = builder.binary(Binary::AndNot, pair, inside);
                    let lower = builder.add(pair, upper_bits);
                    let places = [lower, builder.binary(Binary::Xor, lower, bits)];
                    let [first, second] = places
                        .map(|x| cells(x).map(|cell| builder.load(kind, cell)).collect::<Values>());
                    let mut swaps = below(builder, second[0], first[0]);
                    if let ([_, first_place], [_, second_place]) = (&first[..], &second[..]) {
                        let both = [
                            builder.compare(Predicate::Equal, first[0], second[0]),
                            below(builder, *second_place, *first_place),
                        ];
                        let breaks_tie = builder.binary(Binary::And, both[0], both[1]);
                        swaps = builder.binary(Binary::Or, swaps, breaks_tie);
                    }
                    only_if(builder, swaps, |builder| {
                        let stores =
                            cells(places[0]).zip(second).chain(cells(places[1]).zip(first));
                        stores.for_each(|(cell, part)| builder.store(cell, part));
                    });
                });
                job.barrier(builder);
                let (ends, doubled) =
                    (builder.compare(Predicate::Equal, distance, one), builder.add(half, half));
                let halved = builder.binary_with(Binary::ShiftRightUnsigned, distance, 1);
                [builder.select(ends, doubled, half), builder.select(ends, doubled, halved)][..]
                    .into()
            });
            stride(builder, (rank, all, job.crew.size), |builder, item| {
                let ((is_inside, line, position), run) =
                    (locate(builder, item), builder.index(span));
                only_if(builder, is_inside, |builder| {
                    let item: Values = cells(item).map(|cell| builder.load(kind, cell)).collect();
                    self.put(builder, (&line, position), &item, [run, zero]);
                });
            });
            job.barrier(builder);
        });
    }

    /// The merge that comes after `earlier` others. It does nothing if the line has turned out too short for it.
    fn merge(&self, builder: &mut Builder, span: i64, earlier: Value) {
        let [zero, one, span] = [0, 1, span].map(|x| builder.index(x));
        let (run, source) = (
            builder.binary(Binary::ShiftLeft, span, earlier),
            builder.binary(Binary::And, earlier, one),
        );
        let (both, target) = (builder.add(run, run), builder.binary(Binary::Xor, source, one));
        let (length, stretches) = (self.length.value, self.length.in_units(builder, MERGED));
        let (count, is_due) =
            (self.lines.count.times(builder, stretches), below(builder, run, length));
        only_if(builder, is_due, |builder| {
            self.job.each(builder, count, |builder, number| {
                let [line, stretch] = count.divide(builder, number, stretches.value);
                let (line, first) = (
                    self.lines.point(builder, &self.kernel.origin(), line),
                    scaled(builder, stretch, MERGED, zero),
                );
                let within = builder.subtract(both, one);
                let start = builder.binary(Binary::AndNot, first, within);
                let stretch_end = builder.binary_with(Binary::Add, first, MERGED);
                let [middle, end, stretch_end] =
                    [builder.add(start, run), builder.add(start, both), stretch_end]
                        .map(|x| builder.binary(Binary::Lesser, x, length));
                let key = |builder: &mut Builder, position: Value| {
                    let position = self.length.clamp(builder, position);
                    let place = self.room(builder, &line, source, position)[0];
                    builder.load(self.kind, place)
                };
                // The positions in the two runs add up to this. A search finds the one in the first.
                let sum = builder.add(first, middle);
                let least = builder.subtract(sum, end);
                let range = [
                    builder.binary(Binary::Greater, least, start),
                    builder.binary(Binary::Lesser, first, middle),
                ];
                let is_open = below(builder, range[0], range[1]);
                let found = builder.when(is_open, &range, |builder| {
                    builder.repeat(&range, |builder, range| {
                        let twice = builder.add(range[0], range[1]);
                        let guess = builder.binary_with(Binary::ShiftRightUnsigned, twice, 1);
                        let after = builder.add(guess, one);
                        let rival = builder.subtract(sum, after);
                        let keys = [key(builder, rival), key(builder, guess)];
                        let is_too_far = below(builder, keys[0], keys[1]);
                        let range = [
                            builder.select(is_too_far, range[0], after),
                            builder.select(is_too_far, guess, range[1]),
                        ];
                        (range[..].into(), below(builder, range[0], range[1]))
                    })
                });
                let heads = [found[0], builder.subtract(sum, found[0])];
                builder.for_loop((first, stretch_end, 1), &heads, |builder, position, heads| {
                    let keys = [key(builder, heads[1]), key(builder, heads[0])];
                    let [is_less, has_second, has_first] =
                        [keys, [heads[1], end], [heads[0], middle]]
                            .map(|[x, y]| below(builder, x, y));
                    let is_less = builder.convert(
                        raddle_kernel::Conversion::Resize,
                        is_less,
                        raddle_kernel::Lane::Mask64,
                    );
                    let wins = builder.binary(Binary::And, is_less, has_second);
                    let takes_first = builder.binary(Binary::AndNot, has_first, wins);
                    let taken = builder.select(takes_first, heads[0], heads[1]);
                    let places = self.room(builder, &line, source, taken);
                    let item: Values =
                        places.into_iter().map(|place| builder.load(self.kind, place)).collect();
                    self.put(builder, (&line, position), &item, [both, target]);
                    let next = builder.add(taken, one);
                    [
                        builder.select(takes_first, next, heads[0]),
                        builder.select(takes_first, heads[1], next),
                    ][..]
                        .into()
                });
            })
        });
    }
}
