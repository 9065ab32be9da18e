//! Calls of Rust routines from compiled code, with derivative rules written in array operations.

use super::record::{Problem, Site, at_site, check_message, site};
use super::routine::run_once;
use super::sizes;
use super::trace::{self, Literals, Trace};
use crate::Array;
use raddle_base::{ErrorKind, Result, Routine};
use raddle_graph::{External, Graph, Op, Rules, Type, Value};
use std::sync::Arc;

/// A derivative for each of some arrays, where `None` is zero.
pub type Derivatives = Result<Vec<Option<Array>>, Problem>;

/// A routine with derivatives. The rules see whole batches, and may not use arrays from elsewhere.
pub trait Differentiable: Routine + 'static {
    /// The tangents of the results. They must be built from `tangents` by linear operations alone:
    /// sums, products with and quotients by other arrays, views, and calls of routines that can be
    /// transposed.
    fn tangents(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Derivatives;

    /// For a routine that is linear in the operands for which `is_linear` holds: their cotangents.
    /// Those operands have a type, but no value to use.
    fn transpose(
        &self,
        _operands: &[Array],
        _is_linear: &[bool],
        _cotangents: &[Array],
    ) -> Derivatives {
        Err(Problem::dtype("has no reverse-mode derivative"))
    }

    /// See [`Op::prints`].
    const PRINTS: bool = false;
}

/// Calls `routine` on each item of a batch, and fails with the message `failure` if it does.
///
/// The operands are real. They and the `results` start with the same `batch_rank` axes, and the rest
/// of their extents are known. Outside a transform the call is made at once, so that reading one
/// result does not repeat it for the next.
pub fn call<R: Differentiable>(
    routine: R,
    operands: &[&Array],
    batch_rank: usize,
    results: Vec<Type>,
    failure: &str,
) -> Result<Vec<Array>, Problem> {
    let site = site("call");
    for shape in
        operands.iter().map(|operand| operand.shape()).chain(results.iter().map(|x| &x.shape[..]))
    {
        sizes::check_limits(shape)?;
        if shape.iter().skip(batch_rank).any(|extent| extent.known().is_none()) {
            return Err(Problem::shape(format!(
                "only the batch of {shape:?} may have run-time extents"
            )));
        }
    }
    let (name, routine) = (format!("{routine:?}"), Arc::new(routine));
    let rules = Arc::new(ArrayRules { routine: routine.clone(), operation: site.operation });
    let failure = (*check_message(ErrorKind::Value, failure.into(), false)).clone();
    let op = Op::External(Box::new(External {
        routine,
        rules,
        name,
        batch_rank,
        results,
        failure,
        prints: R::PRINTS,
    }));
    let traced = || -> Result<Vec<Array>, Problem> {
        let call = trace::add(op, operands, false, site.source)?;
        trace::with_active(|trace| {
            let call = trace.value(&call, site.source)?;
            Ok(trace.graph.results_of(call).into_iter().map(|x| trace.array(x, false)).collect())
        })
    };
    if trace::is_active() {
        return traced();
    }
    let (results, trace) = Trace::new(Literals::Parameters).run(traced);
    Ok(run_once(trace, &results?.iter().collect::<Vec<_>>(), site)?)
}

struct ArrayRules<R> {
    routine: Arc<R>,
    operation: &'static str,
}

impl<R> ArrayRules<R> {
    /// Traces `rule` into `graph`. It gets the operands of `call`, and arrays for `given`.
    fn trace(
        &self,
        graph: &mut Graph,
        call: Value,
        given: &[Option<Value>],
        rule: impl FnOnce(&[Array], &[Array], Vec<Option<Array>>) -> Derivatives,
    ) -> Result<Vec<Option<Value>>> {
        let site = Site { operation: self.operation, source: graph[call].source };
        let results = graph.results_of(call);
        let operands = graph[call].operands.clone();
        let array = |&value: &Value| trace::with_active(|trace| trace.array(value, false));
        let arrays = |values: &[Value]| values.iter().map(array).collect::<Vec<_>>();
        let given = || given.iter().map(|value| value.as_ref().map(array)).collect();
        let traced =
            || at_site(Some(site), || rule(&arrays(&operands), &arrays(&results), given()));
        trace::within(graph, traced, site.source).map_err(|problem| problem.error(site))
    }
}

