//! One element of any type, and the Rust types that stand for elements.

use crate::{DType, Kind};
use half::{bf16, f16};
use num_complex::Complex;
use std::fmt;

/// One element. Equality and hashing compare bits, so `NaN == NaN` and `0.0 != -0.0`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    bits: u64,
    /// The bits of the imaginary part, which are 0 for a real type.
    imaginary: u64,
}

impl Scalar {
    /// The bits of an `f64` that an `f32` has no room for. If they are first folded into the next, it rounds to
    /// `f16` through `f32` as it would at once.
    pub const BEYOND_F32: u64 = (1 << 29) - 1;

    /// The element whose memory holds the low bits of `bits`. Any non-zero byte is `true`. Of a
    /// complex element they are the real part.
    pub fn from_bits(dtype: DType, bits: u64) -> Scalar {
        let bits = bits & (u64::MAX >> (64 - dtype.real_part().bits()));
        let bits = if dtype == DType::Bool { u64::from(bits != 0) } else { bits };
        Scalar { dtype, bits, imaginary: 0 }
    }

    /// The element of the complex type `dtype` with these real and imaginary parts.
    pub fn from_parts(dtype: DType, parts: [Scalar; 2]) -> Scalar {
        let [bits, imaginary] = parts.map(|part| part.cast(dtype.real_part()).bits);
        Scalar { dtype, bits, imaginary }
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> [Scalar; 2] {
        [self.bits, self.imaginary].map(|bits| Scalar::from_bits(self.dtype.real_part(), bits))
    }

    /// The element's little-endian memory.
    pub fn to_bytes(self) -> impl Iterator<Item = u8> {
        let memory = u128::from(self.imaginary) << self.dtype.real_part().bits();
        (memory | u128::from(self.bits)).to_le_bytes().into_iter().take(self.dtype.bytes())
    }

    /// Reads one little-endian element from the start of `bytes`.
    pub fn read(dtype: DType, bytes: &[u8]) -> Scalar {
        if dtype.is_complex() {
            let part = |start| Scalar::read(dtype.real_part(), &bytes[start..]);
            return Scalar::from_parts(dtype, [0, dtype.bytes() / 2].map(part));
        }
        let mut word = [0; 8];
        word[..dtype.bytes()].copy_from_slice(&bytes[..dtype.bytes()]);
        Scalar::from_bits(dtype, u64::from_le_bytes(word))
    }

    /// Converts an integer: wraps into an integer type, rounds to a float. A 16-bit float is
    /// rounded through `f32`.
    pub fn from_integer(dtype: DType, value: i128) -> Scalar {
        match dtype {
            DType::Bool => Scalar::from(value != 0),
            DType::F64 | DType::Complex128 => Scalar::from_float(dtype, value as f64),
            _ if dtype.is_inexact() => Scalar::from_float(dtype, f64::from(value as f32)),
            _ => Scalar::from_bits(dtype, value as u64),
        }
    }

    /// Converts a float: truncates and saturates into an integer type, where NaN gives 0. A `bf16`
    /// is rounded through `f32`, as PyTorch's is.
    pub fn from_float(dtype: DType, value: f64) -> Scalar {
        match dtype {
            DType::Bool => Scalar::from(value != 0.0),
            DType::F16 => {
                let (bits, spare) = (value.to_bits(), Scalar::BEYOND_F32);
                let odd = f64::from_bits((bits | ((bits & spare) + spare)) & !spare);
                Scalar::from(f16::from_f32(odd as f32))
            }
            DType::BF16 => Scalar::from(bf16::from_f32(value as f32)),
            DType::F32 => Scalar::from(value as f32),
            DType::F64 => Scalar::from(value),
            DType::Complex64 | DType::Complex128 => {
                Scalar::from_parts(dtype, [value.into(), 0.0.into()])
            }
            _ => {
                let (least, greatest) = dtype.integer_range();
                Scalar::from_integer(dtype, (value as i128).clamp(least, greatest))
            }
        }
    }

    /// The element's type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The element's memory, zero-extended, or that of its real part.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or a bool; a float is truncated.
    pub fn to_integer(self) -> i128 {
        let spare = 64 - self.dtype.real_part().bits();
        match self.dtype.kind() {
            Kind::Signed => i128::from((self.bits << spare) as i64 >> spare),
            Kind::Bool | Kind::Unsigned => i128::from(self.bits),
            Kind::Float | Kind::Complex => self.to_float() as i128,
        }
    }

    /// The `f64` nearest to the real part.
    pub fn to_float(self) -> f64 {
        match self.dtype.real_part() {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f64::from(f32::from_bits(self.bits as u32)),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.to_integer() as f64,
        }
    }

    /// Converts to another type, as [`Scalar::from_integer`] and [`Scalar::from_float`] do. A real
    /// number keeps only the real part.
    pub fn cast(self, dtype: DType) -> Scalar {
        match self.dtype.is_inexact() {
            _ if dtype == self.dtype => self,
            _ if dtype.is_complex() => Scalar::from_parts(dtype, self.parts()),
            true if dtype == DType::Bool => self.parts().iter().any(|x| x.to_float() != 0.0).into(),
            true => Scalar::from_float(dtype, self.to_float()),
            false => Scalar::from_integer(dtype, self.to_integer()),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            DType::Bool => write!(formatter, "{}", self.bits != 0),
            DType::F64 => write!(formatter, "{:?}", self.to_float()),
            DType::Complex64 | DType::Complex128 => {
                let [real, imaginary] = self.parts().map(|part| part.to_string());
                let sign = if imaginary.starts_with('-') { "" } else { "+" };
                write!(formatter, "({real}{sign}{imaginary}j)")
            }
            dtype if dtype.is_float() => write!(formatter, "{:?}", self.to_float() as f32),
            _ => write!(formatter, "{}", self.to_integer()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self}_{}", self.dtype)
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type whose memory is that of one [`DType`], without padding.
pub trait Element: Copy + Send + Sync + Into<Scalar> + sealed::Sealed + 'static {
    /// The element type that this Rust type stands for.
    const DTYPE: DType;

    /// Converts as [`Scalar::cast`] does.
    fn from_scalar(scalar: Scalar) -> Self;
}

macro_rules! elements {
    ($($rust:ty, $dtype:ident, $to_bits:expr, $from_bits:expr;)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            fn from_scalar(scalar: Scalar) -> Self {
                $from_bits(scalar.cast(DType::$dtype).bits)
            }
        }

        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Scalar {
                Scalar::from_bits(DType::$dtype, $to_bits(value) as u64)
            }
        }
    )*};
}

