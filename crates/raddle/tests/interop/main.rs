//! Exported C, and calls of the user's own functions.

mod callbacks;
mod export;
mod workshop;
