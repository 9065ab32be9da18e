//! Aligned allocations. Large ones are mapped in huge pages and recycled, because the first touch
//! of fresh pages costs several times as much as the arithmetic that fills them.

use crate::fork::Expendable;
use memmap2::MmapMut;
use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::ALIGNMENT;
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// Below this the system allocator recycles well enough.
const LARGE: usize = 64 << 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Idle mappings are kept only while they raise the process's peak by less than this...
const SLACK: usize = 256 << 20;
/// ...and while they are within these bounds.
const MOST_IDLE_BYTES: usize = 2 << 30;
const MOST_IDLE_MAPPINGS: usize = 1024;

static RECYCLER: Expendable<Recycler> = Expendable::new(Recycler::EMPTY, || Recycler::EMPTY);

struct Recycler {
    /// Oldest first.
    idle: VecDeque<MmapMut>,
    idle_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
    /// See [`Promise`].
    promised_bytes: usize,
    served: usize,
}

impl Recycler {
    const EMPTY: Recycler = Recycler {
        idle: VecDeque::new(),
        idle_bytes: 0,
        live_bytes: 0,
        peak_bytes: 0,
        promised_bytes: 0,
        served: 0,
    };

    fn map(&mut self, bytes: usize) -> std::io::Result<MmapMut> {
        MmapMut::map_anon(bytes).or_else(|_| {
            self.trim(0);
            MmapMut::map_anon(bytes)
        })
    }

    fn take(&mut self, bytes: usize) -> std::io::Result<MmapMut> {
        let fits = |mapping: &MmapMut| (bytes..=bytes + bytes / 4).contains(&mapping.len());
        let mapping = match self.idle.iter().rposition(fits).and_then(|at| self.idle.remove(at)) {
            Some(mapping) => {
                self.idle_bytes -= mapping.len();
                mapping
            }
            None => {
                self.trim((self.peak_bytes + SLACK).saturating_sub(self.live_bytes + bytes));
                let mapping = self.map(bytes)?;
                // The advice is refused where huge pages are off, and the memory works all the same.
                #[cfg(target_os = "linux")]
                mapping.advise(memmap2::Advice::HugePage).ok();
                mapping
            }
        };
        self.live_bytes += mapping.len();
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.served += 1;
        Ok(mapping)
    }

    fn give_back(&mut self, mapping: MmapMut) {
        // A forked child may have lost the count.
        self.live_bytes = self.live_bytes.saturating_sub(mapping.len());
        self.idle_bytes += mapping.len();
        self.idle.push_back(mapping);
        self.trim(MOST_IDLE_BYTES);
    }

    fn trim(&mut self, idle_bytes: usize) {
        while self.idle_bytes > idle_bytes || self.idle.len() > MOST_IDLE_MAPPINGS {
            self.idle_bytes -= self.idle.pop_front().map_or(0, |mapping| mapping.len());
        }
    }
}

/// Room for a library that would abort if it were refused memory. Each that is running counts against the next.
pub(crate) struct Promise(usize);

impl Promise {
    /// Fails with `bytes` if the system would not give them now.
    #[inline]
    pub fn new(bytes: usize) -> Result<Promise, i64> {
        const NEGLIGIBLE: usize = 16 << 20;
        if bytes < NEGLIGIBLE {
            return Ok(Promise(0));
        }
        let mut recycler = RECYCLER.lock();
        let promised = recycler.promised_bytes.saturating_add(bytes);
        recycler.map(promised).map_err(|_| bytes.try_into().unwrap_or(i64::MAX))?;
        recycler.promised_bytes = promised;
        Ok(Promise(bytes))
    }
}

impl Drop for Promise {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            let promised = &mut RECYCLER.lock().promised_bytes;
            *promised = promised.saturating_sub(self.0);
        }
    }
}

#[cold]
fn refusal(bytes: usize, cause: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorKind::Limit, "allocate", format!("cannot get {bytes} bytes: {cause}"))
}

/// Uninitialised memory, aligned to [`ALIGNMENT`].
pub(crate) struct Allocation {
    address: *mut u8,
    mapping: Option<MmapMut>,
    _small: Vec<MaybeUninit<u8>>,
}

// SAFETY: `address` points into memory that the allocation owns, as a `Box<[u8]>` would.
unsafe impl Send for Allocation {}
// SAFETY: as above; a shared allocation only hands out its address.
unsafe impl Sync for Allocation {}

impl Allocation {
    #[inline]
    pub fn new(bytes: usize) -> Result<Allocation> {
        if bytes >= LARGE {
            return Allocation::large(bytes);
        }
        // Aligning by hand is several times faster than asking the allocator to.
        let mut small = Vec::<MaybeUninit<u8>>::new();
        small.try_reserve_exact(bytes + ALIGNMENT).map_err(|cause| refusal(bytes, &cause))?;
        let start = small.as_mut_ptr().cast::<u8>();
        let address = start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT);
        Ok(Allocation { address, mapping: None, _small: small })
    }

    fn large(bytes: usize) -> Result<Allocation> {
        if bytes > isize::MAX as usize / 2 {
            return Err(refusal(bytes, &"no machine has so many"));
        }
        let unit = if bytes >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let mut recycler = RECYCLER.lock();
        let mut mapping =
            recycler.take((bytes + PAGE).next_multiple_of(unit)).map_err(|x| refusal(bytes, &x))?;
        // Arrays that all began on a page boundary would compete for the same cache sets.
        let address = mapping.as_mut_ptr().wrapping_add(recycler.served * 5 * ALIGNMENT % PAGE);

        Ok(Allocation { address, mapping: Some(mapping), _small: Vec::new() })
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.address
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping.take() {
            RECYCLER.lock().give_back(mapping);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_are_aligned_and_an_absurd_one_is_an_error() {
        for bytes in [0, 1, 1000, LARGE, 5 << 20] {
            assert_eq!(Allocation::new(bytes).unwrap().address().addr() % ALIGNMENT, 0);
        }
        for bytes in [1 << 50, usize::MAX] {
            assert_eq!(Allocation::new(bytes).err().unwrap().kind(), ErrorKind::Limit);
        }
    }
}
