//! Memory that holds an array's elements, and who it belongs to.

use crate::Device;
use crate::gpu::{Gpu, GpuMemory};
use crate::memory::Allocation;
use crate::mesh::Shards;
use memmap2::Mmap;
use raddle_base::{Error, ErrorKind, Result};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// Who a buffer's memory belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// raddle allocated it. Only such memory is ever written.
    Ours,
    /// It is part of a mapped file.
    MappedFile,
    /// Another library lent it.
    Foreign,
}

enum Backing {
    Ours(Allocation),
    MappedFile(Arc<Mmap>, usize),
    Foreign(Box<dyn AsRef<[u8]> + Send + Sync>),
    Gpu(GpuMemory),
    Shards(Box<Shards>),
}

/// The bytes of one array. They need not be aligned unless raddle allocated them.
pub struct Buffer {
    backing: Backing,
    length: usize,
}

impl Buffer {
    /// A buffer whose bytes are not initialised.
    ///
    /// # Safety
    /// Every byte must be written through [`Buffer::address`] before it is read.
    #[inline]
    pub(crate) unsafe fn uninitialised(length: usize) -> Result<Buffer> {
        Ok(Buffer { backing: Backing::Ours(Allocation::new(length)?), length })
    }

    /// A buffer of zero bytes.
    pub fn zeroed(length: usize) -> Result<Buffer> {
        // SAFETY: all `length` bytes of the new allocation are written at once.
        unsafe {
            let buffer = Buffer::uninitialised(length)?;
            buffer.address().write_bytes(0, length);
            Ok(buffer)
        }
    }

