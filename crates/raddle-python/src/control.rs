//! Loops, branches, batching and debugging, on flat lists of arrays.

use crate::callback::{Arrays, Role, call, transformed};
use crate::convert::{FromPython, IntoPython, Object};
use crate::errors::{defer, raise};
use crate::handle::Handle;
use crate::site::located;
use crate::threads::{attached, detached};
use pyo3::prelude::*;
use raddle::{Array, MappedAxes, Position, ScanOptions, Settings, Size, Tree, Visitor};
use std::rc::Rc;

/// The leaves of a tree, with their paths for messages.
#[derive(Clone)]
struct Leaves {
    names: Rc<[String]>,
    arrays: Arrays,
}

impl Leaves {
    /// From a list of pairs of a path and an array.
    fn new(pairs: &Object<'_>) -> PyResult<Leaves> {
        let pairs: Vec<(String, Object)> = pairs.extract()?;
        let arrays =
            pairs.iter().map(|pair| Array::from_python(&pair.1)).collect::<PyResult<_>>()?;
        Ok(Leaves { names: pairs.into_iter().map(|pair| pair.0).collect(), arrays })
    }

    fn with(&self, arrays: Arrays) -> Leaves {
        Leaves { names: self.names.clone(), arrays }
    }
}

impl Tree for Leaves {
    fn walk<'tree>(&'tree self, visitor: &mut impl Visitor<'tree>) {
        for (position, array) in self.arrays.iter().enumerate() {
            visitor.child(&self.names.get(position).map_or("", String::as_str), array);
        }
    }

    fn rebuild(&self, replace: &mut impl FnMut(&Array) -> Array) -> Leaves {
        self.with(self.arrays.rebuild(replace))
    }
}

#[pyfunction]
fn fori_loop<'py>(
    lower: &Object<'py>,
    upper: &Object<'py>,
    body: &Object<'py>,
    carry: &Object<'py>,
) -> PyResult<Object<'py>> {
    let [lower, upper] = [lower, upper].map(|end| Array::from_python(end).map(Position::Array));
    let (lower, upper, carry) = (lower?, upper?, Leaves::new(carry)?);
    let trip = |index: &Array, carry: Leaves| {
        carry.with(call(body, [(&vec![index.clone()], Role::Carry), (&carry.arrays, Role::Carry)]))
    };
    transformed(body.py(), "fori_loop", || raddle::fori_loop(lower, upper, trip, carry))?
        .arrays
        .into_python(body.py())
}

#[pyfunction]
fn while_loop<'py>(
    condition: &Object<'py>,
    body: &Object<'py>,
    carry: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, carry) = (body.py(), Leaves::new(carry)?);
    let holds = |carry: &Leaves| call(condition, [(&carry.arrays, Role::Argument)]).remove(0);
    let trip = |carry: Leaves| carry.with(call(body, [(&carry.arrays, Role::Carry)]));
    transformed(py, "while_loop", || raddle::while_loop(holds, trip, carry))?.arrays.into_python(py)
}

/// `step` gives the next carry and then the outputs, in one list.
#[pyfunction]
fn scan<'py>(
    step: &Object<'py>,
    carry: &Object<'py>,
    rows: &Object<'py>,
    length: &Object<'py>,
    reverse: bool,
) -> PyResult<Object<'py>> {
    let (carry, rows) = (Leaves::new(carry)?, Leaves::new(rows)?);
    let options = ScanOptions { length: FromPython::from_python(length)?, reverse };
    let trip = |carry: Leaves, row: Leaves| {
        let mut next = call(step, [(&carry.arrays, Role::Carry), (&row.arrays, Role::Argument)]);
        let outputs = next.split_off(carry.arrays.len().min(next.len()));
        (carry.with(next), outputs)
    };
    let (carry, outputs) =
        transformed(step.py(), "scan", || raddle::scan_with(trip, carry, &rows, options))?;
    (carry.arrays, outputs).into_python(step.py())
}

/// With `is_condition`, the arms are for false and for true.
#[pyfunction]
fn branch<'py>(
    selector: &Object<'py>,
    arms: Vec<Object<'py>>,
    operands: &Object<'py>,
    is_condition: bool,
) -> PyResult<Object<'py>> {
    let (py, selector, operands) =
        (selector.py(), Array::from_python(selector)?, Arrays::from_python(operands)?);
    let arm = |position: usize| {
        arms.get(position).map(|arm| call(arm, [(&operands, Role::Argument)])).unwrap_or_default()
    };
    let results = match is_condition {
        true => transformed(py, "cond", || raddle::cond(&selector, || arm(1), || arm(0))),
        false => transformed(py, "switch", || raddle::switch(&selector, arms.len(), arm)),
    };
    results?.into_python(py)
}

