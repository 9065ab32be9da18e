//! Random numbers from explicit keys.
//!
//! The same key and shape always give the same numbers, on any back end and any number of threads.
//! For fresh numbers derive fresh keys, with [`Key::split`] or [`Key::fold_in`]. The generator is
//! Threefry-2x32 with 20 rounds, written in array operations, so a draw fuses with what uses it.
//!
//! ```
//! use raddle::DType;
//! use raddle::random::{Key, normal, uniform};
//!
//! let [first, second] = Key::new(7).split();
//! let noise = normal(&first, [2, 3], DType::F32) * uniform(&second, [3], DType::F32);
//! assert_eq!(noise.dims()?, [2, 3]);
//! # Ok::<(), raddle::Error>(())
//! ```

mod key;

pub use key::{Key, threefry};

use crate::engine::record::{Problem, build};
use crate::ops::guard;
use crate::ops::promote::{cast, require_float, require_integer};
use crate::ops::shapes::{broadcast, constant_like, shape_of_all, user_shape};
use crate::{Array, IntoShape, arange};
use key::{FIRST_DRAW, SECOND_DRAW, halves};
use raddle_base::{DType, ErrorKind, Size};
use std::f64::consts::PI;

/// The leading `digits` bits of `words` as a fraction of 1, in the float type of their width. An
/// `open` fraction is moved up by half a step, and so is never 0.
fn fraction(words: &Array, digits: u32, open: bool) -> Array {
    let (signed, float) = match words.dtype() {
        DType::U32 => (DType::I32, DType::F32),
        _ => (DType::I64, DType::F64),
    };
    let leading = words >> constant_like(words, words.dtype().bits() - digits);
    // Processors convert signed integers faster than unsigned ones.
    let steps = leading.astype(signed).astype(float);
    let steps = if open { &steps + constant_like(&steps, 0.5) } else { steps };
    &steps * constant_like(&steps, 0.5f64.powi(digits as i32))
}

/// The significant bits of a float type.
fn digits(dtype: DType) -> u32 {
    match dtype {
        DType::BF16 => half::bf16::MANTISSA_DIGITS,
        DType::F16 => half::f16::MANTISSA_DIGITS,
        DType::F32 => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    }
}

/// Floats spread evenly from 0 up to 1, which is left out.
#[track_caller]
pub fn uniform(key: &Key, shape: impl IntoShape, dtype: DType) -> Array {
    build("uniform", [&key.words], || {
        require_float(dtype, "the results")?;
        let words = key.draw_for(&user_shape(shape.into_shape())?, dtype)?;
        cast(&fraction(&words, digits(dtype), false), dtype)
    })
}

/// Floats spread evenly from `low` to `high`, which broadcast to `shape`. Rounding can give `high`.
#[track_caller]
pub fn uniform_in(
    key: &Key,
    shape: impl IntoShape,
    low: impl Into<Array>,
    high: impl Into<Array>,
    dtype: DType,
) -> Array {
    let (low, high) = (low.into(), high.into());
    build("uniform_in", [&key.words, &low, &high], || {
        require_float(dtype, "the results")?;
        let unit = uniform(key, shape, dtype.accumulator()).checked()?;
        let (low, high) = (cast(&low, unit.dtype())?, cast(&high, unit.dtype())?);
        cast(&(&unit * broadcast(&(high - &low).checked()?, unit.shape())? + low), dtype)
    })
}

/// Floats from the normal distribution with mean 0 and variance 1.
#[track_caller]
pub fn normal(key: &Key, shape: impl IntoShape, dtype: DType) -> Array {
    build("normal", [&key.words], || {
        require_float(dtype, "the results")?;
        let shape = user_shape(shape.into_shape())?;
        let [first, second] = match dtype {
            DType::F64 => [key.draw_wide(&shape, FIRST_DRAW)?, key.draw_wide(&shape, SECOND_DRAW)?],
            _ => key.draw(&shape, FIRST_DRAW)?,
        };
        // Box and Muller's method. Small fractions keep all of their bits, for the sake of the tails.
        let digits = first.dtype().bits() - 1;
        let (depth, turn) = (fraction(&first, digits, true).log(), fraction(&second, digits, true));
        let radius = (&depth * constant_like(&depth, -2)).sqrt();
        cast(&(radius * (&turn * constant_like(&turn, PI)).cos()), dtype)
    })
}

