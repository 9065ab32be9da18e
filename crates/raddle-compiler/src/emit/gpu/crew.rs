//! The threads that run one nest: how they share its points out, and how they combine what they have found.

use super::launch::Launch;
use super::space::Count;
use super::{below, only_if, scaled};
use crate::emit::accumulate::{merge, neutral};
use crate::nest::Nest;
use raddle_kernel::gpu::{Gpu, Reach};
use raddle_kernel::{Address, Binary, Builder, Predicate, Value, Values};
use std::cell::Cell;

/// How many times over a grid of known size may fill the device. Beyond that its blocks go round.
const MOST_WAVES: i64 = 32;
/// How many partial results a thread combines between two barriers.
const RADIX: i64 = 8;

/// A block, or an aligned part of one. All threads of the block reach its barriers together.
#[derive(Clone, Copy)]
pub struct Crew {
    /// A power of two.
    pub size: i64,
    /// Whether it is one of a grid of such blocks, which share the nest.
    pub is_grid: bool,
    /// Whether it has anything to do, unless it always has.
    pub active: Option<Value>,
    /// The shared memory before this offset is in use.
    pub shared: usize,
}

/// One phase of one nest.
#[derive(Clone)]
pub struct Job<'a> {
    pub launch: &'a Launch<'a>,
    pub crew: Crew,
    pub phase: usize,
    /// The most cells of the array that the first store writes to.
    pub target_cells: usize,
    shared: Cell<usize>,
}

/// `count` threads of a crew whose ranks are `stride` apart. Both are powers of two.
#[derive(Clone, Copy)]
pub struct Partners {
    pub count: i64,
    pub stride: i64,
}

