//! C functions as callbacks.

use super::arrays::Form;
use super::routine::{Body, complaint};
use super::{Callback, Elementwise};
use crate::{DType, Error, ErrorKind, Result, Scalar};
use smallvec::SmallVec;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// A C function on arrays: `int f(const void *const *operands, void *const *results)`. Each array is row-major and
/// aligned to its elements, and the results start as zeros. It returns 0 unless it fails.
pub type CFunction =
    unsafe extern "C" fn(operands: *const *const c_void, results: *const *mut c_void) -> c_int;

/// How many integers, and how many floats, both System V's x86-64 convention and AArch64's pass in registers. The
/// two kinds fill their registers independently, so one signature stands for every order of them.
const REGISTERS: [usize; 2] = [6, 8];

type InRegisters<R> =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64, f64, f64, f64, f64) -> R;

/// # Safety
/// `address` must be that of a C function whose parameters these registers hold, and whose result is in that of `R`.
unsafe fn call_in_registers<R>(address: usize, integers: &[u64; 6], floats: &[f64; 8]) -> R {
    let ([a, b, c, d, e, f], [s, t, u, v, w, x, y, z]) = (*integers, *floats);
    // SAFETY: by this function's contract. A callee ignores the registers that it has no parameters for.
    unsafe {
        let function = std::mem::transmute::<*const (), InRegisters<R>>(
            std::ptr::with_exposed_provenance(address),
        );
        function(a, b, c, d, e, f, s, t, u, v, w, x, y, z)
    }
}

impl Elementwise {
    /// Takes a C function of up to six integers or bools and up to eight `float`s or `double`s, in any order.
    ///
    /// ```
    /// use raddle::callback::Elementwise;
    /// use raddle::DType::{F64, I32};
    ///
    /// unsafe extern "C" {
    ///     fn ldexp(x: f64, exponent: i32) -> f64;
    /// }
    /// // SAFETY: that is its signature, and it may be called with anything from any thread.
    /// let scaled = unsafe { Elementwise::from_c("ldexp", ldexp as *const (), &[F64, I32], F64) }?;
    /// assert_eq!(scaled.call(&[&1.5.into(), &raddle::arange(3)]).to_vec::<f64>()?, [1.5, 3.0, 6.0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    ///
    /// # Safety
    /// `function` must have just this signature, and not be variadic. It must be safe to call with any values from
    /// several threads at once, for as long as code that calls it can run.
    #[track_caller]
    pub unsafe fn from_c(
        name: &str,
        function: *const (),
        parameters: &[DType],
        result: DType,
    ) -> Result<Elementwise> {
        let floats = parameters.iter().filter(|dtype| dtype.is_float()).count();
        let is_foreign =
            |dtype: &&DType| dtype.is_complex() || matches!(dtype, DType::F16 | DType::BF16);
        let problem = if !cfg!(all(unix, any(target_arch = "x86_64", target_arch = "aarch64"))) {
            Some("this system's calling convention is not known".into())
        } else if function.is_null() {
            Some("the pointer is null".into())
        } else if parameters.len() - floats > REGISTERS[0] || floats > REGISTERS[1] {
            Some("it takes more than 6 integers or 8 floats".into())
        } else {
            parameters
                .iter()
                .chain([&result])
                .find(is_foreign)
                .map(|dtype| format!("{dtype} cannot be passed by value"))
        };
        if let Some(problem) = problem {
            return Err(Error::new(
                ErrorKind::Type,
                "callback",
                format!("`{name}` cannot be called: {problem}"),
            ));
        }
        let (address, dtypes) = (function.expose_provenance(), parameters.to_vec());
        let body: Body = Arc::new(move |operands, results| {
            let (mut integers, mut floats, mut used) =
                ([0; REGISTERS[0]], [0.0; REGISTERS[1]], [0; 2]);
            for (&dtype, bytes) in dtypes.iter().zip(operands) {
                let value = Scalar::read(dtype, bytes);
                match dtype.is_float() {
                    true => floats[used[1]] = f64::from_bits(value.bits()),
                    false => integers[used[0]] = value.to_integer() as u64,
                }
                used[usize::from(dtype.is_float())] += 1;
            }
            // SAFETY: the constructor's caller vouches for the signature. A narrow value is in its register's low bits.
            let bits = unsafe {
                match result.is_float() {
                    true => call_in_registers::<f64>(address, &integers, &floats).to_bits(),
                    false => call_in_registers::<u64>(address, &integers, &floats),
                }
            };
            results[0].copy_from_slice(&bits.to_le_bytes()[..result.bytes()]);
            Ok(())
        });
        Ok(Elementwise::from_body(name, body, parameters.to_vec(), result))
    }
}

impl Callback {
    /// Takes a [`CFunction`].
    ///
    /// # Safety
    /// It must stay within the operands and results of every call that is made of it, and be safe to call from
    /// several threads at once, for as long as code that calls it can run.
    pub unsafe fn from_c(name: &str, function: CFunction) -> Callback {
        let body: Body = Arc::new(move |operands, results| {
            // A length is a multiple of its element's size, so this much alignment is enough.
            let is_aligned =
                |x: &[u8]| x.as_ptr().addr().trailing_zeros() >= x.len().trailing_zeros().min(3);
            let words = |x: &[u8]| {
                x.chunks(8)
                    .map(|x| x.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
                    .collect()
            };
            let copies: SmallVec<Option<Vec<u64>>, 4> =
                operands.iter().map(|x| (!is_aligned(x)).then(|| words(x))).collect();
            let address = |(own, copy): (&&[u8], &Option<Vec<u64>>)| {
                copy.as_ref().map_or(own.as_ptr().cast(), |x| x.as_ptr().cast())
            };
            let operands: SmallVec<_, 4> = operands.iter().zip(&copies).map(address).collect();
            let results: SmallVec<_, 4> =
                results.iter_mut().map(|x| x.as_mut_ptr().cast()).collect();
            // SAFETY: the constructor's caller vouches for the function, and the buffers outlive the call.
            match unsafe { function(operands.as_ptr(), results.as_ptr()) } {
                0 => Ok(()),
                status => Err(complaint(format!("it returned {status}"))),
            }
        });
        Callback::new(name, Form::Bytes(body, None))
    }
}
