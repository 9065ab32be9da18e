//! Selected instructions, and shorthands that write their encodings in assembly.

use super::transfer::Transfer;
use crate::native::object::Symbol;

/// Encoded instructions.
pub type Code = dynasmrt::SimpleAssembler;

/// Appends an instruction, given the numbers of its operands' registers and an immediate.
pub type Encoding = fn(&mut Code, &[u8], u64);

/// One instruction, or a fixed sequence that the allocator must see as one. None changes the flags
/// unless that is its purpose.
#[derive(Clone, Copy)]
pub enum Instruction {
    Plain(Encoding, u64),
    /// The operands are the value and the base, to which this offset is added.
    Offset(&'static Transfer, i32),
    /// The operands are the value, the base and an index, which is shifted left by so many bits.
    Indexed(&'static Transfer, u32),
    /// Stores one of the arguments for the next call.
    Pass(u32),
    /// Loads a vector from this piece of the pool.
    Constant(u32),
    Address(Symbol),
}

/// A test of the flags. After a comparison of floats, NaN sets only carry and overflow.
#[derive(Clone, Copy)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterEqual,
    LessEqual,
    Greater,
    Lower,
    HigherSame,
    LowerSame,
    Higher,
    Minus,
    Plus,
    Overflow,
    NoOverflow,
}

impl Condition {
    /// Holds when this does not.
    pub fn opposite(self) -> Condition {
        use Condition::*;
        match self {
            Equal => NotEqual,
            NotEqual => Equal,
            Less => GreaterEqual,
            GreaterEqual => Less,
            LessEqual => Greater,
            Greater => LessEqual,
            Lower => HigherSame,
            HigherSame => Lower,
            LowerSame => Higher,
            Higher => LowerSame,
            Minus => Plus,
            Plus => Minus,
            Overflow => NoOverflow,
            NoOverflow => Overflow,
        }
    }
}

/// Appends assembly to a [`Code`].
macro_rules! assemble {
    ($code:expr; $($assembly:tt)*) => {{
        #[allow(unused_imports, reason = "constant instructions need no method of it")]
        use dynasmrt::DynasmApi as _;
        dynasmrt::dynasm!($code; .arch aarch64; $($assembly)*);
    }};
}

/// An [`Encoding`]: names for the registers, perhaps one for the immediate, and the assembly.
macro_rules! encoding {
    ([$($register:ident),*] $($immediate:ident: $kind:ty)? => $($assembly:tt)*) => {
        (|code, registers, _immediate| {
            let &[$($register,)* ..] = registers else { unreachable!("an operand is missing") };
            $(let $immediate = _immediate as $kind;)?
            $crate::aarch64::instruction::assemble!(code; $($assembly)*)
        }) as $crate::aarch64::instruction::Encoding
    };
}

/// Gives `make!` the assembler's name for a [`Condition`].
macro_rules! conditional {
    ($condition:expr, $make:ident) => {
        match $condition {
            Condition::Equal => $make!(eq),
            Condition::NotEqual => $make!(ne),
            Condition::Less => $make!(lt),
            Condition::GreaterEqual => $make!(ge),
            Condition::LessEqual => $make!(le),
            Condition::Greater => $make!(gt),
            Condition::Lower => $make!(lo),
            Condition::HigherSame => $make!(hs),
            Condition::LowerSame => $make!(ls),
            Condition::Higher => $make!(hi),
            Condition::Minus => $make!(mi),
            Condition::Plus => $make!(pl),
            Condition::Overflow => $make!(vs),
            Condition::NoOverflow => $make!(vc),
        }
    };
}

/// `narrow` for 32-bit lanes, and `wide` for 64-bit ones.
macro_rules! by_width {
    ($kind:expr, $narrow:expr, $wide:expr) => {
        if $kind.lane.bytes() == 4 { $narrow } else { $wide }
    };
}

/// An instruction whose registers are all of one family, perhaps with an immediate after them.
macro_rules! uniform {
    ($family:ident, $name:ident($($x:ident),*) $($immediate:ident)?) => {
        encoding!([$($x),*] $($immediate: u32)? => $name $($family($x)),* $(, $immediate)?)
    };
}

/// An instruction whose vectors all have one arrangement.
macro_rules! arranged {
    ($lanes:ident, $name:ident($($x:ident),*) $($immediate:ident)?) => {
        encoding!([$($x),*] $($immediate: u32)? => $name $(V($x).$lanes),* $(, $immediate)?)
    };
}

/// An instruction on scalar integers of a type.
macro_rules! general {
    ($kind:expr, $($form:tt)*) => {
        by_width!($kind, uniform!(W, $($form)*), uniform!(X, $($form)*))
    };
}

/// An instruction on scalar floats of a type.
macro_rules! scalar {
    ($kind:expr, $($form:tt)*) => {
        by_width!($kind, uniform!(S, $($form)*), uniform!(D, $($form)*))
    };
}

/// An instruction on vectors of a type.
macro_rules! vector {
    ($kind:expr, $($form:tt)*) => {
        by_width!($kind, arranged!(S4, $($form)*), arranged!(D2, $($form)*))
    };
}

/// An instruction on floats of a type, whether scalars or vectors.
macro_rules! float {
    ($kind:expr, $($form:tt)*) => {
        if $kind.lanes == 1 { scalar!($kind, $($form)*) } else { vector!($kind, $($form)*) }
    };
}

pub(super) use {arranged, assemble, by_width, conditional, encoding};
pub(super) use {float, general, scalar, uniform, vector};
