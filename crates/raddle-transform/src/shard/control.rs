//! Loops and branches.

use super::{Held, Layout, Request, Scope, Sharder, length};
use raddle_base::shard::{Collective, Split};
use raddle_base::{Affine, DType, Size};
use raddle_graph::{Loop, Op, Region, Type, Value, counted_trips};

/// How often a body is tried with its carries as it left them, before they are converted instead.
const MOST_ROUNDS: usize = 6;

impl Sharder<'_> {
    /// Writes a region, and gives it with the conversions that it made.
    pub(super) fn region(
        &mut self,
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> (Region, Vec<(Value, Request)>) {
        let inner = Scope { partials: Vec::new(), requests: Vec::new(), ..self.scope.clone() };
        let (outer, source) = (std::mem::replace(&mut self.scope, inner), self.source);
        self.new.open_region();
        let results = body(self);
        self.source = source;
        (self.new.close_region(results), std::mem::replace(&mut self.scope, outer).requests)
    }

    /// Whether no rounding can make members disagree on `old`.
    fn is_exact(&self, old: Value, depth: usize) -> bool {
        match &self.old[old].op {
            Op::Parameter(_) => self.old.body.parameters.contains(&old),
            Op::Fill { .. } | Op::Iota { .. } | Op::Atom { .. } => true,
            Op::Scalar(_) => {
                depth > 0
                    && !self.old[old].kind.dtype.is_float()
                    && self.old[old].operands.iter().all(|&x| self.is_exact(x, depth - 1))
            }
            _ => false,
        }
    }

    /// The scalar `old`, as the first member has it. Each member's code is its own, and may round otherwise. If they
    /// then went different ways around a collective, they would not meet.
    fn agreed(&mut self, old: Value, has_collectives: bool) -> Value {
        let own = self.whole(old);
        if has_collectives && !self.is_exact(old, 4) {
            self.collect(Collective::AllGather, &[own])[0][0]
        } else {
            own
        }
    }

    pub(super) fn branch(&mut self, value: Value, arms: &[Region]) -> Vec<Held> {
        let (before, mut layouts) =
            (self.transfers.len(), vec![Layout::Whole; arms[0].results.len()]);
        for arm in arms {
            self.region(|this| {
                arm.nodes.iter().for_each(|&x| this.node(x));
                let whole = layouts.iter_mut().zip(&arm.results).filter(|x| *x.0 == Layout::Whole);
                whole.for_each(|(layout, &result)| *layout = this.layout(result));
                Vec::new()
            });
        }
        let has_collectives =
            self.transfers.drain(before..).len() > 0 || layouts.iter().any(|x| *x != Layout::Whole);
        let selector = self.agreed(self.old[value].operands[0], has_collectives);
        let arm = |arm: &Region| {
            self.region(|this| {
                arm.nodes.iter().for_each(|&x| this.node(x));
                arm.results
                    .iter()
                    .zip(&layouts)
                    .map(|(&x, layout)| this.laid_out(x, layout))
                    .collect()
            })
            .0
        };
        let arms = arms.iter().map(arm).collect();
        let results = self.new.add_branch(selector, arms, self.source);
        layouts.into_iter().zip(results).map(|(layout, x)| Held::new(layout, x)).collect()
    }

    /// Writes the body with carries in these layouts. It gives that, the conversions that it made, and the layout
    /// that each result has by itself.
    fn body(
        &mut self,
        repeat: &Loop,
        carries: &[Layout],
    ) -> (Region, Vec<(Value, Request)>, Vec<Layout>) {
        let (old, mut found, before) = (&repeat.body, Vec::new(), self.transfers.len());
        let (body, requests) = self.region(|this| {
            this.scope.runs =
                this.scope.runs.saturating_mul(counted_trips(repeat.trips.greatest(this.old)));
            this.sizes.remove(&old.parameters[0]);
            old.parameters
                .iter()
                .zip([&Layout::Whole].into_iter().chain(carries))
                .for_each(|(&x, layout)| this.parameter(x, layout.clone()));
            old.nodes.iter().for_each(|&x| this.node(x));
            // A stack with no bound could not be sent, so its rows are combined one by one.
            let is_endless = repeat.trips.known().is_none();
            let layout = |(&x, &is_stack): (&Value, &bool)| match this.layout(x) {
                Layout::Partial(_) if is_stack && is_endless => Layout::Whole,
                layout => layout,
            };
            found = old.results.iter().zip(&repeat.stacked).map(layout).collect();
            let mut carries = carries.iter();
            let result = |(position, layout): (usize, &Layout)| {
                let layout = if repeat.stacked[position] {
                    layout
                } else {
                    carries.next().expect("a layout for each carry")
                };
                this.laid_out(old.results[position], layout)
            };
            let mut results: Vec<_> = found.iter().enumerate().map(result).collect();
            if repeat.conditional {
                results[0] = this.agreed(old.results[0], this.transfers.len() > before);
            }
            results
        });
        (body, requests, found)
    }

    pub(super) fn repeat(&mut self, value: Value, repeat: &Loop) -> Vec<Held> {
        let (initial, captures) =
            (&self.old[value].operands, self.old.captures(std::slice::from_ref(&repeat.body)));
        if let Some(results) = self.split_map(repeat, &captures) {
            return results;
        }
        let mut carries: Vec<_> = initial.iter().map(|&x| self.layout(x)).collect();
        let is_whole = |this: &Self, x: &Value| this.layout(*x) == Layout::Whole;
        let (mut has_collectives, mut hoisted) = (false, Vec::new());
        for _ in 0..if initial.iter().chain(&captures).all(|x| is_whole(self, x)) {
            0
        } else {
            MOST_ROUNDS
        } {
            carries.iter_mut().take(repeat.conditional.into()).for_each(|x| *x = Layout::Whole);
            let before = self.transfers.len();
            let (_, requests, found) = self.body(repeat, &carries);
            (has_collectives, hoisted) = (self.transfers.drain(before..).len() > 0, requests);
            // A carry takes the layout that the body gives it, but one that is split is never made whole.
            let next = |(carry, position): (&Layout, usize)| match (carry, &found[position]) {
                (Layout::Split(_), Layout::Whole | Layout::Partial(_)) => carry.clone(),
                _ if repeat.conditional && position == 0 => Layout::Whole,
                (_, layout) => layout.clone(),
            };
            let next: Vec<_> = carries.iter().zip(repeat.carries()).map(next).collect();
            if std::mem::replace(&mut carries, next) == carries {
                break;
            }
        }
        if let Some(results) =
            has_collectives.then(|| self.with_ghosts(value, repeat, &carries, &captures)).flatten()
        {
            return results;
        }
        hoisted
            .into_iter()
            .filter(|x| captures.contains(&x.0))
            .for_each(|(old, request)| _ = self.convert(old, request));
        let mut operands: Vec<_> =
            initial.iter().zip(&carries).map(|(&x, layout)| self.laid_out(x, layout)).collect();
        if repeat.conditional {
            operands[0] = self.agreed(initial[0], has_collectives);
        }
        let (body, _, found) = self.body(repeat, &carries);
        let new = Loop {
            body,
            trips: self.size(&repeat.trips),
            stacked: repeat.stacked.clone(),
            ..*repeat
        };
        let (results, mut carries) =
            (self.new.add_loop(new, &operands, self.source), carries.into_iter());
        let layout = |(layout, &is_stack): (Layout, &bool)| match layout {
            _ if !is_stack => carries.next().expect("a layout for each carry"),
            Layout::Split(split) => {
                Layout::Split(Split { axis: split.axis + usize::from(!repeat.trailing), ..split })
            }
            layout => layout,
        };
        found
            .into_iter()
            .zip(&repeat.stacked)
            .map(layout)
            .zip(results)
            .map(|(layout, x)| Held::new(layout, x))
            .collect()
    }

    /// Makes `index`, a size of the new graph, stand for the index of `repeat`.
    pub(super) fn set_index(&mut self, repeat: &Loop, index: Size) {
        let number = self.build().number(&index);
        self.held.insert(repeat.body.parameters[0], Held::new(Layout::Whole, number));
        self.sizes.insert(repeat.body.parameters[0], index);
    }

    /// Opens the body of a new loop of `trips`, and gives its index.
    pub(super) fn new_index(&mut self, trips: &Size) -> Size {
        let parameter = self.new.parameter(Type::new(DType::I64, &[]), self.source);
        self.new.loop_index(parameter, trips)
    }

    /// The axis of `array` of which each trip of `repeat` reads only its own row, if there is one.
    fn mapped_axis(&self, repeat: &Loop, array: Value) -> Option<usize> {
        let (old, body) = (self.old, &repeat.body);
        let own = Affine::constant(old.atom(old.index_atom(repeat)?));
        let reads_own_rows = |axis: usize| {
            let fits = &mut |inner: Value| match &old[inner].op {
                Op::View { index, .. } if old[inner].operands[0] == array => index[axis] == own,
                op => {
                    !old[inner].operands.contains(&array)
                        && op.regions().iter().all(|x| !x.results.contains(&array))
                }
            };
            old[array].kind.shape[axis] == repeat.trips
                && body.nodes.iter().all(|&x| old.all_within(x, fits))
        };
        (0..old[array].kind.rank())
            .find(|&axis| reads_own_rows(axis))
            .filter(|_| !body.results.contains(&array))
    }

    /// A map over the rows of a split array: each member makes its own trips, and needs no other's.
    fn split_map(&mut self, repeat: &Loop, captures: &[Value]) -> Option<Vec<Held>> {
        let is_quiet = !repeat.body.nodes.iter().any(|&x| self.old.prints(x));
        let laid_out = captures
            .iter()
            .filter(|&&x| repeat.is_map() && is_quiet && self.layout(x) != Layout::Whole);
        let axes: Vec<_> = laid_out.map(|&x| (x, self.mapped_axis(repeat, x))).collect();
        let split = axes
            .iter()
            .find_map(|&(x, axis)| self.split(x).filter(|split| Some(split.axis) == axis))?;
        let (own, mut mapped) = (split.part(self.member.rank), Vec::new());
        let outside: Vec<_> = axes.iter().map(|&(x, _)| (x, self.held[&x].clone())).collect();
        for (array, axis) in axes {
            let local = self.laid_out(
                array,
                &axis.map_or(Layout::Whole, |axis| Layout::Split(Split { axis, ..split.clone() })),
            );
            mapped.push((array, local, axis));
        }
        // Inside, everything is as if it were whole.
        let trips = Size::from(length(&own));
        let (body, _) = self.region(|this| {
            for &(array, local, axis) in &mapped {
                this.held.insert(array, Held::new(Layout::Whole, local));
                this.scope.mapped.extend(axis.map(|axis| (array, (local, axis, own.start))));
            }
            let index = this.new_index(&trips);
            this.set_index(repeat, index + own.start);
            repeat.body.nodes.iter().for_each(|&x| this.node(x));
            repeat.body.results.iter().map(|&x| this.whole(x)).collect()
        });
        self.held.extend(outside);
        let stacks = self.new.add_loop(
            Loop { body, trips, stacked: repeat.stacked.clone(), ..*repeat },
            &[],
            self.source,
        );
        let held = |stack: Value| {
            let axis = if repeat.trailing { self.new[stack].kind.rank() - 1 } else { 0 };
            Held::new(Layout::Split(Split { axis, ..split.clone() }), stack)
        };
        Some(stacks.into_iter().map(held).collect())
    }
}
