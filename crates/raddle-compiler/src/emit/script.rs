//! Stages with a script. A few vectors of points go through it side by side, to hide each other's latency.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point};
use super::trips::{conditional, counted, request};
use crate::nest::{Term, loaded_terms};
use crate::script::{Choice, Repetition, Statement, walk};
use raddle_base::DType;
use raddle_kernel::{Binary, Builder, Conversion, Lane, Service, Value, Values};
use std::cell::RefCell;

/// Takes `points` through the script.
pub fn run(builder: &mut Builder, kernel: &Kernel, points: &[Point]) -> Values {
    let vectors = points.iter().map(|point| Evaluation::new(kernel, point)).collect();
    Runner { kernel, vectors }.block(builder, &kernel.nest.script);
    Values::new()
}

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let Some(vector) = kernel.vector else {
        run(builder, kernel, &[kernel.origin()]);
        return;
    };
    if kernel.nest.polls {
        request(builder, Service::Poll, &[]);
    }
    let mut carries = None;
    walk(&kernel.nest.script, &mut |statement| {
        if let Statement::Repeat(repetition) = statement {
            carries = carries.max(Some(repetition.carries.len()));
        }
    });
    // With few registers, a spill or two still costs less than waiting on one vector's chain.
    let most_carries = (kernel.scope.target().vector_registers / 4).max(6);
    let has_room = carries.is_some_and(|count| count <= most_carries);
    let is_short = kernel.arithmetic() <= 400;
    let is_wide = kernel.greatest(vector) >= 2 * i64::from(kernel.lanes);
    let width = if kernel.scope.is_hot && has_room && is_short && is_wide { 2 } else { 1 };
    kernel.sweep(
        builder,
        &kernel.whole(vector),
        width,
        &kernel.origin(),
        &[],
        &mut |builder, points, _| run(builder, kernel, points),
    );
}

struct Runner<'a> {
    kernel: &'a Kernel<'a>,
    vectors: Vec<Evaluation<'a>>,
}

