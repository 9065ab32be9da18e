//! The frame around every operation: whose line it is, and what becomes of its failure.

use super::pending::{self, Recipe};
use super::{place, sizes, trace};
use crate::array::State;
use crate::{Array, Tree};
use raddle_base::{CheckMessage, Error, ErrorKind, Result, Scalar, Source};
use raddle_graph::{Axes, Op, Type, infer};
use raddle_runtime::Device;
use smallvec::SmallVec;
use std::cell::Cell;
use std::sync::Arc;

/// The operation that the user called, and from where.
#[derive(Clone, Copy)]
pub struct Site {
    pub operation: &'static str,
    pub source: Source,
}

thread_local! {
    static SITE: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Runs `body` with `site` as the current one, or with none, as the user's own code runs.
pub fn at_site<R>(site: Option<Site>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Site>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SITE.set(self.0);
        }
    }
    let _restore = Restore(SITE.replace(site));
    body()
}

/// Whether an operation is being built.
#[inline]
pub fn is_inside() -> bool {
    SITE.get().is_some()
}

/// The outermost operation being built, or else `operation` at the caller's line.
#[inline]
#[track_caller]
pub fn site(operation: &'static str) -> Site {
    SITE.get().unwrap_or(Site { operation, source: Source::caller() })
}

/// Why an operation cannot be built.
pub enum Problem {
    /// Its own complaint, still without a name and a line.
    Fresh(ErrorKind, String),
    /// An error that an operand carried.
    Carried(Error),
}

impl Problem {
    pub fn shape(message: impl Into<String>) -> Problem {
        Problem::Fresh(ErrorKind::Shape, message.into())
    }

    pub fn dtype(message: impl Into<String>) -> Problem {
        Problem::Fresh(ErrorKind::Type, message.into())
    }

    pub fn index(message: impl Into<String>) -> Problem {
        Problem::Fresh(ErrorKind::Index, message.into())
    }

    pub fn value(message: impl Into<String>) -> Problem {
        Problem::Fresh(ErrorKind::Value, message.into())
    }

    /// An error from a lower crate, which knows neither the operation nor the user's line.
    pub fn of(error: Error) -> Problem {
        Problem::Fresh(error.kind(), error.message().to_owned())
    }

    pub fn error(self, site: Site) -> Error {
        match self {
            Problem::Fresh(kind, message) => {
                Error::new(kind, site.operation, message).at(site.source)
            }
            Problem::Carried(error) => error,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        Problem::Carried(error)
    }
}

/// Builds the operation `name` by running `body`, unless one of `operands` carries an error.
/// Operations that `body` calls take this one's name and line.
#[track_caller]
pub fn try_build<'a, R>(
    name: &'static str,
    operands: impl IntoIterator<Item = &'a Array>,
    body: impl FnOnce() -> Result<R, Problem>,
) -> Result<R> {
    frame(site(name), operands, |_| body())
}

/// `body` takes the operands' place.
#[inline]
fn frame<'a, R>(
    site: Site,
    operands: impl IntoIterator<Item = &'a Array>,
    body: impl FnOnce(Option<Device>) -> Result<R, Problem>,
) -> Result<R> {
    let mut place = None;
    for operand in operands {
        operand.error().map_or(Ok(()), Err)?;
        if let State::Traced(scope, _, made) = operand.0.state {
            trace::check_scope(scope)
                .map_err(|_| trace::escaped(&operand.0.kind, Some(made)).error(site))?;
        }
        place = place::join(place, operand.place()).map_err(|problem| problem.error(site))?;
    }
    at_site(Some(site), || body(place)).map_err(|problem| problem.error(site))
}

/// As [`try_build`], with the error carried by the array.
#[track_caller]
pub fn build<'a>(
    name: &'static str,
    operands: impl IntoIterator<Item = &'a Array>,
    body: impl FnOnce() -> Result<Array, Problem>,
) -> Array {
    let built = frame(site(name), operands, |place| Ok(body()?.settled(place)));
    let array = built.unwrap_or_else(Array::failed);
    if array.is_adrift() && !is_inside() { array.released() } else { array }
}

