//! Searching, sets and series, against the same thing done on the host.

use crate::cells::vector;
use raddle::{Array, DType, ErrorKind, Indexing, Side, arange, grad, jit};
use raddle::{broadcast_arrays, meshgrid};

fn integers(x: &Array) -> Vec<i64> {
    x.astype(DType::I64).to_vec().unwrap()
}

/// The array must be `f64` already.
fn doubles(x: &Array) -> Vec<f64> {
    x.to_vec().unwrap()
}

fn samples() -> impl Iterator<Item = Vec<i64>> {
    let mut random = fastrand::Rng::with_seed(1);
    [0, 1, 2, 7, 8, 100]
        .into_iter()
        .map(move |count| (0..count).map(|_| random.i64(0..9)).collect())
}

#[test]
fn descending_sorts_are_stable() {
    let x = Array::from_slice(&[1.0, f64::NAN, 1.0, 2.0, 0.0, -0.0, 0.0, -1.0], [2, 4]);
    assert_eq!(integers(&x.argsort_descending(1)), [1, 3, 0, 2, 0, 1, 2, 3]);
    assert_eq!(doubles(&x.sort_descending(1).get((0, 1..))), [2.0, 1.0, 1.0]);
    assert_eq!(integers(&x.top_k(2, -1).1), [1, 3, 0, 1]);
    assert_eq!(x.top_k(3, 0).0.error().unwrap().kind(), ErrorKind::Shape);
}

#[test]
fn binary_search_finds_either_side() {
    for cells in samples() {
        let (x, probes) = (vector(&cells), arange(11) - 1);
        let count = |before: fn(&i64, &i64) -> bool| -> Vec<i64> {
            (-1..10)
                .map(|probe| cells.iter().filter(|x| before(x, &probe)).count() as i64)
                .collect()
        };
        assert_eq!(integers(&x.sort(0).searchsorted(&probes, Side::Left)), count(i64::lt));
        assert_eq!(
            integers(&x.searchsorted_by(&probes, Side::Right, &x.argsort(0))),
            count(i64::le)
        );
        let present: Vec<_> = (-1..10).map(|probe| cells.contains(&probe)).collect();
        assert_eq!(probes.isin(&x).to_vec::<bool>().unwrap(), present);
    }
    let x = vector(&[1.0, f64::INFINITY, f64::NAN]);
    assert_eq!(integers(&x.searchsorted(&x, Side::Left)), [0, 1, 2]);
    assert_eq!(integers(&x.searchsorted(&x, Side::Right)), [1, 2, 3]);
    assert_eq!(integers(&x.isin(&x)), [1, 1, 0]);
    let prefix = jit(|n: &Array| arange(9).get(..n).searchsorted(5, Side::Left));
    assert_eq!([0, 3, 9].map(|n| integers(&prefix.call(n).unwrap())[0]), [0, 3, 5]);
}

#[test]
fn unique_elements_are_the_same_under_jit() {
    let compiled = jit(|x: &Array| x.unique_all());
    for cells in samples() {
        let values: Vec<_> = (0..9).filter(|value| cells.contains(value)).collect();
        let find = |among: &[i64], x: &i64| among.iter().position(|y| y == x).unwrap() as i64;
        let count = |x: &i64| cells.iter().filter(|&y| y == x).count() as i64;
        for unique in [vector(&cells).unique_all(), compiled.call(vector(&cells)).unwrap()] {
            assert_eq!(integers(&unique.values), values);
            assert!(values.iter().map(|x| find(&cells, x)).eq(integers(&unique.indices)));
            assert!(cells.iter().map(|x| find(&values, x)).eq(integers(&unique.inverse_indices)));
            assert!(values.iter().map(count).eq(integers(&unique.counts)));
        }
    }
    assert_eq!(integers(&vector(&[f64::NAN, 0.0, -0.0, f64::NAN]).unique_counts().1), [2, 1, 1]);
}

#[test]
fn a_traced_mask_selects_a_run_time_number_of_cells() {
    let x = arange(6).reshape([2, 3]);
    let above = jit(|x: &Array, floor: &Array| {
        let mask = x.greater(floor);
        (x.get(&mask), mask.nonzero().unwrap(), x.at(&mask).set(-x.get(&mask)))
    });
    for floor in -1..6 {
        let (cells, positions, negated) = above.call(&x, floor).unwrap();
        assert!((floor + 1..6).eq(integers(&cells)));
        assert!((floor + 1..6).map(|x| x / 3).eq(integers(&positions[0])));
        assert!((floor + 1..6).map(|x| x % 3).eq(integers(&positions[1])));
        assert!((0..6).map(|x| if x > floor { -x } else { x }).eq(integers(&negated)));
    }
    let slope = grad(|x: &Array| x.get(x.greater(0)).square().mean(..));
    assert_eq!(doubles(&slope(&vector(&[1.0, -2.0, 3.0]))), [1.0, 0.0, 3.0]);
    assert_eq!(integers(&x.count_nonzero(1)), [2, 3]);
}

