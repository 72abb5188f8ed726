//! The settings as one struct: how it is loaded, and what is built from it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Context;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};
use sitrep_core::alerts::AlertSettings;
use sitrep_core::investigator::{Endpoint, ModelSettings};
use sitrep_core::report::{ParquetTables, TableSettings};
use sitrep_core::repositories::{GitHub, GitHubSettings};
use sitrep_core::rules::Rule;
use sitrep_core::telemetry::LlmSettings;
use sitrep_executors::{
    ClusterSettings, EXECUTORS, ManagedService, ServiceKey, Upstream, UpstreamSettings,
};
use sitrep_model::Policies;
use sitrep_otlp::Masks;
use sitrep_telemetry::{RemoteSources, SourceSettings, WithSources};

use super::addresses::{Listener, deserialize_address, deserialize_origin, deserialize_ranges};
use super::environment;
use super::retention::RetentionSettings;
use super::services::ServiceEntries;
use crate::http::AuthConfig;
use crate::notices::{NoticeTarget, NotifySettings};
use crate::oidc_provider::{OidcProvider, OidcSettings};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data: Option<PathBuf>,
    #[serde(deserialize_with = "deserialize_address")]
    pub listen: SocketAddr,
    pub otlp_http: Listener,
    pub otlp_grpc: Listener,
    /// How people reach the server, where that is not `http://localhost:PORT`.
    #[serde(deserialize_with = "deserialize_origin")]
    pub public_url: Option<String>,
    pub allowed_hosts: Vec<String>,
    /// The proxies, beside loopback, whose `X-Forwarded-For` is believed.
    #[serde(deserialize_with = "deserialize_ranges")]
    pub trusted_proxies: Vec<IpNet>,
    /// The environment of whatever names none. Without it, the telemetry decides.
    pub default_environment: Option<String>,
    pub services: BTreeMap<String, ServiceEntries>,
    pub upstreams: BTreeMap<String, UpstreamSettings>,
    /// The Parquet files that SQL can read.
    pub tables: BTreeMap<String, TableSettings>,
    /// The folder of the settings file, where a relative path starts.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The clusters to watch.
    pub kubernetes: Vec<ClusterSettings>,
    pub gate: Policies,
    pub github: Option<GitHubSettings>,
    pub oidc: Option<OidcSettings>,
    pub notify: Vec<NotifySettings>,
    #[serde(deserialize_with = "deserialize_masks")]
    /// The patterns alone. [`Config::masks`] adds what `[llm]` says.
    pub mask: Masks,
    pub llm: LlmSettings,
    /// `[sources]` and each source's own section, which `WithSources` reads.
    #[serde(skip)]
    pub sources: SourceSettings,
    pub retention: RetentionSettings,
    pub alerts: AlertSettings,
    pub rules: Vec<Rule>,
    pub model: Option<ModelSettings>,
}

impl Default for Config {
    fn default() -> Config {
        let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Config {
            data: None,
            listen: loopback(3000),
            otlp_http: Listener(Some(loopback(4318))),
            otlp_grpc: Listener(Some(loopback(4317))),
            public_url: None,
            allowed_hosts: Vec::new(),
            trusted_proxies: Vec::new(),
            default_environment: None,
            services: BTreeMap::new(),
            upstreams: BTreeMap::new(),
            tables: BTreeMap::new(),
            folder: PathBuf::new(),
            kubernetes: Vec::new(),
            gate: Policies::default(),
            github: None,
            oidc: None,
            notify: Vec::new(),
            mask: Masks::default(),
            llm: LlmSettings::default(),
            sources: SourceSettings::default(),
            retention: RetentionSettings::default(),
            alerts: AlertSettings::default(),
            rules: Vec::new(),
            model: None,
        }
    }
}

impl From<WithSources<Config>> for Config {
    fn from(read: WithSources<Config>) -> Config {
        Config {
            sources: read.sources,
            ..read.rest
        }
    }
}

