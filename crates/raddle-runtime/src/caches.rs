//! The sizes of the processor's caches.

use std::sync::LazyLock;

/// The bytes of one core's second cache and of the last cache, or usual ones if the processor does not say.
pub fn cache_bytes() -> [usize; 2] {
    static BYTES: LazyLock<[usize; 2]> = LazyLock::new(|| {
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
        let mut bytes = [1 << 20, 32 << 20];
        #[cfg(target_arch = "x86_64")]
        for cache in raw_cpuid::CpuId::new().get_cache_parameters().into_iter().flatten() {
            let size = cache.associativity()
                * cache.physical_line_partitions()
                * cache.coherency_line_size()
                * cache.sets();
            if let level @ (2 | 3) = cache.level() {
                bytes[usize::from(level) - 2] = size;
            }
        }
        bytes
    });
    *BYTES
}
