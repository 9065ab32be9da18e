//! A user's function as a routine of the graph.

use crate::engine::complex::{as_pairs, like, stored_kind};
use crate::engine::external::{self, Derivatives, Differentiable};
use crate::engine::record::{Problem, at_site};
use crate::ops::Checked;
use crate::ops::promote::convert;
use crate::{Array, DType};
use raddle_base::{Cause, Outcome, Routine};
use raddle_graph::Type;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Fills the bytes of the results from those of the operands.
pub type Body = Arc<dyn Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<(), Cause> + Send + Sync>;

/// From the operands and the result, the partial derivative by each operand.
pub type Partials = Arc<dyn Fn(&[Array], &Array) -> Vec<Array> + Send + Sync>;

/// The user's name for a function, and a number that no other has, which keeps their cached code apart.
#[derive(Clone)]
pub struct Identity {
    pub name: Arc<str>,
    number: u64,
}

impl Identity {
    pub fn new(name: &str) -> Identity {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Identity { name: name.into(), number: NEXT.fetch_add(1, Relaxed) }
    }
}

/// `body`, which now also keeps `owner` alive.
pub fn holding(body: Body, owner: impl Send + Sync + 'static) -> Body {
    Arc::new(move |operands, results| {
        let _held = &owner;
        body(operands, results)
    })
}

/// A cause that is only a message.
pub fn complaint(message: String) -> Cause {
    Box::<dyn std::error::Error + Send + Sync>::from(message).into()
}

/// `x` as `dtype`, unless that would make it a lower kind of number, as an integer is than a float, or change an integer.
pub fn converted(x: &Array, dtype: DType, what: impl Fn() -> String) -> Checked {
    let own = x.clone().checked()?.dtype();
    if dtype.promote_weak(own) != dtype {
        return Err(Problem::dtype(format!("{} is {own}, where {dtype} is wanted", what())));
    }
    let result = convert(x, dtype)?;
    if own.is_integer() && dtype.is_integer() && dtype.promote(own) != dtype {
        let fits = convert(&result, own)?.equal(x) & result.less(0).equal(x.less(0));
        crate::debug::check(&fits, &format!("{} does not fit in {dtype}", what()))
            .map_err(Problem::of)?;
    }
    Ok(result)
}

/// `operands` as the types of the `parameters` of the function `name`.
pub fn arguments(name: &str, operands: &[&Array], parameters: &[DType]) -> Checked<Vec<Array>> {
    let (wanted, given) = (parameters.len(), operands.len());
    if wanted != given {
        return Err(Problem::value(format!("`{name}` takes {wanted} operands, not {given}")));
    }
    let argument =
        |at| converted(operands[at], parameters[at], || format!("operand {at} of `{name}`"));
    (0..given).map(argument).collect()
}

pub struct Foreign {
    pub identity: Identity,
    pub body: Body,
    pub partials: Option<Partials>,
    pub cycles: f64,
    /// The graph has complex arrays as real ones, so it does not tell these.
    pub operands: Vec<DType>,
    pub results: Vec<DType>,
}

impl Foreign {
    /// Calls it on each item of a batch. The results have these `shapes`, the batch's axes included.
    pub fn call(
        self,
        operands: &[Array],
        batch_rank: usize,
        shapes: &[&[crate::Size]],
    ) -> Checked<Vec<Array>> {
        let mut reals = operands.iter().map(as_pairs).collect::<Checked<Vec<_>>>()?;
        if reals.is_empty() {
            // The graph takes the batch from the first operand.
            reals.push(Array::scalar(0i64));
        }
        let dtypes = self.results.clone();
        let kinds =
            dtypes.iter().zip(shapes).map(|(&dtype, shape)| stored_kind(&Type::new(dtype, shape)));
        let failure = format!("`{}` failed", self.identity.name.replace('{', "{{"));
        let reals: Vec<_> = reals.iter().collect();
        let results = external::call(self, &reals, batch_rank, kinds.collect(), &failure)?;
        Ok(results.into_iter().zip(dtypes).map(|(result, dtype)| like(result, dtype)).collect())
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Foreign { identity: Identity { name, number }, operands, results, .. } = self;
        write!(formatter, "callback {number} {name:?} {operands:?} {results:?}")
    }
}

impl Routine for Foreign {
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome {
        // Operations that the function builds are the user's own, and no part of the one that is calling it.
        at_site(None, || (self.body)(&operands[..self.operands.len()], results)).map_err(Some)
    }

    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn contract(&self) -> (String, String) {
        let name = &self.identity.name;
        let remark = if self.operands.is_empty() { " The operand means nothing." } else { "" };
        (name.to_string(), format!("Does what the callback `{name}` does.{remark}"))
    }
}

impl Differentiable for Foreign {
    fn tangents(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Derivatives {
        let name = &self.identity.name;
        if !self.results.iter().any(|dtype| dtype.is_inexact()) {
            return Ok(Vec::new());
        }
        let Some(partials) = &self.partials else {
            return Err(Problem::dtype(format!(
                "`{name}` has no derivative; give it one, as with `custom_jvp` or `custom_vjp`, or pass its \
                 operands through `stop_gradient`"
            )));
        };
        let restore = |(x, &dtype): (&Array, &DType)| like(x.clone(), dtype);
        let operands: Vec<_> = operands.iter().zip(&self.operands).map(restore).collect();
        let result = restore((&results[0], &self.results[0]));
        let partials = at_site(None, || partials(&operands, &result));
        partials.iter().try_for_each(|x| x.clone().checked().map(drop))?;
        if partials.len() != operands.len() {
            let (given, wanted) = (partials.len(), operands.len());
            return Err(Problem::value(format!(
                "the derivative of `{name}` gives {given} arrays for {wanted} operands"
            )));
        }
        let term = |((tangent, dtype), partial): ((&Option<Array>, _), _)| {
            Some(restore((tangent.as_ref()?, dtype)) * partial)
        };
        let terms = tangents.iter().zip(&self.operands).zip(partials).filter_map(term);
        let Some(sum) = terms.reduce(|sum, term| sum + term) else { return Ok(Vec::new()) };
        let sum = converted(&sum, result.dtype(), || format!("the derivative of `{name}`"))?;
        Ok(vec![Some(as_pairs(&sum.broadcast_to(result.shape()).checked()?)?)])
    }
}