/// A settings file, parsed twice.
#[derive(Default)]
struct SettingsFile {
    config: Config,
    /// Its keys, for the environment to be laid over.
    table: toml::Table,
}

impl Config {
    pub fn load(path: Option<&Path>) -> anyhow::Result<Config> {
        let from_file = path
            .map(|path| read_file(path).with_context(|| format!("cannot use {}", path.display())));
        let SettingsFile {
            mut config,
            mut table,
        } = from_file.transpose()?.unwrap_or_default();
        // One at a time, so that an error names its variable.
        for setting in environment::overrides() {
            setting.apply(&mut table);
            config = table
                .clone()
                .try_into::<WithSources<Config>>()
                .with_context(|| format!("cannot use {}", setting.variable))?
                .into();
        }
        config.folder = path.map(|path| path.with_file_name("")).unwrap_or_default();
        // A misspelt name under [gate] would leave what was meant under a weaker policy.
        if let Some(name) = config
            .gate
            .executors
            .keys()
            .find(|name| !EXECUTORS.contains(&name.as_str()))
        {
            anyhow::bail!(
                "gate.executors names {name}, which is none of {}",
                EXECUTORS.join(", ")
            );
        }
        anyhow::ensure!(
            config
                .default_environment
                .as_ref()
                .is_none_or(|name| !name.trim().is_empty()),
            "default_environment cannot be empty"
        );
        for (index, cluster) in config.kubernetes.iter().enumerate() {
            anyhow::ensure!(
                cluster
                    .namespaces
                    .iter()
                    .all(|name| is_namespace_name(name)),
                "kubernetes.namespaces takes the names of namespaces, without patterns. Leave it out to watch all"
            );
            let is_same = |earlier: &ClusterSettings| earlier.name() == cluster.name();
            anyhow::ensure!(
                !config.kubernetes[..index].iter().any(is_same),
                "two [[kubernetes]] entries are for {}. List all of its namespaces in one",
                cluster.name()
            );
        }
        config.retention.check()?;
        Ok(config)
    }

    pub fn model(&self) -> anyhow::Result<Option<Endpoint>> {
        Ok(self.model.clone().map(Endpoint::new).transpose()?)
    }

    pub fn alerts(&self) -> anyhow::Result<AlertSettings> {
        self.alerts.check().map_err(anyhow::Error::msg)?;
        Ok(self.alerts.clone())
    }

    pub fn allowlist(&self) -> anyhow::Result<BTreeMap<ServiceKey, ManagedService>> {
        if let Some(name) = self
            .gate
            .services
            .keys()
            .find(|name| !self.services.contains_key(*name))
        {
            anyhow::bail!("gate.services names {name}, but there is no [services.{name}]");
        }
        let mut allowlist = BTreeMap::new();
        for (name, ServiceEntries(entries)) in &self.services {
            for settings in entries.iter().filter(|it| !it.only_describes()) {
                let managed = settings
                    .build()
                    .map_err(|cause| anyhow::anyhow!("services.{name}: {cause}"))?;
                for check in &managed.checks {
                    sitrep_telemetry::Selection::new(&check.filter, None).map_err(|problem| {
                        anyhow::anyhow!("services.{name}: checks: {}", problem.message)
                    })?;
                }
                let key = ServiceKey {
                    name: name.clone(),
                    environment: settings.environment.clone(),
                };
                anyhow::ensure!(
                    allowlist.insert(key, managed).is_none(),
                    "services.{name}: two entries are for the same environment"
                );
            }
        }
        Ok(allowlist)
    }

    /// Returns each service's owner. The first of its entries that has one counts.
    pub fn owners(&self) -> BTreeMap<String, String> {
        let owner = |(name, ServiceEntries(entries)): (&String, &ServiceEntries)| {
            Some((
                name.clone(),
                entries.iter().find_map(|it| it.owner.clone())?,
            ))
        };
        self.services.iter().filter_map(owner).collect()
    }

