//! Reading a document, and keeping what was made from it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use holodeck_core::replace_file;

use crate::convert::MAX_BYTES;

/// The file, up to one byte past [`MAX_BYTES`], which is enough to refuse it.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (file, limit) = (File::open(path)?, MAX_BYTES as u64 + 1);
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

/// The text that is kept at `path`, or else what `make` gives, which is then kept there.
pub(crate) fn cached<E>(path: &Path, make: impl FnOnce() -> Result<String, E>) -> Result<String, E> {
    match fs::read_to_string(path) {
        Ok(text) if !text.is_empty() => Ok(text),
        _ => make().inspect(|text| keep(path, text.as_bytes())),
    }
}

/// Whole or not at all. A cache that cannot be written costs only time.
pub(crate) fn keep(path: &Path, content: &[u8]) {
    if let Err(error) = replace_file(path, content) {
        tracing::warn!("cannot write {}: {error}; check `execution.cache_dir`", path.display());
    }
}
