//! Builds the services, once, from the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sitrep_analysis::llm::Prices;
use sitrep_executors::{Executor, ManagedService, ServiceKey, Upstream};
use sitrep_model::{ErrorCode, Policies, Problem, Result};
use sitrep_otlp::Masks;
use sitrep_telemetry::{RemoteSources, SqliteStore};

use crate::access::Access;
use crate::alerts::{AlertDependencies, Alerts};
use crate::briefs::Briefs;
use crate::changes::Changes;
use crate::clusters::Clusters;
use crate::dashboards::Dashboards;
use crate::demo::scenarios::{FROZEN_AT, Scenario};
use crate::demo::{Demo, Simulated};
use crate::environments::{ConfiguredEnvironments, save_settings};
use crate::events::EventLog;
use crate::gate::{Approvals, Gate, GateDependencies, Reach, Recoveries, Targets, Upstreams};
use crate::hypotheses::Hypotheses;
use crate::incidents::Incidents;
use crate::ingest::Ingest;
use crate::memories::Memories;
use crate::mode::{ActiveMode, CurrentScenario, Mode};
use crate::notify::{NotificationDependencies, Notifications};
use crate::presence::Presence;
use crate::priority::ApprovalPriority;
use crate::report::{ParquetTables, ReportDependencies, Reports};
use crate::repositories::{GitHub, Repositories};
use crate::rules::{Rule, RuleDependencies, Rules};
use crate::signatures::{SignatureDependencies, Signatures};
use crate::sitrep::Sitrep;
use crate::slos::Slos;
use crate::storage::{Storage, TELEMETRY_FILE, WORKSPACE_FILE};
use crate::telemetry::{SYNTHETIC, Telemetry, TelemetrySettings};
use crate::time_source::TimeSource;
use crate::workspace_db::WorkspaceDb;

#[derive(Default)]
pub struct Settings {
    pub mode: Mode,
    /// The address that people use, without a final slash. A passkey works nowhere else.
    pub origin: String,
    pub policies: Policies,
    pub masks: Masks,
    /// What models' tokens cost. The demo sets its own.
    pub prices: Prices,
    /// The remote telemetry sources. Their lists of services are empty until [`Ingest::poll_sources`] has run.
    pub sources: RemoteSources,
    /// The services that may be rolled back.
    pub services: BTreeMap<ServiceKey, ManagedService>,
    /// The alert rules of the settings file.
    pub rules: Vec<Rule>,
    /// The team that owns each service.
    pub owners: BTreeMap<String, String>,
    /// The web address of each service's repository.
    pub repositories: BTreeMap<String, String>,
    pub github: Option<GitHub>,
    /// The environment of whatever names none. Without it, the telemetry decides.
    pub default_environment: Option<String>,
    /// Rolls back any service that is not in `services`. The demo sets its own.
    pub default_executor: Option<Arc<dyn Executor>>,
    /// The demo sets its own.
    pub upstreams: BTreeMap<String, Upstream>,
    /// The Parquet files that SQL can read.
    pub tables: ParquetTables,
    /// The program that runs SQL queries, if the running program is not Sitrep's own binary.
    pub sql_worker: Option<PathBuf>,
}

impl Settings {
    fn is_server(&self) -> bool {
        matches!(self.mode, Mode::Serve | Mode::Demo(_) | Mode::Lab)
    }

    fn environments(&self) -> ConfiguredEnvironments {
        ConfiguredEnvironments {
            default: self.default_environment.clone(),
            others: self
                .services
                .keys()
                .filter_map(|key| key.environment.clone())
                .collect(),
        }
    }

    pub fn for_mode(mode: Mode) -> Settings {
        Settings {
            mode,
            ..Settings::default()
        }
    }
}

