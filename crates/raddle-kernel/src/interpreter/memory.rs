//! The interpreter's address space, which remembers when each byte was last touched.
//!
//! A clock ticks whenever a function is entered or left. Tasks run one after another, so the
//! earlier tasks of a parallel call cover one span of time, and an access made in that span would
//! have raced with the present one.

use super::Region;
use crate::program::{Context, Destination, Failure, Program, Service};
use raddle_base::Result;
use std::mem::offset_of;
use std::ops::Range;

type Time = u64;

/// When the inputs were written. Time 0 means never.
const BEGINNING: Time = 1;

/// An address holds a segment's number above this many bits.
const OFFSET_BITS: u32 = 44;

/// A segment starts halfway through its addresses, so that an underrun still names it.
const ORIGIN: u64 = 1 << (OFFSET_BITS - 1);

/// Each byte has a history many times its size, so a larger buffer is refused.
const MOST_RESERVED: u64 = 1 << 28;

/// The part of the [`Context`] that generated code may write.
const FAILURE: Range<usize> =
    offset_of!(Context, failure)..offset_of!(Context, failure) + size_of::<Failure>();

#[derive(Clone, Copy, Default)]
struct History {
    written: Time,
    /// A read by an earlier task of a running parallel call if there is one, or else the last.
    read: Time,
    /// When the outermost running function that loaded the byte as invariant was entered.
    frozen: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input(usize),
    Result(usize),
    Arena,
    Reserved,
    /// Of the code that runs inside this many parallel calls, as is `Context`.
    Scratch(usize),
    Context(usize),
    Table(&'static [u64]),
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Role::Input(position) => write!(formatter, "input {position}"),
            Role::Result(position) => write!(formatter, "result {position}"),
            Role::Reserved => formatter.write_str("a reserved buffer"),
            Role::Arena => formatter.write_str("the arena"),
            Role::Scratch(_) => formatter.write_str("the scratch"),
            Role::Context(_) => formatter.write_str("the context"),
            Role::Table(_) => formatter.write_str("a table"),
        }
    }
}

