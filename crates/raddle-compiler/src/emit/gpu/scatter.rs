//! Nests whose points may write the same cell, in the forms that [`untangle_scatters`] leaves them in.
//!
//! [`untangle_scatters`]: crate::schedule::gpu::untangle_scatters

use super::crew::{Job, stride};
use super::space::{Count, Space, ordered};
use super::{below, only_if};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point};
use crate::emit::scope::Memory;
use crate::nest::{Access, Expression, Store};
use crate::schedule::gpu::is_atomic;
use raddle_base::{Combiner, Kind};
use raddle_kernel::gpu::{Atomic, Gpu};
use raddle_kernel::{Address, Binary, Builder, Predicate, Value, Values, arithmetic};

/// A block keeps a table of its own if it has at least this many points for each cell.
const POINTS_A_CELL: i64 = 8;

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel) {
    let nest = kernel.nest;
    if is_atomic(nest) {
        return atomically(builder, job, kernel);
    }
    let free = Space::new(builder, kernel, ordered(kernel, nest.serial.others(nest.extents.len())));
    let serial: Vec<_> = nest.serial.iter().map(|iterator| kernel.whole(iterator)).collect();
    job.each(builder, free.count, |builder, number| {
        let point = free.point(builder, &kernel.origin(), number);
        kernel.loops(builder, &serial, &point, &[], &mut |builder, point, _| {
            Evaluation::new(kernel, point).stores(builder, &[]);
            Values::new()
        });
    });
}

fn atomically(builder: &mut Builder, job: &Job, kernel: &Kernel) {
    let (nest, cells) = (kernel.nest, job.target_cells);
    let space = Space::new(builder, kernel, 0..nest.extents.len());
    let operation = |store: &Store| {
        let (combiner, term) = nest.combination(store).expect("the nest is atomic");
        let op = match (combiner, nest.body.dtype(term).kind()) {
            (Combiner::Minimum, Kind::Signed) => Atomic::Lesser,
            (Combiner::Minimum, _) => Atomic::LesserUnsigned,
            (Combiner::Maximum, Kind::Signed) => Atomic::Greater,
            (Combiner::Maximum, _) => Atomic::GreaterUnsigned,
            _ => Atomic::Add,
        };
        (op, term, combiner)
    };
    let update = |builder: &mut Builder, number: Value, table: Option<crate::nest::ArrayId>| {
        let point = space.point(builder, &kernel.origin(), number);
        let mut evaluation = Evaluation::new(kernel, &point);
        for store in &nest.stores {
            let ((op, term, _), array) = (operation(store), table.unwrap_or(store.target.array));
            let address =
                evaluation.first_address(builder, &Access { array, ..store.target.clone() }, 0);
            let value = evaluation.term(builder, term);
            builder.gpu(Gpu::Atomic(op, address, value));
        }
    };
    let (dtype, blocks) = (nest.body.dtype(nest.stores[0].value), job.launch.geometry.blocks / 2);
    let is_crowded = job.crew.is_grid
        && nest.stores.len() == 1
        && cells.saturating_mul(dtype.bytes()) <= job.shared_room() / 2
        && space.expected >= blocks * job.crew.size.max(POINTS_A_CELL * cells as i64);
    if !is_crowded {
        return job.each(builder, space.count, |builder, number| update(builder, number, None));
    }

    let ((op, _, combiner), table) =
        (operation(&nest.stores[0]), job.shared(builder, cells * dtype.bytes()));
    let (untouched, rank) =
        (arithmetic::constant(builder, combiner.identity(dtype), 1), job.rank(builder));
    let all = (rank, builder.index(cells as i64), job.crew.size);
    let cell = |base: Value, number: Value| Address::cell(base, dtype.bytes(), number, 0);
    stride(builder, all, |builder, number| builder.store(cell(table, number), untouched));
    job.barrier(builder);
    let (own, shares) =
        (kernel.scope.add_pointer(table, Memory::scratch(dtype)), Count::known(builder, blocks));
    job.share(builder, shares, |builder, block| {
        let first = super::scaled(builder, block, job.crew.size, rank);
        stride(builder, (first, space.count.value, blocks * job.crew.size), |builder, number| {
            update(builder, number, Some(own))
        });
    });
    job.barrier(builder);
    stride(builder, all, |builder, number| {
        let value = builder.load(builder.kind(untouched), cell(table, number));
        let is_touched = builder.compare(Predicate::NotEqual, value, untouched);
        let target = cell(kernel.scope.pointer(nest.stores[0].target.array).0, number);
        only_if(builder, is_touched, |builder| _ = builder.gpu(Gpu::Atomic(op, target, value)));
    });
}

