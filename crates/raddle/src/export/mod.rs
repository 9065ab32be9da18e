//! A compiled function as C source that needs only a C compiler.
//!
//! The graph is compiled again for a CPU and printed by the C back end. Around that go `runtime.h`, which stands in
//! for raddle's runtime, and a typed function that checks its arguments and places its results.

mod constants;
mod header;
mod hooks;
mod interface;
mod source;
mod text;

use crate::engine::record::{Problem, try_build};
use crate::io::{on_file, replace};
use crate::{Array, Dimension, Result, Settings};
use constants::Constants;
use interface::Interface;
use raddle_compiler::{Driver, Machine};
use raddle_graph::{Graph, Type};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where the code will run is not known. The choice decides no rounding.
const MACHINE: Machine = Machine { threads: 8, ..Machine::TYPICAL };

/// What a function was compiled from.
pub struct Origin {
    /// It takes the arguments, the extents of the dimensions, and the captured arrays.
    pub graph: Arc<Graph>,
    /// In their shapes, the id of an atom is the position of the parameter that gives it.
    pub arguments: Vec<Type>,
    pub dimensions: Vec<Dimension>,
    pub donated: Vec<bool>,
    pub settings: Settings,
}

/// Writes the files, and gives their paths. `names` are those of the arguments and of the results.
#[track_caller]
pub fn export(
    origin: &Origin,
    (captured, results): (&[Array], &[&Array]),
    (folder, name): (&Path, &str),
    names: [&[String]; 2],
) -> Result<Vec<PathBuf>> {
    try_build("export", [], || {
        let Origin { graph, arguments, dimensions, donated, settings } = origin;
        if names.map(<[String]>::len) != [arguments.len(), results.len()] {
            return Err(Problem::value("there must be a name for each argument and each result"));
        }
        let checked = settings.checks_nans().then(|| raddle_compiler::check_for_nans(graph));
        let mut driver = Driver::new(settings.backend().target(), MACHINE, None);
        driver.plans = settings.plans_memory();
        let extents = arguments.len()..arguments.len() + dimensions.len();
        let (program, reservations) = raddle_compiler::compile_for_export(
            checked.as_ref().unwrap_or(graph),
            donated,
            extents,
            &mut driver,
        )
        .map_err(Problem::of)?;
        let constants = Constants::new(captured)?;
        let interface = Interface::new(name, origin, &program, results, names);
        let path = |suffix: &str| folder.join(format!("{}.{suffix}", interface.name));
        let texts = [
            (path("c"), source::print(&interface, &reservations, &constants)),
            (
                path("h"),
                header::print(
                    &interface,
                    &constants,
                    !reservations.iter().any(source::is_unbounded),
                ),
            ),
        ];
        on_file("export", folder, || Ok(std::fs::create_dir_all(folder)?))?;
        // The source knows its constants' fingerprint, so a failure between two files cannot go unnoticed.
        let file = constants.has_file().then(|| path("bin"));
        if let Some(path) = &file {
            on_file("export", path, || replace(path, |writer| Ok(constants.write(writer)?)))?;
        }
        for (path, text) in &texts {
            on_file("export", path, || {
                replace(path, |writer| Ok(writer.write_all(text.as_bytes())?))
            })?;
        }
        Ok(texts.into_iter().map(|(path, _)| path).chain(file).collect())
    })
}
