//! Products of many complex numbers. The parts do not separate, so each is a tree of
//! multiplications.

use crate::ops::gather::gather_along;
use crate::ops::shapes::{fill, greatest, iota, part, spread};
use crate::ops::{Checked, apply};
use crate::{Array, concatenate, select};
use raddle_base::{Affine, Scalar, Shape, Size};
use raddle_graph::Op;

/// The product along `axis`, by multiplying the two halves until one cell is left.
pub fn product(z: &Array, axis: usize) -> Checked {
    let (mut z, mut shape) = (z.clone(), Shape::from(z.shape()));
    let mut length = greatest(&shape[axis]).max(1);
    if shape[axis] != length {
        shape[axis] = length.into();
        let ones = fill(Scalar::from_integer(z.dtype(), 1), &shape)?;
        z = apply(Op::Update { index: Affine::identity(z.ndim()), add: false }, &[&ones, &z])?;
    }
    while length > 1 {
        let (half, odd) = (length / 2, length % 2);
        let cells = |start: i64, count: i64| part(&z, axis, start.into(), count.into());
        let pairs = cells(0, half)? * cells(half, half)?;
        z = concatenate(&[&pairs, &cells(2 * half, odd)?], axis as isize).checked()?;
        length = half + odd;
    }
    z.squeeze(axis as isize).checked()
}

/// Inclusive products along `axis`, by doubling the span that each cell covers. `links` says
/// whether each cell is in one run with the cell at the position given for it.
fn doubling(z: &Array, axis: usize, links: impl Fn(&Array) -> Checked) -> Checked {
    let extent = &z.shape()[axis];
    let positions = iota(Affine::variable(0), std::slice::from_ref(extent))?;
    let mut spans = (0..63).map(|level| 1i64 << level).take_while(|&span| span < greatest(extent));
    spans.try_fold(z.clone(), |z, span| {
        let earlier = (&positions - span).maximum(0).checked()?;
        let is_linked = (positions.greater_equal(span) & links(&earlier)?).checked()?;
        let is_linked = spread(&is_linked, [axis].into_iter(), z.shape().into())?;
        select(is_linked, gather_along(&z, axis, &earlier)? * &z, &z).checked()
    })
}

/// The products of the prefixes along `axis`, or of the suffixes if `reverse`.
pub fn running_product(z: &Array, axis: usize, reverse: bool) -> Checked {
    let turned = |z: &Array| if reverse { z.flip(axis as isize) } else { z.clone() }.checked();
    turned(&doubling(&turned(z)?, axis, |_| Ok(true.into()))?)
}

/// A scatter that multiplies. Sorting brings the factors of each cell together, and the last of
/// their running products is the one that is left in it.
pub fn multiply_at(base: &Array, values: &Array, indices: &[&Array]) -> Checked {
    let indices: Vec<_> = indices.iter().map(|x| x.flatten().checked()).collect::<Checked<_>>()?;
    let step = |cell: Array, (index, extent): (&Array, &Size)| cell * extent + index;
    let cells = indices.iter().zip(base.shape()).fold(Array::scalar(0i64), step);
    let order = cells.argsort(0).checked()?;
    let sorted = |x: &Array| gather_along(x, 0, &order);
    let (cells, rest) = (sorted(&cells)?, &base.shape()[indices.len()..]);
    let shape: Shape = [cells.size()].into_iter().chain(rest.iter().cloned()).collect();
    let values = sorted(&values.reshape(shape).checked()?)?;
    let factors = doubling(&values, 0, |other| Ok(gather_along(&cells, 0, other)?.equal(&cells)))?;
    let indices: Vec<_> = indices.iter().map(sorted).collect::<Checked<_>>()?;
    let old = apply(Op::Gather, &[base].into_iter().chain(&indices).collect::<Vec<_>>())?;
    let new = old * factors;
    apply(Op::Scatter(None), &[base, &new].into_iter().chain(&indices).collect::<Vec<_>>())
}