enum Bytes<'a> {
    Shared(&'a [u8]),
    Exclusive(&'a mut [u8]),
    Owned(Vec<u8>),
}

impl Bytes<'_> {
    fn get(&self) -> &[u8] {
        match self {
            Bytes::Shared(bytes) => bytes,
            Bytes::Exclusive(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
        }
    }

    fn get_mut(&mut self) -> &mut [u8] {
        match self {
            Bytes::Shared(_) => &mut [],
            Bytes::Exclusive(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
        }
    }
}

struct Segment<'a> {
    role: Role,
    bytes: Bytes<'a>,
    /// One for each byte, or none if the segment is read-only.
    history: Vec<History>,
    /// Whatever happened before this time is forgotten.
    since: Time,
}

impl<'a> Segment<'a> {
    fn new(role: Role, bytes: Bytes<'a>) -> Segment<'a> {
        let read_only = matches!((role, &bytes), (Role::Table(_), _) | (_, Bytes::Shared(_)));
        let written = if matches!(role, Role::Input(_)) { BEGINNING } else { 0 };
        let length = if read_only { 0 } else { bytes.get().len() };
        let history = vec![History { written, ..History::default() }; length];
        Segment { role, bytes, history, since: BEGINNING }
    }

    fn fault(&self, range: &Range<usize>, problem: &str) -> String {
        format!("{problem}, in bytes {range:?} of {}", self.role)
    }
}

/// The segments that belong to one thread.
#[derive(Clone, Copy)]
struct Thread {
    scratch: usize,
    context: usize,
}

/// All the memory that a program can reach.
pub(super) struct AddressSpace<'a> {
    segments: Vec<Segment<'a>>,
    /// How many segments are arguments of the entry.
    arguments: usize,
    scratch_bytes: usize,
    now: Time,
    /// When each running function was entered, outermost first.
    entered: Vec<Time>,
    /// For each running parallel call, when its earlier tasks ran.
    concurrent: Vec<Range<Time>>,
    /// Indexed by the number of running parallel calls.
    threads: Vec<Thread>,
    pub delivered: Vec<Vec<u8>>,
    pub causes: crate::Causes,
}

fn address_of(segment: usize) -> u64 {
    ((segment as u64 + 1) << OFFSET_BITS) + ORIGIN
}

impl<'a> AddressSpace<'a> {
    pub fn new(program: &Program, buffers: &'a mut [Region<'_>]) -> Result<Self, String> {
        let inputs = program.inputs.iter().enumerate();
        let inputs = inputs.map(|(at, input)| (Role::Input(at), input.bytes, input.written));
        let results = program.results.iter().enumerate().filter_map(|(at, result)| match result {
            Destination::Fresh(bytes) => Some((Role::Result(at), *bytes, true)),
            Destination::Delivered | Destination::Input(_) | Destination::Result(_) => None,
        });
        let wanted: Vec<_> = inputs.chain(results).collect();
        if wanted.len() != buffers.len() {
            return Err(format!(
                "the program takes {} buffers, not {}",
                wanted.len(),
                buffers.len()
            ));
        }
        let mut segments = Vec::new();
        for ((role, length, written), buffer) in wanted.into_iter().zip(buffers) {
            let bytes = match (buffer, written) {
                (Region::Writable(bytes), true) => bytes.get_mut(..length).map(Bytes::Exclusive),
                (Region::Writable(bytes), false) => bytes.get(..length).map(Bytes::Shared),
                (Region::ReadOnly(_), true) => return Err(format!("{role} is read-only")),
                (Region::ReadOnly(bytes), false) if length == 0 => Some(Bytes::Shared(bytes)),
                (Region::ReadOnly(bytes), false) => bytes.get(..length).map(Bytes::Shared),
            };
            let bytes = bytes.ok_or_else(|| format!("{role} is shorter than {length} bytes"))?;
            segments.push(Segment::new(role, bytes));
        }
        segments.push(Segment::new(Role::Arena, Bytes::Owned(vec![0; program.arena_bytes])));
        let mut space = AddressSpace {
            arguments: segments.len(),
            segments,
            scratch_bytes: program.scratch_bytes,
            now: BEGINNING,
            entered: Vec::new(),
            concurrent: Vec::new(),
            threads: Vec::new(),
            delivered: Vec::new(),
            causes: crate::Causes::default(),
        };
        space.start_task(0);
        Ok(space)
    }

    pub fn entry_arguments(&self) -> Vec<u64> {
        (0..self.arguments).map(address_of).collect()
    }

    fn thread(&self) -> Thread {
        self.threads[self.concurrent.len()]
    }

    /// The address of the running task's context.
    pub fn context(&self) -> u64 {
        address_of(self.thread().context)
    }

    /// The address of a table.
    pub fn table(&mut self, words: &'static [u64]) -> u64 {
        let known = self.segments.iter().position(|segment| segment.role == Role::Table(words));
        address_of(known.unwrap_or_else(|| {
            self.add(Role::Table(words), words.iter().flat_map(|word| word.to_le_bytes()).collect())
        }))
    }

    fn add(&mut self, role: Role, bytes: Vec<u8>) -> usize {
        self.segments.push(Segment::new(role, Bytes::Owned(bytes)));
        self.segments.len() - 1
    }

    pub fn enter(&mut self) {
        self.now += 1;
        self.entered.push(self.now);
    }

    pub fn leave(&mut self) {
        self.now += 1;
        self.entered.pop();
    }

    /// Gives the innermost thread unwritten scratch and a context without a failure.
    fn start_task(&mut self, task: i64) {
        let depth = self.concurrent.len();
        if depth == self.threads.len() {
            let scratch = self.add(Role::Scratch(depth), vec![0; self.scratch_bytes]);
            let context = self.add(Role::Context(depth), vec![0; FAILURE.end]);
            self.threads.push(Thread { scratch, context });
        }
        let Thread { scratch, context } = self.thread();
        self.segments[scratch].since = self.now;
        self.segments[context].since = self.now;
        self.set_context(offset_of!(Context, task), &[task]);
        self.set_context(offset_of!(Context, scratch), &[address_of(scratch) as i64]);
        self.set_context(offset_of!(Context, scratch_bytes), &[self.scratch_bytes as i64]);
        self.set_failure(Failure::default());
    }

    fn set_context(&mut self, offset: usize, words: &[i64]) {
        let context = self.thread().context;
        let segment = &mut self.segments[context];
        for (at, byte) in (offset..).zip(words.iter().flat_map(|word| word.to_le_bytes())) {
            segment.bytes.get_mut()[at] = byte;
            segment.history[at] = History { written: self.now, ..History::default() };
        }
    }

    pub fn set_failure(&mut self, Failure { check, values: [first, second] }: Failure) {
        self.set_context(FAILURE.start, &[check, first, second]);
    }

    /// What the running task's context records.
    pub fn failure(&self) -> Failure {
        let (words, _) = self.segments[self.thread().context].bytes.get()[FAILURE].as_chunks();
        let [check, values @ ..] = [0, 1, 2].map(|at| i64::from_le_bytes(words[at]));
        Failure { check, values }
    }

    pub fn serve(&mut self, service: Service, arguments: &[u64]) -> Result<(), String> {
        match (service, arguments) {
            (Service::Poll, []) | (Service::Time, [_, _, _]) => {}
            (Service::Reserve, &[slot, _, ref factors @ ..]) => {
                let bytes = factors.iter().fold(1u64, |product, &x| product.saturating_mul(x));
                let (words, _) = self.read(slot, 16, false)?.as_chunks();
                let [old, held] = [words[0], words[1]].map(u64::from_le_bytes);
                if bytes > MOST_RESERVED {
                    self.set_failure(Failure { check: service as i64, values: [bytes as i64, 0] });
                } else if bytes > held {
                    self.serve(Service::Release, &[old])?;
                    let address = address_of(self.add(Role::Reserved, vec![0; bytes as usize]));
                    self.write(slot, 16, 8)?
                        .copy_from_slice([address, bytes].map(u64::to_le_bytes).as_flattened());
                }
            }
            (Service::Release, &[address]) => {
                if let Ok((old, _)) = self.resolve(address, 0) {
                    self.segments[old] = Segment::new(Role::Reserved, Bytes::Owned(Vec::new()));
                }
            }
            (Service::Deliver, [_, 0]) => self.delivered.push(Vec::new()),
            (Service::Deliver, &[address, bytes]) => {
                let result = self.read(address, bytes as usize, false)?.to_vec();
                self.delivered.push(result);
            }
            _ => return Err(format!("{service:?} does not take {arguments:?}")),
        }
        Ok(())
    }

    /// Does what [`Context::parallel`] does.
    pub fn parallel(
        &mut self,
        count: i64,
        mut run: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (start, mut lowest) = (self.now + 1, None);
        for task in (0..count).rev() {
            self.now += 1;
            self.concurrent.push(start..self.now);
            self.start_task(task);
            run(self)?;
            lowest = Some(self.failure()).filter(|failure| failure.check != 0).or(lowest);
            self.concurrent.pop();
        }
        // The calling thread takes tasks too, and they may use its scratch.
        self.now += 1;
        let scratch = self.thread().scratch;
        self.segments[scratch].since = self.now;
        if let Some(failure) = lowest {
            self.set_failure(failure);
        }
        Ok(())
    }

    /// The segment that holds `length` bytes at `address`, and where they lie in it.
    fn resolve(&self, address: u64, length: usize) -> Result<(usize, Range<usize>), String> {
        let number = ((address >> OFFSET_BITS) as usize).wrapping_sub(1);
        let Some(Segment { role, bytes, .. }) = self.segments.get(number) else {
            return Err(format!("address {address:#x} is outside every buffer"));
        };
        let (start, size) = (address.wrapping_sub(address_of(number)) as i64, bytes.get().len());
        let end = start + length as i64;
        if start < 0 || end > size as i64 {
            return Err(format!("bytes {start}..{end} are outside the {size} bytes of {role}"));
        }
        match *role {
            Role::Scratch(depth) | Role::Context(depth) if depth != self.concurrent.len() => {
                Err(format!("it touches {role} of another thread"))
            }
            _ => Ok((number, start as usize..end as usize)),
        }
    }

    /// The bytes at `address`, whoever wrote them or is writing them.
    pub fn peek(&self, address: u64, length: usize) -> Result<&[u8], String> {
        let (number, range) = self.resolve(address, length)?;
        Ok(&self.segments[number].bytes.get()[range])
    }

    pub fn read(&mut self, address: u64, length: usize, invariant: bool) -> Result<&[u8], String> {
        let (number, range) = self.resolve(address, length)?;
        let segment = &mut self.segments[number];
        let entered = self.entered[self.entered.len() - 1];
        let races = |time| self.concurrent.iter().any(|span| span.contains(&time));
        for history in segment.history.get_mut(range.clone()).unwrap_or_default() {
            if history.written < segment.since {
                return Err(segment.fault(&range, "it reads what nothing wrote"));
            } else if races(history.written) {
                return Err(segment.fault(&range, "data race: it reads what another task writes"));
            } else if invariant && history.written >= entered {
                return Err(segment.fault(&range, "it is invariant but the function wrote there"));
            }
            if !races(history.read) {
                history.read = self.now;
            }
            if invariant && !self.entered.contains(&history.frozen) {
                history.frozen = entered;
            }
        }
        Ok(&segment.bytes.get()[range])
    }

    /// The bytes at `address`, which the caller must overwrite.
    pub fn write(
        &mut self,
        address: u64,
        length: usize,
        alignment: usize,
    ) -> Result<&mut [u8], String> {
        let (number, range) = self.resolve(address, length)?;
        let segment = &mut self.segments[number];
        let is_context = matches!(segment.role, Role::Context(_));
        if segment.history.is_empty() || (is_context && range.start < FAILURE.start) {
            return Err(segment.fault(&range, "it writes what is read-only"));
        } else if !range.start.is_multiple_of(alignment) {
            return Err(segment.fault(&range, "it streams to a misaligned address"));
        }
        let races =
            |time| time >= segment.since && self.concurrent.iter().any(|span| span.contains(&time));
        for history in &mut segment.history[range.clone()] {
            if races(history.written) || races(history.read) {
                return Err(segment.fault(&range, "data race: it writes what another task touches"));
            } else if self.entered.contains(&history.frozen) {
                return Err(segment.fault(&range, "it writes what was loaded as invariant"));
            }
            history.written = self.now;
        }
        Ok(&mut segment.bytes.get_mut()[range])
    }

    pub fn check_results_are_written(&self) -> Result<(), String> {
        for Segment { role, history, .. } in &self.segments {
            if let Role::Result(_) = role
                && let Some(at) = history.iter().position(|history| history.written == 0)
            {
                return Err(format!("nothing wrote byte {at} of {role}"));
            }
        }
        Ok(())
    }
}
