//! One call of a program: its inputs checked, its memory found, and its failure turned into an error.

use crate::memory::Allocation;
use crate::services::Services;
use crate::{Buffer, Code, pool};
use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::{Destination, Failure, Program, Region, Service};
use smallvec::SmallVec;
use std::sync::{Arc, PoisonError};

/// One input of a call.
#[derive(Clone)]
pub enum Input {
    /// The program writes only a buffer that nothing else refers to, and copies any other first.
    Buffer(Arc<Buffer>),
    /// One little-endian element, in the first bytes.
    Scalar([u8; 8]),
}

impl Input {
    /// The elements, of which a scalar has `length` bytes.
    #[inline]
    pub fn bytes(&self, length: usize) -> &[u8] {
        match self {
            Input::Buffer(buffer) => buffer.bytes(),
            Input::Scalar(bytes) => &bytes[..length.min(8)],
        }
    }

    #[inline]
    fn bytes_mut(&mut self, length: usize) -> Option<&mut [u8]> {
        match self {
            Input::Buffer(buffer) => Arc::get_mut(buffer)?.bytes_mut(),
            Input::Scalar(bytes) => Some(&mut bytes[..length.min(8)]),
        }
    }
}

/// The results of a call.
pub type Buffers = SmallVec<Arc<Buffer>, 4>;

/// A program that is ready to be called, from any number of threads at once.
pub struct Executable {
    program: Program,
    /// Without it, the program is interpreted.
    code: Option<Code>,
}

impl Executable {
    /// Pairs a program with its code, or with none to have it interpreted.
    ///
    /// # Safety
    /// `code` must have been made from `program`, and the interpreter must accept `program` on every
    /// input: that is, it stays inside its buffers, writes its results and has no data race. The
    /// calls must give each input of run-time length the length that the other inputs say.
    pub unsafe fn new(mut program: Program, code: Option<Code>) -> Executable {
        if code.is_some() {
            program.functions = Vec::new();
        }
        Executable { program, code }
    }

    /// Runs the program on up to `threads` threads.
    #[inline]
    pub fn call(&self, inputs: &mut [Input], threads: usize) -> Result<Buffers> {
        let program = &self.program;
        if inputs.len() != program.inputs.len() {
            return Err(misfit());
        }
        let mut fresh = SmallVec::<Buffer, 2>::new();
        let mut regions = SmallVec::<Region, 12>::new();
        for (input, wanted) in inputs.iter_mut().zip(&program.inputs) {
            if wanted.written && input.bytes_mut(wanted.bytes).is_none() {
                *input = Input::Buffer(Arc::new(Buffer::copy_of(input.bytes(wanted.bytes))?));
            }
            let region = match wanted.written {
                true => input
                    .bytes_mut(wanted.bytes)
                    .filter(|x| x.len() == wanted.bytes)
                    .map(Region::Writable),
                false => Some(input.bytes(wanted.bytes))
                    .filter(|x| x.len() == wanted.bytes || wanted.bytes == 0)
                    .map(Region::ReadOnly),
            };
            regions.push(region.ok_or_else(misfit)?);
        }
        for result in &program.results {
            match *result {
                Destination::Fresh(bytes) if self.code.is_none() => {
                    fresh.push(Buffer::zeroed(bytes)?);
                }
                // SAFETY: the program writes all of it, and if a check stops it first, it is dropped unread.
                Destination::Fresh(bytes) => fresh.push(unsafe { Buffer::uninitialised(bytes)? }),
                Destination::Delivered | Destination::Input(_) | Destination::Result(_) => {}
            }
        }
        let mut delivered = Vec::new();
        let failure = match &self.code {
            Some(code) => self.enter(code, &mut regions, &fresh, &mut delivered, threads)?,
            None => {
                let mut regions: Vec<Region> = regions.drain(..).collect();
                regions
                    .extend(fresh.iter_mut().filter_map(Buffer::bytes_mut).map(Region::Writable));
                let mut bytes = Vec::new();
                let failure = raddle_kernel::interpret(program, &mut regions, &mut bytes)?;
                delivered = bytes.iter().map(|x| Buffer::copy_of(x)).collect::<Result<_>>()?;
                failure
            }
        };
        drop(regions);
        if failure.check != 0 {
            return Err(explain(program, failure));
        }
        hand_over(program, inputs, fresh.drain(..), delivered)
    }

    #[inline]
    fn enter(
        &self,
        code: &Code,
        inputs: &mut [Region],
        fresh: &[Buffer],
        delivered: &mut Vec<Buffer>,
        threads: usize,
    ) -> Result<Failure> {
        let Program { arena_bytes, scratch_bytes, .. } = self.program;
        let bytes = scratch_bytes.saturating_add(arena_bytes);
        let temporary = if bytes > 0 { Some(Allocation::new(bytes)?) } else { None };
        let scratch = temporary.as_ref().map_or(std::ptr::null_mut(), Allocation::address);
        let mut arguments = SmallVec::<i64, 16>::new();
        for input in inputs {
            arguments.push(match input {
                Region::ReadOnly(bytes) => bytes.as_ptr() as i64,
                Region::Writable(bytes) => bytes.as_mut_ptr() as i64,
            });
        }
        fresh.iter().for_each(|buffer| arguments.push(buffer.address() as i64));
        arguments.push(scratch.wrapping_add(scratch_bytes) as i64);
        let mut context = pool::context(scratch, scratch_bytes);
        let services = Services::new(&self.program.externals);
        context.services = std::ptr::from_ref(&services).cast();
        pool::THREADS.set(threads);
        // SAFETY: each buffer has the length that the program asks for, those that it writes are
        // borrowed uniquely, and the caller of `new` vouched for the rest.
        unsafe { (code.entry)(arguments.as_ptr(), &mut context) };
        [_, *delivered] = services.buffers.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Ok(timeline @ Some(_)) = services.timeline.into_inner() {
            crate::timeline::LATEST.set(timeline);
        }
        match context.failure {
            Failure { check: 0, .. } => Ok(context.failure),
            failure => services.causes.explain(&self.program, failure).map_or(Ok(failure), Err),
        }
    }
}

#[cold]
pub(crate) fn misfit() -> Error {
    Error::new(ErrorKind::Internal, "call", "the inputs do not fit the program")
}

/// The results of a call that has run, each from where the program says that it is.
#[inline(always)]
pub(crate) fn hand_over(
    program: &Program,
    inputs: &[Input],
    mut fresh: impl Iterator<Item = Buffer>,
    delivered: Vec<Buffer>,
) -> Result<Buffers> {
    let (mut delivered, mut results) = (delivered.into_iter(), Buffers::new());
    for result in &program.results {
        results.push(match *result {
            Destination::Delivered => Arc::new(delivered.next().ok_or_else(misfit)?),
            Destination::Fresh(_) => Arc::new(fresh.next().ok_or_else(misfit)?),
            Destination::Result(earlier) => results[earlier].clone(),
            Destination::Input(position) => match &inputs[position] {
                Input::Buffer(buffer) => buffer.clone(),
                scalar => Arc::new(Buffer::copy_of(scalar.bytes(program.inputs[position].bytes))?),
            },
        });
    }
    Ok(results)
}

#[cold]
pub(crate) fn explain(program: &Program, Failure { check, values }: Failure) -> Error {
    match Service::of(check) {
        None => program.checks[check as usize - 1].error(values),
        Some(Service::Poll) => Error::new(ErrorKind::Interrupted, "call", "it was interrupted"),
        Some(_) => {
            let problem = format!("{} bytes of memory could not be had", values[0]);
            Error::new(ErrorKind::Limit, "call", problem)
        }
    }
}
