//! Machine code for AArch64 with NEON. It uses nothing newer than ARMv8.0.

#![allow(clippy::useless_conversion, reason = "`dynasm!` converts every register number")]

mod assembler;
mod encode;
mod frame;
mod instruction;
mod select;
mod transfer;

use crate::native::allocation::Allocator;
use crate::native::object::{BackEnd, Line};
use select::Neon;
use std::cell::RefCell;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

thread_local! {
    static ALLOCATOR: RefCell<Allocator<Neon>> = RefCell::default();
}

/// A word of these is permanently undefined.
const UNDEFINED: u8 = 0;

pub const NEON: BackEnd = BackEnd {
    compile: |function| ALLOCATOR.with_borrow_mut(|x| encode::encode(x.run(function)?)),
    padding: UNDEFINED,
    patch: assembler::patch,
    decode,
};

fn decode(bytes: &[u8], start: usize) -> Vec<Line> {
    let line = |(word, offset): (&[u8], usize)| {
        let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            return Line { offset, text: format!(".byte {word:?}"), target: None };
        };
        let target = match (instruction.opcode, instruction.operands[0]) {
            (Opcode::BL, Operand::PCOffset(distance)) => {
                offset.checked_add_signed(distance as isize)
            }
            _ => None,
        };
        Line { offset, text: instruction.to_string(), target }
    };
    bytes.chunks(4).zip((start..).step_by(4)).map(line).collect()
}
