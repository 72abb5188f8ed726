//! What server functions and server-side rendering are given.

mod context;
mod preferences;
mod zones;

pub use context::{BROWSER_AGENT, Backend, RequestContext, note_from, request};
pub use preferences::Preferences;
pub use zones::zone_named;
