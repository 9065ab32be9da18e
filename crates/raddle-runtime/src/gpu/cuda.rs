//! NVIDIA's GPUs, through the driver's API, in the primary context that other libraries use too.

use super::cublas::{Library, Plan};
use super::{Command, Driver, Module, Watch, failure, nvrtc};
use crate::Device;
use cudarc::driver::sys::{self, CUresult};
use raddle_base::{Error, Result};
use raddle_codegen::c::gpu::{Language, symbol};
use raddle_kernel::gpu::{Geometry, Product, Program};
use rustc_hash::FxHashMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Uploads go through a ring of pinned buffers, so that the host need not wait for the device.
const STAGES: usize = 16;
const STAGE_BYTES: usize = 1 << 20;

/// One of the driver's opaque pointers.
#[derive(Clone, Copy)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: the driver's and the library's objects may be used from any thread that has the context.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above. Those that threads may not share are behind locks.
unsafe impl<T> Sync for Handle<T> {}

fn check(code: CUresult) -> Result<()> {
    code.result().map_err(|error| {
        let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
        failure(format!("CUDA failed with {code:?}: {text}"))
    })
}

/// What `make` writes through its argument.
fn made<T>(make: impl FnOnce(*mut *mut T) -> CUresult) -> Result<Handle<T>> {
    let mut handle = null_mut();
    check(make(&mut handle)).map(|()| Handle(handle))
}

/// Pinned memory, and the event after which the device has finished with it.
type Stage = (Handle<c_void>, Handle<sys::CUevent_st>);

pub struct Cuda {
    index: u16,
    context: Handle<sys::CUctx_st>,
    stream: Handle<sys::CUstream_st>,
    capability: i32,
    has_library: bool,
    /// The next to be used is the first.
    stages: Mutex<Vec<Stage>>,
    library: OnceLock<Library>,
    /// One product may be several launches that share the workspace, and no other may come between them.
    products: Mutex<()>,
    /// The context may not be synchronised while one of its streams is capturing.
    capturing: Mutex<()>,
}

/// While it lives, the context is this thread's. Whatever was before is then restored, for other libraries.
struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: it pops the context that `enter` pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

fn enter(context: Handle<sys::CUctx_st>) -> Result<Entered> {
    // SAFETY: the context is retained for the life of the process.
    check(unsafe { sys::cuCtxPushCurrent_v2(context.0) }).map(|()| Entered)
}

fn new_stream() -> Result<Handle<sys::CUstream_st>> {
    // SAFETY: it only writes the handle.
    made(|stream| unsafe {
        sys::cuStreamCreate(stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)
    })
}

impl Cuda {
    pub fn open(index: u16) -> Result<Cuda, String> {
        // SAFETY: the library is NVIDIA's. `cudarc` panics on a missing one unless it is asked first.
        unsafe { sys::is_culib_present() }
            .then_some(())
            .ok_or("NVIDIA's driver is not installed")?;
        let [compiler, _] = (*nvrtc::VERSION)?;
        // SAFETY: each call gets places for its results, and the handles that earlier ones gave.
        let start = || unsafe {
            let [mut version, mut count, mut device, mut major, mut minor] = [0; 5];
            check(sys::cuInit(0))?;
            check(sys::cuDriverGetVersion(&mut version))?;
            if compiler > version / 1000 {
                return Err(failure(format!(
                    "NVRTC is from CUDA {compiler}, but the driver runs only code from CUDA {} or before",
                    version / 1000
                )));
            }
            check(sys::cuDeviceGetCount(&mut count))?;
            (i32::from(index) < count)
                .then_some(())
                .ok_or_else(|| failure(format!("CUDA has {count} devices here")))?;
            check(sys::cuDeviceGet(&mut device, index.into()))?;
            use sys::CUdevice_attribute::*;
            check(sys::cuDeviceGetAttribute(
                &mut major,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device,
            ))?;
            check(sys::cuDeviceGetAttribute(
                &mut minor,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device,
            ))?;
            let context = made(|context| sys::cuDevicePrimaryCtxRetain(context, device))?;
            let _entered = enter(context)?;
            let stage = |_| {
                let event = made(|event| {
                    sys::cuEventCreate(event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)
                })?;
                Ok((made(|memory| sys::cuMemHostAlloc(memory, STAGE_BYTES, 0))?, event))
            };
            let stages = Mutex::new((0..STAGES).map(stage).collect::<Result<_>>()?);
            Ok(Cuda {
                index,
                context,
                has_library: Library::is_installed(version as usize / 1000),
                capturing: Mutex::default(),
                stream: new_stream()?,
                capability: 10 * major + minor,
                stages,
                library: OnceLock::new(),
                products: Mutex::default(),
            })
        };
        start().map_err(|error: Error| error.message().into())
    }

