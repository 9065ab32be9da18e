//! CUDA's text to machine code, through NVRTC and the cache on disk. It needs no GPU.

use super::{cache_entry, failure};
use cudarc::nvrtc::result::{
    NvrtcError, compile_program, create_program, destroy_program, get_program_log,
};
use cudarc::nvrtc::sys;
use raddle_base::Result;
use raddle_codegen::c::gpu::{Language, print};
use raddle_kernel::gpu::Program;
use std::ffi::{CStr, CString};
use std::sync::{LazyLock, OnceLock};

/// NVRTC's version. `cudarc` panics on a missing library unless it is asked first.
pub(super) static VERSION: LazyLock<Result<[i32; 2], &str>> = LazyLock::new(|| {
    let [mut major, mut minor] = [0; 2];
    // SAFETY: the library is NVIDIA's, and the call only writes the two numbers.
    let is_there = unsafe {
        sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok()
    };
    (is_there && major >= 12)
        .then_some([major, minor])
        .ok_or("NVRTC from CUDA 12 or 13 was not found; install it, and put it on the library path")
});

/// The machine code of each kernel, for GPUs of this compute capability: 90 is an H100's. Each is a unit of its own,
/// so that they compile at once, on up to `threads` threads, and programs share them on disk.
pub fn compile(program: &Program, capability: i32, threads: usize) -> Result<Vec<Vec<u8>>> {
    let binaries: Vec<_> = program.kernels.iter().map(|_| OnceLock::new()).collect();
    crate::pool::for_each(binaries.len(), threads, &|kernel| {
        binaries[kernel]
            .get_or_init(|| build(&print(program, kernel..kernel + 1, Language::Cuda), capability));
    });
    binaries
        .into_iter()
        .map(|x| x.into_inner().unwrap_or_else(|| Err(failure("the printer panicked"))))
        .collect()
}

fn build(source: &str, capability: i32) -> Result<Vec<u8>> {
    let options =
        [format!("--gpu-architecture=sm_{capability}"), "--fmad=false".into(), "-w".into()];
    let (cache, key) =
        cache_entry("cuda", &format!("{:?} {options:?}", VERSION.map_err(failure)?), source);
    if let Some(binary) = cache.as_ref().and_then(|cache| cache.find(&key)) {
        return Ok(binary);
    }
    let source = CString::new(source).map_err(|_| failure("the source holds a zero byte"))?;
    let refusal = |NvrtcError(code), log: &str| {
        failure(format!("NVRTC failed with {code:?} for sm_{capability}\n{log}"))
    };
    let program = create_program(&source, None).map_err(|error| refusal(error, ""))?;
    // SAFETY: `program` is alive until it is destroyed here, and each buffer has the size that NVRTC gave.
    let binary = unsafe {
        let binary = compile_program(program, &options).and_then(|()| {
            let mut bytes = 0;
            sys::nvrtcGetCUBINSize(program, &mut bytes).result()?;
            let mut binary = vec![0u8; bytes];
            sys::nvrtcGetCUBIN(program, binary.as_mut_ptr().cast()).result().map(|()| binary)
        });
        let log = get_program_log(program).unwrap_or_else(|_| vec![0]);
        let _ = destroy_program(program);
        binary.map_err(|error| refusal(error, &CStr::from_ptr(log.as_ptr()).to_string_lossy()))?
    };
    // Without a cache it is only slower.
    let _ = cache.map(|cache| cache.insert(&key, &binary));
    Ok(binary)
}
