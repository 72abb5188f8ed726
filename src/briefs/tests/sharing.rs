//! Callers share one computation, and a tool answers without its brief.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use sitrep_analysis::brief::{self, Episode, Links, Observed};
use sitrep_model::{
    Brief, Claim, Conclusion, Environment, HOUR, Patterns, Place, Result, SECOND, Sample, View,
    Window,
};
use tokio::time::{sleep, timeout};

use crate::briefs::cache::{BriefCache, BriefRequest, CacheKey, Freshness, SharedBrief};
use crate::briefs::sharing::ToolBrief;
use crate::testing::*;

/// What is observed of `api` when nothing was read.
fn nothing() -> Observed {
    let window = Window::ending(NOON, HOUR);
    let baseline = window.earlier(HOUR);
    Observed {
        window,
        episode: Episode { window, baseline },
        focus: Some("api".to_owned()),
        links: Links::new(Place::Explore, None, None),
        shifts: Vec::new(),
        silent: Vec::new(),
        services: Vec::new(),
        vitals: Vec::new(),
        edges: Vec::new(),
        stopped_logging: Vec::new(),
        cluster: None,
        gauges: Vec::new(),
        during: Sample::default(),
        before: Sample::default(),
        patterns: Patterns {
            baseline,
            total: 0,
            estimated: false,
            items: Vec::new(),
        },
        changes: Vec::new(),
        skipped: Vec::new(),
        unanswered: Vec::new(),
    }
}

/// Asks `second` seconds after noon, while telemetry changes every second.
fn request(service: &str, second: i64) -> BriefRequest {
    let now = NOON + second * SECOND;
    BriefRequest {
        key: CacheKey {
            environment: Environment::unnamed(),
            place: Place::Explore,
            service: Some(service.to_owned()),
            selected: None,
            last: None,
            change_count: 0,
        },
        now,
        window: Window::ending(now, HOUR),
        telemetry_revision: second,
    }
}

/// A cache whose briefs each take the same time.
struct Counted {
    cache: Arc<BriefCache>,
    cost: Duration,
    computations: Arc<AtomicUsize>,
}

impl Counted {
    fn costing(seconds: u64) -> Counted {
        Counted {
            cache: BriefCache::new(),
            cost: Duration::from_secs(seconds),
            computations: Arc::default(),
        }
    }

    async fn get(&self, request: BriefRequest) -> Result<Arc<SharedBrief>> {
        let compute = || {
            let computations = self.computations.clone();
            let cost = self.cost;
            async move {
                computations.fetch_add(1, Ordering::Relaxed);
                sleep(cost).await;
                Ok(brief::write(nothing()))
            }
        };
        self.cache
            .get_or_compute(&request, Freshness::TOOL, compute)
            .await
    }

