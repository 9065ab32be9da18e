//! Which values to keep so that others can be computed again: a minimum cut, by maximum flow.

use crate::{Graph, Value};
use raddle_base::Size;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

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

    /// Sends all the flow that fits, by Dinic's method, and gives for each vertex whether it can still reach
    /// the sink.
    fn saturate(&mut self) -> Vec<bool> {
        loop {
            let distances = self.distances();
            if distances[SOURCE].is_none() {
                return distances.iter().map(Option::is_some).collect();
            }
            self.fill_shortest_paths(&distances);
        }
    }

    /// How many edges with room lie between each vertex and the sink.
    fn distances(&self) -> Vec<Option<usize>> {
        let (mut distances, mut queue) =
            (vec![None; self.vertices.len()], VecDeque::from([(SINK, 0)]));
        distances[SINK] = Some(0);
        while let Some((vertex, distance)) = queue.pop_front() {
            for &edge in &self.vertices[vertex] {
                let before = self.edges[edge].end;
                if self.edges[edge ^ 1].spare > 0 && distances[before].is_none() {
                    distances[before] = Some(distance + 1);
                    queue.push_back((before, distance + 1));
                }
            }
        }
        distances
    }

    fn fill_shortest_paths(&mut self, distances: &[Option<usize>]) {
        // How many of each vertex's edges have proved to lead nowhere.
        let (mut spent, mut path) = (vec![0; self.vertices.len()], Vec::<usize>::new());
        let end =
            |edges: &[Edge], path: &[usize]| path.last().map_or(SOURCE, |&edge| edges[edge].end);
        loop {
            let vertex = end(&self.edges, &path);
            if vertex == SINK {
                let flow = path.iter().map(|&edge| self.edges[edge].spare).min().unwrap_or(0);
                for edge in path.drain(..) {
                    self.edges[edge].spare -= flow;
                    self.edges[edge ^ 1].spare += flow;
                }
            } else if let Some(&edge) = self.vertices[vertex].get(spent[vertex]) {
                let Edge { end, spare } = self.edges[edge];
                match spare > 0 && distances[end].map(|x| x + 1) == distances[vertex] {
                    true => path.push(edge),
                    false => spent[vertex] += 1,
                }
            } else if path.pop().is_some() {
                spent[end(&self.edges, &path)] += 1;
            } else {
                return;
            }
        }
    }
}
