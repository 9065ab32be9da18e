//! Reading and updating by NumPy's rules of indexing.
//!
//! An index comes down to a view, which takes care of positions, slices and new axes, and a gather
//! or scatter on the view's leading axes, which takes care of arrays.

use super::axes::resolve;
use super::bounds::{checked_indices, checked_position, checked_slice, checked_window};
use super::elementwise::binary;
use super::index::{Index, IntoIndex, Position};
use super::promote::convert;
use super::reduce::combiner_for;
use super::sets::true_positions;
use super::shapes::{arrange, broadcast, shape_of_all, user_shape, view};
use super::views::move_axes;
use super::{Checked, apply};
use crate::engine::record::{Problem, build};
use crate::engine::{sizes, trace};
use crate::{Array, select};
use raddle_base::{Affine, Combiner, Comparison, DType, ErrorKind, ScalarOp, Shape, Size};
use raddle_graph::Op;

/// The cells that an index selects.
struct Selection {
    /// The view, whose leading axes are those that `indices` select from.
    index: Vec<Affine>,
    shape: Shape,
    /// Positions of one shape, all in range.
    indices: Vec<Array>,
    /// Where the axes of `indices` go in the result.
    place: usize,
}

fn is_mask(array: &Array) -> bool {
    array.dtype() == DType::Bool
}

/// Whether an integer array is one position of a view. Outside a trace a computed one is gathered
/// instead, which neither reads it nor compiles anything for its value.
fn is_position(array: &Array) -> bool {
    array.ndim() == 0 && (trace::is_active() || array.as_literal().is_some())
}

/// How many axes of the array `item` takes, and how many of the view it gathers from.
fn axes_of(item: &Index) -> (usize, usize) {
    match item {
        Index::Array(mask) if is_mask(mask) => (mask.ndim(), mask.ndim().max(1)),
        Index::Array(array) => (1, usize::from(!is_position(array))),
        Index::At(_) | Index::Slice(_) | Index::Window(..) => (1, 0),
        Index::NewAxis | Index::Ellipsis => (0, 0),
    }
}

/// Requires `mask` to have the extents of the axes of `x` from `first` on. An extent of 0
/// selects nothing, and fits any axis.
fn require_mask_fits(mask: &Array, x: &Array, first: usize) -> Checked<()> {
    (first..).zip(mask.shape()).filter(|(_, extent)| **extent != 0).try_for_each(
        |(axis, extent)| {
            let template = || format!("the mask has {{0}} cells for axis {axis} of extent {{1}}");
            let extents = [extent, &x.shape()[axis]];
            sizes::require_sizes(Comparison::Equal, extents, ErrorKind::Index, template)
        },
    )
}

impl Selection {
    fn new(x: &Array, items: &[Index]) -> Checked<Selection> {
        let (taken, gathered) =
            items.iter().map(axes_of).fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
        let Some(skipped) = x.ndim().checked_sub(taken) else {
            let shape = x.shape();
            return Err(Problem::index(format!("{taken} indices are too many for {shape:?}")));
        };
        let ending = match items.iter().filter(|item| matches!(item, Index::Ellipsis)).count() {
            0 => Some(&Index::Ellipsis),
            1 => None,
            count => return Err(Problem::index(format!("an index has {count} ellipses"))),
        };
        let (mut index, mut shape) = (Vec::new(), smallvec::from_elem::<_, 4>(Size::ONE, gathered));
        // Each index array, with its axis if it has yet to be checked.
        let mut arrays: Vec<(Array, Option<usize>)> = Vec::new();
        // Each run of positions and arrays, by the number of result axes before it.
        let (mut runs, mut in_run) = (Vec::new(), false);
        for item in items.iter().chain(ending) {
            let (axis, picks) = (index.len(), matches!(item, Index::At(_) | Index::Array(_)));
            if picks && !in_run {
                runs.push(shape.len() - gathered);
            }
            in_run = picks;
            let extents = &x.shape()[axis..];
            let mut keep = |start: Size, step: i64, length: Size| {
                shape.push(length);
                Affine::constant(start).plus_term(shape.len() - 1, step)
            };
            let at =
                |position| checked_position(&position, axis, &extents[0]).map(Affine::constant);
            match item {
                Index::Array(mask) if is_mask(mask) => {
                    require_mask_fits(mask, x, axis)?;
                    for (variable, extent) in (arrays.len()..).zip(&extents[..mask.ndim()]) {
                        index.push(Affine::variable(variable));
                        shape[variable] = extent.clone();
                    }
                    arrays.extend(true_positions(mask)?.into_iter().map(|array| (array, None)));
                }
                Index::Array(array) if is_position(array) => index.push(at(array.into())?),
                Index::Array(array) => {
                    index.push(Affine::variable(arrays.len()));
                    shape[arrays.len()] = extents[0].clone();
                    arrays.push((array.clone(), Some(axis)));
                }
                Index::At(position) => index.push(at(position.into())?),
                Index::Slice(slice) => {
                    let (start, step, length) = checked_slice(slice, &extents[0])?;
                    index.push(keep(start, step, length));
                }
                Index::Window(start, length) => {
                    let start = checked_window(start, length, axis, &extents[0])?;
                    index.push(keep(start, 1, length.clone()));
                }
                Index::NewAxis => shape.push(Size::ONE),
                Index::Ellipsis => {
                    index.extend(extents[..skipped].iter().map(|x| keep(Size::ZERO, 1, x.clone())));
                }
            }
        }
        let batch = user_shape(shape_of_all(arrays.iter().map(|array| &array.0))?)?;
        let used = Size::product(&batch);
        let in_range = |(array, axis): (Array, Option<usize>)| match axis {
            Some(axis) => {
                broadcast(&checked_indices(&array, axis, &x.shape()[axis], &used)?, &batch)
            }
            None => broadcast(&array, &batch),
        };
        let indices = arrays.into_iter().map(in_range).collect::<Checked<_>>()?;
        let place = if let [only] = runs[..] { only } else { 0 };
        Ok(Selection { index, shape: user_shape(shape)?, indices, place })
    }