    /// A buffer that holds a copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Buffer> {
        // SAFETY: all bytes of the new allocation, which cannot overlap `bytes`, are written at once.
        unsafe {
            let buffer = Buffer::uninitialised(bytes.len())?;
            buffer.address().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(buffer)
        }
    }

    /// A range of a mapped file, which stays mapped while the buffer lives.
    pub fn mapped(file: Arc<Mmap>, range: Range<usize>) -> Result<Buffer> {
        let Some(length) = file.get(range.clone()).map(<[u8]>::len) else {
            let message = format!("bytes {range:?} lie outside a file of {} bytes", file.len());
            return Err(Error::new(ErrorKind::File, "map", message));
        };
        Ok(Buffer { backing: Backing::MappedFile(file, range.start), length })
    }

    /// The bytes of `owner`, which is dropped with the buffer.
    pub fn foreign(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Buffer {
        let owner = Box::new(owner);
        Buffer { length: (*owner).as_ref().len(), backing: Backing::Foreign(owner) }
    }

    /// Who the memory belongs to.
    pub fn owner(&self) -> Owner {
        match self.backing {
            Backing::Ours(_) | Backing::Gpu(_) | Backing::Shards(_) => Owner::Ours,
            Backing::MappedFile(..) => Owner::MappedFile,
            Backing::Foreign(_) => Owner::Foreign,
        }
    }

    /// Where the memory is.
    #[inline]
    pub fn device(&self) -> Device {
        match &self.backing {
            Backing::Gpu(memory) => memory.device(),
            Backing::Shards(shards) => shards.mesh.device(),
            _ => Device::CPU,
        }
    }

    /// Whether it is in main memory, in one piece.
    #[inline]
    pub fn is_near(&self) -> bool {
        !matches!(self.backing, Backing::Gpu(_) | Backing::Shards(_))
    }

    /// The `length` bytes that `shards` make up.
    pub fn sharded(shards: Shards, length: usize) -> Buffer {
        Buffer { backing: Backing::Shards(Box::new(shards)), length }
    }

    /// The parts, if it is on a mesh.
    #[inline]
    pub fn shards(&self) -> Option<&Shards> {
        if let Backing::Shards(shards) = &self.backing { Some(shards) } else { None }
    }

    /// The parts, if it is on a mesh. They are taken if nothing else has the buffer, which is then of no use.
    pub fn take_parts(buffer: &mut Arc<Buffer>) -> Option<Vec<Arc<Buffer>>> {
        match Arc::get_mut(buffer) {
            Some(Buffer { backing: Backing::Shards(shards), .. }) => {
                Some(std::mem::take(&mut shards.parts))
            }
            _ => buffer.shards().map(|shards| shards.parts.clone()),
        }
    }

    pub(crate) fn in_gpu(memory: GpuMemory, length: usize) -> Buffer {
        Buffer { backing: Backing::Gpu(memory), length }
    }

    /// A copy of the `length` bytes at `address` on a GPU, once other libraries have finished with them.
    ///
    /// # Safety
    /// They must be there until this returns.
    pub unsafe fn copy_from_gpu(device: Device, address: u64, length: usize) -> Result<Buffer> {
        let gpu = Gpu::open(device)?;
        gpu.finish_all()?;
        // SAFETY: by this function's contract, since it waits for the copy.
        let memory = unsafe { gpu.copy_from(address, length) }?;
        gpu.finish().map(|()| Buffer::in_gpu(memory, length))
    }

    /// The memory, if it is a GPU's.
    #[inline]
    pub fn on_gpu(&self) -> Option<&GpuMemory> {
        if let Backing::Gpu(memory) = &self.backing { Some(memory) } else { None }
    }

    /// A copy of `bytes` on `device`.
    pub fn copy_onto(device: Device, bytes: &[u8]) -> Result<Buffer> {
        match device.is_cpu() {
            true => Buffer::copy_of(bytes),
            false => Ok(Buffer::in_gpu(Gpu::open(device)?.copy_of(bytes)?, bytes.len())),
        }
    }

    /// A copy on `device`.
    pub fn copy_to(&self, device: Device) -> Result<Buffer> {
        match self.on_gpu() {
            None => Buffer::copy_onto(device, &self.read()?),
            Some(memory) if memory.device() == device => {
                Ok(Buffer::in_gpu(memory.duplicate(self.length)?, self.length))
            }
            Some(memory) => {
                let mut near = Buffer::zeroed(self.length)?;
                memory.read(near.bytes_mut().unwrap_or_default())?;
                if device.is_cpu() { Ok(near) } else { near.copy_to(device) }
            }
        }
    }

    /// The contents, fetched if they are on a GPU, and put together if they are split.
    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(shards) = self.shards() {
            return shards.read(self.length);
        }
        let Some(memory) = self.on_gpu() else { return Ok(Cow::Borrowed(self.bytes())) };
        let mut bytes = zeros(self.length)?;
        memory.read(&mut bytes).map(|()| Cow::Owned(bytes))
    }

    /// The contents, which must be in main memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.backing {
            // SAFETY: the allocation is at least `length` long, its maker initialised that much, and
            // it is written only through a unique reference to the buffer.
            Backing::Ours(memory) => unsafe {
                std::slice::from_raw_parts(memory.address(), self.length)
            },
            Backing::MappedFile(file, start) => &file[*start..][..self.length],
            // Safe code can give a shorter slice the second time.
            Backing::Foreign(owner) => &(**owner).as_ref()[..self.length],
            Backing::Gpu(_) | Backing::Shards(_) => panic!("a buffer is taken for main memory"),
        }
    }

    /// The contents, if they may be written.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let Backing::Ours(memory) = &self.backing else { return None };
        // SAFETY: as in `bytes`, and `self` is unique.
        Some(unsafe { std::slice::from_raw_parts_mut(memory.address(), self.length) })
    }

    /// The number of bytes.
    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// The address that generated code uses.
    #[inline]
    pub(crate) fn address(&self) -> *mut u8 {
        match &self.backing {
            Backing::Ours(memory) => memory.address(),
            _ => self.bytes().as_ptr().cast_mut(),
        }
    }
}

/// So many zeros, unless there is no memory for them.
pub(crate) fn zeros(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let refuse = |_| Error::new(ErrorKind::Limit, "read", format!("cannot get {length} bytes"));
    bytes.try_reserve_exact(length).map_err(refuse)?;
    bytes.resize(length, 0);
    Ok(bytes)
}
