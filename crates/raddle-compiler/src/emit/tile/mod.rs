//! Tiled contractions: the loops around the [`microkernel`], and which of its [`operands`] are packed.
//!
//! A block of the right operand stays in L2 while a few rows of the left one, in L1, sweep across it.
//! An operand is packed if it is computed, or if it lies badly for that; packing is an ordinary stage,
//! so it reads through whatever was inlined and transposes as any other does.

mod operands;

use super::grid::{Grid, Piece, Side};
use super::kernel::Kernel;
use super::microkernel::{self, Arguments, Lanes, TileShape};
use super::scope::{Memory, Scope, round_down};
use super::stage::Workspace;
use crate::nest::{Access, ArrayId, Expression, Nest, Operator, Term};
use crate::schedule::Tiling;
use raddle_base::Size;
use raddle_kernel::{Binary, Builder, Predicate, Value, Values};

/// The steps of the reduction in one block: a few rows of that length fit in L1.
const BLOCK_STEPS: i64 = 256;
const LONGEST_WHOLE: i64 = 320;
/// The tiles' worth of rows of the left operand that are packed at once.
const PACKED_TILES: i64 = 12;
const MOST_SHARED_ROWS: i64 = 1024;
/// A right operand whose block spans no more than this is as good as packed.
const DIRECT_BYTES: i64 = 32 << 10;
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
