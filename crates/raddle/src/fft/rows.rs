//! The unscaled transform of each row, as a call from compiled code.

use crate::engine::complex::stored_kind;
use crate::engine::external::{self, Derivatives, Differentiable};
use crate::engine::routine::Cache;
use crate::ops::Checked;
use crate::{Array, arange, select};
use raddle_base::{Outcome, Routine, Shape};
use raddle_fourier::{Form, Plan, Transform};
use raddle_graph::Type;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

/// Hundreds of programs are cached, and a plan's tables are several times as large as a row. So a program holds
/// only the plan of a transform up to this length, and a few longer ones are shared.
const LONGEST_HELD: usize = 4096;
const MOST_LONG_PLANS: usize = 16;

struct Rows {
    transform: Transform,
    /// A short transform's. It is made by the first run, so that tracing costs nothing.
    plan: OnceLock<Arc<Plan>>,
}

fn short_plan(transform: Transform) -> Arc<Plan> {
    static PLANS: LazyLock<Cache<Transform, Plan>> = LazyLock::new(Cache::new);
    PLANS.get_or_make(transform, || transform.plan())
}

fn long_plan(transform: Transform) -> Arc<Plan> {
    static PLANS: LazyLock<Cache<Transform, Plan, MOST_LONG_PLANS>> = LazyLock::new(Cache::new);
    PLANS.get_or_make(transform, || transform.plan())
}

/// Applies `transform` along the last axis. Complex rows, given and returned, are pairs.
pub fn transform_rows(rows: &Array, transform: Transform) -> Checked {
    let Transform { form, length, dtype } = transform;
    let batch_rank = rows.ndim() - if form == Form::FromReal { 1 } else { 2 };
    let mut shape = Shape::from(&rows.shape()[..batch_rank]);
    shape.push(if form == Form::FromReal { length / 2 + 1 } else { length }.into());
    let dtype = if form == Form::ToReal { dtype } else { dtype.to_complex() };
    let results = vec![stored_kind(&Type { dtype, shape })];
    let (routine, failure) = (Rows { transform, plan: OnceLock::new() }, "the transform failed");
    Ok(external::call(routine, &[rows], batch_rank, results, failure)?.remove(0))
}

impl fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Transform { form, length, dtype } = self.transform;
        write!(formatter, "Fourier({form:?}, {length}, {dtype})")
    }
}

impl Routine for Rows {
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome {
        let is_done = match self.transform.length > LONGEST_HELD {
            true => long_plan(self.transform)(operands[0], results[0]),
            false => self.plan.get_or_init(|| short_plan(self.transform))(operands[0], results[0]),
        };
        is_done.then_some(()).ok_or(None)
    }

    fn working_bytes(&self) -> usize {
        let Transform { length, dtype, .. } = self.transform;
        // A length with a large prime factor goes through a transform up to four times as long.
        let rough = [2, 3, 5, 7, 11].iter().fold(length, |mut rest, &prime| {
            while rest.is_multiple_of(prime) {
                rest /= prime;
            }
            rest
        });
        2 * dtype.bytes() * (4 * length + 12 * rough)
    }

    fn cycles(&self) -> f64 {
        let length = self.transform.length as f64;
        100.0 + length * length.log2()
    }

    fn contract(&self) -> (String, String) {
        let (name, sign, remark) = match self.transform.form {
            Form::Forward => ("fft", '-', "Both are complex."),
            Form::Backward => ("ifft", '+', "Both are complex."),
            Form::FromReal => ("rfft", '-', "The operand is real, and k goes up to n / 2."),
            Form::ToReal => (
                "irfft",
                '+',
                "The result is real, and operand[n - j] is the conjugate of operand[j].",
            ),
        };
        let length = self.transform.length;
        let sum = format!("the sum of operand[j] exp({sign}2 pi i j k / n) over j < n = {length}");
        (name.into(), format!("Sets result[k] to {sum}, unscaled. {remark}"))
    }
}

impl Differentiable for Rows {
    fn tangents(&self, _: &[Array], _: &[Array], tangents: &[Option<Array>]) -> Derivatives {
        let tangent = tangents[0].as_ref().map(|rows| transform_rows(rows, self.transform));
        Ok(vec![tangent.transpose()?])
    }

    fn transpose(&self, _: &[Array], _: &[bool], cotangents: &[Array]) -> Derivatives {
        let Transform { form, length, dtype } = self.transform;
        let apply = |rows: &Array, form| transform_rows(rows, Transform { form, length, dtype });
        // How many terms of the whole spectrum each of the half stands for.
        let copies = || {
            let term = arange(length / 2 + 1).expand_dims(1);
            select(term.equal(0) | (term * 2).equal(length), 1, 2).astype(dtype)
        };
        let cotangent = match form {
            Form::Forward => apply(&cotangents[0], Form::Backward)?,
            Form::Backward => apply(&cotangents[0], Form::Forward)?,
            Form::FromReal => apply(&(&cotangents[0] / copies()).checked()?, Form::ToReal)?,
            Form::ToReal => apply(&cotangents[0], Form::FromReal)? * copies(),
        };
        Ok(vec![Some(cotangent)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fft::{Norm, rfft};
    use crate::{DType, ones};

    #[test]
    fn a_long_plan_is_freed_while_its_program_is_cached() {
        let transform = |length| Transform { form: Form::FromReal, length, dtype: DType::F32 };
        let length = 2 * LONGEST_HELD;
        let spectrum = rfft(&ones([length], DType::F32), None, 0, Norm::Forward);
        assert_eq!(spectrum.get(0).real().item::<f32>().unwrap(), 1.0);
        let plan = Arc::downgrade(&long_plan(transform(length)));
        (1..=MOST_LONG_PLANS).for_each(|more| drop(long_plan(transform(length + more))));
        assert_eq!(plan.strong_count(), 0);
    }
}
