use std::collections::BTreeSet;
use std::path::PathBuf;

use holodeck_core::agent::{Assertion, SchemaSource, Tool};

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
        let named = named.into_iter().map(|file| project.base_dir.join(file));
        named.chain([project.path.clone()]).chain(project.prompt.file.clone()).collect()
    }
}
