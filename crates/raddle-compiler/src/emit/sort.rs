//! Stages that sort: a bitonic merge sort in whole vectors, whose time does not depend on the keys.
//!
//! Blocks are sorted in registers, and merged depth first so that most passes stay in cache. A pass over
//! memory does three steps of the network. The line is padded to whole blocks with the greatest key, and one
//! more such vector stands for everything beyond.

use super::evaluate::Evaluation;
use super::kernel::{Kernel, Point};
use super::network::{Block, Items, ordered, reversed};
use super::scope::round_down;
use crate::nest::Form;
use raddle_kernel::{
    Address, Binary, Builder, Memory, Op, Place, Predicate, Type, Value, Values, arithmetic,
};

/// The vectors that one pass holds.
const RADIX: i64 = 8;

struct Line {
    /// Where the keys start, and any positions.
    starts: Values,
    kind: Type,
    /// The vectors of a block.
    vectors: i64,
    /// The length in whole blocks.
    padded: Value,
}

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let (nest, scope) = (kernel.nest, kernel.scope);
    let (along, key) = (nest.extents.len() - 1, nest.stores[0].value);
    let rows: Vec<_> = (0..along).map(|iterator| kernel.whole(iterator)).collect();
    let lane = arithmetic::lane(nest.body.dtype(key));
    let kind = Type { lane, lanes: (scope.target().vector_bytes / lane.bytes()) as u8 };
    let (lanes, greatest) = (i64::from(kind.lanes), kernel.greatest(along));
    let vectors = [2, 4].into_iter().find(|x| x * lanes >= greatest).unwrap_or(RADIX);
    let padded = scope.value(builder, &(&nest.extents[along] + (vectors * lanes - 1)));
    let padded = round_down(builder, padded, vectors * lanes);
    kernel.loops(builder, &rows, &kernel.origin(), &[], &mut |builder, row, _| {
        let start = |part: i64| {
            let shift = Form::room_to_sort(&nest.extents[along]) * part;
            let address =
                Evaluation::new(kernel, row).first_address(builder, &nest.stores[1].target, shift);
            builder.address_value(address)
        };
        let parts = 1 + i64::from(nest.form == Form::Sort { positions: true });
        let line = Line { starts: (0..parts).map(start).collect(), kind, vectors, padded };
        let each = |builder: &mut Builder, body: &dyn Fn(&mut Builder, &Point, &[Place])| {
            kernel.sweep(builder, &kernel.whole(along), 1, row, &[], &mut |builder, points, _| {
                let (point, position) =
                    (&points[0], points[0].positions[along].0.expect("the loop sets it"));
                let place = |address| Place { address, memory: Memory::Lane, count: point.count };
                body(builder, point, &line.addresses(position, 0).map(place).collect::<Vec<_>>());
                Values::new()
            });
        };
        let greatest_key = builder.constant(kind, lane.ones() >> 1);
        (-vectors..=0).for_each(|vector| {
            line.store(builder, (padded, vector), &[greatest_key; 2][..].into())
        });
        each(builder, &|builder, point, places| {
            let keys = Evaluation::new(kernel, point).vector(builder, key);
            builder.store(places[0], keys);
            if let (Some(&place), Some(first)) = (places.get(1), point.positions[along].0) {
                let (first, numbers) =
                    (builder.splat(first, kind.lanes), builder.pure(Op::LaneNumbers, kind));
                let positions = builder.add(first, numbers);
                builder.store(place, positions);
            }
        });
        line.sort(builder, greatest > vectors * lanes);
        each(builder, &|builder, point, places| {
            let value = builder.load(Type { lane, lanes: kernel.lanes }, places[places.len() - 1]);
            Evaluation::new(kernel, point).store(builder, &nest.stores[0].target, value, false);
        });
        Values::new()
    });
}

impl Line {
    fn block_length(&self) -> i64 {
        self.vectors * i64::from(self.kind.lanes)
    }

