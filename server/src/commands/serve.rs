//! `demo`, `lab`, `open` and `serve`: the four commands that run a server.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use app::Addresses;
use sitrep_core::access::CredentialRequest;
use sitrep_core::demo::scenarios::Scenario;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_model::{Actor, ErrorCode, Place, Policy, ScenarioId, format};
use tokio::net::TcpListener;

use super::data_folder::{lock, save_url};
use super::links::{DEFAULT_PERSON, issue_link};
use super::listen::{Binding, bind, bind_unless_off, serve_until, shutdown_signal};
use crate::background::Background;
use crate::config::Config;
use crate::http::{self, AuthConfig, Server};
use crate::lab::Lab;
use crate::scratch::ScratchFolder;

/// The data folder of the demo or the lab. It is a subfolder or a temporary one, so that neither can touch a real store.
struct IsolatedFolder {
    path: PathBuf,
    _lock: File,
    _temporary: Option<ScratchFolder>,
}

impl IsolatedFolder {
    fn create(config: &Config, name: &str, url: &str) -> anyhow::Result<IsolatedFolder> {
        let temporary = if config.data.is_none() {
            Some(ScratchFolder::new()?)
        } else {
            None
        };
        let path = temporary
            .as_ref()
            .map_or_else(|| config.data_folder(), |folder| folder.path().to_owned())
            .join(name);
        let lock = lock(&path)?;
        save_url(&path, url)?;
        Ok(IsolatedFolder {
            path,
            _lock: lock,
            _temporary: temporary,
        })
    }
}

pub async fn demo(config: Config, scenario: Option<ScenarioId>) -> anyhow::Result<()> {
    let listener = bind(config.listen, "--listen").await?;
    let url = config.url(listener.local_addr()?);
    let folder = IsolatedFolder::create(&config, "demo", &url)?;
    let settings = Settings {
        mode: Mode::Demo(scenario.map(Scenario::from)),
        origin: url.clone(),
        policies: config.gate.clone(),
        ..Settings::default()
    };
    let sitrep = Arc::new(Sitrep::open(&folder.path, settings).await?);
    sitrep
        .memories
        .remember_resolved(sitrep.clock().data_time)
        .await?;
    let mut background = Background::start(&sitrep);
    background.evaluate_rules();
    let server = guest_server(&config, sitrep, &background).await?;
    let shutdown = shutdown_signal()?;
    println!("The demo is at {url}\nAll of its data is synthetic. Press Ctrl+C to stop.");
    let pages = Binding {
        listener,
        router: http::router(server.clone()),
    };
    serve_until(server, background, vec![pages], shutdown).await
}

pub async fn lab(config: Config) -> anyhow::Result<()> {
    let listener = bind(config.listen, "--listen").await?;
    let collector = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = config.url(listener.local_addr()?);
    let folder = IsolatedFolder::create(&config, "lab", &url)?;
    let lab = Arc::new(Lab::new(format!("http://{}", collector.local_addr()?)).await?);
    let settings = Settings {
        mode: Mode::Lab,
        origin: url.clone(),
        policies: config.gate.clone(),
        services: lab.services(),
        ..Settings::default()
    };
    let sitrep = Arc::new(Sitrep::open(&folder.path, settings).await?);
    let mut background = Background::start(&sitrep);
    background.evaluate_rules();
    let server = guest_server(&config, sitrep.clone(), &background)
        .await?
        .with_lab(lab.clone());
    let signal = shutdown_signal()?;
    let intake = tokio::spawn(
        axum::serve(collector, http::otlp::router(server.clone(), false)).into_future(),
    );
    lab.reset(&sitrep, &Actor::Sitrep).await?;
    println!(
        "Checkout is at {}\nThe lab is at {url}/incidents/lab-checkout",
        lab.cart_url()
    );
    println!("Its two services are real processes, which end with it. Press Ctrl+C to stop.");
    let shutdown = async {
        tokio::select! {
            _ = signal => {}
            () = lab.generate_traffic() => {}
        }
        lab.stop().await;
        intake.abort();
    };
    let pages = Binding {
        listener,
        router: http::router(server.clone()),
    };
    serve_until(server, background, vec![pages], shutdown).await
}

