//! `jit`. A call that needs no compiling runs no Python code, unless its trees have custom nodes.

use crate::convert::{FromPython, IntoPython, Object, plain_array};
use crate::errors::{Raised, checked, raise};
use crate::export::leaf_names;
use crate::handle::{Edition, Handle, capturing, in_new_scope};
use crate::site::located;
use crate::threads::detached;
use crate::tree::{Flattener, Node, Nodes, rebuild};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use raddle::binding::{is_computed, is_tracing};
use raddle::flat::{Call, Specialisation, Specialisations};
use raddle::{Array, Dimension, Tree, Visitor};
use smallvec::SmallVec;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A call with fewer operations and elements than this keeps the interpreter's lock: it takes a few
/// microseconds, and winning the lock back from a busy thread takes milliseconds.
const BRIEF: u64 = 50_000;
/// How many fixed objects a function remembers the numbers of.
const MOST_NUMBERED: usize = 4096;

/// What a traced function returned.
struct Returned {
    arrays: SmallVec<Array, 2>,
    nodes: Arc<Nodes>,
    /// About how many elements it has.
    elements: u64,
}

impl Tree for Returned {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        self.arrays.iter().for_each(|array| visitor.array(array));
    }

    #[inline]
    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Returned {
        let mut arrays = SmallVec::new();
        self.arrays.iter().for_each(|array| arrays.push(replace(array)));
        Returned { arrays, nodes: self.nodes.clone(), elements: self.elements }
    }
}

impl IntoPython for Returned {
    #[inline]
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        let mut arrays = self.arrays.into_iter();
        rebuild(py, &mut self.nodes.iter(), &mut || {
            arrays.next().expect("one for each leaf").into_python(py)
        })
    }
}

#[inline]
fn elements(arrays: &[Array]) -> u64 {
    let count = |array: &Array| {
        let extents = array.shape().iter().map(|extent| extent.known().map_or(BRIEF, |x| x as u64));
        extents.fold(1, u64::saturating_mul)
    };
    arrays.iter().map(count).fold(0, u64::saturating_add)
}

/// `leaf` as an array, unless it is something else, such as a string or a function.
#[inline]
fn as_array(leaf: &Object<'_>) -> PyResult<Option<Array>> {
    match plain_array(leaf) {
        None if leaf.get_type().hasattr(intern!(leaf.py(), "__array__"))? => {
            Array::from_python(leaf).map(Some)
        }
        array => Ok(array),
    }
}

/// The arguments of a call, as one tree for each.
#[derive(Default)]
struct Arguments<'py> {
    nodes: Nodes,
    positional: usize,
    keywords: Vec<Bound<'py, PyString>>,
    arrays: SmallVec<Array, 8>,
    /// The positions of the donated arrays, in order, and the objects that held them.
    donated: Vec<(usize, Object<'py>)>,
    /// The positions of the arrays that have dynamic axes, in order, and of their [`Declaration`]s.
    dynamic: SmallVec<(usize, usize), 4>,
}

/// Some of a function's parameters, by position and by name.
#[derive(FromPyObject)]
struct Parameters(Vec<isize>, Vec<String>);

/// How an argument was passed.
#[derive(Clone, Copy)]
enum Passed<'a, 'py> {
    At { position: isize, count: isize },
    As(&'a Bound<'py, PyString>),
}

impl Parameters {
    #[inline]
    fn has(&self, passed: Passed) -> bool {
        match passed {
            Passed::At { position, count } => {
                self.0.iter().any(|&x| x == position || x == position - count)
            }
            Passed::As(name) => self.1.iter().any(|x| *name == x.as_str()),
        }
    }
}

