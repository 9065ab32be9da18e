//! A program's functions, in a form that can run.

use crate::{CLibrary, InstructionSet, pool};
use memmap2::{Mmap, MmapMut};
use raddle_base::{Error, ErrorKind, Result};
use raddle_codegen::{c, x86};
use raddle_kernel::{Entry, Program};
use std::sync::OnceLock;

/// Fewer instructions than this are compiled sooner than another thread could start.
const SHARED_INSTRUCTIONS: usize = 700;

/// What keeps the code in memory.
enum Holder {
    /// Executable and not writable.
    Native(#[allow(dead_code, reason = "held to keep it mapped")] Mmap, x86::MachineCode),
    C(#[allow(dead_code, reason = "held to keep it loaded")] CLibrary, String),
}

/// Machine code for a program. It is freed when this is dropped.
pub struct Code {
    holder: Holder,
    pub(crate) entry: Entry,
}

impl Code {
    /// Compiles with raddle's own back end, on up to `threads` threads. The program must be made
    /// for the target of `set`.
    pub fn native(program: &Program, set: InstructionSet, threads: usize) -> Result<Code> {
        if !set.is_supported() {
            let problem = match set {
                InstructionSet::Avx2 => {
                    "this processor lacks AVX2, FMA, F16C or BMI2; set RADDLE_BACKEND=c"
                }
                InstructionSet::Avx512 => {
                    "this processor lacks AVX-512 F, DQ, BW or VL; unset RADDLE_BACKEND"
                }
            };
            return Err(Error::new(ErrorKind::Backend, "compile", problem));
        }
        let functions = &program.functions;
        let instructions: usize =
            functions.iter().map(|function| function.instructions.len()).sum();
        let objects: Vec<_> = functions.iter().map(|_| OnceLock::new()).collect();
        let threads = if instructions < SHARED_INSTRUCTIONS { 1 } else { threads };
        pool::for_each(functions.len(), threads, &|position| {
            objects[position].get_or_init(|| x86::compile(&functions[position], set));
        });
        let panicked = || Err(Error::new(ErrorKind::Internal, "compile", "the back end panicked"));
        let objects =
            objects.into_iter().map(|object| object.into_inner().unwrap_or_else(panicked));
        let code = x86::link(objects.collect::<Result<_>>()?);
        let mapping = MmapMut::map_anon(code.bytes.len()).and_then(|mut mapping| {
            mapping.copy_from_slice(&code.bytes);
            mapping.make_exec()
        });
        let refuse = |cause| {
            Error::new(ErrorKind::Backend, "compile", format!("no executable memory: {cause}"))
        };
        let mapping = mapping.map_err(refuse)?;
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

    /// The assembly, or the C source.
    pub fn text(&self) -> String {
        match &self.holder {
            Holder::Native(_, code) => code.disassemble(),
            Holder::C(_, source) => source.clone(),
        }
    }
}
