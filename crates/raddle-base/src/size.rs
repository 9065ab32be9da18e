//! Sizes and offsets: polynomials over integers that are known only at run time.

use smallvec::SmallVec;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// An integer known only at run time. Its bounds mention only atoms with smaller ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Atom {
    /// The graph value that defines it.
    pub id: u32,
    /// The trace that it belongs to, so that one that escapes is caught; 0 in a finished graph.
    pub scope: u64,
}

/// A coefficient times a sorted product of atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Term {
    pub atoms: SmallVec<Atom, 1>,
    pub coefficient: i64,
}

/// An extent or an offset: a plain number, or a polynomial over run-time integers.
///
/// Equal polynomials compare equal. Arithmetic on plain numbers saturates, so an absurd size stays
/// absurd and is refused where it is used. With a run-time value in it, it wraps as `i64` arrays do.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size(Form);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Known(i64),
    /// Sorted, with no zero coefficient and at least one atom.
    Polynomial(Arc<Vec<Term>>),
}

/// The extents of an array's axes.
pub type Shape = SmallVec<Size, 4>;

impl Size {
    /// The number 0.
    pub const ZERO: Size = Size(Form::Known(0));
    /// The number 1.
    pub const ONE: Size = Size(Form::Known(1));

    /// The value, if it is known before the program runs.
    #[inline]
    pub fn known(&self) -> Option<i64> {
        match self.0 {
            Form::Known(value) => Some(value),
            Form::Polynomial(_) => None,
        }
    }

    /// The terms whose sum this is.
    pub fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Form::Known(0) => Vec::new(),
            &Form::Known(coefficient) => vec![Term { atoms: SmallVec::new(), coefficient }],
            Form::Polynomial(terms) => terms.to_vec(),
        }
    }

    /// The atoms that it mentions, possibly more than once.
    #[inline]
    pub fn atoms(&self) -> impl Iterator<Item = Atom> + '_ {
        let terms = match &self.0 {
            Form::Known(_) => &[][..],
            Form::Polynomial(terms) => terms,
        };
        terms.iter().flat_map(|term| term.atoms.iter().copied())
    }

    fn from_terms(mut terms: Vec<Term>) -> Size {
        terms.sort_unstable();
        terms.dedup_by(|next, kept| {
            let alike = next.atoms == kept.atoms;
            if alike {
                kept.coefficient = kept.coefficient.wrapping_add(next.coefficient);
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0);
        match &terms[..] {
            [] => Size::ZERO,
            [only] if only.atoms.is_empty() => only.coefficient.into(),
            _ => Size(Form::Polynomial(Arc::new(terms))),
        }
    }

    /// Replaces each atom.
    pub fn substitute(&self, replace: &mut impl FnMut(Atom) -> Size) -> Size {
        let Form::Polynomial(terms) = &self.0 else { return self.clone() };
        terms.iter().fold(Size::ZERO, |sum, term| {
            let factors = term.atoms.iter().map(|&atom| replace(atom));
            sum + factors.fold(Size::from(term.coefficient), |product, factor| product * factor)
        })
    }

    /// Replaces one atom.
    #[must_use]
    pub fn replacing(&self, atom: Atom, value: &Size) -> Size {
        self.substitute(&mut |other| if other == atom { value.clone() } else { other.into() })
    }

    /// The quotient, if `divisor` is one term that divides each of this size's terms.
    pub fn divide_exactly(&self, divisor: &Size) -> Option<Size> {
        if self == divisor && *divisor != 0 {
            return Some(Size::ONE);
        }
        let [divisor] = &divisor.terms()[..] else { return None };
        let mut terms = self.terms();
        for term in &mut terms {
            for atom in &divisor.atoms {
                let position = term.atoms.iter().position(|other| other == atom)?;
                term.atoms.remove(position);
            }
            if term.coefficient.checked_rem(divisor.coefficient)? != 0 {
                return None;
            }
            term.coefficient /= divisor.coefficient;
        }
        Some(Size::from_terms(terms))
    }

    /// The product of `sizes`: the number of elements of a shape.
    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(Size::ONE, |product, size| product * size)
    }

    #[inline]
    fn plus(&self, other: &Size) -> Size {
        match (&self.0, &other.0) {
            (Form::Known(x), Form::Known(y)) => x.saturating_add(*y).into(),
            _ => Size::from_terms([self.terms(), other.terms()].concat()),
        }
    }

    #[inline]
    fn minus(&self, other: &Size) -> Size {
        self.plus(&-other)
    }

    #[inline]
    fn times(&self, other: &Size) -> Size {
        match (&self.0, &other.0) {
            (Form::Known(x), Form::Known(y)) => x.saturating_mul(*y).into(),
            _ => self.times_polynomial(other),
        }
    }

    fn times_polynomial(&self, other: &Size) -> Size {
        let mut terms = Vec::new();
        for left in self.terms() {
            for mut term in other.terms() {
                term.atoms.extend(&left.atoms);
                term.atoms.sort_unstable();
                term.coefficient = term.coefficient.wrapping_mul(left.coefficient);
                terms.push(term);
            }
        }
        Size::from_terms(terms)
    }
}

