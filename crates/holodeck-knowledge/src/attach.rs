//! The `files` of a test case and the uploads of a client, made ready for the model.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::{FileInput, FileKind};
use holodeck_core::notation::hex;
use holodeck_core::{Checker, Image, Project, UserMessage};
use sha2::{Digest, Sha256};

use crate::convert::{self, CellRange, ConvertError, MAX_BYTES};
use crate::error::{KnowledgeError, Result};
use crate::{disk, fetch};

/// One file, as text or as an image.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attachment {
    /// The path or URL as written, less a URL's user and password.
    pub label: String,
    /// The text, which is empty for an image.
    pub text: String,
    pub image: Option<Image>,
    /// Where the download is kept.
    pub cached_path: Option<PathBuf>,
    /// The file, if the text was converted from one.
    pub original: Option<Original>,
}

/// A document as it was saved.
#[derive(Debug, Clone, PartialEq)]
pub struct Original {
    bytes: Arc<[u8]>,
    kind: FileKind,
    options: convert::Options,
    time_limit: Duration,
}

impl Attachment {
    /// The line before a file's text in a message.
    pub fn heading(label: &str) -> String {
        format!("File: {label}\n")
    }

    /// Adds the file to `message`, whose own text comes after all its files.
    pub fn add_to(self, message: &mut UserMessage) {
        let parts = [&*Self::heading(&self.label), &self.text, "\n\n"];
        message
            .text
            .reserve_exact(parts.iter().map(|it| it.len()).sum());
        message.text.extend(parts);
        message.images.extend(self.image);
    }
}

impl Original {
    pub fn digest(&self) -> String {
        digest(&[&self.bytes])
    }

    /// The text that HoloDeck 1.0 took from it, and which its recordings hold.
    pub async fn text_in_version_1(&self) -> Option<String> {
        let it = self.clone();
        let convert = move || Ok(convert::v1::to_text(&it.bytes, it.kind, &it.options)?);
        disk::read_in_time(self.time_limit, convert).await.ok()
    }
}

/// Checks one entry of `files`, without reading the file.
pub fn validate(file: &FileInput, check: &mut Checker) {
    let is_excel = file.kind == FileKind::Excel;
    let has_pages = matches!(file.kind, FileKind::Pdf | FileKind::Powerpoint);
    let mut only_for = |key, is_unused, types| {
        let reason = format!("it is for {types} files, so the whole file is attached");
        check.no_effect(key, is_unused, &reason);
    };
    only_for(
        "pages",
        file.pages.is_some() && !has_pages,
        "`pdf` and `powerpoint`",
    );
    only_for("sheet", file.sheet.is_some() && !is_excel, "`excel`");
    only_for("range", file.range.is_some() && !is_excel, "`excel`");
    if is_excel && let Some(Err(_)) = file.range.as_deref().map(str::parse::<CellRange>) {
        let fix = "must be cells such as A1:C10, columns such as A:C, or rows such as \"2:20\"";
        check.error("range", fix);
    }
    let is_empty = has_pages && file.pages.as_ref().is_some_and(Vec::is_empty);
    check.no_effect(
        "pages",
        is_empty,
        "it is empty, so the whole file is attached",
    );
    if let Some(Err(problem)) = file.url.as_deref().map(fetch::parse) {
        check.error("url", problem.to_string());
    }
}

