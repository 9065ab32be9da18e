//! Arithmetic on 64-bit integers, and conversions between 32-bit and 64-bit lanes.

use super::Selector;
use crate::x86::instruction::{Argument, Register, Width};
use iced_x86::Code::*;
use raddle_kernel::{Binary, Conversion, Lane, Type, Value};

impl<const AVX512: bool> Selector<'_, AVX512> {
    /// The operations that take AVX2 several instructions.
    pub(super) fn wide_integer_binary(
        &mut self,
        op: Binary,
        x: Value,
        y: Value,
    ) -> Option<Register> {
        if self.kind(x).lane != Lane::I64 {
            return None;
        }
        let code = match (op, self.bits(y)) {
            (Binary::Multiply, _) => EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
            (Binary::Lesser, _) => EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
            (Binary::Greater, _) => EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
            (Binary::ShiftRight, Some(count)) => {
                let sources = [self.operand(x), Argument::byte(count as u8)];
                return Some(self.compute(
                    EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8,
                    Width::Zmm,
                    sources,
                ));
            }
            (Binary::ShiftRight, None) => {
                return Some(self.apply(EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64, x, y));
            }
            _ => return None,
        };
        Some(self.apply_commuted(code, x, y))
    }

    /// The conversions of numbers that have 64-bit lanes on either side.
    pub(super) fn convert_width(
        &mut self,
        conversion: Conversion,
        x: Value,
        to: Type,
    ) -> Option<Register> {
        use {Conversion::*, Lane::*};
        let code = match (conversion, self.kind(x).lane, to.lane) {
            (Resize, F32, F64) => EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
            (Resize, F64, F32) => EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
            (Resize, I32, I64) => EVEX_Vpmovsxdq_zmm_k1z_ymmm256,
            (Resize, I64, I32) => {
                let x = self.register(x).read();
                return Some(self.compute(EVEX_Vpmovqd_ymmm256_k1z_zmm, Width::Ymm, [x]));
            }
            (ZeroExtend, ..) => EVEX_Vpmovzxdq_zmm_k1z_ymmm256,
            (ToFloat, I32, F64) => EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er,
            (ToFloat, I64, F32) => EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er,
            (ToFloat, I64, F64) => EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er,
            (ToInteger, F64, I32) => EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae,
            (ToInteger, F32, I64) => EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae,
            (ToInteger, F64, I64) => EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae,
            _ => return None,
        };
        let x = self.operand(x);
        Some(self.compute(code, Width::of(to), [x]))
    }
}
