//! A script's loops and branches, and the masks that let each lane go its own way.

use super::{Held, Scripter, points, small};
use crate::nest::{ArrayId, Term};
use crate::script::{Carry, Choice, Repetition, Statement, polling_period};
use raddle_base::{
    Affine, BinaryOp, Comparison, DType, MAX_ELEMENTS, Scalar, ScalarOp, Size, UnaryOp,
};
use raddle_graph::{Loop, Region, Value};

/// The trips that a loop is taken to make if its bound is far above this.
const USUAL_TRIPS: i64 = 256;
const AND: ScalarOp = ScalarOp::Binary(BinaryOp::And);

/// Something that adds statements for one point.
type AtPoint<'f, S> = &'f dyn Fn(&mut S, &[Affine]) -> Option<()>;

impl Scripter<'_, '_> {
    /// Writes a nested block, in which the lanes of `mask` take part.
    fn nested<T>(
        &mut self,
        mask: Option<Term>,
        body: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<(Vec<Statement>, T)> {
        let outer = (std::mem::take(&mut self.block), std::mem::replace(&mut self.mask, mask));
        let result = body(self)?;
        self.mask = outer.1;
        Some((std::mem::replace(&mut self.block, outer.0), result))
    }

    /// `condition`, in the lanes that take part.
    fn within_mask(&mut self, condition: Term) -> Term {
        self.mask.map_or(condition, |mask| self.apply(AND, &[mask, condition]))
    }

    /// Adds a loop of `trips`, or without those one that runs while its first carry holds. `body` takes the
    /// counter and the carries. `bound` is a size that it makes no more trips than.
    fn repetition(
        &mut self,
        (trips, bound): (Option<Term>, &Size),
        initial: &[Term],
        body: impl FnOnce(&mut Self, Term, &[Term]) -> Option<Vec<Term>>,
    ) -> Option<Vec<Term>> {
        let variables = |this: &mut Self| -> Vec<Term> {
            initial
                .iter()
                .map(|&x| this.variable(this.nest.body.dtype(x), this.lanes.is_some()))
                .collect()
        };
        let (counter, parameters) = (self.variable(DType::I64, false), variables(self));
        let mask =
            if trips.is_none() && self.lanes.is_some() { Some(parameters[0]) } else { self.mask };
        let before = std::mem::replace(&mut self.cycles, [1.0; 2]);
        self.depth += 1;
        let (mut body, next) = self.nested(mask, |this| body(this, counter, &parameters))?;
        self.depth -= 1;
        let (most, [whole, unpolled]) = (bound.greatest(self.lowering.graph), self.cycles);
        let period = polling_period(unpolled, most);
        self.nest.polls |= period.is_some();
        let usual =
            if bound.known().is_some() && trips.is_some() { most } else { most.min(USUAL_TRIPS) };
        self.cycles = [
            before[0] + whole * usual as f64,
            before[1] + unpolled * period.map_or(most, |x| x / 64 + 1) as f64,
        ];
        let outputs = variables(self);
        let carry = |x: usize| Carry {
            initial: initial[x],
            parameter: parameters[x],
            next: next[x],
            output: outputs[x],
        };
        let mut carries: Vec<_> = (0..initial.len()).map(carry).collect();
        if let Some(trips) = trips {
            carries.extend(self.forward_stores((counter, trips), &mut body));
        }
        self.block.push(Statement::Repeat(Box::new(Repetition {
            trips,
            counter,
            carries,
            body,
            period,
        })));
        Some(outputs)
    }

    /// Runs `body` at each point of `shape` that starts with `point`.
    pub(super) fn for_each_point(
        &mut self,
        shape: &[Size],
        point: Vec<Affine>,
        body: AtPoint<Self>,
    ) -> Option<()> {
        let Some(extent) = shape.get(point.len()) else { return body(self, &point) };
        let trips = self.is_outer(extent).then(|| self.number(Affine::constant(extent)))?;
        self.repetition((Some(trips), extent), &[], |this, counter, _| {
            this.for_each_point(shape, [point, vec![this.index_of(counter)]].concat(), body)
                .map(|()| Vec::new())
        })?;
        Some(())
    }

    /// `value` as a loop's own first carry.
    pub(super) fn carried(&mut self, value: Value) -> Option<Held> {
        match small(&self.lowering.graph[value].kind, self.most_cells) {
            Some(_) => self.cells(value).map(Held::Cells),
            None => self.take(value).map(Held::Memory),
        }
    }

    /// Makes the trips of `map` the nest's iterator.
    pub(super) fn map(&mut self, value: Value, map: &Loop) -> Option<Vec<ArrayId>> {
        self.nest.extents.push(map.trips.clone());
        let index = self.number(Affine::variable(0));
        self.held.insert(map.body.parameters[0], Held::Cells(vec![index]));
        self.region(&map.body)?;
        let mut arrays = Vec::new();
        for &result in &self.lowering.graph[value].op.regions()[0].results {
            arrays.push(match self.held.get(&result) {
                Some(&Held::Memory(place))
                    if self.is_current(place) && !arrays.contains(&place.array) =>
                {
                    place.array
                }
                _ => {
                    let array = self.allocate(&self.lowering.graph[result].kind)?.array;
                    self.write(result, array, &<[Affine]>::to_vec).map(|()| array)?
                }
            });
        }
        Some(arrays)
    }

    /// The loop `value` without lanes, from and to the arrays `carries`.
    pub(super) fn lone_loop(
        &mut self,
        value: Value,
        repeat: &Loop,
        carries: &[ArrayId],
    ) -> Option<Vec<ArrayId>> {
        let kinds = self.lowering.graph.result_kinds(value);
        let most_cells = self.most_cells;
        let cells =
            |position: usize| small(&kinds[position], most_cells).map(|extents| points(&extents));
        let first =
            |(position, &array): (usize, &ArrayId)| match (self.renew(array), cells(position)) {
                (_, Some(points)) => {
                    Held::Cells(points.iter().map(|point| self.load_own(array, point)).collect())
                }
                (place, None) => Held::Memory(place),
            };
        let initial = repeat.carries().zip(carries).map(first).collect();
        let (results, mut carries) = (self.repeat(value, repeat, initial)?, carries.iter());
        let array = |(position, held): (usize, Held)| match held {
            Held::Memory(place) if repeat.stacked[position] => Some(place.array),
            Held::Memory(_) => carries.next().copied(),
            Held::Cells(terms) => {
                let array = *carries.next()?;
                cells(position)?
                    .iter()
                    .zip(terms)
                    .for_each(|(point, term)| self.store(array, point, term));
                Some(array)
            }
        };
        results.into_iter().enumerate().map(array).collect()
    }

    pub(super) fn repeat(
        &mut self,
        value: Value,
        repeat: &Loop,
        initial: Vec<Held>,
    ) -> Option<Vec<Held>> {
        let (graph, body) = (self.lowering.graph, &repeat.body);
        let kinds = graph.result_kinds(value);
        let stacks: Vec<_> = repeat
            .stacks()
            .map(|at| Some((at, self.allocate(&kinds[at])?.array)))
            .collect::<Option<_>>()?;
        let count = self.size(&repeat.trips);
        let trips = self.number(count.clone());
        let is_counted = !repeat.conditional && !self.varies[trips.0];
        // Whether a lane makes the trip after `made` others, given its carries.
        let goes_on = |this: &mut Self, made: Affine, carries: &[Term]| {
            let made = this.number(made);
            let is_below = (repeat.trips != MAX_ELEMENTS || !repeat.conditional)
                .then(|| this.apply(ScalarOp::Compare(Comparison::Less), &[made, trips]));
            let both =
                is_below.into_iter().chain(carries.first().copied().filter(|_| repeat.conditional));
            let both = both
                .reduce(|first, second| this.apply(AND, &[first, second]))
                .expect("something ends the loop");
            this.within_mask(both)
        };
        let cells =
            |held: &Held| if let Held::Cells(cells) = held { cells.clone() } else { Vec::new() };
        let mut first: Vec<_> = initial.iter().flat_map(cells).collect();
        if !is_counted {
            first.insert(0, goes_on(self, Affine::default(), &first));
        }
        let regroup = |this: &mut Self, terms: &[Term]| -> Vec<Held> {
            let mut terms = terms[usize::from(!is_counted)..].iter().copied();
            let held = |like: &Held| match like {
                Held::Cells(cells) => Held::Cells(terms.by_ref().take(cells.len()).collect()),
                Held::Memory(place) => Held::Memory(this.renew(place.array)),
            };
            initial.iter().map(held).collect()
        };
        let outputs = self.repetition(
            (is_counted.then_some(trips), &repeat.trips),
            &first,
            |this, counter, parameters| {
                let mut index = this.index_of(counter);
                if repeat.reverse {
                    index = count
                        .plus_scaled(&index, &(-1).into())
                        .plus_scaled(&Affine::constant(1), &(-1).into());
                }
                let given = [
                    vec![Held::Cells(vec![this.number(index.clone())])],
                    regroup(this, parameters),
                ]
                .concat();
                this.held.extend(body.parameters.iter().copied().zip(given));
                this.region(body)?;
                for &(position, array) in &stacks {
                    let row = body.results[position];
                    // Without lanes, a nest of its own makes a long copy far faster, unless a loop made the row.
                    let is_made = matches!(graph[row].op, raddle_graph::Op::Result { .. });
                    (this.lanes.is_some()
                        || is_made
                        || small(&graph[row].kind, this.most_cells).is_some())
                    .then_some(())?;
                    this.write(row, array, &|point| repeat.with_trip(point, index.clone()))?;
                }
                let mut next = Vec::new();
                for (result, like) in
                    repeat.carries().map(|position| body.results[position]).zip(&initial)
                {
                    match (like, this.held.get(&result)) {
                        (Held::Cells(_), _) => next.extend(this.cells(result)?),
                        (Held::Memory(own), Some(&Held::Memory(last)))
                            if last.array == own.array && this.is_current(last) => {}
                        _ => return None,
                    }
                }
                if !is_counted {
                    let again = goes_on(
                        this,
                        this.index_of(counter).plus_scaled(&Affine::constant(1), &Size::ONE),
                        &next,
                    );
                    // A lane that has finished keeps its carries.
                    for (next, &old) in next.iter_mut().zip(&parameters[1..]) {
                        *next = this.mask.map_or(*next, |mask| {
                            this.apply(ScalarOp::Select, &[mask, *next, old])
                        });
                    }
                    next.insert(0, again);
                }
                Some(next)
            },
        )?;
        let (mut carries, mut stacks) = (regroup(self, &outputs).into_iter(), stacks.into_iter());
        let result = |&is_stack: &bool| {
            if is_stack {
                stacks.next().map(|x| Held::Memory(self.renew(x.1)))
            } else {
                carries.next()
            }
        };
        repeat.stacked.iter().map(result).collect()
    }

    pub(super) fn branch(&mut self, selector: Value, arms: &[Region]) -> Option<Vec<Held>> {
        let selector = self.cell(selector, &[])?;
        let (before, mut places) = (self.versions.clone(), vec![None; arms[0].results.len()]);
        let mut overwritten = Vec::new();
        let terms = self.arms((selector, 0), arms, &mut |this, arm| {
            this.versions.extend(&before);
            this.region(arm)?;
            overwritten.extend(before.iter().filter(|x| this.versions[x.0] != *x.1).map(|x| *x.0));
            let mut terms = Vec::new();
            for (&result, place) in arm.results.iter().zip(&mut places) {
                match (
                    small(&this.lowering.graph[result].kind, this.most_cells),
                    this.held.get(&result),
                ) {
                    (Some(_), _) => terms.extend(this.cells(result)?),
                    (_, Some(&Held::Memory(own)))
                        if this.is_current(own)
                            && own.depth == this.depth
                            && *place.get_or_insert(own.array) == own.array => {}
                    _ => return None,
                }
            }
            Some(terms)
        })?;
        overwritten.into_iter().for_each(|array| _ = self.renew(array));
        let mut terms = terms.into_iter();
        let held = |(&result, place): (&Value, Option<ArrayId>)| match place {
            Some(array) => Some(Held::Memory(self.renew(array))),
            None => Some(Held::Cells(
                terms
                    .by_ref()
                    .take(self.lowering.graph[result].kind.count().known()? as usize)
                    .collect(),
            )),
        };
        arms[0].results.iter().zip(places).map(held).collect()
    }

    /// Chooses among `arms`, the first of which is for the selector `number`.
    fn arms(
        &mut self,
        (selector, number): (Term, i128),
        arms: &[Region],
        run: &mut dyn FnMut(&mut Self, &Region) -> Option<Vec<Term>>,
    ) -> Option<Vec<Term>> {
        let (first, others) = arms.split_first()?;
        if others.is_empty() {
            return run(self, first);
        }
        let own = self.constant(Scalar::from_integer(self.nest.body.dtype(selector), number));
        let is_first = self.apply(ScalarOp::Compare(Comparison::Equal), &[selector, own]);
        if !self.varies[is_first.0] {
            let then = self.nested(self.mask, |this| run(this, first))?;
            let otherwise =
                self.nested(self.mask, |this| this.arms((selector, number + 1), others, run))?;
            return Some(self.choice(is_first, [then, otherwise]));
        }
        let is_other = self.apply(ScalarOp::Unary(UnaryOp::Not), &[is_first]);
        let then = self.in_lanes(is_first, |this| run(this, first))?;
        let otherwise =
            self.in_lanes(is_other, |this| this.arms((selector, number + 1), others, run))?;
        Some(
            then.into_iter()
                .zip(otherwise)
                .map(|(x, y)| self.apply(ScalarOp::Select, &[is_first, x, y]))
                .collect(),
        )
    }

    /// Runs `body` in the lanes where `condition` holds, if there are any.
    fn in_lanes(
        &mut self,
        condition: Term,
        body: impl FnOnce(&mut Self) -> Option<Vec<Term>>,
    ) -> Option<Vec<Term>> {
        let mask = self.within_mask(condition);
        let then = self.nested(Some(mask), body)?;
        let zeros = then
            .1
            .iter()
            .map(|&x| self.constant(Scalar::from_integer(self.nest.body.dtype(x), 0)))
            .collect();
        Some(self.choice(mask, [then, (Vec::new(), zeros)]))
    }

    pub(super) fn choice(
        &mut self,
        condition: Term,
        [then, otherwise]: [(Vec<Statement>, Vec<Term>); 2],
    ) -> Vec<Term> {
        let result = |(x, y): (Term, Term)| {
            [x, y, self.variable(self.nest.body.dtype(x), self.lanes.is_some())]
        };
        let results: Vec<_> = then.1.into_iter().zip(otherwise.1).map(result).collect();
        let outputs = results.iter().map(|result| result[2]).collect();
        self.block.push(Statement::Choose(Box::new(Choice {
            condition,
            blocks: [then.0, otherwise.0],
            results,
        })));
        outputs
    }
}
