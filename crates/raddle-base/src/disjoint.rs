//! Proves that two LMADs have no cell in common.
//!
//! A common cell is a solution of `Σ stride · index = distance` within the ranges of the indices. The
//! index with the longest stride can have only the few values that leave the others within reach of the
//! rest, so each of those is tried in turn. Whatever is not proved counts as an overlap.

use crate::{Affine, Bounds, Lmad, Size};

/// How many values of one index are tried on each side of the likeliest.
const MOST_TRIES: i64 = 6;

/// A stride that is not negative, and the least and the greatest multiple of it.
struct Dimension {
    stride: Size,
    range: [Size; 2],
}

fn greatest_common_divisor(first: i64, second: i64) -> i64 {
    if second == 0 { first.abs() } else { greatest_common_divisor(second, first % second) }
}

/// The least and the greatest sum.
fn reach(dimensions: &[Dimension]) -> [Size; 2] {
    [0, 1].map(|end| dimensions.iter().fold(Size::ZERO, |sum, x| sum + &x.stride * &x.range[end]))
}

/// Something near `distance / stride`, by the stride's leading term.
fn quotient(distance: &Size, stride: &Size) -> Size {
    let Some(lead) = stride.terms().into_iter().max_by_key(|term| term.atoms.len()) else {
        return Size::ZERO;
    };
    let monomial =
        |atoms: &[crate::Atom]| atoms.iter().fold(Size::ONE, |product, &atom| product * atom);
    distance.terms().iter().fold(Size::ZERO, |sum, term| {
        let factor = (term.coefficient as f64 / lead.coefficient as f64).round() as i64;
        sum + monomial(&term.atoms)
            .divide_exactly(&monomial(&lead.atoms))
            .map_or(Size::ZERO, |x| x * factor)
    })
}

fn has_no_solution(dimensions: &[Dimension], distance: &Size, bounds: &impl Bounds) -> bool {
    let is_below = |first: &Size, second: &Size| (first + 1).at_most(second, bounds);
    let [least, greatest] = reach(dimensions);
    if is_below(distance, &least) || is_below(&greatest, distance) {
        return true;
    }
    let Some((Dimension { stride, range }, others)) = dimensions.split_first() else {
        return false;
    };
    let step = dimensions
        .iter()
        .flat_map(|x| x.stride.terms())
        .map(|x| x.coefficient)
        .fold(0, greatest_common_divisor);
    let mut leftovers = distance.terms().into_iter().filter(|term| term.coefficient % step != 0);
    if leftovers.next().is_some_and(|term| term.atoms.is_empty()) && leftovers.next().is_none() {
        return true;
    }
    let (likeliest, rest) = (quotient(distance, stride), reach(others));
    // Whether this index, and each one beyond it in that direction, is out of range or out of reach.
    let is_past = |index: &Size, direction: i64| match direction {
        1 => is_below(&range[1], index) || is_below(&(distance - stride * index), &rest[0]),
        _ => is_below(index, &range[0]) || is_below(&rest[1], &(distance - stride * index)),
    };
    [1, -1].into_iter().all(|direction| {
        for index in (0..MOST_TRIES).map(|tried| &likeliest + direction * tried + direction.min(0))
        {
            if is_past(&index, direction) {
                return true;
            } else if !is_past(&index, -direction)
                && !has_no_solution(others, &(distance - stride * &index), bounds)
            {
                return false;
            }
        }
        false
    })
}

impl Lmad {
    /// The values that `expression` takes over `shape`, if its variables are the axes of that.
    pub fn of(expression: &Affine, shape: &[Size]) -> Option<Lmad> {
        let terms = expression.terms().iter();
        let counts = terms.clone().map(|term| shape.get(term.0).cloned()).collect::<Option<_>>()?;
        Some(Lmad {
            offset: expression.offset.clone(),
            counts,
            strides: terms.map(|x| x.1.clone()).collect(),
        })
    }

