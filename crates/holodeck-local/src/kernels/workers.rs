//! Threads that share the jobs of one kernel.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::Simd;

/// How long the leading thread keeps its core while a helper ends its last job.
const PATIENCE: Duration = Duration::from_micros(300);

/// The threads and instructions that kernels run on.
///
/// Jobs are claimed one at a time and nobody waits for a thread that has claimed none. On a
/// machine whose cores are busy, the work therefore falls to whichever threads get to run.
pub(crate) struct Workers {
    pool: ThreadPool,
    pub(crate) simd: Simd,
}

impl Workers {
    pub(crate) fn new(threads: usize, simd: Simd) -> Result<Self, ThreadPoolBuildError> {
        let builder = ThreadPoolBuilder::new().thread_name(|n| format!("holodeck-local-{n}"));
        Ok(Self {
            pool: builder.num_threads(threads).build()?,
            simd,
        })
    }

    /// Runs `work` on one of the threads, which spares each kernel in it a hand-over.
    pub(crate) fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.pool.install(work)
    }

    pub(crate) fn for_each<J>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) + Sync,
    ) {
        let threads = jobs.len().min(self.pool.current_num_threads());
        let jobs = Mutex::new(jobs);
        let claim = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.run_on(threads, &|| std::iter::from_fn(claim).for_each(&work));
    }

    fn run_on(&self, threads: usize, drain: &(dyn Fn() + Sync)) {
        if threads <= 1 {
            return drain();
        }
        let helping = AtomicUsize::new(0);
        self.pool.scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|_| {
                    helping.fetch_add(1, Ordering::Relaxed);
                    drain();
                    helping.fetch_sub(1, Ordering::Relaxed);
                });
            }
            drain();
            // The scope would wait by yielding, which on a busy machine costs a whole time slice.
            let since = Instant::now();
            while helping.load(Ordering::Relaxed) > 0 && since.elapsed() < PATIENCE {
                std::hint::spin_loop();
            }
        });
    }
}
