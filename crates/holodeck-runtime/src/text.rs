//! Values as text and text as numbers, in the forms that existing agent files expect.

use std::borrow::Cow;
use std::time::Duration;

pub use holodeck_core::python_text::{python_repr, python_str};
pub use holodeck_mcp::mocking::Amount;
use sha2::{Digest, Sha256};

/// The first `limit` characters of `text`, with a mark if there were more.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        None => text.into(),
        Some((end, _)) => format!("{}… [cut: {} more characters]", &text[..end], text[end..].chars().count()).into(),
    }
}

/// Rounded up, as `max_latency_ms` rounds.
pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// The SHA-256 of `text`, in hexadecimal.
pub fn sha256_hex(text: &str) -> String {
    let digits = Sha256::digest(text).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_counts_characters_and_is_marked() {
        assert_eq!(cut("ééé", 3), "ééé");
        assert_eq!(cut("ééééé", 3), "ééé… [cut: 2 more characters]");
    }

    #[test]
    fn the_hash_is_sha256() {
        assert_eq!(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    }
}
