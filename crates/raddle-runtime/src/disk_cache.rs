//! What other compilers have built, kept on disk by a hash of what went into it.
//!
//! An entry is followed by a seal: the hash of its key and its contents. It is renamed into place when it is
//! whole, and one whose seal does not match is built again.

use raddle_base::{Error, ErrorKind, Result};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Beyond this size, the entries that were used longest ago are removed.
pub const CACHE_BYTES: u64 = 64 << 20;

/// A folder to build in that is this old was left by a process that died.
pub const ABANDONED: Duration = Duration::from_secs(24 * 60 * 60);

/// `$RADDLE_CACHE_DIR`, or `raddle` in the user's cache folder.
pub fn root() -> Result<PathBuf> {
    let chosen = std::env::var_os("RADDLE_CACHE_DIR").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("raddle")));
    let problem = "this user has no cache folder; set RADDLE_CACHE_DIR to one";
    folder.ok_or_else(|| Error::new(ErrorKind::Backend, "compile", problem))
}

pub struct Cache {
    pub folder: PathBuf,
    pub limit: u64,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Cache {
        Cache { folder, limit: CACHE_BYTES }
    }

    pub fn path(&self, key: &blake3::Hash) -> PathBuf {
        self.folder.join(format!("{key}.built"))
    }

    /// The contents of the entry, if it is there and whole.
    pub fn find(&self, key: &blake3::Hash) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.path(key)).ok()?;
        let seal = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        // A cache that cannot be written can still be read.
        let _ = File::open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
        (blake3::keyed_hash(key.as_bytes(), &bytes) == seal[..]).then_some(bytes)
    }

    pub fn seal(key: &blake3::Hash, path: &Path) -> io::Result<()> {
        let seal = blake3::keyed_hash(key.as_bytes(), &fs::read(path)?);
        io::Write::write_all(&mut File::options().append(true).open(path)?, seal.as_bytes())
    }

    /// Moves a sealed file from a [workshop](Cache::workshop) into place.
    pub fn place(&self, key: &blake3::Hash, path: &Path) -> io::Result<()> {
        fs::rename(path, self.path(key))?;
        // Other processes trim too, and a cache that stays too large for now harms nothing.
        let _ = self.trim();
        Ok(())
    }

    pub fn insert(&self, key: &blake3::Hash, contents: &[u8]) -> io::Result<()> {
        let workshop = self.workshop(key)?;
        let path = workshop.path().join("entry");
        fs::write(&path, contents)?;
        Cache::seal(key, &path)?;
        self.place(key, &path)
    }

    /// A new folder to build in, which is removed when it is dropped. The loader takes one path to
    /// mean one library, so the name holds the key.
    pub fn workshop(&self, key: &blake3::Hash) -> io::Result<tempfile::TempDir> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)?;
        tempfile::Builder::new().prefix(&format!("{key}.")).tempdir_in(&self.folder)
    }

    /// Brings the cache within its limit, touching only what is named after a key.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let path = entry.path();
            let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
            let (Ok(_), Ok(metadata)) = (blake3::Hash::from_hex(stem), entry.metadata()) else {
                continue;
            };
            let used = metadata.modified()?;
            if metadata.is_file() {
                entries.push((used, metadata.len(), path));
            } else if used.elapsed().is_ok_and(|age| age > ABANDONED) {
                let _ = fs::remove_dir_all(path);
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.limit {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
