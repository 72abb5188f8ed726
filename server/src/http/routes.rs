//! Every route and server function, with who may call it. Nothing is routed that is not in this list.

use app::Failure;
use app::functions::*;
use axum::extract::DefaultBodyLimit;
use axum::routing::{MethodRouter, get, post};
use leptos::server_fn::ServerFn;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sitrep_core::alerts::webhooks::MAX_MESSAGE_BYTES;
use sitrep_model::Permission::*;
use sitrep_model::{AlertSource, Permission};

use super::auth::Requirement::{self, *};
use super::incidents::verification;
use super::state::Server;
use super::{
    assets, audit, dashboards, downloads, functions, health, incidents, lab, live, login, mcp,
    metrics, oauth, oidc, tables, tools, webhooks,
};

pub struct Route {
    pub path: &'static str,
    pub requirement: Requirement,
    pub handler: MethodRouter<Server>,
    /// For a server function's own path, the documented route that runs the same function.
    pub same_as: Option<&'static str>,
}

#[derive(Default)]
struct Table(Vec<Route>);

impl Table {
    fn route(&mut self, path: &'static str, needs: Requirement, handler: MethodRouter<Server>) {
        self.0.push(Route {
            path,
            requirement: needs,
            handler,
            same_as: None,
        });
    }

