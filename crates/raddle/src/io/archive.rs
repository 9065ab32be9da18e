//! The named arrays of a file, and putting them back into a tree.

use super::{bad_file, on_file};
use crate::engine::record::{Problem, with_weakness};
use crate::tree::with_arrays;
use crate::{Array, Result, Tree};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The strings that a safetensors file holds beside its arrays.
pub type Metadata = BTreeMap<String, String>;

/// What an `.npz` or safetensors file holds.
#[derive(Clone, Debug)]
pub struct Archive {
    /// The arrays by name.
    pub arrays: BTreeMap<String, Array>,
    /// The file's strings. An `.npz` file has none.
    pub metadata: Metadata,
    path: PathBuf,
}

impl Archive {
    pub(super) fn empty(path: &Path) -> Archive {
        Archive { arrays: BTreeMap::new(), metadata: Metadata::new(), path: path.to_owned() }
    }

    /// The array called `name`.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<Array> {
        on_file("get", &self.path, || self.find(name).cloned())
    }

    /// The structure of `template` around the arrays that have its [names](Tree::named). Each must
    /// have the shape and type of the template's, which is never computed. Arrays that the template
    /// does not name are left out.
    #[track_caller]
    pub fn restore<T: Tree>(&self, template: &T) -> Result<T> {
        on_file("restore", &self.path, || {
            let mut arrays = Vec::new();
            for (name, like) in template.named() {
                like.error().map_or(Ok(()), Err)?;
                let array = self.find(&name)?;
                if array.0.kind != like.0.kind {
                    let (found, wanted) = (&array.0.kind, &like.0.kind);
                    return Err(bad_file(format!("`{name}` is {found:?}, not {wanted:?}")));
                }
                // Files do not record weakness, and it decides the types of later results.
                arrays.push(with_weakness(array.clone(), like.is_weak()).beside(like));
            }
            Ok(with_arrays(template, arrays))
        })
    }

    pub(super) fn find(&self, name: &str) -> Result<&Array, Problem> {
        const MOST_LISTED: usize = 5;
        self.arrays.get(name).ok_or_else(|| {
            let names: Vec<_> = self.arrays.keys().take(MOST_LISTED).collect();
            let more = match self.arrays.len() - names.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            bad_file(format!("no array is named `{name}`; the file has {names:?}{more}"))
        })
    }
}
