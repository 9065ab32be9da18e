//! A stage with one iterator in the vector lanes: how its accesses lie in those, and its loops.

use super::scope::{Scope, round_down};
use crate::nest::{Access, Body, Expression, Nest, Operator, Term, loaded_terms};
use raddle_base::Size;
use raddle_graph::Axes;
use raddle_kernel::arithmetic::{lane, lanes_bytes};
use raddle_kernel::{Binary, Builder, Predicate, Value, Values};
use smallvec::SmallVec;

#[derive(Clone)]
pub struct Kernel<'a> {
    pub scope: &'a Scope<'a>,
    pub nest: &'a Nest,
    /// The iterators that each term varies with.
    pub dependencies: Vec<Axes>,
    /// The iterator whose consecutive points fill a vector.
    pub vector: Option<usize>,
    pub lanes: u8,
    /// The terms that have been computed for all the points at hand.
    pub given: Vec<Option<Value>>,
}

/// The point in the first lane.
#[derive(Clone, Default)]
pub struct Point {
    /// For each iterator, a value and a constant to add to it.
    pub positions: SmallVec<(Option<Value>, i64), 8>,
    /// How many lanes are in use, if not all.
    pub count: Option<Value>,
}

impl Point {
    pub fn at(&self, iterator: usize, position: Value) -> Point {
        let mut point = self.clone();
        point.positions[iterator] = (Some(position), 0);
        point
    }

    pub fn moved(&self, iterator: usize, by: i64) -> Point {
        let mut point = self.clone();
        point.positions[iterator].1 += by;
        point
    }
}

/// A range of one iterator.
#[derive(Clone)]
pub struct Span {
    pub iterator: usize,
    pub start: Size,
    pub extent: Size,
}

/// Emits the body of a loop at some points, from the carried values to the next ones.
pub type Step<'s, At> = &'s mut dyn FnMut(&mut Builder, &At, &[Value]) -> Values;

fn widest_lane(body: &Body, is_vector: impl Fn(usize) -> bool) -> usize {
    let width = |(expression, dtype): &(Expression, _)| match expression {
        Expression::Apply(op, operands) => lanes_bytes(*op, &body.dtypes(operands)),
        _ => lane(*dtype).bytes(),
    };
    (0..body.0.len())
        .filter(|&term| is_vector(term))
        .map(|term| width(&body.0[term]))
        .max()
        .unwrap_or(4)
}

