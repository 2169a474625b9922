//! HoloDeck's own store: a file under `.holodeck/`, searched in memory.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::{Notices, async_trait};

use super::matrix::Matrix;
use super::{Collection, Contents, Entry, Key, Store, log};
use crate::error::{KnowledgeError, Result};
use crate::threads::blocking;

const LOCK_POLL: Duration = Duration::from_millis(50);
const POLLS_BEFORE_WARNING: u32 = 40;

/// Waits until no other run is ingesting for the index at `path`. The system releases the
/// lock with its holder, however that ends. `None` says that the folder is read-only.
pub(crate) async fn lock(path: &Path, notices: &Notices) -> Result<Option<Arc<File>>> {
    let lock_path = path.with_extension("lock");
    let open = || {
        fs::create_dir_all(path.with_file_name(""))?;
        File::options().create(true).append(true).open(&lock_path)
    };
    let file = match open() {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            return Ok(None);
        }
        other => other.map_err(|error| KnowledgeError::disk(path, &error))?,
    };
    for polls in 1.. {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(KnowledgeError::disk(&lock_path, &error)),
        }
        if polls == POLLS_BEFORE_WARNING {
            notices.warn(format!("waiting for another run that is building the index {}", path.display()));
        }
    }
    Ok(Some(Arc::new(file)))
}

pub(crate) struct Embedded {
    matrix: Matrix,
    /// `None` once ingestion is over, and in a read-only folder.
    writer: Option<Writer>,
}

struct Writer {
    path: PathBuf,
    collection: Collection,
    /// How many rows of the matrix the file holds, if it holds nothing else.
    written: Option<usize>,
    /// A write may outlive the future that began it, and must not outlive the lock.
    _lock: Arc<File>,
}

impl Writer {
    fn save(&mut self, matrix: &Matrix) -> io::Result<()> {
        match self.written.replace(matrix.len()) {
            Some(written) if written == matrix.len() => Ok(()),
            Some(written) => log::append(&self.path, matrix, written),
            None => log::replace(&self.path, matrix, &self.collection),
        }
    }
}

impl Embedded {
    pub(crate) async fn open(
        path: PathBuf,
        collection: Collection,
        lock: Option<Arc<File>>,
    ) -> Result<(Self, Contents)> {
        blocking(move || {
            let (matrix, is_whole) = log::read(&path, &collection)?;
            let written = (is_whole && matrix.len() > 0).then(|| matrix.len());
            let dimensions = (matrix.len() > 0).then(|| matrix.dimensions());
            let contents = Contents { keys: matrix.keys().iter().copied().collect(), dimensions };
            let writer = lock.map(|_lock| Writer { path, collection, written, _lock });
            Ok((Self { matrix, writer }, contents))
        })
        .await
    }

    /// Changes the matrix and brings the file up to date. `change` says whether rows were removed.
    async fn update(&mut self, change: impl FnOnce(&mut Matrix) -> bool + Send + 'static) -> Result<()> {
        let (mut matrix, mut writer) = (std::mem::take(&mut self.matrix), self.writer.take());
        (self.matrix, self.writer) = blocking(move || {
            let has_removed = change(&mut matrix);
            if let Some(writer) = &mut writer {
                writer.written = writer.written.filter(|_| !has_removed);
                writer.save(&matrix).map_err(|error| KnowledgeError::disk(&writer.path, &error))?;
            }
            Ok((matrix, writer))
        })
        .await?;
        Ok(())
    }
}

#[async_trait]
impl Store for Embedded {
    async fn add(&mut self, entries: &[Entry<'_>]) -> Result<()> {
        let rows: Vec<_> = entries.iter().map(|entry| (entry.key, entry.vector.clone())).collect();
        self.update(move |matrix| {
            rows.into_iter().for_each(|(key, vector)| matrix.push(key, vector.into_iter()));
            false
        })
        .await
    }

    async fn finish(&mut self, stale: HashSet<Key>) -> Result<()> {
        self.update(move |matrix| {
            matrix.remove(&stale);
            matrix.prepare();
            !stale.is_empty()
        })
        .await?;
        self.writer = None;
        Ok(())
    }

    async fn nearest(&self, query: Vec<f32>, count: usize) -> Result<Vec<(Key, f32)>> {
        // On a busy machine, waking another thread takes longer than the search.
        Ok(self.matrix.nearest(&query, count))
    }
}
