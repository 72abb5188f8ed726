//! `check`: says what a server would do with these settings, and whether its stores are sound.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use bytesize::ByteSize;
use humantime_serde::re::humantime::format_duration;
use sitrep_core::repositories::GitHub;
use sitrep_core::rules::RuleVerdict;
use sitrep_core::storage::{holds_stores, verify_stores};
use sitrep_core::time_source::TimeSource;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_executors::{ClusterSettings, ClusterWatch, ManagedService, ServiceKey, Upstream};
use sitrep_model::format::{self, count};
use sitrep_model::{DeploymentState, Policies};
use sitrep_telemetry::SourceStatus;

use super::terminal::printable;
use crate::config::{Config, Listener, unused_variables};
use crate::notices::{NoticeTarget, send_tests};
use crate::scratch::ScratchFolder;

pub async fn check(config: &Config, send_test: bool) -> anyhow::Result<()> {
    let address = |listener: Listener| {
        listener
            .0
            .map_or("off".to_owned(), |address| address.to_string())
    };
    let http = address(config.otlp_http);
    let grpc = address(config.otlp_grpc);
    let age = format_duration(config.retention.max_age);
    let size = config.retention.max_size.display().si();
    let model = config.model()?;
    let auth = config.auth()?;
    let targets = config.notice_targets()?;
    let allowlist = config.allowlist()?;
    let upstreams = config.upstreams()?;
    config.sources()?;
    config.tables()?;
    config.alerts()?;
    let repositories = config.repositories()?;
    let github = config.github()?;
    println!("The settings are valid.");
    println!(
        "Pages: {} on {}. OTLP/HTTP: {http}. OTLP/gRPC: {grpc}.",
        config.url(config.listen),
        config.listen
    );
    println!("Telemetry is kept for {age}, and up to {size}.");
    if let Some(model) = model {
        println!(
            "The investigator is the model {}. It was not called.",
            model.settings.name
        );
    }
    check_notices(&targets, send_test, &config.url(config.listen)).await?;
    if let Some(provider) = auth.provider {
        let issuer = provider.discover().await?.issuer().to_string();
        println!(
            "{issuer} answers. Its redirect URI must be {}/login/oidc/callback.",
            config.url(config.listen)
        );
    }
    check_sources(config).await?;
    check_tables(config).await?;
    check_executors(allowlist, &config.gate).await?;
    check_repositories(github, repositories).await?;
    check_upstreams(upstreams).await?;
    check_clusters(&config.kubernetes).await?;
    for variable in unused_variables() {
        println!("Note: {variable} is not a setting, and has no effect.");
    }

    let folder = config.data_folder();
    ensure_writable(&folder)?;
    if !holds_stores(&folder) {
        println!(
            "{} holds no data yet. `sitrep serve` starts it.",
            folder.display()
        );
        return Ok(());
    }
    verify_stores(&folder).await?;
    let settings = Settings {
        services: config.allowlist()?,
        default_environment: config.default_environment.clone(),
        sources: config.sources()?,
        ..Settings::for_mode(Mode::Command)
    };
    let sitrep = super::data_folder::open(&folder, settings).await?;
    if !config.rules.is_empty() {
        sitrep.telemetry.poll(sitrep.clock().data_time).await;
    }
    let described = describe_stores(&sitrep, config).await;
    sitrep.close().await;
    described
}

