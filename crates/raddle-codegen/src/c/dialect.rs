//! What differs between the languages of the C family.

use raddle_kernel::gpu::Space;
use raddle_kernel::{FunctionId, Lane, Type};
use std::fmt;

/// How the bits of a lane are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Float,
    Unsigned,
    Signed,
    Bool,
}

/// A type of the printed language. Every dialect defines these names: `f32`, `u64x4`, `s8`, `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CType {
    pub class: Class,
    pub bits: usize,
    pub lanes: u8,
}

impl CType {
    /// The type that holds values of `kind`. Integers are unsigned, so that they wrap. A vector
    /// mask is an integer, and a scalar one a `bool`, which compilers keep in the flags.
    pub fn of(kind: Type) -> CType {
        let class = match kind.lane {
            Lane::F32 | Lane::F64 => Class::Float,
            Lane::Mask32 | Lane::Mask64 if kind.lanes == 1 => Class::Bool,
            _ => Class::Unsigned,
        };
        CType { class, bits: 8 * kind.lane.bytes(), lanes: kind.lanes }
    }

    pub fn with(self, class: Class) -> CType {
        CType { class, ..self }
    }

    /// The signed type if this is an integer, and otherwise the same.
    pub fn signed(self) -> CType {
        if self.class == Class::Unsigned { self.with(Class::Signed) } else { self }
    }

    pub fn is_scalar(self) -> bool {
        self.lanes == 1
    }
}

impl fmt::Display for CType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.class {
            Class::Float => 'f',
            Class::Unsigned => 'u',
            Class::Signed => 's',
            Class::Bool => return formatter.write_str("bool"),
        };
        match self.lanes {
            1 => write!(formatter, "{letter}{}", self.bits),
            lanes => write!(formatter, "{letter}{}x{lanes}", self.bits),
        }
    }
}

/// An operation that C has no operator for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// The operation of this name in the dialect's prelude, on each lane of one operand.
    Lanewise(&'static str),
    Abs,
    MultiplyAdd,
    /// Of vectors, as are all that follow.
    Lesser,
    Greater,
    /// Takes the mask first.
    Select,
    /// Converts each lane as a cast would.
    Convert,
    MaskBits,
    /// Takes the address and the count.
    LoadFirst,
    /// Takes the address, the count and the indices.
    Gather,
    /// Takes the address, the count and the value.
    StoreFirst,
    /// Takes the address and the value.
    Stream,
}

/// Spells expressions. Those that it is given and those that it gives need no more parentheses to
/// be the operand of a cast or a binary operator. An address is a `u64`.
///
/// A dialect also defines two macros: `RARELY(condition)`, and `AS_WRITTEN`, which begins the body
/// of each loop and may keep the compiler from vectorising it.
pub trait Dialect {
    /// The bits of `x` as another type of the same size.
    fn reinterpret(&self, x: &str, from: CType, to: CType) -> String;
    /// The vector of these scalars.
    fn vector(&self, kind: CType, lanes: &[String]) -> String;
    /// One lane of a vector variable, which can be assigned to.
    fn lane(&self, vector: &str, lane: u8) -> String;
    fn shuffle(&self, kind: CType, x: &str, y: &str, picks: &[u8]) -> String;
    /// `operand` is the type of the value that is worked on, loaded or stored.
    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operand: CType,
        result: CType,
        arguments: &[&str],
    ) -> String;
    fn load(&self, kind: CType, address: &str, space: Space, invariant: bool) -> String;
    fn store(&self, kind: CType, address: &str, space: Space, x: &str) -> String;
    fn prefetch(&self, address: &str) -> String;
    fn fence(&self) -> String;
    fn argument(&self, position: u32) -> String;
    fn context(&self) -> String;
    fn table(&mut self, words: &'static [u64]) -> String;
    fn call(&self, function: FunctionId, arguments: &[String], tasks: Option<&str>) -> String;
}
