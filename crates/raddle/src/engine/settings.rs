//! The choice of back end and thread count.

use raddle_base::{Error, ErrorKind, Result};
use raddle_kernel::Target;
use raddle_runtime::{Device, InstructionSet, MAX_THREADS};
use std::cell::Cell;
use std::sync::LazyLock;

/// What runs a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// raddle's own machine code, for x86-64 processors with AVX-512 F, DQ, BW and VL.
    Avx512,
    /// raddle's own machine code, for x86-64 processors with AVX2.
    Avx2,
    /// raddle's own machine code, for AArch64 processors.
    Neon,
    /// C, built by the system's compiler.
    C,
    /// As [`Backend::C`], with the vectors and the rounding of [`Backend::Avx512`].
    WideC,
    /// Interprets the compiled program and checks each memory access. For finding faults.
    Interpreter,
    /// As [`Backend::Interpreter`], on the program that [`Backend::Avx512`] runs.
    WideInterpreter,
    /// As [`Backend::Interpreter`], on the program that [`Backend::Neon`] runs.
    NeonInterpreter,
    /// Interprets the graph, unoptimised. It defines the right answer, and is very slow.
    Reference,
}

impl Backend {
    /// The fastest back end that this processor can run.
    pub fn best() -> Backend {
        [Backend::Avx512, Backend::Avx2, Backend::Neon]
            .into_iter()
            .find(|x| x.is_supported())
            .unwrap_or(Backend::C)
    }

    /// Whether this processor has the instructions that the back end needs.
    pub fn is_supported(self) -> bool {
        match self {
            Backend::Avx512 => InstructionSet::Avx512.is_supported(),
            Backend::Avx2 => InstructionSet::Avx2.is_supported(),
            Backend::Neon => InstructionSet::Neon.is_supported(),
            _ => true,
        }
    }

    /// The machine that programs are made for.
    pub(crate) fn target(self) -> Target {
        match self {
            Backend::Avx512 | Backend::WideC | Backend::WideInterpreter => Target::AVX512,
            Backend::Neon | Backend::NeonInterpreter => Target::NEON,
            Backend::Avx2 | Backend::C | Backend::Interpreter | Backend::Reference => Target::AVX2,
        }
    }
}

/// How programs are compiled and run.
///
/// ```
/// use raddle::{Array, Settings};
///
/// let one_thread = Settings::current()?.with_threads(1);
/// assert_eq!(one_thread.scope(|| Settings::current())?.threads(), 1);
/// # Ok::<(), raddle::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    backend: Backend,
    device: Device,
    allows_tf32: bool,
    threads: usize,
    checks_nans: bool,
    plans_memory: bool,
    profiles: bool,
}

thread_local! {
    static SCOPED: Cell<Option<Settings>> = const { Cell::new(None) };
}

static FROM_ENVIRONMENT: LazyLock<Result<Settings>> = LazyLock::new(|| {
    let variable =
        |name| std::env::var_os(name).filter(|x| !x.is_empty()).map(|x| x.display().to_string());
    let refuse = |name: &str, value: &str, wanted: &str| {
        Error::new(ErrorKind::Value, name, format!("{value:?} is not {wanted}"))
    };
    let backend = match variable("RADDLE_BACKEND").as_deref() {
        None => Backend::best(),
        Some("avx512") => Backend::Avx512,
        Some("avx2") => Backend::Avx2,
        Some("neon") => Backend::Neon,
        Some("c") => Backend::C,
        Some("wide-c") => Backend::WideC,
        Some("interpreter") => Backend::Interpreter,
        Some("wide-interpreter") => Backend::WideInterpreter,
        Some("neon-interpreter") => Backend::NeonInterpreter,
        Some("reference") => Backend::Reference,
        Some(other) => {
            let names = "avx512, avx2, neon, c, wide-c, interpreter, wide-interpreter, \
                neon-interpreter or reference";
            return Err(refuse("RADDLE_BACKEND", other, names));
        }
    };
    let threads = match variable("RADDLE_THREADS") {
        None => std::thread::available_parallelism().map_or(1, usize::from),
        Some(text) => (text.trim().parse().ok().filter(|&threads| threads > 0))
            .ok_or_else(|| refuse("RADDLE_THREADS", &text, "a positive whole number"))?,
    };
    let checks_nans = variable("RADDLE_CHECK_NANS").is_some_and(|value| value != "0");
    let plans_memory = variable("RADDLE_PLAN_MEMORY").is_none_or(|value| value != "0");
    let device = match variable("RADDLE_DEVICE") {
        None => Device::CPU,
        Some(text) => text.trim().parse().map_err(|_| {
            refuse("RADDLE_DEVICE", &text, "cpu, cuda or opencl, or a later device as in cuda:1")
        })?,
    };
    let allows_tf32 = variable("RADDLE_TF32").is_some_and(|value| value != "0");
    Ok(Settings {
        backend,
        device,
        allows_tf32,
        threads,
        checks_nans,
        plans_memory,
        profiles: false,
    }
    .with_threads(threads))
});

