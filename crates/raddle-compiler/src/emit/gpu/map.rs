//! Nests that only store. Neighbouring threads take neighbouring cells.

use super::crew::Job;
use super::space::ordered;
use super::transpose::Transpose;
use super::wide::Run;
use crate::emit::kernel::Kernel;
use raddle_kernel::{Builder, Values};

pub fn emit(builder: &mut Builder, job: &Job, kernel: &Kernel) {
    if let Some(transpose) = Transpose::find(job, kernel) {
        return transpose.emit(builder, job, kernel);
    }
    let iterators = ordered(kernel, 0..kernel.nest.extents.len());
    let run = Run::new(job, kernel, &iterators);
    let space = run.space(builder, &iterators);
    job.each(builder, space.count, |builder, number| {
        let point = space.point(builder, &kernel.origin(), number);
        run.visit(builder, &point, &[], &mut |_, _, _| Values::new());
    });
}
