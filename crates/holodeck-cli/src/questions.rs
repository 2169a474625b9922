//! Questions to the user, which are only ever asked on a terminal.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use holodeck_eval::printable;

use crate::exit::{Exit, Failure};

pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks until `read` accepts the answer. An empty one stands for `default`.
pub(crate) fn ask<T>(
    question: &str,
    default: &str,
    read: impl Fn(&str) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut complaint = String::new();
    loop {
        let mut line = String::new();
        let asked = write!(io::stderr(), "{complaint}{question} [{default}]: ");
        match asked.and_then(|()| io::stdin().read_line(&mut line)) {
            Ok(0) => {
                return Err(Failure::new(
                    Exit::Interrupted,
                    "no answer came, so nothing was written",
                ));
            }
            Ok(_) => {}
            Err(error) => return Err(Failure::failed(format!("cannot read the answer: {error}"))),
        }
        match read(if line.trim().is_empty() {
            default
        } else {
            line.trim()
        }) {
            Ok(answer) => return Ok(answer),
            Err(cause) => complaint = format!("  {}\n", printable(&cause.messages.concat(), false)),
        }
    }
}

/// Asks for one of `choices`, by default the first.
pub(crate) fn choose<T: ValueEnum>(question: &str, choices: &[T]) -> Result<T, Failure> {
    let default = choices.first().map(name_of).unwrap_or_default();
    ask(
        &format!("{question} ({})", names(choices)),
        &default,
        |answer| one_of(answer, choices),
    )
}

/// Asks for any number of `T`, with commas between them.
pub(crate) fn choose_any<T: ValueEnum>(question: &str) -> Result<Vec<T>, Failure> {
    let choices = T::value_variants();
    ask(
        &format!("{question} (any of {})", names(choices)),
        "none",
        |answer| {
            let words = answer
                .split([',', ' '])
                .filter(|word| !word.is_empty() && *word != "none");
            words.map(|word| one_of(word, choices)).collect()
        },
    )
}

pub(crate) fn name_of<T: ValueEnum>(choice: &T) -> String {
    choice
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

fn names<T: ValueEnum>(choices: &[T]) -> String {
    choices.iter().map(name_of).collect::<Vec<_>>().join(", ")
}

fn one_of<T: ValueEnum>(answer: &str, choices: &[T]) -> Result<T, Failure> {
    let found = choices
        .iter()
        .find(|choice| name_of(*choice).eq_ignore_ascii_case(answer));
    found
        .cloned()
        .ok_or_else(|| Failure::usage(format!("`{answer}` is not one of {}", names(choices))))
}
