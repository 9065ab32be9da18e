//! The closures that `jit` takes, and the arguments that a compiled function is called with.

use crate::{Array, Tree};
use std::borrow::Borrow;
use std::marker::PhantomData;

/// A function of up to six [`Tree`]s, each taken by value or by reference, that gives a tree.
/// `Signature` only tells those forms apart, and is inferred.
pub trait Function<Signature> {
    /// The parameters, as a tuple of owned trees.
    type Input: Tree;
    /// The result.
    type Output: Tree;

    /// Calls the function.
    fn invoke(&self, input: Self::Input) -> Self::Output;
}

pub struct Owned<T>(PhantomData<T>);
pub struct Borrowed<T>(PhantomData<T>);

/// Implements `Function` for every way of taking the remaining parameters.
macro_rules! functions {
    ([$(($kind:ident $name:ident $marker:ident $($borrow:tt)?))*]) => {
        impl<Body, R: Tree, $($kind: Tree),*> Function<($($marker<$kind>,)*)> for Body
        where
            Body: Fn($($($borrow)? $kind),*) -> R,
        {
            type Input = ($($kind,)*);
            type Output = R;

            fn invoke(&self, ($($name,)*): Self::Input) -> R {
                self($($($borrow)? $name),*)
            }
        }
    };
    ([$($done:tt)*] $kind:ident $name:ident $($rest:tt)*) => {
        functions!([$($done)*]);
        functions!([$($done)* ($kind $name Owned)] $($rest)*);
        functions!([$($done)* ($kind $name Borrowed &)] $($rest)*);
    };
}

functions!([] A a B b C c D d E e F f);

/// What may be passed for a parameter of type `T`: a `T`, whose buffers are *donated* and may be
/// overwritten by the results; a `&T`, which is never written; or, for an [`Array`], a host number,
/// whose value can change from call to call without a new compilation.
pub trait Argument<T> {
    /// Whether the call may overwrite the argument's buffers.
    const DONATED: bool;
    /// What holds the tree during the call.
    type Held: Borrow<T>;

    /// Makes the argument a tree.
    fn hold(self) -> Self::Held;
}

impl<T: Tree> Argument<T> for T {
    const DONATED: bool = true;
    type Held = T;

    fn hold(self) -> T {
        self
    }
}

impl<'a, T: Tree> Argument<T> for &'a T {
    const DONATED: bool = false;
    type Held = &'a T;

    fn hold(self) -> &'a T {
        self
    }
}

macro_rules! host_numbers {
    ($($host:ty),*) => {$(
        impl Argument<Array> for $host {
            const DONATED: bool = false;
            type Held = Array;

            fn hold(self) -> Array {
                self.into()
            }
        }
    )*};
}

host_numbers!(bool, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
host_numbers!(crate::Complex<f32>, crate::Complex<f64>);