pub async fn open(config: Config, file: &Path) -> anyhow::Result<()> {
    let copy = config
        .data
        .as_ref()
        .map_or_else(ScratchFolder::new, |data| {
            std::fs::create_dir_all(data).and_then(|()| ScratchFolder::new_in(data))
        })?;
    let cannot_open = || format!("cannot open {}", file.display());
    // Before the address is bound, so that a bad file is reported even while another server has the port.
    let unpacked = crate::bundle::unpack(file, copy.path())
        .await
        .with_context(cannot_open)?;
    let listener = bind(config.listen, "--listen").await?;
    let url = config.url(listener.local_addr()?);
    let sitrep = Arc::new(
        unpacked
            .open(Settings {
                origin: url.clone(),
                ..Settings::default()
            })
            .await
            .with_context(cannot_open)?,
    );
    let place = sitrep
        .mode
        .incident_file()
        .map(|manifest| Place::Incident(manifest.incident_id.clone()))
        .unwrap_or_default();
    let auth = AuthConfig {
        open_to_guests: true,
        provider: None,
        ..config.auth()?
    };
    let background = Background::read_only(&sitrep);
    let server = Server::new(sitrep, &background, auth, Addresses::default(), None);
    let shutdown = shutdown_signal()?;
    println!(
        "The incident is at {url}{}\nIt is read-only. Press Ctrl+C to stop.",
        place.path()
    );
    let pages = Binding {
        listener,
        router: http::router(server.clone()),
    };
    serve_until(server, background, vec![pages], shutdown).await
}

pub async fn serve(config: Config) -> anyhow::Result<()> {
    let folder = config.data_folder();
    let model = config.model()?;
    let alerts = config.alerts()?;
    let _lock = lock(&folder)?;
    let listener = bind(config.listen, "--listen").await?;
    let otlp_http = bind_unless_off(config.otlp_http, "--otlp-http").await?;
    let otlp_grpc = bind_unless_off(config.otlp_grpc, "--otlp-grpc").await?;
    let settings = Settings {
        mode: Mode::Serve,
        origin: config.url(listener.local_addr()?),
        policies: config.gate.clone(),
        masks: config.masks(),
        prices: config.llm.prices(),
        services: config.allowlist()?,
        owners: config.owners(),
        rules: config.rules.clone(),
        repositories: config.repositories()?,
        github: config.github()?,
        default_environment: config.default_environment.clone(),
        sources: config.sources()?,
        upstreams: config.upstreams()?,
        tables: config.tables()?,
        ..Settings::default()
    };
    let sitrep = Arc::new(Sitrep::open(&folder, settings).await?);
    // Read before the rules are first evaluated, as they can open an incident at once.
    let first_seq = sitrep.events.last_seq().await?;
    let mut background = start_background(&config, &sitrep).await?;
    save_url(&folder, &sitrep.origin)?;

    let address_of =
        |listener: &Option<TcpListener>| listener.as_ref().map(TcpListener::local_addr).transpose();
    let addresses = Addresses {
        otlp_http: address_of(&otlp_http)?,
        otlp_grpc: address_of(&otlp_grpc)?,
        data: Some(std::path::absolute(&folder)?.display().to_string()),
        lab_cart: None,
    };
    let server = Server::new(
        sitrep.clone(),
        &background,
        config.auth()?,
        addresses,
        model,
    )
    .with_notice_targets(config.notice_targets()?)
    .with_alert_settings(alerts);
    if !config.alerts.investigate.is_empty() {
        let investigator = server.backend.investigator.clone();
        background.investigate_alerts(investigator, config.alerts.investigate.clone(), first_seq);
    }
    let shutdown = shutdown_signal()?;
    print_sign_in_link(&sitrep).await?;
    println!("Data is in {}", folder.display());
    let sources = sitrep.telemetry.sources();
    for signal in sources.remote_signals() {
        println!(
            "{} are read from {}",
            format::capitalised(signal.name()),
            sources.name_for(signal)
        );
    }
    warn_if_nobody_can_approve(&sitrep).await?;
    let mut bindings = vec![Binding {
        listener,
        router: http::router(server.clone()),
    }];
    let intakes = [
        ("OTLP/HTTP", otlp_http, http::otlp::router as fn(_, _) -> _),
        ("OTLP/gRPC", otlp_grpc, http::grpc::router),
    ];
    for (protocol, listener, router) in intakes {
        let Some(listener) = listener else { continue };
        let address = listener.local_addr()?;
        let needs_token = !address.ip().is_loopback();
        println!(
            "{protocol} is on {address}{}",
            if needs_token {
                ", and needs an ingest token"
            } else {
                ""
            }
        );
        bindings.push(Binding {
            listener,
            router: router(server.clone(), needs_token),
        });
    }
    serve_until(server, background, bindings, shutdown).await
}

