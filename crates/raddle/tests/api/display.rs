//! Printing. Apart from the spelling of bools, the expected text is NumPy's.

use crate::cells::vector;
use raddle::{Array, bf16, f16, jit};

fn counting(shape: &[usize]) -> Array {
    Array::from_owner((0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>(), shape)
}

#[test]
fn elements_share_one_notation_and_line_up() {
    let cases = [
        (vector(&[1, -20, 300]), "[  1 -20 300]"),
        (vector(&[u64::MAX]), "[18446744073709551615]"),
        (vector(&[true, false]), "[ true false]"),
        (vector(&[1.0, 2.5, -0.125]), "[ 1.     2.5   -0.125]"),
        (vector(&[0.1f32, 1.0 / 3.0]), "[0.1        0.33333334]"),
        (vector(&[2.0 / 3.0, -0.0]), "[ 0.66666667 -0.        ]"),
        (vector(&[1.0, 1000.0]), "[   1. 1000.]"),
        (vector(&[1.0, 1001.0]), "[1.000e+00 1.001e+03]"),
        (vector(&[1e-5, 0.0]), "[1.e-05 0.e+00]"),
        (vector(&[1e100, -1.5]), "[ 1.0e+100 -1.5e+000]"),
        (vector(&[f64::NAN, f64::NEG_INFINITY, 1.0]), "[ nan -inf   1.]"),
        (vector(&[f32::NAN, f32::INFINITY]), "[nan inf]"),
        (vector(&[f16::from_f32(0.1), f16::from_f32(1.23456)]), "[0.1   1.234]"),
        (vector(&[bf16::from_f32(0.1), bf16::from_f32(1.23456)]), "[0.1   1.234]"),
        (counting(&[2, 0, 3]), "[]"),
        (Array::scalar(1.0f32), "1.0"),
        (Array::scalar(-0.1f32), "-0.1"),
        (Array::scalar(1e20), "1e+20"),
        (Array::scalar(f64::NAN), "nan"),
        (Array::scalar(-7i8), "-7"),
    ];
    for (array, expected) in cases {
        assert_eq!(array.to_string(), expected);
    }
}

#[test]
fn blocks_nest_and_long_rows_wrap() {
    assert_eq!(counting(&[2, 2, 2]).to_string(), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]");
    let expected =
        "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]";
    assert_eq!(counting(&[26]).to_string(), expected);
}

#[test]
fn large_arrays_are_summarised_unless_the_format_is_alternate() {
    assert_eq!(counting(&[1001]).to_string(), "[   0    1    2 ...  998  999 1000]");
    let expected =
        "[[   0    1]\n [   2    3]\n [   4    5]\n ...\n [1994 1995]\n [1996 1997]\n [1998 1999]]";
    assert_eq!(counting(&[1000, 2]).to_string(), expected);
    assert!(!counting(&[1000]).to_string().contains("..."));
    assert!(format!("{:#}", counting(&[1001])).contains(" 500 "));
}

#[test]
fn the_format_sets_the_precision() {
    assert_eq!(format!("{:.2}", vector(&[1.0, 12.345678])), "[ 1.00 12.35]");
    assert_eq!(format!("{:.1}", vector(&[1e-7, 1.0])), "[1.0e-07 1.0e+00]");
    assert_eq!(format!("{:8.3}", Array::scalar(-1.23456)), "  -1.235");
}

#[test]
fn debug_adds_the_shape_and_the_type() {
    let expected = "Array([[0, 1],\n       [2, 3]], shape=[2, 2], dtype=i32)";
    assert_eq!(format!("{:?}", counting(&[2, 2])), expected);
    assert_eq!(format!("{:?}", counting(&[0, 3])), "Array([], shape=[0, 3], dtype=i32)");
    assert_eq!(format!("{:?}", Array::from(2.5)), "Array(2.5, shape=[], dtype=f64, weak)");
}

#[test]
fn arrays_without_elements_print_what_they_are() {
    let failed = Array::from_slice(&[1, 2, 3], [2]);
    assert!(failed.to_string().starts_with("<failed: from_slice: 3 elements"));
    assert!(format!("{failed:?}").starts_with("Array(<failed: from_slice"));
    let traced = jit(|x: &Array| (x.clone(), x.to_string(), format!("{x:?}")));
    let (_, display, debug) = traced.call(counting(&[3])).unwrap();
    assert_eq!(display, "<traced i32[3]>");
    assert_eq!(debug, "Array(<traced>, shape=[3], dtype=i32)");
}
