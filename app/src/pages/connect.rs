//! How to send telemetry, alerts and changes to this very server, with settings to copy.

use std::net::SocketAddr;

use leptos::prelude::*;
use sitrep_model::Permission;

use super::functions::{SendTestNotices, Tested, load_connect};
use crate::state::session;
use crate::ui::{Card, Copyable, Empty, Form, FormAction, Page, PageHead, use_page};

const TOKEN_HEADER: &str =
    "\nexport OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$SITREP_TOKEN\"";
const RULE: &str =
    "[[rules]]\nservice = \"my-service\"\nmetric = \"error_rate\"\nabove = 5\nfor = \"5m\"";

const SLACK: &str = "[[notify]]\nformat = \"slack\"\ntoken = { env = \"SLACK_BOT_TOKEN\" }\nchannel = \"C0123456789\"";
const TEAMS: &str = "[[notify]]\nformat = \"teams\"\nurl = { env = \"TEAMS_WEBHOOK\" }";
const WEBHOOK: &str = "[[notify]]\nurl = { env = \"NOTICE_WEBHOOK\" }";
const PAGERDUTY: &str = "[[notify]]\nformat = \"pagerduty\"\ntoken = { env = \"PAGERDUTY_API_KEY\" }\nfrom = \"on-call@example.com\"";
const MANIFEST: &str = "display_information: { name: Sitrep }\nfeatures: { bot_user: { display_name: Sitrep } }\n\
    oauth_config: { scopes: { bot: [chat:write, channels:history, groups:history] } }";
const GITHUB: &str = "[github]\ntoken = { env = \"GITHUB_TOKEN\" }\nsecret = { env = \"GITHUB_WEBHOOK_SECRET\" }\n\n\
    [services.my-service]\nrepository = \"https://github.com/example/my-service\"";

struct Endpoint {
    url: String,
    needs_token: bool,
}

impl Endpoint {
    /// A listener on every interface is reached under the name that people use for the server.
    fn of(listener: SocketAddr, page_url: &str) -> Endpoint {
        let authority = page_url.split('/').nth(2).unwrap_or_default();
        let host = authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(authority, |it| it.0);
        let url = match listener.ip().is_unspecified() {
            true => format!("http://{host}:{}", listener.port()),
            false => format!("http://{listener}"),
        };
        Endpoint {
            url,
            needs_token: !listener.ip().is_loopback(),
        }
    }

    fn sdk_settings(&self, protocol: &str) -> String {
        format!(
            "export OTEL_EXPORTER_OTLP_ENDPOINT={}\nexport OTEL_EXPORTER_OTLP_PROTOCOL={protocol}{}\n\
             export OTEL_RESOURCE_ATTRIBUTES=service.name=my-service,service.version=1.0.0",
            self.url,
            if self.needs_token { TOKEN_HEADER } else { "" },
        )
    }

    fn collector_settings(&self) -> String {
        let token = "\n    headers: { authorization: \"Bearer ${env:SITREP_TOKEN}\" }";
        let pipelines = ["traces", "logs", "metrics"].map(|signal| {
            format!("\n    {signal}: {{ receivers: [otlp], exporters: [otlphttp/sitrep] }}")
        });
        format!(
            "exporters:\n  otlphttp/sitrep:\n    endpoint: {}{}\nservice:\n  pipelines:{}",
            self.url,
            if self.needs_token { token } else { "" },
            pipelines.concat(),
        )
    }
}

fn recipe(name: &'static str, about: impl Into<String>, settings: String) -> AnyView {
    view! {
        <section class="recipe commands" aria-label=name>
            <div>
                <h3>{name}</h3>
                <p class="muted">{about.into()}</p>
            </div>
            <Copyable text=settings />
        </section>
    }
    .into_any()
}

#[component]
fn Notices() -> impl IntoView {
    let outcomes = RwSignal::new(Vec::new());
    let test = FormAction::<SendTestNotices>::on_success(move |tested: &Tested| {
        outcomes.try_set(tested.outcomes.clone());
    });
    let line = |outcome: Result<String, String>| match outcome {
        Ok(sentence) => view! { <p>{sentence}</p> }.into_any(),
        Err(sentence) => view! { <p class="problem">{sentence}</p> }.into_any(),
    };
    view! {
        <Card
            heading="Get the likely cause in chat"
            remark="Add one to the --config file, and restart"
        >
            {recipe(
                "Slack app",
                "Create an app from this manifest, install it, and invite it to the channel.",
                MANIFEST.to_owned(),
            )}
            {recipe(
                "Slack",
                "One thread for each incident, with that app's bot token.",
                SLACK.to_owned(),
            )}
            {recipe(
                "PagerDuty notes",
                "The brief, on each incident that PagerDuty's webhook has reported.",
                PAGERDUTY.to_owned(),
            )}
            {recipe("Teams", "The address of a workflow's webhook.", TEAMS.to_owned())}
            {recipe("Webhook", "Each notice as JSON.", WEBHOOK.to_owned())}
            <Form action=test class="stack padded" needs=Permission::Administer>
                <p>
                    <button class="button">"Send a test to each"</button>
                </p>
                <div aria-live="polite">
                    {move || outcomes.get().into_iter().map(line).collect_view()}
                </div>
            </Form>
        </Card>
    }
}

