//! Nests that read along one iterator and write along another. A square of what they read goes through shared
//! memory, so that both are coalesced.

use super::crew::Job;
use super::space::{Count, Space, ordered, split};
use super::{below, only_if, scaled};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point};
use crate::nest::{Access, Expression, loaded_terms};
use crate::schedule::gpu::expected_points;
use raddle_kernel::{Address, Binary, Builder, Type, Value, arithmetic};

pub struct Transpose<'a> {
    /// The iterators along which the stores and the staged loads are contiguous.
    iterators: [usize; 2],
    /// The loads that are staged, with their terms.
    loads: Vec<(usize, &'a Access)>,
    side: i64,
}

impl<'a> Transpose<'a> {
    pub fn find(job: &Job, kernel: &Kernel<'a>) -> Option<Transpose<'a>> {
        let (nest, side) = (kernel.nest, 2 * job.launch.geometry.block.isqrt());
        let step = |access: &Access, x: usize| access.index[0].coefficient(x).known().map(i64::abs);
        let contiguous = |access: &Access| {
            let is_long = |x: usize| 2 * expected_points(nest, [x], kernel.scope) >= side;
            (0..nest.extents.len()).find(|&x| step(access, x) == Some(1) && is_long(x))
        };
        let written = contiguous(&nest.stores.first()?.target).filter(|_| job.is_usual_block())?;
        let crosses = |(term, (expression, _)): (usize, &'a (Expression, _))| match expression {
            Expression::Load(load)
                if loaded_terms(&load.index).next().is_none()
                    && step(load, written).is_none_or(|x| 2 * x >= side) =>
            {
                Some((contiguous(load)?, (term, load)))
            }
            _ => None,
        };
        let crossing: Vec<_> = nest.body.0.iter().enumerate().filter_map(crosses).collect();
        let (read, room) =
            (crossing.first()?.0, job.shared_room() / (8 * side * (side + 1)) as usize);
        let loads = crossing.into_iter().filter(|x| x.0 == read).map(|x| x.1).take(room).collect();
        Some(Transpose { iterators: [written, read], loads, side })
    }

    pub fn emit(&self, builder: &mut Builder, job: &Job, kernel: &Kernel) {
        let (nest, side) = (kernel.nest, self.side);
        let others =
            ordered(kernel, (0..nest.extents.len()).filter(|x| !self.iterators.contains(x)));
        let others = Space::new(builder, kernel, others);
        let extents = self.iterators.map(|x| Count::of(builder, kernel, x));
        let squares = extents.map(|extent| extent.in_units(builder, side));
        let count = others.count.times(builder, squares[0]).times(builder, squares[1]);
        let table = |&(term, _): &(usize, &Access)| {
            let kind = Type::scalar(arithmetic::stored(nest.body.0[term].1).0);
            // The extra column puts the cells of each column in different banks.
            (job.shared(builder, kind.bytes() * (side * (side + 1)) as usize), kind)
        };
        let tables: Vec<_> = self.loads.iter().map(table).collect();
        job.share(builder, count, |builder, number| {
            let [number, first] = count.divide(builder, number, squares[0].value);
            let [number, second] = count.divide(builder, number, squares[1].value);
            let (base, rank) = (others.point(builder, &kernel.origin(), number), job.rank(builder));
            let [row, column] = split(builder, rank, side);
            // Visits the square with neighbouring threads along one of its sides.
            let visit = |builder: &mut Builder,
                         along: usize,
                         body: &dyn Fn(&mut Builder, &Point, &[Address])| {
                for further in (0..side).step_by((job.crew.size / side) as usize) {
                    let row = builder.binary_with(Binary::Add, row, further);
                    let own = if along == 0 { [column, row] } else { [row, column] };
                    let place = [
                        scaled(builder, first, side, own[0]),
                        scaled(builder, second, side, own[1]),
                    ];
                    let is_inside = [0, 1].map(|x| match extents[x].is_multiple(builder, side) {
                        true => {
                            builder.constant(Type::scalar(raddle_kernel::Lane::Mask64), u64::MAX)
                        }
                        false => below(builder, place[x], extents[x].value),
                    });
                    let (is_inside, cell) = (
                        builder.binary(Binary::And, is_inside[0], is_inside[1]),
                        scaled(builder, own[0], side + 1, own[1]),
                    );
                    let address =
                        |&(base, kind): &(Value, Type)| Address::cell(base, kind.bytes(), cell, 0);
                    let point =
                        base.at(self.iterators[0], place[0]).at(self.iterators[1], place[1]);
                    only_if(builder, is_inside, |builder| {
                        body(builder, &point, &tables.iter().map(address).collect::<Vec<_>>())
                    });
                }
                job.barrier(builder);
            };
            visit(builder, 1, &|builder, point, cells| {
                let mut evaluation = Evaluation::new(kernel, point);
                for (&(_, load), &cell) in self.loads.iter().zip(cells) {
                    let address = evaluation.first_address(builder, load, 0);
                    let raw = evaluation.read(builder, load, address, 1, None);
                    builder.store(cell, raw);
                }
            });
            visit(builder, 0, &|builder, point, cells| {
                let mut evaluation = Evaluation::new(kernel, point);
                for ((&(term, _), &cell), table) in self.loads.iter().zip(cells).zip(&tables) {
                    let raw = builder.load(table.1, cell);
                    evaluation.values[term] =
                        Some(arithmetic::decode(builder, nest.body.0[term].1, raw));
                }
                evaluation.stores(builder, &[]);
            });
        });
    }
}
