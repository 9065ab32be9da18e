//! Local rewrites that make the graph smaller and more regular.
//!
//! Afterwards there are no marks, no views of views, no reshapes that a view can express, no empty
//! arrays but fills, no sorts but of `i32` and `i64`, and no sums or products that accumulate in 16 bits.

use raddle_base::{Affine, BinaryOp, Combiner, DType, Scalar, ScalarOp, Size, Source, UnaryOp};
use raddle_graph::{Graph, Node, Op, Rewriter, Value};
use smallvec::SmallVec;

/// The graph with the same results, made smaller and more regular.
pub fn simplify(graph: &Graph) -> Graph {
    let uses = graph.use_counts();
    // For each value, how many views and reshapes it has, and their cells.
    let mut views = vec![(0, 0i64); uses.len()];
    for (view, node) in (0..)
        .map(Value)
        .zip(graph.nodes())
        .filter(|x| matches!(x.1.op, Op::View { .. } | Op::Reshape(_)))
    {
        let (number, cells) = &mut views[node.operands[0].index()];
        (*number, *cells) = (*number + 1, cells.saturating_add(graph.most_cells(view)));
    }
    Rewriter::run(graph, |rewriter, old, node| {
        let mut simplifier = Simplifier { graph: &mut rewriter.new, source: node.source };
        let is_only_user = graph[old].operands.first().is_some_and(|&operand| {
            uses[operand.index()] == 1 && matches!(graph[operand].op, Op::Contract(_))
        });
        let permuted = is_only_user.then(|| simplifier.permuted_contraction(&node)).flatten();
        let is_only_viewed = graph[old].operands.first().is_some_and(|x| {
            uses[x.index()] == views[x.index()].0 && views[x.index()].1 <= graph.most_cells(*x)
        });
        let permuted =
            permuted.or_else(|| is_only_viewed.then(|| simplifier.view_of_parts(&node)).flatten());
        permuted.unwrap_or_else(|| simplifier.node(node))
    })
}

pub(super) struct Simplifier<'a> {
    pub graph: &'a mut Graph,
    pub source: Source,
}

