//! The operations on arrays.

use crate::convert::{Created, FromPython, Object, choices};
use crate::handle::Link;
use crate::index::Key;
use crate::table::{Entry, functions, views};
use pyo3::prelude::*;
use raddle::{Array, AxisList, DType, Indexing, Padding, Scalar, Side, Size, Unique};

pub const TABLES: &[&[Entry]] =
    &[OF_ONE, OF_TWO, REDUCTIONS, CREATION, VIEWS, RESHAPE, INDEXING, OTHERS, SERIES, SEARCHING];

macro_rules! of_one {
    ($($name:ident)*; $($python:ident = $rust:ident)*) => {
        functions! { $($name(x: Array) => x.$name();)* $($python(x: Array) => x.$rust();)* }
    };
}

macro_rules! of_two {
    ($($name:ident)*; $($python:ident = $rust:ident)*) => {
        functions! {
            $($name(x: Array, y: Array) => x.$name(y);)*
            $($python(x: Array, y: Array) => x.$rust(y);)*
        }
    };
}

macro_rules! reductions {
    ($($name:ident)*; $($python:ident = $corrected:ident)*) => {
        functions! {
            $($name(x: Array, axes: AxisList, keep: bool) => x.$name(AxisList { keep, ..axes });)*
            $($python(x: Array, axes: AxisList, keep: bool, correction: f64) =>
                x.$corrected(AxisList { keep, ..axes }, correction);)*
        }
    };
}

const OF_ONE: &[Entry] = of_one! {
    abs acos acosh angle asin asinh atan atanh ceil conj cos cosh erf exp expm1 floor log log10
    log1p log2 logical_not materialize negative reciprocal round rsqrt sign signbit sin sinh sqrt
    square stop_gradient tan tanh trunc;
    bitwise_invert = bitwise_not  isfinite = is_finite  isinf = is_inf  isnan = is_nan
};

const OF_TWO: &[Entry] = of_two! {
    add atan2 bitwise_and bitwise_or bitwise_xor copysign divide dot equal floor_divide greater
    greater_equal hypot isin less less_equal logaddexp logical_and logical_or logical_xor matmul maximum
    minimum multiply nextafter not_equal outer remainder subtract;
    bitwise_left_shift = shift_left  bitwise_right_shift = shift_right
};

const REDUCTIONS: &[Entry] = reductions! {
    all any argmax argmin count_nonzero logsumexp max mean min;
    std = std_corrected  var = var_corrected
};

const CREATION: &[Entry] = functions! {
    operand(x: Array) => x;
    astype(x: Array, dtype: DType) => Created(x.astype(dtype));
    zeros(shape: Vec<Size>, dtype: DType) => Created(raddle::zeros(shape, dtype));
    ones(shape: Vec<Size>, dtype: DType) => Created(raddle::ones(shape, dtype));
    full(shape: Vec<Size>, value: Array, dtype: DType) => Created(raddle::full(shape, value, dtype));
    iota(count: Size) => raddle::arange(count);
    arange(start: Array, stop: Array, step: Array, dtype: DType) =>
        raddle::range(start, stop, step, dtype);
    linspace(start: Array, stop: Array, count: Size, dtype: DType, closed: bool) => match closed {
        true => raddle::linspace(start, stop, count, dtype),
        false => raddle::linspace_open(start, stop, count, dtype),
    };
    eye(rows: Size, columns: Size, offset: Size, dtype: DType) =>
        raddle::eye_offset(rows, columns, offset, dtype);
    tril(x: Array, offset: Size) => x.tril(offset);
    triu(x: Array, offset: Size) => x.triu(offset);
};

const VIEWS: &[Entry] = views! { |x|
    broadcast_to(shape: Vec<Size>) => x.broadcast_to(&shape);
    diagonal(offset: isize) => x.diagonal(offset);
    expand_dims(axes: AxisList) => x.expand_dims(axes.clone());
    flip(axes: AxisList) => x.flip(axes.clone());
    imag() => x.imag();
    real() => x.real();
    matrix_transpose() => x.mt();
    permute_dims(axes: AxisList) => x.permute(axes.clone());
    sliding_window_view(axis: isize, length: Size) => x.windows(axis, &length, 1, 1);
    squeeze(axes: AxisList) => x.squeeze(axes.clone());
    swapaxes(first: isize, second: isize) => x.swap_axes(first, second);
    transpose() => x.transpose();
    einsum__view(text: String) => raddle::einsum(&text, std::slice::from_ref(x));
    view(dtype: DType) => x.bitcast(dtype);
};

const RESHAPE: &[Entry] = &[Entry {
    name: "reshape",
    fails_late: false,
    body: |arguments| {
        let ((), shape) = (arguments.take()?, arguments.take()?);
        arguments.view(Link::Reshape(shape))
    },
}];

