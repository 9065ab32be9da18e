//! The rule of each primitive, but for views, updates and control flow.

use super::{Held, Layout, Sharder, length, overlap};
use raddle_base::shard::{Collective, Split};
use raddle_base::{Affine, Combiner, Size};
use raddle_graph::{Axes, Contraction, Op, Type, Value};

impl Sharder<'_> {
    pub(super) fn node(&mut self, value: Value) {
        let node = &self.old[value];
        self.source = node.source;
        let is_whole = node
            .operands
            .iter()
            .all(|x| self.held.get(x).is_none_or(|_| self.layout(*x) == Layout::Whole));
        let held = match &node.op {
            Op::Result { position, .. } => self.results[&node.operands[0]][*position].clone(),
            op if op.has_several_results() => {
                let results = match op {
                    Op::Loop(repeat) => self.repeat(value, repeat),
                    Op::Branch(arms) => self.branch(value, arms),
                    Op::Fold { axes, .. } => self.fold(value, *axes),
                    Op::External(call) if call.prints || is_whole => self.whole_call(value),
                    Op::External(call) => self.batch_call(value, call.batch_rank),
                    _ => unreachable!("calls have been inlined"),
                };
                self.results.insert(value, results);
                return;
            }
            Op::Atom { .. } => self.atom(value),
            Op::View { .. } if self.scope.mapped.contains_key(&node.operands[0]) => {
                self.own_row(value)
            }
            _ if is_whole => self.as_whole(value),
            Op::Scalar(_) | Op::Check(_) | Op::Mark | Op::StopGradient | Op::Materialize => {
                self.cell_by_cell(value)
            }
            Op::View { .. } => self.view(value),
            Op::Reshape(_) => self.reshape(value),
            &Op::Concatenate { axis } => self.concatenate(value, axis),
            Op::Update { .. } => self.update(value),
            Op::Gather => self.gather(value),
            &Op::Scatter(combiner) => self.scatter(value, combiner),
            &Op::Reduce { axes, combiner } => self.reduce(value, axes, combiner),
            &Op::Scan { axis, combiner, reverse } => self.scan(value, (axis, reverse), combiner),
            Op::Contract(labels) => self.contract(value, labels),
            Op::Sort | Op::ArgSort => {
                let layout = self.split_within(node.operands[0], 0..node.kind.rank() - 1);
                self.in_layouts(value, std::slice::from_ref(&layout), layout.clone())
            }
            Op::Require(_) | Op::Unpack(_) => self.as_whole(value),
            Op::Parameter(_) | Op::Fill { .. } | Op::Iota { .. } => {
                unreachable!("it has no operands")
            }
            Op::Fold { .. } | Op::External(_) | Op::Loop(_) | Op::Branch(_) | Op::Call(_) => {
                unreachable!("it has several results")
            }
        };
        self.scope.partials.extend(matches!(held.layout, Layout::Partial(_)).then_some(value));
        self.held.insert(value, held);
    }

    /// The node of `value` as it is, on its operands in these layouts, the last of which serves for the rest.
    fn apply(&mut self, value: Value, layouts: &[Layout]) -> Value {
        let layout = |position: usize| &layouts[position.min(layouts.len() - 1)];
        let operands = self.old[value].operands.iter().enumerate();
        let operands: Vec<_> =
            operands.map(|(position, &x)| self.laid_out(x, layout(position))).collect();
        let op = self.op(value);
        self.add(op, &operands)
    }

    pub(super) fn in_layouts(&mut self, value: Value, operands: &[Layout], layout: Layout) -> Held {
        Held::new(layout, self.apply(value, operands))
    }

    /// Every member computes all of `value`. This is right for any node.
    pub(super) fn as_whole(&mut self, value: Value) -> Held {
        self.in_layouts(value, &[Layout::Whole], Layout::Whole)
    }

    fn atom(&mut self, value: Value) -> Held {
        if let Some(index) = self
            .sizes
            .get(&self.old[value].operands[0])
            .filter(|_| matches!(self.old[self.old[value].operands[0]].op, Op::Parameter(_)))
        {
            self.sizes.insert(value, index.clone());
            return self.held[&self.old[value].operands[0]].clone();
        }
        let held = self.as_whole(value);
        self.sizes.insert(value, self.new.atom(held.pieces[0]));
        held
    }

    /// The split of the one of `operands` that would be dearest to move.
    pub(super) fn dearest_split(&self, operands: &[Value]) -> Option<(Value, Split)> {
        let cost = |x: Value| {
            self.old.most_cells(if self.spreads(x) { self.old[x].operands[0] } else { x })
        };
        let splits = operands.iter().rev().filter_map(|&x| Some((x, self.split(x)?)));
        splits.max_by_key(|(x, split)| (cost(*x), std::cmp::Reverse(split.axis)))
    }

    /// The layout nearest to that of `old` that is whole along all but these axes.
    fn split_within(&self, old: Value, axes: std::ops::Range<usize>) -> Layout {
        let other = |axis: usize| {
            let extent = self.old[old].kind.shape[axis]
                .known()
                .filter(|&x| x >= self.member.count as i64)?;
            Some(self.usual_split(axis, extent))
        };
        let split = self.split(old).and_then(|own| {
            if axes.contains(&own.axis) { Some(own) } else { axes.clone().find_map(other) }
        });
        split.map_or(Layout::Whole, Layout::Split)
    }

    fn cell_by_cell(&mut self, value: Value) -> Held {
        let (node, sum) = (&self.old[value], Layout::Partial(Combiner::Add));
        let Some((_, split)) = self.dearest_split(&node.operands) else {
            // Sums of partial sums are sent once, at the end. Subtracting would spoil the zeros' signs.
            let stays = node.op == Op::Scalar(Combiner::Add.operation());
            let is_sum = node.kind.dtype.bytes() >= 4
                && node
                    .operands
                    .iter()
                    .all(|&x| [Layout::Whole, sum.clone()].contains(&self.layout(x)));
            return if stays && is_sum {
                self.in_layouts(value, std::slice::from_ref(&sum), sum.clone())
            } else {
                self.as_whole(value)
            };
        };
        let operands: Vec<_> = node.operands.iter().map(|&x| self.pieces(x, &split)).collect();
        let mut ends = vec![0];
        for pieces in &operands {
            ends.extend(pieces.iter().scan(0, |end, &piece| {
                *end += self.rows_of(piece, split.axis);
                Some(*end)
            }));
        }
        ends.sort_unstable();
        ends.dedup();
        ends.resize(ends.len().max(2), 0);
        let piece = |ends: &[i64]| {
            let operands: Vec<_> = operands
                .iter()
                .map(|x| self.slice_pieces(x, split.axis, &(ends[0]..ends[1]))[0])
                .collect();
            self.add(node.op.clone(), &operands)
        };
        Held { pieces: ends.windows(2).map(piece).collect(), layout: Layout::Split(split) }
    }

    fn concatenate(&mut self, value: Value, axis: usize) -> Held {
        let (parts, shape) = (&self.old[value].operands, &self.old[value].kind.shape);
        let Some((longest, split)) = self.dearest_split(parts) else { return self.as_whole(value) };
        if split.axis != axis {
            return self.in_layouts(value, &[Layout::Split(split.clone())], Layout::Split(split));
        }
        let extents: Option<Vec<_>> =
            parts.iter().map(|&x| self.old[x].kind.shape[axis].known()).collect();
        let Some((extents, extent)) = extents.zip(shape[axis].known()) else {
            return self.as_whole(value);
        };
        let before: i64 =
            parts.iter().zip(&extents).take_while(|x| *x.0 != longest).map(|x| x.1).sum();
        let split = match self.usual.contains_key(&extent) || 4 * split.extent() < 3 * extent {
            true => self.usual_split(axis, extent),
            false => split.moved(axis, extent, |cut| cut + before),
        };
        let (mut start, mut pieces) = (0, Vec::new());
        for (&part, extent) in parts.iter().zip(extents) {
            pieces.extend(self.pieces(part, &split.moved(axis, extent, |cut| cut - start)));
            start += extent;
        }
        let all = 0..length(&split.part(self.member.rank));
        Held { pieces: self.slice_pieces(&pieces, axis, &all), layout: Layout::Split(split) }
    }

    /// The split of what is left once `axes` have been reduced, unless it is along one of them.
    fn kept(split: &Split, axes: Axes) -> Option<Split> {
        let axis = split.axis - axes.iter().filter(|&axis| axis < split.axis).count();
        (!axes.contains(split.axis)).then(|| Split { axis, ..split.clone() })
    }

    fn reduce(&mut self, value: Value, axes: Axes, combiner: Combiner) -> Held {
        let (operand, op) = (self.old[value].operands[0], Op::Reduce { axes, combiner });
        let Some(split) = self.split(operand) else {
            // A product of partial products could overflow where the whole does not.
            let layout = Some(self.layout(operand))
                .filter(|x| *x == Layout::Partial(combiner) && combiner != Combiner::Multiply);
            return self.in_layouts(
                value,
                &[layout.clone().unwrap_or(Layout::Whole)],
                layout.unwrap_or(Layout::Whole),
            );
        };
        let pieces: Vec<_> =
            self.pieces(operand, &split).into_iter().map(|x| self.add(op.clone(), &[x])).collect();
        match Sharder::kept(&split, axes) {
            Some(split) => Held { layout: Layout::Split(split), pieces },
            None => {
                let total = self.combined(combiner, pieces);
                Held::new(Layout::Partial(combiner), total.expect("there is a piece"))
            }
        }
    }

    /// `parts`, along a new first axis.
    fn stacked(&mut self, parts: impl Iterator<Item = Value>) -> Value {
        let row = |part: Value| {
            let shape = [&[Size::ONE], &self.new[part].kind.shape[..]].concat();
            self.build().spread(part, Axes::single(0), &shape)
        };
        let rows: Vec<_> = parts.map(row).collect();
        self.join(&rows, 0)
    }

    fn fold(&mut self, value: Value, axes: Axes) -> Vec<Held> {
        let Some((_, split)) = self.dearest_split(&self.old[value].operands) else {
            return self.whole_call(value);
        };
        let call = self.apply(value, &[Layout::Split(split.clone())]);
        let own = self.new.results_of(call);
        if let Some(split) = Sharder::kept(&split, axes) {
            return own.into_iter().map(|x| Held::new(Layout::Split(split.clone()), x)).collect();
        }
        let all = self.collect(Collective::AllReduce, &own);
        let stacks: Vec<_> =
            (0..own.len()).map(|position| self.stacked(all.iter().map(|x| x[position]))).collect();
        let Op::Fold { neutral, mut operator, .. } = self.op(value) else {
            unreachable!("it is a fold")
        };
        // The members' cells need not come one after another.
        operator.results = operator.results[..own.len()].repeat(2);
        let call = self.add(Op::Fold { axes: Axes::single(0), neutral, operator }, &stacks);
        self.new.results_of(call).into_iter().map(|x| Held::new(Layout::Whole, x)).collect()
    }

    fn scan(&mut self, value: Value, (axis, reverse): (usize, bool), combiner: Combiner) -> Held {
        let operand = self.old[value].operands[0];
        // In another order a product could overflow and then meet a zero.
        let is_product = combiner == Combiner::Multiply && self.old[value].kind.dtype.is_float();
        let Some(split) = self.split(operand).filter(|split| split.axis != axis || !is_product)
        else {
            return self.as_whole(value);
        };
        let own = self.apply(value, &[Layout::Split(split.clone())]);
        if split.axis != axis {
            return Held::new(Layout::Split(split), own);
        }
        let (Type { dtype, shape }, rows) = (self.new[own].kind.clone(), self.rows_of(own, axis));
        let others: Vec<_> =
            Axes::single(axis).others(shape.len()).map(|x| shape[x].clone()).collect();
        let mut last = Affine::identity(others.len());
        last.insert(axis, Affine::constant(if reverse { 0 } else { rows - 1 }));
        let total = if rows > 0 {
            self.build().view(own, last, &others)
        } else {
            self.identity(combiner, &Type::new(dtype, &others))
        };
        let (all, rank) = (self.collect(Collective::AllGather, &[total]), self.member.rank as i64);
        let earlier =
            overlap(&(0..all.len() as i64), &if reverse { rank + 1..i64::MAX } else { 0..rank });
        let before = self.combined(combiner, earlier.map(|x| all[x as usize][0]));
        let whole = before.map_or(own, |before| {
            let before = self.build().spread(before, Axes::single(axis), &shape);
            self.add(Op::Scalar(combiner.operation()), &[before, own])
        });
        Held::new(Layout::Split(split), whole)
    }

    fn contract(&mut self, value: Value, labels: &Contraction) -> Held {
        let operands = &self.old[value].operands;
        let Some((dearest, split)) = self.dearest_split(operands) else {
            return self.as_whole(value);
        };
        let label = if dearest == operands[0] { &labels.left } else { &labels.right }[split.axis];
        let [left, right, result] = [&labels.left, &labels.right, &labels.result].map(|list| {
            list.iter()
                .position(|&other| other == label)
                .map(|axis| Layout::Split(Split { axis, ..split.clone() }))
        });
        self.in_layouts(
            value,
            &[left, right].map(|x| x.unwrap_or(Layout::Whole)),
            result.unwrap_or(Layout::Partial(Combiner::Add)),
        )
    }

    /// A fold or a routine on whole operands. Only the first member prints.
    fn whole_call(&mut self, value: Value) -> Vec<Held> {
        let results = if self.old[value].op.prints() && self.member.rank > 0 {
            self.old[value].operands.iter().for_each(|&operand| _ = self.whole(operand));
            self.old
                .result_kinds(value)
                .iter()
                .map(|kind| self.new.fill(kind, 0.0, self.source))
                .collect()
        } else {
            let call = self.apply(value, &[Layout::Whole]);
            self.new.results_of(call)
        };
        results.into_iter().map(|x| Held::new(Layout::Whole, x)).collect()
    }

    fn batch_call(&mut self, value: Value, batch_rank: usize) -> Vec<Held> {
        let dearest = self.dearest_split(&self.old[value].operands);
        let Some(Layout::Split(split)) = dearest.map(|x| self.split_within(x.0, 0..batch_rank))
        else {
            return self.whole_call(value);
        };
        let (layout, mut op) = (Layout::Split(split.clone()), self.op(value));
        let operands: Vec<_> =
            self.old[value].operands.iter().map(|&x| self.laid_out(x, &layout)).collect();
        if let Op::External(call) = &mut op {
            call.results.iter_mut().for_each(|kind| {
                kind.shape[split.axis] = length(&split.part(self.member.rank)).into()
            });
        }
        let call = self.add(op, &operands);
        self.new.results_of(call).into_iter().map(|x| Held::new(layout.clone(), x)).collect()
    }
}
