//! Rewrites the nests whose points may write the same cell, so that many threads can run them and still give
//! the same bits every time.

use super::{expected_points, part_of};
use crate::nest::{
    Access, ArrayId, Expression, Form, Nest, Operator, Reduction, Store, Term, loaded_terms,
};
use crate::schedule::{Arrays, Control, Group, Repeat, Schedule, Work};
use raddle_base::{Affine, Atom, BinaryOp, Combiner, DType, ScalarOp, Shape, Size};
use raddle_graph::{Axes, is_one_to_one};
use raddle_kernel::gpu::Geometry;

/// The most cells that the copies of a table may have together.
const MOST_COPIED_CELLS: i64 = 32 << 20;

/// Whether the order of the points of `nest` makes no difference, and the hardware can combine them.
pub fn is_atomic(nest: &Nest) -> bool {
    nest.stores.iter().all(|store| {
        let dtype = nest.body.dtype(store.value);
        let combines = nest.combination(store).is_some_and(|x| x.0 != Combiner::Multiply);
        combines && dtype.is_integer() && dtype.bytes() >= 4
    })
}

pub fn untangle_scatters(schedule: &mut Schedule, geometry: &Geometry) {
    let (works, arrays) = (schedule.take_works(), &mut schedule.arrays);
    for work in works {
        let nest = &work.nest;
        let free = expected_points(nest, nest.serial.others(nest.extents.len()), arrays);
        let serial = nest
            .serial
            .iter()
            .fold(1i64, |x, y| x.saturating_mul(nest.extents[y].greatest(arrays)));
        let parts =
            match nest.form != Form::Plain || serial <= geometry.block / 4 || is_atomic(nest) {
                true => None,
                // A thread for each free point may be enough.
                false => in_phases(&work, arrays).or_else(|| {
                    (free < geometry.threads() / 16).then(|| {
                        by_copies(&work, [free, serial], arrays, geometry)
                            .unwrap_or_else(|| by_sorting(&work, arrays))
                    })
                }),
            };
        schedule.groups.extend(parts.unwrap_or_else(|| vec![work]).into_iter().map(Group::of));
    }
}

/// `nest` over other iterators, which `translation` gives its own in terms of.
fn respaced(nest: &Nest, mut new: Nest, translation: &[Affine]) -> Nest {
    new.append(nest, &mut &translation[..]);
    new
}

/// For overlapping windows: loops over the few iterators that make points meet, around a nest of the rest.
fn in_phases(work: &Work, arrays: &mut Arrays) -> Option<Vec<Work>> {
    let (nest, store) = (&work.nest, &work.nest.stores[0]);
    nest.combination(store).filter(|_| loaded_terms(&store.target.index).next().is_none())?;
    let (mut waiting, mut fixed): (Vec<_>, Vec<usize>) = (nest.serial.iter().collect(), Vec::new());
    waiting.sort_by_key(|&x| std::cmp::Reverse(nest.extents[x].greatest(arrays)));
    let mut space = nest.extents.clone();
    while !is_one_to_one(&store.target.index, &space, arrays) {
        let shortest = waiting.pop()?;
        space[shortest] = Size::ONE;
        fixed.push(shortest);
    }
    // One that went early may be harmless now.
    fixed.retain(|&x| {
        space[x] = nest.extents[x].clone();
        let is_needed = !is_one_to_one(&store.target.index, &space, arrays);
        space[x] = if is_needed { Size::ONE } else { space[x].clone() };
        is_needed
    });
    let phases = expected_points(nest, fixed.iter().copied(), arrays);
    (phases.saturating_mul(phases) <= expected_points(nest, 0..space.len(), arrays) * 4)
        .then_some(())?;

    let (mut inner, mut steps) = (Nest::default(), Vec::new());
    let mut translation = inner.add_iterators(&space);
    for &iterator in &fixed {
        let (index, trips) = (arrays.allocate(DType::I64, &[]), nest.extents[iterator].clone());
        let storage = arrays.storage(index).0;
        (arrays.storages[storage].is_fixed, arrays.storages[storage].pinned) = (true, true);
        // No value of a graph has so great a number.
        let atom = Atom { id: (1 << 31) + index.0 as u32, scope: 0 };
        arrays.atoms.insert(atom, (Size::ZERO, &trips - 1, index));
        translation[iterator] = Affine::constant(Size::from(atom));
        let repeat = Repeat {
            trips,
            reverse: false,
            index,
            atom,
            goes_on: None,
            is_map: false,
            sweep: None,
        };
        steps.push(Work {
            control: Some(Control::Repeat(repeat)),
            ..part_of(work, Nest::default(), arrays)
        });
    }
    steps.push(part_of(work, respaced(nest, inner, &translation), arrays));
    steps.extend(fixed.iter().map(|_| Work { control: Some(Control::End), ..Work::default() }));
    Some(steps)
}

