//! Snapshots of what fuses. After a change to the scheduler, `INSTA_UPDATE=always` rewrites them.

use crate::cells::on;
use raddle::nn::{self, LayerNorm, Mask};
use raddle::optim::{Adam, AdamState};
use raddle::{Array, Backend, DType, Report, Tree, grad, jit, zeros};

/// The report of `function` when `input` is donated to it. It is the interpreter's, which has the
/// same vectors on every processor.
fn report<T: Tree, R: Tree>(input: T, function: impl Fn(T) -> R + Send + Sync) -> Report {
    on(Backend::Interpreter, 1, || jit(function).compile(input)).unwrap().report().clone()
}

/// The text of a report without its source lines, which move whenever a file is edited.
fn text(report: &Report) -> String {
    let without_source = |line: &str| match line.strip_prefix("    ") {
        Some(origin) => format!("    {}\n", origin.split_once(": ").unwrap().1),
        None => format!("{line}\n"),
    };
    let text: String = report.to_string().lines().map(without_source).collect();
    // A contraction's blocks follow this processor's cache.
    let scratch = format!("scratch bytes {}, ", report.scratch_bytes);
    if text.contains("tiled") { text.replace(&scratch, "") } else { text }
}

fn floats(shape: &[usize]) -> Array {
    zeros(shape, DType::F32)
}

#[test]
fn elementwise_chain() {
    let input = [floats(&[1024, 1024]), floats(&[1024])];
    let report = report(input, |[x, y]| ((&x * &y + 1.0).tanh() * x).maximum(y));
    assert_eq!((report.kernels, report.scratch_bytes), (1, 0));
    insta::assert_snapshot!(text(&report));
}

#[test]
fn softmax() {
    let report = report(floats(&[2048, 1024]), |x| nn::softmax(&x, -1));
    assert_eq!(report.passes, 1);
    insta::assert_snapshot!(text(&report));
}

#[test]
fn layer_norm() {
    let report = report((LayerNorm::new(768), floats(&[2048, 768])), |(norm, x)| norm.forward(&x));
    assert_eq!(report.passes, 1);
    insta::assert_snapshot!(text(&report));
}

#[test]
fn layer_norm_gradient() {
    let input = ((LayerNorm::new(768), floats(&[2048, 768])), floats(&[2048, 768]));
    let report = report(input, |(input, weights)| {
        grad(|(norm, x): &(LayerNorm, Array)| (norm.forward(x) * &weights).sum(..))(&input)
    });
    insta::assert_snapshot!(text(&report));
}

#[test]
fn matmul_with_bias_and_gelu() {
    let input = [floats(&[1024, 256]), floats(&[256, 1024]), floats(&[1024])];
    let report = report(input, |[x, weight, bias]| nn::gelu(&(x.matmul(weight) + bias)));
    assert_eq!(report.passes, 1);
    insta::assert_snapshot!(text(&report));
}

#[test]
fn attention() {
    let input = [(); 3].map(|()| floats(&[4, 8, 256, 64]));
    let report =
        report(input, |[query, key, value]| nn::attention(&query, &key, &value, Mask::Causal));
    assert!(report.scratch_bytes < 4 * 8 * 256 * 256, "the scores are stored whole: {report}");
    insta::assert_snapshot!(text(&report));
}

#[test]
fn adam_update() {
    let (adam, weight) = (Adam::adamw(1e-3, 0.1), floats(&[1024, 1024]));
    let step =
        |(state, weight, slope): (AdamState<Array>, _, _)| adam.step(&weight, &slope, &state);
    let report = report((adam.init(&weight), weight.clone(), weight), step);
    assert!(report.scratch_bytes < 1024 && report.copied_bytes == 0, "{report}");
    insta::assert_snapshot!(text(&report));
}

#[test]
fn key_value_cache() {
    let caches = [(); 2].map(|()| floats(&[12, 1024, 64]));
    let input = (caches, floats(&[3, 12, 64]), Array::from(5));
    let report = report(input, |([keys, values], new, position)| {
        let keys = keys.at((.., &position)).set(new.get(1));
        let values = values.at((.., &position)).set(new.get(2));
        let [seen_keys, seen_values] = [&keys, &values].map(|x| x.get((.., ..=&position)));
        (
            nn::attention(&new.get(0).expand_dims(1), &seen_keys, &seen_values, Mask::None),
            keys,
            values,
        )
    });
    assert!(report.copied_bytes <= 2 * 12 * 64 * 4, "more than the new rows is copied: {report}");
    insta::assert_snapshot!(text(&report));
}
