//! The pages of signing in, for people and for their MCP clients.

use leptos::prelude::*;
use sitrep_model::{Permission, Problem, Role};

use super::consent::{ConsentRequest, consent};
use super::document::head;

/// What a link gives to whoever spends it.
pub enum Offered {
    /// `next` is the page to go to afterwards.
    SignIn {
        name: String,
        next: String,
    },
    Invite {
        role: Role,
        by: Option<String>,
    },
    Passkey {
        name: String,
    },
}

pub enum LoginPage {
    /// `next` is the page that they asked for, and `provider` the name of the identity provider.
    SignIn {
        next: String,
        provider: Option<String>,
        problem: Option<Problem>,
    },
    Link {
        token: String,
        offered: Offered,
        signed_in_as: Option<String>,
    },
    Consent(ConsentRequest),
    /// An MCP client's request is not in order.
    Refused(Problem),
}

impl LoginPage {
    pub fn render(self) -> String {
        let (heading, body) = match self {
            LoginPage::SignIn {
                next,
                provider,
                problem,
            } => {
                let (heading, hint) = problem
                    .map(|problem| (problem.message, problem.hint))
                    .unzip();
                (
                    heading.unwrap_or("Sign in to Sitrep".to_owned()),
                    sign_in(next, provider, hint),
                )
            }
            LoginPage::Link {
                token,
                offered: Offered::SignIn { name, next },
                signed_in_as,
            } => (
                format!("Sign in as {name}"),
                sign_in_link(&token, &next, signed_in_as),
            ),
            LoginPage::Link {
                token,
                offered: Offered::Invite { role, by },
                signed_in_as,
            } => (
                "You are invited to Sitrep".to_owned(),
                invite(token, role, by, signed_in_as),
            ),
            LoginPage::Link {
                token,
                offered: Offered::Passkey { name },
                ..
            } => (format!("Add a passkey for {name}"), enrol(token)),
            LoginPage::Consent(request) => (
                format!("Connect {} to Sitrep?", request.client),
                consent(request),
            ),
            LoginPage::Refused(problem) => {
                (problem.message, view! { <p>{problem.hint}</p> }.into_any())
            }
        };
        view! {
            <!DOCTYPE html>
            <html lang="en">
                <head>
                    {head(view! { <script type="module" src="/assets/login.js"></script> })}
                    <title>"Sign in · Sitrep"</title>
                </head>
                <body>
                    <main class="login card">
                        <img src="/assets/icon.svg" alt="" width="32" height="32" />
                        <h1>{heading}</h1>
                        {body}
                        <p class="problem" role="alert"></p>
                    </main>
                </body>
            </html>
        }
        .to_html()
    }
}

fn no_passkeys() -> impl IntoView {
    view! {
        <p class="notice no-passkeys" hidden>
            "This browser has no passkeys. The link works on another device too."
        </p>
    }
}

const OWN_BROWSER: &str = "Do this in a browser that no agent controls.";

fn sign_in(next: String, provider: Option<String>, hint: Option<String>) -> AnyView {
    let href = format!(
        "/login/oidc?{}",
        serde_urlencoded::to_string([("next", &next)]).unwrap_or_default()
    );
    view! {
        {hint.map(|hint| view! { <p>{hint}</p> })}
        {provider
            .map(|name| {
                view! {
                    <a class="button primary" href=href>
                        {format!("Continue with {name}")}
                    </a>
                }
            })}
        <form method="post" action="/login/passkey">
            <input type="hidden" name="next" value=next />
            <button class="button" disabled>
                "Sign in with a passkey"
            </button>
        </form>
        <p class="muted">
            "No passkey? Ask an admin for a sign-in link. If you are new here, or were removed, ask for an invite."
        </p>
        <p class="muted">
            "On the server, with its " <code>"--data"</code> ", this prints a sign-in link:"
        </p>
        <pre>"sitrep login"</pre>
    }
    .into_any()
}

fn already_signed_in(name: String) -> impl IntoView {
    view! {
        <p class="notice">
            {format!("This browser is signed in as {name}. Using this link replaces that. ")}
            <a href="/">"Go to Sitrep"</a>
        </p>
    }
}

fn sign_in_link(token: &str, next: &str, signed_in_as: Option<String>) -> AnyView {
    let query = serde_urlencoded::to_string([("token", token), ("next", next)]).unwrap_or_default();
    let action = format!("/login?{query}");
    view! {
        <p>"This link works once."</p>
        {signed_in_as.map(already_signed_in)}
        <form method="post" action=action>
            <button class="button primary" autofocus>
                "Sign in"
            </button>
        </form>
    }
    .into_any()
}

fn invite(token: String, role: Role, by: Option<String>, signed_in_as: Option<String>) -> AnyView {
    let by = by.map(|name| format!(" by {name}")).unwrap_or_default();
    let purpose = if role.may(Permission::Approve) {
        "A passkey signs you in again, and approving a real change takes one. "
    } else {
        "A passkey signs you in again. "
    };
    view! {
        <p>"You were invited"{by}" as "<strong>{role.name()}</strong>". This link works once."</p>
        {signed_in_as.map(already_signed_in)}
        <form method="post" action="/login">
            <input type="hidden" name="token" value=token />
            <label>
                "Your name"
                <input name="name" required maxlength="60" autocomplete="name" autofocus />
            </label>
            <button class="button primary" name="enrol" value="yes" disabled>
                "Join with a passkey"
            </button>
            <button class="button">"Join without one"</button>
            <p class="muted">
                {purpose} "Adding one later takes a passkey link from an admin. " {OWN_BROWSER}
            </p>
            {no_passkeys()}
        </form>
    }
    .into_any()
}

fn enrol(token: String) -> AnyView {
    view! {
        <p>
            "A passkey signs you in, and shows that an approval comes from you, not from an agent in your tab. "
            {OWN_BROWSER}
        </p>
        <form method="post" action="/login">
            <input type="hidden" name="token" value=token />
            <button class="button primary" name="enrol" value="yes" disabled>
                "Add a passkey and sign in"
            </button>
            {no_passkeys()}
        </form>
    }
    .into_any()
}
