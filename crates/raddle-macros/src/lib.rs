//! The derive macro for trees of arrays.
