use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::sleep;

use super::{BackendError, TurnContext};
use crate::agent::Execution;

/// How often and how patiently a failed model call is tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetryPolicy {
    /// Tries after the first.
    pub max_retries: u32,
    /// The first wait. It doubles each time, with jitter.
    pub first_delay: Duration,
    /// The most that one call waits in all.
    pub max_total_wait: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_retries: Execution::default().max_retries,
            first_delay: Duration::from_millis(250),
            max_total_wait: Duration::from_secs(60),
        }
    }
}

impl RetryPolicy {
    /// Runs `attempt` until it succeeds, fails for good, or runs out of tries or time.
    /// It never tries sooner than the error's [`retry_after`](BackendError::retry_after).
    pub async fn run<T, F>(
        &self,
        context: &TurnContext,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, BackendError>
    where
        F: Future<Output = Result<T, BackendError>>,
    {
        let mut delays = None;
        let mut waited = Duration::ZERO;
        let mut tries = 0u64;
        loop {
            tries += 1;
            let error = match attempt().await {
                Err(error) if error.is_retryable() => error,
                settled => return settled,
            };
            let Some(delay) = delays.get_or_insert_with(|| self.delays()).next() else {
                return Err(match tries {
                    1 => error,
                    _ => error.noting(&format!("tried {tries} times")),
                });
            };
            let wait = delay.max(error.retry_after().unwrap_or_default());
            let patience = self.max_total_wait.saturating_sub(waited);
            if wait > patience.min(context.time_left().unwrap_or(Duration::MAX)) {
                let seconds = wait.as_secs_f64();
                return Err(error.noting(&format!(
                    "the next try would be {seconds:.1} s away, which is too long"
                )));
            }
            waited += wait;
            let slept = context.cancellation().run_until_cancelled(sleep(wait));
            slept.await.ok_or_else(BackendError::cancelled)?;
        }
    }

    fn delays(&self) -> impl Iterator<Item = Duration> + use<> {
        ExponentialBuilder::new()
            .with_min_delay(self.first_delay)
            .with_max_delay(Duration::from_secs(8))
            .with_max_times(self.max_retries as usize)
            .with_jitter()
            .build()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::ErrorKind;

    /// The times at which a call that always fails with `error` is tried.
    async fn tries(error: BackendError, context: TurnContext) -> (Vec<Duration>, BackendError) {
        let start = Instant::now();
        let mut times = Vec::new();
        let attempt = || {
            times.push(start.elapsed());
            std::future::ready(Err::<(), _>(error.clone()))
        };
        let last = RetryPolicy::default()
            .run(&context, attempt)
            .await
            .unwrap_err();
        (times, last)
    }

    fn busy(seconds: u64) -> BackendError {
        BackendError::new(ErrorKind::RateLimited, "busy")
            .with_retry_after(Duration::from_secs(seconds))
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_kept_and_tries_are_bounded() {
        let (times, error) = tries(busy(3), TurnContext::default()).await;
        assert_eq!(times, [0, 3, 6, 9].map(Duration::from_secs));
        assert_eq!(error.to_string(), "busy (tried 4 times)");
    }

    #[tokio::test(start_paused = true)]
    async fn the_total_wait_is_bounded() {
        assert_eq!(tries(busy(40), TurnContext::default()).await.0.len(), 2);
        assert_eq!(
            tries(busy(u64::MAX), TurnContext::default()).await.0.len(),
            1
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_past_the_time_limit_reports_the_real_cause() {
        let context = TurnContext::default().with_time_limit(Duration::from_secs(2));
        let (times, error) = tries(busy(3), context).await;
        assert_eq!((times.len(), error.kind()), (1, ErrorKind::RateLimited));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lasting_error_is_not_retried() {
        let error = BackendError::new(ErrorKind::Auth, "bad key");
        assert_eq!(tries(error, TurnContext::default()).await.0.len(), 1);
    }
}