impl<'a> Kernel<'a> {
    pub fn new(scope: &'a Scope<'a>, nest: &'a Nest, vector: Option<usize>) -> Kernel<'a> {
        let dependencies = nest.body.dependencies();
        let lanes = vector.map_or(1, |vector| {
            let outputs = nest.outputs().map(|output| lane(nest.body.dtype(output.value)).bytes());
            let operators = nest.reductions.iter().map(|reduction| match &reduction.operator {
                Operator::Custom { body, .. } => widest_lane(body, |_| true),
                _ => 4,
            });
            let body = widest_lane(&nest.body, |term| dependencies[term].contains(vector));
            scope.target().vector_bytes / outputs.chain(operators).fold(body, usize::max)
        });
        Kernel {
            scope,
            nest,
            dependencies,
            vector,
            lanes: lanes as u8,
            given: vec![None; nest.body.0.len()],
        }
    }

    pub fn greatest(&self, iterator: usize) -> i64 {
        self.nest.extents[iterator].greatest(self.scope).max(0)
    }

    pub fn is_vector(&self, term: Term) -> bool {
        self.vector.is_some_and(|vector| self.dependencies[term.0].contains(vector))
    }

    /// Whether `access` has a loaded index that differs from lane to lane.
    pub fn is_gathered(&self, access: &Access) -> bool {
        loaded_terms(&access.index).any(|term| self.is_vector(term))
    }

    /// The distance in elements from lane to lane, if it is fixed and known.
    pub fn stride(&self, access: &Access) -> Option<i64> {
        let stride =
            self.vector.map_or(Some(0), |vector| access.index[0].coefficient(vector).known());
        stride.filter(|_| !self.is_gathered(access))
    }

    /// The stride of `load`, if its lanes are best picked from whole vectors. Beyond 2 that takes the
    /// general shuffles that come with masks.
    pub fn short_stride(&self, load: &Access) -> Option<i64> {
        let is_cheap = self.scope.target().has_masks && !self.is_written(load);
        let longest = if is_cheap { i64::from(self.lanes / 2) } else { 2 };
        self.stride(load).filter(|stride| (2..=longest).contains(stride))
    }

    /// The positions of the few stores that fill each other's gaps, in order of address, if `target` is of one.
    pub fn interleaved_with(&self, target: &Access) -> Option<SmallVec<usize, 4>> {
        let stride = self.stride(target).filter(|stride| (2..=4).contains(stride))?;
        let at = |shift: i64| {
            let mut other = target.clone();
            other.index[0].offset = &other.index[0].offset + shift;
            self.nest.stores.iter().position(|store| store.target == other)
        };
        let run =
            (1 - stride..stride).filter_map(|shift| Some((shift, at(shift)?))).collect::<Vec<_>>();
        let is_whole = run.len() as i64 == stride && run[run.len() - 1].0 - run[0].0 == stride - 1;
        let is_alone =
            self.nest.stores.iter().filter(|x| x.target.array == target.array).count() == run.len();
        (is_whole && is_alone).then(|| run.into_iter().map(|part| part.1).collect())
    }

    /// Whether some output shares a buffer with `access`.
    pub fn is_written(&self, access: &Access) -> bool {
        let buffer = |access: &Access| self.scope.pointer(access.array).1.buffer;
        self.nest.outputs().any(|output| buffer(&output.target) == buffer(access))
    }

    /// Whether `iterator` can be covered by whole vectors alone. The last may overlap the one before
    /// if doing a point twice does no harm.
    pub fn has_whole_vectors(&self, iterator: usize) -> bool {
        let (extent, lanes) = (&self.nest.extents[iterator], i64::from(self.lanes));
        self.scope.remainders(extent, lanes)[..] == [0]
            || extent.least(self.scope) >= lanes
                && !self.nest.loads().any(|load| self.is_written(load))
    }

    /// An iterator along which loads that are scattered across the lanes are contiguous, so that a
    /// square of them can be loaded as rows and transposed.
    pub fn transposed(&self) -> Option<usize> {
        let vector = self
            .vector
            .filter(|_| self.nest.reductions.is_empty() && self.nest.serial.is_empty())?;
        let is_useful = |&iterator: &usize| {
            self.nest.loads().any(|load| self.transposes(load, iterator))
                && self.has_whole_vectors(iterator)
        };
        (0..self.nest.extents.len()).find(is_useful).filter(|_| self.has_whole_vectors(vector))
    }

    pub fn transposes(&self, load: &Access, along: usize) -> bool {
        !matches!(self.stride(load), Some(-1..=1))
            && load.index[0].coefficient(along) == 1
            && loaded_terms(&load.index).next().is_none()
    }

    /// The instructions of the arithmetic on one vector.
    pub fn arithmetic(&self) -> u32 {
        let terms = (0..self.nest.body.0.len()).map(Term);
        terms
            .filter(|&term| self.vector.is_none() || self.is_vector(term))
            .map(|x| self.nest.body.cost(x))
            .sum()
    }

    /// How many vectors to compute at once, so that a long chain of arithmetic has others to overlap with.
    pub fn chains(&self) -> i64 {
        let vectors = self.vector.map_or(0, |vector| self.greatest(vector) / i64::from(self.lanes));
        let is_free = self.nest.serial.is_empty() && !self.nest.has_checks();
        let pays = self.scope.is_hot && vectors >= 4 && (12..=160).contains(&self.arithmetic());
        if is_free && pays { 2 } else { 1 }
    }

    /// Runs `body` for each of `count` vectors, interleaved if they are [`Kernel::chains`].
    pub fn for_each_vector(
        &self,
        builder: &mut Builder,
        count: usize,
        mut body: impl FnMut(&mut Builder, usize),
    ) {
        match self.chains() > 1 {
            true => builder.interleaved(count, body),
            false => (0..count).for_each(|vector| body(builder, vector)),
        }
    }

    pub fn origin(&self) -> Point {
        Point { positions: smallvec::from_elem((None, 0), self.nest.extents.len()), count: None }
    }

    pub fn whole(&self, iterator: usize) -> Span {
        Span { iterator, start: Size::ZERO, extent: self.nest.extents[iterator].clone() }
    }

    /// Runs `step` at each point of `spans`, the first of which is the outermost loop.
    pub fn loops(
        &self,
        builder: &mut Builder,
        spans: &[Span],
        point: &Point,
        carried: &[Value],
        step: Step<Point>,
    ) -> Values {
        let Some((span, inner)) = spans.split_first() else { return step(builder, point, carried) };
        let (start, end) = (
            self.scope.value(builder, &span.start),
            self.scope.value(builder, &(&span.start + &span.extent)),
        );
        builder.for_loop((start, end, 1), carried, |builder, position, carried| {
            self.loops(builder, inner, &point.at(span.iterator, position), carried, step)
        })
    }

    /// Runs `step` along a span of the vector iterator: on `width` vectors at a time while they last,
    /// then on the whole vectors that are left, then on the lanes that are left.
    pub fn sweep(
        &self,
        builder: &mut Builder,
        span: &Span,
        width: i64,
        point: &Point,
        carried: &[Value],
        step: Step<[Point]>,
    ) -> Values {
        let (scope, lanes) = (self.scope, i64::from(self.lanes));
        let vectors = |position: Value, count: i64| -> SmallVec<Point, 1> {
            (0..count)
                .map(|vector| {
                    point.at(span.iterator, position).moved(span.iterator, vector * lanes)
                })
                .collect()
        };
        let (start, extent) =
            (scope.value(builder, &span.start), scope.value(builder, &span.extent));
        let [wide_end, whole_end, end] = [width * lanes, lanes, 1].map(|unit| {
            let covered = round_down(builder, extent, unit);
            builder.add(start, covered)
        });
        let mut carried: Values = carried.into();
        if span.extent.greatest(scope) >= width * lanes {
            carried = builder.for_loop(
                (start, wide_end, (width * lanes) as i32),
                &carried,
                |builder, position, carried| step(builder, &vectors(position, width), carried),
            );
        }
        let left = scope.remainders(&span.extent, width * lanes);
        match left[..] {
            [left] if left >= lanes => {
                carried = step(builder, &vectors(wide_end, left / lanes), &carried)
            }
            [.., most] if most >= lanes => {
                carried = builder.for_loop(
                    (wide_end, whole_end, lanes as i32),
                    &carried,
                    |builder, position, carried| step(builder, &vectors(position, 1), carried),
                );
            }
            _ => {}
        }
        let left = scope.remainders(&span.extent, lanes);
        let count = match left[..] {
            [] | [0] => return carried,
            [count] | [0, count] => builder.index(count),
            _ => builder.binary(Binary::Subtract, end, whole_end),
        };
        let last = [Point { count: Some(count), ..point.at(span.iterator, whole_end) }];
        if left[0] != 0 {
            return step(builder, &last, &carried);
        }
        let has_tail = builder.compare(Predicate::Less, whole_end, end);
        builder.when(has_tail, &carried, |builder| step(builder, &last, &carried))
    }
}
