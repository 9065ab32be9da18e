//! Changes of lane type.

use super::Selector;
use super::memory::extending_code;
use crate::x86::instruction::{Argument, Register, Width};
use crate::x86::opcodes::{binary, unary};
use iced_x86::Code::{self, *};
use raddle_kernel::{Conversion, Lane, Memory, Op, Place, Type, Value};
use regalloc2::RegClass;

/// The operand of `vcvtps2ph` that rounds to nearest.
pub(super) const TO_NEAREST: u8 = 0;

/// The instruction that converts floats in a register of this width to `f16`.
pub(super) fn to_half_code(width: Width) -> Code {
    width.opcode(VEX_Vcvtps2ph_xmmm64_xmm_imm8, VEX_Vcvtps2ph_xmmm128_ymm_imm8)
}

impl<const AVX512: bool> Selector<'_, AVX512> {
    pub(super) fn convert(&mut self, conversion: Conversion, x: Value, to: Type) -> Register {
        let (from, width) = (self.kind(x), Width::of(to));
        let code = match conversion {
            Conversion::Bits => return self.register_at(x, width),
            Conversion::Resize if from == to => return self.register(x),
            Conversion::FromHalf => return self.widen_half(x),
            Conversion::ToHalf => return self.round_to_half(x),
            _ if to.lanes == 1 => return self.convert_scalar(conversion, x, to),
            Conversion::Resize => match to.lane {
                Lane::F64 => VEX_Vcvtps2pd_ymm_xmmm128,
                Lane::F32 => VEX_Vcvtpd2ps_xmm_ymmm256,
                Lane::I64 | Lane::Mask64 => VEX_Vpmovsxdq_ymm_xmmm128,
                Lane::I32 | Lane::Mask32 => {
                    const EVEN_LANES: u8 = 0b10_00_10_00;
                    let x = self.register(x);
                    let (low, high) = (x.at(Width::Xmm).read(), self.high_half(x).read());
                    let sources = [low, high, Argument::byte(EVEN_LANES)];
                    return self.compute(binary!(width, Vshufps, imm8), width, sources);
                }
            },
            Conversion::ZeroExtend => VEX_Vpmovzxdq_ymm_xmmm128,
            Conversion::ToFloat if to.lane == Lane::F64 => VEX_Vcvtdq2pd_ymm_xmmm128,
            Conversion::ToFloat => unary!(width, Vcvtdq2ps),
            Conversion::ToInteger if from.lane == Lane::F64 => VEX_Vcvttpd2dq_xmm_ymmm256,
            Conversion::ToInteger => unary!(width, Vcvttps2dq),
        };
        let x = self.operand(x);
        self.compute(code, width, [x])
    }

    /// The instructions that give a float keep the other lanes of their first source, so that is
    /// either the value itself or a zero, which waits for nothing.
    fn convert_scalar(&mut self, conversion: Conversion, x: Value, to: Type) -> Register {
        let (from, width) = (self.kind(x), Width::of(to));
        let is_in_vector = match self.computed(x) {
            Some(register) => register.class() == RegClass::Float,
            None => self.is_vector_mask(x),
        };
        match (conversion, to.lane) {
            (Conversion::ToFloat, _) => {
                let [narrow, wide] = match to.lane {
                    Lane::F32 => [VEX_Vcvtsi2ss_xmm_xmm_rm32, VEX_Vcvtsi2ss_xmm_xmm_rm64],
                    _ => [VEX_Vcvtsi2sd_xmm_xmm_rm32, VEX_Vcvtsi2sd_xmm_xmm_rm64],
                };
                let (x, zero) = (self.operand(x), self.constant(to.lane, 0, width));
                self.combine(Width::of(from).pick(narrow, wide), zero, x)
            }
            (Conversion::ToInteger, _) => {
                let code = match from.lane {
                    Lane::F32 => width.pick(VEX_Vcvttss2si_r32_xmmm32, VEX_Vcvttss2si_r64_xmmm32),
                    _ => width.pick(VEX_Vcvttsd2si_r32_xmmm64, VEX_Vcvttsd2si_r64_xmmm64),
                };
                let x = self.operand(x);
                self.compute(code, width, [x])
            }
            (_, Lane::F32 | Lane::F64) => {
                let code = match to.lane {
                    Lane::F32 => VEX_Vcvtsd2ss_xmm_xmm_xmmm64,
                    _ => VEX_Vcvtss2sd_xmm_xmm_xmmm32,
                };
                let x = self.register(x);
                self.combine(code, x, x.read())
            }
            (_, Lane::Mask32) if is_in_vector => self.vector(x),
            (_, Lane::Mask64) if is_in_vector => {
                let x = self.vector(x);
                self.compute(unary!(Width::Xmm, Vmovsldup), Width::Xmm, [x.read()])
            }
            (_, Lane::I32 | Lane::Mask32) => self.register(x).at(width),
            (_, Lane::I64 | Lane::Mask64) => self.extend(x, conversion == Conversion::Resize),
        }
    }

    fn widen_half(&mut self, x: Value) -> Register {
        let kind = self.kind(x);
        let width = Width::vector(kind);
        let halves = match self.deferred(x) {
            _ if kind.lanes == 1 => self.vector(x).read(),
            Some(Op::Load { place: Place { memory: Memory::U16, count: None, .. }, .. }) => {
                Argument::Memory(self.source(x))
            }
            _ if AVX512 => {
                let x = self.register(x).read();
                self.compute(width.words_of_lanes(), width.half(), [x]).read()
            }
            _ => {
                let x = self.register(x);
                let high = if width == Width::Ymm { self.high_half(x) } else { x };
                self.combine(binary!(Width::Xmm, Vpackusdw), x.at(Width::Xmm), high.read()).read()
            }
        };
        let code = width.opcode(VEX_Vcvtph2ps_xmm_xmmm64, VEX_Vcvtph2ps_ymm_xmmm128);
        self.compute(code, width, [halves])
    }

    fn round_to_half(&mut self, x: Value) -> Register {
        let (lanes, x) = (self.kind(x).lanes, self.register(x));
        let sources = [x.read(), Argument::byte(TO_NEAREST)];
        let halves = self.compute(to_half_code(x.width), x.width.half(), sources).read();
        if lanes == 1 {
            return self.compute(
                VEX_Vpextrw_r32_xmm_imm8,
                Width::Dword,
                [halves, Argument::byte(0)],
            );
        }
        let code = extending_code(Memory::U16, x.width).expect("halves are narrow");
        self.compute(code, x.width, [halves])
    }
}
