//! Activations, layers, losses and optimisers against their formulas on the host.

use raddle::nn::{self, BatchNorm, Conv, GroupNorm, LayerNorm, Linear, Mask, RmsNorm, Statistics};
use raddle::optim::{Adam, Schedule, Sgd, clip_by_global_norm, clip_by_value};
use raddle::random::Key;
use raddle::{Array, ConvOptions, DType, Result, Tree, arange, grad, jit, jvp, ones, zeros};

fn list(values: &[f32]) -> Array {
    Array::from_slice(values, values.len())
}

/// The array must still be `f32`, and close to `expected`.
#[track_caller]
fn check(array: &Array, expected: &[f64]) {
    let found = array.to_vec::<f32>().unwrap();
    let close = |(&x, y): (&f32, &f64)| (f64::from(x) - y).abs() <= 2e-5 * y.abs().max(1.0);
    let agrees = found.len() == expected.len() && found.iter().zip(expected).all(close);
    assert!(agrees, "{found:?} is not {expected:?}");
}

#[test]
fn activations_have_the_right_slopes_at_zero_and_far_from_it() {
    type Activation = fn(&Array) -> Array;
    let cases: [(Activation, f64, [f64; 3]); 8] = [
        (nn::relu, 0.0, [0.0, 0.0, 1.0]),
        (|x| nn::leaky_relu(x, 0.1), -0.1, [0.1, 0.1, 1.0]),
        (|x| nn::elu(x, 1.0), -0.632_121, [0.0, 1.0, 1.0]),
        (nn::sigmoid, 0.268_941, [0.0, 0.25, 0.0]),
        (nn::silu, -0.268_941, [0.0, 0.5, 1.0]),
        (nn::softplus, 0.313_262, [0.0, 0.5, 1.0]),
        (nn::gelu, -0.158_655, [0.0, 0.5, 1.0]),
        (nn::gelu_tanh, -0.158_808, [0.0, 0.5, 1.0]),
    ];
    let x = list(&[-1e30, -200.0, 0.0, 200.0, 1e30]);
    for (function, at_minus_one, [low, middle, high]) in cases {
        check(&function(&list(&[-1.0])), &[at_minus_one]);
        check(&grad(|x: &Array| function(x).sum(..))(&x), &[low, low, middle, high, high]);
        check(&jvp(function, &x, &x.ones_like()).1, &[low, low, middle, high, high]);
    }
    check(&grad(grad(nn::softplus))(&Array::scalar(0f32)), &[0.25]);
}

#[test]
fn losses_are_stable_and_have_the_right_gradients() {
    let logits = list(&[1000.0, 1000.0, f32::NEG_INFINITY, 0.0, 0.0, 0.0]).reshape([2, 3]);
    let loss = |logits: &Array| nn::cross_entropy(logits, &Array::from_slice(&[1u8, 2], [2]));
    check(&loss(&logits), &[6f64.ln() / 2.0]);
    check(&grad(loss)(&logits), &[0.25, -0.25, 0.0, 1.0 / 6.0, 1.0 / 6.0, -1.0 / 3.0]);

    let (x, targets) = (list(&[-300.0, 0.0, 300.0]), list(&[1.0, 1.0, 1.0]));
    let loss = |x: &Array| nn::binary_cross_entropy(x, &targets);
    check(&loss(&x), &[(300.0 + 2f64.ln()) / 3.0]);
    check(&grad(loss)(&x), &[-1.0 / 3.0, -0.5 / 3.0, 0.0]);
    let loss = |x: &Array| nn::huber(x, &targets, 2.0);
    check(&loss(&x), &[(600.0 + 0.5 + 596.0) / 3.0]);
    check(&grad(loss)(&x), &[-2.0 / 3.0, -1.0 / 3.0, 2.0 / 3.0]);
}

