//! Run-time sizes at their edges: requirements that fail, and bounds that are huge.

use raddle::{Array, DType, ErrorKind, Size, arange, grad, jit, ones};

fn ten() -> Array {
    Array::from_slice(&[1f32; 10], [10])
}

#[test]
fn a_view_that_has_lost_its_atoms_still_waits_for_their_check() {
    let far = jit(|x: &Array, n: &Array| {
        let n = n.to_size_in(0..=1i64 << 40).unwrap();
        (x.narrow(0, 0, n) * 2.0).narrow(0, 1i64 << 39, 1)
    });
    assert_eq!(far.call(ten(), 5).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn an_index_with_huge_terms_is_still_checked() {
    let base = 1i64 << 30;
    let look_up = jit(move |x: &Array, n: &Array, m: &Array| {
        let n = n.to_size_in(base..=base + 1).unwrap();
        let m = m.to_size_in(n.clone()..=Size::from(base + 1)).unwrap();
        x.get((m - n) * (1i64 << 40))
    });
    assert_eq!(look_up.call(ten(), base, base).unwrap().item::<f32>().unwrap(), 1.0);
    assert_eq!(look_up.call(ten(), base, base + 1).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn requirements_that_cannot_all_hold_are_an_error() {
    let add = jit(|x: &Array, n: &Array| {
        x.narrow(0, 0, n.to_size_in(0..=100).unwrap()) + ones([20], DType::F32)
    });
    assert_eq!(add.call(ten(), 5).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(add.call(ten(), 20).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn a_derivative_takes_memory_for_its_extent_rather_than_its_bound() {
    let slope = jit(|x: &Array, n: &Array| {
        let n = n.to_size().unwrap();
        grad(|x: &Array| x.get(0).broadcast_to(&n).prod(..))(x)
    });
    assert_eq!(slope.call(ten(), 3).unwrap().get(..2).to_vec::<f32>().unwrap(), [3.0, 0.0]);
}

#[test]
fn a_sort_whose_result_is_never_read_is_dropped() {
    let first = jit(|x: &Array, n: &Array| x.argsort(0).get(..n.to_size_in(0..=0).unwrap()));
    assert_eq!(first.call(ten(), 0).unwrap().dims().unwrap(), [0]);
}

#[test]
fn bands_share_out_any_extent_below_its_bound() {
    let sums = jit(|n: &Array| {
        let numbers = arange(n.to_size_in(0..=1 << 22).unwrap());
        (numbers.sum(..), numbers * 3)
    });
    for count in [0i64, 1, 17, 1023, 100_003, 1 << 22] {
        let (sum, tripled) = sums.call(count).unwrap();
        assert_eq!(sum.item::<i64>().unwrap(), count * (count - 1) / 2);
        assert!(tripled.to_vec::<i64>().unwrap().into_iter().eq((0..count).map(|x| 3 * x)));
    }
}
