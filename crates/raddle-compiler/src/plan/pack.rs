//! Packs buffers into one region, so that those which are never alive together share memory.

use raddle_kernel::ALIGNMENT;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// A buffer that is alive from step `first` to step `last`, both included.
#[derive(Clone, Copy, PartialEq)]
pub struct Lifetime {
    pub first: usize,
    pub last: usize,
    pub bytes: usize,
}

/// Gives each buffer an offset through `place`, and gives the size of the region.
pub fn pack<T>(mut buffers: Vec<(T, Lifetime)>, mut place: impl FnMut(T, usize)) -> usize {
    buffers.sort_by_key(|(_, lifetime)| (lifetime.first, Reverse(lifetime.bytes)));
    // Free ranges, start to end. If even the last, endless one is too short, the size given back
    // is one that no machine has.
    let mut free = BTreeMap::from([(0usize, usize::MAX)]);
    let mut alive: BinaryHeap<Reverse<(usize, usize, usize)>> = BinaryHeap::new();
    let mut size = 0;
    for (buffer, Lifetime { first, last, bytes }) in buffers {
        while let Some(&Reverse((_, mut start, end))) = alive.peek().filter(|x| x.0.0 < first) {
            alive.pop();
            if let Some((&before, _)) = free.range(..start).next_back().filter(|x| *x.1 == start) {
                start = before;
            }
            let end = free.remove(&end).unwrap_or(end);
            free.insert(start, end);
        }
        // An odd number of cache lines keeps neighbours from competing for the same cache sets.
        let bytes = (bytes.div_ceil(ALIGNMENT) | 1).saturating_mul(ALIGNMENT);
        let fitting = free.iter().filter(|(start, end)| *end - *start >= bytes);
        let Some((&start, &end)) = fitting.min_by_key(|(start, end)| *end - *start) else {
            return usize::MAX;
        };
        free.remove(&start);
        if start + bytes < end {
            free.insert(start + bytes, end);
        }
        alive.push(Reverse((last, start, start + bytes)));
        size = size.max(start + bytes);
        place(buffer, start);
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut lifetime = |_| {
            let first = random.usize(..50);
            Lifetime { first, last: first + random.usize(..5), bytes: random.usize(..5000) }
        };
        let lifetimes: Vec<_> = (0..300).map(&mut lifetime).collect();
        let mut offsets = vec![0; lifetimes.len()];
        let size = pack(lifetimes.iter().copied().enumerate().collect(), |at, offset| {
            offsets[at] = offset
        });
        for (at, (one, &start)) in lifetimes.iter().zip(&offsets).enumerate() {
            for (other, &other_start) in lifetimes[..at].iter().zip(&offsets) {
                let together = one.first <= other.last && other.first <= one.last;
                assert!(
                    !together
                        || start + one.bytes <= other_start
                        || other_start + other.bytes <= start
                );
            }
        }
        assert!(size < lifetimes.iter().map(|lifetime| lifetime.bytes).sum::<usize>() / 4);
    }
}
