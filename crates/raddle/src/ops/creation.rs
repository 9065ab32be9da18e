//! Arrays made from a shape and a rule.

use super::Checked;
use super::promote::{cast, convert};
use super::shapes::{broadcast, fill, greatest, iota, part, require_matrices};
use super::shapes::{user_count, user_shape, user_size};
use crate::engine::complex::require_real;
use crate::engine::record::{Problem, build, with_weakness};
use crate::engine::sizes;
use crate::{Array, IntoShape, select};
use raddle_base::{Affine, DType, Element, MAX_ELEMENTS, Scalar, Size};

fn constant(value: i128, shape: impl IntoShape, dtype: DType) -> Checked {
    fill(Scalar::from_integer(dtype, value), &user_shape(shape.into_shape())?)
}

/// An array of zeros.
#[track_caller]
pub fn zeros(shape: impl IntoShape, dtype: DType) -> Array {
    build("zeros", [], || constant(0, shape, dtype))
}

/// An array of ones.
#[track_caller]
pub fn ones(shape: impl IntoShape, dtype: DType) -> Array {
    build("ones", [], || constant(1, shape, dtype))
}

/// `value`, converted to `dtype` and broadcast to `shape`.
///
/// ```
/// let sevens = raddle::full([2], 7, raddle::DType::F32);
/// assert_eq!(sevens.to_vec::<f32>()?, [7.0, 7.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn full(shape: impl IntoShape, value: impl Into<Array>, dtype: DType) -> Array {
    let value = value.into();
    build("full", [&value], || {
        broadcast(&with_weakness(convert(&value, dtype)?, false), &user_shape(shape.into_shape())?)
    })
}

/// The `i64` numbers from 0 up to `count`, which is left out. A negative count gives none.
#[track_caller]
pub fn arange(count: impl Into<Size>) -> Array {
    build("arange", [], || {
        let count = user_size(count)?;
        let count = sizes::clamp(&count, &Size::ZERO, &greatest(&count).max(0).into())?;
        iota(Affine::variable(0), &[count])
    })
}

/// The numbers `start`, `start + step` and so on, short of `stop`: NumPy's `arange`. They decide the
/// length, so they cannot be traced; for a run-time length, scale [`arange`].
///
/// ```
/// let x = raddle::range(10, 0, -4, raddle::DType::I32);
/// assert_eq!(x.to_vec::<i32>()?, [10, 6, 2]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn range(
    start: impl Into<Array>,
    stop: impl Into<Array>,
    step: impl Into<Array>,
    dtype: DType,
) -> Array {
    let given = [start.into(), stop.into(), step.into()];
    build("range", &given, || {
        require_scalars(&given)?;
        given.iter().try_for_each(|x| require_real(x.dtype()))?;
        let read = |x: &Array| Checked::Ok(Scalar::read(x.dtype(), &x.to_bytes()?));
        let [start, stop, step] = [read(&given[0])?, read(&given[1])?, read(&given[2])?];
        let exact = given.iter().all(|x| !x.dtype().is_float());
        let count = ((stop.to_float() - start.to_float()) / step.to_float()).ceil();
        if step.to_float() == 0.0 || count.is_nan() || count > MAX_ELEMENTS as f64 {
            let message = format!("steps of {step} from {start} do not reach {stop} within 2^48");
            return Err(Problem::value(message));
        }
        let (count, wide) = if exact {
            let [start, stop, step] = [start, stop, step].map(Scalar::to_integer);
            let count = ((stop - start) * step.signum() + step.abs() - 1).div_euclid(step.abs());
            let (least, greatest) = dtype.integer_range();
            let fits = |index: i128| (least..=greatest).contains(&(start + index * step));
            if dtype.is_integer() && count > 0 && !(fits(0) && fits(count - 1)) {
                let message = format!("the numbers from {start} to {stop} do not fit {dtype}");
                return Err(Problem::value(message));
            }
            // Wrapping arithmetic gives the right bits, as long as the type reads them rightly.
            let wide = match (start.min(stop) < 0, start.max(stop) > i64::MAX.into()) {
                (_, false) => DType::I64,
                (true, true) if !dtype.is_integer() => DType::F64,
                (_, true) => DType::U64,
            };
            (count.clamp(0, i64::MAX.into()) as i64, wide)
        } else {
            (count as i64, DType::F64)
        };
        let [start, step] = [start, step].map(|x| Array::scalar(x.cast(wide)));
        cast(&(cast(&arange(count), wide)? * step + start), dtype)
    })
}

fn require_scalars(arrays: &[Array]) -> Checked<()> {
    match arrays.iter().find(|array| array.ndim() != 0) {
        Some(array) => {
            Err(Problem::shape(format!("takes scalars, not the shape {:?}", array.shape())))
        }
        None => Ok(()),
    }
}

fn evenly_spaced(ends: &[Array; 2], count: Size, closed: bool, dtype: DType) -> Checked {
    require_scalars(ends)?;
    let count = user_count(count, 0, "the count")?;
    let wide = dtype.promote(DType::F64);
    let (start, stop) = (cast(&ends[0], wide)?, cast(&ends[1], wide)?);
    let steps = sizes::to_array(&(&count - i64::from(closed))).maximum(1);
    let index = iota(Affine::variable(0), &[count])?;
    let values = &index * ((&stop - &start) / &steps) + start;
    let values = select(index.equal(steps), stop, values);
    cast(&if dtype.is_integer() { values.floor() } else { values }, dtype)
}

