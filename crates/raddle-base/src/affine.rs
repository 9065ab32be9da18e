//! Affine expressions: how an index or an address follows from a list of variables.

use crate::{Bounds, Size};
use smallvec::SmallVec;
use std::fmt;

/// `offset + Σ coefficient · variable`. The variables are the axes of a view or the iterators of
/// a nest, by position.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    /// The value when every variable is 0.
    pub offset: Size,
    /// Sorted by variable, with no zero coefficient.
    terms: SmallVec<(usize, Size), 1>,
}

impl Affine {
    /// An expression with no variable.
    pub fn constant(offset: impl Into<Size>) -> Affine {
        Affine { offset: offset.into(), terms: SmallVec::new() }
    }

    /// One variable.
    pub fn variable(variable: usize) -> Affine {
        Affine { offset: Size::ZERO, terms: [(variable, Size::ONE)].into() }
    }

    /// The first `count` variables, in order.
    pub fn identity(count: usize) -> Vec<Affine> {
        (0..count).map(Affine::variable).collect()
    }

    /// The variables that it mentions, in order, with their coefficients.
    pub fn terms(&self) -> &[(usize, Size)] {
        &self.terms
    }

    /// The coefficient of `variable`.
    pub fn coefficient(&self, variable: usize) -> Size {
        self.terms.iter().find(|term| term.0 == variable).map_or(Size::ZERO, |term| term.1.clone())
    }

    /// Whether it mentions `variable`.
    pub fn uses(&self, variable: usize) -> bool {
        self.terms.iter().any(|term| term.0 == variable)
    }

    /// The variable that this is exactly, if any.
    pub fn as_variable(&self) -> Option<usize> {
        match &self.terms[..] {
            [(variable, coefficient)] if *coefficient == 1 && self.offset == 0 => Some(*variable),
            _ => None,
        }
    }

    /// The number that this is, if it mentions no variable and no atom.
    pub fn known(&self) -> Option<i64> {
        self.offset.known().filter(|_| self.terms.is_empty())
    }

    /// Adds `coefficient · variable`.
    #[must_use]
    pub fn plus_term(mut self, variable: usize, coefficient: impl Into<Size>) -> Affine {
        let coefficient = coefficient.into();
        match self.terms.binary_search_by_key(&variable, |term| term.0) {
            Ok(position) => self.terms[position].1 = &self.terms[position].1 + coefficient,
            Err(position) => self.terms.insert(position, (variable, coefficient)),
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// Adds `factor · other`.
    #[must_use]
    pub fn plus_scaled(mut self, other: &Affine, factor: &Size) -> Affine {
        self.offset = &self.offset + &other.offset * factor;
        other.terms.iter().fold(self, |sum, (variable, x)| sum.plus_term(*variable, x * factor))
    }

    /// Replaces each variable by the expression at its position.
    pub fn compose(&self, variables: &[Affine]) -> Affine {
        self.substitute(|variable| variables[variable].clone())
    }

    /// Replaces each variable.
    pub fn substitute(&self, mut replace: impl FnMut(usize) -> Affine) -> Affine {
        if let Some(variable) = self.as_variable() {
            return replace(variable);
        }
        let start = Affine::constant(&self.offset);
        self.terms.iter().fold(start, |sum, (variable, x)| sum.plus_scaled(&replace(*variable), x))
    }

    /// The least and the greatest value over `shape`, if the variables are its axes and it is not
    /// empty.
    pub fn range(&self, shape: &[Size], bounds: &impl Bounds) -> Option<(i64, i64)> {
        let start = (self.offset.least(bounds), self.offset.greatest(bounds));
        self.terms.iter().try_fold(start, |(least, greatest), (axis, coefficient)| {
            let reach = coefficient.known()?.checked_mul(shape.get(*axis)?.greatest(bounds) - 1)?;
            Some((least.checked_add(reach.min(0))?, greatest.checked_add(reach.max(0))?))
        })
    }

    /// As [`Affine::range`], as sizes. The coefficients must be known.
    pub fn ends(&self, shape: &[Size]) -> Option<[Size; 2]> {
        let mut ends = [self.offset.clone(), self.offset.clone()];
        for (axis, step) in &self.terms {
            let end = &mut ends[usize::from(step.known()? > 0)];
            *end = &*end + step * (shape.get(*axis)? - 1);
        }
        Some(ends)
    }

    /// Whether it provably stays from 0 to below `extent` over `shape`.
    pub fn stays_within(&self, shape: &[Size], extent: &Size, bounds: &impl Bounds) -> bool {
        self.ends(shape).is_some_and(|[first, last]| {
            Size::ZERO.at_most(&first, bounds) && (last + 1).at_most(extent, bounds)
        })
    }

    /// The point of `from` that `index` takes to each cell of `to`, if it only permutes and flips all
    /// of the axes, and adds some of extent 1.
    pub fn inverse(index: &[Affine], from: &[Size], to: &[Size]) -> Option<Vec<Affine>> {
        let mut inverse = vec![None; from.len()];
        for (axis, (expression, extent)) in index.iter().zip(to).enumerate() {
            match expression.terms() {
                [] if *extent == 1 => {}
                [(used, step)] if from.get(*used) == Some(extent) && inverse[*used].is_none() => {
                    let is_whole = (*step == 1 && expression.offset == 0)
                        || (*step == -1 && expression.offset == extent - 1);
                    let back = Affine::constant(&expression.offset).plus_term(axis, step);
                    inverse[*used] = Some(is_whole.then_some(back)?);
                }
                _ => return None,
            }
        }
        inverse.into_iter().collect()
    }

    /// The offset and the coefficients.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        std::iter::once(&self.offset).chain(self.terms.iter().map(|term| &term.1))
    }

    /// Rewrites the offset and the coefficients.
    pub fn map_sizes(&self, rewrite: &mut impl FnMut(&Size) -> Size) -> Affine {
        let start = Affine::constant(rewrite(&self.offset));
        self.terms.iter().fold(start, |sum, (variable, x)| sum.plus_term(*variable, rewrite(x)))
    }
}

impl fmt::Debug for Affine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |(variable, coefficient): &(usize, Size)| match coefficient.known() {
            Some(1) => format!("i{variable}"),
            Some(factor) => format!("{factor}*i{variable}"),
            None => format!("({coefficient})*i{variable}"),
        };
        let mut parts: Vec<_> = self.terms.iter().map(term).collect();
        if parts.is_empty() || self.offset != 0 {
            parts.push(self.offset.to_string());
        }
        formatter.write_str(&parts.join("+").replace("+-", "-"))
    }
}