impl<'a> Job<'a> {
    pub fn new(launch: &'a Launch<'a>, crew: Crew, phase: usize, target_cells: usize) -> Job<'a> {
        Job { launch, crew, phase, target_cells, shared: Cell::new(crew.shared) }
    }

    /// Whether the crew is a whole block of the size that tiles are made for.
    pub fn is_usual_block(&self) -> bool {
        let Launch { geometry, threads, .. } = *self.launch;
        self.crew.size == geometry.block
            && threads == geometry.block
            && self.crew.shared <= geometry.shared_bytes / 8
            && self.crew.active.is_none()
    }

    /// How many threads there are to keep busy.
    pub fn capacity(&self) -> i64 {
        if self.crew.is_grid { self.launch.geometry.threads() } else { self.crew.size }
    }

    /// The thread's number within the crew.
    pub fn rank(&self, builder: &mut Builder) -> Value {
        let thread = builder.gpu(Gpu::Thread);
        builder.binary_with(Binary::And, thread, self.crew.size - 1)
    }

    pub fn barrier(&self, builder: &mut Builder) {
        let is_in_warp = (2..=self.launch.geometry.warp).contains(&self.crew.size);
        builder.gpu(Gpu::Barrier(if is_in_warp { Reach::Warp } else { Reach::Block }));
    }

    /// The bytes of shared memory that are still free.
    pub fn shared_room(&self) -> usize {
        self.launch.geometry.shared_bytes.saturating_sub(self.shared.get())
    }

    pub fn shared(&self, builder: &mut Builder, bytes: usize) -> Value {
        let offset = self.shared.replace(self.shared.get() + bytes.next_multiple_of(16));
        self.launch.shared(builder, offset, bytes)
    }

    /// The crew's number, and how many crews take `count` units of work between them.
    fn place(&self, builder: &mut Builder, count: Count) -> (Value, i64) {
        if !self.crew.is_grid {
            return (builder.index(0), 1);
        }
        let waves = if builder.known(count.value).is_some() { MOST_WAVES } else { 1 };
        self.launch.blocks.set(count.most.clamp(1, self.launch.geometry.blocks * waves));
        (builder.gpu(Gpu::Block), self.launch.blocks.get())
    }

    /// Runs `body` on the whole crew for each of its share of the numbers below `count`.
    pub fn share(
        &self,
        builder: &mut Builder,
        count: Count,
        body: impl FnOnce(&mut Builder, Value),
    ) {
        let (first, crews) = self.place(builder, count);
        stride(builder, (first, count.value, crews), body);
    }

    /// Runs `body`, which has no barrier, on one thread for each number below `count`.
    pub fn each(
        &self,
        builder: &mut Builder,
        count: Count,
        body: impl FnOnce(&mut Builder, Value),
    ) {
        let (units, rank) = (count.in_units(builder, self.crew.size), self.rank(builder));
        let (number, crews) = self.place(builder, units);
        let (first, zero) = (scaled(builder, number, self.crew.size, rank), builder.index(0));
        let end = self
            .crew
            .active
            .map_or(count.value, |active| builder.select(active, count.value, zero));
        match count.most < crews * self.crew.size {
            true => {
                let is_due = below(builder, first, end);
                only_if(builder, is_due, |builder| body(builder, first));
            }
            false => stride(builder, (first, end, crews * self.crew.size), body),
        }
    }

    /// Whether `number` is below `count`, and the crew has anything to do.
    pub fn is_due(&self, builder: &mut Builder, number: Value, count: Count) -> Value {
        let is_below = below(builder, number, count.value);
        self.crew.active.map_or(is_below, |active| builder.binary(Binary::And, is_below, active))
    }

    /// Whether there is room to [combine](Job::combine) the accumulators of `nest`.
    pub fn can_combine(&self, nest: &Nest) -> bool {
        8 * self.launch.threads as usize * nest.reduced_outputs().count() <= self.shared_room()
    }

    /// Combines the accumulators of `partners` in the order of their ranks. Each gets the whole, and what
    /// those before it make up.
    pub fn combine(
        &self,
        builder: &mut Builder,
        nest: &Nest,
        own: &[Value],
        partners: Partners,
    ) -> [Values; 2] {
        let (mut total, mut before): (Values, _) = (own.into(), neutral(builder, nest, 1));
        let (thread, zero) = (builder.gpu(Gpu::Thread), builder.index(0));
        let (mut distance, end) = (partners.stride, partners.stride * partners.count);
        let pick =
            |builder: &mut Builder, mask: Value, then: &Values, otherwise: &Values| -> Values {
                then.iter().zip(otherwise).map(|(&x, &y)| builder.select(mask, x, y)).collect()
            };
        while distance < end.min(self.launch.geometry.warp) {
            let other: Values =
                total.iter().map(|&x| builder.gpu(Gpu::Exchange(x, distance as u8))).collect();
            let bit = builder.binary_with(Binary::And, thread, distance);
            let is_later = builder.compare(Predicate::NotEqual, bit, zero);
            let longer = merge(builder, nest, &other, &before);
            (before, total) =
                (pick(builder, is_later, &longer, &before), merge(builder, nest, &total, &other));
            distance *= 2;
        }
        let mut offset = self.shared.get();
        let table = |&value: &Value| {
            let kind = builder.kind(value);
            let bytes =
                if distance < end { kind.bytes() * self.launch.threads as usize } else { 0 };
            offset += bytes;
            (self.launch.shared(builder, offset - bytes, bytes), kind)
        };
        let tables: Vec<_> = own.iter().map(table).collect();
        let cell = |(base, kind): (Value, raddle_kernel::Type), thread: Value, further: i64| {
            Address::cell(base, kind.bytes(), thread, further)
        };
        while distance < end {
            let radix = RADIX.min(end / distance);
            tables
                .iter()
                .zip(&total)
                .for_each(|(&table, &x)| builder.store(cell(table, thread, 0), x));
            self.barrier(builder);
            let bits = builder.binary_with(Binary::And, thread, distance * (radix - 1));
            let (first, mut earlier) = (builder.subtract(thread, bits), neutral(builder, nest, 1));
            for further in (0..radix).map(|part| part * distance) {
                let part: Values =
                    tables.iter().map(|&x| builder.load(x.1, cell(x, first, further))).collect();
                total = if further == 0 { part } else { merge(builder, nest, &total, &part) };
                let next = builder.index(further + distance);
                let is_last_before = builder.compare(Predicate::Equal, bits, next);
                earlier = pick(builder, is_last_before, &total, &earlier);
            }
            self.barrier(builder);
            (before, distance) = (merge(builder, nest, &earlier, &before), distance * radix);
        }
        [total, before]
    }
}

/// Runs `body` from `first`, which is below `step`, up to `end`. There is no loop if it surely runs once.
pub fn stride(
    builder: &mut Builder,
    (first, end, step): (Value, Value, i64),
    body: impl FnOnce(&mut Builder, Value),
) {
    if builder.known(end) == Some(step) {
        return body(builder, first);
    }
    builder.for_loop((first, end, step as i32), &[], |builder, number, _| {
        body(builder, number);
        Values::new()
    });
}
