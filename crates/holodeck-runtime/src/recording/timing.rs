//! Times differ in every run, and a recording should not. So it holds exact times only for a
//! case that checks them, and keeps its old ones while they give the same verdicts.

use std::time::Duration;

use super::format::{CaseFile, Time};
use super::take::State;

pub(super) const UNTIMED: &str = "it was made without `max_latency_ms`, and holds no exact times";

impl State {
    pub(super) fn checks_time(&self) -> bool {
        self.limits.as_ref().is_none_or(|limits| !limits.is_empty())
    }

    /// The duration of a replayed turn of `case`, unless the recording cannot settle the checks.
    pub(super) fn duration(&self, time: Time, case: &CaseFile) -> Option<Duration> {
        let total = total_ms(case);
        match time {
            Time::TookMs(ms) => Some(Duration::from_millis(ms)),
            Time::WithinMs(_) if !self.checks_time() => Some(Duration::ZERO),
            Time::WithinMs(ms) => {
                self.limits.iter().flatten().all(|limit| total < *limit).then(|| Duration::from_millis(ms))
            }
        }
    }
}

impl Time {
    fn ms(self) -> u64 {
        let (Self::TookMs(ms) | Self::WithinMs(ms)) = self;
        ms
    }
}

fn total_ms(case: &CaseFile) -> u64 {
    case.turns.iter().fold(0, |sum, turn| sum.saturating_add(turn.time.ms()))
}

/// Rounded up, as `max_latency_ms` rounds.
pub(super) fn millis_up(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// Takes from the times of `new` what no check needs, or else goes back to those of `old`.
pub(super) fn steady(new: &mut CaseFile, old: Option<CaseFile>, limits: Option<&[u64]>) {
    let Some(limits) = limits else { return };
    if limits.is_empty() {
        set_times(new, |ms| Time::WithinMs(bound(ms)));
    }
    let verdicts = |case: &CaseFile| {
        let times = case.turns.iter().map(|turn| turn.time.ms()).chain([total_ms(case)]);
        times.flat_map(|ms| limits.iter().map(move |limit| ms.cmp(limit))).collect::<Vec<_>>()
    };
    let timeless = |case: &CaseFile| {
        let mut case = case.clone();
        set_times(&mut case, |_| Time::TookMs(0));
        case
    };
    let is_exact = |case: &CaseFile| case.turns.iter().all(|turn| matches!(turn.time, Time::TookMs(_)));
    let will_do = |old: &CaseFile| {
        (limits.is_empty() || is_exact(old)) && verdicts(old) == verdicts(new) && timeless(old) == timeless(new)
    };
    if let Some(old) = old.filter(will_do) {
        *new = old;
    }
}

/// 4, 16, 64… seconds: steps so wide that a turn seldom falls now below one and now above.
fn bound(ms: u64) -> u64 {
    let mut steps = std::iter::successors(Some(4000_u64), |step| step.checked_mul(4));
    steps.find(|step| ms <= *step).unwrap_or(u64::MAX)
}

fn set_times(case: &mut CaseFile, time: impl Fn(u64) -> Time) {
    for turn in &mut case.turns {
        turn.time = time(turn.time.ms());
        turn.calls.iter_mut().for_each(|call| (call.started_ms, call.took_ms) = (None, None));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn case(reply: &str, times: &[u64]) -> CaseFile {
        let turns: Vec<_> = times.iter().map(|ms| json!({"input": "a", "reply": reply, "took_ms": ms})).collect();
        serde_json::from_value(json!({"format_version": 1, "case": "a", "repeat": 1, "agent": "", "turns": turns}))
            .unwrap()
    }

    fn kept(mut new: CaseFile, old: Option<CaseFile>, limits: &[u64]) -> Vec<u64> {
        steady(&mut new, old, Some(limits));
        new.turns.iter().map(|turn| turn.time.ms()).collect()
    }

    #[test]
    fn a_time_that_nothing_checks_becomes_a_bound() {
        assert_eq!(kept(case("x", &[0, 7, 4000, 4001, 20_000]), None, &[]), [4000, 4000, 4000, 16_000, 64_000]);
    }

    #[test]
    fn old_times_stay_only_with_the_same_answers_and_verdicts() {
        let old = || Some(case("x", &[40, 40]));
        assert_eq!(kept(case("x", &[45, 50]), old(), &[100]), [40, 40]);
        assert_eq!(kept(case("y", &[45, 50]), old(), &[100]), [45, 50]);
        assert_eq!(kept(case("x", &[60, 60]), old(), &[100]), [60, 60]);
    }
}
