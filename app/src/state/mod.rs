//! The little state that outlives a page and is not in the URL. Each kind is a context that the shell provides.

mod follow;
mod live;
mod navigator;
mod notice;
mod requests;
mod session;
mod times;

pub use follow::Follow;
pub use live::{Connection, Live};
pub use navigator::Navigator;
pub use notice::Notice;
pub use requests::Requests;
pub use session::{Addresses, IncidentFile, Session, barred_from, session};
#[cfg(feature = "ssr")]
pub use times::{TIME_COOKIE, ZONE_COOKIE};
pub use times::{TimeChoice, Times, remember_zone, zone};

pub const THEME_COOKIE: &str = "sitrep_theme";

/// Call it inside the router.
pub fn provide() {
    Session::provide();
    Times::provide();
    Navigator::provide();
    Live::provide();
    Follow::provide();
    Notice::provide();
    Requests::provide();
}
