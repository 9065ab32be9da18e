//! Trees: the nested containers of arrays that transforms and files take whole.

use crate::{Array, Error, ErrorKind, Result};
use raddle_base::DType;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash, Hasher};

/// A nested container of arrays: an [`Array`], a tuple, `Vec`, array, `Option`, `Box` or map of
/// trees, or a struct with `#[derive(Tree)]`.
///
/// Numbers, bools and strings are trees with no arrays. They are *fixed*: `jit` compiles afresh for
/// each value, and derivatives leave them alone.
///
/// ```
/// use raddle::{Array, Tree};
///
/// #[derive(Tree)]
/// struct Layer {
///     weights: Vec<Array>,
///     heads: usize,
/// }
///
/// let layer = Layer { weights: vec![Array::scalar(1.0), Array::scalar(2.0)], heads: 4 };
/// assert_eq!(layer.named()[1].0, "weights.1");
/// ```
pub trait Tree: Sized {
    /// Shows `visitor` each array, child and fixed value, always in the same order.
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>);

    /// The same structure with each array replaced, in the order of [`Tree::walk`].
    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self;

    /// The same structure with `function` applied to each array.
    fn map_arrays(&self, mut function: impl FnMut(&Array) -> Array) -> Self {
        self.rebuild(&mut function)
    }

    /// Combines the arrays of two trees of one structure. If the structures differ, every array of
    /// the result carries an error.
    #[track_caller]
    fn zip_map(&self, other: &Self, mut function: impl FnMut(&Array, &Array) -> Array) -> Self {
        match same_structure(self, other, "zip_map") {
            Ok(()) => {
                let pairs = self.arrays().into_iter().zip(other.arrays());
                with_arrays(self, pairs.map(|(own, other)| function(own, other)))
            }
            Err(error) => failed_like(self, &error),
        }
    }

    /// The arrays, in order.
    fn arrays(&self) -> Vec<&Array> {
        let mut arrays = Vec::new();
        self.walk(&mut arrays);
        arrays
    }

    /// The arrays with their paths, such as `blocks.0.weight`, in order.
    fn named(&self) -> Vec<(String, &Array)> {
        let mut names = Names { path: Vec::new(), found: Vec::new() };
        self.walk(&mut names);
        names.found
    }
}

/// What [`Tree::walk`] reports to.
pub trait Visitor<'tree>: Sized {
    /// Meets an array.
    fn array(&mut self, array: &'tree Array);

    /// Meets a value that is part of the structure, such as a length or a setting.
    fn fixed(&mut self, _value: &impl Hash) {}

    /// Meets a field or an item, and walks it.
    fn child(&mut self, _name: &dyn Display, child: &'tree impl Tree) {
        child.walk(self);
    }
}

impl<'tree> Visitor<'tree> for Vec<&'tree Array> {
    fn array(&mut self, array: &'tree Array) {
        self.push(array);
    }
}

struct Names<'tree> {
    path: Vec<String>,
    found: Vec<(String, &'tree Array)>,
}

impl<'tree> Visitor<'tree> for Names<'tree> {
    fn array(&mut self, array: &'tree Array) {
        self.found.push((self.path.join("."), array));
    }

    fn child(&mut self, name: &dyn Display, child: &'tree impl Tree) {
        self.path.push(name.to_string());
        child.walk(self);
        self.path.pop();
    }
}

/// Keeps everything that is hashed into it, so that equal records mean equal values.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Record(pub smallvec::SmallVec<u64, 24>);

impl Hasher for Record {
    fn write(&mut self, bytes: &[u8]) {
        self.0.push(bytes.len() as u64);
        let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        self.0.extend(bytes.chunks(8).map(word));
    }

    #[inline]
    fn write_u8(&mut self, word: u8) {
        self.0.push(word.into());
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.0.push(word.into());
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0.push(word);
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.0.push(word as u64);
    }

    fn finish(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one(&self.0)
    }
}