impl<R: Differentiable> Rules for ArrayRules<R> {
    fn tangents(
        &self,
        graph: &mut Graph,
        call: Value,
        tangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>> {
        self.trace(graph, call, tangents, |operands, results, tangents| {
            self.routine.tangents(operands, results, &tangents)
        })
    }

    fn transpose(
        &self,
        graph: &mut Graph,
        call: Value,
        is_linear: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>> {
        self.trace(graph, call, cotangents, |operands, results, cotangents| {
            let real = |(cotangent, result): (Option<Array>, &Array)| {
                cotangent.unwrap_or_else(|| result.zeros_like())
            };
            let cotangents: Vec<_> = cotangents.into_iter().zip(results).map(real).collect();
            self.routine.transpose(operands, is_linear, &cotangents)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::record::build;
    use crate::{Backend, DType, Settings, arange, grad, jit};

    /// The running sums of a row, forward or backward, times a factor. It refuses a zero factor.
    #[derive(Debug)]
    struct ScaledSums {
        backward: bool,
    }

    impl Routine for ScaledSums {
        fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> raddle_base::Outcome {
            let number = |bytes: &[u8]| f64::from_le_bytes(bytes.try_into().unwrap());
            let mut cells: Vec<_> = operands[0].chunks(8).zip(results[0].chunks_mut(8)).collect();
            if self.backward {
                cells.reverse();
            }
            let mut sum = 0.0;
            for (cell, result) in cells {
                sum += number(cell);
                result.copy_from_slice(&(sum * number(operands[1])).to_le_bytes());
            }
            if number(operands[1]) != 0.0 { Ok(()) } else { Err(None) }
        }

        fn cycles(&self) -> f64 {
            1000.0
        }

        fn contract(&self) -> (String, String) {
            ("sums".into(), "Gives the running sums, times the factor.".into())
        }
    }

    impl Differentiable for ScaledSums {
        fn tangents(
            &self,
            operands: &[Array],
            results: &[Array],
            tangents: &[Option<Array>],
        ) -> Derivatives {
            let rows = tangents[0].as_ref().map(|x| sums(x, &operands[1], self.backward));
            let factors =
                tangents[1].as_ref().map(|x| &results[0] * (x / &operands[1]).expand_dims(1));
            Ok(vec![rows.into_iter().chain(factors).reduce(|x, y| x + y)])
        }

        fn transpose(&self, operands: &[Array], _: &[bool], cotangents: &[Array]) -> Derivatives {
            Ok(vec![Some(sums(&cotangents[0], &operands[1], !self.backward)), None])
        }
    }

    fn sums(rows: &Array, factors: &Array, backward: bool) -> Array {
        build("sums", [rows, factors], || {
            let results = vec![rows.0.kind.clone()];
            Ok(call(ScaledSums { backward }, &[rows, factors], 1, results, "a factor is 0")?
                .remove(0))
        })
    }

    #[test]
    fn a_routine_runs_in_bands_fails_and_has_second_derivatives() {
        let rows = arange(900).reshape([300, 3]).astype(DType::F64) % 7;
        let factors = arange(300).astype(DType::F64) % 2 + 1;
        let curvature = |sums: fn(&Array, &Array) -> Array| {
            let slope = |x: &(Array, Array)| {
                grad(|x: &(Array, Array)| sums(&(&x.0 + 1), &x.1).square().sum(..))(x)
            };
            let both = jit(|x: &(Array, Array)| {
                grad(|x: &(Array, Array)| slope(x).0.sum(..) + slope(x).1.sum(..))(x)
            });
            let (by_rows, by_factors) = both.call(&(rows.clone(), factors.clone())).unwrap();
            (by_rows.to_vec::<f64>().unwrap(), by_factors.to_vec::<f64>().unwrap())
        };
        let wanted = curvature(|rows, factors| rows.cumsum(1) * factors.expand_dims(1));
        for backend in [Backend::best(), Backend::C, Backend::Interpreter, Backend::Reference] {
            Settings::current().unwrap().with_backend(backend).scope(|| {
                assert_eq!(curvature(|rows, factors| sums(rows, factors, false)), wanted);
                let refused = sums(&rows, &(&factors - 1), false).error().unwrap();
                assert_eq!(refused.message(), "a factor is 0");
            });
        }
    }
}
