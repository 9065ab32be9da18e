//! Nested containers, taken apart into leaves and a structure.

use crate::convert::Object;
use pyo3::exceptions::{PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;

/// Deeper nesting than this is taken for a container that holds itself.
const MOST_DEPTH: usize = 200;

/// One node of a structure. Its children follow it.
pub enum Node {
    Leaf,
    /// `None`, or a value that is no part of what is traced.
    Fixed(Py<PyAny>),
    Tuple(usize),
    List(usize),
    /// The keys, sorted.
    Dict(Py<PyTuple>),
    /// Any other container: what `raddle.tree` needs to rebuild it, and the number of children.
    Custom(Py<PyAny>, usize),
}

pub type Nodes = SmallVec<Node, 8>;

/// Takes trees apart.
pub struct Flattener<'a, 'py> {
    pub nodes: &'a mut Nodes,
    pub is_leaf: Option<&'a Object<'py>>,
    /// Takes each leaf, or declines it, which makes it fixed.
    pub leaf: &'a mut dyn FnMut(&Object<'py>) -> PyResult<bool>,
}

impl<'py> Flattener<'_, 'py> {
    pub fn add(&mut self, tree: &Object<'py>, depth: usize) -> PyResult<()> {
        static SPLIT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let is_plain = tree.is_exact_instance_of::<crate::handle::Handle>()
            || tree.is_exact_instance_of::<PyFloat>()
            || tree.is_exact_instance_of::<PyInt>();
        if is_plain || self.is_leaf.map_or(Ok(false), |test| test.call1((tree,))?.is_truthy())? {
            return self.add_leaf(tree);
        } else if depth > MOST_DEPTH {
            return Err(PyRecursionError::new_err("the tree is too deep, or contains itself"));
        }
        let (node, children) = if let Ok(tuple) = tree.cast_exact::<PyTuple>() {
            (Node::Tuple(tuple.len()), tuple.clone())
        } else if let Ok(list) = tree.cast_exact::<PyList>() {
            (Node::List(list.len()), list.to_tuple())
        } else if let Ok(dict) = tree.cast_exact::<PyDict>() {
            let keys = dict.keys();
            keys.sort()?;
            self.nodes.push(Node::Dict(keys.to_tuple().unbind()));
            return keys.iter().try_for_each(|key| self.add(&tree.get_item(key)?, depth + 1));
        } else if tree.is_none() {
            self.nodes.push(Node::Fixed(tree.clone().unbind()));
            return Ok(());
        } else {
            let parts = SPLIT.import(tree.py(), "raddle.tree", "_split")?.call1((tree,))?;
            let Some((recipe, children)) = parts.extract::<Option<(_, Bound<PyTuple>)>>()? else {
                return self.add_leaf(tree);
            };
            (Node::Custom(recipe, children.len()), children)
        };
        self.nodes.push(node);
        children.iter_borrowed().try_for_each(|child| self.add(&child, depth + 1))
    }

    #[inline]
    fn add_leaf(&mut self, leaf: &Object<'py>) -> PyResult<()> {
        let is_taken = (self.leaf)(leaf)?;
        self.nodes.push(if is_taken { Node::Leaf } else { Node::Fixed(leaf.clone().unbind()) });
        Ok(())
    }
}

/// Builds the tree that starts at the next of `nodes`, with leaves from `leaf`.
pub fn rebuild<'py>(
    py: Python<'py>,
    nodes: &mut std::slice::Iter<'_, Node>,
    leaf: &mut dyn FnMut() -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    static JOIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let node = nodes.next().expect("a container's children follow it");
    let mut children = |count| -> PyResult<SmallVec<_, 8>> {
        (0..count).map(|_| rebuild(py, nodes, leaf)).collect()
    };
    match node {
        Node::Leaf => leaf(),
        Node::Fixed(value) => Ok(value.bind(py).clone()),
        &Node::Tuple(count) => Ok(PyTuple::new(py, children(count)?)?.into_any()),
        &Node::List(count) => Ok(PyList::new(py, children(count)?)?.into_any()),
        Node::Dict(keys) => {
            let (dict, keys) = (PyDict::new(py), keys.bind(py));
            let mut entries = keys.iter().zip(children(keys.len())?);
            entries.try_for_each(|(key, child)| dict.set_item(key, child))?;
            Ok(dict.into_any())
        }
        Node::Custom(recipe, count) => {
            let children = PyTuple::new(py, children(*count)?)?;
            JOIN.import(py, "raddle.tree", "_join")?.call1((recipe, children))
        }
    }
}

/// The containers of a tree, without its leaves.
#[pyclass(frozen, module = "raddle.tree")]
pub struct Structure(Nodes);

#[pymethods]
impl Structure {
    /// The number of leaves.
    #[getter]
    fn num_leaves(&self) -> usize {
        self.0.iter().filter(|node| matches!(node, Node::Leaf)).count()
    }

    /// The tree that has this structure and these leaves.
    fn unflatten<'py>(&self, leaves: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, wanted) = (leaves.py(), self.num_leaves());
        let leaves = leaves.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        if leaves.len() != wanted {
            let problem = format!("the structure has {wanted} leaves, not {}", leaves.len());
            return Err(PyValueError::new_err(problem));
        }
        let mut leaves = leaves.into_iter();
        rebuild(py, &mut self.0.iter(), &mut || Ok(leaves.next().expect("they were counted")))
    }

    fn __eq__(&self, py: Python<'_>, other: &Structure) -> PyResult<bool> {
        for pair in self.0.iter().zip(&other.0) {
            let is_same = match pair {
                (Node::Leaf, Node::Leaf) => true,
                (Node::Tuple(a), Node::Tuple(b)) | (Node::List(a), Node::List(b)) => a == b,
                (Node::Fixed(a), Node::Fixed(b)) => a.bind(py).eq(b)?,
                (Node::Dict(a), Node::Dict(b)) => a.bind(py).eq(b)?,
                (Node::Custom(a, m), Node::Custom(b, n)) => m == n && a.bind(py).eq(b)?,
                _ => false,
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn __hash__(&self) -> usize {
        self.0.len()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let tree = rebuild(py, &mut self.0.iter(), &mut || Ok(py.Ellipsis().into_bound(py)))?;
        Ok(format!("Structure({})", tree.repr()?).replace("Ellipsis", "*"))
    }
}

/// The leaves of `tree`, and its structure.
#[pyfunction]
pub fn flatten<'py>(
    tree: &Object<'py>,
    is_leaf: Option<&Object<'py>>,
) -> PyResult<(Vec<Object<'py>>, Structure)> {
    let (mut nodes, mut leaves) = (Nodes::new(), Vec::new());
    let leaf = &mut |leaf: &Object<'py>| {
        leaves.push(leaf.clone());
        Ok(true)
    };
    Flattener { nodes: &mut nodes, is_leaf, leaf }.add(tree, 0)?;
    Ok((leaves, Structure(nodes)))
}
