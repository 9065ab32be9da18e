//! The derivative rules of products and scans. They never divide, so they hold at zeros, to any order.

use crate::builder::{Builder, offset_index};
use raddle_base::{Affine, BinaryOp, Combiner, Comparison, DType, Lmad, Shape, Size};
use raddle_graph::{Axes, Loop, Op, Value};
use std::convert::Infallible;

/// An axis, and whether it is walked from its end.
type Direction = (usize, bool);

impl Builder<'_> {
    /// `x` moved `steps` cells onward, with `fill` in the cells left behind.
    fn shift(&mut self, x: Value, (axis, reverse): Direction, steps: i64, fill: f64) -> Value {
        let mut shape = self.kind(x).shape;
        let rank = shape.len();
        let length = shape[axis].clone();
        // Lengthening first keeps every extent a plain sum, whatever the length is at run time.
        let steps = match length.least(self.graph) >= steps || length.known().is_some() {
            true => Size::from(steps),
            // The filler must follow the length, not its bound.
            false => {
                let both = [self.number(steps), self.number(&length)];
                let lesser = self.binary(BinaryOp::Minimum, both[0], both[1]);
                self.size(lesser, 0, steps)
            }
        };
        shape[axis] = steps.clone();
        let filler = raddle_graph::Type { dtype: self.kind(x).dtype, shape: shape.clone() };
        let filler = self.graph.fill(&filler, fill, self.source);
        let parts = if reverse { [x, filler] } else { [filler, x] };
        let longer = self.apply(Op::Concatenate { axis }, &parts);
        shape[axis] = length;
        self.view(longer, offset_index(rank, axis, steps * i64::from(reverse)), &shape)
    }

    /// 1, 2, 4, ... while below the greatest extent of `x` along `axis`.
    fn doublings(&self, x: Value, axis: usize) -> impl Iterator<Item = i64> + use<> {
        let length = self.kind(x).shape[axis].greatest(self.graph);
        (0..).map(|power| 1 << power).take_while(move |&steps| steps < length)
    }

    /// For each cell, the product of the other cells that a product over `axes` takes with it.
    pub fn product_of_others(&mut self, x: Value, axes: Axes) -> Value {
        let shape = self.kind(x).shape;
        let (mut partial, mut others) = (x, self.like(x, 1.0));
        for axis in axes.iter() {
            for reverse in [false, true] {
                let shifted = self.shift(partial, (axis, reverse), 1, 1.0);
                let side = self
                    .apply(Op::Scan { axis, combiner: Combiner::Multiply, reverse }, &[shifted]);
                others = self.multiply(others, side);
            }
            let along = Axes::single(axis);
            let whole =
                self.apply(Op::Reduce { axes: along, combiner: Combiner::Multiply }, &[partial]);
            partial = self.spread(whole, along, &shape);
        }
        others
    }

    /// The factors in `y' = carried * before' + fresh * x'`, each step of a running product, minimum or maximum.
    fn scan_factors(
        &mut self,
        direction: Direction,
        combiner: Combiner,
        [x, y]: [Value; 2],
    ) -> [Value; 2] {
        let dtype = self.kind(x).dtype;
        let before = self.shift(y, direction, 1, combiner.neutral(dtype).to_float());
        match combiner {
            Combiner::Multiply => [x, before],
            _ => {
                // A NaN beats every number.
                let wins = [before, x].map(|value| {
                    let both =
                        [self.equal(value, y), self.compare(Comparison::NotEqual, value, value)];
                    let wins = self.binary(BinaryOp::Or, both[0], both[1]);
                    self.cast(wins, dtype)
                });
                let count = self.add(wins[0], wins[1]);
                wins.map(|wins| self.divide(wins, count))
            }
        }
    }

    /// The tangent of such a scan, whose operand and result are `ends`.
    pub fn scan_tangent(
        &mut self,
        direction: Direction,
        combiner: Combiner,
        ends: [Value; 2],
        tangent: Value,
    ) -> Value {
        let [carried, fresh] = self.scan_factors(direction, combiner, ends);
        // Nothing comes before the first cell, where an infinite factor must not meet that zero.
        let later = self.shift(carried, (direction.0, !direction.1), 1, 0.0);
        let (carried, terms) =
            (self.shift(later, direction, 1, 0.0), self.multiply(tangent, fresh));
        self.recurrence(direction, carried, terms)
    }

    /// The transpose of [`Builder::scan_tangent`].
    pub fn scan_cotangent(
        &mut self,
        (axis, reverse): Direction,
        combiner: Combiner,
        ends: [Value; 2],
        cotangent: Value,
    ) -> Value {
        let [carried, fresh] = self.scan_factors((axis, reverse), combiner, ends);
        let later = self.shift(carried, (axis, !reverse), 1, 0.0);
        let totals = self.recurrence((axis, !reverse), later, cotangent);
        self.multiply(totals, fresh)
    }

    /// Each cell is the one before it times its factor, plus its term. They are taken in turn, since a product of
    /// several factors may overflow where no cell does, and in `f64`, since such a long sum rounds badly.
    fn recurrence(&mut self, (axis, reverse): Direction, factors: Value, terms: Value) -> Value {
        let (mut kind, source) = (self.kind(terms), self.source);
        let (shape, length) = (kind.shape.clone(), kind.shape.remove(axis));
        let dtype = std::mem::replace(&mut kind.dtype, DType::F64);
        let start = self.graph.fill(&kind, 0.0, source);
        let Ok(body) = self.graph.loop_body((&length, &[start]), source, |graph, at, before| {
            let (mut builder, mut index) =
                (Builder { graph, source }, Affine::identity(kind.rank()));
            index.insert(axis, Affine::constant(at));
            let [factor, term] = [factors, terms].map(|x| {
                let cells = builder.view(x, index.clone(), &kind.shape);
                builder.cast(cells, kind.dtype)
            });
            let brought = builder.multiply(before[0], factor);
            let next = builder.add(brought, term);
            Ok::<_, Infallible>(vec![next, builder.cast(next, dtype)])
        });
        let repeat = Loop { reverse, ..Loop::new(body, length) };
        let (stack, mut index) =
            (self.graph.add_loop(repeat, &[start], source)[1], Affine::identity(shape.len()));
        index[..=axis].rotate_right(1);
        self.view(stack, index, &shape)
    }

    /// The tangent of a scatter that multiplies.
    pub fn scatter_product_tangent(
        &mut self,
        operands: &[Value],
        tangents: &[Option<Value>],
    ) -> Option<Value> {
        let (base, values, indices) = (operands[0], operands[1], &operands[2..]);
        let through_base = tangents[0].map(|tangent| {
            let ones = self.like(base, 1.0);
            let factors = self.scatter(Some(Combiner::Multiply), ones, values, indices);
            self.multiply(tangent, factors)
        });
        let through_values = tangents[1].map(|tangent| {
            let others = self.product_of_namesakes(base, values, indices);
            let (zeros, terms) = (self.like(base, 0.0), self.multiply(tangent, others));
            let sums = self.scatter(Some(Combiner::Add), zeros, terms, indices);
            self.multiply(sums, base)
        });
        self.sum([through_base, through_values])
    }

    /// For each of `values`, the product of the others that `indices` send to the same cell.
    fn product_of_namesakes(&mut self, base: Value, values: Value, indices: &[Value]) -> Value {
        let (base_shape, batch) = (self.kind(base).shape, self.kind(indices[0]));
        let (indexed, rest) = base_shape.split_at(indices.len());
        let strides = Lmad::dense(indexed).strides;
        let terms: Vec<_> = (indices.iter().zip(strides))
            .map(|(&index, stride)| {
                let stride =
                    Op::Iota { value: Affine::constant(stride), shape: batch.shape.clone() };
                let stride = self.apply(stride, &[]);
                Some(self.multiply(index, stride))
            })
            .collect();
        let cell = self.sum(terms).expect("a scatter has an index");
        let shape: Shape = std::iter::once(batch.count()).chain(rest.iter().cloned()).collect();
        let cell = self.apply(Op::Reshape(shape[..1].into()), &[cell]);
        let rows = self.apply(Op::Reshape(shape.clone()), &[values]);

        // Sorted by cell, namesakes are neighbours, and the others are those before and those after.
        let order = self.apply(Op::ArgSort, &[cell]);
        let (cell, rows) = (self.gather(cell, &[order]), self.gather(rows, &[order]));
        let cell = self.view(cell, Affine::identity(1), &shape);
        let ones = self.like(rows, 1.0);
        let sides = [(0, false), (0, true)].map(|direction| {
            let namesake = |this: &mut Self, x, steps| {
                let (other_cell, other) = (
                    this.shift(cell, direction, steps, -1.0),
                    this.shift(x, direction, steps, 1.0),
                );
                let same = this.equal(cell, other_cell);
                this.select(same, other, ones)
            };
            let mut side = namesake(self, rows, 1);
            for steps in self.doublings(rows, 0) {
                let further = namesake(self, side, steps);
                side = self.multiply(side, further);
            }
            side
        });
        let others = self.multiply(sides[0], sides[1]);
        let unsorted = self.scatter(None, ones, others, &[order]);
        self.apply(Op::Reshape(self.kind(values).shape), &[unsorted])
    }
}
