//! promptfoo's tests, from wherever they are kept, with `defaultTest` and `scenarios` applied.

use std::path::Path;

use holodeck_core::read_text;
use serde_json::{Value, json};

use super::files::{self, Folder};
use super::template::Vars;
use super::{Mapped, Unmapped, csv, listed, unmapped};
use crate::exit::Failure;

const MAX_TESTS: usize = 100_000;

pub(super) struct TestList {
    pub(super) tests: Vec<Test>,
    /// The provider that `defaultTest` names for judging.
    pub(super) judge: Value,
}

pub(super) struct Test {
    /// Its keys, less `vars`.
    pub(super) keys: Value,
    /// One combination of its variables, or why the test could not be read.
    pub(super) vars: Mapped<Vars>,
}

pub(super) fn read(config: &Value, file: &Path, folder: &Folder) -> Result<TestList, Failure> {
    let shared = match &config["defaultTest"] {
        Value::String(name) => files::read_data(&folder.path(name))?,
        other => other.clone(),
    };
    let shared = match shared {
        Value::Null => json!({}),
        other => with_vars(other, file, folder)?,
    };
    let mut written = gather(&config["tests"], file, folder)?;
    for scenario in gather(&config["scenarios"], file, folder)? {
        let scenario = match scenario {
            Ok(scenario) => scenario,
            Err(reason) => {
                written.push(Err(reason));
                continue;
            }
        };
        let mut tests = gather(&scenario["tests"], file, folder)?;
        if tests.is_empty() {
            tests.push(Ok(json!({})));
        }
        let settings = gather(&scenario["config"], file, folder)?;
        if settings.is_empty() {
            written.push(unmapped("a scenario has no `config`"));
        }
        refuse_many(written.len() + settings.len() * tests.len())?;
        for setting in settings {
            let each = |test: &Mapped<Value>| Ok(merged(&setting.clone()?, &test.clone()?));
            written.extend(tests.iter().map(each));
        }
    }
    if ["redteam", "plugins", "strategies"]
        .iter()
        .any(|key| !config[key].is_null())
    {
        written.push(unmapped(
            "the tests that `redteam` generates are not imported",
        ));
    }
    if written.is_empty() {
        written.push(Ok(json!({})));
    }
    let mut tests = Vec::new();
    for test in written {
        let mut keys = match test {
            Ok(test) => {
                let mut shared = shared.clone();
                shared["description"] = Value::Null;
                if test["options"]["disableDefaultAsserts"] == true {
                    shared["assert"] = Value::Null;
                }
                merged(&shared, &test)
            }
            Err(reason) => {
                let (keys, vars) = (json!({"assert": shared["assert"]}), Err(reason));
                tests.push(Test { keys, vars });
                continue;
            }
        };
        let vars = keys["vars"].take();
        let expands = keys["options"]["disableVarExpansion"] != true;
        for vars in combinations(&vars, expands, folder)? {
            let keys = keys.clone();
            tests.push(Test { keys, vars });
        }
        refuse_many(tests.len())?;
    }
    let judge = shared["options"]["provider"].clone();
    Ok(TestList { tests, judge })
}

fn refuse_many(count: usize) -> Result<(), Failure> {
    match count > MAX_TESTS {
        true => Err(Failure::usage(format!(
            "there are over {MAX_TESTS} tests; import them in parts"
        ))),
        false => Ok(()),
    }
}

/// The maps that `source` lists, or that the files which it names hold.
fn gather(source: &Value, file: &Path, folder: &Folder) -> Result<Vec<Mapped<Value>>, Failure> {
    let mut found = Vec::new();
    for entry in listed(source) {
        let Some(name) = entry.as_str().or(entry["path"].as_str()) else {
            found.push(Ok(with_vars(entry.clone(), file, folder)?));
            continue;
        };
        let is_remote = name.contains("://") && !name.starts_with("file://");
        if is_remote || name.contains("{{") {
            found.push(unmapped("these tests are kept elsewhere; save them as CSV"));
        } else if files::is_code(name) {
            found.push(unmapped(format!("the tests of {name} come from code")));
        } else {
            for path in folder.matches(name)? {
                let mut tests = of_file(&path)?;
                // promptfoo reads a lone JSON file by other rules.
                let kind = files::extension(&path.to_string_lossy());
                if kind != "csv" && (source.is_array() || !kind.starts_with("json")) {
                    for test in tests.iter_mut().flatten() {
                        if let Some(assertions) = test.get_mut("assert") {
                            read_texts(assertions, folder)?;
                        }
                    }
                }
                found.extend(tests);
            }
        }
    }
    Ok(found)
}

/// In a file of tests, a text file stands for all its text, with its last line break.
fn read_texts(value: &mut Value, folder: &Folder) -> Result<(), Failure> {
    match value {
        Value::String(text) if text.starts_with("file://") && text.ends_with(".txt") => {
            *text = read_text(&folder.path(text))?;
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|it| read_texts(it, folder)),
        Value::Object(keys) => keys.values_mut().try_for_each(|it| read_texts(it, folder)),
        _ => Ok(()),
    }
}

