//! The links that narrow a search to an attribute's value, leave that value out, or group by its key.

use leptos::prelude::*;
use sitrep_model::{Attributes, OTHER_VALUES, Operator, Tab, View, format};

use crate::ui::Icon;

/// A longer value is a text, such as a stack trace, that nobody filters by.
const LONGEST_VALUE: usize = 300;

pub fn icon_link(icon: Icon, label: String, view: &View) -> AnyView {
    view! {
        <a class="icon-button" href=view.href() title=label.clone() aria-label=label>
            {icon.view()}
        </a>
    }
    .into_any()
}

/// Checks whether a filter can name the value. One with an ellipsis may have been shortened for the page.
pub fn can_narrow(value: &str) -> bool {
    value != OTHER_VALUES && value.len() <= LONGEST_VALUE && !value.contains('…')
}

pub fn exclusion(search: &View, key: &str, value: &str) -> AnyView {
    let label = format!("Exclude {key} {}", value_label(value));
    let others = search.narrowed_to(key, Operator::NotEqual, value);
    icon_link(Icon::Exclude, label, &others)
}

pub fn value_label(value: &str) -> String {
    match value {
        "" => "(none)".to_owned(),
        _ => format::clip(value, 120),
    }
}

pub fn narrowing(search: &View, key: &str, value: &str) -> AnyView {
    let mut links = Vec::new();
    if can_narrow(value) {
        let label = format!("Filter by {key} {}", value_label(value));
        let only = search.narrowed_to(key, Operator::Equal, value);
        links.push(icon_link(Icon::Filter, label, &only));
        links.push(exclusion(search, key, value));
    }
    if can_narrow(value) && search.group_by.as_deref() != Some(key) {
        let mut grouped = search.refined();
        grouped.group_by = Some(key.to_owned());
        links.push(icon_link(Icon::Group, format!("Group by {key}"), &grouped));
    }
    let is_column = search.columns.iter().any(|column| column == key);
    if search.tab == Tab::Logs && !is_column && !key.contains(',') {
        let mut wider = search.clone();
        wider.columns.push(key.to_owned());
        wider.evidence = None;
        links.push(icon_link(
            Icon::Column,
            format!("Show {key} as a column"),
            &wider,
        ));
    }
    view! { <span class="narrowing">{links}</span> }.into_any()
}

/// Lists attributes. Those for which `is_searchable` holds have links that change the search.
pub fn searchable_attributes(
    attributes: Attributes,
    search: &View,
    is_searchable: fn(&str) -> bool,
) -> AnyView {
    let row = |(key, value): (String, String)| {
        let links = is_searchable(&key).then(|| narrowing(search, &key, &value));
        view! {
            <dt>{key}</dt>
            <dd>{value}{links}</dd>
        }
    };
    view! { <dl class="attributes">{attributes.into_iter().map(row).collect_view()}</dl> }
        .into_any()
}
