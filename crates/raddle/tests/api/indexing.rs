//! Indexing and updates, with known and with run-time positions.

use raddle::{Array, DType, Ellipsis, Index, NewAxis, Padding, Result, Size, Slice};
use raddle::{arange, concatenate, grad, jit, ones, zeros};

fn list(values: &[i64]) -> Array {
    Array::from_slice(values, values.len())
}

#[track_caller]
fn check(array: Array, shape: &[usize], values: &[i64]) {
    assert_eq!((&array.extents().unwrap()[..], &array.to_vec().unwrap()[..]), (shape, values));
}

/// The positions of a Python slice, by walking them.
fn walk(extent: i64, start: i64, stop: i64, step: i64) -> Vec<i64> {
    let low = if step > 0 { 0 } else { -1 };
    let [start, stop] =
        [start, stop].map(|x| if x < 0 { x + extent } else { x }.clamp(low, low + extent));
    (0..).map(|count| start + count * step).take_while(|at| (stop - at) * step > 0).collect()
}

#[test]
fn slices_wrap_and_clamp_whether_or_not_their_bounds_are_traced() -> Result<()> {
    for step in [1, 2, 7, -1, -3] {
        let slice = |start: &Array, stop: &Array| arange(5).get(Slice::new(start, stop).step(step));
        let traced = jit(slice);
        for (start, stop) in
            [-9, -5, -2, 0, 3, 5].into_iter().flat_map(|x| [-6, -1, 0, 2, 8].map(|y| (x, y)))
        {
            let expected = walk(5, start, stop, step as i64);
            assert_eq!(slice(&start.into(), &stop.into()).to_vec::<i64>()?, expected);
            assert_eq!(traced.call(start, stop)?.to_vec::<i64>()?, expected);
        }
    }
    check(arange(4).get(..=-1), &[4], &[0, 1, 2, 3]);
    check(arange(4).get(Slice::from(..).step(isize::MIN)), &[1], &[3]);
    check(arange(4).get(i64::MIN..=i64::MAX), &[4], &[0, 1, 2, 3]);
    check(arange(0).get(Slice::from(..).step(-1)), &[0], &[]);
    Ok(())
}

#[test]
fn arrays_stay_in_place_when_adjacent_and_go_first_when_not() {
    let (x, picks) = (arange(12).reshape([2, 3, 2]), list(&[-1, 0, 0]));
    check(x.get((.., &picks, 1)), &[2, 3], &[5, 1, 1, 11, 7, 7]);
    check(x.get((1, ..2, &picks)), &[3, 2], &[7, 9, 6, 8, 6, 8]);
    check(x.get((Ellipsis, 2, NewAxis, &picks)), &[3, 2, 1], &[5, 11, 4, 10, 4, 10]);
    check(x.get((list(&[1, 0]).expand_dims(1), &picks, 0)), &[2, 3], &[10, 6, 6, 4, 0, 0]);
    check(x.get((arange(1).sum(..) + 1, 2)), &[2], &[10, 11]);
}

#[test]
fn masks_select_and_update() -> Result<()> {
    let x = arange(6).reshape([2, 3]);
    check(x.get(x.greater(3)), &[2], &[4, 5]);
    check(x.get((.., list(&[1, 0, 1]).astype(DType::Bool))), &[2, 2], &[0, 2, 3, 5]);
    check(x.get(Array::from(false)), &[0, 2, 3], &[]);
    check(x.at(x.less(2)).set(list(&[8, 9])), &[2, 3], &[8, 9, 2, 3, 4, 5]);
    check(jit(|x: &Array| x.at(x.less(2)).add(7)).call(&x)?, &[2, 3], &[7, 8, 2, 3, 4, 5]);
    check(jit(|x: &Array| x.get(x.less(2))).call(&x)?, &[2], &[0, 1]);
    Ok(())
}

#[test]
fn updates_combine_every_value_for_a_cell() {
    let x = arange(6).reshape([2, 3]) + 1;
    let (at, values) = (|| x.at((1.., list(&[2, 0, 2]))), list(&[10, 3, 2]));
    check(at().set(&values), &[2, 3], &[1, 2, 3, 3, 5, 2]);
    check(at().add(&values), &[2, 3], &[1, 2, 3, 7, 5, 18]);
    check(at().multiply(&values), &[2, 3], &[1, 2, 3, 12, 5, 120]);
    check(at().min(&values), &[2, 3], &[1, 2, 3, 3, 5, 2]);
    check(at().max(&values), &[2, 3], &[1, 2, 3, 4, 5, 10]);
    check(
        x.at((0, Slice::from(..).step(-2))).multiply(list(&[5, 7])),
        &[2, 3],
        &[7, 2, 15, 4, 5, 6],
    );
}

