//! A nest's body at one point. What does not vary across the lanes stays scalar, and the builder moves
//! it out of the loops that it does not depend on.

use super::kernel::{Kernel, Point};
use crate::nest::{Access, Body, Expression, Term};
use raddle_base::{Affine, DType, ScalarOp};
use raddle_kernel::{Binary, Builder, Context, Conversion, Failure, Lane, Op, Predicate, Type};
use raddle_kernel::{Unary, Value, Values, arithmetic};
use std::mem::offset_of;

pub struct Evaluation<'a> {
    pub kernel: &'a Kernel<'a>,
    pub point: &'a Point,
    pub values: Vec<Option<Value>>,
}

/// Applies `op` to operands of which some may be scalars and some vectors.
pub fn apply(builder: &mut Builder, op: ScalarOp, dtypes: &[DType], operands: &[Value]) -> Value {
    let lanes = operands.iter().map(|&operand| builder.kind(operand).lanes).max().unwrap_or(1);
    let operands: Values = operands.iter().map(|&operand| builder.splat(operand, lanes)).collect();
    arithmetic::apply(builder, op, dtypes, &operands)
}

/// The value of `term` in a body that only applies operations to constants and to the given `values`.
pub fn combine(
    builder: &mut Builder,
    body: &Body,
    values: &mut [Option<Value>],
    term: Term,
) -> Value {
    let value = values[term.0].unwrap_or_else(|| match body.expression(term) {
        Expression::Constant(value) => arithmetic::constant(builder, *value, 1),
        Expression::Apply(op, operands) => {
            let given: Values =
                operands.iter().map(|&x| combine(builder, body, values, x)).collect();
            apply(builder, *op, &body.dtypes(operands), &given)
        }
        _ => unreachable!("every other term is given"),
    });
    *values[term.0].insert(value)
}

