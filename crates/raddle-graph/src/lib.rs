//! The graph of array primitives.
