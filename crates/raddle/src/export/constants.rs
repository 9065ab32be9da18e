//! Captured arrays: small ones in the source, and the others in a file beside it.

use crate::Array;
use crate::engine::record::Problem;
use raddle_kernel::ALIGNMENT;
use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

/// The most bytes that one array in the source has.
const LARGEST_INLINE: usize = 4096;
/// The file's first word, which its fingerprint follows.
const MAGIC: [u8; 8] = *b"raddle\0\x01";

pub struct Constants<'a> {
    /// The bytes of each array, and its offset in the file if it is there.
    arrays: Vec<(Cow<'a, [u8]>, Option<usize>)>,
    pub file_bytes: usize,
    /// The words that the file starts with.
    pub seal: [u64; 2],
}

impl<'a> Constants<'a> {
    pub fn new(captured: &'a [Array]) -> Result<Constants<'a>, Problem> {
        let (mut arrays, mut file_bytes, mut hasher) = (Vec::new(), 0, DefaultHasher::new());
        for array in captured {
            let bytes = array.to_bytes()?;
            let offset = (bytes.len() > LARGEST_INLINE)
                .then(|| file_bytes.max(ALIGNMENT).next_multiple_of(ALIGNMENT));
            if let Some(offset) = offset {
                file_bytes = offset + bytes.len();
                bytes.hash(&mut hasher);
            }
            arrays.push((bytes, offset));
        }
        Ok(Constants { arrays, file_bytes, seal: [u64::from_le_bytes(MAGIC), hasher.finish()] })
    }

    pub fn has_file(&self) -> bool {
        self.file_bytes > 0
    }

    pub fn write(&self, writer: &mut impl Write) -> io::Result<()> {
        self.seal.iter().try_for_each(|word| writer.write_all(&word.to_le_bytes()))?;
        let mut written = size_of_val(&self.seal);
        for (bytes, offset) in
            self.arrays.iter().filter_map(|(bytes, offset)| Some((bytes, (*offset)?)))
        {
            writer.write_all(&[0; ALIGNMENT][..offset - written])?;
            writer.write_all(bytes)?;
            written = offset + bytes.len();
        }
        Ok(())
    }

    /// The definitions of the arrays that are in the source.
    pub fn definitions(&self) -> String {
        let mut text = String::new();
        for (number, (bytes, _)) in self.arrays.iter().enumerate().filter(|x| x.1.1.is_none()) {
            let line = |bytes: &[u8]| {
                bytes.iter().map(|byte| format!("{byte},")).collect::<String>() + "\n"
            };
            let lines: String = bytes.chunks(32).map(line).collect();
            text += &format!(
                "static _Alignas({ALIGNMENT}) const u8 constant{number}[] = {{\n{lines}0}};\n"
            );
        }
        text
    }

    /// An expression for the address of each array.
    pub fn addresses(&self) -> impl Iterator<Item = String> {
        self.arrays.iter().enumerate().map(|(number, (_, offset))| match offset {
            Some(offset) => format!("(u64)context->constants + {offset}"),
            None => format!("(u64)constant{number}"),
        })
    }
}
