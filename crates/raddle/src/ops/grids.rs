//! Several arrays stretched to one shape.

use super::shapes::{broadcast, require_vector, shape_of_all, spread, user_shape};
use crate::Array;
use crate::engine::record::try_build;
use raddle_base::{Result, Shape};
use std::borrow::Borrow;

/// Which axis of a [`meshgrid`] each vector runs along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Indexing {
    /// The first runs along the columns and the second along the rows: NumPy's `"xy"`.
    #[default]
    Cartesian,
    /// Vector `i` runs along axis `i`: NumPy's `"ij"`.
    Matrix,
}

/// Each of `arrays`, broadcast to the shape of them all.
#[track_caller]
pub fn broadcast_arrays(arrays: &[impl Borrow<Array>]) -> Result<Vec<Array>> {
    let arrays = arrays.iter().map(Borrow::borrow);
    try_build("broadcast_arrays", arrays.clone(), || {
        let shape = user_shape(shape_of_all(arrays.clone())?)?;
        arrays.map(|x| broadcast(x, &shape)).collect()
    })
}

/// The coordinates of every point of the grid that `vectors` span, one array for each.
///
/// ```
/// use raddle::{Indexing, arange, meshgrid};
///
/// let grid = meshgrid(&[arange(2), arange(3)], Indexing::Matrix)?;
/// assert_eq!(grid[0].to_vec::<i64>()?, [0, 0, 0, 1, 1, 1]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn meshgrid(vectors: &[impl Borrow<Array>], indexing: Indexing) -> Result<Vec<Array>> {
    let vectors: Vec<&Array> = vectors.iter().map(Borrow::borrow).collect();
    try_build("meshgrid", vectors.iter().copied(), || {
        vectors.iter().try_for_each(|x| require_vector(x, "each operand"))?;
        let mut axes: Vec<_> = (0..vectors.len()).collect();
        if indexing == Indexing::Cartesian && axes.len() > 1 {
            axes.swap(0, 1);
        }
        let shape: Shape = user_shape(axes.iter().map(|&axis| vectors[axis].size()).collect())?;
        vectors.iter().zip(axes).map(|(x, axis)| spread(x, axis..axis + 1, shape.clone())).collect()
    })
}
