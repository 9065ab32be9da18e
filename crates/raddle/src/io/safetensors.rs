//! The safetensors format: a JSON table of named arrays, then their elements. A large checkpoint
//! is several such files and a JSON index.

use super::input::{Access, Input, layout, read_claimed, truncated};
use super::output::{entries, replace_once};
use super::{Archive, Metadata, bad_file, on_file, within};
use crate::engine::record::Problem;
use crate::{Array, DType, Result, Tree};
use safetensors::tensor::{Dtype, Metadata as Table, TensorInfo};
use serde_json::{Map, Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::path::{Component, Path};

/// The format's own limit on the table.
const MOST_HEADER_BYTES: usize = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

/// Reads a safetensors file. A path that ends in `.json`, such as `model.safetensors.index.json`,
/// is the index of a sharded checkpoint, and gives the arrays of all its shards.
#[track_caller]
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<Archive> {
    on_file("load_safetensors", path.as_ref(), || read(path.as_ref(), Access::COPY))
}

/// As [`load_safetensors`], without copying any elements, however they are aligned.
///
/// # Safety
/// The file and its shards must not be truncated or written in place while one of the arrays, or
/// any array still to be computed from one, is alive. See [why](super#why-mapping-is-unsafe).
#[track_caller]
pub unsafe fn map_safetensors(path: impl AsRef<Path>) -> Result<Archive> {
    // SAFETY: the caller makes the same promise.
    on_file("map_safetensors", path.as_ref(), || read(path.as_ref(), unsafe { Access::map() }))
}

/// Writes the arrays of `tree` to a safetensors file under their [names](Tree::named). Equal trees
/// give equal files.
#[track_caller]
pub fn save_safetensors(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    on_file("save_safetensors", path.as_ref(), || write(path.as_ref(), tree, &Metadata::new()))
}

/// As [`save_safetensors`], with strings that come back as [`Archive::metadata`].
#[track_caller]
pub fn save_safetensors_with(
    path: impl AsRef<Path>,
    tree: &impl Tree,
    metadata: &Metadata,
) -> Result<()> {
    on_file("save_safetensors_with", path.as_ref(), || write(path.as_ref(), tree, metadata))
}

fn stored_type(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::Complex64 => Dtype::C64,
        DType::Complex128 => return None,
    })
}

fn read(path: &Path, access: Access) -> Result<Archive, Problem> {
    match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("json") => read_sharded(path, access),
        _ => read_file(path, access),
    }
}

fn read_sharded(path: &Path, access: Access) -> Result<Archive, Problem> {
    let not_an_index = |cause| bad_file(format!("it is not an index of shards: {cause}"));
    let file = BufReader::new(Input::open_with_header(path, Access::COPY)?.file);
    let mut index: Map<_, _> = serde_json::from_reader(file).map_err(not_an_index)?;
    let homes = index.remove("weight_map").ok_or_else(|| bad_file("it has no `weight_map`"))?;
    let homes: BTreeMap<String, String> = serde_json::from_value(homes).map_err(not_an_index)?;
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    homes.into_iter().for_each(|(name, shard)| shards.entry(shard).or_default().push(name));

    let mut archive = Archive::empty(path);
    for (file_name, names) in shards {
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&file_name).components().all(is_inside) {
            return Err(bad_file(format!("the shard `{file_name}` is outside the index's folder")));
        }
        let shard =
            read_file(&path.with_file_name(&file_name), access).map_err(within(&file_name))?;
        for name in names {
            let array = shard.find(&name).map_err(within(&file_name))?;
            archive.arrays.insert(name, array.clone());
        }
        archive.metadata.extend(shard.metadata);
    }
    Ok(archive)
}

