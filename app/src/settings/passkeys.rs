//! The card of one's own passkeys.

use leptos::prelude::*;
use sitrep_model::page::Settings;
use sitrep_model::{PasskeyEntry, Time};

use super::functions::{AddPasskey, RemovePasskey};
use crate::state::{session, zone};
use crate::ui::{
    Card, ConfirmButton, Copyable, Form, FormAction, Hidden, Icon, PasskeyField, Rows, shell_word,
};

#[component]
pub fn OwnPasskeys(settings: Memo<Settings>) -> impl IntoView {
    let add = FormAction::<AddPasskey>::new();
    let remove = FormAction::<RemovePasskey>::new();
    let now = settings.read_untracked().wall;
    let how_to_add_the_first = move || {
        let name = shell_word(&settings.read_untracked().me.person.name);
        view! {
            <div class="padded stack commands">
                <p>
                    "You have none. So that an agent in this tab cannot add its own, the first one takes a passkey link: from an admin who has a passkey, or from the server."
                </p>
                <Copyable text=session().command(&format!("login --passkey --name {name}")) />
            </div>
        }
    };
    view! {
        <Card heading="Your passkeys" remark="They sign you in, and show that an approval is yours">
            <Show when=move || !settings.read().passkeys.is_empty() fallback=how_to_add_the_first>
                <Rows
                    each=move || settings.read().passkeys.clone()
                    key=|passkey| passkey.id.to_string()
                    let:passkey
                >
                    <PasskeyRow passkey now remove />
                </Rows>
                <div class="row">
                    <span class="what muted">
                        "You confirm with one that you have, then make the new one."
                    </span>
                    <Form action=add>
                        <PasskeyField />
                        <button class="button" aria-label="Add another: passkey">
                            "Add another"
                        </button>
                    </Form>
                </div>
            </Show>
        </Card>
    }
}

#[component]
fn PasskeyRow(
    passkey: Memo<PasskeyEntry>,
    now: Time,
    remove: FormAction<RemovePasskey>,
) -> impl IntoView {
    let PasskeyEntry { id, added_at, .. } = passkey.get_untracked();
    let added = format!(
        "Added {}, {}",
        zone().day(added_at),
        zone().at(added_at, added_at)
    );
    let used = move || match passkey.read().used_at {
        Some(time) => format!("Last used {}", zone().at(time, now)),
        None => "Not used yet".to_owned(),
    };
    view! {
        <div class="row">
            {Icon::Key.view()} <span class="what">
                <strong>{added}</strong>
                <span class="muted">{used}</span>
            </span> <Form action=remove>
                <Hidden name="id" value=id.to_string() />
                <ConfirmButton
                    id=format!("remove-passkey-{id}")
                    verb="Remove"
                    object="this passkey"
                    consequence="With none left, adding one takes a link."
                />
            </Form>
        </div>
    }
}
