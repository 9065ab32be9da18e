//! The user's functions under every transform, on every kind of engine.

use crate::cells::{floats, vector};
use raddle::callback::{Callback, Elementwise};
use raddle::{
    Array, Backend, Complex, DType, Dimension, ErrorKind, Settings, arange, cond, custom_jvp,
    custom_vjp, fori_loop, grad, jit, jvp, vmap, zeros,
};
use std::ffi::{c_int, c_void};

fn everywhere(body: impl Fn()) {
    let settings = Settings::current().unwrap().with_threads(3);
    for backend in [Backend::best(), Backend::Interpreter, Backend::Reference] {
        settings.with_backend(backend).scope(&body);
    }
    settings.with_device("emulator".parse().unwrap()).scope(&body);
}

#[test]
fn scalars_are_mapped_in_loops_branches_and_batches() {
    let power = Elementwise::new(
        "power",
        |x: f64, n: i32| if n < 0 { Err("negative") } else { Ok(x.powi(n)) },
    );
    everywhere(|| {
        let x = vector(&[2.0, 3.0]);
        assert_eq!(
            floats(&power.call(&[&x, &arange(3).expand_dims(1)])),
            [1.0, 1.0, 2.0, 3.0, 4.0, 9.0]
        );
        let series =
            |x: &Array| fori_loop(0, 4, |i, sum: Array| sum + power.call(&[x, i]), x.zeros_like());
        assert_eq!(floats(&jit(|x: &Array| vmap(series)(x)).call(&x).unwrap()), [15.0, 40.0]);
        let guarded =
            |n: &Array| cond(&n.less(0), || Array::scalar(0.0), || power.call(&[&2.into(), n]));
        assert_eq!(floats(&vmap(guarded)(&(arange(4) - 1))), [0.0, 1.0, 2.0, 4.0]);
        let squares =
            jit(|x: &Array| power.call(&[x, &2.into()])).dynamic(0, 0, &Dimension::new("n", 0..=9));
        assert_eq!(floats(&squares.call(&x).unwrap()), [4.0, 9.0]);
        assert_eq!(floats(&squares.call(vector::<f64>(&[])).unwrap()), [0.0; 0]);
        assert_eq!(power.call(&[&x, &x]).error().unwrap().kind(), ErrorKind::Type);
        assert_eq!(power.call(&[&x]).error().unwrap().message(), "`power` takes 2 operands, not 1");
    });
}

#[test]
fn slices_have_their_own_types() {
    let split = Callback::on_slices(
        "split",
        |x: &[f32], keep: &[bool], kept: &mut [f32], count: &mut [u8]| {
            for (&x, _) in x.iter().zip(keep).filter(|pair| *pair.1) {
                kept[usize::from(count[0])] = x;
                count[0] += 1;
            }
        },
    );
    let turn = Elementwise::new("turn", |z: Complex<f64>| z * Complex::I)
        .with_derivative(|_, _| vec![Complex::<f64>::I.into()]);
    everywhere(|| {
        let positives =
            |x: &Array| split.call(&[x, &x.greater(0)], &(x.clone(), Array::scalar(0u8)));
        let (kept, counts) =
            vmap(positives)(&Array::from_slice(&[1f32, -2.0, 3.0, -4.0, -5.0, 6.0], [2, 3]));
        assert_eq!(
            (floats(&kept), floats(&counts)),
            (vec![1.0, 3.0, 0.0, 6.0, 0.0, 0.0], vec![2.0, 1.0])
        );
        assert_eq!(floats(&positives(&zeros([0], DType::F32)).1), [0.0]);
        assert_eq!(
            positives(&vector(&[1.0])).0.error().unwrap().message(),
            "`split` gives (f32, u8), not (f64, u8)"
        );
        let z = Array::from_slice(&[Complex::new(1.0, 2.0)], [1]);
        let (value, tangent) = jvp(|z: &Array| turn.call(&[z]), &z, &z);
        assert_eq!(
            [value, tangent].map(|x| x.item::<Complex<f64>>().unwrap()),
            [Complex::new(-2.0, 1.0); 2]
        );
    });
}

#[test]
fn derivatives_are_given_or_refused() {
    let plain = Elementwise::new("cube", |x: f64| x * x * x);
    let direct = plain.clone().with_derivative(|x, cube| vec![3 * cube / &x[0]]);
    let flip = Callback::on_slices("flip", |x: &[f64], y: &mut [f64]| {
        x.iter().rev().zip(y).for_each(|(x, y)| *y = *x)
    });
    let flip = move |x: &Array| flip.call(&[x], x);
    everywhere(|| {
        let x = vector(&[1.0, 2.0]);
        let slope = grad(|x: &Array| direct.call(&[x]));
        assert_eq!(floats(&vmap(&slope)(&x)), [3.0, 12.0]);
        assert_eq!(floats(&vmap(grad(&slope))(&x)), [6.0, 12.0]);
        let twice =
            |x: &Array| fori_loop(0, 2, |_, x: Array| direct.call(&[&x]), x.clone()).sum(..);
        assert_eq!(floats(&grad(twice)(&x)), [9.0, 2304.0]);
        let forward = custom_jvp(
            |x: &Array| plain.call(&[x]),
            |x: &Array, tangent: &Array| 3 * x * x * tangent,
        );
        assert_eq!(floats(&grad(|x: &Array| forward(x).sum(..))(&x)), [3.0, 12.0]);
        let back = flip.clone();
        let reverse = custom_vjp(&flip, move |_: &Array, cotangent: &Array| back(cotangent));
        assert_eq!(floats(&grad(|y: &Array| (reverse(y) * &x).sum(..))(&x)), [2.0, 1.0]);
        let refused = grad(|x: &Array| plain.call(&[x]).sum(..))(&x).error().unwrap();
        assert!(refused.message().starts_with("`cube` has no derivative"), "{refused}");
        assert_eq!(
            floats(&grad(|x: &Array| (x * plain.call(&[&x.stop_gradient()])).sum(..))(&x)),
            [1.0, 8.0]
        );
    });
}

