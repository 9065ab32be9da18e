//! What the machine can do at best, measured with plain Rust on every core.

use std::arch::x86_64::*;
use std::hint::black_box;

/// Runs `work` on one thread for each of `parts`.
fn on_each<T: Send>(parts: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
    std::thread::scope(|scope| parts.for_each(|part| drop(scope.spawn(|| work(part)))));
}

/// Memory in huge pages, as raddle's own large buffers are, with every page touched.
pub fn memory(bytes: usize) -> memmap2::MmapMut {
    let mut memory = memmap2::MmapMut::map_anon(bytes).expect("memory for a probe");
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.fill(1);
    memory
}

/// Proof that the processor has AVX2 and FMA, which every probe uses.
#[derive(Clone, Copy)]
pub struct Probes {
    threads: usize,
}

impl Probes {
    pub fn new(threads: usize) -> Option<Probes> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"))
            .then_some(Probes { threads })
    }

    /// Runs independent `f32` multiply-adds in registers, and gives the operations done.
    pub fn multiply_add(self) -> f64 {
        const TRIPS: usize = 4_000_000;
        #[target_feature(enable = "avx2,fma")]
        fn chains() {
            let (factor, mut sums) =
                (black_box(_mm256_set1_ps(0.5)), black_box([_mm256_set1_ps(1.0); 12]));
            for _ in 0..TRIPS {
                sums.iter_mut().for_each(|sum| *sum = _mm256_fmadd_ps(*sum, factor, factor));
            }
            black_box(sums);
        }
        // SAFETY: `new` found the features.
        on_each(0..self.threads, |_| unsafe { chains() });
        (self.threads * TRIPS * 12 * 16) as f64
    }

    /// Reads `bytes` once, as `streams` interleaved streams a thread.
    pub fn read(self, bytes: &[u8], streams: usize) {
        #[target_feature(enable = "avx2")]
        fn fold(bytes: &[u8], streams: usize) {
            let (length, mut total) = (bytes.len() / streams / 64 * 64, _mm256_setzero_si256());
            for start in (0..length).step_by(64) {
                for stream in 0..streams {
                    let line = bytes[stream * length + start..][..64].as_ptr().cast::<__m256i>();
                    // SAFETY: `line` has room for two vectors.
                    let pair = unsafe {
                        _mm256_or_si256(line.read_unaligned(), line.add(1).read_unaligned())
                    };
                    total = _mm256_or_si256(total, pair);
                }
            }
            black_box(total);
        }
        // SAFETY: `new` found the features.
        on_each(bytes.chunks(bytes.len().div_ceil(self.threads)), |part| unsafe {
            fold(part, streams)
        });
    }

    /// Copies with stores that bypass the caches, which is the fastest way for large buffers.
    pub fn copy(self, from: &[u8], to: &mut [u8]) {
        #[target_feature(enable = "avx2")]
        fn stream(from: &[u8], to: &mut [u8]) {
            // SAFETY: any bytes are a valid vector.
            let (_, to, _) = unsafe { to.align_to_mut::<__m256i>() };
            for (from, to) in from.chunks_exact(32).zip(to) {
                // SAFETY: both are one vector long, `to` is aligned, and the fence follows.
                unsafe {
                    _mm256_stream_si256(to, from.as_ptr().cast::<__m256i>().read_unaligned())
                };
            }
            _mm_sfence();
        }
        let length = from.len().div_ceil(self.threads).next_multiple_of(64);
        // SAFETY: `new` found the features.
        on_each(from.chunks(length).zip(to.chunks_mut(length)), |(from, to)| unsafe {
            stream(from, to)
        });
    }
}
