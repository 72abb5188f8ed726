//! The lab's checkout and payment services. Each runs as a process of its own, and exports OTLP.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use prost::Message;
use sitrep_otlp::wire::{self, text_attributes};
use tokio::net::TcpListener;

use super::names::{CHECKOUT, FIX_SUFFIX, GOOD_RELEASE, TIME_HEADER};

const EXPORT_INTERVAL: Duration = Duration::from_millis(250);
const SPAN_KIND_SERVER: i32 = 2;
const SPAN_KIND_CLIENT: i32 = 3;

#[derive(clap::Args, Clone)]
pub struct Arguments {
    pub name: String,
    pub release: String,
    pub listen: SocketAddr,
    /// Where OTLP goes.
    pub collector: String,
    /// The payment service.
    pub payment: Option<SocketAddr>,
}

struct Process {
    arguments: Arguments,
    client: reqwest::Client,
    unsent: Mutex<Batch>,
    exporting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Batch {
    spans: Vec<wire::Span>,
    log_records: Vec<wire::LogRecord>,
}

/// A span that has not ended.
struct ActiveSpan {
    span: wire::Span,
    started: Instant,
}

fn random<const N: usize>() -> Vec<u8> {
    let mut bytes = [1; N];
    let _ = getrandom::fill(&mut bytes);
    bytes.to_vec()
}

impl ActiveSpan {
    fn new(
        name: &str,
        kind: i32,
        trace_id: Vec<u8>,
        parent_span_id: Vec<u8>,
        start_time_unix_nano: u64,
    ) -> ActiveSpan {
        ActiveSpan {
            span: wire::Span {
                trace_id,
                span_id: random::<8>(),
                parent_span_id,
                name: name.to_owned(),
                kind,
                start_time_unix_nano,
                ..Default::default()
            },
            started: Instant::now(),
        }
    }

    fn for_request(name: &str, headers: &HeaderMap) -> ActiveSpan {
        let text = |name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let id = |position| {
            text("traceparent")
                .split('-')
                .nth(position)
                .and_then(|id| hex::decode(id).ok())
        };
        let now = || {
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos() as u64
        };
        let start = text(TIME_HEADER).parse().unwrap_or_else(|_| now());
        ActiveSpan::new(
            name,
            SPAN_KIND_SERVER,
            id(1).unwrap_or_else(random::<16>),
            id(2).unwrap_or_default(),
            start,
        )
    }

