//! Goes through the steps of one call.
//!
//! The trips of a long loop are first *recorded* rather than issued. If a few of them need nothing from the device
//! and leave the buffers where they were, the recording is replayed for the rest. Otherwise it is issued once, as
//! soon as the host has to wait.

mod external;

use super::{Command, Gpu, GpuMemory, Module};
use crate::Buffer;
use crate::executable::explain;
use crate::services::Services;
use crate::timeline::{LATEST, Timeline};
use raddle_base::{DType, Result, Scalar, Size};
use raddle_kernel::gpu::{Argument, Loop, Program, Step, record};
use raddle_kernel::{Failure, Service};
use std::time::{Duration, Instant};

/// A recording has enough trips for this many commands, and is given up beyond the second number.
const RECORDED: std::ops::Range<usize> = 48..4096;
/// With fewer replays, building a graph costs more than it saves.
const FEWEST_REPLAYS: i64 = 4;
/// How often a long loop looks whether a check has failed.
const WATCHING_PERIOD: Duration = Duration::from_millis(50);

struct Recording {
    /// The buffer of the loop's index.
    index: usize,
    commands: Vec<Command>,
    /// The commands and the arguments that are the index's [`Argument::Stride`].
    strides: Vec<[usize; 2]>,
}

pub(super) struct Call<'a> {
    gpu: &'static Gpu,
    program: &'a Program,
    module: &'a dyn Module,
    /// For each buffer: where it is, its memory if that is reserved, and its value if the host has it.
    addresses: Vec<u64>,
    reserved: Vec<Option<GpuMemory>>,
    known: Vec<Option<i64>>,
    arena: u64,
    scratch: u64,
    record: u64,
    launches: u64,
    /// How many launches there had been when no check had failed.
    checked: u64,
    watched: Option<Instant>,
    recording: Option<Recording>,
    services: Services<'a>,
    timeline: Option<Box<Timeline>>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `module` must be from `program`, and the addresses those of all that it needs, for the length of the call.
    pub unsafe fn new(
        (gpu, program, module): (&'static Gpu, &'a Program, &'a dyn Module),
        addresses: Vec<u64>,
        [arena, scratch, record]: [u64; 3],
    ) -> Call<'a> {
        Call {
            gpu,
            program,
            module,
            reserved: addresses.iter().map(|_| None).collect(),
            known: vec![None; addresses.len()],
            addresses,
            arena,
            scratch,
            record,
            launches: 0,
            checked: 0,
            watched: None,
            recording: None,
            services: Services::new(&[]),
            timeline: None,
        }
    }

    /// Gives the results whose sizes were not known.
    pub fn run(mut self) -> Result<Vec<Buffer>> {
        let program = self.program;
        self.gpu.driver()?;
        self.steps(&program.steps)?;
        self.check()?;
        LATEST.set(self.timeline.take());
        let mut lengths = Vec::new();
        for (_, bytes) in &program.deliveries {
            lengths.push(self.size(bytes)? as usize);
        }
        let deliver = |(&(buffer, _), bytes): (&(usize, Size), usize)| {
            let memory =
                match self.reserved[buffer].take_if(|memory| memory.capacity() / 2 <= bytes) {
                    Some(memory) => memory,
                    // SAFETY: the program has written that much there.
                    None => unsafe { self.gpu.copy_from(self.addresses[buffer], bytes) }?,
                };
            Ok(Buffer::in_gpu(memory, bytes))
        };
        program.deliveries.iter().zip(lengths).map(deliver).collect()
    }

    fn fail<T>(&self, check: i64, value: i64) -> Result<T> {
        Err(explain(&self.program.code, Failure { check, values: [value, 0] }))
    }

    fn issue(&mut self, command: Command) -> Result<()> {
        let Some(recording) = &mut self.recording else {
            // SAFETY: by the contract of `new`.
            return unsafe { self.module.issue(&command) };
        };
        recording.commands.push(command);
        if recording.commands.len() < RECORDED.end { Ok(()) } else { self.stop_recording() }
    }

    fn stop_recording(&mut self) -> Result<()> {
        self.recording
            .take()
            .into_iter()
            .flat_map(|x| x.commands)
            .try_for_each(|command| self.issue(command))
    }

    fn download(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.stop_recording()?;
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: each caller reads within a buffer of the program.
        unsafe { self.gpu.driver.download(address, bytes) }
    }

    /// Fails if a check has. Until that is known, nothing on the device can be trusted.
    fn check(&mut self) -> Result<()> {
        self.stop_recording()?;
        if self.program.code.checks.is_empty()
            || std::mem::replace(&mut self.checked, self.launches) == self.launches
        {
            return Ok(());
        }
        let mut words = record::FRESH.map(u64::to_le_bytes);
        self.download(self.record, words.as_flattened_mut())?;
        record::failure(&words.map(u64::from_le_bytes))
            .map_or(Ok(()), |x| Err(explain(&self.program.code, x)))
    }

    /// Fails if a long loop need not go on.
    fn watch(&mut self) -> Result<()> {
        if self.recording.is_some()
            || self.watched.get_or_insert_with(Instant::now).elapsed() < WATCHING_PERIOD
        {
            return Ok(());
        }
        self.watched = None;
        if self.services.poll() { self.fail(Service::Poll as i64, 0) } else { self.check() }
    }

    fn scalar(&mut self, buffer: usize, dtype: DType) -> Result<i64> {
        if self.recording.as_ref().is_some_and(|recording| recording.index == buffer) {
            self.stop_recording()?;
        }
        if let Some(value) = self.known[buffer] {
            return Ok(value);
        }
        let bytes = &mut [0; 8][..dtype.bytes()];
        self.check()?;
        self.download(self.addresses[buffer], bytes)?;
        Ok(*self.known[buffer].insert(Scalar::read(dtype, bytes).to_integer() as i64))
    }

    fn size(&mut self, size: &Size) -> Result<i64> {
        size.terms().iter().try_fold(0i64, |sum, term| {
            let product = term.atoms.iter().try_fold(term.coefficient, |product, atom| {
                self.scalar(self.program.atoms[atom], DType::I64)
                    .map(|value| product.wrapping_mul(value))
            });
            product.map(|product| sum.wrapping_add(product))
        })
    }

    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| match step {
            Step::Launch { kernel, blocks, arguments, writes } => {
                let arguments =
                    arguments.iter().enumerate().map(|(at, &x)| self.argument(at, x)).collect();
                self.launches += 1;
                // The index of a loop inside the kernel is among these, and the host never has that.
                writes.iter().for_each(|&buffer| self.known[buffer] = None);
                self.issue(Command::Launch { kernel: *kernel, blocks: *blocks, arguments })
            }
            Step::Multiply(product, buffers) => {
                self.issue(Command::Multiply(**product, buffers.map(|x| self.addresses[x])))
            }
            Step::Repeat(repeat) => self.repeat(repeat),
            Step::Choose(selector, dtype, arms) => {
                let picked = self.scalar(*selector, *dtype)? as usize;
                self.steps(&arms[picked.min(arms.len() - 1)])
            }
            &Step::Swap([first, second]) => {
                self.addresses.swap(first, second);
                self.reserved.swap(first, second);
                self.known.swap(first, second);
                Ok(())
            }
            Step::Reserve(buffer, factors) => self.reserve(*buffer, factors),
            Step::External { routine, batch, items } => self.external(*routine, batch, items),
            &Step::Time(kernel) => {
                self.stop_recording()?;
                self.gpu.finish()?;
                Timeline::mark(kernel)
                    .into_iter()
                    .for_each(|span| self.timeline.get_or_insert_default().add(span, 1, true));
                Ok(())
            }
        })
    }

    fn argument(&mut self, position: usize, argument: Argument) -> u64 {
        match argument {
            Argument::Buffer(buffer) => self.addresses[buffer],
            Argument::Arena => self.arena,
            Argument::Scratch => self.scratch,
            Argument::Record => self.record,
            Argument::Number(number) => number as u64,
            Argument::Index(buffer) => self.known[buffer].expect("its loop is running") as u64,
            Argument::Stride(buffer) => {
                let recording =
                    self.recording.as_mut().filter(|recording| recording.index == buffer);
                recording.into_iter().for_each(|x| x.strides.push([x.commands.len(), position]));
                0
            }
            Argument::Serial => self.launches,
        }
    }

    fn reserve(&mut self, buffer: usize, factors: &[Size]) -> Result<()> {
        let bytes = factors
            .iter()
            .try_fold(1i64, |bytes, x| self.size(x).map(|x| bytes.saturating_mul(x)))?
            .max(0) as usize;
        let held = self.reserved[buffer].as_ref().map_or(0, GpuMemory::capacity);
        if bytes > held {
            self.check()?;
            self.reserved[buffer] = None;
            // Doubling keeps a buffer that grows on every trip from being allocated on every trip.
            let memory =
                self.gpu.allocate(bytes.max(2 * held)).or_else(|_| self.gpu.allocate(bytes))?;
            (self.addresses[buffer], self.reserved[buffer]) = (memory.address(), Some(memory));
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        let (trips, mut done) = (self.size(&repeat.trips)?, 0);
        while done < trips && repeat.goes_on.map_or(Ok(1), |x| self.scalar(x, DType::Bool))? != 0 {
            // The first trip has reserved what the loop needs, and read what does not change.
            if done == 1
                && trips > 2 * FEWEST_REPLAYS
                && repeat.goes_on.is_none()
                && self.recording.is_none()
            {
                done = self.replay(repeat, trips)?;
            } else {
                self.trip(repeat, [done, trips])?;
                done += 1;
            }
            self.watch()?;
        }
        Ok(())
    }

    fn trip(&mut self, repeat: &Loop, [number, trips]: [i64; 2]) -> Result<()> {
        self.known[repeat.index] = Some(if repeat.reverse { trips - 1 - number } else { number });
        self.steps(&repeat.body)
    }

    /// Does as many trips from the second on as it can, and gives how many have then been done.
    fn replay(&mut self, repeat: &Loop, trips: i64) -> Result<i64> {
        let (before, mut recorded) = (self.addresses.clone(), 0);
        self.recording =
            Some(Recording { index: repeat.index, commands: Vec::new(), strides: Vec::new() });
        // Only in a second trip does it show whether the host needs something that the first has changed.
        let is_whole = |this: &mut Self, recorded: i64| {
            let is_ready = recorded >= 2 && this.addresses == before;
            this.recording
                .take_if(|recording| is_ready && recording.commands.len() >= RECORDED.start)
        };
        let Recording { mut commands, strides, .. } = loop {
            if let Some(recording) = is_whole(self, recorded) {
                break recording;
            } else if self.recording.is_none()
                || (recorded + 1) * FEWEST_REPLAYS >= trips
                || recorded > 4 * RECORDED.start as i64
            {
                return self.stop_recording().map(|()| 1 + recorded);
            }
            recorded += 1;
            self.trip(repeat, [recorded, trips])?;
        };
        for [command, position] in strides {
            if let Command::Launch { arguments, .. } = &mut commands[command] {
                arguments[position] = if repeat.reverse { -recorded } else { recorded } as u64;
            }
        }
        let (kernel, record) =
            (self.program.counter.expect("a program with a loop has one"), self.record);
        let count = |goes_on: u64| Command::Launch {
            kernel,
            blocks: 1,
            arguments: [record, goes_on][..].into(),
        };
        commands.push(count(1));
        let (module, times) = (self.module, (trips - 1) / recorded);
        let watch = &mut || {
            self.launches += 1;
            self.watch()
        };
        // SAFETY: by the contract of `new`. Each replay stands for trips that differ only in their index.
        unsafe { module.replay(&commands, times, watch) }?;
        self.issue(count(0)).map(|()| 1 + times * recorded)
    }
}
