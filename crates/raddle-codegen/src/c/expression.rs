//! The expression for each instruction that has no blocks.

use super::dialect::{CType, Class, Dialect, Intrinsic};
use raddle_kernel::gpu::{Atomic, Gpu, Reach, Space};
use raddle_kernel::*;

/// Prints the expressions of one function.
pub struct Expressions<'a, D> {
    pub function: &'a Function,
    pub dialect: &'a mut D,
}

impl<D: Dialect> Expressions<'_, D> {
    pub fn kind(&self, value: Value) -> CType {
        CType::of(self.function[value].kind)
    }

    /// The variable that holds `value`, or the constant itself.
    pub fn name(&self, value: Value) -> String {
        match self.function[value].op {
            Op::Constant(bits) => self.constant(self.kind(value), bits),
            _ => format!("v{}", value.0),
        }
    }

    /// Floats are written as their bits, which keeps them exact, NaNs included.
    fn constant(&self, kind: CType, bits: u64) -> String {
        if kind.class == Class::Bool {
            return u8::from(bits != 0).to_string();
        }
        let digits = if bits < 1024 { format!("{bits}") } else { format!("{bits:#x}") };
        // No suffix means 64 bits in every dialect and on every system.
        let literal = if kind.bits == 32 { digits + "u" } else { format!("(u64){digits}u") };
        let unsigned = kind.with(Class::Unsigned);
        self.cast(self.splat(unsigned, literal), unsigned, kind)
    }

    fn splat(&self, kind: CType, scalar: String) -> String {
        match kind.lanes {
            1 => scalar,
            lanes => self.dialect.vector(kind, &vec![scalar; lanes.into()]),
        }
    }

    fn cast(&self, x: String, from: CType, to: CType) -> String {
        if from == to { x } else { self.dialect.reinterpret(&x, from, to) }
    }

    /// The bits of `value`, read as `class`.
    fn read_as(&self, value: Value, class: Class) -> String {
        self.cast(self.name(value), self.kind(value), self.kind(value).with(class))
    }

    /// `value`, signed if it is an integer.
    pub fn signed(&self, value: Value) -> String {
        self.read_as(value, self.kind(value).signed().class)
    }

    /// Converts each lane to the same number in another type.
    fn convert(&mut self, x: String, from: CType, to: CType) -> String {
        match to.is_scalar() {
            _ if from == to => x,
            true => format!("({to}){x}"),
            false => self.dialect.intrinsic(Intrinsic::Convert, from, to, &[&x]),
        }
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, result: CType, operands: &[Value]) -> String {
        let operand = self.kind(operands[operands.len() - 1]);
        let names: Vec<_> = operands.iter().map(|&value| self.name(value)).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        self.dialect.intrinsic(intrinsic, operand, result, &names)
    }

    /// The expression that computes `value`, or has its effect. An [`Op::Insert`] gives the vector
    /// before its lane is replaced.
    pub fn instruction(&mut self, value: Value) -> String {
        let kind = self.kind(value);
        match self.function[value].op {
            Op::Constant(_) | Op::Parameter => self.name(value),
            Op::LaneNumbers => {
                let numbers: Vec<_> = (0..kind.lanes).map(|lane| lane.to_string()).collect();
                self.dialect.vector(kind, &numbers)
            }
            Op::Argument(position) => self.dialect.argument(position),
            Op::Context => self.dialect.context(),
            Op::Table(words) => self.dialect.table(words),
            Op::Unary(op, x) => self.unary(op, x),
            Op::Binary(op, x, y) => self.binary(op, x, y),
            Op::MultiplyAdd(x, y, z) => self.intrinsic(Intrinsic::MultiplyAdd, kind, &[x, y, z]),
            Op::Compare(predicate, x, y) => self.compare(predicate, x, y, kind),
            Op::Select(mask, x, y) if kind.is_scalar() => {
                format!("{} ? {} : {}", self.name(mask), self.name(x), self.name(y))
            }
            Op::Select(mask, x, y) => self.intrinsic(Intrinsic::Select, kind, &[mask, x, y]),
            Op::Convert(conversion, x) => self.conversion(conversion, x, kind),
            Op::Splat(x) if self.kind(x).class == Class::Bool => {
                self.splat(kind, format!("-(u{}){}", kind.bits, self.name(x)))
            }
            Op::Splat(x) => self.splat(kind, self.name(x)),
            Op::Extract(x, lane) => self.dialect.lane(&self.name(x), lane),
            Op::Insert(x, _, _) => self.name(x),
            Op::Shuffle(x, y, ref picks) => {
                self.dialect.shuffle(kind, &self.name(x), &self.name(y), picks)
            }
            Op::MaskBits(x) if self.kind(x).is_scalar() => self.name(x),
            Op::MaskBits(x) => self.intrinsic(Intrinsic::MaskBits, kind, &[x]),
            Op::Load { ref place, invariant } => self.load(place, kind, invariant),
            Op::Gather(gather) => self.gather(gather, kind),
            Op::Store { ref place, value, streaming } => self.store(place, value, streaming),
            Op::Prefetch(address) => self.dialect.prefetch(&self.address(address)),
            Op::Fence => self.dialect.fence(),
            Op::Call(ref call) => {
                let arguments: Vec<_> = call.arguments.iter().map(|&x| self.name(x)).collect();
                let tasks = call.tasks.map(|count| self.signed(count));
                self.dialect.call(call.function, &arguments, tasks.as_deref())
            }
            Op::Gpu(ref op) => self.gpu(op),
            Op::For(_) | Op::Repeat(_) | Op::If(_) | Op::ReturnIf(_) => {
                unreachable!("control flow is printed as statements")
            }
        }
    }

    /// In the macros of a GPU's prelude.
    fn gpu(&self, op: &Gpu) -> String {
        match *op {
            Gpu::Thread => "THREAD".into(),
            Gpu::Block => "BLOCK".into(),
            Gpu::Shared => "0".into(),
            Gpu::Barrier(Reach::Warp) => "WARP_BARRIER()".into(),
            Gpu::Barrier(Reach::Block) => "BLOCK_BARRIER()".into(),
            Gpu::Exchange(x, bits) => format!("EXCHANGE({}, {bits})", self.name(x)),
            Gpu::Atomic(op, address, x) => {
                let (name, class) = match op {
                    Atomic::Add => ("ADD", Class::Unsigned),
                    Atomic::Lesser => ("MIN", Class::Signed),
                    Atomic::Greater => ("MAX", Class::Signed),
                    Atomic::LesserUnsigned => ("MIN", Class::Unsigned),
                    Atomic::GreaterUnsigned => ("MAX", Class::Unsigned),
                };
                let space = if self.function.space(address.base) == Space::Shared {
                    "SHARED"
                } else {
                    "GLOBAL"
                };
                let (kind, address) = (self.kind(x).with(class), self.address(address));
                format!(
                    "ATOMIC_{name}_{}(&{space}({kind}, {address}), {})",
                    kind.bits,
                    self.read_as(x, class)
                )
            }
            Gpu::Fail(operands) => format!("fail({})", operands.map(|x| self.name(x)).join(", ")),
            Gpu::Attempt(_) => unreachable!("control flow is printed as statements"),
        }
    }

    fn unary(&mut self, op: Unary, x: Value) -> String {
        let intrinsic = match op {
            Unary::Negate => return format!("-{}", self.name(x)),
            Unary::Abs => Intrinsic::Abs,
            Unary::Sqrt => Intrinsic::Lanewise("sqrt"),
            Unary::Floor => Intrinsic::Lanewise("floor"),
            Unary::Ceil => Intrinsic::Lanewise("ceil"),
            Unary::Trunc => Intrinsic::Lanewise("trunc"),
            Unary::Round => Intrinsic::Lanewise("round"),
            Unary::TrailingZeros => Intrinsic::Lanewise("trailing_zeros"),
        };
        self.intrinsic(intrinsic, self.kind(x), &[x])
    }

    fn binary(&mut self, op: Binary, x: Value, y: Value) -> String {
        let kind = self.kind(x);
        let signed = kind.signed().class;
        let bitwise = if kind.class == Class::Float { Class::Unsigned } else { kind.class };
        let (operator, class) = match op {
            Binary::Add => ("+ ", kind.class),
            Binary::Subtract => ("- ", kind.class),
            Binary::Multiply => ("* ", kind.class),
            Binary::Divide => ("/ ", signed),
            Binary::DivideUnsigned => ("/ ", kind.class),
            Binary::Lesser => return self.extreme(Intrinsic::Lesser, '<', x, y),
            Binary::Greater => return self.extreme(Intrinsic::Greater, '>', x, y),
            Binary::And => ("& ", bitwise),
            Binary::Or => ("| ", bitwise),
            Binary::Xor => ("^ ", bitwise),
            Binary::AndNot if kind.class == Class::Bool => ("& !", bitwise),
            Binary::AndNot => ("& ~", bitwise),
            Binary::ShiftLeft => ("<< ", kind.class),
            Binary::ShiftRight => (">> ", signed),
            Binary::ShiftRightUnsigned => (">> ", kind.class),
            Binary::Packed(op, part) => return self.packed(op, part, x, y),
        };
        let text = format!("{} {operator}{}", self.read_as(x, class), self.read_as(y, class));
        match class == kind.class {
            true => text,
            false => self.cast(format!("({text})"), kind.with(class), kind),
        }
    }

    fn packed(&mut self, op: Packed, part: Memory, x: Value, y: Value) -> String {
        let (kind, stored) = (self.kind(x), in_memory(part, self.kind(x)));
        let orders = matches!(op, Packed::Lesser | Packed::Greater);
        let class = if orders { stored.class } else { Class::Unsigned };
        let parts = CType { class, lanes: kind.lanes * (32 / stored.bits) as u8, ..stored };
        let [x, y] = [x, y].map(|value| self.cast(self.name(value), kind, parts));
        let text = match op {
            Packed::Add => format!("({x} + {y})"),
            Packed::Subtract => format!("({x} - {y})"),
            Packed::Multiply => format!("({x} * {y})"),
            Packed::Lesser => self.dialect.intrinsic(Intrinsic::Lesser, parts, parts, &[&x, &y]),
            Packed::Greater => self.dialect.intrinsic(Intrinsic::Greater, parts, parts, &[&x, &y]),
        };
        self.cast(text, parts, kind)
    }

    fn extreme(&mut self, intrinsic: Intrinsic, operator: char, x: Value, y: Value) -> String {
        let (kind, left, right) = (self.kind(x), self.signed(x), self.signed(y));
        if kind.is_scalar() {
            return format!("{left} {operator} {right} ? {} : {}", self.name(x), self.name(y));
        }
        let signed = kind.signed();
        let text = self.dialect.intrinsic(intrinsic, signed, signed, &[&left, &right]);
        self.cast(text, signed, kind)
    }

    fn compare(&mut self, predicate: Predicate, x: Value, y: Value, mask: CType) -> String {
        let (left, right) = (self.name(x), self.name(y));
        let text = match predicate {
            Predicate::Equal => format!("{left} == {right}"),
            Predicate::NotEqual => format!("{left} != {right}"),
            Predicate::Less => format!("{} < {}", self.signed(x), self.signed(y)),
            Predicate::LessEqual => format!("{} <= {}", self.signed(x), self.signed(y)),
            Predicate::LessUnsigned => format!("{left} < {right}"),
            Predicate::Unordered => format!("({left} != {left}) | ({right} != {right})"),
        };
        if mask.is_scalar() { text } else { self.cast(format!("({text})"), mask.signed(), mask) }
    }

    fn conversion(&mut self, conversion: Conversion, x: Value, to: CType) -> String {
        let from = self.kind(x);
        let name = match conversion {
            Conversion::Bits if from.class == Class::Bool => {
                let unsigned = to.with(Class::Unsigned);
                return self.cast(format!("-({unsigned}){}", self.name(x)), unsigned, to);
            }
            Conversion::Bits => return self.cast(self.name(x), from, to),
            Conversion::Resize if to.bits > from.bits => {
                return self.convert(self.signed(x), from.signed(), to);
            }
            Conversion::Resize | Conversion::ZeroExtend => {
                return self.convert(self.name(x), from, to);
            }
            Conversion::ToFloat => return self.convert(self.signed(x), from.signed(), to),
            Conversion::ToInteger if to.bits == 32 => "to_i32",
            Conversion::ToInteger => "to_i64",
            Conversion::FromHalf => "from_half",
            Conversion::ToHalf => "to_half",
        };
        self.intrinsic(Intrinsic::Lanewise(name), to, &[x])
    }

    fn address(&self, Address { base, index, offset }: Address) -> String {
        let index = index.map(|(index, scale)| format!(" + {} * {scale}", self.name(index)));
        let offset = match offset {
            0 => String::new(),
            ..0 => format!(" - {}", offset.unsigned_abs()),
            _ => format!(" + {offset}"),
        };
        format!("({}{}{offset})", self.name(base), index.unwrap_or_default())
    }

    fn load(&mut self, place: &Place, kind: CType, invariant: bool) -> String {
        let (address, stored) = (self.address(place.address), in_memory(place.memory, kind));
        let x = match place.count.map(|count| self.name(count)) {
            Some(count) => {
                self.dialect.intrinsic(Intrinsic::LoadFirst, stored, stored, &[&address, &count])
            }
            None => self.dialect.load(
                stored,
                &address,
                self.function.space(place.address.base),
                invariant,
            ),
        };
        self.convert(x, stored, kind)
    }

    fn gather(&mut self, Gather { base, indices, count, .. }: Gather, kind: CType) -> String {
        let count = count.map_or(kind.lanes.to_string(), |count| self.name(count));
        let (base, indices) = (self.name(base), self.name(indices));
        self.dialect.intrinsic(Intrinsic::Gather, kind, kind, &[&base, &count, &indices])
    }

    fn store(&mut self, place: &Place, value: Value, streaming: bool) -> String {
        let (address, kind) = (self.address(place.address), self.kind(value));
        let stored = in_memory(place.memory, kind).with(kind.class);
        let x = self.convert(self.name(value), kind, stored);
        match place.count.map(|count| self.name(count)) {
            Some(count) => self.dialect.intrinsic(
                Intrinsic::StoreFirst,
                stored,
                stored,
                &[&address, &count, &x],
            ),
            None if streaming => {
                self.dialect.intrinsic(Intrinsic::Stream, kind, kind, &[&address, &x])
            }
            None => {
                self.dialect.store(stored, &address, self.function.space(place.address.base), &x)
            }
        }
    }
}

/// The type in memory of what is `kind` in a register.
fn in_memory(memory: Memory, kind: CType) -> CType {
    let bits = 8 * memory.bytes(Lane::I32);
    match memory {
        Memory::Lane => kind,
        Memory::I8 | Memory::I16 => CType { bits, ..kind.signed() },
        Memory::U8 | Memory::U16 => CType { bits, ..kind },
    }
}
