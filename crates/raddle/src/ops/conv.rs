//! Convolution and pooling: a padded array, a view of its windows, and a contraction or a reduction.

use super::Checked;
use super::products::contract;
use super::reduce::reduce;
use super::shapes::{agree, equal_parts, fill};
use super::views::{Sliding, slide};
use crate::engine::record::{Problem, build};
use crate::{Array, Tree};
use raddle_base::{Combiner, Scalar, Shape, Size};
use raddle_graph::Contraction;

/// The settings of [`Array::conv`]. Each list has an entry for each spatial axis, or one for all.
#[derive(Clone, Debug, PartialEq, Eq, Tree)]
pub struct ConvOptions {
    /// How far apart the windows start.
    pub stride: Vec<usize>,
    /// How many zeros go before and after the input.
    pub padding: Vec<(usize, usize)>,
    /// How far apart the cells of a window are.
    pub dilation: Vec<usize>,
    /// How many independent convolutions the channels are shared among.
    pub groups: usize,
}

impl Default for ConvOptions {
    fn default() -> ConvOptions {
        ConvOptions { stride: vec![1], padding: vec![(0, 0)], dilation: vec![1], groups: 1 }
    }
}

impl ConvOptions {
    /// With this stride on every axis.
    #[must_use]
    pub fn stride(self, stride: usize) -> ConvOptions {
        ConvOptions { stride: vec![stride], ..self }
    }

    /// With this many zeros at both ends of every axis.
    #[must_use]
    pub fn padding(self, width: usize) -> ConvOptions {
        ConvOptions { padding: vec![(width, width)], ..self }
    }

    /// With this dilation on every axis.
    #[must_use]
    pub fn dilation(self, dilation: usize) -> ConvOptions {
        ConvOptions { dilation: vec![dilation], ..self }
    }

    /// With this many groups.
    #[must_use]
    pub fn groups(self, groups: usize) -> ConvOptions {
        ConvOptions { groups, ..self }
    }

    /// `x`, padded with `filler` and seen as windows over its last axes, one for each of `lengths`.
    fn windows(&self, x: &Array, lengths: &[Size], filler: Scalar) -> Checked {
        let Some(first) = x.ndim().checked_sub(lengths.len()) else {
            let message = format!("the window {lengths:?} has more axes than {:?}", x.shape());
            return Err(Problem::shape(message));
        };
        let stride = per_axis(&self.stride, lengths.len(), "stride")?;
        let dilation = per_axis(&self.dilation, lengths.len(), "dilation")?;
        let widths = [vec![(0, 0); first], per_axis(&self.padding, lengths.len(), "padding")?];
        let window = |(axis, length): (usize, &Size)| Sliding {
            axis: first + axis,
            length: length.clone(),
            step: stride[axis],
            dilation: dilation[axis],
        };
        let padded = x.pad(&widths.concat(), fill(filler, &[])?).checked()?;
        slide(&padded, &lengths.iter().enumerate().map(window).collect::<Vec<_>>())
    }
}

fn per_axis<T: Copy + std::fmt::Debug>(list: &[T], count: usize, name: &str) -> Checked<Vec<T>> {
    match list {
        &[only] => Ok(vec![only; count]),
        _ if list.len() == count => Ok(list.to_vec()),
        _ => Err(Problem::shape(format!("the {name} {list:?} does not fit {count} spatial axes"))),
    }
}

