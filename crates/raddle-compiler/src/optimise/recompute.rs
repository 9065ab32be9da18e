//! Lowers a high peak of memory, as between a forward and a backward pass, by computing cell-by-cell work
//! again after it.
//!
//! What is kept across the peak is a minimum cut. Later nodes start from an [`Op::Mark`] of each kept value,
//! so that their work is not shared with the earlier nodes' again.

use crate::Machine;
use raddle_graph::{Copier, ENDLESS, Graph, Op, Rewriter, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// A smaller saving is not worth the arithmetic.
const LEAST_SAVED_BYTES: usize = 128 << 20;
/// These keep the pass linear.
const MOST_KEPT: usize = 4096;
const LONGEST_CHAIN: u32 = 40;

fn bytes(graph: &Graph, value: Value) -> u64 {
    let node = &graph[value];
    let count = if matches!(node.op, Op::Parameter(_)) {
        0
    } else {
        node.kind.count().known().unwrap_or(0)
    };
    count as u64 * node.kind.dtype.bytes() as u64
}

/// The position of the node before which most bytes are alive.
fn peak(graph: &Graph) -> usize {
    let (nodes, mut last_reads) = (&graph.body.nodes, FxHashMap::default());
    let mut changes = vec![0i128; nodes.len() + 1];
    last_reads.extend(graph.body.results.iter().map(|&result| (result, nodes.len())));
    for (position, &value) in nodes.iter().enumerate().rev() {
        let Some(&last) = last_reads.get(&value).or(graph[value].has_effect.then_some(&position))
        else {
            continue;
        };
        let is_alias = graph[value].op.is_free() || matches!(graph[value].op, Op::Reshape(_));
        let (own, time) =
            if is_alias { (0, last) } else { (i128::from(bytes(graph, value)), position) };
        changes[position] += own;
        changes[last] -= own;
        graph.for_each_input(value, |input| {
            _ = last_reads.entry(input).and_modify(|x| *x = time.max(*x)).or_insert(time)
        });
    }
    let alive =
        changes.iter().scan(0, |alive, change| Some(std::mem::replace(alive, *alive + change)));
    alive.enumerate().max_by_key(|(_, alive)| *alive).map_or(0, |(position, _)| position)
}

/// Appends `value` computed again from `kept`, unless that has been done.
fn again(
    graph: &mut Graph,
    value: Value,
    kept: &FxHashSet<Value>,
    (copier, done): (&mut Copier, &mut FxHashSet<Value>),
) {
    if !done.insert(value) {
        return;
    }
    let op = &graph[value].op;
    if kept.contains(&value) || !op.is_free() && !matches!(op, Op::Scalar(_)) {
        return copier.bind(value, graph.add(Op::Mark, &[value], graph[value].source));
    }
    graph[value]
        .operands
        .clone()
        .into_iter()
        .for_each(|operand| again(graph, operand, kept, (copier, done)));
    copier.node(graph, value);
}

/// Gives nothing unless it could save much, if every value were stored whole.
pub fn recompute(graph: &Graph, machine: &Machine) -> Option<Graph> {
    let least_saved = machine.vast(LEAST_SAVED_BYTES) as u64;
    // Cell-by-cell work alone is likely to fuse, and so never to be stored at all.
    let products =
        graph.body.nodes.iter().filter(|&&value| matches!(graph[value].op, Op::Contract(_)));
    if products.map(|&value| bytes(graph, value)).fold(0, u64::saturating_add) < least_saved {
        return None;
    }
    let (turn, live, mut lengths) = (peak(graph), graph.live(), FxHashMap::default());
    let (early, late) = graph.body.nodes.split_at(turn.min(graph.body.nodes.len()));
    // For each early value that can be computed again, the longest chain of such values that leads to it.
    for &value in early {
        let node = &graph[value];
        let mut is_plain = node.op.is_free() || matches!(node.op, Op::Scalar(_));
        node.op.for_each_size(|size| is_plain &= size.known().is_some());
        let takes_floats = node.operands.iter().any(|&x| graph[x].kind.dtype.is_float());
        let length = 1 + node.operands.iter().filter_map(|x| lengths.get(x)).max().unwrap_or(&0);
        let is_float_or_choice = node.kind.dtype.is_float() || takes_floats || node.op.is_free();
        if is_plain
            && is_float_or_choice
            && length <= LONGEST_CHAIN
            && node.kind.count().known().is_some()
        {
            lengths.insert(value, length);
        }
    }
    let (is_early, mut wanted) = (FxHashSet::from_iter(early.iter().copied()), Vec::new());
    let readers = late.iter().filter(|x| live[x.index()]);
    readers.for_each(|&reader| {
        graph.for_each_input(reader, |x| wanted.extend(is_early.contains(&x).then_some(x)))
    });
    wanted.extend(graph.body.results.iter().filter(|x| is_early.contains(x)));
    wanted.sort_unstable();
    wanted.dedup();
    if wanted.len() > MOST_KEPT {
        return None;
    }
    let cut = |may_repeat: &dyn Fn(Value) -> bool| {
        let price = |x: Value| {
            if graph[x].op.is_free() && may_repeat(x) { ENDLESS } else { bytes(graph, x) }
        };
        let kept = graph.cheapest_cut(&wanted, |x| (price(x), may_repeat(x)));
        (kept.iter().map(|&x| bytes(graph, x)).sum::<u64>(), kept)
    };
    let (before, _) = cut(&|x| lengths.contains_key(&x) && graph[x].op.is_free());
    let (after, kept) = cut(&|x| lengths.contains_key(&x) && !graph.body.results.contains(&x));
    if before.saturating_sub(after) < least_saved.max(before / 4) {
        return None;
    }
    let repeated: Vec<_> =
        wanted.into_iter().filter(|x| lengths.contains_key(x) && !kept.contains(x)).collect();
    let is_late = FxHashSet::from_iter(late.iter().copied());
    let (mut copier, mut done, mut known) = (Copier::default(), FxHashSet::default(), None);
    Some(Rewriter::run(graph, |rewriter, old, mut node| {
        if is_late.contains(&old) {
            let kept = known.get_or_insert_with(|| {
                kept.iter()
                    .filter(|x| !graph[**x].op.has_several_results())
                    .map(|&x| rewriter.replacement(x))
                    .collect()
            });
            for (operand, _) in node
                .operands
                .iter_mut()
                .zip(&graph[old].operands)
                .filter(|x| repeated.binary_search(x.1).is_ok())
            {
                again(&mut rewriter.new, *operand, kept, (&mut copier, &mut done));
                *operand = copier.value(*operand);
            }
        }
        rewriter.keep(node)
    }))
}
