//! A differentiable array compiler.
