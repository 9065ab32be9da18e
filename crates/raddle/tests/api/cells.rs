//! Arrays to and from plain numbers.

use raddle::{Array, DType, Element};

pub fn vector<T: Element>(elements: &[T]) -> Array {
    Array::from_slice(elements, elements.len())
}

/// The cells of an array of any real type, in row-major order.
#[track_caller]
pub fn floats(x: &Array) -> Vec<f64> {
    x.astype(DType::F64).to_vec().unwrap()
}