const INDEXING: &[Entry] = functions! { fails_late: true, |_|
    take(x: Array, axis: isize, indices: Array) => x.take(indices, axis);
    take_along_axis(x: Array, axis: isize, indices: Array) => x.take_along_axis(indices, axis);
    searchsorted(x: Array, values: Array, side: Side, sorter: Option<Array>) => match sorter {
        Some(sorter) => x.searchsorted_by(values, side, &sorter),
        None => x.searchsorted(values, side),
    };
    repeat_each(x: Array, axis: isize, counts: Array, total: Option<Size>) => match total {
        Some(total) => x.repeat_each_to(&counts, axis, total),
        None => x.repeat_each(&counts, axis),
    };
    bincount(x: Array, weights: Option<Array>, least: usize, length: Option<Size>) => match length {
        Some(length) => x.bincount_to(weights.as_ref(), length),
        None => x.bincount(weights.as_ref(), least),
    };
    strided(x: Array, offset: Size, shape: Vec<Size>, strides: Vec<i64>) =>
        x.strided(offset, shape, &strides);
    with_strided(x: Array, offset: Size, strides: Vec<i64>, values: Array) =>
        x.with_strided(offset, &strides, values);
    at_set(x: Array, key: Key, values: Array) => x.at(key.0).set(values);
    at_add(x: Array, key: Key, values: Array) => x.at(key.0).add(values);
    at_multiply(x: Array, key: Key, values: Array) => x.at(key.0).multiply(values);
    at_min(x: Array, key: Key, values: Array) => x.at(key.0).min(values);
    at_max(x: Array, key: Key, values: Array) => x.at(key.0).max(values);
};

impl FromPython for Padding {
    fn from_python(object: &Object<'_>) -> PyResult<Padding> {
        match object.extract::<&str>() {
            Ok("edge") => Ok(Padding::Edge),
            Ok("reflect") => Ok(Padding::Reflect),
            Ok("wrap") => Ok(Padding::Wrap),
            _ => Ok(Array::from_python(object)?.into()),
        }
    }
}

/// A bound on one side of `x` that clips nothing, and does not change its type.
fn unbounded(x: &Array, side: i64) -> Array {
    match x.dtype() {
        DType::Bool => (side > 0).into(),
        dtype => Array::scalar(Scalar::from_float(dtype, side as f64 * f64::INFINITY)),
    }
}

const OTHERS: &[Entry] = functions! {
    r#where(condition: Array, x: Array, y: Array) => raddle::select(condition, x, y);
    clip(x: Array, lower: Option<Array>, upper: Option<Array>) =>
        x.clip(lower.unwrap_or_else(|| unbounded(&x, -1)), upper.unwrap_or_else(|| unbounded(&x, 1)));
    result_type(arrays: Vec<Array>) => raddle::result_type(&arrays);
    broadcast_shapes(shapes: Vec<Vec<Size>>) =>
        raddle::broadcast_shapes(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>());
    concat(arrays: Vec<Array>, axis: isize) => raddle::concatenate(&arrays, axis);
    stack(arrays: Vec<Array>, axis: isize) => raddle::stack(&arrays, axis);
    pad(x: Array, widths: Vec<(Size, Size)>, padding: Padding) => x.pad(&widths, padding);
    roll(x: Array, shift: Size, axis: isize) => x.roll(shift, axis);
    tile(x: Array, counts: Vec<Size>) => x.tile(counts);
    repeat(x: Array, axis: isize, count: Size) => x.repeat(count, axis);
    meshgrid(vectors: Vec<Array>, indexing: Indexing) => raddle::meshgrid(&vectors, indexing);
    vecdot(x: Array, y: Array, axis: isize) => x.vecdot(y, axis);
    pow(x: Array, y: Array) => raddle::binding::power(&x, &y);
    tensordot(x: Array, y: Array, own: AxisList, other: AxisList) => x.tensordot(y, own, other);
    einsum(text: String, operands: Vec<Array>) => raddle::einsum(&text, &operands);
};

const SERIES: &[Entry] = functions! {
    sum(x: Array, axes: AxisList, keep: bool, dtype: Option<DType>) =>
        x.sum_as(AxisList { keep, ..axes }, dtype);
    prod(x: Array, axes: AxisList, keep: bool, dtype: Option<DType>) =>
        x.prod_as(AxisList { keep, ..axes }, dtype);
    trace(x: Array, offset: isize, dtype: Option<DType>) => x.trace_as(offset, dtype);
    cumulative_sum(x: Array, axis: isize, dtype: Option<DType>, initial: bool) =>
        x.cumulative_sum(axis, dtype, initial);
    cumulative_prod(x: Array, axis: isize, dtype: Option<DType>, initial: bool) =>
        x.cumulative_prod(axis, dtype, initial);
    cummax(x: Array, axis: isize) => x.cummax(axis);
    cummin(x: Array, axis: isize) => x.cummin(axis);
    diff(x: Array, order: usize, axis: isize) => x.diff(order, axis);
};

choices!(Side: "left" => Left, "right" => Right);
choices!(Indexing: "xy" => Cartesian, "ij" => Matrix);

const SEARCHING: &[Entry] = functions! {
    sort(x: Array, axis: isize, descending: bool) =>
        if descending { x.sort_descending(axis) } else { x.sort(axis) };
    argsort(x: Array, axis: isize, descending: bool) =>
        if descending { x.argsort_descending(axis) } else { x.argsort(axis) };
    top_k(x: Array, count: Size, axis: isize) => x.top_k(count, axis);
    interp(x: Array, knots: Array, values: Array, below: Option<Array>, above: Option<Array>) =>
        x.interp_or(&knots, &values, below.as_ref(), above.as_ref());
    nonzero(x: Array) => x.nonzero();
    unique_values(x: Array) => x.unique_values();
    unique_counts(x: Array) => x.unique_counts();
    unique_inverse(x: Array) => x.unique_inverse();
    unique_all(x: Array) => {
        let Unique { values, indices, inverse_indices, counts } = x.unique_all();
        vec![values, indices, inverse_indices, counts]
    };
};
