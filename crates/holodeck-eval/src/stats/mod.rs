//! Pass rates, and how sure they are.

mod rates;

pub(crate) use rates::{Passes, pass_at_k, pass_hat_k, percent, wilson};