/// A list that is filled in while the function is traced.
struct Later<'a, 'py>(&'a Object<'py>);

impl MappedAxes for Later<'_, '_> {
    fn for_arrays(&self, _: usize) -> Vec<Option<isize>> {
        self.0.extract().map_err(defer).unwrap_or_default()
    }
}

#[pyfunction]
fn vmap<'py>(
    function: &Object<'py>,
    inputs: &Object<'py>,
    in_axes: Vec<Option<isize>>,
    out_axes: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, inputs) = (function.py(), Leaves::new(inputs)?);
    let element = |inputs: &Leaves| call(function, [(&inputs.arrays, Role::Argument)]);
    transformed(py, "vmap", || raddle::vmap_axes(element, in_axes, Later(out_axes))(&inputs))?
        .into_python(py)
}

fn combine<'a>(operator: &'a Object<'_>) -> impl Fn(&Leaves, &Leaves) -> Leaves + 'a {
    |first, second| {
        first.with(call(
            operator,
            [(&first.arrays, Role::Argument), (&second.arrays, Role::Argument)],
        ))
    }
}

#[pyfunction]
fn reduce<'py>(
    operator: &Object<'py>,
    start: &Object<'py>,
    operands: &Object<'py>,
    axis: isize,
) -> PyResult<Object<'py>> {
    let (py, start, operands) = (operator.py(), Leaves::new(start)?, Leaves::new(operands)?);
    transformed(py, "reduce", || raddle::reduce(combine(operator), &start, &operands, axis))?
        .arrays
        .into_python(py)
}

#[pyfunction]
fn associative_scan<'py>(
    operator: &Object<'py>,
    operands: &Object<'py>,
    axis: isize,
    reverse: bool,
) -> PyResult<Object<'py>> {
    let (py, operands) = (operator.py(), Leaves::new(operands)?);
    transformed(py, "associative_scan", || {
        raddle::associative_scan(combine(operator), &operands, axis, reverse)
    })?
    .arrays
    .into_python(py)
}

#[pyfunction]
fn within<'py>(
    value: &Object<'py>,
    lower: &Object<'py>,
    upper: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, value, range) = (
        value.py(),
        Array::from_python(value)?,
        Size::from_python(lower)?..=Size::from_python(upper)?,
    );
    located(py, "within", true, || value.to_size_in(range)).map_err(raise)?.into_python(py)
}

#[pyfunction]
fn check(condition: &Object<'_>, message: &str) -> PyResult<()> {
    let (py, condition) = (condition.py(), Array::from_python(condition)?);
    located(py, "check", true, || raddle::debug::check(&condition, message)).map_err(raise)
}

/// Has `printer` called with the values of `arrays`. Printers with one `name` do the same.
#[pyfunction]
fn show(name: &str, arrays: &Object<'_>, printer: Py<PyAny>) -> PyResult<()> {
    let (py, arrays) = (arrays.py(), Arrays::from_python(arrays)?);
    let printer = move |arrays: &[Array]| {
        let handles: Vec<_> = arrays.iter().cloned().map(Handle::new).collect();
        attached(|py| printer.call1(py, (handles,)).map_err(defer).is_ok())
    };
    if !raddle::binding::is_tracing() {
        detached(py, || raddle::evaluate(&arrays)).map_err(raise)?;
    }
    located(py, "print", true, || {
        raddle::debug::show(name, &arrays.iter().collect::<Vec<_>>(), printer)
    })
    .map_err(raise)
}

/// Turns the checks for NaN on or off in this thread, and gives whether they were on.
#[pyfunction]
fn check_nans(enabled: bool) -> PyResult<bool> {
    let settings = Settings::current().map_err(raise)?;
    settings.with_nan_checks(enabled).make_current();
    Ok(settings.checks_nans())
}

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    raddle::binding::set_interruption(|| attached(|py| py.check_signals().map_err(defer).is_err()));
    let functions = [
        wrap_pyfunction!(associative_scan, module),
        wrap_pyfunction!(branch, module),
        wrap_pyfunction!(check, module),
        wrap_pyfunction!(check_nans, module),
        wrap_pyfunction!(fori_loop, module),
        wrap_pyfunction!(reduce, module),
        wrap_pyfunction!(scan, module),
        wrap_pyfunction!(show, module),
        wrap_pyfunction!(vmap, module),
        wrap_pyfunction!(while_loop, module),
        wrap_pyfunction!(within, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}