elements! {
    bool, Bool, u8::from, |bits| bits != 0;
    i8, I8, i64::from, |bits| bits as i8;
    i16, I16, i64::from, |bits| bits as i16;
    i32, I32, i64::from, |bits| bits as i32;
    i64, I64, i64::from, |bits| bits as i64;
    u8, U8, u64::from, |bits| bits as u8;
    u16, U16, u64::from, |bits| bits as u16;
    u32, U32, u64::from, |bits| bits as u32;
    u64, U64, u64::from, |bits| bits;
    f16, F16, f16::to_bits, |bits| f16::from_bits(bits as u16);
    bf16, BF16, bf16::to_bits, |bits| bf16::from_bits(bits as u16);
    f32, F32, f32::to_bits, |bits| f32::from_bits(bits as u32);
    f64, F64, f64::to_bits, f64::from_bits;
}

macro_rules! complex_elements {
    ($($part:ty, $dtype:ident;)*) => {$(
        impl sealed::Sealed for Complex<$part> {}

        impl Element for Complex<$part> {
            const DTYPE: DType = DType::$dtype;

            fn from_scalar(scalar: Scalar) -> Self {
                let [real, imaginary] = scalar.parts().map(<$part>::from_scalar);
                Complex::new(real, imaginary)
            }
        }

        impl From<Complex<$part>> for Scalar {
            fn from(value: Complex<$part>) -> Scalar {
                Scalar::from_parts(DType::$dtype, [value.re.into(), value.im.into()])
            }
        }
    )*};
}

complex_elements! {
    f32, Complex64;
    f64, Complex128;
}
