//! The tangent of each primitive's result, from the tangents of its operands.

use crate::builder::Builder;
use raddle_base::{Combiner, Error, ErrorKind, Result};
use raddle_graph::{Graph, Node, Op, Reach, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What lies on a differentiable path through `nodes` from `inputs` to `outputs`.
pub(crate) fn active(graph: &Graph, nodes: &[Value], inputs: &[Value], outputs: &[Value]) -> Reach {
    // A fold is active only through a float result, and then it is refused.
    let follows = |value: Value| {
        let Node { op, kind, .. } = &graph[value];
        (kind.dtype.is_float() || op.has_several_results()) && *op != Op::StopGradient
    };
    let varied = Reach::forward(graph, nodes, inputs, &follows);
    Reach::backward(graph, outputs.iter().copied(), |x| varied.contains(x)).intersection(&varied)
}

/// The tangents that are not zero.
#[derive(Default)]
pub(crate) struct Tangents {
    pub values: FxHashMap<Value, Value>,
    /// Those of the nodes that have several results, by position.
    pub results: FxHashMap<(Value, usize), Value>,
}

impl Tangents {
    pub fn get(&self, value: Value) -> Option<Value> {
        self.values.get(&value).copied()
    }

    /// The tangent of `value`, with a symbolic zero made real.
    pub fn real(&self, graph: &mut Graph, value: Value) -> Value {
        Builder { source: graph[value].source, graph }.or_zeros(self.get(value), value)
    }

    /// Appends the tangent of `value`, which has no regions of its own to run.
    pub fn push(&mut self, graph: &mut Graph, value: Value) -> Result<()> {
        let node = graph[value].clone();
        if let Op::Result { position, .. } = node.op {
            let tangent = self.results.get(&(node.operands[0], position));
            self.values.extend(tangent.map(|&tangent| (value, tangent)));
            return Ok(());
        }
        let given: SmallVec<_, 4> = node.operands.iter().map(|&x| self.get(x)).collect();
        if given.iter().all(Option::is_none) {
            return Ok(());
        }
        if let Op::External(call) = &node.op {
            let found = call.rules.tangents(graph, value, &given)?.into_iter().enumerate();
            self.results.extend(found.filter_map(|(at, tangent)| Some(((value, at), tangent?))));
            return Ok(());
        }
        let tangent = Builder { graph, source: node.source }.tangent(&node, value, &given)?;
        self.values.extend(tangent.map(|tangent| (value, tangent)));
        Ok(())
    }
}

/// Fails if a function with a custom derivative captures a value that is being differentiated.
pub(crate) fn refuse_captures(graph: &Graph, call: Value, tangents: &Tangents) -> Result<()> {
    let captures = graph.captures(graph[call].op.regions());
    let Some(&value) = captures.iter().find(|&&x| tangents.get(x).is_some()) else { return Ok(()) };
    let message = format!(
        "a function with a custom derivative captures the {:?} made at {}, which is being \
         differentiated; pass it as an argument",
        graph[value].kind, graph[value].source
    );
    Err(Error::new(ErrorKind::Type, "custom derivative", message).at(graph[call].source))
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
                // A 16-bit float cannot count them.
                let (terms, wide) = (self.keep_where(wins, tangent), node.kind.dtype.accumulator());
                let [total, count] = [terms, wins].map(|x| {
                    let x = self.cast(x, wide);
                    self.sum_over(x, axes)
                });
                let share = self.divide(total, count);
                self.cast(share, node.kind.dtype)
            }
            Op::Scan { axis, combiner, reverse } => {
                let tangent = self.or_zeros(tangents[0], operands[0]);
                self.scan_tangent((axis, reverse), combiner, [operands[0], result], tangent)
            }
            Op::Sort => {
                let (shape, order) = (&node.kind.shape, self.apply(Op::ArgSort, operands));
                let line = |axis| Op::Iota {
                    value: raddle_base::Affine::variable(axis),
                    shape: shape.clone(),
                };
                let mut indices: Vec<_> =
                    (0..shape.len() - 1).map(|axis| self.apply(line(axis), &[])).collect();
                indices.push(order);
                let tangent = self.or_zeros(tangents[0], operands[0]);
                self.gather(tangent, &indices)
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
                let [total, count] = [terms, wins].map(|pair| {
                    let [base, values] = pair.map(|x| self.cast(x, node.kind.dtype.accumulator()));
                    self.scatter(Some(Combiner::Add), base, values, indices)
                });
                let share = self.divide(total, count);
                self.cast(share, node.kind.dtype)
            }
            Op::External(_) | Op::Result { .. } | Op::Loop(_) | Op::Branch(_) | Op::Call(_) => {
                unreachable!("{} has a rule for all its results together", node.op.name())
            }
            Op::Fold { .. } => {
                let message = "a reduction with an operator of its own has no derivative";
                return Err(Error::new(ErrorKind::Type, "jvp", message).at(node.source));
            }
            Op::Parameter(_)
            | Op::Unpack(_)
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