    /// Adds a server function that programs call at `path`, and pages at its own.
    fn shared<F>(&mut self, path: &'static str, permission: Permission)
    where
        F: ServerFn<Error = Failure, Output: Serialize> + DeserializeOwned + 'static,
    {
        self.route(path, Person(permission), post(functions::documented::<F>));
        self.0.push(Route {
            path: F::PATH,
            requirement: Person(permission),
            handler: post(functions::write),
            same_as: Some(path),
        });
    }

    /// Adds a server function by which only pages change something.
    fn write<F: ServerFn>(&mut self, permission: Permission) {
        self.route(F::PATH, Person(permission), post(functions::write));
    }

    /// Adds a server function that stores nothing.
    fn read<F: ServerFn>(&mut self, permission: Permission) {
        self.route(F::PATH, Person(permission), post(functions::read));
    }
}

/// Lists the routes. Beside these there are only the pages, and OTLP, which has to refuse in its own format.
pub fn routes() -> Vec<Route> {
    let mut table = Table::default();
    signing_in(&mut table);
    authorising_clients(&mut table);
    tool_calls(&mut table);
    incident_work(&mut table);
    verifying_fixes(&mut table);
    alerting(&mut table);
    boards(&mut table);
    requests(&mut table);
    administration(&mut table);
    intake(&mut table);
    pages_only(&mut table);
    table.0
}

fn signing_in(table: &mut Table) {
    table.route("/healthz", Public, get(health::ready));
    table.route("/assets/{*path}", Public, get(assets::public));
    table.route("/pkg/{*path}", Public, get(assets::browser_code));
    let link = get(login::open_link).post(login::redeem);
    table.route("/login", SigningIn, link);
    table.route("/invite", SigningIn, get(login::open_link));
    table.route("/login/passkey", SigningIn, post(login::with_passkey));
    table.route("/login/oidc", SigningIn, get(oidc::authorize_redirect));
    table.route("/login/oidc/callback", SigningIn, get(oidc::callback));
    table.route("/logout", Person(Read), post(login::sign_out));
}

fn authorising_clients(table: &mut Table) {
    let resource = get(oauth::resource_metadata);
    table.route(
        "/.well-known/oauth-protected-resource",
        Public,
        resource.clone(),
    );
    table.route(
        "/.well-known/oauth-protected-resource/mcp",
        Public,
        resource,
    );
    table.route(
        "/.well-known/oauth-authorization-server",
        Public,
        get(oauth::server_metadata),
    );
    table.route("/oauth/register", Public, post(oauth::register));
    table.route(oauth::AUTHORIZE_PATH, SigningIn, get(oauth::ask));
    table.route("/oauth/consent", Person(Read), post(oauth::consent));
    table.route("/oauth/token", Public, post(oauth::token));
    table.route("/oauth/revoke", Public, post(oauth::revoke));
}

fn tool_calls(table: &mut Table) {
    table.route("/metrics", Anyone(Metrics), get(metrics::scrape));
    table.route("/api/tools", Anyone(Read), get(tools::list));
    table.route("/api/tools/{name}", Anyone(Read), post(tools::call));
    let mcp = post(mcp::serve).get(mcp::serve).delete(mcp::serve);
    table.route(oauth::RESOURCE_PATH, Anyone(Read), mcp);
}

fn incident_work(table: &mut Table) {
    table.route("/api/incidents", Anyone(Read), get(incidents::list));
    table.shared::<DeclareIncident>("/api/incidents", Manage);
    table.shared::<EditIncident>("/api/incidents/{id}/edit", Manage);
    table.shared::<ResolveIncident>("/api/incidents/{id}/resolve", Manage);
    table.shared::<ReopenIncident>("/api/incidents/{id}/reopen", Manage);
    table.shared::<MergeIncident>("/api/incidents/{id}/merge", Manage);
    table.shared::<SplitIncident>("/api/incidents/{id}/split", Manage);
    table.shared::<CommandInvestigator>("/api/incidents/{id}/investigator/{action}", Manage);
    table.shared::<RunAction>("/api/incidents/{id}/actions", Propose);
    table.shared::<CorrectMemory>("/api/incidents/{id}/memory", Manage);
    table.shared::<DeleteMemory>("/api/incidents/{id}/memory/delete", Manage);
    table.shared::<EditBlock>("/api/incidents/{id}/report/blocks", Note);
    table.shared::<ActOnBlock>("/api/incidents/{id}/report/blocks/{act}", Note);
    table.shared::<UndoEdit>("/api/incidents/{id}/report/undo", Note);
    table.shared::<Redraft>("/api/incidents/{id}/report/redraft", Note);
    table.shared::<ReviewEdits>("/api/change-sets/{id}/review", Note);
    let upload = post(tables::preview).layer(DefaultBodyLimit::max(tables::MAX_UPLOAD_BYTES));
    table.route("/api/incidents/{id}/tables", Person(Note), upload);
    table.shared::<RereadTable>("/api/incidents/{id}/tables/read", Note);
    table.shared::<SettleTable>("/api/incidents/{id}/tables/settle", Note);
    let postmortem = get(downloads::postmortem);
    table.route("/api/incidents/{id}/postmortem", Anyone(Read), postmortem);
    let bundle = get(downloads::bundle);
    table.route("/api/incidents/{id}/bundle", Person(Audit), bundle);
    let csv = get(downloads::table);
    table.route("/api/evidence/{id}/csv", Anyone(Read), csv);
    table.shared::<AcceptAction>("/api/actions/accept", Administer);
    table.shared::<ResetDemo>("/api/demo/reset", Manage);
}

fn verifying_fixes(table: &mut Table) {
    let verify = "/api/incidents/{id}/verify";
    table.route(verify, Anyone(Read), get(verification::verify));
    table.route(verify, Person(Note), post(verification::verify_as_person));
    let save = post(verification::save_check);
    table.route("/api/incidents/{id}/signature/checks", Person(Manage), save);
    let remove = post(verification::remove_check);
    table.route(
        "/api/incidents/{id}/signature/remove",
        Person(Manage),
        remove,
    );
    let derive = post(verification::derive_again);
    table.route(
        "/api/incidents/{id}/signature/derive",
        Person(Manage),
        derive,
    );
}

fn alerting(table: &mut Table) {
    table.shared::<SaveRule>("/api/rules", Manage);
    table.shared::<ActOnRule>("/api/rules/{id}/{act}", Manage);
    table.shared::<CreateSilence>("/api/silences", Manage);
    table.shared::<EndSilence>("/api/silences/{id}/end", Manage);
    table.shared::<CreateSlo>("/api/slos", Manage);
    table.shared::<EditSlo>("/api/slos/{id}/edit", Manage);
    table.shared::<RemoveSlo>("/api/slos/{id}/remove", Manage);
    table.read::<LoadAlerts>(Read);
    table.read::<LoadRule>(Read);
    table.read::<LoadBacktest>(Read);
    table.read::<LoadSlo>(Read);
}

fn boards(table: &mut Table) {
    table.route("/api/dashboards", Anyone(Read), get(dashboards::list));
    table.shared::<CreateDashboard>("/api/dashboards", Note);
    let import =
        post(dashboards::import).layer(DefaultBodyLimit::max(dashboards::MAX_UPLOAD_BYTES));
    table.route("/api/dashboards/import", Person(Note), import);
    table.route(
        "/api/dashboards/{id}",
        Anyone(Read),
        get(dashboards::export),
    );
    table.shared::<SavePanel>("/api/dashboards/{id}/panels", Note);
    table.shared::<ChangeDashboard>("/api/dashboards/{id}/change", Note);
    table.shared::<ReviewDashboard>("/api/dashboard-proposals/{id}/review", Note);
    table.read::<LoadDashboards>(Read);
    table.read::<LoadDashboard>(Read);
    table.read::<LoadSlowPanels>(Read);
}

fn requests(table: &mut Table) {
    table.shared::<ApproveRequest>("/api/approvals/{id}/approve", Approve);
    table.shared::<RejectRequest>("/api/approvals/{id}/reject", Propose);
    table.shared::<RevisePlan>("/api/approvals/{id}/revise", Propose);
    table.shared::<RefreshPlan>("/api/approvals/{id}/refresh", Propose);
    table.shared::<OverrideEvidence>("/api/approvals/{id}/override", Propose);
    table.shared::<ConfirmRollout>("/api/approvals/{id}/rollout", Propose);
    table.shared::<ChooseRemedy>("/api/approvals/{id}/remedy", Propose);
    table.shared::<ResumeSync>("/api/approvals/{id}/resume-sync", Propose);
    let compete = post(lab::compete);
    table.route("/api/lab/competing-deployment", Anyone(Propose), compete);
    table.route("/api/lab/fix", Anyone(Propose), post(lab::fix));
    table.route("/api/lab/reset", Person(Manage), post(lab::reset));
}

fn administration(table: &mut Table) {
    table.route("/api/audit", Person(Audit), get(audit::export));
    table.shared::<AddPasskey>("/api/passkeys", Read);
    table.shared::<RemovePasskey>("/api/passkeys/{id}/remove", Read);
    table.shared::<CreateInvite>("/api/invites", Administer);
    table.shared::<CreateToken>("/api/tokens", Administer);
    table.shared::<RevokeCredential>("/api/credentials/{id}/revoke", Administer);
    table.shared::<SetRole>("/api/people/{id}/role", Administer);
    table.shared::<CreateSignInLink>("/api/people/{id}/sign-in-link", Administer);
    table.shared::<CreatePasskeyLink>("/api/people/{id}/passkey-link", Administer);
    table.shared::<RemovePerson>("/api/people/{id}/remove", Administer);
}

fn intake(table: &mut Table) {
    let large =
        |handler: MethodRouter<Server>| handler.layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES));
    let alertmanager = large(webhooks::alerts_from(AlertSource::Alertmanager));
    table.route("/api/alerts/alertmanager", Token(Alerts), alertmanager);
    let grafana = large(webhooks::alerts_from(AlertSource::Grafana));
    table.route("/api/alerts/grafana", Token(Alerts), grafana);
    // No agent may report a change: a made-up deploy would void an approval, and give a rollback a version to go to.
    let changes = large(post(webhooks::record_change));
    table.route("/api/changes", Token(Changes), changes);
    table.route(
        "/api/alerts/pagerduty",
        Signed,
        large(post(webhooks::pagerduty)),
    );
    table.route("/api/changes/github", Signed, large(post(webhooks::github)));
}

fn pages_only(table: &mut Table) {
    table.route("/ui/live", Person(Read), get(live::updates));
    table.read::<LoadHome>(Read);
    table.read::<LoadIncidents>(Read);
    table.read::<LoadServices>(Read);
    table.read::<LoadInfrastructure>(Read);
    table.read::<LoadConnect>(Read);
    table.read::<LoadWorkspace>(Read);
    table.read::<LoadCompletions>(Read);
    table.read::<LoadReport>(Read);
    table.read::<LoadQueue>(Read);
    table.read::<LoadRequest>(Read);
    table.read::<LoadAudit>(Audit);
    table.read::<LoadSettings>(Read);
    table.read::<LoadInvestigation>(Read);
    table.read::<LoadProposal>(Read);
    table.read::<LoadZone>(Read);
    table.read::<ReportMove>(Read);
    table.write::<SaveEvidence>(Read);
    table.write::<RunQuery>(Read);
    table.write::<SendTestNotices>(Administer);
    table.write::<AddHypothesis>(Note);
    table.write::<SendMessage>(Note);
    table.write::<ProposeRollback>(Propose);
    table.write::<ReleaseCall>(Propose);
}
