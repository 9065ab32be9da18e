//! Reading the text to train on.

use anyhow::{Context, Result};
use encoding_rs::Encoding;
use std::fs;
use std::path::Path;

/// The bytes of a text file, the same however it was saved: a byte order mark is dropped, UTF-16
/// becomes UTF-8, and every line ends in `\n`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    if let Some((encoding, _)) = Encoding::for_bom(&bytes) {
        bytes = match encoding == encoding_rs::UTF_8 {
            true => bytes.split_off("\u{feff}".len()),
            false => encoding.decode(&bytes).0.into_owned().into_bytes(),
        };
    }
    let mut previous = 0;
    bytes.retain_mut(|byte| {
        let completes_line_end = (previous, *byte) == (b'\r', b'\n');
        previous = *byte;
        if *byte == b'\r' {
            *byte = b'\n';
        }
        !completes_line_end
    });
    Ok(bytes)
}

/// The `README.md` and `docs/*.md` of the project in `root`, end to end.
pub fn documentation(root: &Path) -> Result<Vec<u8>> {
    let docs = root.join("docs");
    let mut pages = Vec::new();
    for entry in docs.read_dir().with_context(|| format!("cannot list `{}`", docs.display()))? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    pages.insert(0, root.join("README.md"));
    Ok(pages.iter().map(|page| read(page)).collect::<Result<Vec<_>>>()?.join(&b'\n'))
}
