//! A loaded model that turns prompts into text.

#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use holodeck_core::{FinishReason, Notices, Usage};
use llguidance::Matcher;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::grammar::{Constraint, Grammars};
use crate::kernels::{Simd, Workers};
use crate::llama::{Config, Llama, PrefixCache, Sequence};
use crate::prompt::Prompt;
use crate::sampler::{Sampler, Sampling};
use crate::vocabulary::Vocabulary;

/// One piece of text to generate.
pub(crate) struct Job {
    pub(crate) prompt: Prompt,
    pub(crate) constraint: Option<Constraint>,
    pub(crate) sampling: Sampling,
}

/// Where a job's bytes go as they are made. They need not end on a character.
pub(crate) trait Sink: Sync {
    fn write(&self, bytes: &[u8]);
    /// Whether nobody listens any more.
    fn is_closed(&self) -> bool;
}

/// A source of generated text: [`Engine`], or a script in tests.
pub(crate) trait Generate: Send + Sync + 'static {
    /// Blocks until the job ends or the sink closes.
    fn generate(&self, job: &Job, sink: &dyn Sink) -> Result<(FinishReason, Usage)>;
}

pub(crate) struct Engine {
    llama: Llama,
    vocabulary: Arc<Vocabulary>,
    grammars: Grammars,
    prefixes: Mutex<PrefixCache>,
}

impl Engine {
    /// Loads the model in `folder`, keeping its quantised weights in `cache`.
    pub(crate) fn load(
        folder: &Path,
        cache: &Path,
        threads: usize,
        notices: &Notices,
    ) -> Result<Self> {
        let config = Config::read(folder)?;
        let vocabulary = Arc::new(Vocabulary::read(folder, config.vocabulary)?);
        let workers = Workers::new(threads, Simd::detect()).map_err(Error::engine)?;
        let progress = |done, total| notices.progress("Quantising the model", done, total);
        Ok(Self {
            llama: Llama::load(folder, config, cache, workers, &progress)?,
            grammars: Grammars::new(vocabulary.clone(), notices.clone())?,
            vocabulary,
            prefixes: Mutex::default(),
        })
    }

    /// Adds the reply to `tokens`, which hold the prompt. `sequence` is a shorter start of them.
    fn decode(
        &self,
        job: &Job,
        tokens: &mut Vec<u32>,
        sequence: &mut Sequence,
        sink: &dyn Sink,
    ) -> Result<FinishReason> {
        let limit = tokens.len().saturating_add(job.sampling.max_tokens);
        let limit = limit.min(self.llama.config.context);
        let matcher = job.constraint.as_ref().map(|c| self.grammars.matcher(c));
        let mut matcher = matcher.transpose()?;
        let mut sampler = Sampler::new(job.sampling, tokens);
        while tokens.len() < limit {
            // Where the grammar leaves no choice, tokens join the next batch with no pass of their own.
            let forced = matcher.as_mut().map(Matcher::compute_ff_tokens);
            let mut next = forced.unwrap_or_default();
            next.truncate(limit - tokens.len());
            if next.is_empty() {
                let unread = &tokens[sequence.len()..];
                let mut logits = self.llama.extend(sequence, unread, &|| sink.is_closed())?;
                logits.truncate(self.vocabulary.len());
                next.push(self.choose(logits, &mut sampler, matcher.as_mut())?);
            }
            for token in &next {
                tokens.push(*token);
                let Some(bytes) = self.vocabulary.bytes(*token) else {
                    return Ok(FinishReason::Stop);
                };
                sink.write(bytes);
            }
            if let Some(matcher) = &mut matcher {
                matcher.consume_tokens(&next).map_err(grammar_failed)?;
                if matcher.is_stopped() {
                    return Ok(FinishReason::Stop);
                }
            }
        }
        Ok(FinishReason::Length)
    }

    fn choose(
        &self,
        mut logits: Vec<f32>,
        sampler: &mut Sampler,
        matcher: Option<&mut Matcher>,
    ) -> Result<u32> {
        let broken = || Error::engine("its output is not a number, so its weights are damaged");
        let token = sampler.pick(&logits).ok_or_else(broken)?;
        let Some(matcher) = matcher else {
            return Ok(token);
        };
        // The first draw is usually allowed, and checking one token is far cheaper than all.
        if self.vocabulary.bytes(token).is_some()
            && matcher.validate_tokens(&[token]).map_err(grammar_failed)? == 1
        {
            return Ok(token);
        }
        let allowed = matcher.compute_mask().map_err(grammar_failed)?;
        for (token, logit) in (0..).zip(&mut logits) {
            if !allowed.is_allowed(token) {
                *logit = f32::NEG_INFINITY;
            }
        }
        sampler.pick(&logits).ok_or_else(broken)
    }
}

impl Generate for Engine {
    fn generate(&self, job: &Job, sink: &dyn Sink) -> Result<(FinishReason, Usage)> {
        let context = self.llama.config.context;
        let mut tokens = self.vocabulary.encode(&job.prompt, context)?;
        let prompt = tokens.len();
        // The last token is always run, since logits are not kept.
        let reusable = &tokens[..prompt.saturating_sub(1)];
        let mut sequence = self.prefixes.lock().longest_prefix(reusable);
        let reused = sequence.len();
        let finish = self.decode(job, &mut tokens, &mut sequence, sink);
        self.prefixes.lock().keep(sequence);

        let mut usage = Usage::new(prompt as u64, (tokens.len() - prompt) as u64);
        usage.cache_read_tokens = reused as u64;
        Ok((finish?, usage))
    }
}

/// llguidance follows the cause with a dump of its state, which holds the generated text.
fn grammar_failed(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default();
    Error::engine(format!("the schema cannot be followed: {cause}"))
}
