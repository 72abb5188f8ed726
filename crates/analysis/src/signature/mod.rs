//! Chooses the checks of an incident's signature, and judges a later version by them. docs/verify.md has the rules.

mod choosing;
mod cohorts;
mod judging;
mod origin;
#[cfg(test)]
mod tests;

pub use choosing::{Slice, is_worth_keeping, log_texts, worsened};
pub use cohorts::{Cohort, MAX_COHORT_KEY_VALUES, cohort, is_cohort_key};
pub use judging::{Fit, Outcome, calibrate, fit, judge, verdict};
pub use origin::{faulty_version, origins, trouble_window};
