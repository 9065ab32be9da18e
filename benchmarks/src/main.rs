//! The `benchmark` program.

fn main() -> anyhow::Result<()> {
    #[cfg(target_arch = "x86_64")]
    return raddle_benchmarks::run();
    #[cfg(not(target_arch = "x86_64"))]
    anyhow::bail!("the benchmarks compare native code with probes of an x86-64 processor")
}
