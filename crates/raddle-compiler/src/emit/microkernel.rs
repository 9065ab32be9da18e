//! The innermost function of a tiled contraction: a row of tiles, each accumulated in registers.
//!
//! Every stride is an argument, so one function of each tile size serves a whole program. It is a
//! function of its own so that nothing else competes for its registers.

use super::Module;
use super::accumulate::{advance, merge, neutral};
use super::evaluate::combine;
use crate::nest::Nest;
use crate::schedule::Tiling;
use raddle_kernel::{
    ALIGNMENT, Address, Binary, Builder, FunctionId, Op, Place, Predicate, Type, Value, Values,
    arithmetic,
};

/// The size of a tile.
#[derive(Clone, Copy)]
pub struct TileShape {
    pub rows: i64,
    pub vectors: i64,
    pub lanes: u8,
    pub last_vector: Lanes,
    /// For each operand, whether its steps are unevenly spaced, and so come from a table of offsets.
    pub is_indexed: [bool; 2],
}

/// How many lanes of a tile's last vector are in use.
#[derive(Clone, Copy)]
pub enum Lanes {
    All,
    Fixed(i64),
    /// As many as [`Arguments::lanes`] says.
    Given,
}

/// A matrix in memory. Strides are in bytes.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: Value,
    /// From one row of a tile to the next or, in the right operand, from one tile to the next.
    pub across: Value,
    /// From one step of the reduction to the next, or the address of a table. The output has none.
    pub along: Value,
}

#[derive(Clone, Copy)]
pub struct Arguments {
    pub left: Matrix,
    pub right: Matrix,
    pub output: Matrix,
    pub steps: Value,
    pub tiles: Value,
    /// Not 0 if the output already holds the result of earlier steps.
    pub continues: Value,
    pub lanes: Value,
}

impl Arguments {
    pub fn list(self) -> Vec<Value> {
        let matrices = [self.left, self.right, self.output].map(|x| [x.start, x.across, x.along]);
        [matrices.as_flattened(), &[self.steps, self.tiles, self.continues, self.lanes]].concat()
    }

    fn received(builder: &mut Builder) -> Arguments {
        let all: Vec<_> = (0..13).map(|position| builder.argument(position)).collect();
        let [left, right, output] =
            [0, 3, 6].map(|at| Matrix { start: all[at], across: all[at + 1], along: all[at + 2] });
        Arguments {
            left,
            right,
            output,
            steps: all[9],
            tiles: all[10],
            continues: all[11],
            lanes: all[12],
        }
    }
}

/// One pointer for every three rows, from which addressing modes reach the other two.
fn row_pointers(builder: &mut Builder, start: Value, stride: Value, rows: i64) -> Values {
    let pointer = |row| {
        let offset = builder.binary_with(Binary::Multiply, stride, row);
        builder.add(start, offset)
    };
    (0..rows).step_by(3).map(pointer).collect()
}

fn row_address(pointers: &[Value], stride: Value, row: i64, offset: i64) -> Address {
    let index = (row % 3 != 0).then_some((stride, (row % 3) as u8));
    Address { base: pointers[row as usize / 3], index, offset: offset as i32 }
}

pub fn function(module: &Module, nest: &Nest, tiling: Tiling, shape: TileShape) -> FunctionId {
    let mut builder = Builder::default();
    emit(&mut builder, nest, tiling, shape);
    module.add(builder.finish())
}

