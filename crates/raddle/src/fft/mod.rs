//! Discrete Fourier transforms, with NumPy's names and conventions.
//!
//! ```
//! use raddle::Array;
//! use raddle::fft::{Norm, irfft, rfft};
//!
//! let signal = Array::from_slice(&[1.0, 2.0, 1.0, 0.0], [4]);
//! let spectrum = rfft(&signal, None, -1, Norm::Backward);
//! assert_eq!(spectrum.abs().to_vec::<f64>()?, [4.0, 2.0, 0.0]);
//! assert_eq!(irfft(&spectrum, None, -1, Norm::Backward).to_string(), "[1. 2. 1. 0.]");
//! # Ok::<(), raddle::Error>(())
//! ```
//!
//! A `length` is the number of samples along an axis: the input is cut, or padded with zeros, to fit
//! it. `None` takes it from the input. In a list of `lengths`, -1 is the input's extent, and with
//! `..` for the axes the list applies to the last ones. Lengths cannot be run-time sizes, but the
//! other extents can.
//!
//! Floats of up to 32 bits and `Complex64` are transformed in single precision, and all else in
//! double.

mod rows;

use crate::engine::complex::{as_pairs, like, require_real};
use crate::engine::record::{Problem, build};
use crate::engine::sizes;
use crate::ops::Checked;
use crate::ops::axes::resolve;
use crate::ops::promote::{cast, inexact_type, require_float};
use crate::ops::shapes::{part, user_count};
use crate::ops::views::move_axes;
use crate::{Array, AxisList, DType, IntoAxes, Size, arange, concatenate, select, zeros};
use raddle_base::Shape;
use raddle_fourier::{Form, Transform};

/// Which of a transform and its inverse is divided by the number of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Each, by the square root.
    Ortho,
    /// The transform.
    Forward,
}

impl Norm {
    /// The scaling under which a transform and its inverse change places.
    fn swapped(self) -> Norm {
        match self {
            Norm::Backward => Norm::Forward,
            Norm::Ortho => Norm::Ortho,
            Norm::Forward => Norm::Backward,
        }
    }
}

/// `x` cut or padded with zeros to `length` along its last axis.
fn fitted(x: &Array, length: usize) -> Checked {
    let (last, length) = (x.ndim() - 1, Size::from(length));
    let kept = sizes::clamp(&x.shape()[last], &Size::ZERO, &length)?;
    let (head, mut rest) = (part(x, last, Size::ZERO, kept.clone())?, Shape::from(x.shape()));
    rest[last] = length - kept;
    match rest[last] == 0 {
        true => Ok(head),
        false => concatenate(&[&head, &zeros(rest, x.dtype())], -1).checked(),
    }
}

/// Transforms one axis.
fn along(x: &Array, form: Form, length: Option<Size>, axis: usize, norm: Norm) -> Checked {
    let extent = &x.shape()[axis];
    let own = || if form == Form::ToReal { (extent - 1) * 2 } else { extent.clone() };
    let length = length.unwrap_or_else(own);
    let length = match length.known() {
        Some(known @ 1..) => sizes::check_limits(&[length]).map(|()| known as usize)?,
        Some(_) => return Err(Problem::value(format!("a transform cannot have {length} samples"))),
        None => {
            let message = format!("axis {axis} has a run-time extent; give the transform a length");
            return Err(Problem::shape(message));
        }
    };
    let complex = inexact_type([x]).to_complex();
    let real = complex.real_part();
    let (from, to, taken) = match form {
        Form::FromReal => require_real(x.dtype()).map(|()| (real, complex, length))?,
        Form::ToReal => (complex, real, length / 2 + 1),
        Form::Forward | Form::Backward => (complex, complex, length),
    };
    let last = x.ndim() - 1;
    let rows = as_pairs(&fitted(&move_axes(&cast(x, from)?, axis, 1, last)?, taken)?)?;
    let rows = rows::transform_rows(&rows, Transform { form, length, dtype: real })?;
    let is_inverse = matches!(form, Form::Backward | Form::ToReal);
    let scaled = match if is_inverse { norm.swapped() } else { norm } {
        Norm::Backward => rows,
        Norm::Ortho => rows / (length as f64).sqrt(),
        Norm::Forward => rows / length as f64,
    };
    move_axes(&like(scaled.checked()?, to), last, 1, axis)
}

/// Transforms several axes. If `form` is real on one side, that is along the last of them.
fn over(x: &Array, form: Form, lengths: Option<&[isize]>, axes: AxisList, norm: Norm) -> Checked {
    let mut chosen = axes.ordered(x.ndim())?;
    if let (None, Some(lengths)) = (&axes.axes, lengths) {
        chosen.drain(..x.ndim().saturating_sub(lengths.len()));
    }
    if let Some(lengths) = lengths.filter(|lengths| lengths.len() != chosen.len()) {
        let message = format!("the lengths {lengths:?} do not pair up with the axes {chosen:?}");
        return Err(Problem::shape(message));
    }
    let Some(last) = chosen.len().checked_sub(1) else {
        return match form {
            Form::Forward | Form::Backward => cast(x, inexact_type([x]).to_complex()),
            Form::FromReal | Form::ToReal => Err(Problem::shape("there is no axis to transform")),
        };
    };
    let step = |so_far: Array, position: usize| {
        let axis = chosen[position];
        let length = lengths.map(|lengths| match lengths[position] {
            -1 => x.shape()[axis].clone(),
            length => (length as i64).into(),
        });
        let form = match form {
            Form::FromReal if position < last => Form::Forward,
            Form::ToReal if position < last => Form::Backward,
            form => form,
        };
        along(&so_far, form, length, axis, norm)
    };
    match form {
        Form::ToReal => (0..=last).try_fold(x.clone(), step),
        _ => (0..=last).rev().try_fold(x.clone(), step),
    }
}

