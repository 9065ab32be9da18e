//! Random numbers, networks, optimisers and files. Trees arrive as lists of their arrays.

use crate::convert::{FromPython, Object};
use crate::table::{Entry, functions};
use crate::threads::detached;
use pyo3::prelude::*;
use raddle::io::{self, Archive};
use raddle::nn::{self, BatchNorm, Conv, Embedding, GroupNorm, LayerNorm, Linear, Mask, RmsNorm};
use raddle::optim::{self, Adam, AdamState, Schedule, Sgd, SgdState};
use raddle::random::{self, Key};
use raddle::{Array, ConvOptions, DType, Size, Tree};
use std::collections::BTreeMap;
use std::path::PathBuf;

pub const TABLES: &[&[Entry]] = &[RANDOM, FUNCTIONS, LAYERS, CHECKED, OPTIMISERS, FILES];

impl FromPython for Key {
    fn from_python(object: &Object<'_>) -> PyResult<Key> {
        Ok(Key { words: Array::from_python(object)? })
    }
}

/// The stride, the padding, the dilation and the groups.
impl FromPython for ConvOptions {
    fn from_python(object: &Object<'_>) -> PyResult<ConvOptions> {
        Ok(ConvOptions {
            stride: FromPython::from_python(&object.get_item(0)?)?,
            padding: FromPython::from_python(&object.get_item(1)?)?,
            dilation: FromPython::from_python(&object.get_item(2)?)?,
            groups: FromPython::from_python(&object.get_item(3)?)?,
        })
    }
}

impl FromPython for nn::Statistics {
    fn from_python(object: &Object<'_>) -> PyResult<nn::Statistics> {
        FromPython::from_python(object).map(|(mean, variance)| nn::Statistics { mean, variance })
    }
}

fn arrays(tree: impl Tree) -> Vec<Array> {
    tree.arrays().into_iter().cloned().collect()
}

const RANDOM: &[Entry] = functions! {
    key(seed: u64) => Key::new(seed).words;
    split(key: Key, count: Size) => key.split_rows(count);
    fold_in(key: Key, number: Array) => key.fold_in(number).words;
    uniform(key: Key, shape: Vec<Size>, dtype: DType, low: Array, high: Array) =>
        random::uniform_in(&key, shape, low, high, dtype);
    normal(key: Key, shape: Vec<Size>, dtype: DType) => random::normal(&key, shape, dtype);
    bernoulli(key: Key, shape: Vec<Size>, chance: Array) => random::bernoulli(&key, shape, chance);
    categorical(key: Key, shape: Vec<Size>, logits: Array) => random::categorical(&key, shape, &logits);
    permutation(key: Key, count: Size) => random::permutation(&key, count);
};

const FUNCTIONS: &[Entry] = functions! {
    relu(x: Array) => nn::relu(&x);
    leaky_relu(x: Array, slope: f64) => nn::leaky_relu(&x, slope);
    elu(x: Array, alpha: f64) => nn::elu(&x, alpha);
    sigmoid(x: Array) => nn::sigmoid(&x);
    silu(x: Array) => nn::silu(&x);
    softplus(x: Array) => nn::softplus(&x);
    gelu(x: Array, by_tanh: bool) => if by_tanh { nn::gelu_tanh(&x) } else { nn::gelu(&x) };
    softmax(x: Array, axis: isize) => nn::softmax(&x, axis);
    log_softmax(x: Array, axis: isize) => nn::log_softmax(&x, axis);
    dropout(key: Key, x: Array, rate: f64) => nn::dropout(&key, &x, rate);
    one_hot(x: Array, classes: Size, dtype: DType) => x.one_hot(classes, dtype);
    attention(query: Array, key: Array, value: Array, mask: Option<Array>, causal: bool) => {
        let otherwise = if causal { Mask::Causal } else { Mask::None };
        nn::attention(&query, &key, &value, mask.as_ref().map_or(otherwise, Mask::Array))
    };
    binary_cross_entropy(logits: Array, targets: Array) => nn::binary_cross_entropy(&logits, &targets);
    mse(predictions: Array, targets: Array) => nn::mse(&predictions, &targets);
    huber(predictions: Array, targets: Array, delta: f64) => nn::huber(&predictions, &targets, delta);
    conv(x: Array, kernel: Array, options: ConvOptions) => x.conv(&kernel, &options);
    max_pool(x: Array, window: Vec<usize>, stride: Vec<usize>, padding: Vec<(usize, usize)>) =>
        x.max_pool(&window, &stride, &padding);
    avg_pool(x: Array, window: Vec<usize>, stride: Vec<usize>, padding: Vec<(usize, usize)>) =>
        x.avg_pool(&window, &stride, &padding);
};