    /// Returns each service's repository, likewise.
    pub fn repositories(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let mut repositories = BTreeMap::new();
        for (name, ServiceEntries(entries)) in &self.services {
            for settings in entries.iter().rev() {
                let address = settings
                    .repository()
                    .map_err(|cause| anyhow::anyhow!("services.{name}: repository: {cause}"))?;
                repositories.extend(address.map(|address| (name.clone(), address)));
            }
        }
        Ok(repositories)
    }

    pub fn github(&self) -> anyhow::Result<Option<GitHub>> {
        let github = self.github.as_ref().map(GitHub::new).transpose();
        github.map_err(|cause| anyhow::anyhow!("github.{cause}"))
    }

    pub fn upstreams(&self) -> anyhow::Result<BTreeMap<String, Upstream>> {
        if let Some(name) = self
            .gate
            .upstreams
            .keys()
            .find(|name| !self.upstreams.contains_key(*name))
        {
            anyhow::bail!("gate.upstreams names {name}, but there is no [upstreams.{name}]");
        }
        let build = |(name, settings): (&String, &UpstreamSettings)| {
            Ok((
                name.clone(),
                settings
                    .build(name)
                    .map_err(|cause| anyhow::anyhow!("upstreams.{name}: {cause}"))?,
            ))
        };
        self.upstreams.iter().map(build).collect()
    }

    pub fn tables(&self) -> anyhow::Result<ParquetTables> {
        let build = |(name, settings): (&String, &TableSettings)| {
            let table = settings.build(name, &self.folder);
            table.map_err(|cause| anyhow::anyhow!("tables.{name}: {cause}"))
        };
        self.tables.iter().map(build).collect()
    }

    pub fn masks(&self) -> Masks {
        self.mask.clone().keeping_llm_content(self.llm.keep_content)
    }

    pub fn sources(&self) -> anyhow::Result<RemoteSources> {
        self.sources
            .connect(&self.masks())
            .map_err(anyhow::Error::msg)
    }

    pub fn auth(&self) -> anyhow::Result<AuthConfig> {
        Ok(AuthConfig {
            open_to_guests: false,
            allowed_hosts: self.allowed_hosts.clone(),
            trusted_proxies: self.trusted_proxies.clone(),
            provider: self.oidc.clone().map(OidcProvider::new).transpose()?,
        })
    }

    pub fn notice_targets(&self) -> anyhow::Result<Vec<NoticeTarget>> {
        self.notify.iter().cloned().map(NoticeTarget::new).collect()
    }

    pub fn data_folder(&self) -> PathBuf {
        self.data.clone().unwrap_or_else(|| "sitrep-data".into())
    }

    /// Returns the address that people use. It prefers `localhost` to an IP address, as WebMCP and cookies treat that
    /// as secure.
    pub fn url(&self, listening: SocketAddr) -> String {
        match &self.public_url {
            Some(url) => url.clone(),
            None if listening.ip() == Ipv4Addr::LOCALHOST || listening.ip().is_unspecified() => {
                format!("http://localhost:{}", listening.port())
            }
            None => format!("http://{listening}"),
        }
    }
}

fn is_namespace_name(name: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !name.is_empty() && name.bytes().all(is_allowed)
}

fn read_file(path: &Path) -> anyhow::Result<SettingsFile> {
    let text = std::fs::read_to_string(path)?;
    // From the text and not from the table, so that an error shows its line.
    let mut config: Config = toml::from_str::<WithSources<Config>>(&text)?.into();
    let mut table: toml::Table = text.parse()?;
    // Relative to the file, so that a command finds the same data from whichever folder it is run.
    config.data = config.data.map(|data| path.with_file_name("").join(data));
    table.extend(
        config
            .data
            .iter()
            .map(|data| ("data".to_owned(), data.to_string_lossy().as_ref().into())),
    );
    Ok(SettingsFile { config, table })
}

fn deserialize_masks<'de, D: Deserializer<'de>>(from: D) -> Result<Masks, D::Error> {
    Masks::new(&Vec::deserialize(from)?).map_err(de::Error::custom)
}
