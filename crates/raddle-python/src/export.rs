//! What the arrays of an exported function are called.

use crate::convert::Object;
use crate::tree::{Nodes, rebuild};
use pyo3::prelude::*;

/// The names of the arrays in the arguments of `function`, and in its result, from their structures.
pub fn leaf_names(
    function: &Object<'_>,
    keywords: &[String],
    structures: [&Nodes; 2],
) -> PyResult<[Vec<String>; 2]> {
    let py = function.py();
    let (marker, mut trees) = (py.get_type::<PyAny>().call0()?, Vec::new());
    for mut nodes in structures.map(|nodes| nodes.iter()) {
        while nodes.len() > 0 {
            trees.push(rebuild(py, &mut nodes, &mut || Ok(marker.clone()))?);
        }
    }
    py.import("raddle._naming")?
        .call_method1("exported_names", (function, keywords, trees, marker))?
        .extract()
}
