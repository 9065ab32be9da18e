//! The rewrites of views and reshapes.

use super::simplify::Simplifier;
use raddle_base::{Affine, Comparison, Lmad, ScalarOp, Shape, Size};
use raddle_graph::{Axes, Graph, Node, Op, Value, infer};

/// The axes of `shape` as variables, with 0 for those of extent 1.
fn plain_index(shape: &[Size]) -> Vec<Affine> {
    let axis = |(axis, extent): (usize, &Size)| match *extent == 1 {
        true => Affine::default(),
        false => Affine::variable(axis),
    };
    shape.iter().enumerate().map(axis).collect()
}

/// The index of a reshape that only splits axes, and adds or drops those of extent 1.
fn splitting_index(from: &[Size], to: &[Size]) -> Option<Vec<Affine>> {
    let mut parts = (0..to.len()).filter(|&axis| to[axis] != 1);
    let index = from.iter().map(|extent| {
        let (mut position, mut covered) = (Affine::default(), Size::ONE);
        while covered != *extent {
            let axis = parts.next()?;
            position = Affine::variable(axis).plus_scaled(&position, &to[axis]);
            covered = covered * &to[axis];
        }
        Some(position)
    });
    let index = index.collect::<Option<_>>()?;
    parts.next().is_none().then_some(index)
}

/// Whether `value` is a view of all of its operand's cells, in their row-major order.
pub fn is_reshaping_view(graph: &Graph, value: Value) -> bool {
    let Node { op: Op::View { index, .. }, operands, kind, .. } = &graph[value] else {
        return false;
    };
    let whole = &graph[operands[0]].kind;
    whole.count() == kind.count()
        && Lmad::dense(&whole.shape).address(index)
            == Lmad::dense(&kind.shape).address(&plain_index(&kind.shape))
}

