//! Buffers, threads and executable memory.

mod buffer;
mod c_library;
mod memory;
mod pool;

pub use buffer::{Buffer, Device, Owner};
pub use c_library::CLibrary;
pub use memory::bytes_ever_allocated;
pub use pool::MAX_THREADS;

/// Whether this processor can run the native back end's code.
pub fn has_native_code() -> bool {
    true
}
