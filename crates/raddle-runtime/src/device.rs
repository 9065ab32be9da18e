//! The names of the places where arrays can be.

use crate::gpu::Gpu;
use crate::mesh::Mesh;
use raddle_base::{Error, ErrorKind, Result};
use std::fmt;

/// What a [`Device`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// Main memory and the processor.
    Cpu,
    /// One of NVIDIA's GPUs.
    Cuda,
    /// Any vendor's device, through OpenCL. GPUs are numbered first.
    OpenCl,
    /// Interprets a GPU's kernels and checks each memory access. For finding faults. The first has the
    /// geometry of CUDA, and the second is so small that little arrays reach every schedule. The third is as the
    /// first, and also has NVRTC compile the kernels.
    Emulator,
    /// Several devices together; see [`Mesh`](crate::mesh::Mesh).
    Mesh,
}

const NAMES: [(DeviceKind, &str); 5] = [
    (DeviceKind::Cpu, "cpu"),
    (DeviceKind::Cuda, "cuda"),
    (DeviceKind::OpenCl, "opencl"),
    (DeviceKind::Emulator, "emulator"),
    (DeviceKind::Mesh, "mesh"),
];

/// Where an array lives. It prints and parses as `cpu`, `cuda` or `opencl`, or as `cuda:1` for a later one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Device {
    /// What it is.
    pub kind: DeviceKind,
    /// Its number among those of its kind.
    pub index: u16,
}

impl Device {
    /// Main memory.
    pub const CPU: Device = Device { kind: DeviceKind::Cpu, index: 0 };
    /// The first of NVIDIA's GPUs.
    pub const CUDA: Device = Device { kind: DeviceKind::Cuda, index: 0 };
    /// The first OpenCL device.
    pub const OPENCL: Device = Device { kind: DeviceKind::OpenCl, index: 0 };

    /// The device of the same kind with this number.
    #[must_use]
    pub const fn nth(self, index: u16) -> Device {
        Device { index, ..self }
    }

    /// Whether its memory is main memory.
    #[inline]
    pub fn is_cpu(self) -> bool {
        self.kind == DeviceKind::Cpu
    }

    /// Starts its driver, or says why that cannot be done.
    pub fn open(self) -> Result<()> {
        match self.kind {
            DeviceKind::Cpu => Ok(()),
            DeviceKind::Mesh => Mesh::of(self)
                .map(drop)
                .ok_or_else(|| Error::new(ErrorKind::Value, "device", "there is no such mesh")),
            _ => Gpu::open(self).map(drop),
        }
    }

    /// The CPU, and each GPU whose driver starts.
    pub fn all() -> Vec<Device> {
        let numbered =
            |first: Device| (0..).map(move |x| first.nth(x)).take_while(|x| x.open().is_ok());
        [Device::CPU]
            .into_iter()
            .chain([Device::CUDA, Device::OPENCL].into_iter().flat_map(numbered))
            .collect()
    }

    /// Waits for all the work that it has been given.
    pub fn wait(self) -> Result<()> {
        match Mesh::of(self) {
            Some(mesh) => mesh.devices().iter().try_for_each(|member| member.wait()),
            None if self.is_cpu() => Ok(()),
            None => Gpu::open(self)?.finish(),
        }
    }

    /// A number that stands for it, and is not 0.
    #[inline]
    pub fn code(self) -> u32 {
        (self.kind as u32 + 1) << 16 | u32::from(self.index)
    }

    /// The device with this [code](Device::code).
    #[inline]
    pub fn from_code(code: u32) -> Option<Device> {
        let (kind, _) = *NAMES.get(((code >> 16) as usize).wrapping_sub(1))?;
        Some(Device { kind, index: code as u16 })
    }
}

impl std::str::FromStr for Device {
    type Err = Error;

    #[track_caller]
    fn from_str(text: &str) -> Result<Device> {
        if let Some(mesh) = Mesh::named(text) {
            return Ok(mesh.device());
        }
        let (name, index) = text.split_once(':').unwrap_or((text, "0"));
        match NAMES[..4].iter().find(|known| known.1 == name).zip(index.parse().ok()) {
            Some((&(kind, _), index)) => Ok(Device { kind, index }),
            None => {
                let problem = format!(
                    "{text:?} is not a device; name cpu, cuda or opencl, or a later one as in cuda:1"
                );
                Err(Error::new(ErrorKind::Value, "device", problem))
            }
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(mesh) = Mesh::of(*self) {
            return mesh.fmt(formatter);
        }
        formatter.write_str(NAMES[self.kind as usize].1)?;
        if self.index > 0 { write!(formatter, ":{}", self.index) } else { Ok(()) }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
