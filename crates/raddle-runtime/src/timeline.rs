//! When each kernel of a profiled call ran, and on which thread.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A call keeps no more spans than this, so a long loop takes bounded memory. Its totals count them all.
pub const MOST_SPANS: usize = 1 << 18;

/// One kernel's run on one band.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Span {
    pub kernel: usize,
    /// 0 is the caller.
    pub thread: usize,
    pub start: Instant,
    pub length: Duration,
}

/// All the runs of one kernel on one thread.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Total {
    pub bands: u64,
    /// The runs whose first band it took.
    pub runs: u64,
    pub points: u64,
    pub time: Duration,
}

/// What one call recorded.
#[derive(Debug, Default)]
pub struct Timeline {
    /// The first spans.
    pub spans: Vec<Span>,
    /// By kernel, and then by thread.
    pub totals: Vec<Vec<Total>>,
}

thread_local! {
    static STARTED: Cell<Option<Instant>> = const { Cell::new(None) };
    pub(crate) static LATEST: Cell<Option<Box<Timeline>>> = const { Cell::new(None) };
}

impl Timeline {
    /// Takes what this thread's latest profiled call recorded.
    pub fn take() -> Timeline {
        LATEST.take().map(|timeline| *timeline).unwrap_or_default()
    }

    /// Notes that a kernel starts on this thread, or gives the span of the one with this number, which ends.
    pub(crate) fn mark(kernel: i64) -> Option<Span> {
        let now = Instant::now();
        let start = STARTED.replace(Some(now))?;
        Some(Span {
            kernel: kernel.try_into().ok()?,
            thread: crate::pool::SEAT.get(),
            start,
            length: now - start,
        })
    }

    pub(crate) fn add(&mut self, span: Span, points: u64, is_first: bool) {
        self.totals.resize(self.totals.len().max(span.kernel + 1), Vec::new());
        let threads = &mut self.totals[span.kernel];
        threads.resize(threads.len().max(span.thread + 1), Total::default());
        let total = &mut threads[span.thread];
        total.bands += 1;
        total.runs += u64::from(is_first);
        total.points = total.points.saturating_add(points);
        total.time += span.length;
        self.spans.extend((self.spans.len() < MOST_SPANS).then_some(span));
    }
}
