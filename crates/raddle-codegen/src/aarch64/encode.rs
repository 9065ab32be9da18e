//! Allocated instructions to bytes.

use super::assembler::{Assembler, FAR_BYTES, NEAR_BYTES};
use super::frame::Frame;
use super::instruction::{Instruction, assemble};
use super::select::Neon;
use super::transfer::{LOAD, LOAD_VECTOR, STACK, STORE, STORE_VECTOR, Transfer};
use crate::native::allocation::{Allocated, Step};
use crate::native::graph::Callee;
use crate::native::object::{Object, Symbol};
use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::Context;
use regalloc2::{Allocation, RegClass};
use smallvec::SmallVec;
use std::mem::offset_of;

/// The machine code of a function.
pub fn encode(allocated: Allocated<Neon>) -> Result<Object> {
    let within = |(is_far, reach): (bool, usize)| {
        Some(assemble_blocks(&allocated, is_far)).filter(|assembler| assembler.length() < reach)
    };
    let assembler = [(false, NEAR_BYTES), (true, FAR_BYTES)].into_iter().find_map(within);
    let too_long = || Error::new(ErrorKind::Limit, "encode", "a function has over 128 MB of code");
    let (code, relocations) = assembler.ok_or_else(too_long)?.finish();
    let Allocated { pool, spills, .. } = allocated;
    Ok(Object { code, pool, relocations, spills_in_innermost_loops: spills })
}

fn assemble_blocks(allocated: &Allocated<Neon>, is_far: bool) -> Assembler {
    let frame = Frame::new(allocated);
    let mut assembler = Assembler::new(allocated.graph.blocks.len() + 1, is_far);
    frame.prologue(&mut assembler.code);
    for placed in allocated.layout() {
        if placed.is_aligned {
            assembler.align();
        }
        assembler.bind(placed.block);
        if placed.block == allocated.exit() {
            frame.epilogue(&mut assembler.code);
            continue;
        }
        for step in allocated.steps(placed.block) {
            match step {
                Step::Instruction(&selected, places) => put(&mut assembler, selected, places),
                Step::Call(callee) => call(&mut assembler, callee),
                Step::Move { from, to } => transfer(&mut assembler, &frame, from, to),
            }
        }
        if let Some((condition, target)) = placed.branch {
            assembler.jump(Some(condition), target);
        }
        if let Some(target) = placed.jump {
            assembler.jump(None, target);
        }
    }
    assembler
}

fn number(place: Allocation) -> u8 {
    place.as_reg().expect("the operand was constrained to a register").hw_enc() as u8
}

fn put(assembler: &mut Assembler, instruction: Instruction, places: &[Allocation]) {
    let registers: SmallVec<u8, 8> = places.iter().copied().map(number).collect();
    let (code, first) = (&mut assembler.code, registers[0]);
    match instruction {
        Instruction::Plain(encoding, immediate) => encoding(code, &registers, immediate),
        Instruction::Offset(transfer, offset) => transfer.put(code, first, registers[1], offset),
        Instruction::Indexed(transfer, shift) => (transfer.indexed)(code, &registers, shift.into()),
        Instruction::Pass(position) => {
            Transfer::of(&STORE, 8).put(code, first, STACK, 8 * position as i32);
        }
        Instruction::Constant(piece) => assembler.load(first, Symbol::Constant(piece)),
        Instruction::Address(symbol) => assembler.address(first, symbol),
    }
}

fn call(assembler: &mut Assembler, callee: Callee) {
    match callee {
        Callee::Function(function) => {
            assemble!(assembler.code; mov x0, sp);
            assembler.call(Symbol::Function(function));
        }
        Callee::External => {
            let field = offset_of!(Context, external) as u32;
            assemble!(assembler.code; mov x0, sp; ldr x16, [x1, field]; blr x16);
        }
        Callee::Parallel(task) => {
            let field = offset_of!(Context, parallel) as u32;
            assembler.address(1, Symbol::Function(task));
            assemble!(assembler.code; mov x2, sp; ldr x16, [x0, field]; blr x16);
        }
    }
}

fn transfer(assembler: &mut Assembler, frame: &Frame, from: Allocation, to: Allocation) {
    let class = from.as_reg().or(to.as_reg()).expect("a move has a register").class();
    let [load, store] = match class {
        RegClass::Int => [&LOAD, &STORE].map(|family| Transfer::of(family, 8)),
        _ => [&LOAD_VECTOR, &STORE_VECTOR].map(|family| Transfer::of(family, 16)),
    };
    let code = &mut assembler.code;
    match (from.as_stack(), to.as_stack()) {
        (Some(slot), _) => load.put(code, number(to), STACK, frame.slot(slot)),
        (_, Some(slot)) => store.put(code, number(from), STACK, frame.slot(slot)),
        _ if class == RegClass::Int => assemble!(code; mov X(number(to)), X(number(from))),
        _ => assemble!(code; mov V(number(to)).B16, V(number(from)).B16),
    }
}
