//! Where the tiles find a block of each operand: in place, through a table of offsets, or packed.

use super::{Block, CACHE_LINE, Source, Tiler};
use crate::emit::grid::Side;
use crate::emit::microkernel::Matrix;
use crate::emit::scope::{Memory, Range};
use crate::emit::stage::{self, Workspace};
use crate::nest::{Access, ArrayId, Expression, Nest, Store, Term, loaded_terms};
use crate::schedule::Tiling;
use raddle_base::{Affine, DType, Size};
use raddle_kernel::{Binary, Builder, Value};

/// How far ahead packing asks for its operand.
const PREFETCHED_STEPS: i64 = 8;

impl<'a> Tiler<'a> {
    /// The load that `operand` is, unless it is computed or gathered.
    pub(super) fn plain(&self, operand: Term) -> Option<&'a Access> {
        let Expression::Load(load) = self.nest.body.expression(operand) else { return None };
        loaded_terms(&load.index).next().is_none().then_some(load)
    }

    /// The stride of `load` from step to step, if the steps of a block are evenly spaced.
    pub(super) fn even_stride(&self, load: &Access) -> Option<Size> {
        let moving: Vec<_> = self.blocks.0.iter().filter(|side| side.step > 1).collect();
        let stride = |side: &Side| load.index[0].coefficient(side.iterator);
        let is_even =
            moving.windows(2).all(|pair| stride(pair[0]) == stride(pair[1]) * &pair[1].extent);
        is_even.then(|| moving.last().map_or(Size::ZERO, |side| stride(side)))
    }

    /// Writes the bytes from a block's first step to each of its steps, and gives their address. Only a
    /// block's outermost side can be cut short, so one table serves all.
    pub(super) fn offsets(
        &self,
        builder: &mut Builder,
        load: &Access,
        workspace: &Workspace,
    ) -> Value {
        let table = workspace.reserve(builder, 8 * self.steps as usize);
        let (mut nest, mut offset, mut position) =
            (Nest::default(), Affine::default(), Affine::default());
        for (iterator, side) in self.blocks.0.iter().enumerate() {
            let extent = if side.most_pieces(self.scope) == 1 {
                side.extent.clone()
            } else {
                side.step.into()
            };
            offset = offset
                .plus_term(iterator, load.index[0].coefficient(side.iterator) * self.element_bytes);
            position = Affine::variable(iterator).plus_scaled(&position, &extent);
            nest.extents.push(extent);
        }
        let target = Access {
            array: self.scope.add_pointer(table, Memory::scratch(DType::I64)),
            index: vec![position],
        };
        let value = nest.body.add(Expression::Index(offset), DType::I64);
        nest.stores.push(Store { target, value });
        stage::call(builder, self.scope, &nest, table);
        table
    }

    fn matrix(&self, builder: &mut Builder, start: Value, across: Size, along: Size) -> Matrix {
        let [across, along] =
            [across, along].map(|stride| self.scope.value(builder, &(stride * self.element_bytes)));
        Matrix { start, across, along }
    }

    /// A line of padding keeps the rows and the tiles of a packed block in different cache sets.
    pub(super) fn padded(&self, elements: i64) -> i64 {
        elements + CACHE_LINE / self.element_bytes
    }

    /// The address of the block's first element.
    fn start(&self, builder: &mut Builder, block: &Block, access: &Access) -> Value {
        let first = access.index[0].substitute(|iterator| Affine::constant(&block[iterator].0));
        self.scope.advance(builder, access.array, &first.offset)
    }

    /// The block of the left operand or of the output, and the bytes that each of its rows takes.
    pub(super) fn by_rows(
        &self,
        builder: &mut Builder,
        block: &Block,
        source: &Source,
    ) -> (Matrix, Value) {
        match source {
            Source::Direct(access, along) => {
                let (start, across) = (
                    self.start(builder, block, access),
                    access.index[0].coefficient(self.tiling.row),
                );
                let matrix = self.matrix(builder, start, across, along.clone());
                (matrix, matrix.across)
            }
            &Source::Indexed(access, along) => {
                let (matrix, pitch) =
                    self.by_rows(builder, block, &Source::Direct(access, Size::ZERO));
                (Matrix { along, ..matrix }, pitch)
            }
            Source::Packed(array) => {
                let length = self.padded(self.steps);
                (
                    self.pack_left(builder, block, *array, length),
                    builder.index(length * self.element_bytes),
                )
            }
        }
    }

    /// The block of the right operand.
    pub(super) fn by_columns(
        &self,
        builder: &mut Builder,
        block: &Block,
        source: &Source,
    ) -> Matrix {
        let (Tiling { right, column, .. }, width) = (self.tiling, self.width());
        let (start, across, along) = match source {
            Source::Direct(access, along) => {
                (self.start(builder, block, access), width, along.clone())
            }
            &Source::Indexed(access, along) => {
                return Matrix {
                    along,
                    ..self.by_columns(builder, block, &Source::Direct(access, Size::ZERO))
                };
            }
            Source::Packed(array) => {
                let across = self.padded(self.steps * width);
                self.pack_panels(builder, block, (right, column), *array, (width, across));
                (self.scope.pointer(*array).0, across, width.into())
            }
        };
        self.matrix(builder, start, across.into(), along)
    }

    /// Computes `operand` over the block's steps, `along` apart in `array`, and over `extents`, which
    /// have the given strides there and stand for `position` of the iterator `own`.
    fn pack(
        &self,
        builder: &mut Builder,
        block: &Block,
        (operand, own, position): (Term, usize, Affine),
        extents: &[(Size, i64)],
        (mut target, mut along): (Access, Size),
    ) {
        let mut iterators: Vec<_> =
            block.iter().map(|(origin, _)| Affine::constant(origin)).collect();
        iterators[own] = position.plus_scaled(&iterators[own], &Size::ONE);
        let mut nest = Nest::default();
        let mut add = |extent: &Size, stride: Size| {
            target.index[0] = target.index[0].clone().plus_term(nest.extents.len(), stride);
            nest.extents.push(extent.clone());
            nest.extents.len() - 1
        };
        for (extent, stride) in extents {
            add(extent, Size::from(*stride));
        }
        for side in self.blocks.0.iter().rev() {
            let (origin, extent) = &block[side.iterator];
            iterators[side.iterator] =
                Affine::constant(origin).plus_term(add(extent, along.clone()), 1);
            along = along * extent;
        }
        let unplaced =
            Store { target: Access { array: target.array, index: Vec::new() }, value: operand };
        nest.append(
            &Nest { body: self.nest.body.clone(), stores: vec![unplaced], ..Nest::default() },
            &mut &iterators[..],
        );
        nest.stores[0].target = target;
        // The prefetchers do not follow short runs that lie far apart.
        let ahead = |load: &Access| {
            let stride = load.index[0].coefficient(extents.len());
            let is_far =
                stride.known().is_none_or(|x| x.abs() * self.element_bytes >= 8 * CACHE_LINE);
            let mut hint = load.clone();
            hint.index[0].offset = &hint.index[0].offset + stride * PREFETCHED_STEPS;
            (is_far && loaded_terms(&load.index).next().is_none()).then_some(hint)
        };
        nest.hints = nest.loads().filter_map(ahead).collect();
        let no_workspace = builder.index(0);
        stage::call(builder, self.scope, &nest, no_workspace);
    }

    /// Packs an operand in panels, `across` elements apart, of `width` points of the iterator `own` for
    /// each step.
    fn pack_panels(
        &self,
        builder: &mut Builder,
        block: &Block,
        (operand, own): (Term, usize),
        array: ArrayId,
        (width, across): (i64, i64),
    ) {
        let (scope, extent) = (self.scope, &block[own].1);
        let value = scope.value(builder, extent);
        let whole = builder.binary_with(Binary::DivideUnsigned, value, width);
        let (least, greatest) = (extent.least(scope) / width, extent.greatest(scope) / width);
        let whole = scope.variable(builder, whole, Range::between(least, greatest));
        let left = scope.left_over(builder, extent, width);
        let at =
            |offset| (Access { array, index: vec![Affine::constant(offset)] }, Size::from(width));
        if whole != 0 {
            let position = Affine::variable(1).plus_term(0, width);
            let extents = [(whole.clone(), across), (width.into(), 1)];
            self.pack(builder, block, (operand, own, position), &extents, at(Size::ZERO));
        }
        if left != 0 {
            let position = Affine::constant(&whole * width).plus_term(0, 1);
            self.pack(builder, block, (operand, own, position), &[(left, 1)], at(whole * across));
        }
    }

    /// Packs the left operand with `length` elements for each row: row by row, or tile by tile if that
    /// needs no transposing.
    fn pack_left(
        &self,
        builder: &mut Builder,
        block: &Block,
        array: ArrayId,
        length: i64,
    ) -> Matrix {
        let (Tiling { row, left, .. }, height) = (self.tiling, self.shape.rows);
        let needed = self.nest.body.needed([left]);
        let is_columnar = self.nest.body.0.iter().zip(needed).any(|((expression, _), needed)| {
            needed && matches!(expression, Expression::Load(x) if x.index[0].coefficient(row) == 1)
        });
        let start = self.scope.pointer(array).0;
        if is_columnar {
            self.pack_panels(builder, block, (left, row), array, (height, height * length));
            return self.matrix(builder, start, Size::ONE, height.into());
        }
        let target = (Access { array, index: vec![Affine::default()] }, Size::ONE);
        self.pack(
            builder,
            block,
            (left, row, Affine::variable(0)),
            &[(block[row].1.clone(), length)],
            target,
        );
        self.matrix(builder, start, length.into(), Size::ONE)
    }
}