#[test]
fn the_first_panic_or_error_comes_back() {
    let fussy =
        Elementwise::new("fussy", |x: i64| if x % 100 == 77 { panic!("not {x}") } else { x })
            .with_cycles(100_000);
    let parse = Elementwise::new("digit", |x: u8| char::from(x).to_string().parse::<u8>());
    everywhere(|| {
        let function = jit(|x: &Array| fussy.call(&[x]).sum(..));
        let error = function.call(arange(400)).unwrap_err();
        assert_eq!(
            (error.message(), error.line().file),
            ("`fussy` failed: it panicked: not 77", file!())
        );
        assert_eq!(floats(&function.call(&(arange(400) % 2)).unwrap()), [200.0]);
        let error = parse.call(&[&Array::from_slice(b"1x", [2])]).error().unwrap();
        assert!(error.reason().unwrap().is::<std::num::ParseIntError>());
    });
}

#[test]
fn closures_of_one_name_share_no_code() {
    let x = arange(2);
    let adding = |amount: i64| Elementwise::new("add", move |x: i64| x + amount);
    assert_eq!([1, 2].map(|amount| floats(&adding(amount).call(&[&x]))), [[1.0, 2.0], [2.0, 3.0]]);
    let both = jit(|x: &Array| adding(1).call(&[x]) * adding(2).call(&[x]));
    assert_eq!(floats(&both.call(&x).unwrap()), [2.0, 6.0]);
}

#[test]
fn a_callback_may_call_raddle() {
    let double = Elementwise::new("double", |x: f64| 2.0 * x);
    let inner = jit(move |x: &Array| double.call(&[x]).cumsum(0));
    let outer = Callback::on_arrays("outer", move |x| inner.call(&x[0]).map(|sums| vec![sums + 1]));
    everywhere(|| {
        let rows = arange(120).reshape([60, 2]).astype(DType::F64);
        assert_eq!(
            floats(&vmap(|x: &Array| outer.call(&[x], x))(&rows)),
            floats(&(2 * rows.cumsum(1) + 1))
        );
        let misfit = outer.call(&[&rows.get(0)], &rows).error().unwrap();
        assert_eq!(misfit.message(), "`outer` failed: result 0 has the shape [2], not [60, 2]");
    });
}

#[test]
fn c_functions_take_scalars_or_arrays() {
    extern "C" fn mixed(a: i8, x: f32, b: u64, y: f64, negate: bool) -> f32 {
        (f32::from(a) * x + b as f32 * y as f32) * if negate { -1.0 } else { 1.0 }
    }
    extern "C" fn is_odd(x: i16) -> bool {
        x % 2 != 0
    }
    unsafe extern "C" fn difference(
        operands: *const *const c_void,
        results: *const *mut c_void,
    ) -> c_int {
        // SAFETY: the test passes two doubles and wants one.
        let ([x, y], result) =
            unsafe { (*(*operands).cast::<[f64; 2]>(), &mut *(*results).cast::<f64>()) };
        *result = x - y;
        if x < y { 3 } else { 0 }
    }
    use DType::*;
    // SAFETY: these are their signatures, and they are pure.
    let (mixed, is_odd, difference) = unsafe {
        assert!(Elementwise::from_c("null", std::ptr::null(), &[], F64).is_err());
        (
            Elementwise::from_c("mixed", mixed as *const (), &[I8, F32, U64, F64, Bool], F32)
                .unwrap(),
            Elementwise::from_c("is_odd", is_odd as *const (), &[I16], Bool).unwrap(),
            Callback::from_c("difference", difference),
        )
    };
    everywhere(|| {
        let odd = is_odd.call(&[&(arange(2) - 2)]);
        assert_eq!(
            floats(&mixed.call(&[&(-2).into(), &1.5.into(), &8.into(), &0.5.into(), &odd])),
            [1.0, -1.0]
        );
        let of = |pair: [f64; 2]| difference.call(&[&vector(&pair)], &Array::scalar(0.0));
        assert_eq!(floats(&of([5.0, 3.0])), [2.0]);
        assert_eq!(of([0.0, 1.0]).error().unwrap().message(), "`difference` failed: it returned 3");
    });
}
