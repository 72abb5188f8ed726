use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, Request};
use serde_json::{Value, json};
use sitrep::Background;
use sitrep::http::{AuthConfig, Server, grpc, router};
use sitrep_core::access::CredentialRequest;
use sitrep_core::demo::Simulated;
use sitrep_core::{Mode, Settings, Sitrep};
use sitrep_model::{Member, Policies, Rights, Role, TokenRole};
use tempfile::TempDir;
use tower::ServiceExt;

pub const BINARY: &str = env!("CARGO_BIN_EXE_sitrep");
pub const ORIGIN: &str = "http://localhost:3000";
pub const JSON: (&str, &str) = ("content-type", "application/json");

pub struct Site {
    pub sitrep: Arc<Sitrep>,
    router: Router,
    pub background: Background,
    _folder: TempDir,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{} {}", self.status, self.text))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn cookie(&self) -> String {
        self.header("set-cookie")
            .split(';')
            .next()
            .unwrap()
            .to_owned()
    }
}

impl Site {
    pub async fn new(demo: bool) -> Site {
        Site::with(
            demo,
            ORIGIN,
            Policies::default(),
            AuthConfig {
                open_to_guests: demo,
                ..AuthConfig::default()
            },
        )
        .await
    }

    /// One that is not the demo rolls back by simulation too.
    pub async fn with(demo: bool, origin: &str, policies: Policies, auth: AuthConfig) -> Site {
        let folder = TempDir::new().unwrap();
        let settings = Settings {
            mode: if demo { Mode::Demo(None) } else { Mode::Serve },
            origin: origin.to_owned(),
            policies,
            default_executor: Some(Arc::new(Simulated)),
            ..with_sql_worker()
        };
        let sitrep = Arc::new(Sitrep::open(folder.path(), settings).await.unwrap());
        let background = Background::start(&sitrep);
        let server = Server::new(sitrep.clone(), &background, auth, Default::default(), None);
        let router = router(server.clone()).merge(grpc::router(server, false));
        Site {
            sitrep,
            router,
            background,
            _folder: folder,
        }
    }

    /// `route` is a method and a path.
    pub async fn send(
        &self,
        route: &str,
        headers: &[(&str, &str)],
        body: impl Into<Body>,
    ) -> Reply {
        let (method, path) = route.split_once(' ').unwrap();
        let peer = ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 50_000)));
        let request = Request::builder().method(method).uri(path).extension(peer);
        let headers = headers.iter().chain(&[("host", "localhost:3000")]);
        let request = headers.fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let (parts, body) = self
            .router
            .clone()
            .oneshot(request.body(body.into()).unwrap())
            .await
            .unwrap()
            .into_parts();
        let text = String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into_owned();
        Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text,
        }
    }

    pub async fn secret(&self, wanted: CredentialRequest) -> String {
        self.sitrep
            .access
            .grant_on_terminal(self.sitrep.clock(), wanted)
            .await
            .unwrap()
    }

    pub async fn token(&self, role: TokenRole) -> String {
        self.secret(CredentialRequest::Token {
            name: "Tester".into(),
            role,
            scopes: Rights::default(),
            owner: None,
            lifetime: None,
        })
        .await
    }

    pub async fn bearer(&self, role: TokenRole) -> String {
        format!("Bearer {}", self.token(role).await)
    }

    pub async fn member(&self, name: &str, role: Role) -> Member {
        self.sitrep
            .access
            .ensure_member(self.sitrep.clock(), name, Some(role))
            .await
            .unwrap()
    }

    /// Returns the cookie.
    pub async fn sign_in(&self, name: &str, role: Role) -> String {
        let link = self
            .secret(CredentialRequest::SignInLink(
                self.member(name, role).await.person,
            ))
            .await;
        self.ask("", &format!("POST /login?token={link}"), json!({}))
            .await
            .cookie()
    }

    /// From one of our pages, with that cookie.
    pub async fn ask(&self, cookie: &str, route: &str, body: Value) -> Reply {
        self.send(
            route,
            &[JSON, ("cookie", cookie), ("origin", &self.sitrep.origin)],
            body.to_string(),
        )
        .await
    }
}

/// Settings under which SQL queries run in the real binary, as a test's own cannot run them.
pub fn with_sql_worker() -> Settings {
    Settings {
        sql_worker: Some(BINARY.into()),
        ..Settings::default()
    }
}

pub async fn open_bundle(file: &Path, folder: &Path) -> anyhow::Result<Sitrep> {
    sitrep::bundle::unpack(file, folder)
        .await?
        .open(with_sql_worker())
        .await
}

/// One log line from the service `api`, as OTLP JSON.
pub fn log_line(message: &str) -> String {
    let resource =
        json!({ "attributes": [{ "key": "service.name", "value": { "stringValue": "api" } }] });
    let record =
        json!({ "timeUnixNano": "1735732800000000000", "body": { "stringValue": message } });
    json!({ "resourceLogs": [{ "resource": resource, "scopeLogs": [{ "logRecords": [record] }] }] })
        .to_string()
}

/// Runs the real binary. Returns what it printed, or its complaint if it failed.
pub fn sitrep(folder: &Path, arguments: &str) -> Result<String, String> {
    outcome_of(
        Command::new(BINARY)
            .args(arguments.split(' '))
            .current_dir(folder),
    )
}

pub fn outcome_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// The binary with a cap on its heap and stacks, past which an allocation fails and ends it.
#[cfg(target_os = "linux")]
pub fn capped(megabytes: usize) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("ulimit -d {} && exec \"$0\" \"$@\"", megabytes << 10),
        BINARY,
    ]);
    // Each thread's stack counts in full, so the cap would otherwise depend on the number of cores.
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}

/// Returns its address.
pub async fn serve_on_loopback(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Returns an HMAC-SHA256 in hex.
pub fn signature(secret: &str, body: &str) -> String {
    use hmac::{Hmac, KeyInit, Mac};
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    hex::encode(mac.chain_update(body).finalize().into_bytes())
}

pub fn now() -> sitrep_model::Time {
    sitrep_core::time_source::TimeSource::default()
        .read()
        .wall_time
}
