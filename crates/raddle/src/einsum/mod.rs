//! Einstein summation: the operands as views of one space, combined pair by pair.

mod parse;
mod space;

use crate::Array;
use crate::engine::record::{Problem, build, with_weakness};
use crate::ops::products::contract;
use crate::ops::promote::{convert, result_type};
use crate::ops::reduce::{combiner_for, reduce};
use crate::ops::shapes::{arrange, fill, greatest, require_at_most, spread};
use crate::ops::{Checked, apply};
use opt_einsum_path::PathOptimizer;
use raddle_base::{Affine, Combiner, ErrorKind, Size};
use raddle_graph::{Axes, Contraction, Op};
use space::{Factor, Labels, Space};
use std::borrow::Borrow;
use std::collections::BTreeSet;

/// A sum of products, with a letter for each axis: `"ij,jk->ik"` is the matrix product. Indices that
/// the result lacks are summed over. Three or more operands are multiplied in a cheap order.
///
/// | Written | Meaning |
/// |---|---|
/// | no `->` | the result has `...` and then the letters that come once, in alphabetical order |
/// | `...` | the remaining axes, which broadcast |
/// | `ii` in an operand | its diagonal |
/// | `ii` in the result | a diagonal, with zeros elsewhere |
/// | a digit in an operand | that position of the axis |
/// | `(2*o+k-1)` in an operand | that position; an index found only in such sums takes the largest extent that fits |
///
/// [`Einsum`] takes other operators in place of the sum and the product.
///
/// ```
/// use raddle::{arange, einsum};
///
/// let x = arange(4).reshape([2, 2]);
/// assert_eq!(einsum("ij,jk->ik", &[&x, &x]).to_vec::<i64>()?, [2, 3, 6, 11]);
/// assert_eq!(einsum("1i->ii", &[&x]).to_vec::<i64>()?, [2, 0, 0, 3]);
///
/// let strided = einsum("(2*o+k),k->o", &[arange(7), arange(3)]);
/// assert_eq!(strided.to_vec::<i64>()?, [5, 11, 17]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn einsum(text: &str, operands: &[impl Borrow<Array>]) -> Array {
    Einsum::default().apply(text, operands)
}

/// [`einsum`] with other operators, or with extents that the operands do not fix.
///
/// ```
/// use raddle::{Array, Combiner, Einsum};
///
/// let roads = Array::from_slice(&[0.0, 1.0, 9.0, 1.0, 0.0, 2.0, 9.0, 2.0, 0.0], [3, 3]);
/// let two_steps = Einsum::new(Combiner::Minimum, Combiner::Add).apply("0j,jk->k", &[&roads, &roads]);
/// assert_eq!(two_steps.to_vec::<f64>()?, [0.0, 1.0, 3.0]);
///
/// let pool = Einsum::new(Combiner::Maximum, Combiner::Multiply).extent('k', 2);
/// assert_eq!(pool.apply("(2*o+k)->o", &[raddle::arange(6)]).to_vec::<i64>()?, [1, 3, 5]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Einsum {
    /// What combines the terms. Its neutral element surrounds a diagonal result.
    pub sum: Combiner,
    /// What combines the operands' cells into a term.
    pub product: Combiner,
    /// Extents of indices.
    pub extents: Vec<(char, Size)>,
}

impl Default for Einsum {
    fn default() -> Einsum {
        Einsum::new(Combiner::Add, Combiner::Multiply)
    }
}

impl Einsum {
    /// With these operators in place of the sum and the product.
    pub fn new(sum: Combiner, product: Combiner) -> Einsum {
        Einsum { sum, product, extents: Vec::new() }
    }

    /// With the extent of one more index.
    #[must_use]
    pub fn extent(mut self, index: char, extent: impl Into<Size>) -> Einsum {
        self.extents.push((index, extent.into()));
        self
    }

    /// Computes `text`, which is as for [`einsum`].
    #[track_caller]
    pub fn apply(&self, text: &str, operands: &[impl Borrow<Array>]) -> Array {
        let operands = || operands.iter().map(Borrow::borrow);
        build("einsum", operands(), || {
            let dtype = result_type(operands());
            let promoted = operands().map(|x| Ok(with_weakness(convert(x, dtype)?, false)));
            let promoted = promoted.collect::<Checked<Vec<_>>>()?;
            let (space, mut factors) = Space::new(&parse::parse(text)?, &promoted, &self.extents)?;
            for step in order(&space, &factors)? {
                let mut chosen: Vec<_> = step.iter().rev().map(|&at| factors.remove(at)).collect();
                let mut so_far = chosen.pop().expect("a step has operands");
                while let Some(next) = chosen.pop() {
                    so_far = self.combine(&space, [so_far, next], factors.iter().chain(&chosen))?;
                }
                factors.push(so_far);
            }
            let all = factors.pop().expect("the steps leave one factor");
            self.lay_out(&space, self.sum_out(all, |label| space.output.contains(&label))?)
        })
    }

