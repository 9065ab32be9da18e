//! The generator's known answers, and the distributions' moments and ranges.

use crate::cells::floats;
use raddle::random::{self, Key};
use raddle::{Array, DType, Result, jit};
use std::collections::BTreeSet;

const COUNT: usize = 2000;

/// The mean of `function` must be within four standard errors of `mean`.
#[track_caller]
fn check_mean(values: &[f64], function: impl Fn(f64) -> f64, mean: f64, variance: f64) {
    let count = values.len() as f64;
    let found = values.iter().map(|&x| function(x)).sum::<f64>() / count;
    assert!((found - mean).abs() <= 4.0 * (variance / count).sqrt(), "{found} is not {mean}");
}

#[test]
fn threefry_gives_the_random123_known_answers() -> Result<()> {
    let cases = [
        (0, [0, 0], [0x6b20_0159, 0x99ba_4efe]),
        (u64::MAX, [u32::MAX; 2], [0x1cb9_96fc, 0xbb00_2be7]),
        (0x1319_8a2e_0370_7344, [0x243f_6a88, 0x85a3_08d3], [0xc492_3a9c, 0x483d_f7a0u32]),
    ];
    for (seed, counter, expected) in cases {
        let [first, second] = counter.map(Array::scalar);
        let [first, second] = random::threefry(&Key::new(seed), &first, &second)?;
        assert_eq!([first.item::<u32>()?, second.item()?], expected);
    }
    Ok(())
}

#[test]
fn derived_keys_differ_and_tracing_changes_nothing() -> Result<()> {
    let key = Key::new(1);
    let mut keys = key.split_n(3)?;
    keys.extend([0, 1, 2, -1, 1i64 << 32].map(|number| key.fold_in(number)));
    let words: Result<BTreeSet<_>> = keys.iter().map(|key| key.words.to_vec::<u32>()).collect();
    assert_eq!(words?.len(), 8);

    let draw = |key: &Key, step: &Array| {
        random::uniform(&key.fold_in(step), (2, step.to_size_in(0..=9).unwrap()), DType::F32)
    };
    assert_eq!(floats(&jit(draw).call(&key, 3)?), floats(&draw(&key, &3.into())));
    Ok(())
}

#[test]
fn floats_have_the_right_range_and_moments() {
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let unit = floats(&random::uniform(&Key::new(2), COUNT, dtype));
        assert!(unit.iter().all(|x| (0.0..1.0).contains(x)));
        check_mean(&unit, |x| x, 0.5, 1.0 / 12.0);
        let normal = floats(&random::normal(&Key::new(3), COUNT, dtype));
        for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (4, 3.0, 96.0)] {
            check_mean(&normal, |x| x.powi(power), mean, variance);
        }
    }
}

#[test]
fn integers_cover_their_range_evenly() {
    let key = Key::new(4);
    let small = floats(&random::integers(&key, COUNT, -2, 3, DType::I8));
    assert!(small.iter().all(|x| (-2.0..3.0).contains(x)));
    (-2..3).for_each(|value| check_mean(&small, |x| f64::from(x == f64::from(value)), 0.2, 0.16));
    // A plain remainder would make the lowest third of this range twice as likely.
    let wide = floats(&random::integers(&key, COUNT, 0, 3u64 << 62, DType::U64));
    check_mean(&wide, |x| f64::from(x < 2f64.powi(62)), 1.0 / 3.0, 2.0 / 9.0);
    let whole = floats(&random::integers(&key, COUNT, i64::MIN, 1u64 << 63, DType::I64));
    check_mean(&whole, |x| f64::from(x < 0.0), 0.5, 0.25);
}

#[test]
fn choices_follow_their_probabilities() -> Result<()> {
    let key = Key::new(5);
    check_mean(&floats(&random::bernoulli(&key, COUNT, 0.2)), |x| x, 0.2, 0.16);
    let logits = Array::from_slice(&[0.7f32, 0.0, 0.3], [3]).log();
    let classes = floats(&random::categorical(&key, COUNT, &logits));
    check_mean(&classes, |x| f64::from(x == 0.0), 0.7, 0.21);
    assert!(!classes.contains(&1.0));
    let mut order = random::permutation(&key, 50).to_vec::<i64>()?;
    assert!(!order.is_sorted());
    order.sort_unstable();
    assert!(order.into_iter().eq(0..50));
    Ok(())
}
