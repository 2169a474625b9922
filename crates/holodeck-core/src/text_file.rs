//! Reads the user's files as text, within a size limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{LoadError, Location};

const MIB: u64 = 1024 * 1024;
pub(crate) const MAX_FILE_BYTES: u64 = 64 * MIB;
pub(crate) const MAX_CASES_FILE_BYTES: u64 = 1024 * MIB;

/// Opens `path` as UTF-8 without a byte order mark. Reading fails past `limit` bytes.
pub(crate) fn open(path: &Path, limit: u64) -> Result<impl BufRead + use<>, LoadError> {
    Ok(BufReader::new(utf8_reader(bounded(path, limit)?)))
}

/// A file that is not text.
#[cfg(feature = "documents")]
pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, LoadError> {
    read_all(path, bounded(path, limit)?)
}

fn read_all(path: &Path, mut reader: impl Read) -> Result<Vec<u8>, LoadError> {
    let mut bytes = Vec::new();
    reader
        .read_to_end(&mut bytes)
        .map_err(|error| read_error(&Location::whole(path), &error))?;
    Ok(bytes)
}

fn bounded(path: &Path, limit: u64) -> Result<Bounded, LoadError> {
    let fail = |error| read_error(&Location::whole(path), &error);
    let file = File::open(path).map_err(fail)?;
    if file.metadata().map_err(fail)?.len() > limit {
        return Err(fail(too_large(limit)));
    }
    let inner = file.take(limit + 1);
    Ok(Bounded { inner, limit })
}

/// The one way from bytes to text: UTF-8, or UTF-16 with a byte order mark, which is dropped.
/// Bytes that are neither pass unchanged, for the caller to refuse.
pub fn utf8_reader(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// Bytes are not text, from this line on.
#[derive(Debug)]
pub struct NotText(pub usize);

/// `bytes` as text, read by [`utf8_reader`].
pub fn decode_text(bytes: &[u8]) -> Result<String, NotText> {
    let mut utf8 = Vec::with_capacity(bytes.len());
    utf8_reader(bytes)
        .read_to_end(&mut utf8)
        .map_err(|_| NotText(1))?;
    checked(utf8)
}

fn checked(utf8: Vec<u8>) -> Result<String, NotText> {
    String::from_utf8(utf8).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        NotText(valid.iter().filter(|byte| **byte == b'\n').count() + 1)
    })
}

/// A text file that a setting names. A checkout's line endings do not change it.
pub fn read_text(path: &Path) -> Result<String, LoadError> {
    read(path, MAX_FILE_BYTES).map(|text| text.replace("\r\n", "\n"))
}

pub(crate) fn read(path: &Path, limit: u64) -> Result<String, LoadError> {
    let bytes = read_all(path, open(path, limit)?)?;
    checked(bytes).map_err(|NotText(line)| Location::whole(path).at(line, 0).error(NOT_UTF8))
}

pub(crate) const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";

pub(crate) const FENCED: &str =
    "this is a Markdown code block; remove the lines that start with ```";

/// Whether `text` was pasted from a chat or a page along with its fence.
pub(crate) fn is_fenced(text: &str) -> bool {
    text.trim_start().starts_with("```")
}

pub(crate) fn read_error(location: &Location, error: &io::Error) -> LoadError {
    let message = match error.kind() {
        io::ErrorKind::NotFound => "no such file; check the path".to_owned(),
        io::ErrorKind::InvalidData => NOT_UTF8.to_owned(),
        io::ErrorKind::IsADirectory => "this is a folder; name a file".to_owned(),
        _ => format!("cannot be read: {error}"),
    };
    location.error(message)
}

fn too_large(limit: u64) -> io::Error {
    let message = format!(
        "it is larger than the limit of {} MiB; split it",
        limit / MIB
    );
    io::Error::other(message)
}

/// Pipes and devices have no size to check beforehand.
struct Bounded {
    inner: io::Take<File>,
    limit: u64,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if self.inner.limit() == 0 {
            Err(too_large(self.limit))
        } else {
            Ok(count)
        }
    }
}
