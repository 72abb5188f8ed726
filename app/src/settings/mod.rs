//! The settings page: which cards a person sees, and in what order.

mod credentials;
pub mod functions;
mod mcp;
mod passkeys;
mod people;
mod policies;
mod secret;

use leptos::prelude::*;
use sitrep_model::Permission;
use sitrep_model::page::Settings;

use crate::ui::{Page, PageHead, use_page};
use credentials::{Invites, Tokens};
use functions::load_settings;
use mcp::{McpClients, Upstreams};
use passkeys::OwnPasskeys;
use people::People;
use policies::GatePolicies;

#[component]
pub fn SettingsPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_settings) title=|_| "Settings".to_owned() let:settings>
            <Cards settings />
        </Page>
    }
}

#[component]
fn Cards(settings: Memo<Settings>) -> impl IntoView {
    // The tab reloads when the person's role changes, or they gain or lose their only passkey.
    let me = settings.read_untracked().me.clone();
    let has_passkey = me.passkeys > 0;
    let administration = me.role.may(Permission::Administer).then(|| {
        view! {
            <Invites settings has_passkey />
            <Tokens settings has_passkey />
        }
    });
    view! {
        <div class="page settings">
            <PageHead title="Settings">
                <p class="facts">
                    <span>
                        "Signed in as"<strong>{me.person.name}</strong>
                        <span class="tag">{me.role.name()}</span>
                    </span>
                </p>
            </PageHead>
            <OwnPasskeys settings />
            <People settings />
            {administration}
            <McpClients />
            <Upstreams settings />
            <GatePolicies policies=settings.read_untracked().policies.clone() />
        </div>
    }
}
