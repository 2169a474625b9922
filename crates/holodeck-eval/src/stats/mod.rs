//! Pass rates, and how sure they are.

mod margin;
mod paired;
mod rates;
#[cfg(test)]
mod scipy;
mod shuffles;
mod sums;

pub(crate) use margin::largest_plausible_drop;
pub(crate) use paired::{Evidence, LEVEL, Pair, could_show_a_drop};
pub(crate) use rates::{Passes, pass_at_k, pass_hat_k, percent, wilson};
