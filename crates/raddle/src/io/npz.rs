//! NumPy's `.npz` format: a zip archive of `.npy` files.

use super::input::{Access, Input, read_buffer, read_claimed};
use super::npy::{self, Header};
use super::output::{entries, replace_once};
use super::{Archive, bad_file, on_file, within};
use crate::engine::record::Problem;
use crate::{Array, Result, Tree};
use raddle_runtime::Buffer;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Reads the arrays of an `.npz` file, compressed or not, and verifies their checksums.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>) -> Result<Archive> {
    on_file("load_npz", path.as_ref(), || read(path.as_ref()))
}

/// Writes the arrays of `tree` to an `.npz` file under their [names](Tree::named).
#[track_caller]
pub fn save_npz(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    on_file("save_npz", path.as_ref(), || write(path.as_ref(), tree, CompressionMethod::Stored))
}

/// As [`save_npz`], with the compression of `numpy.savez_compressed`.
#[track_caller]
pub fn save_npz_compressed(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    let path = path.as_ref();
    on_file("save_npz_compressed", path, || write(path, tree, CompressionMethod::Deflated))
}

fn read(path: &Path) -> Result<Archive, Problem> {
    let input = Input::open_with_header(path, Access::COPY)?;
    let mut zip = ZipArchive::new(BufReader::new(&input.file))
        .map_err(|cause| bad_file(format!("it is truncated, or not an .npz file ({cause})")))?;
    let mut archive = Archive::empty(path);
    let mut last_record = None;
    for position in 0..zip.len() {
        let member = zip.by_index(position).map_err(bad_file)?;
        last_record = last_record.max(Some(member.central_header_start()));
        let file_name = member.name().map_err(bad_file)?.into_owned();
        // The macOS archiver adds a namesake of each file to a folder of its own.
        if let Some(name) = file_name.strip_suffix(".npy")
            && !(name.starts_with("__MACOSX/") && name.contains("/._"))
        {
            let array = read_member(member, input.length).map_err(within(&file_name))?;
            archive.arrays.insert(name.to_owned(), array);
        }
    }
    require_all_counted(&input.file, last_record)?;
    if archive.arrays.is_empty() && !zip.is_empty() {
        return Err(bad_file("it is a zip archive with no .npy file in it"));
    }
    Ok(archive)
}

/// No checksum covers the count of members, and one that is too low would hide arrays.
fn require_all_counted(mut file: &File, last_record: Option<u64>) -> Result<(), Problem> {
    // What would start another record of the directory, or else a first member.
    let (mut start, mut signature) = (0, b"PK\x03\x04");
    if let Some(at) = last_record {
        // A record's fixed part gives the lengths of the name, the extra field and the comment that follow it.
        let mut fixed = [0; 46];
        file.seek(SeekFrom::Start(at))?;
        file.read_exact(&mut fixed)?;
        let lengths = fixed[28..34].as_chunks().0.iter().map(|&x| u64::from(u16::from_le_bytes(x)));
        (start, signature) = (at + fixed.len() as u64 + lengths.sum::<u64>(), b"PK\x01\x02");
    }
    let mut next = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(4).read_to_end(&mut next)?;
    if next == signature {
        return Err(bad_file("it is damaged: it has more members than its directory counts"));
    }
    Ok(())
}

fn read_member(mut member: impl Read, file_length: usize) -> Result<Array, Problem> {
    let header = Header::read(&mut member)?;
    let buffer = match header.length {
        length if length <= file_length => read_buffer(&mut member, length)?,
        // Only inflating it can show that a member really is larger than the whole archive.
        length => Buffer::copy_of(&read_claimed(&mut member, "the elements", length)?)
            .map_err(Problem::of)?,
    };
    let array = header.finish(buffer, &mut member)?;
    // The checksum is verified at the member's end.
    io::copy(&mut member, &mut io::sink())?;
    Ok(array)
}

fn write(path: &Path, tree: &impl Tree, method: CompressionMethod) -> Result<(), Problem> {
    let entries = entries(tree)?;
    // NumPy would cut such a name short, and could then lose the array to a namesake.
    if let Some(entry) = entries.iter().find(|entry| entry.name.contains('\0')) {
        return Err(Problem::value(format!("the name {:?} has a NUL in it", entry.name)));
    }
    // With 64-bit sizes throughout, as NumPy writes them.
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    replace_once(tree, path, |writer| {
        let mut zip = ZipWriter::new(writer);
        for entry in &entries {
            zip.start_file(format!("{}.npy", entry.name), options).map_err(bad_file)?;
            npy::write(&mut zip, entry).map_err(within(&entry.name))?;
        }
        zip.finish().map(drop).map_err(bad_file)
    })
}
