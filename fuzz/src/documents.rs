//! What search tools and attachments read.

use std::fs::File;
use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, Once};

use holodeck_core::agent::FileKind;
use holodeck_core::{
    BackendError, BackendSelector, Embedder, Environment, Notices, Project, async_trait,
};
use holodeck_knowledge::attach;
use holodeck_knowledge::{IngestOptions, SearchTool, needs_embedder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::project::HEAD;
use crate::{FOLDER, RUNTIME, write};

pub fn convert(kind: FileKind, data: &[u8]) {
    // Converting turns a panic of another crate's parser into an error. One of ours is still a find.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let abort = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic
                .location()
                .is_none_or(|at| at.file().contains("crates/holodeck-"))
            {
                abort(panic);
            }
        }));
    });
    static PROJECT: LazyLock<Project> = LazyLock::new(|| {
        Project::load(&write("agent.yaml", HEAD), Environment::default()).unwrap()
    });
    if let Ok(file) = RUNTIME.block_on(attach::upload(
        "a".to_owned(),
        data.to_vec(),
        kind,
        &PROJECT,
    )) {
        assert!(!file.text.trim().is_empty());
    }
}

/// `data` stands in for one `part` of a fixture, since a mutated archive would fail its checksums.
pub fn office(kind: FileKind, fixture: &str, part: &str, data: &[u8]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../crates/holodeck-knowledge/tests/fixtures/documents");
    let mut old = ZipArchive::new(File::open(folder.join(fixture)).unwrap()).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let replaced = old.index_for_name(part).unwrap();
    for index in (0..old.len()).filter(|index| *index != replaced) {
        new.raw_copy_file(old.by_index_raw(index).unwrap()).unwrap();
    }
    new.start_file(
        part,
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
    )
    .unwrap();
    new.write_all(data).unwrap();
    convert(kind, &new.finish().unwrap().into_inner());
}

pub fn markdown(data: &[u8]) {
    let keys = "search_mode: keyword, document_domain: us_legislative, max_chunk_tokens: 100";
    search(
        "a.md",
        data,
        &format!("type: hierarchical_document, {keys}"),
    );
}

pub fn records(name: &str, data: &[u8]) {
    search(
        name,
        data,
        "type: vectorstore, id_field: sku, vector_field: [title, notes]",
    );
}

fn search(name: &str, data: &[u8], keys: &str) {
    write(name, data);
    let agent = format!("{HEAD}tools: [{{name: t, description: d, source: {name}, {keys}}}]");
    let project = Project::load(&write("agent.yaml", agent), Environment::default()).unwrap();
    let (tool, selector, options) = (
        &project.agent.tools[0],
        BackendSelector::default(),
        IngestOptions::default(),
    );
    let embedder = needs_embedder(tool).then(|| Arc::new(ByLength) as Arc<dyn Embedder>);
    RUNTIME.block_on(async {
        if let Ok(tool) = SearchTool::open(
            tool,
            &project,
            &selector,
            embedder,
            &options,
            &Notices::default(),
        )
        .await
        {
            tool.search("section 1 of the plant").await.unwrap();
        }
    });
    // An input must not depend on the index that an earlier one left.
    let _ = std::fs::remove_dir_all(FOLDER.path().join(".holodeck"));
}

struct ByLength;

#[async_trait]
impl Embedder for ByLength {
    fn identity(&self) -> &str {
        "length"
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        Ok(texts
            .iter()
            .map(|text| vec![1.0, text.len() as f32])
            .collect())
    }
}
