//! Each primitive, cell by cell.

use super::{Held, Scripter, points, small};
use crate::nest::{Expression, Term};
use crate::script::Statement;
use raddle_base::{Affine, BinaryOp, Combiner, DType, ScalarOp, UnaryOp};
use raddle_graph::{Axes, Contraction, Op, Region, Value};

impl Scripter<'_, '_> {
    pub(super) fn node(&mut self, value: Value) -> Option<()> {
        let node = &self.lowering.graph[value];
        // A region that is written out meets its nodes again.
        self.held.remove(&value);
        let (before, is_small) = (self.cycles[0], small(&node.kind, self.most_cells).is_some());
        let held = match &node.op {
            Op::Loop(repeat) => {
                let initial: Option<Vec<_>> =
                    node.operands.iter().map(|&x| self.carried(x)).collect();
                let results = match self.trips_to_write_out(value, repeat) {
                    Some(trips) => self.written_out(repeat, trips, initial?)?,
                    None => self.repeat(value, repeat, initial?)?,
                };
                self.results.insert(value, results);
                return Some(());
            }
            Op::Branch(arms) => {
                let results = self.branch(node.operands[0], arms)?;
                self.results.insert(value, results);
                return Some(());
            }
            &Op::Result { position, .. } => {
                Some(self.results.get(&node.operands[0])?[position].clone())
            }
            Op::Fold { axes, neutral, operator } => {
                let start: Vec<_> = neutral.iter().map(|&x| self.constant(x)).collect();
                let results = self.fold(value, *axes, &start, operator)?;
                self.results.insert(value, results);
                None
            }
            Op::Atom { .. } => {
                let term = self.cell(node.operands[0], &[])?;
                self.atoms.insert(value, self.index_of(term));
                Some(Held::Cells(vec![term]))
            }
            Op::Update { .. } | Op::Scatter(_) => Some(self.update(value)?),
            // These are worked out where they are read. A small view is not, so that its array may change.
            Op::Fill { .. } | Op::Iota { .. } => None,
            Op::View { .. } if !is_small => None,
            Op::Materialize if !is_small => Some(self.held.get(&node.operands[0])?.clone()),
            Op::Reshape(_) => Some(Held::Cells(self.cells(node.operands[0])?)),
            _ => {
                let cells = points(&small(&node.kind, self.most_cells)?)
                    .into_iter()
                    .map(|point| self.compute(value, &point));
                Some(Held::Cells(cells.collect::<Option<_>>()?))
            }
        };
        let written = if matches!(node.op, Op::Update { .. } | Op::Scatter(_)) {
            node.operands[1]
        } else {
            value
        };
        let is_scalar = |&x: &Value| self.lowering.graph[x].kind.count() == 1;
        if !is_scalar(&written) || !node.op.is_free() && !node.operands.iter().all(is_scalar) {
            self.excess += (2.0 * (self.cycles[0] - before)) as u64;
        }
        self.stages +=
            u64::from(!node.op.is_free() && !matches!(node.op, Op::Scalar(_) | Op::Result { .. }));
        self.held.extend(held.map(|held| (value, held)));
        Some(())
    }

    /// The index of `x` at each point of `axes`, with `kept` along the others.
    fn along(&self, x: Value, axes: Axes, kept: &[Affine]) -> Option<Vec<Vec<Affine>>> {
        let extents = small(&self.lowering.graph[x].kind, self.most_cells)?;
        let full = |point: Vec<Affine>| {
            let mut sides = [kept.iter(), point.iter()];
            (0..extents.len())
                .filter_map(|axis| sides[usize::from(axes.contains(axis))].next().cloned())
                .collect()
        };
        Some(
            points(&axes.iter().map(|axis| extents[axis]).collect::<Vec<_>>())
                .into_iter()
                .map(full)
                .collect(),
        )
    }

