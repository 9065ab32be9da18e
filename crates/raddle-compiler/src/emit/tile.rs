//! Tiled contractions: the loops around the [`microkernel`], and the packing of its operands.
//!
//! A block of the right operand stays in L2 while a few rows of the left one, in L1, sweep across it.
//! An operand is packed if it is computed, or if it lies badly for that; packing is an ordinary stage,
//! so it reads through whatever was inlined and transposes as any other does.

use super::grid::{Grid, Piece, Side};
use super::kernel::Kernel;
use super::microkernel::{self, Arguments, Lanes, Matrix, TileShape};
use super::scope::{Memory, Range, Scope, round_down};
use super::stage::{self, Workspace};
use crate::nest::{Access, ArrayId, Expression, Nest, Operator, Store, Term, loaded_terms};
use crate::schedule::Tiling;
use raddle_base::{Affine, DType, Size};
use raddle_kernel::{Binary, Builder, Predicate, Value, Values};

/// The steps of the reduction in one block: a few rows of that length fit in L1.
const BLOCK_STEPS: i64 = 256;
const LONGEST_WHOLE: i64 = 320;
/// The tiles' worth of rows of the left operand that are packed at once.
const PACKED_TILES: i64 = 12;
const MOST_SHARED_ROWS: i64 = 1024;
/// A right operand whose block spans no more than this is as good as packed.
const DIRECT_BYTES: i64 = 32 << 10;
/// How far ahead packing asks for its operand.
const PREFETCHED_STEPS: i64 = 8;
const CACHE_LINE: i64 = 64;

struct Tiler<'a> {
    scope: &'a Scope<'a>,
    nest: &'a Nest,
    tiling: Tiling,
    shape: TileShape,
    element_bytes: i64,
    /// The blocks of the reduced iterators, and the most steps in one.
    blocks: Grid,
    steps: i64,
}

/// The range of each iterator in the block at hand.
type Block = Vec<(Size, Size)>;

fn narrowed(block: &Block, pieces: &[Piece]) -> Block {
    let mut block = block.clone();
    pieces.iter().for_each(|x| block[x.iterator] = (x.origin.clone(), x.extent.clone()));
    block
}

