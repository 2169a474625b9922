use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use holodeck_core::{
    BackendError, BackendSelector, Embedder, Environment, ErrorKind, Notice, Notices, Project,
    async_trait,
};
use holodeck_knowledge::{IngestOptions, KnowledgeError, SearchTool, found_nothing};
use tempfile::TempDir;

/// Counts words into slots, so that texts with the same words are near each other.
pub(crate) struct Words {
    pub(crate) identity: &'static str,
    pub(crate) dimensions: usize,
    pub(crate) max_tokens: Option<u32>,
    /// What happens once this many calls have succeeded.
    pub(crate) fault: Option<(usize, Fault)>,
    pub(crate) calls: Mutex<Vec<Vec<String>>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Fail,
    Hang,
    Zero,
    Short,
}

impl Default for Words {
    fn default() -> Self {
        Self {
            identity: "words",
            dimensions: 61,
            max_tokens: None,
            fault: None,
            calls: Mutex::default(),
        }
    }
}

impl Words {
    pub(crate) fn faulty(after: usize, fault: Fault) -> Self {
        Self {
            fault: Some((after, fault)),
            ..Self::default()
        }
    }

    fn vector(&self, text: &str) -> Vec<f32> {
        let mut vector = vec![0.0; self.dimensions];
        for word in text
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
        {
            let hash = word.bytes().fold(7_u32, |hash, byte| {
                hash.wrapping_mul(31).wrapping_add(byte.into())
            });
            vector[hash as usize % self.dimensions] += 1.0;
        }
        vector
    }
}

#[async_trait]
impl Embedder for Words {
    fn identity(&self) -> &str {
        self.identity
    }

    fn max_tokens(&self) -> Option<u32> {
        self.max_tokens
    }

    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, BackendError> {
        let made = self.calls.lock().unwrap().len();
        self.calls
            .lock()
            .unwrap()
            .push(texts.iter().map(ToString::to_string).collect());
        // Lets a second run that starts at the same time have its turn.
        tokio::task::yield_now().await;
        match self.fault.filter(|(after, _)| made >= *after) {
            None => Ok(texts.iter().map(|text| self.vector(text)).collect()),
            Some((_, Fault::Fail)) => Err(BackendError::new(
                ErrorKind::Unreachable,
                "the server is down",
            )),
            Some((_, Fault::Hang)) => std::future::pending().await,
            Some((_, Fault::Zero)) => Ok(vec![vec![0.0; self.dimensions]; texts.len()]),
            Some((_, Fault::Short)) => Ok(Vec::new()),
        }
    }
}

/// An agent's folder.
pub(crate) struct Site {
    folder: TempDir,
    pub(crate) options: IngestOptions,
    pub(crate) selector: BackendSelector,
    notices: Arc<Mutex<Vec<Notice>>>,
}

/// An open tool, with what was embedded to open it.
pub(crate) struct Opened {
    pub(crate) tool: SearchTool,
    pub(crate) embedded: Vec<String>,
}

impl Opened {
    pub(crate) async fn text(&self, query: &str) -> String {
        self.tool.search(query).await.unwrap().text
    }

    pub(crate) async fn hits(&self, query: &str) -> Vec<String> {
        let found = self.tool.search(query).await.unwrap();
        let hits: Vec<_> = found.passages.iter().map(ToString::to_string).collect();
        assert_eq!(found_nothing(&found.text), hits.is_empty(), "{found:?}");
        hits
    }
}

impl Site {
    /// An agent with one tool, `faq`, that has these further keys.
    pub(crate) fn new(keys: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let site = Self {
            folder,
            options: <_>::default(),
            selector: <_>::default(),
            notices: <_>::default(),
        };
        site.configure("shop", "faq", keys);
        files.iter().for_each(|(name, text)| site.write(name, text));
        site
    }

    pub(crate) fn configure(&self, agent: &str, tool: &str, keys: &str) {
        let head = format!(
            "name: {agent}\nmodel: {{provider: openai, name: m}}\ninstructions: {{inline: Help.}}"
        );
        self.write(
            "agent.yaml",
            format!("{head}\ntools:\n  - {{name: {tool}, description: Answers, {keys}}}\n"),
        );
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn project(&self) -> Project {
        Project::load(&self.path("agent.yaml"), Environment::default()).unwrap()
    }

    pub(crate) async fn open(&self) -> Opened {
        self.open_with(Words::default()).await.unwrap()
    }

    pub(crate) async fn refusal(&self) -> KnowledgeError {
        self.open_with(Words::default()).await.err().unwrap()
    }

    pub(crate) async fn open_with(
        &self,
        words: impl Into<Arc<Words>>,
    ) -> Result<Opened, KnowledgeError> {
        let (project, words, seen) = (self.project(), words.into(), self.notices.clone());
        let notices = Notices::new(move |notice| seen.lock().unwrap().push(notice));
        let tool = &project.agent.tools[0];
        let embedder =
            holodeck_knowledge::needs_embedder(tool).then(|| words.clone() as Arc<dyn Embedder>);
        let tool = sendable(SearchTool::open(
            tool,
            &project,
            &self.selector,
            embedder,
            &self.options,
            &notices,
        ))
        .await?;
        Ok(Opened {
            tool,
            embedded: words.calls.lock().unwrap().concat(),
        })
    }

    pub(crate) fn notices(&self) -> Vec<Notice> {
        self.notices.lock().unwrap().clone()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let warning = |notice| {
            if let Notice::Warning(text) = notice {
                Some(text)
            } else {
                None
            }
        };
        self.notices().into_iter().filter_map(warning).collect()
    }
}

fn sendable<T: Send>(future: T) -> T {
    future
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
