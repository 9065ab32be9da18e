//! Whether accesses can touch the same cell, and what can be done if they do.

use super::{Arrays, Purpose, Work};
use crate::nest::{Access, Expression, Form, Nest, Store, loaded_terms};
use raddle_base::{Affine, Size};

/// An access, with the extents of the iterators that it runs over.
pub type Footprint<'a> = (&'a Access, &'a [Size]);

fn greatest_common_divisor(first: i64, second: i64) -> i64 {
    if second == 0 { first.abs() } else { greatest_common_divisor(second, first % second) }
}

/// Whether two indices into one axis provably never agree.
fn never_agree(indices: [(&Affine, &[Size]); 2], arrays: &Arrays) -> bool {
    let (Some(first), Some(second)) =
        (indices[0].0.ends(indices[0].1), indices[1].0.ends(indices[1].1))
    else {
        return false;
    };
    let steps = indices.iter().flat_map(|x| x.0.terms()).filter_map(|term| term.1.known());
    let step = steps.fold(0, greatest_common_divisor);
    // The parts of the offsets' difference that are no multiples of the step.
    let mut leftovers = (&indices[0].0.offset - &indices[1].0.offset).terms();
    leftovers.retain(|term| step == 0 || term.coefficient % step != 0);
    (&first[1] + 1).at_most(&second[0], arrays)
        || (&second[1] + 1).at_most(&first[0], arrays)
        || matches!(&leftovers[..], [only] if only.atoms.is_empty())
}

/// Whether two accesses of one buffer provably touch no cell in common, while the atoms keep their values.
pub fn are_disjoint(first: Footprint, second: Footprint, arrays: &Arrays) -> bool {
    let (one, other) = (&arrays[first.0.array], &arrays[second.0.array]);
    let mut axes = first.0.index.iter().zip(&second.0.index);
    one.shape == other.shape
        && axes.any(|(x, y)| never_agree([(x, first.1), (y, second.1)], arrays))
}

/// Whether `nest` may do `load` and write `target`, if the two share a buffer: each point must read the
/// very cell that it then writes, or one that no point writes.
pub fn may_share(nest: &Nest, load: &Access, target: &Access, arrays: &Arrays) -> bool {
    let is_cell_for_cell = nest.form == Form::Plain
        && nest.serial.is_empty()
        && nest.stores.iter().any(|store| store.target == *target)
        && arrays[load.array].dtype.bytes() == arrays[target.array].dtype.bytes()
        && arrays.address(load) == arrays.address(target);
    is_cell_for_cell || are_disjoint((load, &nest.extents), (target, &nest.extents), arrays)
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
    let exists = load.index.iter().zip(&arrays[load.array].shape).all(|(index, extent)| {
        index.ends(&nest.extents).is_some_and(|[first, last]| {
            Size::ZERO.at_most(&first, arrays) && (last + 1).at_most(extent, arrays)
        })
    });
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
    let origins = work.origins.last().cloned().into_iter().collect();
    Work {
        nest,
        guards: work.guards.clone(),
        purpose: Some(Purpose::SetsAside),
        control: None,
        origins,
    }
}
