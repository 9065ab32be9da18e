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
            (Network { vertices: vec![Vec::new(); 2], edges: Vec::new() }, FxHashMap::default());
        // Each value is an edge, from its entry to the next vertex.
        let mut demands: Vec<_> = wanted.iter().map(|&value| (value, SINK)).collect();
        while let Some((value, user)) = demands.pop() {
            let entry = *entries.entry(value).or_insert_with(|| {
                let (entry, (price, is_repeatable)) = (network.vertices.len(), price(value));
                network.vertices.resize(entry + 2, Vec::new());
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

struct Network {
    /// The edges that leave each vertex.
    vertices: Vec<Vec<usize>>,
    /// Edges `2k` and `2k + 1` are opposites.
    edges: Vec<Edge>,
}

struct Edge {
    end: usize,
    /// What more it can carry.
    spare: u64,
}

impl Network {
    fn connect(&mut self, from: usize, to: usize, capacity: u64) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            self.vertices[from].push(self.edges.len());
            self.edges.push(Edge { end: to, spare: capacity });
        }
    }

    /// Sends all the flow that fits, and gives for each vertex whether it can still reach the sink.
    fn saturate(&mut self) -> Vec<bool> {
        loop {
            let mut onward = vec![None; self.vertices.len()];
            let mut queue = std::collections::VecDeque::from([SINK]);
            while let Some(vertex) = queue.pop_front().filter(|_| onward[SOURCE].is_none()) {
                for &edge in &self.vertices[vertex] {
                    let before = self.edges[edge].end;
                    if self.edges[edge ^ 1].spare > 0 && before != SINK && onward[before].is_none()
                    {
                        onward[before] = Some(edge ^ 1);
                        queue.push_back(before);
                    }
                }
            }
            let path: Vec<_> =
                std::iter::successors(onward[SOURCE], |&edge| onward[self.edges[edge].end])
                    .collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].spare).min() else {
                return onward
                    .iter()
                    .enumerate()
                    .map(|(vertex, x)| vertex == SINK || x.is_some())
                    .collect();
            };
            for edge in path {
                self.edges[edge].spare -= flow;
                self.edges[edge ^ 1].spare += flow;
            }
        }
    }
}
