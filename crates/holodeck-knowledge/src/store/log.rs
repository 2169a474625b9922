//! The file of the embedded index: a line of JSON, then records of one length.
//!
//! A record is a key of 16 bytes, the vector as `f32`, and a checksum of both in 8 bytes,
//! all little-endian. A record that is cut short or damaged is left out, and so embedded again.

use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::matrix::Matrix;
use super::{Collection, Key};
use crate::error::{KnowledgeError, Result};

const MAX_HEADER_BYTES: u64 = 64 * 1024;
const MAX_DIMENSIONS: usize = 1 << 16;
const BUFFER_BYTES: usize = 1 << 18;

/// The usable vectors at `path`, and whether the file holds just those, so that it can be appended to.
pub(super) fn read(path: &Path, collection: &Collection) -> Result<(Matrix, bool)> {
    let disk = |error| KnowledgeError::disk(path, &error);
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
            return Ok(Default::default());
        }
        other => other.map_err(disk)?,
    };
    let length = file.metadata().map_err(disk)?.len() as usize;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut line = Vec::new();
    let mut start = (&mut reader).take(MAX_HEADER_BYTES);
    start.read_until(b'\n', &mut line).map_err(disk)?;
    // A later version may give the keys other types.
    let header: Value = serde_json::from_slice(&line).unwrap_or_default();
    let dimensions = header["dimensions"].as_u64().unwrap_or_default() as usize;
    if !collection.accepts(&format!("the index {}", path.display()), &header)?
        || !(1..=MAX_DIMENSIONS).contains(&dimensions)
        || !line.ends_with(b"\n")
    {
        return Ok(Default::default());
    }

    let mut record = vec![0; 16 + 4 * dimensions + 8];
    let count = length.saturating_sub(line.len()) / record.len();
    let mut matrix = Matrix::with_capacity(dimensions, count);
    for _ in 0..count {
        reader.read_exact(&mut record).map_err(disk)?;
        if let Some((content, checksum)) = record.split_last_chunk()
            && let Some((key, vector)) = content.split_first_chunk()
            && xxh3_64(content) == u64::from_le_bytes(*checksum)
        {
            let (values, _) = vector.as_chunks();
            let values = values.iter().copied().map(f32::from_le_bytes);
            matrix.push(Key(u128::from_le_bytes(*key)), values);
        }
    }
    let is_whole = line.len() + matrix.len() * record.len() == length;
    Ok((matrix, is_whole))
}

pub(super) struct Writer {
    pub(super) path: PathBuf,
    pub(super) collection: Collection,
    /// How many rows of the matrix the file holds, if it holds nothing else.
    pub(super) written: Option<usize>,
    /// A write may outlive the future that began it, and must not outlive the lock.
    pub(super) _lock: Arc<File>,
}

impl Writer {
    /// Appends the rows that the file lacks, or else replaces it in one step.
    pub(super) fn save(&mut self, matrix: &Matrix, has_lost_rows: bool) -> io::Result<()> {
        match self.written.replace(matrix.len()) {
            Some(written) if !has_lost_rows && written == matrix.len() => Ok(()),
            Some(written) if !has_lost_rows => {
                let file = File::options().append(true).open(&self.path)?;
                write_rows(&file, matrix, written)
            }
            _ => {
                let mut header = self.collection.header();
                header["dimensions"] = matrix.dimensions.into();
                let mut new = holodeck_core::AtomicFile::create_under_lock(&self.path)?;
                new.file().write_all(format!("{header}\n").as_bytes())?;
                write_rows(new.file(), matrix, 0)?;
                new.commit_synced()
            }
        }
    }
}

fn write_rows(file: &File, matrix: &Matrix, first: usize) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    let mut content = Vec::new();
    for (index, key) in matrix.keys.iter().enumerate().skip(first) {
        content.clear();
        content.extend(key.0.to_le_bytes());
        let values = matrix.row(index).iter();
        content.extend(values.flat_map(|value| value.to_le_bytes()));
        writer.write_all(&content)?;
        writer.write_all(&xxh3_64(&content).to_le_bytes())?;
    }
    writer.flush()
}