#[component]
pub fn ConnectPage() -> impl IntoView {
    view! {
        <Page read=use_page(load_connect) title=|_| "Connect".to_owned() let:is_receiving>
            <Instructions is_receiving />
        </Page>
    }
}

#[component]
pub fn Instructions(#[prop(into)] is_receiving: Signal<bool>) -> impl IntoView {
    let session = session();
    if session.scenario.is_some() {
        return view! {
            <Empty heading="This server takes no data">
                "The demo makes up its own. Run " <code>"sitrep serve"</code> " for yours."
            </Empty>
        }
        .into_any();
    }
    let url = &session.url;
    let addresses = &session.addresses;
    let grpc = addresses
        .otlp_grpc
        .map(|listener| Endpoint::of(listener, url));
    let http = addresses
        .otlp_http
        .map(|listener| Endpoint::of(listener, url));
    let http = http.unwrap_or(Endpoint {
        url: url.clone(),
        needs_token: true,
    });
    let reach = |endpoint: &Endpoint| match endpoint.needs_token {
        true => "It needs the token.",
        false => "On this machine, it needs no token.",
    };

    let mut telemetry = vec![recipe(
        "SDK over HTTP",
        format!("Set these, then start your service. {}", reach(&http)),
        http.sdk_settings("http/protobuf"),
    )];
    telemetry.extend(
        grpc.as_ref()
            .map(|grpc| recipe("SDK over gRPC", reach(grpc), grpc.sdk_settings("grpc"))),
    );
    telemetry.extend([
        recipe(
            "Collector",
            "Add the exporter to each pipeline, beside those that it has.",
            http.collector_settings(),
        ),
        recipe(
            "Files",
            "OTLP files, as the Collector writes them.",
            session.command("import traces.jsonl"),
        ),
    ]);
    let alerts = vec![
        recipe(
            "Alertmanager",
            "Add the webhook to the receiver that pages you, and put the token in that file.",
            format!(
                "receivers:\n  - name: on-call\n    webhook_configs:\n      - url: {url}/api/alerts/alertmanager\n        \
                 http_config:\n          authorization: {{ credentials_file: /etc/alertmanager/sitrep-token }}"
            ),
        ),
        recipe(
            "Grafana",
            "A webhook contact point, with the token as its Authorization credentials.",
            format!("{url}/api/alerts/grafana"),
        ),
        recipe(
            "PagerDuty",
            "A generic webhook (v3). Put its secret in the --config file, as pagerduty_secret under [alerts].",
            format!("{url}/api/alerts/pagerduty"),
        ),
        recipe(
            "Threshold rule",
            "If you have none of those: add it to the --config file, and restart.",
            RULE.to_owned(),
        ),
    ];
    let pipeline = recipe(
        "CI pipeline",
        "After each deploy. Use kind=flag or kind=config for other changes.",
        format!(
            "curl --fail-with-body --retry 3 {url}/api/changes \\\n  -H \"Authorization: Bearer $SITREP_TOKEN\" \\\n  \
             -d kind=deploy -d service=my-service --data-urlencode \"version=$VERSION\""
        ),
    );
    let github = (
        recipe(
            "GitHub",
            "Shows each deployment's commits. Add it to the --config file.",
            GITHUB.to_owned(),
        ),
        recipe(
            "GitHub webhook",
            "To report deployments too, send it deployment statuses, with that secret.",
            format!("{url}/api/changes/github"),
        ),
    );
    let token = recipe(
        "Ingest token",
        format!("Run this on the server. With it, {url} takes OTLP over HTTP too."),
        format!(
            "export SITREP_TOKEN=$({})",
            session.command("token create --role ingest")
        ),
    );
    let token = view! {
        <Card heading="Make a token" remark="It can send, but never read or approve">
            {token}
        </Card>
    };
    let telemetry = view! {
        <Card heading="Send telemetry" remark="Any one of these">
            {telemetry}
        </Card>
    };
    let mut first = vec![telemetry.into_any(), token.into_any()];
    // The quickest way to a first result leads.
    if http.needs_token {
        first.reverse();
    }
    let words = move || {
        if is_receiving.get() {
            ("Connect", "status connected", "Telemetry has arrived")
        } else {
            let state = "Listening. This page changes when the first data arrives";
            ("Waiting for telemetry", "status listening", state)
        }
    };
    view! {
        <div class="page">
            <PageHead title=Signal::derive(move || words().0.to_owned())>
                <span class=move || words().1>{move || words().2}</span>
            </PageHead>
            {first}
            <Card
                heading="Open incidents from alerts"
                remark="An alert's service label says where it belongs"
            >
                {alerts}
            </Card>
            <Card heading="Mark changes" remark="They show on charts and timelines">
                {pipeline}
                {github}
            </Card>
            <Notices />
        </div>
    }
    .into_any()
}