    fn combine(&mut self, x: Value, combiner: Combiner, indices: &[Vec<Affine>]) -> Option<Term> {
        let dtype = self.lowering.graph[x].kind.dtype;
        // Only a float sum's neutral element can change a value: it turns -0 into +0.
        let needs_neutral = indices.is_empty() || combiner == Combiner::Add && dtype.is_float();
        let mut total = needs_neutral.then(|| self.constant(combiner.neutral(dtype)));
        for index in indices {
            let next = self.cell(x, index)?;
            total =
                Some(total.map_or(next, |total| self.apply(combiner.operation(), &[total, next])));
        }
        total
    }

    fn compute(&mut self, value: Value, point: &[Affine]) -> Option<Term> {
        let graph = self.lowering.graph;
        let (node, operands) = (&graph[value], &graph[value].operands[..]);
        let own_cells = |this: &mut Self| {
            operands.iter().map(|&x| this.cell(x, point)).collect::<Option<Vec<_>>>()
        };
        match &node.op {
            Op::View { .. } => self.cell(value, point),
            Op::Materialize => self.cell(operands[0], point),
            Op::Scalar(op) => own_cells(self).map(|cells| self.apply(*op, &cells)),
            Op::Check(message) | Op::Require(message) => {
                let mut cells: [Term; 3] = own_cells(self)?.try_into().ok()?;
                if let Some(mask) = self.mask {
                    let sits_out = self.apply(ScalarOp::Unary(UnaryOp::Not), &[mask]);
                    cells[0] = self.apply(ScalarOp::Binary(BinaryOp::Or), &[cells[0], sits_out]);
                }
                let check = self.lowering.check(message);
                let term = self.add(Expression::Check(check, cells), DType::I64);
                self.block.push(Statement::Require(term));
                Some(term)
            }
            &Op::Concatenate { axis } => {
                let mut point = point.to_vec();
                for &part in operands {
                    let extent = graph[part].kind.shape[axis].known()?;
                    if point[axis].offset.known()? < extent {
                        return self.cell(part, &point);
                    }
                    point[axis].offset = &point[axis].offset - extent;
                }
                None
            }
            Op::Gather => {
                let index = self.look_up(&operands[1..], point)?;
                self.cell(operands[0], &index)
            }
            &Op::Reduce { axes, combiner } => {
                self.combine(operands[0], combiner, &self.along(operands[0], axes, point)?)
            }
            &Op::Scan { axis, combiner, reverse } => {
                let (own, kept) = (
                    point[axis].offset.known()? as usize,
                    [&point[..axis], &point[axis + 1..]].concat(),
                );
                let mut line = self.along(operands[0], Axes::single(axis), &kept)?;
                match reverse {
                    true => line = line.drain(own..).rev().collect(),
                    false => line.truncate(own + 1),
                }
                let cells = line
                    .iter()
                    .map(|index| self.cell(operands[0], index))
                    .collect::<Option<Vec<_>>>()?;
                cells
                    .into_iter()
                    .reduce(|total, next| self.apply(combiner.operation(), &[total, next]))
            }
            Op::Contract(labels) => self.contract(labels, operands, point),
            _ => None,
        }
    }

    fn look_up(&mut self, indices: &[Value], point: &[Affine]) -> Option<Vec<Affine>> {
        let (batch, rest) = point.split_at(self.lowering.graph[indices[0]].kind.rank());
        let found =
            indices.iter().map(|&index| self.cell(index, batch).map(|term| self.index_of(term)));
        found.chain(rest.iter().cloned().map(Some)).collect()
    }

