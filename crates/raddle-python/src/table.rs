//! Tables of functions, with one line for each. Their arguments are all positional.

use crate::convert::{FromPython, IntoPython, Object};
use crate::handle::{Handle, Link};
use crate::site::located;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};
use raddle::Array;

/// One function of the module.
pub struct Entry {
    pub name: &'static str,
    /// Whether it can fail when its program runs, and so must know its line.
    pub fails_late: bool,
    pub body: for<'py> fn(&mut Arguments<'_, 'py>) -> PyResult<Object<'py>>,
}

impl Entry {
    pub fn add_to(&'static self, module: &Bound<'_, PyModule>) -> PyResult<()> {
        let name = self.name.trim_start_matches("r#");
        // What follows two underscores tells the entries of one operation apart, and errors leave it out.
        let operation = name.split_once("__").map_or(name, |parts| parts.0);
        let call = move |tuple: &Bound<'_, PyTuple>, _: Option<&Bound<'_, PyDict>>| {
            let body = || (self.body)(&mut Arguments { tuple, taken: 0 }).map(Bound::unbind);
            located(tuple.py(), operation, self.fails_late, body)
        };
        module.add(name, PyCFunction::new_closure(module.py(), None, None, call)?)
    }
}

/// The arguments of a call, to be taken in order.
pub struct Arguments<'a, 'py> {
    tuple: &'a Bound<'py, PyTuple>,
    taken: usize,
}

impl<'py> Arguments<'_, 'py> {
    pub fn py(&self) -> Python<'py> {
        self.tuple.py()
    }

    #[inline(never)]
    pub fn take<T: FromPython>(&mut self) -> PyResult<T> {
        self.taken += 1;
        T::from_python(&*self.tuple.get_borrowed_item(self.taken - 1)?)
    }

    /// The view that `link` makes of the first argument.
    pub fn view(&self, link: Link) -> PyResult<Object<'py>> {
        let base = self.tuple.get_item(0)?;
        match base.cast_exact::<Handle>() {
            Ok(base) => Handle::view(base, link)?.into_python(self.py()),
            Err(_) => link.apply(&Array::from_python(&base)?).into_python(self.py()),
        }
    }
}

/// A table from lines of the form `name(argument: Type, ..) => result;`.
macro_rules! functions {
    (fails_late: $late:literal, |$py:pat_param| $($name:ident($($argument:ident: $kind:ty),*) => $body:expr;)*) => {
        &[$($crate::table::Entry {
            name: stringify!($name),
            fails_late: $late,
            body: |arguments| {
                $(let $argument: $kind = arguments.take()?;)*
                let $py = arguments.py();
                $crate::convert::IntoPython::into_python($body, arguments.py())
            },
        }),*]
    };
    ($($lines:tt)*) => { functions!(fails_late: false, |_| $($lines)*) };
}

/// As [`functions`], for those whose result is a view of their first argument in NumPy.
macro_rules! views {
    (|$x:ident| $($name:ident($($argument:ident: $kind:ty),*) => $body:expr;)*) => {
        &[$($crate::table::Entry {
            name: stringify!($name),
            fails_late: false,
            body: |arguments| {
                arguments.take::<()>()?;
                $(let $argument: $kind = arguments.take()?;)*
                arguments.view($crate::handle::Link::Arranged(Box::new(move |$x| $body)))
            },
        }),*]
    };
}

/// An argument that is skipped.
impl FromPython for () {
    fn from_python(_: &Object<'_>) -> PyResult<()> {
        Ok(())
    }
}

pub(crate) use {functions, views};
