//! Your own Rust and C functions, called from compiled code.
//!
//! An [`Elementwise`] callback takes scalars, and a [`Callback`] whole arrays. Both work wherever an operation does.
//! They must be pure: calls may be repeated, merged, dropped if unused, or made from several threads at once. A
//! panic or an `Err` makes the compiled call fail with its message.
//!
//! ```
//! use raddle::callback::Elementwise;
//! use raddle::{Array, grad};
//!
//! let root = Elementwise::new("cbrt", f64::cbrt).with_derivative(|x, root| vec![root / (3 * &x[0])]);
//! assert_eq!(grad(|x: &Array| root.call(&[x]))(&Array::scalar(8.0)).item::<f64>()?, 1.0 / 12.0);
//! # Ok::<(), raddle::Error>(())
//! ```

mod arrays;
mod c;
mod closures;
mod elementwise;
mod routine;

pub use arrays::Callback;
pub use c::CFunction;
pub use closures::{Returned, ScalarFunction, SliceFunction};
pub use elementwise::Elementwise;
