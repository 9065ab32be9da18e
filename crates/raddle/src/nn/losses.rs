//! Losses. Unless it says otherwise, each is the mean over all examples.

use super::{log_softmax, softplus};
use crate::engine::record::{Problem, build};
use crate::ops::gather::matches_class;
use crate::ops::promote::{cast, require_float, require_integer, widened};
use crate::ops::shapes::{agree, with_extents};
use crate::ops::{Checked, guard};
use crate::{Array, select};
use raddle_base::{ErrorKind, Size};

/// `targets`, which must have exactly this shape: broadcasting would hide a mistake.
fn exactly(targets: &Array, shape: &[Size]) -> Checked {
    let mismatch = || format!("the targets have the shape {:?}, not {shape:?}", targets.shape());
    if targets.ndim() != shape.len() {
        return Err(Problem::shape(mismatch()));
    }
    for (given, wanted) in targets.shape().iter().zip(shape) {
        agree(given, wanted, mismatch)?;
    }
    with_extents(targets, shape.into())
}

/// The mean of `loss` of each prediction and its target, in the type of the predictions.
#[track_caller]
fn mean_loss(
    name: &'static str,
    [predictions, targets]: [&Array; 2],
    loss: impl FnOnce(&Array, Array) -> Checked,
) -> Array {
    build(name, [predictions, targets], || {
        require_float(predictions.dtype(), "the predictions")?;
        widened(predictions, predictions.dtype(), |x| {
            Ok(loss(x, cast(&exactly(targets, x.shape())?, x.dtype())?)?.mean(..))
        })
    })
}

/// As [`cross_entropy`], for each example alone.
#[track_caller]
pub fn cross_entropy_each(logits: &Array, labels: &Array) -> Array {
    build("cross_entropy_each", [logits, labels], || {
        require_float(logits.dtype(), "logits")?;
        require_integer(labels.dtype(), "labels")?;
        let [batch @ .., classes] = logits.shape() else {
            return Err(Problem::shape("logits need an axis"));
        };
        let labels = exactly(labels, batch)?;
        let holds = labels.greater_equal(0) & labels.less(classes);
        let template = "the label {0} is not one of {1} classes".into();
        let labels = guard(&labels, &holds, &classes.into(), ErrorKind::Index, template)?;
        // A comparison picks the label's cell: unlike a gather, its gradient fuses with softmax's.
        let chosen = matches_class(&labels, classes.clone())?;
        widened(logits, logits.dtype(), |x| Ok(-select(chosen, log_softmax(x, -1), 0).sum(-1)))
    })
}

/// The negative log-probability of integer `labels`, `[...]`, under the softmax of `logits`,
/// `[..., classes]`. A label outside `0..classes` is an error.
#[track_caller]
pub fn cross_entropy(logits: &Array, labels: &Array) -> Array {
    build("cross_entropy", [logits, labels], || Ok(cross_entropy_each(logits, labels).mean(..)))
}

/// The negative log-likelihood of `targets`, from 0 to 1, under the sigmoid of `logits`.
#[track_caller]
pub fn binary_cross_entropy(logits: &Array, targets: &Array) -> Array {
    mean_loss("binary_cross_entropy", [logits, targets], |x, targets| {
        // Mirrored so that a confident, right answer is no difference of two large numbers.
        let positive = x.greater(0);
        let (x, targets) = (select(&positive, -x, x), select(&positive, 1 - &targets, &targets));
        Ok(softplus(&x) - x * targets)
    })
}

/// The mean squared error.
#[track_caller]
pub fn mse(predictions: &Array, targets: &Array) -> Array {
    mean_loss("mse", [predictions, targets], |x, targets| Ok((x - targets).square()))
}

/// Half the squared error up to `delta`, and growing linearly from there.
#[track_caller]
pub fn huber(predictions: &Array, targets: &Array, delta: f64) -> Array {
    mean_loss("huber", [predictions, targets], |x, targets| {
        if delta.is_nan() || delta <= 0.0 {
            return Err(Problem::value(format!("delta must be positive, not {delta}")));
        }
        let error = x - targets;
        let slope = select(error.abs().less_equal(delta), &error, error.sign() * delta);
        Ok(&slope * (error - &slope * 0.5))
    })
}