/// The dynamic axes of every array of one parameter.
#[derive(FromPyObject)]
struct Declaration(Parameters, #[pyo3(from_py_with = dynamic_axes)] Vec<(isize, Dimension)>);

/// From a list of an axis with its dimension's name, least extent and greatest extent.
fn dynamic_axes(list: &Object<'_>) -> PyResult<Vec<(isize, Dimension)>> {
    let axes = list.extract::<Vec<(isize, String, usize, usize)>>()?.into_iter();
    Ok(axes.map(|(axis, name, least, most)| (axis, Dimension::new(&name, least..=most))).collect())
}

/// Refuses a leaf that was not declared static, and could change without its hash changing.
fn require_unchanging(leaf: &Object<'_>) -> PyResult<()> {
    static REQUIRE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if leaf.is_none() || leaf.is_exact_instance_of::<PyString>() {
        return Ok(());
    }
    REQUIRE.import(leaf.py(), "raddle._static", "require_unchanging")?.call1((leaf,)).map(drop)
}

/// A function under `jit`.
#[pyclass(frozen, dict, weakref, generic, module = "raddle")]
pub struct Jit {
    function: Py<PyAny>,
    fixed: Parameters,
    donated: Parameters,
    dynamic: Vec<Declaration>,
    cache: Specialisations<Returned>,
    edition: Arc<Edition>,
    /// A number for each fixed object, by its type and value, to stand for it in the cache's keys.
    numbers: Py<PyDict>,
}

impl Jit {
    #[inline]
    fn flatten<'py>(
        &self,
        flat: &mut Arguments<'py>,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let Arguments { nodes, arrays, donated, dynamic, keywords, .. } = flat;
        let mut add = |argument: &Object<'py>, passed: Passed| {
            if self.fixed.has(passed) {
                nodes.push(Node::Fixed(argument.clone().unbind()));
                return Ok(());
            }
            let is_donated = self.donated.has(passed);
            let declaration = self.dynamic.iter().position(|x| x.0.has(passed));
            let leaf = &mut |leaf: &Object<'py>| {
                let Some(array) = as_array(leaf)? else { return Ok(false) };
                if is_donated {
                    donated.push((arrays.len(), leaf.clone()));
                }
                if let Some(declaration) = declaration {
                    dynamic.push((arrays.len(), declaration));
                }
                arrays.push(array);
                Ok(true)
            };
            let first = nodes.len();
            Flattener { nodes, is_leaf: None, leaf }.add(argument, 0)?;
            nodes[first..].iter().try_for_each(|node| match node {
                Node::Fixed(value) => require_unchanging(value.bind(argument.py())),
                _ => Ok(()),
            })
        };
        let count = positional.len();
        for (position, argument) in positional.iter_borrowed().enumerate() {
            add(&argument, Passed::At { position: position as isize, count: count as isize })?;
        }
        for (name, argument) in named.into_iter().flatten() {
            let name = name.cast_into::<PyString>()?;
            add(&argument, Passed::As(&name))?;
            keywords.push(name);
        }
        flat.positional = count;
        Ok(())
    }

    /// Adds a fixed value to the key. Values that are equal but differ in type, or in the sign of
    /// a zero, can give different results, and so have different keys.
    fn add_fixed(&self, call: &mut Call, value: &Object<'_>) -> PyResult<()> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        if let Ok(text) = value.cast_exact::<PyString>() {
            call.fixed(&(0usize, text.to_str()?));
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            call.fixed(&(1usize, number.value().to_bits()));
        } else if let Some(number) =
            value.cast_exact::<PyInt>().ok().and_then(|x| x.extract::<u64>().ok())
        {
            call.fixed(&(2usize, number));
        } else if let Ok(items) = value.cast_exact::<PyTuple>() {
            call.fixed(&(3usize, items.len()));
            items.iter_borrowed().try_for_each(|item| self.add_fixed(call, &item))?;
        } else {
            static IDENTIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let entry =
                IDENTIFY.import(value.py(), "raddle._static", "identity")?.call1((value,))?;
            let numbers = self.numbers.bind(value.py());
            let found = numbers.get_item(&entry).map_err(|cause| {
                PyTypeError::new_err(format!(
                    "jit: an argument must be a tree of arrays or be hashable, and a static one \
                     must be hashable ({cause})"
                ))
            })?;
            let number = found.map_or_else(
                || {
                    if numbers.len() >= MOST_NUMBERED {
                        numbers.clear();
                    }
                    let number = NEXT_NUMBER.fetch_add(1, Relaxed);
                    numbers.set_item(&entry, number).map(|()| number)
                },
                |number| number.extract::<u64>(),
            )?;
            call.fixed(&(4usize, number));
        }
        Ok(())
    }

    #[inline]
    fn describe<'a>(
        &'a self,
        py: Python<'_>,
        call: &mut Call<'a>,
        flat: &'a Arguments,
    ) -> PyResult<()> {
        call.fixed(&(self.edition.load(Relaxed), flat.nodes.len(), flat.keywords.len()));
        flat.keywords.iter().try_for_each(|name| self.add_fixed(call, name))?;
        let (mut arrays, mut donated) =
            (flat.arrays.iter().enumerate(), flat.donated.iter().peekable());
        let mut dynamic = flat.dynamic.iter().peekable();
        for node in &flat.nodes {
            // An array starts with 0 or 1, for whether it is donated.
            let (tag, fixed): (usize, _) = match node {
                Node::Leaf => {
                    let (position, array) = arrays.next().expect("one for each leaf");
                    let declared = dynamic.next_if(|next| next.0 == position);
                    call.declare(declared.map_or(&[], |x| &self.dynamic[x.1].1));
                    call.add(array, donated.next_if(|next| next.0 == position).is_some());
                    continue;
                }
                Node::Fixed(value) => (2, Some(value)),
                Node::Dict(keys) => (3, Some(keys.as_any())),
                Node::Tuple(count) => (4 | count << 3, None),
                Node::List(count) => (5 | count << 3, None),
                Node::Custom(recipe, count) => (6 | count << 3, Some(recipe)),
            };
            call.fixed(&tag);
            fixed.map_or(Ok(()), |value| self.add_fixed(call, value.bind(py)))?;
        }
        Ok(())
    }

    /// Calls the Python function, with `arrays` in place of those of `flat`.
    #[cold]
    fn invoke(&self, py: Python<'_>, flat: &Arguments, arrays: Vec<Array>) -> PyResult<Returned> {
        let (mut arrays, mut nodes) = (arrays.into_iter(), flat.nodes.iter());
        let mut leaf =
            || Handle::argument(arrays.next().expect("one for each leaf")).into_python(py);
        let mut next = || rebuild(py, &mut nodes, &mut leaf);
        let positional = (0..flat.positional).map(|_| next()).collect::<PyResult<Vec<_>>>()?;
        let named = PyDict::new(py);
        flat.keywords.iter().try_for_each(|name| named.set_item(name, next()?))?;
        in_new_scope(|| {
            let result =
                self.function.bind(py).call(PyTuple::new(py, positional)?, Some(&named))?;
            let (mut arrays, mut nodes) = (SmallVec::new(), Nodes::new());
            let leaf = &mut |leaf: &Object<'_>| {
                let array = as_array(leaf)?.map(checked).transpose()?;
                Ok(array.map(|array| arrays.push(array)).is_some())
            };
            Flattener { nodes: &mut nodes, is_leaf: None, leaf }.add(&result, 0)?;
            Ok(Returned { elements: elements(&arrays), arrays, nodes: Arc::new(nodes) })
        })
    }

    #[inline]
    fn specialise(
        &self,
        py: Python<'_>,
        call: &Call,
        flat: &Arguments,
    ) -> PyResult<Arc<Specialisation<Returned>>> {
        let trace =
            |traced| capturing(&self.edition, || self.invoke(py, flat, traced)).map_err(Raised);
        self.cache.get_or_compile(call, trace).map_err(|raised| raised.0)
    }

    /// Calls `code`, or else whichever fits the arguments.
    fn call<'py>(
        &self,
        code: Option<&Specialisation<Returned>>,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, mut flat) = (positional.py(), Arguments::default());
        self.flatten(&mut flat, positional, named)?;
        if is_tracing() {
            return self.invoke(py, &flat, flat.arrays.to_vec())?.into_python(py);
        }
        if !flat.arrays.iter().all(is_computed) {
            detached(py, || raddle::binding::start_computing(&flat.arrays)).map_err(raise)?;
        }
        let mut call = located(py, "jit", false, Call::new).map_err(raise)?;
        self.describe(py, &mut call, &flat)?;
        let found;
        let code = match code {
            Some(code) => code,
            None => {
                found = self.specialise(py, &call, &flat)?;
                &found
            }
        };
        let prepared = code.prepare(call).map_err(raise)?;
        let cells = elements(&flat.arrays).saturating_add(code.template().elements);
        flat.arrays.clear();
        let handles = flat.donated.iter().filter_map(|(_, leaf)| leaf.cast_exact::<Handle>().ok());
        handles.for_each(|handle| handle.get().donate());
        // A worker that calls Python would wait for ever for a lock that this thread kept.
        let &raddle::Report { flops, has_long_loop, calls_routines, .. } = code.report();
        match cells.saturating_add(flops) < BRIEF
            && !has_long_loop
            && !calls_routines
            && code.is_on_cpu()
        {
            true => prepared.run().into_python(py),
            false => detached(py, || prepared.run()).into_python(py),
        }
    }
}

