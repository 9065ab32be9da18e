//! Tracing: while a transform runs the user's function, operations add nodes to this thread's graph.

use super::complex;
use super::record::{Problem, at_site};
use crate::Array;
use crate::array::State;
use raddle_base::{DType, Error, ErrorKind, Result, Size, Source};
use raddle_graph::{Graph, Op, Region, Rewriter, Type, Value};
use raddle_runtime::Device;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

/// The most primitives of one function. Compiling takes a kilobyte or two for each.
const MOST_OPERATIONS: usize = 1 << 22;
/// The most loops and branches inside one another. Passes recurse on these, though never along a chain.
const DEEPEST_NESTING: usize = 128;

/// What becomes of the host scalars that a traced function uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Literals {
    /// They are compiled in, as under `jit`.
    Constants,
    /// They are hidden arguments, so that the same program serves other values.
    Parameters,
}

/// A graph under construction.
#[derive(Clone)]
pub struct Trace {
    pub graph: Graph,
    /// That of the arguments and the captured arrays.
    pub place: Option<Device>,
    literals: Literals,
    /// Arrays from outside, with the parameters that stand for them.
    captured: Vec<(Array, Value)>,
    /// Those parameters by the address of their array, which `captured` keeps alive.
    by_address: FxHashMap<usize, Value>,
    /// The host scalars that are compiled in even where the others are hidden arguments.
    constants: fn(DType) -> bool,
    /// See [`is_void`].
    is_void: bool,
}

