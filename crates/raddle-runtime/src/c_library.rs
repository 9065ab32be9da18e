//! Compiles C with the system's compiler and loads it, through the cache on disk.

use crate::Expendable;
use crate::disk_cache::{self, Cache};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::c::ENTRY_SYMBOL;
use raddle_kernel::Entry;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

const OPERATION: &str = "C back end";
const FLAGS: [&str; 6] =
    ["-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC"];

/// A loaded library that was built from the output of [`raddle_codegen::c::print`].
#[derive(Debug)]
pub struct CLibrary {
    entry: Entry,
    /// Keeps `entry` mapped.
    _library: libloading::Library,
}

impl CLibrary {
    /// Compiles `source` with `$CC`, or `cc`, unless it is in the cache: `$RADDLE_CACHE_DIR`, or
    /// `raddle` in the user's cache folder.
    pub fn build(source: &str) -> Result<CLibrary> {
        CLibrary::build_in(&disk_cache::root()?, source)
    }

    /// As [`CLibrary::build`], with the cache in `folder`.
    pub fn build_in(folder: &Path, source: &str) -> Result<CLibrary> {
        let command = std::env::var("CC").ok().filter(|command| !command.trim().is_empty());
        let compiler = Compiler { command: command.as_deref().unwrap_or("cc") };
        Cache::new(folder.join("c")).get(&compiler, source)
    }

    /// The program's entry, which must not be called once the library has been dropped.
    pub fn entry(&self) -> Entry {
        self.entry
    }

    fn load(path: &Path) -> Result<CLibrary, libloading::Error> {
        // SAFETY: the file was just built from printed C, or has the seal of one that was, and
        // printed C runs nothing when it is loaded or unloaded.
        let library = unsafe { libloading::Library::new(path) }?;
        // SAFETY: printed C defines this symbol as a function with the signature of `Entry`.
        let entry = *unsafe { library.get::<Entry>(ENTRY_SYMBOL) }?;
        Ok(CLibrary { entry, _library: library })
    }
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Backend, OPERATION, message)
}

struct Compiler<'a> {
    /// A program and perhaps its first arguments, as in `ccache gcc`.
    command: &'a str,
}