    fn view(&self, x: &Array) -> Checked {
        view(x, self.index.clone(), self.shape.clone())
    }

    fn get(&self, x: &Array) -> Checked {
        let view = self.view(x)?;
        let Some(first) = self.indices.first() else { return Ok(view) };
        let operands: Vec<_> = [&view].into_iter().chain(&self.indices).collect();
        move_axes(&apply(Op::Gather, &operands)?, 0, first.ndim(), self.place)
    }

    /// `x` with `values` in place of the view, or added to it.
    fn put(&self, x: &Array, values: &Array, add: bool) -> Checked {
        let order: Option<Vec<_>> = self.index.iter().map(Affine::as_variable).collect();
        let is_whole = |order: &Vec<usize>| {
            order.len() == self.shape.len() && order.iter().map(|&at| &self.shape[at]).eq(x.shape())
        };
        match order.filter(is_whole) {
            Some(order) if add => Ok(x + arrange(values, &order)?),
            Some(order) => arrange(values, &order),
            None => apply(Op::Update { index: self.index.clone(), add }, &[x, values]),
        }
    }

    fn update(&self, x: &Array, values: &Array, combiner: Option<Combiner>) -> Checked {
        let Some(first) = self.indices.first() else {
            let values = fit(values, &self.shape)?;
            return match combiner {
                None | Some(Combiner::Add) => self.put(x, &values, combiner.is_some()),
                Some(_) => self.put(x, &combine(&self.view(x)?, &values, combiner)?, false),
            };
        };
        let mut shape = Shape::from(&self.shape[self.indices.len()..]);
        shape.splice(self.place..self.place, first.shape().iter().cloned());
        let values = move_axes(&fit(values, &shape)?, self.place, first.ndim(), 0)?;
        let view = self.view(x)?;
        let operands: Vec<_> = [&view, &values].into_iter().chain(&self.indices).collect();
        self.put(x, &apply(Op::Scatter(combiner), &operands)?, false)
    }
}

/// Broadcasts `values` to `shape`. As in NumPy, they may have more axes if those have extent 1.
fn fit(values: &Array, shape: &[Size]) -> Checked {
    let extra = values.ndim().saturating_sub(shape.len());
    let dropped = values.shape()[..extra].iter().take_while(|&extent| *extent == 1).count();
    broadcast(&arrange(values, &(dropped..values.ndim()).collect::<Vec<_>>())?, shape)
}

fn combine(old: &Array, new: &Array, combiner: Option<Combiner>) -> Checked {
    match combiner.map(Combiner::operation) {
        Some(ScalarOp::Binary(op)) => binary(op, old, new),
        _ => Ok(new.clone()),
    }
}

/// Some cells of an array, about to be updated; see [`Array::at`].
#[must_use = "nothing is updated until `set`, `add`, `multiply`, `min` or `max` is called"]
pub struct At<'a> {
    array: &'a Array,
    items: Vec<Index>,
}

