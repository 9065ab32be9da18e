//! A differentiable array compiler.

// Lets this crate's own structs derive `Tree`.
extern crate self as raddle;

mod array;
mod display;
mod einsum;
mod engine;
#[cfg(feature = "ndarray")]
mod interop;
pub mod io;
pub mod nn;
mod ops;
pub mod optim;
pub mod random;
mod transforms;
mod tree;

pub use array::{Array, IntoShape, evaluate};
pub use einsum::{Einsum, einsum};
pub use engine::settings::{Backend, Settings};
pub use half::{bf16, f16};
pub use ops::axes::{Axis, AxisList, IntoAxes, Keep};
pub use ops::conv::ConvOptions;
pub use ops::creation::{
    arange, eye, eye_offset, full, linspace, linspace_open, ones, range, zeros,
};
pub use ops::elementwise::select;
pub use ops::index::Index::{Ellipsis, NewAxis};
pub use ops::index::{Index, IntoIndex, Position, Slice};
pub use ops::indexing::At;
pub use ops::join::{Padding, concatenate, stack};
pub use ops::promote::result_type;
pub use ops::shapes::broadcast_shapes;
pub use raddle_base::{Combiner, DType, Element, Error, ErrorKind, Result, Scalar, Size, Source};
pub use raddle_compiler::Report;
pub use raddle_macros::Tree;
pub use raddle_runtime::{Device, Owner};
pub use transforms::derivatives::{Pullback, grad, jvp, value_and_grad, value_and_grad_with, vjp};
pub use transforms::function::{Argument, Function};
pub use transforms::jit::{Compiled, Jit, jit};
pub use tree::{Tree, Visitor};
