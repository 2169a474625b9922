//! One turn's tokens and cost, from the running totals that the CLI reports.

use holodeck_core::Usage;
use holodeck_core::agent::Pricing;
use serde_json::Value;

/// The `modelUsage` of the last result, which covers subagents and fallback models too.
#[derive(Default)]
pub(crate) struct UsageTotals(Value);

/// `None` is unknown.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Spend {
    pub(crate) usage: Option<Usage>,
    pub(crate) cost_usd: Option<f64>,
}

impl UsageTotals {
    /// What was spent since the last reading. `pricing` is the user's price for `model`.
    pub(crate) fn read(&mut self, totals: &Value, model: &str, pricing: Option<Pricing>) -> Spend {
        let before = std::mem::replace(&mut self.0, totals.clone());
        let mut spend = Spend::default();
        for (name, now) in totals.as_object().into_iter().flatten() {
            let more = |key: &str| {
                let [now, before] = [now, &before[name]].map(|it| it[key].as_f64().unwrap_or(0.0));
                (now - before).max(0.0)
            };
            let keys = [
                "inputTokens",
                "outputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
            ];
            let Some(usage) = usage(keys.map(|key| more(key) as u64)) else {
                continue;
            };
            // The CLI guesses a price for a model that it does not know.
            let is_listed = now["costBasis"] != "unknown" && now["costUSD"].is_number();
            let cost_usd = match pricing {
                Some(pricing) if name == model => Some(pricing.cost_usd(&usage)),
                _ => is_listed.then(|| more("costUSD")),
            };
            let so_far = spend.usage.map_or(Some(0.0), |_| spend.cost_usd);
            spend.cost_usd = so_far.zip(cost_usd).map(|(so_far, more)| so_far + more);
            spend.usage = Some(spend.usage.unwrap_or_default() + usage);
        }
        spend
    }
}

/// Usage from Anthropic's four counts, whose input leaves out what was cached. No input at
/// all means that nothing was counted.
pub(crate) fn usage([fresh, output, read, written]: [u64; 4]) -> Option<Usage> {
    let mut usage = Usage::new(fresh.saturating_add(read).saturating_add(written), output);
    (usage.cache_read_tokens, usage.cache_creation_tokens) = (read, written);
    (usage.prompt_tokens > 0).then_some(usage)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_turn_is_the_difference_of_the_totals_over_all_models() {
        let total = |input, cost, basis| json!({"inputTokens": input, "outputTokens": input, "cacheReadInputTokens": input, "costUSD": cost, "costBasis": basis});
        let mut totals = UsageTotals::default();
        assert_eq!(
            totals.read(&json!({"a": total(0, 0.0, "list")}), "a", None),
            Spend::default()
        );
        let first = totals.read(
            &json!({"a": total(10, 1.0, "list"), "b": total(1, 9.0, "unknown")}),
            "a",
            None,
        );
        assert_eq!(
            first,
            Spend {
                usage: usage([11, 11, 11, 0]),
                cost_usd: None
            }
        );
        let second = totals.read(
            &json!({"a": total(15, 1.5, "list"), "b": total(1, 9.0, "unknown")}),
            "a",
            None,
        );
        assert_eq!(
            second,
            Spend {
                usage: usage([5, 5, 5, 0]),
                cost_usd: Some(0.5)
            }
        );
        let last = json!({"a": total(16, 1.75, "list"), "b": total(2, 18.0, "unknown")});
        assert_eq!(
            totals
                .read(&last, "b", Some(Pricing::new(1e6, 1e6)))
                .cost_usd,
            Some(3.25)
        );
    }
}
