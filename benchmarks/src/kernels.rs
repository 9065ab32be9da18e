//! Single kernels and short chains.

use crate::ceilings::{Probes, memory as probe_memory};
use crate::peer::Peer;
use crate::timing::{data, heading, in_turns, time, time_probe};
use anyhow::Result;
use raddle::nn::{self, Mask};
use raddle::{Array, Backend, DType, Settings, grad, jit};

pub fn matmul(probes: Probes, peer: &mut Peer) -> Result<()> {
    heading(&["Matmul", "GFLOP/s", "NumPy", "FMA peak", "Against NumPy", "Of peak"]);
    for dtype in [DType::F32, DType::F64] {
        for size in [500, 777, 1000, 1024, 1501, 2000] {
            for form in ["A B", "Aᵀ B", "A Bᵀ"] {
                let (left, right) =
                    (data(0, &[size, size], dtype)?, data(1, &[size, size], dtype)?);
                let flips = [form.starts_with("Aᵀ"), form.ends_with("Bᵀ")];
                let product = jit(|left: &Array, right: &Array| {
                    let [left, right] = [(left, flips[0]), (right, flips[1])]
                        .map(|(x, flip)| if flip { x.mt() } else { x.clone() });
                    left.matmul(right)
                });
                let mut operations = 0.0;
                let [own, numpy, peak] = in_turns(
                    3,
                    [
                        &mut || time(0.15, || product.call(&left, &right)),
                        &mut || {
                            Ok(peer.ask::<1>(&[
                                &"matmul",
                                &dtype.bits(),
                                &size,
                                &u8::from(flips[0]),
                                &u8::from(flips[1]),
                            ])?[0])
                        },
                        &mut || time_probe(0.0, || operations = probes.multiply_add()),
                    ],
                )?;
                let [own, numpy] =
                    [own, numpy].map(|seconds| 2e-9 * (size as f64).powi(3) / seconds);
                let peak = operations * 4e-9 / dtype.bytes() as f64 / peak;
                println!(
                    "| {dtype} {size}, {form} | {own:.0} | {numpy:.0} | {peak:.0} | {:.2} | {:.0}% |",
                    own / numpy,
                    100.0 * own / peak
                );
            }
        }
    }
    Ok(())
}

/// A function of one matrix and one row.
type Rows = fn(&Array, &Array) -> Array;

fn layer_norm(x: &Array, row: &Array) -> Array {
    nn::LayerNorm { weight: row.clone(), bias: row.clone(), epsilon: 1e-5 }.forward(x)
}

fn polynomial(x: &Array, row: &Array) -> Array {
    let y = (x * 2.5 + row).maximum(0) - x.abs();
    ((&y * 0.3 + 1.0) * &y - 0.5) * x
}

const ROW_FUNCTIONS: [(&str, Rows); 4] = [
    ("10-operation chain", polynomial),
    ("layer norm", layer_norm),
    ("softmax", |x, _| nn::softmax(x, -1)),
    ("GELU", |x, _| nn::gelu(x)),
];

pub fn memory(probes: Probes) -> Result<()> {
    const ELEMENTS: usize = 64 << 20;
    /// Small enough for the second-level caches.
    const CACHED: usize = 64 << 10;
    heading(&["256 MB in, 256 MB out", "GB/s", "Copy", "Of copy", "In cache, GB/s", "Bound by"]);
    let (from, mut to) = (probe_memory(4 * ELEMENTS), probe_memory(4 * ELEMENTS));
    for (name, function) in ROW_FUNCTIONS {
        for columns in [1000, 1023, 4096] {
            let [large, small] =
                [ELEMENTS, CACHED].map(|count| data(0, &[count / columns, columns], DType::F32));
            let (large, small, row) = (large?, small?, data(1, &[columns], DType::F32)?);
            let function = jit(function);
            let [own, copy, cached] = in_turns(
                9,
                [
                    &mut || time(0.0, || function.call(&large, &row)),
                    &mut || time_probe(0.0, || probes.copy(&from, &mut to)),
                    &mut || time(0.01, || function.call(&small, &row)),
                ],
            )?;
            let rate =
                |count: usize, seconds: f64| 8e-9 * (count / columns * columns) as f64 / seconds;
            let (own, copy, cached) =
                (rate(ELEMENTS, own), 8e-9 * ELEMENTS as f64 / copy, rate(CACHED, cached));
            // What falls short of the copy even in cache is not waiting for memory.
            let bound = if cached < 0.8 * copy { "arithmetic" } else { "memory" };
            println!(
                "| {name}, rows of {columns} | {own:.1} | {copy:.1} | {:.0}% | {cached:.1} | {bound} |",
                100.0 * own / copy
            );
        }
    }
    Ok(())
}

/// Prints the time of `turn` on the native back end, and through C with the same vectors.
pub fn against_c(name: &str, turn: impl Fn() -> Result<f64>) -> Result<()> {
    let settings = Settings::current()?;
    let on = |backend| settings.with_backend(backend).scope(&turn);
    let (native, c) = match settings.backend() {
        Backend::Avx512 => (Backend::Avx512, Backend::WideC),
        _ => (Backend::Avx2, Backend::C),
    };
    let [native, c] = in_turns(7, [&mut || on(native), &mut || on(c)])?;
    println!("| {name} | {:.1} | {:.1} | {:.2} |", native * 1e6, c * 1e6, native / c);
    Ok(())
}

pub fn backends() -> Result<()> {
    heading(&["Back ends", "Native, µs", "C at -O2, µs", "Ratio"]);
    let others: [(&str, Rows); 7] = [
        ("matmul", |x, _| x.matmul(x)),
        ("matrix-vector", |x, row| row.matmul(x)),
        ("causal attention", |x, _| {
            let heads = x.reshape([16, 256, 64]);
            nn::attention(&heads, &heads, &heads, Mask::Causal)
        }),
        ("gradient of layer norm", |x, row| grad(|x: &Array| (layer_norm(x, row) * x).sum(..))(x)),
        ("sin, log and tanh", |x, row| (x.sin() + x.square().log1p() * row).tanh()),
        ("transpose", |x, _| x.mt()),
        ("argmax", |x, _| x.argmax(-1)),
    ];
    let (x, row) = (data(0, &[512, 512], DType::F32)?, data(1, &[512], DType::F32)?);
    for (name, function) in ROW_FUNCTIONS.into_iter().chain(others) {
        let function = jit(function);
        against_c(name, || time(0.05, || function.call(&x, &row)))?;
    }
    let trainer = std::cell::RefCell::new(crate::models::Trainer::new(Default::default())?);
    against_c("training step", || trainer.borrow_mut().time(0.2))
}
