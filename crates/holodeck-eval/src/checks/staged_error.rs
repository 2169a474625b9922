use holodeck_core::{Check, Counterexamples, Transcript, Turn, Verdict, async_trait};
use holodeck_runtime::Rule;

use super::calls_of;

/// An `error` mock must fire. Otherwise the case would pass without meeting the error that it is about.
pub(crate) struct StagedError<'a>(pub(crate) &'a Rule);

#[async_trait]
impl Check for StagedError<'_> {
    fn name(&self) -> String {
        "mocks".to_owned()
    }

    fn expected(&self) -> String {
        format!("a call that meets the error staged for `{}`", self.0.tool())
    }

    async fn check(&self, transcript: &Transcript) -> Verdict {
        if calls_of(transcript).0.iter().any(|record| self.0.answered(record)) {
            return Verdict::pass();
        }
        let fix = "make the input lead to that call, or add `optional: true` to the mock";
        Verdict::error(format!("the error staged for `{}` never fired; {fix}", self.0.tool()))
    }

    fn counterexamples(&self) -> Option<Counterexamples<'_>> {
        Some(Box::new(std::iter::once(Turn::replying("").into())))
    }
}
