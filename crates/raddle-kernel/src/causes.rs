//! Why routines failed. Generated code passes on only a [`Failure`], so the rest waits here.

use crate::{External, Failure, Program};
use raddle_base::{Cause, Error};
use std::sync::{Mutex, PoisonError};

/// The causes of one call. Each task that fails has its own, so the lowest task's is reported.
#[derive(Default)]
pub struct Causes(Mutex<Vec<(Failure, Cause)>>);

impl Causes {
    /// Keeps `cause`, and gives the failure that stands for it.
    #[cold]
    pub fn record(&self, external: &External, cause: Option<Cause>) -> Failure {
        let mut failure = Failure { check: external.check as i64 + 1, values: [0; 2] };
        if let Some(cause) = cause {
            let mut causes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            failure.values[0] = causes.len() as i64 + 1;
            causes.push((failure, cause));
        }
        failure
    }

    /// The error for `failure`, if it stands for a cause.
    #[cold]
    pub fn explain(&self, program: &Program, failure: Failure) -> Option<Error> {
        let causes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, cause) = causes.iter().find(|x| x.0 == failure)?;
        Some(program.checks[failure.check as usize - 1].refusal(Some(cause.clone())))
    }
}
