//! Whether accesses can touch the same cell, and what can be done if they do.

use super::{Arrays, Purpose, Work};
use crate::nest::{Access, Expression, Form, Nest, Store, Term, loaded_terms};
use crate::script::Statement;
use raddle_base::{Affine, Atom, Lmad, Shape, Size};

/// An access, with the extents of the iterators that it runs over.
pub type Footprint<'a> = (&'a Access, &'a [Size]);

/// Whether two expressions provably never agree.
fn never_agree(sides: [(&Affine, &[Size]); 2], arrays: &Arrays) -> bool {
    // Most pairs are told apart by plain numbers.
    let range = |(index, extents): (&Affine, &[Size])| {
        index.offset.known().and_then(|_| index.range(extents, arrays))
    };
    if range(sides[0])
        .zip(range(sides[1]))
        .is_some_and(|(first, second)| first.1 < second.0 || second.1 < first.0)
    {
        return true;
    }
    let [Some(mut first), Some(mut second)] =
        sides.map(|(index, extents)| Lmad::of(index, extents))
    else {
        return false;
    };
    if first.is_disjoint_from(&second, arrays) {
        return true;
    }
    // An index that wraps is one of two sums, which may show how two such indices differ.
    let mut is_refined = false;
    for lmad in [&mut first, &mut second] {
        for term in lmad.offset.terms() {
            if let [atom] = term.atoms[..]
                && let Some([one, other]) = arrays.alternatives.get(&atom)
            {
                lmad.offset = &lmad.offset + (one - atom) * term.coefficient;
                lmad.counts.push(2.into());
                lmad.strides.push((other - one) * term.coefficient);
                is_refined = true;
            }
        }
    }
    (second.offset, first.offset) = (&second.offset - &first.offset, Size::ZERO);
    let sizes = || first.strides.iter().chain(&second.strides).chain([&second.offset]);
    is_refined
        && sizes().flat_map(Size::atoms).all(|atom| arrays.atoms.contains_key(&atom))
        && first.is_disjoint_from(&second, arrays)
}

/// Whether two accesses of one buffer provably touch no cell in common, while the atoms keep their values.
pub fn are_disjoint(first: Footprint, second: Footprint, arrays: &Arrays) -> bool {
    let (one, other) = (&arrays[first.0.array], &arrays[second.0.array]);
    let mut axes = first.0.index.iter().zip(&second.0.index);
    one.shape == other.shape
        && axes.any(|(x, y)| never_agree([(x, first.1), (y, second.1)], arrays))
        || one.dtype.bytes() == other.dtype.bytes()
            && never_agree(
                [(&arrays.address(first.0), first.1), (&arrays.address(second.0), second.1)],
                arrays,
            )
}

/// All that `footprint` touched on the trips before this one, of a loop whose index is `index`. `is_inner` says
/// which other atoms change from trip to trip; with any of those, it may have been anything.
pub fn on_earlier_trips(
    (access, extents): Footprint,
    (index, trips, reverse): (Atom, &Size, bool),
    is_inner: impl Fn(Atom) -> bool,
    arrays: &Arrays,
) -> (Access, Shape) {
    let (before, direction) = if reverse { (trips - 1 - index, 1) } else { (index.into(), -1) };
    let earlier = |expression: &Affine| {
        let step =
            expression.offset.substitute(&mut |atom| Size::from(atom) + i64::from(atom == index))
                - &expression.offset;
        let mut others =
            expression.terms().iter().map(|term| &term.1).chain([&step]).flat_map(Size::atoms);
        let is_plain = !others.any(&is_inner)
            && expression.offset.atoms().all(|atom| atom == index || !is_inner(atom));
        is_plain.then(|| {
            expression
                .clone()
                .plus_scaled(&Affine::constant(1).plus_term(extents.len(), 1), &(&step * direction))
        })
    };
    let moved: Option<Vec<_>> = access.index.iter().map(earlier).collect();
    match moved.filter(|_| !extents.iter().flat_map(Size::atoms).any(&is_inner)) {
        Some(index) => (
            Access { array: access.array, index },
            extents.iter().cloned().chain([before]).collect(),
        ),
        None => (arrays.whole(access.array), arrays[access.array].shape.clone()),
    }
}

