//! Memory that holds an array's elements, and who it belongs to.

use crate::memory::Allocation;
use memmap2::Mmap;
use raddle_base::{Error, ErrorKind, Result};
use std::ops::Range;
use std::sync::Arc;

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    Cpu,
}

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
}

/// The bytes of one array. They need not be aligned unless raddle allocated them.
pub struct Buffer {
    backing: Backing,
    length: usize,
    device: Device,
}

impl Buffer {
    /// A buffer whose bytes are not initialised.
    ///
    /// # Safety
    /// Every byte must be written through [`Buffer::address`] before it is read.
    #[inline]
    pub(crate) unsafe fn uninitialised(length: usize) -> Result<Buffer> {
        Ok(Buffer { backing: Backing::Ours(Allocation::new(length)?), length, device: Device::Cpu })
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
        Ok(Buffer { backing: Backing::MappedFile(file, range.start), length, device: Device::Cpu })
    }

    /// The bytes of `owner`, which is dropped with the buffer.
    pub fn foreign(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Buffer {
        let owner = Box::new(owner);
        Buffer {
            length: (*owner).as_ref().len(),
            backing: Backing::Foreign(owner),
            device: Device::Cpu,
        }
    }

    /// Who the memory belongs to.
    pub fn owner(&self) -> Owner {
        match self.backing {
            Backing::Ours(_) => Owner::Ours,
            Backing::MappedFile(..) => Owner::MappedFile,
            Backing::Foreign(_) => Owner::Foreign,
        }
    }

    /// Where the memory is.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The contents.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.backing {
            // SAFETY: the allocation is at least `length` long, its maker initialised that much, and
            // it is written only through a unique reference to the buffer.
            Backing::Ours(memory) => unsafe {
                std::slice::from_raw_parts(memory.address(), self.length)
            },
            Backing::MappedFile(file, start) => &file[*start..][..self.length],
            Backing::Foreign(owner) => (**owner).as_ref(),
        }
    }

    /// The contents, if they may be written.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let Backing::Ours(memory) = &self.backing else { return None };
        // SAFETY: as in `bytes`, and `self` is unique.
        Some(unsafe { std::slice::from_raw_parts_mut(memory.address(), self.length) })
    }

    pub(crate) fn length(&self) -> usize {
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