/// Fails unless two trees have their arrays in the same places.
#[track_caller]
pub(crate) fn same_structure<T: Tree>(first: &T, second: &T, operation: &str) -> Result<()> {
    let (first, second) = (first.named(), second.named());
    let name = |list: &[(String, _)], at: usize| list.get(at).map(|x| format!("`{}`", x.0));
    match (0..first.len().max(second.len())).find(|&at| name(&first, at) != name(&second, at)) {
        None => Ok(()),
        Some(at) => {
            let [first, second] =
                [&first, &second].map(|x| name(x, at).unwrap_or("nothing".into()));
            let problem = format!("one tree has {first} where the other has {second}");
            Err(Error::new(ErrorKind::Shape, operation, problem))
        }
    }
}

/// The structure of `tree` around `arrays`, of which there must be as many as it has.
#[inline]
pub(crate) fn with_arrays<T: Tree>(tree: &T, arrays: impl IntoIterator<Item = Array>) -> T {
    let mut arrays = arrays.into_iter();
    tree.rebuild(&mut |_| {
        arrays.next().unwrap_or_else(|| {
            let problem = "`Tree::rebuild` replaces more arrays than `Tree::walk` shows";
            Array::failed(Error::new(ErrorKind::Value, "rebuild", problem))
        })
    })
}

/// The structure of `tree`, with `error` in every array.
pub(crate) fn failed_like<T: Tree>(tree: &T, error: &Error) -> T {
    tree.map_arrays(|array| {
        let state = crate::array::State::Failed(error.clone());
        Array::new(array.0.kind.clone(), false, state)
    })
}

impl Tree for Array {
    #[inline]
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        visitor.array(self);
    }

    #[inline]
    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Array {
        replace(self)
    }
}

macro_rules! fixed {
    ($($kind:ty),* => |$this:ident| $identity:expr) => {$(
        impl Tree for $kind {
            fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
                let $this = self;
                visitor.fixed(&$identity);
            }

            fn rebuild(&self, _: &mut impl FnMut(&Array) -> Array) -> Self {
                Clone::clone(self)
            }
        }
    )*};
}

fixed!((), bool, char, String, &'static str, DType => |this| this);
fixed!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |this| this);
fixed!(f32, f64 => |this| this.to_bits());

macro_rules! tuples {
    ($(($($kind:ident $position:tt),*))*) => {$(
        impl<$($kind: Tree),*> Tree for ($($kind,)*) {
            #[inline]
            fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
                $(visitor.child(&$position, &self.$position);)*
            }

            #[inline]
            fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
                ($(self.$position.rebuild(replace),)*)
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

fn walk_items<'tree>(items: &'tree [impl Tree], visitor: &mut impl Visitor<'tree>) {
    visitor.fixed(&items.len());
    items.iter().enumerate().for_each(|(position, item)| visitor.child(&position, item));
}

impl<T: Tree> Tree for Vec<T> {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        walk_items(self, visitor);
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
        self.iter().map(|item| item.rebuild(replace)).collect()
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        walk_items(self, visitor);
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
        self.each_ref().map(|item| item.rebuild(replace))
    }
}

impl<T: Tree> Tree for Option<T> {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        visitor.fixed(&self.is_some());
        self.iter().for_each(|item| item.walk(visitor));
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
        self.as_ref().map(|item| item.rebuild(replace))
    }
}

impl<T: Tree> Tree for Box<T> {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        (**self).walk(visitor);
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
        Box::new((**self).rebuild(replace))
    }
}

macro_rules! maps {
    ($([$($generics:tt)*] $kind:ty),*) => {$(
        /// Entries are taken in the order of their keys.
        impl<K: Ord + Hash + Clone + Display, T: Tree, $($generics)*> Tree for $kind {
            fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
                visitor.fixed(&self.len());
                for (key, item) in self.iter().collect::<BTreeMap<_, _>>() {
                    visitor.fixed(key);
                    visitor.child(key, item);
                }
            }

            fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Self {
                let sorted = self.iter().collect::<BTreeMap<_, _>>().into_iter();
                sorted.map(|(key, item)| (key.clone(), item.rebuild(replace))).collect()
            }
        }
    )*};
}

maps!([] BTreeMap<K, T>, [S: BuildHasher + Default] HashMap<K, T, S>);
