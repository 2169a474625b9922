//! Keeps secrets out of what clients are sent.

use holodeck_core::Redactor;
use holodeck_runtime::RedactedStream;
use serde_json::Value;

/// The agent's secrets, and the server's own.
#[derive(Clone, Default)]
pub(crate) struct Masks(pub(crate) [Redactor; 2]);

pub(crate) struct MaskedStream([RedactedStream; 2]);

impl Masks {
    pub(crate) fn text(&self, text: &str) -> String {
        self.0[1].text(&self.0[0].text(text)).into_owned()
    }

    pub(crate) fn json(&self, mut value: Value) -> Value {
        self.0.iter().for_each(|redactor| redactor.json(&mut value));
        value
    }

    pub(crate) fn stream(&self) -> MaskedStream {
        MaskedStream(self.0.each_ref().map(RedactedStream::new))
    }
}

impl MaskedStream {
    pub(crate) fn push(&mut self, chunk: &str) -> String {
        let [first, second] = &mut self.0;
        second.push(&first.push(chunk))
    }

    pub(crate) fn finish(&mut self) -> String {
        let [first, second] = &mut self.0;
        second.push(&first.finish()) + second.finish().as_str()
    }
}
