//! Results on disk as they finish, and back in file order.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::report::{FORMAT_VERSION, RunInfo, naming};
use crate::result::CaseResult;

/// Results that wait for an earlier case stay in memory up to this much, and beyond it
/// are read back from the file.
const MAX_HELD_BYTES: usize = 4 * 1024 * 1024;

/// A header line, then one line for each result in the order that they finished. It is
/// what remains of a run that was killed.
pub(super) struct Journal {
    file: File,
    path: Option<PathBuf>,
    length: u64,
    waiting: HashMap<usize, Waiting>,
    held_bytes: usize,
    next: usize,
}

struct Waiting {
    offset: u64,
    length: usize,
    held: Option<Box<CaseResult>>,
}

#[derive(Serialize, Deserialize)]
struct Line<R> {
    position: usize,
    result: R,
}

impl Journal {
    pub(super) fn at((file, path): (File, PathBuf), info: &RunInfo) -> io::Result<Self> {
        let mut journal = Self::new(file, Some(path));
        journal.write_line(&json!({
            "format_version": FORMAT_VERSION,
            "agent_name": info.agent_name,
            "timestamp": info.timestamp,
            "total_tests": info.total,
        }))?;
        Ok(journal)
    }

    pub(super) fn temporary() -> io::Result<Self> {
        Ok(Self::new(tempfile::tempfile().map_err(naming(&std::env::temp_dir()))?, None))
    }

    fn new(file: File, path: Option<PathBuf>) -> Self {
        Self { file, path, length: 0, waiting: HashMap::new(), held_bytes: 0, next: 0 }
    }

    /// A result that could not be written is still handed out in its turn.
    pub(super) fn append(&mut self, position: usize, result: CaseResult) -> io::Result<()> {
        let offset = self.length;
        let written = self.write_line(&Line { position, result: &result });
        let length = (self.length - offset) as usize;
        let is_held = written.is_err() || position == self.next || self.held_bytes + length <= MAX_HELD_BYTES;
        self.held_bytes += if is_held { length } else { 0 };
        self.waiting.insert(position, Waiting { offset, length, held: is_held.then(|| Box::new(result)) });
        written
    }

    fn write_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        let written = self.file.seek(SeekFrom::Start(self.length)).and_then(|_| self.file.write_all(&line));
        written.map_err(|error| naming(&self.path.clone().unwrap_or_else(std::env::temp_dir))(error))?;
        self.length += line.len() as u64;
        Ok(())
    }

    /// The position of the first result that has not been handed out.
    pub(super) fn position(&self) -> usize {
        self.next
    }

    /// That result, if its case has finished.
    pub(super) fn next_in_order(&mut self) -> io::Result<Option<(usize, CaseResult)>> {
        let position = self.next;
        let result = self.take(position)?;
        self.next += usize::from(result.is_some());
        Ok(result.map(|result| (position, result)))
    }

    pub(super) fn take(&mut self, position: usize) -> io::Result<Option<CaseResult>> {
        let Some(Waiting { offset, length, held }) = self.waiting.remove(&position) else { return Ok(None) };
        if let Some(result) = held {
            self.held_bytes -= length;
            return Ok(Some(*result));
        }
        let mut line = vec![0; length];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut line)?;
        let mut reader = serde_json::Deserializer::from_slice(&line);
        // Tool arguments were bounded when they were read, and sit a few levels deeper here.
        reader.disable_recursion_limit();
        Ok(Some(Line::deserialize(&mut reader)?.result))
    }

    /// Removes the file, once the saved run holds all that it does.
    pub(super) fn discard(self) {
        drop(self.file);
        // A journal that is left behind loses nothing.
        let _ = self.path.map(std::fs::remove_file);
    }
}
