//! The `files` of a test case and the uploads of a client, made ready for the model.

use std::io;
use std::path::{Path, PathBuf};

use holodeck_core::agent::{FileInput, FileKind};
use holodeck_core::{Checker, Image, Project, UserMessage};
use sha2::{Digest, Sha256};

use crate::convert::{self, CellRange, ConvertError, MAX_BYTES};
use crate::error::{KnowledgeError, Result};
use crate::threads::read_in_time;
use crate::{disk, fetch};

/// The most that any provider takes.
const MAX_IMAGE_BYTES: usize = 20 * 1024 * 1024;

/// One file, as text or as an image.
#[derive(Debug, Clone, PartialEq)]
pub struct Attachment {
    /// The path or URL as written, less a URL's user and password.
    pub label: String,
    /// The text, which is empty for an image.
    pub text: String,
    /// The image, if it is one.
    pub image: Option<Image>,
    /// Where the download is kept.
    pub cached_path: Option<PathBuf>,
}

impl Attachment {
    /// Adds the file to `message`, whose own text comes after all its files.
    pub fn add_to(self, message: &mut UserMessage) {
        message.text += &format!("File: {}\n{}\n\n", self.label, self.text);
        message.images.extend(self.image);
    }
}

/// Checks one entry of `files`, without reading the file.
pub fn validate(file: &FileInput, check: &mut Checker) {
    let (is_excel, has_pages) =
        (file.kind == FileKind::Excel, matches!(file.kind, FileKind::Pdf | FileKind::Powerpoint));
    for (key, is_unused, types) in [
        ("pages", file.pages.is_some() && !has_pages, "`pdf` and `powerpoint`"),
        ("sheet", file.sheet.is_some() && !is_excel, "`excel`"),
        ("range", file.range.is_some() && !is_excel, "`excel`"),
    ] {
        if is_unused {
            check.warn(key, format!("has no effect: it is for {types} files, so the whole file is attached"));
        }
    }
    if is_excel && file.range.as_ref().is_some_and(|range| range.parse::<CellRange>().is_err()) {
        check.error("range", "must be cells such as A1:C10, columns such as A:C, or rows such as \"2:20\"");
    }
    if has_pages && file.pages.as_ref().is_some_and(Vec::is_empty) {
        check.warn("pages", "has no effect: it is empty, so the whole file is attached");
    }
    if let Some(Err(problem)) = file.url.as_deref().map(fetch::parse) {
        check.error("url", problem.to_string());
    }
}

/// Reads or downloads `file`, and converts it.
pub async fn load(file: &FileInput, project: &Project) -> Result<Attachment> {
    let execution = &project.agent.execution;
    let cache = (execution.cache_enabled && file.cache).then(|| project.base_dir.join(&execution.cache_dir));
    let hide = |text: &str| project.redactor().text(text).into_owned();
    let (label, name, source, cached_path);
    if let Some(written) = &file.url {
        let url = fetch::parse(written).map_err(|error| error.reworded(|cause| format!("a file's `url` {cause}")))?;
        (label, name) = (hide(&without_login(written, &url)), fetch::public_address(&url));
        cached_path = cache.as_ref().map(|cache| cache.join("downloads").join(digest(&[url.as_str().as_bytes()])));
        source = match cached_path.clone() {
            Some(path) if path.is_file() => Source::Disk(path),
            keep_at => {
                let download = fetch::download(&url, &fetch::Options::anonymous(project)).await;
                Source::Download(download.map_err(|error| error.reworded(hide))?, keep_at)
            }
        };
    } else {
        let path = file.path.as_ref().ok_or_else(|| KnowledgeError::config("a file needs `path` or `url`"))?;
        label = path.display().to_string();
        (name, source, cached_path) = (label.clone(), Source::Disk(project.base_dir.join(path)), None);
    }
    let options = convert::Options { pages: file.pages.clone(), sheet: file.sheet.clone(), range: file.range.clone() };
    let job = Job { source, kind: file.kind, options, cache };
    let (text, image) =
        job.run_in_time(project).await.map_err(|error| error.reworded(|cause| hide(&format!("{name}: {cause}"))))?;
    Ok(Attachment { label, text, image, cached_path: cached_path.filter(|path| path.is_file()) })
}

