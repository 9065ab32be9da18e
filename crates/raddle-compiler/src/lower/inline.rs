//! Decides which values are computed where they are used, and which are stored.
//!
//! Storing is not the last word: a stored value that only nests over the same space read is merged
//! away again, and one that stays inside a band shrinks to scratch.

use crate::optimise::is_reshaping_view;
use raddle_base::{ScalarOp, Size};
use raddle_graph::{Graph, Node, Op, Region, Value};
use raddle_kernel::arithmetic;
use smallvec::SmallVec;

/// The most expressions in one inlined tree, which also bounds the depth of recursion over it.
const LARGEST_TREE: u32 = 120;
/// A value that is read in a few pieces is computed piece by piece, if it is large enough to repay the code.
const MOST_PIECES: u32 = 4;
/// That takes fewer cells in a loop.
const LEAST_IN_PIECES: [i64; 2] = [4096, 64];
const LEAST_SCATTERED: i64 = 64;
/// A reduction over this many cells or fewer is written out as scalar operations.
const LONGEST_UNROLLED: i64 = 4;

/// How a value's cells are read, looking through views.
#[derive(Clone, Copy, Default)]
struct Demand {
    sites: u32,
    /// The cells that those read together, as a share of its own.
    share: f64,
    /// Whether a site reads some cell more than once.
    repeated: bool,
    /// Whether a user needs it to lie in memory.
    in_memory: bool,
    /// Whether an update, a loop or a region's end would take over its buffer, if it had one.
    is_taken_over: bool,
    /// Whether a loop reads it that it is outside of.
    is_hoisted: bool,
    is_in_loop: bool,
}

/// What computing one cell takes, given the decisions about the operands.
#[derive(Clone, Copy, Default)]
struct Effort {
    instructions: u32,
    /// The arrays as large as the value itself that are read.
    streams: u32,
    expressions: u32,
}

const LOAD: Effort = Effort { instructions: 0, streams: 1, expressions: 1 };

/// The number of cells that a small reduction combines, if `node` is one.
pub fn unrolled_length(graph: &Graph, node: &Node) -> Option<i64> {
    let Op::Reduce { axes, .. } = node.op else { return None };
    let shape = &graph[node.operands[0]].kind.shape;
    Size::product(axes.iter().map(|axis| &shape[axis])).known().filter(|&x| x <= LONGEST_UNROLLED)
}

/// Notes for each value inside `region` how many loops are around it, and how the region's results are read.
fn survey(
    graph: &Graph,
    region: &Region,
    depth: u32,
    (depths, demands): (&mut [u32], &mut [Demand]),
) {
    region.parameters.iter().chain(&region.nodes).for_each(|value| depths[value.index()] = depth);
    for op in region.nodes.iter().map(|&value| &graph[value].op).filter(|op| op.is_control()) {
        let depth = depth + u32::from(matches!(op, Op::Loop(_)));
        for inner in op.regions() {
            survey(graph, inner, depth, (depths, demands));
            for (position, &result) in inner.results.iter().enumerate() {
                let demand = &mut demands[result.index()];
                (demand.sites, demand.share) = (demand.sites + 1, demand.share + 1.0);
                demand.is_hoisted |= depths[result.index()] < depth;
                // The row of a stack is written from its expression, and so is anything that is free.
                let is_row = matches!(op, Op::Loop(repeat) if repeat.stacked[position]);
                demand.in_memory |= !is_row && !graph[result].op.is_free();
                demand.is_taken_over |= !is_row;
            }
        }
    }
}

fn live_nodes<'a>(
    graph: &'a Graph,
    live: &'a [bool],
) -> impl DoubleEndedIterator<Item = Value> + 'a {
    (0..live.len() as u32)
        .map(Value)
        .filter(|x| live[x.index()] && !matches!(graph[*x].op, Op::Parameter(_)))
}

