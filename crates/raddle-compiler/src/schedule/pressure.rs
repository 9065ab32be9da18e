//! Reorders independent groups so that fewer bytes are alive at once: a group that frees more than it fills
//! runs as soon as it can.

use super::{Arrays, Group, Schedule, StorageId};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Below this, keeping a producer next to its consumer matters more.
const LEAST_BYTES: usize = 1 << 20;
/// A group that frees less than this keeps its place.
const LEAST_FREED: usize = LEAST_BYTES / 16;

pub fn relieve_pressure(schedule: &mut Schedule) {
    let arrays = &schedule.arrays;
    let bytes = arrays.storages[arrays.inputs..].iter().map(|x| x.bytes);
    // Freeing that much would take a great many small buffers.
    if bytes.clone().fold(0, usize::saturating_add) < LEAST_BYTES
        || bytes.max() < Some(LEAST_FREED / 64)
    {
        return;
    }
    let effects: Vec<_> = schedule.groups.iter().map(|group| effects(group, arrays)).collect();
    let mut users = vec![0; arrays.storages.len()];
    effects.iter().flatten().for_each(|effect| users[effect.0.0] += 1);
    // What the caller sees is never freed.
    arrays
        .holds_result()
        .into_iter()
        .enumerate()
        .for_each(|(x, holds)| users[x] += usize::from(holds || x < arrays.inputs));
    let mut state = State {
        arrays,
        users,
        is_filled: (0..arrays.storages.len()).map(|x| x < arrays.inputs).collect(),
    };
    let is_free = |group: &Group| !group.works.iter().any(|work| work.is_barrier());
    let runs = schedule.groups.chunk_by(|first, second| is_free(first) && is_free(second));
    let mut order = Vec::new();
    for run in runs {
        let first = order.len();
        order.extend(
            state
                .order(&effects[first..first + run.len()])
                .into_iter()
                .map(|position| first + position),
        );
    }
    let mut groups: Vec<_> = schedule.groups.drain(..).map(Some).collect();
    schedule.groups = order.into_iter().filter_map(|position| groups[position].take()).collect();
}

/// Each buffer that `group` touches, once, with whether it writes it.
fn effects(group: &Group, arrays: &Arrays) -> Vec<(StorageId, bool)> {
    let mut effects: Vec<_> = group.works.iter().flat_map(|work| arrays.effects(work)).collect();
    effects.sort_unstable_by_key(|effect| (effect.0, !effect.1));
    effects.dedup_by_key(|effect| effect.0);
    effects
}

/// The groups that touch one buffer: its latest writer, the readers since, and all.
#[derive(Default)]
struct History {
    writer: Option<usize>,
    readers: Vec<usize>,
    all: Vec<usize>,
}

struct State<'a> {
    arrays: &'a Arrays,
    /// For each buffer, how many groups have yet to touch it, and whether one has.
    users: Vec<usize>,
    is_filled: Vec<bool>,
}

impl State<'_> {
    fn frees_memory(&self, effects: &[(StorageId, bool)]) -> bool {
        let change = |&(storage, _): &(StorageId, bool)| {
            (i128::from(!self.is_filled[storage.0]) - i128::from(self.users[storage.0] == 1))
                * self.arrays.storages[storage.0].bytes as i128
        };
        effects.iter().map(change).sum::<i128>() <= -(LEAST_FREED as i128)
    }

    /// The order for some groups, given the effects of each.
    fn order(&mut self, groups: &[Vec<(StorageId, bool)>]) -> Vec<usize> {
        let (mut waiting, mut followers) = (vec![0; groups.len()], vec![Vec::new(); groups.len()]);
        let mut histories: FxHashMap<StorageId, History> = FxHashMap::default();
        for (position, &(storage, writes)) in
            groups.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |x| (at, x)))
        {
            let History { writer, readers, all } = histories.entry(storage).or_default();
            for earlier in writer.iter().copied().chain(if writes {
                std::mem::take(readers)
            } else {
                Vec::new()
            }) {
                followers[earlier].push(position);
                waiting[position] += 1;
            }
            if writes {
                *writer = Some(position)
            } else {
                readers.push(position)
            }
            all.push(position);
        }
        let mut ready: BTreeSet<_> =
            (0..groups.len()).filter(|&position| waiting[position] == 0).collect();
        let (mut order, mut urgent) = (Vec::new(), Vec::new());
        while let Some(next) = std::iter::from_fn(|| urgent.pop())
            .find(|x| ready.remove(x))
            .or_else(|| ready.pop_first())
        {
            order.push(next);
            let mut changed = Vec::new();
            for &(storage, _) in &groups[next] {
                (self.is_filled[storage.0], self.users[storage.0]) =
                    (true, self.users[storage.0] - 1);
                changed.extend(if self.users[storage.0] == 1 {
                    &histories[&storage].all[..]
                } else {
                    &[]
                });
            }
            for &follower in &followers[next] {
                waiting[follower] -= 1;
                if waiting[follower] == 0 {
                    ready.insert(follower);
                    changed.push(follower);
                }
            }
            urgent.extend(
                changed
                    .into_iter()
                    .rev()
                    .filter(|x| ready.contains(x) && self.frees_memory(&groups[*x])),
            );
        }
        order
    }
}
