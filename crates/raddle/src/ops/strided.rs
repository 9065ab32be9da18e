//! Cells picked from an array's row-major order by an offset and strides.

use super::shapes::{broadcast, user_shape, user_size, view};
use super::{Checked, apply, promote::convert};
use crate::engine::record::{Problem, build};
use crate::engine::sizes::{self, Current};
use crate::{Array, IntoShape, Position};
use raddle_base::{Affine, DType, ErrorKind, MAX_ELEMENTS, Shape, Size};
use raddle_graph::{Op, is_one_to_one};

/// The index into `x` flattened, all of whose cells exist, and the shape that it runs over.
fn checked(
    x: &Array,
    offset: Position,
    shape: Shape,
    strides: &[i64],
) -> Checked<(Vec<Affine>, Shape)> {
    let shape = user_shape(shape)?;
    if strides.len() != shape.len()
        || strides.iter().any(|stride| stride.unsigned_abs() > MAX_ELEMENTS as u64)
    {
        return Err(Problem::shape(format!(
            "the strides {strides:?} do not suit the shape {shape:?}"
        )));
    }
    let offset = match offset {
        Position::Size(size) => user_size(size)?,
        Position::Array(array) => sizes::from_array(&array)?,
    };
    let reach =
        |(extent, stride): (&Size, &i64)| extent.greatest(&Current).saturating_mul(stride.abs());
    if shape.iter().zip(strides).map(reach).fold(0, i64::saturating_add) > 1 << 60 {
        return Err(Problem::Fresh(
            ErrorKind::Limit,
            format!("the shape {shape:?} may reach too far with the strides {strides:?}"),
        ));
    }
    let index = strides
        .iter()
        .enumerate()
        .fold(Affine::constant(offset), |sum, (axis, &stride)| sum.plus_term(axis, stride));
    let [first, last] = index.ends(&shape).expect("the strides are known");
    if !(sizes::at_most(&Size::ZERO, &first) && sizes::at_most(&(&last + 1), &x.size())) {
        let (first, last, count) = (Array::from(first), Array::from(last), Array::from(x.size()));
        let holds = Array::from(Size::product(&shape)).equal(0)
            | first.greater_equal(0) & last.less(&count);
        let beyond = crate::select(first.less(0), &first, &last).astype(DType::I64);
        let template = "the strides reach position {0}, but the array has {1} cells".into();
        sizes::require(&holds.checked()?, ErrorKind::Index, template, [&beyond, &count])?;
    }
    Ok((vec![index], shape))
}

impl Array {
    /// The array of `shape` whose cell `i` is this array's at the row-major position `offset + Σ i · stride`.
    /// Positions may repeat, and all must exist. The offset and the shape may be run-time values.
    ///
    /// ```
    /// let x = raddle::arange(9).reshape([3, 3]);
    /// assert_eq!(x.strided(2, [3], &[2]).to_vec::<i64>()?, [2, 4, 6]); // the anti-diagonal
    /// assert!(x.strided(2, [3], &[4]).error().is_some());
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn strided(
        &self,
        offset: impl Into<Position>,
        shape: impl IntoShape,
        strides: &[i64],
    ) -> Array {
        build("strided", [self], || {
            let (index, shape) = checked(self, offset.into(), shape.into_shape(), strides)?;
            view(&self.reshape([self.size()]).checked()?, index, shape)
        })
    }

    /// This array with `values` in the cells that [`Array::strided`] would pick for their shape. Each stride must
    /// step past all that the shorter ones reach, so that no position repeats.
    ///
    /// ```
    /// let x = raddle::zeros([2, 2], raddle::DType::I64).with_strided(1, &[1], raddle::arange(2) + 7);
    /// assert_eq!(x.to_vec::<i64>()?, [0, 7, 8, 0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    #[must_use = "this gives a new array, and leaves the old one as it was"]
    pub fn with_strided(
        &self,
        offset: impl Into<Position>,
        strides: &[i64],
        values: impl Into<Array>,
    ) -> Array {
        let values = values.into();
        build("with_strided", [self, &values], || {
            let (index, shape) = checked(self, offset.into(), values.shape().into(), strides)?;
            if !is_one_to_one(&index, &shape, &Current) {
                return Err(Problem::value(format!(
                    "with the strides {strides:?}, two cells of the shape {shape:?} may be at one position"
                )));
            }
            let (flat, values) = (
                self.reshape([self.size()]).checked()?,
                broadcast(&convert(&values, self.dtype())?, &shape)?,
            );
            apply(Op::Update { index, add: false }, &[&flat, &values])?
                .reshape(self.shape())
                .checked()
        })
    }
}
