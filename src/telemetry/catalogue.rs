//! The environments, and the services of each.

use sitrep_model::{Environment, Problem, Result, Service, Window};
use sitrep_sqlite::store_error;
use sitrep_telemetry::Directory;
use sqlx::types::Json;

use super::service::Telemetry;
use crate::environments::{
    Environments, KnownServices, place_old_incidents, update_known_services,
};

/// Returns the error for a plain name that several namespaces share, if it is one.
pub(crate) fn ensure_unambiguous(directory: &Directory, name: &str) -> Result<()> {
    let namesakes = directory.namesakes(name);
    if namesakes.is_empty() {
        return Ok(());
    }
    Err(Problem::invalid(
        format!("Several namespaces have a service {name:?}"),
        format!("Name one of them: {}.", namesakes.join(", ")),
    ))
}

/// Returns the service that goes by a name, or else one without telemetry.
fn service_in(directory: &Directory, name: &str) -> Service {
    match directory.find(name) {
        Some(service) => service.clone(),
        None => Service::without_telemetry(directory.environment.clone(), name.to_owned()),
    }
}

impl Telemetry {
    pub async fn environments(&self) -> Result<Environments> {
        self.environments_with(Vec::new()).await
    }

    /// Resolves the environments as they will be once rows with these names are stored.
    pub(crate) async fn environments_with(&self, names: Vec<String>) -> Result<Environments> {
        let (known, seen) = tokio::try_join!(
            KnownServices::read(self.db.reader()),
            self.sources().services_seen()
        )?;
        Ok(known
            .with_settings(&self.settings.environments)
            .with_names(names)
            .resolve(seen))
    }

    /// Returns the environment of a record that names this one, or with none the default.
    pub async fn environment_of(&self, name: Option<&str>) -> Result<Environment> {
        Ok(self.environments().await?.of(name))
    }

    pub async fn directory(&self, environment: &Environment) -> Result<Directory> {
        Ok(self.environments().await?.directory(environment))
    }

    /// Brings the workspace's names into line with the telemetry, and returns the environments.
    pub(crate) async fn reconcile_names(&self) -> Result<Environments> {
        // One at a time, so that an older list of services cannot replace a newer one.
        let _reconciling = self.reconciling.lock().await;
        let has_all_answers = self.has_all_answers();
        // A command may lack the server's sources.
        let is_complete = has_all_answers && self.settings.is_server;
        let live = self.sources().services_seen().await?;
        update_known_services(&self.db, &live, is_complete).await?;
        let known = KnownServices::read(self.db.reader()).await?;
        let environments = known
            .with_settings(&self.settings.environments)
            .resolve(live);
        if has_all_answers {
            self.changes
                .place_releases(self.sources(), &environments, is_complete)
                .await?;
            place_old_incidents(&self.db, &environments, is_complete).await?;
        }
        Ok(environments)
    }

    /// Lists the services that have telemetry, by name.
    pub async fn reporting_services(&self, environment: &Environment) -> Result<Vec<Service>> {
        let directory = self.directory(environment).await?;
        Ok(directory.services().cloned().collect())
    }

    /// Lists all services by name. An alert, a change or the settings can name one that has sent no telemetry.
    pub async fn services(&self, environment: &Environment) -> Result<Vec<Service>> {
        self.services_in(&self.directory(environment).await?).await
    }

    async fn services_in(&self, directory: &Directory) -> Result<Vec<Service>> {
        let environment = &directory.environment;
        let mut named: Vec<String> = sqlx::query_scalar(
            "WITH own AS (SELECT value FROM json_each(?))
             SELECT service FROM incidents WHERE service != '' AND environment IN own
             UNION SELECT service FROM releases WHERE environment IN own
             UNION SELECT service FROM adjustments WHERE environment IN own",
        )
        .bind(Json(&environment.stored_as))
        .fetch_all(self.db.reader())
        .await
        .map_err(store_error)?;
        for key in &self.settings.services {
            if environment.includes(key.environment.as_deref().unwrap_or_default()) {
                named.push(key.name.clone());
            }
        }
        named.retain(|name| directory.namesakes(name).is_empty());
        let mut services: Vec<Service> = directory.services().cloned().collect();
        services.extend(named.iter().map(|name| service_in(directory, name)));
        services.sort_by(|a, b| a.name.cmp(&b.name));
        services.dedup_by(|later, first| later.name == first.name);
        Ok(services)
    }

    /// Finds the service that a caller names. Its `name` is the one to store and show.
    pub async fn service(&self, environment: &Environment, name: &str) -> Result<Service> {
        let directory = self.directory(environment).await?;
        let service = service_in(&directory, name);
        if service.dates().is_some() {
            return Ok(service);
        }
        ensure_unambiguous(&directory, name)?;
        let mut services = self.services_in(&directory).await?;
        if services.contains(&service) {
            return Ok(service);
        }
        if services.iter().all(|service| service.dates().is_none())
            && let Some(problem) = self.sources().problems().into_iter().next()
        {
            return Err(problem);
        }
        // Names that contain the one asked for go first, in case the hint is cut.
        let wanted = name.to_lowercase();
        services.sort_by_key(|service| !service.name.to_lowercase().contains(&wanted));
        let names: Vec<&str> = services
            .iter()
            .map(|service| service.name.as_str())
            .collect();
        let hint = if names.is_empty() {
            "No telemetry has arrived yet.".to_owned()
        } else {
            format!("Services: {}.", names.join(", "))
        };
        let place = sitrep_model::in_environment(environment.name.as_deref());
        Err(Problem::not_found(
            format!("There is no service {name:?}{place}"),
            hint,
        ))
    }

    /// Returns the service that one of Sitrep's own records names. An unknown or ambiguous one has no telemetry.
    pub async fn recorded_service(&self, environment: Option<&str>, name: &str) -> Result<Service> {
        let environments = self.environments().await?;
        let directory = environments.directory(&environments.of(environment));
        Ok(service_in(&directory, name))
    }

    /// Returns the dates of an environment's stored telemetry.
    pub async fn stored_dates(&self, environment: &Environment) -> Result<Option<Window>> {
        let directory = self.directory(environment).await?;
        Ok(directory.services().map(|it| it.seen).reduce(Window::union))
    }
}
