//! The transposes of counted loops and of branches.
//!
//! The backward pass is written at the end of the region itself, and then moved to a loop or a branch
//! of its own. The original gives what that needs of it as further results.

use super::residuals::Backward;
use super::{Transposer, pull_back};
use raddle_base::{Affine, Result};
use raddle_graph::{Axes, Copier, Graph, Loop, MOST_CELLS, Op, Region, Value};
use rustc_hash::FxHashMap;

/// How a loop gathers the cotangent of something that it captures.
enum Gathering {
    /// Trips add to it in turn, in a carry for which this placeholder stands.
    Carried(Value),
    /// Each trip reads its own row along this axis and no more, so the rows' cotangents are stacked.
    Rows(usize),
    /// A map stacks the cotangents of a small value and sums them afterwards, so that it stays a map.
    Summed,
}

/// The axis along which `view` takes the row at the loop's index, if each row is some trip's.
fn row_axis(graph: &Graph, view: Value, repeat: &Loop) -> Option<usize> {
    let Op::View { index, shape } = &graph[view].op else { return None };
    let axis = index.iter().position(|expression| expression.terms().is_empty())?;
    let atom = Value(index[axis].offset.atoms().next()?.id);
    let (mut whole, mut row) = (shape.clone(), Affine::identity(shape.len()));
    (axis <= shape.len()).then_some(())?;
    whole.insert(axis, repeat.trips.clone());
    row.insert(axis, Affine::constant(graph.atom(atom)));
    let is_row = *index == row && whole == graph[graph[view].operands[0]].kind.shape;
    (is_row && graph[atom].operands[0] == repeat.body.parameters[0]).then_some(axis)
}

