use std::collections::HashSet;
use std::sync::Arc;

use holodeck_core::agent::{Metric, StandardKind};
use holodeck_core::{BackendSelector, Embedder, Notices, Project};
use holodeck_runtime::{AgentRuntime, CodeError, Python, Recordings, StartError};

use super::judged::{Judge, judge_of};
use super::{Graded, Score, Scored, exact, grader, is_judged, is_similarity, overlap};

/// What the metrics of a run need: judges, the embedder and Python.
pub(crate) struct Scorers {
    judges: Vec<Judge>,
    embedder: Option<Arc<dyn Embedder>>,
    python: Arc<Python>,
}

impl Scorers {
    /// Starts only what `metrics` need, so that a missing key or module is known before
    /// the agent is paid for an answer.
    pub(crate) async fn start(
        metrics: &[&Metric],
        project: &Project,
        runtime: Option<&AgentRuntime>,
        selector: &BackendSelector,
        notices: &Notices,
        recordings: &Recordings,
    ) -> Result<Self, StartError> {
        let python = runtime.map_or_else(|| Arc::new(Python::new(project, notices)), AgentRuntime::python);
        let mut scorers = Self { judges: Vec::new(), embedder: runtime.and_then(AgentRuntime::embedder), python };
        let mut imported = HashSet::new();
        for metric in metrics {
            if is_judged(metric) && scorers.judge(metric, project).is_none() {
                scorers
                    .judges
                    .push(Judge::start(judge_of(metric, project), project, selector, notices, recordings).await?);
            } else if is_similarity(metric) && scorers.embedder.is_none() && !recordings.replays_models() {
                // Under `--live model` no tool needs it, so its variables have not been asked for.
                project.require_variables(|path| path.starts_with("embedding_provider"))?;
                scorers.embedder = Some(selector.create_embedder(&project.embedder_config(notices.clone())).await?);
            } else if let Metric::Code(code) = metric
                && imported.insert(&code.grader)
            {
                scorers.python.import_grader(code).await.map_err(|error| StartError::Part {
                    message: format!("the grader `{}` could not be loaded: {error}", code.grader),
                    is_config: matches!(error, CodeError::Raised(_)),
                })?;
            }
        }
        Ok(scorers)
    }

    fn judge(&self, metric: &Metric, project: &Project) -> Option<&Judge> {
        let wanted = judge_of(metric, project);
        self.judges.iter().find(|judge| judge.config == wanted)
    }

    pub(super) async fn score(&self, metric: &Metric, graded: &Graded<'_>, project: &Project) -> Scored {
        let reply = graded.reply;
        match metric {
            _ if is_judged(metric) => {
                self.judge(metric, project).ok_or("its judge was not started")?.score(metric, graded).await
            }
            Metric::Code(metric) => grader::python(metric, graded, &self.python).await,
            Metric::Command(metric) => grader::command(metric, graded, project).await,
            Metric::Standard(options) => match options.metric {
                StandardKind::Equality => Ok(exact::equality(options, reply, graded.truth()?)),
                StandardKind::Numeric => exact::numeric(options, reply, graded.truth()?),
                StandardKind::Bleu => overlap::bleu(reply, graded.truth()?),
                StandardKind::Rouge => overlap::rouge_l(reply, graded.truth()?),
                StandardKind::Meteor => overlap::meteor(reply, graded.truth()?),
                StandardKind::Similarity => self.similarity(graded, project).await,
                _ => Err("this version cannot score it".to_owned()),
            },
            _ => Err("this version cannot score it".to_owned()),
        }
    }

    async fn similarity(&self, graded: &Graded<'_>, project: &Project) -> Scored {
        let (reply, truth) = (graded.reply, graded.truth()?);
        if reply.trim().is_empty() {
            return Ok(Score::new(0.0, "the reply is empty"));
        }
        let embedder = project.embedder_config(Notices::default());
        let cosine = graded.take.cosine(&embedder, [reply, truth], self.cosine(reply, truth, project)).await?;
        Ok(Score::new(cosine.clamp(0.0, 1.0), format!("the cosine of the two embeddings is {cosine:.3}")))
    }

    async fn cosine(&self, reply: &str, truth: &str, project: &Project) -> Result<f64, String> {
        let embedder = self.embedder.as_ref().ok_or("its embedder was not started")?;
        // At three bytes a token, nearly any text that is let through is read whole.
        if let Some(most) = embedder.max_tokens().filter(|most| reply.len().max(truth.len()) > *most as usize * 3) {
            return Err(format!(
                "a text may be longer than the {most} tokens that the embedder reads; use one that reads more"
            ));
        }
        let embedded =
            tokio::time::timeout(project.agent.execution.turn_limit(), embedder.embed(&[reply, truth])).await;
        let vectors =
            embedded.map_err(|_| "the embedder did not answer in time")?.map_err(|error| error.to_string())?;
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>();
        let cosine = match &*vectors {
            [a, b] if a.len() == b.len() => dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
            _ => f64::NAN,
        };
        cosine.is_finite().then_some(cosine).ok_or_else(|| "the embedder's vectors cannot be compared".to_owned())
    }

    pub(crate) async fn shutdown(&self) {
        futures::future::join_all(self.judges.iter().map(|judge| judge.model.shutdown())).await;
        self.python.shutdown().await;
    }
}
