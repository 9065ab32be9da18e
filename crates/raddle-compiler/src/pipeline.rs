//! The passes in order, and the driver that times, verifies and dumps each.

use crate::emit::gpu::emit as emit_gpu;
use crate::plan::reservations::{Reservation, reservations};
use crate::plan::{
    LARGEST_PADDED, Plan, alternate, check_lowering, check_plan, hoist_borders, plan,
    reuse_buffers, short_circuit,
};
use crate::schedule::gpu::{
    chain_rows, keep_selectors, make_room_to_sort, untangle_scatters, use_library,
};
use crate::schedule::{
    Schedule, band, coarsen, copy_columns, merge, prefetch, relayout, relieve_pressure, sweep,
    unroll,
};
use crate::{Machine, Report, emit::emit, lower::lower, optimise};
use raddle_base::{Error, ErrorKind, Result};
use raddle_graph::Graph;
use raddle_kernel::gpu::{self, Geometry};
use raddle_kernel::{Program, Target};
use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Compiles `graph` for a CPU. `donated` says which of its first parameters the program may overwrite.
pub fn compile(graph: &Graph, donated: &[bool], driver: &mut Driver) -> Result<(Program, Report)> {
    let Driver { target, machine, profiles, .. } = *driver;
    let (schedule, plan) = prepare(graph, donated, driver)?;
    let program = driver.run("emit", || emit(&schedule, &plan, (target, machine), profiles))?;
    let report = Report::new(&schedule, &program, profiles);
    Ok((program, report))
}

/// As [`compile`], with the memory that the program reserves, in terms of the parameters at `extents`.
pub fn compile_for_export(
    graph: &Graph,
    donated: &[bool],
    extents: Range<usize>,
    driver: &mut Driver,
) -> Result<(Program, Vec<Reservation>)> {
    let Driver { target, machine, .. } = *driver;
    let (schedule, plan) = prepare(graph, donated, driver)?;
    let program = driver.run("emit", || emit(&schedule, &plan, (target, machine), false))?;
    Ok((program, reservations(&schedule, &plan, extents)))
}

/// As [`compile`], for a GPU of this geometry.
pub fn compile_for_gpu(
    graph: &Graph,
    donated: &[bool],
    geometry: Geometry,
    driver: &mut Driver,
) -> Result<(gpu::Program, Report)> {
    (driver.gpu, driver.target) = (Some(geometry), Geometry::TARGET);
    let ((schedule, plan), profiles) = (prepare(graph, donated, driver)?, driver.profiles);
    let (program, outline) =
        driver.time("emit", || emit_gpu(&schedule, &plan, &geometry, profiles));
    driver.finish("emit", &program)?;
    let report = Report::for_gpu(&schedule, &program.code, &outline, profiles);
    Ok((program, report))
}

fn prepare(graph: &Graph, donated: &[bool], driver: &mut Driver) -> Result<(Schedule, Plan)> {
    driver.finish("trace", graph)?;
    let mut graph = driver.run("simplify", || optimise::simplify(graph))?;
    if driver.gpu.is_none() {
        graph = driver.run("share-scatters", || optimise::share_scatters(graph))?;
    }
    let graph = driver.run("batch-contractions", || optimise::batch_contractions(graph))?;
    let graph = driver.run("join-trips", || optimise::join_trips(graph))?;
    // Before anything is inlined twice or cut, so that a product rounds the same way everywhere.
    let mut graph = driver.run("fuse-products", || optimise::fuse_products(&graph))?;
    if driver.gpu.is_none() {
        graph = driver.run("cut-at-joins", || optimise::cut_at_joins(graph))?;
    }
    if driver.plans {
        let machine = (driver.target, driver.machine, driver.gpu);
        graph = driver.run("recompute", || leaner(graph, donated, machine))?;
    }
    let graph = driver.run("order", || optimise::order(graph))?;
    match schedule_and_plan(&graph, donated, driver) {
        // A plan that the checker cannot confirm is not used. The tests want to hear of it.
        Err(error)
            if error.kind() == ErrorKind::Internal && driver.plans && !cfg!(debug_assertions) =>
        {
            driver.plans = false;
            schedule_and_plan(&graph, donated, driver)
        }
        outcome => outcome,
    }
}

