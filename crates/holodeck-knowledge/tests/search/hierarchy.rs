//! `hierarchical_document`.

use std::sync::{Arc, Mutex};

use holodeck_core::{
    AgentBackend, BackendConfig, BackendError, BackendFactory, BackendSelector, Capabilities,
    ChatModel, Message, ModelReply, ModelRequest, ToolLoop, TurnContext, async_trait,
};
use serde_json::Value;

use crate::support::{Site, Words, assert_has};

const GUIDE: &str = "Welcome aboard\n\n# Billing\n## 2.1 Penalties\nA late fee is due\n\n## Waivers\nfee late fee late\n";

fn site(more: &str) -> Site {
    Site::new(
        &format!("type: hierarchical_document, source: guide.md{more}"),
        &[("guide.md", GUIDE)],
    )
}

#[tokio::test]
async fn embeds_and_shows_the_headings_above_a_chunk() {
    let words = Words {
        dimensions: 1009,
        ..Words::default()
    };
    let opened = site(", search_mode: semantic, top_k: 2")
        .open_with(words)
        .await
        .unwrap();
    let expected = [
        "Welcome aboard",
        "Billing > 2.1 Penalties\n\nA late fee is due",
        "Billing > Waivers\n\nfee late fee late",
    ];
    assert_eq!(opened.embedded, expected);
    let text = opened.text("welcome aboard due").await;
    assert!(
        text.starts_with(
            "Score: 0.816 | Source: guide.md\nLocation: Root\n\nWelcome aboard\n---\nScore: 0."
        ),
        "{text}"
    );
    assert!(
        text.ends_with(
            "guide.md\nLocation: Billing > 2.1 Penalties\nSection: 2.1\n\nA late fee is due"
        ),
        "{text}"
    );
}

#[tokio::test]
async fn keyword_search_needs_no_embedder_and_no_index() {
    let site = site(", search_mode: keyword");
    let opened = site.open().await;
    assert_has(
        opened.text("waivers").await,
        "Score: 1.000 | Source: guide.md\nLocation: Billing > Waivers",
    );
    assert_eq!(opened.text("moon").await, "No results found.");
    assert!(!site.path(".holodeck").exists());
}

#[tokio::test]
async fn first_in_every_list_scores_one() {
    let opened = site(", min_score: 1").open().await;
    assert_eq!(opened.hits("aboard welcome").await, ["Welcome aboard"]);
    assert_eq!(opened.hits("welcome aboard").await, ["Welcome aboard"]);
}

#[tokio::test]
async fn exact_weight_lifts_a_phrase() {
    let without = site(", semantic_weight: 0.5, keyword_weight: 0.5, exact_weight: 0")
        .open()
        .await;
    assert_eq!(
        without.hits("\"a late\" fee fee late late").await[0],
        "fee late fee late"
    );
    assert_eq!(
        site("")
            .open()
            .await
            .hits("\"a late\" fee fee late late")
            .await[0],
        "A late fee is due"
    );
}

#[tokio::test]
async fn the_token_strategy_splits_by_length_alone() {
    let opened = site(", chunking_strategy: token").open().await;
    assert_eq!(opened.hits("fee").await, [GUIDE.trim()]);
}

#[tokio::test]
async fn a_domain_makes_numbers_searchable() {
    let site = site(", document_domain: us_legislative, top_k: 1");
    site.write(
        "guide.md",
        "SEC. 7. FEES.\n(a) Pay on time.\n(b) Or pay more.\nSEC. 8. END.\n(b) Pay 7 times.",
    );
    assert_has(
        site.open().await.text("7(b)").await,
        "Location: SEC. 7. FEES. > (b)\nSection: 7(b)\n\n(b) Or pay more.",
    );
}

#[tokio::test]
async fn follows_the_headings_of_a_pdf_and_warns_of_a_scan() {
    let site = Site::new(
        "type: hierarchical_document, source: docs, search_mode: keyword, top_k: 1",
        &[],
    );
    site.write(
        "docs/policy.pdf",
        include_bytes!("../fixtures/documents/policy.pdf"),
    );
    site.write(
        "docs/scan.pdf",
        include_bytes!("../fixtures/documents/scan.pdf"),
    );
    let text = site.open().await.text("norway").await;
    assert!(
        text.contains("Source: docs/policy.pdf") && !text.contains("Location: Root"),
        "{text}"
    );
    assert_has(site.warnings().concat(), "docs/scan.pdf is not searched");
    assert_eq!(
        std::fs::read_dir(site.path(".holodeck/cache/documents"))
            .unwrap()
            .count(),
        1
    );
    assert_eq!(site.open().await.text("norway").await, text);
}

/// Answers with a fixed note, and keeps what it was asked and how it was set up.
#[derive(Clone, Default)]
struct Writer {
    note: &'static str,
    asked: Arc<Mutex<Vec<Value>>>,
    models: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl BackendFactory for Writer {
    async fn create(&self, config: &BackendConfig) -> Result<Arc<dyn AgentBackend>, BackendError> {
        self.models.lock().unwrap().push(format!(
            "{} {}",
            config.model.name,
            config.model.max_tokens_or_default()
        ));
        Ok(Arc::new(ToolLoop::new(self.clone(), config)))
    }
}

#[async_trait]
impl ChatModel for Writer {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn complete(
        &self,
        request: ModelRequest<'_>,
        _: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        let [Message::User(input)] = request.messages else {
            panic!("{request:?}")
        };
        self.asked
            .lock()
            .unwrap()
            .push(serde_json::from_str(&input.text).unwrap());
        Ok(ModelReply::new(self.note, Vec::new()))
    }
}

#[tokio::test]
async fn a_note_is_written_once_and_embedded_but_not_shown() {
    let writer = Writer {
        note: "From the ferry guide.",
        ..Writer::default()
    };
    let mut site =
        site(", context_model: {provider: scripted, name: small}, context_max_tokens: 60");
    site.selector = BackendSelector::new().with("scripted", writer.clone());
    let opened = site.open().await;
    assert_eq!(
        opened.embedded[0],
        "From the ferry guide.\n\nWelcome aboard"
    );
    assert!(!opened.text("ferry").await.contains("ferry"));
    assert_eq!(writer.asked.lock().unwrap()[1]["document"], GUIDE.trim());

    site.open().await;
    assert_eq!(*writer.models.lock().unwrap(), ["small 60"]);
    site.write("guide.md", GUIDE.replace("Welcome", "Hello"));
    assert_eq!(
        (
            site.open().await.embedded.len(),
            writer.asked.lock().unwrap().len()
        ),
        (1, 4)
    );

    site.configure(
        "shop",
        "faq",
        "type: hierarchical_document, source: guide.md",
    );
    assert_eq!(site.open().await.embedded.len(), 3);
}

#[tokio::test]
async fn claude_agents_get_notes_by_default_and_an_empty_one_is_an_error() {
    let writer = Writer::default();
    let mut site = site("");
    site.selector = BackendSelector::new().with("anthropic", writer.clone());
    let agent = std::fs::read_to_string(site.path("agent.yaml"))
        .unwrap()
        .replace("openai", "anthropic");
    site.write(
        "agent.yaml",
        format!("{agent}embedding_provider: {{provider: openai, name: e}}\n"),
    );
    assert_has(
        site.refusal().await,
        "writing a note for `contextual_embeddings` failed",
    );
    assert_eq!(*writer.models.lock().unwrap(), ["claude-haiku-4-5 100"]);
}
