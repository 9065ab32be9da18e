//! The order of a contraction's axes. Tiles are stored along the last one, so it should be long, and
//! belong to one operand only.

use super::simplify::Simplifier;
use raddle_base::Affine;
use raddle_graph::{Contraction, Graph, Node, Op, Value};
use std::ops::Range;

/// An axis shorter than this leaves lanes idle.
const LONG: i64 = 8;
/// One this long fills two vectors.
const WIDE: i64 = 32;
/// Moving a long axis last may mean transposing its operand, which this much reuse repays.
const REUSE: i64 = 16;

/// The greatest extent of the axes with this label.
fn extent(graph: &Graph, labels: &Contraction, operands: &[Value], label: u8) -> i64 {
    let sides = [&labels.left, &labels.right].into_iter().zip(operands);
    let mut axes =
        sides.flat_map(|(labels, &operand)| labels.iter().zip(&graph[operand].kind.shape));
    axes.find(|axis| *axis.0 == label).map_or(1, |axis| axis.1.greatest(graph))
}

/// The positions of the axes that should be the last of the result, if those are others than are.
fn better_last(graph: &Graph, labels: &Contraction, operands: &[Value]) -> Option<Range<usize>> {
    let extent = |&label: &u8| extent(graph, labels, operands, label);
    let owner = |label: &u8| match (labels.left.contains(label), labels.right.contains(label)) {
        (true, true) => None,
        (is_left, _) => {
            Some([(&labels.right, operands[1]), (&labels.left, operands[0])][usize::from(is_left)])
        }
    };
    let is_good = |label: &u8, shortest: i64| {
        owner(label).is_some_and(|(own, _)| {
            let others = labels.result.iter().filter(|other| !own.contains(other));
            extent(label) >= shortest && others.map(extent).fold(1, i64::saturating_mul) >= REUSE
        })
    };
    let last = labels.result.iter().rfind(|label| extent(label) != 1)?;
    let has_windows = |x: Value| matches!(&graph[x].op, Op::View { index, .. } if index.iter().any(|x| x.terms().len() > 1));
    let position = match owner(last) {
        // The short rows of an image do not join into longer ones, so its channels are better.
        Some((own, image)) if has_windows(image) && (LONG..WIDE).contains(&extent(last)) => {
            labels.result.iter().rposition(|label| !own.contains(label) && is_good(label, WIDE))?
        }
        Some(_) if extent(last) >= LONG => return None,
        _ => labels.result.iter().rposition(|label| is_good(label, LONG))?,
    };
    // The axis before it in its operand comes along, so that the two can run as one.
    let (own, operand) = owner(&labels.result[position])?;
    let joins = position > 0
        && !has_windows(operand)
        && own.ends_with(&labels.result[position - 1..=position])
        && owner(&labels.result[position - 1]).is_some();
    Some(position - usize::from(joins)..position + 1)
}

impl Simplifier<'_> {
    /// A contraction, computed with a good last axis and viewed in the order asked for.
    pub fn contraction(&mut self, mut labels: Contraction, operands: &[Value]) -> Value {
        let Some(moved) = better_last(self.graph, &labels, operands) else {
            return self.add(Op::Contract(labels), operands);
        };
        let mut index = Affine::identity(labels.result.len());
        labels.result[moved.start..].rotate_left(moved.len());
        index[moved.start..].rotate_left(moved.len());
        let product = self.add(Op::Contract(labels), operands);
        let mut shape = self.graph[product].kind.shape.clone();
        shape[moved.start..].rotate_right(moved.len());
        self.view(product, index, &shape)
    }

    /// Makes a contraction write the order of axes that its only user, `node`, permutes it to.
    pub fn permuted_contraction(&mut self, node: &Node) -> Option<Value> {
        let (Op::View { index, shape }, product) = (&node.op, &self.graph[node.operands[0]]) else {
            return None;
        };
        let Op::Contract(labels) = &product.op else { return None };
        let mut labels = labels.clone();
        let label = |axis| {
            let from = index.iter().position(|x| x.as_variable() == Some(axis))?;
            (product.kind.shape[from] == shape[axis]).then_some(labels.result[from])
        };
        labels.result = (0..shape.len()).map(label).collect::<Option<_>>()?;
        let last = labels.result.last()?;
        let is_batch = labels.left.contains(last) && labels.right.contains(last);
        let operands = product.operands.clone();
        (shape.len() == index.len() && !is_batch).then(|| self.contraction(labels, &operands))
    }
}
