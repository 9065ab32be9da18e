//! What the machine can do at best, measured with plain Rust on every core.

use raddle::Backend;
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

/// The independent multiply-adds in flight, and how often each is done: long enough to outlast the
/// spinning threads of the contender before.
const CHAINS: usize = 12;
const TRIPS: usize = 20_000_000;

/// The loops of the probes, for one width of vector.
struct Loops {
    vector_bytes: usize,
    multiply_add: unsafe fn(),
    read: unsafe fn(&[u8], usize),
    copy: unsafe fn(&[u8], &mut [u8]),
}

macro_rules! loops {
    ($features:literal, $vector:ty, $splat:ident, $multiply_add:ident, $or:ident, $stream:ident) => {{
        const BYTES: usize = size_of::<$vector>();

        #[target_feature(enable = $features)]
        fn multiply_add() {
            let (factor, mut sums) = (black_box($splat(0.5)), black_box([$splat(1.0); CHAINS]));
            for _ in 0..TRIPS {
                sums.iter_mut().for_each(|sum| *sum = $multiply_add(*sum, factor, factor));
            }
            black_box(sums);
        }

        #[target_feature(enable = $features)]
        fn read(bytes: &[u8], streams: usize) {
            let (length, mut total) = (bytes.len() / streams / 64 * 64, $splat(0.0));
            for start in (0..length).step_by(64) {
                for stream in 0..streams {
                    for part in bytes[stream * length + start..][..64].chunks_exact(BYTES) {
                        // SAFETY: `part` is one vector long.
                        let vector = unsafe { part.as_ptr().cast::<$vector>().read_unaligned() };
                        total = $or(total, vector);
                    }
                }
            }
            black_box(total);
        }

        #[target_feature(enable = $features)]
        fn copy(from: &[u8], to: &mut [u8]) {
            // SAFETY: any bytes are a valid vector.
            let (_, to, _) = unsafe { to.align_to_mut::<$vector>() };
            for (from, to) in from.chunks_exact(BYTES).zip(to) {
                let (from, to) = (from.as_ptr().cast::<$vector>(), std::ptr::from_mut(to));
                // SAFETY: both are one vector long, `to` is aligned, and the fence follows.
                unsafe { $stream(to.cast(), from.read_unaligned()) };
            }
            _mm_sfence();
        }

        Loops { vector_bytes: BYTES, multiply_add, read, copy }
    }};
}

static AVX2: Loops =
    loops!("avx2,fma", __m256, _mm256_set1_ps, _mm256_fmadd_ps, _mm256_or_ps, _mm256_stream_ps);
static AVX512: Loops = loops!(
    "avx512f,avx512dq",
    __m512,
    _mm512_set1_ps,
    _mm512_fmadd_ps,
    _mm512_or_ps,
    _mm512_stream_ps
);

/// The probes with the widest vectors that the processor has.
#[derive(Clone, Copy)]
pub struct Probes {
    threads: usize,
    loops: &'static Loops,
}

impl Probes {
    pub fn new(threads: usize) -> Option<Probes> {
        let widths = [(Backend::Avx512, &AVX512), (Backend::Avx2, &AVX2)];
        // The peak that counts is that of the vectors in use.
        let is_narrow =
            matches!(raddle::Settings::current().ok()?.backend(), Backend::Avx2 | Backend::C);
        let (_, loops) = widths
            .into_iter()
            .skip(is_narrow.into())
            .find(|(backend, _)| backend.is_supported())?;
        Some(Probes { threads, loops })
    }

    /// Runs independent `f32` multiply-adds in registers, and gives the operations done.
    pub fn multiply_add(self) -> f64 {
        // SAFETY: `new` found the features.
        on_each(0..self.threads, |_| unsafe { (self.loops.multiply_add)() });
        (self.threads * TRIPS * CHAINS * 2 * (self.loops.vector_bytes / size_of::<f32>())) as f64
    }

    /// Reads `bytes` once, as `streams` interleaved streams a thread.
    pub fn read(self, bytes: &[u8], streams: usize) {
        // SAFETY: `new` found the features.
        on_each(bytes.chunks(bytes.len().div_ceil(self.threads)), |part| unsafe {
            (self.loops.read)(part, streams)
        });
    }

    /// Copies with stores that bypass the caches, which is the fastest way for large buffers.
    pub fn copy(self, from: &[u8], to: &mut [u8]) {
        let length = from.len().div_ceil(self.threads).next_multiple_of(64);
        // SAFETY: `new` found the features.
        on_each(from.chunks(length).zip(to.chunks_mut(length)), |(from, to)| unsafe {
            (self.loops.copy)(from, to)
        });
    }
}
