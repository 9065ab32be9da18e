//! GPUs: their drivers, their memory, and the host's side of a program.
//!
//! Each device has one queue, in which everything happens in the order that it was asked for. So memory can be
//! handed out again as soon as the host has let go of it.

mod call;
mod cublas;
mod cuda;
mod emulator;
mod executable;
mod memory;
mod nvrtc;
mod opencl;

pub use executable::GpuExecutable;
pub use memory::GpuMemory;

use crate::disk_cache::{self, Cache};
use crate::fork::generation;
use crate::{Device, DeviceKind};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::c::gpu::Language;
use raddle_kernel::gpu::{Geometry, Product, Program};
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, PoisonError};

/// One entry of the queue.
enum Command {
    Launch { kernel: usize, blocks: u32, arguments: SmallVec<u64, 12> },
    Multiply(Product, [u64; 3]),
}

/// What differs between the kinds of GPU. An address is that of the device's memory.
trait Driver: Send + Sync {
    fn geometry(&self) -> Geometry;

    /// The language that it compiles, if any.
    fn language(&self) -> Option<Language>;

    /// At least one byte, aligned to 64, or `None` if there is not that much.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;

    /// # Safety
    /// `address` must be from `allocate`, and nothing in the queue may use it.
    unsafe fn free(&self, address: u64);

    /// Queues a copy of `bytes`, which are not needed once it returns.
    ///
    /// # Safety
    /// Here and below, the ranges must be allocated and not empty.
    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()>;

    /// Waits for the queue, and reads.
    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()>;

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize) -> Result<()>;

    /// Waits for the queue.
    fn finish(&self) -> Result<()>;

    /// Waits for what other libraries have given the device, too.
    fn finish_all(&self) -> Result<()> {
        self.finish()
    }

    /// Compiles the kernels, on up to `threads` threads.
    fn load(&'static self, program: &Arc<Program>, threads: usize) -> Result<Box<dyn Module>>;
}

/// Is asked between replays whether to go on, and fails if not.
type Watch<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The kernels of one program.
trait Module: Send + Sync {
    /// # Safety
    /// The command must be one of the program's steps, with the addresses of its buffers.
    unsafe fn issue(&self, command: &Command) -> Result<()>;

    /// Issues `commands` so many times over.
    ///
    /// # Safety
    /// As for `issue`.
    unsafe fn replay(&self, commands: &[Command], times: i64, watch: Watch) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.issue_repeatedly(commands, times, watch) }
    }

    /// As `replay`, one command at a time.
    ///
    /// # Safety
    /// As for `issue`.
    unsafe fn issue_repeatedly(
        &self,
        commands: &[Command],
        times: i64,
        watch: Watch,
    ) -> Result<()> {
        for _ in 0..times {
            // SAFETY: by this function's contract.
            commands.iter().try_for_each(|command| unsafe { self.issue(command) })?;
            watch()?;
        }
        Ok(())
    }
}

/// A device whose driver has started. It stays for the life of the process.
pub struct Gpu {
    device: Device,
    driver: Box<dyn Driver>,
    /// That of the process which started the driver.
    generation: u32,
    pool: Mutex<memory::Pool>,
}

impl Gpu {
    /// Starts the driver of `device`, unless that has been done.
    pub fn open(device: Device) -> Result<&'static Gpu> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.iter()
            .filter(|gpu| gpu.device.kind == device.kind)
            .try_for_each(|gpu| gpu.driver().map(drop))?;
        if let Some(gpu) = open.iter().find(|gpu| gpu.device == device) {
            return Ok(gpu);
        }
        let driver: Result<Box<dyn Driver>, String> = match device.kind {
            DeviceKind::Cuda => cuda::Cuda::open(device.index).map(|x| Box::new(x) as _),
            DeviceKind::OpenCl => opencl::OpenCl::open(device.index).map(|x| Box::new(x) as _),
            DeviceKind::Emulator => {
                emulator::Emulator::open(device.index).map(|x| Box::new(x) as _)
            }
            DeviceKind::Cpu | DeviceKind::Mesh => Err("it is not a GPU".into()),
        };
        let driver = driver.map_err(|why| failure(format!("{device} cannot be used: {why}")))?;
        open.push(Box::leak(Box::new(Gpu {
            device,
            driver,
            generation: generation(),
            pool: Mutex::default(),
        })));
        Ok(open[open.len() - 1])
    }

    /// A driver's threads do not survive a fork, and a child that used it would wait for ever.
    fn driver(&'static self) -> Result<&'static dyn Driver> {
        match self.generation == generation() {
            true => Ok(&*self.driver),
            false => Err(failure(format!(
                "{} cannot be used after a fork from a process that has used it; spawn the child instead",
                self.device
            ))),
        }
    }

    /// What programs for it are scheduled for.
    pub fn geometry(&self) -> Geometry {
        self.driver.geometry()
    }

    /// Waits for all the work that any library has given it.
    pub fn finish_all(&'static self) -> Result<()> {
        self.driver()?.finish_all()
    }

    /// Waits for all the work that raddle has given it.
    pub fn finish(&'static self) -> Result<()> {
        self.driver()?.finish()
    }
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Backend, "device", message)
}

/// The cache on disk for this kind of binary, and the key there of `source` as `compiler` builds it.
fn cache_entry(kind: &str, compiler: &str, source: &str) -> (Option<Cache>, blake3::Hash) {
    let key = blake3::keyed_hash(blake3::hash(compiler.as_bytes()).as_bytes(), source.as_bytes());
    (disk_cache::root().ok().map(|root| Cache::new(root.join(kind))), key)
}
