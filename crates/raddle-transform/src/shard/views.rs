//! Views, reshapes and updates: the primitives that move cells by an affine map.

use super::{Held, Layout, Request, Sharder, as_shift, length, shifted};
use raddle_base::shard::Split;
use raddle_base::{Affine, BinaryOp, Combiner, Comparison, DType, Size};
use raddle_graph::{Op, Type, Value};
use std::ops::Range;

/// The operation under which one member's cell outweighs every other's identity, bit for bit.
pub(super) fn picking(dtype: DType) -> Combiner {
    if dtype == DType::Bool { Combiner::Maximum } else { Combiner::Add }
}

/// The cuts for `extent` rows that are a slice of `source` from `offset` on. Slices that lack only a few rows all
/// get the same ones, whatever their offsets, so that the terms of a stencil meet without being moved again.
fn sliced(source: &Split, axis: usize, extent: i64, offset: i64) -> Split {
    let (lacking, members) = (source.extent() - extent, source.cuts.len() as i64 - 1);
    let shift =
        if lacking <= 2 || 4 * lacking * members <= source.extent() { lacking / 2 } else { offset };
    source.moved(axis, extent, |cut| cut - shift)
}

impl Sharder<'_> {
    pub(super) fn view(&mut self, value: Value) -> Held {
        let (source, Op::View { mut index, shape }) = (self.old[value].operands[0], self.op(value))
        else {
            unreachable!("it is a view")
        };
        let Some(split) = self.split(source) else {
            let layout = if self.spreads(value) { Layout::Whole } else { self.layout(source) };
            return self.in_layouts(value, std::slice::from_ref(&layout), layout.clone());
        };
        // The axis that reaches furthest along the split one is split in its place.
        let along = &index[split.axis].clone();
        let reach = |(axis, step): &(usize, Size)| {
            Some((step.known()?.abs() * (shape[*axis].known()? - 1), *axis))
        };
        let reaches: Option<Vec<_>> = along.terms().iter().map(reach).collect();
        let longest =
            reaches.filter(|_| along.offset.known().is_some()).and_then(|x| x.into_iter().max());
        let Some((_, axis)) = longest.filter(|x| x.0 > 0) else {
            let is_one_row = along.terms().iter().all(|term| shape[term.0] == 1);
            let is_repeated =
                |x: usize| shape[x] != 1 && index.iter().all(|i| i.coefficient(x) == 0);
            let row =
                along.offset.known().filter(|row| is_one_row && (0..split.extent()).contains(row));
            let rows = match row.filter(|_| (0..shape.len()).any(is_repeated)) {
                // It is sent once, and repeated where it arrives.
                Some(row) => row..row + 1,
                None if is_one_row && !self.spreads(value) => {
                    return self.picked_row(value, &split);
                }
                None => 0..split.extent(),
            };
            index[split.axis].offset = &index[split.axis].offset - rows.start;
            let all = self.shown_rows(source, &mut index, &split, vec![rows; self.member.count]);
            let all = self.join(&all, split.axis);
            return Held::new(Layout::Whole, self.build().view(all, index, &shape));
        };
        let (extent, step) =
            (shape[axis].known().unwrap_or(0), along.coefficient(axis).known().unwrap_or(0));
        let span = |rows: &Range<i64>| {
            let mut space = shape.clone();
            space[axis] = length(rows).into();
            let ends =
                shifted(std::slice::from_ref(along), axis, rows.start)[0].range(&space, &self.new);
            ends.filter(|_| !rows.is_empty()).map_or(0..0, |(first, last)| first..last + 1)
        };
        let own = match step {
            1 => sliced(&split, axis, extent, span(&(0..extent)).start),
            2.. => split.moved(axis, extent, |cut| {
                (cut - span(&(0..extent)).start + step - 1).div_euclid(step)
            }),
            _ => self.usual_split(axis, extent),
        };
        let (spans, rows): (Vec<_>, _) =
            (own.parts().iter().map(span).collect(), own.part(self.member.rank));
        let (mut start, mut first) = (rows.start, spans[self.member.rank].start);
        let mut pieces = self.shown_rows(source, &mut index, &split, spans);
        if as_shift(along).is_none() {
            pieces = vec![self.join(&pieces, split.axis)];
        }
        let piece = |piece: Value| {
            let (mut index, mut shape, held) =
                (shifted(&index, axis, start), shape.clone(), self.rows_of(piece, split.axis));
            let own = if as_shift(along).is_some() { held } else { length(&rows) };
            (index[split.axis].offset, shape[axis]) =
                (&index[split.axis].offset - first, own.into());
            (start, first) = (start + own, first + held);
            self.build().view(piece, index, &shape)
        };
        Held { pieces: pieces.into_iter().map(piece).collect(), layout: Layout::Split(own) }
    }

    /// The `wanted` rows of `source`, for a view by `index`. Where that picks one position of another axis, as in a
    /// loop over a stack, only that one is sent, and `index` is changed to suit.
    fn shown_rows(
        &mut self,
        source: Value,
        index: &mut [Affine],
        split: &Split,
        wanted: Vec<Range<i64>>,
    ) -> Vec<Value> {
        let (shape, rank) = (self.shape(source), index.len());
        let picked: Vec<_> = (0..rank)
            .filter(|&x| x != split.axis && index[x].terms().is_empty() && shape[x] != 1)
            .collect();
        let is_local = wanted
            .iter()
            .zip(split.parts())
            .all(|(x, own)| x.is_empty() || own.start <= x.start && x.end <= own.end);
        if picked.is_empty()
            || is_local
            || self.scope.converted.contains_key(&(source, Request::Whole))
        {
            return self.convert(source, Request::Rows(split.axis, wanted.into()));
        }
        let mut narrow = Affine::identity(rank);
        picked.iter().for_each(|&axis| narrow[axis] = std::mem::take(&mut index[axis]));
        let piece = |piece: Value| {
            let mut shape = self.new[piece].kind.shape.clone();
            picked.iter().for_each(|&axis| shape[axis] = Size::ONE);
            self.new.view(piece, narrow.clone(), &shape, self.source)
        };
        let pieces: Vec<_> = self.held[&source].pieces.clone().into_iter().map(piece).collect();
        self.recut(&pieces, split, &wanted)
    }

    /// Whether this member has the row at `position` of `split`, and where; or if not, some row that it does have.
    pub(super) fn locate(&mut self, position: Value, split: &Split) -> [Value; 2] {
        let own = split.part(self.member.rank);
        let mut builder = self.build();
        let local = builder.with(BinaryOp::Subtract, position, own.start as f64);
        let clamped = builder.with(BinaryOp::Maximum, local, 0.0);
        let clamped = builder.with(BinaryOp::Minimum, clamped, (length(&own) - 1) as f64);
        [builder.compare(Comparison::Equal, local, clamped), clamped]
    }

    /// As [`Sharder::locate`], for the row that `index` names, with the answer spread over `shape`.
    fn locate_row(&mut self, index: &mut [Affine], split: &Split, shape: &[Size]) -> Value {
        let position = self.build().number(&index[split.axis].offset);
        let ([is_own, local], rows) =
            (self.locate(position, split), length(&split.part(self.member.rank)));
        index[split.axis] = Affine::constant(self.build().size(local, 0, rows - 1));
        self.build().view(is_own, Vec::new(), shape)
    }

    /// A view of one row. Its owner has it, and the others have what changes nothing.
    fn picked_row(&mut self, value: Value, split: &Split) -> Held {
        let Op::View { mut index, shape } = self.op(value) else { unreachable!("it is a view") };
        let (source, dtype) = (
            self.laid_out(self.old[value].operands[0], &Layout::Split(split.clone())),
            self.old[value].kind.dtype,
        );
        let (own, nothing) = (
            split.part(self.member.rank),
            self.identity(picking(dtype), &Type::new(dtype, &shape)),
        );
        let row = match index[split.axis].offset.known() {
            Some(row) if own.contains(&row) => {
                index[split.axis] = Affine::constant(row - own.start);
                self.build().view(source, index, &shape)
            }
            None if !own.is_empty() => {
                let is_own = self.locate_row(&mut index, split, &shape);
                let row = self.build().view(source, index, &shape);
                self.build().select(is_own, row, nothing)
            }
            _ => nothing,
        };
        Held::new(Layout::Partial(picking(dtype)), row)
    }

    /// In a map whose trips are split, the view of a trip's own row.
    pub(super) fn own_row(&mut self, value: Value) -> Held {
        let Op::View { mut index, shape } = self.op(value) else { unreachable!("it is a view") };
        let (part, axis, start) = self.scope.mapped[&self.old[value].operands[0]];
        index[axis].offset = &index[axis].offset - start;
        Held::new(Layout::Whole, self.build().view(part, index, &shape))
    }

    pub(super) fn reshape(&mut self, value: Value) -> Held {
        let source = self.old[value].operands[0];
        let Some(split) = self.split(source) else {
            let layout = self.layout(source);
            return self.in_layouts(value, std::slice::from_ref(&layout), layout.clone());
        };
        let (old, new) = (self.shape(source), self.shape(value));
        // An axis carries over if as many cells come before it. The cuts must then fall between rows of both.
        let carried = |split: Split| {
            let before = Size::product(&old[..split.axis]);
            let axis = (0..new.len()).rfind(|&axis| Size::product(&new[..axis]) == before)?;
            let (from, to) = (
                Size::product(&old[split.axis + 1..]).known()?,
                Size::product(&new[axis + 1..]).known()?,
            );
            let unit =
                (1..=split.extent()).map(|rows| rows * from).find(|cells| cells % to == 0)?;
            let nearest = split.moved(split.axis, split.extent(), |cut| {
                (cut * from + unit / 2) / unit * unit / from
            });
            let own = nearest.moved(axis, new[axis].known()?, |cut| cut * from / to);
            Some((nearest, own))
        };
        let first = || {
            Some(self.usual_split(0, old[0].known().filter(|&x| x >= self.member.count as i64)?))
        };
        let Some((nearest, own)) = carried(split).or_else(|| carried(first()?)) else {
            return self.as_whole(value);
        };
        let (part, layout) = (self.laid_out(source, &Layout::Split(nearest)), Layout::Split(own));
        let shape = self.local_shape(value, &layout);
        Held::new(layout, self.add(Op::Reshape(shape), &[part]))
    }

    pub(super) fn update(&mut self, value: Value) -> Held {
        let ([base, values], Op::Update { index, add }) =
            ([0, 1].map(|x| self.old[value].operands[x]), self.op(value))
        else {
            unreachable!("it is an update")
        };
        let (space, sum) = (self.shape(values), Layout::Partial(Combiner::Add));
        // A base that is not split yet is split where the values land.
        let following = || {
            let split = self.split(values)?;
            let (axis, offset) = index
                .iter()
                .enumerate()
                .find_map(|(axis, x)| Some((axis, as_shift(x).filter(|x| x.0 == split.axis)?.1)))?;
            let extent = self.old[base].kind.shape[axis].known()?;
            let is_near = 4 * (extent - split.extent()) * self.member.count as i64 <= extent;
            let shift = if is_near { (extent - split.extent()) / 2 } else { offset };
            let moved = || split.moved(axis, extent, |cut| cut + shift);
            Some(if self.usual.contains_key(&extent) && is_near {
                self.usual_split(axis, extent)
            } else {
                moved()
            })
        };
        let Some(split) = self.split(base).or_else(following) else {
            if !add || self.old[value].kind.dtype.bytes() < 4 {
                return self.as_whole(value);
            }
            let Some(split) = self.split(values) else {
                return self.in_layouts(value, std::slice::from_ref(&sum), sum.clone());
            };
            let operands =
                [self.laid_out(base, &sum), self.laid_out(values, &Layout::Split(split.clone()))];
            let index = shifted(&index, split.axis, split.part(self.member.rank).start);
            return Held::new(sum, self.add(Op::Update { index, add }, &operands));
        };
        let (layout, own, along) =
            (Layout::Split(split.clone()), split.part(self.member.rank), &index[split.axis]);
        if along.terms().iter().all(|term| space[term.0] == 1) {
            let [base, values] = [self.laid_out(base, &layout), self.whole(values)];
            return Held::new(layout, self.update_row([base, values], (index, add), &split));
        }
        let (&[(axis, ref step)], Some(offset)) = (along.terms(), along.offset.known()) else {
            return self.as_whole(value);
        };
        let Some((step, extent)) = step.known().zip(space[axis].known()) else {
            return self.as_whole(value);
        };
        // The rows of the values that land in each part.
        let landing = |part: &Range<i64>| {
            let (first, last) = if step > 0 {
                (part.start - offset, part.end - 1 - offset)
            } else {
                (offset - part.end + 1, offset - part.start)
            };
            let rows = super::overlap(
                &((first + step.abs() - 1).div_euclid(step.abs())..last.div_euclid(step.abs()) + 1),
                &(0..extent),
            );
            if rows.is_empty() { 0..0 } else { rows }
        };
        let (mut start, mut result) = (landing(&own).start, self.laid_out(base, &layout));
        let pieces =
            self.convert(values, Request::Rows(axis, split.parts().iter().map(landing).collect()));
        let place = |piece: Value| {
            let (mut index, rows) = (shifted(&index, axis, start), self.rows_of(piece, axis));
            (index[split.axis].offset, start) =
                (&index[split.axis].offset - own.start, start + rows);
            (rows, index, piece)
        };
        // The longest goes first, so that the rows of a halo are written in place.
        let mut placed: Vec<_> = pieces.into_iter().map(place).filter(|x| x.0 > 0).collect();
        placed.sort_by_key(|x| std::cmp::Reverse(x.0));
        for (_, index, piece) in placed {
            result = self.add(Op::Update { index, add }, &[result, piece]);
        }
        Held::new(layout, result)
    }

    /// An update within one row, which only its owner makes.
    fn update_row(
        &mut self,
        [base, mut values]: [Value; 2],
        (mut index, add): (Vec<Affine>, bool),
        split: &Split,
    ) -> Value {
        let (own, kind) = (split.part(self.member.rank), self.new[values].kind.clone());
        match index[split.axis].offset.known() {
            Some(row) if own.contains(&row) => {
                index[split.axis] = Affine::constant(row - own.start)
            }
            None if !own.is_empty() => {
                let is_own = self.locate_row(&mut index, split, &kind.shape);
                let nothing = if add {
                    self.identity(Combiner::Add, &kind)
                } else {
                    self.build().view(base, index.clone(), &kind.shape)
                };
                values = self.build().select(is_own, values, nothing);
            }
            _ => return base,
        }
        self.add(Op::Update { index, add }, &[base, values])
    }
}