/// Applies a primitive to operands that already fit it. The result is weak if there are operands
/// and all are weak; [`with_weakness`] says otherwise.
pub fn primitive(op: Op, operands: &[&Array]) -> Array {
    build("primitive", operands.iter().copied(), || {
        let weak = !operands.is_empty() && operands.iter().all(|operand| operand.is_weak());
        if super::complex::is_involved(&op, operands) {
            return Ok(with_weakness(super::complex::expand(op, operands)?, weak));
        }
        let mut foreign = Ok(());
        op.for_each_size(|size| {
            foreign = std::mem::replace(&mut foreign, Ok(())).and(sizes::check(size))
        });
        foreign?;
        let source = site("primitive").source;
        let kinds: SmallVec<_, 4> = operands.iter().map(|operand| &operand.0.kind).collect();
        let kind = infer(&op, &kinds, &sizes::Current).map_err(Problem::of)?;
        sizes::check_limits(&kind.shape)?;
        let literals: Option<SmallVec<_, 3>> = operands.iter().map(|x| x.as_literal()).collect();
        Ok(match (op, literals) {
            (Op::Scalar(op), Some(literals)) => Array::literal(op.evaluate(&literals), weak),
            (op, _) if trace::is_active() => trace::add(op, operands, weak, source)?,
            (op, _) => pending::defer(Recipe::Primitive(op), operands, kind, weak, source),
        })
    })
}

/// The same array, weak or not.
pub fn with_weakness(array: Array, weak: bool) -> Array {
    if array.is_weak() == weak {
        return array;
    }
    let kind = array.0.kind.clone();
    reinterpret(array, kind, weak)
}

/// The same memory, or the same value of the graph, as an array of another type.
pub fn reinterpret(array: Array, kind: Type, weak: bool) -> Array {
    let state = match &array.0.state {
        State::Failed(_) => return array,
        State::Literal(value) => State::Literal(*value),
        State::Stored(buffer) => State::Stored(buffer.clone()),
        &State::Traced(scope, value, made) => State::Traced(scope, value, made),
        State::Pending(_) => {
            let (same, source) = (Recipe::Primitive(Op::Mark), site("weaken").source);
            return pending::defer(same, &[&array], kind, weak, source);
        }
    };
    Array::new(kind, weak, state).settled(array.place())
}

/// Combines the scalars so far with the next ones; see [`Op::Fold`].
pub type Operator = fn(&[Array], &[Array]) -> Vec<Array>;

/// A reduction of several arrays together, of which one result is wanted.
#[derive(Clone, Hash)]
pub struct Fold {
    pub axes: Axes,
    pub neutral: Vec<Scalar>,
    pub operator: Operator,
    pub wanted: usize,
}

/// Applies a [`Fold`] to operands of one shape.
pub fn fold(fold: Fold, operands: &[&Array]) -> Array {
    build("fold", operands.iter().copied(), || {
        operands.iter().try_for_each(|x| super::complex::require_real(x.dtype()))?;
        let (source, like) = (site("fold").source, operands[fold.wanted]);
        let shape = fold.axes.others(like.ndim()).map(|axis| like.shape()[axis].clone()).collect();
        let kind = Type { dtype: like.dtype(), shape };
        if !trace::is_active() {
            return Ok(pending::defer(Recipe::Fold(fold), operands, kind, false, source));
        }
        let scalars: Vec<_> = fold.neutral.iter().map(|x| Type::new(x.dtype(), &[])).collect();
        let (operator, ()) = trace::region(trace::Nesting::Operator, source, || {
            let [so_far, next] = [(); 2].map(|()| {
                scalars.iter().map(|x| trace::parameter(x, false, source)).collect::<Vec<_>>()
            });
            (Ok((fold.operator)(&so_far, &next)), ())
        });
        let op = Op::Fold { axes: fold.axes, neutral: fold.neutral, operator: Box::new(operator?) };
        Ok(primitive(Op::Result { position: fold.wanted, kind }, &[&primitive(op, operands)]))
    })
}

/// The message of a check that the current operation makes at run time. In `template`, `{0}` and
/// `{1}` stand for the check's two values; `unsigned` says that the first is really a `u64`.
pub fn check_message(kind: ErrorKind, template: String, unsigned: bool) -> Arc<CheckMessage> {
    let Site { operation, source } = site("check");
    Arc::new(CheckMessage { kind, operation, template, unsigned, line: source })
}

/// The first error that an array of `tree` carries.
pub fn first_error(tree: &impl Tree) -> Result<()> {
    tree.arrays().into_iter().find_map(Array::error).map_or(Ok(()), Err)
}
