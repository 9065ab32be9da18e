//! Reorders each region so that more can be done in place.
//!
//! Checks on scalars go first, so that an array's place is known before the array is made. Whatever
//! reads an array goes before the update that would overwrite it.

use raddle_graph::{Graph, Op, Region, Rewriter, Value};
use rustc_hash::FxHashMap;

/// The most nodes that move for the sake of one, and the most readers that move for one update.
const MOST_MOVED: usize = 64;
const MOST_READERS: usize = 16;

pub fn order(mut graph: Graph) -> Graph {
    let matters = |op: &Op| {
        matches!(op, Op::Update { .. } | Op::Scatter(_) | Op::Require(_)) || op.is_control()
    };
    if graph.nodes().iter().any(|node| matters(&node.op)) {
        // The last rewrite may have hoisted a loop into a new branch, and lowering needs every result live.
        while has_dead_results(&graph) {
            graph = Rewriter::compact(&graph);
        }
        graph.reorder(order_region);
    }
    graph
}

fn has_dead_results(graph: &Graph) -> bool {
    let needed = graph.needed();
    (0..)
        .map(Value)
        .zip(graph.nodes())
        .filter(|(value, node)| node.op.is_control() && needed.contains(*value))
        .any(|(value, node)| {
            (0..node.op.regions()[0].results.len()).any(|at| !needed.contains_result(value, at))
        })
}

/// The arrays whose buffers `value` would like to take over.
pub fn overwritten(graph: &Graph, value: Value) -> Vec<Value> {
    let node = &graph[value];
    match &node.op {
        Op::Update { .. } | Op::Scatter(_) => vec![node.operands[0]],
        Op::Loop(_) => node.operands.to_vec(),
        Op::Branch(arms) => {
            let results = &arms[0].results;
            let mut captures = graph.captures(arms);
            captures.retain(|&x| results.iter().any(|&result| graph[result].kind == graph[x].kind));
            captures
        }
        _ => Vec::new(),
    }
}

struct Order {
    /// For each node, the positions of those that must come before it.
    needs: Vec<Vec<usize>>,
    is_placed: Vec<bool>,
    placed: Vec<usize>,
}

impl Order {
    /// Places the node at `position` after what it needs, if `may_move` holds for all that is not placed yet.
    fn pull(&mut self, position: usize, may_move: impl Fn(usize) -> bool) {
        let (mut moved, mut waiting) = (Vec::new(), vec![position]);
        while let Some(next) = waiting.pop() {
            if !self.is_placed[next] && !moved.contains(&next) {
                if moved.len() == MOST_MOVED || !may_move(next) {
                    return;
                }
                moved.push(next);
                waiting.extend(&self.needs[next]);
            }
        }
        moved.sort_unstable();
        moved.iter().for_each(|&position| self.is_placed[position] = true);
        self.placed.extend(moved);
    }
}

fn order_region(graph: &Graph, Region { nodes, .. }: &Region) -> Vec<Value> {
    let positions: FxHashMap<_, _> = nodes.iter().copied().zip(0..).collect();
    let (mut needs, mut latest_effect) = (Vec::new(), None);
    let mut users: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
    for (position, &value) in nodes.iter().enumerate() {
        let mut own: Vec<_> = latest_effect.into_iter().collect();
        graph.for_each_input(value, |input| {
            own.extend(positions.get(&input));
            users.entry(input).or_default().push(position);
        });
        needs.push(own);
        latest_effect = if graph[value].has_effect { Some(position) } else { latest_effect };
    }
    let mut order = Order { needs, is_placed: vec![false; nodes.len()], placed: Vec::new() };
    let node = |position: usize| &graph[nodes[position]];
    for position in
        (0..nodes.len()).filter(|&x| matches!(node(x).op, Op::Require(_) | Op::Atom { .. }))
    {
        order.pull(position, |x| {
            node(x).op.is_free()
                || node(x).kind.rank() == 0
                    && !node(x).op.has_several_results()
                    && node(x).operands.iter().all(|&x| graph[x].kind.rank() == 0)
        });
    }
    for (position, &value) in nodes.iter().enumerate() {
        let (mut read, mut readers) = (overwritten(graph, value), Vec::new());
        while let Some(users) =
            read.pop().and_then(|array| users.get(&array).map(|x| &x[..]).or(Some(&[])))
        {
            for &user in users.iter().rev().take(MOST_READERS) {
                readers.extend((user > position).then_some(user));
                read.extend(matches!(node(user).op, Op::View { .. }).then_some(nodes[user]));
            }
        }
        // Another update may move only if it starts from a fill, and so overwrites nothing.
        let only_reads =
            |x: usize| overwritten(graph, nodes[x]).iter().all(|&base| graph[base].op.is_free());
        readers
            .into_iter()
            .for_each(|reader| order.pull(reader, |x| x != position && only_reads(x)));
        order.pull(position, |_| true);
    }
    order.placed.into_iter().map(|position| nodes[position]).collect()
}