impl Settings {
    /// Whether a program reports the line of each operation, so that equal ones on other lines cannot share it.
    #[inline]
    pub(crate) fn names_lines(self) -> bool {
        self.profiles() || self.checks_nans()
    }

    /// The settings of the innermost [`Settings::scope`] on this thread, or else those that
    /// `RADDLE_BACKEND` and `RADDLE_THREADS` give. Fails if one of those has a bad value.
    #[inline]
    #[track_caller]
    pub fn current() -> Result<Settings> {
        let line = raddle_base::Source::caller();
        SCOPED.get().map_or_else(|| FROM_ENVIRONMENT.clone().map_err(|error| error.at(line)), Ok)
    }

    /// The back end.
    pub fn backend(self) -> Backend {
        self.backend
    }

    /// Where new arrays go, which `RADDLE_DEVICE` sets.
    pub fn device(self) -> Device {
        self.device
    }

    /// The same with another [`Settings::device`].
    #[must_use]
    pub fn with_device(self, device: Device) -> Settings {
        Settings { device, ..self }
    }

    #[inline]
    pub(crate) fn is_on_mesh(self) -> bool {
        self.device.kind == raddle_runtime::DeviceKind::Mesh
    }

    /// The settings for work on arrays with this place.
    #[inline]
    pub(crate) fn at(self, place: Option<Device>) -> Settings {
        self.with_device(place.unwrap_or(self.device))
    }

    /// Whether large `f32` products on CUDA may round their factors to the 11 bits of TF32, which is several times
    /// faster. `RADDLE_TF32=1` turns this on.
    pub fn allows_tf32(self) -> bool {
        self.allows_tf32
    }

    /// The same with [`Settings::allows_tf32`] on or off.
    #[must_use]
    pub fn with_tf32(self, allows_tf32: bool) -> Settings {
        Settings { allows_tf32, ..self }
    }

    /// The most threads that one call uses. Results do not depend on it.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// Whether the first operation to make a NaN fails with its line, in a derivative too.
    /// `RADDLE_CHECK_NANS=1` turns this on. It makes programs several times slower.
    pub fn checks_nans(self) -> bool {
        self.checks_nans
    }

    /// The same with [`Settings::checks_nans`] on or off.
    #[must_use]
    pub fn with_nan_checks(self, checks_nans: bool) -> Settings {
        Settings { checks_nans, ..self }
    }

    /// Whether arrays are built where they end up and updated in place. `RADDLE_PLAN_MEMORY=0` turns this
    /// off, to measure what it gains. Results do not depend on it.
    pub fn plans_memory(self) -> bool {
        self.plans_memory
    }

    /// The same with [`Settings::plans_memory`] on or off.
    #[must_use]
    pub fn with_memory_planning(self, plans_memory: bool) -> Settings {
        Settings { plans_memory, ..self }
    }

    pub(crate) fn profiles(self) -> bool {
        self.profiles
    }

    pub(crate) fn with_profiling(self, profiles: bool) -> Settings {
        Settings { profiles, ..self }
    }

    /// Tells apart the settings that compile to different code.
    #[inline]
    pub(crate) fn variant(self) -> usize {
        ((self.device.code() as usize) << 8)
            + self.backend as usize * 16
            + usize::from(self.allows_tf32) * 8
            + usize::from(self.profiles) * 4
            + usize::from(self.plans_memory) * 2
            + usize::from(self.checks_nans)
    }

    /// Makes these the settings of this thread, until the innermost [`Settings::scope`] ends.
    pub fn make_current(self) {
        SCOPED.set(Some(self));
    }

    /// The same with another back end.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Settings {
        Settings { backend, ..self }
    }

    /// The same with another thread count, which is brought within 1 to 256.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Settings {
        Settings { threads: threads.clamp(1, MAX_THREADS), ..self }
    }

    /// Runs `body` with these settings on this thread. They apply to whatever is called or read
    /// inside it, wherever that was built.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Settings>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self)));
        body()
    }
}