fn read_file(path: &Path, access: Access) -> Result<Archive, Problem> {
    let input = Input::open_with_header(path, access)?;
    let (table, start) = read_table(&input)?;
    let mut archive = Archive::empty(path);
    archive.metadata.extend(table.metadata().iter().flatten().map(|(k, v)| (k.clone(), v.clone())));
    let mut tensors = Vec::from_iter(table.tensors());
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    for (name, info) in tensors {
        let array = read_array(&input, start, info).map_err(within(&name))?;
        archive.arrays.insert(name, array);
    }
    Ok(archive)
}

/// The table, checked against the file's length, and where the elements start.
fn read_table(input: &Input) -> Result<(Table, usize), Problem> {
    let prefix = read_claimed(&input.file, "the header's length", size_of::<u64>())?;
    let length = crate::Scalar::read(DType::U64, &prefix).bits() as usize;
    if length > MOST_HEADER_BYTES {
        let cause = match &prefix[..] {
            [b'P', b'K', ..] => "it is a zip archive, such as `.npz` or a PyTorch pickle".into(),
            [0x80, 2..=5, ..] => "it is a pickle, such as an old PyTorch file".into(),
            b"version " => "it looks like a Git LFS pointer; run `git lfs pull`".into(),
            _ => format!("its header would take {length} bytes"),
        };
        return Err(bad_file(format!("it is not a safetensors file: {cause}")));
    }
    // Parsing also checks that the arrays lie end to end, each as long as its shape says.
    let table: Table = serde_json::from_slice(&read_claimed(&input.file, "the header", length)?)
        .map_err(|cause| bad_file(format!("the header is damaged: {cause}")))?;
    let start = prefix.len() + length;
    match (table.data_len(), input.length.saturating_sub(start)) {
        (needed, found) if needed > found => Err(truncated("the elements", needed, found)),
        (needed, found) if needed < found => {
            Err(bad_file(format!("{} bytes at the end belong to no array", found - needed)))
        }
        _ => Ok((table, start)),
    }
}

fn read_array(input: &Input, start: usize, info: &TensorInfo) -> Result<Array, Problem> {
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| stored_type(dtype) == Some(info.dtype))
    else {
        return Err(bad_file(format!(
            "the elements are {}, which an array cannot hold",
            info.dtype
        )));
    };
    let (shape, length) = layout(dtype, &info.shape)?;
    Array::from_buffer(input.buffer(start + info.data_offsets.0, length)?, dtype, shape)
        .map(Array::released)
}

fn write(path: &Path, tree: &impl Tree, metadata: &Metadata) -> Result<(), Problem> {
    let mut entries = entries(tree)?;
    // With the widest types first, every array is aligned.
    entries.sort_by_key(|entry| Reverse(entry.dtype.bytes()));
    let (mut table, mut end) = (Map::new(), 0);
    for entry in &entries {
        let unknown = || {
            Problem::dtype(format!("`{}` is {}, which the format lacks", entry.name, entry.dtype))
        };
        let (dtype, shape) = (stored_type(entry.dtype).ok_or_else(unknown)?, entry.extents.clone());
        let info = TensorInfo { dtype, shape, data_offsets: (end, end + entry.bytes.len()) };
        end = info.data_offsets.1;
        table.insert(entry.name.clone(), json!(info));
    }
    if table.contains_key(METADATA_KEY) {
        return Err(Problem::value(format!("the format reserves the name `{METADATA_KEY}`")));
    }
    if !metadata.is_empty() {
        table.insert(METADATA_KEY.into(), json!(metadata));
    }
    // Padded so that the elements start on a cache line.
    let mut header = Value::Object(table).to_string().into_bytes();
    header.resize((size_of::<u64>() + header.len()).next_multiple_of(64) - size_of::<u64>(), b' ');
    if header.len() > MOST_HEADER_BYTES {
        return Err(bad_file(format!("names and metadata take over {MOST_HEADER_BYTES} bytes")));
    }
    replace_once(tree, path, |writer| {
        writer.write_all(&(header.len() as u64).to_le_bytes())?;
        writer.write_all(&header)?;
        Ok(entries.iter().try_for_each(|entry| entry.write_elements(writer))?)
    })
}
