//! Results on disk as they finish. It is what remains of a run that was killed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::meter::Spent;
use crate::fingerprint::Fingerprint;
use crate::report::naming;
use crate::result::CaseResult;
use crate::selection::Selection;
use crate::stored;

/// A header line, then one line for each run of a case, in the order that they finished.
pub(super) struct Journal {
    /// Locked, so that a run that is still going is not taken for one that was killed.
    file: File,
    path: Option<PathBuf>,
    length: u64,
    buffer: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) format_version: u32,
    pub(super) agent_name: String,
    pub(super) timestamp: String,
    pub(super) total_tests: usize,
    pub(super) cli_args: Vec<String>,
    pub(super) selection: Selection,
    /// Whether calls were live, recorded or replayed.
    pub(super) calls: String,
    /// Their folder, as it was named.
    pub(super) recordings: Option<String>,
    pub(super) fingerprint: Fingerprint,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry<R = CaseResult> {
    /// Among the chosen cases, from 0.
    pub(super) position: usize,
    /// From 1.
    pub(super) repeat: u32,
    /// By the whole run so far.
    pub(super) spent: Spent,
    pub(super) result: R,
}

/// Where a line is.
#[derive(Clone, Copy)]
pub(super) struct Span {
    offset: u64,
    pub(super) length: usize,
}

impl Journal {
    pub(super) fn start((file, path): (File, PathBuf), header: &Header) -> io::Result<Self> {
        // Some network file systems have no locks, and the run is worth more than the guard.
        let _ = file.lock();
        let mut journal = Self { file, path: Some(path), length: 0, buffer: Vec::new() };
        if let Err(error) = journal.append(header) {
            journal.discard();
            return Err(error);
        }
        Ok(journal)
    }

    pub(super) fn temporary() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(naming(&std::env::temp_dir()))?;
        Ok(Self { file, path: None, length: 0, buffer: Vec::new() })
    }

    /// The journal at `path`, before its first line, unless a running process has it.
    pub(super) fn reopen(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().read(true).write(true).open(path)?;
        let is_in_use = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        Ok((!is_in_use).then(|| Self { file, path: Some(path.to_owned()), length: 0, buffer: Vec::new() }))
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The next line of a reopened journal. One that was cut short is removed.
    pub(super) fn read_on<T: DeserializeOwned>(&mut self) -> io::Result<Option<(Span, T)>> {
        self.file.seek(SeekFrom::Start(self.length))?;
        self.buffer.clear();
        BufReader::new(&self.file).read_until(b'\n', &mut self.buffer)?;
        if !self.buffer.ends_with(b"\n") {
            // Without a header it may be some other file.
            return if self.length > 0 { self.file.set_len(self.length).map(|()| None) } else { Ok(None) };
        }
        let value = parse(&self.buffer)?;
        Ok(Some((self.advance(), value)))
    }

    pub(super) fn append(&mut self, value: &impl Serialize) -> io::Result<Span> {
        self.buffer.clear();
        serde_json::to_writer(&mut self.buffer, value)?;
        self.buffer.push(b'\n');
        let written = self.file.seek(SeekFrom::Start(self.length)).and_then(|_| self.file.write_all(&self.buffer));
        written.map_err(|error| naming(&self.path.clone().unwrap_or_else(std::env::temp_dir))(error))?;
        Ok(self.advance())
    }

    fn advance(&mut self) -> Span {
        let span = Span { offset: self.length, length: self.buffer.len() };
        self.length += span.length as u64;
        span
    }

    pub(super) fn result_at(&mut self, span: Span) -> io::Result<CaseResult> {
        self.buffer.resize(span.length, 0);
        self.file.seek(SeekFrom::Start(span.offset))?;
        self.file.read_exact(&mut self.buffer)?;
        Ok(parse::<Entry>(&self.buffer)?.result)
    }

    /// Removes the file, once it holds nothing that the saved run lacks.
    pub(super) fn discard(self) {
        // A journal that is left behind loses nothing.
        let _ = self.path.map(std::fs::remove_file);
    }
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> io::Result<T> {
    Ok(stored::parse(str::from_utf8(line).map_err(io::Error::other)?)?)
}
