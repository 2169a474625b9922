//! Credentials that nobody declared, found by how they look: the one list of token formats,
//! passwords in URLs, and `password=…` and its kind.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::names::{Secrecy, is_credential, is_placeholder, looks_random, secrecy};

/// How tokens start: those of OpenAI, Anthropic, Stripe, GitHub, GitLab, Slack, Hugging Face, Google
/// and AWS, JSON web tokens, bearer tokens and private keys.
const PREFIXES: &str = "sk-|sk-proj-|sk-svcacct-|sk-ant-|sk_live_|rk_live_|sk_test_|ghp_|gho_|ghu_|ghs_|ghr_|\
    github_pat_|glpat-|xoxa-|xoxb-|xoxp-|xoxr-|xoxs-|hf_|AIza|AKIA|ASIA|eyJ|Bearer |bearer |Bearer+|-----BEGIN ";
/// The fewest characters after a prefix.
const MIN_TOKEN: usize = 16;
/// A longer stretch that was no credential is not searched again, which keeps the search linear.
const MAX_SEARCHED_AGAIN: usize = 256;

static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(PREFIXES.split('|'))
        .ok()
});

/// The tokens of well-known formats in `text`.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let finder = (text.len() > MIN_TOKEN).then(|| FINDER.as_ref()).flatten();
    let prefixes = finder
        .into_iter()
        .flat_map(move |finder| finder.find_iter(text));
    accepted(
        prefixes.map(|found| (found.start(), found.end())),
        |start, end| token(text, start, end),
    )
}

/// The passwords of URLs in `text`, and the values that it gives to names such as `password`.
pub(super) fn named_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let signs = memchr::memchr3_iter(b'=', b':', b'-', text.as_bytes());
    accepted(signs.map(|at| (at, at + 1)), |start, end| {
        match &text[start..] {
            rest if rest.starts_with("://") => url_password(text, start + 3),
            rest if rest.starts_with('-') => {
                let flag = run(
                    rest.strip_prefix("--")
                        .filter(|flag| flag.starts_with(char::is_alphabetic))?,
                    "_-",
                );
                let end = start + 2 + flag.len();
                Some(
                    value(text, flag, end, false)
                        .filter(|_| text[end..].starts_with(' '))
                        .unwrap_or((end..end, false)),
                )
            }
            rest => {
                let before = text[..start].trim_end_matches([' ', '"', '\'']);
                let name = before
                    .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
                    .next()?;
                value(
                    text,
                    name,
                    end,
                    rest.starts_with('=') && before.len() == start && !rest.starts_with("= "),
                )
            }
        }
    })
}

/// A stretch of text, and whether it is a credential.
type Candidate = (Range<usize>, bool);

/// The credentials that `examine` finds at the `anchors`.
fn accepted(
    anchors: impl Iterator<Item = (usize, usize)>,
    examine: impl Fn(usize, usize) -> Option<Candidate>,
) -> impl Iterator<Item = Range<usize>> {
    let mut searched = 0;
    anchors.filter_map(move |(start, end)| {
        let (range, is_credential) = (start >= searched).then(|| examine(start, end))??;
        if is_credential || range.end - start > MAX_SEARCHED_AGAIN {
            searched = range.end;
        }
        is_credential.then_some(range)
    })
}

fn token(text: &str, start: usize, end: usize) -> Option<Candidate> {
    let (before, prefix, rest) = (&text[..start], &text[start..end], &text[end..]);
    if before.ends_with(|c: char| c.is_ascii_alphanumeric()) {
        return None;
    }
    let is_no_phrase = |body: &str| {
        looks_random(body) || body.split(['-', '_']).any(|word| word.len() >= MIN_TOKEN)
    };
    let (start, body, is_token) = match (prefix, run(rest, "_-")) {
        // As in `sk-learn-pipeline-notes`.
        ("sk-" | "hf_", body) => (start, body, is_no_phrase(body)),
        // Base64 may hold these letters by chance.
        ("AIza", body) => (
            start,
            body,
            !(before.ends_with(['+', '/']) && rest[body.len()..].starts_with(['+', '/'])),
        ),
        ("AKIA" | "ASIA", _) => {
            let body = run(rest, "");
            (
                start,
                body,
                body.len() == MIN_TOKEN && !body.contains(char::is_lowercase),
            )
        }
        ("eyJ", _) => {
            let body = run(rest, "_-.");
            let parts: Vec<_> = body.splitn(3, '.').collect();
            (
                start,
                body.trim_end_matches('.'),
                parts.len() == 3 && parts[..2].iter().all(|part| part.len() >= 8),
            )
        }
        ("Bearer " | "bearer " | "Bearer+", _) => {
            let body = run(rest, "._~+/=-").trim_end_matches('.');
            (
                end,
                body,
                is_no_phrase(body) || body.contains(|c: char| c.is_ascii_digit()),
            )
        }
        ("-----BEGIN ", _) => {
            let kind = run(rest, " ");
            let key = rest[kind.len()..]
                .strip_prefix("-----")
                .filter(|_| kind.ends_with("PRIVATE KEY"))?
                .trim_start();
            let (start, body) = (text.len() - key.len(), run(key, "+/=\r\n ").trim_end());
            return Some((start..start + body.len(), body.len() >= MIN_TOKEN));
        }
        (_, body) => (start, body, true),
    };
    Some((start..end + body.len(), is_token && body.len() >= MIN_TOKEN))
}

