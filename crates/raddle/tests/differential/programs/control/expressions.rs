//! Random counts, places and expressions.

use super::language::Arithmetic::{self, *};
use super::language::{COUNTERS, Count, Expression, Item, Length, Place, TABLE_CELLS};
use crate::programs::program::{Named, Op};
use fastrand::Rng;
use raddle::{Array, DType, select};

/// The least and the most that a count can be.
pub type Bounds = (i64, i64);

pub struct Generator {
    pub rng: Rng,
    pub dtype: DType,
    pub extents: [usize; 3],
    /// The shape of each array, as positions in `extents`.
    pub shapes: Vec<Vec<usize>>,
    /// The variables that hold the indices of the enclosing blocks.
    pub indices: Vec<(usize, Bounds)>,
    /// The most cells that an expression may have.
    pub most_cells: usize,
    /// Whether a count may read arrays or counters, and so change within a statement's block.
    pub reads_variables: bool,
}

pub fn cells(shape: &[Length]) -> usize {
    shape.iter().map(|length| length.1.max(1)).product()
}

pub fn without(shape: &[Length], axis: usize) -> Vec<Length> {
    [&shape[..axis], &shape[axis + 1..]].concat()
}

pub fn with(shape: &[Length], axis: usize, length: &Length) -> Vec<Length> {
    [&shape[..axis], std::slice::from_ref(length), &shape[axis..]].concat()
}

fn unary(name: &'static str, method: fn(&Array) -> Array, operand: Expression) -> Expression {
    Expression::Apply(Op::Unary(Named(name, method)), vec![operand])
}

impl Generator {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    pub fn array(&mut self) -> usize {
        self.rng.usize(..self.shapes.len())
    }

    pub fn whole(&self, extent: usize) -> Length {
        Length(Count::Extent(extent), self.extents[extent])
    }

    pub fn shape(&self, variable: usize) -> Vec<Length> {
        self.shapes[variable].iter().map(|&extent| self.whole(extent)).collect()
    }

    /// Any count, most often one that follows an index.
    pub fn count(&mut self, depth: usize) -> (Count, Bounds) {
        match self.rng.u8(..if depth == 0 { 8 } else { 14 }) {
            0..=4 if !self.indices.is_empty() => {
                let (variable, bounds) = self.pick(&self.indices.clone());
                (Count::Variable(variable), bounds)
            }
            0 | 1 | 5 if self.reads_variables => {
                (Count::Variable(self.rng.usize(COUNTERS)), (0, TABLE_CELLS - 1))
            }
            8 if self.reads_variables => (Count::Above(self.array()), (0, 1)),
            9 => {
                let position = self.count_within((0, TABLE_CELLS - 1), depth - 1).0;
                (Count::Load(Box::new(position)), (0, TABLE_CELLS - 1))
            }
            10 => {
                let (extent, (count, (least, most))) = (self.rng.usize(..3), self.count(0));
                let last = self.extents[extent] as i64 - 1;
                let from_end = Count::Extent(extent).with(Subtract, Count::Number(1));
                (from_end.with(Subtract, count), (last - most, last - least))
            }
            11.. => {
                let arithmetic: Arithmetic = self.pick(&[Add, Add, Subtract, Multiply, Minimum]);
                let ((first, x), (second, y)) = (self.count(depth - 1), self.count(0));
                let ends = [(x.0, y.0), (x.0, y.1), (x.1, y.0), (x.1, y.1)];
                let ends = ends.map(|(x, y)| arithmetic.apply(x, y));
                let bounds = (*ends.iter().min().unwrap(), *ends.iter().max().unwrap());
                (first.with(arithmetic, second), bounds)
            }
            _ => {
                let number = self.pick(&[0, 1, 1, 2, 3]);
                (Count::Number(number), (number, number))
            }
        }
    }

    /// A count within `bounds`, which include 0.
    pub fn count_within(&mut self, (least, most): Bounds, depth: usize) -> (Count, Bounds) {
        let tries: Vec<_> = (0..2).map(|_| self.count(depth)).collect();
        if let Some(fit) = tries.iter().find(|(_, own)| least <= own.0 && own.1 <= most) {
            return fit.clone();
        }
        let (count, own) = tries[0].clone();
        match own.0 >= 0 && self.one_in(3) {
            true => (count.with(Minimum, Count::Number(most)), (0, most)),
            false => (count.with(Remainder, Count::Number(most + 1)), (0, most)),
        }
    }