fn emit(builder: &mut Builder, nest: &Nest, tiling: Tiling, shape: TileShape) {
    let Arguments { left, right, output, steps, tiles, continues, lanes } =
        Arguments::received(builder);
    let dtype = nest.body.dtype(tiling.left);
    let (lane, memory) = arithmetic::stored(dtype);
    let (kind, vector_bytes) =
        (Type { lane, lanes: shape.lanes }, i64::from(shape.lanes) * dtype.bytes() as i64);
    let count = match shape.last_vector {
        Lanes::All => None,
        Lanes::Fixed(count) => Some(builder.index(count)),
        Lanes::Given => Some(lanes),
    };
    let place = |address, vector| Place {
        address,
        memory,
        count: count.filter(|_| vector + 1 == shape.vectors),
    };
    let cells =
        || (0..shape.rows).flat_map(|row| (0..shape.vectors).map(move |vector| (row, vector)));
    let zero = builder.index(0);
    builder.for_loop((zero, tiles, 1), &[right.start, output.start], |builder, _, starts| {
        let outputs = row_pointers(builder, starts[1], output.across, shape.rows);
        for row in 0..shape.rows {
            // From the end, because a line that the row shares with the tile before is in cache.
            for offset in (0..shape.vectors * vector_bytes).rev().step_by(ALIGNMENT) {
                builder.effect(Op::Prefetch(row_address(&outputs, output.across, row, offset)));
            }
        }
        let mut state: Values = cells().map(|_| neutral(builder, nest, shape.lanes)[0]).collect();
        let accumulators = state.len();
        let firsts =
            [row_pointers(builder, left.start, left.across, shape.rows), starts[..1].into()];
        state.extend(
            firsts.iter().zip(shape.is_indexed).filter(|x| !x.1).flat_map(|x| x.0.iter().copied()),
        );
        let state = builder.for_loop((zero, steps, 1), &state, |builder, step, state| {
            let (sums, mut moving) =
                (&state[..accumulators], state[accumulators..].iter().copied());
            let [rows, column] = [0, 1].map(|side| -> Values {
                if !shape.is_indexed[side] {
                    return moving.by_ref().take(firsts[side].len()).collect();
                }
                let offset = builder.load(
                    Type::INDEX,
                    Address { base: [left, right][side].along, index: Some((step, 8)), offset: 0 },
                );
                firsts[side].iter().map(|&first| builder.add(first, offset)).collect()
            });
            let (rows, column) = (&rows[..], column[0]);
            let load = |vector| {
                builder
                    .load(kind, place(Address::new(column, (vector * vector_bytes) as i32), vector))
            };
            let columns: Values = (0..shape.vectors).map(load).collect();
            let mut next = Values::new();
            for (row, sums) in (0..).zip(sums.chunks(columns.len())) {
                let address = row_address(rows, left.across, row, 0);
                let scalar =
                    builder.load(Type::scalar(lane), Place { address, memory, count: None });
                let spread = builder.splat(scalar, shape.lanes);
                for (&column, sum) in columns.iter().zip(sums) {
                    let mut values = vec![None; nest.body.0.len()];
                    (values[tiling.left.0], values[tiling.right.0]) = (Some(spread), Some(column));
                    next.extend(advance(builder, nest, &[*sum], &mut |builder, x| {
                        combine(builder, &nest.body, &mut values, x)
                    }));
                }
            }
            for (side, (pointers, matrix)) in
                [(rows, left), (&[column], right)].into_iter().enumerate()
            {
                let moving = pointers.iter().filter(|_| !shape.is_indexed[side]);
                next.extend(moving.map(|&pointer| builder.add(pointer, matrix.along)));
            }
            next
        });
        let write = |builder: &mut Builder, continues: bool| {
            let outputs = row_pointers(builder, starts[1], output.across, shape.rows);
            for ((row, vector), &sum) in cells().zip(&state) {
                let place =
                    place(row_address(&outputs, output.across, row, vector * vector_bytes), vector);
                let earlier = continues.then(|| builder.load(kind, place));
                let sum =
                    earlier.map_or(sum, |earlier| merge(builder, nest, &[sum], &[earlier])[0]);
                builder.store(place, sum);
            }
            Values::new()
        };
        let continues = builder.compare(Predicate::NotEqual, continues, zero);
        builder.branch(
            continues,
            false,
            |builder| write(builder, true),
            |builder| write(builder, false),
        );
        let next = [
            builder.add(starts[0], right.across),
            builder.binary_with(Binary::Add, starts[1], shape.vectors * vector_bytes),
        ];
        next[..].into()
    });
}
