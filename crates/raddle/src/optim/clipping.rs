//! Limits on gradients.

use super::{require_not_negative, scalar_for, update};
use crate::engine::record::{Problem, build};
use crate::{Array, Scalar, Tree, select};

/// The Euclidean length of all the float arrays of `tree` together, in at least `f32`.
#[track_caller]
pub fn global_norm(tree: &impl Tree) -> Array {
    build("global_norm", tree.arrays(), || {
        let floats = tree.arrays().into_iter().filter(|x| x.dtype().is_float());
        let squares = floats.map(|x| x.astype(x.dtype().accumulator()).square().sum(..));
        Ok(squares.reduce(|sum, next| sum + next).unwrap_or(Array::scalar(0f32)).sqrt())
    })
}

/// `limit`, which must be a scalar, and not a negative number: that would turn gradients around.
#[track_caller]
fn checked_limit(name: &'static str, limit: Array) -> Array {
    build(name, [&limit], || {
        if limit.ndim() != 0 {
            return Err(Problem::shape(format!("the limit is a scalar, not {:?}", limit.shape())));
        }
        require_not_negative(&[("limit", limit.as_literal().map_or(0.0, Scalar::to_float))])?;
        Ok(limit.clone())
    })
}

/// Applies `clip` to each float array of `tree`, with `limit`, a scalar.
#[track_caller]
fn clip_each<T: Tree>(
    name: &'static str,
    tree: &T,
    limit: &Array,
    clip: fn(&Array, Array) -> Array,
) -> T {
    let rule = |[x]: [Array; 1], _| Ok([clip(&x, scalar_for(limit, &x)?)]);
    let [clipped] = update(name, [tree], tree, rule);
    clipped
}

/// `gradients`, scaled down together if their [`global_norm`] is over `limit`.
#[track_caller]
pub fn clip_by_global_norm<T: Tree>(gradients: &T, limit: impl Into<Array>) -> T {
    let (norm, limit) =
        (global_norm(gradients), checked_limit("clip_by_global_norm", limit.into()));
    let scale = select(norm.greater(&limit), limit / norm, 1);
    clip_each("clip_by_global_norm", gradients, &scale, |x, scale| x * scale)
}

/// `gradients`, with each element brought within `±limit`.
#[track_caller]
pub fn clip_by_value<T: Tree>(gradients: &T, limit: impl Into<Array>) -> T {
    let limit = checked_limit("clip_by_value", limit.into());
    clip_each("clip_by_value", gradients, &limit, |x, limit| x.clip(-&limit, limit))
}
