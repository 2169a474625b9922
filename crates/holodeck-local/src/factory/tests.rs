use holodeck_core::{ConversationOptions, TurnContext, TurnOutcome};
use serde_json::{Value, json};

use super::*;
use crate::tiny_model::TinyModel;

fn model(name: &str, options: Value) -> ModelConfig {
    let mut model = ModelConfig::new("local", name);
    model.options = serde_json::from_value(options).unwrap();
    model
}

fn check(model: &ModelConfig) -> Checker {
    let mut check = Checker::default();
    LocalFactory.validate(model, &mut check);
    check
}

#[test]
fn names_and_options_are_checked() {
    for name in [
        "default",
        "Default",
        DEFAULT_MODEL,
        "./absent",
        "../models/a b",
    ] {
        assert_eq!(
            check(&model(name, json!({"seed": 7, "threads": "2"}))).errors(),
            [""; 0]
        );
    }
    for (name, options, expected) in [
        ("defualt", json!({}), "`name` must be `default`"),
        ("owner/../name", json!({}), "`name` must be `default`"),
        (
            "default",
            json!({"sead": 1}),
            "`options.sead` is not an option of `local`, which has `seed`",
        ),
        (
            "default",
            json!({"seed": -1}),
            "`options.seed` must be a whole number",
        ),
        (
            "default",
            json!({"threads": 0}),
            "`options.threads` must be a whole number from 1",
        ),
        (
            "default",
            json!({"revision": "../x"}),
            "`options.revision` must be a branch",
        ),
        (
            "./folder",
            json!({"revision": "v1"}),
            "`options.revision` applies only",
        ),
    ] {
        let errors = check(&model(name, options)).errors();
        assert!(
            matches!(&errors[..], [one] if one.starts_with(expected)),
            "{errors:?}"
        );
    }
}

#[test]
fn a_setting_for_servers_draws_a_warning() {
    let mut model = model("default", json!({}));
    model.endpoint = Some("http://localhost:1".into());
    assert!(check(&model).warnings()[0].starts_with("`endpoint` has no effect"));
}

async fn ask(tiny: &TinyModel, mut model: ModelConfig) -> Result<TurnOutcome, BackendError> {
    model.temperature = Some(1.0);
    model.max_tokens = Some(12);
    let mut config = BackendConfig::new(model, "Be brief.");
    config.base_dir = tiny.root().to_owned();
    config.env = [("HF_HOME", tiny.cache().display().to_string())]
        .into_iter()
        .collect();
    let mut conversation = LocalFactory
        .create(&config)
        .await?
        .open(ConversationOptions::default())
        .await?;
    conversation
        .turn("Hello".into(), &TurnContext::default())
        .await
}

#[tokio::test]
async fn a_folder_beside_the_agent_answers_and_keeps_to_its_settings() {
    let tiny = TinyModel::new(1);
    let first = ask(&tiny, model("./model", json!({"seed": 1, "threads": 1})))
        .await
        .unwrap();
    assert_eq!(
        (first.truncated, first.usage.unwrap().completion_tokens),
        (true, 12)
    );
    assert_eq!(
        ask(&tiny, model("./model", json!({"seed": 1, "threads": 3})))
            .await
            .unwrap(),
        first
    );
    assert_ne!(
        ask(&tiny, model("./model", json!({"seed": 2})))
            .await
            .unwrap()
            .text,
        first.text
    );
    assert!(tiny.cache().join("assets/holodeck").is_dir());
}

#[tokio::test]
async fn a_missing_folder_or_a_bad_option_is_a_configuration_error() {
    let tiny = TinyModel::new(1);
    for (model, expected) in [
        (model("./absent", json!({})), "absent: no such folder"),
        (
            model("./model", json!({"top_k": 3})),
            "`model.options.top_k`",
        ),
    ] {
        let error = ask(&tiny, model).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(expected),
            "{error}"
        );
    }
}
