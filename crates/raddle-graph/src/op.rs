//! The primitives. They do not broadcast or promote: the API does that with views and casts.

use crate::{Call, External, Loop, Region, Type};
use raddle_base::{Affine, Bounds, CheckMessage, Combiner, Scalar, ScalarOp, Shape, Size};
use smallvec::SmallVec;
use std::sync::Arc;

/// A set of axes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Axes(u64);

impl Axes {
    /// The set of one axis.
    pub fn single(axis: usize) -> Axes {
        Axes(1 << axis)
    }

    /// The same axes of an array with one more in front.
    #[must_use]
    pub fn shifted(self) -> Axes {
        Axes(self.0 << 1)
    }

    /// The axes that are in either set.
    #[must_use]
    pub fn union(self, other: Axes) -> Axes {
        Axes(self.0 | other.0)
    }

    /// Whether `axis` is in the set.
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// Whether the set has no axis.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The axes in ascending order.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..64 - self.0.leading_zeros() as usize).filter(move |&axis| self.contains(axis))
    }

    /// The axes below `rank` that are not in the set, in ascending order.
    pub fn others(self, rank: usize) -> impl Iterator<Item = usize> {
        (0..rank).filter(move |&axis| !self.contains(axis))
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Axes {
        Axes(axes.into_iter().fold(0, |bits, axis| bits | 1 << axis))
    }
}

impl std::fmt::Debug for Axes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.iter()).finish()
    }
}

/// A label for each axis of a contraction's operands and result. A label occurs at most once in
/// each list and in at least two lists. Those that the result lacks are summed over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Contraction {
    pub left: SmallVec<u8, 8>,
    pub right: SmallVec<u8, 8>,
    pub result: SmallVec<u8, 8>,
}

impl Contraction {
    /// The same with one more label, in front of those of `left`, `right` and `result` that have `true`.
    #[must_use]
    pub fn with_leading_axis(mut self, lists: [bool; 3]) -> Contraction {
        let is_free = |label: &u8| !self.left.contains(label) && !self.right.contains(label);
        let label = (0..).find(is_free).expect("labels are few");
        let all = [&mut self.left, &mut self.right, &mut self.result];
        all.into_iter().zip(lists).filter(|x| x.1).for_each(|x| x.0.insert(0, label));
        self
    }
}

/// A primitive. Sums and products of 16-bit floats accumulate in `f32` and round once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// An input of the graph or of a region.
    Parameter(Type),
    /// One value in every cell.
    Fill {
        value: Scalar,
        shape: Shape,
    },
    /// An `i64` in every cell that is affine in the cell's index. With no axes it is a size's value.
    Iota {
        value: Affine,
        shape: Shape,
    },
    /// Cell by cell, on operands of one shape.
    Scalar(ScalarOp),
    /// `result[i] = operand[index(i)]`, which must be in range.
    View {
        index: Vec<Affine>,
        shape: Shape,
    },
    /// The same cells in the same row-major order.
    Reshape(Shape),
    /// The first cells of a vector that has at least as many, in row-major order. An argument with
    /// dynamic extents comes in this way.
    Unpack(Shape),
    Concatenate {
        axis: usize,
    },
    /// Takes a base and values: `base[index(i)] = values[i]`, where `index` is one-to-one, or `+=`,
    /// where it need not be.
    Update {
        index: Vec<Affine>,
        add: bool,
    },
    /// Takes an array and `k` `i64` index arrays of one shape, which must be in range:
    /// `result[b, r] = array[first[b], ..., last[b], r]`.
    Gather,
    /// Takes a base, values, and indices as `Gather` does: sets or combines `base[indices[b], r]`
    /// with `values[b, r]`, in row-major order of `b`.
    Scatter(Option<Combiner>),
    Reduce {
        axes: Axes,
        combiner: Combiner,
    },
    /// Reduces `n` arrays of one shape together. `operator` is associative and commutative; it takes
    /// `n` scalars and `n` more, and starts from `neutral`. It gives `n`, and then the same `n` by a
    /// shorter way that holds if the second scalars come from later cells. Only `Result` may use this node.
    Fold {
        axes: Axes,
        neutral: Vec<Scalar>,
        operator: Box<Region>,
    },
    /// Calls a Rust routine. Only `Result` may use this node.
    External(Box<External>),
    /// Runs a region trip after trip. The operands are the first carries.
    Loop(Box<Loop>),
    /// Runs the region at the position that its operand gives, a bool or an `i32`, or else the last.
    Branch(Vec<Region>),
    /// Runs a region on its operands, and is differentiated in a way of its own.
    Call(Box<Call>),
    /// One result of a node that has several.
    Result {
        position: usize,
        kind: Type,
    },
    /// Inclusive prefixes along `axis`, or suffixes if `reverse`.
    Scan {
        axis: usize,
        combiner: Combiner,
        reverse: bool,
    },
    /// A sum of products of two arrays.
    Contract(Contraction),
    /// The `i64` positions that stably sort the last axis in ascending order, with NaN last.
    ArgSort,
    /// The last axis in ascending order, with -0 before +0, and NaN last without its sign.
    Sort,
    /// Makes an `i64` scalar, which must be within the bounds, usable in sizes: the atom's id is
    /// this node's.
    Atom {
        lower: Size,
        upper: Size,
    },
    /// Takes a bool array and two `i64` arrays of its shape, and gives the first of those. Where
    /// the bool is false it gives 0, and the call fails with the two values. Need not run if unused.
    Check(Arc<CheckMessage>),
    /// As `Check`, on scalars, but it always runs, and before every later node, which may rely
    /// on it.
    Require(Arc<CheckMessage>),
    /// Its operand, under a name of its own that a transform can differentiate with respect to.
    Mark,
    /// Its operand, with no derivative.
    StopGradient,
    /// Its operand, stored rather than fused away.
    Materialize,
}