    /// Whether it can be proved that the two have no position in common, for any values of the atoms.
    pub fn is_disjoint_from(&self, other: &Lmad, bounds: &impl Bounds) -> bool {
        let mut dimensions: Vec<Dimension> = Vec::new();
        for (lmad, sign) in [(self, 1), (other, -1)] {
            for (count, stride) in
                lmad.counts.iter().zip(&lmad.strides).filter(|x| *x.0 != 1 && *x.1 != 0)
            {
                let (stride, range) = match stride * sign {
                    stride if stride.least(bounds) >= 0 => (stride, [Size::ZERO, count - 1]),
                    stride if stride.greatest(bounds) <= 0 => {
                        (-&stride, [Size::ONE - count, Size::ZERO])
                    }
                    _ => return false,
                };
                match dimensions.iter_mut().find(|dimension| dimension.stride == stride) {
                    Some(same) => same.range = [0, 1].map(|end| &same.range[end] + &range[end]),
                    None => dimensions.push(Dimension { stride, range }),
                }
            }
        }
        dimensions.sort_by_key(|dimension| std::cmp::Reverse(dimension.stride.greatest(bounds)));
        has_no_solution(&dimensions, &(&other.offset - &self.offset), bounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Atom;
    use std::collections::HashSet;

    /// `n0` is within the range, and `n1` within `0..n0`.
    struct Ranges(i64, i64);

    impl Bounds for Ranges {
        fn bounds(&self, atom: Atom) -> (Size, Size) {
            if atom.id == 0 { (self.0.into(), self.1.into()) } else { (Size::ZERO, atom_of(0) - 1) }
        }
    }

    fn atom_of(id: u32) -> Size {
        Atom { id, scope: 0 }.into()
    }

    fn lmad<const N: usize>(offset: Size, axes: [(Size, Size); N]) -> Lmad {
        let (counts, strides) = axes.into_iter().unzip();
        Lmad { offset, counts, strides }
    }

    fn cells(lmad: &Lmad, atoms: [i64; 2]) -> HashSet<i64> {
        let value = |size: &Size| {
            size.substitute(&mut |atom| atoms[atom.id as usize].into()).known().unwrap()
        };
        lmad.counts.iter().zip(&lmad.strides).fold(
            [value(&lmad.offset)].into(),
            |cells, (count, stride)| {
                cells
                    .iter()
                    .flat_map(|cell| (0..value(count)).map(move |x| cell + x * value(stride)))
                    .collect()
            },
        )
    }

    #[test]
    fn a_proof_holds_at_every_value_of_the_atoms_and_most_disjoint_pairs_get_one() {
        let (mut random, (n, k)) = (fastrand::Rng::with_seed(5), (atom_of(0), atom_of(1)));
        let (mut disjoint, mut proved) = (0, 0);
        for case in 0..40_000 {
            let mut size = |choices: &[Size], spread: i64| match case % 2 {
                0 => Size::from(random.i64(-3 * spread..=3 * spread)),
                _ => random.choice(choices).unwrap() + random.i64(-spread..=spread) / 2,
            };
            let mut any = || {
                let offset = size(&[Size::ZERO, k.clone(), n.clone(), &k * &n, &k * &n + &k], 5);
                let axes = [(); 3].map(|()| {
                    let count = size(&[2.into(), 2.into(), &k + 1, &n - &k], 1);
                    (
                        count.known().map_or(count, |x| (1 + x.abs()).into()),
                        size(&[1.into(), 2.into(), n.clone(), -&n, &n * 2, Size::ZERO], 3),
                    )
                });
                let rank = 1 + case / 2 % 3;
                let whole = lmad(offset, axes);
                Lmad {
                    counts: whole.counts[..rank].into(),
                    strides: whole.strides[..rank].into(),
                    ..whole
                }
            };
            let (first, second) = (any(), any());
            let mut points = (3..=6).flat_map(|n| (0..n).map(move |k| [n, k]));
            let is_disjoint =
                points.all(|atoms| cells(&first, atoms).is_disjoint(&cells(&second, atoms)));
            let is_proved = first.is_disjoint_from(&second, &Ranges(3, 6));
            assert!(is_disjoint || !is_proved, "{first:?} overlaps {second:?}");
            (disjoint, proved) =
                (disjoint + usize::from(is_disjoint), proved + usize::from(is_proved));
        }
        assert!(proved * 10 >= disjoint * 8, "{proved} of {disjoint}");
    }

    #[test]
    fn interleaved_parts_of_a_matrix_of_any_size_are_told_apart() {
        let (n, k, one, ranges) = (atom_of(0), atom_of(1), Size::ONE, Ranges(2, 1 << 20));
        let rest = &n - &k - 1;
        let interior =
            lmad((&k + 1) * (&n + 1), [(rest.clone(), n.clone()), (rest.clone(), one.clone())]);
        assert!(
            interior
                .is_disjoint_from(&lmad((&k + 1) * &n + &k, [(rest.clone(), n.clone())]), &ranges)
        );
        assert!(
            interior
                .is_disjoint_from(&lmad(&k * (&n + 1) + 1, [(rest.clone(), one.clone())]), &ranges)
        );
        let columns = |first: i64| lmad(first.into(), [(n.clone(), &n * 2), (n.clone(), 2.into())]);
        assert!(columns(0).is_disjoint_from(&columns(1), &ranges));

        // The blocks on an anti-diagonal, against the bars above them and to their left.
        let (side, block) = (&n * 16 + 1, Size::from(16));
        let diagonal = (&k + 1, &side * 16 - 16);
        let blocks = lmad(
            &k * 16 + &side + 1,
            [diagonal.clone(), (block.clone(), side.clone()), (block.clone(), one.clone())],
        );
        let left = lmad(&k * 16, [diagonal.clone(), (&block + 1, side.clone())]);
        let above = |offset: Size| lmad(offset, [diagonal.clone(), (block.clone(), one.clone())]);
        assert!(
            blocks.is_disjoint_from(&left, &ranges)
                && blocks.is_disjoint_from(&above(&k * 16 + 1), &ranges)
        );
        assert!(!blocks.is_disjoint_from(&above(&k * 16 + 1 + &side), &ranges));
    }
}
