//! Documents to text, with headings and tables as Markdown.

mod cells;
#[cfg(feature = "documents")]
mod excel;
#[cfg(feature = "documents")]
mod excel_notes;
#[cfg(feature = "documents")]
mod office;
#[cfg(feature = "documents")]
mod pdf;
#[cfg(feature = "documents")]
mod powerpoint;
#[cfg(feature = "documents")]
mod styled;
#[cfg(feature = "documents")]
mod symbols;
#[cfg(feature = "documents")]
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod unread;
#[cfg(feature = "documents")]
pub(crate) mod v1;
#[cfg(feature = "documents")]
mod word;

#[cfg(not(feature = "documents"))]
pub(crate) mod v1 {
    pub(crate) use super::to_text;
}

use std::panic::{UnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use holodeck_core::agent::FileKind;
use holodeck_core::office::FileError;
use holodeck_core::{NotText, decode_text};

pub(crate) use cells::CellRange;
pub use unread::Unread;

/// Part of the name of every converted text in a cache. Raise its last number with any change to
/// what a reader gives.
pub(crate) const REVISION: &str = concat!(env!("CARGO_PKG_VERSION"), "-2");

const MIB: usize = 1024 * 1024;
/// The largest file, and the most text that one may give.
pub(crate) const MAX_BYTES: usize = 64 * MIB;

#[cfg(feature = "documents")]
type Package<'a> = holodeck_core::office::Package<'a, ConvertError>;

/// Which part of a document to read. The default is all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Options {
    /// Pages or slides, from 1, in the order wanted.
    pub(crate) pages: Option<Vec<u32>>,
    pub(crate) sheet: Option<String>,
    /// Cells such as `A1:C10`, of `sheet` or else of the first worksheet.
    pub(crate) range: Option<String>,
}

/// Why a file gave no text. The message follows the file's name and a colon.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConvertError {
    #[error("it is larger than the limit of {} MiB; split it", MAX_BYTES / MIB)]
    TooLarge,
    #[cfg(feature = "documents")]
    #[error("it gives more than the limit of {} MiB of text; split it, or choose a part", MAX_BYTES / MIB)]
    TooMuchText,
    #[error(transparent)]
    File(#[from] FileError),
    #[error("line {0} is not UTF-8 text; check the file's type, or save it as UTF-8")]
    NotText(usize),
    #[error("it holds no text")]
    Empty,
    #[error("it holds pictures and no text, as a scan does; run it through OCR first")]
    Scanned,
    #[cfg(feature = "documents")]
    #[error("its fonts do not say which letters they draw; run it through OCR first")]
    UnknownLetters,
    #[cfg(feature = "documents")]
    #[error("it has no {unit} {number}; they are counted from 1, and it has {count}")]
    NoSuchPage {
        unit: &'static str,
        number: u32,
        count: usize,
    },
    #[cfg(feature = "documents")]
    #[error("it has no worksheet {name:?}; choose one of {known:?}")]
    NoSuchSheet { name: String, known: Vec<String> },
    #[error("{0:?} is not a range of cells; write one such as A1:C10, A:C or 2:20")]
    BadRange(String),
    #[cfg(feature = "documents")]
    #[error("the chosen cells of worksheet {0:?} are empty; check `sheet` and `range`")]
    EmptyCells(String),
    #[error("an image cannot be turned into text")]
    Image,
    #[error(transparent)]
    BadImage(#[from] holodeck_core::ImageError),
    #[error("there is no file at {0}; paths start at the agent's folder")]
    NoFile(PathBuf),
    #[error("this is a folder; name a file")]
    Folder,
    #[error("it cannot be read: {0}")]
    Unreadable(String),
}

/// The kind that the ending of `path` stands for, in any letter case.
pub fn kind_of(path: &Path) -> Option<FileKind> {
    Some(
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "txt" | "md" | "markdown" | "json" => FileKind::Text,
            "csv" | "tsv" => FileKind::Csv,
            "pdf" => FileKind::Pdf,
            "docx" | "docm" => FileKind::Word,
            "xlsx" | "xlsm" => FileKind::Excel,
            "pptx" | "pptm" => FileKind::Powerpoint,
            "png" | "jpg" | "jpeg" | "gif" | "webp" => FileKind::Image,
            _ => return None,
        },
    )
}

/// The text of a document, which is never blank. It blocks.
pub(crate) fn to_text(
    bytes: &[u8],
    kind: FileKind,
    options: &Options,
) -> Result<String, ConvertError> {
    if bytes.len() > MAX_BYTES {
        return Err(ConvertError::TooLarge);
    }
    let text = guarded(|| match kind {
        FileKind::Text | FileKind::Csv => plain(bytes),
        FileKind::Image => Err(ConvertError::Image),
        _ => document(bytes, kind, options),
    })?;
    match is_converted(kind) && !unread::has_text(&text) {
        true if Unread::of(&text).has_pictures() => Err(ConvertError::Scanned),
        false if !text.is_empty() => Ok(text),
        _ => Err(ConvertError::Empty),
    }
}

/// Whether the text of such a file is of our making.
pub fn is_converted(kind: FileKind) -> bool {
    !matches!(kind, FileKind::Text | FileKind::Csv | FileKind::Image)
}

/// The parsers are other people's, and one file must not end a run.
fn guarded(
    read: impl FnOnce() -> Result<String, ConvertError> + UnwindSafe,
) -> Result<String, ConvertError> {
    let gave_up = |_| Err(damaged("a document", "its reader gave up"));
    let mut text = catch_unwind(read).unwrap_or_else(gave_up)?;
    text.truncate(text.trim_end().len());
    Ok(text)
}

#[cfg(feature = "documents")]
fn document(bytes: &[u8], kind: FileKind, options: &Options) -> Result<String, ConvertError> {
    match kind {
        FileKind::Pdf => pdf::to_text(bytes, options),
        FileKind::Word => word::to_text(bytes),
        FileKind::Excel => excel::to_text(bytes, options),
        _ => powerpoint::to_text(bytes, options),
    }
}

#[cfg(not(feature = "documents"))]
fn document(_: &[u8], _: FileKind, _: &Options) -> Result<String, ConvertError> {
    let cause = holodeck_core::error_text::not_built("documents");
    Err(ConvertError::Unreadable(cause))
}

fn plain(bytes: &[u8]) -> Result<String, ConvertError> {
    let text = decode_text(bytes).map_err(|NotText(line)| ConvertError::NotText(line))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0') {
        Some(at) => Err(ConvertError::NotText(text[..at].matches('\n').count() + 1)),
        None => Ok(text),
    }
}

fn damaged(expected: &'static str, cause: impl ToString) -> ConvertError {
    FileError::damaged(expected, cause).into()
}

#[cfg(feature = "documents")]
fn within_limit(length: usize) -> Result<(), ConvertError> {
    if length > MAX_BYTES {
        Err(ConvertError::TooMuchText)
    } else {
        Ok(())
    }
}

/// The pages that `options` asks for, each with its number.
#[cfg(feature = "documents")]
fn chosen<'a, T>(
    all: &'a [T],
    options: &Options,
    unit: &'static str,
) -> Result<Vec<(u32, &'a T)>, ConvertError> {
    let numbers = options.pages.as_deref().unwrap_or_default();
    if numbers.is_empty() {
        return Ok((1..).zip(all).collect());
    }
    let find = |&number: &u32| match number as usize {
        place if (1..=all.len()).contains(&place) => Ok((number, &all[place - 1])),
        _ => Err(ConvertError::NoSuchPage {
            unit,
            number,
            count: all.len(),
        }),
    };
    numbers.iter().map(find).collect()
}