/// For a small table: each of many copies takes its share of the points, and the copies are then combined.
fn by_copies(
    work: &Work,
    [free, serial]: [i64; 2],
    arrays: &mut Arrays,
    geometry: &Geometry,
) -> Option<Vec<Work>> {
    let (nest, target) = (&work.nest, work.nest.stores[0].target.array);
    let (combiner, _) = nest.combination(&nest.stores[0])?;
    let (dtype, shape) = (arrays[target].dtype, arrays[target].shape.clone());
    let (length, longest) =
        nest.serial.iter().filter_map(|x| Some((nest.extents[x].known()?, x))).max()?;
    let room = MOST_COPIED_CELLS.min(serial.saturating_mul(4 * free))
        / Size::product(&shape).known()?.max(1);
    let copies = (length / 8).min(geometry.threads() / 4 / free).min(room);
    // In another order a product could overflow and then meet a zero, and 16 bits would round otherwise.
    let may_reorder = !dtype.is_float() || combiner != Combiner::Multiply && dtype.bytes() >= 4;
    (may_reorder && copies >= 2 && serial / copies <= 8 * geometry.block).then_some(())?;

    let stacked: Shape = [copies.into()].into_iter().chain(shape.iter().cloned()).collect();
    let (tables, total) = (arrays.allocate(dtype, &stacked), arrays.allocate(dtype, &shape));
    let mut fill = Nest::default();
    let index = fill.add_iterators(&stacked);
    let value = fill.body.add(Expression::Constant(combiner.identity(dtype)), dtype);
    fill.stores.push(Store { target: Access { array: tables, index }, value });

    // Neighbouring points go to neighbouring copies, whose threads then read neighbouring cells.
    let share = |first: i64, rounds: i64, used: i64| {
        let (mut part, mut space) = (Nest::default(), nest.extents.clone());
        space[longest] = rounds.into();
        space.push(used.into());
        let mut translation = part.add_iterators(&space);
        part.serial = nest.serial.iter().filter_map(|x| translation[x].as_variable()).collect();
        let copy = translation.pop().expect("it was pushed above");
        translation[longest] = Affine::constant(first)
            .plus_scaled(&translation[longest], &copies.into())
            .plus_scaled(&copy, &Size::ONE);
        respaced(nest, part, &translation).with_accesses(|access| match access.array == target {
            true => Access { array: tables, index: [vec![copy.clone()], access.index].concat() },
            false => access,
        })
    };
    let (rounds, left) = (length / copies, length % copies);
    let mut nests = vec![fill, share(0, rounds, copies)];
    nests.extend((left > 0).then(|| share(rounds * copies, 1, left)));

    let load = |nest: &mut Nest, array: ArrayId, index: &[Affine]| {
        nest.body.add(Expression::Load(Access { array, index: index.to_vec() }), dtype)
    };
    let mut combine = Nest { reduced: Axes::single(0), ..Nest::default() };
    let index = combine.add_iterators(&stacked);
    let value = load(&mut combine, tables, &index);
    let output = Store { target: Access { array: total, index: index[1..].to_vec() }, value };
    // A built-in sum would start from +0, and so change a -0 that no point touched.
    let mut body = crate::nest::Body::default();
    let operands = [0, 1].map(|position| body.add(Expression::Operand(position), dtype));
    let results = vec![body.apply(combiner.operation(), &operands)];
    let operator = Operator::Custom { neutral: vec![combiner.identity(dtype)], body, results };
    combine.reductions.push(Reduction { outputs: [output].into(), operator });

    let mut finish = Nest::default();
    let index = finish.add_iterators(&shape);
    let operands = [target, total].map(|array| load(&mut finish, array, &index));
    let value = finish.body.apply(combiner.operation(), &operands);
    finish.stores.push(Store { target: Access { array: target, index }, value });
    Some(
        nests
            .into_iter()
            .chain([combine, finish])
            .map(|nest| part_of(work, nest, arrays))
            .collect(),
    )
}