/// `graph` with values computed twice, if its plan is then much smaller. The choice can decide rounding, so it is
/// made for a machine that is always the same.
fn leaner(
    graph: Graph,
    donated: &[bool],
    (target, machine, gpu): (Target, Machine, Option<Geometry>),
) -> Graph {
    let Some(other) = optimise::recompute(&graph, &machine) else { return graph };
    let bytes = |graph: &Graph| {
        let mut driver = Driver { gpu, ..Driver::new(target, Machine::TYPICAL, None) };
        let planned = schedule_and_plan(&optimise::order(graph.clone()), donated, &mut driver);
        planned.map_or(usize::MAX, |(_, plan)| plan.arena_bytes)
    };
    if bytes(&other) < bytes(&graph) / 8 * 7 { other } else { graph }
}

fn schedule_and_plan(
    graph: &Graph,
    donated: &[bool],
    driver: &mut Driver,
) -> Result<(Schedule, Plan)> {
    let Driver { target, machine, plans, gpu, allows_tf32, .. } = *driver;
    let mut schedule = driver.run("lower", || lower(graph, donated, plans))?;
    driver.time("check-lowering", || check_lowering(&mut schedule))?;
    if let Some(gpu) = &gpu {
        // While each scatter still has one store, to an array of its own.
        driver.change("untangle-scatters", &mut schedule, |x| untangle_scatters(x, gpu))?;
        driver.change("make-room-to-sort", &mut schedule, |x| make_room_to_sort(x, gpu))?;
    }
    // Before merging, while each copy is a nest of its own, and after it, when a merged nest may read
    // a cell just before it overwrites it.
    driver.plan("short-circuit", &mut schedule, short_circuit)?;
    driver.change("unroll", &mut schedule, unroll)?;
    driver.change("merge", &mut schedule, merge)?;
    driver.plan("short-circuit", &mut schedule, short_circuit)?;
    driver.plan("alternate", &mut schedule, infallible(alternate))?;
    driver.plan("hoist-borders", &mut schedule, infallible(hoist_borders))?;
    if let Some(gpu) = &gpu {
        driver.change("use-library", &mut schedule, |x| use_library(x, gpu, allows_tf32))?;
        driver.change("chain-rows", &mut schedule, |x| chain_rows(x, gpu))?;
        driver.plan("relieve-pressure", &mut schedule, infallible(relieve_pressure))?;
        driver.change("keep-selectors", &mut schedule, keep_selectors)?;
    } else {
        driver.change("relayout", &mut schedule, relayout)?;
        driver.change("copy-columns", &mut schedule, copy_columns)?;
        driver.change("band", &mut schedule, |x| band(x, &target, machine.threads))?;
        driver.change("coarsen", &mut schedule, |x| coarsen(x, &target, machine.threads))?;
        driver.change("prefetch", &mut schedule, |x| prefetch(x, &machine))?;
        driver.plan("relieve-pressure", &mut schedule, infallible(relieve_pressure))?;
        driver.change("sweep", &mut schedule, |x| sweep(x, &machine))?;
    }
    // After banding, because which cells are dead depends on which nests run together.
    driver.plan("reuse-buffers", &mut schedule, reuse_buffers)?;
    // To reserve memory, a GPU's host must wait to be told the size.
    let largest_padded = gpu.map_or(LARGEST_PADDED, |gpu| gpu.threads() as usize * 1024);
    let plan = driver.run("plan", || plan(&schedule, largest_padded))?;
    driver.time("check-plan", || check_plan(&schedule, &plan))?;
    Ok((schedule, plan))
}

fn infallible(pass: fn(&mut Schedule)) -> impl FnOnce(&mut Schedule) -> Result<()> {
    move |schedule| {
        pass(schedule);
        Ok(())
    }
}

