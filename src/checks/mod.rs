//! The one evaluator of checks. Hypotheses, alert rules, signatures and the criteria for recovery all measure through it.

mod counting;
mod evaluator;
mod minutes;
mod short_window;

pub(crate) use counting::{EXCEPTION_KEY, Scope};
pub(crate) use evaluator::{Evaluator, Subject};
pub(crate) use minutes::{LONGEST_BY_MINUTE, SETTLING_TIME, settled_until};
pub(crate) use short_window::{SHORT_WINDOW, per_minute};
