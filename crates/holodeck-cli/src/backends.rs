//! The one place that names a backend.

use holodeck_core::BackendSelector;

/// Each built-in provider, and the Cargo feature that brings it.
const PROVIDERS: [(&str, &str); 5] = [
    ("local", "local"),
    ("openai", "openai"),
    ("azure_openai", "openai"),
    ("ollama", "openai"),
    ("anthropic", "claude"),
];

/// The backends that this build has. The others are known by name, so their agents still
/// validate, and running one says which feature is missing.
pub fn default_selector() -> BackendSelector {
    let selector = PROVIDERS.iter().fold(BackendSelector::new(), |selector, (provider, feature)| {
        selector.with_unavailable(provider, format!("this program was built without the `{feature}` feature"))
    });
    #[cfg(feature = "claude")]
    let selector = selector.with("anthropic", holodeck_claude::ClaudeFactory::default());
    #[cfg(feature = "local")]
    let selector = selector.with("local", holodeck_local::LocalFactory::default());
    #[cfg(feature = "openai")]
    let selector = ["openai", "azure_openai", "ollama"]
        .iter()
        .fold(selector, |selector, provider| selector.with(provider, holodeck_openai::OpenAiFactory::default()));
    selector
}
