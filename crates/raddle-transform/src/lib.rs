//! Graph to graph: derivatives.
