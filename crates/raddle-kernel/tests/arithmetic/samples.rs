//! Operands at which an implementation is likely to go wrong.

use fastrand::Rng;
use raddle_base::{DType, Scalar};
use std::f64::consts::{FRAC_PI_2, LN_2, PI, SQRT_2};

/// The values that meet each other in binary operations.
pub fn special(dtype: DType) -> Vec<Scalar> {
    if dtype == DType::Bool {
        return vec![false.into(), true.into()];
    }
    if dtype.is_integer() {
        let top = 1i128 << (dtype.bits() - 1);
        let bits = i128::from(dtype.bits());
        let values = [0, 1, 2, 3, 7, 10, 16, 255, bits - 1, bits, top / 2, top / 3, top - 1, top];
        let signed = values.into_iter().flat_map(|value| [value, -value]);
        return signed.map(|value| Scalar::from_integer(dtype, value)).collect();
    }
    let ordinary = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 7.0, 1000.0, f64::INFINITY];
    let infinity = Scalar::from_float(dtype, f64::INFINITY).bits();
    let normal = 1 << infinity.trailing_zeros();
    let edges = [1, 3, normal - 1, normal, infinity - normal, infinity - 1, infinity + normal - 3];
    let magnitudes = ordinary.map(|value| Scalar::from_float(dtype, value).bits());
    let sign = 1 << (dtype.bits() - 1);
    let signed = magnitudes.into_iter().chain(edges).flat_map(|bits| [bits, bits | sign]);
    signed.map(|bits| Scalar::from_bits(dtype, bits)).collect()
}

/// Values around the limits of conversions and of the pieces of the elementary functions.
pub fn thresholds(dtype: DType) -> Vec<Scalar> {
    let centres: Vec<_> = if dtype.is_float() {
        let powers = [-54, -28, -25, -13, -1, 0, 7, 8, 13, 15, 16, 17, 28, 30, 31, 32, 53, 63, 64];
        let exponents = [0.5, 126.0, 128.0, 129.0, 149.0, 150.0, 1022.0, 1024.0, 1025.0, 1075.0];
        // The last two are the floats that come nearest to a multiple of a quarter turn.
        let angles =
            [FRAC_PI_2, PI, 16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797)];
        let all = powers.map(|power| 2f64.powi(power)).into_iter().chain(angles);
        let all = all.chain(exponents.map(|n| n * LN_2)).chain([0.7, 2.5, 4.0, 6.0, SQRT_2]);
        all.flat_map(|value| [value, -value]).map(|x| Scalar::from_float(dtype, x)).collect()
    } else {
        // Ties between two floats, where rounding twice would show.
        let ties = [25, 31, 52, 53, 54, 62, 63].map(|top| [24, 53].map(|digits| (top, digits)));
        let ties = ties.into_iter().flatten().map(|(top, digits)| 1 << top | 1 << top >> digits);
        ties.flat_map(|tie: i128| [tie, -tie]).map(|tie| Scalar::from_integer(dtype, tie)).collect()
    };
    let around = |centre: Scalar| {
        [-1, 0, 1].map(|step| Scalar::from_bits(dtype, centre.bits().wrapping_add_signed(step)))
    };
    centres.into_iter().flat_map(around).collect()
}

/// A value of any magnitude, but most often a modest one.
pub fn random(dtype: DType, rng: &mut Rng) -> Scalar {
    match rng.u8(..3) {
        0 => Scalar::from_bits(dtype, rng.u64(..)),
        _ if !dtype.is_float() => {
            Scalar::from_integer(dtype, (rng.i64(..) >> rng.u32(..64)).into())
        }
        1 => Scalar::from_float(dtype, rng.f64() * 4.0 - 2.0),
        _ => Scalar::from_float(dtype, (rng.f64() - 0.5) * 2f64.powi(rng.i32(-12..12))),
    }
}
