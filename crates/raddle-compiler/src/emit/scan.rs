//! Scans whose lanes lie along the scanned axis. Each vector is scanned by doubling, apart from the
//! carry, so that the next waits for only one operation.

use super::accumulate::{merge, neutral, write};
use super::evaluate::Evaluation;
use super::kernel::Kernel;
use raddle_kernel::{Builder, Values};

pub fn emit(builder: &mut Builder, kernel: &Kernel, along: usize) {
    let (nest, lanes) = (kernel.nest, kernel.lanes);
    let lines = kernel.loop_order(nest.reduced.others(nest.extents.len()));
    let lines: Vec<_> = lines.into_iter().map(|iterator| kernel.whole(iterator)).collect();
    let start = neutral(builder, nest, lanes);
    kernel.loops(builder, &lines, &kernel.origin(), &[], &mut |builder, line, _| {
        kernel.sweep(
            builder,
            &kernel.whole(along),
            1,
            line,
            &start,
            &mut |builder, points, carry| {
                let mut evaluation = Evaluation::new(kernel, &points[0]);
                let mut own = evaluation.vector(builder, nest.reductions[0].outputs[0].value);
                for distance in (0..lanes.ilog2()).map(|level| 1 << level) {
                    let earlier = builder.shuffle(start[0], own, |lane| lanes + lane - distance);
                    own = merge(builder, nest, &[earlier], &[own])[0];
                }
                let values = merge(builder, nest, carry, &[own]);
                write(builder, &mut evaluation, &values);
                let total = builder.shuffle(own, own, |_| lanes - 1);
                merge(builder, nest, carry, &[total])
            },
        );
        Values::new()
    });
}
