//! A GPU's memory. It is recycled, because a driver's allocations are slow and its frees wait for the device.

use super::Gpu;
use crate::{Device, DeviceKind};
use raddle_base::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;
use std::sync::{MutexGuard, PoisonError};

/// Idle memory is kept only while it raises the process's peak by less than this, or by half.
const SLACK: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Pool {
    /// Addresses by their bytes.
    idle: FxHashMap<usize, Vec<u64>>,
    idle_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
}

/// `bytes`, rounded up to one of eight sizes in each doubling.
fn size_class(bytes: usize) -> Option<usize> {
    bytes.max(1).checked_next_multiple_of((bytes.checked_next_power_of_two()? / 16).max(256))
}

/// Memory on a GPU, which goes back to the pool when it is dropped.
pub struct GpuMemory {
    gpu: &'static Gpu,
    address: u64,
    bytes: usize,
}

impl Gpu {
    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The emulator must see each allocation as it is, to catch what strays from it.
    fn recycles(&self) -> bool {
        self.device.kind != DeviceKind::Emulator
    }

    /// Memory whose contents are not known.
    pub(super) fn allocate(&'static self, wanted: usize) -> Result<GpuMemory> {
        let (driver, mut pool) = (self.driver()?, self.pool());
        let held = pool.live_bytes;
        let refuse = || {
            let problem = format!(
                "{} is out of memory: {wanted} bytes could not be had, with {held} in use",
                self.device
            );
            Error::new(ErrorKind::Limit, "allocate", problem)
        };
        let bytes = if self.recycles() { size_class(wanted) } else { Some(wanted.max(1)) };
        let bytes = bytes.filter(|&bytes| bytes < 1 << 60).ok_or_else(refuse)?;
        let mut address = pool.idle.get_mut(&bytes).and_then(Vec::pop);
        pool.idle_bytes -= address.map_or(0, |_| bytes);
        let peak = pool.peak_bytes.max(held + bytes);
        if address.is_none() && held + bytes + pool.idle_bytes <= peak + SLACK.max(peak / 2) {
            address = driver.allocate(bytes)?;
        }
        if address.is_none() {
            driver.finish()?;
            // SAFETY: they are from the driver, nothing owns them, and the queue is empty.
            pool.idle
                .drain()
                .flat_map(|class| class.1)
                .for_each(|idle| unsafe { driver.free(idle) });
            pool.idle_bytes = 0;
            address = driver.allocate(bytes)?;
        }
        let address = address.ok_or_else(refuse)?;
        (pool.live_bytes, pool.peak_bytes) = (held + bytes, peak);
        Ok(GpuMemory { gpu: self, address, bytes })
    }

    /// New memory that will hold `bytes`.
    pub(crate) fn copy_of(&'static self, bytes: &[u8]) -> Result<GpuMemory> {
        let memory = self.allocate(bytes.len())?;
        if !bytes.is_empty() {
            // SAFETY: it has just been allocated, with room for them.
            unsafe { self.driver.upload(memory.address, bytes) }?;
        }
        Ok(memory)
    }

    /// New memory that will hold the `bytes` at `address`.
    ///
    /// # Safety
    /// They must be this device's, and stay as they are until its queue has got here.
    pub unsafe fn copy_from(&'static self, address: u64, bytes: usize) -> Result<GpuMemory> {
        let memory = self.allocate(bytes)?;
        if bytes > 0 {
            // SAFETY: the target has just been allocated, and the caller vouches for the source.
            unsafe { self.driver.copy(memory.address, address, bytes) }?;
        }
        Ok(memory)
    }
}

impl GpuMemory {
    /// Whose it is.
    pub fn device(&self) -> Device {
        self.gpu.device
    }

    /// Where it is, on the device.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes
    }

    /// Waits for the device, and fills `bytes` from the start.
    pub(crate) fn read(&self, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= self.bytes);
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the range was just checked.
        unsafe { self.gpu.driver()?.download(self.address, bytes) }
    }

    /// A copy of the first `bytes`.
    pub(crate) fn duplicate(&self, bytes: usize) -> Result<GpuMemory> {
        // SAFETY: these bytes are ours, and whatever writes them next comes later in the queue.
        unsafe { self.gpu.copy_from(self.address, bytes.min(self.bytes)) }
    }
}

impl Drop for GpuMemory {
    fn drop(&mut self) {
        // After a fork, the pool's lock may be held by a thread that is gone.
        if self.gpu.driver().is_err() {
            return;
        }
        let mut pool = self.gpu.pool();
        pool.live_bytes -= self.bytes;
        if self.gpu.recycles() {
            pool.idle.entry(self.bytes).or_default().push(self.address);
            pool.idle_bytes += self.bytes;
        } else {
            // SAFETY: it is from the emulator, which leaves nothing in its queue.
            unsafe { self.gpu.driver.free(self.address) }
        }
    }
}
