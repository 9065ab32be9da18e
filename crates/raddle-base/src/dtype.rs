//! Element types and their promotion.

use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// A real and an imaginary `f32`.
    Complex64,
    /// A real and an imaginary `f64`.
    Complex128,
}

/// A family of element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

impl DType {
    /// Every element type.
    pub const ALL: [DType; 15] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Complex64, Complex128]
    };

    /// Every type that is not complex. Graphs and kernels have no others.
    pub const REAL: [DType; 13] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
    };

    /// The family that this type belongs to.
    pub const fn kind(self) -> Kind {
        use DType::*;
        match self {
            Bool => Kind::Bool,
            I8 | I16 | I32 | I64 => Kind::Signed,
            U8 | U16 | U32 | U64 => Kind::Unsigned,
            F16 | BF16 | F32 | F64 => Kind::Float,
            Complex64 | Complex128 => Kind::Complex,
        }
    }

    /// The bytes that one element takes in memory.
    pub const fn bytes(self) -> usize {
        use DType::*;
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | Complex64 => 8,
            Complex128 => 16,
        }
    }

    /// The bits that one element takes in memory.
    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// Whether this is a floating-point type, real or complex.
    pub const fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of each part of a complex type. Any other type is its own.
    pub const fn real_part(self) -> DType {
        match self {
            DType::Complex64 => DType::F32,
            DType::Complex128 => DType::F64,
            other => other,
        }
    }

    /// The narrowest complex type that NumPy computes a function of this type in.
    pub const fn to_complex(self) -> DType {
        match self.real_part().to_float() {
            DType::F64 => DType::Complex128,
            _ => DType::Complex64,
        }
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The least and greatest value of an integer type or `Bool`.
    pub const fn integer_range(self) -> (i128, i128) {
        match self.kind() {
            Kind::Bool => (0, 1),
            Kind::Signed => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.real_part().bits()) - 1),
        }
    }

    /// The type in which sums and products of this type are accumulated.
    pub const fn accumulator(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            other => other,
        }
    }

    /// The narrowest floating-point type that NumPy computes a function of this type in.
    pub const fn to_float(self) -> DType {
        match self.bytes() {
            _ if self.is_inexact() => self,
            1 => DType::F16,
            2 => DType::F32,
            _ => DType::F64,
        }
    }

    /// The type of a result computed from both types, by NumPy 2's rules.
    pub fn promote(self, other: DType) -> DType {
        let (low, high) = (self.min(other), self.max(other));
        match (low.kind(), high.kind()) {
            (Kind::Bool, _) => high,
            (_, Kind::Complex) => low.to_complex().max(high),
            (Kind::Float, _) if (low, high) == (DType::F16, DType::BF16) => DType::F32,
            (first, second) if first == second => high,
            (_, Kind::Float) if low.bytes() == 1 => high,
            (_, Kind::Float) => low.to_float().promote(high),
            _ => low.max(match high {
                DType::U8 => DType::I16,
                DType::U16 => DType::I32,
                DType::U32 => DType::I64,
                _ => DType::F64,
            }),
        }
    }

    /// The type of a result computed from this type and a weak one, such as a host scalar's.
    pub fn promote_weak(self, weak: DType) -> DType {
        let level = |dtype: DType| u8::from(dtype != DType::Bool) + u8::from(dtype.is_inexact());
        match weak.kind() {
            Kind::Complex if self.is_inexact() => self.to_complex(),
            Kind::Complex => DType::Complex128,
            _ if level(weak) <= level(self) => self,
            Kind::Float => DType::F64,
            _ => DType::I64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::DType::*;

    #[test]
    fn promotion_follows_numpy() {
        let cases = [
            (Bool, U8, U8),
            (I8, U8, I16),
            (I64, U32, I64),
            (I8, U64, F64),
            (U8, F16, F16),
            (I8, BF16, BF16),
            (I16, F16, F32),
            (I32, F32, F64),
            (F16, BF16, F32),
            (U16, U32, U32),
            (I16, Complex64, Complex64),
            (I32, Complex64, Complex128),
            (F64, Complex64, Complex128),
        ];
        for (left, right, want) in cases {
            assert_eq!((left.promote(right), right.promote(left)), (want, want));
        }
        assert_eq!((F16.promote_weak(F64), U8.promote_weak(I64)), (F16, U8));
        assert_eq!((I8.promote_weak(F64), Bool.promote_weak(I64)), (F64, I64));
        assert_eq!([F32, I8].map(|x| x.promote_weak(Complex128)), [Complex64, Complex128]);
        assert_eq!(Complex64.promote_weak(F64), Complex64);
    }
}
