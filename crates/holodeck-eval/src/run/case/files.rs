//! A turn's input with its attached files.

use std::time::Instant;

use holodeck_core::agent::FileInput;
use holodeck_core::{BackendError, ErrorKind, Project, UserMessage};
use holodeck_knowledge::attach;
use holodeck_knowledge::convert::{Unread, is_converted};
use holodeck_runtime::{Layer, digest_of, millis};
use serde_json::{Value, json};

use crate::plan::TurnPlan;
use crate::result::CaseResult;

/// The message for the model. Each file that was tried is described in `result`.
pub(super) async fn compose(
    turn: &TurnPlan<'_>,
    project: &Project,
    layer: &dyn Layer,
    takes_images: bool,
    result: &mut CaseResult,
) -> Result<UserMessage, BackendError> {
    let mut message = UserMessage::default();
    let unusable = |cause| BackendError::new(ErrorKind::Rejected, cause);
    for file in turn.files {
        let started = Instant::now();
        let loading = async {
            attach::load(file, project)
                .await
                .map_err(|error| unusable(error.to_string()))
        };
        let loaded = layer
            .attach(file, Box::pin(loading))
            .await
            .and_then(|loaded| {
                if loaded.image.is_some() && !takes_images {
                    return Err(unusable(format!(
                        "{} is an image, and {} takes none",
                        loaded.label,
                        match project.agent.target {
                            Some(_) => "a target".to_owned(),
                            None => format!("the provider `{}`", project.agent.model.provider),
                        }
                    )));
                }
                Ok(loaded)
            });
        let converted = loaded.as_ref().ok().filter(|_| is_converted(file.kind));
        let unread = converted.map(|it| (&it.label, Unread::of(&it.text)));
        let unread = unread.filter(|(_, unread)| !unread.is_empty());
        result
            .warnings
            .extend(unread.iter().map(|(label, unread)| unread.warning(label)));
        result.processed_files.push(json!({
            "original": file,
            "markdown_content": loaded.as_ref().map_or("", |loaded| &loaded.text),
            "metadata": unread.map(|(_, unread)| json!({"unread": unread})),
            "cached_path": loaded.as_ref().ok().and_then(|loaded| Some(loaded.cached_path.as_ref()?.to_string_lossy())),
            "processing_time_ms": millis(started.elapsed()),
            "error": loaded.as_ref().err().map(ToString::to_string),
            "digest": loaded.as_ref().ok().and_then(|_| content_digest(file, project)),
        }));
        loaded?.add_to(&mut message);
    }
    message.text.reserve_exact(turn.input.len());
    message.text += turn.input;
    Ok(message)
}

/// The text of each of these `processed_files` that is no image.
pub(super) fn texts<'a>(files: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let files = files
        .into_iter()
        .filter(|it| it["original"]["type"] != "image");
    files
        .filter_map(|it| Some(it["markdown_content"].as_str()?.to_owned()))
        .collect()
}

/// Of a file that is on this disk.
pub(super) fn content_digest(file: &FileInput, project: &Project) -> Option<String> {
    let path = project.base_dir.join(file.path.as_ref()?);
    path.is_file().then(|| digest_of(&path, &[]))
}
