//! Learning rates that follow the step.

use crate::engine::record::{Problem, build};
use crate::{Array, DType, select};
use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

/// A learning rate, as a function of the number of steps already taken. A number converts to a
/// constant one.
#[derive(Clone)]
pub struct Schedule(Arc<dyn Fn(&Array) -> Array + Send + Sync>);

impl Schedule {
    /// Any function from the step, an `f32` scalar, to the rate.
    pub fn new(rate: impl Fn(&Array) -> Array + Send + Sync + 'static) -> Schedule {
        Schedule(Arc::new(rate))
    }

    /// The same rate at every step. It may be a traced scalar.
    pub fn constant(rate: impl Into<Array>) -> Schedule {
        let rate = rate.into();
        Schedule::new(move |_| rate.clone())
    }

    /// Falls from `start` to `end` along half a cosine wave in `steps` steps, and stays there.
    pub fn cosine(start: f64, end: f64, steps: usize) -> Schedule {
        Schedule::new(move |step| {
            let progress = select(step.less(steps), step / steps, 1);
            ((progress * PI).cos() + 1) * ((start - end) / 2.0) + end
        })
    }

    /// Begins at `start`, and is multiplied by `factor` after every `period` steps.
    pub fn step(start: f64, factor: f64, period: usize) -> Schedule {
        Schedule::new(move |step| match period {
            0 => build("step", [], || Err(Problem::value("a schedule's period cannot be 0"))),
            _ => Array::from(factor).pow((step / period).floor()) * start,
        })
    }

    /// Rises in `steps` equal steps to this schedule's first rate, and then follows it from its start.
    #[must_use]
    pub fn warmup(self, steps: usize) -> Schedule {
        Schedule::new(move |step| {
            self.0(&(step - steps).maximum(0)) * ((step + 1) / steps).minimum(1)
        })
    }

    /// The rate after `step` steps.
    #[track_caller]
    pub fn at(&self, step: impl Into<Array>) -> Array {
        let step = step.into();
        build("Schedule::at", [&step], || Ok(self.0(&step.astype(DType::F32))))
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Schedule").finish_non_exhaustive()
    }
}

impl<T: Into<Array>> From<T> for Schedule {
    fn from(rate: T) -> Schedule {
        Schedule::constant(rate)
    }
}
