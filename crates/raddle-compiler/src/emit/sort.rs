//! Stages that sort: a stable bottom-up merge sort of (key, position) pairs, with no branch on the keys.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point};
use raddle_kernel::{Address, Binary, Builder, Predicate, Type, Value, Values};

const PAIR_BYTES: i64 = 16;

/// The key (0) or the position (1) of a pair.
fn field(builder: &mut Builder, pairs: Value, pair: Value, field: i32) -> Address {
    let doubled = builder.add(pair, pair);
    Address { base: pairs, index: Some((doubled, 8)), offset: 8 * field }
}

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let nest = kernel.nest;
    let along = nest.extents.len() - 1;
    let rows: Vec<_> = (0..along).map(|iterator| kernel.whole(iterator)).collect();
    let length = kernel.scope.value(builder, &nest.extents[along]);
    kernel.loops(builder, &rows, &kernel.origin(), &[], &mut |builder, row, _| {
        let room = Evaluation::new(kernel, row).first_address(builder, &nest.stores[1].target, 0);
        let pairs = builder.address_value(room);
        let half = builder.binary_with(Binary::Multiply, length, PAIR_BYTES);
        let spare = builder.add(pairs, half);

        let each = |builder: &mut Builder,
                    body: &mut dyn FnMut(&mut Builder, &mut Evaluation, Value)| {
            kernel.loops(
                builder,
                &[kernel.whole(along)],
                row,
                &[],
                &mut |builder, point: &Point, _| {
                    let position = point.positions[along].0.expect("the loop sets it");
                    body(builder, &mut Evaluation::new(kernel, point), position);
                    Values::new()
                },
            );
        };
        each(builder, &mut |builder, evaluation, position| {
            for (part, value) in
                (0..).zip([evaluation.term(builder, nest.stores[0].value), position])
            {
                let place = field(builder, pairs, position, part);
                builder.store(place, value);
            }
        });
        let one = builder.index(1);
        let sorted = builder.repeat(&[one, pairs, spare], |builder, state| {
            let [run, from, to] = [state[0], state[1], state[2]];
            merge_runs(builder, length, run, from, to);
            let doubled = builder.add(run, run);
            ([doubled, to, from][..].into(), builder.compare(Predicate::Less, doubled, length))
        })[1];
        each(builder, &mut |builder, evaluation, position| {
            let place = field(builder, sorted, position, 1);
            let value = builder.load(Type::INDEX, place);
            evaluation.store(builder, &nest.stores[0].target, value, false);
        });
        Values::new()
    });
}

/// Merges each two neighbouring sorted runs of `from` into `to`. `length` is not 0.
fn merge_runs(builder: &mut Builder, length: Value, run: Value, from: Value, to: Value) {
    let zero = builder.index(0);
    builder.repeat(&[zero], |builder, start| {
        let mut next = |position| {
            let further = builder.add(position, run);
            builder.binary(Binary::Lesser, further, length)
        };
        let middle = next(start[0]);
        let end = next(middle);
        let last = builder.binary_with(Binary::Subtract, end, 1);
        builder.for_loop((start[0], end, 1), &[start[0], middle], |builder, position, heads| {
            let keys = [0, 1].map(|side| {
                let head = builder.binary(Binary::Lesser, heads[side], last);
                let place = field(builder, from, head, 0);
                builder.load(Type::INDEX, place)
            });
            let is_less = builder.compare(Predicate::Less, keys[1], keys[0]);
            let left_is_spent = builder.compare(Predicate::LessEqual, middle, heads[0]);
            let right_remains = builder.compare(Predicate::Less, heads[1], end);
            let right_wins = builder.binary(Binary::And, is_less, right_remains);
            let takes_right = builder.binary(Binary::Or, right_wins, left_is_spent);
            let taken = builder.select(takes_right, heads[1], heads[0]);
            for part in 0..2 {
                let (source, target) =
                    (field(builder, from, taken, part), field(builder, to, position, part));
                let value = builder.load(Type::INDEX, source);
                builder.store(target, value);
            }
            let after = builder.binary_with(Binary::Add, taken, 1);
            [
                builder.select(takes_right, heads[0], after),
                builder.select(takes_right, after, heads[1]),
            ][..]
                .into()
        });
        ([end][..].into(), builder.compare(Predicate::Less, end, length))
    });
}
