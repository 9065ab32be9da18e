//! An open file whose bytes become buffers, by copying or by mapping.

use super::{bad_file, on_file};
use crate::engine::record::Problem;
use crate::{Array, DType, IntoShape, Result, Size};
use memmap2::Mmap;
use raddle_base::{Kind, MAX_ELEMENTS, MAX_RANK, Shape};
use raddle_runtime::Buffer;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

/// How elements get from a file to an array.
#[derive(Clone, Copy)]
pub struct Access {
    maps: bool,
}

impl Access {
    pub const COPY: Access = Access { maps: false };

    /// # Safety
    /// Files opened this way must not be truncated or written while their buffers live.
    pub unsafe fn map() -> Access {
        Access { maps: true }
    }
}

pub struct Input {
    pub file: File,
    pub length: usize,
    mapping: Option<Arc<Mmap>>,
}

impl Input {
    pub fn open(path: &Path, access: Access) -> Result<Input, Problem> {
        // Asked before opening, because opening a pipe waits for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(bad_file("it is not a regular file"));
        }
        let file = File::open(path)?;
        let length = usize::try_from(file.metadata()?.len()).map_err(bad_file)?;
        // SAFETY: whoever called `Access::map` promised that the file will not change.
        let mapping = access.maps.then(|| unsafe { Mmap::map(&file) }).transpose()?;
        Ok(Input { file, length, mapping: mapping.map(Arc::new) })
    }

    /// Opens a file of a format that always has a header.
    pub fn open_with_header(path: &Path, access: Access) -> Result<Input, Problem> {
        let input = Input::open(path, access)?;
        if input.length == 0 { Err(bad_file("the file is empty")) } else { Ok(input) }
    }

    /// The `length` bytes at `start`, if the file has them.
    pub fn buffer(&self, start: usize, length: usize) -> Result<Buffer, Problem> {
        if start.checked_add(length).is_none_or(|end| end > self.length) {
            return Err(truncated("the elements", length, self.length.saturating_sub(start)));
        }
        match &self.mapping {
            Some(file) => Buffer::mapped(file.clone(), start..start + length).map_err(Problem::of),
            None => {
                (&self.file).seek(SeekFrom::Start(start as u64))?;
                read_buffer(&self.file, length)
            }
        }
    }
}

/// Reads `length` bytes straight into a buffer. The length must have been checked.
pub fn read_buffer(mut reader: impl Read, length: usize) -> Result<Buffer, Problem> {
    let mut buffer = Buffer::zeroed(length).map_err(Problem::of)?;
    match reader.read_exact(buffer.bytes_mut().expect("a new buffer can be written")) {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            Err(truncated("the elements", length, "fewer"))
        }
        outcome => Ok(outcome.map(|()| buffer)?),
    }
}

/// Reads `part`, whose `length` may be a lie: memory grows only as bytes really arrive.
pub fn read_claimed(reader: impl Read, part: &str, length: usize) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    let found = reader.take(length as u64).read_to_end(&mut bytes)?;
    if found == length { Ok(bytes) } else { Err(truncated(part, length, found)) }
}

pub fn truncated(part: &str, needed: usize, found: impl Display) -> Problem {
    bad_file(format!(
        "the file is truncated: {part} should take {needed} bytes, and {found} are there"
    ))
}

/// The shape that a file claims and the bytes that its elements take, if an array can have it.
pub fn layout(dtype: DType, extents: &[usize]) -> Result<(Shape, usize), Problem> {
    // The two parts of a complex number take an axis of their own.
    let (most_axes, parts) =
        if dtype.kind() == Kind::Complex { (MAX_RANK - 1, 2) } else { (MAX_RANK, 1usize) };
    if extents.len() > most_axes {
        return Err(bad_file(format!("{} axes are over the limit, {most_axes}", extents.len())));
    }
    let bound = extents.iter().fold(parts, |count, &extent| count.saturating_mul(extent.max(1)));
    if bound > MAX_ELEMENTS as usize {
        return Err(bad_file(format!("the shape {extents:?} is too large for an array")));
    }
    Ok((extents.into_shape(), extents.iter().product::<usize>() * dtype.bytes()))
}

/// Maps row-major, little-endian elements that start `offset` bytes into a file, at any alignment.
///
/// # Safety
/// The file must not be truncated or written in place while the array, or any array still to be
/// computed from it, is alive. See [why](super#why-mapping-is-unsafe).
#[track_caller]
pub unsafe fn map_raw(
    path: impl AsRef<Path>,
    dtype: DType,
    shape: impl IntoShape,
    offset: usize,
) -> Result<Array> {
    // SAFETY: the caller makes the same promise.
    let (path, access) = (path.as_ref(), unsafe { Access::map() });
    on_file("map_raw", path, || {
        let shape = shape.into_shape();
        let plain = |extent: &Size| usize::try_from(extent.known()?).ok();
        let Some(extents) = shape.iter().map(plain).collect::<Option<Vec<_>>>() else {
            return Err(Problem::shape(format!("{shape:?} has a negative or run-time extent")));
        };
        let (shape, length) = layout(dtype, &extents)?;
        Array::from_buffer(Input::open(path, access)?.buffer(offset, length)?, dtype, shape)
            .map(Array::released)
    })
}