impl Simplifier<'_> {
    pub fn view(&mut self, x: Value, index: Vec<Affine>, shape: &[Size]) -> Value {
        /// How many concatenations a view is followed through, which bounds the stack and the time.
        const DEEPEST: usize = 64;
        self.view_through(DEEPEST, x, index, shape)
    }

    fn view_through(
        &mut self,
        levels: usize,
        x: Value,
        index: Vec<Affine>,
        shape: &[Size],
    ) -> Value {
        let plain = plain_index(shape);
        let index: Vec<_> = index.iter().map(|expression| expression.compose(&plain)).collect();
        let Node { op, operands, kind, .. } = &self.graph[x];
        match op {
            _ if kind.shape[..] == *shape && index == plain => x,
            &Op::Fill { value, .. } => self.add(Op::Fill { value, shape: shape.into() }, &[]),
            Op::Iota { value, .. } => {
                self.add(Op::Iota { value: value.compose(&index), shape: shape.into() }, &[])
            }
            Op::View { index: inner, .. } => {
                let composed: Vec<_> = inner.iter().map(|x| x.compose(&index)).collect();
                // It is out of range only if the requirements before it cannot all hold.
                match self.is_in_range(operands[0], &composed, shape) {
                    true => {
                        self.view_through(levels.saturating_sub(1), operands[0], composed, shape)
                    }
                    false => self.add(Op::View { index, shape: shape.into() }, &[x]),
                }
            }
            &Op::Concatenate { axis } => match self.part_around(operands, axis, &index, shape) {
                Some((part, index)) if levels > 0 => {
                    self.view_through(levels - 1, part, index, shape)
                }
                _ => self.add(Op::View { index, shape: shape.into() }, &[x]),
            },
            _ => self.add(Op::View { index, shape: shape.into() }, &[x]),
        }
    }

    /// As [`Simplifier::view`], unless `index` is known to leave `x`.
    fn view_in_range(&mut self, x: Value, index: Vec<Affine>, shape: &[Size]) -> Option<Value> {
        self.is_in_range(x, &index, shape).then(|| self.view(x, index, shape))
    }

    fn is_in_range(&self, x: Value, index: &[Affine], shape: &[Size]) -> bool {
        let view = Op::View { index: index.into(), shape: shape.into() };
        infer(&view, &[&self.graph[x].kind], self.graph).is_ok()
    }

    /// The one of `parts`, joined along `axis`, that a view lies inside, and its index there.
    fn part_around(
        &self,
        parts: &[Value],
        axis: usize,
        index: &[Affine],
        shape: &[Size],
    ) -> Option<(Value, Vec<Affine>)> {
        let mut index = index.to_vec();
        for &part in parts {
            let extent = &self.graph[part].kind.shape[axis];
            let (first, last) = index[axis].range(shape, self.graph)?;
            if 0 <= first && first <= last && last < extent.least(self.graph) {
                return Some((part, index));
            }
            index[axis].offset = &index[axis].offset - extent;
        }
        None
    }

    /// A slice of a concatenation as a concatenation of slices, so that each part can be built where it ends
    /// up. `node` is one of the views that share its operand out.
    pub fn view_of_parts(&mut self, node: &Node) -> Option<Value> {
        const MOST_PARTS: usize = 8;
        let whole = self.graph[node.operands[0]].clone();
        let (Op::Concatenate { axis }, ..=MOST_PARTS, shape) =
            (whole.op, whole.operands.len(), &node.kind.shape)
        else {
            return None;
        };
        let mut index = match &node.op {
            Op::View { index, .. } => index.clone(),
            _ => splitting_index(&whole.kind.shape, shape)?,
        };
        let [(along, step)] = index[axis].terms() else { return None };
        let (along, first, length) = (*along, index[axis].offset.known()?, shape[*along].known()?);
        let extents: Vec<_> = whole
            .operands
            .iter()
            .map(|&x| self.graph[x].kind.shape[axis].known())
            .collect::<Option<_>>()?;
        (*step == 1
            && index.iter().filter(|x| x.uses(along)).count() == 1
            && node.kind.count().known()? > 0)
            .then_some(())?;
        let (mut start, mut pieces, mut shape) = (0, Vec::new(), shape.clone());
        for (&part, extent) in whole.operands.iter().zip(extents) {
            let (from, to) = (first.max(start), (first + length).min(start + extent));
            if from < to {
                (index[axis].offset, shape[along]) = ((from - start).into(), (to - from).into());
                pieces.push(self.view(part, index.clone(), &shape));
            }
            start += extent;
        }
        (pieces.len() > 1).then(|| self.add(Op::Concatenate { axis: along }, &pieces))
    }

    /// `x` as a gather, if it rolls the long rows of a large array. Its readers then need no copy.
    pub fn rotated_rows(&mut self, x: Value) -> Option<Value> {
        let Node { op, kind, .. } = &self.graph[x];
        (matches!(op, Op::Concatenate { .. })
            && kind.shape.last()?.least(self.graph) >= 32
            && kind.count().known()? >= 16 << 10)
            .then_some(())?;
        self.gathered_rows(x)
    }

    /// `x` as a gather, if it rolls rows or is some columns of what does.
    pub fn gathered_rows(&mut self, mut x: Value) -> Option<Value> {
        if let Op::View { .. } = self.graph[x].op {
            x = self.view_of_parts(&self.graph[x].clone())?;
        }
        let Node { op: Op::Concatenate { axis }, operands, kind, .. } = self.graph[x].clone()
        else {
            return None;
        };
        let (&[first, second], lines) =
            (&operands[..], kind.shape.get(..=axis).filter(|x| x.len() < kind.rank())?)
        else {
            return None;
        };
        let slice = |part: Value| match &self.graph[part] {
            Node { op: Op::View { index, shape }, operands, .. } => {
                let start = index.get(axis)?.offset.known()?;
                Some((operands[0], index.clone(), start, shape.clone()))
            }
            _ => None,
        };
        let (early, late) = (slice(first)?, slice(second)?);
        let (starts, split) = ([early.2, late.2], early.3[axis].known()?);
        // Both parts must be slices, along the axis alone, of one view of the same shape as `x`.
        let mut index = early.1;
        index[axis] = Affine::variable(axis);
        let whole = self.view_in_range(early.0, index, &kind.shape)?;
        for (part, start, shape) in [(first, early.2, early.3), (second, late.2, late.3)] {
            let mut index = Affine::identity(shape.len());
            index[axis].offset = start.into();
            (start + shape[axis].known()? <= kind.shape[axis].known()?
                && self.view(whole, index, &shape) == part)
                .then_some(())?;
        }
        let mut line = |axis: usize, offset: i64| {
            self.add(
                Op::Iota {
                    value: Affine::constant(offset).plus_term(axis, 1),
                    shape: lines.into(),
                },
                &[],
            )
        };
        let mut indices: Vec<_> = (0..axis).map(|axis| line(axis, 0)).collect();
        let [beyond, early, late] =
            [-split, starts[0], starts[1] - split].map(|offset| line(axis, offset));
        let zero = self.add(Op::Fill { value: 0i64.into(), shape: lines.into() }, &[]);
        let is_early = self.scalar(ScalarOp::Compare(Comparison::Less), &[beyond, zero]);
        indices.push(self.scalar(ScalarOp::Select, &[is_early, early, late]));
        Some(self.add(Op::Gather, &[&[whole], &indices[..]].concat()))
    }

    /// A gather as a view, if its indices are affine, as those of sliding windows are.
    pub fn windows(&mut self, operands: &[Value], shape: &[Size]) -> Option<Value> {
        let affine = |&x: &Value| match &self.graph[x].op {
            Op::Iota { value, .. } => Some(value.clone()),
            _ => Some(Affine::constant(self.graph.fill_value(x)?.bits() as i64)),
        };
        let rest = (self.graph[operands[1]].kind.rank()..shape.len())
            .map(|axis| Some(Affine::variable(axis)));
        let index: Vec<_> = operands[1..].iter().map(affine).chain(rest).collect::<Option<_>>()?;
        self.view_in_range(operands[0], index, shape)
    }

    pub fn reshape(&mut self, x: Value, shape: Shape) -> Value {
        let Node { op, operands, kind, .. } = &self.graph[x];
        match (op, splitting_index(&kind.shape, &shape)) {
            (&Op::Fill { value, .. }, _) => self.add(Op::Fill { value, shape }, &[]),
            (Op::Reshape(_), _) => self.reshape(operands[0], shape),
            (_, Some(index)) => self.view(x, index, &shape),
            _ if is_reshaping_view(self.graph, x) => self.reshape(operands[0], shape),
            _ => self.add(Op::Reshape(shape), &[x]),
        }
    }

    /// Applies `op` before the broadcast, along any axes that every operand is broadcast along.
    pub fn before_broadcast(&mut self, op: ScalarOp, operands: &[Value]) -> Option<Value> {
        let shape = self.graph[operands[0]].kind.shape.clone();
        let is_broadcast = |x: Value, axis| match &self.graph[x].op {
            Op::Fill { .. } => true,
            Op::Iota { value, .. } => !value.uses(axis),
            Op::View { index, .. } => !index.iter().any(|expression| expression.uses(axis)),
            _ => false,
        };
        let is_shared = |&axis: &usize| {
            shape[axis].least(self.graph) > 0 && operands.iter().all(|&x| is_broadcast(x, axis))
        };
        let shared: Axes = (0..shape.len()).filter(is_shared).collect();
        if shared.is_empty() {
            return None;
        }
        let (mut index, mut narrow) = (vec![Affine::default(); shape.len()], Shape::new());
        for axis in shared.others(shape.len()) {
            index[axis] = Affine::variable(narrow.len());
            narrow.push(shape[axis].clone());
        }
        let operands: Vec<_> =
            operands.iter().map(|&x| self.view(x, index.clone(), &narrow)).collect();
        let result = self.scalar(op, &operands);
        Some(self.view(result, shared.others(shape.len()).map(Affine::variable).collect(), &shape))
    }
}