    fn now(&self) -> u64 {
        self.span.start_time_unix_nano + self.started.elapsed().as_nanos() as u64
    }
}

impl Process {
    fn end(&self, active: ActiveSpan, outcome: Result<&str, &str>) -> StatusCode {
        let status = if outcome.is_ok() {
            StatusCode::OK
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        let end = active.now();
        let mut span = active.span;
        let (method, route) = span.name.split_once(' ').unwrap_or_default();
        let kind_attribute = if span.kind == SPAN_KIND_CLIENT {
            ("server.address", "payment")
        } else {
            ("http.route", route)
        };
        span.attributes = text_attributes(&[
            ("http.request.method", method),
            kind_attribute,
            ("http.response.status_code", status.as_str()),
        ]);
        span.end_time_unix_nano = end;
        span.status = outcome.err().map(|message| wire::Status {
            message: message.to_owned(),
            code: wire::STATUS_ERROR,
        });
        let log = wire::LogRecord {
            time_unix_nano: end,
            severity_text: if outcome.is_ok() { "INFO" } else { "ERROR" }.to_owned(),
            body: Some(outcome.unwrap_or_else(|message| message).into()),
            trace_id: span.trace_id.clone(),
            span_id: span.span_id.clone(),
            ..Default::default()
        };
        let mut unsent = self.unsent.lock().unwrap_or_else(PoisonError::into_inner);
        if span.kind == SPAN_KIND_SERVER {
            unsent.log_records.push(log);
        }
        unsent.spans.push(span);
        status
    }

    async fn export(&self) {
        let _one_at_a_time = self.exporting.lock().await;
        let Batch { spans, log_records } =
            std::mem::take(&mut *self.unsent.lock().unwrap_or_else(PoisonError::into_inner));
        if spans.is_empty() {
            return;
        }
        let Arguments {
            name,
            release,
            collector,
            ..
        } = &self.arguments;
        let attributes = [
            ("service.name", name.as_str()),
            ("service.version", release),
        ];
        let resource = || {
            Some(wire::Resource {
                attributes: text_attributes(&attributes),
            })
        };
        let traces = wire::ResourceSpans {
            resource: resource(),
            scope_spans: vec![wire::ScopeSpans { spans }],
        };
        let logs = wire::ResourceLogs {
            resource: resource(),
            scope_logs: vec![wire::ScopeLogs { log_records }],
        };
        for (signal, resource) in [
            ("traces", traces.encode_to_vec()),
            ("logs", logs.encode_to_vec()),
        ] {
            // Either request is a message whose first field holds the resources.
            let mut body = Vec::new();
            prost::encoding::bytes::encode(1, &resource, &mut body);
            let request = self
                .client
                .post(format!("{collector}/v1/{signal}"))
                .header("content-type", "application/x-protobuf");
            // What cannot be exported is lost, as with any SDK.
            let _ = request.body(body).send().await;
        }
    }
}

async fn charge(State(process): State<Arc<Process>>, headers: HeaderMap) -> StatusCode {
    let request = ActiveSpan::for_request("POST /charge", &headers);
    tokio::time::sleep(Duration::from_millis(4 + u64::from(random::<1>()[0] % 8))).await;
    process.end(request, Ok("card charged"))
}

async fn coupons(State(process): State<Arc<Process>>, headers: HeaderMap) -> StatusCode {
    let request = ActiveSpan::for_request("GET /coupons", &headers);
    process.end(request, Ok("coupons listed"))
}

async fn cart(
    State(process): State<Arc<Process>>,
    headers: HeaderMap,
) -> (StatusCode, &'static str) {
    let request = ActiveSpan::for_request("GET /cart", &headers);
    let release = &process.arguments.release;
    if release != GOOD_RELEASE && !release.ends_with(FIX_SUFFIX) {
        let failure = "cart total failed: no currency for a cart without a discount";
        return (process.end(request, Err(failure)), failure);
    }
    let call = ActiveSpan::new(
        "POST /charge",
        SPAN_KIND_CLIENT,
        request.span.trace_id.clone(),
        request.span.span_id.clone(),
        request.now(),
    );
    let context = format!(
        "00-{}-{}-01",
        hex::encode(&call.span.trace_id),
        hex::encode(&call.span.span_id)
    );
    let url = format!(
        "http://{}/charge",
        process
            .arguments
            .payment
            .unwrap_or(process.arguments.listen)
    );
    let charged = process
        .client
        .post(url)
        .header("traceparent", context)
        .header(TIME_HEADER, call.now())
        .send()
        .await;
    let outcome = if charged.is_ok_and(|reply| reply.status().is_success()) {
        Ok("cart checked out")
    } else {
        Err("payment did not answer")
    };
    process.end(call, outcome);
    (
        process.end(request, outcome),
        outcome.unwrap_or_else(|message| message),
    )
}

/// Runs one service, and prints its address once it listens. It exits when its stdin closes, and so with the lab,
/// however that ends.
pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    anyhow::ensure!(
        arguments.listen.ip().is_loopback(),
        "the lab's services listen only on loopback"
    );
    let listener = TcpListener::bind(arguments.listen).await?;
    let routes = match (arguments.name.as_str(), arguments.release.as_str()) {
        (CHECKOUT, GOOD_RELEASE) => Router::new().route("/cart", get(cart)),
        (CHECKOUT, _) => Router::new()
            .route("/cart", get(cart))
            .route("/coupons", get(coupons)),
        _ => Router::new().route("/charge", post(charge)),
    };
    let client = sitrep_http::client_builder()
        .no_proxy()
        .timeout(Duration::from_secs(10))
        .build()?;
    let process = Arc::new(Process {
        arguments,
        client,
        unsent: Mutex::default(),
        exporting: Default::default(),
    });
    println!("{}", listener.local_addr()?);
    let exporter = process.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(EXPORT_INTERVAL).await;
            exporter.export().await;
        }
    });
    let (closed, on_closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(std::io::stdin().read(&mut [0]).is_ok()));
    tokio::select! {
        served = axum::serve(listener, routes.with_state(process.clone())).into_future() => served?,
        _ = on_closed => {}
    }
    process.export().await;
    Ok(())
}
