//! Loops of stencils, which exchange a deep halo once for several trips.
//!
//! Each member runs the body as it is written on a *window*: its own rows and some *ghost* rows on each side, as if
//! the arrays ended there. The rows at a window's edge then go wrong, and so does one halo more on each trip, but
//! the ghosts are replaced before that reaches the member's own. The bytes sent are those of a halo for each trip.
//! The messages are few, and between them the loop is an ordinary one, which can be swept in the caches.

use super::{Held, Layout, Request, Sharder, as_shift, length};
use crate::builder::offset_index;
use raddle_base::shard::Split;
use raddle_base::{Affine, BinaryOp, Size};
use raddle_graph::{Loop, Op, Type, Value, counted_trips};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The most trips between two exchanges.
const MOST_TRIPS: i64 = 64;
/// A member has at least this many rows of its own for each ghost on one side.
const ROWS_A_GHOST: i64 = 32;
/// The most by which an array may be longer or shorter than the first carry.
const MOST_DIFFERENCE: i64 = 16;

/// The rows of an axis of `extent` that a member works on. A shorter axis ends that much sooner.
struct Window {
    rows: Range<i64>,
    extent: i64,
}

impl Window {
    fn rows(&self, extent: i64) -> Range<i64> {
        self.rows.start..self.rows.end + extent - self.extent
    }

    fn fits(&self, extent: &Size) -> Option<i64> {
        extent.known().filter(|extent| (extent - self.extent).abs() <= MOST_DIFFERENCE)
    }
}

/// A value in a window.
#[derive(Clone, Copy)]
struct Windowed {
    value: Value,
    axis: usize,
    /// How many more rows are wrong at its start and at its end than were in the carries.
    spoiled: [i64; 2],
}

type Windows = FxHashMap<Value, Windowed>;

