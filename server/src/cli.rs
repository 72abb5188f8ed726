//! The command line. Doc comments on commands and flags are their help text.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{CommandFactory, Parser, Subcommand};
use sitrep_core::parse_duration;
use sitrep_model::{ApprovalId, GivenTime, IncidentId, Role, ScenarioId, TimeDelta};

use crate::commands::{self, ExportFormat, PeopleCommand, TokenCommand};
use crate::config::{Config, FILE_VARIABLE, Listener, parse_address};
use crate::logging::{self, Profile};

const FIRST_STEPS: &str = "\
To begin:
  sitrep demo     a synthetic incident, at http://localhost:3000
  sitrep lab      a real rollback, on local processes
  sitrep serve    your own telemetry. Its first page says how to send some";

/// An incident workspace where on-call engineers and their agents share one screen.
#[derive(Parser)]
#[command(name = "sitrep", version, after_help = FIRST_STEPS)]
struct Cli {
    /// The folder for the databases [default: ./sitrep-data; for the demo, a temporary one]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A TOML file of settings. SITREP_ variables override it, and flags override both
    #[arg(long, global = true, value_name = "FILE", env = FILE_VARIABLE)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a synthetic incident, with a frozen clock and no sign-in
    Demo {
        /// [default: 127.0.0.1:3000]
        #[arg(long, value_name = "ADDR", value_parser = parse_address)]
        listen: Option<SocketAddr>,
        /// [default: checkout, or the one that --data holds]
        #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(ScenarioId::ALL.map(ScenarioId::name)))]
        scenario: Option<String>,
    },
    /// Run two real local services with a bad deployment, and roll it back for real. No sign-in
    Lab {
        /// [default: 127.0.0.1:3000]
        #[arg(long, value_name = "ADDR", value_parser = parse_address)]
        listen: Option<SocketAddr>,
    },
    /// One of the lab's processes
    #[command(hide = true)]
    LabService(crate::lab::service::Arguments),
    /// Serve your own telemetry, and print a one-time sign-in link
    Serve {
        /// Pages, the API and OTLP/HTTP with a token [default: 127.0.0.1:3000]
        #[arg(long, value_name = "ADDR", value_parser = parse_address)]
        listen: Option<SocketAddr>,
        /// OTLP/HTTP, which needs no token on loopback [default: 127.0.0.1:4318]
        #[arg(long, value_name = "ADDR|off")]
        otlp_http: Option<Listener>,
        /// OTLP/gRPC, which needs no token on loopback [default: 127.0.0.1:4317]
        #[arg(long, value_name = "ADDR|off")]
        otlp_grpc: Option<Listener>,
    },
    /// Load files of OTLP or Jaeger telemetry. Running it again doubles nothing
    Import {
        /// JSON or protobuf, plain or compressed. A folder is searched, and - is stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Say what went wrong in a window, against what came before it
    Explain {
        /// RFC 3339 with an offset, such as 2026-03-12T14:15:00Z, or now-15m
        #[arg(long, value_name = "TIME")]
        from: GivenTime,
        #[arg(long, value_name = "TIME")]
        to: GivenTime,
        /// Such as staging. Without it, the default environment
        #[arg(long, value_name = "NAME")]
        environment: Option<String>,
        /// Print the whole brief as JSON, with a link for each sentence
        #[arg(long)]
        json: bool,
    },
    /// Judge a version by an incident's checks. Exits with 0 for fixed, 2 for back and 3 for not exercised
    Verify {
        /// Its id, as in its address
        incident: IncidentId,
        /// The service.version to judge
        #[arg(long, value_name = "VERSION")]
        version: String,
        /// Such as staging. Without it, the incident's
        #[arg(long, value_name = "NAME")]
        environment: Option<String>,
        /// Print the verdict as JSON, with each check's figures
        #[arg(long)]
        json: bool,
    },
    /// Write an incident as a postmortem, or as one file with its telemetry. It works beside a server
    Export {
        /// Its id, as in its address
        incident: IncidentId,
        #[arg(long)]
        format: ExportFormat,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Serve an incident file, read-only and with no sign-in
    Open {
        #[arg(value_name = "FILE")]
        file: PathBuf,
        /// [default: 127.0.0.1:3000]
        #[arg(long, value_name = "ADDR", value_parser = parse_address)]
        listen: Option<SocketAddr>,
    },
    /// The process of one SQL query
    #[command(hide = true)]
    SqlWorker,
    /// Validate the settings, reach each source and deploy system, and read through the stores
    Check {
        /// Send a test notice to each [[notify]]
        #[arg(long)]
        send_test: bool,
    },
    /// Copy the stores into one file, also while a server runs
    Backup {
        #[arg(value_name = "FILE")]
        file: PathBuf,
    },
    /// Unpack a backup into an empty data folder
    Restore {
        #[arg(value_name = "FILE")]
        file: PathBuf,
    },
    /// Print a fresh one-time sign-in link
    Login {
        /// Who it signs in. A new name adds a person
        #[arg(long, default_value = commands::DEFAULT_PERSON)]
        name: String,
        /// Sets their role: viewer, responder, approver or admin [default for a new name: admin]
        #[arg(long)]
        role: Option<Role>,
        /// The link also adds a passkey. Open it in a browser that no agent controls
        #[arg(long)]
        passkey: bool,
    },
    /// Print a one-time link by which a colleague joins
    Invite {
        /// viewer, responder, approver or admin
        #[arg(long)]
        role: Role,
        /// At most 30d [default: 24h]
        #[arg(long, value_name = "LENGTH", value_parser = parse_duration)]
        expires: Option<TimeDelta>,
    },
    /// Show a request's payload and approve it, with no passkey. The audit log records it
    Approve {
        /// Such as apr-1
        id: ApprovalId,
        /// The person who approves
        #[arg(long, default_value = commands::DEFAULT_PERSON)]
        name: String,
        /// Do not ask first. It asks only on a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// Show how an upstream server's tool has changed, and turn it on again
    Accept {
        /// Such as ops.restart
        action: String,
        /// Do not ask first. It asks only on a terminal
        #[arg(long, short)]
        yes: bool,
    },
    /// List people, change a role, or remove someone
    #[command(subcommand)]
    People(PeopleCommand),
    /// Manage bearer tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Print a shell's completions, to be saved where that shell looks for them
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn log_profile(&self) -> Profile {
        match self {
            Command::Demo { .. }
            | Command::Lab { .. }
            | Command::Serve { .. }
            | Command::Open { .. } => Profile::Server,
            _ => Profile::Command,
        }
    }
}

pub fn command() -> clap::Command {
    Cli::command()
}

pub fn run() -> anyhow::Result<ExitCode> {
    let parsed = match std::env::var("LEPTOS_SITE_ADDR") {
        Ok(address) if cfg!(feature = "watch") && std::env::args().len() == 1 => {
            Cli::try_parse_from(["sitrep", "demo", "--listen", &address])
        }
        _ => Cli::try_parse(),
    };
    let cli = match parsed {
        Ok(cli) => cli,
        // Clap would exit with 2, which a pipeline reads as `verify`'s verdict that the fault is back.
        Err(mistake) if mistake.use_stderr() => {
            mistake.print()?;
            return Ok(ExitCode::FAILURE);
        }
        Err(help) => help.exit(),
    };
    let _flush_log = logging::init(cli.command.log_profile())?;
    let mut config = Config::load(cli.config.as_deref())?;
    config.data = cli.data.or(config.data);
    // Rendering a page nests deeply, most of all in a debug build.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(16 << 20)
        .build()?;
    runtime.block_on(async {
        let outcome = match cli.command {
            Command::Demo { listen, scenario } => {
                commands::demo(
                    Config {
                        listen: listen.unwrap_or(config.listen),
                        ..config
                    },
                    scenario.as_deref().and_then(ScenarioId::named),
                )
                .await
            }
            Command::Lab { listen } => {
                commands::lab(Config {
                    listen: listen.unwrap_or(config.listen),
                    ..config
                })
                .await
            }
            Command::LabService(arguments) => crate::lab::service::run(arguments).await,
            Command::Serve {
                listen,
                otlp_http,
                otlp_grpc,
            } => {
                config.listen = listen.unwrap_or(config.listen);
                config.otlp_http = otlp_http.unwrap_or(config.otlp_http);
                config.otlp_grpc = otlp_grpc.unwrap_or(config.otlp_grpc);
                commands::serve(config).await
            }
            Command::Import { files } => commands::import(&config, &files).await,
            Command::Explain {
                from,
                to,
                environment,
                json,
            } => commands::explain(&config, from, to, environment.as_deref(), json).await,
            Command::Verify {
                incident,
                version,
                environment,
                json,
            } => {
                let environment = environment.as_deref();
                return commands::verify(&config, &incident, &version, environment, json).await;
            }
            Command::Export {
                incident,
                format,
                out,
            } => commands::export(&config, &incident, format, &out).await,
            Command::Open { file, listen } => {
                commands::open(
                    Config {
                        listen: listen.unwrap_or(config.listen),
                        ..config
                    },
                    &file,
                )
                .await
            }
            Command::SqlWorker => Ok(sitrep_tables::sql::work()?),
            Command::Check { send_test } => commands::check(&config, send_test).await,
            Command::Backup { file } => commands::backup(&config, &file).await,
            Command::Restore { file } => commands::restore(&config, &file).await,
            Command::Login {
                name,
                role,
                passkey,
            } => commands::login(&config, &name, role, passkey).await,
            Command::Invite { role, expires } => commands::invite(&config, role, expires).await,
            Command::Approve { id, name, yes } => commands::approve(&config, &id, &name, yes).await,
            Command::Accept { action, yes } => commands::accept(&config, &action, yes).await,
            Command::People(command) => commands::people(&config, command).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command(), "sitrep", &mut script);
                Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
            }
            Command::Token(command) => commands::tokens(&config, command).await,
        };
        outcome.map(|()| ExitCode::SUCCESS)
    })
}
