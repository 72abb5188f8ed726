//! The pages, their paths and their tabs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{ApprovalId, DashboardId, IncidentId, Permission, ProposalId, RuleId, SloId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter)]
pub enum Place {
    #[default]
    Home,
    Incidents,
    Services,
    /// How to send telemetry, alerts and changes.
    Connect,
    Incident(IncidentId),
    Report(IncidentId),
    Service(String),
    /// The databases, queues and outside hosts that services call.
    Dependencies,
    Dependency(String),
    /// Nodes, workloads and hosts.
    Infrastructure,
    /// The workspace with no incident or service as its subject.
    Explore,
    Dashboards,
    Dashboard(DashboardId),
    /// The form that adds the view's query to a dashboard.
    NewPanel,
    DashboardProposal(ProposalId),
    /// Rules, objectives, what fires and what is silenced.
    Alerts,
    /// The form for a new rule, which starts from the view's service, metric and filter.
    NewRule,
    Rule(RuleId),
    NewSlo,
    Slo(SloId),
    Approvals,
    Approval(ApprovalId),
    /// An MCP client, pointed at this server.
    Console,
    Audit,
    Settings,
}

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

impl Place {
    pub fn parse(path: &str) -> Option<Place> {
        let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let trimmed = path.trim_matches('/');
        let Some((section, rest)) = trimmed.split_once('/') else {
            return Place::iter()
                .find(|place| place.parent().is_none() && place.path()[1..] == *trimmed);
        };
        match section {
            "approvals" => Some(Place::Approval(decoded(rest).into())),
            "alerts" => match rest.split_once('/')? {
                ("rules", "new") => Some(Place::NewRule),
                ("rules", id) => Some(Place::Rule(decoded(id).into())),
                ("slos", "new") => Some(Place::NewSlo),
                ("slos", id) => Some(Place::Slo(decoded(id).into())),
                _ => None,
            },
            "dashboards" => match rest.split_once('/') {
                None if rest == "add" => Some(Place::NewPanel),
                None => Some(Place::Dashboard(decoded(rest).into())),
                Some(("proposals", id)) => Some(Place::DashboardProposal(decoded(id).into())),
                Some(_) => None,
            },
            "incidents" if let Some(id) = rest.strip_suffix("/report") => {
                Some(Place::Report(decoded(id).into()))
            }
            "incidents" => Some(Place::Incident(decoded(rest).into())),
            "services" => Some(Place::Service(decoded(rest))),
            "dependencies" => Some(Place::Dependency(decoded(rest))),
            _ => None,
        }
    }

    /// Returns the permission that it takes to open the page.
    pub fn permission(&self) -> Permission {
        match self {
            Place::Audit => Permission::Audit,
            Place::Home
            | Place::Incidents
            | Place::Services
            | Place::Connect
            | Place::Incident(_)
            | Place::Report(_)
            | Place::Service(_)
            | Place::Dependencies
            | Place::Dependency(_)
            | Place::Infrastructure
            | Place::Explore
            | Place::Dashboards
            | Place::Dashboard(_)
            | Place::NewPanel
            | Place::DashboardProposal(_)
            | Place::Alerts
            | Place::NewRule
            | Place::Rule(_)
            | Place::NewSlo
            | Place::Slo(_)
            | Place::Approvals
            | Place::Approval(_)
            | Place::Console
            | Place::Settings => Permission::Read,
        }
    }

