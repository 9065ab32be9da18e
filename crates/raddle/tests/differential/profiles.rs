//! What a profile counts. Its times are not checked.

use crate::cells::{array, numbers, on};
use raddle::{Array, Backend, DType, Profile, fori_loop, jit, profile};

fn matrix(order: usize) -> Array {
    array(DType::F32, &[order, order], vec![1.0; order * order])
}

/// The runs and the operations of each kernel that does arithmetic.
fn counts(profile: &Profile) -> Vec<(u64, u64)> {
    let kernels = profile.kernels().into_iter().filter(|kernel| kernel.flops > 0);
    kernels.map(|kernel| (kernel.runs, kernel.flops)).collect()
}

#[test]
fn a_profile_counts_runs_and_names_lines_however_many_threads_share_them() {
    let (square, line) = (jit(|x: &Array| x.matmul(x)), line!());
    for threads in [1, 2, 5] {
        let calls = || [(); 3].map(|()| square.call(matrix(300)).unwrap());
        let (results, taken) = on(Backend::best(), threads, || profile(calls)).unwrap();
        assert_eq!(numbers(&results[2]).unwrap(), vec![300.0; 90_000]);
        assert_eq!(counts(&taken), [(3, 3 * 2 * 300 * 300 * 300)]);
        let (kernel, source) = (taken.kernels()[0], format!("profiles.rs:{line}"));
        assert!((1..=threads).contains(&kernel.threads));
        assert!(kernel.lines[0].contains(&source) && taken.to_string().contains(&source));
    }
}

#[test]
fn a_kernel_in_a_loop_runs_once_a_trip() {
    let powers = jit(|x: &Array| fori_loop(0, 5, |_, y: Array| y.matmul(x), x.clone()));
    let call = || powers.call(matrix(20)).unwrap();
    let (_, taken) = on(Backend::best(), 2, || profile(call)).unwrap();
    assert_eq!(counts(&taken), [(5, 5 * 16_000)]);
}

#[test]
fn an_outer_profile_includes_an_inner_one_and_outlives_a_panic_in_it() {
    let square = jit(|x: &Array| x.matmul(x));
    let call = || drop(square.call(matrix(20)).unwrap());
    let nested = || {
        call();
        let inner = profile(call).unwrap().1;
        assert!(std::panic::catch_unwind(|| profile(|| panic!("in the block"))).is_err());
        call();
        inner
    };
    let (inner, outer) = on(Backend::best(), 1, || profile(nested)).unwrap();
    assert_eq!([counts(&inner), counts(&outer)], [[(1, 16_000)], [(3, 48_000)]]);
}
