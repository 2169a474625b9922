use std::sync::{Arc, Mutex};

use holodeck_core::agent::{ModelConfig, Pricing};
use holodeck_core::*;
use serde_json::{Value, json};

type Answer = Result<ModelReply, BackendError>;

/// Gives its answers in order, and then repeats the last.
struct Canned(Mutex<Vec<Answer>>);

fn canned(answers: impl IntoIterator<Item = Answer>) -> Canned {
    Canned(Mutex::new(answers.into_iter().collect()))
}

#[async_trait]
impl ChatModel for Canned {
    fn capabilities(&self) -> Capabilities {
        Capabilities::tools_and_structured_output()
    }

    async fn complete(&self, _: ModelRequest<'_>, _: &TurnContext) -> Answer {
        let mut answers = self.0.lock().unwrap();
        if answers.len() > 1 {
            answers.remove(0)
        } else {
            answers[0].clone()
        }
    }
}

/// One tool, `meet`, whose calls all wait until `parties` of them have begun.
struct Meeting(tokio::sync::Barrier);

#[async_trait]
impl ToolHost for Meeting {
    fn specs(&self) -> Arc<[ToolSpec]> {
        [ToolSpec::new("meet", "", json!({}))].into()
    }

    async fn call(&self, _: &ToolSpec, arguments: Value, _: &CancellationToken) -> ToolOutput {
        self.0.wait().await;
        ToolOutput::ok(arguments.to_string())
    }
}

fn reply(text: &str, calls: &[(&str, &str)]) -> ModelReply {
    let calls = calls
        .iter()
        .enumerate()
        .map(|(id, (name, arguments))| ToolCall::new(id.to_string(), *name, *arguments));
    let mut reply = ModelReply::new(text, calls.collect());
    reply.usage = Some(Usage::new(1_000_000, 500_000));
    reply
}

fn config(pricing: Option<Pricing>) -> BackendConfig {
    let mut model = ModelConfig::new("canned", "first");
    model.pricing = pricing;
    BackendConfig::new(model, "Help.")
}

async fn turn(
    backend: ToolLoop,
    parties: usize,
) -> (Result<TurnOutcome, BackendError>, Vec<ToolOutput>) {
    let context =
        TurnContext::default().with_tools(Arc::new(Meeting(tokio::sync::Barrier::new(parties))));
    let outcome = backend
        .open(ConversationOptions::default())
        .await
        .unwrap()
        .turn("hi".into(), &context)
        .await;
    (
        outcome,
        context
            .tool_calls()
            .into_iter()
            .map(|record| record.output)
            .collect(),
    )
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_one_answer_run_side_by_side() {
    let model = canned([
        Ok(reply("", &[("meet", ""), ("meet", r#"{"n":2}"#)])),
        Ok(reply("done", &[])),
    ]);
    let both = tokio::time::timeout(
        std::time::Duration::from_secs(1),
        turn(ToolLoop::new(model, &config(None)), 2),
    );
    assert_eq!(
        both.await.unwrap().1,
        [ToolOutput::ok("{}"), ToolOutput::ok(r#"{"n":2}"#)]
    );
}

#[tokio::test]
async fn a_bad_call_is_not_run_and_the_loop_goes_on() {
    let model = canned([
        Ok(reply(
            "",
            &[("meet", "{\"a\":"), ("meet", "[1]"), ("part", "{}")],
        )),
        Ok(reply("done", &[])),
    ]);
    let (outcome, outputs) = turn(ToolLoop::new(model, &config(None)), 1).await;
    assert_eq!(outcome.unwrap().text, "done");
    assert_eq!(
        outputs
            .iter()
            .map(|output| output.status)
            .collect::<Vec<_>>(),
        [CallStatus::Rejected; 3]
    );
}

#[tokio::test]
async fn usage_and_cost_add_up_and_are_unknown_if_one_call_is() {
    let priced = config(Some(Pricing::new(1.0, 4.0)));
    let answers = || [reply("", &[("meet", "")]), reply("done", &[])];
    let outcome = turn(ToolLoop::new(canned(answers().map(Ok)), &priced), 1)
        .await
        .0
        .unwrap();
    assert_eq!(
        (outcome.usage, outcome.cost_usd),
        (Some(Usage::new(2_000_000, 1_000_000)), Some(6.0))
    );

    let mut silent = answers();
    silent[0].usage = None;
    let outcome = turn(ToolLoop::new(canned(silent.map(Ok)), &priced), 1)
        .await
        .0
        .unwrap();
    assert_eq!((outcome.usage, outcome.cost_usd), (None, None));
}

#[tokio::test]
async fn a_budget_that_is_spent_or_cannot_be_counted_is_an_error() {
    for (pricing, budget, is_kept) in [
        (Some(1.0), 1.5, true),
        (Some(1.0), 1.4, false),
        (None, 100.0, false),
    ] {
        let config = config(pricing.map(|price| Pricing::new(price, price)));
        let backend = ToolLoop::new(canned([Ok(reply("done", &[]))]), &config).with_budget(budget);
        assert_eq!(turn(backend, 1).await.0.is_ok(), is_kept);
    }
}

#[tokio::test]
async fn a_spent_budget_pays_for_no_further_turn() {
    let replies = [
        Ok(reply("done", &[])),
        Err(BackendError::new(ErrorKind::Auth, "it was asked again")),
    ];
    let backend =
        ToolLoop::new(canned(replies), &config(Some(Pricing::new(1.0, 1.0)))).with_budget(1.0);
    let mut conversation = backend.open(Default::default()).await.unwrap();
    for _ in 0..2 {
        let outcome = conversation
            .turn("hi".into(), &TurnContext::default())
            .await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::LimitReached);
    }
}

#[tokio::test]
async fn an_answer_cut_at_the_token_limit_runs_no_tool() {
    for (text, calls, is_answer) in [
        ("", &[("meet", "{}")][..], false),
        ("", &[], false),
        ("half", &[], true),
    ] {
        let mut cut = reply(text, calls);
        cut.finish_reason = FinishReason::Length;
        let (outcome, outputs) = turn(ToolLoop::new(canned([Ok(cut)]), &config(None)), 1).await;
        assert_eq!(
            (outcome.ok().map(|outcome| outcome.truncated), outputs.len()),
            (is_answer.then_some(true), 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_fallback_answers_only_after_a_passing_fault() {
    for (kind, expected) in [
        (ErrorKind::RateLimited, Ok("second".to_owned())),
        (ErrorKind::Auth, Err(ErrorKind::Auth)),
    ] {
        let backend = ToolLoop::new(canned([Err(BackendError::new(kind, "no"))]), &config(None));
        let backend = backend.with_fallback("second", canned([Ok(reply("second", &[]))]), None);
        assert_eq!(
            turn(backend, 1)
                .await
                .0
                .map(|outcome| outcome.text)
                .map_err(|error| error.kind()),
            expected
        );
    }
}
