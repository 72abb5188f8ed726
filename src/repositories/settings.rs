//! `[github]` in the settings.

use serde::Deserialize;
use sitrep_http::Secret;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitHubSettings {
    /// The address of a GitHub Enterprise Server.
    pub url: Option<String>,
    /// Without one, only public repositories can be read.
    pub token: Option<Secret>,
    /// The webhook's secret. Without it, that route takes nothing.
    pub secret: Option<Secret>,
}