/// Sets `point` along `iterators` to the place whose row-major number is `number`, as terms of `new`.
fn unflatten(
    new: &mut Nest,
    mut number: Term,
    (nest, iterators): (&Nest, &[usize]),
    point: &mut [Affine],
) {
    for &iterator in iterators[1..].iter().rev() {
        let extent = &nest.extents[iterator];
        let extent = match extent.known() {
            Some(known) => Expression::Constant(known.into()),
            None => Expression::Index(Affine::constant(extent)),
        };
        let operands = [number, new.body.add(extent, DType::I64)];
        let own = new.body.apply(ScalarOp::Binary(BinaryOp::Remainder), &operands);
        point[iterator] = Affine::variable(own.variable());
        number = new.body.apply(ScalarOp::Binary(BinaryOp::FloorDivide), &operands);
    }
    point[iterators[0]] = Affine::variable(number.variable());
}

/// For anything: a stable sort of the points by the cell that they write, and then a thread for each cell.
fn by_sorting(work: &Work, arrays: &mut Arrays) -> Vec<Work> {
    let (nest, target) = (&work.nest, &work.nest.stores[0].target);
    let dependencies = nest.body.dependencies();
    let keyed = loaded_terms(&target.index)
        .fold(nest.serial, |axes, term| axes.union(dependencies[term.0]));
    let iterators: Vec<_> = keyed.iter().collect();
    let count = Size::product(iterators.iter().map(|&x| &nest.extents[x]));
    let order = Access {
        array: arrays.allocate(DType::I64, std::slice::from_ref(&count)),
        index: Affine::identity(1),
    };
    let start =
        Nest { extents: [count].into_iter().collect(), serial: Axes::single(0), ..Nest::default() };

    // Points that differ along another iterator never meet, so the key leaves those at 0.
    let (mut keys, mut sort) =
        (nest.clone(), Nest { form: Form::Sort { positions: true }, ..start.clone() });
    keys.stores[0].value = keys.body.add(Expression::Index(arrays.address(target)), DType::I64);
    let mut point = vec![Affine::default(); nest.extents.len()];
    let number = sort.body.add(Expression::Index(Affine::variable(0)), DType::I64);
    unflatten(&mut sort, number, (nest, &iterators), &mut point);
    let mut sort = respaced(&keys, sort, &point);
    // The second store is to the room, which is found later.
    sort.stores = vec![Store { target: order.clone(), value: sort.stores[0].value }; 2];

    let mut runs = Nest { form: Form::Runs, ..start };
    for iterator in keyed.others(nest.extents.len()) {
        point[iterator] = runs.add_iterators(&nest.extents[iterator..=iterator]).remove(0);
    }
    let number = runs.body.add(Expression::Load(order), DType::I64);
    unflatten(&mut runs, number, (nest, &iterators), &mut point);
    [sort.pruned(), respaced(nest, runs, &point)].map(|nest| part_of(work, nest, arrays)).into()
}