impl Sitrep {
    /// Opens the stores in `folder`, and creates them if they are missing.
    pub async fn open(folder: &Path, mut settings: Settings) -> Result<Sitrep> {
        std::fs::create_dir_all(folder).map_err(|cause| {
            let message = format!("Cannot create {}: {cause}", folder.display());
            Problem::new(ErrorCode::Unavailable, message, "Choose another --data.")
                .with_source(cause)
        })?;
        let db = WorkspaceDb::open(&folder.join(WORKSPACE_FILE)).await?;
        let store = SqliteStore::open(&folder.join(TELEMETRY_FILE)).await?;
        let storage = Storage::new(folder, db.clone(), store.clone());
        let saved_demo = storage.saved_demo().await?;
        let time = TimeSource::default();
        let mut unwritten_scenario = None;

        let mode = match (&settings.mode, saved_demo) {
            (Mode::Serve, _) | (Mode::Command, None) => ActiveMode::Live,
            (Mode::Command, Some(saved)) => {
                time.freeze_at(saved.data_time);
                ActiveMode::Demo(CurrentScenario::new(saved.scenario.into()))
            }
            (Mode::Demo(wanted), saved) => {
                let scenario = wanted
                    .or(saved.map(|saved| saved.scenario.into()))
                    .unwrap_or_default();
                match saved {
                    Some(saved) if Scenario::from(saved.scenario) == scenario => {
                        time.freeze_at(saved.data_time)
                    }
                    _ => {
                        time.freeze_at(FROZEN_AT);
                        unwritten_scenario = Some(scenario);
                    }
                }
                settings.default_executor = Some(Arc::new(Simulated));
                settings.upstreams = scenario.upstreams();
                settings.prices = Scenario::prices();
                ActiveMode::Demo(CurrentScenario::new(scenario))
            }
            (Mode::Lab, _) => {
                // What an earlier lab left is about processes that are gone.
                storage.erase().await?;
                ActiveMode::Lab
            }
            (Mode::IncidentFile(manifest), _) => {
                time.freeze_at(manifest.now);
                settings.default_environment = manifest.default_environment.clone();
                ActiveMode::IncidentFile(manifest.clone())
            }
        };
        let runs_the_gate = settings.is_server();
        if runs_the_gate {
            save_settings(&db, &settings.environments()).await?;
        }
        let sitrep = build(settings, mode, time, Stores { db, store, storage });

        if let Some(scenario) = unwritten_scenario {
            Demo::of(&sitrep)?
                .write_scenario(sitrep.clock().wall_time, scenario)
                .await?;
        }
        // The stores must open while the disk is full. Intake tries again.
        if let Err(problem) = sitrep.telemetry.reconcile_names().await {
            tracing::warn!(%problem, "the names of services were not brought up to date");
        }
        if let Some(manifest) = sitrep.mode.incident_file() {
            sitrep.incidents.get(&manifest.incident_id).await?;
        }
        if runs_the_gate {
            sitrep.gate.tighten_waiting_requests(sitrep.clock()).await?;
        }
        Ok(sitrep)
    }
}

struct Stores {
    db: WorkspaceDb,
    store: SqliteStore,
    storage: Storage,
}

