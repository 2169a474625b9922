//! Finds and reads the files that a `source` names.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use holodeck_core::agent::FileKind;
use holodeck_core::{Notices, Project};
use url::Url;
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_128;

use crate::convert::{self, ConvertError};
use crate::error::{KnowledgeError, Result, blocking};
use crate::fetch;

const FOLDER_EXTENSIONS: [&str; 5] = ["txt", "md", "pdf", "csv", "json"];

/// One file, on disk or downloaded.
pub(super) struct Source {
    /// Its path from the agent's folder, or its URL without credentials and query.
    pub(super) name: String,
    content: Content,
}

enum Content {
    File(PathBuf),
    Downloaded(Vec<u8>),
}

/// The scheme of `source`, in lower case, if it is a URL.
pub(crate) fn scheme_of(source: &str) -> Option<String> {
    let (scheme, _) = source.trim().split_once("://")?;
    scheme.chars().all(|c| c.is_ascii_alphanumeric()).then(|| scheme.to_ascii_lowercase())
}

/// Whether the file starts as a report of `holodeck test --output` does.
fn is_report(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = fs::File::open(path).and_then(|file| io::Read::read_to_end(&mut io::Read::take(file, 512), &mut start));
    let start = String::from_utf8_lossy(&start);
    read.is_ok()
        && (start.starts_with("# Test Report: ") || start.starts_with('{') && start.contains("\"agent_config_path\""))
}

impl Source {
    /// The documents that `source` names, in the order of their paths.
    pub(super) async fn all(source: &str, project: &Project, notices: &Notices) -> Result<Vec<Self>> {
        let one = Self::locate(source, project).await?;
        let Some(folder) = one.folder().map(Path::to_owned) else { return Ok(vec![one]) };
        let (base, notices) = (project.base_dir.clone(), notices.clone());
        // Cases and reports hold the expected answers, which an agent must not find.
        let mut own = vec![base.join("results"), base.join(&project.agent.execution.cache_dir)];
        own.extend(project.agent.test_cases_file.iter().map(|file| base.join(file)));
        blocking(move || {
            let files =
                list(&folder, &own)?.into_iter().filter(|path| !is_report(path)).map(|path| Self::file(path, &base));
            let (read, others): (Vec<_>, Vec<_>) =
                files.partition(|file| FOLDER_EXTENSIONS.contains(&file.extension().as_str()));
            let kinds = "a folder's .txt, .md, .pdf, .csv and .json files are read";
            let office: Vec<_> = others.iter().filter(|file| file.converted_kind().is_some()).collect();
            if let Some(first) = office.first() {
                let count = office.len();
                notices.warn(format!("{count} Office file(s) are not searched, such as {}: {kinds}", first.name));
            } else if read.is_empty() {
                notices.warn(format!("{} has nothing to search: {kinds}", one.name));
            }
            Ok(read)
        })
        .await
    }

    /// The one file of records that `source` names.
    pub(super) async fn single(source: &str, project: &Project) -> Result<Self> {
        let one = Self::locate(source, project).await?;
        match one.folder() {
            Some(_) => Err(one.error("this is a folder, but `vector_field` reads one .csv, .json or .jsonl file")),
            None => Ok(one),
        }
    }

    async fn locate(source: &str, project: &Project) -> Result<Self> {
        let base = &project.base_dir;
        let path = match scheme_of(source).as_deref() {
            None => base.join(source),
            Some("file") => {
                let absolute = Url::parse(source).ok().and_then(|url| url.to_file_path().ok());
                absolute.unwrap_or_else(|| base.join(&source.trim()["file://".len()..]))
            }
            Some(_) => return Self::download(source.trim(), project).await,
        };
        let checked = fs::metadata(&path);
        let file = Self::file(path, base);
        match checked {
            Ok(_) => Ok(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(file.error("no such file or folder; `source` starts from the agent's folder"))
            }
            Err(error) => Err(file.error(format!("cannot be read: {error}"))),
        }
    }

