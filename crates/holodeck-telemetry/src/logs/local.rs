//! The log that `HOLODECK_LOG_LEVEL`, `HOLODECK_LOG_FORMAT` and `HOLODECK_LOG_FILE` ask for.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::time::SystemTime;

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use serde_json::json;
use tracing::Metadata;
use tracing::level_filters::LevelFilter;

use super::Entry;
use crate::setup::{Setup, SetupError, Stderr};
use crate::variables::value;
use crate::{SCOPE, timestamp, to_json};

const TEXT: &str = "%(asctime)s %(levelname)s %(name)s: %(message)s";
/// What a pattern may name, as in Python's `logging`.
const PLACEHOLDERS: [&str; 4] = ["asctime", "levelname", "name", "message"];

pub(crate) struct LocalLog {
    level: LevelFilter,
    /// JSON if there is none.
    pattern: Option<Vec<Piece>>,
    file: Option<File>,
    stderr: Stderr,
}

enum Piece {
    Text(String),
    /// A position in [`PLACEHOLDERS`].
    Placeholder(usize),
}

impl LocalLog {
    /// There is a log if any of the three variables is set.
    pub(crate) fn from_variables(setup: &Setup<'_>) -> Result<Option<Self>, SetupError> {
        let variables =
            ["HOLODECK_LOG_LEVEL", "HOLODECK_LOG_FORMAT", "HOLODECK_LOG_FILE"].map(|name| value(setup.env, name));
        if variables == [None; 3] {
            return Ok(None);
        }
        let [level, format, file] = variables;
        let level = match &*level.unwrap_or("info").to_lowercase() {
            "trace" | "debug" => LevelFilter::DEBUG,
            "info" => LevelFilter::INFO,
            "warn" | "warning" => LevelFilter::WARN,
            "error" => LevelFilter::ERROR,
            "critical" | "off" => LevelFilter::OFF,
            other => {
                setup.notices.warn(format!(
                    "HOLODECK_LOG_LEVEL is `{other}`, so INFO is used; write DEBUG, INFO, WARNING, ERROR or CRITICAL"
                ));
                LevelFilter::INFO
            }
        };
        let pattern = match format.filter(|format| !format.eq_ignore_ascii_case("text")).unwrap_or(TEXT) {
            format if format.eq_ignore_ascii_case("json") => None,
            format => pieces(format).or_else(|| {
                setup.notices.warn(format!(
                    "HOLODECK_LOG_FORMAT has no effect: write `text`, `json`, or a pattern from `{TEXT}`"
                ));
                pieces(TEXT)
            }),
        };
        let open = |name: &str| {
            let folder = std::path::Path::new(name).parent().map_or(Ok(()), std::fs::create_dir_all);
            let file = folder.and_then(|()| OpenOptions::new().create(true).append(true).open(name));
            file.map_err(|error| {
                SetupError(format!("HOLODECK_LOG_FILE names {name}, which cannot be written: {error}"))
            })
        };
        Ok(Some(Self { level, pattern, file: file.map(open).transpose()?, stderr: setup.stderr.clone() }))
    }

    pub(super) fn wants(&self, about: &Metadata<'_>) -> bool {
        *about.level() <= self.level && about.target().starts_with(SCOPE)
    }

    pub(super) fn write(&self, entry: &Entry, context: &Context) {
        let mut fields: Vec<_> = entry.fields.iter().map(|entry| (entry.key.as_str(), to_json(&entry.value))).collect();
        if let Some(ids) = Some(context.span().span_context()).filter(|ids| ids.is_valid()) {
            fields.extend([
                ("trace_id", ids.trace_id().to_string().into()),
                ("span_id", ids.span_id().to_string().into()),
            ]);
        }
        let (time, level) = (timestamp(SystemTime::now()), entry.level.as_str());
        let line = match &self.pattern {
            None => {
                let head = [("time", &*time), ("level", level), ("target", entry.target), ("message", &entry.message)];
                head.map(|(key, text)| (key, json!(text)))
                    .into_iter()
                    .chain(fields)
                    .collect::<serde_json::Value>()
                    .to_string()
            }
            Some(pattern) => {
                // One entry is one line, whatever a server put in it.
                let mut message = entry.message.replace(char::is_control, " ");
                message.extend(fields.iter().map(|(key, value)| format!(" {key}={value}")));
                let values = [&*time, level, entry.target, &message];
                let pieces = pattern.iter().map(|piece| match piece {
                    Piece::Text(text) => text,
                    Piece::Placeholder(index) => values[*index],
                });
                pieces.collect()
            }
        };
        match self.file.as_ref() {
            // A full disk is no reason to stop the agent.
            Some(mut file) => drop(file.write_all((line + "\n").as_bytes())),
            None => (self.stderr)(&line),
        }
    }
}

/// Reads a pattern such as `%(levelname)-8s %(message)s`. Widths are ignored.
fn pieces(pattern: &str) -> Option<Vec<Piece>> {
    let mut parts = pattern.split("%(");
    let mut pieces = vec![Piece::Text(parts.next()?.to_owned())];
    for part in parts {
        let (name, rest) = part.split_once(')')?;
        let rest = rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit()).strip_prefix('s')?;
        pieces.extend([
            Piece::Placeholder(PLACEHOLDERS.iter().position(|known| *known == name)?),
            Piece::Text(rest.to_owned()),
        ]);
    }
    (pieces.len() > 1).then_some(pieces)
}
