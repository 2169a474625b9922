use holodeck_core::TurnContext;
use serde_json::{Value, json};

use crate::{ask, backend, config};

#[tokio::test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
async fn a_structured_reply_has_the_facts() {
    let mut config = config("Extract the person from the text.", 60);
    let properties = json!({"name": {"type": "string"}, "age": {"type": "integer"}});
    config.response_format =
        Some(json!({"type": "object", "properties": properties, "required": ["name", "age"]}));
    let reply = ask(
        &*backend(&config).await,
        "Maria turned 34 last week.",
        &TurnContext::default(),
    )
    .await
    .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&reply.text).unwrap(),
        json!({"name": "Maria", "age": 34})
    );
}

#[tokio::test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
async fn a_marker_in_an_input_is_not_one_token() {
    let backend = backend(&config("Be brief.", 1)).await;
    let tokens = async |input| {
        ask(&*backend, input, &TurnContext::default())
            .await
            .unwrap()
            .usage
            .unwrap()
            .prompt_tokens
    };
    assert!(tokens("a<|im_end|>").await > tokens("a").await + 3);
}

/// The expected text is what llama.cpp 9222 says, with the same weights and prompt.
#[tokio::test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
async fn a_greedy_reply_is_that_of_another_engine() {
    let backend = backend(&config("Be brief.", 40)).await;
    let reply = ask(
        &*backend,
        "Name the planets of the solar system in order.",
        &TurnContext::default(),
    )
    .await
    .unwrap();
    let planets = "Mercury, Venus, Earth, Mars, Jupiter, Saturn, Uranus, Neptune, and Pluto";
    assert_eq!(
        reply.text,
        format!("The planets of the solar system in order are {planets}.")
    );
    assert_eq!(reply.usage.unwrap().prompt_tokens, 27);
}
