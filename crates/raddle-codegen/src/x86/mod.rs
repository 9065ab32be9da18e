//! Machine code for x86-64 with AVX2 or with AVX-512.
//!
//! Every function is an [`Entry`](raddle_kernel::Entry) under the System V calling convention.

mod assembler;
mod encode;
mod evex;
mod frame;
mod instruction;
mod opcodes;
mod select;

use crate::native::allocation::Allocator;
use crate::native::object;
pub use crate::native::object::Object;
use iced_x86::{Code, Decoder, DecoderOptions, Formatter, IntelFormatter};
use raddle_base::Result;
use raddle_kernel::{Function, Target};
use std::cell::RefCell;
use std::ops::Range;

/// The extensions that code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstructionSet {
    /// AVX2, FMA, F16C, BMI1 and BMI2.
    Avx2,
    /// Those, and AVX-512 F, DQ, BW and VL.
    Avx512,
}

impl InstructionSet {
    /// From the slowest to the fastest.
    pub const ALL: [InstructionSet; 2] = [InstructionSet::Avx2, InstructionSet::Avx512];

    /// The machine that functions must be made for.
    pub const fn target(self) -> Target {
        match self {
            InstructionSet::Avx2 => Target::AVX2,
            InstructionSet::Avx512 => Target::AVX512,
        }
    }

    /// Whether this processor and system can run the code.
    pub fn is_supported(self) -> bool {
        #[cfg(all(target_arch = "x86_64", unix))]
        {
            use std::arch::is_x86_feature_detected as has;
            let has_avx2 =
                has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2");
            let has_avx512 =
                has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
            has_avx2 && (has_avx512 || self == InstructionSet::Avx2)
        }
        #[cfg(not(all(target_arch = "x86_64", unix)))]
        false
    }
}

/// Compiles one function that is well formed for the [target](InstructionSet::target) of `set`.
/// Functions are independent, so threads may share the work.
pub fn compile(function: &Function, set: InstructionSet) -> Result<Object> {
    thread_local! {
        static AVX2: RefCell<Allocator<select::X86<false>>> = RefCell::default();
        static AVX512: RefCell<Allocator<select::X86<true>>> = RefCell::default();
    }
    match set {
        InstructionSet::Avx2 => AVX2.with_borrow_mut(|x| encode::encode(x.run(function)?)),
        InstructionSet::Avx512 => AVX512.with_borrow_mut(|x| encode::encode(x.run(function)?)),
    }
}

/// A whole program. It is position independent, and must be mapped at a page boundary.
#[derive(Clone, Debug)]
pub struct MachineCode {
    /// The functions, then their constants and tables.
    pub bytes: Vec<u8>,
    /// Where the last function starts.
    pub entry: usize,
    /// Where each function lies.
    pub functions: Vec<Range<usize>>,
}

/// Joins the functions of a program, given in its order.
pub fn link(objects: Vec<Object>) -> MachineCode {
    const BREAKPOINT: u8 = 0xcc;
    // Each field holds the distance from the end of its instruction to the start.
    let image = object::link(&objects, BREAKPOINT, |field, distance| {
        let field = field.first_chunk_mut().expect("a field lies within its instruction");
        let distance = i32::try_from(distance).expect("a program is smaller than 2 GB");
        *field = (i32::from_le_bytes(*field) + distance).to_le_bytes();
    });
    let entry = image.functions.last().map_or(0, |function| function.start);
    MachineCode { bytes: image.bytes, entry, functions: image.functions }
}

impl MachineCode {
    /// The functions in Intel syntax, an instruction to a line, each after its offset.
    pub fn disassemble(&self) -> String {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_space_after_operand_separator(true);
        let mut text = String::new();
        for (number, range) in self.functions.iter().enumerate() {
            text += &format!("function{number}:\n");
            let (bytes, start) = (&self.bytes[range.clone()], range.start as u64);
            for instruction in Decoder::with_ip(64, bytes, start, DecoderOptions::NONE) {
                text += &format!("{:#8x}  ", instruction.ip());
                formatter.format(&instruction, &mut text);
                let target = match instruction.code() {
                    Code::Call_rel32_64 => Some(instruction.near_branch_target()),
                    _ if instruction.is_ip_rel_memory_operand() => {
                        Some(instruction.ip_rel_memory_address())
                    }
                    _ => None,
                };
                let is_target = |function: &Range<usize>| Some(function.start as u64) == target;
                if let Some(callee) = self.functions.iter().position(is_target) {
                    text += &format!("  ; function{callee}");
                }
                text.push('\n');
            }
        }
        text
    }
}
