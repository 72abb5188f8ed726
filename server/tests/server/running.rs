//! The real `sitrep serve`, on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

pub struct Running {
    pub process: Child,
    pub url: String,
    pub otlp_url: String,
    pub session: String,
}

impl Running {
    pub fn start(folder: &Path) -> Running {
        Running::start_with(Command::new(BINARY), folder)
    }

    /// Starts with these settings, in a new folder.
    pub fn configured(settings: &str) -> (Running, tempfile::TempDir) {
        let folder = folder_with(&[("sitrep.toml", settings)]);
        let mut command = Command::new(BINARY);
        command.env("SITREP_CONFIG", "sitrep.toml");
        (Running::start_with(command, folder.path()), folder)
    }

    pub fn tool(&self, name: &str, arguments: Value) -> Value {
        self.ask(&format!("POST /api/tools/{name}"), arguments)
            .json()
    }

    pub fn send_traces(&self, document: Value) {
        let url = format!("{}/v1/traces", self.otlp_url);
        assert_eq!(
            request("POST", &url, &[JSON], document.to_string().as_bytes())
                .unwrap()
                .status,
            200
        );
    }

    /// `command` ends in the binary, without its arguments.
    pub fn start_with(mut command: Command, folder: &Path) -> Running {
        command.args(
            "serve --listen 127.0.0.1:0 --otlp-http 127.0.0.1:0 --otlp-grpc 127.0.0.1:0".split(' '),
        );
        let mut process = command
            .current_dir(folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .take(4)
            .map(Result::unwrap);
        let last_words: Vec<String> = lines
            .map(|line| line.rsplit(' ').next().unwrap().to_owned())
            .collect();
        let [link, _, otlp, _] = &last_words[..] else {
            panic!("the server did not start: {:?}", process.wait())
        };
        let link = link.replace("localhost", "127.0.0.1");
        let url = link.split("/login").next().unwrap().to_owned();
        let mut running = Running {
            process,
            url,
            otlp_url: format!("http://{otlp}"),
            session: String::new(),
        };
        let entered = request("POST", &link, &[("origin", running.url.as_str())], b"").unwrap();
        running.session = entered.cookie();
        running
    }

    /// As a signed-in person. `route` is a method and a path.
    pub fn ask(&self, route: &str, body: Value) -> Reply {
        let (method, path) = route.split_once(' ').unwrap();
        let headers = [JSON, ("cookie", &self.session), ("origin", &self.url)];
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        request(
            method,
            &format!("{}{path}", self.url),
            &headers,
            body.as_bytes(),
        )
        .unwrap()
    }

    /// Over the hour of [`log_line`].
    pub fn query(&self, tool: &str, mut arguments: Value) -> Value {
        arguments["from"] = json!("2025-01-01T12:00:00Z");
        arguments["to"] = json!("2025-01-01T13:00:00Z");
        self.ask(&format!("POST /api/tools/{tool}"), arguments)
            .json()
    }

    pub fn send_log(&self, message: &str) -> Reply {
        request(
            "POST",
            &format!("{}/v1/logs", self.otlp_url),
            &[JSON],
            log_line(message).as_bytes(),
        )
        .unwrap()
    }

    pub fn signal(&mut self, name: &str) -> ExitStatus {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.process.id())])
                .status()
                .unwrap()
                .success()
        );
        self.process.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Result<Reply, ureq::Error> {
    let settings = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None);
    let request = axum::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let (parts, mut body) = settings
        .build()
        .new_agent()
        .run(request.body(body)?)?
        .into_parts();
    let text = String::from_utf8_lossy_owned(body.read_to_vec()?);
    Ok(Reply {
        status: parts.status.as_u16(),
        headers: parts.headers,
        text,
    })
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "never true: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
