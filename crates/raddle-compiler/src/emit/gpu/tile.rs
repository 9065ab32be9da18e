//! Contractions. A block stages a slice of each operand in shared memory, computed or gathered as it may be, and
//! each thread keeps a few rows and columns of the result in registers. The next slice is fetched meanwhile.

use super::crew::Job;
use super::space::{Count, Space, ordered, split};
use super::{below, only_if, partials, power_of_two, reduce, scaled, wide};
use crate::emit::accumulate::{advance, neutral, write};
use crate::emit::evaluate::{Evaluation, combine};
use crate::emit::kernel::{Kernel, Point};
use crate::nest::{Access, Expression, Term};
use crate::schedule::gpu::{Contraction, expected_points};
use raddle_kernel::{Address, Binary, Builder, Value, Values};

/// A piece of the depth has at least this many slices.
const FEWEST_SLICES: i64 = 8;

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel, contraction: &Contraction) -> bool {
    let (nest, side) = (kernel.nest, job.crew.size.isqrt());
    let Contraction { batch, rows, columns, depth, .. } = contraction;
    let [batch, rows, columns, depth] = [batch, rows, columns, depth]
        .map(|x| expected_points(nest, x.iter().copied(), kernel.scope) as u64);
    let most = 32 / nest.body.dtype(contraction.tiling.left).bytes() as i64;
    let mut cells =
        [rows, columns].map(|extent| power_of_two(extent.div_ceil(side as u64) as i64).min(most));
    let tiles = |[down, across]: [i64; 2]| {
        let tiles = rows
            .div_ceil((side * down) as u64)
            .saturating_mul(columns.div_ceil((side * across) as u64));
        tiles.saturating_mul(batch).clamp(1, i64::MAX as u64) as i64
    };
    let wanted = job.capacity() / job.crew.size / 4;
    let pieces = |cells| {
        partials::pieces(
            job,
            kernel,
            (wanted / tiles(cells)).min(depth as i64 / (side * FEWEST_SLICES)),
        )
    };
    // Smaller tiles read more, so they come only after pieces.
    while cells[0].max(cells[1]) > 4 && tiles(cells) < wanted
        || cells[0].max(cells[1]) > 2 && 2 * tiles(cells) * pieces(cells) < wanted
    {
        cells[usize::from(cells[1] > cells[0])] /= 2;
    }
    let pieces = pieces(cells);
    if pieces == 1 {
        tile(builder, job, kernel, contraction, (cells, None));
        return false;
    }
    let [first, second] = partials::split(builder, job, kernel, pieces);
    match job.phase {
        0 => tile(
            builder,
            job,
            &Kernel::new(kernel.scope, &first, None),
            contraction,
            (cells, Some(pieces)),
        ),
        _ => reduce::finish(builder, job, &Kernel::new(kernel.scope, &second, None)),
    }
    job.phase == 0
}

/// The rows of a tile with the left operand, or its columns with the right.
struct Side {
    term: Term,
    space: Space,
    /// How many of them each thread has.
    cells: i64,
    /// The slice in shared memory, with the depth first, and the cells from one step of that to the next.
    table: Value,
    pitch: i64,
    /// Whether the operand is contiguous along the depth.
    is_deep: bool,
}

