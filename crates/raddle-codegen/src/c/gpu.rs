//! The C of GPUs. CUDA and OpenCL differ only in their preludes, and in how a kernel is declared.

use super::dialect::{CType, Class, Dialect, Intrinsic};
use super::gnu::initializer;
use super::statement::print_body;
use raddle_kernel::FunctionId;
use raddle_kernel::gpu::{Kernel, Program, Space};
use std::ops::Range;

/// A language for kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// For NVRTC, which must be told not to fuse products.
    Cuda,
    /// OpenCL C 1.2, with 64-bit atomics.
    OpenCl,
}

/// The name of the kernel at `position` among those that are printed together.
pub fn symbol(position: usize) -> String {
    format!("kernel{position}")
}

/// One translation unit with these kernels of `program`. It includes no headers and holds nothing but
/// numbers from the program.
pub fn print(program: &Program, kernels: Range<usize>, language: Language) -> String {
    let mut dialect = Device::default();
    let functions = &program.code.functions[kernels.clone()];
    let bodies: Vec<_> = functions.iter().map(|x| print_body(x, &mut dialect)).collect();
    let mut text = match language {
        Language::Cuda => include_str!("cuda.h").into(),
        Language::OpenCl => [include_str!("opencl.h"), include_str!("halves.h")].join("\n"),
    };
    let words = dialect.tables.concat().into_iter().chain([0]);
    text +=
        &format!("\nTABLE u64 table[] = {};\n", initializer(words.map(|x| format!("{x:#x}ul"))));
    text.extend([include_str!("integers.h"), include_str!("gpu.h")]);
    for (position, (kernel, body)) in program.kernels[kernels].iter().zip(bodies).enumerate() {
        let Kernel { threads, shared_bytes, is_pointer } = kernel;
        let parameter =
            |(at, &is_pointer)| format!("{} a{at}", if is_pointer { "POINTER" } else { "u64" });
        let parameters: Vec<_> = is_pointer.iter().enumerate().map(parameter).collect();
        text +=
            &format!("\nKERNEL({threads}) {}({}) {{\n", symbol(position), parameters.join(", "));
        if *shared_bytes > 0 {
            text += &format!("  DECLARE_SHARED({});\n", shared_bytes.div_ceil(16));
        }
        text += &(body + "}\n");
    }
    text
}

#[derive(Default)]
struct Device {
    /// They lie end to end, and an address in them counts from the first.
    tables: Vec<&'static [u64]>,
}

/// Floats are stored as their bits, so that a compiler cannot assume that accesses to one buffer differ.
fn stored(kind: CType) -> CType {
    if kind.class == Class::Float { kind.with(Class::Unsigned) } else { kind }
}

fn lacking() -> ! {
    unreachable!("a GPU's kernels are scalar, and call nothing")
}

impl Dialect for Device {
    fn reinterpret(&self, x: &str, from: CType, to: CType) -> String {
        match [from.class, to.class].contains(&Class::Float) {
            _ if from == to => x.into(),
            true => format!("as_{to}({x})"),
            false => format!("({to}){x}"),
        }
    }

    fn vector(&self, kind: CType, lanes: &[String]) -> String {
        format!("make_{kind}({})", lanes.join(", "))
    }

    fn lane(&self, vector: &str, lane: u8) -> String {
        format!("({vector}).{}", ['x', 'y', 'z', 'w'][usize::from(lane)])
    }

    fn shuffle(&self, _: CType, _: &str, _: &str, _: &[u8]) -> String {
        lacking()
    }

    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operand: CType,
        _: CType,
        arguments: &[&str],
    ) -> String {
        let name = match intrinsic {
            Intrinsic::Lanewise(name) => name,
            Intrinsic::Abs => "abs",
            Intrinsic::MultiplyAdd => "fma",
            _ => lacking(),
        };
        format!("{name}_{operand}({})", arguments.join(", "))
    }

    fn load(&self, kind: CType, address: &str, space: Space, invariant: bool) -> String {
        let bits = stored(kind);
        let text = match space {
            Space::Table => format!("table_word({address})"),
            Space::Shared => format!("SHARED({bits}, {address})"),
            Space::Global if invariant => format!("INVARIANT({bits}, {address})"),
            Space::Global => format!("GLOBAL({bits}, {address})"),
        };
        self.reinterpret(&text, bits, kind)
    }

    fn store(&self, kind: CType, address: &str, space: Space, x: &str) -> String {
        let bits = stored(kind);
        let x = self.reinterpret(x, kind, bits);
        match space {
            Space::Shared => format!("SHARED({bits}, {address}) = {x}"),
            _ if bits.lanes > 1 => format!("STORE_WIDE({bits}, {address}, {x})"),
            _ => format!("GLOBAL({bits}, {address}) = {x}"),
        }
    }

    fn prefetch(&self, _: &str) -> String {
        lacking()
    }

    fn fence(&self) -> String {
        lacking()
    }

    fn argument(&self, position: u32) -> String {
        format!("(u64)a{position}")
    }

    fn context(&self) -> String {
        lacking()
    }

    fn table(&mut self, words: &'static [u64]) -> String {
        self.tables.extend((!self.tables.contains(&words)).then_some(words));
        let before = self.tables.iter().take_while(|table| **table != words);
        before.map(|table| 8 * table.len()).sum::<usize>().to_string()
    }

    fn call(&self, _: FunctionId, _: &[String], _: Option<&str>) -> String {
        lacking()
    }
}
