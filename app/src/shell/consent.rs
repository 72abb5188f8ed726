//! The page on which a person lets an MCP client act as their agent.

use leptos::prelude::*;
use sitrep_model::{Rights, format};

pub struct ConsentRequest {
    /// The name that the client gives itself.
    pub client: String,
    /// The site that gets the access. Without one it is a program on the person's computer.
    pub host: Option<String>,
    pub scopes: Rights,
    pub person: String,
    pub has_passkey: bool,
    /// The query of the client's request.
    pub query: String,
    pub refusal_url: String,
}

pub(super) fn consent(request: ConsentRequest) -> AnyView {
    let receiver = request
        .host
        .unwrap_or("a program on this computer".to_owned());
    let abilities = request
        .scopes
        .permissions()
        .map(|it| view! { <li>{format::capitalised(it.phrase())}</li> });
    let can_write = !request.scopes.is_within(Rights::READ_ONLY);
    let allow = (can_write && request.has_passkey).then(|| {
        view! {
            <button class="button primary" disabled>
                "Allow, with your passkey"
            </button>
        }
    });
    let lacking = (can_write && !request.has_passkey).then(|| {
        view! {
            <p class="notice">
                "More than reading takes a passkey, and you have none. Ask an admin for a passkey link."
            </p>
        }
    });
    view! {
        <p>
            "The access goes to "<strong>{receiver}</strong>". It asks to act as an agent of "
            {request.person}", and to:"
        </p>
        <ul>{abilities.collect_view()}</ul>
        <p>"It can never approve a change. Allow it only if you have just asked it to connect."</p>
        {lacking}
        <form method="post" action="/oauth/consent">
            <input type="hidden" name="request" value=request.query />
            {allow}
            <button class="button" name="read_only" value="yes">
                "Allow reading only"
            </button>
            <a class="button" href=request.refusal_url>
                "Do not allow"
            </a>
        </form>
    }
    .into_any()
}
