//! Buffers, threads and executable memory.
