//! The EVEX forms of the VEX opcodes that selection names.
//!
//! Only EVEX reaches 512 bits, the upper 16 registers and the mask registers, but VEX is shorter.
//! So selection names a VEX opcode where there is one, and the encoder takes the EVEX form if the
//! operands turn out to need it. An opcode that has none here is kept to the lower 16 registers.

use iced_x86::{Code, EncodingKind, Instruction, Register};

/// The vector registers that VEX can name.
pub const VEX_REGISTERS: usize = 16;

/// Each row is some stems, and the endings that make opcodes of them. A packed row has the VEX
/// endings for 128 and 256 bits, then the EVEX endings for 128, 256 and 512.
macro_rules! forms {
    (
        packed { $([$($stem:ident)*] $vex128:ident $vex256:ident
            => $evex128:ident $evex256:ident $evex512:ident;)* }
        single { $([$($single:ident)*] $vex:ident => $evex:ident;)* }
    ) => { pastey::paste! {
        /// The EVEX opcode that does the same as a VEX one.
        fn twin(code: Code) -> Option<Code> {
            Some(match code {
                $($(Code::[<VEX_ $stem $vex128>] => Code::[<EVEX_ $stem $evex128>],)*)*
                $($(Code::[<VEX_ $stem $vex256>] => Code::[<EVEX_ $stem $evex256>],)*)*
                $($(Code::[<VEX_ $single $vex>] => Code::[<EVEX_ $single $evex>],)*)*
                _ => return None,
            })
        }

        /// The opcode for 512 bits, given the VEX one for 256.
        pub fn doubled(code: Code) -> Code {
            match code {
                $($(Code::[<VEX_ $stem $vex256>] => Code::[<EVEX_ $stem $evex512>],)*)*
                _ => unreachable!("{code:?} has no form for 512 bits"),
            }
        }
    } };
}

