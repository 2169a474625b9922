//! Finds and reads the files that a `source` names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use holodeck_core::agent::FileKind;
use holodeck_core::{Notices, Project};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::folder;
use crate::convert::{self, ConvertError};
use crate::error::{KnowledgeError, Result};
use crate::threads::blocking;
use crate::{disk, fetch};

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

impl Source {
    /// The documents that `source` names, in the order of their paths.
    pub(super) async fn all(source: &str, project: &Project, notices: &Notices) -> Result<Vec<Self>> {
        let one = Self::locate(source, project).await?;
        let Some(folder) = one.folder().map(Path::to_owned) else { return Ok(vec![one]) };
        let (base, notices) = (project.base_dir.clone(), notices.clone());
        let own = folder::own_paths(project);
        blocking(move || {
            let files = folder::list(&folder, &own)?.into_iter().map(|path| Self::file(path, &base));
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
        let bytes = fetch::download(&url, &fetch::Options::new(project)).await?;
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
        match &mut self.content {
            Content::Downloaded(bytes) => Ok(std::mem::take(bytes)),
            Content::File(path) => disk::read(path).map_err(|error| self.error(format!("cannot be read: {error}"))),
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
        let convert = || convert::to_text(&bytes, kind.unwrap_or(FileKind::Text), &convert::Options::default());
        match cached.map_or_else(convert, |path| disk::cached(&path, convert)) {
            Ok(text) => Ok(text),
            Err(error @ (ConvertError::Empty | ConvertError::Scanned)) => {
                notices.warn(format!("{} is not searched: {error}", self.name));
                Ok(String::new())
            }
            Err(error) => Err(self.error(error)),
        }
    }
}
