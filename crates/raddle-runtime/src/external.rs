//! The way from generated code back into Rust.

use raddle_kernel::{Context, Failure};
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// See [`raddle_kernel::FunctionId::EXTERNAL`]. A routine that panics has failed.
///
/// # Safety
/// The arguments must name one of the context's externals and point to its operands and results,
/// and nothing else may be using the results.
pub(crate) unsafe extern "C" fn call(arguments: *const i64, context: *mut Context) {
    // SAFETY: by this function's contract. The results are zeroed before they are borrowed.
    let (context, external, operands, mut results) = unsafe {
        let (context, mut next) = (&mut *context, 0);
        let external = &*context.externals.add(*arguments as usize);
        let mut address = || {
            next += 1;
            *arguments.add(next) as *mut u8
        };
        let operand = |&bytes: &usize| std::slice::from_raw_parts(address().cast_const(), bytes);
        let operands: SmallVec<[_; 4]> = external.operand_bytes.iter().map(operand).collect();
        let result = |&bytes: &usize| {
            let start = address();
            start.write_bytes(0, bytes);
            std::slice::from_raw_parts_mut(start, bytes)
        };
        (
            context,
            external,
            operands,
            external.result_bytes.iter().map(result).collect::<SmallVec<[_; 4]>>(),
        )
    };
    let succeeded =
        catch_unwind(AssertUnwindSafe(|| external.routine.run(&operands, &mut results)));
    if !succeeded.unwrap_or(false) && context.failure.check == 0 {
        context.failure = Failure { check: external.check as i64 + 1, values: [0; 2] };
    }
}
