//! Buffers, threads and executable memory: everything that a compiled program needs to run.

mod buffer;
mod c_library;
mod caches;
mod code;
mod device;
mod disk_cache;
mod executable;
mod fork;
pub mod gpu;
mod memory;
pub mod mesh;
mod pool;
mod services;
pub mod timeline;

pub use buffer::{Buffer, Owner};
pub use c_library::CLibrary;
pub use caches::cache_bytes;
pub use code::Code;
pub use device::{Device, DeviceKind};
pub use executable::{Buffers, Executable, Input};
pub use fork::Expendable;
pub use pool::MAX_THREADS;
pub use raddle_codegen::InstructionSet;
pub use services::set_interruption;
