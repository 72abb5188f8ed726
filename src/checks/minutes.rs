//! Which minutes can be read one by one, for rules and objectives.

use sitrep_model::{MINUTE, Time, TimeDelta};

/// The longest window whose series has a step of a minute.
pub const LONGEST_BY_MINUTE: TimeDelta = TimeDelta::hours(6);
/// A minute is judged this long after its end, once the senders' last batches of spans for it are in.
pub const SETTLING_TIME: TimeDelta = TimeDelta::seconds(15);

/// Returns the end of the last minute that can be judged.
pub fn settled_until(now: Time) -> Time {
    (now - SETTLING_TIME).floor(MINUTE)
}
