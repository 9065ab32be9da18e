//! The passes in order, and the driver that times, verifies and dumps each.

use crate::plan::{
    Plan, alternate, check_lowering, check_plan, hoist_borders, plan, reuse_buffers, short_circuit,
};
use crate::schedule::{
    Schedule, band, coarsen, copy_columns, merge, prefetch, relayout, relieve_pressure, sweep,
    unroll,
};
use crate::{Machine, Report, emit::emit, lower::lower, optimise};
use raddle_base::{Error, ErrorKind, Result};
use raddle_graph::Graph;
use raddle_kernel::{Program, Target};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// Compiles `graph`. `donated` says which of its first parameters the program may overwrite.
pub fn compile(graph: &Graph, donated: &[bool], driver: &mut Driver) -> Result<(Program, Report)> {
    let Driver { target, machine, profiles, .. } = *driver;
    driver.finish("trace", graph)?;
    let graph = driver.run("simplify", || optimise::simplify(graph))?;
    let graph = driver.run("batch-contractions", || optimise::batch_contractions(graph))?;
    let graph = driver.run("join-trips", || optimise::join_trips(graph))?;
    // Before anything is inlined twice or cut, so that a product rounds the same way everywhere.
    let graph = driver.run("fuse-products", || optimise::fuse_products(&graph))?;
    let graph = driver.run("cut-at-joins", || optimise::cut_at_joins(graph))?;
    let graph = if driver.plans {
        driver.run("recompute", || leaner(graph, donated, target))?
    } else {
        graph
    };
    let graph = driver.run("order", || optimise::order(graph))?;
    let (schedule, plan) = match schedule_and_plan(&graph, donated, driver) {
        // A plan that the checker cannot confirm is not used. The tests want to hear of it.
        Err(error)
            if error.kind() == ErrorKind::Internal && driver.plans && !cfg!(debug_assertions) =>
        {
            driver.plans = false;
            schedule_and_plan(&graph, donated, driver)?
        }
        outcome => outcome?,
    };
    let program = driver.run("emit", || emit(&schedule, &plan, (target, machine), profiles))?;
    let report = Report::new(&schedule, &program, profiles);
    Ok((program, report))
}

/// `graph` with values computed twice, if its plan is then much smaller. The choice can decide rounding, so it is
/// made for a machine that is always the same.
fn leaner(graph: Graph, donated: &[bool], target: Target) -> Graph {
    let Some(other) = optimise::recompute(&graph) else { return graph };
    let bytes = |graph: &Graph| {
        let mut driver = Driver::new(target, Machine::TYPICAL, None);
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
    let Driver { target, machine, plans, .. } = *driver;
    let mut schedule = driver.run("lower", || lower(graph, donated, plans))?;
    driver.time("check-lowering", || check_lowering(&mut schedule))?;
    // Before merging, while each copy is a nest of its own, and after it, when a merged nest may read
    // a cell just before it overwrites it.
    driver.plan("short-circuit", &mut schedule, short_circuit)?;
    driver.change("unroll", &mut schedule, unroll)?;
    driver.change("merge", &mut schedule, merge)?;
    driver.plan("short-circuit", &mut schedule, short_circuit)?;
    driver.plan("alternate", &mut schedule, infallible(alternate))?;
    driver.plan("hoist-borders", &mut schedule, infallible(hoist_borders))?;
    driver.change("relayout", &mut schedule, relayout)?;
    driver.change("copy-columns", &mut schedule, copy_columns)?;
    driver.change("band", &mut schedule, |schedule| band(schedule, &target, machine.threads))?;
    driver
        .change("coarsen", &mut schedule, |schedule| coarsen(schedule, &target, machine.threads))?;
    driver.change("prefetch", &mut schedule, prefetch)?;
    driver.plan("relieve-pressure", &mut schedule, infallible(relieve_pressure))?;
    driver.change("sweep", &mut schedule, |schedule| sweep(schedule, &machine))?;
    // After banding, because which cells are dead depends on which nests run together.
    driver.plan("reuse-buffers", &mut schedule, reuse_buffers)?;
    let plan = driver.run("plan", || plan(&schedule))?;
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
    fn verify(&self, _target: &Target) -> Result<()> {
        Ok(())
    }
}

impl Stage for Graph {
    fn verify(&self, _: &Target) -> Result<()> {
        raddle_graph::verify(self)
    }
}

impl Stage for Schedule {
    fn verify(&self, _: &Target) -> Result<()> {
        crate::schedule::verify(self)
    }
}

impl Stage for Plan {}

impl Stage for Program {
    fn verify(&self, target: &Target) -> Result<()> {
        raddle_kernel::verify(self, target)
    }
}

/// Runs the passes of one compilation. Builds with debug assertions verify what each gives.
pub struct Driver {
    target: Target,
    machine: Machine,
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
        let verdict = if cfg!(debug_assertions) { stage.verify(&self.target) } else { Ok(()) };
        verdict.map_err(|error| {
            Error::new(ErrorKind::Internal, name, format!("the pass broke the program: {error}"))
        })
    }
}