thread_local! {
    /// Only the last is active. Reading a captured array starts a trace within a trace.
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
    /// Those whose graphs a [`transform`] is working on.
    static DETACHED: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

/// A finished trace.
pub struct Traced {
    /// Takes the declared parameters and then `captured`. After the outputs it gives each atom that
    /// their shapes mention.
    pub graph: Graph,
    pub captured: Vec<Array>,
    pub outputs: usize,
    pub place: Option<Device>,
}

impl Trace {
    pub fn new(literals: Literals) -> Trace {
        static NEXT_SCOPE: AtomicU64 = AtomicU64::new(1);
        let graph = Graph::with_scope(NEXT_SCOPE.fetch_add(1, Ordering::Relaxed));
        Trace {
            graph,
            place: None,
            literals,
            captured: Vec::new(),
            by_address: FxHashMap::default(),
            constants: |_| false,
            is_void: false,
        }
    }

    /// Runs `body` with this as the active trace. A panic leaves the thread as it was before.
    pub fn run<R>(self, body: impl FnOnce() -> R) -> (R, Trace) {
        struct Unwind(usize);
        impl Drop for Unwind {
            fn drop(&mut self) {
                drop(TRACES.with_borrow_mut(|traces| traces.split_off(self.0)));
            }
        }
        let _unwind = Unwind(TRACES.with_borrow(Vec::len));
        TRACES.with_borrow_mut(|traces| traces.push(self));
        let result = at_site(None, body);
        (result, TRACES.with_borrow_mut(Vec::pop).expect("the trace pushed above"))
    }

    /// The array that stands for `value`.
    pub fn array(&self, value: Value, weak: bool) -> Array {
        Array::new(
            self.graph[value].kind.clone(),
            weak,
            State::Traced(self.graph.scope(), value, self.graph[value].source),
        )
    }

    /// Declares the next parameter.
    pub fn parameter(&mut self, kind: Type, weak: bool, source: Source) -> Array {
        let value = self.graph.parameter(complex::stored_kind(&kind), source);
        Array::new(kind, weak, State::Traced(self.graph.scope(), value, self.graph[value].source))
    }

    /// The value that stands for `array`, which is captured if it comes from outside.
    pub fn value(&mut self, array: &Array, source: Source) -> Result<Value, Problem> {
        match array.0.state {
            State::Failed(ref error) => Err(error.clone().into()),
            State::Traced(scope, value, _) if scope == self.graph.scope() => {
                self.check_region(value).map(|()| value)
            }
            State::Traced(.., made) => Err(escaped(&array.0.kind, Some(made))),
            State::Literal(value)
                if self.literals == Literals::Constants || (self.constants)(value.dtype()) =>
            {
                Ok(complex::constant(&mut self.graph, value, source))
            }
            State::Literal(_) | State::Stored(_) | State::Pending(_) => {
                self.place = super::place::join(self.place, array.place())?;
                Ok(*self.by_address.entry(array.address()).or_insert_with(|| {
                    let value = self.graph.placeholder(complex::stored_kind(&array.0.kind), source);
                    self.captured.push((array.clone(), value));
                    value
                }))
            }
        }
    }

    /// Fails if `value` was made in a loop or a branch that has ended.
    pub fn check_region(&self, value: Value) -> Result<(), Problem> {
        if self.graph.is_in_scope(value) {
            return Ok(());
        }
        let node = &self.graph[value];
        let message = format!(
            "the {:?} made at {} was used outside the loop, branch or transformed function that made it; \
             return it from there instead or, for a derivative rule, pass it as an argument",
            node.kind, node.source
        );
        Err(Problem::Fresh(ErrorKind::Trace, message))
    }

    fn check_limits(&self) -> Result<(), Problem> {
        let message = if self.graph.nodes().len() > MOST_OPERATIONS {
            format!(
                "the function has more operations than the limit, {MOST_OPERATIONS}; \
                 a loop is traced once if it is written with `fori_loop` or `scan`"
            )
        } else if self.graph.depth() > DEEPEST_NESTING {
            format!(
                "loops and branches are nested deeper than the limit, {DEEPEST_NESTING}; \
                 `switch` takes many arms side by side"
            )
        } else {
            return Ok(());
        };
        Err(Problem::Fresh(ErrorKind::Limit, message))
    }

    /// Ends the trace with `outputs` as its results.
    pub fn finish(mut self, outputs: &[&Array], source: Source) -> Result<Traced, Problem> {
        let mut results = Vec::with_capacity(outputs.len());
        for output in outputs {
            results.push(self.value(output, source)?);
        }
        let atoms = outputs.iter().flat_map(|x| x.shape()).flat_map(|extent| extent.atoms());
        results.extend(atoms.map(|atom| Value(atom.id)));
        self.check_limits()?;
        self.graph.body.results = results;
        let live = self.graph.live();
        let needed = self.captured.into_iter().filter(|(_, value)| live[value.index()]);
        let (captured, parameters): (Vec<_>, Vec<_>) = needed.unzip();
        self.graph.body.parameters.extend(parameters);
        Ok(Traced {
            graph: Rewriter::compact(&self.graph),
            captured,
            outputs: outputs.len(),
            place: self.place,
        })
    }
}

/// Whether operations on this thread are being traced.
#[inline]
pub fn is_active() -> bool {
    TRACES.with_borrow(|traces| !traces.is_empty())
}

/// Works on the active trace, which there must be. `body` may not build operations.
pub fn with_active<R>(body: impl FnOnce(&mut Trace) -> R) -> R {
    TRACES.with_borrow_mut(|traces| body(traces.last_mut().expect("a trace is active")))
}

/// Works on the active trace's graph, with the trace set aside so that `body` may go [`within`] it.
pub fn transform<R>(body: impl FnOnce(&mut Graph) -> R) -> R {
    let mut trace = TRACES.with_borrow_mut(Vec::pop).expect("a trace is active");
    let mut graph = std::mem::take(&mut trace.graph);
    DETACHED.with_borrow_mut(|detached| detached.push(trace));
    // The traced function may catch a panic and go on, so it gets its trace back in any case.
    let depth = graph.depth();
    let result = catch_unwind(AssertUnwindSafe(|| body(&mut graph)));
    while result.is_err() && graph.depth() > depth {
        graph.close_region(Vec::new());
    }
    let trace = DETACHED.with_borrow_mut(Vec::pop).expect("the trace pushed above");
    TRACES.with_borrow_mut(|traces| traces.push(Trace { graph, ..trace }));
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// The problem with using a value of this type once its trace has ended.
#[cold]
pub fn escaped(kind: &Type, made: Option<Source>) -> Problem {
    let made = made.map(|line| format!(" made at {line}")).unwrap_or_default();
    let message = format!(
        "a traced {kind:?}{made} was used outside the function or the thread that traced it; \
         return it from that function instead"
    );
    Problem::Fresh(ErrorKind::Trace, message)
}

/// Fails unless `scope` is the active trace's. The problem is that of a size.
pub fn check_scope(scope: u64) -> Result<(), Problem> {
    let active = TRACES.with_borrow(|traces| traces.last().map(|trace| trace.graph.scope()));
    if active == Some(scope) { Ok(()) } else { Err(escaped(&Type::new(DType::I64, &[]), None)) }
}

/// The error for reading a value of the trace with this scope.
pub fn unreadable(scope: u64, kind: &Type, made: Source) -> Error {
    let message = match check_scope(scope).map_err(|_| escaped(kind, Some(made))) {
        Err(Problem::Fresh(_, message)) => message,
        _ => "an array has no elements while `jit` or a derivative traces it; choose with \
              `select` or `cond`, repeat with `while_loop`, or return the array and read it outside"
            .into(),
    };
    Error::new(ErrorKind::Trace, "read", message)
}

/// Adds a node to the active trace.
pub fn add(op: Op, operands: &[&Array], weak: bool, source: Source) -> Result<Array, Problem> {
    with_active(|trace| {
        trace.check_limits()?;
        let values: Result<SmallVec<_, 4>, _> =
            operands.iter().map(|x| trace.value(x, source)).collect();
        let value = trace.graph.try_add(op, &values?, source).map_err(Problem::of)?;
        Ok(trace.array(value, weak))
    })
}

/// What a region is for, which decides the host scalars that are compiled into it.
pub enum Nesting<'a> {
    /// A reduction's operator, which takes them all.
    Operator,
    /// A loop's body or an arm, which takes the integers, so that slices keep their known lengths.
    Body,
    /// More nodes for such a region that has ended.
    Sequel(&'a Region),
}

/// Traces `body` as a nested region. It gives the region's results, and anything else.
pub fn region<R>(
    nesting: Nesting,
    source: Source,
    body: impl FnOnce() -> (Result<Vec<Array>, Problem>, R),
) -> (Result<Region, Problem>, R) {
    /// What to restore, and whether the region is still open.
    struct Open((fn(DType) -> bool, bool), bool);
    impl Drop for Open {
        fn drop(&mut self) {
            with_active(|trace| {
                (trace.constants, trace.is_void) = self.0;
                self.1.then(|| trace.graph.close_region(Vec::new()));
            });
        }
    }
    let mut open = with_active(|trace| {
        match nesting {
            Nesting::Sequel(region) => trace.graph.reopen_region(region),
            _ => trace.graph.open_region(),
        }
        let constants =
            if let Nesting::Operator = nesting { |_| true } else { |x: DType| !x.is_inexact() };
        let outer = (std::mem::replace(&mut trace.constants, constants), trace.is_void);
        Open(outer, true)
    });
    let (results, rest) = body();
    let region = with_active(|trace| {
        trace.check_limits()?;
        let values: Result<Vec<_>, _> = results?.iter().map(|x| trace.value(x, source)).collect();
        let mut region = trace.graph.close_region(values?);
        trace.graph.lift_sizes(&mut region);
        open.1 = false;
        Ok(region)
    });
    (region, rest)
}

/// Declares the next parameter of the region being traced.
pub fn parameter(kind: &Type, weak: bool, source: Source) -> Array {
    with_active(|trace| trace.parameter(kind.clone(), weak, source))
}

/// Declares the index of a loop of `trips`, whose body is the region being traced.
pub fn loop_index(trips: &Size, source: Source) -> Size {
    with_active(|trace| {
        trace.is_void |= trips.greatest(&trace.graph) <= 0;
        let parameter = trace.graph.parameter(Type::new(DType::I64, &[]), source);
        trace.graph.loop_index(parameter, trips)
    })
}

/// Whether a loop that has no trips is being traced. The bounds of its index cross, so they can disprove
/// what is true of every trip. Its body is dropped, except what a map lifts out with its checks.
pub fn is_void() -> bool {
    TRACES.with_borrow(|traces| traces.last().is_some_and(|trace| trace.is_void))
}

/// The values that stand for `arrays` in the active trace.
pub fn values<'a>(
    arrays: impl IntoIterator<Item = &'a Array>,
    source: Source,
) -> Result<Vec<Value>, Problem> {
    with_active(|trace| arrays.into_iter().map(|array| trace.value(array, source)).collect())
}

/// The array for `value`, which holds elements like those of `like`.
pub fn array_like(value: Value, like: &Array) -> Array {
    complex::like(with_active(|trace| trace.array(value, like.is_weak())), like.dtype())
}

/// Runs `body`, a derivative rule written in array operations, in the trace that [`transform`] set aside
/// and took `graph` from.
pub fn within(
    graph: &mut Graph,
    body: impl FnOnce() -> Result<Vec<Option<Array>>, Problem>,
    source: Source,
) -> Result<Vec<Option<Value>>, Problem> {
    let mut trace = DETACHED.with_borrow_mut(Vec::pop).expect("a transform is running");
    std::mem::swap(&mut trace.graph, graph);
    let (arrays, mut trace) = trace.run(|| catch_unwind(AssertUnwindSafe(body)));
    let value = |array: Option<Array>| array.map(|x| trace.value(&x, source)).transpose();
    let values = arrays.map(|arrays| arrays?.into_iter().map(value).collect());
    std::mem::swap(&mut trace.graph, graph);
    DETACHED.with_borrow_mut(|detached| detached.push(trace));
    values.unwrap_or_else(|panic| resume_unwind(panic))
}
