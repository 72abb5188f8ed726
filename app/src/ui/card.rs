//! The frames that pages are built from.

use leptos::prelude::*;

#[component]
pub fn Card(
    #[prop(into)] heading: String,
    /// A remark at the end of the header.
    #[prop(optional, into)]
    remark: String,
    /// Controls at the end of the header.
    #[prop(optional)]
    aside: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    view! {
        <section class="card">
            <header>
                <h2>{heading}</h2>
                <div class="aside">{(!remark.is_empty()).then_some(remark)}{aside}</div>
            </header>
            {children()}
        </section>
    }
}

/// Says that there is nothing to show, and why.
#[component]
pub fn Empty(#[prop(into)] heading: String, children: Children) -> impl IntoView {
    view! {
        <div class="empty">
            <strong>{heading}</strong>
            <p>{children()}</p>
        </div>
    }
}

/// A page's heading, which takes the focus when the page is opened.
#[component]
pub fn PageHead(
    #[prop(into)] title: Signal<String>,
    #[prop(optional)] badge: Option<AnyView>,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <header class="page-head" tabindex="-1">
            {badge}
            <h1 tabindex="-1">{move || title.get()}</h1>
            {children.map(|children| children())}
        </header>
    }
}
