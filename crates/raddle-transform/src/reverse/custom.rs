//! Applies a derivative rule that the user wrote, either way round.

use super::{Surroundings, pull_back};
use crate::builder::Builder;
use raddle_base::{BinaryOp, Combiner, Error, ErrorKind, Result, ScalarOp, UnaryOp};
use raddle_graph::{CustomRule, Graph, Op, Reach, Value};

/// Fails unless the results of a rule come from its seeds, `marks`, by linear operations alone.
fn require_linear(
    graph: &Graph,
    call: Value,
    nodes: &[Value],
    marks: &[Value],
    results: &[(Value, Value)],
) -> Result<()> {
    let seeded = Reach::forward(graph, nodes, marks, &|_| true);
    let path = Reach::backward(graph, results.iter().map(|x| x.0), |x| seeded.contains(x));
    let mut is_linear = |value: Value| {
        let node = &graph[value];
        let takes = |position: usize| seeded.contains(node.operands[position]);
        !path.contains(value)
            || match node.op {
                Op::Scalar(ScalarOp::Binary(BinaryOp::Multiply)) | Op::Contract(_) => {
                    !(takes(0) && takes(1))
                }
                Op::Scalar(ScalarOp::Binary(BinaryOp::Divide)) => !takes(1),
                Op::Scalar(ScalarOp::Binary(op)) => {
                    matches!(op, BinaryOp::Add | BinaryOp::Subtract)
                }
                Op::Scalar(ScalarOp::Unary(op)) => op == UnaryOp::Negate,
                Op::Scalar(op) => {
                    matches!(op, ScalarOp::Select | ScalarOp::Cast(_)) && node.kind.dtype.is_float()
                }
                Op::Reduce { combiner, .. }
                | Op::Scan { combiner, .. }
                | Op::Scatter(Some(combiner)) => combiner == Combiner::Add,
                Op::Fold { .. } | Op::ArgSort | Op::Sort | Op::StopGradient => false,
                _ => true,
            }
    };
    let message = "its rule is not plainly linear in the derivatives that it is given, so it serves only the mode \
                   that it was written for";
    let refusal =
        || Error::new(ErrorKind::Type, "custom derivative", message).at(graph[call].source);
    nodes
        .iter()
        .all(|&node| graph.all_within(node, &mut is_linear))
        .then_some(())
        .ok_or_else(refusal)
}

/// Applies the custom rule of `call` the way round that it was written.
pub fn written_rule(
    graph: &mut Graph,
    call: Value,
    rule: &dyn CustomRule,
    seeds: &[Value],
) -> Result<Vec<Value>> {
    let inputs = graph[call].operands.clone();
    let wanted = if rule.is_reverse() { graph.kinds(&inputs) } else { graph.result_kinds(call) };
    rule.apply(graph, &inputs, seeds, &wanted)
}

/// Applies the custom rule of `call` the other way round. A rule is linear in its seeds, so that is
/// its own reverse derivative at any of them.
pub fn transposed_rule(
    graph: &mut Graph,
    call: Value,
    rule: &dyn CustomRule,
    seeds: &[Value],
) -> Result<Vec<Value>> {
    let inputs = graph[call].operands.to_vec();
    let like = if rule.is_reverse() { graph.results_of(call) } else { inputs.clone() };
    let mut builder = Builder { source: graph[call].source, graph };
    let mark = |&x: &Value| {
        let zeros = builder.like(x, 0.0);
        builder.apply(Op::Mark, &[zeros])
    };
    let marks: Vec<_> = like.iter().map(mark).collect();
    let found = written_rule(builder.graph, call, rule, &marks)?;
    let seeds: Vec<_> = found.into_iter().zip(seeds.iter().copied()).collect();
    let (nodes, inputs) = (
        builder.graph.nodes_since(&marks).to_vec(),
        marks.iter().map(|&x| (x, None)).collect::<Vec<_>>(),
    );
    require_linear(builder.graph, call, &nodes, &marks, &seeds)?;
    let surroundings = &mut Surroundings { is_in_rule: true, ..Surroundings::default() };
    let found = pull_back(builder.graph, &nodes, &inputs, &seeds, surroundings)?.cotangents;
    Ok(found.into_iter().zip(marks).map(|(found, mark)| builder.or_zeros(found, mark)).collect())
}
