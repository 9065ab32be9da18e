//! Turns a product that only one sum uses into a fused multiply-add.
//!
//! This runs on the graph, after equal nodes are shared and before fusion copies any, so a product
//! rounds the same way wherever it is recomputed.

use raddle_base::{BinaryOp, DType, ScalarOp, UnaryOp};
use raddle_graph::{Graph, Op, Rewriter};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// For each node, whether another differs from it only in which scalar parameters it takes. Outside
/// `jit` each host scalar is a parameter of its own, so such nodes are one value written twice
/// whenever those scalars are equal.
fn has_twin(graph: &Graph) -> Vec<bool> {
    let (mut forms, mut counts) = (Vec::new(), FxHashMap::<u64, usize>::default());
    for (position, (node, is_live)) in graph.nodes().iter().zip(graph.live()).enumerate() {
        let is_array = matches!(node.op, Op::Parameter(_)) && node.kind.rank() > 0;
        let operands: Vec<u64> = node.operands.iter().map(|x| forms[x.index()]).collect();
        forms.push(FxBuildHasher.hash_one((&node.op, operands, is_array.then_some(position))));
        *counts.entry(forms[position]).or_default() += usize::from(is_live);
    }
    // All scalar arithmetic on parameters looks alike, and would otherwise never fuse.
    graph
        .nodes()
        .iter()
        .zip(forms)
        .map(|(x, form)| x.kind.rank() > 0 && counts[&form] > 1)
        .collect()
}

pub fn fuse_products(graph: &Graph) -> Graph {
    let (uses, has_twin) = (graph.use_counts(), has_twin(graph));
    Rewriter::run(graph, |rewriter, old, node| {
        let Op::Scalar(ScalarOp::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract))) = node.op
        else {
            return rewriter.keep(node);
        };
        let is_lone_product = |&position: &usize| {
            let operand = graph[old].operands[position];
            uses[operand.index()] == 1
                && !has_twin[operand.index()]
                && graph[operand].op == Op::Scalar(ScalarOp::Binary(BinaryOp::Multiply))
                && matches!(node.kind.dtype, DType::F32 | DType::F64)
        };
        let Some(position) = (0..2).find(is_lone_product) else { return rewriter.keep(node) };
        let new = &mut rewriter.new;
        let factors = &new[node.operands[position]].operands;
        let mut operands = [factors[0], factors[1], node.operands[1 - position]];
        if op == BinaryOp::Subtract {
            let negated = &mut operands[if position == 0 { 2 } else { 0 }];
            *negated =
                new.add(Op::Scalar(ScalarOp::Unary(UnaryOp::Negate)), &[*negated], node.source);
        }
        new.add(Op::Scalar(ScalarOp::MultiplyAdd), &operands, node.source)
    })
}
