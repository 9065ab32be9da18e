//! Conversions to and from `ndarray`.

use crate::engine::record::{Problem, build};
use crate::{Array, Element, Error, ErrorKind, IntoShape, Result};
use ndarray::{ArrayBase, ArrayView, Data, Dimension};
use raddle_runtime::Buffer;

/// Copies the elements, whatever their layout.
impl<S: Data<Elem: Element>, D: Dimension> From<&ArrayBase<S, D>> for Array {
    #[track_caller]
    fn from(array: &ArrayBase<S, D>) -> Array {
        if let Some(elements) = array.as_slice() {
            return Array::from_slice(elements, array.shape());
        }
        build("from", [], || {
            let dtype = <S::Elem as Element>::DTYPE;
            // A broadcast view may show more elements than any memory holds.
            let length = array.len().saturating_mul(dtype.bytes());
            let mut buffer = Buffer::zeroed(length).map_err(Problem::of)?;
            let bytes = buffer.bytes_mut().expect("a new buffer can be written");
            for (cell, &element) in bytes.chunks_exact_mut(size_of::<S::Elem>()).zip(array) {
                cell.iter_mut().zip(element.into().to_bytes()).for_each(|(to, from)| *to = from);
            }
            Array::from_buffer(buffer, dtype, array.shape().into_shape())
        })
    }
}

/// Copies the elements, whatever their layout.
impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for Array {
    #[track_caller]
    fn from(view: ArrayView<'_, T, D>) -> Array {
        Array::from(&view)
    }
}

/// Takes over the memory of a row-major array, and copies any other.
impl<T: Element, D: Dimension + 'static> From<ndarray::Array<T, D>> for Array {
    #[track_caller]
    fn from(array: ndarray::Array<T, D>) -> Array {
        struct RowMajor<T, D>(ndarray::Array<T, D>);
        impl<T, D: Dimension> AsRef<[T]> for RowMajor<T, D> {
            fn as_ref(&self) -> &[T] {
                self.0.as_slice().expect("the layout was checked")
            }
        }
        if !array.is_standard_layout() {
            return Array::from(&array);
        }
        let shape = array.shape().to_vec();
        Array::from_owner(RowMajor(array), shape)
    }
}

impl Array {
    /// Computes the elements, and copies them into an `ndarray`. `T` must be their type, and `D`
    /// dynamic or of this array's rank.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    ///
    /// let x = raddle::Array::from(array![[1.0f32, 2.0], [3.0, 4.0]].t());
    /// let back: Array2<f32> = x.to_ndarray()?;
    /// assert_eq!(back, array![[1.0, 3.0], [2.0, 4.0]]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn to_ndarray<T: Element, D: Dimension>(&self) -> Result<ndarray::Array<T, D>> {
        let (elements, extents) = (self.to_vec()?, self.extents()?);
        let rank = D::NDIM.unwrap_or(self.ndim());
        let problem = format!("the shape {extents:?} does not have {rank} axes");
        let error = Error::new(ErrorKind::Shape, "to_ndarray", problem);
        ndarray::ArrayD::from_shape_vec(extents, elements)
            .and_then(ArrayBase::into_dimensionality)
            .map_err(|_| error)
    }
}