impl At<'_> {
    #[track_caller]
    fn update(self, name: &'static str, values: Array, combiner: Option<Combiner>) -> Array {
        let At { array: x, items } = self;
        let operands = [x, &values].into_iter().chain(items.iter().flat_map(Index::arrays));
        build(name, operands, || {
            let combiner = combiner.map(|combiner| combiner_for(combiner, x.dtype()));
            let values = convert(&values, x.dtype())?;
            match &items[..] {
                // With the same values for every selected cell, their number does not matter.
                [Index::Array(mask)]
                    if is_mask(mask)
                        && !mask.shape().contains(&Size::ZERO)
                        && mask.ndim() + values.ndim() <= x.ndim() =>
                {
                    require_mask_fits(mask, x, 0)?;
                    let mask = view(mask, Affine::identity(mask.ndim()), x.shape().into())?;
                    Ok(select(mask, combine(x, &broadcast(&values, x.shape())?, combiner)?, x))
                }
                _ => Selection::new(x, &items)?.update(x, &values, combiner),
            }
        })
    }

    /// The array with `values` in these cells. Of several values for one cell, the last wins.
    #[track_caller]
    #[must_use = "this gives a new array, and leaves the old one as it was"]
    pub fn set(self, values: impl Into<Array>) -> Array {
        self.update("set", values.into(), None)
    }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident => $combiner:ident;)*) => {
        impl At<'_> {$(
            $(#[$doc])*
            #[track_caller]
            #[must_use = "this gives a new array, and leaves the old one as it was"]
            #[allow(clippy::should_implement_trait)]
            pub fn $name(self, values: impl Into<Array>) -> Array {
                self.update(stringify!($name), values.into(), Some(Combiner::$combiner))
            }
        )*}
    };
}

updates! {
    /// The array with `values` added to these cells. A cell selected twice is added to twice.
    add => Add;
    /// The array with these cells multiplied by `values`.
    multiply => Multiply;
    /// The array with these cells lowered to `values`, where those are less.
    min => Minimum;
    /// The array with these cells raised to `values`, where those are greater.
    max => Maximum;
}

impl Array {
    /// The cells that `index` selects, by NumPy's rules. An index is one item or a tuple of them:
    ///
    /// | Item | Selects |
    /// |---|---|
    /// | an integer, a [`Size`] or an integer scalar | one position; negative ones count from the end |
    /// | a range of those, or a [`Slice`](crate::Slice) | a part of the axis, clamped to it |
    /// | an integer array | those positions; several arrays broadcast together |
    /// | a bool array | the cells where it is true; if it is traced, their number is a run-time size |
    /// | [`NewAxis`](Index::NewAxis), [`Ellipsis`](Index::Ellipsis) | a new axis of extent 1; all other axes |
    ///
    /// A position out of range is an error, at once if it is known and otherwise when the program
    /// runs; an index array need not be checked if the result has no cells. Under `jit`, a traced
    /// position or bound compiles once for all of its values.
    ///
    /// ```
    /// use raddle::{Array, arange, jit};
    ///
    /// let x = arange(6).reshape([2, 3]);
    /// assert_eq!(x.get((-1, 1..)).to_vec::<i64>()?, [4, 5]);
    /// assert_eq!(x.get((.., Array::from_slice(&[2, 0], [2]))).to_vec::<i64>()?, [2, 0, 5, 3]);
    ///
    /// let prefix_sum = jit(|x: &Array, last: &Array| x.get((.., ..=last)).sum(..));
    /// assert_eq!(prefix_sum.call(&x, 1)?.item::<i64>()?, 8);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn get(&self, index: impl IntoIndex) -> Array {
        let items = index.into_index();
        let operands = [self].into_iter().chain(items.iter().flat_map(Index::arrays));
        build("get", operands, || Selection::new(self, &items)?.get(self))
    }

    /// The cells that [`Array::get`] would select, to be updated. The update gives a new array of the
    /// same shape and type, which the compiler makes in place where it can. The values are converted
    /// to that type and broadcast to the selection.
    ///
    /// ```
    /// use raddle::{Array, DType, zeros};
    ///
    /// let seen = Array::from_slice(&[2, 0, 2], [3]);
    /// let counts = zeros([4], DType::I32).at(&seen).add(1).at(-1).set(9);
    /// assert_eq!(counts.to_vec::<i32>()?, [1, 0, 2, 9]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    pub fn at(&self, index: impl IntoIndex) -> At<'_> {
        At { array: self, items: index.into_index() }
    }

    /// `length` cells of `axis` from `start` on, all of which must exist. The result's shape is the
    /// same for every `start`, which may be traced. To update them, use [`Index::Window`].
    #[track_caller]
    pub fn narrow(
        &self,
        axis: isize,
        start: impl Into<Position>,
        length: impl Into<Size>,
    ) -> Array {
        let window = Index::Window(start.into(), length.into());
        build("narrow", [self], || self.get_along(resolve(axis, self.ndim())?, window))
    }

    /// Indexes one axis.
    pub(crate) fn get_along(&self, axis: usize, item: Index) -> Checked {
        let mut items = vec![Index::from(..); axis];
        items.push(item);
        self.get(items).checked()
    }
}
