//! One prompt and one test as a case.

use std::collections::{BTreeSet, HashSet};

use holodeck_core::Redactor;
use serde_json::{Value, json};

use super::assertions::{Check, Context};
use super::files::Folder;
use super::prompts::{Chat, chat};
use super::template::{Vars, resolved, uses};
use super::test_list::Test;
use super::{Mapped, Notes, Unmapped, listed, other_keys};

const TEST_KEYS: [&str; 5] = ["assert", "description", "metadata", "options", "threshold"];
const OPTIONS: [&str; 7] = [
    "disableDefaultAsserts",
    "disableVarExpansion",
    "factuality",
    "prefix",
    "provider",
    "rubricPrompt",
    "suffix",
];

#[derive(Clone, PartialEq)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) history: Vec<Value>,
    pub(super) input: String,
    pub(super) checks: Vec<Check>,
    /// Why it is skipped.
    pub(super) lost: Vec<Unmapped>,
}

impl Case {
    /// Each metric of a case gets a name of its own.
    fn add(&mut self, mut check: Check) {
        if let Check::Judged(metric) = &mut check {
            let name = metric["name"].as_str().unwrap_or_default().to_owned();
            for number in 2.. {
                let is_namesake =
                    |it: &Check| matches!(it, Check::Judged(it) if it["name"] == metric["name"]);
                if !self.checks.iter().any(is_namesake) {
                    break;
                }
                metric["name"] = format!("{name} {number}").into();
            }
        }
        self.checks.push(check);
    }

    fn lose(&mut self, reason: Unmapped) {
        if !self.lost.contains(&reason) {
            self.lost.push(reason);
        }
    }

    /// A check on `***` would not be the same check.
    fn mask_secrets(&mut self, redactor: &Redactor) {
        let before = self.clone();
        redactor.string(&mut self.input);
        self.history.iter_mut().for_each(|it| redactor.json(it));
        for Check::Assert(check) | Check::Judged(check) in &mut self.checks {
            redactor.json(check);
        }
        if *self != before {
            let reason = "a secret in it is masked; put a variable in place of `***`";
            self.lose(Unmapped(reason.to_owned()));
        }
        self.lost
            .iter_mut()
            .for_each(|it| redactor.string(&mut it.0));
    }
}

/// What the cases of every prompt are made with.
pub(super) struct Maker<'a> {
    pub(super) tests: &'a [Test],
    pub(super) judge: &'a Value,
    pub(super) folder: &'a Folder,
    pub(super) redactor: &'a Redactor,
}

impl Maker<'_> {
    /// The prompt's system message, and its case for each test.
    pub(super) fn cases(
        &self,
        prompt: &Mapped<String>,
        notes: &mut Notes,
    ) -> (Option<String>, Vec<Case>) {
        let (mut names, mut made) = (HashSet::new(), Vec::new());
        let options = self.tests.iter().map(|it| &it.keys["options"]);
        let stored = BTreeSet::from_iter(options.filter_map(|it| it["storeOutputAs"].as_str()));
        for (number, test) in (1..).zip(self.tests) {
            let mut name = match test.keys["description"].as_str().map(str::trim) {
                Some("") | None => format!("test {number}"),
                Some(text) => self.redactor.text(text).into_owned(),
            };
            while !names.insert(name.clone()) {
                name = format!("{name} (test {number})");
            }
            let (system, mut case) = self.case(name, prompt, test, notes);
            if !stored.is_empty() {
                let texts = json!([prompt.as_ref().ok(), test.vars.as_ref().ok(), test.keys]);
                let texts = texts.to_string();
                if let Some(name) = stored.iter().find(|name| uses(&texts, name)) {
                    let reason =
                        format!("`{name}` is another test's reply; join the two as `turns`");
                    case.lose(Unmapped(reason));
                }
            }
            made.push((system, case));
        }
        // An agent has one system message, so it is that of the first case that has a prompt.
        let system = made.iter().find_map(|(system, _)| system.clone().ok());
        let system = system.flatten();
        let cases = made.into_iter().map(|(own, mut case)| {
            if let Ok(own) = own
                && own != system
            {
                case.input = format!("{}\n\n{}", own.unwrap_or_default(), case.input);
                let reason = "its system message is not the agent's, and stands before its input";
                case.lose(Unmapped(reason.to_owned()));
            }
            case.mask_secrets(self.redactor);
            case
        });
        let cases = cases.collect();
        (system, cases)
    }

    /// The system message of the case, unless its prompt is lost, and the case.
    fn case(
        &self,
        name: String,
        prompt: &Mapped<String>,
        test: &Test,
        notes: &mut Notes,
    ) -> (Mapped<Option<String>>, Case) {
        let options = &test.keys["options"];
        let vars = test.vars.clone().and_then(|vars| resolved(&vars));
        let chat = vars.clone().and_then(|vars| {
            let [prefix, suffix] =
                ["prefix", "suffix"].map(|it| options[it].as_str().unwrap_or(""));
            chat(&[prefix, &prompt.clone()?, suffix].concat(), &vars, notes)
        });
        let written = test.vars.clone().unwrap_or_else(|_| Vars::new());
        let (system, history, input) = match chat {
            Ok(Chat {
                system,
                history,
                input,
            }) => (Ok(system), history, input),
            // The variables are what the user needs to write the input.
            Err(reason) => {
                let mut written = json!(written);
                self.redactor.json(&mut written);
                (Err(reason), Vec::new(), written.to_string())
            }
        };
        let mut case = Case {
            name,
            history,
            input,
            checks: Vec::new(),
            lost: Vec::from_iter(system.clone().err()),
        };
        for key in other_keys(&test.keys, &TEST_KEYS) {
            case.lose(Unmapped(format!("the test has `{key}`")));
        }
        for key in other_keys(options, &OPTIONS) {
            case.lose(Unmapped(format!("the test has `options.{key}`")));
        }
        if !test.keys["metadata"].is_null() {
            notes.add("a test's `metadata` is not imported; use `tags` to choose cases");
        }
        let mut context = Context {
            vars: vars.as_ref().unwrap_or(&written),
            options,
            judge: self.judge,
            folder: self.folder,
            notes,
        };
        for check in context.all(listed(&test.keys["assert"]), &test.keys["threshold"]) {
            match check {
                Ok(check) => case.add(check),
                Err(reason) => case.lose(reason),
            }
        }
        (system, case)
    }
}
