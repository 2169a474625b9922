use holodeck_core::agent::{DatabaseProvider, DatabaseRef, Tool};
use holodeck_core::{LoadError, Project, Secret};

use crate::{HEAD, assert_has, load_files, refusal, warnings};

fn layered(
    agent: &str,
    project: &str,
    user: &str,
    variables: &[(&str, &str)],
) -> Result<Project, LoadError> {
    let files = [
        ("agent.yaml", agent),
        ("config.yaml", project),
        ("home/.holodeck/config.yaml", user),
    ];
    load_files(
        &files.map(|(name, text)| (name, text.as_bytes())),
        variables,
    )
}

#[test]
fn each_execution_key_comes_from_the_nearest_layer_that_has_it() {
    let variables = [
        "LLM_TIMEOUT",
        "FILE_TIMEOUT",
        "DOWNLOAD_TIMEOUT",
        "CACHE_DIR",
    ]
    .map(|key| format!("HOLODECK_{key}"));
    let project = layered(
        &format!("{HEAD}execution: {{llm_timeout: 1}}"),
        "execution: {llm_timeout: 2, file_timeout: 2}",
        "execution: {llm_timeout: 3, file_timeout: 3, download_timeout: 3}",
        &variables.each_ref().map(|name| (name.as_str(), "4")),
    );
    let execution = project.unwrap().agent.execution;
    assert_eq!(
        [
            execution.llm_timeout,
            execution.file_timeout,
            execution.download_timeout
        ],
        [1.0, 2.0, 3.0]
    );
    assert_eq!(execution.cache_dir.to_str(), Some("4"));
}

#[test]
fn a_bad_variable_is_ignored_with_a_warning() {
    let project = layered(HEAD, "", "", &[("HOLODECK_LLM_TIMEOUT", "soon")]).unwrap();
    assert_eq!(project.agent.execution.llm_timeout, 60.0);
    assert_has(&warnings(&project), &["`soon`", "ignored"]);
}

#[test]
fn cache_directory_is_read_as_cache_dir() {
    let project = layered(
        HEAD,
        "execution: {cache_directory: near}",
        "execution: {cache_dir: far}",
        &[],
    );
    assert_eq!(
        project.unwrap().agent.execution.cache_dir.to_str(),
        Some("near")
    );
}

#[test]
fn the_project_config_adds_to_the_users_and_erases_nothing() {
    let user = "providers:\n  work: {provider: openai, name: user-model, api_key: user-key}\n  \
                other: {provider: azure_openai, name: n, endpoint: '${NOT_SET}'}\n\
                mcp_servers: [{name: clock, command: a}, {name: files, command: user}]";
    let project = "providers: {work: {temperature: 1}}\nmcp_servers: [{type: mcp, name: files, command: project}]";
    let project = layered(&HEAD.replace(", name: m", ""), project, user, &[]).unwrap();
    project.require_variables(|_| true).unwrap();
    let model = &project.agent.model;
    assert_eq!((&*model.name, model.temperature), ("user-model", Some(1.0)));
    assert_eq!(model.api_key.as_ref().map(Secret::expose), Some("user-key"));
    let commands = project.agent.tools.iter().map(|tool| {
        if let Tool::Mcp(s) = tool {
            s.command.as_deref()
        } else {
            None
        }
    });
    assert_eq!(commands.collect::<Vec<_>>(), [Some("project"), Some("a")]);
}

#[test]
fn the_entry_labelled_as_the_provider_is_preferred() {
    let config = "providers:\n  first: {provider: openai, name: a, top_p: 0.1}\n  openai: {provider: openai, name: b, top_p: 0.2}";
    let model = layered(HEAD, config, "", &[]).unwrap().agent.model;
    assert_eq!((&*model.name, model.top_p), ("m", Some(0.2)));
}

#[test]
fn a_named_database_is_looked_up() {
    let agent = format!(
        "{HEAD}tools: [{{type: vectorstore, name: t, description: d, source: s, database: main}}]"
    );
    let config =
        "vectorstores: {main: {provider: postgresql, connection_string: c, options: {pool: 2}}}";
    let Tool::Vectorstore(tool) = layered(&agent, config, "", &[])
        .unwrap()
        .agent
        .tools
        .remove(0)
    else {
        panic!()
    };
    let Some(DatabaseRef::Inline(database)) = tool.database else {
        panic!("not resolved")
    };
    assert_eq!(
        (database.provider, &database.extras["pool"]),
        (DatabaseProvider::Postgres, &2.into())
    );
    assert_has(
        &warnings(&layered(&agent, "", "", &[]).unwrap()),
        &["`main`", "vectorstores"],
    );
}

#[test]
fn a_mistake_in_a_config_file_points_at_that_file() {
    assert_has(
        &refusal(layered(HEAD, "\nprovider: {}", "", &[])),
        &["config.yaml:2:", "`providers`"],
    );
    let hot = "providers:\n  openai:\n    provider: openai\n    name: n\n    temperature: 9";
    assert_has(
        &refusal(layered(HEAD, "", hot, &[])),
        &["config.yaml:5:", "from 0 to 2"],
    );
}

#[test]
fn an_entry_that_misses_the_agents_provider_by_a_slip_draws_a_warning() {
    for (label, provider, warns) in [
        ("openai", "gpt", true),
        ("work", "open_ai", true),
        ("work", "azure_openai", false),
    ] {
        let config = format!("providers:\n  {label}:\n    provider: {provider}\n    name: n");
        let warning = format!(
            "3: `providers.{label}` is not used for `openai`: its `provider` is `{provider}`\n"
        );
        assert_eq!(
            warnings(&layered(HEAD, &config, "", &[]).unwrap()),
            if warns { &*warning } else { "" }
        );
    }
}

#[test]
fn a_price_is_inherited_only_by_its_own_model() {
    for (name, is_priced) in [("m", true), ("cheaper", false)] {
        let pricing = "{input_per_million: 1, output_per_million: 1}";
        let config = format!(
            "providers: {{openai: {{provider: openai, name: {name}, pricing: {pricing}}}}}"
        );
        assert_eq!(
            layered(HEAD, &config, "", &[])
                .unwrap()
                .agent
                .model
                .pricing
                .is_some(),
            is_priced
        );
    }
}

#[test]
fn a_config_file_that_is_passed_over_draws_a_warning() {
    let files = [
        ("agent.yaml", HEAD.as_bytes()),
        ("config.yml", b""),
        ("config.yaml", b""),
    ];
    assert_has(
        &warnings(&load_files(&files, &[]).unwrap()),
        &["this file is not read"],
    );
}
