//! The rules that every schedule keeps.

use super::{Group, Schedule};
use crate::nest::{Access, Nest, Term};
use raddle_base::{Affine, Error, ErrorKind, Result};

/// Checks that nothing is read before it is written, that nothing read-only is written, that
/// projections fit their arrays, and that a nest's guards are computed before its group starts.
pub fn verify(schedule: &Schedule) -> Result<()> {
    let arrays = &schedule.arrays;
    let mut written_in: Vec<_> =
        (0..arrays.storages.len()).map(|x| (x < arrays.inputs).then_some(0)).collect();
    for (number, group) in (1..).zip(&schedule.groups) {
        for (position, work) in group.works.iter().enumerate() {
            let require = |holds: bool, problem: &str| match holds {
                true => Ok(()),
                false => Err(Error::new(
                    ErrorKind::Internal,
                    "verify",
                    format!("{problem}:\n{}", work.nest),
                )),
            };
            let is_ready = |&guard| {
                let storage = arrays.storage(guard).0;
                written_in[storage].is_some_and(|group| group < number)
                    || arrays.storages[storage].bytes == 0
            };
            require(work.guards.iter().all(is_ready), "a guard is not ready")?;
            require(bands_fit(group, position), "a band axis is not a free iterator")?;
            if work.control.is_some() || !work.nest.script.is_empty() {
                // A script may read what it has written itself.
                arrays.effects(work).filter(|x| x.1).for_each(|x| written_in[x.0.0] = Some(number));
            }
            for (access, writes) in work.nest.accesses() {
                let storage = arrays.storage(access.array).0;
                // Behind a requirement that can never hold, anything goes.
                let is_exempt = !work.guards.is_empty()
                    || !work.nest.script.is_empty()
                    || arrays.storages[storage].bytes == 0;
                require(
                    is_exempt || fits(schedule, &work.nest, access),
                    "a projection leaves its array",
                )?;
                require(
                    !writes || arrays.storages[storage].writable,
                    "a read-only buffer is written",
                )?;
                let is_empty = arrays.storages[storage].bytes == 0;
                require(
                    writes || is_empty || written_in[storage].is_some(),
                    "a buffer is read before it is written",
                )?;
                written_in[storage] = if writes { Some(number) } else { written_in[storage] };
            }
        }
    }
    Ok(())
}

fn bands_fit(group: &Group, position: usize) -> bool {
    let nest = &group.works[position].nest;
    group.axes.iter().all(|axis| {
        (&nest.extents[axis.iterators[position]] - &axis.extent)
            .known()
            .is_some_and(|halo| halo >= 0)
            && !nest.serial.contains(axis.iterators[position])
    })
}

/// Whether `access` stays inside its array, as far as known sizes can tell.
fn fits(schedule: &Schedule, nest: &Nest, access: &Access) -> bool {
    let shape = &schedule.arrays[access.array].shape;
    let is_known =
        nest.sizes().all(|size| size.known().is_some()) && nest.extents.iter().all(|x| *x != 0);
    let is_direct =
        |index: &Affine| index.terms().iter().all(|term| Term::of_variable(term.0).is_none());
    shape.len() == access.index.len()
        && access.index.iter().zip(shape).filter(|(index, _)| is_known && is_direct(index)).all(
            |(index, extent)| {
                let range = index.range(&nest.extents, &schedule.arrays);
                range.is_some_and(|(least, greatest)| {
                    least >= 0 && greatest < extent.greatest(&schedule.arrays)
                })
            },
        )
}
