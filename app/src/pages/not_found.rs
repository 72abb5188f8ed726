use leptos::prelude::*;
use sitrep_model::Problem;

use crate::state::Navigator;
use crate::ui::{LoadFailure, PageTitle};

#[component]
pub fn NotFoundPage() -> impl IntoView {
    let navigator = Navigator::get();
    let path = navigator.path.get_untracked();
    let problem = Problem::not_found(format!("There is no page at {path}"), "Check the address.");
    view! {
        <PageTitle title="Not found" url=navigator.url.get_untracked() />
        <LoadFailure problem url=path />
    }
}
