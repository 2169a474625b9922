//! The registry's inputs as values of an agent file. Its own text never becomes a variable.

use std::collections::BTreeMap;

use holodeck_eval::ascii_words;

use super::registry::Input;
use crate::exit::Failure;
use crate::list_text::literal_text;

/// Fills inputs in, and notes the variables that it leaves to the user.
pub(super) struct Values {
    /// Made-up names start with it, so that none is a key that the user has for something else.
    prefix: String,
    /// Each with its description.
    pub(super) variables: BTreeMap<String, String>,
}

impl Values {
    pub(super) fn new(tool: &str) -> Self {
        Self {
            prefix: format!("MCP_{}", tool.to_uppercase()),
            variables: BTreeMap::new(),
        }
    }

    /// The name of the variable for the input `label`.
    pub(super) fn variable_for(&self, label: &str) -> String {
        format!("{}_{}", self.prefix, identifier(label).to_uppercase())
    }

    /// The value of `input`, which may be `${variable}`. `None` if it may be left out.
    pub(super) fn of(&mut self, input: &Input, variable: &str) -> Result<Option<String>, Failure> {
        if let Some(template) = &input.value {
            let is_optional = |blank: &Input| !blank.is_required && fixed(blank).is_none();
            let is_idle = !input.is_required
                && !input.variables.is_empty()
                && input.variables.values().all(is_optional);
            // Some publishers write `Bearer {api_key}` and declare no blank.
            let named = template
                .split('{')
                .skip(1)
                .filter_map(|piece| Some(piece.split_once('}')?.0));
            let undeclared = named.filter(|name| {
                input.is_secret && !name.is_empty() && identifier(name) == name.replace('-', "_")
            });
            let blanks = undeclared
                .map(|name| (name.to_owned(), Input::default()))
                .chain(input.variables.clone())
                .collect();
            return if is_idle {
                Ok(None)
            } else {
                self.fill(template, &blanks).map(Some)
            };
        }
        Ok(fixed(input)
            .map(literal_text)
            .or_else(|| input.is_required.then(|| self.reference(variable, input))))
    }

    /// `template` with each `{name}` of `blanks` filled in.
    pub(super) fn fill(
        &mut self,
        template: &str,
        blanks: &BTreeMap<String, Input>,
    ) -> Result<String, Failure> {
        // Text is gathered before it is escaped, since a `$` and a `{` may come from two places.
        let mut pieces = template.split('{');
        let (mut written, mut text) = (String::new(), pieces.next().unwrap_or_default().to_owned());
        for piece in pieces {
            let Some((name, blank, rest)) = piece
                .split_once('}')
                .and_then(|(name, rest)| Some((name, blanks.get(name)?, rest)))
            else {
                text.extend(["{", piece]);
                continue;
            };
            if let Some(value) = fixed(blank) {
                text += value;
            } else if text.ends_with('$') {
                return Err(Failure::failed(format!(
                    "`{template}` has a `$` before a blank, which an agent file cannot express"
                )));
            } else {
                written += &literal_text(&std::mem::take(&mut text));
                written += &self.reference(&self.variable_for(name), blank);
            }
            text += rest;
        }
        Ok([written, literal_text(&text)].concat())
    }

    fn reference(&mut self, variable: &str, input: &Input) -> String {
        self.variables
            .insert(variable.to_owned(), input.description.clone());
        format!("${{{variable}}}")
    }
}

/// The value that the registry gives. A secret's default is no more than an example.
fn fixed(input: &Input) -> Option<&str> {
    input.value.as_deref().or(input
        .default
        .as_deref()
        .filter(|default| !input.is_secret && !default.is_empty()))
}

/// The letters and digits of `text`, with `_` between their runs.
pub(super) fn identifier(text: &str) -> String {
    ascii_words(text, "_")
}

#[cfg(test)]
mod tests {
    use holodeck_core::Environment;

    use super::*;

    #[test]
    fn a_blank_in_a_secret_needs_no_declaring() {
        let input = |is_secret| Input {
            value: Some("Bearer {api_key}".to_owned()),
            is_secret,
            ..Input::default()
        };
        let written = [true, false].map(|is_secret| {
            Values::new("t")
                .of(&input(is_secret), "V")
                .unwrap()
                .unwrap()
        });
        assert_eq!(written, ["Bearer ${MCP_T_API_KEY}", "Bearer {api_key}"]);
    }

    #[test]
    fn only_a_blank_becomes_a_variable() {
        let env: Environment = [("SECRET", "leaked"), ("MCP_T_KEY", "given")]
            .into_iter()
            .collect();
        let with_default = |text: &str| Input {
            default: Some(text.to_owned()),
            ..Input::default()
        };
        let blanks = [
            ("key", Input::default()),
            ("d", with_default("$")),
            ("s", with_default("{SECRET}")),
        ];
        let blanks = blanks
            .into_iter()
            .map(|(name, input)| (name.to_owned(), input))
            .collect();
        let pieces = [
            "$",
            "{",
            "}",
            "${SECRET}",
            "{SECRET}",
            "${SECRET:-x}",
            "{key}",
            "{d}",
            "{s}",
            "é",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let template: String = (0..random.usize(..6))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let meant = template.replace("{d}", "$").replace("{s}", "{SECRET}");
            match Values::new("t").fill(&template, &blanks) {
                Ok(written) => assert_eq!(
                    env.expand(&written).unwrap(),
                    meant.replace("{key}", "given"),
                    "{template}"
                ),
                Err(_) => assert!(meant.contains("${key}"), "{template}"),
            }
        }
    }
}