#[test]
fn one_compiled_step_fills_and_reads_a_cache() -> Result<()> {
    let step = jit(|cache: Array, position: &Array| {
        let cache = cache.at((.., position)).set(list(&[1, 10]) * (position + 1));
        let seen = cache.get((.., ..=position));
        assert!(seen.dim(1).known().is_none());
        assert_eq!(seen.shape(), cache.get((.., ..=position)).shape());
        (cache, seen.sum(1))
    });
    let mut cache = zeros([2, 3], DType::I64);
    for (position, total) in [(0, 1), (1, 3), (2, 6)] {
        let sums;
        (cache, sums) = step.call(cache, position)?;
        check(sums, &[2], &[total, 10 * total]);
    }
    let error = step.call(cache, 3).expect_err("the cache is full");
    assert_eq!(error.message(), "index 3 is out of range for axis 1 of extent 3");
    Ok(())
}

#[test]
fn a_window_keeps_its_length_and_never_clamps() -> Result<()> {
    let shift = jit(|x: &Array, start: &Array| {
        let window = x.narrow(0, start, 2);
        assert_eq!(window.dim(0), 2);
        x.at(Index::Window(start.into(), 2.into())).set(window.flip(0))
    });
    check(shift.call(arange(4), 2)?, &[4], &[0, 1, 3, 2]);
    for start in [-1, 3] {
        let error = shift.call(arange(4), start).expect_err("the window is outside");
        assert!(error.message().ends_with(&format!("within 0..=2, not at {start}")), "{error}");
    }
    Ok(())
}

#[test]
fn operations_on_run_time_sizes_agree_with_known_ones() -> Result<()> {
    let operations: [fn(&Array, Size) -> Array; 17] = [
        |x, n| x * arange(n).expand_dims(1),
        |x, _| x.reshape([2, -1]),
        |x, n| x.reshape((-1, n)),
        |x, _| x.mt().matmul(x),
        |x, _| x.mean(0).astype(DType::I64),
        |x, _| x.argmax(..),
        |x, _| (-x).sort(0).cumsum(0),
        |x, _| x.diagonal(-1),
        |x, _| x.tril(-1).flip(0),
        |x, _| x.roll(-3, 0),
        |x, n| x.tile((n, 1)).repeat(2, 0),
        |x, _| x.pad(&[(3, 1), (0, 0)], Padding::Reflect),
        |x, n| x.pad(&[(&n, &n)], Padding::Edge),
        |x, _| x.windows(0, 2, 2, 1),
        |x, _| x.take(list(&[-1, 1]), 0),
        |x, n| concatenate(&[x.flatten(), Array::cycling(&[7i64, 8, 9], n)], 0),
        |x, _| x.flatten().split::<2>(0)[1].clone(),
    ];
    let x = arange(24).reshape([6, 4]) * 7 % 11;
    for (row, operation) in operations.into_iter().enumerate() {
        let prefix = |x: &Array, n: &Array| operation(&x.get(..n), n.to_size_in(0..=6).unwrap());
        let traced = jit(prefix);
        for n in [2, 5] {
            let (got, expected) = (traced.call(&x, n)?, prefix(&x, &n.into()));
            assert_eq!(got.extents()?, expected.extents()?, "row {row}");
            assert_eq!(got.to_vec::<i64>()?, expected.to_vec::<i64>()?, "row {row}");
        }
    }
    Ok(())
}

#[test]
fn gradients_gather_what_was_read_twice() -> Result<()> {
    let x = Array::from_slice(&[1.0, 2.0, 3.0], [3]);
    let slope = grad(|x: &Array| x.get(list(&[2, -1, 0])).at(2).set(0).square().sum(..))(&x);
    assert_eq!(slope.to_vec::<f64>()?, [0.0, 0.0, 12.0]);
    Ok(())
}

#[test]
fn a_small_read_of_an_updated_array_does_not_copy_it() {
    let step = jit(|x: Array| x.at(1).set(x.get(0) + 1.0));
    let step = step.compile(zeros([1 << 16], DType::F32)).unwrap();
    assert_eq!(step.report().copied_bytes, 0);
    let result = step.call(ones([1 << 16], DType::F32)).unwrap();
    assert_eq!(result.get(..3).to_vec::<f32>().unwrap(), [1.0, 2.0, 1.0]);
}

#[test]
fn host_positions_outside_jit_read_and_write_the_right_cells() {
    let mut x = arange(40).reshape([20, 2]);
    for row in 0..19 {
        assert_eq!(x.get((row, 1)).item::<i64>().unwrap(), (row + 1) * (row + 1));
        x = x.at(row + 1).add(x.get(row));
    }
}
