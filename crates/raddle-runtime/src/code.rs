//! A program's functions, in a form that can run.

use crate::{CLibrary, InstructionSet, pool};
use memmap2::{Mmap, MmapMut};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::{MachineCode, c};
use raddle_kernel::{Entry, Program};
use std::sync::OnceLock;

/// Fewer instructions than this are compiled sooner than another thread could start.
const SHARED_INSTRUCTIONS: usize = 700;

/// What keeps the code in memory.
enum Holder {
    /// Executable and not writable.
    Native(#[allow(dead_code, reason = "held to keep it mapped")] Mmap, MachineCode),
    C(#[allow(dead_code, reason = "held to keep it loaded")] CLibrary, String),
}

/// Machine code for a program. It is freed when this is dropped.
pub struct Code {
    holder: Holder,
    pub(crate) entry: Entry,
}

/// A copy of `code` that any thread can run. It is never writable and executable at once.
fn executable(code: &[u8]) -> Result<Mmap, Box<dyn std::error::Error + Send + Sync>> {
    let mut mapping = MmapMut::map_anon(code.len())?;
    mapping.copy_from_slice(code);
    let mapping = mapping.make_exec()?;
    // On Arm, caches and pipelines may still hold the instructions that lay at this address before.
    // SAFETY: the range is that of a live mapping.
    unsafe { icache_coherence::clear_cache(mapping.as_ptr().cast(), mapping.len())? };
    icache_coherence::pipeline_flush_mt()?;
    Ok(mapping)
}

impl Code {
    /// Compiles with raddle's own back end, on up to `threads` threads. The program must be made
    /// for the target of `set`.
    pub fn native(program: &Program, set: InstructionSet, threads: usize) -> Result<Code> {
        let Some(back_end) = set.back_end().filter(|_| set.is_supported()) else {
            let problem = match set {
                InstructionSet::Avx2 => {
                    "this processor lacks AVX2, FMA, F16C or BMI2; unset RADDLE_BACKEND"
                }
                InstructionSet::Avx512 => {
                    "this processor lacks AVX-512 F, DQ, BW or VL; unset RADDLE_BACKEND"
                }
                InstructionSet::Neon => "this processor lacks NEON; unset RADDLE_BACKEND",
            };
            return Err(Error::new(ErrorKind::Backend, "compile", problem));
        };
        let functions = &program.functions;
        let instructions: usize =
            functions.iter().map(|function| function.instructions.len()).sum();
        let objects: Vec<_> = functions.iter().map(|_| OnceLock::new()).collect();
        let threads = if instructions < SHARED_INSTRUCTIONS { 1 } else { threads };
        pool::for_each(functions.len(), threads, &|position| {
            objects[position].get_or_init(|| back_end.compile(&functions[position]));
        });
        let panicked = || Err(Error::new(ErrorKind::Internal, "compile", "the back end panicked"));
        let objects =
            objects.into_iter().map(|object| object.into_inner().unwrap_or_else(panicked));
        let code = back_end.link(&objects.collect::<Result<Vec<_>>>()?);
        let refuse = |cause| {
            Error::new(ErrorKind::Backend, "compile", format!("no executable memory: {cause}"))
        };
        let mapping = executable(&code.bytes).map_err(refuse)?;
        // SAFETY: the linker put a function with `Entry`'s convention at this offset, and the
        // mapping lives as long as the pointer does.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(mapping[code.entry..].as_ptr()) };
        Ok(Code { holder: Holder::Native(mapping, code), entry })
    }

    /// Compiles by way of C and the system's compiler.
    pub fn through_c(program: &Program) -> Result<Code> {
        let source = c::print(program);
        let library = CLibrary::build(&source)?;
        Ok(Code { entry: library.entry(), holder: Holder::C(library, source) })
    }

    /// The program's last function, which is valid while this lives.
    pub fn entry(&self) -> Entry {
        self.entry
    }

    /// The assembly, or the C source.
    pub fn text(&self) -> String {
        match &self.holder {
            Holder::Native(_, code) => code.disassemble(),
            Holder::C(_, source) => source.clone(),
        }
    }
}