forms! {
    packed {
        [Vadd Vsub Vmul Vdiv Vfmadd132 Vfmadd213 Vfmadd231 Vfmsub132 Vfmsub213 Vfmsub231
            Vfnmadd132 Vfnmadd213 Vfnmadd231 Vfnmsub132 Vfnmsub213 Vfnmsub231]
            ps_xmm_xmm_xmmm128 ps_ymm_ymm_ymmm256
            => ps_xmm_k1z_xmm_xmmm128b32 ps_ymm_k1z_ymm_ymmm256b32 ps_zmm_k1z_zmm_zmmm512b32_er;
        [Vadd Vsub Vmul Vdiv Vfmadd132 Vfmadd213 Vfmadd231 Vfmsub132 Vfmsub213 Vfmsub231
            Vfnmadd132 Vfnmadd213 Vfnmadd231 Vfnmsub132 Vfnmsub213 Vfnmsub231]
            pd_xmm_xmm_xmmm128 pd_ymm_ymm_ymmm256
            => pd_xmm_k1z_xmm_xmmm128b64 pd_ymm_k1z_ymm_ymmm256b64 pd_zmm_k1z_zmm_zmmm512b64_er;
        [Vminps Vmaxps] _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => _xmm_k1z_xmm_xmmm128b32 _ymm_k1z_ymm_ymmm256b32 _zmm_k1z_zmm_zmmm512b32_sae;
        [Vminpd Vmaxpd] _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => _xmm_k1z_xmm_xmmm128b64 _ymm_k1z_ymm_ymmm256b64 _zmm_k1z_zmm_zmmm512b64_sae;
        [Vandps Vandnps Vorps Vxorps Vunpcklps Vunpckhps Vpermilps
            Vpaddd Vpsubd Vpmulld Vpminsd Vpmaxsd Vpsllvd Vpsrlvd Vpsravd]
            _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => _xmm_k1z_xmm_xmmm128b32 _ymm_k1z_ymm_ymmm256b32 _zmm_k1z_zmm_zmmm512b32;
        [Vpaddb Vpaddw Vpsubb Vpsubw Vpmullw Vpminsb Vpminub Vpminsw Vpminuw Vpmaxsb Vpmaxub
            Vpmaxsw Vpmaxuw] _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => _xmm_k1z_xmm_xmmm128 _ymm_k1z_ymm_ymmm256 _zmm_k1z_zmm_zmmm512;
        [Vpand Vpandn Vpor Vpxor] _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => d_xmm_k1z_xmm_xmmm128b32 d_ymm_k1z_ymm_ymmm256b32 d_zmm_k1z_zmm_zmmm512b32;
        [Vunpckhpd Vpaddq Vpsubq Vpsllvq Vpsrlvq] _xmm_xmm_xmmm128 _ymm_ymm_ymmm256
            => _xmm_k1z_xmm_xmmm128b64 _ymm_k1z_ymm_ymmm256b64 _zmm_k1z_zmm_zmmm512b64;
        [Vshufps] _xmm_xmm_xmmm128_imm8 _ymm_ymm_ymmm256_imm8
            => _xmm_k1z_xmm_xmmm128b32_imm8 _ymm_k1z_ymm_ymmm256b32_imm8
            _zmm_k1z_zmm_zmmm512b32_imm8;
        [Vpermilps] _xmm_xmmm128_imm8 _ymm_ymmm256_imm8
            => _xmm_k1z_xmmm128b32_imm8 _ymm_k1z_ymmm256b32_imm8 _zmm_k1z_zmmm512b32_imm8;
        [Vpslld Vpsrld Vpsrad] _xmm_xmm_imm8 _ymm_ymm_imm8
            => _xmm_k1z_xmmm128b32_imm8 _ymm_k1z_ymmm256b32_imm8 _zmm_k1z_zmmm512b32_imm8;
        [Vpsllq Vpsrlq] _xmm_xmm_imm8 _ymm_ymm_imm8
            => _xmm_k1z_xmmm128b64_imm8 _ymm_k1z_ymmm256b64_imm8 _zmm_k1z_zmmm512b64_imm8;
        [Vsqrtps Vcvtdq2ps] _xmm_xmmm128 _ymm_ymmm256
            => _xmm_k1z_xmmm128b32 _ymm_k1z_ymmm256b32 _zmm_k1z_zmmm512b32_er;
        [Vsqrtpd] _xmm_xmmm128 _ymm_ymmm256
            => _xmm_k1z_xmmm128b64 _ymm_k1z_ymmm256b64 _zmm_k1z_zmmm512b64_er;
        [Vcvttps2dq] _xmm_xmmm128 _ymm_ymmm256
            => _xmm_k1z_xmmm128b32 _ymm_k1z_ymmm256b32 _zmm_k1z_zmmm512b32_sae;
        [V] roundps_xmm_xmmm128_imm8 roundps_ymm_ymmm256_imm8
            => rndscaleps_xmm_k1z_xmmm128b32_imm8 rndscaleps_ymm_k1z_ymmm256b32_imm8
            rndscaleps_zmm_k1z_zmmm512b32_imm8_sae;
        [V] roundpd_xmm_xmmm128_imm8 roundpd_ymm_ymmm256_imm8
            => rndscalepd_xmm_k1z_xmmm128b64_imm8 rndscalepd_ymm_k1z_ymmm256b64_imm8
            rndscalepd_zmm_k1z_zmmm512b64_imm8_sae;
        [Vmovaps Vmovups Vmovsldup] _xmm_xmmm128 _ymm_ymmm256
            => _xmm_k1z_xmmm128 _ymm_k1z_ymmm256 _zmm_k1z_zmmm512;
        [Vmovaps Vmovups] _xmmm128_xmm _ymmm256_ymm
            => _xmmm128_k1z_xmm _ymmm256_k1z_ymm _zmmm512_k1z_zmm;
        [Vmovntps] _m128_xmm _m256_ymm => _m128_xmm _m256_ymm _m512_zmm;
        [Vpmovsxbd Vpmovzxbd] _xmm_xmmm32 _ymm_xmmm64
            => _xmm_k1z_xmmm32 _ymm_k1z_xmmm64 _zmm_k1z_xmmm128;
        [Vpmovsxwd Vpmovzxwd] _xmm_xmmm64 _ymm_xmmm128
            => _xmm_k1z_xmmm64 _ymm_k1z_xmmm128 _zmm_k1z_ymmm256;
        [Vcvtph2ps] _xmm_xmmm64 _ymm_xmmm128
            => _xmm_k1z_xmmm64 _ymm_k1z_xmmm128 _zmm_k1z_ymmm256_sae;
        [Vcvtps2ph] _xmmm64_xmm_imm8 _xmmm128_ymm_imm8
            => _xmmm64_k1z_xmm_imm8 _xmmm128_k1z_ymm_imm8 _ymmm256_k1z_zmm_imm8_sae;
    }
    single {
        [Vadd Vsub Vmul Vdiv Vsqrt Vfmadd132 Vfmadd213 Vfmadd231 Vfmsub132 Vfmsub213 Vfmsub231
            Vfnmadd132 Vfnmadd213 Vfnmadd231 Vfnmsub132 Vfnmsub213 Vfnmsub231]
            ss_xmm_xmm_xmmm32 => ss_xmm_k1z_xmm_xmmm32_er;
        [Vadd Vsub Vmul Vdiv Vsqrt Vfmadd132 Vfmadd213 Vfmadd231 Vfmsub132 Vfmsub213 Vfmsub231
            Vfnmadd132 Vfnmadd213 Vfnmadd231 Vfnmsub132 Vfnmsub213 Vfnmsub231]
            sd_xmm_xmm_xmmm64 => sd_xmm_k1z_xmm_xmmm64_er;
        [Vminss Vmaxss Vcvtss2sd] _xmm_xmm_xmmm32 => _xmm_k1z_xmm_xmmm32_sae;
        [Vminsd Vmaxsd] _xmm_xmm_xmmm64 => _xmm_k1z_xmm_xmmm64_sae;
        [Vcvtsd2ss] _xmm_xmm_xmmm64 => _xmm_k1z_xmm_xmmm64_er;
        [Vucomiss] _xmm_xmmm32 => _xmm_xmmm32_sae;
        [Vucomisd] _xmm_xmmm64 => _xmm_xmmm64_sae;
        [Vmovss] _xmm_m32 => _xmm_k1z_m32;
        [Vmovss] _m32_xmm => _m32_k1_xmm;
        [Vmovsd] _xmm_m64 => _xmm_k1z_m64;
        [Vmovsd] _m64_xmm => _m64_k1_xmm;
        [Vmovhps] _m64_xmm => _m64_xmm;
        [Vmovd] _xmm_rm32 => _xmm_rm32;
        [Vmovd] _rm32_xmm => _rm32_xmm;
        [Vmovq] _xmm_rm64 => _xmm_rm64;
        [Vmovq] _rm64_xmm => _rm64_xmm;
        [Vextractps Vpextrd] _rm32_xmm_imm8 => _rm32_xmm_imm8;
        [Vpextrq] _rm64_xmm_imm8 => _rm64_xmm_imm8;
        [Vextract] f128_xmmm128_ymm_imm8 => f32x4_xmmm128_k1z_ymm_imm8;
    }
}

/// Whether `code` can name only the first [`VEX_REGISTERS`] vector registers.
pub fn is_confined(code: Code) -> bool {
    code.encoding() == EncodingKind::VEX && twin(code).is_none()
}

/// The bytes that `code` reads from memory to repeat in every lane, or 0 if it cannot.
pub fn broadcast_bytes(code: Code) -> usize {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    instruction.set_is_broadcast(true);
    instruction.memory_size().size()
}

/// `instruction` in its EVEX form, if its operands need that.
pub fn promote(mut instruction: Instruction) -> Instruction {
    let is_upper = |x: Register| x.is_vector_register() && x.number() >= VEX_REGISTERS;
    if let Some(code) = twin(instruction.code())
        && (instruction.has_op_mask() || (0..4).any(|x| is_upper(instruction.op_register(x))))
    {
        instruction.set_code(code);
    }
    instruction
}