fn conv(x: &Array, kernel: &Array, options: &ConvOptions) -> Checked {
    let (shape, kernel_shape) = (x.shape(), kernel.shape());
    if !(3..=5).contains(&x.ndim()) || kernel.ndim() != x.ndim() {
        return Err(Problem::shape(format!(
            "the input {shape:?} and the kernel {kernel_shape:?} must each have two axes and then \
             the same one, two or three spatial ones"
        )));
    }
    let groups = options.groups;
    let inputs = equal_parts(&shape[1], groups, "input channels", "groups")?;
    let outputs = equal_parts(&kernel_shape[0], groups, "output channels", "groups")?;
    let template = || {
        format!(
            "the input {shape:?} has {{0}} channels a group, and the kernel {kernel_shape:?} {{1}}"
        )
    };
    agree(&inputs, &kernel_shape[1], template)?;
    let [batch, group, input, output] = [0, 1, 2, 3];
    let spatial = x.ndim() as u8 - 2;
    let (places, taps) = (4..4 + spatial, 8..8 + spatial);
    let mut labels = Contraction {
        left: [batch, input].into_iter().chain(places.clone()).chain(taps.clone()).collect(),
        right: [output, input].into_iter().chain(taps).collect(),
        result: [batch, output].into_iter().chain(places).collect(),
    };
    let windows = |x| options.windows(x, &kernel_shape[2..], Scalar::from_integer(x.dtype(), 0));
    if groups == 1 {
        return contract(&windows(x)?, kernel, labels);
    }
    let grouped = |x: &Array, axis: usize, each: Size| {
        let mut shape = Shape::from(x.shape());
        shape[axis] = each;
        shape.insert(axis, groups.into());
        x.reshape(shape).checked()
    };
    labels.left.insert(1, group);
    labels.right.insert(0, group);
    labels.result.insert(1, group);
    let y = contract(&windows(&grouped(x, 1, inputs)?)?, &grouped(kernel, 0, outputs)?, labels)?;
    Ok(y.reshape([&[y.dim(0), kernel.dim(0)], &y.shape()[3..]].concat()))
}

impl Array {
    /// The cross-correlation of this array, `[batch, inputs, space...]`, with a kernel of
    /// `[outputs, inputs / groups, window...]`, over one, two or three spatial axes. It gives
    /// `[batch, outputs, space...]`.
    ///
    /// ```
    /// use raddle::{Array, ConvOptions};
    ///
    /// let x = Array::from_slice(&[1.0f32, 4.0, 9.0], [1, 1, 3]);
    /// let difference = Array::from_slice(&[-1.0f32, 1.0], [1, 1, 2]);
    /// let y = x.conv(&difference, &ConvOptions::default().padding(1));
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 3.0, 5.0, -9.0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn conv(&self, kernel: &Array, options: &ConvOptions) -> Array {
        build("conv", [self, kernel], || conv(self, kernel, options))
    }

    /// The greatest element of each window over the last axes, one for each entry of `window`.
    /// `stride` and `padding` are as in [`ConvOptions`]; padding is below every element, and an
    /// empty list adds none.
    ///
    /// ```
    /// let x = raddle::arange(8).reshape([2, 4]);
    /// assert_eq!(x.max_pool(&[2, 2], &[2], &[]).to_vec::<i64>()?, [5, 7]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn max_pool(
        &self,
        window: &[usize],
        stride: &[usize],
        padding: &[(usize, usize)],
    ) -> Array {
        build("max_pool", [self], || {
            let windows = self.pool(window, stride, padding, Combiner::Maximum)?;
            reduce(&windows, (self.ndim()..windows.ndim()).collect(), Combiner::Maximum)
        })
    }

    /// As [`Array::max_pool`], for the mean of each window. Padding counts as zeros.
    #[track_caller]
    pub fn avg_pool(
        &self,
        window: &[usize],
        stride: &[usize],
        padding: &[(usize, usize)],
    ) -> Array {
        build("avg_pool", [self], || {
            let windows = self.pool(window, stride, padding, Combiner::Add)?;
            Ok(windows.mean((self.ndim()..windows.ndim()).collect::<Vec<_>>()))
        })
    }

    fn pool(
        &self,
        window: &[usize],
        stride: &[usize],
        padding: &[(usize, usize)],
        combiner: Combiner,
    ) -> Checked {
        let padding = if padding.is_empty() { &[(0, 0)] } else { padding };
        let (stride, padding) = (stride.to_vec(), padding.to_vec());
        let lengths: Shape = window.iter().map(|&length| length.into()).collect();
        let options = ConvOptions { stride, padding, ..ConvOptions::default() };
        options.windows(self, &lengths, combiner.neutral(self.dtype()))
    }
}