macro_rules! transforms {
    ($($(#[$doc:meta])* $form:ident => $one:ident $two:ident $many:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $one(x: &Array, length: impl Into<Option<usize>>, axis: isize, norm: Norm) -> Array {
            build(stringify!($one), [x], || {
                along(x, Form::$form, length.into().map(Size::from), resolve(axis, x.ndim())?, norm)
            })
        }

        #[doc = concat!("As [`", stringify!($many), "`], over the last two axes.")]
        #[track_caller]
        pub fn $two(x: &Array, lengths: Option<&[isize]>, norm: Norm) -> Array {
            build(stringify!($two), [x], || Ok($many(x, lengths, [-2, -1], norm)))
        }

        #[doc = concat!("As [`", stringify!($one), "`] along the last of `axes`, with complex")]
        /// transforms in the same direction along the others.
        #[track_caller]
        pub fn $many(x: &Array, lengths: Option<&[isize]>, axes: impl IntoAxes, norm: Norm) -> Array {
            build(stringify!($many), [x], || over(x, Form::$form, lengths, axes.into_axes(), norm))
        }
    )*};
}

transforms! {
    /// The spectrum along `axis`: term `k` is the sum of `x[j] * exp(-2πi j k / length)`.
    Forward => fft fft2 fftn;
    /// The inverse of [`fft`].
    Backward => ifft ifft2 ifftn;
    /// The first `length / 2 + 1` terms of the spectrum of real numbers. The rest mirror them.
    FromReal => rfft rfft2 rfftn;
    /// The inverse of [`rfft`]: `length` real numbers, or by default `2 * (terms - 1)`.
    ToReal => irfft irfft2 irfftn;
}

/// The real spectrum of a signal with Hermitian symmetry, from the first half of the signal.
#[track_caller]
pub fn hfft(x: &Array, length: impl Into<Option<usize>>, axis: isize, norm: Norm) -> Array {
    build("hfft", [x], || Ok(irfft(&x.conj(), length, axis, norm.swapped())))
}

/// The inverse of [`hfft`].
#[track_caller]
pub fn ihfft(x: &Array, length: impl Into<Option<usize>>, axis: isize, norm: Norm) -> Array {
    build("ihfft", [x], || Ok(rfft(x, length, axis, norm.swapped()).conj()))
}

fn frequencies(cycles: Array, length: &Size, spacing: &Array, dtype: DType) -> Checked {
    require_float(dtype, "the frequencies")?;
    cast(&(cycles / (cast(spacing, DType::F64)? * length)).checked()?, dtype)
}

/// The frequency of each term of [`fft`], for `length` samples that are `spacing` apart.
#[track_caller]
pub fn fftfreq(length: impl Into<Size>, spacing: impl Into<Array>, dtype: DType) -> Array {
    let spacing = spacing.into();
    build("fftfreq", [&spacing], || {
        let length = user_count(length, 1, "the length")?;
        let term = arange(&length);
        let cycles = select((&term * 2).less(&length), &term, &term - &length);
        frequencies(cycles, &length, &spacing, dtype)
    })
}

/// The frequency of each term of [`rfft`], for `length` samples that are `spacing` apart.
#[track_caller]
pub fn rfftfreq(length: impl Into<Size>, spacing: impl Into<Array>, dtype: DType) -> Array {
    let spacing = spacing.into();
    build("rfftfreq", [&spacing], || {
        let length = user_count(length, 1, "the length")?;
        frequencies(arange(sizes::floor_divide(&length, 2)? + 1), &length, &spacing, dtype)
    })
}

fn shifted(x: &Array, axes: AxisList, direction: i64) -> Checked {
    axes.ordered(x.ndim())?.into_iter().try_fold(x.clone(), |x, axis| {
        x.roll(sizes::floor_divide(&x.shape()[axis], 2)? * direction, axis as isize).checked()
    })
}

/// A spectrum with the term of frequency zero moved to the middle of each of `axes`.
#[track_caller]
pub fn fftshift(x: &Array, axes: impl IntoAxes) -> Array {
    build("fftshift", [x], || shifted(x, axes.into_axes(), 1))
}

/// The inverse of [`fftshift`].
#[track_caller]
pub fn ifftshift(x: &Array, axes: impl IntoAxes) -> Array {
    build("ifftshift", [x], || shifted(x, axes.into_axes(), -1))
}
