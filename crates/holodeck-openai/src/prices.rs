//! OpenAI's list prices in December 2026. docs/openai.md names the sources.

use holodeck_core::agent::Pricing;

/// Names, then dollars per million input, cached input and output tokens. Models whose price
/// depends on the length of the prompt are left out.
const PRICES: [(&[&str], f64, f64, f64); 14] = [
    (
        &["gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"],
        2.5,
        1.25,
        10.0,
    ),
    (&["gpt-4o-mini", "gpt-4o-mini-2024-07-18"], 0.15, 0.075, 0.6),
    (&["gpt-4.1", "gpt-4.1-2025-04-14"], 2.0, 0.5, 8.0),
    (&["gpt-4.1-mini", "gpt-4.1-mini-2025-04-14"], 0.4, 0.1, 1.6),
    (
        &["gpt-4.1-nano", "gpt-4.1-nano-2025-04-14"],
        0.1,
        0.025,
        0.4,
    ),
    (&["gpt-5", "gpt-5-2025-08-07"], 1.25, 0.125, 10.0),
    (&["gpt-5-mini", "gpt-5-mini-2025-08-07"], 0.25, 0.025, 2.0),
    (&["gpt-5-nano", "gpt-5-nano-2025-08-07"], 0.05, 0.005, 0.4),
    (&["gpt-5.1", "gpt-5.1-2025-11-13"], 1.25, 0.125, 10.0),
    (&["gpt-5.2", "gpt-5.2-2025-12-11"], 1.75, 0.175, 14.0),
    (
        &["gpt-5.4-mini", "gpt-5.4-mini-2026-03-17"],
        0.75,
        0.075,
        4.5,
    ),
    (
        &["gpt-5.4-nano", "gpt-5.4-nano-2026-03-17"],
        0.2,
        0.02,
        1.25,
    ),
    (&["o3-mini", "o3-mini-2025-01-31"], 1.1, 0.55, 4.4),
    (&["o4-mini", "o4-mini-2025-04-16"], 1.1, 0.275, 4.4),
];

/// The price of exactly this model. A similar name may cost many times as much.
pub(crate) fn list_price(model: &str) -> Option<Pricing> {
    let (_, input, cached_input, output) = PRICES
        .into_iter()
        .find(|(names, ..)| names.contains(&model))?;
    let mut pricing = Pricing::new(input, output);
    pricing.cached_input_per_million = Some(cached_input);
    Some(pricing)
}
