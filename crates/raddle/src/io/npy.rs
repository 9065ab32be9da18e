//! NumPy's `.npy` format: a Python dictionary that describes one array, then its elements.

use super::input::{Access, Input, layout, read_claimed};
use super::output::{Entry, entries, replace_once};
use super::{bad_file, on_file};
use crate::engine::record::{Problem, primitive};
use crate::{Array, DType, Result};
use py_literal::Value;
use raddle_base::{Affine, Kind, Shape};
use raddle_graph::Op;
use raddle_runtime::Buffer;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads a `.npy` file of any version, byte order and memory order.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Array> {
    on_file("load_npy", path.as_ref(), || read(path.as_ref(), Access::COPY))
}

/// Maps a `.npy` file without copying its elements. One in Fortran order gives a transposed view.
/// A big-endian one cannot be mapped.
///
/// # Safety
/// The file must not be truncated or written in place while the array, or any array still to be
/// computed from it, is alive. See [why](super#why-mapping-is-unsafe).
#[track_caller]
pub unsafe fn map_npy(path: impl AsRef<Path>) -> Result<Array> {
    // SAFETY: the caller makes the same promise.
    on_file("map_npy", path.as_ref(), || read(path.as_ref(), unsafe { Access::map() }))
}

/// Writes a `.npy` file. NumPy has no `bf16`, so that is an error.
#[track_caller]
pub fn save_npy(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    on_file("save_npy", path.as_ref(), || {
        let entries = entries(array)?;
        replace_once(array, path.as_ref(), |writer| write(writer, &entries[0]))
    })
}

fn read(path: &Path, access: Access) -> Result<Array, Problem> {
    let mut input = Input::open_with_header(path, access)?;
    let header = Header::read(&input.file)?;
    let start = input.file.stream_position()?;
    let buffer = input.buffer(start as usize, header.length)?;
    input.file.seek(SeekFrom::Start(start + header.length as u64))?;
    header.finish(buffer, &input.file)
}

pub fn write(writer: &mut impl Write, entry: &Entry) -> Result<(), Problem> {
    let Some(code) = type_code(entry.dtype) else {
        let advice = "convert it with `astype`, or use safetensors";
        return Err(Problem::dtype(format!("NumPy has no {}; {advice}", entry.dtype)));
    };
    let order = if entry.dtype.bytes() == 1 { '|' } else { '<' };
    let extents: String = entry.extents.iter().map(|extent| format!("{extent},")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({extents})}}");
    // The text is padded, and ends in a newline, so that the elements start on a cache line.
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    writer.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(writer, "{text:0$}", length - 1)?;
    Ok(entry.write_elements(writer)?)
}

/// NumPy's name for a type, without the byte order.
fn type_code(dtype: DType) -> Option<String> {
    let letter = match dtype.kind() {
        _ if dtype == DType::BF16 => return None,
        Kind::Bool => 'b',
        Kind::Signed => 'i',
        Kind::Unsigned => 'u',
        Kind::Float => 'f',
        Kind::Complex => 'c',
    };
    Some(format!("{letter}{}", dtype.bytes()))
}

pub struct Header {
    dtype: DType,
    shape: Shape,
    is_big_endian: bool,
    is_fortran: bool,
    /// The bytes that the elements take.
    pub length: usize,
}

impl Header {
    /// Reads up to the first element.
    pub fn read(mut reader: impl Read) -> Result<Header, Problem> {
        let start = read_claimed(&mut reader, "the signature", MAGIC.len() + 2)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => {
                return Err(bad_file(format!("the format's version {major}.{minor} is unknown")));
            }
            _ if start.starts_with(b"PK") => {
                return Err(bad_file("it is not a .npy file but a zip archive, such as `.npz`"));
            }
            _ => return Err(bad_file("it is not a .npy file")),
        };
        let length = read_claimed(&mut reader, "the header's length", width)?;
        let length = length.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > u16::MAX.into() {
            return Err(bad_file(format!(
                "a header of {length} bytes is damaged, or is a structured array's"
            )));
        }
        Header::parse(&String::from_utf8_lossy(&read_claimed(reader, "the header", length)?))
    }

    fn parse(text: &str) -> Result<Header, Problem> {
        // A plain array's header nests just its shape, and a date's unit. Stopping here also bounds
        // the parser, which recurses and backtracks on nested brackets.
        if text.matches(['{', '[', '(']).count() > 3 {
            return Err(bad_file("structured arrays are not supported; save each field by itself"));
        }
        let damaged = || bad_file(format!("the header is damaged: {:.200}", text.trim()));
        // Python 2 wrote extents as `3L`. Nothing else in a header has that letter.
        let Ok(Value::Dict(fields)) = text.trim().replace('L', "").parse() else {
            return Err(damaged());
        };
        let field = |name: &str| {
            let is_named = |key: &Value| key.as_string().is_some_and(|key| key == name);
            fields.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value)
        };
        let (
            Some(Value::String(code)),
            Some(&Value::Boolean(is_fortran)),
            Some(Value::Tuple(shape)),
        ) = (field("descr"), field("fortran_order"), field("shape"))
        else {
            return Err(damaged());
        };
        let extents = shape.iter().map(|extent| usize::try_from(extent.as_integer()?).ok());
        let extents: Vec<_> = extents.collect::<Option<_>>().ok_or_else(damaged)?;
        let dtype = element_type(code)?;
        let (shape, length) = layout(dtype, &extents)?;
        let is_big_endian = code.starts_with('>') && dtype.bytes() > 1;
        Ok(Header { dtype, shape, is_big_endian, is_fortran, length })
    }

    /// The array whose elements are in `buffer`. `rest` is what follows them in the file.
    pub fn finish(self, mut buffer: Buffer, rest: impl Read) -> Result<Array, Problem> {
        // NumPy can save one array after another to an open file, and loads the first.
        let mut next = Vec::new();
        rest.take(MAGIC.len() as u64).read_to_end(&mut next)?;
        if !next.is_empty() && next != MAGIC {
            let shape = &self.shape;
            return Err(bad_file(format!("there are more bytes than the shape {shape:?} takes")));
        }
        if self.is_big_endian {
            let Some(bytes) = buffer.bytes_mut() else {
                return Err(bad_file("big-endian elements cannot be mapped; use `load_npy`"));
            };
            bytes.chunks_exact_mut(self.dtype.real_part().bytes()).for_each(<[u8]>::reverse);
        }
        if !self.is_fortran || self.shape.len() < 2 {
            return Array::from_buffer(buffer, self.dtype, self.shape).map(Array::released);
        }
        let reversed = self.shape.iter().rev().cloned().collect();
        let stored = Array::from_buffer(buffer, self.dtype, reversed).map(Array::released)?;
        let index = (0..stored.ndim()).rev().map(Affine::variable).collect();
        Ok(primitive(Op::View { index, shape: self.shape }, &[&stored]))
    }
}

fn element_type(code: &str) -> Result<DType, Problem> {
    let bare = code.trim_start_matches(['<', '>', '|', '=']);
    let found = DType::ALL.into_iter().find(|&dtype| type_code(dtype).as_deref() == Some(bare));
    found.ok_or_else(|| {
        let what = match bare.chars().next() {
            Some('O') => "pickled Python objects",
            Some('S' | 'U') => "strings",
            Some('M' | 'm') => "dates or durations",
            Some('V') => "untyped bytes",
            Some('f' | 'c') => "floats of another width, such as long doubles",
            _ => "of an unknown type",
        };
        bad_file(format!("the elements are {what} (`{code:.20}`), which an array cannot hold"))
    })
}
