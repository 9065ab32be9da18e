//! Values that are written in pieces: concatenations, updates and scatters.

use super::Lowering;
use super::body::NestWriter;
use crate::nest::{Access, ArrayId};
use crate::schedule::overlap::{is_slight, may_share, set_aside};
use crate::schedule::{Arrays, Work};
use raddle_base::{Affine, Combiner, Shape, Size};
use raddle_graph::{Axes, Op, Value, is_one_to_one};

/// A box of cells: the first index and the extent along each axis.
type Block = (Shape, Shape);

/// The box that `index` covers as it runs over `space`, if it covers one without gaps.
fn covered(index: &[Affine], space: &[Size]) -> Option<Block> {
    let mut seen = Axes::default();
    let side = |expression: &Affine| match expression.terms() {
        [] => Some((expression.offset.clone(), Size::ONE)),
        [(axis, step)] if !seen.contains(*axis) && matches!(step.known(), Some(1 | -1)) => {
            seen = seen.union(Axes::single(*axis));
            let back = if *step == 1 { Size::ZERO } else { &space[*axis] - 1 };
            Some((&expression.offset - back, space[*axis].clone()))
        }
        _ => None,
    };
    index.iter().map(side).collect::<Option<Vec<_>>>().map(|sides| sides.into_iter().unzip())
}

/// Boxes that cover what `hole` leaves of `shape`.
fn around((starts, extents): &Block, shape: &[Size]) -> Vec<Block> {
    let mut block: Block = (shape.iter().map(|_| Size::ZERO).collect(), shape.into());
    let mut blocks = Vec::new();
    for axis in 0..shape.len() {
        let end = &starts[axis] + &extents[axis];
        for (start, extent) in
            [(Size::ZERO, starts[axis].clone()), (end.clone(), &shape[axis] - end)]
        {
            (block.0[axis], block.1[axis]) = (start, extent);
            blocks.push(block.clone());
        }
        (block.0[axis], block.1[axis]) = (starts[axis].clone(), extents[axis].clone());
    }
    blocks
}

fn moved(point: &[Affine], starts: &[Size]) -> Vec<Affine> {
    point
        .iter()
        .zip(starts)
        .map(|(x, start)| Affine::constant(start).plus_scaled(x, &Size::ONE))
        .collect()
}

