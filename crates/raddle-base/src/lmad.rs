//! Layouts: where each element of an array lies in its buffer.

use crate::{Affine, Shape, Size};

/// A linear memory access descriptor: an offset, and a count and a stride for each axis, all in
/// elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Lmad {
    pub offset: Size,
    pub counts: Shape,
    pub strides: Shape,
}

impl Lmad {
    /// The row-major layout without gaps.
    pub fn dense(shape: &[Size]) -> Lmad {
        let strides = (0..shape.len()).map(|axis| Size::product(&shape[axis + 1..])).collect();
        Lmad { offset: Size::ZERO, counts: shape.into(), strides }
    }

    /// The position in the buffer of the element at `index`.
    pub fn address(&self, index: &[Affine]) -> Affine {
        let start = Affine::constant(&self.offset);
        index.iter().zip(&self.strides).fold(start, |sum, (x, stride)| sum.plus_scaled(x, stride))
    }
}
