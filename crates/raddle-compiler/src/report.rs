//! What a compiled function does on each call, for its user to read.

use crate::nest::{Expression, Nest, Operator, loaded_terms};
use crate::schedule::{Schedule, Tiling, Work};
use raddle_base::{ScalarOp, Source};
use raddle_kernel::Program;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// What was compiled, and what one call costs. Run-time sizes count at their greatest.
///
/// Printed, it lists each pass over memory with its kernels, and the operations in each by source line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The loop nests in the code.
    pub kernels: usize,
    /// The chains that those run in. Within one, a band's intermediates stay in cache.
    pub passes: usize,
    /// Floating-point operations. An elementary function counts as one, a multiply-add as two.
    pub flops: u64,
    /// Temporary memory: the arena, and one thread's scratch.
    pub scratch_bytes: usize,
    /// The bytes written by kernels that only copy.
    pub copied_bytes: u64,
    /// How long each stage of compilation took.
    pub timings: Vec<(&'static str, Duration)>,
    chains: Vec<Chain>,
}

#[derive(Clone, Debug)]
struct Chain {
    bands: i64,
    kernels: Vec<Kernel>,
}

#[derive(Clone, Debug)]
struct Kernel {
    space: String,
    origins: Vec<(Source, String)>,
}

fn is_copy(nest: &Nest) -> bool {
    let is_plain_load =
        |(expression, _): &(Expression, _)| matches!(expression, Expression::Load(_));
    nest.reductions.is_empty()
        && nest.body.0.iter().all(is_plain_load)
        && nest.accesses().all(|(access, _)| loaded_terms(&access.index).next().is_none())
}

fn flops_per_point(nest: &Nest) -> u64 {
    let of_expression = |(expression, dtype): &(Expression, raddle_base::DType)| match expression {
        Expression::Apply(ScalarOp::MultiplyAdd, _) => 2,
        Expression::Apply(ScalarOp::Unary(_) | ScalarOp::Binary(_), _) => {
            u64::from(dtype.is_float())
        }
        _ => 0,
    };
    let combines = nest.reductions.iter().filter(|reduction| {
        !matches!(reduction.operator, Operator::Custom { .. })
            && nest.body.dtype(reduction.outputs[0].value).is_float()
    });
    nest.body.0.iter().map(of_expression).sum::<u64>() + combines.count() as u64
}

impl Report {
    pub(crate) fn new(schedule: &Schedule, program: &Program) -> Report {
        let arrays = &schedule.arrays;
        let scratch_bytes = program.arena_bytes.saturating_add(program.scratch_bytes);
        let mut report =
            Report { passes: schedule.groups.len(), scratch_bytes, ..Report::default() };
        for group in &schedule.groups {
            let kernel = |Work { nest, origins, carries, .. }: &Work| {
                let points = arrays.capacity(&nest.extents) as u64;
                report.kernels += 1;
                report.flops =
                    report.flops.saturating_add(points.saturating_mul(flops_per_point(nest)));
                let mut space = format!("{:?}", nest.extents);
                if Tiling::find(nest, arrays).is_some() {
                    space += ", tiled";
                } else if is_copy(nest) {
                    let bytes = points
                        * nest
                            .stores
                            .iter()
                            .map(|x| nest.body.dtype(x.value).bytes() as u64)
                            .sum::<u64>();
                    report.copied_bytes = report.copied_bytes.saturating_add(bytes);
                    let reason = match carries
                        .map(|base| arrays.storages[arrays.storage(base).0].writable)
                    {
                        Some(false) => "the updated argument is not donated",
                        Some(true) => "the array is still read after the update",
                        None => "a stored array is laid out anew",
                    };
                    space += &format!(", copies {bytes} bytes because {reason}");
                }
                Kernel { space, origins: origins.clone() }
            };
            let kernels = group.works.iter().map(kernel).collect();
            report.chains.push(Chain {
                bands: group.axes.iter().map(|axis| axis.bands(arrays)).product(),
                kernels,
            });
        }
        report
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { kernels, passes, flops, scratch_bytes, copied_bytes, .. } = self;
        writeln!(
            formatter,
            "kernels {kernels}, passes {passes}, flops {flops}, scratch bytes {scratch_bytes}, copied bytes {copied_bytes}"
        )?;
        for (position, chain) in self.chains.iter().enumerate() {
            writeln!(formatter, "pass {position}, bands {}", chain.bands)?;
            for kernel in &chain.kernels {
                writeln!(formatter, "  kernel over {}", kernel.space)?;
                let mut lines: BTreeMap<Source, Vec<&str>> = BTreeMap::new();
                for (source, name) in &kernel.origins {
                    let names = lines.entry(*source).or_default();
                    if !names.contains(&&name[..]) {
                        names.push(name);
                    }
                }
                lines.iter().try_for_each(|(source, names)| {
                    writeln!(formatter, "    {source}: {}", names.join(", "))
                })?;
            }
        }
        Ok(())
    }
}
