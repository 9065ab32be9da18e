//! Where the time of compiled code goes.

use crate::Settings;
use crate::io::{on_file, replace};
use raddle_base::Result;
use raddle_compiler::KernelCost;
use raddle_runtime::timeline::{MOST_SPANS, Span, Timeline};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

/// What one kernel did while a [`Profile`] was taken.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its source lines, each with the operations from there.
    pub lines: Vec<String>,
    /// How often it ran.
    pub runs: u64,
    /// The time that it took on all threads together.
    pub thread_time: Duration,
    /// The most threads that shared one run.
    pub threads: usize,
    /// See [`Report::flops`](crate::Report::flops).
    pub flops: u64,
    /// The bytes of the cells that it read and wrote, wherever they were cached.
    pub bytes: u64,
}

impl KernelProfile {
    /// Its share of the time on the clock.
    pub fn seconds(&self) -> f64 {
        self.thread_time.as_secs_f64() / self.threads.max(1) as f64
    }
}

/// The time, bandwidth and arithmetic rate of each kernel. Printed, it lists them slowest first.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    kernels: Vec<KernelProfile>,
    /// The position of each program's first kernel, by the address of its costs, which are kept alive here.
    programs: FxHashMap<usize, (usize, Arc<[KernelCost]>)>,
    spans: Vec<Span>,
    /// The bands that ran, kept or not.
    bands: u64,
}

