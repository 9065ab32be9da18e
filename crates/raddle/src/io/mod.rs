//! Arrays in files: NumPy's `.npy` and `.npz`, safetensors, and raw bytes.
//!
//! - `load_*` copies the elements into memory.
//! - `map_*` reads them where they lie, so it is immediate and the system can page them out.
//! - `save_*` takes any [`Tree`](crate::Tree) and replaces the file atomically: a failure, a full
//!   disk or a crash leaves the old file whole. It keeps the old file's permissions and writes
//!   through a symbolic link. A process that is killed meanwhile leaves a `.raddle-*.partial` file
//!   in the folder, which can be deleted.
//!
//! A damaged file is an [`ErrorKind::File`] error that names the path and the cause. No memory is
//! allocated on the word of a header alone.
//!
//! ```
//! use raddle::{Array, Tree, io};
//!
//! #[derive(Tree)]
//! struct Model {
//!     weight: Array,
//!     biases: Vec<Array>,
//! }
//!
//! let weight = Array::from_slice(&[1.0f32, 2.0], [2]);
//! let model = Model { weight, biases: vec![Array::scalar(0.5f32)] };
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! io::save_safetensors(&path, &model)?;
//!
//! let archive = io::load_safetensors(&path)?;
//! assert_eq!(archive.get("biases.0")?.item::<f32>()?, 0.5);
//! let restored: Model = archive.restore(&model)?;
//! assert_eq!(restored.weight.to_vec::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), raddle::Error>(())
//! ```
//!
//! # Why mapping is unsafe
//!
//! An array never changes, but a mapped file can. If any process truncates the file while an array
//! of it is alive, reading the array kills this process with `SIGBUS`. If one writes to it in
//! place, the elements change under code that has already checked them. Replacing or deleting the
//! file is harmless, and the `save_*` functions only ever replace.

mod archive;
mod input;
mod npy;
mod npz;
mod output;
mod safetensors;

pub use self::safetensors::{
    load_safetensors, map_safetensors, save_safetensors, save_safetensors_with,
};
pub use archive::{Archive, Metadata};
pub use input::map_raw;
pub use npy::{load_npy, map_npy, save_npy};
pub use npz::{load_npz, save_npz, save_npz_compressed};
pub(crate) use output::replace;

use crate::engine::record::{Problem, try_build};
use crate::{ErrorKind, Result};
use std::fmt::Display;
use std::path::Path;

/// Runs `body` as `operation` at the caller's line, and names `path` in its complaint.
#[track_caller]
pub(crate) fn on_file<R>(
    operation: &'static str,
    path: &Path,
    body: impl FnOnce() -> Result<R, Problem>,
) -> Result<R> {
    try_build(operation, [], || body().map_err(within(path.display())))
}

/// Says which file, or which part of one, a problem is in.
fn within(place: impl Display) -> impl FnOnce(Problem) -> Problem {
    move |problem| match problem {
        Problem::Fresh(kind, cause) => Problem::Fresh(kind, format!("`{place}`: {cause}")),
        carried => carried,
    }
}

fn bad_file(cause: impl Display) -> Problem {
    Problem::Fresh(ErrorKind::File, cause.to_string())
}

impl From<std::io::Error> for Problem {
    fn from(cause: std::io::Error) -> Problem {
        bad_file(cause)
    }
}
