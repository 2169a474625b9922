use super::{Masking, Redactor};

/// Masks the [known](Masking::Known) secrets in text that comes in chunks, however it is cut.
pub struct RedactedStream {
    redactor: Redactor,
    /// Text that may be the start of a secret.
    held: String,
}

impl RedactedStream {
    /// A stream without the secrets of `redactor`.
    pub fn new(redactor: &Redactor) -> Self {
        Self {
            redactor: redactor.masking(Masking::Known),
            held: String::new(),
        }
    }

    /// What can be shown now.
    pub fn push(&mut self, chunk: &str) -> String {
        self.held.push_str(chunk);
        let ready: String = self
            .held
            .drain(..self.redactor.settled(&self.held))
            .collect();
        self.redactor.text(&ready).into_owned()
    }

    /// What was held back, now that no more will come.
    pub fn finish(&mut self) -> String {
        self.redactor
            .text(&std::mem::take(&mut self.held))
            .into_owned()
    }
}
