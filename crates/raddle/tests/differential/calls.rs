//! What `jit` and evaluation promise about memory, tracing and threads.

use crate::cells::{array, numbers, on};
use raddle::DType::F32;
use raddle::{Array, Backend, ErrorKind, Result, Tree, grad, jit};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn counting(count: usize) -> Array {
    array(F32, &[count], (0..count).map(|cell| cell as f64))
}

fn address(x: &Array) -> *const u8 {
    x.to_bytes().unwrap().as_ptr()
}

#[test]
fn a_donated_array_is_updated_where_it_lies() -> Result<()> {
    let functions: [fn(Array) -> Array; 3] =
        [|x| x + 7, |x| x.at(0).set(7), |x| x.at(Array::from_slice(&[0, 0], 2)).add(3.5)];
    for function in functions {
        let x = counting(1000);
        let before = address(&x);
        let y = on(Backend::best(), 2, || jit(function).call(x))?;
        assert_eq!((address(&y), numbers(&y)?[0]), (before, 7.0));
    }
    Ok(())
}

#[test]
fn what_others_can_still_see_is_never_written() -> Result<()> {
    let clear = jit(|x: Array| x.at(1).set(0));
    let (x, foreign) = (counting(3), std::sync::Arc::<[f32]>::from([0.0, 1.0, 2.0]));
    let (pending, lent) = (counting(3), Array::from_owner(foreign.clone(), 3));
    let later = &pending + 1;
    for result in [clear.call(&x), clear.call(x.clone()), clear.call(pending), clear.call(lent)] {
        assert_eq!(numbers(&result?)?, [0.0, 0.0, 2.0]);
    }
    assert_eq!((numbers(&x)?, numbers(&later)?), (vec![0.0, 1.0, 2.0], vec![1.0, 2.0, 3.0]));
    assert_eq!(*foreign, [0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn one_array_may_be_passed_twice_in_any_way() -> Result<()> {
    let (both, x) = (jit(|x: Array, y: Array| (&x + y.flip(0), y * 2)), counting(100));
    let doubled = numbers(&(&x * 2))?;
    for result in [both.call(x.clone(), &x), both.call(&x, x.clone()), both.call(x.clone(), x)] {
        let (sum, twice) = result?;
        assert_eq!((numbers(&sum)?, &numbers(&twice)?), (vec![99.0; 100], &doubled));
    }
    Ok(())
}

#[test]
fn a_result_given_twice_is_two_values() -> Result<()> {
    let (first, second) = jit(|x: &Array| (x + 1, x + 1)).call(counting(2))?;
    let first = jit(|x: Array| x * 3).call(first)?;
    assert_eq!((numbers(&first)?, numbers(&second)?), (vec![3.0, 6.0], vec![1.0, 2.0]));
    Ok(())
}

#[test]
fn a_failed_call_changes_nothing_that_it_borrowed() -> Result<()> {
    let set = jit(|x: Array, y: &Array, at: &Array| (x.at(at).set(9), y.at(0).set(9)));
    let y = counting(3);
    assert_eq!(set.call(counting(3), &y, 3).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(numbers(&y)?, [0.0, 1.0, 2.0]);
    assert_eq!(numbers(&set.call(counting(3), &y, 2)?.0)?, [0.0, 1.0, 9.0]);
    Ok(())
}

#[derive(Tree)]
struct Model {
    layers: Vec<Array>,
    named: BTreeMap<String, Option<Array>>,
    repeats: usize,
}

#[test]
fn only_types_shapes_and_fixed_values_cause_a_new_trace() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let scale = jit(|model: &Model, factor: &Array| {
        traces.fetch_add(1, Relaxed);
        (0..model.repeats).fold(model.layers[0].sum(..), |x, _| x * factor)
    });
    let model = |count, repeats| Model { layers: vec![counting(count)], named: [].into(), repeats };
    let traced = |result: Result<Array>| (result.unwrap().item().unwrap(), traces.load(Relaxed));
    assert_eq!(traced(scale.call(model(3, 1), 2.0)), (6.0, 1));
    assert_eq!(traced(scale.call(model(3, 1), 0.5)), (1.5, 1));
    assert_eq!(traced(scale.call(model(3, 2), 2.0)), (12.0, 2));
    assert_eq!(traced(scale.call(model(4, 1), 2.0)), (12.0, 3));
    assert_eq!(traced(scale.call(model(3, 1), 2)), (6.0, 4));
    assert_eq!(traced(scale.call(model(3, 1), Array::scalar(2.0))), (6.0, 5));
    assert_eq!(traced(scale.call(model(3, 1), 3.0)), (9.0, 5));
    Ok(())
}

#[test]
fn trees_keep_their_structure_through_jit_and_grad() -> Result<()> {
    let named = [("absent".into(), None), ("bias".into(), Some(counting(2)))].into();
    let model = Model { layers: vec![counting(3), counting(1)], named, repeats: 4 };
    let loss = |x: &Model| x.layers[0].square().sum(..) + x.named["bias"].as_ref().unwrap().sum(..);
    let gradient = jit(|model: Model| grad(loss)(&model)).call(model)?;
    let cells: Result<Vec<_>> = gradient.arrays().into_iter().map(numbers).collect();
    assert_eq!(cells?, [vec![0.0, 2.0, 4.0], vec![0.0], vec![1.0, 1.0]]);
    assert!(gradient.repeats == 4 && gradient.named["absent"].is_none());
    Ok(())
}

#[test]
fn captured_arrays_are_read_and_never_written() -> Result<()> {
    let (stored, pending) = (counting(2), counting(2) + 10);
    let inner = jit(|x: &Array| stored.at(0).add(x));
    let outer = jit(|x: &Array| inner.call(x).unwrap() + &pending);
    for x in [1.0, 2.0] {
        assert_eq!(numbers(&outer.call(x)?)?, [10.0 + x, 12.0]);
    }
    Ok(())
}

#[test]
fn a_traced_value_cannot_be_read_or_leave_its_trace() -> Result<()> {
    let escaped = Mutex::new(None);
    let leak = jit(|x: &Array| {
        assert_eq!(x.item::<f64>().unwrap_err().kind(), ErrorKind::Trace);
        escaped.lock().unwrap().insert(x + 1).clone()
    });
    leak.call(1.0)?;
    let escaped = escaped.lock().unwrap().take().unwrap();
    let (add, identity) = (jit(|x: &Array| x + &escaped), jit(|x: Array| x));
    for result in [Ok(escaped.clone()), Ok(&escaped * 2), add.call(1.0), identity.call(&escaped)] {
        assert_eq!(result.and_then(|x| numbers(&x)).unwrap_err().kind(), ErrorKind::Trace);
    }
    Ok(())
}

#[test]
fn a_panic_while_tracing_leaves_the_thread_usable() -> Result<()> {
    let picky = jit(|x: &Array| {
        let pair =
            |x: &Array| if x.size() == 2 { x.square().sum(..) } else { panic!("not a pair") };
        grad(pair)(x)
    });
    assert!(catch_unwind(AssertUnwindSafe(|| picky.call(counting(3)))).is_err());
    assert_eq!(numbers(&(counting(2) + 1))?, [1.0, 2.0]);
    assert_eq!(numbers(&picky.call(counting(2))?)?, [0.0, 2.0]);
    Ok(())
}

#[test]
fn threads_share_functions_and_pending_arrays() {
    let shared = counting(200_000) % 4;
    let total = jit(|x: &Array, factor: &Array| (x * factor).sum(..));
    let work = |factor: i32| {
        for _ in 0..20 {
            let sum = on(Backend::best(), 3, || total.call(&shared, factor)).unwrap();
            assert_eq!(sum.item::<i32>().unwrap(), 300_000 * factor);
        }
    };
    std::thread::scope(|scope| (1..=6).for_each(|factor| _ = scope.spawn(move || work(factor))));
}

#[test]
fn long_chains_neither_overflow_the_stack_nor_lose_a_step() -> Result<()> {
    let chain = |x: &Array, steps| (0..steps).fold(x.clone(), |x, _| x.flip(0) + 1);
    drop(chain(&counting(2), 20_000));
    assert_eq!(numbers(&chain(&counting(2), 20_001))?, [20_002.0, 20_001.0]);
    let both = jit(|x: &Array| (chain(x, 3000), grad(|x: &Array| chain(x, 3001).get(0))(x)));
    let (value, gradient) = both.call(counting(2))?;
    assert_eq!((numbers(&value)?, numbers(&gradient)?), (vec![3000.0, 3001.0], vec![0.0, 1.0]));
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_child_that_is_forked_amid_calls_works() {
    let function = jit(|x: &Array| (x.flip(0) + 1).materialize().max(..));
    let works = || {
        let x = raddle::zeros([200_000], F32) + 1;
        on(Backend::best(), 2, || function.call(&x)?.item::<f32>()).is_ok_and(|most| most == 2.0)
    };
    assert!(works());
    let forks = AtomicUsize::new(0);
    let statuses = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while forks.load(Relaxed) < 40 {
                    assert!(works())
                }
            });
        }
        [0; 40].map(|mut status| {
            // SAFETY: the child ends without returning, and the parent gives a place for its status.
            unsafe {
                match libc::fork() {
                    0 => {
                        libc::alarm(60);
                        libc::_exit(i32::from(
                            !catch_unwind(AssertUnwindSafe(works)).unwrap_or(false),
                        ))
                    }
                    child => libc::waitpid(child, &mut status, 0),
                };
            }
            forks.fetch_add(1, Relaxed);
            status
        })
    });
    assert_eq!(statuses, [0; 40]);
}

#[test]
fn a_trace_goes_on_after_a_panic_in_a_derivative_rule() -> Result<()> {
    let broken = raddle::custom_vjp(Array::clone, |_: &Array, _: &Array| panic!("in a rule"));
    let function = jit(|x: &Array| {
        let looped =
            |x: &Array| raddle::fori_loop(0, 3, |_, x: Array| broken(&x), x.clone()).sum(..);
        assert!(catch_unwind(AssertUnwindSafe(|| grad(looped)(x))).is_err());
        grad(|x: &Array| x.square().sum(..))(x)
    });
    assert_eq!(function.call(counting(3))?.to_vec::<f32>()?, [0.0, 2.0, 4.0]);
    Ok(())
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
