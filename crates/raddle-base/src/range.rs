//! The range of a size, from the bounds of its atoms.
//!
//! Bounds checks are left out on the strength of these, so they are worked out in 128 bits, and an
//! overflow even there proves nothing.

use crate::{Atom, Size};
use smallvec::SmallVec;

/// Knows the range of each atom.
pub trait Bounds {
    /// The least and the greatest value that `atom` can have.
    fn bounds(&self, atom: Atom) -> (Size, Size);
}

/// Sorted products of atoms with their coefficients.
type Wide = Vec<(SmallVec<Atom, 1>, i128)>;

fn widened(size: &Size, sign: i128) -> Wide {
    size.terms().into_iter().map(|term| (term.atoms, sign * i128::from(term.coefficient))).collect()
}

fn add_term(sum: &mut Wide, mut atoms: SmallVec<Atom, 1>, coefficient: i128) -> Option<()> {
    atoms.sort_unstable();
    match sum.iter_mut().find(|term| term.0 == atoms) {
        Some(term) => term.1 = term.1.checked_add(coefficient)?,
        None => sum.push((atoms, coefficient)),
    }
    sum.retain(|term| term.1 != 0);
    Some(())
}

fn negated(sum: &Wide) -> Option<Wide> {
    sum.iter()
        .map(|(atoms, coefficient)| Some((atoms.clone(), coefficient.checked_neg()?)))
        .collect()
}

fn least(sum: &Wide, bounds: &impl Bounds) -> Option<i128> {
    let Some(newest) = sum.iter().flat_map(|term| term.0.last()).copied().max() else {
        return Some(sum.first().map_or(0, |term| term.1));
    };
    // Where the sum is monotone in its newest atom, a symbolic bound of that atom can cancel against
    // the other terms, as `n` does in `n - k` for `k < n`.
    let (mut slope, mut rest): (Wide, Wide) =
        sum.iter().cloned().partition(|term| term.0.contains(&newest));
    slope.iter_mut().for_each(|term| term.0.truncate(term.0.len() - 1));
    let is_linear = slope.iter().all(|term| !term.0.contains(&newest));
    let (lower, upper) = bounds.bounds(newest);
    let end = match is_linear {
        true if least(&slope, bounds)? >= 0 => lower,
        true if least(&negated(&slope)?, bounds)? >= 0 => upper,
        _ => {
            return sum
                .iter()
                .try_fold(0i128, |total, term| total.checked_add(least_product(term, bounds)?));
        }
    };
    for (atoms, coefficient) in &slope {
        for (more, factor) in widened(&end, 1) {
            add_term(
                &mut rest,
                atoms.iter().chain(&more).copied().collect(),
                coefficient.checked_mul(factor)?,
            )?;
        }
    }
    least(&rest, bounds)
}

/// The least value of one term, by interval arithmetic.
fn least_product(
    (atoms, coefficient): &(SmallVec<Atom, 1>, i128),
    bounds: &impl Bounds,
) -> Option<i128> {
    let range = atoms.iter().try_fold([*coefficient; 2], |[low, high], &atom| {
        let (lower, upper) = bounds.bounds(atom);
        let [first, last] = [
            least(&widened(&lower, 1), bounds)?,
            least(&widened(&upper, -1), bounds)?.checked_neg()?,
        ];
        let corners = [
            low.checked_mul(first)?,
            low.checked_mul(last)?,
            high.checked_mul(first)?,
            high.checked_mul(last)?,
        ];
        Some([corners.into_iter().min()?, corners.into_iter().max()?])
    });
    Some(range?[0])
}

fn narrowed(bound: i128) -> i64 {
    bound.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Size {
    /// A number that this size never falls below, or `i64::MIN`.
    #[inline]
    pub fn least(&self, bounds: &impl Bounds) -> i64 {
        self.known().unwrap_or_else(|| least(&widened(self, 1), bounds).map_or(i64::MIN, narrowed))
    }

    /// A number that this size never rises above, or `i64::MAX`.
    #[inline]
    pub fn greatest(&self, bounds: &impl Bounds) -> i64 {
        let greatest = || least(&widened(self, -1), bounds)?.checked_neg();
        self.known().unwrap_or_else(|| greatest().map_or(i64::MAX, narrowed))
    }

    /// Whether `self <= other` can be proved.
    pub fn at_most(&self, other: &Size, bounds: &impl Bounds) -> bool {
        if let (Some(own), Some(other)) = (self.known(), other.known()) {
            return own <= other;
        }
        let mut difference = widened(other, 1);
        let subtracted = widened(self, -1)
            .into_iter()
            .try_for_each(|(atoms, x)| add_term(&mut difference, atoms, x));
        subtracted.and_then(|()| least(&difference, bounds)).is_some_and(|least| least >= 0)
    }
}
