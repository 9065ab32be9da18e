//! Copies a column that a nest reads for each of its rows, as in an outer product, so that it lies in vectors.

use super::{Arrays, Group, Purpose, Schedule, Tiling, Work};
use crate::nest::{Access, Expression, Form, Nest, Store, loaded_terms};
use raddle_base::Affine;

/// Fewer rows, or shorter ones, do not repay the copy.
const FEWEST: i64 = 16;

/// The iterator along which `nest` stores its rows, and the loads that follow it alone, with a stride.
fn columns(nest: &Nest, arrays: &Arrays) -> Option<(usize, Vec<Access>)> {
    (nest.form == Form::Plain && nest.serial.is_empty() && nest.extents.len() > 1).then_some(())?;
    let address = arrays.address(&nest.stores.first()?.target);
    let along = (0..nest.extents.len()).find(|&x| address.coefficient(x) == 1)?;
    let is_long = |iterator: usize| nest.extents[iterator].greatest(arrays) >= FEWEST;
    (is_long(along) && (0..nest.extents.len()).any(|x| x != along && is_long(x))).then_some(())?;
    let is_column = |load: &&Access| {
        let is_strided = matches!(arrays.address(load).terms(), [(x, stride)] if *x == along && stride.known().is_none_or(|x| x.abs() > 4));
        is_strided && loaded_terms(&load.index).next().is_none()
    };
    let columns: Vec<_> = nest.loads().filter(is_column).cloned().collect();
    (!columns.is_empty() && Tiling::find(nest, arrays).is_none()).then_some((along, columns))
}

pub fn copy_columns(schedule: &mut Schedule) {
    for mut work in schedule.take_works() {
        let arrays = &mut schedule.arrays;
        if let Some((along, columns)) = columns(&work.nest, arrays) {
            let extent = work.nest.extents[along].clone();
            let (mut copy, mut copies) =
                (Nest { extents: [extent.clone()][..].into(), ..Nest::default() }, Vec::new());
            for load in &columns {
                let dtype = arrays[load.array].dtype;
                let array = arrays.allocate(dtype, &[extent.greatest(arrays).into()]);
                let index =
                    load.index.iter().map(|x| x.substitute(|_| Affine::variable(0))).collect();
                let value =
                    copy.body.add(Expression::Load(Access { array: load.array, index }), dtype);
                copy.stores
                    .push(Store { target: Access { array, index: Affine::identity(1) }, value });
                copies.push(Access { array, index: vec![Affine::variable(along)] });
            }
            work.nest = work.nest.with_accesses(|access| {
                columns.iter().position(|x| *x == access).map_or(access, |x| copies[x].clone())
            });
            let (guards, origins) = (work.guards.clone(), work.last_origin());
            schedule.groups.push(Group::of(Work {
                nest: copy,
                guards,
                origins,
                purpose: Some(Purpose::Packs),
                ..Work::default()
            }));
        }
        schedule.groups.push(Group::of(work));
    }
}
