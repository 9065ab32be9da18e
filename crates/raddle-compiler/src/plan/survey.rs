//! What the passes that place buffers need to know of the steps.

use crate::nest::{Access, Nest, loaded_terms};
use crate::schedule::{Arrays, Construct, StorageId, Work, constructs};
use raddle_base::{Affine, Size};

pub struct Survey {
    /// For each buffer, the positions that touch it, in order.
    pub touches: Vec<Vec<usize>>,
    /// For each position, the loops and branches around it, outermost first.
    pub around: Vec<Vec<Construct>>,
    pub holds_result: Vec<bool>,
}

impl Survey {
    pub fn new(works: &[Work], arrays: &Arrays) -> Survey {
        let mut touches = vec![Vec::new(); arrays.storages.len()];
        for (position, work) in works.iter().enumerate() {
            arrays.effects(work).for_each(|(storage, _)| touches[storage.0].push(position));
        }
        touches.iter_mut().for_each(Vec::dedup);
        let mut around = vec![Vec::new(); works.len() + 1];
        for construct in constructs(works.iter()).into_iter().rev() {
            around[construct.first..=construct.last].iter_mut().for_each(|x| x.push(construct));
        }
        Survey { touches, around, holds_result: arrays.holds_result() }
    }

    /// The positions from `first` to `last` that touch `storage`.
    pub fn touching(&self, storage: StorageId, first: usize, last: usize) -> &[usize] {
        let all = &self.touches[storage.0];
        &all[all.partition_point(|&x| x < first)..all.partition_point(|&x| x <= last)]
    }
}

/// The index in the target of each cell of the source, if `nest` copies each of those once.
pub fn placement(nest: &Nest, arrays: &Arrays) -> Option<Vec<Affine>> {
    let (load, target) = nest.as_copy()?;
    loaded_terms(&target.index).next().is_none().then_some(())?;
    let inverse = Affine::inverse(&load.index, &nest.extents, &arrays[load.array].shape)?;
    Some(target.index.iter().map(|index| index.compose(&inverse)).collect())
}

/// Whether `nest` copies all of one buffer to all of another, byte for byte.
pub fn is_whole(nest: &Nest, arrays: &Arrays) -> bool {
    nest.as_copy().filter(|_| placement(nest, arrays).is_some()).is_some_and(|(load, target)| {
        let count = |access: &Access| Size::product(&arrays[access.array].shape);
        count(load) == count(target) && arrays.address(load) == arrays.address(target)
    })
}
