//! The files that an agent and its cases name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use holodeck_core::Checker;
use holodeck_core::agent::{Assertion, FileInput, McpTransport, Metric, SchemaSource, Tool};

use crate::fingerprint::file_named_by;
use crate::suite::Suite;

impl Suite {
    /// The files that the agent and its cases are made of, which no report may overwrite.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let (project, agent) = (&self.project, &self.project.agent);
        let turns = || self.cases.iter().flat_map(|case| case.turns.iter().flatten());
        let assertions =
            self.cases.iter().flat_map(|case| &case.assertions).chain(turns().flat_map(|turn| &turn.assertions));
        let schemas =
            assertions.filter_map(|check| if let Assertion::JsonSchema(schema) = check { Some(schema) } else { None });
        let schemas = schemas.chain(&agent.response_format);
        let attached = self.cases.iter().flat_map(|case| &case.files).chain(turns().flat_map(|turn| &turn.files));

        let mut named = BTreeSet::from_iter(agent.test_cases_file.clone());
        named.extend(
            schemas.filter_map(|schema| if let SchemaSource::File(file) = schema { Some(file.clone()) } else { None }),
        );
        named.extend(attached.filter_map(|file| file.path.clone()));
        named.extend(agent.tools.iter().filter_map(|tool| match tool {
            Tool::Function(tool) => Some(tool.file.clone()),
            Tool::Vectorstore(tool) => Some(tool.source.clone().into()),
            Tool::HierarchicalDocument(tool) => Some(tool.source.clone().into()),
            _ => None,
        }));
        named.extend(self.code().filter_map(|(key, text)| file_named_by(key, text, &project.base_dir)));
        let named = named.into_iter().map(|file| project.base_dir.join(file));
        named.chain([project.path.clone()]).chain(project.prompt.file.clone()).collect()
    }

    /// A run finds these out by itself, and a replay can do without them.
    pub(crate) fn note_missing_files(&self, check: &mut Checker) {
        let note = |key, file: &Option<PathBuf>, check: &mut Checker| {
            if let Some(file) = file.as_ref().filter(|file| !self.project.base_dir.join(file).exists()) {
                check.warn(key, format!("names {}, which does not exist", file.display()));
            }
        };
        let attached = |files: &[FileInput], check: &mut Checker| {
            check.each("files", files, |file, check| note("path", &file.path, check))
        };
        check.each("tools", &self.project.agent.tools, |tool, check| {
            if let Tool::Mcp(server) = tool
                && server.transport == McpTransport::Stdio
            {
                note("env_file", &server.env_file, check);
            }
        });
        self.each_case(check, |case, check| {
            attached(&case.files, check);
            check.each("turns", case.turns.as_deref().unwrap_or_default(), |turn, check| attached(&turn.files, check));
        });
    }

    /// Each setting that may name the code of a tool or a grader, with its key.
    fn code(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let of_tools = self.project.agent.tools.iter().flat_map(|tool| match tool {
            Tool::Command(tool) => Vec::from_iter(tool.args.iter().chain([&tool.command])),
            Tool::Mcp(server) => Vec::from_iter(server.args.iter().chain(&server.command)),
            _ => Vec::new(),
        });
        let of_graders = self.metrics().into_iter().flat_map(|metric| match metric {
            Metric::Code(code) => vec![("grader", &code.grader)],
            Metric::Command(grader) => grader.args.iter().chain([&grader.command]).map(|word| ("args", word)).collect(),
            _ => Vec::new(),
        });
        of_tools.map(|word| ("args", word)).chain(of_graders)
    }
}
