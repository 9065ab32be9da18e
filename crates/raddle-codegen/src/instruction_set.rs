//! The instruction sets that there are native back ends for.

use crate::BackEnd;
use raddle_kernel::Target;

/// The instructions that code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstructionSet {
    /// x86-64 with AVX2, FMA, F16C, BMI1 and BMI2.
    Avx2,
    /// Those, and AVX-512 F, DQ, BW and VL.
    Avx512,
    /// ARMv8.0 in 64 bits, with NEON.
    Neon,
}

impl InstructionSet {
    /// Every one.
    pub const ALL: [InstructionSet; 3] =
        [InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Neon];

    /// The machine that functions must be made for.
    pub const fn target(self) -> Target {
        match self {
            InstructionSet::Avx2 => Target::AVX2,
            InstructionSet::Avx512 => Target::AVX512,
            InstructionSet::Neon => Target::NEON,
        }
    }

    /// Whether this processor can run the code.
    pub fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        match self {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => {
                has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2")
            }
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => {
                let has_avx512 =
                    has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
                has_avx512 && InstructionSet::Avx2.is_supported()
            }
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            InstructionSet::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }

    /// What makes the code, if the crate was built with the feature for it.
    pub fn back_end(self) -> Option<BackEnd> {
        match self {
            #[cfg(feature = "x86")]
            InstructionSet::Avx2 => Some(crate::x86::AVX2),
            #[cfg(feature = "x86")]
            InstructionSet::Avx512 => Some(crate::x86::AVX512),
            #[cfg(feature = "aarch64")]
            InstructionSet::Neon => Some(crate::aarch64::NEON),
            #[cfg(not(all(feature = "aarch64", feature = "x86")))]
            _ => None,
        }
    }
}
