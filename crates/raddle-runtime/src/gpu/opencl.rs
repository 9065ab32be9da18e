//! Any vendor's GPU, through OpenCL. Its memory is shared virtual memory, whose addresses are plain numbers.

use super::{Command, Driver, Module, cache_entry, failure};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{self, Device};
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{CL_MEM_READ_WRITE, svm_alloc, svm_free};
use opencl3::program::Program as Binary;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::c::gpu::{Language, print, symbol};
use raddle_kernel::Lane;
use raddle_kernel::gpu::{Geometry, Program};
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

const OPTIONS: &str = "-w -cl-fp32-correctly-rounded-divide-sqrt";
/// The host waits after so many launches, because nothing else bounds the queue.
const LONGEST_QUEUE: usize = 1024;

pub struct OpenCl {
    device: Device,
    context: Context,
    queue: CommandQueue,
    /// All that decides a binary, other than its source.
    identity: String,
    has_doubles: bool,
    launches: AtomicUsize,
}

fn refusal(error: ClError) -> Error {
    // A driver may find only at the first use of some memory that it does not have it.
    use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES};
    match [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES].contains(&error.0) {
        true => Error::new(
            ErrorKind::Limit,
            "allocate",
            format!("the OpenCL device is out of memory or other resources: {error}"),
        ),
        false => failure(format!("OpenCL failed with {error}")),
    }
}

impl OpenCl {
    pub fn open(index: u16) -> Result<OpenCl, String> {
        let platforms =
            opencl3::platform::get_platforms().map_err(|_| "no OpenCL driver is installed")?;
        let all = platforms
            .iter()
            .flat_map(|x| x.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default());
        let mut all: Vec<_> = all.map(Device::new).collect();
        all.sort_by_key(|x| x.dev_type().is_ok_and(|kind| kind & device::CL_DEVICE_TYPE_GPU == 0));
        let device = *all
            .get(usize::from(index))
            .ok_or_else(|| format!("OpenCL has {} devices here", all.len()))?;
        let start = || -> Result<Result<OpenCl, String>, ClError> {
            let (name, extensions, floats) =
                (device.name()?, device.extensions()?, device.single_fp_config()?);
            let needs = [
                (device.svm_mem_capability() != 0, "shared virtual memory"),
                (
                    extensions.contains("cl_khr_int64_base_atomics")
                        && extensions.contains("cl_khr_int64_extended_atomics"),
                    "64-bit atomics",
                ),
                (floats & device::CL_FP_DENORM != 0, "subnormal floats"),
                (
                    floats & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
                    "correctly rounded division",
                ),
                (
                    device.max_work_group_size()? >= Geometry::OPENCL.largest_block as usize,
                    "work-groups of 256",
                ),
            ];
            if let Some((_, need)) = needs.iter().find(|need| !need.0) {
                return Ok(Err(format!("{name} lacks {need}")));
            }
            let context = Context::from_device(&device)?;
            Ok(Ok(OpenCl {
                device,
                queue: CommandQueue::create_default_with_properties(&context, 0, 0)?,
                context,
                identity: [name, device.version()?, device.driver_version()?, OPTIONS.into()]
                    .join("\n"),
                has_doubles: extensions.contains("cl_khr_fp64"),
                launches: AtomicUsize::new(0),
            }))
        };
        start().map_err(|error| error.to_string())?
    }

    /// # Safety
    /// Both ranges must be valid, and stay so until the copy is done.
    unsafe fn transfer(
        &self,
        blocking: u32,
        target: *mut c_void,
        source: *const c_void,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.queue.enqueue_svm_mem_cpy(blocking, target, source, bytes, &[]) }
            .map(drop)
            .map_err(refusal)
    }

    fn build(&self, source: &str) -> Result<Binary> {
        let (cache, key) = cache_entry("opencl", &self.identity, source);
        let kept = cache.as_ref().and_then(|cache| cache.find(&key));
        if let Some(Ok(binary)) =
            kept.map(|x| Binary::create_and_build_from_binary(&self.context, &[&x], OPTIONS))
        {
            return Ok(binary);
        }
        let built = Binary::create_and_build_from_source(&self.context, source, OPTIONS);
        let binary = built.map_err(|log| failure(format!("the OpenCL compiler failed: {log}")))?;
        if let (Some(cache), Ok([bytes])) = (cache, binary.get_binaries().as_deref()) {
            // Without a cache it is only slower.
            let _ = cache.insert(&key, bytes);
        }
        Ok(binary)
    }
}