/// Reads or downloads `file`, and converts it.
pub async fn load(file: &FileInput, project: &Project) -> Result<Attachment> {
    let cache = disk::cache(project).filter(|_| file.cache);
    let hide = |text: &str| project.redactor().text(text).into_owned();
    let (label, name, source);
    let mut cached_path = None;
    if let Some(written) = &file.url {
        let url = fetch::parse(written)
            .map_err(|error| error.reworded(|cause| format!("a file's `url` {cause}")))?;
        label = hide(&without_login(written, &url));
        name = fetch::public_address(&url);
        let key = digest(&[url.as_str().as_bytes()]);
        cached_path = cache.as_ref().map(|dir| dir.join("downloads").join(key));
        source = match &cached_path {
            Some(path) if path.is_file() => Source::Disk(path.clone()),
            // A test case may name any server, so its files get no credentials of ours.
            _ => {
                let download = fetch::download(&url, project, None).await;
                Source::Download(download.map_err(|error| error.reworded(hide))?)
            }
        };
    } else if let Some(path) = &file.path {
        label = path.display().to_string();
        name = label.clone();
        source = Source::Disk(project.base_dir.join(path));
    } else {
        return Err(KnowledgeError::config("a file needs `path` or `url`"));
    }
    let options = convert::Options {
        pages: file.pages.clone(),
        sheet: file.sheet.clone(),
        range: file.range.clone(),
    };
    let (kind, time_limit) = (file.kind, disk::time_limit(project));
    let loaded = disk::read_in_time(time_limit, move || {
        let (bytes, is_download) = match source {
            Source::Disk(path) => (Arc::<[u8]>::from(read(&path)?), false),
            Source::Download(bytes) => (bytes.into(), true),
        };
        let mut attachment = converted(label, &bytes, kind, &options, cache)?;
        // Only now, or a server's error page would be kept in the file's place.
        if is_download && let Some(path) = &cached_path {
            disk::keep(path, &bytes);
        }
        attachment.original = convert::is_converted(kind).then_some(Original {
            bytes,
            kind,
            options,
            time_limit,
        });
        attachment.cached_path = cached_path.filter(|path| path.is_file());
        Ok(attachment)
    });
    let loaded = loaded.await;
    loaded.map_err(|error| error.reworded(|cause| hide(&format!("{name}: {cause}"))))
}

/// Converts a file that is in memory. `label` is only a name: nothing is read, fetched or kept.
pub async fn upload(
    label: String,
    bytes: Vec<u8>,
    kind: FileKind,
    project: &Project,
) -> Result<Attachment> {
    let name = label.clone();
    let convert = move || converted(label, &bytes, kind, &Default::default(), None);
    let loaded = disk::read_in_time(disk::time_limit(project), convert).await;
    loaded.map_err(|error| error.reworded(|cause| format!("{name}: {cause}")))
}

fn without_login(written: &str, url: &url::Url) -> String {
    match url.username().is_empty() && url.password().is_none() {
        true => written.to_owned(),
        false => url.origin().ascii_serialization() + &url[url::Position::BeforePath..],
    }
}

enum Source {
    Disk(PathBuf),
    Download(Vec<u8>),
}

fn converted(
    label: String,
    bytes: &[u8],
    kind: FileKind,
    options: &convert::Options,
    cache: Option<PathBuf>,
) -> Result<Attachment> {
    let mut attachment = Attachment {
        label,
        ..Attachment::default()
    };
    let convert = || convert::to_text(bytes, kind, options);
    match (kind, cache) {
        (FileKind::Image, _) => {
            attachment.image = Some(Image::from_content(bytes).map_err(ConvertError::from)?)
        }
        (FileKind::Text | FileKind::Csv, _) | (_, None) => attachment.text = convert()?,
        (_, Some(cache)) => {
            let recipe = format!("{} {kind:?} {options:?}\n", convert::REVISION);
            let key = digest(&[recipe.as_bytes(), bytes]);
            attachment.text = disk::cached(&cache.join("converted").join(key), convert)?;
        }
    }
    Ok(attachment)
}

fn read(path: &Path) -> Result<Vec<u8>, ConvertError> {
    match disk::read(path) {
        Ok(bytes) if bytes.len() > MAX_BYTES => Err(ConvertError::TooLarge),
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(match error.kind() {
            ErrorKind::NotFound => ConvertError::NoFile(path.to_owned()),
            ErrorKind::IsADirectory => ConvertError::Folder,
            _ => ConvertError::Unreadable(error.to_string()),
        }),
    }
}

fn digest(parts: &[&[u8]]) -> String {
    let hash = parts
        .iter()
        .fold(Sha256::new(), Sha256::chain_update)
        .finalize();
    hex(&hash)
}

#[cfg(test)]
mod tests;
