//! Families of opcodes that differ only in the width or the type of their operands.

use iced_x86::Code;
use raddle_kernel::Type;

/// Chooses among the opcodes for the vectors of AVX-512: 8 lanes of 32 bits, 16 of them, and 8 of 64.
pub fn by_lane(kind: Type, [half, narrow, wide]: [Code; 3]) -> Code {
    match (kind.lane.bytes(), kind.lanes) {
        (4, 8) => half,
        (4, _) => narrow,
        _ => wide,
    }
}

/// A vector opcode with two sources, for a `Width`. A suffix names a further operand.
macro_rules! binary {
    ($width:expr, $name:ident $(, $suffix:ident)?) => {
        pastey::paste!($width.opcode(
            iced_x86::Code::[<VEX_ $name _xmm_xmm_xmmm128 $(_ $suffix)?>],
            iced_x86::Code::[<VEX_ $name _ymm_ymm_ymmm256 $(_ $suffix)?>],
        ))
    };
}

/// A vector opcode with one source, for a `Width`.
macro_rules! unary {
    ($width:expr, $name:ident $(, $suffix:ident)?) => {
        pastey::paste!($width.opcode(
            iced_x86::Code::[<VEX_ $name _xmm_xmmm128 $(_ $suffix)?>],
            iced_x86::Code::[<VEX_ $name _ymm_ymmm256 $(_ $suffix)?>],
        ))
    };
}

/// A scalar float opcode with two sources, for a `Lane`.
macro_rules! scalar_float {
    ($lane:expr, $name:ident $(, $suffix:ident)?) => {
        pastey::paste!(match $lane.bytes() {
            4 => iced_x86::Code::[<VEX_ $name ss_xmm_xmm_xmmm32 $(_ $suffix)?>],
            _ => iced_x86::Code::[<VEX_ $name sd_xmm_xmm_xmmm64 $(_ $suffix)?>],
        })
    };
}

/// A float opcode with two sources, for a `Type`.
macro_rules! float {
    ($kind:expr, $name:ident $(, $suffix:ident)?) => {
        pastey::paste!(match ($kind.lanes, $kind.lane.bytes()) {
            (1, _) => scalar_float!($kind.lane, $name $(, $suffix)?),
            (_, 4) => binary!(Width::of($kind), [<$name ps>] $(, $suffix)?),
            _ => binary!(Width::of($kind), [<$name pd>] $(, $suffix)?),
        })
    };
}

/// An integer vector opcode with two sources, for a `Type`.
macro_rules! integer {
    ($kind:expr, $name:ident) => {
        pastey::paste!(match $kind.lane.bytes() {
            4 => binary!(Width::of($kind), [<$name d>]),
            _ => binary!(Width::of($kind), [<$name q>]),
        })
    };
}

/// An opcode on general registers, for a `Width`: the name, then the operands that have that
/// width, then perhaps one that does not.
macro_rules! general {
    ($width:expr, $name:ident $(, $operand:ident)* $(; $last:ident)?) => {
        pastey::paste!($width.pick(
            iced_x86::Code::[<$name $(_ $operand 32)* $(_ $last)?>],
            iced_x86::Code::[<$name $(_ $operand 64)* $(_ $last)?>],
        ))
    };
}

/// The three encodings of an arithmetic opcode: with a register or memory, with a byte, and with
/// four bytes.
macro_rules! arithmetic {
    ($width:expr, $name:ident) => {
        [
            general!($width, $name, r, rm),
            general!($width, $name, rm; imm8),
            general!($width, $name, rm; imm32),
        ]
    };
}

pub(super) use {arithmetic, binary, float, general, integer, scalar_float, unary};