impl Lowering<'_> {
    pub(super) fn concatenate(&mut self, value: Value, array: ArrayId, axis: usize) {
        let node = &self.graph[value];
        let mut starts = vec![Size::ZERO; node.kind.rank()];
        for &part in &node.operands {
            let shape = &self.graph[part].kind.shape;
            let mut writer = NestWriter::new(self, shape);
            let point = writer.point.clone();
            let cell = writer.read(part, &point);
            writer.store(array, moved(&point, &starts), cell);
            writer.credit(value);
            writer.finish(None);
            starts[axis] = &starts[axis] + &shape[axis];
        }
    }

    /// Writes the update `value` over its base if that is dead afterwards, and says whether it did.
    /// `write` gives the nest, which may read the base. What it cannot read while it writes is saved first.
    fn in_place(
        &mut self,
        value: Value,
        array: ArrayId,
        write: impl Fn(&mut Self) -> Option<Work>,
    ) -> bool {
        let (graph, operands) = (self.graph, &self.graph[value].operands);
        let Some(base) = self.takeable(operands[0]).map(|base| self.arrays.storage(base)) else {
            return false;
        };
        let conflicts = |Work { nest, .. }: &Work, arrays: &Arrays| -> Vec<Access> {
            let of_base = nest.loads().filter(|load| arrays.storage(load.array) == base);
            of_base
                .filter(|load| !may_share(nest, load, &nest.stores[0].target, arrays))
                .cloned()
                .collect()
        };
        let mut work = write(self);
        if work.as_ref().is_some_and(|x| {
            !conflicts(x, &self.arrays).iter().all(|load| is_slight(&x.nest, load, &self.arrays))
        }) {
            let is_the_base =
                |x: &Value| self.homes[x.index()].is_some_and(|x| self.arrays.storage(x) == base);
            // Values that fill most of a base are cheaper written once, beside a copy of the rest. A scatter
            // has no rest, and bounds on run-time sizes say too little.
            let is_large = matches!(graph[value].op, Op::Update { add: false, .. })
                && graph[operands[1]].kind.count().least(graph) > graph.most_cells(operands[0]) / 2;
            if is_large || operands[1..].iter().any(is_the_base) {
                return false;
            }
            let homes: Vec<_> = operands[1..].iter().map(|x| self.homes[x.index()]).collect();
            operands[1..].iter().for_each(|&x| self.homes[x.index()] = Some(self.in_memory(x)));
            work = write(self);
            operands[1..].iter().zip(homes).for_each(|(x, home)| self.homes[x.index()] = home);
        }
        for load in work.as_ref().map(|work| conflicts(work, &self.arrays)).unwrap_or_default() {
            let aside = work.as_mut().map(|work| set_aside(work, &load, &mut self.arrays));
            aside.into_iter().for_each(|aside| self.push(aside));
        }
        self.arrays.arrays[array.0].storage = base;
        self.elide(array, self.home(operands[0]));
        work.into_iter().for_each(|work| self.push(work));
        true
    }

    /// Lowers the update `value`, which overwrites all of `hole`.
    fn overwrite(
        &mut self,
        value: Value,
        array: ArrayId,
        hole: Option<Block>,
        write: impl Fn(&mut Self) -> Option<Work>,
    ) {
        if !self.in_place(value, array, &write) {
            self.carry_base(value, array, hole);
            write(self).into_iter().for_each(|work| self.push(work));
        }
    }

    /// Writes the base of the update `value` to `array`, but for a box that is overwritten anyway.
    fn carry_base(&mut self, value: Value, array: ArrayId, hole: Option<Block>) {
        let base = self.graph[value].operands[0];
        let shape = &self.graph[base].kind.shape;
        let whole = || vec![(shape.iter().map(|_| Size::ZERO).collect(), shape.clone())];
        for (starts, extents) in hole.map_or_else(whole, |hole| around(&hole, shape)) {
            let hindrance = self.homes[base.index()].map(|base| self.why_kept(base));
            let mut writer = NestWriter::new(self, &extents);
            let index = moved(&writer.point, &starts);
            let cell = writer.read(base, &index);
            writer.store(array, index, cell);
            writer.credit(value);
            writer.finish(hindrance);
        }
    }

    pub(super) fn update(&mut self, value: Value, array: ArrayId, index: &[Affine], add: bool) {
        let space = &self.graph[self.graph[value].operands[1]].kind.shape;
        // The offset of an update that turns out empty may lie anywhere.
        let is_never_empty = space.iter().all(|extent| extent.least(self.graph) > 0);
        let hole = covered(index, space).filter(|_| !add && is_never_empty);
        let collides = !is_one_to_one(index, space, self.graph);
        self.overwrite(value, array, hole, |this| {
            this.write(value, array, add.then_some(Combiner::Add), collides, |writer| {
                index.iter().map(|expression| expression.compose(&writer.point)).collect()
            })
        });
    }

    pub(super) fn scatter(&mut self, value: Value, array: ArrayId, combiner: Option<Combiner>) {
        let indices = &self.graph[value].operands[2..];
        self.overwrite(value, array, None, |this| {
            this.write(value, array, combiner, true, |writer| {
                writer.look_up(indices, &writer.point.clone())
            })
        });
    }

    /// Sets or combines cells of `array` with the second operand of `value`.
    fn write(
        &mut self,
        value: Value,
        array: ArrayId,
        combiner: Option<Combiner>,
        may_collide: bool,
        index: impl FnOnce(&mut NestWriter) -> Vec<Affine>,
    ) -> Option<Work> {
        let values = self.graph[value].operands[1];
        let space = &self.graph[values].kind.shape;
        let mut writer = NestWriter::new(self, space);
        let index = index(&mut writer);
        let mut cell = writer.read(values, &writer.point.clone());
        if let Some(combiner) = combiner {
            let old = writer.load(array, &index);
            cell = writer.apply(combiner.operation(), &[old, cell]);
        }
        // Points that differ in an iterator which alone decides some index never meet.
        let decides = |iterator| {
            index.iter().any(|x| matches!(x.terms(), [(only, step)] if *only == iterator && step.known().is_some()))
        };
        writer.nest.serial =
            (0..writer.nest.extents.len()).filter(|&x| may_collide && !decides(x)).collect();
        writer.store(array, index, cell);
        writer.credit(value);
        writer.into_work()
    }
}
