//! Small helpers for text.

use std::borrow::Cow;

pub use holodeck_core::notation::millis;
pub use holodeck_core::python_text::{python_repr, python_str};

/// The first `limit` characters of `text`, with a mark if there were more.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    let Some((end, _)) = text.char_indices().nth(limit) else {
        return text.into();
    };
    let more = text[end..].chars().count();
    format!("{}… [cut: {more} more characters]", &text[..end]).into()
}

pub(crate) fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sha256_hex;

    #[test]
    fn a_cut_counts_characters_and_is_marked() {
        assert_eq!(cut("ééé", 3), "ééé");
        assert_eq!(cut("ééééé", 3), "ééé… [cut: 2 more characters]");
    }

    #[test]
    fn the_hash_is_sha256() {
        assert_eq!(
            sha256_hex("abc"),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    }
}