fn build(settings: Settings, mode: ActiveMode, time: TimeSource, stores: Stores) -> Sitrep {
    let Stores { db, store, storage } = stores;
    let environments = settings.environments();
    let is_server = settings.is_server();
    let origin = settings.origin;
    let reach = match settings.mode {
        Mode::Command => Reach::Stores,
        _ => Reach::Everything,
    };
    let priority = ApprovalPriority::default();
    let source_label = match &mode {
        ActiveMode::Demo(_) => Some(SYNTHETIC.to_owned()),
        ActiveMode::IncidentFile(manifest) => Some(manifest.source.clone()),
        ActiveMode::Live | ActiveMode::Lab => None,
    };
    let only_incident = mode
        .incident_file()
        .map(|manifest| manifest.incident_id.clone());
    let telemetry_settings = TelemetrySettings {
        services: settings.services.keys().cloned().collect(),
        environments,
        source_label,
        is_server,
        prices: settings.prices,
    };

    let events = Arc::new(EventLog::new(db.clone()));
    let access = Arc::new(Access::new(db.clone(), &origin));
    let changes = Arc::new(Changes::new(db.clone()));
    let approvals = Arc::new(Approvals::new(db.clone()));
    let telemetry = Arc::new(Telemetry::new(
        db.clone(),
        store.clone(),
        settings.sources,
        changes.clone(),
        telemetry_settings,
    ));
    let masks = Arc::new(settings.masks);
    let clusters = Arc::new(Clusters::new(
        store.clone(),
        masks.clone(),
        telemetry.clone(),
        changes.clone(),
    ));
    let repositories = Repositories::new(
        settings.github,
        &settings.repositories,
        masks.clone(),
        changes.clone(),
        telemetry.clone(),
    );
    let ingest = Ingest::new(
        store,
        masks,
        priority.clone(),
        telemetry.clone(),
        changes.clone(),
        clusters.clone(),
        approvals.clone(),
    );
    let incidents = Arc::new(Incidents::new(db.clone(), telemetry.clone(), only_incident));
    let briefs = Arc::new(Briefs::new(
        telemetry.clone(),
        changes.clone(),
        clusters.clone(),
    ));
    let alerts = Arc::new(Alerts::new(
        db.clone(),
        AlertDependencies {
            owners: settings.owners,
            briefs: briefs.clone(),
            incidents: incidents.clone(),
            telemetry: telemetry.clone(),
        },
    ));
    let rules = Rules::new(
        db.clone(),
        RuleDependencies {
            configured: settings.rules,
            alerts: alerts.clone(),
            briefs: briefs.clone(),
            telemetry: telemetry.clone(),
        },
    );
    let slos = Arc::new(Slos::new(db.clone(), alerts.clone(), telemetry.clone()));
    let dashboards = Dashboards::new(db.clone(), telemetry.clone());
    let hypotheses = Arc::new(Hypotheses::new(
        db.clone(),
        events.clone(),
        telemetry.clone(),
    ));
    let default_service = settings.default_executor.map(ManagedService::new);
    let targets = Arc::new(Targets::new(
        settings.services,
        default_service,
        telemetry.clone(),
        changes.clone(),
    ));
    let upstreams = Arc::new(Upstreams::new(
        db.clone(),
        settings.upstreams,
        access.clone(),
    ));
    let recoveries = Arc::new(Recoveries::new(
        db.clone(),
        telemetry.clone(),
        changes.clone(),
        targets.clone(),
    ));
    let gate = Arc::new(Gate::new(
        db.clone(),
        priority,
        GateDependencies {
            origin: origin.clone(),
            policies: settings.policies,
            reach,
            access: access.clone(),
            approvals: approvals.clone(),
            briefs: briefs.clone(),
            events: events.clone(),
            hypotheses: hypotheses.clone(),
            incidents: incidents.clone(),
            recoveries: recoveries.clone(),
            targets: targets.clone(),
            telemetry: telemetry.clone(),
            upstreams: upstreams.clone(),
        },
    ));
    let memories = Arc::new(Memories::new(
        db.clone(),
        approvals.clone(),
        briefs.clone(),
        changes.clone(),
        recoveries.clone(),
        telemetry.clone(),
    ));
    let signatures = Arc::new(Signatures::new(
        db.clone(),
        SignatureDependencies {
            is_incident_file: mode.incident_file().is_some(),
            briefs: briefs.clone(),
            changes: changes.clone(),
            incidents: incidents.clone(),
            telemetry: telemetry.clone(),
        },
    ));
    let reports = Reports::new(
        db.clone(),
        settings.sql_worker,
        settings.tables,
        ReportDependencies {
            origin: origin.clone(),
            is_incident_file: mode.incident_file().is_some(),
            briefs: briefs.clone(),
            approvals: approvals.clone(),
            changes: changes.clone(),
            events: events.clone(),
            hypotheses: hypotheses.clone(),
            incidents: incidents.clone(),
            memories: memories.clone(),
            signatures: signatures.clone(),
            slos: slos.clone(),
            telemetry: telemetry.clone(),
        },
    );
    let notifications = Notifications::new(
        db,
        NotificationDependencies {
            origin: origin.clone(),
            alerts: alerts.clone(),
            approvals: approvals.clone(),
            events: events.clone(),
            incidents: incidents.clone(),
            telemetry: telemetry.clone(),
        },
    );

    Sitrep {
        mode,
        origin,
        access,
        alerts,
        approvals,
        briefs,
        changes,
        clusters,
        dashboards,
        events,
        gate,
        hypotheses,
        incidents,
        ingest,
        memories,
        notifications,
        presence: Presence::default(),
        recoveries,
        reports,
        repositories,
        rules,
        signatures,
        slos,
        storage,
        targets,
        telemetry,
        upstreams,
        time,
    }
}
