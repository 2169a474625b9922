//! Pass rates, and how sure they are.

mod agreement;
mod margin;
mod paired;
mod ranking;
mod rates;
#[cfg(test)]
mod scipy;
mod shuffles;
mod sums;

pub(crate) use agreement::{Agreement, Estimate};
pub(crate) use margin::largest_plausible_drop;
pub(crate) use paired::{Evidence, LEVEL, Pair, could_show_a_drop, p_of_a_drop};
pub(crate) use ranking::{FAMILY_LEVEL, Ranking, Trials, fewest_cases, mean_rate};
pub(crate) use rates::{Passes, pass_at_k, pass_hat_k, passes_needed, percent, wilson};
