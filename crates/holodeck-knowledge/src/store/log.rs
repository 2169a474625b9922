//! The file of the embedded index: a line of JSON, then records of one length.
//!
//! A record is a key of 16 bytes, the vector as `f32`, and a checksum of both in 8 bytes,
//! all little-endian. A record that is cut short or damaged is left out, and so embedded again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::matrix::Matrix;
use super::{Collection, FORMAT_VERSION, Key};
use crate::error::{KnowledgeError, Result};

const MAX_HEADER_BYTES: u64 = 64 * 1024;
const MAX_DIMENSIONS: usize = 1 << 16;
const BUFFER_BYTES: usize = 1 << 18;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    format_version: u64,
    embedder: String,
    dimensions: usize,
}

/// The usable vectors at `path`, and whether the file holds just those, so that it can be appended to.
pub(super) fn read(path: &Path, collection: &Collection) -> Result<(Matrix, bool)> {
    let disk = |error| KnowledgeError::disk(path, &error);
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Default::default());
        }
        other => other.map_err(disk)?,
    };
    let length = file.metadata().map_err(disk)?.len() as usize;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut line = Vec::new();
    (&mut reader).take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).map_err(disk)?;
    // A later version may give the other keys other types.
    let header: serde_json::Value = serde_json::from_slice(&line).unwrap_or_default();
    let version = header["format_version"].as_u64().unwrap_or_default();
    let Header { embedder, dimensions, .. } = serde_json::from_value(header).unwrap_or_default();
    if !collection.accepts(&format!("the index {}", path.display()), version, &embedder)?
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
            let values = vector.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
            matrix.push(Key(u128::from_le_bytes(*key)), values);
        }
    }
    let is_whole = line.len() + matrix.len() * record.len() == length;
    Ok((matrix, is_whole))
}

/// Adds the rows of `matrix` from `first` on to the file that holds those before.
pub(super) fn append(path: &Path, matrix: &Matrix, first: usize) -> io::Result<()> {
    write_rows(&File::options().append(true).open(path)?, matrix, first)
}

/// Replaces the file in one step. The caller holds the lock.
pub(super) fn replace(path: &Path, matrix: &Matrix, collection: &Collection) -> io::Result<()> {
    let header = Header {
        format_version: FORMAT_VERSION,
        embedder: collection.embedder.clone(),
        dimensions: matrix.dimensions(),
    };
    let mut new = holodeck_core::AtomicFile::create_under_lock(path)?;
    writeln!(new.file(), "{}", serde_json::to_string(&header)?)?;
    write_rows(new.file(), matrix, 0)?;
    new.commit_synced()
}

fn write_rows(file: &File, matrix: &Matrix, first: usize) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    let mut content = Vec::new();
    for (index, key) in matrix.keys().iter().enumerate().skip(first) {
        content.clear();
        content.extend(key.0.to_le_bytes());
        content.extend(matrix.row(index).iter().flat_map(|value| value.to_le_bytes()));
        writer.write_all(&content)?;
        writer.write_all(&xxh3_64(&content).to_le_bytes())?;
    }
    writer.flush()
}
