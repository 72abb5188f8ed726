//! The links that turn a view of the workspace into a panel, or into an alert rule.

use leptos::prelude::*;
use sitrep_model::page::Workspace;
use sitrep_model::{BoardView, Filter, PanelKind, Permission, Place, Tab, View};

use crate::state::barred_from;
use crate::ui::Icon;

/// The workspace that the links are on. An incident's address names neither its environment nor its service.
#[derive(Clone, Copy)]
pub struct Offers(pub Memo<Workspace>);

fn icon_link(icon: Icon, label: &'static str, href: Signal<String>) -> AnyView {
    view! {
        <a class="icon-button" href=move || href.try_get() title=label aria-label=label>
            {icon.view()}
        </a>
    }
    .into_any()
}

/// Returns the address of the form for a rule on the view's metric, if the person may make one.
pub(super) fn rule_address(view: &View) -> Option<String> {
    let rule = View {
        environment: view.environment.clone(),
        service: view.service.clone(),
        metric: Some(view.metric.clone()?),
        filter: view.filter.clone(),
        ..View::at(Place::NewRule)
    };
    barred_from(Permission::Manage)
        .is_none()
        .then(|| rule.href())
}

impl Offers {
    /// Returns `None` outside a workspace, and on the pages of dependencies, which no panel can show.
    pub fn get() -> Option<Offers> {
        use_context::<Offers>().filter(|it| it.0.read_untracked().frame.view.place.has_tabs())
    }

    /// Completes a query with the page's service, environment and chosen range.
    fn completed(self, query: View) -> View {
        let page = self.0.read();
        let shown = &page.frame.view;
        let of_incident = page.incident.as_ref().and_then(|it| it.environment.clone());
        let service = query.service.clone().filter(|_| query.metric.is_some());
        View {
            environment: of_incident.or(shown.environment.clone()),
            service: service.or(page.frame.service.clone()),
            window: shown.window,
            last: shown.last,
            paused: false,
            ..query
        }
    }

    pub fn add_link(self, kind: PanelKind, query: Signal<View>) -> Option<AnyView> {
        let href = Signal::derive(move || {
            let view = View {
                place: Place::NewPanel,
                board: BoardView {
                    kind: Some(kind),
                    ..BoardView::default()
                },
                ..self.completed(query.get())
            };
            view.href()
        });
        (barred_from(Permission::Note).is_none())
            .then(|| icon_link(Icon::Board, "Add to dashboard", href))
    }

    /// Links a metric's chart to a panel and to a rule.
    pub fn chart_links(self, query: Signal<View>) -> AnyView {
        let href =
            Signal::derive(move || rule_address(&self.completed(query.get())).unwrap_or_default());
        let may_manage = barred_from(Permission::Manage).is_none();
        let rule = may_manage.then(|| icon_link(Icon::Bell, "Create alert rule", href));
        (self.add_link(PanelKind::Chart, query), rule).into_any()
    }

    /// Links the page's search of logs or traces to a panel.
    pub fn search_link(kind: PanelKind) -> Option<AnyView> {
        let offers = Offers::get()?;
        let query = Signal::derive(move || {
            let view = &offers.0.read().frame.view;
            view.switched_to(view.tab)
        });
        offers.add_link(kind, query)
    }

    /// Links the page's list of traces to a panel, without the grouping that would replace the list.
    pub fn traces_link() -> Option<AnyView> {
        let offers = Offers::get()?;
        let query = Signal::derive(move || View {
            group_by: None,
            ..offers.0.read().frame.view.switched_to(Tab::Traces)
        });
        offers.add_link(PanelKind::Table, query)
    }

    /// Links a table of the service's requests by `key` to a panel.
    pub fn table_link(key: String) -> Option<AnyView> {
        let offers = Offers::get()?;
        let query = Signal::derive(move || {
            let shown = &offers.0.read().frame.view;
            // The Overview's tables are never filtered.
            let is_filtered = shown.tab == Tab::Metrics;
            View {
                tab: Tab::Metrics,
                filter: if is_filtered {
                    shown.filter.clone()
                } else {
                    Filter::NONE
                },
                group_by: Some(key.clone()),
                ..View::default()
            }
        });
        offers.add_link(PanelKind::Table, query)
    }
}
