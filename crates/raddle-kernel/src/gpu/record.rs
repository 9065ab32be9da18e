//! The words in a GPU's memory that the kernels of one call share.
//!
//! Threads cannot lock, so a failure is cut into pieces of 16 bits. Each goes into a word of its own under the
//! failure's rank, by an atomic minimum, and all the words end up with pieces of the same failure.

use crate::Failure;

/// The word with the launch that failed. Every later one returns at once.
pub const FAILED: usize = 0;
/// The word that counts how often the recording in progress has been replayed.
pub const REPLAYS: usize = 11;
/// What the [`FAILED`] word holds while nothing has failed.
pub const NONE: u64 = u64::MAX;

/// The record at the start of a call.
pub const FRESH: [u64; 12] = {
    let mut words = [NONE; 12];
    words[REPLAYS] = 0;
    words
};

/// What [`Gpu::Fail`](super::Gpu::Fail) takes the minimum of the first words with.
pub(super) fn words([launch, rank, check, first, second]: [u64; 5]) -> [u64; REPLAYS] {
    let pieces = [(first, 4), (second, 4), (check, 2)]
        .into_iter()
        .flat_map(|(whole, count)| (0..count).map(move |piece| whole >> (16 * piece) & 0xffff));
    let mut words = [launch; REPLAYS];
    words[1..].iter_mut().zip(pieces).for_each(|(word, piece)| *word = rank << 16 | piece);
    words
}

/// The failure on record, if any.
pub fn failure(words: &[u64; 12]) -> Option<Failure> {
    let whole = |pieces: &[u64]| pieces.iter().rfold(0, |sum, x| sum << 16 | x & 0xffff) as i64;
    (words[FAILED] != NONE).then(|| Failure {
        check: whole(&words[9..11]),
        values: [whole(&words[1..5]), whole(&words[5..9])],
    })
}
