//! Typed Rust functions as functions on bytes.

use crate::{Array, Complex, DType, Element, Scalar, bf16, f16};
use raddle_base::Cause;
use std::borrow::Cow;

/// What a callback returns: its value, or a `Result` of that whose error is an error type or a string.
pub trait Returned {
    /// The value, without the `Result`.
    type Value;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Value, Cause>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> Returned for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, Cause> {
        self.map_err(|error| error.into().into())
    }
}

macro_rules! plain {
    ($($kind:ty),*) => {$(
        impl Returned for $kind {
            type Value = $kind;

            #[inline]
            fn into_result(self) -> Result<$kind, Cause> {
                Ok(self)
            }
        }
    )*};
}
plain!(
    (),
    Vec<Array>,
    bool,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    f16,
    bf16,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>
);

/// A function of one to six [`Element`]s that returns one.
pub trait ScalarFunction<Signature>: Send + Sync + 'static {
    #[doc(hidden)]
    fn dtypes() -> (Vec<DType>, DType);

    #[doc(hidden)]
    fn invoke(&self, operands: &[&[u8]], result: &mut [u8]) -> Result<(), Cause>;
}

/// A function of one to four slices of [`Element`]s, and then one to three mutable ones.
pub trait SliceFunction<Signature>: Send + Sync + 'static {
    #[doc(hidden)]
    fn dtypes() -> [Vec<DType>; 2];

    #[doc(hidden)]
    fn invoke(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Result<(), Cause>;
}

#[inline]
fn element<T: Element>(bytes: &[u8]) -> T {
    if T::DTYPE == DType::Bool {
        return T::from_scalar(Scalar::from(bytes[0] != 0));
    }
    // SAFETY: the slice has the bytes of one element, and any bytes are a valid element but a bool.
    unsafe { bytes[..size_of::<T>()].as_ptr().cast::<T>().read_unaligned() }
}

/// Copies only what is misaligned, and bools, which compiled code may store as any byte.
fn elements<T: Element>(bytes: &[u8]) -> Cow<'_, [T]> {
    let start = bytes.as_ptr().cast::<T>();
    if T::DTYPE == DType::Bool || !start.is_aligned() {
        return bytes.chunks_exact(size_of::<T>()).map(element).collect();
    }
    // SAFETY: it is aligned and within the slice, and any bytes are a valid element but a bool.
    Cow::Borrowed(unsafe { std::slice::from_raw_parts(start, bytes.len() / size_of::<T>()) })
}

#[inline]
fn elements_mut<T: Element>(bytes: &mut [u8]) -> &mut [T] {
    let start = bytes.as_mut_ptr().cast::<T>();
    if bytes.is_empty() {
        return &mut [];
    }
    assert!(start.is_aligned(), "a routine's results are aligned");
    if T::DTYPE == DType::Bool {
        bytes.fill(0);
    }
    // SAFETY: it is aligned and within the slice, and the bytes are valid elements, which have no padding.
    unsafe {
        std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len() / size_of::<T>())
    }
}

macro_rules! scalar_functions {
    ($(($($kind:ident $position:tt),*))*) => {$(
        impl<Function, R: Returned<Value: Element>, $($kind: Element),*> ScalarFunction<fn($($kind),*) -> R> for Function
        where
            Function: Fn($($kind),*) -> R + Send + Sync + 'static,
        {
            fn dtypes() -> (Vec<DType>, DType) {
                (vec![$($kind::DTYPE),*], R::Value::DTYPE)
            }

            #[inline]
            fn invoke(&self, operands: &[&[u8]], result: &mut [u8]) -> Result<(), Cause> {
                elements_mut(result)[0] = self($(element(operands[$position])),*).into_result()?;
                Ok(())
            }
        }
    )*};
}

scalar_functions! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

macro_rules! slice_functions {
    ($($operands:tt)*) => {$(
        slice_function!($operands (X x));
        slice_function!($operands (X x, Y y));
        slice_function!($operands (X x, Y y, Z z));
    )*};
}

macro_rules! slice_function {
    (($($kind:ident $position:tt),*) ($($given:ident $name:ident),*)) => {
        impl<Function, R: Returned<Value = ()>, $($kind: Element,)* $($given: Element),*>
            SliceFunction<fn($($kind),*) -> ($($given,)* R)> for Function
        where
            Function: Fn($(&[$kind],)* $(&mut [$given]),*) -> R + Send + Sync + 'static,
        {
            fn dtypes() -> [Vec<DType>; 2] {
                [vec![$($kind::DTYPE),*], vec![$($given::DTYPE),*]]
            }

            fn invoke(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Result<(), Cause> {
                let [$($name),*] = results else { unreachable!("the call checks the results' types") };
                self($(&elements(operands[$position]),)* $(elements_mut($name)),*).into_result()
            }
        }
    };
}

slice_functions! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
}
