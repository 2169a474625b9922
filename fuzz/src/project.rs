//! The files of an agent.

use holodeck_core::{BackendSelector, Environment, Project};

use crate::{FOLDER, write};

pub const HEAD: &str =
    "name: a\nmodel: {provider: openai, name: m}\ninstructions: {inline: Help.}\n";

pub fn variables() -> Environment {
    [("A", "x: [\"1\n"), ("N", "3"), ("EMPTY", "")]
        .into_iter()
        .collect()
}

/// As `holodeck validate` does.
pub fn agent(data: &[u8]) {
    if let Ok(project) = Project::load(&write("agent.yaml", data), variables()) {
        let selector =
            BackendSelector::default().with("openai", holodeck_openai::OpenAiFactory::default());
        let _ = holodeck_eval::validate(project, &selector);
    }
}

pub fn cases(name: &str, data: &[u8]) {
    write(name, data);
    agent(format!("{HEAD}test_cases_file: {name}").as_bytes());
}

pub fn dotenv(data: &[u8]) {
    write(".env", data);
    if let Ok(env) = variables().with_dotenv_files(FOLDER.path()) {
        assert_eq!(env.get("N"), Some("3"), "what is already set wins");
        let _ = env.expand(&String::from_utf8_lossy(data));
    }
}
