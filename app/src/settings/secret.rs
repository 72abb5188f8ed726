//! Shows a link or token that has just been made.

use leptos::prelude::*;

use super::functions::Secret;
use crate::reply::Step;
use crate::ui::Copyable;

/// Returns the handler that puts a reply's secret into `shown`.
pub fn show_in(shown: RwSignal<Option<Secret>>) -> impl Fn(&Step<Secret>) {
    move |reply| {
        if let Step::Done(secret) = reply {
            shown.set(Some(secret.clone()));
        }
    }
}

#[component]
pub fn NewSecret(secret: RwSignal<Option<Secret>>) -> impl IntoView {
    move || {
        let Secret { secret, purpose } = secret.get()?;
        Some(view! {
            <div class="secret commands" role="status">
                <p>{format!("{purpose}. Copy it now, as it is shown only once.")}</p>
                <Copyable text=secret />
            </div>
        })
    }
}
