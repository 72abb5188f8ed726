//! Lists and optional parts whose elements keep their identity through live updates.

use std::sync::Arc;

use leptos::prelude::*;

/// Derives a part of a signal's value. What reads the part is redrawn only when that part changes.
pub fn memo<T, U>(whole: Memo<T>, part: fn(&T) -> U) -> Memo<U>
where
    T: Send + Sync + 'static,
    U: PartialEq + Send + Sync + 'static,
{
    boxed_memo(Box::new(move |_| part(&whole.read())))
}

type Compute<T> = Box<dyn Fn(Option<&T>) -> T + Send + Sync>;

/// Takes a box, so that the wasm has one copy of the memo's code for each type, and not for each closure.
fn boxed_memo<T: PartialEq + Send + Sync + 'static>(compute: Compute<T>) -> Memo<T> {
    Memo::new(compute)
}

type Each<T> = Box<dyn Fn() -> Vec<T> + Send + Sync>;
type Draw<T> = Arc<dyn Fn(T) -> AnyView + Send + Sync>;

fn by_key(keys: Memo<Vec<String>>, row: Draw<String>) -> AnyView {
    view! { <For each=move || keys.get() key=String::clone children=move |key| row(key) /> }
        .into_any()
}

fn rows<T>(each: Each<T>, key: fn(&T) -> String, row: Draw<Memo<T>>) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let items = Memo::new_with_compare(move |_| each(), |_, _| true);
    let keys = boxed_memo(Box::new(move |_| items.read().iter().map(key).collect()));
    let row = move |wanted: String| {
        let find = move |items: &Vec<T>| items.iter().find(|item| key(item) == wanted).cloned();
        let Some(first) = find(&items.read_untracked()) else {
            return ().into_any();
        };
        // A row can be read once more after its item has gone, and then keeps its last value.
        row(boxed_memo(Box::new(move |last| {
            find(&items.read()).unwrap_or_else(|| last.unwrap_or(&first).clone())
        })))
    };
    by_key(keys, Arc::new(row))
}

/// A `<For>` whose rows get their item as a signal. A row stays mounted while its key is in the list, and is never
/// reused for another key.
#[component]
pub fn Rows<T, E, C, V>(each: E, key: fn(&T) -> String, children: C) -> impl IntoView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    E: Fn() -> Vec<T> + Send + Sync + 'static,
    C: Fn(Memo<T>) -> V + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let row = move |item| children(item).into_any();
    rows(Box::new(each), key, Arc::new(row))
}

/// Mounts its children while there is a value, and gives them that value as a signal. They are mounted anew when its
/// `key` changes.
#[component]
pub fn WhenSome<T, E, C, V>(
    value: E,
    #[prop(default = |_| String::new())] key: fn(&T) -> String,
    children: C,
) -> impl IntoView
where
    T: Clone + PartialEq + Send + Sync + 'static,
    E: Fn() -> Option<T> + Send + Sync + 'static,
    C: Fn(Memo<T>) -> V + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let each = move || value().into_iter().collect();
    let row = move |item| children(item).into_any();
    rows(Box::new(each), key, Arc::new(row))
}

/// Lists rows that never change and hold no signals, such as log lines. A row whose key stays is left as it is.
pub fn keyed(rows: impl IntoIterator<Item = (String, AnyView)>) -> AnyView {
    keyed_list(rows.into_iter().collect())
}

fn keyed_list(mut rows: Vec<(String, AnyView)>) -> AnyView {
    // Equal rows, such as a log line that was sent twice, still need keys of their own.
    let mut seen = std::collections::HashSet::new();
    for (key, _) in &mut rows {
        while !seen.insert(key.clone()) {
            key.push('+');
        }
    }
    leptos::tachys::view::keyed::keyed(rows, |(key, _)| key.clone(), |_, (_, row)| (|_| (), row))
        .into_any()
}

/// The links at the foot of a list, each with its label.
pub fn page_links(links: Vec<(&'static str, String)>) -> Option<AnyView> {
    if links.is_empty() {
        return None;
    }
    let link = |(label, href): (&'static str, String)| view! { <a href=href>{label}</a> };
    let links = links.into_iter().map(link).collect_view();
    Some(view! { <p class="page-links">{links}</p> }.into_any())
}