/// Converts a file that is in memory. `label` is only a name: nothing is read, fetched or kept.
pub async fn upload(label: String, bytes: Vec<u8>, kind: FileKind, project: &Project) -> Result<Attachment> {
    let job = Job { source: Source::Download(bytes, None), kind, options: convert::Options::default(), cache: None };
    let (text, image) =
        job.run_in_time(project).await.map_err(|error| error.reworded(|cause| format!("{label}: {cause}")))?;
    Ok(Attachment { label, text, image, cached_path: None })
}

fn without_login(written: &str, url: &url::Url) -> String {
    match url.username().is_empty() && url.password().is_none() {
        true => written.to_owned(),
        false => url.origin().ascii_serialization() + &url[url::Position::BeforePath..],
    }
}

enum Source {
    Disk(PathBuf),
    /// With the place to keep it.
    Download(Vec<u8>, Option<PathBuf>),
}

struct Job {
    source: Source,
    kind: FileKind,
    options: convert::Options,
    cache: Option<PathBuf>,
}

impl Job {
    async fn run_in_time(self, project: &Project) -> Result<(String, Option<Image>)> {
        read_in_time(project, move || self.run()).await?
    }

    fn run(&self) -> Result<(String, Option<Image>)> {
        let bytes = match &self.source {
            Source::Disk(path) => &read(path)?,
            Source::Download(bytes, _) => bytes,
        };
        let content = match self.kind {
            FileKind::Image => (String::new(), Some(image(bytes)?)),
            _ => (self.text(bytes).map_err(KnowledgeError::config)?, None),
        };
        // Only now, or a server's error page would be kept in the file's place.
        if let Source::Download(_, Some(path)) = &self.source {
            disk::keep(path, bytes);
        }
        Ok(content)
    }

    fn text(&self, bytes: &[u8]) -> Result<String, ConvertError> {
        let Some(cache) = self.cache.as_ref().filter(|_| !matches!(self.kind, FileKind::Text | FileKind::Csv)) else {
            return convert::to_text(bytes, self.kind, &self.options);
        };
        let recipe = format!("{} {:?} {:?}\n", env!("CARGO_PKG_VERSION"), self.kind, self.options);
        let path = cache.join("converted").join(digest(&[recipe.as_bytes(), bytes]));
        disk::cached(&path, || convert::to_text(bytes, self.kind, &self.options))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => format!("there is no file at {}; paths start at the agent's folder", path.display()),
        io::ErrorKind::IsADirectory => "this is a folder; name a file".to_owned(),
        _ => format!("it cannot be read: {error}"),
    };
    let bytes = disk::read(path).map_err(unreadable).map_err(KnowledgeError::config)?;
    if bytes.len() > MAX_BYTES { Err(KnowledgeError::config(ConvertError::TooLarge)) } else { Ok(bytes) }
}

/// Providers refuse an image whose stated type is not that of its content.
fn image(bytes: &[u8]) -> Result<Image> {
    let has = |marker: &[u8]| memchr::memmem::rfind(bytes, marker).is_some();
    let (media_type, is_whole) = match bytes {
        _ if bytes.len() > MAX_IMAGE_BYTES => {
            return Err(KnowledgeError::config("it is larger than the limit of 20 MiB for an image; scale it down"));
        }
        [0x89, b'P', b'N', b'G', ..] => ("image/png", has(b"IEND")),
        [0xff, 0xd8, 0xff, ..] => ("image/jpeg", has(b"\xff\xd9")),
        [b'G', b'I', b'F', b'8', ..] => ("image/gif", has(b"\0;")),
        [b'R', b'I', b'F', b'F', a, b, c, d, b'W', b'E', b'B', b'P', ..] => {
            ("image/webp", bytes.len() - 8 >= u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        _ => return Err(KnowledgeError::config("it is not a PNG, JPEG, GIF or WebP image; save it as one of those")),
    };
    if is_whole {
        Ok(Image::new(media_type, bytes))
    } else {
        Err(KnowledgeError::config("the image is cut short; save it again"))
    }
}

fn digest(parts: &[&[u8]]) -> String {
    let hash = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests;
