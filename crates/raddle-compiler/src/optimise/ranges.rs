//! The range of an integer array, which settles comparisons and so drops the checks and wraps of indices.

use super::simplify::Simplifier;
use raddle_base::{BinaryOp, Comparison, ScalarOp};
use raddle_graph::{Graph, Op, Value};

/// How far back an array's making is followed.
const DEEPEST: usize = 6;

type Range = (i128, i128);

/// The least and the greatest that a cell of the integer array `value` can be.
fn range(graph: &Graph, value: Value, depth: usize) -> Range {
    let node = &graph[value];
    let whole = node.kind.dtype.integer_range();
    let of = |position: usize| range(graph, node.operands[position], depth + 1);
    let either = |first: Range, second: Range| (first.0.min(second.0), first.1.max(second.1));
    let found = match node.op {
        Op::Fill { value, .. } => Some((value.to_integer(), value.to_integer())),
        _ if depth == DEEPEST => None,
        Op::Iota { ref value, ref shape } => {
            // A bound near the end of the type may stand for one beyond it, where the value wraps.
            let is_exact = |x: &(i64, i64)| x.0 > i64::MIN / 2 && x.1 < i64::MAX / 2;
            value.range(shape, graph).filter(is_exact).map(|x| (x.0.into(), x.1.into()))
        }
        Op::View { .. } | Op::Reshape(_) | Op::Gather | Op::Materialize => Some(of(0)),
        Op::Scalar(ScalarOp::Cast(_)) if graph[node.operands[0]].kind.dtype.is_integer() => {
            Some(of(0))
        }
        Op::Scalar(ScalarOp::Select) => Some(either(of(1), of(2))),
        Op::Scalar(ScalarOp::Binary(op)) => match (op, of(0), of(1)) {
            (BinaryOp::Add, x, y) => Some((x.0 + y.0, x.1 + y.1)),
            (BinaryOp::Subtract, x, y) => Some((x.0 - y.1, x.1 - y.0)),
            (BinaryOp::Multiply, x @ (0.., _), y @ (0.., _)) => {
                x.1.checked_mul(y.1).map(|most| (x.0 * y.0, most))
            }
            (BinaryOp::Minimum, x, y) => Some((x.0.min(y.0), x.1.min(y.1))),
            (BinaryOp::Maximum, x, y) => Some((x.0.max(y.0), x.1.max(y.1))),
            (BinaryOp::Remainder, _, y @ (1.., _)) => Some((0, y.1 - 1)),
            (BinaryOp::FloorDivide, x @ (0.., _), y @ (1.., _)) => Some((x.0 / y.1, x.1 / y.0)),
            (BinaryOp::And, _, y @ (0.., _)) | (BinaryOp::And, y @ (0.., _), _) => Some((0, y.1)),
            _ => None,
        },
        _ => None,
    };
    // What does not fit wraps, and may then be anything.
    found
        .filter(|found| whole.0 <= found.0 && found.0 <= found.1 && found.1 <= whole.1)
        .unwrap_or(whole)
}

impl Simplifier<'_> {
    /// The comparison of integers as a constant, if their ranges decide it.
    pub fn settled_comparison(&mut self, op: ScalarOp, operands: &[Value]) -> Option<Value> {
        let kind = &self.graph[operands[0]].kind;
        let (ScalarOp::Compare(comparison), true) = (op, kind.dtype.is_integer()) else {
            return None;
        };
        let [first, second] = [0, 1].map(|side| range(self.graph, operands[side], 0));
        let ends = [first.0 - second.1, first.1 - second.0];
        let verdicts = [ends[0], ends[1], 0.clamp(ends[0], ends[1])]
            .map(|x| Comparison::holds(comparison, x, 0));
        let fill = Op::Fill { value: verdicts[0].into(), shape: kind.shape.clone() };
        (verdicts == [verdicts[0]; 3]).then(|| self.add(fill, &[]))
    }
}
