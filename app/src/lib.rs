//! Sitrep's pages: rendered on the server, then hydrated.
//!
//! Each page has a route, a server function that reads its data, and a component that gets that data as a signal. The
//! component stays mounted through live updates, so forms keep what is typed in them. Writes are server functions
//! beside the forms that call them.

#![recursion_limit = "256"]

mod alerts;
mod browser;
mod codec;
mod console;
mod dashboards;
mod pages;
mod panel;
mod plan;
mod reply;
mod report;
mod routes;
#[cfg(feature = "ssr")]
mod server;
mod settings;
mod shell;
mod state;
mod ui;
mod webmcp;
mod workspace;

/// Every server function, for the server's table of routes and rights.
#[cfg(feature = "ssr")]
pub mod functions {
    pub use crate::alerts::functions::*;
    pub use crate::dashboards::functions::*;
    pub use crate::pages::functions::*;
    pub use crate::panel::functions::*;
    pub use crate::plan::functions::*;
    pub use crate::report::functions::*;
    pub use crate::settings::functions::*;
    pub use crate::shell::functions::*;
    pub use crate::workspace::functions::*;
}

pub use browser::hydrate_login;
pub use reply::Failure;
#[cfg(feature = "ssr")]
pub use report::standalone::postmortem_html;
#[cfg(feature = "ssr")]
pub use server::{BROWSER_AGENT, Backend, Preferences, RequestContext};
#[cfg(feature = "ssr")]
pub use shell::{ConsentRequest, LoginPage, Offered, document};
pub use state::Addresses;

use leptos::prelude::*;
use leptos_router::components::Router;

#[component]
pub fn App() -> impl IntoView {
    leptos_meta::provide_meta_context();
    view! {
        <Router>
            <shell::Shell>
                <routes::Pages />
            </shell::Shell>
        </Router>
    }
}