impl Default for Size {
    fn default() -> Size {
        Size::ZERO
    }
}

impl From<Atom> for Size {
    fn from(atom: Atom) -> Size {
        Size::from_terms(vec![Term { atoms: [atom].into(), coefficient: 1 }])
    }
}

impl From<&Size> for Size {
    #[inline]
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Size {
            #[inline]
            fn from(value: $integer) -> Size {
                Size(Form::Known(i64::try_from(value).unwrap_or(i64::MAX)))
            }
        }
    )*};
}
from_integers!(i32, i64, isize, u32, usize);

impl PartialEq<i64> for Size {
    #[inline]
    fn eq(&self, other: &i64) -> bool {
        self.known() == Some(*other)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $body:ident),*) => {$(
        impl<T: Into<Size>> $name<T> for &Size {
            type Output = Size;
            #[inline]
            fn $method(self, other: T) -> Size {
                self.$body(&other.into())
            }
        }

        impl<T: Into<Size>> $name<T> for Size {
            type Output = Size;
            #[inline]
            fn $method(self, other: T) -> Size {
                self.$body(&other.into())
            }
        }
    )*};
}
operators!(Add add plus, Sub sub minus, Mul mul times);

impl Neg for &Size {
    type Output = Size;
    #[inline]
    fn neg(self) -> Size {
        self * -1
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.known() {
            return write!(formatter, "{value}");
        }
        for (position, term) in self.terms().iter().rev().enumerate() {
            let mut factors: Vec<_> = term.atoms.iter().map(|x| format!("n{}", x.id)).collect();
            if factors.is_empty() || term.coefficient.unsigned_abs() != 1 {
                factors.insert(0, term.coefficient.unsigned_abs().to_string());
            }
            let sign = if term.coefficient < 0 { "-" } else { ["", "+"][position.min(1)] };
            write!(formatter, "{sign}{}", factors.join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bounds;

    /// `n0` is in 1..=10, `n1` in 0..n0 and `n2` in -3..=2.
    struct Ranges;

    fn atom(id: u32) -> Size {
        Atom { id, scope: 0 }.into()
    }

    impl Bounds for Ranges {
        fn bounds(&self, of: Atom) -> (Size, Size) {
            match of.id {
                0 => (1.into(), 10.into()),
                1 => (0.into(), atom(0) - 1),
                _ => ((-3).into(), 2.into()),
            }
        }
    }

    #[test]
    fn polynomials_are_canonical() {
        let (n, k) = (atom(0), atom(1));
        assert_eq!((&n + &k) * (&n - &k), &n * &n - &k * &k);
        assert_eq!(&n + 3 - &n, 3);
        assert_eq!((&n * &k * 6).divide_exactly(&(&k * 2)), Some(&n * 3));
        assert_eq!((&n + 1).divide_exactly(&2.into()), None);
    }

    #[test]
    fn symbolic_bounds_cancel() {
        assert_eq!((atom(0) - atom(1)).least(&Ranges), 1);
        assert!(!atom(0).at_most(&atom(1), &Ranges));
    }

    #[test]
    fn huge_terms_do_not_cancel_in_a_bound() {
        let huge = (atom(0) - atom(1)) * (1i64 << 61);
        assert_eq!((huge.least(&Ranges), huge.greatest(&Ranges)), (1 << 61, i64::MAX));
        assert!(!huge.at_most(&9.into(), &Ranges));
    }

    #[test]
    fn bounds_hold_at_every_point() {
        let (n, k, s) = (atom(0), atom(1), atom(2));
        for size in [&s * &s - &k, &s * (&k - 4) + &n, &n * &k - &k * &k * &s] {
            let range = size.least(&Ranges)..=size.greatest(&Ranges);
            for point in (1..=10).flat_map(|n| (0..n * 6).map(move |x| [n, x / 6, x % 6 - 3])) {
                let value = size.substitute(&mut |atom| point[atom.id as usize].into());
                assert!(range.contains(&value.known().unwrap()), "{size} at {point:?}");
            }
        }
    }
}
