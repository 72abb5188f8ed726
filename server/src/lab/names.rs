//! The names on which the lab and its processes agree.

pub const CHECKOUT: &str = "checkout";
pub const PAYMENT: &str = "payment";
/// The release of checkout from before the fault. It lacks `GET /coupons`, which came with the next.
pub const GOOD_RELEASE: &str = "v1";
/// Ends the name of a later release in which the fault is fixed.
pub const FIX_SUFFIX: &str = "-fix";
/// Carries the time to stamp on a request's telemetry, by which the lab plays its first minutes in a moment.
pub const TIME_HEADER: &str = "x-lab-time";
