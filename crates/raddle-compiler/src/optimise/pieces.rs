//! Cuts cell-by-cell work where the rows that it reads are joined, as by a roll, so that they need no copy.
//!
//! What is computed from such rows is a concatenation in turn, whose parts are built where they end up.

use super::simplify::Simplifier;
use raddle_base::{Affine, ScalarOp, Size};
use raddle_graph::{Graph, Node, Op, Rewriter, Value};
use rustc_hash::FxHashSet;

/// The edges of shorter rows take longer than a copy does.
const SHORTEST_ROW: i64 = 128;
const MOST_PIECES: usize = 5;

/// Whether `node` joins a few parts of other arrays, or constants, into long rows.
fn only_copies(graph: &Graph, node: &Node) -> bool {
    let is_copied = |&part: &Value| match graph[part].op {
        Op::Concatenate { .. } => graph[part].operands.iter().all(|&x| graph[x].op.is_free()),
        Op::Parameter(_) => true,
        ref op => op.is_free() || graph[part].kind.count() == 1,
    };
    matches!(node.op, Op::Concatenate { axis } if axis + 1 == node.kind.rank()
        && node.kind.shape[axis].least(graph) >= SHORTEST_ROW)
        && node.operands.len() <= MOST_PIECES
        && node.operands.iter().all(is_copied)
}

impl Simplifier<'_> {
    /// Where each part of the rows `joined` ends.
    fn ends(&self, joined: Value) -> Vec<Size> {
        let (parts, mut end) = (self.graph[joined].operands.iter(), Size::ZERO);
        let axis = self.graph[joined].kind.rank() - 1;
        parts
            .map(|&part| {
                end = &end + &self.graph[part].kind.shape[axis];
                end.clone()
            })
            .collect()
    }

    /// Ends that include those of all of `joined`, if a few do.
    fn common_ends(&self, joined: &[Value]) -> Option<Vec<Size>> {
        let all: Vec<_> = joined.iter().map(|&x| self.ends(x)).collect();
        if all.iter().all(|ends| *ends == all[0]) {
            return all.into_iter().next();
        }
        let mut ends = all.iter().flatten().map(Size::known).collect::<Option<Vec<_>>>()?;
        ends.sort_unstable();
        ends.dedup();
        (ends.len() <= MOST_PIECES).then(|| ends.into_iter().map(Size::from).collect())
    }

    fn in_pieces(&mut self, op: ScalarOp, node: &Node, cut: &FxHashSet<Value>) -> Option<Value> {
        // A slice of joined rows is joined from slices.
        let mut joined = |x: Value| match self.graph[x].clone() {
            _ if cut.contains(&x) => Some(x),
            view @ Node { op: Op::View { .. }, .. } if cut.contains(&view.operands[0]) => {
                // Copying a row costs little beside the work on a broadcast of it.
                let [own, whole] = [x, view.operands[0]].map(|x| self.graph.most_cells(x));
                let last = view.kind.rank().checked_sub(1).filter(|_| own <= whole)?;
                self.view_of_parts(&view)
                    .filter(|&x| self.graph[x].op == Op::Concatenate { axis: last })
            }
            _ => None,
        };
        let own: Vec<_> = node.operands.iter().map(|&x| (x, joined(x))).collect();
        let joined: Vec<_> = own.iter().filter_map(|x| x.1).collect();
        let (ends, axis) = (self.common_ends(&joined)?, node.kind.rank() - 1);
        let (mut index, mut shape) = (Affine::identity(axis + 1), node.kind.shape.clone());
        let mut pieces = Vec::new();
        for (position, end) in ends.iter().enumerate() {
            shape[axis] = end - &index[axis].offset;
            let mut piece = |&(x, joined): &(Value, Option<Value>)| {
                let piece = match joined.filter(|&joined| self.ends(joined) == ends) {
                    Some(joined) => self.graph[joined].operands[position],
                    None => self.view(x, index.clone(), &shape),
                };
                self.gathered_rows(piece).unwrap_or(piece)
            };
            let operands: Vec<_> = own.iter().map(&mut piece).collect();
            pieces.push(self.scalar(op, &operands));
            index[axis].offset = end.clone();
        }
        Some(self.add(Op::Concatenate { axis }, &pieces))
    }
}

pub fn cut_at_joins(graph: Graph) -> Graph {
    if !graph.nodes().iter().any(|node| only_copies(&graph, node)) {
        return graph;
    }
    let mut cut = FxHashSet::default();
    Rewriter::run(&graph, |rewriter, _, node| {
        let mut simplifier = Simplifier { graph: &mut rewriter.new, source: node.source };
        let pieces = match &node.op {
            &Op::Scalar(op) => simplifier.in_pieces(op, &node, &cut),
            Op::View { index, shape } => {
                return simplifier.view(node.operands[0], index.clone(), shape);
            }
            _ => only_copies(simplifier.graph, &node)
                .then(|| simplifier.add(node.op.clone(), &node.operands)),
        };
        cut.extend(pieces);
        pieces.unwrap_or_else(|| rewriter.keep(node))
    })
}