    /// Whether an index can be summed over before the operands that lack it are multiplied in.
    fn distributes(&self) -> bool {
        use Combiner::*;
        matches!(
            (self.sum, self.product),
            (Add, Multiply) | (Minimum | Maximum, Add | Minimum | Maximum)
        )
    }

    /// Sums over the indices of `factor` that are not kept.
    fn sum_out(&self, factor: Factor, keeps: impl Fn(u8) -> bool) -> Checked<Factor> {
        let Factor { array, mut labels } = factor;
        let axes: Axes = (0..labels.len()).filter(|&axis| !keeps(labels[axis])).collect();
        if matches!(self.sum, Combiner::Minimum | Combiner::Maximum) {
            for axis in axes.iter() {
                let template = || "an index is empty, so it has no extreme".into();
                require_at_most(&Size::ONE, &array.shape()[axis], template)?;
            }
        }
        labels.retain(|label| keeps(*label));
        Ok(Factor { array: reduce(&array, axes, combiner_for(self.sum, array.dtype()))?, labels })
    }

    /// Multiplies two factors, and sums over what neither the result nor the `others` need.
    fn combine<'a>(
        &self,
        space: &Space,
        [x, y]: [Factor; 2],
        others: impl Iterator<Item = &'a Factor>,
    ) -> Checked<Factor> {
        let later: BTreeSet<_> = others.flat_map(|x| &x.labels).chain(&space.output).collect();
        let is_needed = |label: u8| !self.distributes() || later.contains(&label);
        let x = self.sum_out(x, |label| is_needed(label) || y.labels.contains(&label))?;
        let y = self.sum_out(y, |label| is_needed(label) || x.labels.contains(&label))?;
        let mut labels = distinct(x.labels.iter().chain(&y.labels));
        // In the result's own order, the last product needs no transposition.
        labels.sort_by_key(|label| {
            space.output.iter().position(|x| x == label).unwrap_or(usize::MAX)
        });
        let is_plain = (self.sum, self.product) == (Combiner::Add, Combiner::Multiply);
        if is_plain && !labels.iter().all(|&label| is_needed(label)) {
            labels.retain(|label| is_needed(*label));
            let axes = Contraction { left: x.labels, right: y.labels, result: labels.clone() };
            return Ok(Factor { array: contract(&x.array, &y.array, axes)?, labels });
        }
        let shape = space.shape(&labels)?;
        let stretch = |x: &Factor| spread(&x.array, places(&x.labels, &labels), shape.clone());
        let product = Op::Scalar(combiner_for(self.product, x.array.dtype()).operation());
        let array = apply(product, &[&stretch(&x)?, &stretch(&y)?])?;
        self.sum_out(Factor { array, labels }, is_needed)
    }

    /// Puts the axes in the result's order, on a diagonal where it repeats an index.
    fn lay_out(&self, space: &Space, Factor { array, labels }: Factor) -> Checked {
        let axes = places(&space.output, &labels);
        if space.output.len() == labels.len() {
            return arrange(&array, &axes.collect::<Vec<_>>());
        }
        let neutral = combiner_for(self.sum, array.dtype()).neutral(array.dtype());
        let base = fill(neutral, &space.shape(&space.output)?)?;
        apply(
            Op::Update { index: axes.map(Affine::variable).collect(), add: false },
            &[&base, &array],
        )
    }
}

fn distinct<'a>(labels: impl Iterator<Item = &'a u8>) -> Labels {
    let mut seen = BTreeSet::new();
    labels.copied().filter(|&label| seen.insert(label)).collect()
}

/// The position in `all` of each of `labels`.
fn places(labels: &[u8], all: &[u8]) -> impl Iterator<Item = usize> {
    labels.iter().filter_map(|label| all.iter().position(|other| other == label))
}

/// The factors to combine at each step, by their ascending positions in a list from which each step
/// takes them and to which it appends their product.
fn order(space: &Space, factors: &[Factor]) -> Checked<Vec<Vec<usize>>> {
    if factors.len() <= 2 {
        return Ok(vec![(0..factors.len()).collect()]);
    }
    let set = |labels: &Labels| labels.iter().copied().map(char::from).collect::<BTreeSet<_>>();
    let inputs: Vec<_> = factors.iter().map(|factor| set(&factor.labels)).collect();
    let bound = |(&label, extent): (&u8, _)| (label.into(), greatest(extent).max(1) as usize);
    let extents = space.extents.iter().map(bound).collect();
    // This searches every order of up to four operands, and ever fewer as there are more.
    let mut steps = "auto"
        .optimize_path(&inputs.iter().collect::<Vec<_>>(), &set(&space.output), &extents, None)
        .map_err(|cause| {
            Problem::Fresh(ErrorKind::Limit, format!("no order was found: {cause}"))
        })?;
    steps.iter_mut().for_each(|step| step.sort_unstable());
    Ok(steps)
}
