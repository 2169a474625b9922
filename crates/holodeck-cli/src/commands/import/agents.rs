//! The agent files. A variant cannot change a case's input, so only prompts that differ in nothing
//! but their system message share a file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use holodeck_core::{ALL_VARIANTS, BASE_VARIANT, Redactor};
use holodeck_eval::drafts::cases_yaml;
use holodeck_eval::drafts::yaml::{flow, literal, literal_text, yaml_item};
use serde_json::{Map, Value, json};

use super::assertions::Check;
use super::cases::{Case, Maker};
use super::files::Folder;
use super::test_list::TestList;
use super::{Notes, Unmapped, prompts, providers, settings};
use crate::exit::Failure;

/// An agent must have instructions, and most prompts have no system message.
const NEUTRAL: &str = "You are a helpful assistant.";

pub(super) struct Agent {
    /// Its file's name, less the extension.
    stem: String,
    settings: Value,
    pub(super) cases: Vec<Case>,
    /// Why all its cases are skipped.
    pub(super) skip: Vec<Unmapped>,
}

pub(super) fn build(
    config: &Value,
    entries: &[Value],
    list: &TestList,
    folder: &Folder,
    redactor: &Redactor,
    notes: &mut Notes,
) -> Result<Vec<Agent>, Failure> {
    let (models, mut skip) = models(entries, notes);
    skip.extend(settings::review(config, notes));
    let judge = providers::judge(&list.judge, notes).unwrap_or_default();
    let maker = Maker {
        tests: &list.tests,
        judge: &judge,
        folder,
        redactor,
    };
    let mut groups: Vec<(Vec<String>, Vec<Case>)> = Vec::new();
    for prompt in prompts::read(&config["prompts"], folder)? {
        let (system, cases) = maker.cases(&prompt, notes);
        let system = system.unwrap_or_else(|| {
            notes.add(format!(
                "an agent needs `instructions`, so a prompt with no system message got \"{NEUTRAL}\""
            ));
            NEUTRAL.to_owned()
        });
        // Prompts that could not be rendered look alike, and each needs a file to be rewritten in.
        let is_like =
            |(systems, other): &&mut (Vec<_>, _)| *other == cases && !systems.contains(&system);
        match groups.iter_mut().find(is_like) {
            Some((systems, _)) => systems.push(system),
            None => groups.push((vec![system], cases)),
        }
    }
    let agents = (1..).zip(groups).map(|(number, (mut systems, cases))| {
        let mut skip = skip.clone();
        if systems.iter().any(|it| redactor.text(it) != *it) {
            let reason = "a secret in the instructions is masked; put a variable in place of `***`";
            skip.push(Unmapped(reason.to_owned()));
        }
        systems.iter_mut().for_each(|it| redactor.string(it));
        skip.iter_mut().for_each(|it| redactor.string(&mut it.0));
        let suffix = if number > 1 {
            format!("-{number}")
        } else {
            String::new()
        };
        let mut settings = json!({"name": format!("imported{suffix}")});
        if let Some(text) = config["description"]
            .as_str()
            .filter(|it| !it.trim().is_empty())
        {
            settings["description"] = literal_text(&redactor.text(text)).into();
        }
        settings["model"] = models[0].1.clone();
        settings["instructions"] = json!({"inline": literal_text(&systems[0])});
        let variants = variants(&models, &systems);
        if !variants.is_empty() {
            settings["variants"] = variants.into();
        }
        let is_judged = |case: &Case| case.checks.iter().any(|it| matches!(it, Check::Judged(_)));
        if !judge.is_null() && cases.iter().any(is_judged) {
            settings["evaluations"] = json!({"model": judge});
        }
        Agent {
            stem: format!("agent{suffix}"),
            settings,
            cases,
            skip,
        }
    });
    let agents = Vec::from_iter(agents);
    if agents.iter().any(|it| !it.settings["variants"].is_null()) {
        notes.add("only `holodeck test --variant all` runs every provider and system message");
    }
    if agents.len() > 1 {
        notes.add("the prompts differ in the user's message, so each has an agent file to test");
    }
    Ok(agents)
}

/// The name and the block of each model, or a stand-in. One that is lost is a reason to skip every
/// case, since it may be the one that fails them.
fn models(entries: &[Value], notes: &mut Notes) -> (Vec<(String, Value)>, Vec<Unmapped>) {
    let (mut models, mut lost) = (Vec::new(), Vec::new());
    for entry in entries {
        match providers::model(entry, notes) {
            Ok(model) => {
                let name = providers::label(entry).or(model["name"].as_str());
                models.push((name.unwrap_or_default().to_owned(), model));
            }
            Err(reason) => lost.push(reason),
        }
    }
    if models.is_empty() {
        let cause = lost.first().map_or("there is no provider", |it| &it.0);
        let reason = Unmapped(format!("{cause}; set `model` or `target`"));
        let stand_in = json!({"provider": "openai", "name": "choose-a-model"});
        return (vec![(String::new(), stand_in)], vec![reason]);
    }
    let left_out = |Unmapped(reason)| {
        Unmapped(format!(
            "{reason}, and is left out; add it as a variant, or delete this `skip`"
        ))
    };
    (models, lost.into_iter().map(left_out).collect())
}

