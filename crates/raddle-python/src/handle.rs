//! The identity of a Python array, which raddle's own arrays, being values, do not have.
//!
//! A handle holds a value, and assignment gives it another. A view also knows its base, and derives
//! its value again after a write to that. A write through slices becomes an update of the base. A
//! write to an array that a jitted function has captured makes that trace again. Any other write
//! that NumPy would show elsewhere is refused.

use crate::errors::checked;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use raddle::{Array, Error, ErrorKind, Index, Size};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

/// An n-dimensional array. Make one with `asarray`, `zeros` and the like.
#[pyclass(frozen, weakref, module = "raddle", name = "Array")]
pub struct Handle {
    state: Mutex<State>,
    /// The traced call that made it, or `OUTSIDE`.
    scope: u64,
    /// Whether NumPy would have given a scalar, which `+=` replaces rather than changes.
    pub is_scalar: bool,
    /// The run-time extent that it stands for, whose bounds its value alone would lose.
    pub extent: Option<Size>,
}

struct State {
    value: Array,
    /// The count of writes when a base was last written, or when a view was last up to date.
    time: u64,
    view_of: Option<(Py<Handle>, Arc<Link>)>,
    /// The jitted functions whose code holds this value.
    captors: Vec<Weak<Edition>>,
}

/// Counts the writes to arrays that a jitted function has captured, each of which outdates its code.
pub type Edition = AtomicU64;

/// How a view's value comes from its base's.
pub enum Link {
    Slice(Vec<Index>),
    Arranged(Box<dyn Fn(&Array) -> Array + Send + Sync>),
    Reshape(Vec<Size>),
}

static WRITES: AtomicU64 = AtomicU64::new(0);
const OUTSIDE: u64 = 0;
/// The scope of a traced function's arguments, which is never the current one.
const ARGUMENT: u64 = u64::MAX;

thread_local! {
    static SCOPE: Cell<u64> = const { Cell::new(OUTSIDE) };
    /// The function that `jit` is tracing.
    static CAPTOR: RefCell<Option<Arc<Edition>>> = const { RefCell::new(None) };
}

/// Runs `trace`. A later write to an array from outside that it reads will advance `edition`.
pub fn capturing<R>(edition: &Arc<Edition>, trace: impl FnOnce() -> R) -> R {
    let outer = CAPTOR.replace(Some(edition.clone()));
    let result = trace();
    CAPTOR.set(outer);
    result
}

/// Runs the body of a traced function, which may assign only to the arrays that it makes.
pub fn in_new_scope<R>(body: impl FnOnce() -> R) -> R {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    struct Restore(u64);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCOPE.set(self.0);
        }
    }
    let _restore = Restore(SCOPE.replace(NEXT.fetch_add(1, Relaxed)));
    body()
}

impl Link {
    pub fn apply(&self, base: &Array) -> Array {
        match self {
            Link::Slice(index) => base.get(index.clone()),
            Link::Arranged(arrange) => arrange(base),
            Link::Reshape(shape) => base.reshape(shape),
        }
    }
}

/// One step from a view towards the array that it shows.
struct Step {
    base: Py<Handle>,
    link: Arc<Link>,
    /// Whether anything but the view refers to the base.
    is_shared: bool,
}

fn is_shared(handle: &Py<Handle>) -> bool {
    // SAFETY: `handle` is a live object, and handles are used only by attached threads.
    unsafe { pyo3::ffi::Py_REFCNT(handle.as_ptr()) > 1 }
}

impl Handle {
    /// A handle that shares with nothing.
    #[inline]
    pub fn new(value: Array) -> Handle {
        let is_scalar = value.ndim() == 0;
        let state = Mutex::new(State { value, time: 0, view_of: None, captors: Vec::new() });
        Handle { state, scope: SCOPE.get(), is_scalar, extent: None }
    }

    /// As [`Handle::new`], for what is an array in NumPy even if it has no axes.
    pub fn created(value: Array) -> Handle {
        let mut handle = Handle::new(value);
        handle.is_scalar = false;
        handle
    }

    /// What a traced function gets for an argument.
    pub fn argument(value: Array) -> Handle {
        let mut handle = Handle::carry(value);
        handle.scope = ARGUMENT;
        handle
    }

    /// What a loop's body gets for a carry, which is its own to assign to.
    pub fn carry(value: Array) -> Handle {
        let is_weak = value.is_weak();
        let mut handle = Handle::new(value);
        handle.is_scalar &= is_weak;
        handle
    }

    /// The view that `link` makes of `base`.
    pub fn view(base: &Bound<'_, Handle>, link: Link) -> PyResult<Handle> {
        let handle = Handle::created(checked(link.apply(&base.get().value()))?);
        let mut state = handle.state();
        state.time = WRITES.load(Relaxed);
        state.view_of = Some((base.clone().unbind(), Arc::new(link)));
        drop(state);
        Ok(handle)
    }