#[pymethods]
impl Jit {
    #[new]
    fn new(
        function: Object<'_>,
        fixed: Parameters,
        donated: Parameters,
        dynamic: Vec<Declaration>,
    ) -> Jit {
        let numbers = PyDict::new(function.py()).unbind();
        Jit {
            function: function.unbind(),
            fixed,
            donated,
            dynamic,
            cache: Specialisations::default(),
            edition: Arc::default(),
            numbers,
        }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        self.call(None, args, kwargs)
    }

    /// Compiles the function for arguments like these, without running it.
    #[pyo3(signature = (*args, **kwargs))]
    fn compile<'py>(
        this: &Bound<'py, Jit>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Compiled> {
        let (py, jit, mut flat) = (this.py(), this.get(), Arguments::default());
        jit.flatten(&mut flat, args, kwargs)?;
        let mut call = located(py, "jit", true, Call::new).map_err(raise)?;
        jit.describe(py, &mut call, &flat)?;
        let (code, edition) = (jit.specialise(py, &call, &flat)?, jit.edition.load(Relaxed));
        drop(call);
        let keywords = flat.keywords.iter().map(ToString::to_string).collect();
        Ok(Compiled { code, edition, jit: this.clone().unbind(), nodes: flat.nodes, keywords })
    }

    /// As a class attribute it is a method, as a plain function would be.
    fn __get__<'py>(
        this: Bound<'py, Jit>,
        instance: Option<Object<'py>>,
        _class: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        match instance {
            Some(instance) => {
                this.py().import("types")?.getattr("MethodType")?.call1((this, instance))
            }
            None => Ok(this.into_any()),
        }
    }

    /// It pickles by name, as a plain function does.
    fn __reduce__<'py>(this: &Bound<'py, Jit>) -> PyResult<Object<'py>> {
        this.getattr("__qualname__")
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.numbers)
    }
}