impl Op {
    /// The sizes that the operation itself holds.
    pub fn for_each_size(&self, mut visit: impl FnMut(&Size)) {
        match self {
            Op::Parameter(Type { shape, .. })
            | Op::Fill { shape, .. }
            | Op::Reshape(shape)
            | Op::Unpack(shape) => {
                shape.iter().for_each(visit);
            }
            Op::Result { kind, .. } => kind.shape.iter().for_each(visit),
            Op::External(call) => call.results.iter().flat_map(|kind| &kind.shape).for_each(visit),
            Op::Loop(repeat) => visit(&repeat.trips),
            Op::Iota { value, shape } => value.sizes().chain(shape).for_each(visit),
            Op::View { index, shape } => {
                index.iter().flat_map(Affine::sizes).chain(shape).for_each(visit);
            }
            Op::Update { index, .. } => index.iter().flat_map(Affine::sizes).for_each(visit),
            Op::Atom { lower, upper } => [lower, upper].into_iter().for_each(&mut visit),
            _ => {}
        }
    }

    /// Rewrites the sizes that the operation itself holds.
    pub fn map_sizes(&mut self, mut rewrite: impl FnMut(&Size) -> Size) {
        let (sizes, expressions): (&mut [Size], &mut [Affine]) = match self {
            Op::Parameter(Type { shape, .. })
            | Op::Fill { shape, .. }
            | Op::Reshape(shape)
            | Op::Unpack(shape) => (shape, &mut []),
            Op::Result { kind, .. } => (&mut kind.shape, &mut []),
            Op::Loop(repeat) => (std::slice::from_mut(&mut repeat.trips), &mut []),
            Op::External(call) => {
                return call
                    .results
                    .iter_mut()
                    .flat_map(|kind| &mut kind.shape)
                    .for_each(|x| *x = rewrite(x));
            }
            Op::Iota { value, shape } => (shape, std::slice::from_mut(value)),
            Op::View { index, shape } => (shape, index),
            Op::Update { index, .. } => (&mut [], index),
            Op::Atom { lower, upper } => {
                *lower = rewrite(lower);
                (std::slice::from_mut(upper), &mut [])
            }
            _ => return,
        };
        sizes.iter_mut().for_each(|size| *size = rewrite(size));
        expressions.iter_mut().for_each(|affine| *affine = affine.map_sizes(&mut rewrite));
    }

    /// Whether the node has several results, which only `Result` nodes can take.
    pub fn has_several_results(&self) -> bool {
        matches!(self, Op::Fold { .. } | Op::External(_)) || self.is_control()
    }

    /// Whether it is a loop, a branch or a call.
    pub fn is_control(&self) -> bool {
        matches!(self, Op::Loop(_) | Op::Branch(_) | Op::Call(_))
    }

    /// Whether it is a routine that the user sees run, and so runs exactly as often as it was written.
    pub fn prints(&self) -> bool {
        matches!(self, Op::External(call) if call.prints)
    }

    /// Whether a cell of it costs nothing but an address.
    pub fn is_free(&self) -> bool {
        matches!(self, Op::View { .. } | Op::Fill { .. } | Op::Iota { .. })
    }

    /// The regions that the operation owns.
    pub fn regions(&self) -> &[Region] {
        match self {
            Op::Fold { operator, .. } => std::slice::from_ref(operator),
            Op::Loop(repeat) => std::slice::from_ref(&repeat.body),
            Op::Branch(arms) => arms,
            Op::Call(call) => std::slice::from_ref(&call.body),
            _ => &[],
        }
    }

    /// The regions that the operation owns.
    pub fn regions_mut(&mut self) -> &mut [Region] {
        match self {
            Op::Fold { operator, .. } => std::slice::from_mut(operator),
            Op::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
            Op::Branch(arms) => arms,
            Op::Call(call) => std::slice::from_mut(&mut call.body),
            _ => &mut [],
        }
    }
}

/// Whether `index` provably sends different points of `shape` to different cells.
pub fn is_one_to_one(index: &[Affine], shape: &[Size], bounds: &impl Bounds) -> bool {
    // An expression fixes its variables if, like digits, each steps further than all the smaller
    // ones can reach.
    let fixes_its_variables = |expression: &&Affine| {
        let steps =
            expression.terms().iter().map(|(axis, step)| Some((step.known()?.abs(), *axis)));
        let Some(mut steps) = steps.collect::<Option<Vec<_>>>() else { return false };
        steps.sort_unstable();
        let mut reach = 0i64;
        steps.into_iter().all(|(step, axis)| {
            let last = (shape[axis].greatest(bounds) - 1).max(0);
            let clear = last == 0 || step > reach;
            reach = reach.saturating_add(step.saturating_mul(last));
            clear
        })
    };
    let fixing: Vec<_> = index.iter().filter(fixes_its_variables).collect();
    (0..shape.len())
        .all(|axis| shape[axis].greatest(bounds) <= 1 || fixing.iter().any(|x| x.uses(axis)))
}
