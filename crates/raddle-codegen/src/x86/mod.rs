//! Machine code for x86-64 with AVX2 or with AVX-512.

mod assembler;
mod encode;
mod evex;
mod frame;
mod instruction;
mod opcodes;
mod select;

use crate::native::allocation::Allocator;
use crate::native::object::{BackEnd, Line};
use iced_x86::{Code, Decoder, DecoderOptions, Formatter, IntelFormatter};
use select::X86;
use std::cell::RefCell;

thread_local! {
    static NARROW: RefCell<Allocator<X86<false>>> = RefCell::default();
    static WIDE: RefCell<Allocator<X86<true>>> = RefCell::default();
}

const BREAKPOINT: u8 = 0xcc;

pub const AVX2: BackEnd = BackEnd {
    compile: |function| NARROW.with_borrow_mut(|x| encode::encode(x.run(function)?)),
    padding: BREAKPOINT,
    patch,
    decode,
};

pub const AVX512: BackEnd = BackEnd {
    compile: |function| WIDE.with_borrow_mut(|x| encode::encode(x.run(function)?)),
    ..AVX2
};

/// Each field holds the distance from the end of its instruction to the start.
fn patch(field: &mut [u8], start: i64, target: i64) {
    let field = field.first_chunk_mut().expect("a field lies within its instruction");
    let distance = i32::try_from(target - start).expect("a program is smaller than 2 GB");
    *field = (i32::from_le_bytes(*field) + distance).to_le_bytes();
}

/// In Intel syntax.
fn decode(bytes: &[u8], start: usize) -> Vec<Line> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let line = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let target = match instruction.code() {
            Code::Call_rel32_64 => Some(instruction.near_branch_target()),
            _ => {
                instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
            }
        };
        Line { offset: instruction.ip() as usize, text, target: target.map(|x| x as usize) }
    };
    Decoder::with_ip(64, bytes, start as u64, DecoderOptions::NONE).into_iter().map(line).collect()
}
