//! Selected instructions, over virtual registers.

use super::evex;
use super::opcodes::general;
use iced_x86::{Code, OpKind};
use raddle_kernel::Type;
use regalloc2::{Operand, RegClass, VReg};

/// The allocator has a third class, which the mask registers take.
pub const MASKS: RegClass = RegClass::Vector;

/// How much of a register an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Mask,
    Byte,
    Word,
    Dword,
    Qword,
    Xmm,
    Ymm,
    Zmm,
}

impl Width {
    /// Where values of this type belong, mask registers aside. The bits beyond the value are arbitrary.
    pub fn of(kind: Type) -> Width {
        if kind.lanes > 1 || kind.lane.is_float() {
            Width::vector(kind)
        } else {
            Width::general(kind)
        }
    }

    /// The general register that holds one lane.
    pub fn general(kind: Type) -> Width {
        if kind.lane.bytes() == 4 { Width::Dword } else { Width::Qword }
    }

    /// The vector register that holds all lanes.
    pub fn vector(kind: Type) -> Width {
        Width::holding(kind.bytes())
    }

    /// The vector register that holds so many bytes.
    pub fn holding(bytes: usize) -> Width {
        match bytes {
            ..=16 => Width::Xmm,
            17..=32 => Width::Ymm,
            _ => Width::Zmm,
        }
    }

    /// The size of a vector register.
    pub fn bytes(self) -> usize {
        if self == Width::Zmm { 64 } else { self.pick(16, 32) }
    }

    /// The vector register that holds half of this one.
    pub fn half(self) -> Width {
        Width::holding(self.bytes() / 2)
    }

    pub fn is_vector(self) -> bool {
        self >= Width::Xmm
    }

    pub fn class(self) -> RegClass {
        match self {
            Width::Mask => MASKS,
            _ if self.is_vector() => RegClass::Float,
            _ => RegClass::Int,
        }
    }

    /// `wide` for a whole register, and `narrow` for part of one.
    pub fn pick<T>(self, narrow: T, wide: T) -> T {
        if matches!(self, Width::Qword | Width::Ymm) { wide } else { narrow }
    }

    /// The opcode for a vector of this width, given the VEX ones for 128 and 256 bits.
    pub fn opcode(self, narrow: Code, wide: Code) -> Code {
        if self == Width::Zmm { evex::doubled(wide) } else { self.pick(narrow, wide) }
    }

    /// The AVX-512 opcode that keeps the low 16 bits of each 32-bit lane, side by side.
    pub fn words_of_lanes(self) -> Code {
        match self {
            Width::Zmm => Code::EVEX_Vpmovdw_ymmm256_k1z_zmm,
            _ => Code::EVEX_Vpmovdw_xmmm128_k1z_ymm,
        }
    }
}

/// A virtual register, seen at some width.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub name: VReg,
    pub width: Width,
}

impl Register {
    /// The same register at another width.
    pub fn at(self, width: Width) -> Register {
        Register { width, ..self }
    }

    pub fn read(self) -> Argument {
        Argument::Read(self)
    }

    pub fn either(self) -> Argument {
        Argument::Either(self)
    }

    /// A mask that leaves the other lanes of the destination as they are.
    pub fn merging(self) -> Argument {
        Argument::Mask { register: self.name, zeroes: false }
    }

    /// A mask that clears the other lanes of the destination.
    pub fn zeroing(self) -> Argument {
        Argument::Mask { register: self.name, zeroes: true }
    }
}

/// `base + index * scale + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Indexed {
    pub base: VReg,
    pub index: Option<(VReg, u8)>,
    pub offset: i32,
}

impl Indexed {
    /// The memory so many bytes further on.
    pub fn plus(self, bytes: usize) -> Argument {
        Argument::Memory(Indexed { offset: self.offset + bytes as i32, ..self })
    }
}

/// An operand of an instruction.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Absent,
    Write(Register),
    /// The first operand, which is read from one virtual register and written to another.
    Update {
        from: Register,
        to: VReg,
    },
    Read(Register),
    /// A register, or its spill slot.
    Either(Register),
    /// The first operand again, whose old value does not matter.
    Again,
    Memory(Indexed),
    /// A piece of the constant pool.
    Constant(u32),
    /// This word, as often as the instruction reads. Selection pools it with the instruction.
    Repeated(u64),
    /// One lane in memory, for every lane.
    Broadcast(Indexed),
    /// One lane in the constant pool, for every lane.
    BroadcastConstant(u32),
    /// The lanes to write. It comes last.
    Mask {
        register: VReg,
        zeroes: bool,
    },
    /// One of the arguments for the next call.
    Outgoing(u32),
    Immediate(OpKind, i64),
}

