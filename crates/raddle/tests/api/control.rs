//! Loops, branches, batching and their derivatives.

use crate::cells::floats;
use raddle::{
    Array, DType, Dimension, ErrorKind, ScanOptions, Tree, arange, associative_scan, checkpoint,
    cond, custom_jvp, custom_vjp, eye, fori_loop, grad, hessian, jacfwd, jacrev, jit, jvp, ones,
    reduce, scan, scan_with, stack, switch, vmap, vmap_axes, while_loop,
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[track_caller]
fn assert_close(found: &Array, expected: &Array) {
    assert_eq!(found.shape(), expected.shape());
    let gaps = floats(&((found - expected).abs() / (1 + expected.abs())));
    assert!(gaps.iter().all(|&gap| gap < 1e-5), "{found} is not {expected}");
}

/// The Jacobian at the vector `x`, by central differences.
fn differences(function: impl Fn(&Array) -> Array + Send + Sync, x: &Array) -> Array {
    let (function, [length]) = (jit(|x: &Array| function(x)), x.dims().unwrap());
    let column = |at: usize| {
        let [after, before] = [1e-6, -1e-6].map(|step| function.call(x.at(at).add(step)).unwrap());
        (after - before) / 2e-6
    };
    stack(&(0..length).map(column).collect::<Vec<_>>(), -1)
}

#[derive(Clone, Tree)]
pub struct State {
    pub first: Array,
    pub second: Array,
    pub matrix: Array,
}

pub fn state() -> State {
    State { first: arange(3), second: arange(3) * 5, matrix: arange(400).reshape([20, 20]) }
}

#[test]
fn carries_swap_and_transpose_for_any_number_of_trips() {
    let body = |i: &Array, State { first, second, matrix }| State {
        first: second,
        second: first + i,
        matrix: matrix.transpose(),
    };
    let traced = jit(|end: &Array, start: &State| fori_loop(2, end, body, start.clone()));
    for end in [0, 2, 3, 4, 9] {
        let expected = (2..end).fold(state(), |carry, i| body(&i.into(), carry));
        for found in [fori_loop(2, end, body, state()), traced.call(end, state()).unwrap()] {
            found.arrays().iter().zip(expected.arrays()).for_each(|(x, y)| assert_close(x, y));
        }
    }
}

#[test]
fn scans_run_backward_and_for_a_length() {
    let backward = ScanOptions { reverse: true, ..ScanOptions::default() };
    let (total, after) =
        scan_with(|sum: Array, x: Array| (&sum + x, sum), 0.into(), &arange(4), backward);
    assert_eq!((floats(&total), floats(&after)), (vec![6.0], vec![6.0, 5.0, 3.0, 0.0]));

    let powers = jit(|count: &Array| {
        let options = ScanOptions { length: count.to_size_in(0..=62).ok(), reverse: false };
        scan_with(|x: Array, (): ()| (&x * 2, x), 1.into(), &(), options).1
    });
    assert_eq!(floats(&powers.call(3).unwrap()), [1.0, 2.0, 4.0]);
    assert_eq!(powers.call(0).unwrap().dims().unwrap(), [0]);
    assert!(powers.call(63).unwrap_err().message().contains("63 is not within"));
}

fn collatz(start: &Array) -> Array {
    let step = |(n, count): (Array, Array)| {
        (cond(&(&n % 2).equal(0), || n.floor_divide(2), || 3 * &n + 1), count + 1)
    };
    while_loop(|(n, _)| n.not_equal(1), step, (start.clone(), Array::from(0))).1
}

#[test]
fn each_element_makes_its_own_trips_and_takes_its_own_branches() {
    // Zero would never reach one.
    let counts = vmap(|n: &Array| cond(&n.greater(0), || collatz(n), || n - 1))(&arange(10_000));
    assert_eq!([0, 1, 27, 6171].map(|n| floats(&counts.get(n))[0]), [-1.0, 0.0, 111.0, 261.0]);

    let table = Array::from([10i64, 20]);
    let choose =
        vmap(|i: &Array| switch(i, 3, |arm| if arm == 1 { table.get(i) } else { i * arm }));
    assert_eq!(floats(&choose(&Array::from([-7i64, 1, 99]))), [0.0, 20.0, 198.0]);

    let roots = vmap(|x: &Array| cond(&x.greater(0), || x.sqrt(), || -x));
    let slopes = grad(|x: &Array| roots(x).sum(..))(&Array::from([4.0, 0.0, -1.0]));
    assert_eq!(floats(&slopes), [0.25, -1.0, -1.0]);
}

#[test]
fn maps_take_any_axes_and_nest() {
    let (x, y) = (arange(6).reshape([2, 3]), arange(2) + 1);
    let column = |(x, y): &(Array, Array)| (vmap(|x: &Array| x * y)(x), y.sum(..));
    let (products, shared) =
        vmap_axes(column, [Some(1), None], [Some(1), None])(&(x.clone(), y.clone()));
    assert_close(&products, &(x.reshape([2, 3, 1]) * &y));
    assert_eq!(floats(&shared), [3.0]);
    assert!(vmap_axes(Array::clone, 0, [None])(&x).error().unwrap().message().contains("differs"));
}

#[test]
fn operators_need_not_commute() {
    let matrices = arange(13 * 4).reshape([13, 2, 2]).sin();
    let (multiply, identity) = (|a: &Array, b: &Array| a.matmul(b), eye(2, DType::F64));
    let step = |product: Array, next: Array| (product.matmul(&next), product.matmul(&next));
    let (last, products) = scan(step, identity.clone(), &matrices);
    assert_close(&reduce(multiply, &identity, &matrices, 0), &last);
    assert_close(&associative_scan(multiply, &matrices, 0, false), &products);
    assert_close(&associative_scan(multiply, &matrices.flip(0), 0, true), &products.flip(0));
}

#[test]
fn derivatives_agree_with_differences_to_second_order() {
    fn grown(x: &Array) -> Array {
        while_loop(|v: &Array| v.sum(..).less(40), |v| v * (1.1 + x.sin().square()), x.clone())
    }
    let functions: [fn(&Array) -> Array; 5] = [
        grown,
        |x| vmap(grown)(x),
        |x| scan(|h: Array, v: Array| ((&h * v + x.get(0)).tanh(), h.square()), x.get(1), x).1,
        |x| fori_loop(0, 4, |i, y: Array| y.at(i).set(y.get(i..).sum(..).sin()), x.clone()),
        |x| associative_scan(|a: &Array, b: &Array| a.logaddexp(b), x, 0, false),
    ];
    let x = Array::from([0.7, 1.3, 0.9, 1.1]);
    for function in functions {
        let expected = differences(function, &x);
        assert_close(&jacfwd(function)(&x), &expected);
        assert_close(&jacrev(function)(&x), &expected);
        let total = |x: &Array| function(x).square().sum(..);
        assert_close(&hessian(total)(&x), &differences(|x| grad(total)(x), &x));
    }
}

#[test]
fn a_custom_rule_holds_under_every_transform() {
    // The rule claims that the slope of a square is its cube, which shows wherever it is used.
    let rule = |x: &Array, seed: &Array| x.pow(3) * seed;
    let squares: [&dyn Fn(&Array) -> Array; 2] =
        [&custom_jvp(Array::square, rule), &custom_vjp(Array::square, rule)];
    let (x, two) = (Array::from([2.0, 5.0]), Array::scalar(2.0));
    for square in squares {
        assert_eq!(floats(&jvp(square, &x, &x.ones_like()).1), [8.0, 125.0]);
        assert_eq!(floats(&vmap(grad(square))(&x)), [8.0, 125.0]);
        let until_large =
            vmap(|x: &Array| while_loop(|x| x.less(10), |x: Array| square(&x), x.clone()));
        assert_eq!(floats(&grad(|x: &Array| until_large(x).sum(..))(&x)), [8.0 * 64.0, 125.0]);
        assert_eq!(floats(&hessian(square)(&two)), [12.0]);
    }
}

#[test]
fn a_checkpointed_loop_takes_the_square_root_of_the_memory() {
    let x = arange(256).cos();
    let slope = |trips: i64, is_checkpointed: bool| {
        let relax = move |x: &Array| {
            fori_loop(0, trips, |_, x: Array| 1e-3 * x.sin() + x, x.clone()).sum(..)
        };
        let slope = jit(move |x: &Array| match is_checkpointed {
            true => grad(checkpoint(relax))(x),
            false => grad(relax)(x),
        });
        slope.compile(&x).unwrap()
    };
    let [plain, short, long] = [slope(1000, false), slope(1000, true), slope(100_000, true)];
    assert_close(&short.call(&x).unwrap(), &plain.call(&x).unwrap());
    let [plain, short, long] = [plain, short, long].map(|x| x.report().scratch_bytes);
    assert!(0 < short && 4 * short < plain && long < 15 * short, "{plain} {short} {long}");
}

#[test]
fn one_trace_serves_every_extent_of_a_dimension() {
    let (traces, batch) = (AtomicUsize::new(0), Dimension::new("batch", 2..=1000));
    let folded = jit(|x: &Array, weights: &Array| {
        traces.fetch_add(1, Relaxed);
        let half = Array::from(x.dim(0)).floor_divide(2).to_size().unwrap();
        (x * weights).reshape((half, 2)).sum(0)
    });
    let folded = folded.dynamic(0, 0, &batch).dynamic(1, -1, &batch);
    let call = |rows: i64, weights: i64| folded.call(arange(rows), ones([weights], DType::F64));
    assert_eq!(floats(&call(2, 2).unwrap()), [0.0, 1.0]);
    assert_eq!(floats(&call(1000, 1000).unwrap()), [249_500.0, 250_000.0]);
    assert!(call(1002, 1002).unwrap_err().message().contains("`batch` is 1002"));
    assert!(call(4, 6).unwrap_err().message().contains("`batch` is both 4 and 6"));
    assert_eq!(call(5, 5).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(traces.load(Relaxed), 1);
}
