//! Builds exported functions into programs, strictly and under the sanitizers, and runs them.

use raddle::{Array, DType};
use std::path::Path;
use std::process::Command;

const PRELUDE: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define REQUIRE(x) do { if (!(x)) { fprintf(stderr, "line %d: %s\n", __LINE__, #x); exit(1); } } while (0)
#define SAME(x, y) REQUIRE(memcmp(x, y, sizeof y) == 0)
/* Just so many bytes, at an odd address. */
static inline void give_scratch(raddle_context *context, size_t bytes) {
  if (context->scratch) free((char *)context->scratch - 1);
  context->scratch = bytes ? (char *)malloc(bytes + 1) + 1 : NULL;
  context->scratch_bytes = bytes;
}
"#;

pub struct Workshop(tempfile::TempDir);

/// A C array with the elements of `array`, exactly.
pub fn definition(name: &str, array: &Array) -> String {
    let element = match array.dtype() {
        DType::F32 => "float",
        DType::F64 => "double",
        _ => "int64_t",
    };
    let cells = array.astype(DType::F64).to_vec::<f64>().unwrap();
    let cells: String = cells
        .iter()
        .map(|x| if element == "int64_t" { format!("{x},") } else { format!("{x:e},") })
        .collect();
    format!("static {element} {name}[] = {{{cells}}};\n")
}

impl Workshop {
    pub fn new() -> Workshop {
        Workshop(tempfile::tempdir().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn execute(&self, command: &str) -> String {
        let mut words = command.split_whitespace();
        let program = words.next().unwrap();
        let program =
            program.strip_prefix("./").map_or(program.into(), |own| self.folder().join(own));
        let mut process = Command::new(program);
        // The leak checker traces its process, which containers may forbid. Exported code allocates nothing.
        process.args(words).current_dir(self.folder()).env("ASAN_OPTIONS", "detect_leaks=0");
        let output = process.output().unwrap_or_else(|cause| panic!("{command}: {cause}"));
        assert!(
            output.status.success(),
            "{command}: {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Writes a program with these `definitions`, whose `main` has `body` and a `context`.
    pub fn write_main(&self, file: &str, exports: &[&str], definitions: &str, body: &str) {
        let includes: String =
            exports.iter().map(|name| format!("#include \"{name}.h\"\n")).collect();
        let start = "raddle_context context; memset(&context, 0, sizeof context);";
        let text = format!(
            "{includes}{PRELUDE}{definitions}\nint main(void) {{\n{start}\n{body}\nreturn 0;\n}}\n"
        );
        std::fs::write(self.folder().join(file), text).unwrap();
    }

    /// Builds such a program with `compiler`, which may have flags of its own, and gives what it prints.
    pub fn run(&self, compiler: &str, exports: &[&str], definitions: &str, body: &str) -> String {
        self.write_main("main.c", exports, definitions, body);
        let sources: String = exports.iter().map(|name| format!(" {name}.c")).collect();
        let flags = "-Wall -Werror -fsanitize=address,undefined -fno-sanitize-recover=all";
        self.execute(&format!("{compiler} {flags} main.c{sources} -o main -lm -pthread"));
        self.execute("./main")
    }
}
