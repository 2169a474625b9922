//! The file of the embedded index.

use std::fs;

use crate::support::{Site, Words, assert_has};

const INDEX: &str = ".holodeck/index/agent/faq.vectors";
const VERSION_1: &[u8] = include_bytes!("version-1.vectors");

fn site() -> Site {
    let files = [
        ("docs/a.md", "refund in ten days"),
        ("docs/b.md", "shipping takes a week"),
    ];
    Site::new("type: vectorstore, source: docs", &files)
}

#[tokio::test]
async fn opens_an_index_of_version_1() {
    let site = site();
    site.write(INDEX, VERSION_1);
    let opened = site.open().await;
    assert!(opened.embedded.is_empty());
    assert_has(
        opened.text("refund days").await,
        "[1] Score: 0.71 | Source: docs/a.md",
    );
}

#[tokio::test]
async fn refuses_a_newer_index_and_leaves_it() {
    let mut site = site();
    let newer = "{\"format_version\":2,\"dimensions\":[1]}\nanything";
    site.write(INDEX, newer);
    for force in [false, true] {
        site.options.force = force;
        assert_has(
            site.refusal().await,
            "has format_version 2, and this HoloDeck reads up to 1",
        );
    }
    assert_eq!(fs::read_to_string(site.path(INDEX)).unwrap(), newer);
}

#[tokio::test]
async fn mends_a_file_that_is_cut_or_damaged_anywhere() {
    let site = site();
    site.open().await;
    let whole = fs::read(site.path(INDEX)).unwrap();
    let header = whole.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    let record = (whole.len() - header) / 2;
    for at in (0..whole.len()).step_by(23) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x40;
        let cut = (whole[..at].to_vec(), 2 - at.saturating_sub(header) / record);
        for (bytes, lost) in [cut, (damaged, if at < header { 2 } else { 1 })] {
            site.write(INDEX, bytes);
            let opened = site.open().await;
            assert_eq!(opened.embedded.len(), lost, "at byte {at}");
            assert_has(
                opened.text("refund days").await,
                "[1] Score: 0.71 | Source: docs/a.md",
            );
            assert_eq!(fs::read(site.path(INDEX)).unwrap().len(), whole.len());
        }
    }
}

#[tokio::test]
async fn holds_neither_text_nor_the_embedders_name() {
    let site = site();
    site.open_with(Words {
        identity: "https://example.com/deployment",
        ..Words::default()
    })
    .await
    .unwrap();
    let stored = String::from_utf8_lossy(&fs::read(site.path(INDEX)).unwrap()).into_owned();
    assert!(
        stored.starts_with("{\"format_version\":1,")
            && !stored.contains("refund")
            && !stored.contains("example")
    );
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_an_error() {
    let site = site();
    site.write(".holodeck", "a file");
    assert_has(site.refusal().await, "faq.vectors cannot be used");
}