    fn library(&self) -> Result<&Library> {
        if let Some(library) = self.library.get() {
            return Ok(library);
        }
        // A failure is not kept, since there may be memory for the workspace later.
        self.in_turn(|| match self.library.get() {
            Some(library) => Ok(library),
            None => Library::open(Device::CUDA.nth(self.index))
                .map(|library| self.library.get_or_init(|| library)),
        })
    }

    fn in_turn<R>(&self, body: impl FnOnce() -> R) -> R {
        let _turn = self.products.lock().unwrap_or_else(PoisonError::into_inner);
        body()
    }
}

impl Driver for Cuda {
    fn geometry(&self) -> Geometry {
        Geometry { has_library: self.has_library, ..Geometry::CUDA }
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Cuda)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let (_entered, mut address) = (enter(self.context)?, 0);
        // SAFETY: it only writes the address, which is aligned to 256.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            code => check(code).map(|()| Some(address)),
        }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: by this function's contract.
        let _ = enter(self.context).map(|_entered| unsafe { sys::cuMemFree_v2(address) });
    }

    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let (_entered, mut stages) =
            (enter(self.context)?, self.stages.lock().unwrap_or_else(PoisonError::into_inner));
        for (address, part) in (address..).step_by(STAGE_BYTES).zip(bytes.chunks(STAGE_BYTES)) {
            let (Handle(memory), Handle(event)) = stages[0];
            stages.rotate_left(1);
            // SAFETY: the stage has room for the part, and the device has finished with it once its event is
            // past. One that was never recorded is past. The caller vouches for the address.
            unsafe {
                check(sys::cuEventSynchronize(event))?;
                memory.cast::<u8>().copy_from_nonoverlapping(part.as_ptr(), part.len());
                check(sys::cuMemcpyHtoDAsync_v2(address, memory, part.len(), self.stream.0))?;
                check(sys::cuEventRecord(event, self.stream.0))?;
            }
        }
        Ok(())
    }

    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let _entered = enter(self.context)?;
        // SAFETY: by this function's contract, and `bytes` stays borrowed until the stream is done.
        check(unsafe {
            sys::cuMemcpyDtoHAsync_v2(
                bytes.as_mut_ptr().cast(),
                address,
                bytes.len(),
                self.stream.0,
            )
        })?;
        self.finish()
    }

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize) -> Result<()> {
        let _entered = enter(self.context)?;
        // SAFETY: by this function's contract.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(target, source, bytes, self.stream.0) })
    }

    fn finish(&self) -> Result<()> {
        let _entered = enter(self.context)?;
        // SAFETY: the stream is alive.
        check(unsafe { sys::cuStreamSynchronize(self.stream.0) })
    }

    fn finish_all(&self) -> Result<()> {
        let _entered = enter(self.context)?;
        let _alone = self.capturing.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: it has no arguments.
        check(unsafe { sys::cuCtxSynchronize() })
    }

    fn load(&'static self, program: &Arc<Program>, threads: usize) -> Result<Box<dyn Module>> {
        let binaries = nvrtc::compile(program, self.capability, threads)?;
        let (_entered, name) = (enter(self.context)?, CString::new(symbol(0)).unwrap_or_default());
        let mut loaded = Kernels {
            driver: self,
            modules: Vec::new(),
            kernels: Vec::new(),
            plans: FxHashMap::default(),
        };
        for (binary, kernel) in binaries.into_iter().zip(&program.kernels) {
            // SAFETY: the binary is NVRTC's, or has the seal of one that was.
            let module =
                made(|module| unsafe { sys::cuModuleLoadData(module, binary.as_ptr().cast()) })?;
            loaded.modules.push(module);
            // SAFETY: the module has just been loaded.
            let function = made(|function| unsafe {
                sys::cuModuleGetFunction(function, module.0, name.as_ptr())
            })?;
            loaded.kernels.push((function, kernel.threads));
        }
        for product in program.products() {
            if !loaded.plans.contains_key(product) {
                loaded.plans.insert(*product, self.library()?.plan(product)?);
            }
        }
        Ok(Box::new(loaded))
    }
}

