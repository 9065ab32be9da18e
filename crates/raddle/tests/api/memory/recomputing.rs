//! Cell-by-cell work that is done again after the peak of memory.

use raddle::{Array, Backend, DType, Settings, arange, grad, jit};

#[test]
fn activations_are_computed_again_rather_than_kept() {
    // Each layer's product must be kept. Its activation is as large, and need not be.
    let function = jit(|weights: &Array, x: &Array| {
        let layer = |x: Array, weights: &Array| x.matmul(weights).tanh().sin();
        grad(|weights: &Array| (0..4).fold(x.clone(), |x, _| layer(x, weights)).sum(..))(weights)
    });
    let waves =
        |rows: i64| arange(rows * 8).astype(DType::F32).sin().reshape([rows, 8]).materialize();
    let (weights, x) = (waves(8), waves(1 << 20));
    let [planned, plain] = [true, false].map(|plans| {
        Settings::current().unwrap().with_memory_planning(plans).scope(|| {
            // With narrower vectors all the layers run band by band, and nothing is kept at all.
            let wide = Settings::current().unwrap().with_backend(Backend::WideInterpreter);
            let scratch =
                wide.scope(|| function.compile(&weights, &x)).unwrap().report().scratch_bytes;
            (function.call(&weights, &x).unwrap().to_vec::<f32>().unwrap(), scratch)
        })
    });
    for (found, expected) in planned.0.iter().zip(&plain.0) {
        assert!((found - expected).abs() <= 1e-4 * expected.abs().max(1e3), "{found}, {expected}");
    }
    assert_eq!([planned.1, plain.1].map(|bytes| bytes >> 25), [4, 8], "arrays of 32 MiB");
}
