//! Where the entry finds each buffer, and the slots of those whose addresses change.

use super::control::{Entry, load_scalar};
use super::scope::{Range, Scope};
use super::trips::request;
use crate::nest::ArrayId;
use crate::plan::{Home, Slot};
use crate::schedule::{Group, StorageId};
use raddle_base::Size;
use raddle_kernel::{
    Address, Binary, Builder, Context, Conversion, Lane, Predicate, Service, Type, Value, Values,
};
use std::collections::BTreeSet;
use std::mem::offset_of;

impl Entry<'_> {
    fn in_arena(&self, builder: &mut Builder, offset: usize) -> Value {
        let arena = builder.argument(self.plan.arena_argument);
        builder.binary_with(Binary::Add, arena, offset as i64)
    }

    /// The thread's scratch, `offset` bytes on.
    pub fn in_scratch(builder: &mut Builder, offset: usize) -> Value {
        let field = builder.context_field(offset_of!(Context, scratch));
        let scratch = builder.load_invariant(Type::INDEX, field);
        builder.binary_with(Binary::Add, scratch, offset as i64)
    }

    /// Points the slots of the map that starts at a step, or else all others, at their buffers' homes.
    pub(super) fn fill_slots(&self, builder: &mut Builder, map: Option<usize>) {
        for (&storage, _) in self.plan.slots.iter().filter(|slot| slot.1.map == map) {
            let zero = builder.index(0);
            let words = [self.home(builder, storage).unwrap_or(zero), zero];
            self.slot(builder, storage)
                .into_iter()
                .zip(words)
                .for_each(|(place, word)| builder.store(place, word));
        }
    }

    fn home(&self, builder: &mut Builder, storage: StorageId) -> Option<Value> {
        match self.plan.homes[storage.0] {
            Home::Argument(argument) => Some(builder.argument(argument)),
            Home::Arena(offset) => Some(self.in_arena(builder, offset)),
            Home::Private(offset) => Some(Entry::in_scratch(builder, offset)),
            Home::Scratch(_) | Home::Reserved | Home::Nowhere => None,
        }
    }

    /// Where the address and the length of a buffer are kept.
    fn slot(&self, builder: &mut Builder, storage: StorageId) -> [Address; 2] {
        let Slot { offset, map } = self.plan.slots[&storage];
        let start =
            if map.is_some() { Entry::in_scratch(builder, 0) } else { self.in_arena(builder, 0) };
        [0, 8].map(|word| Address::new(start, offset as i32 + word))
    }

    /// Where a buffer is now, unless it is in scratch.
    pub fn address(&self, builder: &mut Builder, storage: StorageId) -> Option<Value> {
        if !self.plan.slots.contains_key(&storage) {
            return self.home(builder, storage);
        }
        let [address, _] = self.slot(builder, storage);
        Some(builder.load(Type::INDEX, address))
    }

    fn place(&self, builder: &mut Builder, array: ArrayId) -> Address {
        Address::new(
            self.address(builder, self.schedule.arrays.storage(array))
                .expect("a scalar that steers outlives its group"),
            0,
        )
    }

    /// Writes the index of a loop.
    pub fn set(&self, builder: &mut Builder, index: ArrayId, value: Value) {
        let place = self.place(builder, index);
        builder.store(place, value);
    }

    /// Exchanges the memory of two buffers.
    pub fn swap(&self, builder: &mut Builder, pair: [ArrayId; 2]) {
        let [first, second] =
            pair.map(|array| self.slot(builder, self.schedule.arrays.storage(array)));
        for places in first.into_iter().zip(second).map(<[Address; 2]>::from) {
            let words = places.map(|place| builder.load(Type::INDEX, place));
            places
                .into_iter()
                .zip(words.into_iter().rev())
                .for_each(|(place, word)| builder.store(place, word));
        }
    }

    /// The value of an integer or bool scalar, as an `i64`.
    pub fn scalar(&self, builder: &mut Builder, array: ArrayId) -> Value {
        let address = self.place(builder, array);
        load_scalar(builder, address, self.schedule.arrays[array].dtype)
    }

    pub(super) fn size(&self, builder: &mut Builder, size: &Size) -> Value {
        let scope = Scope::new(self.module, false);
        for atom in size.atoms() {
            let value = self.scalar(builder, self.schedule.arrays.atoms[&atom].2);
            scope.define(atom, value, Range::between(i64::MIN, i64::MAX));
        }
        scope.value(builder, size)
    }

    /// Makes sure that the buffers of run-time size which `groups` write have room: a task's own, or else
    /// the others.
    pub fn reserve(&self, builder: &mut Builder, groups: &[Group]) {
        let outputs =
            groups.iter().flat_map(|group| &group.works).flat_map(|work| work.nest.outputs());
        let written: BTreeSet<_> =
            outputs.map(|x| self.schedule.arrays.storage(x.target.array)).collect();
        let is_due = |x: &StorageId| {
            self.plan.homes[x.0] == Home::Reserved
                && self.plan.slots[x].map.is_some() == self.is_in_task
        };
        written.into_iter().filter(is_due).for_each(|storage| self.reserve_one(builder, storage));
    }

    fn reserve_one(&self, builder: &mut Builder, storage: StorageId) {
        let arrays = &self.schedule.arrays;
        let owner = &arrays[arrays.storages[storage.0].owner];
        let mut factors: Vec<_> =
            owner.shape.iter().map(|extent| self.size(builder, extent)).collect();
        factors.push(builder.index(owner.dtype.bytes() as i64));
        // In floats the product cannot wrap, and it is exact for any size that memory has.
        let [address, length] = self.slot(builder, storage);
        let length = builder.load(Type::INDEX, length);
        let real = |builder: &mut Builder, x| builder.convert(Conversion::ToFloat, x, Lane::F64);
        let (one, held) = (builder.float(Type::scalar(Lane::F64), 1.0), real(builder, length));
        let bytes = factors.iter().fold(one, |product, &factor| {
            let factor = real(builder, factor);
            builder.multiply(product, factor)
        });
        let is_short = builder.compare(Predicate::Less, held, bytes);
        builder.rarely(is_short, &[], |builder| {
            let start = [builder.address_value(address), builder.index(factors.len() as i64)];
            request(builder, Service::Reserve, &[&start[..], &factors].concat());
            Values::new()
        });
    }
}
