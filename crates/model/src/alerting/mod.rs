//! Alert rules, their backtests, silences and service level objectives.

mod backtest;
mod pages;
mod rule;
mod silence;
mod slo;

pub use backtest::*;
pub use pages::*;
pub use rule::*;
pub use silence::*;
pub use slo::*;
