//! What the child of a fork must know: the parent's other threads are gone, with whatever they were doing.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// A number that differs between a process and every ancestor that has asked for it.
#[inline]
pub(crate) fn generation() -> u32 {
    static GENERATION: AtomicU32 = AtomicU32::new(0);
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        static WATCHING: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only adds to an atomic, which the child of a fork may do.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
    GENERATION.load(Relaxed)
}

/// A lock around what can be done without, such as a cache. If it was held at a fork, the child leaks
/// the half-changed contents and starts afresh, where a plain lock would make it wait for ever.
pub struct Expendable<T> {
    /// Twice the generation that may use the lock, or one more while a thread prepares it for that.
    owner: AtomicU32,
    lock: UnsafeCell<Mutex<T>>,
    fresh: fn() -> T,
}

// SAFETY: the cell is written only by `adopt`, before any other thread of the process can refer to it.
unsafe impl<T: Send> Sync for Expendable<T> {}

impl<T> Expendable<T> {
    /// A lock around `first`, which `fresh` replaces if need be.
    pub const fn new(first: T, fresh: fn() -> T) -> Self {
        Expendable { owner: AtomicU32::new(0), lock: UnsafeCell::new(Mutex::new(first)), fresh }
    }

    /// Waits for the contents. A panic of an earlier holder does not withhold them.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The contents, unless they are in use.
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.mutex().try_lock() {
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            outcome => outcome.ok(),
        }
    }

    #[inline]
    fn mutex(&self) -> &Mutex<T> {
        let own = 2 * generation();
        if self.owner.load(Acquire) != own {
            self.adopt(own);
        }
        // SAFETY: nothing writes the cell once this generation owns it.
        unsafe { &*self.lock.get() }
    }

    #[cold]
    fn adopt(&self, own: u32) {
        let claim = |owner: u32| (owner & !1 != own).then_some(own + 1);
        if self.owner.try_update(Acquire, Acquire, claim).is_ok() {
            // SAFETY: this process's other threads wait below, and the parent's are gone. If the thread that forked
            // held the lock, it did so from a callback, which could never return to a job whose workers are gone.
            unsafe {
                if matches!((*self.lock.get()).try_lock(), Err(TryLockError::WouldBlock)) {
                    self.lock.get().write(Mutex::new((self.fresh)()));
                }
            }
            self.owner.store(own, Release);
        }
        while self.owner.load(Acquire) != own {
            std::thread::yield_now();
        }
    }
}

// A panic leaves the contents usable, as `lock` says.
impl<T> std::panic::RefUnwindSafe for Expendable<T> {}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_child_keeps_what_was_free_and_replaces_what_was_held() {
        let [free, held] = [(); 2].map(|()| Expendable::new(7, || 0));
        std::mem::forget(held.lock());
        let mut status = 0;
        // SAFETY: the child neither allocates nor returns, and the parent gives a place for its status.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(*free.lock() * 10 + *held.lock()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(libc::WEXITSTATUS(status), 70);
    }
}
