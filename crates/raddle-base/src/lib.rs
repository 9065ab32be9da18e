//! The vocabulary that every other crate shares: element types, scalar operations, symbolic
//! sizes, layouts and errors.

mod affine;
mod disjoint;
mod dtype;
mod error;
mod external;
mod lmad;
mod operation;
mod range;
mod scalar;
pub mod shard;
mod size;

pub use affine::Affine;
pub use dtype::{DType, Kind};
pub use error::{Cause, CheckMessage, Error, ErrorKind, Result, Source};
pub use external::{Outcome, Routine};
pub use lmad::Lmad;
pub use operation::{BinaryOp, Combiner, Comparison, ScalarOp, UnaryOp};
pub use range::Bounds;
pub use scalar::{Element, Scalar};
pub use size::{Atom, Shape, Size, Term};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 32;

/// The most elements that an array may have. Byte offsets then stay far inside an `i64`.
pub const MAX_ELEMENTS: i64 = 1 << 48;