thread_local! {
    /// The profiles that this thread is taking.
    static OPEN: RefCell<Vec<Weak<Mutex<Profile>>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body`, and times each kernel that this thread calls meanwhile. Functions are compiled again, with
/// a clock around each kernel that adds about 0.1 µs a band. The interpreters record nothing.
///
/// ```
/// use raddle::{Array, DType, jit, ones, profile};
///
/// let (square, x) = (jit(|x: &Array| x.matmul(x)), ones([100, 100], DType::F32));
/// let (result, profile) = profile(|| square.call(&x))?;
/// println!("{profile}");
/// assert_eq!(profile.kernels()[0].flops, 2_000_000);
/// # result.map(drop)?;
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn profile<R>(body: impl FnOnce() -> R) -> Result<(R, Profile)> {
    let profiler = Profiler::start()?;
    Ok((body(), profiler.finish()))
}

/// Takes a profile on this thread for as long as it lives.
pub struct Profiler(Arc<Mutex<Profile>>);

impl Profiler {
    /// Fails if the [`Settings`] are bad.
    #[track_caller]
    pub fn start() -> Result<Profiler> {
        Settings::current()?.with_profiling(true).make_current();
        let profile = Arc::default();
        OPEN.with_borrow_mut(|open| open.push(Arc::downgrade(&profile)));
        Ok(Profiler(profile))
    }

    /// What has run since the start.
    pub fn finish(self) -> Profile {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.0 = Arc::default();
        still_open();
    }
}

/// The profiles that this thread is taking. Once there is none, its kernels are no longer timed.
fn still_open() -> Vec<Arc<Mutex<Profile>>> {
    OPEN.with_borrow_mut(|open| open.retain(|profile| profile.strong_count() > 0));
    let open: Vec<_> = OPEN.with_borrow(|open| open.iter().filter_map(Weak::upgrade).collect());
    if let Ok(settings) = Settings::current() {
        settings.with_profiling(!open.is_empty()).make_current();
    }
    open
}

/// Adds the call that has just ended, of a program with these kernels, to the profiles being taken.
#[cold]
pub(crate) fn record(costs: &Arc<[KernelCost]>) {
    let timeline = Timeline::take();
    for profile in still_open() {
        profile.lock().unwrap_or_else(PoisonError::into_inner).add(costs, &timeline);
    }
}

impl Profile {
    fn add(&mut self, costs: &Arc<[KernelCost]>, timeline: &Timeline) {
        let &mut (first, _) = self.programs.entry(costs.as_ptr().addr()).or_insert_with(|| {
            self.kernels.extend(costs.iter().map(|cost| KernelProfile {
                lines: cost.lines.clone(),
                ..KernelProfile::default()
            }));
            (self.kernels.len() - costs.len(), costs.clone())
        });
        for ((kernel, cost), threads) in
            self.kernels[first..].iter_mut().zip(&costs[..]).zip(&timeline.totals)
        {
            let points = threads.iter().map(|thread| u128::from(thread.points)).sum::<u128>();
            let share = |whole: u64| {
                let share = points.saturating_mul(whole.into()) / u128::from(cost.points.max(1));
                u64::try_from(share).unwrap_or(u64::MAX)
            };
            self.bands += threads.iter().map(|thread| thread.bands).sum::<u64>();
            kernel.runs += threads.iter().map(|thread| thread.runs).sum::<u64>();
            kernel.thread_time += threads.iter().map(|thread| thread.time).sum::<Duration>();
            kernel.threads =
                kernel.threads.max(threads.iter().filter(|thread| thread.bands > 0).count());
            kernel.flops = kernel.flops.saturating_add(share(cost.flops));
            kernel.bytes = kernel.bytes.saturating_add(share(cost.bytes));
        }
        let kept = timeline.spans.iter().take(MOST_SPANS - self.spans.len());
        self.spans.extend(kept.map(|span| Span { kernel: first + span.kernel, ..*span }));
    }

    /// The kernels that ran, slowest first.
    pub fn kernels(&self) -> Vec<&KernelProfile> {
        let mut kernels: Vec<_> = self.kernels.iter().filter(|kernel| kernel.threads > 0).collect();
        kernels.sort_by(|first, second| second.seconds().total_cmp(&first.seconds()));
        kernels
    }

    /// Writes the first 262,144 bands of kernels, each on its thread, in the JSON trace format that
    /// [Perfetto](https://ui.perfetto.dev) opens.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let origin = self.spans.iter().map(|span| span.start).min().unwrap_or_else(Instant::now);
        let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
        let write = |file: &mut BufWriter<&File>| {
            file.write_all(b"[")?;
            for (position, span) in self.spans.iter().enumerate() {
                let kernel = &self.kernels[span.kernel];
                let [bandwidth, rate] = [kernel.bytes, kernel.flops]
                    .map(|count| (count as f64 / kernel.seconds() / 1e8).round() / 10.0);
                let event = json!({
                    "name": kernel.lines.last(), "ph": "X", "pid": 0, "tid": span.thread,
                    "ts": micros(span.start - origin), "dur": micros(span.length),
                    "args": { "lines": kernel.lines, "GB/s": bandwidth, "GFLOP/s": rate },
                });
                write!(file, "{}\n{event}", if position == 0 { "" } else { "," })?;
            }
            if let (Some(last), left @ 1..) =
                (self.spans.last(), self.bands - self.spans.len() as u64)
            {
                let (name, time) =
                    (format!("{left} later bands are left out"), micros(last.start - origin));
                write!(
                    file,
                    ",\n{}",
                    json!({ "name": name, "ph": "i", "s": "g", "pid": 0, "tid": 0, "ts": time })
                )?;
            }
            Ok(file.write_all(b"\n]\n")?)
        };
        on_file("save", path.as_ref(), || replace(path.as_ref(), write))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.kernels();
        let total: f64 = kernels.iter().map(|kernel| kernel.seconds()).sum();
        if kernels.is_empty() {
            return writeln!(
                formatter,
                "No kernel ran on this thread. Outside `jit`, an array is computed when it is read."
            );
        }
        writeln!(formatter, "        ms share     runs threads    GB/s GFLOP/s  source")?;
        for kernel in kernels {
            let (seconds, KernelProfile { runs, threads, .. }) = (kernel.seconds(), kernel);
            let per_second = |count: u64| {
                if count == 0 { "-".into() } else { format!("{:.1}", count as f64 / seconds / 1e9) }
            };
            let [bandwidth, rate] = [kernel.bytes, kernel.flops].map(per_second);
            let (time, share, lines) = (
                seconds * 1e3,
                100.0 * seconds / total,
                kernel.lines.join(&format!("\n{:51}", "")),
            );
            writeln!(
                formatter,
                "{time:10.3} {share:4.0}% {runs:8} {threads:7} {bandwidth:>7} {rate:>7}  {lines}"
            )?;
        }
        writeln!(formatter, "{:10.3} in all", total * 1e3)
    }
}
