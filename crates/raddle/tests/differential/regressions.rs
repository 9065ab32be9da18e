//! Programs that raddle once got wrong, reduced.

use crate::cells::{array, assert_gives, families, numbers, on};
use raddle::DType::*;
use raddle::{
    Array, ScanOptions, Slice, arange, cond, einsum, fori_loop, grad, jit, ones, range, scan_with,
    select, stack, vmap, while_loop,
};

#[test]
fn a_comparison_of_wide_scalars_selects_between_narrow_vectors() {
    let inputs = [array(F64, &[], [1.0]), array(F32, &[9], [2.0; 9])];
    assert_gives(|x| select(x[0].greater(0), -&x[1], &x[1]), &inputs, &[-2.0; 9]);
}

#[test]
fn narrow_integers_multiply_as_matrices_and_wrap() {
    let inputs = [array(U8, &[16, 24], [4.0; 16 * 24]), array(U8, &[24, 3], [3.0; 24 * 3])];
    assert_gives(|x| x[0].matmul(&x[1]), &inputs, &[32.0; 16 * 3]);
}

#[test]
fn a_sort_whose_result_is_never_loaded_is_dropped_whole() {
    let x = Array::from_slice(&[2.0, 1.0], [1, 2]);
    assert_gives(|x| x[0].argsort(1).argsort(0), &[x], &[0.0, 0.0]);
}

#[test]
fn an_einsum_over_empty_axes_has_a_gradient() {
    let inputs = [array(F32, &[2, 0, 0], []), array(F32, &[0, 3], [])];
    let gradient =
        |x: &Vec<Array>| grad(|y: &Array| einsum("abc,bd->dcba", &[y, &x[1]]).sum(..))(&x[0]);
    assert_gives(gradient, &inputs, &[]);
}

#[test]
fn a_loop_of_no_trips_may_have_shapes_that_follow_its_index() {
    let thin = |i: &Array, x: Array| x.at(..i).set(x.get(Slice::from(..i * 2).step(2)));
    assert_gives(|x| fori_loop(2, 2, thin, x[0].clone()), &[arange(3)], &[0.0, 1.0, 2.0]);
}

#[test]
fn a_spare_buffer_lives_as_long_as_the_donated_carry_that_it_alternates_with() {
    // The carry is no result, and a temporary comes and goes before its next value is built.
    let function = jit(|x: Array| {
        let step = |_: &Array, (x, total): (Array, Array)| {
            let scale = (&total + arange(100)).materialize().cumsum(0).materialize().get(1);
            let x = x.flip(0) * scale.minimum(1);
            (x.clone(), x.get(0) + x.get(99))
        };
        fori_loop(0, 3, step, (x, Array::scalar(1i64))).1
    });
    for family in families() {
        let total = on(family.fastest, 1, || function.call(array(I64, &[100], [2.0; 100])));
        assert_eq!(numbers(&total.unwrap()).unwrap(), [4.0]);
    }
}

#[test]
fn a_value_that_is_still_read_is_not_built_between_unwritten_cells() {
    let pairs = |x: &Vec<Array>| {
        let first = (&x[0] + 1).materialize();
        stack(&[&first, &(&first + first.sum(..))], 1).materialize()
    };
    let expected: Vec<_> = [1.0, 41.0].repeat(40);
    assert_gives(pairs, &[array(F64, &[40], [0.0; 40])], &expected);
}

#[test]
fn work_that_leaves_a_while_loop_in_the_last_rewrite_leaves_no_dead_results() {
    let count = |x: &Vec<Array>| {
        let check = |i: &Array, empty: Array| {
            let length = (i % Array::from(1)).to_size_in(0..=0).unwrap();
            empty.at((.., ..0)).set(ones([0.into(), length], I64))
        };
        let step = |(trips, empty): (Array, Array)| (trips + 1, fori_loop(0, 1, check, empty) + 1);
        while_loop(|(trips, _)| trips.less(3), step, (0.into(), x[0].clone())).1
    };
    assert_gives(count, &[array(I64, &[0, 3], [])], &[]);
}

#[test]
fn lanes_that_sit_a_branch_out_read_no_unwritten_stack() {
    let lane = |x: &Array| {
        let powers = || {
            scan_with(
                |y: Array, ()| (&y * x, y),
                x.clone(),
                &(),
                ScanOptions { length: Some(3.into()), reverse: false },
            )
        };
        cond(&x.greater(1), || powers().1.sum(..), || x.clone())
    };
    assert_gives(|x| vmap(lane)(&x[0]), &[arange(4)], &[0.0, 1.0, 14.0, 39.0]);
}

#[test]
fn an_index_into_an_axis_of_one_cell_is_checked_wherever_the_array_is_built() {
    let both = jit(|x: &Array, positions: &Array| {
        let column = x.sqrt().materialize();
        (column.min(1), column.take_along_axis(positions, 1))
    });
    let (x, positions) = (array(F32, &[2, 1], [1.0, 4.0]), array(I32, &[2, 1], [0.0, 1.0]));
    assert_eq!(both.call(&x, &positions).unwrap_err().kind(), raddle::ErrorKind::Index);
}

#[test]
fn bands_leave_no_gaps_in_the_partial_results_of_a_short_axis() {
    let inputs = [array(F64, &[2, 30_000, 3], (0..180_000).map(|x| f64::from(x % 3)))];
    assert_gives(|x| x[0].get(1).max(0), &inputs, &[0.0, 1.0, 2.0]);
}

#[test]
fn a_strided_load_may_pass_over_cells_that_nothing_wrote() {
    let inputs = [array(I64, &[17, 3], (0..51).map(|x| f64::from(x % 3)))];
    let middle = |x: &Vec<Array>| {
        let first = x[0].at((.., 0)).set(x[0].get((.., 2)));
        let both = first.at((.., 2)).set(x[0].get((.., 0)));
        (both * x[0].get((.., 1..2))).sum(1)
    };
    assert_gives(middle, &inputs, &[3.0; 17]);
}

#[test]
fn an_upper_bound_beyond_i64_clips_nothing() {
    for dtype in [U8, I64, U64] {
        let clipped = arange(3).astype(dtype).clip(1, u64::MAX);
        assert_eq!(clipped.dtype(), dtype);
        assert_eq!(clipped.astype(I64).to_vec::<i64>().unwrap(), [1, 1, 2]);
    }
}

#[test]
fn a_range_of_floats_runs_from_below_zero_to_beyond_i64() {
    let numbers = range(-(1i64 << 62), u64::MAX, 1u64 << 63, F64) / 2f64.powi(62);
    assert_eq!(numbers.to_vec::<f64>().unwrap(), [-1.0, 1.0, 3.0]);
}

#[test]
fn two_lanes_of_narrow_cells_are_transposed() -> raddle::Result<()> {
    let cells =
        |shape: [i64; 2]| raddle::arange(shape[0] * 5).reshape(shape).astype(raddle::DType::F32);
    let function = raddle::jit(|x: &Array, y: &Array| {
        y.maximum((x.tanh() * 4).round() / 4).astype(raddle::DType::I64)
    });
    let call = || function.call(cells([2, 5]), cells([1, 5]))?.to_vec::<i64>();
    assert_eq!(
        crate::cells::on(raddle::Backend::NeonInterpreter, 1, call)?,
        [0, 1, 2, 3, 4, 1, 1, 2, 3, 4]
    );
    Ok(())
}
