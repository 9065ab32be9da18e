//! Normalisation layers. Each starts as the plain normalisation: a weight of 1 and a bias of 0.

use crate::engine::record::{Problem, build, try_build};
use crate::ops::Checked;
use crate::ops::axes::resolve;
use crate::ops::promote::{cast, require_float, widened};
use crate::ops::shapes::{agree, equal_parts, spread, user_count};
use crate::tree::failed_like;
use crate::{Array, DType, Keep, Size, Tree, ones, zeros};

const EPSILON: f64 = 1e-5;

/// Runs a layer on floats, which keep their type whatever the type of the weights.
#[track_caller]
fn layer(name: &'static str, x: &Array, steps: impl FnOnce(&Array) -> Checked) -> Array {
    build(name, [x], || {
        require_float(x.dtype(), "the inputs")?;
        widened(x, x.dtype(), steps)
    })
}

/// One of `values` for each position of `axis`, in the type and the shape of `x`. An extent of 1 does
/// not stretch: that would hide a layer of the wrong size.
fn along(x: &Array, axis: isize, values: &Array, name: &str) -> Checked {
    let (axis, values) = (resolve(axis, x.ndim())?, cast(values, x.dtype())?);
    let (own, given) = (x.shape(), values.shape());
    let mismatch = || format!("the {name} {given:?} does not fit axis {axis} of the input {own:?}");
    let [extent] = given else { return Err(Problem::shape(mismatch())) };
    agree(extent, &own[axis], mismatch)?;
    spread(&values, [axis].into_iter(), own.into())
}

/// `x` with a mean square of 1 along its last axis.
fn unit_scale(x: &Array, epsilon: f64) -> Array {
    x * (x.square().mean(Keep(-1)) + epsilon).rsqrt()
}

/// `x` with a mean of 0 and a variance of 1 along its last axis.
fn standardise(x: &Array, epsilon: f64) -> Array {
    unit_scale(&(x - x.mean(Keep(-1))), epsilon)
}

/// The batch, the channels and the remaining extents of `x`.
fn channels_of(x: &Array) -> Checked<(&Size, &Size, &[Size])> {
    match x.shape() {
        [batch, channels, space @ ..] => Ok((batch, channels, space)),
        shape => Err(Problem::shape(format!("{shape:?} is not [batch, channels, ...]"))),
    }
}

/// Standardises the last axis, then scales and shifts it.
#[derive(Clone, Debug, Tree)]
pub struct LayerNorm {
    /// The scale, `[width]`.
    pub weight: Array,
    /// The shift, `[width]`.
    pub bias: Array,
    /// What is added to the variance.
    pub epsilon: f64,
}

impl LayerNorm {
    /// A layer for a last axis of this extent, with an epsilon of 1e-5.
    #[track_caller]
    pub fn new(width: usize) -> LayerNorm {
        let (weight, bias) = (ones(width, DType::F32), zeros(width, DType::F32));
        LayerNorm { weight, bias, epsilon: EPSILON }
    }

    /// Normalises `[..., width]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        layer("LayerNorm::forward", x, |x| {
            let weight = along(x, -1, &self.weight, "weight")?;
            Ok(standardise(x, self.epsilon) * weight + along(x, -1, &self.bias, "bias")?)
        })
    }
}

/// Divides the last axis by its root mean square, then scales it.
#[derive(Clone, Debug, Tree)]
pub struct RmsNorm {
    /// The scale, `[width]`.
    pub weight: Array,
    /// What is added to the mean square.
    pub epsilon: f64,
}

impl RmsNorm {
    /// A layer for a last axis of this extent, with an epsilon of 1e-5.
    #[track_caller]
    pub fn new(width: usize) -> RmsNorm {
        RmsNorm { weight: ones(width, DType::F32), epsilon: EPSILON }
    }

    /// Normalises `[..., width]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        layer("RmsNorm::forward", x, |x| {
            Ok(unit_scale(x, self.epsilon) * along(x, -1, &self.weight, "weight")?)
        })
    }
}

/// Standardises each group of channels of each example, then scales and shifts each channel.
#[derive(Clone, Debug, Tree)]
pub struct GroupNorm {
    /// The scale, `[channels]`.
    pub weight: Array,
    /// The shift, `[channels]`.
    pub bias: Array,
    /// How many groups the channels fall into.
    pub groups: usize,
    /// What is added to the variance.
    pub epsilon: f64,
}