    fn count(&self) -> usize {
        self.computations.load(Ordering::Relaxed)
    }
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_computation_which_outlives_those_who_give_up() {
    let slow = Counted::costing(40);
    let impatient =
        (0..8).map(|second| timeout(Duration::from_secs(12), slow.get(request("api", second))));
    assert!(join_all(impatient).await.iter().all(Result::is_err));
    sleep(Duration::from_secs(33)).await;
    slow.get(request("api", 45)).await.unwrap();
    assert_eq!(slow.count(), 1);
    assert!(slow.cache.take_finished_late());

    assert!(slow.cache.latest(&request("api", 200)).is_some());
    assert!(slow.cache.latest(&request("api", 900)).is_none());
    slow.get(request("api", 200)).await.unwrap();
    assert_eq!(slow.count(), 2);
    assert!(!slow.cache.take_finished_late());
}

#[tokio::test(start_paused = true)]
async fn a_quick_brief_has_the_telemetry_that_arrived_before_the_call() {
    let quick = Counted::costing(1);
    let later = async {
        sleep(Duration::from_millis(500)).await;
        join_all([1, 2, 3].map(|second| quick.get(request("api", second)))).await
    };
    let (first, later) = tokio::join!(quick.get(request("api", 0)), later);
    let first = first.unwrap();
    assert!(
        later
            .into_iter()
            .all(|it| !Arc::ptr_eq(&it.unwrap(), &first))
    );
    assert_eq!(quick.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_queued_brief_that_nobody_waits_for_is_not_computed() {
    let slow = Counted::costing(40);
    let abandoned = ["a", "b", "c", "d", "e"]
        .map(|service| timeout(Duration::from_secs(1), slow.get(request(service, 0))));
    join_all(abandoned).await;
    slow.get(request("f", 0)).await.unwrap();
    assert_eq!(slow.count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_computation_that_hangs_or_panics_is_an_error_and_is_tried_again() {
    let quick = Counted::costing(1);
    let wanted = request("api", 0);
    let hung = quick
        .cache
        .get_or_compute(&wanted, Freshness::TOOL, pending::<Result<Brief>>);
    assert!(hung.await.err().unwrap().message.contains("120 seconds"));
    let panicked = quick
        .cache
        .get_or_compute(&wanted, Freshness::TOOL, || async { panic!("broken") });
    assert!(panicked.await.err().unwrap().message.contains("broken"));
    assert!(quick.get(wanted).await.is_ok());
}

#[tokio::test]
async fn a_brief_that_is_not_ready_in_time_says_so() {
    let demo = Fixture::demo().await;
    let now = demo.clock().data_time;
    let view = View::at(Place::Incident(INCIDENT.into()));
    let subject = demo.sitrep.incidents.subject(now, &view).await.unwrap();
    let briefs = &demo.sitrep.briefs;
    // One computation that never ends for each turn.
    let stuck = ["a", "b"].map(|service| request(service, 0));
    let waits = stuck.iter().map(|wanted| {
        let wait = briefs
            .cache
            .get_or_compute(wanted, Freshness::TOOL, pending::<Result<Brief>>);
        Box::pin(wait)
    });
    let brief = tokio::select! {
        biased;
        _ = join_all(waits) => unreachable!(),
        brief = briefs.within(Duration::from_millis(10), now, &subject) => brief,
    };
    assert!(
        matches!(brief, ToolBrief::Unavailable(reason) if reason.contains("still being computed"))
    );
}

#[tokio::test]
async fn tools_answer_when_their_brief_fails() {
    let demo = Fixture::demo().await;
    let file = demo.folder.path().join("telemetry.db");
    let store = sqlx::SqlitePool::connect(&format!("sqlite:{}", file.display()))
        .await
        .unwrap();
    sqlx::raw_sql("UPDATE blocks SET outline = x'00', data = x'00'")
        .execute(&store)
        .await
        .unwrap();
    store.close().await;

    let failure = "The brief could not be computed.";
    let incident = demo.call("get_incident", json!({})).await;
    let brief = &incident["brief"];
    assert_eq!(incident["service"], "checkout-api", "{incident}");
    assert_eq!(
        (&brief["verdict"], &brief["unavailable"]),
        (&json!("inconclusive"), &json!(true))
    );
    assert!(brief["summary"].as_str().unwrap().starts_with(failure));
    let service = demo
        .call("get_service", json!({ "service": "checkout-api" }))
        .await;
    assert_eq!(service["dependencies"]["unavailable"], true, "{service}");
    assert!(service["version"].is_string() && service["hint"].as_str().unwrap().contains(failure));
}

#[test]
fn what_could_not_be_read_is_never_called_absent() {
    let gap = Claim::new(
        "Some of api's metrics were too large or too slow to read.",
        "/",
    );
    let reporting_for = |minutes: i64| {
        let points = (1..=minutes)
            .rev()
            .map(|ago| (NOON - ago * sitrep_model::MINUTE, 60.0));
        let series = sitrep_model::Series {
            source: String::new(),
            unit: String::new(),
            basis: String::new(),
            window: Window::ALL,
            step: sitrep_model::MINUTE,
            points: points.collect(),
            overall: None,
            provisional_from: None,
        };
        vec![brief::Vitals {
            service: "web".to_owned(),
            traffic: sitrep_analysis::onset::History {
                series,
                day_earlier: None,
            },
            others: Vec::new(),
        }]
    };
    for vitals in [vec![], reporting_for(120), reporting_for(30)] {
        let brief = brief::write(Observed {
            skipped: vec![gap.clone()],
            vitals,
            ..nothing()
        });
        let text = json!(brief).to_string();
        assert_eq!(brief.verdict, Conclusion::Inconclusive);
        assert!(brief.summary.text.ends_with(&gap.text), "{text}");
        for claim in [
            "no telemetry",
            "no requests",
            "No significant rise",
            "No service reports",
        ] {
            assert!(!text.contains(claim), "{text}");
        }
    }
}
