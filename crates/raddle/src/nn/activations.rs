//! Activations.
//!
//! A derivative multiplies through the branch that `select` did not take too, so each function here
//! keeps both branches finite.

use crate::engine::record::{Problem, build};
use crate::ops::Checked;
use crate::ops::axes::resolve;
use crate::ops::promote::{float_type, require_float, widened};
use crate::ops::reduce::{reduce, restore};
use crate::random::{Key, bernoulli};
use crate::{Array, select};
use raddle_base::Combiner;
use raddle_graph::Axes;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

#[track_caller]
fn activation(name: &'static str, x: &Array, function: impl FnOnce(&Array) -> Array) -> Array {
    build(name, [x], || widened(x, float_type(x), |x| Ok(function(x))))
}

/// `max(x, 0)`. Its slope at 0 is 0.
#[track_caller]
pub fn relu(x: &Array) -> Array {
    build("relu", [x], || Ok(select(x.less_equal(0), 0, x)))
}

/// `x` where it is positive, and `slope * x` elsewhere.
#[track_caller]
pub fn leaky_relu(x: &Array, slope: f64) -> Array {
    activation("leaky_relu", x, |x| select(x.greater(0), x, x * slope))
}

/// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
#[track_caller]
pub fn elu(x: &Array, alpha: f64) -> Array {
    activation("elu", x, |x| {
        let positive = x.greater(0);
        select(&positive, x, select(&positive, 0, x).expm1() * alpha)
    })
}

/// Where `x` is negative, and `exp(-|x|)`. Unlike `abs`, this has a slope at 0.
fn decay(x: &Array) -> (Array, Array) {
    let negative = x.less(0);
    let decay = select(&negative, x, -x).exp();
    (negative, decay)
}

/// `1 / (1 + exp(-x))`.
#[track_caller]
pub fn sigmoid(x: &Array) -> Array {
    activation("sigmoid", x, |x| {
        let (negative, decay) = decay(x);
        select(negative, &decay, 1) / (decay + 1)
    })
}

/// `x * sigmoid(x)`, also called swish.
#[track_caller]
pub fn silu(x: &Array) -> Array {
    activation("silu", x, |x| x * sigmoid(x))
}

/// `log(1 + exp(x))`.
#[track_caller]
pub fn softplus(x: &Array) -> Array {
    activation("softplus", x, |x| {
        let (negative, decay) = decay(x);
        select(negative, 0, x) + decay.log1p()
    })
}

/// `x` times the probability that a standard normal number is below it.
#[track_caller]
pub fn gelu(x: &Array) -> Array {
    activation("gelu", x, |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1))
}

/// The approximation of [`gelu`] by `tanh` that GPT-2 uses.
#[track_caller]
pub fn gelu_tanh(x: &Array) -> Array {
    const SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    activation("gelu_tanh", x, |x| {
        // From 10 on `tanh` is 1 in every type, and a square that overflowed would spoil the slope.
        let square = x.square();
        let square = select(square.less(100), square, 100);
        x * 0.5 * ((x * (square * (SCALE * 0.044715) + SCALE)).tanh() + 1)
    })
}

/// Applies `normalise` to `x` less its greatest element along `axis`.
fn shifted(x: &Array, axis: isize, normalise: impl FnOnce(Array, Axes) -> Checked) -> Checked {
    let axes = [resolve(axis, x.ndim())?].into_iter().collect();
    widened(x, float_type(x), |x| {
        let peak = reduce(&x.stop_gradient(), axes, Combiner::Maximum)?;
        normalise(x - restore(&peak, axes, x)?, axes)
    })
}

/// `exp(x)`, scaled to sum to 1 along `axis`.
///
/// ```
/// let x = raddle::Array::from_slice(&[1000.0f32, 1000.0], [2]);
/// assert_eq!(raddle::nn::softmax(&x, -1).to_vec::<f32>()?, [0.5, 0.5]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn softmax(x: &Array, axis: isize) -> Array {
    build("softmax", [x], || {
        shifted(x, axis, |shifted, axes| {
            let weights = shifted.exp();
            Ok(&weights / restore(&reduce(&weights, axes, Combiner::Add)?, axes, x)?)
        })
    })
}

/// The logarithm of [`softmax`], which stays finite where that rounds to 0.
#[track_caller]
pub fn log_softmax(x: &Array, axis: isize) -> Array {
    build("log_softmax", [x], || {
        shifted(x, axis, |shifted, axes| {
            Ok(&shifted - restore(&reduce(&shifted.exp(), axes, Combiner::Add)?.log(), axes, x)?)
        })
    })
}

/// Zeroes each element with probability `rate`, and scales the others to keep the mean.
#[track_caller]
pub fn dropout(key: &Key, x: &Array, rate: f64) -> Array {
    build("dropout", [&key.words, x], || {
        require_float(x.dtype(), "the elements")?;
        match rate {
            0.0 => Ok(x.clone()),
            1.0 => Ok(x.zeros_like()),
            0.0..1.0 => widened(x, x.dtype(), |x| {
                Ok(select(bernoulli(key, x.shape(), rate), 0, x * (1.0 - rate).recip()))
            }),
            _ => Err(Problem::value(format!("the rate {rate} is not between 0 and 1"))),
        }
    })
}
