//! Layers with weights.

use crate::engine::record::build;
use crate::ops::guard;
use crate::ops::shapes::equal_parts;
use crate::random::{Key, normal, uniform_in};
use crate::{Array, ConvOptions, DType, Tree, zeros};
use raddle_base::{ErrorKind, Kind};

/// Weights within `±1 / sqrt(inputs)`, so that an output's scale does not grow with its inputs.
#[track_caller]
fn initial_weights(key: &Key, shape: &[usize], inputs: f64) -> Array {
    let bound = inputs.max(1.0).sqrt().recip();
    uniform_in(key, shape, -bound, bound, DType::F32)
}

/// One value for each channel, which is axis 1 of `x`, shaped to broadcast against it.
fn per_channel(values: &Array, x: &Array) -> Array {
    values.expand_dims((1..x.ndim().saturating_sub(1)).collect::<Vec<_>>())
}

/// An affine map of the last axis.
#[derive(Clone, Debug, Tree)]
pub struct Linear {
    /// `[inputs, outputs]`.
    pub weight: Array,
    /// `[outputs]`.
    pub bias: Option<Array>,
}

impl Linear {
    /// A layer with weights spread evenly within `±1 / sqrt(inputs)`, and a bias of zeros.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize) -> Linear {
        let weight = build("Linear::new", [], || {
            Ok(initial_weights(key, &[inputs, outputs], inputs as f64))
        });
        Linear { bias: Some(zeros(outputs, DType::F32).beside(&weight)), weight }
    }

    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
    }

    /// `x · weight + bias`, from `[..., inputs]` to `[..., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        build("Linear::forward", [x], || {
            Ok(self.bias.iter().fold(x.matmul(&self.weight), |y, b| y + b))
        })
    }
}

/// A convolution in one, two or three dimensions; see [`Array::conv`].
#[derive(Clone, Debug, Tree)]
pub struct Conv {
    /// `[outputs, inputs / groups, kernel...]`.
    pub weight: Array,
    /// `[outputs]`.
    pub bias: Option<Array>,
    /// The stride, padding, dilation and groups.
    pub options: ConvOptions,
}

impl Conv {
    /// A layer from `inputs` channels to `outputs`, whose weights and bias start as [`Linear`]'s do.
    #[track_caller]
    pub fn new(
        key: &Key,
        inputs: usize,
        outputs: usize,
        kernel: &[usize],
        options: ConvOptions,
    ) -> Conv {
        let weight = build("Conv::new", [], || {
            equal_parts(&outputs.into(), options.groups, "output channels", "groups")?;
            equal_parts(&inputs.into(), options.groups, "input channels", "groups")?;
            let shape = [&[outputs, inputs / options.groups], kernel].concat();
            Ok(initial_weights(key, &shape, shape[1..].iter().map(|&x| x as f64).product()))
        });
        Conv { bias: Some(zeros(outputs, DType::F32).beside(&weight)), weight, options }
    }

    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Conv {
        Conv { bias: None, ..self }
    }

    /// From `[batch, inputs, space...]` to `[batch, outputs, space...]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        build("Conv::forward", [x], || {
            let y = x.conv(&self.weight, &self.options);
            Ok(self.bias.iter().fold(y, |y, bias| y + per_channel(bias, x)))
        })
    }
}

/// A table with a vector for each integer.
#[derive(Clone, Debug, Tree)]
pub struct Embedding {
    /// `[count, width]`.
    pub weight: Array,
}

impl Embedding {
    /// A table of normal numbers with variance `1 / width`, so that each vector has a length near 1.
    #[track_caller]
    pub fn new(key: &Key, count: usize, width: usize) -> Embedding {
        let weight = build("Embedding::new", [], || {
            Ok(normal(key, [count, width], DType::F32) * (width as f64).sqrt().recip())
        });
        Embedding { weight }
    }

    /// The vector of each integer, along a new last axis. One outside `0..count` is an error: a
    /// negative one, which often marks padding, does not count from the end.
    #[track_caller]
    pub fn forward(&self, indices: &Array) -> Array {
        build("Embedding::forward", [indices], || {
            if indices.dtype().kind() != Kind::Signed {
                return Ok(self.weight.take(indices, 0));
            }
            let (holds, count) = (indices.greater_equal(0), self.weight.dim(0).into());
            let template = "index {0} is negative, in a table of {1} vectors".into();
            let checked = guard(indices, &holds, &count, ErrorKind::Index, template)?;
            // Unsigned positions need no wrapping.
            Ok(self.weight.take(checked.astype(DType::U64), 0))
        })
    }
}