fn url_password(text: &str, start: usize) -> Option<Candidate> {
    let authority = text[start..]
        .split(|c: char| c.is_whitespace() || "/?#\"\\".contains(c))
        .next()?;
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let start = start + user.len() + 1;
    Some((
        start..start + password.len(),
        !is_placeholder(password) && !user.contains('<'),
    ))
}

/// The value of `name`, which starts at or after `from`. Prose and code are full of `password: …` and
/// `password = …`, so there the value has to look the part; after a bare `=` it need not.
fn value(text: &str, name: &str, from: usize, is_bare_equals: bool) -> Option<Candidate> {
    if secrecy(name) < Secrecy::IfRandom {
        return None;
    }
    let rest = text[from..].trim_start_matches(' ');
    let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''));
    let rest = without_scheme(&rest[usize::from(quote.is_some())..]);
    // An operator such as `==`, or a quote that closes a text instead of opening one.
    if rest.starts_with(['=', ':', '>', ' ', ',', ')', ']', '}']) {
        return None;
    }
    let value = quote.map_or_else(|| unquoted(rest), |quote| quoted(rest, quote));
    let looks_the_part = match (is_bare_equals, quote) {
        (true, Some(_)) => true,
        (true, None) => !is_code(name, value),
        (false, Some(_)) => !value.contains(' ') && !value.chars().all(char::is_alphabetic),
        (false, None) => looks_random(value) && !is_code(name, value),
    };
    let start = text.len() - rest.len();
    Some((
        start..start + value.len(),
        looks_the_part && is_credential(name, value),
    ))
}

/// The token of an `Authorization` header.
pub(super) fn without_scheme(value: &str) -> &str {
    ["Bearer ", "Basic ", "Token "]
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme))
        .unwrap_or(value)
}

fn quoted(text: &str, quote: char) -> &str {
    let mut is_escaped = false;
    let is_end = |c: char| {
        let was_escaped = is_escaped;
        is_escaped = c == '\\' && !was_escaped;
        c == '\n' || c == quote && !was_escaped
    };
    text.split(is_end).next().unwrap_or_default()
}

/// Up to a space or a quote, or to the next pair of a query or a connection string.
fn unquoted(text: &str) -> &str {
    let is_pair = |rest: &str| rest[run(rest, "_-. ").len()..].starts_with('=');
    let is_end = |&(at, c): &(usize, char)| {
        c.is_whitespace()
            || "\"'`\\<，。".contains(c)
            || "&;,".contains(c) && is_pair(&text[at + 1..])
    };
    let value = &text[..text
        .char_indices()
        .find(is_end)
        .map_or(text.len(), |(at, _)| at)];
    let mut value = value.trim_end_matches(['.', ',', ';', '&']);
    for (open, close) in [('{', '}'), ('[', ']'), ('(', ')')] {
        value = if value.contains(open) {
            value
        } else {
            value.trim_end_matches(close)
        };
    }
    value
}

/// As in `password=password`, `password=self.password` and `password=read("x")`.
fn is_code(name: &str, value: &str) -> bool {
    let (start, rest) = value.split_at(run(value, "_.").len());
    value
        .rsplit('.')
        .next()
        .is_some_and(|last| last.eq_ignore_ascii_case(name))
        || rest.starts_with(['(', '[']) && !start.contains(|c: char| c.is_ascii_digit())
        || matches!(value, "%s")
}

/// The start of `text` that is made of ASCII letters, digits and `others`.
fn run<'a>(text: &'a str, others: &str) -> &'a str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !others.contains(c))
        .next()
        .unwrap_or_default()
}