    pub fn path(&self) -> String {
        match self {
            Place::Home => "/".to_owned(),
            Place::Incidents => "/incidents".to_owned(),
            Place::Services => "/services".to_owned(),
            Place::Connect => "/connect".to_owned(),
            Place::Dependencies => "/dependencies".to_owned(),
            Place::Dependency(name) => {
                format!(
                    "/dependencies/{}",
                    utf8_percent_encode(name, ESCAPED_IN_PATH)
                )
            }
            Place::Infrastructure => "/infrastructure".to_owned(),
            Place::Explore => "/explore".to_owned(),
            Place::Dashboards => "/dashboards".to_owned(),
            Place::Dashboard(id) => format!(
                "/dashboards/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::NewPanel => "/dashboards/add".to_owned(),
            Place::DashboardProposal(id) => format!(
                "/dashboards/proposals/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::Alerts => "/alerts".to_owned(),
            Place::NewRule => "/alerts/rules/new".to_owned(),
            Place::Rule(id) => format!(
                "/alerts/rules/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::NewSlo => "/alerts/slos/new".to_owned(),
            Place::Slo(id) => format!(
                "/alerts/slos/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::Approvals => "/approvals".to_owned(),
            Place::Console => "/console".to_owned(),
            Place::Audit => "/audit".to_owned(),
            Place::Settings => "/settings".to_owned(),
            Place::Approval(id) => format!(
                "/approvals/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::Incident(id) => format!(
                "/incidents/{}",
                utf8_percent_encode(id.as_str(), ESCAPED_IN_PATH)
            ),
            Place::Report(id) => format!("{}/report", Place::Incident(id.clone()).path()),
            Place::Service(name) => {
                format!("/services/{}", utf8_percent_encode(name, ESCAPED_IN_PATH))
            }
        }
    }

    pub fn label(&self) -> &str {
        match self {
            Place::Home => "Home",
            Place::Incidents => "Incidents",
            Place::Services => "Services",
            Place::Connect => "Connect",
            Place::Dependencies => "Dependencies",
            Place::Infrastructure => "Infrastructure",
            Place::Explore => "Explore",
            Place::Dashboards => "Dashboards",
            Place::Dashboard(id) => id.as_str(),
            Place::NewPanel => "Add a panel",
            Place::DashboardProposal(id) => id.as_str(),
            Place::Alerts => "Alerts",
            Place::NewRule => "New rule",
            Place::Rule(id) => id.as_str(),
            Place::NewSlo => "New SLO",
            Place::Slo(id) => id.as_str(),
            Place::Approvals => "Approvals",
            Place::Console => "Console",
            Place::Report(_) => "Report",
            Place::Audit => "Audit",
            Place::Settings => "Settings",
            Place::Incident(id) => id.as_str(),
            Place::Approval(id) => id.as_str(),
            Place::Service(name) | Place::Dependency(name) => name,
        }
    }

    /// Returns the page above this one in the navigation.
    pub fn parent(&self) -> Option<Place> {
        match self {
            Place::Incident(_) => Some(Place::Incidents),
            Place::Report(id) => Some(Place::Incident(id.clone())),
            Place::Service(_) => Some(Place::Services),
            Place::Dependency(_) => Some(Place::Dependencies),
            Place::NewRule | Place::Rule(_) | Place::NewSlo | Place::Slo(_) => Some(Place::Alerts),
            Place::Dashboard(_) | Place::NewPanel | Place::DashboardProposal(_) => {
                Some(Place::Dashboards)
            }
            Place::Approval(_) => Some(Place::Approvals),
            _ => None,
        }
    }

    pub fn is_of_dependencies(&self) -> bool {
        matches!(self, Place::Dependencies | Place::Dependency(_))
    }

    pub fn is_of_dashboards(&self) -> bool {
        *self == Place::Dashboards || self.parent() == Some(Place::Dashboards)
    }

    /// Checks whether it is one of the pages of dashboards or of alerts, which offer the tools that propose those.
    pub fn is_of_monitoring(&self) -> bool {
        self.is_of_dashboards() || *self == Place::Alerts || self.parent() == Some(Place::Alerts)
    }

    pub fn has_tabs(&self) -> bool {
        matches!(
            self,
            Place::Incident(_) | Place::Service(_) | Place::Explore
        )
    }
}

/// A tab of a page that [has tabs](Place::has_tabs).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tab {
    #[default]
    Overview,
    Metrics,
    Traces,
    Logs,
    Deployments,
}

impl Tab {
    pub const ALL: [Tab; 5] = [
        Tab::Overview,
        Tab::Metrics,
        Tab::Traces,
        Tab::Logs,
        Tab::Deployments,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Tab::Overview => "Overview",
            Tab::Metrics => "Metrics",
            Tab::Traces => "Traces",
            Tab::Logs => "Logs",
            Tab::Deployments => "Deployments",
        }
    }

    pub fn name(self) -> String {
        self.label().to_ascii_lowercase()
    }
}
