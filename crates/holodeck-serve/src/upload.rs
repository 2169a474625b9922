//! What a client says, and the files that it sends with it. A file is only ever bytes in the request.

use std::path::Path;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use holodeck_core::agent::FileKind;
use holodeck_knowledge::convert::kind_of;
use holodeck_runtime::InputPipeline;

use crate::MIB;
use crate::problem::{Kind, Problem};

pub(crate) const MAX_FILES: usize = 10;
const MAX_FILE_BYTES: usize = 50 * MIB;
const MAX_NAME_CHARS: usize = 255;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(crate) const MEDIA_TYPES: [(&str, FileKind); 11] = [
    ("image/png", FileKind::Image),
    ("image/jpeg", FileKind::Image),
    ("image/gif", FileKind::Image),
    ("image/webp", FileKind::Image),
    ("application/pdf", FileKind::Pdf),
    ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", FileKind::Word),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", FileKind::Excel),
    ("application/vnd.openxmlformats-officedocument.presentationml.presentation", FileKind::Powerpoint),
    ("text/plain", FileKind::Text),
    ("text/csv", FileKind::Csv),
    ("text/markdown", FileKind::Text),
];

/// A user's message, before its files are converted.
#[derive(Default)]
pub(crate) struct Said {
    pub(crate) text: String,
    pub(crate) files: Vec<Upload>,
}

pub(crate) struct Upload {
    pub(crate) name: String,
    pub(crate) kind: FileKind,
    pub(crate) bytes: Vec<u8>,
}

impl Said {
    /// Adds one more part of text.
    pub(crate) fn say(&mut self, text: &str) {
        self.text.extend([if self.text.is_empty() { "" } else { "\n" }, text]);
    }

    pub(crate) fn attach(&mut self, file: Upload) -> Result<(), String> {
        if self.files.len() == MAX_FILES {
            return Err(format!("a message may have {MAX_FILES} files; send fewer"));
        }
        self.files.push(file);
        Ok(())
    }

    /// Applies the rules for messages to its text, which is the body's `field`.
    pub(crate) fn check(&self, field: &'static str) -> Result<(), Problem> {
        let checked = InputPipeline::new().check(&self.text).map(drop);
        checked.map_err(|refusal| Problem::invalid(field, format!("the message was refused: {refusal}")))
    }

    /// [`check`](Self::check), for a protocol in which files alone make a message.
    pub(crate) fn check_unless_only_files(&self, field: &'static str) -> Result<(), Problem> {
        if self.text.is_empty() && !self.files.is_empty() { Ok(()) } else { self.check(field) }
    }
}

impl Upload {
    pub(crate) fn new(name: Option<&str>, media_type: &str, bytes: Vec<u8>) -> Result<Self, String> {
        let last = name.and_then(|name| name.rsplit(['/', '\\']).next()).filter(|name| !name.trim().is_empty());
        let name: String = last.unwrap_or("upload").chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let kind = match media_type.as_str() {
            // Clients send these for a type that they don't know, and Windows the last for CSV.
            "" | "application/octet-stream" | "application/vnd.ms-excel" => kind_of(Path::new(&name)),
            _ => MEDIA_TYPES.iter().find(|(known, _)| *known == media_type).map(|(_, kind)| *kind),
        };
        let kind = kind.ok_or_else(|| {
            format!(
                "{name}: its type is not taken; send PNG, JPEG, GIF, WebP, PDF, docx, xlsx, pptx, text, CSV or Markdown"
            )
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!("{name}: it is larger than the limit of {} MiB for a file", MAX_FILE_BYTES / MIB));
        }
        Ok(Self { name, kind, bytes })
    }

    /// `content` is Base64, or a `data:` URL of it.
    pub(crate) fn encoded(name: Option<&str>, media_type: &str, content: &str) -> Result<Self, String> {
        let in_url = content.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, content) = in_url.unwrap_or((media_type, content));
        let digits: Vec<_> = content.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let bytes = BASE64.decode(digits).map_err(|_| NOT_INLINE.to_owned())?;
        Self::new(name, media_type, bytes)
    }
}

pub(crate) const NOT_INLINE: &str = "a file must be in the request, as Base64; no URL, path or file id is followed";

pub(crate) fn bad_file(message: String) -> Problem {
    Problem::new(Kind::BadRequest, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base64_is_read_as_clients_write_it() {
        for content in ["aGVsbG8=", "aGVsbG8", "aGVs\r\nbG8=\n", "data:text/plain;charset=utf-8;base64,aGVsbG8="] {
            assert_eq!(Upload::encoded(None, "Text/Plain", content).unwrap().bytes, b"hello");
        }
        for content in ["https://example.com/a.png", "file:///a.txt", "./a.txt"] {
            assert_eq!(Upload::encoded(None, "text/plain", content).err().as_deref(), Some(NOT_INLINE));
        }
    }

    #[test]
    fn a_name_is_only_a_label_and_settles_an_unknown_type() {
        let upload = Upload::new(Some("C:\\x/../a\nb.CSV"), "application/octet-stream", Vec::new()).unwrap();
        assert_eq!((upload.name.as_str(), upload.kind), ("ab.CSV", FileKind::Csv));
        assert!(Upload::new(Some("a.txt"), "application/zip", Vec::new()).is_err());
    }
}
