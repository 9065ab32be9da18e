//! The transposes that write a computation out again and differentiate that: of while loops
//! and of calls, unless those have a [rule](super::custom) of their own.

use super::custom::{transposed_rule, written_rule};
use super::{Surroundings, Transposer, pull_back};
use crate::builder::Builder;
use crate::tangents::refuse_captures;
use raddle_base::{BinaryOp, DType, Result, Size, UnaryOp};
use raddle_graph::{Axes, Call, Copier, Graph, Loop, Op, Value};
use std::convert::Infallible;

/// A checkpointed loop whose values over all its trips take less than this is left whole.
const LEAST_CHUNKED_BYTES: i64 = 64 << 10;
const LEAST_CHUNKED_TRIPS: i64 = 16;
/// Each level of chunks costs another forward run, so within a chunk only a much longer loop is cut.
const LEAST_RECHUNKED_TRIPS: i64 = 2048;

type Seeds = Vec<(Value, Value)>;

fn seeded(results: Vec<Value>, given: &[Option<Value>]) -> Seeds {
    results.into_iter().zip(given).filter_map(|(result, &seed)| Some((result, seed?))).collect()
}

impl Transposer<'_> {
    /// Differentiates what `write` appends in place of `value`, on inputs that `is_apart` keeps from
    /// being merged with the first run's. It gives its results, each with its cotangent.
    fn run_again(
        &mut self,
        value: Value,
        (is_apart, surroundings): (bool, &mut Surroundings),
        write: impl FnOnce(&mut Builder, &mut Copier) -> Seeds,
    ) -> Result<()> {
        let (mut outer, mut inputs, mut copier) = (Vec::new(), Vec::new(), Copier::default());
        copier.is_quiet = true;
        self.builder.graph.for_each_input(value, |input| outer.push(input));
        outer.sort_unstable();
        outer.dedup();
        let outer = self.differentiated(outer);
        for &input in &outer {
            let apart =
                if is_apart { self.builder.apply(Op::Materialize, &[input]) } else { input };
            inputs.push((self.builder.apply(Op::Mark, &[apart]), self.take(input)));
            copier.bind(input, inputs[inputs.len() - 1].0);
        }
        let first = self.builder.graph.body.nodes.len();
        let seeds = write(&mut self.builder, &mut copier);
        let nodes = self.builder.graph.body.nodes[first..].to_vec();
        let pulled = pull_back(self.builder.graph, &nodes, &inputs, &seeds, surroundings)?;
        outer.into_iter().zip(pulled.cotangents).for_each(|(input, found)| self.give(input, found));
        Ok(())
    }

    /// The surroundings of code that runs again: the loops further out store none of it.
    fn afresh(&self) -> Surroundings {
        Surroundings { transient: Default::default(), ..*self.surroundings }
    }

    pub fn call(&mut self, value: Value, call: &Call, given: &[Option<Value>]) -> Result<()> {
        let Some(rule) = call.rule.as_ref().filter(|_| !self.surroundings.is_in_rule) else {
            let (is_checkpoint, operands) =
                (call.rule.is_none(), self.builder.graph[value].operands.clone());
            let surroundings =
                &mut Surroundings { is_in_checkpoint: is_checkpoint, ..self.afresh() };
            return self.run_again(value, (is_checkpoint, surroundings), |builder, copier| {
                seeded(copier.inline(builder.graph, &call.body, &copier.values(&operands)), given)
            });
        };
        refuse_captures(self.builder.graph, value, &self.tangents)?;
        let inputs = self.builder.graph[value].operands.clone();
        let results = self.builder.graph.results_of(value).into_iter().zip(given);
        let seeds: Vec<_> =
            results.map(|(result, &seed)| self.builder.or_zeros(seed, result)).collect();
        let found = match rule.is_reverse() {
            true => written_rule(self.builder.graph, value, &**rule, &seeds)?,
            false => transposed_rule(self.builder.graph, value, &**rule, &seeds)?,
        };
        inputs.into_iter().zip(found).for_each(|(input, found)| self.give(input, Some(found)));
        Ok(())
    }

    /// The first run counts the trips, so the second knows how much to store before it starts.
    pub fn conditional_loop(
        &mut self,
        value: Value,
        repeat: Loop,
        given: &[Option<Value>],
    ) -> Result<()> {
        let builder = &mut self.builder;
        let initial = builder.graph[value].operands.clone();
        let count = builder.graph.results_of(value)[1];
        let trips = builder.size(count, 0, &repeat.trips);
        self.run_again(value, (false, &mut self.afresh()), |builder, copier| {
            let body = copier.region(builder.graph, &repeat.body);
            let counted = Loop { body, trips, conditional: false, ..repeat };
            seeded(builder.graph.add_loop(counted, &copier.values(&initial), builder.source), given)
        })
    }

    /// Whether the loop is inside a checkpoint or has one in its body, and is long enough to gain by it.
    pub fn is_worth_chunks(&self, repeat: &Loop) -> bool {
        let graph = &*self.builder.graph;
        let is_checkpoint =
            |&x: &Value| matches!(&graph[x].op, Op::Call(call) if call.rule.is_none());
        let bytes =
            |&x: &Value| (graph[x].kind.count() * graph[x].kind.dtype.bytes()).greatest(graph);
        let trips = repeat.trips.greatest(graph);
        let computed = repeat.body.nodes.iter().filter(|&&x| !graph[x].op.is_free());
        let each =
            repeat.body.parameters.iter().chain(computed).map(bytes).fold(0, i64::saturating_add);
        let is_long = match self.surroundings.is_in_chunk {
            true => repeat.trips.least(graph) >= LEAST_RECHUNKED_TRIPS,
            false => trips >= LEAST_CHUNKED_TRIPS,
        };
        (self.surroundings.is_in_checkpoint || repeat.body.nodes.iter().any(is_checkpoint))
            && is_long
            && each.saturating_mul(trips) >= LEAST_CHUNKED_BYTES
    }

    /// Differentiates a loop of T trips as √T checkpoints of √T trips each.
    pub fn in_chunks(
        &mut self,
        value: Value,
        repeat: &Loop,
        given: &[Option<Value>],
    ) -> Result<()> {
        let surroundings = &mut Surroundings { is_in_chunk: true, ..self.afresh() };
        self.run_again(value, (false, surroundings), |builder, copier| {
            let (source, trips) = (builder.source, &repeat.trips);
            let (length, chunks) = builder.chunks_of(trips);
            // One more carry sums the stacks' rows times their cotangents, which has the same gradient.
            let scalar = raddle_graph::Type::new(DType::F64, &[]);
            let [zero, one] = [0.0, 1.0].map(|x| builder.graph.fill(&scalar, x, source));
            let mut initial = copier.values(&builder.graph[value].operands);
            initial.push(zero);
            let mut trip = |graph: &mut Graph, step: Size, carries: &[Value]| {
                let mut builder = Builder { graph, source };
                let step = builder.number(if repeat.reverse { trips - 1 - step } else { step });
                let (index, (&(mut total), carries)) =
                    (builder.size(step, 0, trips - 1), carries.split_last().expect("it was added"));
                let results =
                    copier.inline(builder.graph, &repeat.body, &[&[step], carries].concat());
                for (row, stack) in repeat.stacks().filter_map(|at| Some((results[at], given[at]?)))
                {
                    let shape = builder.kind(row).shape;
                    let weights =
                        builder.view(stack, repeat.row(shape.len(), index.clone()), &shape);
                    let terms = builder.multiply(row, weights);
                    let sum = builder.sum_over(terms, (0..shape.len()).collect::<Axes>());
                    let sum = builder.cast(sum, DType::F64);
                    total = builder.add(total, sum);
                }
                repeat.carries().map(|at| results[at]).chain([total]).collect()
            };
            let results =
                builder.graph.repeat((&chunks, &initial), source, |graph, chunk, carries| {
                    let Ok(body) = graph.region([], source, |graph, _| {
                        let (mut builder, first) = (Builder { graph, source }, &chunk * &length);
                        let [whole, left] =
                            [length.clone(), trips - &first].map(|x| builder.number(x));
                        let own = builder.binary(BinaryOp::Minimum, whole, left);
                        let own = builder.size(own, 1, &length);
                        Ok::<_, Infallible>(graph.repeat(
                            (&own, carries),
                            source,
                            |graph, step, carries| trip(graph, &first + step, carries),
                        ))
                    });
                    let call =
                        graph.add(Op::Call(Box::new(Call { body, rule: None })), &[], source);
                    graph.results_of(call)
                });
            seeded(
                results,
                &repeat.carries().map(|at| given[at]).chain([Some(one)]).collect::<Vec<_>>(),
            )
        })
    }
}

impl Builder<'_> {
    /// A length near the square root of `trips`, and how many chunks of it cover them.
    fn chunks_of(&mut self, trips: &Size) -> (Size, Size) {
        let longest = trips.greatest(self.graph).isqrt() + 1;
        if let Some(trips) = trips.known() {
            return (longest.into(), ((trips + longest - 1) / longest).into());
        }
        let count = self.number(trips);
        let real = self.cast(count, DType::F64);
        let root = self.unary(UnaryOp::Sqrt, real);
        let root = self.cast(root, DType::I64);
        let length = self.with(BinaryOp::Add, root, 1.0);
        let size = self.size(length, 1, longest + 1);
        let padded = self.number(trips + &size - 1);
        let chunks = self.binary(BinaryOp::FloorDivide, padded, length);
        (size, self.size(chunks, 0, longest + 1))
    }
}