impl GroupNorm {
    /// A layer with an epsilon of 1e-5.
    #[track_caller]
    pub fn new(groups: usize, channels: usize) -> GroupNorm {
        let LayerNorm { weight, bias, epsilon } = LayerNorm::new(channels);
        GroupNorm { weight, bias, groups, epsilon }
    }

    /// Normalises `[batch, channels, ...]`.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Array {
        layer("GroupNorm::forward", x, |x| {
            let (batch, channels, space) = channels_of(x)?;
            let each = equal_parts(channels, self.groups, "channels", "groups")?;
            let grouped = x.reshape((batch, self.groups, each * Size::product(space)));
            let y = standardise(&grouped, self.epsilon).reshape(x.shape());
            Ok(y * along(x, 1, &self.weight, "weight")? + along(x, 1, &self.bias, "bias")?)
        })
    }
}

/// The running mean and variance of each channel of a [`BatchNorm`]. They are apart from the layer
/// so that an optimiser does not take them for weights.
#[derive(Clone, Debug, Tree)]
pub struct Statistics {
    /// `[channels]`.
    pub mean: Array,
    /// `[channels]`.
    pub variance: Array,
}

impl Statistics {
    /// Means of 0 and variances of 1.
    #[track_caller]
    pub fn new(channels: usize) -> Statistics {
        Statistics { mean: zeros(channels, DType::F32), variance: ones(channels, DType::F32) }
    }
}

/// Standardises each channel across the batch, then scales and shifts it.
#[derive(Clone, Debug, Tree)]
pub struct BatchNorm {
    /// The scale, `[channels]`.
    pub weight: Array,
    /// The shift, `[channels]`.
    pub bias: Array,
    /// The share of a new batch in the running statistics.
    pub momentum: f64,
    /// What is added to the variance.
    pub epsilon: f64,
}

impl BatchNorm {
    /// A layer with a momentum of 0.1 and an epsilon of 1e-5.
    #[track_caller]
    pub fn new(channels: usize) -> BatchNorm {
        let LayerNorm { weight, bias, epsilon } = LayerNorm::new(channels);
        BatchNorm { weight, bias, momentum: 0.1, epsilon }
    }

    /// Normalises `[batch, channels, ...]` by the given statistics, as at inference.
    #[track_caller]
    pub fn forward(&self, x: &Array, statistics: &Statistics) -> Array {
        layer("BatchNorm::forward", x, |x| {
            channels_of(x)?;
            let channels = |values, name| along(x, 1, values, name);
            // Checked apart, as their product would broadcast.
            channels(&self.weight, "weight").and(channels(&statistics.variance, "variance"))?;
            let scale = &self.weight * (&statistics.variance + self.epsilon).rsqrt();
            let centred = x - channels(&statistics.mean, "mean")?;
            Ok(centred * channels(&scale, "scale")? + channels(&self.bias, "bias")?)
        })
    }

    /// Normalises `[batch, channels, ...]` by its own statistics, as in training, and moves the
    /// running ones towards them. The running variance is the unbiased one.
    #[track_caller]
    pub fn train(&self, x: &Array, running: &Statistics) -> (Array, Statistics) {
        let result = try_build("BatchNorm::train", [x], || {
            let (batch, _, space) = channels_of(x)?;
            let count = user_count(batch * Size::product(space), 2, "the cells of a channel")?;
            let axes: Vec<_> = (0..x.ndim()).filter(|&axis| axis != 1).collect();
            let wide = cast(x, x.dtype().accumulator())?;
            let own = Statistics { mean: wide.mean(&axes), variance: wide.var(&axes) };
            let y = self.forward(x, &own).checked()?;
            let blend = |old: &Array, new: Array| {
                along(x, 1, old, "running statistic")?;
                Checked::Ok(old + (cast(&new.stop_gradient(), old.dtype())? - old) * self.momentum)
            };
            let unbiased = own.variance * (Array::from(&count) / (count - 1));
            let (mean, variance) =
                (blend(&running.mean, own.mean)?, blend(&running.variance, unbiased)?);
            Ok((y, Statistics { mean, variance }))
        });
        result.unwrap_or_else(|error| (Array::failed(error.clone()), failed_like(running, &error)))
    }
}
