//! Reductions with too few results to fill the device. Each of several pieces writes a partial result to
//! scratch, and a second phase combines those. The pieces follow from the shapes alone.

use super::crew::Job;
use super::space::ordered;
use crate::emit::kernel::Kernel;
use crate::emit::scope::Memory;
use crate::nest::{Access, Expression, Nest, Reduction, Store};
use raddle_base::{Affine, Size};
use raddle_graph::Axes;
use raddle_kernel::Builder;

/// The most results that a nest can have.
fn results(kernel: &Kernel) -> i64 {
    let kept = kernel.nest.reduced.others(kernel.nest.extents.len());
    kept.fold(1, |results, x| results.saturating_mul(kernel.greatest(x)))
}

/// As many of `wanted` pieces as the crew can have, and scratch should hold.
pub fn pieces(job: &Job, kernel: &Kernel, wanted: i64) -> i64 {
    let room = 32 * job.capacity() / results(kernel).max(1);
    if job.crew.is_grid { wanted.min(room).max(1) } else { 1 }
}

/// The nests of the two phases. Both have one more iterator, for the piece, which only the second reduces.
pub fn split(builder: &mut Builder, job: &Job, kernel: &Kernel, pieces: i64) -> [Nest; 2] {
    let (mut first, piece) = (kernel.nest.clone(), kernel.nest.extents.len());
    let (mut address, mut stride) = (Affine::default(), Size::ONE);
    for iterator in ordered(kernel, first.reduced.others(piece)).into_iter().rev() {
        address = address.plus_term(iterator, &stride);
        stride = stride * &first.extents[iterator];
    }
    let index = vec![address.plus_term(piece, stride)];
    first.extents.push(pieces.into());
    let mut second = Nest {
        extents: first.extents.clone(),
        reduced: Axes::single(piece),
        form: first.form,
        ..Nest::default()
    };
    first.reduced.iter().for_each(|x| second.extents[x] = Size::ONE);
    for Reduction { outputs, operator } in &mut first.reductions {
        let redirect = |output: &mut Store| {
            let dtype = kernel.nest.body.dtype(output.value);
            let start =
                job.launch.scratch(builder, (pieces * results(kernel)) as usize * dtype.bytes());
            let memory = Memory { is_near: false, ..Memory::scratch(dtype) };
            let partial =
                Access { array: kernel.scope.add_pointer(start, memory), index: index.clone() };
            let value = second.body.add(Expression::Load(partial.clone()), dtype);
            Store { target: std::mem::replace(&mut output.target, partial), value }
        };
        let outputs = outputs.iter_mut().map(redirect).collect();
        second.reductions.push(Reduction { outputs, operator: operator.for_any_order() });
    }
    [first, second]
}
