//! Showing values, checks, and errors that name their line.

use crate::cells::floats;
use crate::control::{State, state};
use raddle::{
    Array, DType, ErrorKind, Settings, arange, cond, debug, fori_loop, grad, jit, ones, vmap,
    while_loop, zeros,
};
use std::sync::{Arc, Mutex};

#[test]
fn values_are_shown_in_order_and_not_again_by_a_gradient() {
    let shown = Arc::new(Mutex::new(Vec::new()));
    let square = |x: Array| {
        let shown = shown.clone();
        let keep = move |x: &[Array]| shown.lock().map(|mut all| all.extend(floats(&x[0]))).is_ok();
        debug::show("keep", &[&x], keep).map_or_else(Array::failed, |()| x.square())
    };
    let take = || std::mem::take(&mut *shown.lock().unwrap());
    let until_large = |x: &Array| while_loop(|x| x.less(100), square, x.clone());
    assert_eq!(floats(&grad(until_large)(&Array::scalar(2.0))), [1024.0]);
    assert_eq!(take(), [2.0, 4.0, 16.0]);
    assert_eq!(floats(&vmap(|x: &Array| square(x.clone()))(&Array::from([3.0, 1.0]))), [9.0, 1.0]);
    assert_eq!(take(), [3.0, 1.0]);
    assert_eq!(debug::print("{} and {}", &[&arange(2)]).unwrap_err().kind(), ErrorKind::Value);
}

#[track_caller]
fn assert_fails(error: Option<raddle::Error>, kind: ErrorKind, line: u32, words: &[&str]) {
    let error = error.expect("it fails");
    assert_eq!(
        (error.kind(), error.line().file, error.line().line),
        (kind, file!(), line),
        "{error}"
    );
    assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
}

#[test]
fn a_check_fails_only_where_it_is_reached() {
    let (line, check) = (line!(), |x: &Array| debug::check(&x.greater(0), "{0} is not in {x}"));
    let root = |x: &Array| check(x).map_or_else(Array::failed, |()| x.sqrt());
    let guarded = jit(|x: &Array| vmap(|x: &Array| cond(&x.greater(-5), || root(x), || -x))(x));
    assert_eq!(floats(&guarded.call(Array::from([4.0, -9.0])).unwrap()), [2.0, 9.0]);
    let error = guarded.call(Array::from([4.0, -1.0])).err();
    assert_fails(error, ErrorKind::Value, line, &["{0} is not in {x}"]);
}

#[test]
fn the_first_nan_is_traced_to_its_line_in_a_gradient_too() {
    let (line, root) = (line!(), |x: &Array| x.sqrt());
    let length = |x: &Array| fori_loop(0, 2, |_, x: Array| root(&x) * root(&x), x.clone());
    let (value, slope) = (jit(length), jit(|x: &Array| grad(length)(x)));
    Settings::current().unwrap().with_nan_checks(true).scope(|| {
        assert_eq!(floats(&value.call(0.0).unwrap()), [0.0]);
        assert_fails(value.call(-1.0).err(), ErrorKind::Value, line, &["NaN"]);
        assert_fails(slope.call(0.0).err(), ErrorKind::Value, line, &["NaN"]);
    });
    assert!(floats(&value.call(-1.0).unwrap())[0].is_nan());
}

#[test]
fn a_carry_keeps_its_shape_and_type() {
    let shrink = |_: &Array, carry: State| State { second: carry.second.get(1..), ..carry };
    let (line, shrunk) = (line!(), fori_loop(0, 4, shrink, state()));
    assert_fails(shrunk.first.error(), ErrorKind::Shape, line, &["second", "i64[3]", "i64[2]"]);
    let halve = |carry: State| State { first: carry.first / 2, ..carry };
    let (line, halved) = (line!(), while_loop(|x: &State| x.first.any(..), halve, state()));
    assert_fails(halved.first.error(), ErrorKind::Type, line, &["first", "i64[3]", "f64[3]"]);
}

#[test]
fn a_value_that_escapes_is_named() {
    let (made, double) = (line!(), |x: &Array| x * 2);
    let (used, increment) = (line!(), |x: Array| x + 1);
    let leak = |x: &Array| {
        let mut leaked = x.clone();
        let keep = |_: &Array, x: Array| {
            leaked = double(&x);
            x
        };
        fori_loop(0, 3, keep, x.clone());
        increment(leaked)
    };
    let (x, origin) = (zeros([5], DType::F32), format!("f32[5] made at {}:{made}", file!()));
    assert_fails(jit(leak).call(&x).err(), ErrorKind::Trace, used, &[&origin]);
    assert_fails(leak(&x).error(), ErrorKind::Trace, used, &["f32[5]", "outside"]);
}

#[test]
fn an_index_that_goes_out_of_range_late_is_named() {
    let x = ones([9000], DType::F64);
    let (line, add) = (line!(), |i: &Array, total: Array| total + x.get(i));
    let total = jit(|trips: &Array| fori_loop(0, trips, add, Array::from(0.0)));
    assert_fails(total.call(10_000).err(), ErrorKind::Index, line, &["9000"]);
    assert_eq!(floats(&total.call(9000).unwrap()), [9000.0]);
}
