//! The forward rules of products and scans. They never divide, so they hold at zeros, to any order.

use crate::builder::{Builder, offset_index};
use raddle_base::{Affine, BinaryOp, Combiner, Lmad, Shape, Size};
use raddle_graph::{Axes, Op, Value};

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

    /// The tangent of a running product, minimum or maximum `y` of `x`.
    pub fn scan_tangent(
        &mut self,
        direction: Direction,
        combiner: Combiner,
        x: Value,
        y: Value,
        tangent: Value,
    ) -> Value {
        let dtype = self.kind(x).dtype;
        let before = self.shift(y, direction, 1, combiner.neutral(dtype).to_float());
        // Each step is `y' = carried * before' + fresh * x'`.
        let (mut carried, fresh) = match combiner {
            Combiner::Multiply => (x, before),
            _ => {
                let wins = [before, x].map(|value| {
                    let wins = self.equal(value, y);
                    self.cast(wins, dtype)
                });
                let count = self.add(wins[0], wins[1]);
                (self.divide(wins[0], count), self.divide(wins[1], count))
            }
        };
        let (mut tangent, ones) = (self.multiply(tangent, fresh), self.like(x, 1.0));
        for steps in self.doublings(x, direction.0) {
            let earlier = self.shift(tangent, direction, steps, 0.0);
            // Where nothing lies that far back, an infinite factor must not meet the filler.
            let (reaches, zeros) = (self.shift(ones, direction, steps, 0.0), self.like(x, 0.0));
            let is_beyond = self.equal(reaches, zeros);
            let factor = self.select(is_beyond, zeros, carried);
            let brought = self.multiply(earlier, factor);
            tangent = self.add(tangent, brought);
            let earlier = self.shift(carried, direction, steps, 0.0);
            carried = self.multiply(carried, earlier);
        }
        tangent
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