    /// A length up to one of the extents.
    pub fn length(&mut self, extent: usize) -> Length {
        let most = self.extents[extent];
        let (count, bounds) = self.count_within((0, most as i64), 1);
        match self.rng.u8(..5) {
            0 => self.whole(extent),
            1 | 2 => Length(count, bounds.1 as usize),
            _ => Length(Count::Extent(extent).with(Subtract, count), most - bounds.0 as usize),
        }
    }

    /// A position along an axis. Now and then it may be out of range.
    fn position(&mut self, extent: usize) -> Item {
        let extent = self.extents[extent] as i64;
        Item::At(match self.one_in(30) {
            true => self.count(1).0,
            false => self.count_within((-extent, extent - 1), 1).0,
        })
    }

    /// An item that selects `length` cells of an axis that has room for them.
    fn span(&mut self, extent: usize, length: &Length, may_scatter: bool) -> Item {
        let (room, count) = (self.extents[extent] - length.1, length.0.clone());
        let start = self.count_within((0, room as i64), 1).0;
        match self.rng.u8(..12) {
            0 if may_scatter && self.extents[extent] > 0 => {
                Item::Scattered(self.count(0).0, length.clone())
            }
            _ if count == Count::Extent(extent) => {
                Item::Slice(None, None, self.pick(&[1, 1, 1, -1]))
            }
            1 if room >= length.1 => {
                Item::Slice(None, Some(count.with(Multiply, Count::Number(2))), 2)
            }
            2 => Item::Slice(None, Some(Count::Number(-1).with(Subtract, count)), -1),
            3..=5 => Item::Slice(Some(Count::Extent(extent).with(Subtract, count)), None, 1),
            6 => Item::Window(start, length.clone()),
            7 | 8 => Item::Slice(Some(start.clone()), Some(start.with(Add, count)), 1),
            _ => Item::Slice(None, Some(count), 1),
        }
    }

    /// Some cells of `variable`, and their shape.
    pub fn place(&mut self, variable: usize) -> (Place, Vec<Length>) {
        let (mut items, mut shape) = (Vec::new(), Vec::new());
        for (axis, extent) in self.shapes[variable].clone().into_iter().enumerate() {
            if self.extents[extent] > 0 && self.one_in(3) {
                items.push(self.position(extent));
            } else {
                let length = if self.one_in(3) { self.whole(extent) } else { self.length(extent) };
                items.push(self.span(extent, &length, axis == 0));
                shape.push(length);
            }
        }
        (Place(variable, items), shape)
    }

    /// Cells of `variable` that broadcast to `shape`, and the number of its axes that they span.
    fn read(&mut self, variable: usize, shape: &[Length]) -> Option<(Expression, usize)> {
        let (mut items, mut axes) = (Vec::new(), Vec::new());
        for extent in self.shapes[variable].clone() {
            let has_room = |x: &usize| !axes.contains(x) && shape[*x].1 <= self.extents[extent];
            let mut free: Vec<_> = (0..shape.len()).filter(has_room).collect();
            if self.one_in(3) {
                free.reverse();
            }
            match free.first() {
                Some(&axis) if !self.one_in(8) => {
                    items.push(self.span(extent, &shape[axis], items.is_empty()));
                    axes.push(axis);
                }
                _ if self.extents[extent] == 0 => return None,
                _ => items.push(self.position(extent)),
            }
        }
        let mut read = Expression::Read(Place(variable, items));
        if !axes.is_sorted() {
            read = Expression::Apply(Op::Permute(vec![1, 0]), vec![read]);
        }
        for axis in (0..shape.len()).filter(|axis| !axes.is_empty() && !axes.contains(axis)) {
            read = Expression::Apply(Op::Broadcast(axis, 1), vec![read]);
        }
        Some((read, axes.len()))
    }

    fn leaf(&mut self, shape: &[Length], favourite: usize) -> Expression {
        let variables = [self.array(), if self.rng.bool() { favourite } else { self.array() }];
        let reads = variables.map(|variable| self.read(variable, shape));
        match (self.rng.u8(..16), shape.last(), reads.into_iter().flatten().max_by_key(|x| x.1)) {
            (0, Some(last), _) => Expression::Iota(last.clone()),
            (2.., _, Some((read, _))) => read,
            _ => Expression::Count(self.count_within((-3, 3), 1).0),
        }
    }

