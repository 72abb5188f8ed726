//! The cards that make, list and revoke invites and tokens.

use leptos::prelude::*;
use sitrep_model::page::Settings;
use sitrep_model::{IssuedCredential, Role, Time};

use super::functions::{CreateInvite, CreateToken, RevokeCredential};
use super::secret::{NewSecret, show_in};
use crate::state::zone;
use crate::ui::{
    Card, ConfirmButton, Form, FormAction, Hidden, PasskeyField, Rows, Select, memo, options,
};

const TOKEN_KINDS: [(&str, &str); 7] = [
    ("read,note,propose", "Agent: reads, notes, proposes"),
    ("read,note", "Agent: reads and notes"),
    ("read", "Agent: only reads"),
    ("telemetry,alerts,changes,metrics", "Sender: everything"),
    ("telemetry", "Sender: telemetry"),
    ("alerts", "Sender: alerts"),
    ("changes", "Sender: changes"),
];
const INVITE_LIFETIMES: [(&str, &str); 3] = [
    ("1h", "for an hour"),
    ("24h", "for a day"),
    ("7d", "for a week"),
];
const TOKEN_LIFETIMES: [(&str, &str); 4] = [
    ("24h", "for a day"),
    ("30d", "for 30 days"),
    ("365d", "for a year"),
    ("", "until revoked"),
];

#[component]
pub fn Invites(settings: Memo<Settings>, has_passkey: bool) -> impl IntoView {
    let secret = RwSignal::new(None);
    let action = FormAction::<CreateInvite>::on_success(show_in(secret));
    let (usual_role, remark) = if has_passkey {
        (
            Role::Responder,
            "Inviting more than a viewer takes your passkey",
        )
    } else {
        (
            Role::Viewer,
            "Without a passkey, you can invite only viewers",
        )
    };
    let role_option = |role: Role| {
        let label = format!("{}: {}", role.name(), role.purpose().to_lowercase());
        (role.name().to_owned(), label)
    };
    view! {
        <Card heading="Invites" remark>
            <Form action class="filters padded" draft="invite">
                <PasskeyField />
                <Select
                    name="role"
                    label="Role to invite"
                    options=Role::ALL.map(role_option).to_vec()
                    chosen=Some(usual_role.name().to_owned())
                    attr:class="grow"
                />
                <Select
                    name="expires"
                    label="How long the invite works"
                    options=options(INVITE_LIFETIMES)
                    chosen=Some("24h".to_owned())
                />
                <button class="button primary">"Make an invite link"</button>
            </Form>
            <NewSecret secret />
            <Issued all=memo(settings, |it| it.links.clone()) settings />
        </Card>
    }
}

#[component]
pub fn Tokens(settings: Memo<Settings>, has_passkey: bool) -> impl IntoView {
    let secret = RwSignal::new(None);
    let action = FormAction::<CreateToken>::on_success(show_in(secret));
    let remark = if has_passkey {
        "A token that does more than read takes your passkey"
    } else {
        "Without a passkey, you can make only tokens that read"
    };
    view! {
        <Card heading="Tokens" remark>
            <Form action class="filters padded" draft="token">
                <PasskeyField />
                <input
                    class="grow"
                    name="name"
                    required
                    maxlength="60"
                    aria-label="Token name"
                    placeholder="Name"
                    autocomplete="off"
                />
                <Select
                    name="scopes"
                    label="What the token may do"
                    options=options(TOKEN_KINDS)
                    chosen=(!has_passkey).then(|| "read".to_owned())
                />
                <Select
                    name="expires"
                    label="How long the token works"
                    options=options(TOKEN_LIFETIMES)
                    chosen=Some("30d".to_owned())
                />
                <button class="button primary">"Make a token"</button>
            </Form>
            <NewSecret secret />
            <Issued all=memo(settings, |it| it.tokens.clone()) settings />
        </Card>
    }
}

#[component]
fn Issued(all: Memo<Vec<IssuedCredential>>, settings: Memo<Settings>) -> impl IntoView {
    let revoke = FormAction::<RevokeCredential>::new();
    view! {
        <Rows each=move || all.get() key=|credential| credential.id.to_string() let:credential>
            <CredentialRow
                credential=credential.get_untracked()
                now=settings.read_untracked().wall
                revoke
            />
        </Rows>
    }
}

#[component]
fn CredentialRow(
    credential: IssuedCredential,
    now: Time,
    revoke: FormAction<RevokeCredential>,
) -> impl IntoView {
    let IssuedCredential { id, name, .. } = credential;
    let expiry = match credential.expires_at {
        Some(time) => format!("Until {}", zone().at(time, now)),
        None => "No expiry".to_owned(),
    };
    let made_at = zone().at(credential.made_at, now);
    view! {
        <div class="row">
            <span class="what">
                <strong>{name.clone()}</strong>
                <span class="muted">{credential.terms}</span>
            </span>
            <span class="when">
                {expiry} <span class="muted">{format!("{}, {made_at}", credential.made_by)}</span>
            </span>
            <Form action=revoke>
                <Hidden name="id" value=id.to_string() />
                <ConfirmButton
                    id=format!("revoke-{id}")
                    verb="Revoke"
                    object=name
                    consequence="It stops working at once."
                />
            </Form>
        </div>
    }
}