    fn contract(
        &mut self,
        labels: &Contraction,
        operands: &[Value],
        point: &[Affine],
    ) -> Option<Term> {
        let kind = &self.lowering.graph[operands[0]].kind;
        let summed = labels
            .left
            .iter()
            .zip(small(kind, self.most_cells)?)
            .filter(|x| !labels.result.contains(x.0));
        let (summed, extents): (Vec<u8>, Vec<_>) = summed.unzip();
        let mut total = self.constant(Combiner::Add.neutral(kind.dtype));
        for within in points(&extents) {
            let all = || labels.result.iter().zip(point).chain(summed.iter().zip(&within));
            let index = |own: &[u8]| {
                own.iter()
                    .filter_map(|label| Some(all().find(|x| x.0 == label)?.1.clone()))
                    .collect::<Vec<_>>()
            };
            let (left, right) = (
                self.cell(operands[0], &index(&labels.left))?,
                self.cell(operands[1], &index(&labels.right))?,
            );
            total = match kind.dtype.is_float() {
                true => self.apply(ScalarOp::MultiplyAdd, &[left, right, total]),
                false => {
                    let product = self.apply(Combiner::Multiply.operation(), &[left, right]);
                    self.apply(Combiner::Add.operation(), &[total, product])
                }
            };
        }
        Some(total)
    }

    fn fold(
        &mut self,
        value: Value,
        axes: Axes,
        start: &[Term],
        operator: &Region,
    ) -> Option<Vec<Held>> {
        let node = &self.lowering.graph[value];
        let (mut results, stages) = (vec![Vec::new(); start.len()], self.stages);
        for point in points(&small(&node.kind, self.most_cells)?) {
            let mut so_far = start.to_vec();
            for index in self.along(node.operands[0], axes, &point)? {
                for &operand in &node.operands {
                    so_far.push(self.cell(operand, &index)?);
                }
                self.held.extend(
                    operator
                        .parameters
                        .iter()
                        .zip(so_far)
                        .map(|(&x, term)| (x, Held::Cells(vec![term]))),
                );
                self.region(operator)?;
                so_far = operator.results[start.len()..]
                    .iter()
                    .map(|&result| self.cell(result, &[]))
                    .collect::<Option<_>>()?;
            }
            results.iter_mut().zip(so_far).for_each(|(cells, term)| cells.push(term));
        }
        self.stages = stages;
        Some(results.into_iter().map(Held::Cells).collect())
    }

    fn update(&mut self, value: Value) -> Option<Held> {
        let node = &self.lowering.graph[value];
        let (base, values) = (node.operands[0], node.operands[1]);
        // Everything is read before anything is written.
        let mut changes = Vec::new();
        for point in points(&small(&self.lowering.graph[values].kind, self.most_cells)?) {
            let index = match &node.op {
                Op::Update { index, .. } => {
                    index.iter().map(|x| self.at(x, &point)).collect::<Option<_>>()?
                }
                _ => self.look_up(&node.operands[2..], &point)?,
            };
            changes.push((index, self.cell(values, &point)?));
        }
        let combiner = match node.op {
            Op::Scatter(combiner) => combiner,
            _ => matches!(node.op, Op::Update { add: true, .. }).then_some(Combiner::Add),
        };
        let Some(extents) = small(&node.kind, self.most_cells) else {
            let place = self.take(base)?;
            for (index, mut cell) in changes {
                if let Some(combiner) = combiner {
                    let old = self.load_own(place.array, &index);
                    cell = self.apply(combiner.operation(), &[old, cell]);
                }
                self.store(place.array, &index, cell);
            }
            return Some(Held::Memory(place));
        };
        let (mut cells, points) = (self.cells(base)?, points(&extents));
        for (index, given) in changes {
            if index.iter().any(|x| x.known().is_none()) {
                self.pick_among(cells.len());
            }
            for (cell, point) in cells.iter_mut().zip(&points) {
                let Some(condition) = self.coincide(&index, point) else { continue };
                let new = combiner
                    .map_or(given, |combiner| self.apply(combiner.operation(), &[*cell, given]));
                *cell = condition
                    .map_or(new, |is_it| self.apply(ScalarOp::Select, &[is_it, new, *cell]));
            }
        }
        Some(Held::Cells(cells))
    }
}