impl Sharder<'_> {
    /// The window of `old` along `axis`, if it has that one or is whole.
    fn windowed(
        &mut self,
        old: Value,
        axis: usize,
        window: &Window,
        known: &Windows,
    ) -> Option<Windowed> {
        if let Some(&own) = known.get(&old) {
            return (own.axis == axis).then_some(own);
        }
        let (extent, whole) = (window.fits(&self.old[old].kind.shape[axis])?, self.whole(old));
        Some(Windowed {
            value: self.slice(whole, axis, &window.rows(extent)),
            axis,
            spoiled: [0; 2],
        })
    }

    /// The window of `value`, of whose operands `first` has one, if its cells come from nearby rows alone.
    fn in_window(
        &mut self,
        value: Value,
        first: Value,
        window: &Window,
        known: &Windows,
    ) -> Option<Windowed> {
        let (node, along) = (&self.old[value], known[&first].axis);
        let extent = |x: Value, axis: usize| window.fits(&self.old[x].kind.shape[axis]);
        let worst =
            |all: &[[i64; 2]]| [0, 1].map(|end| all.iter().map(|x| x[end]).max().unwrap_or(0));
        // The one index that a variable is in, and its offset.
        let only = |index: &[Affine], axis: usize| {
            as_shift(&index[axis])
                .filter(|x| index.iter().filter(|other| other.uses(x.0)).count() == 1)
        };
        let (op, operands, axis, spoiled): (_, Vec<_>, _, _) = match self.op(value) {
            Op::Concatenate { axis } if axis == along => {
                let position = node.operands.iter().position(|&x| x == first)?;
                let added =
                    [&node.operands[..position], &node.operands[position + 1..]].map(|parts| {
                        parts
                            .iter()
                            .map(|x| {
                                self.old[*x].kind.shape[axis]
                                    .known()
                                    .filter(|_| !known.contains_key(x))
                            })
                            .sum::<Option<i64>>()
                    });
                let (own, added) = (known[&first], [added[0]?, added[1]?]);
                extent(value, axis)?;
                let operands = node
                    .operands
                    .iter()
                    .map(|&x| if x == first { own.value } else { self.whole(x) })
                    .collect();
                (
                    Op::Concatenate { axis },
                    operands,
                    axis,
                    [0, 1].map(|end| own.spoiled[end].max(0) + added[end]),
                )
            }
            op @ (Op::Scalar(_) | Op::Materialize | Op::Concatenate { .. }) => {
                let all: Vec<_> = node
                    .operands
                    .iter()
                    .map(|&x| self.windowed(x, along, window, known))
                    .collect::<Option<_>>()?;
                (
                    op,
                    all.iter().map(|x| x.value).collect(),
                    along,
                    worst(&all.iter().map(|x| x.spoiled).collect::<Vec<_>>()),
                )
            }
            Op::View { index, mut shape } => {
                let ((axis, offset), Windowed { value: source, spoiled, .. }) =
                    (only(&index, along)?, known[&first]);
                let (own, whole) = (extent(value, axis)?, extent(first, along)?);
                shape[axis] = length(&window.rows(own)).into();
                (
                    Op::View { index, shape },
                    vec![source],
                    axis,
                    [spoiled[0] - offset, spoiled[1] - (whole - offset - own)],
                )
            }
            Op::Update { mut index, add } => {
                let [base, values] = [node.operands[0], node.operands[1]];
                let axis =
                    if first == base { along } else { index.iter().position(|x| x.uses(along))? };
                let (whole, old) = (extent(base, axis)?, self.windowed(base, axis, window, known)?);
                if let Some(row) = index[axis].known().filter(|_| !known.contains_key(&values)) {
                    if !window.rows(whole).contains(&row) {
                        return Some(old);
                    }
                    index[axis] = Affine::constant(row - window.rows.start);
                    (
                        Op::Update { index, add },
                        vec![old.value, self.whole(values)],
                        axis,
                        old.spoiled,
                    )
                } else {
                    let (variable, offset) = only(&index, axis)?;
                    let (own, new) = (
                        extent(values, variable)?,
                        self.windowed(values, variable, window, known)?,
                    );
                    let spoiled = [
                        new.spoiled[0].max(0) + offset,
                        new.spoiled[1].max(0) + whole - offset - own,
                    ];
                    (
                        Op::Update { index, add },
                        vec![old.value, new.value],
                        axis,
                        worst(&[old.spoiled, spoiled]),
                    )
                }
            }
            _ => return None,
        };
        Some(Windowed { value: self.add(op, &operands), axis, spoiled })
    }

    /// Writes one trip on `carries` and on the windows of the captures. It gives the next carries, and how many more
    /// rows of them are wrong.
    fn windowed_trip(
        &mut self,
        repeat: &Loop,
        carries: &[(Value, Option<usize>)],
        window: &Window,
        mut known: Windows,
    ) -> Option<(Vec<Value>, i64)> {
        for (&parameter, &(value, axis)) in repeat.body.parameters[1..].iter().zip(carries) {
            known.extend(axis.map(|axis| (parameter, Windowed { value, axis, spoiled: [0; 2] })));
            self.held.insert(parameter, Held::new(Layout::Whole, value));
        }
        for &value in &repeat.body.nodes {
            self.source = self.old[value].source;
            let mut first = None;
            self.old.for_each_input(value, |input| {
                first = first.or(known.contains_key(&input).then_some(input))
            });
            match first {
                None => self.node(value),
                Some(_) if self.old[value].op.has_several_results() => return None,
                Some(first) => {
                    _ = known.insert(value, self.in_window(value, first, window, &known)?)
                }
            }
        }
        let mut halo = 0;
        let next = |(&result, &(_, axis)): (&Value, &(Value, Option<usize>))| match axis {
            None => (!known.contains_key(&result)).then(|| self.whole(result)),
            Some(axis) => self.windowed(result, axis, window, &known).map(|next| {
                halo = halo.max(next.spoiled[0]).max(next.spoiled[1]);
                next.value
            }),
        };
        let next = repeat.body.results.iter().zip(carries).map(next).collect::<Option<_>>()?;
        Some((next, halo))
    }

    /// The halo of one trip of `repeat`, if it is a loop of stencils. Nothing is kept of what this writes.
    fn halo(
        &mut self,
        repeat: &Loop,
        carries: &[Layout],
        captures: &[Value],
        extent: i64,
    ) -> Option<i64> {
        let (window, before, mut halo) =
            (Window { rows: 0..extent, extent }, self.transfers.len(), None);
        self.region(|this| {
            let stand_in = |this: &mut Self, old: Value| {
                let kind = Type::new(this.old[old].kind.dtype, &this.shape(old));
                this.new.parameter(kind, this.source)
            };
            let (index, mut known) =
                (this.new_index(&this.size(&repeat.trips)), Windows::default());
            this.set_index(repeat, index);
            for (&capture, axis) in
                captures.iter().filter_map(|x| Some((x, this.split(*x)?.axis))).collect::<Vec<_>>()
            {
                known.insert(
                    capture,
                    Windowed { value: stand_in(this, capture), axis, spoiled: [0; 2] },
                );
            }
            let carries: Vec<_> = repeat.body.parameters[1..]
                .iter()
                .zip(carries)
                .map(|(&x, layout)| (stand_in(this, x), layout.split().map(|split| split.axis)))
                .collect();
            halo = this.windowed_trip(repeat, &carries, &window, known).map(|trip| trip.1);
            Vec::new()
        });
        (self.transfers.drain(before..).len() == 0).then_some(halo).flatten()
    }

    /// The results of the loop `value`, if it is one of stencils and the parts are long enough for ghosts.
    pub(super) fn with_ghosts(
        &mut self,
        value: Value,
        repeat: &Loop,
        carries: &[Layout],
        captures: &[Value],
    ) -> Option<Vec<Held>> {
        let (first, layouts): (_, Vec<_>) = (
            carries.iter().find_map(Layout::split)?,
            captures.iter().map(|&x| self.layout(x)).collect(),
        );
        let all = || carries.iter().chain(&layouts);
        let spread =
            all().filter_map(Layout::split).map(|x| (x.extent() - first.extent()).abs()).max()?;
        let is_plain = !repeat.conditional && !repeat.reverse && repeat.stacks().next().is_none();
        (is_plain && spread <= MOST_DIFFERENCE && all().all(|x| !matches!(x, Layout::Partial(_))))
            .then_some(())?;
        let halo = self.halo(repeat, carries, captures, first.extent()).filter(|&halo| halo > 0)?;
        let (fewest_rows, most_trips) =
            (first.parts().iter().map(length).min()?, repeat.trips.greatest(self.old));
        let period = ((fewest_rows / ROWS_A_GHOST - spread) / halo).min(MOST_TRIPS).min(most_trips);
        (period >= 2).then_some(())?;
        // Rounds of one length, if the trips allow, send no more than is needed.
        let period = repeat.trips.known().map_or(period, |trips| {
            (trips as u64).div_ceil((trips as u64).div_ceil(period as u64)) as i64
        });

        let (depth, extent, rank) = (period * halo + spread, first.extent(), self.member.rank);
        let widened = |part: &Range<i64>| Window {
            rows: (part.start - depth).max(0)..(part.end + depth).min(extent),
            extent,
        };
        let windows: Vec<_> = first.parts().iter().map(widened).collect();
        let wanted = |split: &Split| {
            windows.iter().map(|window| window.rows(split.extent())).collect::<Vec<_>>()
        };
        let (window, mut known) = (&windows[rank], Windows::default());
        for (&capture, split) in
            captures.iter().zip(&layouts).filter_map(|(x, layout)| Some((x, layout.split()?)))
        {
            let pieces = self.convert(capture, Request::Rows(split.axis, wanted(&split).into()));
            known.insert(
                capture,
                Windowed {
                    value: self.join(&pieces, split.axis),
                    axis: split.axis,
                    spoiled: [0; 2],
                },
            );
        }
        let splits: Vec<_> = carries
            .iter()
            .map(|x| x.split().map(|x| first.moved(x.axis, x.extent(), |cut| cut)))
            .collect();
        let own = |split: &Split| {
            split.part(rank).start - window.rows.start..split.part(rank).end - window.rows.start
        };
        let operands = &self.old[value].operands;
        let widen = |(&initial, split): (&Value, &Option<Split>)| {
            let Some(split) = split else { return self.whole(initial) };
            let part = self.laid_out(initial, &Layout::Split(split.clone()));
            let mut kind = self.new[part].kind.clone();
            kind.shape[split.axis] = length(&window.rows(split.extent())).into();
            let (room, index) = (
                self.new.fill(&kind, 0.0, self.source),
                offset_index(kind.rank(), split.axis, own(split).start.into()),
            );
            self.add(Op::Update { index, add: false }, &[room, part])
        };
        let initial: Vec<_> = operands.iter().zip(&splits).map(widen).collect();

        let (trips, most_rounds) =
            (self.size(&repeat.trips), (most_trips as u64).div_ceil(period as u64) as i64);
        let rounds = if trips.known().is_some() {
            most_rounds.into()
        } else {
            let padded = self.build().number(&trips + (period - 1));
            let rounds = self.build().with(BinaryOp::FloorDivide, padded, period as f64);
            self.build().size(rounds, 0, most_rounds)
        };
        let parameters = |this: &mut Self| -> Vec<Value> {
            initial
                .iter()
                .map(|&x| this.new.parameter(this.new[x].kind.clone(), this.source))
                .collect()
        };
        let (body, _) = self.region(|this| {
            this.scope.runs =
                this.scope.runs.saturating_mul(counted_trips(most_trips).div_ceil(period as u64));
            let (start, mut carried) = (this.new_index(&rounds) * period, parameters(this));
            for (carry, split) in
                carried.iter_mut().zip(&splits).filter_map(|(x, split)| Some((x, split.as_ref()?)))
            {
                let (part, mut row) = (this.slice(*carry, split.axis, &own(split)), 0);
                for piece in this.recut(&[part], split, &wanted(split)) {
                    let index = offset_index(this.new[piece].kind.rank(), split.axis, row.into());
                    *carry = if piece == part {
                        *carry
                    } else {
                        this.add(Op::Update { index, add: false }, &[*carry, piece])
                    };
                    row += this.rows_of(piece, split.axis);
                }
            }
            let own_trips = if trips.known().is_some_and(|trips| trips % period == 0) {
                period.into()
            } else {
                let left = this.build().number(&trips - &start);
                let left = this.build().with(BinaryOp::Minimum, left, period as f64);
                this.build().size(left, 0, period)
            };
            let (body, _) = this.region(|this| {
                let index = this.new_index(&own_trips);
                let carries: Vec<_> = parameters(this)
                    .into_iter()
                    .zip(splits.iter().map(|x| x.as_ref().map(|x| x.axis)))
                    .collect();
                this.set_index(repeat, start + index);
                this.windowed_trip(repeat, &carries, window, known).expect("it has been tried").0
            });
            this.new.add_loop(Loop::new(body, own_trips), &carried, this.source)
        });
        let results = self.new.add_loop(Loop::new(body, rounds), &initial, self.source);
        let held = |(result, split): (Value, Option<Split>)| match split {
            None => Held::new(Layout::Whole, result),
            Some(split) => Held::new(
                Layout::Split(split.clone()),
                self.slice(result, split.axis, &own(&split)),
            ),
        };
        Some(results.into_iter().zip(splits).map(held).collect())
    }
}