impl Argument {
    /// An immediate that is not extended.
    pub fn byte(value: u8) -> Argument {
        Argument::Immediate(OpKind::Immediate8, value.into())
    }

    /// An immediate of four bytes, for an instruction of this width.
    pub fn dword(width: Width, value: i32) -> Argument {
        Argument::Immediate(width.pick(OpKind::Immediate32, OpKind::Immediate32to64), value.into())
    }

    /// The shorter of two encodings, with a byte and with four, and the immediate for it.
    pub fn shortest(width: Width, [short, long]: [Code; 2], value: i32) -> (Code, Argument) {
        let extended = width.pick(OpKind::Immediate8to32, OpKind::Immediate8to64);
        match i8::try_from(value) {
            Ok(_) => (short, Argument::Immediate(extended, value.into())),
            Err(_) => (long, Argument::dword(width, value)),
        }
    }

    /// Visits what the allocator must place, in the order in which the encoder takes the places.
    pub fn for_each_operand(self, mut visit: impl FnMut(Operand)) {
        match self {
            Argument::Write(register) => visit(Operand::reg_def(register.name)),
            Argument::Update { from, to } => {
                visit(Operand::reg_reuse_def(to, 1));
                visit(Operand::reg_use(from.name));
            }
            Argument::Read(register) => visit(Operand::reg_use(register.name)),
            Argument::Either(register) => visit(Operand::any_use(register.name)),
            Argument::Mask { register, .. } => visit(Operand::reg_use(register)),
            Argument::Memory(Indexed { base, index, .. })
            | Argument::Broadcast(Indexed { base, index, .. }) => {
                visit(Operand::reg_use(base));
                index.into_iter().for_each(|(index, _)| visit(Operand::reg_use(index)));
            }
            Argument::Absent | Argument::Again | Argument::Immediate(..) => {}
            Argument::Constant(_) | Argument::Repeated(_) | Argument::BroadcastConstant(_) => {}
            Argument::Outgoing(_) => {}
        }
    }
}

/// One instruction, or a fixed sequence that the allocator must see as one.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    /// Operands in fixed registers, which the encoding leaves out, follow those of the arguments.
    Plain(Code, [Argument; 4]),
    /// Stores the first lanes of a vector. The operands are the address as it is overwritten and
    /// as it is read, a scratch vector, the vector and the count.
    StoreFirst(Type),
    /// Loads each lane from its own index. The operands are the result, a scratch mask, the base,
    /// the indices and, unless all lanes are wanted, their mask.
    Gather(Type),
}

/// A test of the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterEqual,
    LessEqual,
    Greater,
    Below,
    AboveEqual,
    BelowEqual,
    Above,
    Parity,
    NoParity,
}

/// Chooses among opcodes that differ in their condition.
macro_rules! conditional {
    ($condition:expr, $make:ident) => {
        match $condition {
            Condition::Equal => $make!(e),
            Condition::NotEqual => $make!(ne),
            Condition::Less => $make!(l),
            Condition::GreaterEqual => $make!(ge),
            Condition::LessEqual => $make!(le),
            Condition::Greater => $make!(g),
            Condition::Below => $make!(b),
            Condition::AboveEqual => $make!(ae),
            Condition::BelowEqual => $make!(be),
            Condition::Above => $make!(a),
            Condition::Parity => $make!(p),
            Condition::NoParity => $make!(np),
        }
    };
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
            Below => AboveEqual,
            AboveEqual => Below,
            BelowEqual => Above,
            Above => BelowEqual,
            Parity => NoParity,
            NoParity => Parity,
        }
    }

    /// The same test after the operands of the comparison have changed places.
    pub fn mirrored(self) -> Condition {
        use Condition::*;
        match self {
            Less => Greater,
            Greater => Less,
            LessEqual => GreaterEqual,
            GreaterEqual => LessEqual,
            Below => Above,
            Above => Below,
            BelowEqual => AboveEqual,
            AboveEqual => BelowEqual,
            Equal | NotEqual | Parity | NoParity => self,
        }
    }

    /// The short and the near jump.
    pub fn jumps(self) -> [Code; 2] {
        macro_rules! jumps {
            ($name:ident) => {
                pastey::paste!([Code::[<J $name _rel8_64>], Code::[<J $name _rel32_64>]])
            };
        }
        conditional!(self, jumps)
    }

    /// The conditional move.
    pub fn move_if(self, width: Width) -> Code {
        macro_rules! move_if {
            ($name:ident) => {
                pastey::paste!(general!(width, [<Cmov $name>], r, rm))
            };
        }
        conditional!(self, move_if)
    }
}
