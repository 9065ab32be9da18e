//! One call of a program on a GPU: its inputs checked and its memory found, and its results handed over.

use super::call::Call;
use super::{Gpu, GpuMemory, Module};
use crate::executable::{hand_over, misfit};
use crate::{Buffer, Buffers, Input};
use raddle_base::Result;
use raddle_codegen::c::gpu::print;
use raddle_kernel::gpu::{Home, Program, record};
use raddle_kernel::{ALIGNMENT, Destination};
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// A program that is ready to be called, from any number of threads at once.
pub struct GpuExecutable {
    gpu: &'static Gpu,
    program: Arc<Program>,
    module: ManuallyDrop<Box<dyn Module>>,
}

impl Drop for GpuExecutable {
    fn drop(&mut self) {
        // A forked child must not call the driver.
        if self.gpu.driver().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.module) }
        }
    }
}

impl GpuExecutable {
    /// Compiles the kernels of `program`, on up to `threads` threads.
    ///
    /// # Safety
    /// `program` must be made for the geometry of `gpu`, and the emulator must accept it on every input. The
    /// calls must give each input of run-time length the length that the other inputs say.
    pub unsafe fn new(
        gpu: &'static Gpu,
        program: Program,
        threads: usize,
    ) -> Result<GpuExecutable> {
        let program = Arc::new(program);
        Ok(GpuExecutable {
            gpu,
            module: ManuallyDrop::new(gpu.driver()?.load(&program, threads)?),
            program,
        })
    }

    /// The source text of the kernels, or nothing if they are not compiled.
    pub fn text(&self) -> String {
        let all = 0..self.program.kernels.len();
        self.gpu
            .driver
            .language()
            .map(|language| print(&self.program, all, language))
            .unwrap_or_default()
    }

    /// Queues the program. It waits for the device only if it has checks, or needs a value from there.
    pub fn call(&self, inputs: &mut [Input]) -> Result<Buffers> {
        let (gpu, program, code) = (self.gpu, &*self.program, &self.program.code);
        (inputs.len() == code.inputs.len()).then_some(()).ok_or_else(misfit)?;
        // The record and the host's scalars go over together. An address counts from there until they have.
        let mut header = record::FRESH.map(u64::to_le_bytes).as_flattened().to_vec();
        let mut arguments = Vec::with_capacity(inputs.len() + code.results.len());
        for (position, (input, wanted)) in inputs.iter_mut().zip(&code.inputs).enumerate() {
            let own = match &mut *input {
                Input::Scalar(bytes)
                    if !wanted.written && !code.results.contains(&Destination::Input(position)) =>
                {
                    arguments.push(header.len() as u64);
                    header.extend([*bytes, [0; 8]].as_flattened());
                    continue;
                }
                Input::Scalar(bytes) => {
                    Some(Buffer::copy_onto(gpu.device, &bytes[..wanted.bytes.min(8)])?)
                }
                Input::Buffer(buffer) => {
                    let is_usable = buffer.device() == gpu.device
                        && (!wanted.written || Arc::get_mut(buffer).is_some());
                    (!is_usable).then(|| buffer.copy_to(gpu.device)).transpose()?
                }
            };
            own.into_iter().for_each(|own| *input = Input::Buffer(Arc::new(own)));
            let Input::Buffer(buffer) = input else { return Err(misfit()) };
            let memory =
                buffer.on_gpu().filter(|_| buffer.length() == wanted.bytes || wanted.bytes == 0);
            arguments.push(memory.ok_or_else(misfit)?.address());
        }
        let has_record = !code.checks.is_empty() || program.counter.is_some();
        let header = (has_record || header.len() > size_of_val(&record::FRESH))
            .then(|| gpu.copy_of(&header))
            .transpose()?;
        let start = header.as_ref().map_or(0, GpuMemory::address);
        arguments
            .iter_mut()
            .zip(&*inputs)
            .filter(|x| matches!(x.1, Input::Scalar(_)))
            .for_each(|x| *x.0 += start);

        let mut fresh = Vec::new();
        for result in &code.results {
            if let Destination::Fresh(bytes) = *result {
                let memory = gpu.allocate(bytes)?;
                arguments.push(memory.address());
                fresh.push(Buffer::in_gpu(memory, bytes));
            }
        }
        let arena_bytes =
            code.arena_bytes.checked_next_multiple_of(4 * ALIGNMENT).unwrap_or(usize::MAX);
        let bytes = arena_bytes.saturating_add(code.scratch_bytes);
        let temporary = (bytes > 0).then(|| gpu.allocate(bytes)).transpose()?;
        let arena = temporary.as_ref().map_or(0, GpuMemory::address);
        let scratch = arena + arena_bytes as u64;
        let address = |home: &Home| match *home {
            Home::Nowhere => 0,
            Home::Argument(position) => arguments[position],
            Home::Arena(offset) => arena + offset as u64,
            Home::Scratch(offset) => scratch + offset as u64,
        };
        let addresses = program.homes.iter().map(address).collect();
        // SAFETY: each buffer has the length that the program asks for, those that it writes are held uniquely,
        // and the caller of `new` vouched for the rest.
        let delivered = unsafe {
            Call::new((gpu, program, &**self.module), addresses, [arena, scratch, start])
        }
        .run()?;
        hand_over(code, inputs, fresh.into_iter(), delivered)
    }
}