struct Kernels {
    driver: &'static Cuda,
    modules: Vec<Handle<sys::CUmod_st>>,
    /// Each kernel, and the threads of its blocks.
    kernels: Vec<(Handle<sys::CUfunc_st>, u32)>,
    plans: FxHashMap<Product, Plan>,
}

impl Kernels {
    /// # Safety
    /// As for [`Module::issue`], with the context entered.
    unsafe fn put(
        &self,
        command: &Command,
        Handle(stream): Handle<sys::CUstream_st>,
    ) -> Result<()> {
        match command {
            Command::Launch { kernel, blocks, arguments } => {
                let (Handle(function), threads) = self.kernels[*kernel];
                let mut places: smallvec::SmallVec<*mut c_void, 12> =
                    arguments.iter().map(|x| std::ptr::from_ref(x).cast_mut().cast()).collect();
                // SAFETY: each parameter has eight bytes, which the driver copies before it returns.
                check(unsafe {
                    sys::cuLaunchKernel(
                        function,
                        *blocks,
                        1,
                        1,
                        threads,
                        1,
                        1,
                        0,
                        stream,
                        places.as_mut_ptr(),
                        null_mut(),
                    )
                })
            }
            // SAFETY: by this function's contract.
            Command::Multiply(product, addresses) => unsafe {
                self.driver.library()?.multiply(&self.plans[product], *addresses, stream)
            },
        }
    }

    /// `commands` as a graph. They are captured on a stream of their own, so that other threads can go on queueing.
    ///
    /// # Safety
    /// As for [`Kernels::put`].
    unsafe fn capture(&self, commands: &[Command]) -> Result<Handle<sys::CUgraphExec_st>> {
        let stream = new_stream()?;
        let _alone = self.driver.capturing.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the stream and the graph are made here and destroyed here, and a capture is always ended.
        unsafe {
            let graph = check(sys::cuStreamBeginCapture_v2(
                stream.0,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            ))
            .and_then(|()| {
                let outcome = commands.iter().try_for_each(|command| self.put(command, stream));
                let graph = made(|graph| sys::cuStreamEndCapture(stream.0, graph));
                graph.map(|graph| (graph, outcome))
            });
            sys::cuStreamDestroy_v2(stream.0);
            let (Handle(graph), outcome) = graph?;
            let ready = outcome
                .and_then(|()| made(|ready| sys::cuGraphInstantiateWithFlags(ready, graph, 0)));
            sys::cuGraphDestroy(graph);
            ready
        }
    }
}

impl Module for Kernels {
    unsafe fn issue(&self, command: &Command) -> Result<()> {
        let _entered = enter(self.driver.context)?;
        // SAFETY: by this function's contract.
        self.driver.in_turn(|| unsafe { self.put(command, self.driver.stream) })
    }

    unsafe fn replay(&self, commands: &[Command], times: i64, watch: Watch) -> Result<()> {
        let _entered = enter(self.driver.context)?;
        // SAFETY: by this function's contract. A graph that is destroyed in flight is freed when it ends.
        unsafe {
            // Another library can spoil a capture by synchronising the context.
            let Ok(Handle(graph)) = self.capture(commands) else {
                return self.issue_repeatedly(commands, times, watch);
            };
            let outcome = (0..times).try_for_each(|_| {
                check(self.driver.in_turn(|| sys::cuGraphLaunch(graph, self.driver.stream.0)))
                    .and_then(|()| watch())
            });
            sys::cuGraphExecDestroy(graph);
            outcome
        }
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        // Either fails once the driver has shut down, and then there is nothing to free.
        if let (Ok(_entered), Ok(())) = (enter(self.driver.context), self.driver.finish()) {
            // SAFETY: none of their kernels is running.
            self.modules.iter().for_each(|module| _ = unsafe { sys::cuModuleUnload(module.0) });
        }
    }
}