impl Simplifier<'_> {
    pub fn add(&mut self, op: Op, operands: &[Value]) -> Value {
        self.graph.add(op, operands, self.source)
    }

    fn node(&mut self, Node { op, operands, kind, .. }: Node) -> Value {
        let is_empty = |graph: &Graph, x: Value| graph[x].kind.count() == 0;
        match op {
            _ if op.has_several_results() => self.add(op, &operands),
            _ if kind.count() == 0 => self.graph.fill(&kind, 0.0, self.source),
            Op::Mark | Op::StopGradient => operands[0],
            Op::Require(_)
                if self.graph.fill_value(operands[0]) == Some(true.into())
                    && self.graph[operands[1]].op.is_free() =>
            {
                operands[1]
            }
            Op::Scalar(op) => {
                let operands: SmallVec<_, 3> =
                    operands.iter().map(|&x| self.rotated_rows(x).unwrap_or(x)).collect();
                self.scalar(op, &operands)
            }
            Op::View { index, shape } => self.view(operands[0], index, &shape),
            Op::Gather => {
                self.windows(&operands, &kind.shape).unwrap_or_else(|| self.add(op, &operands))
            }
            Op::Sort => self.sort(operands[0]),
            Op::ArgSort => self.argsort(operands[0]),
            Op::Reshape(shape) => self.reshape(operands[0], shape),
            Op::Concatenate { .. } => {
                let parts: Vec<_> =
                    operands.into_iter().filter(|&x| !is_empty(self.graph, x)).collect();
                if let [only] = parts[..] { only } else { self.add(op, &parts) }
            }
            Op::Update { .. } | Op::Scatter(_) if is_empty(self.graph, operands[1]) => operands[0],
            Op::Update { ref index, add: false }
                if self.graph[operands[1]].kind == kind
                    && *index == Affine::identity(kind.rank()) =>
            {
                operands[1]
            }
            _ if kind.dtype != kind.dtype.accumulator() && self.accumulates(&op, &operands) => {
                self.widened(op, &operands, DType::F32)
            }
            // Narrow integers wrap the same in 32 bits, where they can be tiled.
            Op::Contract(_) if kind.dtype.bytes() < 4 => self.widened(op, &operands, DType::I32),
            Op::Contract(labels) => self.contraction(labels, &operands),
            Op::Check(_) if self.graph.fill_value(operands[0]) == Some(true.into()) => operands[1],
            _ => self.add(op, &operands),
        }
    }

    /// `op` computed in `wide`, on those operands that have the first one's type.
    fn widened(&mut self, op: Op, operands: &[Value], wide: DType) -> Value {
        let narrow = self.graph[operands[0]].kind.dtype;
        let widen = |&x: &Value| match self.graph[x].kind.dtype == narrow {
            true => self.scalar(ScalarOp::Cast(wide), &[x]),
            false => x,
        };
        let operands: Vec<_> = operands.iter().map(widen).collect();
        let result = match op {
            Op::Contract(labels) => self.contraction(labels, &operands),
            _ => self.add(op, &operands),
        };
        self.scalar(ScalarOp::Cast(narrow), &[result])
    }

    /// Whether `op` may round several times on the way to one cell.
    fn accumulates(&self, op: &Op, operands: &[Value]) -> bool {
        match op {
            Op::Reduce { combiner, .. }
            | Op::Scan { combiner, .. }
            | Op::Scatter(Some(combiner)) => {
                matches!(combiner, Combiner::Add | Combiner::Multiply)
            }
            Op::Update { index, add: true } => {
                !raddle_graph::is_one_to_one(index, &self.graph[operands[1]].kind.shape, self.graph)
            }
            _ => matches!(op, Op::Contract(_)),
        }
    }

    pub fn scalar(&mut self, op: ScalarOp, operands: &[Value]) -> Value {
        let constants: SmallVec<_, 3> =
            operands.iter().map(|&x| self.graph.fill_value(x)).collect();
        if let Some(constants) = constants.iter().copied().collect::<Option<SmallVec<_, 3>>>() {
            let shape = self.graph[operands[0]].kind.shape.clone();
            return self.add(Op::Fill { value: op.evaluate(&constants), shape }, &[]);
        }
        (self.identity(op, operands, &constants))
            .or_else(|| self.chosen_update(op, operands))
            .or_else(|| self.settled_comparison(op, operands))
            .or_else(|| self.iota_arithmetic(op, operands))
            .or_else(|| self.before_broadcast(op, operands))
            .unwrap_or_else(|| self.add(Op::Scalar(op), operands))
    }

    /// The identities that hold for every value, signed zeros and NaN included.
    fn identity(
        &mut self,
        op: ScalarOp,
        operands: &[Value],
        constants: &[Option<Scalar>],
    ) -> Option<Value> {
        use BinaryOp::*;
        const NEGATE: Op = Op::Scalar(ScalarOp::Unary(UnaryOp::Negate));
        let dtype = self.graph[operands[0]].kind.dtype;
        let is =
            |position: usize, value| constants[position] == Some(Scalar::from_float(dtype, value));
        let negated = |x: Value| (self.graph[x].op == NEGATE).then(|| self.graph[x].operands[0]);
        match op {
            ScalarOp::Cast(to) | ScalarOp::Bitcast(to) if to == dtype => Some(operands[0]),
            ScalarOp::Select if operands[1] == operands[2] => Some(operands[1]),
            ScalarOp::Select => Some(operands[if constants[0]?.bits() != 0 { 1 } else { 2 }]),
            ScalarOp::Unary(UnaryOp::Negate) => negated(operands[0]),
            ScalarOp::Binary(Multiply | Divide) if is(1, 1.0) => Some(operands[0]),
            ScalarOp::Binary(Multiply) if is(0, 1.0) => Some(operands[1]),
            ScalarOp::Binary(Subtract) if is(1, 0.0) => Some(operands[0]),
            ScalarOp::Binary(Add) if is(1, -0.0) => Some(operands[0]),
            ScalarOp::Binary(Add) if is(0, -0.0) => Some(operands[1]),
            ScalarOp::Binary(Add) => {
                let (kept, subtracted) = (negated(operands[1]).map(|x| (operands[0], x)))
                    .or_else(|| Some((operands[1], negated(operands[0])?)))?;
                Some(self.add(Op::Scalar(ScalarOp::Binary(Subtract)), &[kept, subtracted]))
            }
            _ => None,
        }
    }

    /// Keeps sums and multiples of indices affine, so that their ranges stay known.
    fn iota_arithmetic(&mut self, op: ScalarOp, operands: &[Value]) -> Option<Value> {
        let shape = self.graph[operands[0]].kind.shape.clone();
        // Affine arithmetic saturates where integers wrap, so both stay far from overflow.
        let affine = |x: Value| {
            let value = match &self.graph[x].op {
                Op::Iota { value, .. } => value.clone(),
                Op::Fill { value, .. } if value.dtype() == DType::I64 => {
                    Affine::constant(value.bits() as i64)
                }
                _ => return None,
            };
            let (least, greatest) = value.range(&shape, self.graph)?;
            let is_small =
                |size: &Size| size.terms().iter().all(|x| x.coefficient.unsigned_abs() < 1 << 31);
            (least > -(1 << 31) && greatest < 1 << 31 && value.sizes().all(is_small))
                .then_some(value)
        };
        let ScalarOp::Binary(op) = op else { return None };
        let (x, y) = (affine(operands[0])?, affine(operands[1])?);
        let is_number = |x: &Affine| x.known().is_some();
        let value = match op {
            BinaryOp::Add => x.plus_scaled(&y, &Size::ONE),
            BinaryOp::Subtract => x.plus_scaled(&y, &Size::from(-1)),
            BinaryOp::Multiply if is_number(&y) => Affine::default().plus_scaled(&x, &y.offset),
            BinaryOp::Multiply if is_number(&x) => Affine::default().plus_scaled(&y, &x.offset),
            _ => return None,
        };
        Some(self.add(Op::Iota { value, shape }, &[]))
    }
}
