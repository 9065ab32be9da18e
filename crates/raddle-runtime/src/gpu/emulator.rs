//! A device that is only the kernel crate's emulator.

use super::{Command, Driver, Module, nvrtc};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::c::gpu::Language;
use raddle_kernel::gpu::{EmulatedMemory, Geometry, Program, emulate, multiply};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Emulator {
    geometry: Geometry,
    /// Whether it also has NVRTC compile each program for an H100.
    compiles: bool,
    memory: Mutex<EmulatedMemory>,
}

impl Emulator {
    pub fn open(index: u16) -> Result<Emulator, String> {
        let (geometry, compiles) = match index {
            0 => (Geometry::CUDA, false),
            1 => (Geometry::MINIATURE, false),
            2 => (*nvrtc::VERSION).map(|_| (Geometry::CUDA, true))?,
            _ => return Err("there are three emulators".into()),
        };
        Ok(Emulator { geometry, compiles, memory: Mutex::default() })
    }

    fn memory(&self) -> MutexGuard<'_, EmulatedMemory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn internal(problem: String) -> Error {
    Error::new(ErrorKind::Internal, "emulate", problem)
}

impl Driver for Emulator {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn language(&self) -> Option<Language> {
        (self.geometry == Geometry::CUDA).then_some(Language::Cuda)
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        Ok(self.memory().allocate(bytes))
    }

    unsafe fn free(&self, address: u64) {
        self.memory().free(address);
    }

    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory().upload(address, bytes).map_err(internal)
    }

    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.memory()
            .download(address, bytes.len())
            .map(|x| bytes.copy_from_slice(x))
            .map_err(internal)
    }

    unsafe fn copy(&self, target: u64, source: u64, bytes: usize) -> Result<()> {
        let mut memory = self.memory();
        let bytes = memory.download(source, bytes).map_err(internal)?.to_vec();
        memory.upload(target, &bytes).map_err(internal)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn load(&'static self, program: &Arc<Program>, threads: usize) -> Result<Box<dyn Module>> {
        program.verify(&self.geometry)?;
        self.compiles.then(|| nvrtc::compile(program, 90, threads)).transpose()?;
        Ok(Box::new(Kernels(self, program.clone())))
    }
}

struct Kernels(&'static Emulator, Arc<Program>);

impl Module for Kernels {
    unsafe fn issue(&self, command: &Command) -> Result<()> {
        let Kernels(emulator, program) = self;
        match command {
            Command::Launch { kernel, blocks, arguments } => emulate(
                (program, &emulator.geometry),
                (*kernel, *blocks),
                arguments,
                &mut emulator.memory(),
            ),
            Command::Multiply(product, addresses) => {
                multiply(product, *addresses, &mut emulator.memory())
            }
        }
    }
}