/// What a pass gives.
pub trait Stage: Display {
    /// Checks the rules of this form.
    fn verify(&self, _driver: &Driver) -> Result<()> {
        Ok(())
    }
}

impl Stage for Graph {
    fn verify(&self, _: &Driver) -> Result<()> {
        raddle_graph::verify(self)
    }
}

impl Stage for Schedule {
    fn verify(&self, _: &Driver) -> Result<()> {
        crate::schedule::verify(self)
    }
}

impl Stage for Plan {}

impl Stage for Program {
    fn verify(&self, driver: &Driver) -> Result<()> {
        raddle_kernel::verify(self, &driver.target)
    }
}

impl Stage for gpu::Program {
    fn verify(&self, driver: &Driver) -> Result<()> {
        driver.gpu.map_or(Ok(()), |geometry| self.verify(&geometry))
    }
}

/// Runs the passes of one compilation. Builds with debug assertions verify what each gives.
pub struct Driver {
    target: Target,
    machine: Machine,
    gpu: Option<Geometry>,
    /// Whether a GPU's library may round `f32` factors to TF32.
    pub allows_tf32: bool,
    /// Whether the program tells the runtime when each kernel ends.
    pub profiles: bool,
    /// Whether arrays are built where they end up, rather than each in a buffer of its own.
    pub plans: bool,
    /// This compilation's folder under `RADDLE_DUMP`.
    folder: Option<PathBuf>,
    dumped: usize,
    timings: Vec<(&'static str, Duration)>,
}

impl Driver {
    /// A driver that dumps to a new folder within `dump`, if that is given.
    pub fn new(target: Target, machine: Machine, dump: Option<PathBuf>) -> Driver {
        static COMPILATIONS: AtomicUsize = AtomicUsize::new(0);
        let name = || {
            format!("{}-{:03}", std::process::id(), COMPILATIONS.fetch_add(1, Ordering::Relaxed))
        };
        Driver {
            target,
            machine,
            gpu: None,
            allows_tf32: false,
            profiles: false,
            plans: true,
            folder: dump.map(|dump| dump.join(name())),
            dumped: 0,
            timings: Vec::new(),
        }
    }

    /// Times a step that gives nothing to verify.
    pub fn time<T>(&mut self, name: &'static str, step: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = step();
        self.timings.push((name, start.elapsed()));
        result
    }

    /// Writes the text of a stage, if dumps are wanted.
    pub fn dump(&mut self, name: &str, text: impl FnOnce() -> String) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let path = folder.join(format!("{:02}-{name}.txt", self.dumped));
        self.dumped += 1;
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text()));
        written.map_err(|cause| {
            Error::new(ErrorKind::File, "RADDLE_DUMP", format!("{}: {cause}", path.display()))
        })
    }

    /// How long each step took.
    pub fn into_timings(self) -> Vec<(&'static str, Duration)> {
        self.timings
    }

    fn run<T: Stage>(&mut self, name: &'static str, pass: impl FnOnce() -> T) -> Result<T> {
        let stage = self.time(name, pass);
        self.finish(name, &stage).map(|()| stage)
    }

    fn change<T: Stage>(
        &mut self,
        name: &'static str,
        stage: &mut T,
        pass: impl FnOnce(&mut T),
    ) -> Result<()> {
        self.time(name, || pass(stage));
        self.finish(name, stage)
    }

    /// Runs a pass of the memory planner, unless planning is off.
    fn plan(
        &mut self,
        name: &'static str,
        schedule: &mut Schedule,
        pass: impl FnOnce(&mut Schedule) -> Result<()>,
    ) -> Result<()> {
        if self.plans {
            self.time(name, || pass(schedule)).and_then(|()| self.finish(name, schedule))
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, name: &'static str, stage: &impl Stage) -> Result<()> {
        self.dump(name, || stage.to_string())?;
        let verdict = if cfg!(debug_assertions) { stage.verify(self) } else { Ok(()) };
        verdict.map_err(|error| {
            Error::new(ErrorKind::Internal, name, format!("the pass broke the program: {error}"))
        })
    }
}