/// `count` evenly spaced numbers, from `start` to exactly `stop`.
#[track_caller]
pub fn linspace(
    start: impl Into<Array>,
    stop: impl Into<Array>,
    count: impl Into<Size>,
    dtype: DType,
) -> Array {
    let ends = [start.into(), stop.into()];
    build("linspace", &ends, || evenly_spaced(&ends, count.into(), true, dtype))
}

/// As [`linspace`], ending one step short of `stop`.
#[track_caller]
pub fn linspace_open(
    start: impl Into<Array>,
    stop: impl Into<Array>,
    count: impl Into<Size>,
    dtype: DType,
) -> Array {
    let ends = [start.into(), stop.into()];
    build("linspace_open", &ends, || evenly_spaced(&ends, count.into(), false, dtype))
}

/// How far each cell of a matrix lies above the diagonal that is `offset` above the main one.
pub fn above_diagonal(rows: &Size, columns: &Size, offset: Size) -> Checked {
    let offset = user_size(offset)?;
    let offset = offset.known().map_or(offset, |x| x.clamp(-MAX_ELEMENTS, MAX_ELEMENTS).into());
    let distance = Affine::constant(-&offset).plus_term(0, -1).plus_term(1, 1);
    iota(distance, &user_shape((rows, columns).into_shape())?)
}

/// The identity matrix of this order.
#[track_caller]
pub fn eye(order: impl Into<Size>, dtype: DType) -> Array {
    let order = order.into();
    build("eye", [], || Ok(eye_offset(&order, &order, 0, dtype)))
}

/// A matrix with ones on the diagonal that is `offset` above the main one, and zeros elsewhere.
#[track_caller]
pub fn eye_offset(
    rows: impl Into<Size>,
    columns: impl Into<Size>,
    offset: impl Into<Size>,
    dtype: DType,
) -> Array {
    build("eye_offset", [], || {
        let distance = above_diagonal(&rows.into(), &columns.into(), offset.into())?;
        cast(&distance.equal(distance.zeros_like()), dtype)
    })
}

macro_rules! vectors {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        /// A vector of copies of the elements. It has their type, and is not weak.
        impl<T: Element, $($generics)*> From<$list> for Array {
            #[track_caller]
            fn from(elements: $list) -> Array {
                Array::from_slice(&elements, elements.len())
            }
        }
    )*};
}
vectors!([const N: usize] [T; N], [] &[T], [] Vec<T>);

impl Array {
    /// `elements` in row-major order, repeated as often as it takes to fill `shape`.
    ///
    /// ```
    /// let x = raddle::Array::cycling(&[1u8, 2], [5]);
    /// assert_eq!(x.to_vec::<u8>()?, [1, 2, 1, 2, 1]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn cycling<T: Element>(elements: &[T], shape: impl IntoShape) -> Array {
        build("cycling", [], || {
            let shape = user_shape(shape.into_shape())?;
            let (count, period) = (Size::product(&shape), elements.len() as i64);
            if period == 0 && count != 0 {
                return Err(Problem::shape(format!("no elements cannot fill the shape {shape:?}")));
            }
            let rounds = sizes::floor_divide(&(&count + (period - 1).max(0)), period.max(1))?;
            let repeated = Array::from_slice(elements, period).tile(rounds).checked()?;
            Ok(part(&repeated, 0, Size::ZERO, count)?.reshape(shape))
        })
    }

    /// Zeros of this array's shape and type.
    #[track_caller]
    pub fn zeros_like(&self) -> Array {
        build("zeros_like", [self], || fill(Scalar::from_integer(self.dtype(), 0), self.shape()))
    }

    /// Ones of this array's shape and type.
    #[track_caller]
    pub fn ones_like(&self) -> Array {
        build("ones_like", [self], || fill(Scalar::from_integer(self.dtype(), 1), self.shape()))
    }

    /// `value` in this array's shape and type.
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Array>) -> Array {
        build("full_like", [self], || Ok(full(self.shape(), value, self.dtype())))
    }

    /// Each matrix in the last two axes, with zeros above the diagonal that is `offset` above the
    /// main one.
    #[track_caller]
    pub fn tril(&self, offset: impl Into<Size>) -> Array {
        build("tril", [self], || self.triangle(offset.into(), Array::less_equal))
    }

    /// Each matrix in the last two axes, with zeros below the diagonal that is `offset` above the
    /// main one.
    #[track_caller]
    pub fn triu(&self, offset: impl Into<Size>) -> Array {
        build("triu", [self], || self.triangle(offset.into(), Array::greater_equal))
    }

    fn triangle(&self, offset: Size, keeps: fn(&Array, Array) -> Array) -> Checked {
        let [rows, columns] = require_matrices(self)?;
        let distance = above_diagonal(rows, columns, offset)?;
        Ok(select(keeps(&distance, distance.zeros_like()), self, self.zeros_like()))
    }
}
