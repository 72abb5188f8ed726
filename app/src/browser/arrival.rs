//! What happens once another view has been drawn: scrolling and focus.

use leptos::prelude::*;
use sitrep_model::{Pane, Place, View};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

use super::{bring_into_view, elements, find, focus};

pub fn arrive(from: &str, to: &str) {
    let from = View::parse(from).unwrap_or_default();
    let to = View::parse(to).unwrap_or_default();
    let is_document =
        |view: &View| matches!(view.place, Place::Report(_)) && view.report.pane == Pane::Report;
    // Opening or closing the report's editor leaves the person where they were reading.
    if is_document(&from) && is_document(&to) {
        if let Some(text) = find("#editor [name=text]") {
            let _ = text.unchecked_into::<HtmlElement>().focus();
        }
        return;
    }
    // Sorting a table, or asking for more of it, leaves the person at the table.
    let reordered = View {
        order: to.order,
        reversed: to.reversed,
        limit: to.limit,
        ..from.clone()
    };
    if reordered == to && from != to {
        return;
    }
    close_details();
    scroll(from.place == to.place);
    if to.board.panel.is_some() && from.board.panel != to.board.panel {
        find("#editor [type=text]").iter().for_each(focus::move_to);
    }
    let has_no_focus = focus::is_lost() || find("#main:focus").is_some();
    if let Some(heading) = find("main h1")
        && from.place != to.place
        && has_no_focus
    {
        focus::move_to(&heading);
    }
}

/// Elements are reused from one view to the next, and would stay open. One with a form may hold a draft.
fn close_details() {
    for details in elements("main details[open]:is(.menu, :not(:has(textarea, input)))") {
        let _ = details.remove_attribute("open");
    }
}

fn scroll(is_same_page: bool) {
    let selected_span = find("main .span[aria-current]");
    let focused = find("main .focused");
    if focused.is_none() {
        elements("main").iter().for_each(scroll_to_top);
        scroll_window(is_same_page);
        elements("main .actions").iter().for_each(bring_into_view);
    }
    if selected_span.is_none() {
        elements("main .spans").iter().for_each(scroll_to_top);
    }
    focused.iter().for_each(bring_into_view);
    selected_span.iter().for_each(bring_into_view);
    if let Some(anchor) = anchor() {
        anchor.scroll_into_view();
    }
}

/// On a phone it is the window that scrolls. The tabs stay where the person tapped them, as much can lie above them.
fn scroll_window(is_same_page: bool) {
    match (find(".toolbar"), find("[role=tabpanel]")) {
        (Some(tabs), Some(content)) if is_same_page => {
            let tabs_end = tabs.get_bounding_client_rect().bottom();
            let covered = tabs_end - content.get_bounding_client_rect().top();
            window().scroll_by_with_x_and_y(0.0, -covered.max(0.0));
            // After an ordinary link, the router has already gone to the top.
            bring_into_view(&tabs);
        }
        _ => window().scroll_to_with_x_and_y(0.0, 0.0),
    }
}

fn scroll_to_top(element: &Element) {
    element.set_scroll_top(0);
}

/// Returns the element that the address's fragment names.
fn anchor() -> Option<Element> {
    document().get_element_by_id(location().hash().ok()?.strip_prefix('#')?)
}