/// Starts every task of a real server.
async fn start_background(config: &Config, sitrep: &Arc<Sitrep>) -> anyhow::Result<Background> {
    let mut background = Background::start(sitrep);
    background.check_sources().await;
    background.evaluate_rules();
    background.regroup_alerts();
    background.read_commits();
    background.watch_clusters(&config.kubernetes);
    background.enforce_retention(config.retention.limits());
    let targets = config.notice_targets()?;
    for target in &targets {
        background.deliver_notices(target.clone()).await?;
    }
    if targets.iter().any(|target| target.wants_briefs()) {
        background.brief_incidents();
    }
    Ok(background)
}

/// Builds the server of the demo or the lab, which lets guests in unless a policy asks who approves.
async fn guest_server(
    config: &Config,
    sitrep: Arc<Sitrep>,
    background: &Background,
) -> anyhow::Result<Server> {
    // Such a policy would mean nothing where anyone can become someone new.
    let auth = AuthConfig {
        open_to_guests: sitrep.gate.strictest_policy().await? == Policy::CLICK,
        ..config.auth()?
    };
    if !auth.open_to_guests {
        print_sign_in_link(&sitrep).await?;
    }
    let addresses = Addresses {
        data: Some(
            std::path::absolute(sitrep.storage.folder())?
                .display()
                .to_string(),
        ),
        ..Addresses::default()
    };
    Ok(Server::new(
        sitrep,
        background,
        auth,
        addresses,
        config.model()?,
    ))
}

async fn print_sign_in_link(sitrep: &Sitrep) -> anyhow::Result<()> {
    match sitrep
        .access
        .ensure_member(sitrep.clock(), DEFAULT_PERSON, None)
        .await
    {
        Ok(member) => {
            let link = issue_link(
                sitrep,
                &sitrep.origin,
                CredentialRequest::SignInLink(member.person),
            )
            .await?;
            println!("Sign in, once and within an hour: {link}");
        }
        Err(problem) if matches!(problem.code, ErrorCode::Unavailable | ErrorCode::Internal) => {
            return Err(problem.into());
        }
        // A team that has removed that account does not want a link to it in the server's output.
        Err(_) => println!("Sign in at {}", sitrep.origin),
    }
    Ok(())
}

async fn warn_if_nobody_can_approve(sitrep: &Sitrep) -> anyhow::Result<()> {
    if sitrep.gate.strictest_policy().await?.passkey
        && sitrep
            .access
            .members()
            .await?
            .iter()
            .all(|member| member.passkeys == 0)
    {
        // In the log, so that stderr stays JSON where that is asked for.
        tracing::warn!(target: "gate", "Approving takes a passkey, and nobody has one yet. `sitrep login --passkey` prints a link that adds one.");
    }
    Ok(())
}
