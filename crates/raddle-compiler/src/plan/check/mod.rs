//! The checker: follows the data through a plan, and fails if a read could find the wrong bytes.
//!
//! It knows nothing of why a placement was thought safe. It shares only the proofs that two accesses keep
//! clear of each other.

mod cells;
mod homes;
#[cfg(test)]
mod tests;

pub use cells::{Placements, check_lowering, check_sharing, resolve};
pub use homes::check_plan;

use crate::schedule::{Control, Work};
use raddle_base::{Error, ErrorKind, Result};

fn fault(work: &Work, problem: &str) -> Error {
    Error::new(
        ErrorKind::Internal,
        "plan",
        format!("the step of {} {problem}:\n{work}", work.line()),
    )
}

/// What is true at a step, whichever way it was reached.
trait State: Clone {
    /// Takes in what is true after another arm.
    fn join(&mut self, other: Self);
}

/// Follows `state` through the steps from `position` to the end of their block, and gives the position of
/// that. `step` meets a loop's head before each trip. `part` takes out of a state all that the branch at a position
/// can see or change, so that its arms need not each copy the rest.
///
/// Loops go round twice if it `is_thorough`. Those inside do so only on the second trip, or each level would double
/// the work.
fn follow<S: State>(
    steps: &[&Work],
    (mut position, is_thorough): (usize, bool),
    state: &mut S,
    visitors @ (step, part): (&impl Fn(usize, &mut S) -> Result<()>, &impl Fn(usize, &mut S) -> S),
) -> Result<usize> {
    while let Some(work) = steps
        .get(position)
        .filter(|x| !matches!(x.control, Some(Control::Otherwise | Control::End)))
    {
        match work.control {
            Some(Control::Repeat(_)) => {
                let head = position;
                for trip in 0..=usize::from(is_thorough) {
                    step(head, state)?;
                    position = follow(steps, (head + 1, trip > 0), state, visitors)?;
                }
            }
            Some(Control::Choose(_)) => {
                step(position, state)?;
                let before = part(position, state);
                while !matches!(steps[position].control, Some(Control::End)) {
                    let mut arm = before.clone();
                    position = follow(steps, (position + 1, is_thorough), &mut arm, visitors)?;
                    state.join(arm);
                }
            }
            _ => step(position, state)?,
        }
        position += 1;
    }
    Ok(position)
}