    /// No Python code runs under this lock.
    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The current value, which may carry an error.
    #[inline]
    pub fn value(&self) -> Array {
        if self.scope != SCOPE.get() {
            self.note_capture();
        }
        let state = self.state();
        if state.view_of.is_none() || state.time == WRITES.load(Relaxed) {
            return state.value.clone();
        }
        drop(state);
        Python::attach(|py| self.refreshed(&self.steps(py)))
    }

    #[cold]
    fn note_capture(&self) {
        let captor = CAPTOR.with_borrow(|captor| captor.as_ref().map(Arc::downgrade));
        let Some(captor) = captor.filter(|_| self.scope != ARGUMENT) else { return };
        let steps = Python::attach(|py| self.steps(py));
        for depth in 0..=steps.len() {
            let captors = &mut self.along(&steps, depth).state().captors;
            captors.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&captor));
            captors.push(captor.clone());
        }
    }

    fn steps(&self, py: Python<'_>) -> Vec<Step> {
        let step = |view: &Handle| {
            let state = view.state();
            let (base, link) = state.view_of.as_ref()?;
            Some(Step { is_shared: is_shared(base), base: base.clone_ref(py), link: link.clone() })
        };
        std::iter::successors(step(self), |last| step(last.base.get())).collect()
    }

    /// The array that is `depth` of `steps` away.
    fn along<'a>(&'a self, steps: &'a [Step], depth: usize) -> &'a Handle {
        depth.checked_sub(1).map_or(self, |step| steps[step].base.get())
    }

    /// Brings each view on the way up to date, and gives this one's value.
    fn refreshed(&self, steps: &[Step]) -> Array {
        let root = self.along(steps, steps.len()).state();
        let (mut value, written) = (root.value.clone(), root.time);
        drop(root);
        let mut is_dense = true;
        for (depth, Step { link, .. }) in steps.iter().enumerate().rev() {
            let (view, is_reshape) = (self.along(steps, depth), matches!(**link, Link::Reshape(_)));
            let mut state = view.state();
            value = match state.time < written {
                true if is_reshape && !is_dense => return ambiguous_reshape(),
                true => link.apply(&value),
                false => state.value.clone(),
            };
            is_dense &= is_reshape;
            // A value that was derived under a trace must not outlive it in an older handle.
            if view.scope == SCOPE.get() {
                (state.value, state.time) = (value.clone(), WRITES.load(Relaxed));
            }
        }
        value
    }

    /// Gives the array a new value of the same shape and type.
    pub fn assign(&self, py: Python<'_>, mut value: Array) -> PyResult<()> {
        let steps = self.steps(py);
        let scope = self.along(&steps, steps.len()).scope;
        if SCOPE.get() != OUTSIDE && scope != SCOPE.get() {
            return Err(PyTypeError::new_err(
                "a traced function cannot assign to an argument or a captured array, as its caller \
                 would not see the change; write `x = x + y`, `x = x.at[i].set(y)` or `x = x.copy()`",
            ));
        }
        // Nothing can see a base that only its view refers to, as in `arange(6).reshape(2, 3)`.
        let visible = steps.iter().rposition(|step| step.is_shared).map_or(0, |last| last + 1);
        for Step { base, link, .. } in &steps[..visible] {
            let Link::Slice(index) = &**link else {
                return Err(PyTypeError::new_err(
                    "cannot assign through a reshaped or rearranged view of another array; assign \
                     to that array, or to a `.copy()` of the view",
                ));
            };
            value = base.get().value().at(index.clone()).set(value);
        }
        let time = WRITES.fetch_add(1, Relaxed) + 1;
        let old = self.along(&steps, visible).replace(checked(value)?, Some(time));
        for edition in old.captors.iter().filter_map(Weak::upgrade) {
            edition.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Lets go of the value, whose memory a call is about to reuse. Views keep what they showed.
    pub fn donate(&self) {
        static DONATED: LazyLock<Array> = LazyLock::new(|| {
            let message = "the array was donated to a compiled function; use that one's result";
            Array::failed(Error::new(ErrorKind::Value, "donate_argnums", message))
        });
        self.replace(DONATED.clone(), None);
    }

    /// Gives the old state, to be dropped outside the lock.
    fn replace(&self, value: Array, time: Option<u64>) -> State {
        let mut state = self.state();
        let time = time.unwrap_or(state.time);
        std::mem::replace(&mut *state, State { value, time, view_of: None, captors: Vec::new() })
    }
}

fn ambiguous_reshape() -> Array {
    let message = "this is a reshape of a view of an array that has since been assigned to, and \
                   NumPy may or may not show that here; `.copy()` it first, or reshape again";
    Array::failed(Error::new(ErrorKind::Type, "reshape", message))
}

impl Drop for State {
    /// Unlinks a chain of views in a loop, where plain dropping would recurse.
    #[inline]
    fn drop(&mut self) {
        let mut next = self.view_of.take();
        while let Some((base, _)) = next.filter(|(base, _)| !is_shared(base)) {
            next = base.get().state().view_of.take();
        }
    }
}
