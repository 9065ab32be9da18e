//! What a compiled function does on each call, for its user to read.

mod counts;

use crate::emit::gpu::Outline;
use crate::nest::{Form, Nest};
use crate::schedule::{Control, Purpose, Repeat, Schedule, Tiling, Work};
use counts::{flops, is_copy, touched_bytes};
use raddle_base::Source;
use raddle_base::shard::Transfer;
use raddle_graph::counted_trips;
use raddle_kernel::Program;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// See [`Report::has_long_loop`].
const LONG_LOOP: i64 = 256;

/// What was compiled, and what one call costs. Run-time sizes count at their greatest, and a
/// loop whose trips have no bound counts once.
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
    /// Temporary memory: the arena, and one thread's scratch. Large buffers of run-time size come on top.
    pub scratch_bytes: usize,
    /// The bytes written by kernels that only copy.
    pub copied_bytes: u64,
    /// Whether it has a loop that may go round so often that `flops` says little of its time.
    pub has_long_loop: bool,
    /// Whether it calls out of its own code, perhaps from other threads: a factorisation, a print or a callback.
    pub calls_routines: bool,
    /// On a mesh, what its members send each other. The other figures are then those of this process's first.
    pub transfers: Vec<Transfer>,
    /// How long each stage of compilation took.
    pub timings: Vec<(&'static str, Duration)>,
    /// Each kernel in order, if it was compiled to be profiled.
    #[doc(hidden)]
    pub costs: Vec<KernelCost>,
    /// What it prints after the totals, with each line's depth.
    lines: Vec<(usize, String)>,
}

/// What one kernel does each time that its pass runs, if run-time sizes are at their greatest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelCost {
    /// Its source lines, each with the operations from there.
    pub lines: Vec<String>,
    /// See [`Report::flops`].
    pub flops: u64,
    /// The bytes of the cells that it reads, and of those that it writes, wherever they are cached.
    pub bytes: u64,
    /// The points of its iteration space.
    pub points: u64,
}

impl Report {
    pub(crate) fn new(schedule: &Schedule, program: &Program, profiles: bool) -> Report {
        Report::with_units(schedule, program, None, profiles)
    }

    /// A pass is one of the outline's units here, and is timed as one kernel.
    pub(crate) fn for_gpu(
        schedule: &Schedule,
        program: &Program,
        outline: &Outline,
        profiles: bool,
    ) -> Report {
        let mut report = Report::with_units(schedule, program, Some(&outline.units), profiles);
        let mut costs = std::mem::take(&mut report.costs).into_iter();
        for unit in outline.units.iter().filter(|_| profiles) {
            let works = schedule.groups[unit.clone()].iter().flat_map(|group| &group.works);
            let mut whole = KernelCost { lines: Vec::new(), flops: 0, bytes: 0, points: 1 };
            for cost in costs.by_ref().take(works.filter(|work| work.control.is_none()).count()) {
                whole.lines.extend(cost.lines);
                (whole.flops, whole.bytes) = (
                    whole.flops.saturating_add(cost.flops),
                    whole.bytes.saturating_add(cost.bytes),
                );
            }
            report.costs.push(whole);
        }
        report
    }

