//! Work done without the interpreter's lock.

use crate::convert::{Object, plain_array};
use crate::errors::raise;
use crate::handle::Handle;
use crate::site::located;
use crate::tree::{Flattener, Nodes};
use pyo3::prelude::*;
use raddle::Array;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many threads are inside raddle without the interpreter's lock.
static DETACHED: AtomicUsize = AtomicUsize::new(0);

/// How many threads that run a detached thread's program are calling Python, or waiting to.
static CALLING_BACK: AtomicUsize = AtomicUsize::new(0);

/// Counts a thread until it is dropped.
struct Counted(&'static AtomicUsize);

impl Counted {
    fn new(count: &'static AtomicUsize) -> Counted {
        count.fetch_add(1, Relaxed);
        Counted(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

/// Runs `body`, which calls Python only by [`attached`], while other Python threads run.
pub fn detached<R: Send>(py: Python<'_>, body: impl FnOnce() -> R + Send) -> R {
    let counted = Counted::new(&DETACHED);
    py.detach(|| {
        let _counted = counted;
        body()
    })
}

/// Calls Python from a running program, on any thread.
pub fn attached<R>(body: impl FnOnce(Python<'_>) -> R) -> R {
    let _counted = Counted::new(&CALLING_BACK);
    Python::attach(body)
}

/// Computes `array`, if that is still to be done.
pub fn compute(py: Python<'_>, array: &Array) -> PyResult<()> {
    match raddle::binding::is_ready(array) {
        true => Ok(()),
        false => detached(py, || raddle::evaluate(array)).map_err(raise),
    }
}

/// Makes a fork wait for detached threads, so that the child can read the arrays that they were computing.
/// `os.fork` holds the interpreter's lock, so no other thread can enter meanwhile, and a program that is
/// calling Python could never finish.
pub fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn wait() {
            while DETACHED.load(Acquire) > CALLING_BACK.load(Acquire) {
                std::thread::sleep(std::time::Duration::from_micros(50));
            }
        }
        // SAFETY: the handler takes no lock, and an extension module is never unloaded.
        unsafe { libc::pthread_atfork(Some(wait), None, None) };
    }
}

/// Computes every array in a tree, in one program, and returns the tree.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn block_until_ready(x: Object<'_>) -> PyResult<Object<'_>> {
    let mut pending = Vec::new();
    let leaf = &mut |leaf: &Object<'_>| {
        if leaf.is_exact_instance_of::<Handle>() {
            pending.extend(plain_array(leaf).filter(|array| !raddle::binding::is_ready(array)));
        }
        Ok(true)
    };
    match x.is_exact_instance_of::<Handle>() {
        true => _ = leaf(&x)?,
        false => Flattener { nodes: &mut Nodes::new(), is_leaf: None, leaf }.add(&x, 0)?,
    }
    if !pending.is_empty() {
        located(x.py(), "evaluate", false, || detached(x.py(), || raddle::evaluate(&pending)))
            .map_err(raise)?;
    }
    Ok(x)
}