#[test]
fn attention_over_a_cache_equals_the_rows_of_causal_attention() -> Result<()> {
    let x = (arange(8).astype(DType::F32) * 1.3).sin().reshape([1, 4, 2]);
    let whole = nn::attention(&x, &x, &x, Mask::Causal).astype(DType::F64);
    let lower = ones([4, 4], DType::Bool).tril(0);
    check(&nn::attention(&x, &x, &x, Mask::Array(&lower)), &whole.to_vec()?);
    let two_rows = jit(|x: &Array, first: &Array| {
        let seen = x.get((.., ..first + 2));
        nn::attention(&x.narrow(1, first, 2), &seen, &seen, Mask::Causal)
    });
    for first in 0..3 {
        check(&two_rows.call(&x, first)?, &whole.get((0, first..first + 2)).to_vec()?);
    }
    // The scores are 0 and 2 / sqrt(4).
    let (key, value) = (list(&[0.0, 0.5]).expand_dims(1).tile([1, 4]), list(&[0.0, 1.0]));
    let mixed = nn::attention(&ones([1, 4], DType::F32), &key, &value.expand_dims(1), Mask::None);
    check(&mixed, &[1.0 / (1.0 + (-1f64).exp())]);
    Ok(())
}

#[test]
fn attention_keeps_the_scores_of_16_bit_floats_in_f32() {
    // The scores are 65536 and 65540 before they are halved: too large for f16, and equal in bf16.
    let query = list(&[256.0, 1.0, 0.0, 0.0]).reshape([1, 4]);
    let key = list(&[256.0, 0.0, 0.0, 0.0, 256.0, 4.0, 0.0, 0.0]).reshape([2, 4]);
    let value = list(&[0.0, 1.0]).reshape([2, 1]);
    for dtype in [DType::F16, DType::BF16] {
        let [query, key, value] = [&query, &key, &value].map(|x| x.astype(dtype));
        let mixed = nn::attention(&query, &key, &value, Mask::None);
        assert_eq!(mixed.dtype(), dtype);
        assert!((mixed.item::<f64>().unwrap() - 1.0 / (1.0 + (-2f64).exp())).abs() < 4e-3);
    }
}

#[test]
fn norms_standardise_the_right_axes() {
    let x = list(&[1.0, 7.0, 2.0, 14.0]).reshape([2, 2]);
    let layer = LayerNorm { weight: list(&[2.0, 3.0]), bias: list(&[0.0, 1.0]), epsilon: 0.0 };
    check(&layer.forward(&x), &[-2.0, 4.0, -2.0, 4.0]);
    check(&RmsNorm::new(2).forward(&x), &[0.2, 1.4, 0.2, 1.4]);
    let groups = GroupNorm { bias: list(&[0.0, 5.0]), ..GroupNorm::new(2, 2) };
    check(&groups.forward(&x.expand_dims(0)), &[-1.0, 1.0, 4.0, 6.0]);
    let batch = BatchNorm { epsilon: 0.0, ..BatchNorm::new(2) };
    let (y, running) = batch.train(&x, &Statistics::new(2));
    check(&y, &[-1.0, -1.0, 1.0, 1.0]);
    check(&running.mean, &[0.15, 1.05]);
    check(&running.variance, &[0.95, 3.35]);
}

#[test]
fn layers_add_their_bias_and_dropout_keeps_the_mean() -> Result<()> {
    let key = Key::new(0);
    let linear = Linear { bias: Some(list(&[1.0, 2.0])), ..Linear::new(&key, 3, 2) };
    check(&linear.forward(&zeros([2, 1, 3], DType::F32)), &[1.0, 2.0, 1.0, 2.0]);
    let conv = Conv { bias: linear.bias, ..Conv::new(&key, 1, 2, &[2], ConvOptions::default()) };
    check(&conv.forward(&zeros([1, 1, 3], DType::F32)), &[1.0, 1.0, 2.0, 2.0]);
    let kept = nn::dropout(&key, &ones(1000, DType::F32), 0.75).to_vec::<f32>()?;
    assert!(kept.iter().all(|x| [0.0, 4.0].contains(x)));
    assert!((kept.iter().sum::<f32>() - 1000.0).abs() < 200.0);
    Ok(())
}

