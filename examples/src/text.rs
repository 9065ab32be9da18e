//! Reading the text to train on.

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use std::fs;
use std::path::Path;

/// A text file as UTF-8 with `\n` for line ends, in whatever encoding it was saved.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    // The file may have been cut from a longer one, in the middle of a character.
    detector.feed(&bytes, false);
    // A byte order mark overrules the guess.
    let (text, encoding, _) = detector.guess(None, Utf8Detection::Allow).decode(&bytes);
    // Text has hardly any NULs, so these would be halves of wider characters.
    ensure!(
        text.matches('\0').count() <= text.len() / 50,
        "`{}` is not text, or is UTF-32 or unmarked UTF-16; save it as UTF-8",
        path.display()
    );
    if encoding != encoding_rs::UTF_8 {
        eprintln!("reading `{}` as {}", path.display(), encoding.name());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").into_bytes())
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