/// Asks each remote source what it knows. It uses temporary stores, so that it also works before the first start.
async fn check_sources(config: &Config) -> anyhow::Result<()> {
    let scratch = ScratchFolder::new()?;
    let sitrep = Sitrep::open(
        scratch.path(),
        Settings {
            sources: config.sources()?,
            ..Settings::for_mode(Mode::Command)
        },
    )
    .await?;
    let statuses = sitrep.telemetry.poll(sitrep.clock().data_time).await;
    let problems = sitrep.telemetry.sources().problems();
    sitrep.close().await;
    if !problems.is_empty() {
        let lines: Vec<String> = problems
            .iter()
            .map(|problem| printable(&problem.to_string()))
            .collect();
        anyhow::bail!(lines.join("\n"));
    }
    for SourceStatus {
        name,
        address,
        signals,
        found,
    } in statuses
    {
        let (version, ids) = found?;
        let services: BTreeSet<String> = ids.into_iter().map(|id| id.name).collect();
        let name = format!("{name} {version}");
        let signals = signals
            .iter()
            .map(|signal| signal.name())
            .collect::<Vec<_>>()
            .join(", ");
        let names = format::clip(
            &services.iter().cloned().collect::<Vec<_>>().join(", "),
            200,
        );
        let reporting = match services.len() {
            0 => "No service has reported to it lately: docs/sources.md says where they are looked for.".to_owned(),
            number => format!("It knows {}: {names}.", count(number, "service")),
        };
        println!(
            "{}",
            printable(&format!(
                "{} at {address} answers for {signals}. {reporting}",
                name.trim()
            ))
        );
    }
    Ok(())
}

