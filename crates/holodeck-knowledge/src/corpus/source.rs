//! Finds and reads the files that a `source` names.

use std::path::{Path, PathBuf};
use std::{fs, io};

use holodeck_core::agent::FileKind;
use holodeck_core::{Notices, Project};
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::{Document, folder};
use crate::convert::{self, ConvertError, Unread};
use crate::error::{KnowledgeError, Result};
use crate::{disk, fetch};

const FOLDER_EXTENSIONS: [&str; 5] = ["txt", "md", "pdf", "csv", "json"];

/// Whether a search of its folder reads a file of this name.
pub fn is_read_in_a_folder(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    FOLDER_EXTENSIONS
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it))
}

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
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric());
    is_scheme.then(|| scheme.to_ascii_lowercase())
}

pub(super) fn error(name: &str, cause: impl std::fmt::Display) -> KnowledgeError {
    KnowledgeError::config(format!("{name}: {cause}"))
}

impl Source {
    /// The documents that `source` names, in the order of their paths.
    pub(super) async fn all(
        source: &str,
        project: &Project,
        notices: &Notices,
    ) -> Result<Vec<Self>> {
        let one = Self::locate(source, project).await?;
        let Some(folder) = one.folder().map(Path::to_owned) else {
            return Ok(vec![one]);
        };
        let own = folder::own_paths(project);
        let files = disk::blocking(move || folder::list(&folder, &own)).await?;
        let files = files.iter().map(|path| Self::file(path, &project.base_dir));
        let (read, mut office): (Vec<_>, Vec<_>) =
            files.partition(|file| is_read_in_a_folder(file.name.as_ref()));
        office.retain(|file| file.kind() != FileKind::Text);
        let kinds = "a folder's .txt, .md, .pdf, .csv and .json files are read";
        if let Some(first) = office.first() {
            let count = office.len();
            notices.warn(format!(
                "{count} Office file(s) are not searched, such as {}: {kinds}",
                first.name
            ));
        } else if read.is_empty() {
            notices.warn(format!("{} has nothing to search: {kinds}", one.name));
        }
        Ok(read)
    }

    /// The one file of records that `source` names.
    pub(super) async fn single(source: &str, project: &Project) -> Result<Self> {
        let one = Self::locate(source, project).await?;
        if one.folder().is_some() {
            let cause = "this is a folder, but `vector_field` reads one .csv, .json or .jsonl file";
            return Err(error(&one.name, cause));
        }
        Ok(one)
    }

    async fn locate(source: &str, project: &Project) -> Result<Self> {
        let base = &project.base_dir;
        let path = match scheme_of(source).as_deref() {
            None => base.join(source),
            Some("file") => {
                let url = Url::parse(source).ok();
                let absolute = url.and_then(|url| url.to_file_path().ok());
                absolute.unwrap_or_else(|| base.join(&source.trim()["file://".len()..]))
            }
            Some(_) => {
                let url = fetch::parse(source)
                    .map_err(|cause| KnowledgeError::config(format!("`source` {cause}")))?;
                let authorization = project.env.secret(fetch::AUTH_VARIABLE);
                let content =
                    Content::Downloaded(fetch::download(&url, project, authorization).await?);
                let name = fetch::public_address(&url);
                return Ok(Self { name, content });
            }
        };
        let file = Self::file(&path, base);
        let cause = match fs::metadata(&path) {
            Ok(_) => return Ok(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                "no such file or folder; `source` starts from the agent's folder".to_owned()
            }
            Err(error) => format!("cannot be read: {error}"),
        };
        Err(error(&file.name, cause))
    }

    fn file(path: &Path, base: &Path) -> Self {
        let path: PathBuf = path.components().collect();
        let name = match path.strip_prefix(base).unwrap_or(&path).to_string_lossy() {
            name if name.is_empty() => ".".to_owned(),
            name => name.replace(std::path::MAIN_SEPARATOR, "/"),
        };
        let content = Content::File(path);
        Self { name, content }
    }

    fn folder(&self) -> Option<&Path> {
        match &self.content {
            Content::File(path) if path.is_dir() => Some(path),
            _ => None,
        }
    }

    pub(super) fn extension(&self) -> String {
        let extension = Path::new(&self.name).extension().unwrap_or_default();
        extension.to_string_lossy().to_lowercase()
    }

    /// Whatever needs no conversion is read as text.
    fn kind(&self) -> FileKind {
        match convert::kind_of(Path::new(&self.name)) {
            None | Some(FileKind::Csv | FileKind::Image) => FileKind::Text,
            Some(kind) => kind,
        }
    }

    /// The file as text, with `\n` for line ends. An error does not name it.
    pub(super) fn text(self) -> Result<String> {
        match convert::to_text(&self.content.read()?, FileKind::Text, &Default::default()) {
            Err(ConvertError::Empty) => Ok(String::new()),
            other => Ok(other?),
        }
    }

    /// The text of a document of any kind and what could not be read, or a warning that it has
    /// no text. What had to be converted is kept under `cache`. An error does not name the file.
    pub(super) fn document(
        self,
        cache: Option<PathBuf>,
        notices: &Notices,
    ) -> Result<(Document, Unread)> {
        let mut kind = self.kind();
        let (name, bytes) = (self.name, self.content.read()?);
        // A URL often has no extension.
        if bytes.starts_with(b"%PDF-") {
            kind = FileKind::Pdf;
        }
        let convert = || convert::to_text(&bytes, kind, &Default::default());
        let text = match cache {
            Some(cache) if kind != FileKind::Text => {
                let key = format!("{:032x}-{}.md", xxh3_128(&bytes), convert::REVISION);
                disk::cached(&cache.join(key), convert)
            }
            _ => convert(),
        };
        let text = match text {
            Err(error @ (ConvertError::Empty | ConvertError::Scanned)) => {
                notices.warn(format!("{name} is not searched: {error}"));
                String::new()
            }
            other => other?,
        };
        let unread = match kind {
            FileKind::Text => Unread::default(),
            _ => Unread::of(&text),
        };
        let document = Document {
            name,
            text,
            metadata: String::new(),
        };
        Ok((document, unread))
    }
}

impl Content {
    fn read(self) -> Result<Vec<u8>> {
        match self {
            Self::Downloaded(bytes) => Ok(bytes),
            Self::File(path) => disk::read(&path)
                .map_err(|error| KnowledgeError::config(format!("cannot be read: {error}"))),
        }
    }
}