#[test]
fn repeats_and_bins_undo_each_other() {
    for counts in samples() {
        let (x, length) = (vector(&counts), counts.len());
        let repeated = arange(length).repeat_each(&x, 0);
        assert!(integers(&repeated).is_sorted());
        assert_eq!(integers(&repeated.bincount(None, length)), counts);
        let both = jit(|x: &Array| {
            let total = x.sum(..).to_size_in(0..=1000).unwrap();
            arange(length).repeat_each_to(x, 0, total).bincount_to(None, length)
        });
        assert_eq!(integers(&both.call(&x).unwrap()), counts);
    }
    let x = vector(&[2, 0, 2]);
    assert_eq!(doubles(&x.bincount(Some(&vector(&[0.5, 1.0, 2.0])), 0)), [1.0, 0.0, 2.5]);
    assert_eq!(integers(&x.repeat_each(&vector(&[2]), 0)), [2, 2, 0, 0, 2, 2]);
    for refused in
        [x.repeat_each(&(&x - 1), 0), x.repeat_each_to(&x, 0, 5), (&x - 1).bincount(None, 0)]
    {
        assert_eq!(refused.to_bytes().unwrap_err().kind(), ErrorKind::Value);
    }
    let unbounded = jit(|x: &Array| x.bincount(None, 0)).call(&x).unwrap_err();
    assert!(unbounded.message().contains("bincount_to"));
}

#[test]
fn interpolation_is_linear_between_knots() {
    let (knots, values) = (vector(&[0.0, 1.0, 3.0]), vector(&[2.0, 4.0, 0.0]));
    let x = vector(&[f64::NEG_INFINITY, 0.0, 0.5, 2.0, 3.0, 9.0]);
    assert_eq!(doubles(&x.interp(&knots, &values)), [2.0, 2.0, 3.0, 2.0, 0.0, 0.0]);
    let ends = x.interp_or(&knots, &values, Some(&7.into()), Some(&8.into()));
    assert_eq!(doubles(&ends), [7.0, 2.0, 3.0, 2.0, 0.0, 8.0]);
    let slopes = grad(|x: &Array| x.interp(&knots, &values).sum(..))(&x);
    assert_eq!(doubles(&slopes), [0.0, 2.0, 2.0, -2.0, 0.0, 0.0]);
}

#[test]
fn nextafter_steps_one_float() {
    let cells = [0.0, -0.0, 1.0, -1.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY];
    let next = doubles(&vector(&cells).expand_dims(1).nextafter(vector(&cells)));
    for (at, next) in next.into_iter().enumerate() {
        let (x, y) = (cells[at / cells.len()], cells[at % cells.len()]);
        let expected = if x == y {
            y
        } else if x < y {
            x.next_up()
        } else {
            x.next_down()
        };
        assert_eq!(next.to_bits(), expected.to_bits(), "{x} towards {y}");
    }
}

#[test]
fn series_and_grids_have_numpys_values() {
    let x = Array::from_slice(&[200u8, 100, 3, 4], [2, 2]);
    assert_eq!(x.sum_as(1, DType::U8).to_vec::<u8>().unwrap(), [44, 7]);
    assert_eq!(doubles(&x.prod_as(0, DType::F64)), [600.0, 400.0]);
    assert_eq!(integers(&x.cumulative_sum(1, None, true)), [0, 200, 300, 0, 3, 7]);
    assert_eq!(integers(&x.cumulative_prod(0, Some(DType::U8), true)), [1, 1, 200, 100, 88, 144]);
    assert_eq!(integers(&x.trace(0)), [204]);
    assert_eq!(integers(&x.diff(1, 1)), [156, 1]);
    assert_eq!(x.diff(5, 0).dims().unwrap(), [0, 2]);
    assert_eq!(integers(&x.vecdot(arange(2) + 1, -1)), [400, 11]);
    let grid = meshgrid(&[arange(2), arange(3)], Indexing::Cartesian).unwrap();
    assert_eq!([&grid[0], &grid[1]].map(integers), [[0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 2, 2]]);
    assert_eq!(integers(&broadcast_arrays(&[&arange(2), &x]).unwrap()[0]), [0, 1, 0, 1]);
}
