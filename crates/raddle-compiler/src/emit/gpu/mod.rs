//! A planned schedule to a GPU's kernels, and the host's steps around them.
//!
//! Every nest is run by a *crew*. For a nest that has kernels to itself, that is the whole grid. In a chain of rows
//! it is a team of a few threads, and in a [`region`] it is one block, with barriers in place of launches.

mod crew;
mod failures;
mod host;
mod launch;
mod map;
mod partials;
mod reduce;
mod region;
mod scan;
mod scatter;
mod sort;
mod space;
mod tile;
mod transpose;
mod wide;
mod writer;

pub use failures::Failures;
pub use host::{Outline, emit};

use super::kernel::Kernel;
use super::script;
use crate::nest::Form;
use crate::schedule::gpu::Contraction;
use crew::Job;
use raddle_kernel::{Binary, Builder, Predicate, Value};
use space::Space;

/// Emits one phase of a nest, and says whether there is another. Only a grid has more than one.
fn nest(builder: &mut Builder, job: &Job, kernel: &Kernel) -> bool {
    let (nest, geometry) = (kernel.nest, job.launch.geometry);
    match nest.form {
        Form::Sort { positions } => return sort::emit(builder, job, kernel, positions),
        Form::Scan => return scan::emit(builder, job, kernel),
        Form::Runs => scatter::runs(builder, job, kernel),
        Form::Script(_) => builder.attempt(|builder| {
            let lanes = Space::new(builder, kernel, 0..nest.extents.len());
            job.each(builder, lanes.count, |builder, number| {
                let point = lanes.point(builder, &kernel.origin(), number);
                script::run(builder, kernel, &[point]);
            });
        }),
        Form::External(_) => unreachable!("the host runs routines"),
        Form::Plain if !nest.serial.is_empty() => scatter::emit(builder, job, kernel),
        Form::Plain if nest.reductions.is_empty() => map::emit(builder, job, kernel),
        Form::Plain => {
            return match Contraction::find(nest, kernel.scope, geometry)
                .filter(|_| job.is_usual_block())
            {
                Some(contraction) => tile::emit(builder, job, kernel, &contraction),
                None => reduce::emit(builder, job, kernel),
            };
        }
    }
    false
}

/// Whether `x < y`.
fn below(builder: &mut Builder, x: Value, y: Value) -> Value {
    builder.compare(Predicate::Less, x, y)
}

/// `x * factor + y`.
fn scaled(builder: &mut Builder, x: Value, factor: i64, y: Value) -> Value {
    let product = builder.binary_with(Binary::Multiply, x, factor);
    builder.add(y, product)
}

/// Runs `body` if `condition` holds.
fn only_if(builder: &mut Builder, condition: Value, body: impl FnOnce(&mut Builder)) {
    builder.when(condition, &[], |builder| {
        body(builder);
        Default::default()
    });
}

/// The least power of two that is at least `count`.
fn power_of_two(count: i64) -> i64 {
    (count.clamp(1, 1 << 62) as u64).next_power_of_two() as i64
}
