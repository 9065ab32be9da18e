//! Fourier transforms of rows of bytes, by `rustfft` and `realfft`.
//!
//! Those are generic and slow to compile. Nothing public here is generic, so they are compiled once,
//! in this crate.

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use raddle_base::DType;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

/// What a transform takes and gives. None of them scales its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Complex numbers to their spectrum.
    Forward,
    /// The same with the opposite sign in the exponent.
    Backward,
    /// Real numbers to the half of their spectrum that the rest mirrors.
    FromReal,
    /// Half a spectrum to real numbers. The imaginary part of a term that mirrors itself is ignored.
    ToReal,
}

/// A transform of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    /// What it takes and gives.
    pub form: Form,
    /// The number of samples, which is not 0.
    pub length: usize,
    /// The type of a real number or of a part: `F32` or `F64`.
    pub dtype: DType,
}

/// Transforms the first bytes into the second, which are aligned to their elements, and says whether
/// it could.
pub type Plan = Box<dyn Fn(&[u8], &mut [u8]) -> bool + Send + Sync>;

impl Transform {
    /// Chooses an algorithm and computes its tables.
    pub fn plan(self) -> Plan {
        if self.dtype == DType::F32 { self.plan_in::<f32>() } else { self.plan_in::<f64>() }
    }

    fn plan_in<T: FftNum + Pod>(self) -> Plan {
        let complex = |direction| -> Plan {
            let plan = FftPlanner::<T>::new().plan_fft(self.length, direction);
            Box::new(move |row, result| {
                result.copy_from_slice(row);
                plan.process(paired(cast_slice_mut(result)));
                true
            })
        };
        match self.form {
            Form::Forward => complex(FftDirection::Forward),
            Form::Backward => complex(FftDirection::Inverse),
            Form::FromReal => {
                let plan = RealFftPlanner::<T>::new().plan_fft_forward(self.length);
                Box::new(move |row, result| {
                    plan.process(&mut aligned(row), paired(cast_slice_mut(result))).is_ok()
                })
            }
            Form::ToReal => {
                let plan = RealFftPlanner::<T>::new().plan_fft_inverse(self.length);
                Box::new(move |row, result| {
                    let mut parts = aligned::<T>(row);
                    let spectrum = paired(&mut parts);
                    spectrum[0].im = T::zero();
                    if self.length.is_multiple_of(2) {
                        spectrum[self.length / 2].im = T::zero();
                    }
                    plan.process(spectrum, cast_slice_mut(result)).is_ok()
                })
            }
        }
    }
}

fn paired<T>(parts: &mut [T]) -> &mut [Complex<T>] {
    // SAFETY: `Complex<T>` is documented to have the layout of `[T; 2]`.
    unsafe { std::slice::from_raw_parts_mut(parts.as_mut_ptr().cast(), parts.len() / 2) }
}

/// A copy of the elements in `bytes`, which may lie at any address.
fn aligned<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
}
