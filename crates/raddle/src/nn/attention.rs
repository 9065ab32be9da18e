//! Scaled dot-product attention.

use super::softmax;
use crate::engine::record::{Problem, build};
use crate::ops::creation::above_diagonal;
use crate::ops::promote::{cast, require_float, result_type};
use crate::ops::shapes::{agree, broadcast, constant_like};
use crate::{Array, select};
use raddle_base::DType;

/// Which keys each query may attend to.
#[derive(Clone, Copy, Debug)]
pub enum Mask<'a> {
    /// All of them.
    None,
    /// Those up to its own position. The last query is level with the last key, so new queries see
    /// all of the cached keys before them.
    Causal,
    /// Bools that are true where it may, or floats to add to the scores. They broadcast to
    /// `[..., queries, keys]`.
    Array(&'a Array),
}

/// `softmax(query · keyᵀ / sqrt(depth)) · value`, for a query of `[..., queries, depth]`, a key of
/// `[..., keys, depth]` and a value of `[..., keys, width]`. The leading axes broadcast. A query
/// whose keys are all masked gives NaN.
#[track_caller]
pub fn attention(query: &Array, key: &Array, value: &Array, mask: Mask<'_>) -> Array {
    let given = if let Mask::Array(mask) = mask { Some(mask) } else { None };
    build("attention", [query, key, value].into_iter().chain(given), || {
        for (operand, name) in [(query, "queries"), (key, "keys"), (value, "values")] {
            require_float(operand.dtype(), name)?;
            if operand.ndim() < 2 {
                let shape = operand.shape();
                return Err(Problem::shape(format!("the {name} {shape:?} need two axes")));
            }
        }
        let [first, second, third] = [query, key, value].map(Array::shape);
        let mismatch = |what: &str| {
            format!("the queries {first:?}, keys {second:?} and values {third:?} {what}")
        };
        agree(&query.dim(-1), &key.dim(-1), || mismatch("have the depths {0} and {1}"))?;
        agree(&key.dim(-2), &value.dim(-2), || mismatch("pair {0} keys with {1} values"))?;
        let (queries, keys) = (query.dim(-2), key.dim(-2));
        // In 16 bits the unscaled scores would overflow, or lose the differences that the weights follow.
        let dtype = result_type([query, key]);
        let [wide_query, wide_key] = [query, key].map(|x| cast(x, dtype.accumulator()));
        let scores = wide_query?.matmul(wide_key?.mt()).checked()?;
        let scores = scores * Array::from(query.dim(-1)).rsqrt();
        let only = |seen: Array| select(seen, &scores, constant_like(&scores, f64::NEG_INFINITY));
        let masked = match mask {
            Mask::Causal if queries != 1 => {
                let ahead = above_diagonal(&queries, &keys, &keys - &queries)?;
                only(ahead.less_equal(ahead.zeros_like()))
            }
            Mask::None | Mask::Causal => scores.clone(),
            Mask::Array(mask) if mask.dtype() == DType::Bool => {
                only(broadcast(mask, scores.shape())?)
            }
            Mask::Array(mask) => {
                require_float(mask.dtype(), "a mask that is not bools")?;
                &scores + broadcast(&cast(mask, scores.dtype())?, scores.shape())?
            }
        };
        Ok(cast(&softmax(&masked, -1), dtype)?.matmul(value))
    })
}
