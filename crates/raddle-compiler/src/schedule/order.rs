//! Keeps clusters of nests in an order that respects their reads and writes, while each new nest
//! either joins an earlier cluster or starts one. Merging and banding both work this way.

use super::{Arrays, Work};
use std::cmp::Reverse;

/// How many clusters may be moved to make way for one join, and how far back a join may reach.
/// These keep the passes linear.
const MOST_MOVED: usize = 32;
const FURTHEST: usize = 256;
/// How many clusters a nest is offered to.
const MOST_CANDIDATES: usize = 4;

#[derive(Clone, Default)]
struct History {
    writer: Option<usize>,
    /// The clusters that have read the buffer since it was written.
    readers: Vec<usize>,
}

struct Order {
    sequence: Vec<usize>,
    positions: Vec<usize>,
    /// For each cluster, those that must run before it.
    needs: Vec<Vec<usize>>,
}

impl Order {
    /// The clusters after `target` that `needs` leads to, or `None` if they cannot run before it.
    fn in_the_way(&self, target: usize, needs: &[usize]) -> Option<Vec<usize>> {
        let is_later = |&cluster: &usize| self.positions[cluster] > self.positions[target];
        let mut found: Vec<_> = needs.iter().copied().filter(is_later).collect();
        for next in 0.. {
            let Some(&cluster) = found.get(next) else { break };
            if self.needs[cluster].contains(&target) || found.len() > MOST_MOVED {
                return None;
            }
            for earlier in self.needs[cluster].iter().copied().filter(is_later) {
                if !found.contains(&earlier) {
                    found.push(earlier);
                }
            }
        }
        Some(found)
    }

    fn move_before(&mut self, target: usize, moved: &[usize]) {
        let first = self.positions[target];
        let Some(last) = moved.iter().map(|&cluster| self.positions[cluster]).max() else { return };
        self.sequence[first..=last].sort_by_key(|cluster| !moved.contains(cluster));
        (first..=last).for_each(|position| self.positions[self.sequence[position]] = position);
    }
}

/// What the nests are gathered into.
pub trait Cluster: Sized {
    /// A nest, with whatever has been worked out about it.
    type Member: AsRef<Work>;

    fn start(member: Self::Member, arrays: &Arrays) -> Self;

    /// Takes `member` in, or gives it back. Nothing between the two stands in the way.
    fn join(&mut self, member: Self::Member, arrays: &Arrays) -> Option<Self::Member>;
}

/// Offers each member to the clusters that last touched its buffers, latest first.
pub fn cluster<C: Cluster>(
    members: impl IntoIterator<Item = C::Member>,
    arrays: &Arrays,
) -> Vec<C> {
    let mut order = Order { sequence: Vec::new(), positions: Vec::new(), needs: Vec::new() };
    let mut histories = vec![History::default(); arrays.storages.len()];
    let mut clusters: Vec<C> = Vec::new();
    // The first cluster after the latest barrier.
    let mut floor = 0;
    for member in members {
        if member.as_ref().is_barrier() {
            floor = clusters.len() + 1;
        }
        let effects: Vec<_> = arrays.effects(member.as_ref()).collect();
        let mut needs = Vec::new();
        // Scalar work is worth joining to whatever came last, to save a function.
        let is_scalar = member.as_ref().nest.extents.is_empty();
        let mut candidates: Vec<_> =
            order.sequence.last().copied().filter(|_| is_scalar).into_iter().collect();
        for &(storage, writes) in &effects {
            let History { writer, readers } = &histories[storage.0];
            needs.extend(writer.iter().chain(if writes { &readers[..] } else { &[] }));
            if is_scalar || arrays.storages[storage.0].bytes > 8 {
                candidates.extend(writer.iter().chain(readers.last()));
            }
        }
        needs.sort_unstable();
        needs.dedup();
        candidates.sort_unstable_by_key(|&cluster| Reverse(order.positions[cluster]));
        candidates.dedup();
        candidates.retain(|&cluster| {
            cluster >= floor && order.positions[cluster] + FURTHEST >= clusters.len()
        });

        let (mut waiting, mut home) = (Some(member), clusters.len());
        for &target in candidates.iter().take(MOST_CANDIDATES) {
            let Some(moved) = order.in_the_way(target, &needs) else { continue };
            waiting = waiting.and_then(|member| clusters[target].join(member, arrays));
            if waiting.is_none() {
                order.move_before(target, &moved);
                home = target;
                break;
            }
        }
        if let Some(member) = waiting {
            clusters.push(C::start(member, arrays));
            order.sequence.push(home);
            order.positions.push(home);
            order.needs.push(Vec::new());
        }
        needs.retain(|need| *need != home && !order.needs[home].contains(need));
        order.needs[home].extend(needs);
        for (storage, writes) in effects {
            let history = &mut histories[storage.0];
            if writes {
                *history = History { writer: Some(home), readers: Vec::new() };
            } else if history.readers.last() != Some(&home) {
                history.readers.push(home);
            }
        }
    }
    let mut placed: Vec<_> = clusters.into_iter().zip(order.positions).collect();
    placed.sort_by_key(|(_, position)| *position);
    placed.into_iter().map(|(cluster, _)| cluster).collect()
}