    fn addresses(&self, position: Value, vector: i64) -> impl Iterator<Item = Address> + '_ {
        let (index, offset) = (
            Some((position, self.kind.lane.bytes() as u8)),
            vector as i32 * self.kind.bytes() as i32,
        );
        self.starts.iter().map(move |&base| Address { base, index, offset })
    }

    fn load(&self, builder: &mut Builder, (position, vector): (Value, i64)) -> Items {
        self.addresses(position, vector).map(|address| builder.load(self.kind, address)).collect()
    }

    fn store(&self, builder: &mut Builder, (position, vector): (Value, i64), items: &Items) {
        self.addresses(position, vector)
            .zip(items)
            .for_each(|(address, &x)| builder.store(address, x));
    }

    fn sort_block(&self, builder: &mut Builder, start: Value, from_scratch: bool) {
        let vectors = (0..self.vectors).map(|vector| self.load(builder, (start, vector))).collect();
        for (vector, items) in (0..).zip(Block::new(builder, vectors).sorted(builder, from_scratch))
        {
            self.store(builder, (start, vector), &items);
        }
    }

    /// Sorts each block, and after each merges the runs that end with it.
    fn sort(&self, builder: &mut Builder, has_several_blocks: bool) {
        let (zero, length) = (builder.index(0), builder.index(self.block_length()));
        builder.for_loop(
            (zero, self.padded, self.block_length() as i32),
            &[],
            |builder, start, _| {
                self.sort_block(builder, start, true);
                if !has_several_blocks {
                    return Values::new();
                }
                let end = builder.add(start, length);
                let is_last = builder.compare(Predicate::Equal, end, self.padded);
                builder.repeat(&[length], |builder, run| {
                    let own = builder.binary(Binary::And, start, run[0]);
                    let (is_upper, span) = (
                        builder.compare(Predicate::NotEqual, own, zero),
                        builder.add(run[0], run[0]),
                    );
                    builder.when(is_upper, &[], |builder| {
                        let whole_spans = builder.subtract(zero, span);
                        let first = builder.binary(Binary::And, start, whole_spans);
                        self.merge(builder, [first, end], span);
                        Values::new()
                    });
                    let (goes_on, has_more) = (
                        builder.binary(Binary::Or, is_upper, is_last),
                        builder.compare(Predicate::Less, span, end),
                    );
                    ([span][..].into(), builder.binary(Binary::And, goes_on, has_more))
                });
                Values::new()
            },
        );
    }

    /// Merges the two sorted halves of the `span` items from `first`, which are padding from `end` on.
    fn merge(&self, builder: &mut Builder, [first, end]: [Value; 2], span: Value) {
        let (zero, length) = (builder.index(0), builder.index(self.block_length()));
        let narrower =
            |builder: &mut Builder, span| builder.binary_with(Binary::DivideUnsigned, span, RADIX);
        self.pass(builder, first, span, true);
        let widest = narrower(builder, span);
        builder.for_loop((first, end, self.block_length() as i32), &[], |builder, start, _| {
            builder.repeat(&[widest], |builder, span| {
                let inside = builder.binary_with(Binary::Subtract, span[0], 1);
                let inside = builder.binary(Binary::And, start, inside);
                let both = [
                    builder.compare(Predicate::Equal, inside, zero),
                    builder.compare(Predicate::Less, length, span[0]),
                ];
                let is_due = builder.binary(Binary::And, both[0], both[1]);
                builder.when(is_due, &[], |builder| {
                    self.pass(builder, start, span[0], false);
                    Values::new()
                });
                let next = narrower(builder, span[0]);
                ([next][..].into(), builder.compare(Predicate::Less, length, next))
            });
            // The last pass may have done its first steps already. Doing them again changes nothing.
            self.sort_block(builder, start, false);
            Values::new()
        });
    }

    /// The first three steps on the `span` items from `first`. If it `mirrors`, their halves are sorted, and
    /// otherwise they are bitonic.
    fn pass(&self, builder: &mut Builder, first: Value, span: Value, mirrors: bool) {
        let (lanes, stride) =
            (i64::from(self.kind.lanes), builder.binary_with(Binary::DivideUnsigned, span, RADIX));
        let end = builder.add(first, stride);
        let (ends, end) =
            (builder.add(first, end), builder.binary(Binary::Lesser, end, self.padded));
        let mirror = builder.binary_with(Binary::Subtract, ends, lanes);
        builder.for_loop((first, end, lanes as i32), &[], |builder, own, _| {
            let is_mirrored = |vector: usize| mirrors && vector >= RADIX as usize / 2;
            let position = |vector: usize| {
                let start = if is_mirrored(vector) { builder.subtract(mirror, own) } else { own };
                let further = builder.binary_with(Binary::Multiply, stride, vector as i64);
                let position = builder.add(start, further);
                (builder.binary(Binary::Lesser, position, self.padded), 0)
            };
            let positions: Vec<_> = (0..RADIX as usize).map(position).collect();
            let turn = |builder: &mut Builder, vector, items: Items| {
                if is_mirrored(vector) { reversed(builder, &items) } else { items }
            };
            let load = |(vector, &position)| {
                let items = self.load(builder, position);
                turn(builder, vector, items)
            };
            let mut vectors: Vec<_> = positions.iter().enumerate().map(load).collect();
            for mask in [if mirrors { 7 } else { 4 }, 2, 1] {
                for lower in (0..vectors.len()).filter(|&x| x < x ^ mask) {
                    [vectors[lower], vectors[lower ^ mask]] =
                        ordered(builder, &vectors[lower], &vectors[lower ^ mask]);
                }
            }
            for (vector, items) in vectors.into_iter().enumerate() {
                let items = turn(builder, vector, items);
                self.store(builder, positions[vector], &items);
            }
            Values::new()
        });
    }
}