/// The thread at the start of each run takes the whole run, with the cell in a register. If the points only
/// overwrite the cell, the last one alone stores.
pub fn runs(builder: &mut Builder, job: &Job, kernel: &Kernel) {
    let (nest, store) = (kernel.nest, &kernel.nest.stores[0]);
    let along = nest.serial.iter().next().expect("it has one serial iterator");
    let free = ordered(kernel, nest.serial.others(nest.extents.len()));
    let (space, length) = (
        Space::new(builder, kernel, [along].into_iter().chain(free)),
        Count::of(builder, kernel, along),
    );
    let old = nest
        .body
        .0
        .iter()
        .position(|x| matches!(&x.0, Expression::Load(load) if *load == store.target));
    let dtype = nest.body.dtype(store.value);
    let cell = |builder: &mut Builder, point: &Point| {
        let address = Evaluation::new(kernel, point).first_address(builder, &store.target, 0);
        builder.address_value(address)
    };
    job.each(builder, space.count, |builder, number| {
        let (point, zero) = (space.point(builder, &kernel.origin(), number), builder.index(0));
        let (first, own) =
            (point.positions[along].0.expect("the space sets it"), cell(builder, &point));
        let is_followed = |builder: &mut Builder, position: Value| {
            let next = builder.binary_with(Binary::Add, position, 1);
            let within = length.clamp(builder, next);
            let following = cell(builder, &point.at(along, within));
            let both = [
                below(builder, next, length.value),
                builder.compare(Predicate::Equal, following, own),
            ];
            (next, builder.binary(Binary::And, both[0], both[1]))
        };
        let Some(old) = old else {
            let (next, goes_on) = is_followed(builder, first);
            let last = builder.select(goes_on, next, first);
            let is_last = builder.compare(Predicate::Equal, last, first);
            return only_if(builder, is_last, |builder| {
                Evaluation::new(kernel, &point).stores(builder, &[])
            });
        };
        let before = builder.binary_with(Binary::Subtract, first, 1);
        let before = builder.binary(Binary::Greater, before, zero);
        let before = cell(builder, &point.at(along, before));
        let either = [
            builder.compare(Predicate::Equal, first, zero),
            builder.compare(Predicate::NotEqual, before, own),
        ];
        let starts = builder.binary(Binary::Or, either[0], either[1]);
        only_if(builder, starts, |builder| {
            let mut head = Evaluation::new(kernel, &point);
            let initial = head.term(builder, crate::nest::Term(old));
            let initial = arithmetic::encode(builder, dtype, initial);
            let last = builder.repeat(&[first, initial], |builder, carried| {
                let here = point.at(along, carried[0]);
                let mut evaluation = Evaluation::new(kernel, &here);
                evaluation.values[old] = Some(arithmetic::decode(builder, dtype, carried[1]));
                let value = evaluation.term(builder, store.value);
                let (next, goes_on) = is_followed(builder, carried[0]);
                ([next, arithmetic::encode(builder, dtype, value)][..].into(), goes_on)
            });
            let value = arithmetic::decode(builder, dtype, last[1]);
            head.store(builder, &store.target, value, false);
        });
    });
}
