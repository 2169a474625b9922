//! Keeps credentials that a tool happens to return away from the model.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Keys of Anthropic and OpenAI, AWS, GitHub, Slack and Google; a JWT; a bearer token.
const TOKENS: [&str; 8] = [
    r"sk-(?:ant|proj|svcacct)-[\w-]{16,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"gh[pousr]_[A-Za-z0-9]{30,}",
    r"github_pat_\w{30,}",
    r"xox[abprs]-[\w-]{16,}",
    r"AIza[\w-]{35}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    r"Bearer [\w.~+/-]{20,}=*",
];

#[expect(clippy::expect_used, reason = "the patterns are constant, and tested")]
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?-u)\b(?:{})", TOKENS.join("|"))).expect("valid patterns"));

pub(crate) fn mask(text: &str) -> Cow<'_, str> {
    TOKEN.replace_all(text, "[REDACTED]")
}

/// Masks every string in `value`, and says whether any changed.
pub(crate) fn mask_json(value: &mut Value) -> bool {
    let changed =
        |inner: &mut dyn Iterator<Item = &mut Value>| inner.map(mask_json).filter(|changed| *changed).count() > 0;
    match value {
        Value::String(text) if TOKEN.is_match(text) => {
            *text = mask(text).into_owned();
            true
        }
        Value::Array(items) => changed(&mut items.iter_mut()),
        Value::Object(map) => changed(&mut map.values_mut()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_masked_and_lookalikes_are_not() {
        let tail = "A1".repeat(18);
        for start in ["sk-ant-", "sk-proj-", "ghp_", "github_pat_", "xoxb-", "Bearer ", "eyJhbGciOiJI.eyJzdWIiOiIx."] {
            assert_eq!(mask(&format!("é={start}{tail}\"")), "é=[REDACTED]\"", "{start}");
        }
        assert_eq!(mask(&format!("AKIA{} AIza{}", &tail[..16], &tail[..35])), "[REDACTED] [REDACTED]");
        let plain = "task-ant-colony-optimisation-notes, Bearer of bad news, ASIAN MARKETS";
        assert_eq!(mask(plain), plain);
    }
}