/// A function compiled for one kind of arguments.
#[pyclass(frozen, generic, module = "raddle")]
pub struct Compiled {
    jit: Py<Jit>,
    code: Arc<Specialisation<Returned>>,
    edition: u64,
    /// The structure of each argument, the last of which were passed by these keywords.
    nodes: Nodes,
    keywords: Vec<String>,
}

impl Compiled {
    fn current(&self) -> PyResult<&Specialisation<Returned>> {
        match self.jit.get().edition.load(Relaxed) == self.edition {
            true => Ok(&self.code),
            false => Err(PyTypeError::new_err(
                "an array that the function captured has been assigned to since it was compiled; \
                 compile it again, or pass that array as an argument",
            )),
        }
    }
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        self.jit.get().call(Some(self.current()?), args, kwargs)
    }

    /// Writes the function out as `name.c` and `name.h`, and any large arrays that it captured as `name.bin`.
    /// Gives their paths. The header says how to call it.
    fn export(&self, py: Python<'_>, folder: PathBuf, name: &str) -> PyResult<Vec<PathBuf>> {
        let (code, function) = (self.current()?, self.jit.get().function.bind(py));
        let [arguments, results] =
            leaf_names(function, &self.keywords, [&self.nodes, &code.template().nodes])?;
        located(py, "export", false, || {
            detached(py, || code.export(&folder, name, [&arguments, &results]))
        })
        .map_err(raise)
    }

    /// What was compiled, and what one call costs.
    #[getter]
    fn report(&self) -> Report {
        let report = self.code.report();
        let &raddle::Report { kernels, passes, flops, scratch_bytes, copied_bytes, .. } = report;
        Report {
            kernels,
            passes,
            flops,
            scratch_bytes,
            copied_bytes,
            transfers: report
                .transfers
                .iter()
                .map(|x| (x.collective.to_string(), x.bytes, x.runs, x.line.to_string()))
                .collect(),
            timings: report.timings.iter().map(|x| (x.0, x.1.as_secs_f64())).collect(),
            text: report.to_string(),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.jit)
    }
}

/// What was compiled. Printed, it lists the source lines in each kernel and the reason for each copy.
#[pyclass(frozen, module = "raddle")]
pub struct Report {
    /// The number of kernels in the code.
    #[pyo3(get)]
    kernels: usize,
    /// The number of chains that those run in.
    #[pyo3(get)]
    passes: usize,
    /// The floating-point operations of one call.
    #[pyo3(get)]
    flops: u64,
    /// The temporary memory of one call.
    #[pyo3(get)]
    scratch_bytes: usize,
    /// The bytes that kernels which only copy move in one call.
    #[pyo3(get)]
    copied_bytes: u64,
    /// On a mesh, each collective: its name, its bytes, how often it runs and the line that causes it.
    #[pyo3(get)]
    transfers: Vec<(String, u64, u64, String)>,
    /// Each stage of compilation, with the seconds that it took.
    #[pyo3(get)]
    timings: Vec<(&'static str, f64)>,
    text: String,
}

#[pymethods]
impl Report {
    fn __repr__(&self) -> &str {
        &self.text
    }
}