/// Where a tile finds an operand.
enum Source<'a> {
    /// Where it lies, with this stride from step to step.
    Direct(&'a Access, Size),
    /// Where it lies, with the address of each step's offset within a block: the windows of a convolution.
    Indexed(&'a Access, Value),
    Packed(ArrayId),
}

pub fn emit(
    builder: &mut Builder,
    scope: &Scope,
    nest: &Nest,
    tiling: Tiling,
    workspace: &Workspace,
) {
    let mut tiler = Tiler::new(scope, nest, tiling);
    let Tiling { row, column, varying, .. } = tiling;
    let (bytes, width, height) = (tiler.element_bytes, tiler.width(), tiler.shape.rows);
    let greatest = |iterator: usize| nest.extents[iterator].greatest(scope);
    let tiles = (scope.module.machine.block_bytes() / (tiler.steps * width * bytes)).max(1);
    let columns = Grid::chunks(scope, &[(column, &nest.extents[column], width)], tiles, tiles);
    let tiles = columns.0[0].step / width;

    // The iterators that the right operand varies with go outside its packing, and the rest inside.
    let others = nest.reduced.others(nest.extents.len()).filter(|&x| x != row && x != column);
    let others = others.map(|x| Side::new(x, &nest.extents[x], 1));
    let (outer, mut inner): (Vec<_>, Vec<_>) =
        others.partition(|x| varying[1].contains(x.iterator));
    let rows =
        inner.iter().map(|side| greatest(side.iterator)).fold(greatest(row), i64::saturating_mul);

    let packed = |builder: &mut Builder, elements: i64| {
        Source::Packed(scope.add_pointer(
            workspace.reserve(builder, (elements * bytes) as usize),
            Memory::scratch(nest.body.dtype(tiling.left)),
        ))
    };
    let is_within =
        |stride: &Size, limit: i64| stride.known().is_some_and(|x| x.abs() <= limit / bytes);
    // Steps that are an odd number of lines apart spread over all the sets of a cache.
    let is_spread =
        |stride: &Size| stride.known().is_some_and(|x| x * bytes % (2 * CACHE_LINE) == CACHE_LINE);
    let right = match tiler
        .plain(tiling.right)
        .filter(|load| load.index[0].coefficient(column) == 1)
        .map(|load| (load, tiler.even_stride(load)))
    {
        Some((load, Some(along)))
            if rows <= 4 * height
                || is_spread(&along) && rows <= 12 * height
                || is_within(&along, DIRECT_BYTES / tiler.steps) =>
        {
            Source::Direct(load, along)
        }
        Some((load, None)) if rows <= 24 * height => {
            Source::Indexed(load, tiler.offsets(builder, load, workspace))
        }
        _ => packed(builder, tiles * tiler.padded(tiler.steps * width)),
    };
    // If there are several blocks of columns, the left operand is packed once for them all.
    let is_shared = inner.is_empty() && columns.most_cells(scope) > 1 && rows <= MOST_SHARED_ROWS;
    let row_tiles = (greatest(row) + height - 1) / height;
    let packed_rows = height * if is_shared { row_tiles } else { row_tiles.min(PACKED_TILES) };
    let left = match tiler.plain(tiling.left).map(|load| (load, tiler.even_stride(load))) {
        Some((load, Some(along))) if tiles < 3 || is_within(&along, 3 * CACHE_LINE) => {
            Source::Direct(load, along)
        }
        Some((load, None)) if tiles < 3 => {
            Source::Indexed(load, tiler.offsets(builder, load, workspace))
        }
        _ => {
            inner.push(Side::new(row, &nest.extents[row], packed_rows));
            packed(builder, packed_rows * tiler.padded(tiler.steps))
        }
    };
    tiler.shape.is_indexed = [&left, &right].map(|source| matches!(source, Source::Indexed(..)));
    let whole: Block = nest.extents.iter().map(|extent| (Size::ZERO, extent.clone())).collect();
    let output = Source::Direct(&nest.reductions[0].outputs[0].target, Size::ZERO);
    Grid(outer).for_each(builder, scope, |builder, _, pieces| {
        let block = narrowed(&whole, pieces);
        tiler.blocks.for_each(builder, scope, |builder, continues, pieces| {
            let block = narrowed(&block, pieces);
            let steps = scope.value(builder, &Size::product(pieces.iter().map(|x| &x.extent)));
            let shared = is_shared.then(|| tiler.by_rows(builder, &block, &left));
            columns.for_each(builder, scope, |builder, _, pieces| {
                let block = narrowed(&block, pieces);
                let right = tiler.by_columns(builder, &block, &right);
                Grid(inner).for_each(builder, scope, |builder, _, pieces| {
                    let block = narrowed(&block, pieces);
                    let (left, pitch) =
                        shared.unwrap_or_else(|| tiler.by_rows(builder, &block, &left));
                    let output = tiler.by_rows(builder, &block, &output).0;
                    let (tiles, lanes) = (builder.index(1), builder.index(0));
                    let arguments =
                        Arguments { left, right, output, steps, tiles, continues, lanes };
                    tiler.rows(builder, &block, pitch, arguments);
                });
            });
        });
    });
}

impl<'a> Tiler<'a> {
    fn new(scope: &'a Scope<'a>, nest: &'a Nest, tiling: Tiling) -> Tiler<'a> {
        let (reduction, target) = (&nest.reductions[0], scope.target());
        let greatest = |iterator: usize| nest.extents[iterator].greatest(scope);
        let lanes = i64::from(Kernel::new(scope, nest, Some(tiling.column)).lanes);
        let is_plain_product = reduction.operator == Operator::SumOfProducts
            && matches!(nest.body.expression(reduction.outputs[0].value), Expression::Apply(_, x) if x.contains(&tiling.left) && x.contains(&tiling.right));
        // The registers hold the tile, a row of the right operand and one element of the left, and any
        // other operation needs a few to work in.
        let registers = target.vector_registers as i64 - if is_plain_product { 1 } else { 4 };
        let most_vectors = (greatest(tiling.column) + lanes - 1) / lanes;
        let shape = |vectors: i64| TileShape {
            rows: (registers / vectors - 1).min(greatest(tiling.row)).min(9),
            vectors,
            lanes: lanes as u8,
            last_vector: Lanes::All,
            is_indexed: [false; 2],
        };
        // Two vectors are the fewest that keep the loads below the arithmetic; few rows leave room for more.
        let widest = (2..=4)
            .rfind(|&vectors| shape(vectors).rows == greatest(tiling.row))
            .unwrap_or(Tiling::vectors(target));
        // A last tile of one vector would wait for its loads.
        let widest = widest + i64::from(most_vectors == 5 && widest == 4 && shape(5).rows >= 4);

        let stride = |term: Term, iterator| match nest.body.expression(term) {
            Expression::Load(load) => {
                load.index[0].coefficient(iterator).greatest(scope).unsigned_abs()
            }
            _ => 0,
        };
        let mut sides: Vec<_> = nest.reduced.iter().map(|x| (x, &nest.extents[x], 1)).collect();
        sides.sort_by_key(|side| {
            std::cmp::Reverse((stride(tiling.left, side.0), stride(tiling.right, side.0)))
        });
        let blocks = Grid::chunks(scope, &sides, LONGEST_WHOLE, BLOCK_STEPS);
        let steps = blocks.0.iter().map(|side| side.step).product();
        let element_bytes = nest.body.dtype(tiling.left).bytes() as i64;
        Tiler {
            scope,
            nest,
            tiling,
            shape: shape(widest.min(most_vectors)),
            element_bytes,
            blocks,
            steps,
        }
    }

    /// The columns of a tile.
    fn width(&self) -> i64 {
        self.shape.vectors * i64::from(self.shape.lanes)
    }

    /// The load that `operand` is, unless it is computed or gathered.
    fn plain(&self, operand: Term) -> Option<&'a Access> {
        let Expression::Load(load) = self.nest.body.expression(operand) else { return None };
        loaded_terms(&load.index).next().is_none().then_some(load)
    }

    /// The stride of `load` from step to step, if the steps of a block are evenly spaced.
    fn even_stride(&self, load: &Access) -> Option<Size> {
        let moving: Vec<_> = self.blocks.0.iter().filter(|side| side.step > 1).collect();
        let stride = |side: &Side| load.index[0].coefficient(side.iterator);
        let is_even =
            moving.windows(2).all(|pair| stride(pair[0]) == stride(pair[1]) * &pair[1].extent);
        is_even.then(|| moving.last().map_or(Size::ZERO, |side| stride(side)))
    }

    /// Writes the bytes from a block's first step to each of its steps, and gives their address. Only a
    /// block's outermost side can be cut short, so one table serves all.
    fn offsets(&self, builder: &mut Builder, load: &Access, workspace: &Workspace) -> Value {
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
    fn padded(&self, elements: i64) -> i64 {
        elements + CACHE_LINE / self.element_bytes
    }

    /// The address of the block's first element.
    fn start(&self, builder: &mut Builder, block: &Block, access: &Access) -> Value {
        let first = access.index[0].substitute(|iterator| Affine::constant(&block[iterator].0));
        self.scope.advance(builder, access.array, &first.offset)
    }

    /// The block of the left operand or of the output, and the bytes that each of its rows takes.
    fn by_rows(&self, builder: &mut Builder, block: &Block, source: &Source) -> (Matrix, Value) {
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
    fn by_columns(&self, builder: &mut Builder, block: &Block, source: &Source) -> Matrix {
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

    /// Runs the block's rows: whole tiles of them, then those that are left. The left operand has
    /// `pitch` bytes for each row.
    fn rows(&self, builder: &mut Builder, block: &Block, pitch: Value, arguments: Arguments) {
        let (extent, height) = (&block[self.tiling.row].1, self.shape.rows);
        let (zero, end) = (builder.index(0), self.scope.value(builder, extent));
        let whole_end = round_down(builder, end, height);
        let from = |builder: &mut Builder, row: Value, rows: i64| {
            let mut arguments = arguments;
            let pitches = [pitch, arguments.output.across];
            for (matrix, pitch) in
                [&mut arguments.left, &mut arguments.output].into_iter().zip(pitches)
            {
                let offset = builder.multiply(row, pitch);
                matrix.start = builder.add(matrix.start, offset);
            }
            self.columns(
                builder,
                &block[self.tiling.column].1,
                TileShape { rows, ..self.shape },
                arguments,
            );
            Values::new()
        };
        builder.for_loop((zero, whole_end, height as i32), &[], |builder, row, _| {
            from(builder, row, height)
        });
        let left = builder.subtract(end, whole_end);
        for rows in self.scope.remainders(extent, height).into_iter().filter(|&rows| rows > 0) {
            let number = builder.index(rows);
            let applies = builder.compare(Predicate::Equal, left, number);
            builder.when(applies, &[], |builder| from(builder, whole_end, rows));
        }
    }

    /// Runs one row of tiles: the whole ones, then a narrower one.
    fn columns(
        &self,
        builder: &mut Builder,
        extent: &Size,
        shape: TileShape,
        arguments: Arguments,
    ) {
        let (scope, width, lanes) = (self.scope, self.width(), i64::from(shape.lanes));
        let call = |builder: &mut Builder, shape, arguments: Arguments| {
            builder.call(
                microkernel::function(scope.module, self.nest, self.tiling, shape),
                arguments.list(),
                None,
            );
            Values::new()
        };
        let columns = scope.value(builder, extent);
        let tiles = builder.binary_with(Binary::DivideUnsigned, columns, width);
        if extent.greatest(scope) >= width {
            call(builder, shape, Arguments { tiles, ..arguments });
        }
        let mut last = arguments;
        let done = builder.binary_with(Binary::Multiply, tiles, width);
        let offsets = [
            builder.multiply(tiles, last.right.across),
            builder.binary_with(Binary::Multiply, done, self.element_bytes),
        ];
        (last.right.start, last.output.start) =
            (builder.add(last.right.start, offsets[0]), builder.add(last.output.start, offsets[1]));
        let (left, remainders) = (builder.subtract(columns, done), scope.remainders(extent, width));
        for vectors in 1..=shape.vectors {
            let before = (vectors - 1) * lanes;
            let counts: Vec<_> =
                remainders.iter().map(|x| x - before).filter(|x| (1..=lanes).contains(x)).collect();
            let last_vector = match counts[..] {
                [] => continue,
                [count] if count == lanes => Lanes::All,
                [count] => Lanes::Fixed(count),
                _ => Lanes::Given,
            };
            let count = builder.binary_with(Binary::Subtract, left, before);
            let (beyond_first, limit) =
                (builder.binary_with(Binary::Subtract, count, 1), builder.index(lanes));
            let applies = builder.compare(Predicate::LessUnsigned, beyond_first, limit);
            builder.when(applies, &[], |builder| {
                call(
                    builder,
                    TileShape { vectors, last_vector, ..shape },
                    Arguments { lanes: count, ..last },
                )
            });
        }
    }
}
