//! The keys and values computed for a run of tokens, and their reuse by later prompts.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::kernels::float::LANES;

/// Positions in a page.
pub(super) const PAGE: usize = LANES;
/// Memory for sequences other than the latest.
const CACHE_BYTES: usize = 512 << 20;
const CACHE_SEQUENCES: usize = 64;

/// The keys and values of [`PAGE`] positions in every layer. Sequences share pages until one writes.
pub(super) type Page = Arc<Vec<[f32; LANES]>>;

#[derive(Clone, Default)]
pub(crate) struct Sequence {
    pub(super) tokens: Vec<u32>,
    pub(super) pages: Vec<Page>,
}

impl Sequence {
    pub(crate) fn len(&self) -> usize {
        self.tokens.len()
    }

    fn shared_with(&self, tokens: &[u32]) -> usize {
        let pairs = self.tokens.iter().zip(tokens);
        pairs.take_while(|(a, b)| a == b).count()
    }
}

/// Recent sequences, newest first. Several are kept because conversations take turns.
#[derive(Default)]
pub(crate) struct PrefixCache(VecDeque<Sequence>);

impl PrefixCache {
    /// The longest start of `tokens` that has been computed.
    pub(crate) fn longest_prefix(&self, tokens: &[u32]) -> Sequence {
        let Some(best) = self.0.iter().max_by_key(|it| it.shared_with(tokens)) else {
            return Sequence::default();
        };
        let shared = best.shared_with(tokens);
        Sequence {
            tokens: tokens[..shared].to_vec(),
            pages: best.pages[..shared.div_ceil(PAGE)].to_vec(),
        }
    }

    pub(crate) fn keep(&mut self, sequence: Sequence) {
        self.0
            .retain(|older| !sequence.tokens.starts_with(&older.tokens));
        self.0.push_front(sequence);

        let (mut counted, mut bytes) = (HashSet::new(), 0);
        let fits = |(age, sequence): &(usize, &Sequence)| {
            for page in &sequence.pages {
                if counted.insert(Arc::as_ptr(page)) && *age > 0 {
                    bytes += size_of_val(page.as_slice());
                }
            }
            bytes <= CACHE_BYTES && *age < CACHE_SEQUENCES
        };
        let kept = self.0.iter().enumerate().take_while(fits).count();
        self.0.truncate(kept);
    }
}
