//! Run-time sizes at their edges: requirements that fail, bounds that are huge, and offsets that move.

use raddle::{Array, DType, ErrorKind, Size, arange, grad, jit, ones, zeros};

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

#[test]
fn other_threads_do_not_change_how_a_pending_graph_rounds() {
    let values: Vec<_> = (0..64).map(|x| 1.0 + x as f32 / 97.0).collect();
    let start = Array::from_slice(&values, [64]);
    let run = |noise: usize| {
        let y = (0..9).fold(start.clone(), |y, _| (&y + &y).sin());
        std::thread::scope(|scope| drop(scope.spawn(|| (0..noise).for_each(|_| drop(&start + 1)))));
        (y * &start - 1.0).to_vec::<f32>().unwrap()
    };
    assert_eq!(run(0), run(600));
}