fn demands(graph: &Graph, live: &[bool]) -> Vec<Demand> {
    let (mut demands, mut depths) = (vec![Demand::default(); live.len()], vec![0; live.len()]);
    survey(graph, &graph.body, 0, (&mut depths, &mut demands));
    graph.body.results.iter().for_each(|result| demands[result.index()].in_memory = true);
    for value in live_nodes(graph, live).rev() {
        demands[value.index()].is_in_loop = depths[value.index()] > 0;
        let (node, own) = (&graph[value], demands[value.index()]);
        for (position, &operand) in node.operands.iter().enumerate() {
            let demand = &mut demands[operand.index()];
            let grows = graph.most_cells(value) > graph.most_cells(operand);
            demand.is_hoisted |= depths[operand.index()] < depths[value.index()];
            match &node.op {
                Op::View { .. } => {
                    demand.is_hoisted |= own.is_hoisted;
                    demand.sites =
                        demand.sites.saturating_add(own.sites + u32::from(own.in_memory));
                    let part =
                        graph.most_cells(value) as f64 / graph.most_cells(operand).max(1) as f64;
                    demand.share += (own.share + f64::from(u8::from(own.in_memory))) * part;
                    demand.repeated |= own.repeated || grows;
                    continue;
                }
                Op::Scalar(_) if node.operands[..position].contains(&operand) => continue,
                Op::Reshape(_) | Op::Mark | Op::External(_) | Op::Branch(_) => {
                    demand.in_memory = true
                }
                Op::Update { .. } | Op::Scatter(_) if position == 0 => demand.is_taken_over = true,
                Op::Loop(_) => demand.is_taken_over = true,
                Op::Gather => demand.repeated |= position == 0 || grows,
                // A scatter of short rows is scalar code, so its values are better computed beforehand.
                Op::Scatter(_) if position == 1 => {
                    let rows = graph.most_cells(node.operands[2]);
                    demand.repeated |= rows >= LEAST_SCATTERED
                        && graph.most_cells(operand) / rows <= LONGEST_UNROLLED;
                }
                Op::Scatter(_) => {
                    demand.repeated |=
                        graph.most_cells(node.operands[1]) > graph.most_cells(operand);
                }
                Op::Contract(labels) => {
                    let (own, other) =
                        [(&labels.left, &labels.right), (&labels.right, &labels.left)][position];
                    let extents = other.iter().zip(&graph[node.operands[1 - position]].kind.shape);
                    demand.repeated |=
                        extents.into_iter().any(|(label, x)| *x != 1 && !own.contains(label));
                }
                _ => {}
            }
            (demand.sites, demand.share) = (demand.sites.saturating_add(1), demand.share + 1.0);
        }
    }
    demands
}

/// For each value, whether it is stored. Parameters are.
pub fn stored_values(graph: &Graph, live: &[bool]) -> Vec<bool> {
    let demands = demands(graph, live);
    let (mut stored, mut efforts) = (vec![true; live.len()], vec![LOAD; live.len()]);
    for value in live_nodes(graph, live) {
        let (node, demand) = (&graph[value], demands[value.index()]);
        let inlined = effort(graph, value, &efforts).filter(|effort| {
            let is_cheap = match (demand.repeated, effort.streams) {
                // One cell is computed once, outside every loop.
                _ if graph.most_cells(value) == 1 => effort.instructions <= 12,
                (true, streams) => streams <= 1 && effort.instructions <= 1,
                (false, 0) => effort.instructions <= 12,
                (false, streams) => streams == 1 && effort.instructions <= 4,
            };
            // A view is as cheap as its operand, whose own demand counted the view's.
            let is_in_pieces = demand.sites <= MOST_PIECES
                && demand.share < 1.001
                && graph.most_cells(value) >= LEAST_IN_PIECES[usize::from(demand.is_in_loop)];
            let is_read_once = (demand.sites <= 1 || is_in_pieces) && !demand.repeated;
            let may_inline = !demand.is_hoisted && effort.expressions <= LARGEST_TREE;
            // Stored, this is only another shape of its operand's buffer.
            let is_alias = demand.is_taken_over
                && is_reshaping_view(graph, value)
                && stored[node.operands[0].index()];
            let is_position = matches!(node.op, Op::Scalar(ScalarOp::Cast(_)))
                && matches!(graph[node.operands[0]].op, Op::Iota { .. });
            !demand.in_memory
                && !is_alias
                && (node.op.is_free() || is_position || may_inline && (is_read_once || is_cheap))
        });
        stored[value.index()] = inlined.is_none();
        efforts[value.index()] = inlined.unwrap_or(LOAD);
    }
    stored
}

/// The effort of computing a cell of `value` in place, if that can be done.
fn effort(graph: &Graph, value: Value, efforts: &[Effort]) -> Option<Effort> {
    let node = &graph[value];
    let (instructions, copies) = match node.op {
        Op::Fill { .. } | Op::View { .. } => (0, 1),
        Op::Iota { .. } | Op::Gather => (2, 1),
        Op::Check(_) => (3, 1),
        Op::Scalar(op) => {
            let dtypes: SmallVec<_, 3> =
                node.operands.iter().map(|&x| graph[x].kind.dtype).collect();
            (arithmetic::cost(op, &dtypes), 1)
        }
        _ => (2, unrolled_length(graph, node)?.max(1) as u32),
    };
    let mut total = Effort { instructions, streams: 0, expressions: 1 };
    for (position, &operand) in node.operands.iter().enumerate() {
        if !node.operands[..position].contains(&operand) {
            let part = efforts[operand.index()];
            total.instructions += part.instructions;
            total.expressions += part.expressions;
            total.streams +=
                part.streams * u32::from(graph.most_cells(operand) >= graph.most_cells(value));
        }
    }
    let [instructions, streams, expressions] =
        [total.instructions, total.streams, total.expressions].map(|x| x * copies);
    Some(Effort { instructions, streams, expressions })
}
