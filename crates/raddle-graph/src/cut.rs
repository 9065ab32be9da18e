//! Which values to keep so that others can be computed again: a minimum cut, by maximum flow.

use crate::{Graph, Value};
use raddle_base::Size;
use rustc_hash::{FxHashMap, FxHashSet};

/// The price of a value that cannot be kept.
pub const ENDLESS: u64 = u64::MAX / 2;

impl Graph {
    /// The cheapest values from which `wanted` can be had. `price` gives what keeping a value costs, and whether
    /// it can be computed again from its inputs instead.
    pub fn cheapest_cut(
        &self,
        wanted: &[Value],
        price: impl Fn(Value) -> (u64, bool),
    ) -> FxHashSet<Value> {
        let (mut network, mut entries) =
            (Network(vec![Vec::new(); 2], Vec::new()), FxHashMap::default());
        // Each value is an edge, from its entry to the next vertex.
        let mut demands: Vec<_> = wanted.iter().map(|&value| (value, SINK)).collect();
        while let Some((value, user)) = demands.pop() {
            let entry = *entries.entry(value).or_insert_with(|| {
                let (entry, (price, is_repeatable)) = (network.0.len(), price(value));
                network.0.resize(entry + 2, Vec::new());
                network.connect(entry, entry + 1, price);
                match is_repeatable {
                    true => self.for_each_input(value, |input| demands.push((input, entry))),
                    false => network.connect(SOURCE, entry, ENDLESS),
                }
                let atoms = self[value].kind.shape.iter().flat_map(Size::atoms);
                demands.extend(atoms.map(|atom| (Value(atom.id), SINK)));
                entry
            });
            network.connect(entry + 1, user, ENDLESS);
        }
        let drains = network.saturate();
        entries
            .into_iter()
            .filter(|&(_, entry)| !drains[entry] && drains[entry + 1])
            .map(|x| x.0)
            .collect()
    }
}

const SOURCE: usize = 0;
const SINK: usize = 1;

/// The edges at each vertex, and each edge's end and spare capacity. Edges `2k` and `2k + 1` are opposites.
struct Network(Vec<Vec<usize>>, Vec<(usize, u64)>);

impl Network {
    fn connect(&mut self, from: usize, to: usize, capacity: u64) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            self.0[from].push(self.1.len());
            self.1.push((to, capacity));
        }
    }

    /// Sends all the flow that fits, and gives for each vertex whether it can still reach the sink.
    fn saturate(&mut self) -> Vec<bool> {
        loop {
            let mut onward = vec![None; self.0.len()];
            let mut queue = std::collections::VecDeque::from([SINK]);
            while let Some(vertex) = queue.pop_front().filter(|_| onward[SOURCE].is_none()) {
                for &edge in &self.0[vertex] {
                    let before = self.1[edge].0;
                    if self.1[edge ^ 1].1 > 0 && before != SINK && onward[before].is_none() {
                        onward[before] = Some(edge ^ 1);
                        queue.push_back(before);
                    }
                }
            }
            let path: Vec<_> =
                std::iter::successors(onward[SOURCE], |&edge| onward[self.1[edge].0]).collect();
            let Some(flow) = path.iter().map(|&edge| self.1[edge].1).min() else {
                return onward
                    .iter()
                    .enumerate()
                    .map(|(vertex, x)| vertex == SINK || x.is_some())
                    .collect();
            };
            for edge in path {
                self.1[edge].1 -= flow;
                self.1[edge ^ 1].1 += flow;
            }
        }
    }
}
