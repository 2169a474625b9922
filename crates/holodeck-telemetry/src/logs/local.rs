//! The log that `HOLODECK_LOG_LEVEL`, `HOLODECK_LOG_FORMAT` and `HOLODECK_LOG_FILE` ask for.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, KeyValue};
use serde_json::json;
use tracing::Metadata;
use tracing::level_filters::LevelFilter;

use super::Entry;
use crate::variables::value;
use crate::{SCOPE, Setup, SetupError, Stderr, timestamp, to_json};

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
        let variable = |name| value(setup.env, &format!("HOLODECK_LOG_{name}"));
        let [level, format, file] = ["LEVEL", "FORMAT", "FILE"].map(variable);
        if level.or(format).or(file).is_none() {
            return Ok(None);
        }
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
        let pattern = match format.unwrap_or(TEXT) {
            format if format.eq_ignore_ascii_case("json") => None,
            format if format.eq_ignore_ascii_case("text") => pieces(TEXT),
            format => pieces(format).or_else(|| {
                setup.notices.warn(format!(
                    "HOLODECK_LOG_FORMAT has no effect: write `text`, `json`, or a pattern from `{TEXT}`"
                ));
                pieces(TEXT)
            }),
        };
        let open = |name: &str| {
            let folder = Path::new(name).parent().map_or(Ok(()), fs::create_dir_all);
            let file = folder.and_then(|()| File::options().create(true).append(true).open(name));
            file.map_err(|error| {
                SetupError(format!(
                    "HOLODECK_LOG_FILE names {name}, which cannot be written: {error}"
                ))
            })
        };
        Ok(Some(Self {
            level,
            pattern,
            file: file.map(open).transpose()?,
            stderr: setup.stderr.clone(),
        }))
    }

    pub(super) fn wants(&self, about: &Metadata<'_>) -> bool {
        *about.level() <= self.level && about.target().starts_with(SCOPE)
    }

    pub(super) fn write(&self, about: &Metadata<'_>, entry: &Entry, context: &Context) {
        let field = |field: &KeyValue| (field.key.to_string(), to_json(&field.value));
        let mut fields: Vec<_> = entry.fields.iter().map(field).collect();
        if let Some(ids) = Some(context.span().span_context()).filter(|ids| ids.is_valid()) {
            fields.push(("trace_id".into(), ids.trace_id().to_string().into()));
            fields.push(("span_id".into(), ids.span_id().to_string().into()));
        }
        let time = timestamp(SystemTime::now());
        let (level, target) = (about.level().as_str(), about.target());
        let line = match &self.pattern {
            None => {
                let mut line = json!({"time": time, "level": level, "target": target, "message": entry.message});
                fields
                    .into_iter()
                    .for_each(|(key, value)| line[key] = value);
                line.to_string()
            }
            Some(pattern) => {
                // One entry is one line, whatever a server put in it.
                let mut message = entry.message.replace(char::is_control, " ");
                message.extend(fields.iter().map(|(key, value)| format!(" {key}={value}")));
                let values = [&*time, level, target, &message];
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
        let rest = rest.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
        let index = PLACEHOLDERS.iter().position(|known| *known == name)?;
        pieces.push(Piece::Placeholder(index));
        pieces.push(Piece::Text(rest.strip_prefix('s')?.to_owned()));
    }
    (pieces.len() > 1).then_some(pieces)
}
