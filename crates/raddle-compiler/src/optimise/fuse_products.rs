//! Turns a product that only one sum uses into a fused multiply-add.
//!
//! This runs on the graph, after equal nodes are shared and before fusion copies any, so a product
//! rounds the same way wherever it is recomputed.

use raddle_base::{BinaryOp, DType, ScalarOp, UnaryOp};
use raddle_graph::{Graph, Op, Rewriter};

pub fn fuse_products(graph: &Graph) -> Graph {
    let uses = graph.use_counts();
    Rewriter::run(graph, |rewriter, old, node| {
        let Op::Scalar(ScalarOp::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract))) = node.op
        else {
            return rewriter.keep(node);
        };
        let is_lone_product = |&position: &usize| {
            let operand = graph[old].operands[position];
            uses[operand.index()] == 1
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