impl Compiler<'_> {
    /// Runs the compiler with [`FLAGS`] and more arguments, and gives what it prints.
    fn run(&self, finish: impl FnOnce(&mut Command) -> &mut Command) -> Result<Vec<u8>> {
        const ADVICE: &str = "install GCC or Clang, or set CC to one";
        let name = self.command;
        let mut words = name.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        let output = finish(command.args(words).args(FLAGS)).output().map_err(|error| {
            failure(format!("cannot run the C compiler `{name}`: {error}; {ADVICE}"))
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().take(20).collect::<Vec<_>>().join("\n");
        Err(failure(format!(
            "the C compiler `{name}` failed ({}); {ADVICE}\n{said}",
            output.status
        )))
    }

    /// Stands for all that decides the machine code, other than the source. The predefined macros
    /// name the compiler's version and each feature of the processor that it will use.
    fn identity(&self) -> Result<blake3::Hash> {
        static KNOWN: Expendable<BTreeMap<String, blake3::Hash>> =
            Expendable::new(BTreeMap::new(), BTreeMap::new);
        let mut known = KNOWN.lock();
        if let Some(&identity) = known.get(self.command) {
            return Ok(identity);
        }
        let macros = self.run(|command| command.args(["-dM", "-E", "-x", "c", "-"]))?;
        let invocation = format!("{} {}\n", self.command, FLAGS.join(" "));
        let identity = blake3::hash(&[invocation.as_bytes(), &macros].concat());
        known.insert(self.command.into(), identity);
        Ok(identity)
    }
}

impl Cache {
    fn get(&self, compiler: &Compiler, source: &str) -> Result<CLibrary> {
        let key = &blake3::keyed_hash(compiler.identity()?.as_bytes(), source.as_bytes());
        if let Some(library) = self.find(key).and_then(|_| CLibrary::load(&self.path(key)).ok()) {
            return Ok(library);
        }
        let unusable = |error: &dyn std::error::Error| {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            failure(format!(
                "cannot use the cache in {}: {error}{cause}; set RADDLE_CACHE_DIR to a folder \
                 where files can be written and run",
                self.folder.display()
            ))
        };
        let workshop = self.workshop(key).map_err(|error| unusable(&error))?;
        let [input, output] = ["program.c", "program.so"].map(|name| workshop.path().join(name));
        fs::write(&input, source).map_err(|error| unusable(&error))?;
        compiler.run(|command| command.arg(&input).arg("-o").arg(&output).arg("-lm"))?;
        Cache::seal(key, &output).map_err(|error| unusable(&error))?;
        // It is loaded first because, once it is in place, another process may remove it.
        let library = CLibrary::load(&output).map_err(|error| unusable(&error))?;
        self.place(key, &output).map_err(|error| unusable(&error))?;
        Ok(library)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk_cache::{ABANDONED, CACHE_BYTES};
    use std::fs::File;
    use std::path::PathBuf;
    use std::time::{Duration, SystemTime};

    const CC: Compiler = Compiler { command: "cc" };

    fn cache(limit: u64) -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("cache");
        (root, Cache { folder, limit })
    }

    fn files(cache: &Cache) -> Vec<PathBuf> {
        fs::read_dir(&cache.folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Gets and runs a library that gives `number`.
    fn check(cache: &Cache, number: i64) {
        let source = format!("void {ENTRY_SYMBOL}(long **out, void *_) {{ **out = {number}; }}");
        let library = cache.get(&CC, &source).unwrap();
        let mut given = 0i64;
        // SAFETY: the code writes one `long` through its argument and ignores the context.
        unsafe { library.entry()(&(&raw mut given as i64), std::ptr::null_mut()) };
        assert_eq!(given, number);
    }

    fn backdate(path: &Path, age: Duration) {
        File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    #[test]
    fn damaged_entries_are_built_again() {
        let (_root, cache) = cache(CACHE_BYTES);
        check(&cache, 2);
        let other = fs::read(&files(&cache)[0]).unwrap();
        fs::remove_dir_all(&cache.folder).unwrap();
        check(&cache, 1);
        let path = &files(&cache)[0];
        let whole = fs::read(path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&[], &whole[..whole.len() / 2], &flipped, &other] {
            fs::write(path, damaged).unwrap();
            check(&cache, 1);
            assert_ne!(fs::read(path).unwrap(), damaged);
        }
    }

    #[test]
    fn concurrent_writers_leave_one_entry() {
        let (_root, cache) = cache(CACHE_BYTES);
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| check(&cache, 3)))));
        assert_eq!(files(&cache).len(), 1);
    }

    #[test]
    fn trimming_removes_what_was_used_longest_ago_and_nothing_foreign() {
        let (_root, mut cache) = cache(CACHE_BYTES);
        check(&cache, 1);
        let first = files(&cache).remove(0);
        check(&cache, 2);
        let second = files(&cache).into_iter().find(|path| *path != first).unwrap();
        let (foreign, abandoned) = (cache.folder.join("notes.so"), first.with_extension("old"));
        fs::write(&foreign, "mine").unwrap();
        fs::create_dir(&abandoned).unwrap();
        for (path, age) in [(&second, 2), (&first, 3), (&foreign, 4), (&abandoned, 4)] {
            backdate(path, age * ABANDONED);
        }
        cache.limit = fs::metadata(&first).unwrap().len() * 5 / 2;
        check(&cache, 1);
        assert!(abandoned.exists(), "a hit builds nothing, so it trims nothing");
        check(&cache, 3);
        let left = [first, second, foreign, abandoned].map(|path| path.exists());
        assert_eq!(left, [true, false, true, false]);
    }

    #[test]
    fn failures_say_what_to_do() {
        let (root, cache) = cache(CACHE_BYTES);
        let blocked = Cache { folder: root.path().join("file"), limit: 0 };
        fs::write(&blocked.folder, "").unwrap();
        for (outcome, words) in [
            (cache.get(&Compiler { command: "raddle-no-such-compiler" }, ""), "set CC"),
            (cache.get(&CC, "#error planted"), "planted"),
            (cache.get(&CC, "int other;"), ENTRY_SYMBOL),
            (blocked.get(&CC, ""), "set RADDLE_CACHE_DIR"),
        ] {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Backend);
            assert!(error.to_string().contains(words), "{error}");
        }
        assert!(files(&cache).is_empty());
    }
}
