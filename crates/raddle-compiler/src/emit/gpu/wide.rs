//! Neighbouring points taken by one thread, so that it reads and writes up to 16 bytes at once.

use super::crew::Job;
use super::space::{Count, Space};
use crate::emit::evaluate::Evaluation;
use crate::emit::kernel::{Kernel, Point, Step};
use crate::nest::{Access, Expression, Term, loaded_terms};
use crate::schedule::gpu::expected_points;
use raddle_base::DType;
use raddle_kernel::{
    Address, Binary, Builder, Conversion, Lane, Memory, Predicate, Type, Value, Values, arithmetic,
};

/// A body with more instructions than this is bound by them, and would only take longer to compile.
const MOST_ARITHMETIC: u32 = 250;

/// The words that hold `count` cells.
fn words(dtype: DType, count: i64) -> Type {
    let lane = if dtype.bytes() == 8 { Lane::I64 } else { Lane::I32 };
    Type { lane, lanes: (count as usize * dtype.bytes() / lane.bytes()) as u8 }
}

/// The `count` cells at `address`, which fill whole words and are aligned to them all, in register form.
pub fn read(
    builder: &mut Builder,
    address: Address,
    (dtype, count): (DType, i64),
    invariant: bool,
) -> Values {
    let (kind, (lane, memory)) = (words(dtype, count), arithmetic::stored(dtype));
    let loaded =
        if invariant { builder.load_invariant(kind, address) } else { builder.load(kind, address) };
    let (each, bits) = (count / i64::from(kind.lanes), 8 * dtype.bytes() as i64);
    let cell = |position: i64| {
        let mut raw = builder.extract(loaded, (position / each) as u8);
        if memory != Memory::Lane {
            let top =
                builder.binary_with(Binary::ShiftLeft, raw, 32 - bits * (1 + position % each));
            let is_signed = matches!(memory, Memory::I8 | Memory::I16);
            raw = builder.binary_with(
                if is_signed { Binary::ShiftRight } else { Binary::ShiftRightUnsigned },
                top,
                32 - bits,
            );
        }
        let raw = builder.convert(Conversion::Bits, raw, lane);
        arithmetic::decode(builder, dtype, raw)
    };
    (0..count).map(cell).collect()
}

fn write(builder: &mut Builder, address: Address, dtype: DType, cells: &[Value]) {
    let (kind, bits) = (words(dtype, cells.len() as i64), 8 * dtype.bytes() as i64);
    let word = |cells: &[Value]| {
        let zero = builder.integer(Type::scalar(kind.lane), 0);
        (0..).zip(cells).fold(zero, |word, (position, &cell)| {
            let raw = arithmetic::encode(builder, dtype, cell);
            let raw = builder.convert(Conversion::Bits, raw, kind.lane);
            let raw = builder.binary_with(Binary::And, raw, (u64::MAX >> (64 - bits)) as i64);
            let placed = builder.binary_with(Binary::ShiftLeft, raw, position * bits);
            builder.binary(Binary::Or, word, placed)
        })
    };
    let words: Values = cells.chunks(cells.len() / usize::from(kind.lanes)).map(word).collect();
    let vector = builder.pack(&words);
    builder.store(address, vector);
}

/// The points along one iterator that a thread takes at once.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    kernel: &'a Kernel<'a>,
    along: Option<usize>,
    pub width: i64,
}

