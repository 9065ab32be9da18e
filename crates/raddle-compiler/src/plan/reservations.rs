//! How large the buffers of run-time size can be, for a caller that must find their memory beforehand.

use super::{Home, Plan, exchanges};
use crate::nest::{ArrayId, Expression};
use crate::schedule::{Arrays, Schedule, StorageId};
use raddle_base::{Atom, Bounds, MAX_ELEMENTS, Size};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A buffer that a program asks for by [`Service::Reserve`](raddle_kernel::Service::Reserve).
#[derive(Clone, Debug)]
pub struct Reservation {
    /// The offset of its slot in the arena, or `None` if each task has its own.
    pub slot: Option<usize>,
    /// It has at most their product of bytes. The id of an atom is the position of an input.
    pub factors: Vec<Size>,
    /// Whether it always has just so many, and so never grows.
    pub is_exact: bool,
    /// The position of the result that fills it, if its slot never holds another buffer.
    pub result: Option<usize>,
}

/// The reservations of `plan`, in terms of the scalar inputs at the positions `given`.
pub fn reservations(schedule: &Schedule, plan: &Plan, given: Range<usize>) -> Vec<Reservation> {
    let arrays = &schedule.arrays;
    let input = |array: ArrayId| Some(arrays.storage(array).0).filter(|x| given.contains(x));
    let mut copies = FxHashMap::default();
    for nest in schedule.works().map(|work| &work.nest) {
        for store in &nest.stores {
            let source = match nest.body.expression(store.value) {
                Expression::Load(access) => input(access.array),
                _ => None,
            };
            copies.entry(store.target.array).and_modify(|x| *x = None).or_insert(source);
        }
    }
    let position = |atom: Atom| {
        let array = arrays.atoms[&atom].2;
        input(array).or_else(|| *copies.get(&array)?)
    };
    let exchanged: Vec<_> = exchanges(schedule).flatten().collect();
    let reservation = |storage: StorageId| {
        let (owner, slot) = (&arrays[arrays.storages[storage.0].owner], plan.slots[&storage]);
        let factor = |extent: &Size| {
            ceiling(extent, arrays, |atom| position(atom).is_some()).substitute(&mut |atom| {
                Atom { id: position(atom).expect("no other is left") as u32, scope: 0 }.into()
            })
        };
        let fills = |&result: &ArrayId| {
            arrays.storage(result) == storage
                && Size::product(&arrays[result].shape) == Size::product(&owner.shape)
        };
        let is_fixed = !exchanged.contains(&storage.0);
        Reservation {
            slot: slot.map.is_none().then_some(slot.offset),
            factors: owner.shape.iter().map(factor).chain([owner.dtype.bytes().into()]).collect(),
            is_exact: owner.shape.iter().flat_map(Size::atoms).all(|x| position(x).is_some()),
            result: arrays.results.iter().position(fills).filter(|_| is_fixed),
        }
    };
    let reserved = plan.slots.keys().filter(|storage| plan.homes[storage.0] == Home::Reserved);
    reserved.copied().map(reservation).collect()
}

/// A size that `extent` never exceeds, and that mentions only atoms which are given.
fn ceiling(extent: &Size, arrays: &Arrays, is_given: impl Fn(Atom) -> bool) -> Size {
    let mut ceiling = extent.clone();
    while let Some(newest) = ceiling.atoms().filter(|&atom| !is_given(atom)).max() {
        let (lower, upper) = arrays.bounds(newest);
        let at = |end: Size| ceiling.replacing(newest, &end);
        let is_bound = |x: &Size| ceiling.at_most(x, arrays) && x.greatest(arrays) <= MAX_ELEMENTS;
        match [upper, lower].map(at).into_iter().find(is_bound) {
            Some(higher) => ceiling = higher,
            None => return extent.greatest(arrays).into(),
        }
    }
    ceiling
}