impl Runner<'_> {
    /// The values of `terms` in each vector in turn, in the form that the variable paired with each has.
    fn values(&mut self, builder: &mut Builder, terms: &[(Term, Term)]) -> Values {
        let (kernel, mut values) = (self.kernel, Values::new());
        let is_wide = usize::from(kernel.lanes) * 8 <= kernel.scope.target().vector_bytes;
        for vector in &mut self.vectors {
            for &(term, variable) in terms {
                let mut value = vector.term(builder, term);
                if kernel.nest.body.dtype(term) == DType::Bool {
                    value = builder.convert(
                        Conversion::Resize,
                        value,
                        if is_wide { Lane::Mask64 } else { Lane::Mask32 },
                    );
                }
                values.push(if kernel.is_vector(variable) {
                    builder.splat(value, kernel.lanes)
                } else {
                    value
                });
            }
        }
        values
    }

    /// Sets `variables` in each vector in turn.
    fn bind(&mut self, variables: impl Iterator<Item = Term> + Clone, values: &[Value]) {
        let mut values = values.iter().copied();
        for vector in &mut self.vectors {
            variables.clone().for_each(|variable| vector.values[variable.0] = values.next());
        }
    }

    /// Whether one of `masks`, of which each vector has one, holds in a lane that is in use.
    fn any(
        points: &[Evaluation],
        builder: &mut Builder,
        masks: impl Iterator<Item = Value>,
    ) -> Value {
        let in_use = |(vector, mask): (&Evaluation, Value)| {
            let active = (builder.kind(mask).lanes > 1)
                .then(|| vector.active(builder, builder.kind(mask).lane))
                .flatten();
            active.map_or(mask, |active| builder.binary(Binary::And, mask, active))
        };
        let masks: Values = points.iter().zip(masks).map(in_use).collect();
        let either = masks[1..]
            .iter()
            .fold(masks[0], |either, &mask| builder.binary(Binary::Or, either, mask));
        let any = builder.any(either);
        builder.convert(Conversion::Resize, any, Lane::Mask64)
    }

    /// Runs `body`, and then forgets what it computed.
    fn nested(&mut self, body: impl FnOnce(&mut Self) -> Values) -> Values {
        let before: Vec<_> = self.vectors.iter().map(|vector| vector.values.clone()).collect();
        let results = body(self);
        self.vectors.iter_mut().zip(before).for_each(|(vector, values)| vector.values = values);
        results
    }

    fn block(&mut self, builder: &mut Builder, statements: &[Statement]) {
        let is_pure = |statement: &Statement| matches!(statement, Statement::Evaluate(_));
        for run in statements.chunk_by(|first, second| is_pure(first) && is_pure(second)) {
            match &run[0] {
                Statement::Repeat(repetition) => self.repeat(builder, repetition),
                Statement::Choose(choice) => self.choose(builder, choice),
                Statement::Evaluate(_) if self.vectors.len() > 1 => {
                    builder.interleaved(self.vectors.len(), |builder, vector| {
                        run.iter().for_each(|statement| {
                            simple(builder, &mut self.vectors[vector], statement)
                        });
                    })
                }
                _ => self
                    .vectors
                    .iter_mut()
                    .for_each(|vector| run.iter().for_each(|x| simple(builder, vector, x))),
            }
        }
    }

    fn repeat(
        &mut self,
        builder: &mut Builder,
        Repetition { trips, counter, carries, body, period }: &Repetition,
    ) {
        let (initial, next): (Vec<_>, Vec<_>) =
            carries.iter().map(|x| ((x.initial, x.parameter), (x.next, x.parameter))).unzip();
        let (initial, trips) = (
            self.values(builder, &initial),
            trips.map(|trips| self.vectors[0].term(builder, trips)),
        );
        let points: Vec<_> = self
            .vectors
            .iter()
            .map(|vector| Evaluation::new(vector.kernel, vector.point))
            .collect();
        let may_poll = self.kernel.scope.failures.is_none();
        let trip = |builder: &mut Builder, count: Value, carried: &[Value]| {
            self.nested(|this| {
                this.vectors.iter_mut().for_each(|vector| vector.values[counter.0] = Some(count));
                this.bind(carries.iter().map(|carry| carry.parameter), carried);
                this.block(builder, body);
                this.values(builder, &next)
            })
        };
        let holds = |builder: &mut Builder, _, carried: &[Value]| {
            Runner::any(&points, builder, carried.iter().copied().step_by(carries.len()))
        };
        // A GPU cannot be asked whether to stop.
        let period = &period.filter(|_| may_poll);
        let last = match trips {
            Some(trips) => counted(builder, (trips, *period), &initial, trip),
            None => conditional(builder, (&holds, *period), &initial, trip),
        };
        self.bind(carries.iter().map(|carry| carry.output), &last);
    }

    fn choose(&mut self, builder: &mut Builder, Choice { condition, blocks, results }: &Choice) {
        let masks = self.values(builder, &[(*condition, *condition)]);
        let (any, this) =
            (Runner::any(&self.vectors, builder, masks.into_iter()), RefCell::new(self));
        let arm = |builder: &mut Builder, side: usize| {
            this.borrow_mut().nested(|this| {
                this.block(builder, &blocks[side]);
                this.values(
                    builder,
                    &results.iter().map(|result| (result[side], result[2])).collect::<Vec<_>>(),
                )
            })
        };
        let outputs =
            builder.branch(any, false, |builder| arm(builder, 0), |builder| arm(builder, 1));
        this.into_inner().bind(results.iter().map(|result| result[2]), &outputs);
    }
}

/// A statement that has no blocks.
fn simple(builder: &mut Builder, vector: &mut Evaluation, statement: &Statement) {
    let (kernel, nest) = (vector.kernel, vector.kernel.nest);
    match *statement {
        Statement::Evaluate(term) | Statement::Require(term) => _ = vector.term(builder, term),
        Statement::Let { variable, load } => {
            vector.values[load.0] = None;
            let value = vector.term(builder, load);
            vector.values[variable.0] = Some(if kernel.is_vector(variable) {
                builder.splat(value, kernel.lanes)
            } else {
                value
            });
        }
        Statement::Store(position, mask) => {
            let store = &nest.stores[position];
            loaded_terms(&store.target.index).for_each(|term| _ = vector.term(builder, term));
            let value = vector.vector(builder, store.value);
            let Some(mask) = mask else {
                return vector.store(builder, &store.target, value, false);
            };
            let mask = vector.vector(builder, mask);
            vector.store_lanes(builder, &store.target, value, Some(mask));
        }
        Statement::Repeat(_) | Statement::Choose(_) => unreachable!("it has blocks"),
    }
}
