//! The ways to write a shape.

use raddle_base::{Shape, Size};

/// A shape: `[2, 3]`, a slice or vector of extents, a tuple that mixes numbers and [`Size`]s, one
/// extent, or `()` for a scalar.
pub trait IntoShape {
    /// The extents.
    fn into_shape(self) -> Shape;
}

macro_rules! shapes {
    ($([$($generics:tt)*] $kind:ty, $this:pat => $extents:expr;)*) => {$(
        impl<$($generics)*> IntoShape for $kind {
            fn into_shape(self) -> Shape {
                let $this = self;
                $extents.into_iter().map(Into::<Size>::into).collect()
            }
        }
    )*};
}

shapes! {
    [T: Into<Size>, const N: usize] [T; N], this => this;
    [T: Into<Size> + Clone, const N: usize] &[T; N], this => this.iter().cloned();
    [T: Into<Size> + Clone] &[T], this => this.iter().cloned();
    [T: Into<Size>] Vec<T>, this => this;
    [T: Into<Size> + Clone] &Vec<T>, this => this.iter().cloned();
    [] Shape, this => this;
    [] &Shape, this => this;
    [] (), () => [0; 0];
    [] i32, this => [this];
    [] i64, this => [this];
    [] usize, this => [this];
    [] Size, this => [this];
    [] &Size, this => [this];
    [A: Into<Size>, B: Into<Size>] (A, B), (a, b) => [a.into(), b.into()];
    [A: Into<Size>, B: Into<Size>, C: Into<Size>] (A, B, C), (a, b, c) => [a.into(), b.into(), c.into()];
    [A: Into<Size>, B: Into<Size>, C: Into<Size>, D: Into<Size>] (A, B, C, D),
        (a, b, c, d) => [a.into(), b.into(), c.into(), d.into()];
    [A: Into<Size>, B: Into<Size>, C: Into<Size>, D: Into<Size>, E: Into<Size>] (A, B, C, D, E),
        (a, b, c, d, e) => [a.into(), b.into(), c.into(), d.into(), e.into()];
}