const LAYERS: &[Entry] = functions! {
    new_linear(key: Key, inputs: usize, outputs: usize) => arrays(Linear::new(&key, inputs, outputs));
    new_conv(key: Key, inputs: usize, outputs: usize, kernel: Vec<usize>, options: ConvOptions) =>
        arrays(Conv::new(&key, inputs, outputs, &kernel, options));
    new_embedding(key: Key, count: usize, width: usize) => Embedding::new(&key, count, width).weight;
    linear(x: Array, weight: Array, bias: Option<Array>) => Linear { weight, bias }.forward(&x);
    conv_layer(x: Array, weight: Array, bias: Option<Array>, options: ConvOptions) =>
        Conv { weight, bias, options }.forward(&x);
    layer_norm(x: Array, weight: Array, bias: Array, epsilon: f64) =>
        LayerNorm { weight, bias, epsilon }.forward(&x);
    rms_norm(x: Array, weight: Array, epsilon: f64) => RmsNorm { weight, epsilon }.forward(&x);
    group_norm(x: Array, weight: Array, bias: Array, groups: usize, epsilon: f64) =>
        GroupNorm { weight, bias, groups, epsilon }.forward(&x);
    batch_norm(x: Array, running: nn::Statistics, weight: Array, bias: Array, epsilon: f64) =>
        BatchNorm { weight, bias, momentum: 0.0, epsilon }.forward(&x, &running);
    train_batch_norm(
        x: Array, running: nn::Statistics, weight: Array, bias: Array, epsilon: f64, momentum: f64
    ) => arrays(BatchNorm { weight, bias, momentum, epsilon }.train(&x, &running));
};

const CHECKED: &[Entry] = functions! { fails_late: true, |_|
    randint(key: Key, shape: Vec<Size>, low: Array, high: Array, dtype: DType) =>
        random::integers(&key, shape, low, high, dtype);
    embedding(indices: Array, weight: Array) => Embedding { weight }.forward(&indices);
    cross_entropy(logits: Array, labels: Array) => nn::cross_entropy(&logits, &labels);
    cross_entropy_each(logits: Array, labels: Array) => nn::cross_entropy_each(&logits, &labels);
};

const OPTIMISERS: &[Entry] = functions! {
    cosine_rate(step: Array, start: f64, end: f64, steps: usize) =>
        Schedule::cosine(start, end, steps).at(step);
    stepped_rate(step: Array, start: f64, factor: f64, period: usize) =>
        Schedule::step(start, factor, period).at(step);
    warmup_rate(step: Array, rate: Array, steps: usize) =>
        Schedule::constant(rate).warmup(steps).at(step);
    optimiser_start(model: Vec<Array>) => {
        let SgdState { step, velocity } = Sgd::new(0, 0.0).init(&model);
        (step, velocity)
    };
    sgd(
        model: Vec<Array>, gradients: Vec<Array>, velocity: Vec<Array>, step: Array, rate: Array,
        momentum: f64, nesterov: bool, weight_decay: f64
    ) => {
        let optimiser = Sgd { rate: rate.into(), momentum, nesterov, weight_decay };
        let (model, state) = optimiser.step(&model, &gradients, &SgdState { step, velocity });
        vec![model, state.velocity]
    };
    adam(
        model: Vec<Array>, gradients: Vec<Array>, mean: Vec<Array>, mean_square: Vec<Array>,
        step: Array, rate: Array, beta1: f64, beta2: f64, epsilon: f64, weight_decay: f64
    ) => {
        let optimiser = Adam { rate: rate.into(), beta1, beta2, epsilon, weight_decay };
        let (model, state) = optimiser.step(&model, &gradients, &AdamState { step, mean, mean_square });
        vec![model, state.mean, state.mean_square]
    };
    global_norm(tree: Vec<Array>) => optim::global_norm(&tree);
    clip_by_global_norm(tree: Vec<Array>, limit: Array) => optim::clip_by_global_norm(&tree, limit);
    clip_by_value(tree: Vec<Array>, limit: Array) => optim::clip_by_value(&tree, limit);
};

type Named = BTreeMap<String, Array>;

impl FromPython for Named {
    fn from_python(object: &Object<'_>) -> PyResult<Named> {
        let entries = object.cast::<pyo3::types::PyDict>()?.iter();
        entries.map(|(name, array)| Ok((name.extract()?, Array::from_python(&array)?))).collect()
    }
}

/// All of a file's arrays, or those that are named in `like`, which they must match.
fn contents(
    archive: raddle::Result<Archive>,
    like: Option<Named>,
) -> raddle::Result<Vec<(String, Array)>> {
    let arrays = match like {
        Some(like) => archive?.restore(&like)?,
        None => archive?.arrays,
    };
    Ok(arrays.into_iter().collect())
}

const FILES: &[Entry] = functions! { fails_late: false, |py|
    load_npy(path: PathBuf) => detached(py, || io::load_npy(path));
    load_npz(path: PathBuf, like: Option<Named>) => detached(py, || contents(io::load_npz(path), like));
    load_safetensors(path: PathBuf, like: Option<Named>) =>
        detached(py, || contents(io::load_safetensors(path), like));
    save_npy(path: PathBuf, x: Array) => detached(py, || io::save_npy(path, &x));
    save_npz(path: PathBuf, arrays: Named) => detached(py, || io::save_npz(path, &arrays));
    save_safetensors(path: PathBuf, arrays: Named) => detached(py, || io::save_safetensors(path, &arrays));
};
