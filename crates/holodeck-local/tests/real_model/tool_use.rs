//! How well the model uses tools. `--nocapture` prints each request and the scores.

use std::collections::BTreeMap;
use std::sync::Arc;

use holodeck_core::{
    CancellationToken, ToolHost, ToolOutput, ToolSpec, TurnContext, async_trait, from_yaml,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{ask, backend, config};

#[derive(Deserialize)]
struct Agent {
    held_out: bool,
    instructions: String,
    tools: Vec<Tool>,
    requests: Vec<Request>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: String,
    arguments: Map<String, Value>,
}

impl Tool {
    fn spec(&self) -> ToolSpec {
        let typed = self
            .arguments
            .iter()
            .map(|(name, kind)| (name.clone(), json!({"type": kind})));
        let (properties, required): (Map<_, _>, Vec<_>) =
            (typed.collect(), self.arguments.keys().collect());
        let schema = json!({"type": "object", "properties": properties, "required": required});
        ToolSpec::new(&self.name, &self.description, schema)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    input: String,
    tool: Option<String>,
    result: String,
    reply: Option<String>,
}

struct Host(Arc<[ToolSpec]>, String);

#[async_trait]
impl ToolHost for Host {
    fn specs(&self) -> Arc<[ToolSpec]> {
        self.0.clone()
    }

    async fn call(&self, _: &ToolSpec, _: Value, _: &CancellationToken) -> ToolOutput {
        ToolOutput::ok(&self.1)
    }
}

#[tokio::test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
async fn tools_are_mostly_called_when_needed_and_only_then() {
    let agents: Vec<Agent> = from_yaml(include_str!("tool_use.yaml"), &Default::default()).unwrap();
    let mut scores = BTreeMap::<_, Vec<bool>>::new();
    for agent in agents {
        let backend = backend(&config(&agent.instructions, 48)).await;
        let mut score = |skill, right| {
            scores
                .entry((agent.held_out, skill))
                .or_default()
                .push(right)
        };
        for request in agent.requests {
            let host = Host(agent.tools.iter().map(Tool::spec).collect(), request.result);
            let context = TurnContext::default().with_tools(Arc::new(host));
            let outcome = ask(&*backend, &request.input, &context).await;
            let answered = outcome.is_ok();
            let reply = outcome.map_or_else(|error| error.to_string(), |outcome| outcome.text);
            let calls: Vec<_> = context
                .tool_calls()
                .into_iter()
                .map(|record| record.call)
                .collect();
            let shown: Vec<_> = calls
                .iter()
                .map(|call| format!("{} {}", call.name, call.arguments))
                .collect();
            println!("{}\n  {}\n  {reply:?}", request.input, shown.join("; "));

            let right = answered && calls.iter().map(|call| &call.name).eq(&request.tool);
            score(
                if request.tool.is_some() {
                    "calls the right tool"
                } else {
                    "calls none"
                },
                right,
            );
            if let (true, Some(_), Some(expected)) = (right, request.tool, request.reply) {
                score(
                    "uses the result",
                    reply.to_lowercase().contains(&expected.to_lowercase()),
                );
            }
        }
    }
    let count = |results: &[bool]| results.iter().filter(|right| **right).count();
    for ((held_out, skill), results) in &scores {
        println!(
            "held out: {held_out}; {skill}: {} of {}",
            count(results),
            results.len()
        );
    }
    assert!(
        scores
            .values()
            .all(|results| count(results) * 3 >= results.len() * 2)
    );
}
