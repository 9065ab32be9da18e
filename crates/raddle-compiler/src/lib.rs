//! Graph to program: optimise, schedule and plan memory.
