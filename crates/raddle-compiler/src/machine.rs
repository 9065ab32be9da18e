//! What is known of the machine at hand.

/// It tunes a program, but decides no rounding: results are the same on every machine with one back end.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// How many threads the program is likely to run on.
    pub threads: usize,
    /// The bytes of one core's second cache, and of the last cache.
    pub cache_bytes: [usize; 2],
    /// Whether arrays count as vast when they are small, so that tests reach what is done for those. This alone
    /// may decide rounding.
    pub is_miniature: bool,
}

impl Machine {
    /// For decisions that must not depend on the machine at hand.
    pub const TYPICAL: Machine =
        Machine { threads: 2, cache_bytes: [1 << 20, 32 << 20], is_miniature: false };
    /// See [`Machine::is_miniature`].
    pub const MINIATURE: Machine =
        Machine { threads: 2, cache_bytes: [8 << 10, 48 << 10], is_miniature: true };

    /// The size from which an array is vast for some purpose, if it is `bytes` on a real machine.
    pub(crate) fn vast(&self, bytes: usize) -> usize {
        if self.is_miniature { 4 << 10 } else { bytes }
    }

    /// The bytes of a contraction's right operand that are kept in the second cache at once.
    pub(crate) fn block_bytes(&self) -> i64 {
        (self.cache_bytes[0] as i64 / 4).clamp(128 << 10, 512 << 10)
    }

    /// Writing a buffer this large would push out whatever else the caches hold, and itself before it is read.
    pub(crate) fn streamed_bytes(&self) -> usize {
        self.vast((self.cache_bytes[1] / 8 * 3).clamp(4 << 20, 32 << 20))
    }
}
