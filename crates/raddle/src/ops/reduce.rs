//! Reductions and cumulative operations.

use super::axes::{IntoAxes, resolve};
use super::promote::{cast, float_type, inexact_type, widened};
use super::shapes::{counting_type, positions, require_at_most, spread};
use super::{Checked, apply};
use crate::engine::record::{Fold, build, fold};
use crate::{Array, select};
use raddle_base::{Combiner, DType, Kind, Shape, Size};
use raddle_graph::{Axes, Op};

/// Combines the cells along `axes`, in their own type. No cells give the neutral element.
pub fn reduce(x: &Array, axes: Axes, combiner: Combiner) -> Checked {
    match axes.is_empty() {
        true => x.clone().checked(),
        false => apply(Op::Reduce { axes, combiner }, &[x]),
    }
}

/// `reduced`, which lacks `axes` of `x`, repeated along them.
pub fn restore(reduced: &Array, axes: Axes, x: &Array) -> Checked {
    spread(reduced, axes.others(x.ndim()), x.shape().into())
}

/// The operator that stands for `combiner` on `dtype`: bools add by "or" and multiply by "and".
pub fn combiner_for(combiner: Combiner, dtype: DType) -> Combiner {
    match (combiner, dtype) {
        (Combiner::Add, DType::Bool) => Combiner::Maximum,
        (Combiner::Multiply, DType::Bool) => Combiner::Minimum,
        _ => combiner,
    }
}

fn count(x: &Array, axes: Axes) -> Size {
    Size::product(axes.iter().map(|axis| &x.shape()[axis]))
}

/// `x` in the type of its sums and products.
pub fn summable(x: &Array) -> Checked {
    match x.dtype().kind() {
        Kind::Bool | Kind::Signed => cast(x, DType::I64),
        Kind::Unsigned => cast(x, DType::U64),
        Kind::Float | Kind::Complex => Ok(x.clone()),
    }
}

fn mean(x: &Array, axes: Axes) -> Checked {
    widened(x, inexact_type([x]), |wide| Ok(reduce(wide, axes, Combiner::Add)? / count(x, axes)))
}

/// The variance of floats, from their deviations: the mean of squares would cancel badly.
fn variance(x: &Array, axes: Axes, correction: f64) -> Checked {
    if x.dtype().is_complex() {
        return Ok(variance(&x.real(), axes, correction)? + variance(&x.imag(), axes, correction)?);
    }
    let deviations = x - restore(&mean(x, axes)?, axes, x)?;
    let freedom = Array::from(count(x, axes)) - correction;
    let freedom = select(freedom.greater(0), &freedom, f64::NAN);
    Ok(reduce(&deviations.square(), axes, Combiner::Add)? / freedom)
}

/// As [`widened`], for a measure of spread, which is real.
fn spread_of(x: &Array, steps: impl FnOnce(&Array) -> Checked) -> Checked {
    cast(&steps(&cast(x, inexact_type([x]).accumulator())?)?, inexact_type([x]).real_part())
}

fn require_cells(x: &Array, axes: Axes) -> Checked<()> {
    axes.iter().try_for_each(|axis| {
        let template = || format!("axis {axis} of {:?} is empty, so it has no extreme", x.shape());
        require_at_most(&Size::ONE, &x.shape()[axis], template)
    })
}

fn extreme(x: &Array, axes: Axes, combiner: Combiner) -> Checked {
    require_cells(x, axes)?;
    reduce(x, axes, combiner)
}

fn log_sum_exp(x: &Array, axes: Axes) -> Checked {
    let peak = reduce(&x.stop_gradient(), axes, Combiner::Maximum)?;
    let shift = select(peak.is_finite(), &peak, 0.0);
    Ok(reduce(&(x - restore(&shift, axes, x)?).exp(), axes, Combiner::Add)?.log() + shift)
}

/// Of two (value, position) pairs, the one with the more extreme value, or else the earlier one.
fn better<const GREATEST: bool>(first: &[Array], second: &[Array]) -> Vec<Array> {
    let is_as_good = |x: &Array, other: &Array| {
        let ordered = if GREATEST { x.greater_equal(other) } else { x.less_equal(other) };
        if x.dtype().is_float() { ordered | x.is_nan() } else { ordered }
    };
    let second_is_worse = !is_as_good(&second[0], &first[0]);
    let keep = second_is_worse | (is_as_good(&first[0], &second[0]) & first[1].less(&second[1]));
    let choices = [keep, is_as_good(&first[0], &second[0])].into_iter();
    choices.flat_map(|keep| [0, 1].map(|part| select(&keep, &first[part], &second[part]))).collect()
}

