//! Arithmetic in general registers.

use super::Selector;
use crate::x86::frame::{RAX, RDX};
use crate::x86::instruction::{Argument, Condition, Indexed, Register, Width};
use crate::x86::opcodes::{arithmetic, general};
use iced_x86::Code;
use raddle_kernel::{Binary, Lane, Memory, Op, Place, Value};
use regalloc2::Operand;

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn scalar_binary(&mut self, op: Binary, x: Value, y: Value) -> Register {
        let width = Width::of(self.kind(x));
        let (first, second) = self.commute(x, y);
        match op {
            Binary::Add => self.add(first, second),
            Binary::Subtract if self.bits(x) == Some(0) => {
                let y = self.register(y);
                self.update(general!(width, Neg, rm), y, [])
            }
            Binary::Subtract => self.arithmetic(arithmetic!(width, Sub), x, y),
            Binary::Multiply => self.multiply(first, second),
            Binary::Divide => self.divide(x, y, true),
            Binary::DivideUnsigned => self.divide(x, y, false),
            Binary::Lesser | Binary::Greater => {
                let (x, y) = (self.register(first), self.register(second));
                self.emit(general!(width, Cmp, r, rm), [x.read(), y.either()]);
                let replace =
                    if op == Binary::Lesser { Condition::Greater } else { Condition::Less };
                self.update(replace.move_if(width), x, [y.either()])
            }
            Binary::And => self.arithmetic(arithmetic!(width, And), first, second),
            Binary::Or => self.arithmetic(arithmetic!(width, Or), first, second),
            Binary::Xor => self.arithmetic(arithmetic!(width, Xor), first, second),
            Binary::AndNot => {
                let (y, x) = (self.register(y), self.operand(x));
                self.combine(general!(width, VEX_Andn, r, r, rm), y, x)
            }
            Binary::Packed(..) => unreachable!("only vectors are packed"),
            Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightUnsigned => {
                if let Some(count) = self.bits(y) {
                    let x = self.register(x);
                    return self.shift(op, x, count as u32);
                }
                let code = match op {
                    Binary::ShiftLeft => general!(width, VEX_Shlx, r, rm, r),
                    Binary::ShiftRight => general!(width, VEX_Sarx, r, rm, r),
                    _ => general!(width, VEX_Shrx, r, rm, r),
                };
                let sources = [self.operand(x), self.register(y).read()];
                self.compute(code, width, sources)
            }
        }
    }

    pub(super) fn trailing_zeros(&mut self, x: Value) -> Register {
        let (width, x) = (Width::of(self.kind(x)), self.operand(x));
        self.compute(general!(width, Tzcnt, r, rm), width, [x])
    }

    /// The encoding among those of `arithmetic!` that suits `y`, and `y` for it.
    pub(super) fn second_operand(&mut self, codes: [Code; 3], y: Value) -> (Code, Argument) {
        match self.immediate(y) {
            Some(y_bits) => {
                Argument::shortest(Width::of(self.kind(y)), [codes[1], codes[2]], y_bits)
            }
            None => (codes[0], self.operand(y)),
        }
    }

    fn arithmetic(&mut self, codes: [Code; 3], x: Value, y: Value) -> Register {
        let (x, (code, y)) = (self.register(x), self.second_operand(codes, y));
        self.update(code, x, [y])
    }

    /// The value of an address. It becomes an `add` if the allocation allows.
    pub(super) fn sum(&mut self, width: Width, terms: Indexed) -> Register {
        self.compute(general!(width, Lea, r; m), width, [Argument::Memory(terms)])
    }

    fn add(&mut self, x: Value, y: Value) -> Register {
        let width = Width::of(self.kind(x));
        if let Some(offset) = self.immediate(y) {
            let base = self.register(x).name;
            return self.sum(width, Indexed { base, index: None, offset });
        }
        let scaled = |base: Value, term: Value| match self.deferred(term)? {
            &Op::Binary(Binary::ShiftLeft, index, count) => {
                Some((base, index, 1 << self.bits(count).filter(|&count| count <= 3)?))
            }
            _ => None,
        };
        let (base, index, scale) = match scaled(x, y).or(scaled(y, x)) {
            Some(terms) => terms,
            None if self.is_in_memory(y) => return self.arithmetic(arithmetic!(width, Add), x, y),
            None => (x, y, 1),
        };
        let (base, index) = (self.register(base), self.register(index));
        if scale == 1 && self.lifetime(base.name).is_carried && self.dies(base.name) {
            // A stride that was spilled can stay in memory.
            return self.update(general!(width, Add, r, rm), base, [index.either()]);
        }
        self.sum(width, Indexed { base: base.name, index: Some((index.name, scale)), offset: 0 })
    }

    fn multiply(&mut self, x: Value, y: Value) -> Register {
        let width = Width::of(self.kind(x));
        match self.immediate(y) {
            Some(factor @ (3 | 5 | 9)) => {
                let base = self.register(x).name;
                self.sum(width, Indexed { base, index: Some((base, factor as u8 - 1)), offset: 0 })
            }
            Some(factor) => {
                let codes =
                    [general!(width, Imul, r, rm; imm8), general!(width, Imul, r, rm; imm32)];
                let ((code, factor), x) =
                    (Argument::shortest(width, codes, factor), self.operand(x));
                self.compute(code, width, [x, factor])
            }
            None => {
                let (x, y) = (self.register(x), self.operand(y));
                self.update(general!(width, Imul, r, rm), x, [y])
            }
        }
    }

    fn shift(&mut self, op: Binary, x: Register, count: u32) -> Register {
        let code = match op {
            _ if count == 0 => return x,
            Binary::ShiftLeft => general!(x.width, Shl, rm; imm8),
            Binary::ShiftRight => general!(x.width, Sar, rm; imm8),
            _ => general!(x.width, Shr, rm; imm8),
        };
        self.update(code, x, [Argument::byte(count as u8)])
    }

    /// A scalar `I32` as an `I64`.
    pub(super) fn extend(&mut self, x: Value, is_signed: bool) -> Register {
        // The load of an unsigned byte or half has cleared the rest of its register.
        if let Op::Load { place: Place { memory: Memory::U8 | Memory::U16, .. }, .. } =
            self.function[x].op
            && self.deferred(x).is_some()
        {
            return self.register(x).at(Width::Qword);
        }
        let x = self.operand(x);
        match is_signed {
            true => self.compute(Code::Movsxd_r64_rm32, Width::Qword, [x]),
            false => self.compute(Code::Mov_r32_rm32, Width::Dword, [x]).at(Width::Qword),
        }
    }

    /// A multiplication or a division of `rdx:rax`. Gives the new `rax` and `rdx`.
    fn double_width(&mut self, code: Code, inputs: &[Register], y: Argument) -> [Register; 2] {
        let outputs = [(); 2].map(|()| self.fresh(inputs[0].width));
        let uses = inputs.iter().zip([RAX, RDX]).map(|(x, at)| Operand::reg_fixed_use(x.name, at));
        let results =
            outputs.iter().zip([RAX, RDX]).map(|(x, at)| Operand::reg_fixed_def(x.name, at));
        self.emit_with(code, [y], &uses.chain(results).collect::<Vec<_>>());
        outputs
    }

    fn divide(&mut self, x: Value, y: Value, is_signed: bool) -> Register {
        let width = Width::of(self.kind(x));
        if let Some(divisor @ 2..) = self.signed(y) {
            let x =
                if width == Width::Dword { self.extend(x, is_signed) } else { self.register(x) };
            return self.divide_by_constant(x, divisor as u64, is_signed).at(width);
        }
        let (low, y) = (self.register(x), self.register(y));
        let (code, high) = match is_signed {
            true => {
                (general!(width, Idiv, rm), self.shift(Binary::ShiftRight, low, width.pick(31, 63)))
            }
            false => (general!(width, Div, rm), self.constant(Lane::I64, 0, width)),
        };
        self.double_width(code, &[low, high], y.read())[0]
    }

    /// Multiplies by a 65-bit reciprocal, after Granlund and Montgomery. `divisor` is from 2 to
    /// `i64::MAX`.
    fn divide_by_constant(&mut self, x: Register, divisor: u64, is_signed: bool) -> Register {
        use Binary::{ShiftRight, ShiftRightUnsigned};
        let bits = (divisor - 1).ilog2() + 1;
        let add = |this: &mut Self, x: Register, y: Register| {
            this.sum(Width::Qword, Indexed { base: x.name, index: Some((y.name, 1)), offset: 0 })
        };
        if is_signed && divisor.is_power_of_two() {
            let sign = self.shift(ShiftRight, x, 63);
            let bias = self.shift(ShiftRightUnsigned, sign, 64 - bits);
            let biased = add(self, x, bias);
            return self.shift(ShiftRight, biased, bits);
        }
        // The top bit of the reciprocal does not fit, so `x` is added to the product for it.
        let power = 64 + bits - u32::from(is_signed);
        let reciprocal = ((1u128 << power) / u128::from(divisor) + 1) as u64;
        let reciprocal = self.constant(Lane::I64, reciprocal, Width::Qword);
        let code = if is_signed { Code::Imul_rm64 } else { Code::Mul_rm64 };
        let [_, high] = self.double_width(code, &[reciprocal], x.read());
        if is_signed {
            let product = add(self, high, x);
            let floor = self.shift(ShiftRight, product, bits - 1);
            let is_negative = self.shift(ShiftRightUnsigned, x, 63);
            return add(self, floor, is_negative);
        }
        let difference = self.update(Code::Sub_r64_rm64, x, [high.either()]);
        let half = self.shift(ShiftRightUnsigned, difference, 1);
        let mean = add(self, half, high);
        self.shift(ShiftRightUnsigned, mean, bits - 1)
    }
}
