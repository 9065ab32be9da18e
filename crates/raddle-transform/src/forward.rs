//! Forward mode: the tangent of each primitive's result, from the tangents of its operands.

use crate::builder::Builder;
use raddle_base::{Combiner, Error, ErrorKind, Result};
use raddle_graph::{Graph, Node, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The float nodes from `first` on that `outputs` are differentiable functions of, in order.
fn ancestors(graph: &Graph, first: Value, outputs: &[Value]) -> Vec<Value> {
    let mut needed = vec![false; graph.nodes().len() - first.index()];
    let need = |needed: &mut [bool], value: Value| {
        let node = &graph[value];
        // A fold is needed only through a float result, and then it is refused.
        if value >= first && (node.kind.dtype.is_float() || node.op.has_several_results()) {
            needed[value.index() - first.index()] = true;
        }
    };
    outputs.iter().for_each(|&output| need(&mut needed, output));
    let mut found = Vec::new();
    for value in (first.0..graph.nodes().len() as u32).rev().map(Value) {
        if needed[value.index() - first.index()] && graph[value].op != Op::StopGradient {
            found.push(value);
            graph[value].operands.iter().for_each(|&operand| need(&mut needed, operand));
        }
    }
    found.reverse();
    found
}

/// Appends the tangents of `outputs`, given those of some [`Op::Mark`] nodes. `None` is zero.
pub fn jvp(
    graph: &mut Graph,
    seeds: &[(Value, Value)],
    outputs: &[Value],
) -> Result<Vec<Option<Value>>> {
    let mut tangents: FxHashMap<Value, Value> = seeds.iter().copied().collect();
    let first = tangents.keys().copied().min();
    for value in first.map(|first| ancestors(graph, first, outputs)).unwrap_or_default() {
        let given: SmallVec<[_; 4]> =
            graph[value].operands.iter().map(|operand| tangents.get(operand).copied()).collect();
        if tangents.contains_key(&value) || given.iter().all(Option::is_none) {
            continue;
        }
        let node = graph[value].clone();
        if let Op::External(call) = &node.op {
            let found = call.rules.tangents(graph, value, &given)?;
            tangents.extend(
                graph
                    .results_of(value)
                    .into_iter()
                    .zip(found)
                    .filter_map(|(x, tangent)| Some((x, tangent?))),
            );
            continue;
        }
        let mut builder = Builder { graph, source: node.source };
        if let Some(tangent) = builder.tangent(&node, value, &given)? {
            tangents.insert(value, tangent);
        }
    }
    Ok(outputs.iter().map(|output| tangents.get(output).copied()).collect())
}

impl Builder<'_> {
    /// The tangent of `result`, which `node` gives. At least one of `tangents` is not zero.
    fn tangent(
        &mut self,
        node: &Node,
        result: Value,
        tangents: &[Option<Value>],
    ) -> Result<Option<Value>> {
        let operands = &node.operands[..];
        Ok(Some(match node.op {
            Op::Scalar(op) => return Ok(self.scalar_tangent(op, operands, result, tangents)),
            Op::Mark => return Ok(tangents[0]),
            Op::View { .. }
            | Op::Reshape(_)
            | Op::Concatenate { .. }
            | Op::Update { .. }
            | Op::Gather
            | Op::Scatter(None | Some(Combiner::Add))
            | Op::Reduce { combiner: Combiner::Add, .. }
            | Op::Scan { combiner: Combiner::Add, .. }
            | Op::Materialize => {
                // These are linear in their float operands together; the others are indices.
                let linear = |(&operand, &tangent): (&Value, _)| match self.kind(operand).dtype {
                    dtype if dtype.is_float() => self.or_zeros(tangent, operand),
                    _ => operand,
                };
                let operands: Vec<_> = operands.iter().zip(tangents).map(linear).collect();
                self.apply(node.op.clone(), &operands)
            }
            Op::Contract(_) => {
                let left = tangents[0].map(|x| self.apply(node.op.clone(), &[x, operands[1]]));
                let right = tangents[1].map(|y| self.apply(node.op.clone(), &[operands[0], y]));
                return Ok(self.sum([left, right]));
            }
            Op::Reduce { axes, combiner } => {
                let (x, tangent) = (operands[0], self.or_zeros(tangents[0], operands[0]));
                if combiner == Combiner::Multiply {
                    let others = self.product_of_others(x, axes);
                    let terms = self.multiply(tangent, others);
                    return Ok(Some(self.sum_over(terms, axes)));
                }
                // The cells that tie for the extreme share its derivative equally.
                let extreme = self.spread(result, axes, &self.kind(x).shape);
                let wins = self.equal(x, extreme);
                let (terms, ones) =
                    (self.keep_where(wins, tangent), self.cast(wins, node.kind.dtype));
                let (total, count) = (self.sum_over(terms, axes), self.sum_over(ones, axes));
                self.divide(total, count)
            }
            Op::Scan { axis, combiner, reverse } => {
                let tangent = self.or_zeros(tangents[0], operands[0]);
                self.scan_tangent((axis, reverse), combiner, operands[0], result, tangent)
            }
            Op::Scatter(Some(Combiner::Multiply)) => {
                return Ok(self.scatter_product_tangent(operands, tangents));
            }
            Op::Scatter(Some(Combiner::Minimum | Combiner::Maximum)) => {
                let (base, values, indices) = (operands[0], operands[1], &operands[2..]);
                let landed = self.gather(result, indices);
                let wins = [self.equal(base, result), self.equal(values, landed)];
                let terms = [0, 1].map(|position| {
                    let tangent = self.or_zeros(tangents[position], operands[position]);
                    self.keep_where(wins[position], tangent)
                });
                let ones = wins.map(|wins| self.cast(wins, node.kind.dtype));
                let total = self.scatter(Some(Combiner::Add), terms[0], terms[1], indices);
                let count = self.scatter(Some(Combiner::Add), ones[0], ones[1], indices);
                self.divide(total, count)
            }
            Op::External(_) => unreachable!("`jvp` applies a routine's own rule"),
            Op::Fold { .. } | Op::Result { .. } => {
                let message = "a reduction with an operator of its own has no derivative";
                return Err(Error::new(ErrorKind::Type, "jvp", message).at(node.source));
            }
            Op::Parameter(_)
            | Op::Fill { .. }
            | Op::Iota { .. }
            | Op::ArgSort
            | Op::Atom { .. }
            | Op::Check(_)
            | Op::Require(_)
            | Op::StopGradient => return Ok(None),
        }))
    }
}
