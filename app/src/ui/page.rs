//! Loading a page's data, and the states around it: loading, failed and shown.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use leptos_meta::Title;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sitrep_model::{ErrorCode, Place, Problem};

use super::WhenSome;
use crate::codec::JsonValue;
use crate::reply::{ReadAnswer, flatten};
use crate::state::{Live, Navigator, Times};

/// A page's data, with the address that it was read for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PageRead<T> {
    url: String,
    data: Result<T, Problem>,
}

/// Reads a page with its server function, and again when its address changes or a live update comes.
pub fn use_page<T, F>(load: fn(String) -> F) -> Resource<PageRead<T>, JsonValue>
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = ReadAnswer<T>> + Send + 'static,
{
    let url = own_url();
    let version = Live::get().page_version;
    Resource::new_with_options(
        move || (url.get(), version.get()),
        move |(url, _)| async move {
            let data = flatten(load(url.clone()).await);
            PageRead { url, data }
        },
        false,
    )
}

/// Returns the address for as long as it is this route's. A page hears of the next address before it is unmounted.
fn own_url() -> Memo<String> {
    let navigator = Navigator::get();
    let route = |path: &str| Place::parse(path).as_ref().map(discriminant);
    let own_route = route(&navigator.path.read_untracked());
    Memo::new(move |last: Option<&String>| {
        let url = navigator.url.get();
        match last {
            Some(last) if route(&navigator.path.read()) != own_route => last.clone(),
            _ => url,
        }
    })
}

fn is_passing(problem: &Problem) -> bool {
    matches!(
        problem.code,
        ErrorCode::Unavailable | ErrorCode::Internal | ErrorCode::Unauthenticated
    )
}

/// Shows a page once its data has come. The children stay mounted while the path and the time zone stay the same.
#[component]
pub fn Page<T, C, V>(
    read: Resource<PageRead<T>, JsonValue>,
    title: fn(&T) -> String,
    children: C,
) -> impl IntoView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    C: Fn(Memo<T>) -> V + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let children = Arc::new(move |data| children(data).into_any());
    let content = async move {
        let first = read.await;
        loaded(read, first, title, children)
    };
    view! {
        <Transition fallback=|| {
            view! { <p class="empty loading">"Loading…"</p> }
        }>{Suspend::new(content)}</Transition>
    }
}

fn loaded<T>(
    read: Resource<PageRead<T>, JsonValue>,
    first: PageRead<T>,
    title: fn(&T) -> String,
    children: Arc<dyn Fn(Memo<T>) -> AnyView + Send + Sync>,
) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let live = Live::get();
    let shown = RwSignal::new(first);
    Effect::new(move || {
        let Some(latest) = read.get() else { return };
        let has_failed = latest.data.as_ref().is_err_and(is_passing);
        live.page_read_failed.set(has_failed);
        // A read that gets no answer must not take away what someone is reading, or typing.
        let keeps_shown = {
            let shown = shown.read_untracked();
            has_failed && shown.url == latest.url && shown.data.is_ok()
        };
        if !keeps_shown {
            shown.set(latest);
        }
    });
    on_cleanup(move || {
        live.page_read_failed.try_set(false);
    });
    let url = Signal::derive(move || shown.read().url.clone());
    let problem = Signal::derive(move || shown.read().data.as_ref().err().cloned());
    let title = Signal::derive(move || match &shown.read().data {
        Ok(data) => title(data),
        Err(problem) => problem.message.clone(),
    });
    let content = move || {
        let children = children.clone();
        view! {
            <WhenSome value=move || shown.read().data.as_ref().ok().cloned() let:data>
                {children(data)}
            </WhenSome>
        }
        .into_any()
    };
    frame(url, title, problem, Arc::new(content))
}

/// The part of [`Page`] that does not depend on the type of its data.
fn frame(
    url: Signal<String>,
    title: Signal<String>,
    problem: Signal<Option<Problem>>,
    content: Arc<dyn Fn() -> AnyView + Send + Sync>,
) -> AnyView {
    let zone = Times::get().shown;
    let identity = move || {
        let url = url.get();
        let path = url.split('?').next().unwrap_or_default();
        Some(format!("{path} {}", zone.read().name))
    };
    let failure = move || {
        let problem = problem.get()?;
        Some(view! { <LoadFailure problem url=url.get() /> })
    };
    view! {
        <PageTitle title url />
        {failure}
        <WhenSome value=identity key=String::clone let:_identity>
            {content()}
        </WhenSome>
    }
    .into_any()
}

/// Names the document, and tells the shell which address is on screen.
#[component]
pub fn PageTitle(
    #[prop(into)] title: Signal<String>,
    #[prop(into)] url: Signal<String>,
) -> impl IntoView {
    let drawn = Navigator::get().drawn;
    Effect::new(move || {
        let url = url.get();
        let report = move || {
            if *drawn.read_untracked() != url {
                drawn.set(url);
            }
        };
        // Later, so that every part of the view has been drawn.
        set_timeout(report, Duration::ZERO);
    });
    let text = move || {
        let text = format!("{} · Sitrep", title.try_get().unwrap_or_default());
        // On the server leptos_meta writes the title into the HTML as it is.
        if cfg!(feature = "ssr") {
            text.replace('&', "&amp;").replace('<', "&lt;")
        } else {
            text
        }
    };
    view! { <Title text /> }
}

/// Says why a page could not be shown, and offers a way on.
#[component]
pub fn LoadFailure(problem: Problem, url: String) -> impl IntoView {
    #[cfg(feature = "ssr")]
    if let Ok(status) = axum::http::StatusCode::from_u16(problem.code.http_status()) {
        expect_context::<leptos_axum::ResponseOptions>().set_status(status);
    }
    let (href, label, rel) = match url.split_once('?') {
        _ if is_passing(&problem) || problem.retryable => {
            (url.clone(), "Load it again", Some("external"))
        }
        Some((path, _)) => (path.to_owned(), "Open it without the selection", None),
        None => ("/".to_owned(), "Go to the home page", None),
    };
    view! {
        <div class="empty" role="alert">
            <h1 tabindex="-1">{problem.message}</h1>
            <p>{problem.hint}</p>
            <a class="button" href=href rel=rel>
                {label}
            </a>
        </div>
    }
}