    async fn download(source: &str, project: &Project) -> Result<Self> {
        let url = fetch::parse(source).map_err(|cause| KnowledgeError::config(format!("`source` {cause}")))?;
        let bytes = fetch::download(source, &fetch::Options::new(project)).await;
        let bytes = bytes.map_err(|error| KnowledgeError::failed(error.to_string()))?;
        Ok(Self { name: fetch::public_address(&url), content: Content::Downloaded(bytes) })
    }

    fn file(path: PathBuf, base: &Path) -> Self {
        let path: PathBuf = path.components().collect();
        let name = path.strip_prefix(base).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        Self { name: if name.is_empty() { ".".to_owned() } else { name }, content: Content::File(path) }
    }

    fn folder(&self) -> Option<&Path> {
        match &self.content {
            Content::File(path) if path.is_dir() => Some(path),
            _ => None,
        }
    }

    pub(super) fn extension(&self) -> String {
        Path::new(&self.name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    fn converted_kind(&self) -> Option<FileKind> {
        let is_converted =
            |kind: &FileKind| matches!(kind, FileKind::Pdf | FileKind::Word | FileKind::Excel | FileKind::Powerpoint);
        convert::kind_of(Path::new(&self.name)).filter(is_converted)
    }

    fn error(&self, cause: impl std::fmt::Display) -> KnowledgeError {
        KnowledgeError::config(format!("{}: {cause}", self.name))
    }

    fn take_bytes(&mut self) -> Result<Vec<u8>> {
        let read = |path: &Path| {
            let file = File::open(path)?;
            // One byte past the limit is enough for the conversion to refuse it.
            let limit = convert::MAX_BYTES as u64 + 1;
            let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
            file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
        };
        match &mut self.content {
            Content::Downloaded(bytes) => Ok(std::mem::take(bytes)),
            Content::File(path) => read(path).map_err(|error| self.error(format!("cannot be read: {error}"))),
        }
    }

    /// The file as text, with `\n` for line ends.
    pub(super) fn text(mut self) -> Result<String> {
        match convert::to_text(&self.take_bytes()?, FileKind::Text, &convert::Options::default()) {
            Err(ConvertError::Empty) => Ok(String::new()),
            other => other.map_err(|error| self.error(error)),
        }
    }

    /// The text of a document of any kind, or a warning that it has none. What had to be
    /// converted is kept under `cache`.
    pub(super) fn document_text(mut self, cache: Option<&Path>, notices: &Notices) -> Result<String> {
        let bytes = self.take_bytes()?;
        // A URL often has no extension.
        let kind = if bytes.starts_with(b"%PDF-") { Some(FileKind::Pdf) } else { self.converted_kind() };
        let name = || format!("{:032x}-{}.md", xxh3_128(&bytes), env!("CARGO_PKG_VERSION"));
        let cached = cache.filter(|_| kind.is_some()).map(|cache| cache.join(name()));
        if let Some(text) = cached.as_ref().and_then(|path| fs::read_to_string(path).ok()) {
            return Ok(text);
        }
        match convert::to_text(&bytes, kind.unwrap_or(FileKind::Text), &convert::Options::default()) {
            Ok(text) => {
                // A cache that cannot be written costs only time.
                let _ = cached.map(|path| keep(&path, &text));
                Ok(text)
            }
            Err(error @ (ConvertError::Empty | ConvertError::Scanned)) => {
                notices.warn(format!("{} is not searched: {error}", self.name));
                Ok(String::new())
            }
            Err(error) => Err(self.error(error)),
        }
    }
}

fn keep(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// The files below `folder`, without hidden ones, editors' lock files and what is in `skipped`.
fn list(folder: &Path, skipped: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_hidden = name.starts_with('.') || name.starts_with("~$");
        entry.depth() == 0 || !(is_hidden || skipped.iter().any(|path| path == entry.path()))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            // A link to nothing holds no document.
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {}
            Err(error) => return Err(KnowledgeError::config(format!("`source` cannot be read: {error}"))),
        }
    }
    Ok(files)
}