impl<'a> Run<'a> {
    /// Runs along the last of `iterators`, if most accesses gain by that and threads are not left idle.
    pub fn new(job: &Job, kernel: &'a Kernel<'a>, iterators: &[usize]) -> Run<'a> {
        let (nest, along) = (kernel.nest, iterators.last().copied());
        let accesses = || nest.loads().chain(nest.stores.iter().map(|store| &store.target));
        let moves = |access: &&Access| along.is_some_and(|x| access.index[0].uses(x));
        let widest =
            accesses().filter(moves).map(|x| kernel.scope.pointer(x.array).1.dtype.bytes()).max();
        let run = Run { kernel, along, width: 16 / widest.unwrap_or(16) as i64 };
        let points = expected_points(nest, 0..nest.extents.len(), kernel.scope);
        let pays = 2 * accesses().filter(|x| run.is_wide(x)).count()
            > accesses().filter(moves).count() - usize::from(widest.is_some())
            && kernel.arithmetic() <= MOST_ARITHMETIC
            && along.is_some_and(|x| kernel.greatest(x) >= run.width)
            && points
                >= if job.crew.is_grid { job.capacity() / 4 } else { job.capacity() * run.width };
        Run { width: if pays { run.width } else { 1 }, ..run }
    }

    pub fn space(&self, builder: &mut Builder, iterators: &[usize]) -> Space {
        Space::in_steps(builder, self.kernel, iterators, self.width)
    }

    fn is_wide(&self, access: &Access) -> bool {
        let (Some(along), address) = (self.along, &access.index[0]) else { return false };
        let others = address.terms().iter().filter(|term| term.0 != along).map(|term| &term.1);
        self.width > 1
            && self.width as usize * self.kernel.scope.pointer(access.array).1.dtype.bytes() >= 4
            && address.coefficient(along) == 1
            && loaded_terms(&access.index)
                .all(|term| !self.kernel.dependencies[term.0].contains(along))
            && others
                .chain([&address.offset])
                .all(|size| size.divide_exactly(&self.width.into()).is_some())
    }

    /// Runs `step` and does the nest's stores at each point of the run that starts at `first`.
    pub fn visit(
        &self,
        builder: &mut Builder,
        first: &Point,
        carried: &[Value],
        step: &mut dyn FnMut(&mut Builder, &mut Evaluation, &[Value]) -> Values,
    ) -> Values {
        let step = std::cell::RefCell::new(step);
        let single: Step<Point> = &mut |builder, point, carried| {
            let mut evaluation = Evaluation::new(self.kernel, point);
            let next = step.borrow_mut()(builder, &mut evaluation, carried);
            evaluation.stores(builder, &[]);
            next
        };
        let Some(along) = self.along.filter(|_| self.width > 1) else {
            return single(builder, first, carried);
        };
        let whole = |builder: &mut Builder| {
            self.whole(builder, (first, along), carried, *step.borrow_mut())
        };
        if self.kernel.scope.remainders(&self.kernel.nest.extents[along], self.width)[..] == [0] {
            return whole(builder);
        }
        let (start, extent) = (
            first.positions[along].0.expect("a space sets it"),
            Count::of(builder, self.kernel, along),
        );
        let end = builder.binary_with(Binary::Add, start, self.width);
        let is_short = builder.compare(Predicate::Less, extent.value, end);
        let tail = |builder: &mut Builder| {
            builder.for_loop((start, extent.value, 1), carried, |builder, position, carried| {
                single(builder, &first.at(along, position), carried)
            })
        };
        builder.branch(is_short, true, tail, whole)
    }

    fn whole(
        &self,
        builder: &mut Builder,
        (first, along): (&Point, usize),
        carried: &[Value],
        step: &mut dyn FnMut(&mut Builder, &mut Evaluation, &[Value]) -> Values,
    ) -> Values {
        let nest = self.kernel.nest;
        let points: Vec<_> = (0..self.width).map(|further| first.moved(along, further)).collect();
        let mut all: Vec<_> =
            points.iter().map(|point| Evaluation::new(self.kernel, point)).collect();
        for (term, (expression, dtype)) in nest.body.0.iter().enumerate() {
            let cells = match expression {
                Expression::Load(load) if self.is_wide(load) => {
                    let address = all[0].first_address(builder, load, 0);
                    read(builder, address, (*dtype, self.width), all[0].is_invariant(load))
                }
                _ if self.kernel.dependencies[term].contains(along) => continue,
                _ => smallvec::from_elem(all[0].term(builder, Term(term)), all.len()),
            };
            all.iter_mut().zip(cells).for_each(|(point, cell)| point.values[term] = Some(cell));
        }
        let next = all
            .iter_mut()
            .fold(carried.into(), |carried: Values, point| step(builder, point, &carried));
        for point in &mut all {
            let needed =
                nest.stores.iter().flat_map(|x| loaded_terms(&x.target.index).chain([x.value]));
            needed.for_each(|term| _ = point.term(builder, term));
        }
        for store in &nest.stores {
            let cells: Values =
                all.iter_mut().map(|point| point.term(builder, store.value)).collect();
            if self.is_wide(&store.target) {
                let address = all[0].first_address(builder, &store.target, 0);
                write(builder, address, nest.body.dtype(store.value), &cells);
            } else {
                all.iter_mut()
                    .zip(cells)
                    .for_each(|(point, cell)| point.store(builder, &store.target, cell, false));
            }
        }
        next
    }
}
