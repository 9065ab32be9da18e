//! Which cells of a buffer each band of a group touches.

use super::overlap::are_disjoint;
use super::{Arrays, Group, StorageId, Work};
use crate::nest::Access;
use raddle_base::Size;
use rustc_hash::FxHashMap;

/// An axis of an array that an access indexes by one iterator plus an offset.
pub struct Window<'a> {
    pub axis: usize,
    /// The extents of that axis and of those after it.
    extents: &'a [Size],
    pub offset: &'a Size,
}

impl<'a> Window<'a> {
    pub fn of(access: &'a Access, iterator: usize, arrays: &'a Arrays) -> Option<Window<'a>> {
        let axis = access
            .index
            .iter()
            .position(|x| matches!(x.terms(), [(only, step)] if *only == iterator && *step == 1))?;
        Some(Window {
            axis,
            extents: &arrays[access.array].shape[axis..],
            offset: &access.index[axis].offset,
        })
    }

    /// Whether both lie along one axis of their buffer, whatever shapes their arrays give it.
    pub fn is_along(&self, other: &Window) -> bool {
        self.extents[0] == other.extents[0]
            && (self.extents == other.extents
                || Size::product(&self.extents[1..]) == Size::product(&other.extents[1..]))
    }

    pub fn coincides(&self, other: &Window) -> bool {
        self.is_along(other) && self.offset == other.offset
    }

    /// Whether an iterator of this extent covers the axis.
    pub fn is_whole(&self, extent: &Size) -> bool {
        *self.offset == 0 && self.extents[0] == *extent
    }

    /// By how many rows the axis is longer than `extent`, if those are all that the window can add.
    pub fn surplus(&self, extent: &Size) -> Option<i64> {
        self.offset.known().and((&self.extents[0] - extent).known())
    }
}

/// One access of the nest at a position in a group, and whether it writes.
pub type Touch<'a> = (usize, &'a Access, bool);

impl Group {
    /// Every access, by buffer.
    pub fn touches(&self, arrays: &Arrays) -> FxHashMap<StorageId, Vec<Touch<'_>>> {
        let mut touches: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (position, work) in self.works.iter().enumerate() {
            for (access, writes) in work.nest.accesses() {
                touches
                    .entry(arrays.storage(access.array))
                    .or_default()
                    .push((position, access, writes));
            }
        }
        touches
    }

    pub fn has_halo(&self, position: usize) -> bool {
        self.axes
            .iter()
            .any(|axis| self.works[position].nest.extents[axis.iterators[position]] != axis.extent)
    }

    /// Whether each band touches the same cells by both accesses, along every axis, as no other band does.
    pub fn keeps_bands(&self, first: Touch, second: Touch, arrays: &Arrays) -> bool {
        !self.has_halo(first.0)
            && !self.has_halo(second.0)
            && self.axes.iter().all(|axis| {
                let [first, second] =
                    [first, second].map(|x| Window::of(x.1, axis.iterators[x.0], arrays));
                first.zip(second).is_some_and(|(first, second)| first.coincides(&second))
            })
    }

    /// Whether each band writes all that it reads by `touches`, and so can have a copy of its own.
    pub fn is_self_contained(&self, touches: &[Touch], arrays: &Arrays) -> bool {
        self.axes.iter().all(|axis| {
            let first = Window::of(touches[0].1, axis.iterators[touches[0].0], arrays);
            touches.iter().all(|&(position, access, writes)| {
                let iterator = axis.iterators[position];
                first.as_ref().zip(Window::of(access, iterator, arrays)).is_some_and(
                    |(first, own)| {
                        own.is_along(first)
                            && own.surplus(&axis.extent).is_some()
                            && (!writes
                                || own.is_whole(&self.works[position].nest.extents[iterator]))
                    },
                )
            })
        })
    }

    /// A nest that could meet what another band does to a buffer, unless that `is_private` to each band.
    pub fn first_race(
        &self,
        is_private: impl Fn(StorageId, &[Touch]) -> bool,
        arrays: &Arrays,
    ) -> Option<&Work> {
        let footprint = |touch: &Touch| &self.works[touch.0].nest.extents[..];
        let may_meet = |first: &Touch, second: &Touch| {
            first.0 != second.0
                && !self.keeps_bands(*first, *second, arrays)
                && !are_disjoint((first.1, footprint(first)), (second.1, footprint(second)), arrays)
        };
        self.touches(arrays).into_iter().find_map(|(storage, touches)| {
            let is_exempt =
                is_private(storage, &touches) && self.is_self_contained(&touches, arrays);
            let mut writes = touches.iter().filter(|touch| touch.2 && !is_exempt);
            let race = writes.find(|write| {
                self.has_halo(write.0) || touches.iter().any(|other| may_meet(write, other))
            });
            race.map(|write| &self.works[write.0])
        })
    }
}