/// Each pair of a system message and a model, but the first.
fn variants(models: &[(String, Value)], systems: &[String]) -> Map<String, Value> {
    let mut variants = Map::new();
    let mut names = HashSet::from([BASE_VARIANT, ALL_VARIANTS].map(str::to_owned));
    for (number, system) in (1..).zip(systems) {
        for (index, (label, model)) in models.iter().enumerate() {
            let (mut variant, mut words) = (Map::new(), Vec::new());
            if number > 1 {
                variant.insert(
                    "instructions".into(),
                    json!({"inline": literal_text(system)}),
                );
                words.push(format!("prompt-{number}"));
            }
            if index > 0 {
                variant.insert("model".into(), replacing(&models[0].1, model));
                let parts = label.split(|c: char| !c.is_ascii_alphanumeric());
                words.extend(parts.filter(|it| !it.is_empty()).map(str::to_lowercase));
            }
            let mut name = words.join("-");
            if !variant.is_empty() {
                name.truncate(40);
                while name.is_empty() || !names.insert(name.clone()) {
                    name = format!("{name}_{}", variants.len() + 2);
                }
                variants.insert(name, variant.into());
            }
        }
    }
    variants
}

/// What gives `new` when it is merged over `old`.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(mut new)) = (old.as_object(), new.as_object().cloned()) else {
        return new.clone();
    };
    for (key, value) in old {
        let merged = new.get(key).map_or(Value::Null, |it| replacing(value, it));
        new.insert(key.clone(), merged);
    }
    new.into()
}

impl Agent {
    pub(super) fn path(&self, folder: &Path) -> PathBuf {
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        folder.join(format!("{}.yaml", self.stem))
    }

    /// The file of cases and the agent file, each with its text.
    pub(super) fn files(&self, folder: &Path) -> [(PathBuf, String); 2] {
        let cases_file = format!("{}.cases.yaml", self.stem);
        let shared: Vec<&Check> = match &self.cases[..] {
            [first, others @ ..] if !others.is_empty() => {
                let is_shared = |it: &&Check| others.iter().all(|case| case.checks.contains(it));
                first.checks.iter().filter(is_shared).collect()
            }
            _ => Vec::new(),
        };
        let cases = self.cases.iter().map(|case| {
            let mut keys = Map::from_iter([("name".to_owned(), case.name.as_str().into())]);
            // A case's own `skip` takes the place of the default.
            let with_own = self.skip.iter().filter(|_| !case.lost.is_empty());
            add_skip(&mut keys, with_own.chain(&case.lost));
            if !case.history.is_empty() {
                keys.insert("history".into(), case.history.clone().into());
            }
            keys.insert("input".into(), case.input.as_str().into());
            add_checks(
                &mut keys,
                case.checks.iter().filter(|it| !shared.contains(it)),
            );
            Value::from(keys)
        });
        let cases = cases_yaml(&Vec::from_iter(cases));

        let (mut settings, mut defaults) = (self.settings.clone(), Map::new());
        add_skip(&mut defaults, self.skip.iter());
        add_checks(&mut defaults, shared.into_iter());
        if !defaults.is_empty() {
            settings["defaults"] = literal(&defaults.into());
        }
        settings["test_cases_file"] = cases_file.as_str().into();
        let path = self.path(folder);
        [
            (path.with_file_name(cases_file), cases),
            (path, settings_yaml(&settings)),
        ]
    }
}

fn add_skip<'a>(keys: &mut Map<String, Value>, reasons: impl Iterator<Item = &'a Unmapped>) {
    let reasons = Vec::from_iter(reasons.map(|it| it.0.as_str()));
    if !reasons.is_empty() {
        keys.insert("skip".into(), reasons.join(" | ").into());
    }
}

fn add_checks<'a>(keys: &mut Map<String, Value>, checks: impl Iterator<Item = &'a Check>) {
    for check in checks {
        let (key, entry) = match check {
            Check::Assert(entry) => ("assert", entry),
            Check::Judged(entry) => ("evaluations", entry),
        };
        if let Value::Array(entries) = keys.entry(key).or_insert(json!([])) {
            entries.push(entry.clone());
        }
    }
}

/// Each key on a line, and so each key of a map below it.
fn settings_yaml(settings: &Value) -> String {
    let mut text = String::new();
    for (key, value) in settings.as_object().into_iter().flatten() {
        let Some(members) = value.as_object() else {
            text += &format!("{key}: {}\n", flow(value));
            continue;
        };
        text += &format!("{key}:\n");
        for (key, member) in members {
            text += &format!("  {}:", flow(&key.as_str().into()));
            text += &match member.as_array() {
                Some(items) => format!(
                    "\n{}",
                    String::from_iter(items.iter().map(|it| yaml_item(it, 4)))
                ),
                None => format!(" {}\n", flow(member)),
            };
        }
    }
    text
}
