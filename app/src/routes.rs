//! Which component draws which path. `Place` reads the same paths for the server and the tools.

use leptos::prelude::*;
use leptos_router::components::{Route, Routes};
use leptos_router::path;

use crate::alerts::{AlertsPage, RulePage, SloPage};
use crate::console::ConsolePage;
use crate::dashboards::{DashboardPage, DashboardsPage};
use crate::pages::{
    AuditPage, ConnectPage, HomePage, IncidentsPage, InfrastructurePage, NotFoundPage, QueuePage,
    RequestPage, ServicesPage,
};
use crate::report::ReportPage;
use crate::settings::SettingsPage;
use crate::workspace::WorkspacePage;

#[component]
pub fn Pages() -> impl IntoView {
    view! {
        <Routes fallback=NotFoundPage>
            <Route path=path!("/") view=HomePage />
            <Route path=path!("/incidents") view=IncidentsPage />
            <Route path=path!("/incidents/:id") view=WorkspacePage />
            <Route path=path!("/incidents/:id/report") view=ReportPage />
            <Route path=path!("/services") view=ServicesPage />
            <Route path=path!("/services/*name") view=WorkspacePage />
            <Route path=path!("/dependencies") view=WorkspacePage />
            <Route path=path!("/dependencies/*name") view=WorkspacePage />
            <Route path=path!("/infrastructure") view=InfrastructurePage />
            <Route path=path!("/explore") view=WorkspacePage />
            <Route path=path!("/dashboards") view=DashboardsPage />
            <Route path=path!("/dashboards/add") view=DashboardPage />
            <Route path=path!("/dashboards/:id") view=DashboardPage />
            <Route path=path!("/dashboards/proposals/:id") view=DashboardPage />
            <Route path=path!("/alerts") view=AlertsPage />
            <Route path=path!("/alerts/rules/new") view=RulePage />
            <Route path=path!("/alerts/rules/:id") view=RulePage />
            <Route path=path!("/alerts/slos/new") view=SloPage />
            <Route path=path!("/alerts/slos/:id") view=SloPage />
            <Route path=path!("/approvals") view=QueuePage />
            <Route path=path!("/approvals/:id") view=RequestPage />
            <Route path=path!("/connect") view=ConnectPage />
            <Route path=path!("/console") view=ConsolePage />
            <Route path=path!("/audit") view=AuditPage />
            <Route path=path!("/settings") view=SettingsPage />
        </Routes>
    }
}
