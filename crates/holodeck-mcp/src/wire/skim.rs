//! Finds the id of a message that is too large or too broken to parse, so that the one
//! request it belongs to fails at once instead of timing out.

use serde_json::Value;

use super::message::is_id;

const LONGEST_TOKEN: usize = 256;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Outline {
    /// `null` if none was found.
    pub(crate) id: Value,
    pub(crate) is_response: bool,
}

impl Outline {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut skimmer = Skimmer::default();
        skimmer.feed(bytes);
        skimmer.outline
    }
}

/// Follows the top-level members of a JSON object in constant memory.
#[derive(Default)]
pub(super) struct Skimmer {
    pub(super) outline: Outline,
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_id: bool,
    token: Vec<u8>,
}

impl Skimmer {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                _ if self.in_string => {
                    self.in_string = self.escaped || byte != b'"';
                    self.escaped = !self.escaped && byte == b'\\';
                    self.keep(byte);
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    self.end_member();
                    self.depth = self.depth.saturating_sub(1);
                }
                b',' => self.end_member(),
                b':' if self.depth == 1 => {
                    let key = self.token.trim_ascii();
                    self.in_id = key == b"\"id\"";
                    self.outline.is_response |= key == b"\"result\"" || key == b"\"error\"";
                    self.token.clear();
                }
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.token.len() < LONGEST_TOKEN {
            self.token.push(byte);
        }
    }

    fn end_member(&mut self) {
        if self.depth == 1 {
            if std::mem::take(&mut self.in_id) {
                let id = serde_json::from_slice(&self.token).ok();
                self.outline.id = id.filter(is_id).unwrap_or_default();
            }
            self.token.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::message::tests::any_value;

    #[test]
    fn finds_the_top_level_id_wherever_it_stands_and_however_the_bytes_arrive() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let id = if rng.bool() {
                json!(rng.u32(..))
            } else {
                json!("a\",}:")
            };
            let is_response = rng.bool();
            let body = if is_response { "result" } else { "params" };
            let mut members = [
                ("id", id.clone()),
                (body, any_value(&mut rng, 4)),
                ("x", any_value(&mut rng, 2)),
            ];
            rng.shuffle(&mut members);
            let message: Value = members.into_iter().collect();
            let text = if rng.bool() {
                format!("{message:#}")
            } else {
                message.to_string()
            };
            let mut skimmer = Skimmer::default();
            text.as_bytes()
                .chunks(rng.usize(1..9))
                .for_each(|chunk| skimmer.feed(chunk));
            assert_eq!(skimmer.outline, Outline { id, is_response }, "{text}");
        }
    }
}
