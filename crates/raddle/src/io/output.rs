//! What every format's writer shares: computed arrays, and replacing a file atomically.

use super::bad_file;
use crate::engine::compute::compute;
use crate::engine::record::{Problem, site};
use crate::engine::sharded::split_of;
use crate::shards::agree;
use crate::{Array, DType, Mesh, Tree};
use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// A computed array on its way to a file.
pub struct Entry<'tree> {
    pub name: String,
    pub dtype: DType,
    pub extents: Vec<usize>,
    pub bytes: Cow<'tree, [u8]>,
}

impl Entry<'_> {
    pub fn write_elements(&self, writer: &mut impl Write) -> io::Result<()> {
        if self.dtype != DType::Bool {
            return writer.write_all(&self.bytes);
        }
        // Any non-zero byte is true here, but other programs expect 0 or 1.
        self.bytes.chunks(1 << 16).try_for_each(|chunk| {
            writer.write_all(&chunk.iter().map(|&byte| byte.min(1)).collect::<Vec<_>>())
        })
    }
}

/// Computes the arrays of `tree` in one program.
pub fn entries(tree: &impl Tree) -> Result<Vec<Entry<'_>>, Problem> {
    let (named, mut seen) = (tree.named(), HashSet::new());
    if let Some((name, _)) = named.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(Problem::value(format!("two arrays are named `{name}`")));
    }
    compute(&tree.arrays(), site("save").source)?;
    named.into_iter().map(|(name, array)| entry(name, array)).collect()
}

fn entry(name: String, array: &Array) -> Result<Entry<'_>, Problem> {
    Ok(Entry { name, dtype: array.dtype(), extents: array.extents()?, bytes: array.to_bytes()? })
}

/// As [`replace`], for a file with the arrays of `tree`. If processes have put those together, the first of them
/// writes, and all learn whether it could.
pub fn replace_once(
    tree: &impl Tree,
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match tree
        .arrays()
        .into_iter()
        .filter(|x| split_of(x).is_some())
        .find_map(|x| Mesh::of(x.device()))
    {
        Some(mesh) => {
            agree(mesh, "save", if mesh.rank() == 0 { replace(path, write) } else { Ok(()) })
        }
        None => replace(path, write),
    }
}

/// Makes what `write` writes the contents of `path`, all at once or not at all. The old file is
/// never opened, so arrays mapped from it stay valid.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let old_permissions = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old.permissions()),
        Ok(_) => return Err(bad_file("it is not a regular file")),
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        Err(cause) => return Err(cause.into()),
    };
    let target = follow_links(std::path::absolute(path)?)?;
    let folder = target.parent().unwrap_or(&target);
    // `File::create_new` obeys the umask, where a temporary file would be private.
    let temporary = tempfile::Builder::new()
        .prefix(".raddle-")
        .suffix(".partial")
        .make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = old_permissions {
        temporary.as_file().set_permissions(permissions)?;
    }
    let mut writer = BufWriter::new(temporary.as_file());
    write(&mut writer)?;
    writer.into_inner().map_err(|failure| failure.into_error())?.sync_all()?;
    temporary.persist(&target).map_err(|failure| failure.error)?;
    sync_folder(folder)
}

/// Where a chain of symbolic links ends, whether or not a file is there yet.
fn follow_links(mut path: PathBuf) -> Result<PathBuf, Problem> {
    const MOST_LINKS: usize = 64;
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(bad_file("there are too many symbolic links"))
}

/// Makes a rename survive a power cut, on systems that let a folder be synchronised.
fn sync_folder(folder: &Path) -> Result<(), Problem> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(cause) if !matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Err(bad_file(format!("it was replaced, but may not be on the disk yet: {cause}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_midway_leaves_only_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("old");
        fs::write(&path, "whole").unwrap();
        let outcome = replace(&path, |writer| {
            writer.write_all(&[0; 100_000])?;
            Err(io::Error::from(ErrorKind::StorageFull).into())
        });
        assert!(outcome.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
