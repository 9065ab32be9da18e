//! A differentiable array compiler. NumPy-style code, with updates and gradients, is compiled at run
//! time to fused vector code on every core.
//!
//! ```
//! use raddle::{Array, DType, grad, jit, zeros};
//!
//! // Relaxes a string between two pegs, by descending its energy.
//! let energy = |heights: &Array| (heights.get(1..) - heights.get(..-1)).square().sum(..);
//! let relax = jit(|heights: Array| {
//!     let slope = grad(energy)(&heights);
//!     (heights - 0.2 * slope).at(0).set(0).at(-1).set(4)
//! });
//! let mut heights = zeros([5], DType::F32);
//! for _ in 0..100 {
//!     heights = relax.call(heights)?; // compiled at the first call
//! }
//! assert_eq!(format!("{heights:.1}"), "[0.0 1.0 2.0 3.0 4.0]");
//! # Ok::<(), raddle::Error>(())
//! ```
//!
//! # How it behaves
//!
//! - **Arrays are values.** An update through [`Array::at`] gives a new [`Array`], which the compiler
//!   makes in place where it can. An argument moved into a compiled call donates its memory.
//! - **NumPy's rules** decide broadcasting, indexing and promotion. A host number is *weak*: it takes
//!   the type of the array that it meets.
//! - **Work is deferred.** Outside [`jit`], operations are recorded, and compiled together when a value
//!   is read or [`evaluate`] asks. Under it they are traced once for each kind of arguments.
//! - **Failures are values.** An operation that cannot be built gives an array that carries an
//!   [`Error`] with the caller's line. It surfaces at a read or a call, so expressions need no `?`.
//! - **Results are reproducible.** One program on one back end gives the same bits on any number of
//!   threads.
//!
//! # Where things are
//!
//! | To | See |
//! |---|---|
//! | Make arrays | [`Array::from_slice`], [`Array::from_owner`], [`zeros`], [`full`], [`arange`], [`linspace`], [`random`] |
//! | Read them | [`Array::item`], [`Array::to_vec`], [`Array::dims`], `Display` |
//! | Compute | Rust's operators, the methods of [`Array`], [`select`], [`einsum`], [`concatenate`] |
//! | Solve and factorise | [`linalg`] |
//! | Use complex numbers | [`Complex`], [`complex`], [`Array::real`], [`Array::conj`], [`fft`] |
//! | Index and update | [`Array::get`], [`Array::at`], [`Slice`] |
//! | Compile | [`jit`], [`Argument`], [`Array::to_size_in`] and [`Jit::dynamic`] for run-time sizes, [`Report`] |
//! | Loop and branch | [`fori_loop`], [`while_loop`], [`scan`], [`cond`], [`switch`], [`reduce`], [`associative_scan`] |
//! | Batch | [`vmap`], [`vmap_axes`] |
//! | Differentiate | [`grad`], [`value_and_grad`], [`jvp`], [`vjp`], [`jacobian`], [`hessian`], [`custom_jvp`], [`custom_vjp`], [`checkpoint`] |
//! | Debug | [`debug`], [`Settings::checks_nans`] |
//! | Pass structs of arrays | [`Tree`](trait@Tree) |
//! | Train networks | [`nn`], [`optim`] |
//! | Load and save | [`io`] |
//! | Call your own code, or write a function out as C | [`callback`], [`Compiled::export`] |
//! | Use a GPU | [`Device`], [`Array::to_device`] |
//! | Split arrays over devices and machines | [`Mesh`], [`Sharding`], [`Array::shard`] |
//! | Choose threads and a back end | [`Settings`] |
//!
//! `docs/guide.md` in the repository covers each of these. The Cargo feature `ndarray`, which is on by
//! default, adds conversions to and from that crate's arrays.

// Lets this crate's own structs derive `Tree`.
extern crate self as raddle;

mod array;
pub mod binding;
pub mod callback;
pub mod debug;
mod display;
mod einsum;
mod engine;
mod export;
pub mod fft;
#[cfg(feature = "ndarray")]
mod interop;
pub mod io;
pub mod linalg;
pub mod nn;
mod ops;
pub mod optim;
mod profile;
pub mod random;
mod shards;
mod transforms;
mod tree;

pub use array::{Array, evaluate};
pub use einsum::{Einsum, einsum};
pub use engine::settings::{Backend, Settings};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use ops::axes::{Axis, AxisList, IntoAxes, Keep};
pub use ops::complex::complex;
pub use ops::conv::ConvOptions;
pub use ops::creation::{
    arange, eye, eye_offset, full, linspace, linspace_open, ones, range, zeros,
};
pub use ops::elementwise::select;
pub use ops::extents::IntoShape;
pub use ops::grids::{Indexing, broadcast_arrays, meshgrid};
pub use ops::index::Index::{Ellipsis, NewAxis};
pub use ops::index::{Index, IntoIndex, Position, Slice};
pub use ops::indexing::At;
pub use ops::join::{Padding, concatenate, stack};
pub use ops::promote::result_type;
pub use ops::search::Side;
pub use ops::sets::Unique;
pub use ops::shapes::broadcast_shapes;
pub use profile::{KernelProfile, Profile, Profiler, profile};
pub use raddle_base::shard::{Collective, Transfer};
pub use raddle_base::{Combiner, DType, Element, Error, ErrorKind, Result, Scalar, Size, Source};
pub use raddle_compiler::Report;
pub use raddle_macros::Tree;
pub use raddle_runtime::mesh::Mesh;
pub use raddle_runtime::{Device, DeviceKind, Owner};
pub use shards::Sharding;
pub use transforms::associative::{associative_scan, reduce};
pub use transforms::branches::{cond, switch};
pub use transforms::custom::{checkpoint, custom_jvp, custom_vjp};
pub use transforms::derivatives::{Pullback, grad, jvp, value_and_grad, value_and_grad_with, vjp};
pub use transforms::dynamic::Dimension;
pub use transforms::flat;
pub use transforms::function::{Argument, Function};
pub use transforms::jacobians::{Mode, hessian, jacfwd, jacobian, jacrev};
pub use transforms::jit::{Compiled, Jit, jit};
pub use transforms::loops::{ScanOptions, fori_loop, scan, scan_with, while_loop};
pub use transforms::vmap::{MappedAxes, vmap, vmap_axes};
pub use tree::{Tree, Visitor};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/interop.md")]
struct Interop;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/devices.md")]
struct Devices;