fn tile(
    builder: &mut Builder,
    job: &Job,
    kernel: &Kernel,
    contraction: &Contraction,
    (cells, pieces): ([i64; 2], Option<i64>),
) {
    let (nest, threads) = (kernel.nest, job.crew.size.isqrt());
    let Contraction { tiling, batch, rows, columns, depth } = contraction;
    let (dtype, piece) = (nest.body.dtype(tiling.left), pieces.map(|_| nest.extents.len() - 1));
    let (bytes, vector) = (dtype.bytes() as i64, 16 / dtype.bytes() as i64);
    let sides = [(tiling.left, rows, cells[0]), (tiling.right, columns, cells[1])];
    let sides = sides.map(|(term, group, cells)| {
        let is_deep = |load: &Access| {
            let (address, is_next) =
                (&load.index[0], |&x: &usize| load.index[0].coefficient(x) == 1);
            depth.iter().any(is_next)
                && !group.iter().any(is_next)
                && group.iter().any(|&x| address.uses(x))
        };
        let mut terms = nest.body.0.iter().zip(nest.body.needed([term])).filter(|x| x.1);
        let is_deep = terms.any(|x| matches!(&x.0.0, Expression::Load(load) if is_deep(load)));
        let (pitch, iterators) = (threads * cells + vector, ordered(kernel, group.iter().copied()));
        let space = Space::new(builder, kernel, iterators);
        let table = job.shared(builder, (threads * pitch * bytes) as usize);
        Side { term, space, cells, table, pitch, is_deep }
    });
    let batch = Space::new(builder, kernel, piece.into_iter().chain(batch.iter().copied()));
    let depth = Space::new(builder, kernel, ordered(kernel, depth.iter().copied()));
    let tiles =
        sides.each_ref().map(|side| side.space.count.in_units(builder, threads * side.cells));
    let (count, rank) =
        (batch.count.times(builder, tiles[0]).times(builder, tiles[1]), job.rank(builder));
    let (seat, zero) = (split(builder, rank, threads), builder.index(0));
    let cell =
        |side: &Side, number, further| Address::cell(side.table, bytes as usize, number, further);

    job.share(builder, count, |builder, number| {
        let [number, across] = count.divide(builder, number, tiles[1].value);
        let [number, down] = count.divide(builder, number, tiles[0].value);
        let base = batch.point(builder, &kernel.origin(), number);
        let corner = [
            scaled(builder, down, threads * cells[0], zero),
            scaled(builder, across, threads * cells[1], zero),
        ];
        let share = depth.count.in_units(builder, threads * pieces.unwrap_or(1));
        let share = scaled(builder, share.value, threads, zero);
        let first =
            builder.multiply(piece.and_then(|x| base.positions[x].0).unwrap_or(zero), share);
        let end = builder.add(first, share);
        let end = builder.binary(Binary::Lesser, end, depth.count.value);

        // Each thread stages one step of the depth, for as many rows as it has cells.
        let staged = |side: &Side| if side.is_deep { seat } else { [seat[1], seat[0]] };
        let fetch = |builder: &mut Builder, start: Value| {
            let mut values = Values::new();
            for (side, corner) in sides.iter().zip(corner) {
                let [own, step] = staged(side);
                let step = builder.add(start, step);
                let step = depth.count.clamp(builder, step);
                let (deep, own) = (depth.point(builder, &base, step), builder.add(corner, own));
                for further in (0..side.cells).map(|cell| cell * threads) {
                    let own = builder.binary_with(Binary::Add, own, further);
                    let own = side.clamp(builder, own, threads);
                    let point = side.space.point(builder, &deep, own);
                    values.push(Evaluation::new(kernel, &point).term(builder, side.term));
                }
            }
            values
        };
        let (start, is_due) = (neutral(builder, nest, 1)[0], below(builder, first, end));
        let operands = (cells[0] + cells[1]) as usize;
        let mut carried =
            builder.when(is_due, &vec![start; operands], |builder| fetch(builder, first));
        carried.extend((0..cells[0] * cells[1]).map(|_| start));
        let carried =
            builder.for_loop((first, end, threads as i32), &carried, |builder, start, carried| {
                let mut values = carried.iter();
                for side in &sides {
                    let [own, step] = staged(side);
                    let first = scaled(builder, step, side.pitch, own);
                    for (further, &value) in (0..side.cells).zip(values.by_ref()) {
                        builder.store(cell(side, first, further * threads), value);
                    }
                }
                job.barrier(builder);
                let (next, mut steps) =
                    (builder.binary_with(Binary::Add, start, threads), builder.index(threads));
                let mut fetched = fetch(builder, next);
                if !depth.count.is_multiple(builder, threads) {
                    let left = builder.subtract(end, start);
                    steps = builder.binary(Binary::Lesser, left, steps);
                }
                fetched.extend(builder.for_loop(
                    (zero, steps, 1),
                    &carried[operands..],
                    |builder, step, so_far| {
                        let [left, right] = [0, 1].map(|which| {
                            let (side, run) = (&sides[which], vector.min(cells[which]));
                            let own = scaled(builder, seat[which], run, zero);
                            let first = scaled(builder, step, side.pitch, own);
                            let read = |group: i64| {
                                let address = cell(side, first, group * threads * run);
                                wide::read(builder, address, (dtype, run), false)
                            };
                            (0..side.cells / run).flat_map(read).collect::<Values>()
                        });
                        let pairs = left
                            .iter()
                            .flat_map(|&left| right.iter().map(move |&right| (left, right)));
                        let step = |((left, right), &so_far): (_, &Value)| {
                            let mut values = vec![None; nest.body.0.len()];
                            (values[tiling.left.0], values[tiling.right.0]) =
                                (Some(left), Some(right));
                            advance(builder, nest, &[so_far], &mut |builder, term| {
                                combine(builder, &nest.body, &mut values, term)
                            })[0]
                        };
                        pairs.zip(so_far).map(step).collect()
                    },
                ));
                job.barrier(builder);
                fetched
            });

        // Runs `body` with the point moved to each of the thread's rows or columns that exists.
        let visit = |builder: &mut Builder,
                     which: usize,
                     base: &Point,
                     body: &mut dyn FnMut(&mut Builder, &Point, i64)| {
            let (side, run) = (&sides[which], vector.min(cells[which]));
            let first = scaled(builder, seat[which], run, corner[which]);
            for position in 0..side.cells {
                let own = builder.binary_with(
                    Binary::Add,
                    first,
                    position / run * threads * run + position % run,
                );
                let mut write = |builder: &mut Builder| {
                    let point = side.space.point(builder, base, own);
                    body(builder, &point, position);
                };
                if side.space.count.is_multiple(builder, threads * side.cells) {
                    write(builder);
                } else {
                    let exists = below(builder, own, side.space.count.value);
                    only_if(builder, exists, write);
                }
            }
        };
        visit(builder, 0, &base, &mut |builder, point, row| {
            visit(builder, 1, point, &mut |builder, point, column| {
                write(
                    builder,
                    &mut Evaluation::new(kernel, point),
                    &[carried[operands + (row * cells[1] + column) as usize]],
                );
            });
        });
    });
}

impl Side {
    /// `number`, or the last that exists if a tile can reach beyond that.
    fn clamp(&self, builder: &mut Builder, number: Value, threads: i64) -> Value {
        let count: Count = self.space.count;
        if count.is_multiple(builder, threads * self.cells) {
            number
        } else {
            count.clamp(builder, number)
        }
    }
}
