//! Files that are attached by their URL. A local file is read again, as part of the input.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holodeck_core::agent::FileInput;
use holodeck_core::{Image, Project};
use holodeck_knowledge::attach::{self, Attachment};
use serde_json::{Value, json};

use super::format::{Content, Download};
use super::hide::Hider;
use super::take::Step;
use super::{Mode, Take, diff};

impl Take {
    /// Reads or downloads `file`. Under replay a download comes from the recording.
    pub async fn attach(&self, file: &FileInput, project: &Project) -> Result<Attachment, String> {
        let live = async { attach::load(file, project).await.map_err(|error| error.to_string()) };
        let Some(tape) = self.0.as_ref().filter(|_| file.url.is_some()) else { return live.await };
        let (hider, wanted) = (&tape.shelf.hider, describe(file));
        let is_wanted = |old: &Download| hider.same_json(&old.file, &wanted);
        if tape.shelf.mode == Mode::Record {
            let loaded = live.await;
            let kept = Download { file: hider.json(&wanted), content: Content::of(&loaded, hider) };
            tape.state().new.downloads.push(kept);
            return loaded;
        }
        let downloads = &tape.recorded.downloads;
        let state = &mut *tape.state();
        let mut equal = downloads.iter().enumerate().filter(|(_, old)| is_wanted(old));
        match equal.find(|(index, _)| state.used.insert(Step::Download(*index))) {
            Some((_, found)) => found.content.attachment(hider),
            None => {
                let changed =
                    downloads.iter().find_map(|old| diff::of_json("an attachment", &old.file, &wanted, hider));
                let missing = || format!("it has no download of {}", hider.json(&wanted["url"]));
                Err(state.spoil(changed.unwrap_or_else(missing)).to_string())
            }
        }
    }
}

fn describe(file: &FileInput) -> Value {
    let mut keys = json!(file);
    if let Some(keys) = keys.as_object_mut() {
        keys.retain(|key, value| !value.is_null() && key != "cache" && key != "description");
    }
    keys
}

impl Content {
    fn of(loaded: &Result<Attachment, String>, hider: &Hider) -> Self {
        match loaded {
            Err(error) => Self::Failed { error: hider.error(error) },
            Ok(Attachment { label, image: Some(image), .. }) => Self::Image {
                label: hider.text(label),
                media_type: image.media_type.clone(),
                base64: STANDARD.encode(&image.bytes),
            },
            Ok(Attachment { label, text, .. }) => Self::Text { label: hider.text(label), text: hider.lines(text) },
        }
    }

    fn attachment(&self, hider: &Hider) -> Result<Attachment, String> {
        let (label, text, image) = match self {
            Self::Failed { error } => return Err(hider.restore(error)),
            Self::Text { label, text } => (label, hider.restore(&text.0), None),
            Self::Image { label, media_type, base64 } => {
                let bytes =
                    STANDARD.decode(base64).map_err(|error| format!("the recorded image is damaged: {error}"))?;
                (label, String::new(), Some(Image::new(media_type, bytes)))
            }
        };
        Ok(Attachment { label: hider.restore(label), text, image, cached_path: None })
    }
}