    fn with_units(
        schedule: &Schedule,
        program: &Program,
        units: Option<&[Range<usize>]>,
        profiles: bool,
    ) -> Report {
        let mut units = units.map(|units| units.iter().peekable());
        // The step that the unit at hand ends before, and how often it runs.
        let mut unit = (0, 1);
        let arrays = &schedule.arrays;
        let scratch_bytes = program.arena_bytes.saturating_add(program.scratch_bytes);
        let calls_routines = !program.externals.is_empty();
        let mut report = Report { scratch_bytes, calls_routines, ..Report::default() };
        // How often each of the blocks around a group runs.
        let mut runs = vec![1u64];
        for (position, group) in schedule.groups.iter().enumerate() {
            let (often, depth) = (runs[runs.len() - 1], runs.len() - 1);
            if let Some(next) = units.as_mut().and_then(|x| x.next_if(|x| x.start == position)) {
                let how = match &group.works[0] {
                    Work { product: Some(_), .. } => "in the device's library",
                    Work { nest: Nest { form: Form::External(_), .. }, .. } => "on the host",
                    _ if next.len() > 1 => "in one kernel that goes through its steps",
                    _ if group.axes.is_empty() => "on the whole device",
                    _ => "with a team for each row",
                };
                report.lines.push((depth, format!("pass {}, {how}", report.passes)));
                (report.passes, unit) = (report.passes + 1, (next.end, often));
            }
            if let Some(control) = &group.works[0].control {
                let source =
                    group.works[0].origins.first().map(|x| x.0.to_string()).unwrap_or_default();
                let (depth, text) = match control {
                    Control::Repeat(Repeat { trips, goes_on, sweep, .. }) => {
                        report.has_long_loop |=
                            trips.greatest(arrays) as f64 * often as f64 > LONG_LOOP as f64;
                        runs.push(often.saturating_mul(counted_trips(trips.greatest(arrays))));
                        let kind = if goes_on.is_some() {
                            "while loop".into()
                        } else {
                            format!("loop of {trips} trips")
                        };
                        let swept = sweep.as_ref().map(|x| {
                            format!(", {} trips at a time on strips of {} rows", x.trips, x.strip)
                        });
                        (depth, format!("{kind} at {source}{}", swept.unwrap_or_default()))
                    }
                    Control::Choose(_) => {
                        runs.push(often);
                        (depth, format!("branch at {source}"))
                    }
                    Control::Fence => (
                        depth,
                        "from here on, cheap values are computed again to save memory".into(),
                    ),
                    Control::Otherwise => (depth - 1, "otherwise".into()),
                    Control::Swap(_) => (depth, "a carry alternates between two buffers".into()),
                    Control::End => {
                        runs.pop();
                        continue;
                    }
                };
                report.lines.push((depth, text));
                continue;
            }
            if units.is_none() {
                let bands: i64 = group.axes.iter().map(|axis| axis.bands(arrays)).product();
                report.lines.push((depth, format!("pass {}, bands {bands}", report.passes)));
                report.passes += 1;
            }
            // A loop inside a unit is timed with it.
            let within = if position < unit.0 { often / unit.1.max(1) } else { 1 };
            for Work { nest, origins, purpose, hindrance, .. } in &group.works {
                let points = (arrays.capacity(&nest.extents) as u64).saturating_mul(often);
                report.kernels += 1;
                report.has_long_loop |= match nest.form {
                    Form::Script(cycles) => {
                        nest.has_checks() || cycles.saturating_mul(points) > 100 * LONG_LOOP as u64
                    }
                    _ => false,
                };
                report.flops =
                    report.flops.saturating_add(often.saturating_mul(flops(nest, arrays)));
                let mut space = format!("{:?}", nest.extents);
                if Tiling::find(nest, arrays).is_some() {
                    space += ", tiled";
                } else if !nest.script.is_empty() {
                    space += ", with its loops in registers";
                } else if *purpose == Some(Purpose::Packs) {
                    space += ", packs an array to suit its readers";
                } else if is_copy(nest) {
                    let each = nest.stores.iter().map(|x| nest.body.dtype(x.value).bytes() as u64);
                    let bytes = points.saturating_mul(each.sum());
                    report.copied_bytes = report.copied_bytes.saturating_add(bytes);
                    let reason = match purpose {
                        Some(Purpose::SetsAside) => {
                            "these cells are read while their array is overwritten"
                        }
                        _ => hindrance.as_deref().unwrap_or(
                            "its source is an argument, or has other cells or other readers",
                        ),
                    };
                    space += &format!(", copies {bytes} bytes because {reason}");
                }
                report.lines.push((depth + 1, format!("kernel over {space}")));
                let mut names: BTreeMap<Source, Vec<&str>> = BTreeMap::new();
                for (source, name) in origins {
                    let names = names.entry(*source).or_default();
                    names.extend((!names.contains(&&name[..])).then_some(&name[..]));
                }
                let lines: Vec<_> = names
                    .into_iter()
                    .map(|(source, names)| format!("{source}: {}", names.join(", ")))
                    .collect();
                report.costs.extend(profiles.then(|| KernelCost {
                    lines: lines.clone(),
                    flops: flops(nest, arrays).saturating_mul(within),
                    bytes: touched_bytes(nest, arrays).saturating_mul(within),
                    points: arrays.capacity(&nest.extents) as u64,
                }));
                report.lines.extend(lines.into_iter().map(|line| (depth + 2, line)));
            }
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
        for Transfer { collective, bytes, arrays, runs, line, .. } in &self.transfers {
            let arrays = if *arrays > 1 { format!(" in {arrays} arrays") } else { String::new() };
            let runs = if *runs != 1 { format!(", {runs} times") } else { String::new() };
            writeln!(formatter, "{collective} of {bytes} bytes{arrays}{runs}, for {line}")?;
        }
        self.lines
            .iter()
            .try_for_each(|(depth, text)| writeln!(formatter, "{:1$}{text}", "", 2 * depth))
    }
}
