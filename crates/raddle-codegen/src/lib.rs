//! Kernel IR to machine code or source text.
