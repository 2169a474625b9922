//! `max_tokens`, `max_latency_ms`, `max_cost_usd` and `max_tool_calls`.

use std::time::Duration;

use async_trait::async_trait;

use super::assertion::Compiler;
use super::{Check, Counterexamples, Verdict};
use crate::notation::millis;
use crate::{Observed, ToolCall, ToolOutput, ToolRecord, Transcript, Turn, Usage};

/// Sums of prices are not exact, and a cost that equals its limit is within it.
const ROUNDING: f64 = 1e-12;
/// A counterexample has to hold every call, so a limit beyond this is not tried.
const MAX_CALLS_TRIED: f64 = 100.0;

pub(super) struct Limit {
    amount: Amount,
    most: f64,
}

#[derive(Clone, Copy)]
enum Amount {
    Tokens,
    Latency,
    Cost,
    ToolCalls,
}

impl Amount {
    fn at_most(self, most: f64) -> Option<Limit> {
        Some(Limit { amount: self, most })
    }
}

pub(super) fn tokens(most: &u64, _: Compiler<'_>) -> Option<Limit> {
    Amount::Tokens.at_most(*most as f64)
}

pub(super) fn latency(most: &u64, _: Compiler<'_>) -> Option<Limit> {
    Amount::Latency.at_most(*most as f64)
}

pub(super) fn cost(most: &f64, compiler: Compiler<'_>) -> Option<Limit> {
    compiler.checker.at_least("", *most, 0.0);
    Amount::Cost.at_most(*most)
}

pub(super) fn tool_calls(most: &u64, _: Compiler<'_>) -> Option<Limit> {
    Amount::ToolCalls.at_most(*most as f64)
}

impl Limit {
    fn key_and_unit(&self) -> (&'static str, &'static str) {
        match self.amount {
            Amount::Tokens => ("max_tokens", "tokens"),
            Amount::Latency => ("max_latency_ms", "ms"),
            Amount::Cost => ("max_cost_usd", "USD"),
            Amount::ToolCalls => ("max_tool_calls", "tool calls"),
        }
    }

    fn with_unit(&self, value: f64) -> String {
        format!("{} {}", (value * 1e9).round() / 1e9, self.key_and_unit().1)
    }

    fn measure(&self, transcript: &Transcript) -> Observed<f64> {
        transcript.total(|turn| match self.amount {
            Amount::Tokens => turn.usage.map(|usage| usage.total_tokens() as f64),
            Amount::Latency => turn.duration.map(milliseconds),
            Amount::Cost => turn.cost_usd,
            Amount::ToolCalls => turn.tool_calls.map(|calls| calls.len() as f64),
        })
    }

    /// The verdict where the amount is not fully known, and what is known is within the limit.
    fn on_part(&self, transcript: &Transcript) -> Verdict {
        let bound_of = |turn: &Turn| turn.duration_bound.as_ref().map(milliseconds);
        let bound: Option<f64> = transcript.turns.iter().map(bound_of).sum();
        Verdict::error(match self.amount {
            Amount::Latency if bound.is_some_and(|ms| ms <= self.most) => return Verdict::pass(),
            Amount::Latency => {
                "it was recorded without `max_latency_ms`, and has no exact times; record it again"
            }
            Amount::ToolCalls => "the agent's tool calls were not all seen",
            Amount::Cost if transcript.total(|turn| turn.usage).is_complete() => {
                "the model has no known price; state it as \
                 `model.pricing: {input_per_million: …, output_per_million: …}`"
            }
            Amount::Tokens | Amount::Cost => "the provider reported no token usage",
        })
    }
}

fn milliseconds(duration: &Duration) -> f64 {
    millis(*duration) as f64
}

#[async_trait]
impl Check for Limit {
    fn name(&self) -> String {
        self.key_and_unit().0.to_owned()
    }

    fn expected(&self) -> String {
        format!("at most {}", self.with_unit(self.most))
    }

    async fn check(&self, transcript: &Transcript) -> Verdict {
        match self.measure(transcript) {
            Observed::Complete(actual) | Observed::Partial(actual)
                if actual > self.most + ROUNDING =>
            {
                Verdict::fail(self.with_unit(actual))
            }
            Observed::Complete(actual) => Verdict {
                actual: Some(self.with_unit(actual)),
                ..Verdict::pass()
            },
            Observed::Partial(_) | Observed::Missing => self.on_part(transcript),
        }
    }

    fn counterexamples(&self) -> Option<Counterexamples<'_>> {
        let mut turn = Turn::replying("");
        match self.amount {
            Amount::Tokens => turn.usage = Observed::Complete(Usage::new(u64::MAX, 0)),
            Amount::Latency => turn.duration = Observed::Complete(Duration::from_millis(u64::MAX)),
            Amount::Cost => turn.cost_usd = Observed::Complete(f64::MAX),
            Amount::ToolCalls if self.most > MAX_CALLS_TRIED => return None,
            Amount::ToolCalls => {
                let call = ToolRecord::new(ToolCall::new("", "", ""), None, ToolOutput::ok(""));
                turn.tool_calls = Observed::Complete(vec![call; self.most as usize + 1]);
            }
        }
        Some(Box::new(std::iter::once(turn.into())))
    }
}
