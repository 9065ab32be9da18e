//! The parts of neural networks: layers, activations, attention and losses.
//!
//! A layer is a [`Tree`](crate::Tree) with public fields. `new` makes it in `f32`, and `forward`
//! applies it. Functions of several steps take 16-bit floats through them in `f32`.
//!
//! ```
//! use raddle::nn::{Linear, cross_entropy, relu};
//! use raddle::random::Key;
//! use raddle::{Array, DType, grad, ones};
//!
//! let [first, second] = Key::new(0).split();
//! let model = (Linear::new(&first, 4, 8), Linear::new(&second, 8, 3));
//! let (x, labels) = (ones([2, 4], DType::F32), Array::from_slice(&[0, 2], [2]));
//! let loss = |model: &(Linear, Linear)| {
//!     cross_entropy(&model.1.forward(&relu(&model.0.forward(&x))), &labels)
//! };
//! assert_eq!(grad(loss)(&model).0.weight.dims()?, [4, 8]);
//! # Ok::<(), raddle::Error>(())
//! ```

mod activations;
mod attention;
mod layers;
mod losses;
mod norms;

pub use activations::{
    dropout, elu, gelu, gelu_tanh, leaky_relu, log_softmax, relu, sigmoid, silu, softmax, softplus,
};
pub use attention::{Mask, attention};
pub use layers::{Conv, Embedding, Linear};
pub use losses::{binary_cross_entropy, cross_entropy, cross_entropy_each, huber, mse};
pub use norms::{BatchNorm, GroupNorm, LayerNorm, RmsNorm, Statistics};