impl Transposer<'_> {
    pub fn control(&mut self, value: Value) -> Result<()> {
        let op = self.builder.graph[value].op.clone();
        let cotangent =
            |position| self.cotangents[self.tangents.results.get(&(value, position))?];
        let given: Vec<_> = (0..op.regions()[0].results.len()).map(cotangent).collect();
        match op {
            _ if given.iter().all(Option::is_none) => Ok(()),
            Op::Loop(repeat) if repeat.conditional => self.conditional_loop(value, *repeat, &given),
            Op::Loop(repeat) if self.is_worth_chunks(&repeat) => {
                self.in_chunks(value, &repeat, &given)
            }
            Op::Loop(repeat) => self.counted_loop(value, *repeat, &given),
            Op::Branch(arms) => self.branch(value, arms, &given),
            Op::Call(call) => self.call(value, &call, &given),
            _ => unreachable!("it has regions to run"),
        }
    }

    /// Differentiates `region`, which is open, and takes the backward pass out of it. `trips` is how
    /// often it runs.
    fn reverse_region(
        &mut self,
        (region, trips): (&Region, i64),
        inputs: &[(Value, Option<Value>)],
        seeds: &[(Value, Value)],
    ) -> Result<Backward> {
        let graph = &mut *self.builder.graph;
        let pulled = pull_back(graph, &region.nodes, inputs, seeds, self.surroundings)?;
        Ok(Backward::take(
            graph,
            pulled.turn,
            pulled.cotangents,
            trips,
            &self.surroundings.transient,
        ))
    }

    /// For each value that the loop captures, the value inside it to differentiate by, and how.
    fn gatherings(&mut self, repeat: &Loop) -> Vec<(Value, Value, Gathering)> {
        let graph = &*self.builder.graph;
        let mut only_user = FxHashMap::default();
        for &user in &repeat.body.nodes {
            graph.for_each_input(user, |x| {
                _ = only_user.entry(x).and_modify(|x| *x = None).or_insert(Some(user))
            });
        }
        only_user.extend(repeat.body.results.iter().map(|&result| (result, None)));
        let captures = self.differentiated(graph.captures(std::slice::from_ref(&repeat.body)));
        let gathering = |outer: Value| {
            let graph = &*self.builder.graph;
            let user = only_user.get(&outer).copied().flatten();
            match user.and_then(|view| Some((view, row_axis(graph, view, repeat)?))) {
                Some((view, axis)) => (outer, view, Gathering::Rows(axis)),
                None if repeat.is_map() && graph.most_cells(outer) <= MOST_CELLS => {
                    (outer, outer, Gathering::Summed)
                }
                None => (outer, outer, Gathering::Carried(self.builder.placeholder(outer))),
            }
        };
        captures.into_iter().map(gathering).collect()
    }

    fn counted_loop(
        &mut self,
        value: Value,
        mut repeat: Loop,
        given: &[Option<Value>],
    ) -> Result<()> {
        let (body, source) = (repeat.body.clone(), self.builder.source);
        let (mut inputs, mut seeds) = (Vec::new(), Vec::new());
        // The backward loop's carries: the placeholder for each, its first value, and whose it is.
        let mut carries = Vec::new();
        for (carry, position) in repeat.carries().enumerate() {
            if self.tangents.results.contains_key(&(value, position)) {
                let (parameter, owner) =
                    (body.parameters[carry + 1], self.builder.graph[value].operands[carry]);
                let cotangent = self.builder.placeholder(parameter);
                inputs.push((parameter, None));
                seeds.push((body.results[position], cotangent));
                carries.push((cotangent, self.builder.or_zeros(given[position], owner), owner));
            }
        }
        let mut rows = Vec::new();
        for (position, stack) in repeat.stacks().filter_map(|x| Some((x, given[x]?))) {
            rows.push((self.builder.placeholder(body.results[position]), stack));
            seeds.push((body.results[position], rows[rows.len() - 1].0));
        }
        let gatherings = self.gatherings(&repeat);
        inputs.extend(gatherings.iter().map(|(_, inner, gathering)| match gathering {
            Gathering::Carried(so_far) => (*inner, Some(*so_far)),
            _ => (*inner, None),
        }));

        self.surroundings.transient.extend(body.parameters[1..].iter().chain(&body.nodes));
        self.builder.graph.reopen_region(&body);
        let trips = repeat.trips.greatest(self.builder.graph);
        let backward = self.reverse_region((&body, trips), &inputs, &seeds);
        let stored = backward.as_ref().map_or(&[][..], |backward| &backward.stored);
        repeat.body = self.builder.graph.close_region([&body.results, stored].concat());
        let backward = backward?;
        repeat.stacked.resize(repeat.body.results.len(), true);
        self.builder.graph.extend(value, Op::Loop(Box::new(repeat.clone())), &[]);
        let residuals = self.builder.graph.results_of(value).split_off(body.results.len());

        let mut next = backward.outputs[..carries.len()].to_vec();
        let mut stacks = Vec::new();
        for ((outer, _, gathering), &found) in
            gatherings.into_iter().zip(&backward.outputs[carries.len()..])
        {
            match (gathering, found) {
                (_, None) => {}
                (Gathering::Carried(so_far), Some(found)) if found == so_far => {}
                (Gathering::Carried(so_far), Some(_)) => {
                    let first = self.take(outer);
                    carries.push((so_far, self.builder.or_zeros(first, outer), outer));
                    next.push(found);
                }
                (gathering, Some(found)) => stacks.push((outer, found, gathering)),
            }
        }
        let (graph, initial) =
            (&mut *self.builder.graph, carries.iter().map(|x| x.1).collect::<Vec<_>>());
        let Ok(reversed) =
            graph.loop_body((&repeat.trips, &initial), source, |graph, index, parameters| {
                let mut copier = Copier::default();
                copier.bind(body.parameters[0], graph.body.parameters[0]);
                carries
                    .iter()
                    .zip(parameters)
                    .for_each(|(carry, &parameter)| copier.bind(carry.0, parameter));
                for &(row, stack) in &rows {
                    let shape = graph[row].kind.shape.clone();
                    copier.bind(
                        row,
                        graph.view(stack, repeat.row(shape.len(), index.clone()), &shape, source),
                    );
                }
                backward
                    .replay(graph, &mut copier, &residuals, |rank| repeat.row(rank, index.clone()));
                let carried = |(next, &parameter): (&Option<Value>, &Value)| match next {
                    Some(next) => copier.value(*next),
                    None => graph.fill(&graph[parameter].kind.clone(), 0.0, source),
                };
                let carried: Vec<_> = next.iter().zip(parameters).map(carried).collect();
                let stacked = stacks.iter().map(|stack| copier.value(stack.1));
                Ok::<_, std::convert::Infallible>(carried.into_iter().chain(stacked).collect())
            });
        let (reverse, trailing) = (!repeat.reverse && !initial.is_empty(), repeat.trailing);
        let reversed = Loop { reverse, trailing, ..Loop::new(reversed, repeat.trips.clone()) };
        let results = graph.add_loop(reversed, &initial, source);
        carries.iter().zip(&results).for_each(|(carry, &result)| self.give(carry.2, Some(result)));
        for ((outer, _, gathering), &stack) in stacks.into_iter().zip(&results[carries.len()..]) {
            let shape = self.builder.kind(outer).shape;
            let term = match gathering {
                Gathering::Rows(axis) => {
                    let mut row = Affine::identity(shape.len());
                    let trip = row.remove(axis);
                    self.builder.view(stack, repeat.with_trip(&row, trip), &shape)
                }
                _ => self
                    .builder
                    .sum_over(stack, Axes::single(if trailing { shape.len() } else { 0 })),
            };
            self.give(outer, Some(term));
        }
        Ok(())
    }

    fn branch(
        &mut self,
        value: Value,
        mut arms: Vec<Region>,
        given: &[Option<Value>],
    ) -> Result<()> {
        let (count, source) = (given.len(), self.builder.source);
        let captures = self.differentiated(self.builder.graph.captures(&arms));
        let inputs: Vec<_> = captures.iter().map(|&outer| (outer, self.take(outer))).collect();
        let mut passes = Vec::new();
        for arm in &mut arms {
            let seeds =
                arm.results.iter().zip(given).filter_map(|(&result, &seed)| Some((result, seed?)));
            if self.surroundings.transient.contains(&value) {
                self.surroundings.transient.extend(&arm.nodes);
            }
            self.builder.graph.reopen_region(arm);
            let backward = self.reverse_region((arm, 1), &inputs, &seeds.collect::<Vec<_>>());
            let stored = backward.as_ref().map_or(&[][..], |backward| &backward.stored);
            *arm = self.builder.graph.close_region([&arm.results, stored].concat());
            passes.push(backward?);
        }
        // Every arm gives the residuals of all, with zeros for the others'.
        for (own, arm) in arms.iter_mut().enumerate() {
            self.builder.graph.reopen_region(arm);
            let mut results = arm.results[..count].to_vec();
            for (other, pass) in passes.iter().enumerate() {
                let residual =
                    |&x: &Value| if other == own { x } else { self.builder.like(x, 0.0) };
                results.extend(pass.stored.iter().map(residual));
            }
            *arm = self.builder.graph.close_region(results);
        }
        self.builder.graph.extend(value, Op::Branch(arms), &[]);
        let mut residuals = &self.builder.graph.results_of(value)[count..];

        let changes = |&at: &usize| passes.iter().any(|pass| pass.outputs[at] != inputs[at].1);
        let (changed, unchanged): (Vec<_>, Vec<_>) = (0..inputs.len()).partition(changes);
        let reversed = |pass: &Backward| {
            let (mut copier, own) = (Copier::default(), residuals.split_off(..pass.stored.len()));
            self.builder.graph.open_region();
            pass.replay(self.builder.graph, &mut copier, own.unwrap_or_default(), Affine::identity);
            let result = |&at: &usize| {
                self.builder.or_zeros(pass.outputs[at].map(|x| copier.value(x)), inputs[at].0)
            };
            let results = changed.iter().map(result).collect();
            self.builder.graph.close_region(results)
        };
        let reversed = passes.iter().map(reversed).collect();
        let selector = self.builder.graph[value].operands[0];
        let results = self.builder.graph.add_branch(selector, reversed, source);
        changed
            .into_iter()
            .zip(results)
            .for_each(|(at, result)| self.give(inputs[at].0, Some(result)));
        unchanged.into_iter().for_each(|at| self.give(inputs[at].0, inputs[at].1));
        Ok(())
    }
}
