//! The user's loops, which can run for long and so ask now and then whether to stop.
//!
//! They ask between runs of an inner loop, which then has no call in it to spill its registers.

use raddle_kernel::{
    Binary, Builder, Context, Failure, FunctionId, Op, Predicate, Service, Type, Value, Values,
};
use std::mem::offset_of;

/// Which task of a parallel call the function is running as.
pub fn task_number(builder: &mut Builder) -> Value {
    let field = builder.context_field(offset_of!(Context, task));
    builder.load(Type::INDEX, field)
}

/// Leaves the function if a failure is on record.
pub fn return_on_failure(builder: &mut Builder) {
    let status = builder.context_field(offset_of!(Context, failure) + offset_of!(Failure, check));
    let (status, zero) = (builder.load(Type::INDEX, status), builder.index(0));
    let failed = builder.compare(Predicate::NotEqual, status, zero);
    builder.effect(Op::ReturnIf(failed));
}

/// Asks the runtime for `service`, and leaves the function if that fails.
pub fn request(builder: &mut Builder, service: Service, arguments: &[Value]) {
    let code = builder.index(service as i64);
    builder.call(FunctionId::EXTERNAL, [&[code], arguments].concat(), None);
    return_on_failure(builder);
}

fn poll_if(builder: &mut Builder, condition: Value) {
    builder.rarely(condition, &[], |builder| {
        request(builder, Service::Poll, &[]);
        Values::new()
    });
}

/// Runs `body`, which takes a counter and the carried values, `trips` times.
pub fn counted(
    builder: &mut Builder,
    (trips, period): (Value, Option<i64>),
    initial: &[Value],
    body: impl FnOnce(&mut Builder, Value, &[Value]) -> Values,
) -> Values {
    let zero = builder.index(0);
    let Some(period) = period else { return builder.for_loop((zero, trips, 1), initial, body) };
    builder.for_loop((zero, trips, period as i32), initial, |builder, first, carried| {
        let further = builder.binary_with(Binary::Add, first, period);
        let end = builder.binary(Binary::Lesser, further, trips);
        let next = builder.for_loop((first, end, 1), carried, body);
        let goes_on = builder.compare(Predicate::Less, further, trips);
        poll_if(builder, goes_on);
        next
    })
}

/// Whether a loop goes on, from its counter and its carried values.
pub type Condition<'a> = &'a dyn Fn(&mut Builder, Value, &[Value]) -> Value;

/// Runs `body` while `holds` gives true.
pub fn conditional(
    builder: &mut Builder,
    (holds, period): (Condition, Option<i64>),
    initial: &[Value],
    body: impl FnOnce(&mut Builder, Value, &[Value]) -> Values,
) -> Values {
    let zero = builder.index(0);
    let starts = holds(builder, zero, initial);
    builder.when(starts, initial, |builder| {
        let trips = |builder: &mut Builder, carried: &[Value]| {
            builder.repeat(carried, |builder, carried| {
                let (mut next, counter) = (
                    body(builder, carried[0], &carried[1..]),
                    builder.binary_with(Binary::Add, carried[0], 1),
                );
                let goes_on = holds(builder, counter, &next);
                next.insert(0, counter);
                let Some(period) = period else { return (next, goes_on) };
                let within = builder.binary_with(Binary::And, counter, period - 1);
                let is_early = builder.compare(Predicate::NotEqual, within, zero);
                (next, builder.binary(Binary::And, goes_on, is_early))
            })
        };
        let first = [&[zero], initial].concat();
        let last = match period {
            None => trips(builder, &first),
            Some(_) => builder.repeat(&first, |builder, carried| {
                let next = trips(builder, carried);
                let goes_on = holds(builder, next[0], &next[1..]);
                poll_if(builder, goes_on);
                (next, goes_on)
            }),
        };
        last[1..].into()
    })
}
