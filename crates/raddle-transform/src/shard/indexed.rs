//! Gathers and scatters.

use super::views::picking;
use super::{Held, Layout, Sharder, as_shift, length};
use raddle_base::shard::Split;
use raddle_base::{BinaryOp, Combiner};
use raddle_graph::{Op, Type, Value};

/// The splits of an indexed array and of what is read from it or written to it, under which no member needs
/// another's cells.
struct Local {
    array: Split,
    cells: Split,
    /// Whether the indices are split too. One of them then only counts the rows.
    is_indexed: bool,
}

impl Sharder<'_> {
    /// How `array` can be indexed locally, if it has this split or else `cells` has.
    fn local(&self, array: Value, indices: &[Value], cells: Option<Split>) -> Option<Local> {
        let batch = self.old[indices[0]].kind.rank();
        // Each axis of the array, with the axis of the cells that follows it.
        let follower = |axis: usize| match indices.get(axis).map(|&x| &self.old[x].op) {
            None => Some(batch + axis - indices.len()),
            Some(Op::Iota { value, shape }) => as_shift(value)
                .filter(|x| x.1 == 0 && shape[x.0] == self.old[array].kind.shape[axis])
                .map(|x| x.0),
            Some(_) => None,
        };
        let array = self.split(array).or_else(|| {
            let cells = cells?;
            (0..self.old[array].kind.rank())
                .find(|&axis| follower(axis) == Some(cells.axis))
                .map(|axis| Split { axis, ..cells })
        })?;
        Some(Local {
            cells: Split { axis: follower(array.axis)?, ..array.clone() },
            is_indexed: array.axis < indices.len(),
            array,
        })
    }

    fn local_indices(&mut self, indices: &[Value], local: &Local) -> Vec<Value> {
        let layout =
            if local.is_indexed { Layout::Split(local.cells.clone()) } else { Layout::Whole };
        let mut indices: Vec<_> = indices.iter().map(|&x| self.laid_out(x, &layout)).collect();
        if let Some(counter) = indices.get_mut(local.array.axis) {
            let start = local.array.part(self.member.rank).start;
            *counter = self.build().with(BinaryOp::Subtract, *counter, start as f64);
        }
        indices
    }

    /// The whole indices, moved into this member's part of `split`, and which of the `cells` are really there.
    fn masked_indices(
        &mut self,
        indices: &[Value],
        split: &Split,
        cells: Value,
    ) -> (Vec<Value>, Value) {
        let mut indices: Vec<_> = indices.iter().map(|&x| self.whole(x)).collect();
        let ([is_own, local], shape) = (self.locate(indices[split.axis], split), self.shape(cells));
        indices[split.axis] = local;
        let rest = (self.new[local].kind.rank()..shape.len()).collect();
        (indices, self.build().spread(is_own, rest, &shape))
    }

    pub(super) fn gather(&mut self, value: Value) -> Held {
        let [array, ref indices @ ..] = self.old[value].operands[..] else {
            unreachable!("it has an array")
        };
        let given = self.dearest_split(indices).map(|x| x.1);
        if let Some(local) = self.local(array, indices, given.clone()).filter(|x| {
            x.is_indexed
                || given.is_none()
                || self.old.most_cells(value) < self.old.most_cells(array)
        }) {
            let (array, indices) = (
                self.laid_out(array, &Layout::Split(local.array.clone())),
                self.local_indices(indices, &local),
            );
            return Held::new(Layout::Split(local.cells), self.build().gather(array, &indices));
        }
        match (self.split(array), given) {
            // Fewer cells are picked than there are, so those are sent.
            (Some(split), _) if self.old.most_cells(value) < self.old.most_cells(array) => {
                let (kind, part) = (
                    Type::new(self.old[value].kind.dtype, &self.shape(value)),
                    self.laid_out(array, &Layout::Split(split.clone())),
                );
                let ((indices, is_own), mut cells) = (
                    self.masked_indices(indices, &split, value),
                    self.identity(picking(kind.dtype), &kind),
                );
                if !split.part(self.member.rank).is_empty() {
                    let found = self.build().gather(part, &indices);
                    cells = self.build().select(is_own, found, cells);
                }
                Held::new(Layout::Partial(picking(kind.dtype)), cells)
            }
            (_, Some(split)) => self.in_layouts(
                value,
                &[Layout::Whole, Layout::Split(split.clone())],
                Layout::Split(split),
            ),
            (_, None) => self.as_whole(value),
        }
    }

    pub(super) fn scatter(&mut self, value: Value, combiner: Option<Combiner>) -> Held {
        let [base, values, ref indices @ ..] = self.old[value].operands[..] else {
            unreachable!("it has a base and values")
        };
        let given = self.dearest_split(&self.old[value].operands[1..]).map(|x| x.1);
        if let Some(local) = self.local(base, indices, given.clone()) {
            let layout = Layout::Split(local.array.clone());
            let [base, values] = [
                self.laid_out(base, &layout),
                self.laid_out(values, &Layout::Split(local.cells.clone())),
            ];
            let indices = self.local_indices(indices, &local);
            return Held::new(layout, self.build().scatter(combiner, base, values, &indices));
        }
        let is_product =
            combiner == Some(Combiner::Multiply) && self.old[value].kind.dtype.is_float();
        // A few values for a table as long as a split one, as in an embedding's gradient, go to their rows' owners.
        let like_others = || {
            let extent =
                self.old[base].kind.shape[0].known().filter(|x| self.usual.contains_key(x))?;
            let is_sparse = self.old.most_cells(values) < self.old.most_cells(base) / 4;
            (is_sparse && self.layout(base) == Layout::Whole).then(|| self.usual_split(0, extent))
        };
        match (self.split(base).or_else(like_others), given, combiner.filter(|_| !is_product)) {
            (Some(split), ..) => self.scatter_own(value, &split, combiner),
            (None, Some(split), Some(combiner)) => {
                let (partial, split) = (Layout::Partial(combiner), Layout::Split(split));
                self.in_layouts(value, &[partial.clone(), split], partial)
            }
            _ => self.as_whole(value),
        }
    }

    /// Every member sees all the values, and keeps those for its own rows.
    fn scatter_own(&mut self, value: Value, split: &Split, combiner: Option<Combiner>) -> Held {
        let [base, values, ref indices @ ..] = self.old[value].operands[..] else {
            unreachable!("it has a base and values")
        };
        let (layout, rows) = (Layout::Split(split.clone()), length(&split.part(self.member.rank)));
        let (base, all) = (self.laid_out(base, &layout), self.whole(values));
        let (mut indices, is_own) = self.masked_indices(indices, split, values);
        let result = match combiner {
            _ if rows == 0 => base,
            Some(combiner) => {
                let nothing = self.identity(combiner, &self.new[all].kind.clone());
                let own = self.build().select(is_own, all, nothing);
                self.build().scatter(Some(combiner), base, own, &indices)
            }
            // The others' values go to a spare row.
            None => {
                let (spare, position) =
                    (self.slice(base, split.axis, &(0..1)), indices[split.axis]);
                let (longer, beyond) = (
                    self.join(&[base, spare], split.axis),
                    self.build().like(position, rows as f64),
                );
                let is_own = self.new[is_own].operands[0];
                indices[split.axis] = self.build().select(is_own, position, beyond);
                let longer = self.build().scatter(None, longer, all, &indices);
                self.slice(longer, split.axis, &(0..rows))
            }
        };
        Held::new(layout, result)
    }
}