/// Integers from `low` up to `high`, which is left out; the bounds broadcast to `shape`. Each value's
/// probability is right to within one part in 2^32.
#[track_caller]
pub fn integers(
    key: &Key,
    shape: impl IntoShape,
    low: impl Into<Array>,
    high: impl Into<Array>,
    dtype: DType,
) -> Array {
    let (low, high) = (low.into(), high.into());
    build("integers", [&key.words, &low, &high], || {
        require_integer(dtype, "the results")?;
        require_integer(low.dtype(), "the bounds")?;
        require_integer(high.dtype(), "the bounds")?;
        let (shape, bounds) = (user_shape(shape.into_shape())?, shape_of_all([&low, &high])?);
        let (least, greatest) = dtype.integer_range();
        let fits = low.greater_equal(least as i64)
            & high.less_equal(u64::try_from(greatest + 1).unwrap_or(u64::MAX));
        let template = format!("{{1}}..{{0}} is empty or does not fit {dtype}");
        let (holds, high) = (fits & low.less(&high), broadcast(&high, &bounds)?);
        let high = guard(&high, &holds, &cast(&low, DType::I64)?, ErrorKind::Value, template)?;
        let low = low.astype(DType::U64);
        let width = high.astype(DType::U64) - &low - 1;
        let mut words = key.draw(&shape, FIRST_DRAW)?.to_vec();
        if dtype.bits() == 64 {
            words.push(key.draw(&shape, SECOND_DRAW)?[0].clone());
        }
        // The words are the digits of a fraction. Long multiplication gives the whole part of its
        // product with `width + 1`, with no division and no step beyond 64 bits.
        let split = |wide: &Array| halves(wide).map(|half| half.astype(DType::U64));
        let [width_high, width_low] = split(&broadcast(&width.checked()?, &shape)?);
        let offset = words.iter().fold(width_low.zeros_like(), |carry, word| {
            let (word, [carry_high, carry_low]) = (word.astype(DType::U64), split(&carry));
            let [spill, _] = split(&(&word * &width_low + &word + carry_low));
            word * &width_high + carry_high + spill
        });
        cast(&(offset + low), dtype)
    })
}

/// Bools that are true with this probability, which broadcasts to `shape`. It is read to 24 bits, or
/// to 53 if it is an `f64` array.
#[track_caller]
pub fn bernoulli(key: &Key, shape: impl IntoShape, probability: impl Into<Array>) -> Array {
    let probability = probability.into();
    build("bernoulli", [&key.words, &probability], || {
        let precise = probability.dtype() == DType::F64 && !probability.is_weak();
        let unit = uniform(key, shape, if precise { DType::F64 } else { DType::F32 }).checked()?;
        Ok(unit.less(broadcast(&cast(&probability, unit.dtype())?, unit.shape())?))
    })
}

/// `i64` positions along the last axis of `logits`, drawn with the probabilities that their softmax
/// gives. The other axes of `logits` broadcast to `shape`.
#[track_caller]
pub fn categorical(key: &Key, shape: impl IntoShape, logits: &Array) -> Array {
    build("categorical", [&key.words, logits], || {
        require_float(logits.dtype(), "logits")?;
        let mut shape = shape.into_shape();
        let classes = logits.shape().last().ok_or_else(|| Problem::shape("logits need an axis"))?;
        shape.push(classes.clone());
        let (shape, dtype) = (user_shape(shape)?, logits.dtype().accumulator());
        // Gumbel noise. With one digit to spare the fraction is exact, and so stays below 1.
        let unit = fraction(&key.draw_for(&shape, dtype)?, digits(dtype) - 1, true);
        Ok((broadcast(logits, &shape)? - (-unit.log()).log()).argmax(-1))
    })
}

/// The `i64` numbers below `count` in a random order. To shuffle an array, index it with them.
#[track_caller]
pub fn permutation(key: &Key, count: impl Into<Size>) -> Array {
    build("permutation", [&key.words], || {
        // With 44 random bits above the position, one sort does, and ties are too few to show.
        const MOST_PACKED: i64 = 1 << 20;
        let shape = user_shape(count.into().into_shape())?;
        let keys = key.draw_wide(&shape, FIRST_DRAW)?;
        let Some(count @ ..=MOST_PACKED) = shape[0].known() else { return Ok(keys.argsort(0)) };
        let packed = keys.astype(DType::I64) & -MOST_PACKED | arange(count);
        Ok(packed.sort(0) & (MOST_PACKED - 1))
    })
}