#[test]
fn an_embedding_takes_rows_and_adds_up_their_gradients() {
    let table = nn::Embedding { weight: list(&[1.0, 2.0, 3.0]).expand_dims(1) };
    for indices in [Array::from([2i8, 0, 2]), vec![2u8, 0, 2].into(), [2i64, 0, 2][..].into()] {
        check(&table.forward(&indices), &[3.0, 1.0, 3.0]);
        let slope = grad(|table: &nn::Embedding| table.forward(&indices).sum(..))(&table);
        check(&slope.weight, &[1.0, 0.0, 2.0]);
    }
}

#[test]
fn layers_and_optimisers_can_be_printed() {
    let layer = LayerNorm::new(1);
    let text = format!("{:?}", (&layer, Key::new(0), Adam::new(0.1).init(&layer), Adam::new(0.1)));
    assert!(text.starts_with("(LayerNorm { weight: Array([1.], shape=[1], dtype=f32),"), "{text}");
    assert!(text.contains("Adam { rate: Schedule(..), beta1: 0.9,"), "{text}");
}

#[test]
fn adamw_follows_its_formula_and_leaves_integers_alone() -> Result<()> {
    let optimizer = Adam::adamw(Schedule::constant(0.1).warmup(2), 0.5);
    let mut model = (list(&[2.0]), arange(2));
    let mut state = optimizer.init(&model);
    let (mut x, mut mean, mut square) = (2f64, 0.0, 0.0);
    for (step, rate) in (1..).zip([0.05, 0.1, 0.1]) {
        (model, state) = optimizer.step(&model, &(model.0.square(), arange(2)), &state);
        (mean, square) = (0.9 * mean + 0.1 * x * x, 0.999 * square + 0.001 * x.powi(4));
        let root = (square / (1.0 - 0.999f64.powi(step))).sqrt();
        x -= rate * (0.5 * x + mean / (1.0 - 0.9f64.powi(step)) / (root + 1e-8));
        check(&model.0, &[x]);
    }
    assert_eq!((model.1.to_vec::<i64>()?, state.step.item::<i64>()?), (vec![0, 1], 3));
    assert_eq!(state.named()[1].0, "mean.0");
    let (failed, _) = optimizer.step(&model, &(list(&[1.0, 2.0]), arange(2)), &state);
    assert!(failed.0.error().is_some_and(|error| error.message().starts_with("`0` is [1]")));
    Ok(())
}

#[test]
fn momentum_schedules_and_clipping() {
    for (nesterov, expected) in [(false, -0.25), (true, -0.325)] {
        let optimizer = Sgd { nesterov, ..Sgd::new(0.1, 0.5) };
        let (x, slope) = (list(&[0.0]), list(&[1.0]));
        let (x, state) = optimizer.step(&x, &slope, &optimizer.init(&x));
        check(&optimizer.step(&x, &slope, &state).0, &[expected]);
    }
    let rates = Schedule::cosine(1.0, 0.2, 2).warmup(2).at(arange(6));
    check(&rates, &[0.5, 1.0, 1.0, 0.6, 0.2, 0.2]);
    check(&Schedule::step(1.0, 0.1, 2).at(arange(5)), &[1.0, 1.0, 0.1, 0.1, 0.01]);

    let gradients = (list(&[3.0]), list(&[0.0, -4.0]));
    check(&clip_by_global_norm(&gradients, 1.0).1, &[0.0, -0.8]);
    check(&clip_by_global_norm(&gradients, 6.0).1, &[0.0, -4.0]);
    check(&clip_by_value(&gradients, 1.0).1, &[0.0, -1.0]);
}