/// Whether a script that is one loop without blocks reads each cell of `load` before it writes it as `target`,
/// and never afterwards. The two must be the same cell, and another on each trip and in each lane.
fn reads_ahead_of_writing(nest: &Nest, load: &Access, target: &Access) -> bool {
    let mut loops = nest
        .script
        .iter()
        .filter_map(|x| if let Statement::Repeat(x) = x { Some(x) } else { None });
    let (Some(only), None) = (loops.next(), loops.next()) else { return false };
    let is_read = |x: &Statement| matches!(x, Statement::Let { load: own, .. } if *nest.body.expression(*own) == Expression::Load(load.clone()));
    let is_write = |x: &Statement| matches!(x, Statement::Store(own, _) if nest.stores[*own].target == *target);
    let variables = || target.index.iter().filter(|x| !x.terms().is_empty());
    let is_own_axis = |variable| {
        variables().any(
            |x| matches!(x.terms(), [(only, step)] if *only == variable && step.known().is_some()),
        )
    };
    load.index == target.index
        && only.body.iter().all(|x| !matches!(x, Statement::Repeat(_) | Statement::Choose(_)))
        && !nest
            .script
            .iter()
            .any(|x| is_read(x) || is_write(x) || matches!(x, Statement::Choose(_)))
        && only.body.iter().rposition(is_read) < only.body.iter().position(is_write)
        && loaded_terms(&target.index).all(|term: Term| term == only.counter)
        && (0..nest.extents.len()).chain([only.counter.variable()]).all(is_own_axis)
}

/// Whether `nest` may do `load` and write `target`, if the two share a buffer: each point must read the
/// very cell that it then writes, or one that no point writes.
pub fn may_share(nest: &Nest, load: &Access, target: &Access, arrays: &Arrays) -> bool {
    let (read, written) = (&arrays[load.array], &arrays[target.array]);
    let is_cell_for_cell = match nest.form {
        Form::Plain => {
            nest.serial.is_empty()
                && nest.stores.iter().any(|store| store.target == *target)
                && arrays.address(load) == arrays.address(target)
        }
        Form::Script(_) => {
            read.shape == written.shape && reads_ahead_of_writing(nest, load, target)
        }
        _ => false,
    };
    is_cell_for_cell && read.dtype.bytes() == written.dtype.bytes()
        || are_disjoint((load, &nest.extents), (target, &nest.extents), arrays)
}

/// The iterators that `load` varies with.
fn iterators<'a>(nest: &Nest, load: &'a Access) -> impl Iterator<Item = usize> + use<'a> {
    (0..nest.extents.len()).filter(|&iterator| load.index.iter().any(|index| index.uses(iterator)))
}

/// Whether `load` touches few cells beside the points of its nest, or just one.
pub fn is_slight(nest: &Nest, load: &Access, arrays: &Arrays) -> bool {
    let own: Vec<_> =
        iterators(nest, load).map(|iterator| nest.extents[iterator].clone()).collect();
    let is_few = own.is_empty() || arrays.capacity(&own) <= arrays.capacity(&nest.extents) / 4;
    // Where another extent is 0 the nest reads nothing, and the cells need not exist.
    let surely_runs =
        nest.extents.iter().all(|extent| own.contains(extent) || extent.least(arrays) > 0);
    let mut axes = load.index.iter().zip(&arrays[load.array].shape);
    let exists = axes.all(|(index, extent)| index.stays_within(&nest.extents, extent, arrays));
    is_few
        && (surely_runs || exists)
        && nest.form == Form::Plain
        && loaded_terms(&load.index).next().is_none()
}

/// Makes `work` read a copy of what `load` reads, and gives the nest that must first make it.
pub fn set_aside(work: &mut Work, load: &Access, arrays: &mut Arrays) -> Work {
    let own: Vec<_> = iterators(&work.nest, load).collect();
    let mut nest = Nest {
        extents: own.iter().map(|&x| work.nest.extents[x].clone()).collect(),
        ..Nest::default()
    };
    let renumbered =
        |old| Affine::variable(own.iter().position(|&x| x == old).expect("it varies with it"));
    let index = load.index.iter().map(|index| index.substitute(renumbered)).collect();
    let dtype = arrays[load.array].dtype;
    let array = arrays.allocate(dtype, &nest.extents);
    let value = nest.body.add(Expression::Load(Access { array: load.array, index }), dtype);
    nest.stores.push(Store { target: Access { array, index: Affine::identity(own.len()) }, value });
    for (expression, _) in &mut work.nest.body.0 {
        if matches!(expression, Expression::Load(other) if other == load) {
            *expression = Expression::Load(Access {
                array,
                index: own.iter().copied().map(Affine::variable).collect(),
            });
        }
    }
    let origins = work.last_origin();
    Work {
        nest,
        guards: work.guards.clone(),
        purpose: Some(Purpose::SetsAside),
        origins,
        ..Work::default()
    }
}