fn position_of_extreme(x: &Array, axes: Axes, combiner: Combiner) -> Checked {
    require_cells(x, axes)?;
    let narrow = counting_type(&count(x, axes));
    let positions = cast(&positions(&axes.iter().collect::<Vec<_>>(), x.shape())?, narrow)?;
    if axes.is_empty() {
        return cast(&positions, DType::I64);
    }
    // If no cell is better than the neutral value, the first is the answer.
    let neutral = vec![combiner.neutral(x.dtype()), Combiner::Add.neutral(narrow)];
    let operator = if combiner == Combiner::Maximum { better::<true> } else { better::<false> };
    cast(&fold(Fold { axes, neutral, operator, wanted: 1 }, &[x, &positions]), DType::I64)
}

macro_rules! reductions {
    (|$x:ident, $axes:ident| $($(#[$doc:meta])* $name:ident($($extra:ident)?) => $body:expr;)*) => {
        impl Array {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, axes: impl IntoAxes $(, $extra: f64)?) -> Array {
                let $x = self;
                build(stringify!($name), [$x], || over($x, axes, |$axes| $body))
            }
        )*}
    };
}

/// Runs a reduction over the axes that the user named.
pub fn over(x: &Array, axes: impl IntoAxes, reduction: impl FnOnce(Axes) -> Checked) -> Checked {
    let list = axes.into_axes();
    let axes = list.set(x.ndim())?;
    let result = reduction(axes)?;
    if !list.keep {
        return Ok(result);
    }
    let mut shape = Shape::from(x.shape());
    axes.iter().for_each(|axis| shape[axis] = Size::ONE);
    spread(&result, axes.others(x.ndim()), shape)
}

reductions! { |x, axes|
    /// The sum over `axes`. Bools and integers are summed in 64 bits.
    ///
    /// ```
    /// use raddle::{Keep, arange};
    ///
    /// let x = arange(6).reshape([2, 3]);
    /// assert_eq!(x.sum(..).item::<i64>()?, 15);
    /// assert_eq!(x.sum(0).to_vec::<i64>()?, [3, 5, 7]);
    /// assert_eq!(x.sum(Keep(-1)).dims()?, [2, 1]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    sum() => reduce(&summable(x)?, axes, Combiner::Add);
    /// The product over `axes`. Bools and integers are multiplied in 64 bits.
    prod() => reduce(&summable(x)?, axes, Combiner::Multiply);
    /// The mean over `axes`. Bools and integers give `f64`, and no cells give NaN.
    mean() => mean(x, axes);
    /// The mean squared deviation from the mean, over `axes`.
    var() => spread_of(x, |x| variance(x, axes, 0.0));
    /// As [`Array::var`], divided by the count less `correction`: 1 gives the sample variance.
    /// It is NaN unless that is positive.
    var_corrected(correction) => spread_of(x, |x| variance(x, axes, correction));
    /// The square root of [`Array::var`].
    std() => spread_of(x, |x| Ok(variance(x, axes, 0.0)?.sqrt()));
    /// The square root of [`Array::var_corrected`].
    std_corrected(correction) => spread_of(x, |x| Ok(variance(x, axes, correction)?.sqrt()));
    /// The greatest element over `axes`, or NaN if there is one. An empty axis is an error.
    max() => extreme(x, axes, Combiner::Maximum);
    /// The least element over `axes`, or NaN if there is one. An empty axis is an error.
    min() => extreme(x, axes, Combiner::Minimum);
    /// Whether no element over `axes` is zero.
    all() => reduce(&cast(x, DType::Bool)?, axes, Combiner::Minimum);
    /// Whether some element over `axes` is not zero.
    any() => reduce(&cast(x, DType::Bool)?, axes, Combiner::Maximum);
    /// `log(sum(exp(x)))` over `axes`, without overflow.
    logsumexp() => widened(x, float_type(x), |x| log_sum_exp(x, axes));
    /// The `i64` position of the first greatest element, or of the first NaN. Over several axes it
    /// counts in their row-major order. An empty axis is an error.
    argmax() => position_of_extreme(x, axes, Combiner::Maximum);
    /// As [`Array::argmax`], for the least element.
    argmin() => position_of_extreme(x, axes, Combiner::Minimum);
}

pub fn scan(x: &Array, axis: isize, combiner: Combiner) -> Checked {
    apply(Op::Scan { axis: resolve(axis, x.ndim())?, combiner, reverse: false }, &[x])
}

impl Array {
    /// The running sum along `axis`. Bools and integers are summed in 64 bits.
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Array {
        build("cumsum", [self], || scan(&summable(self)?, axis, Combiner::Add))
    }

    /// The running product along `axis`. Bools and integers are multiplied in 64 bits.
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Array {
        build("cumprod", [self], || scan(&summable(self)?, axis, Combiner::Multiply))
    }

    /// The greatest element so far along `axis`.
    #[track_caller]
    pub fn cummax(&self, axis: isize) -> Array {
        build("cummax", [self], || scan(self, axis, Combiner::Maximum))
    }

    /// The least element so far along `axis`.
    #[track_caller]
    pub fn cummin(&self, axis: isize) -> Array {
        build("cummin", [self], || scan(self, axis, Combiner::Minimum))
    }
}
