//! FFTs against the sums that define them, and finite differences.

use crate::cells::vector;
use crate::complex::{Number, assert_close, cells, check_derivatives, numbers, random};
use raddle::fft::{self, Norm};
use raddle::{Array, DType, ErrorKind, einsum, grad, jit};
use std::f64::consts::PI;

/// The sums that define the spectrum of `row`, cut or padded to `length`, or with `sign` 1 its inverse.
fn fourier_sums(row: &[Number], length: usize, sign: f64) -> Vec<Number> {
    let turn =
        |steps: usize| Number::cis(sign * 2.0 * PI * (steps % length) as f64 / length as f64);
    let term = |k| row.iter().take(length).enumerate().map(|(j, z)| z * turn(j * k)).sum();
    (0..length).map(term).collect()
}

#[test]
fn transforms_match_their_sums() {
    let (values, z) = (numbers(12, 10), random(&[12], 10));
    let (reals, x) = (cells(&z.real()), z.real());
    for length in [1, 2, 7, 12, 16, 101] {
        let (n, half) = (length as f64, length / 2 + 1);
        for (norm, down, up) in
            [(Norm::Backward, 1.0, n), (Norm::Ortho, n.sqrt(), n.sqrt()), (Norm::Forward, n, 1.0)]
        {
            let check = |name: &str, got: Array, want: &[Number]| {
                assert_close(&format!("{name} of {length}, {norm:?}"), &got, want, 1e-12);
            };
            let sums = |row: &[Number], sign| fourier_sums(row, length, sign);
            check("fft", fft::fft(&z, length, 0, norm) * down, &sums(&values, -1.0));
            check("ifft", fft::ifft(&z, length, 0, norm) * up, &sums(&values, 1.0));
            check("rfft", fft::rfft(&x, length, 0, norm) * down, &sums(&reals, -1.0)[..half]);
            check("ihfft", fft::ihfft(&x, length, 0, norm) * up, &sums(&reals, 1.0)[..half]);
            let term = |k: usize| values.get(k).copied().unwrap_or_default();
            let mirrored = |k| if k < half { term(k) } else { term(length - k).conj() };
            let whole: Vec<_> = (0..length).map(mirrored).collect();
            let real_sums = |sign| cells(&vector(&sums(&whole, sign)).real());
            check("irfft", fft::irfft(&z, length, 0, norm) * up, &real_sums(1.0));
            check("hfft", fft::hfft(&z, length, 0, norm) * down, &real_sums(-1.0));
        }
    }
    let single = fft::fft(&z.astype(DType::Complex64), None, -1, Norm::Backward);
    assert_eq!(single.dtype(), DType::Complex64);
    assert_close("single", &single, &fourier_sums(&values, 12, -1.0), 1e-5);
}

#[test]
fn transforms_of_several_axes_are_products_with_fourier_matrices() {
    let (z, norm) = (random(&[3, 4, 5], 11), Norm::Backward);
    let matrix = |length: i64, taken: i64| {
        let steps = raddle::arange(length).outer(raddle::arange(taken));
        (steps * Number::new(0.0, -2.0 * PI / length as f64)).exp()
    };
    let want = einsum("ai,bk,ijk->ajb", &[&matrix(4, 3), &matrix(5, 5), &z]);
    let compiled = jit(|z: &Array| fft::fftn(z, Some(&[-1, 4]), [2, 0], norm));
    assert_close("fftn", &compiled.call(&z).unwrap(), &cells(&want), 1e-12);
    let (x, back) = (z.real(), fft::ifft2(&fft::fft2(&z, None, norm), None, norm));
    assert_close("ifft2", &back, &cells(&z), 1e-13);
    let half = fft::rfftn(&x, None, .., norm);
    assert_close("rfftn", &half, &cells(&fft::fftn(&x, None, .., norm).get((.., .., ..3))), 1e-13);
    assert_close("irfftn", &fft::irfftn(&half, Some(&[3, 4, 5]), .., norm), &cells(&x), 1e-13);
    assert_eq!(fft::irfftn(&half, Some(&[6]), .., norm).dims().unwrap(), [3, 4, 6]);
    assert!(cells(&fft::fft(&z.get(..0), None, 1, norm)).is_empty());

    let first = jit(|z: &Array, count: &Array| {
        fft::fft(&z.get(..count.to_size_in(0..=3).unwrap()), 3, 0, norm).get(0)
    });
    assert_close("run-time", &first.call(&z, 2).unwrap(), &cells(&z.get(..2).sum(0)), 1e-13);
}

#[test]
fn transforms_have_derivatives() {
    let z = random(&[3, 4], 12);
    for length in [5, 6] {
        let norm = Norm::Ortho;
        check_derivatives("fft", |z| fft::fft(z, length, 0, norm), &z);
        check_derivatives("ifft", |z| fft::ifft(z, length, 1, norm), &z);
        check_derivatives("rfft", |x| fft::rfft(x, length, 0, norm), &z.real());
        check_derivatives("irfft", |z| fft::irfft(z, length, 1, norm), &z);
    }
    let power = |x: &Array| fft::rfft2(x, None, Norm::Backward).abs().pow(3).sum(..);
    check_derivatives("second", |x| grad(power)(x) / 100, &z.real());
}

#[test]
fn frequencies_and_shifts_follow_numpy() {
    let list = |x: Array| x.to_vec::<f64>().unwrap();
    let odd = fft::fftfreq(5, 0.2, DType::F64);
    assert_eq!(list(odd.clone()), [0.0, 1.0, 2.0, -2.0, -1.0]);
    assert_eq!(list(fft::fftshift(&odd, ..)), [-2.0, -1.0, 0.0, 1.0, 2.0]);
    assert_eq!(list(fft::ifftshift(&fft::fftshift(&odd, 0), 0)), list(odd));
    assert_eq!(list(fft::fftfreq(4, 1, DType::F64)), [0.0, 0.25, -0.5, -0.25]);
    assert_eq!(list(fft::rfftfreq(4, 1, DType::F64)), [0.0, 0.25, 0.5]);
}

#[test]
fn transforms_refuse_bad_arguments() {
    let (z, norm) = (random(&[2, 1], 13), Norm::Backward);
    let cases = [
        (fft::rfft(&z, None, 0, norm), ErrorKind::Type),
        (fft::fft(&z, 0, 0, norm), ErrorKind::Value),
        (fft::irfft(&z, None, 1, norm), ErrorKind::Value),
        (fft::fft(&z, 1 << 60, 0, norm), ErrorKind::Limit),
        (fft::fftn(&z, Some(&[2, 2, 2]), .., norm), ErrorKind::Shape),
        (fft::irfftn(&z.sum(..), None, .., norm), ErrorKind::Shape),
    ];
    for (row, (result, kind)) in cases.into_iter().enumerate() {
        assert_eq!(result.error().map(|error| error.kind()), Some(kind), "row {row}");
    }
}