impl<'a> Evaluation<'a> {
    pub fn new(kernel: &'a Kernel<'a>, point: &'a Point) -> Evaluation<'a> {
        Evaluation { kernel, point, values: kernel.given.clone() }
    }

    /// The value of `term`: a vector if it varies across the lanes, and otherwise a scalar.
    pub fn term(&mut self, builder: &mut Builder, term: Term) -> Value {
        if let Some(value) = self.values[term.0] {
            return value;
        }
        let body = &self.kernel.nest.body;
        let operands: Values =
            body.expression(term).operands().map(|x| self.term(builder, x)).collect();
        let value = match body.expression(term) {
            Expression::Index(value) => {
                self.index(builder, value, arithmetic::lane(body.dtype(term)))
            }
            Expression::Load(access) => self.load(builder, access),
            Expression::Check(check, _) => self.check(builder, (term, *check), &operands),
            _ => combine(builder, body, &mut self.values, term),
        };
        // Only what varies decides the number of lanes, so a shared mask may be too wide to spread.
        let spread_bytes = builder.kind(value).lane.bytes() * usize::from(self.kernel.lanes);
        let is_too_wide = body.dtype(term) == DType::Bool
            && spread_bytes > self.kernel.scope.target().vector_bytes;
        let value = if is_too_wide {
            builder.convert(Conversion::Resize, value, Lane::Mask32)
        } else {
            value
        };
        *self.values[term.0].insert(value)
    }

    /// The value of `term` in every lane.
    pub fn vector(&mut self, builder: &mut Builder, term: Term) -> Value {
        let value = self.term(builder, term);
        builder.splat(value, self.kernel.lanes)
    }

    /// Does the nest's stores, after everything that they load. Whole vectors to the `streamed`
    /// targets, which must be aligned, bypass the caches.
    pub fn stores(&mut self, builder: &mut Builder, streamed: &[&Access]) {
        for hint in &self.kernel.nest.hints {
            let address = self.first_address(builder, hint, 0);
            builder.effect(Op::Prefetch(address));
        }
        let stores = &self.kernel.nest.stores;
        let values: Values = stores.iter().map(|store| self.vector(builder, store.value)).collect();
        for term in stores.iter().flat_map(|store| crate::nest::loaded_terms(&store.target.index)) {
            self.term(builder, term);
        }
        for (store, &value) in stores.iter().zip(&values) {
            match self.kernel.interleaved_with(&store.target).filter(|_| self.point.count.is_none())
            {
                Some(parts) if stores[parts[0]].target == store.target => {
                    let parts: Values = parts.into_iter().map(|part| values[part]).collect();
                    self.store_interleaved(builder, &store.target, &parts);
                }
                Some(_) => {}
                None => {
                    self.store(builder, &store.target, value, streamed.contains(&&store.target))
                }
            }
        }
    }

    /// The mask of the lanes in use, if some are idle.
    pub fn active(&self, builder: &mut Builder, like: Lane) -> Option<Value> {
        let kind = Type { lane: like.integer(), lanes: self.kernel.lanes };
        let count = builder.convert(Conversion::Resize, self.point.count?, kind.lane);
        let (numbers, count) =
            (builder.pure(Op::LaneNumbers, kind), builder.splat(count, kind.lanes));
        Some(builder.compare(Predicate::Less, numbers, count))
    }

    fn index(&mut self, builder: &mut Builder, value: &Affine, lane: Lane) -> Value {
        let scope = self.kernel.scope;
        let (terms, offset) = self.uniform_part(builder, value);
        let mut sum = scope.value(builder, &offset);
        for (position, coefficient) in terms {
            let coefficient = scope.value(builder, &coefficient);
            let product = builder.multiply(position, coefficient);
            sum = builder.add(sum, product);
        }
        let sum = builder.convert(Conversion::Resize, sum, lane);
        self.plus_varying_part(builder, sum, value)
    }

    /// The scalar `sum`, plus the part of `value` that differs from lane to lane.
    pub fn plus_varying_part(
        &mut self,
        builder: &mut Builder,
        mut sum: Value,
        value: &Affine,
    ) -> Value {
        let (scope, lanes, lane) = (self.kernel.scope, self.kernel.lanes, builder.kind(sum).lane);
        for (variable, coefficient) in value.terms() {
            let factor = match Term::of_variable(*variable) {
                Some(term) if self.kernel.is_vector(term) => self.term(builder, term),
                None if Some(*variable) == self.kernel.vector => {
                    builder.pure(Op::LaneNumbers, Type { lane, lanes })
                }
                _ => continue,
            };
            let coefficient = scope.value(builder, coefficient);
            let coefficient = builder.convert(Conversion::Resize, coefficient, lane);
            let [uniform, coefficient] = [sum, coefficient].map(|x| builder.splat(x, lanes));
            let product = builder.multiply(factor, coefficient);
            sum = builder.add(uniform, product);
        }
        sum
    }

    /// Gives the second operand where the first holds. Elsewhere it gives 0, which is a safe index,
    /// and records the first lane that failed unless an earlier failure is on record.
    fn check(
        &mut self,
        builder: &mut Builder,
        (term, check): (Term, usize),
        operands: &[Value],
    ) -> Value {
        let lanes = operands.iter().map(|&operand| builder.kind(operand).lanes).max().unwrap_or(1);
        let [holds, first, second] =
            [0, 1, 2].map(|position| builder.splat(operands[position], lanes));
        let active = self.active(builder, builder.kind(holds).lane).filter(|_| lanes > 1);
        let fails = match active {
            Some(active) => builder.binary(Binary::AndNot, active, holds),
            None => builder.not(holds),
        };
        let any = builder.any(fails);
        let record = |builder: &mut Builder| match &self.kernel.scope.failures {
            Some(failures) => failures.record(builder, self, (term, check), [first, second]),
            None => record_failure(builder, check, fails, [first, second]),
        };
        // What follows in a script relies on the check, and may not end without it.
        if !self.kernel.nest.script.is_empty() {
            builder.rarely(any, &[], |builder| {
                record(builder);
                let always = builder.constant(Type::scalar(Lane::Mask64), u64::MAX);
                builder.effect(Op::ReturnIf(always));
                Values::new()
            });
            return first;
        }
        let zeros = builder.integer(builder.kind(first), 0);
        let checked = builder.rarely(any, &[first], |builder| {
            record(builder);
            [if lanes == 1 { zeros } else { builder.select(holds, first, zeros) }][..].into()
        });
        // An idle lane may hold anything, and never takes that branch.
        if active.is_some() { builder.select(holds, first, zeros) } else { checked[0] }
    }
}

/// Records the first lane that `fails`, unless an earlier failure is on record.
fn record_failure(builder: &mut Builder, check: usize, fails: Value, operands: [Value; 2]) {
    let field = offset_of!(Context, failure);
    let status = builder.context_field(field + offset_of!(Failure, check));
    let (earlier, zero) = (builder.load(Type::INDEX, status), builder.index(0));
    let is_first = builder.compare(Predicate::Equal, earlier, zero);
    builder.when(is_first, &[], |builder| {
        let number = builder.index(check as i64 + 1);
        builder.store(status, number);
        for (position, values) in operands.into_iter().enumerate() {
            let value = first_where(builder, fails, values);
            let place = builder.context_field(field + offset_of!(Failure, values) + 8 * position);
            builder.store(place, value);
        }
        Values::new()
    });
}

/// The lane of `values` at which `mask` is first true.
fn first_where(builder: &mut Builder, mask: Value, values: Value) -> Value {
    let first = builder.extract(values, 0);
    (1..builder.kind(values).lanes).fold(first, |found, lane| {
        let bits = builder.pure(Op::MaskBits(mask), Type::INDEX);
        let (wanted, number) =
            (builder.unary(Unary::TrailingZeros, bits), builder.index(lane.into()));
        let (is_wanted, value) =
            (builder.compare(Predicate::Equal, wanted, number), builder.extract(values, lane));
        builder.select(is_wanted, value, found)
    })
}