    /// An expression of just this shape.
    pub fn exact(&mut self, shape: &[Length], favourite: usize, depth: usize) -> Expression {
        Expression::Broadcast(Box::new(self.expression(shape, favourite, depth)), shape.to_vec())
    }

    /// Keeps a sum of `terms` terms near the size of one, for Note [Wrapping or smooth].
    pub fn damped(&self, sum: Expression, terms: usize) -> Expression {
        if !self.dtype.is_float() || terms <= 4 {
            return sum;
        }
        let factor = Expression::Apply(Op::Float(1.0 / terms as f64), Vec::new());
        Expression::Apply(Op::Binary(Named("multiply", |x, y| x * y)), vec![sum, factor])
    }

    /// An expression that broadcasts to `shape`, and often reads the variable `favourite`.
    pub fn expression(&mut self, shape: &[Length], favourite: usize, depth: usize) -> Expression {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(shape, favourite) };
        let (extent, axis) = (self.rng.usize(..3), self.rng.usize(..shape.len().max(1)));
        let inner = self.length(extent);
        let has_room = shape.len() < 3 && cells(shape) * inner.1 <= self.most_cells;
        let operand = |this: &mut Self| this.expression(shape, favourite, depth);
        match self.rng.u8(..20) {
            0..=6 => {
                type Method = fn(&Array, &Array) -> Array;
                let methods: [Named<Method>; 5] = [
                    Named("add", |x, y| x + y),
                    Named("add", |x, y| x + y),
                    Named("subtract", |x, y| x - y),
                    Named("multiply", |x, y| x * y),
                    Named("choose", |x, y| select(x.greater(0), x, y)),
                ];
                // A choice by cell has kinks that finite differences would meet.
                let method = self.pick(&methods[..5 - usize::from(self.dtype.is_float())]);
                Expression::Apply(Op::Binary(method), vec![operand(self), operand(self)])
            }
            7 | 8 if self.dtype.is_float() => unary("sin", Array::sin, operand(self)),
            7 | 8 => unary("scramble", |x| x * 5 + 1, operand(self)),
            9 | 10 => unary("materialize", Array::materialize, self.exact(shape, favourite, depth)),
            11 | 12 if has_room => {
                let axis = self.rng.usize(..=shape.len());
                let terms = self.exact(&with(shape, axis, &inner), favourite, depth);
                let sum =
                    Op::Reduce(Named("sum", |x, axes| x.sum(axes)), vec![axis as isize], false);
                self.damped(Expression::Apply(sum, vec![terms]), inner.1)
            }
            13 if has_room => {
                let split = shape.len().min(1);
                let shapes =
                    [with(&shape[..split], split, &inner), with(&shape[split..], 0, &inner)];
                let factors = shapes.map(|shape| self.exact(&shape, favourite, depth));
                self.damped(Expression::Apply(Op::Matmul, factors.to_vec()), inner.1)
            }
            14 | 15 if !shape.is_empty() => {
                let Length(whole, most) = shape[axis].clone();
                let (count, bounds) = self.count_within((0, most as i64), 0);
                let is_constant = matches!(whole, Count::Extent(_));
                let count = if is_constant { count } else { count.with(Minimum, whole.clone()) };
                let mut lengths = [
                    Length(count.clone(), bounds.1 as usize),
                    Length(whole.with(Subtract, count), most),
                ];
                self.rng.shuffle(&mut lengths);
                let parts = lengths
                    .map(|x| self.exact(&with(&without(shape, axis), axis, &x), favourite, depth));
                let joined = Expression::Apply(Op::Concatenate(axis as isize), parts.to_vec());
                Expression::Broadcast(Box::new(joined), shape.to_vec())
            }
            16 if !shape.is_empty() => {
                let sums = Op::Along(Named("cumsum", Array::cumsum), axis as isize);
                let sums = Expression::Apply(sums, vec![self.exact(shape, favourite, depth)]);
                self.damped(sums, shape[axis].1)
            }
            17 if shape.len() == 2 => Expression::Apply(
                Op::Regroup,
                vec![self.exact(&with(&shape[..1], 0, &shape[1]), favourite, depth)],
            ),
            _ => self.leaf(shape, favourite),
        }
    }
}