impl Driver for OpenCl {
    fn geometry(&self) -> Geometry {
        Geometry::OPENCL
    }

    fn language(&self) -> Option<Language> {
        Some(Language::OpenCl)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: the context is alive. An alignment of 0 is that of the largest type, of at least 64 bytes.
        Ok(unsafe { svm_alloc(self.context.get(), CL_MEM_READ_WRITE, bytes, 0) }
            .ok()
            .map(|x| x as u64))
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: by this function's contract.
        let _ = unsafe { svm_free(self.context.get(), address as _) };
    }

    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: by this function's contract, and the copy is done when it returns.
        unsafe { self.transfer(CL_BLOCKING, address as _, bytes.as_ptr().cast(), bytes.len()) }
    }

    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.transfer(CL_BLOCKING, bytes.as_mut_ptr().cast(), address as _, bytes.len()) }
    }

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize) -> Result<()> {
        // SAFETY: by this function's contract, and memory is freed only when the queue is empty.
        unsafe { self.transfer(CL_NON_BLOCKING, target as _, source as _, bytes) }
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish().map_err(refusal)
    }

    fn load(&'static self, program: &Arc<Program>, _: usize) -> Result<Box<dyn Module>> {
        let mut instructions =
            program.code.functions.iter().flat_map(|function| &function.instructions);
        if !self.has_doubles && instructions.any(|instruction| instruction.kind.lane == Lane::F64) {
            let name = self.device.name().unwrap_or_default();
            let problem = format!(
                "{name} has no float64, which trigonometry, powers and the division of 32-bit integers need too"
            );
            return Err(Error::new(ErrorKind::Type, "compile", problem));
        }
        let (all, mut kernels) = (0..program.kernels.len(), Vec::new());
        if !all.is_empty() {
            let binary = self.build(&print(program, all.clone(), Language::OpenCl))?;
            kernels = all
                .map(|x| Kernel::create(&binary, &symbol(x)))
                .collect::<Result<_, _>>()
                .map_err(refusal)?;
        }
        Ok(Box::new(Kernels {
            driver: self,
            program: program.clone(),
            kernels: Mutex::new(kernels),
        }))
    }
}

struct Kernels {
    driver: &'static OpenCl,
    program: Arc<Program>,
    /// A kernel holds its arguments, so only one thread can launch it at a time.
    kernels: Mutex<Vec<Kernel>>,
}

impl Module for Kernels {
    unsafe fn issue(&self, command: &Command) -> Result<()> {
        let &Command::Launch { kernel, blocks, ref arguments } = command else {
            unreachable!("it has no library")
        };
        let (shape, kernels) = (
            &self.program.kernels[kernel],
            self.kernels.lock().unwrap_or_else(PoisonError::into_inner),
        );
        let (kernel, queue, threads) =
            (&kernels[kernel], &self.driver.queue, shape.threads as usize);
        // SAFETY: by this function's contract, the arguments are those that the kernel declares.
        unsafe {
            for ((position, argument), &is_pointer) in (0..).zip(arguments).zip(&shape.is_pointer) {
                match is_pointer {
                    true => kernel.set_arg_svm_pointer(position, *argument as _),
                    false => kernel.set_arg(position, argument),
                }
                .map_err(refusal)?;
            }
            queue
                .enqueue_nd_range_kernel(
                    kernel.get(),
                    1,
                    std::ptr::null(),
                    &(threads * blocks as usize),
                    &threads,
                    &[],
                )
                .map_err(refusal)?;
        }
        match self.driver.launches.fetch_add(1, Relaxed) % LONGEST_QUEUE {
            0 => queue.finish(),
            _ => queue.flush(),
        }
        .map_err(refusal)
    }
}
