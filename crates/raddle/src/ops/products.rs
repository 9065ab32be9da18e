//! Sums of products of two arrays.

use super::axes::IntoAxes;
use super::promote::{cast, convert, result_type};
use super::shapes::{agree, arrange, common_shape, with_extents};
use super::{Checked, apply};
use crate::Array;
use crate::engine::record::{Problem, build};
use raddle_base::{DType, Shape};
use raddle_graph::{Contraction, Op};

/// Contracts two arrays, after promoting them and making the extents of each label agree.
pub fn contract(x: &Array, y: &Array, labels: Contraction) -> Checked {
    let (mut left, mut right) = (Shape::from(x.shape()), Shape::from(y.shape()));
    for (axis, label) in labels.left.iter().enumerate() {
        let Some(other) = labels.right.iter().position(|other| other == label) else { continue };
        let (first, second) = (x.shape(), y.shape());
        let template = || {
            format!(
                "axis {axis} of {first:?} has {{0}} cells, and axis {other} of {second:?} {{1}}"
            )
        };
        left[axis] = agree(&left[axis], &right[other], template)?;
        right[other] = left[axis].clone();
    }
    let dtype = result_type([x, y]);
    // Bools are counted, in a type whose sums never come back to zero.
    let working = if dtype == DType::Bool { DType::F32 } else { dtype };
    let x = with_extents(&convert(x, working)?, left)?;
    let y = with_extents(&convert(y, working)?, right)?;
    cast(&apply(Op::Contract(labels), &[&x, &y])?, dtype)
}

fn matmul(x: &Array, y: &Array) -> Checked {
    if x.ndim() == 0 || y.ndim() == 0 {
        let (first, second) = (x.shape(), y.shape());
        return Err(Problem::shape(format!(
            "{first:?} and {second:?} are not both vectors or matrices"
        )));
    }
    let batches = [x, y].map(|x| &x.shape()[..x.ndim().saturating_sub(2)]);
    let batch = common_shape(batches[0], batches[1])?;
    let [row, inner, column] = [0, 1, 2].map(|offset| (batch.len() + offset) as u8);
    // A batch axis that broadcasts is dropped, so that the operand is not repeated along it.
    let labelled = |x: &Array, matrix: [u8; 2]| {
        let own = x.ndim().saturating_sub(2);
        let first = batch.len() - own;
        let kept = (0..own).filter(|&axis| x.shape()[axis] != 1 || batch[first + axis] == 1);
        let matrix = if x.ndim() == 1 { &[inner][..] } else { &matrix };
        let labels = kept.clone().map(|axis| (first + axis) as u8).chain(matrix.iter().copied());
        Checked::Ok((arrange(x, &kept.chain(own..x.ndim()).collect::<Vec<_>>())?, labels.collect()))
    };
    let free = [(x, row), (y, column)].into_iter().filter(|x| x.0.ndim() > 1).map(|x| x.1);
    let result = (0..row).chain(free).collect();
    let ((x, left), (y, right)) = (labelled(x, [row, inner])?, labelled(y, [inner, column])?);
    contract(&x, &y, Contraction { left, right, result })
}

fn tensordot(x: &Array, y: &Array, own: &[usize], others: &[usize]) -> Checked {
    if own.len() != others.len() {
        return Err(Problem::shape(format!("the axes {own:?} and {others:?} do not pair up")));
    }
    let label = |axis| match others.iter().position(|&other| other == axis) {
        Some(pair) => own[pair] as u8,
        None => (x.ndim() + axis) as u8,
    };
    let (left, right) = ((0..x.ndim() as u8).collect(), (0..y.ndim()).map(label).collect());
    let mut labels = Contraction { left, right, result: Default::default() };
    let all = labels.left.iter().chain(&labels.right).copied();
    labels.result = all.filter(|&label| !own.contains(&label.into())).collect();
    contract(x, y, labels)
}

impl Array {
    /// The matrix product over the last two axes; the axes before them broadcast. A vector is a row
    /// on the left and a column on the right, and that axis is left out of the result.
    ///
    /// ```
    /// let x = raddle::Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.matmul(&x).to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: impl Into<Array>) -> Array {
        let other = other.into();
        build("matmul", [self, &other], || matmul(self, &other))
    }

    /// NumPy's `dot`: sums over this array's last axis and the other's last but one, or only one.
    /// With a scalar it multiplies.
    #[track_caller]
    pub fn dot(&self, other: impl Into<Array>) -> Array {
        let other = other.into();
        build("dot", [self, &other], || match (self.ndim(), other.ndim()) {
            (0, _) | (_, 0) => Ok(self * &other),
            (own, others) => tensordot(self, &other, &[own - 1], &[others.saturating_sub(2)]),
        })
    }

    /// The dot products of the vectors along `axis` of each array, with this one conjugated. The
    /// other axes broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: impl Into<Array>, axis: isize) -> Array {
        let other = other.into();
        build("vecdot", [self, &other], || {
            let [x, y] = [self, &other].map(|x| x.move_axis(axis, -1).checked());
            let (x, y) = (x?, y?);
            let template = || "vectors of {0} and {1} cells have no dot product".into();
            agree(&x.dim(-1), &y.dim(-1), template)?;
            Ok(x.conj().expand_dims(-2).matmul(y.expand_dims(-1)).squeeze([-2, -1]))
        })
    }

    /// The matrix of products of each element of this array with each of the other.
    #[track_caller]
    pub fn outer(&self, other: impl Into<Array>) -> Array {
        let other = other.into();
        build("outer", [self, &other], || Ok(self.flatten().expand_dims(1) * other.flatten()))
    }

    /// Sums products over pairs of axes, one from `axes` and one from `other_axes`. The result has
    /// this array's remaining axes and then the other's.
    #[track_caller]
    pub fn tensordot(
        &self,
        other: impl Into<Array>,
        axes: impl IntoAxes,
        other_axes: impl IntoAxes,
    ) -> Array {
        let other = other.into();
        build("tensordot", [self, &other], || {
            let own = axes.into_axes().ordered(self.ndim())?;
            tensordot(self, &other, &own, &other_axes.into_axes().ordered(other.ndim())?)
        })
    }
}