fn of_file(path: &Path) -> Result<Vec<Mapped<Value>>, Failure> {
    let name = path.display().to_string();
    let tests = match &*files::extension(&name) {
        "csv" => csv::read(path)?,
        "jsonl" => {
            let text = read_text(path)?;
            let lines = (1..)
                .zip(text.lines())
                .filter(|(_, it)| !it.trim().is_empty());
            let parse = |(number, line): (usize, &str)| {
                serde_json::from_str(line).map_err(|error| {
                    Failure::usage(format!("{name}:{number}: the line is not JSON: {error}"))
                })
            };
            lines.map(parse).collect::<Result<_, _>>()?
        }
        _ if files::is_data(&name) => listed(&files::read_data(path)?).to_vec(),
        _ => {
            return Ok(vec![unmapped(format!(
                "{name} is not read; save it as CSV"
            ))]);
        }
    };
    if tests.is_empty() {
        return Err(Failure::usage(format!("{name} has no test; add one")));
    }
    let each = |test: Value| match test {
        Value::String(_) => Ok(unmapped(format!("{name} names another file of tests"))),
        test => with_vars(test, path, &Folder::of(path)).map(Ok),
    };
    tests.into_iter().map(each).collect()
}

/// `test`, with the files that stand for its `vars` read.
fn with_vars(mut test: Value, file: &Path, folder: &Folder) -> Result<Value, Failure> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !test.is_object() || !is_map(&test["options"]) {
        let fix = "write it as a map, with `vars`, `assert` and a map of `options`";
        return Err(Failure::usage(format!(
            "{}: a test is of the wrong shape; {fix}",
            file.display()
        )));
    }
    if !is_map(&test["vars"]) {
        let mut vars = Vars::new();
        for name in listed(&test["vars"]) {
            let not_vars = || {
                let fix = "write it as a map, or name a file that has one";
                Failure::usage(format!(
                    "{}: a test's `vars` is no map; {fix}",
                    file.display()
                ))
            };
            for path in folder.matches(name.as_str().ok_or_else(not_vars)?)? {
                vars.extend(
                    files::read_data(&path)?
                        .as_object()
                        .ok_or_else(not_vars)?
                        .clone(),
                );
            }
        }
        test["vars"] = vars.into();
    }
    Ok(test)
}

/// `own` over `shared`. Their assertions are joined, and their variables and options merged.
fn merged(shared: &Value, own: &Value) -> Value {
    let mut test = shared.clone();
    for (key, value) in own.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            (_, Value::Null) => {}
            ("assert", _) => test[key] = [listed(&shared[key]), listed(value)].concat().into(),
            ("vars" | "options", Value::Object(members)) => {
                for (name, member) in members {
                    // An empty prefix or suffix yields to the default.
                    if key == "vars" || member != "" {
                        test[key][name] = member.clone();
                    }
                }
            }
            _ => test[key] = value.clone(),
        }
    }
    test
}

/// A list of texts, or a glob, stands for one test with each.
fn combinations(
    vars: &Value,
    expands: bool,
    folder: &Folder,
) -> Result<Vec<Mapped<Vars>>, Failure> {
    let mut all = vec![Ok(Vars::new())];
    for (name, value) in vars.as_object().into_iter().flatten() {
        let written = match value {
            Value::Array(items) if expands && value[0].is_string() => &items[..],
            one => std::slice::from_ref(one),
        };
        let choices = Vec::from_iter(written.iter().flat_map(|it| values(it, folder)));
        refuse_many(all.len() * choices.len())?;
        let with = |vars: &Mapped<Vars>, choice: &Mapped<Value>| {
            let mut vars = vars.clone()?;
            vars.insert(name.clone(), choice.clone()?);
            Ok(vars)
        };
        all = (all.iter())
            .flat_map(|vars| choices.iter().map(move |choice| with(vars, choice)))
            .collect();
    }
    Ok(all)
}

/// What a variable stands for, once its files are read.
fn values(value: &Value, folder: &Folder) -> Vec<Mapped<Value>> {
    let Some(text) = value.as_str() else {
        return vec![match value.to_string().contains("\"file://") {
            true => unmapped("a variable names a file within a list or a map"),
            false => Ok(value.clone()),
        }];
    };
    let is_file = text.starts_with("file://");
    if text.starts_with("package:") || is_file && files::is_code(text) {
        return vec![unmapped("a variable comes from code")];
    }
    if !is_file {
        return vec![Ok(text.strip_suffix('\n').unwrap_or(text).into())];
    }
    let read = |path: &Path| match &*files::extension(&path.to_string_lossy()) {
        "yaml" | "yml" => Ok(files::read_data(path)?.to_string().into()),
        "pdf" | "png" | "jpg" | "jpeg" | "gif" | "webp" | "svg" | "mp3" | "mp4" | "wav" => {
            unmapped("a variable is a document, a picture or a sound; attach it under `files`")
        }
        _ => Ok(read_text(path)?.trim().into()),
    };
    match folder.matches(text) {
        Ok(paths) => paths.iter().map(|path| read(path)).collect(),
        Err(failure) => vec![Err(Unmapped::from(failure))],
    }
}
