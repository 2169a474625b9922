//! The user's message, whose images each API spells in its own way.

use base64::prelude::{BASE64_STANDARD, Engine};
use holodeck_core::UserMessage;
use serde_json::{Value, json};

use crate::endpoint::Api;

pub(crate) fn user_message(user: &UserMessage, api: Api) -> Value {
    if user.images.is_empty() {
        // Some compatible servers take only a string.
        return json!({"role": "user", "content": user.text});
    }
    let images = user.images.iter().map(|image| {
        let url = format!("data:{};base64,{}", image.media_type, BASE64_STANDARD.encode(&image.bytes));
        match api {
            Api::Chat => json!({"type": "image_url", "image_url": {"url": url}}),
            Api::Responses => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        }
    });
    let kind = if api == Api::Chat { "text" } else { "input_text" };
    let text = (!user.text.is_empty()).then(|| json!({"type": kind, "text": user.text}));
    json!({"role": "user", "content": images.chain(text).collect::<Value>()})
}
