//! Reductions and scans by the user's own operator.
//!
//! They combine neighbours level by level, so they keep the order, round as a pairwise sum does, and get
//! their derivatives from the operator's. An extent known only at run time takes a loop instead.

use super::loops::with_one_length;
use super::staging::{arrays_of, filled, fitted, name_of, own, require_alike, staged};
use crate::engine::record::{Problem, Site, at_site, site, with_weakness};
use crate::ops::Checked;
use crate::ops::axes::resolve;
use crate::ops::promote::convert;
use crate::ops::views::move_axes;
use crate::tree::with_arrays;
use crate::{Array, Slice, Tree, concatenate, cond, scan, vmap, zeros};
use raddle_base::Size;

struct Operator<'a, T> {
    function: &'a dyn Fn(&T, &T) -> T,
    site: Site,
}

fn rows<T: Tree>(tree: &T, start: i64, stop: i64, step: isize) -> T {
    tree.map_arrays(|x| x.get(Slice::from(start..stop).step(step)))
}

impl<T: Tree> Operator<'_, T> {
    fn apply(&self, first: &T, second: &T) -> T {
        let result = at_site(None, || (self.function)(first, second));
        let fit = |((path, like), given): ((String, &Array), Array)| {
            let misfit = || {
                format!(
                    "the operator takes {} as {:?}, but gives {:?}",
                    name_of("its operand", &path),
                    like.0.kind,
                    given.0.kind
                )
            };
            match given.is_weak() || given.dtype() == like.dtype() {
                true => fitted(&given, like.dtype(), like.shape(), misfit),
                false => Err(Problem::dtype(misfit())),
            }
        };
        let fitted = own(self.site, || {
            require_alike(first, &result, "what the operator takes and gives")?;
            first.named().into_iter().zip(arrays_of(&result)?).map(fit).collect()
        });
        filled(first, fitted, self.site)
    }

    /// Combines each row of `first` with that of `second`.
    fn by_rows(&self, first: T, second: T) -> T {
        vmap(|(first, second): &(T, T)| self.apply(first, second))(&(first, second))
    }

    /// Combines the rows in pairs, leaving out an odd one at the end.
    fn pairs(&self, tree: &T, length: i64) -> T {
        self.by_rows(rows(tree, 0, length - 1, 2), rows(tree, 1, length, 2))
    }

    fn total(&self, start: T, tree: &T, length: &Size) -> T {
        let Some(mut length) = length.known() else {
            return scan(|so_far: T, row: T| (self.apply(&so_far, &row), ()), start, tree).0;
        };
        let (mut level, mut odd_ones) = (tree.map_arrays(Array::clone), Vec::new());
        while length > 0 {
            odd_ones.extend((length % 2 == 1).then(|| level.map_arrays(|x| x.get(-1))));
            level = if length > 1 { self.pairs(&level, length) } else { level };
            length /= 2;
        }
        odd_ones.iter().rfold(start, |so_far, next| self.apply(&so_far, next))
    }

    fn prefixes(&self, tree: &T, length: &Size) -> T {
        let Some(length) = length.known() else {
            let first = tree.map_arrays(|x| zeros(&x.shape()[1..], x.dtype()));
            let step = |(is_first, so_far): (Array, T), row: T| {
                let next =
                    cond(&is_first, || row.map_arrays(Array::clone), || self.apply(&so_far, &row));
                ((Array::scalar(false), next.map_arrays(Array::clone)), next)
            };
            return scan(step, (Array::scalar(true), first), tree).1;
        };
        if length < 2 {
            return tree.map_arrays(Array::clone);
        }
        let odd = self.prefixes(&self.pairs(tree, length), &(length / 2).into());
        let even = self.by_rows(rows(&odd, 0, (length - 1) / 2, 1), rows(tree, 2, length, 2));
        let even =
            rows(tree, 0, 1, 1).zip_map(&even, |first, others| concatenate(&[first, others], 0));
        let with_even =
            tree.zip_map(&even, |x, even| x.zeros_like().at(Slice::from(0..).step(2)).set(even));
        with_even.zip_map(&odd, |x, odd| x.at(Slice::from(1..).step(2)).set(odd))
    }
}

/// The tree with `axis` first, and that axis's extent.
fn along<T: Tree>(tree: &T, axis: isize) -> Checked<(Size, T)> {
    let front = |x: &Array| move_axes(x, resolve(axis, x.ndim())?, 1, 0);
    with_one_length(
        &with_arrays(tree, arrays_of(tree)?.iter().map(front).collect::<Checked<Vec<_>>>()?),
        None,
    )
}

/// Combines `start` and the slices of `tree` along `axis`, in order. `operator` must be associative, and
/// need not be commutative. `start` is broadcast to a slice.
///
/// ```
/// use raddle::{Array, DType, eye, reduce};
///
/// let steps = Array::from_slice(&[1, 1, 1, 0], [2, 2]).broadcast_to([10, 2, 2]);
/// let power = reduce(|a: &Array, b: &Array| a.matmul(b), &eye(2, DType::I32), &steps, 0);
/// assert_eq!(power.get((0, 1)).item::<i32>()?, 55);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn reduce<T: Tree>(operator: impl Fn(&T, &T) -> T, start: &T, tree: &T, axis: isize) -> T {
    let site = site("reduce");
    let total = || {
        let (length, tree) = along(tree, axis)?;
        require_alike(start, &tree, "the start and the operands")?;
        let spread = |(start, x): (&Array, &Array)| {
            convert(start, x.dtype())
                .map(|start| with_weakness(start.broadcast_to(&x.shape()[1..]), x.is_weak()))
        };
        let start: Checked<Vec<_>> =
            start.arrays().into_iter().zip(tree.arrays()).map(spread).collect();
        arrays_of(&Operator { function: &operator, site }.total(
            with_arrays(&tree, start?),
            &tree,
            &length,
        ))
    };
    staged(site, || filled(start, own(site, total), site))
}

/// Each slice of `tree` along `axis` combined with all those before it, or with all after it if `reverse`.
/// `operator` must be associative. It takes what has been combined so far, and then what comes next.
///
/// ```
/// use raddle::{Array, associative_scan};
///
/// // Composes the maps x -> a x + b, which solves a linear recurrence.
/// let compose = |f: &(Array, Array), g: &(Array, Array)| (&f.0 * &g.0, &f.1 * &g.0 + &g.1);
/// let maps = (Array::from([2i64; 4]), Array::from([1i64; 4]));
/// assert_eq!(associative_scan(compose, &maps, 0, false).1.to_vec::<i64>()?, [1, 3, 7, 15]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn associative_scan<T: Tree>(
    operator: impl Fn(&T, &T) -> T,
    tree: &T,
    axis: isize,
    reverse: bool,
) -> T {
    let site = site("associative_scan");
    let turn = |tree: T| if reverse { tree.map_arrays(|x| x.flip(0)) } else { tree };
    let prefixes = || {
        let (length, front) = along(tree, axis)?;
        let found = turn(Operator { function: &operator, site }.prefixes(&turn(front), &length));
        arrays_of(&found)?.iter().map(|x| move_axes(x, 0, 1, resolve(axis, x.ndim())?)).collect()
    };
    staged(site, || filled(tree, own(site, prefixes), site))
}