/// With `send_test`, it tries every target before it fails for any.
async fn check_notices(targets: &[NoticeTarget], send_test: bool, url: &str) -> anyhow::Result<()> {
    if !send_test {
        for target in targets {
            println!(
                "Notices go to {}. None was sent: --send-test sends one.",
                target.host()
            );
        }
        return Ok(());
    }
    let mut failures = Vec::new();
    for outcome in send_tests(targets, TimeSource::default().read().wall_time, url).await {
        match outcome {
            Ok(sentence) => println!("{sentence}"),
            Err(sentence) => failures.push(printable(&sentence)),
        }
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

/// Reads the footer of each Parquet file.
async fn check_tables(config: &Config) -> anyhow::Result<()> {
    if config.tables.is_empty() {
        return Ok(());
    }
    let scratch = ScratchFolder::new()?;
    let settings = Settings {
        tables: config.tables()?,
        ..Settings::for_mode(Mode::Command)
    };
    let sitrep = Sitrep::open(scratch.path(), settings).await?;
    let schemas = sitrep.reports.file_schemas().await;
    sitrep.close().await;
    for (name, schema) in schemas {
        let schema = schema.map_err(|problem| {
            anyhow::anyhow!("tables.{name}: {}", printable(&problem.to_string()))
        })?;
        let rows = count(schema.table.total, "row");
        let line = format!(
            "The table {} has {rows}. {}",
            schema.signature(),
            schema.notes.join(" ")
        );
        println!("{}", printable(line.trim_end()));
    }
    Ok(())
}

/// Asks each deploy system what it runs, and changes nothing.
async fn check_executors(
    allowlist: BTreeMap<ServiceKey, ManagedService>,
    gate: &Policies,
) -> anyhow::Result<()> {
    for (key, ManagedService { executor, .. }) in allowlist {
        let name = &key.name;
        let deployed = executor
            .inspect(name)
            .await
            .map_err(|cause| anyhow::anyhow!("services.{name}: {cause}"))?;
        let describe = |live: DeploymentState| {
            format!(
                "It runs {} ({}), with {}.",
                live.version,
                live.label,
                count(live.targets.len(), "earlier version")
            )
        };
        let policy = gate
            .of(name, executor.name(), executor.is_real())
            .names()
            .join(" and ");
        println!(
            "{key} rolls back through {}, under {policy}. {}",
            executor.name(),
            deployed.map_or("Nothing was sent.".to_owned(), describe)
        );
    }
    Ok(())
}

async fn check_repositories(
    github: Option<GitHub>,
    repositories: BTreeMap<String, String>,
) -> anyhow::Result<()> {
    for (service, address) in repositories {
        let Some((github, name)) = github
            .as_ref()
            .and_then(|it| Some((it, it.name_of(&address)?)))
        else {
            println!(
                "Note: the commits of {service} are not read. That takes [github], and a repository on that site."
            );
            continue;
        };
        let checked = github
            .check(TimeSource::default().read().wall_time, &name)
            .await;
        checked.map_err(|cause| {
            anyhow::anyhow!("services.{service}: cannot read {name} from GitHub: {cause}")
        })?;
        println!("The commits of {service} are read from {name}.");
    }
    Ok(())
}

/// Lists each upstream server's tools, and calls none.
async fn check_upstreams(upstreams: BTreeMap<String, Upstream>) -> anyhow::Result<()> {
    for (name, upstream) in upstreams {
        let connection = upstream.connect().await.map_err(|cause| {
            anyhow::anyhow!("upstreams.{name}: {}", printable(&cause.to_string()))
        })?;
        let listed: Vec<String> = connection.tools.keys().cloned().collect();
        connection.close().await;
        if let Some(missing) = upstream.tools.keys().find(|tool| !listed.contains(tool)) {
            anyhow::bail!(
                "upstreams.{name}: it has no tool {missing:?}. It lists: {}",
                printable(&listed.join(", "))
            );
        }
        let denied: Vec<String> = listed
            .iter()
            .filter(|tool| !upstream.tools.contains_key(*tool))
            .cloned()
            .collect();
        let denied = if denied.is_empty() {
            "none".to_owned()
        } else {
            printable(&denied.join(", "))
        };
        println!(
            "{name} lists {}. Denied: {denied}. None was called.",
            count(listed.len(), "tool")
        );
    }
    Ok(())
}

/// Checks that the folder can be written. It tries the nearest one that exists, so that a check leaves nothing behind.
fn ensure_writable(folder: &Path) -> anyhow::Result<()> {
    let absolute = std::path::absolute(folder)?;
    let existing = absolute
        .ancestors()
        .find(|path| path.exists())
        .unwrap_or(&absolute);
    tempfile::tempfile_in(existing)
        .map(drop)
        .with_context(|| format!("cannot write to {}", folder.display()))
}

async fn describe_stores(sitrep: &Sitrep, config: &Config) -> anyhow::Result<()> {
    let services = sitrep.telemetry.sources().own_services().await?;
    let storage = sitrep.storage.usage().await?;
    let size = ByteSize(storage.telemetry_bytes).display().si();
    let folder = config.data_folder();
    println!(
        "The stores in {} are sound: {size} from {}.",
        folder.display(),
        count(services.len(), "service")
    );
    let environments = sitrep.telemetry.environments().await?;
    let all = environments.all();
    if all.len() > 1 {
        let labels: Vec<&str> = all.iter().map(|it| it.label()).collect();
        println!(
            "Environments, the default first: {}.",
            printable(&labels.join(", "))
        );
    }
    for key in config.allowlist()?.keys() {
        let environment = environments.of(key.environment.as_deref());
        let usable = match sitrep.telemetry.service(&environment, &key.name).await {
            Ok(service) => sitrep.targets.ensure_allowed(&service),
            Err(problem) => Err(problem),
        };
        if let Err(problem) = usable {
            println!(
                "Note: [services] names {key}. {}",
                printable(&problem.to_string())
            );
        }
    }
    for rule in &config.rules {
        let state = match sitrep
            .rules
            .judge_rule(sitrep.clock().data_time, rule)
            .await
        {
            RuleVerdict::Breached => "it fires now".to_owned(),
            RuleVerdict::Pending => "past its bound, but not yet for long enough".to_owned(),
            RuleVerdict::Within => "within its bound".to_owned(),
            RuleVerdict::NoData(reason) => format!("no data. {reason}"),
        };
        println!("Rule \"{}\": {state}", rule.name());
    }
    storage.full.map_or(Ok(()), |problem| Err(problem.into()))
}

async fn check_clusters(clusters: &[ClusterSettings]) -> anyhow::Result<()> {
    for settings in clusters {
        let name = format!("Kubernetes ({})", printable(&settings.name()));
        let watch = ClusterWatch::connect(settings)
            .await
            .context(name.clone())?;
        if let Err(problem) = watch.probe().await {
            anyhow::bail!("{name}: {}", printable(&problem));
        }
        println!("{name} answers, and will be watched.");
        for problem in watch.unreadable().await {
            println!("Note: Sitrep {}.", printable(&problem));
        }
    }
    Ok(())
}
