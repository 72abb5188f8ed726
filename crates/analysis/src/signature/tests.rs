use sitrep_model::{CheckFigures, CheckKind, CheckSubject, Filter, FixVerdict, SignatureCheck};

use super::*;

fn failing(failed: usize, requests: usize) -> CheckFigures {
    CheckFigures {
        requests,
        failed,
        value: 100.0 * failed as f64 / requests.max(1) as f64,
        ..CheckFigures::default()
    }
}

fn timed(requests: usize, median: f64, p95: f64) -> CheckFigures {
    CheckFigures {
        requests,
        value: p95,
        median_ms: Some(median),
        ..CheckFigures::default()
    }
}

fn check(kind: CheckKind, incident: CheckFigures, calm: CheckFigures) -> SignatureCheck {
    let subject = CheckSubject {
        kind,
        filter: Filter::NONE,
        text: String::new(),
    };
    calibrate(subject, incident, calm, None)
}

fn slices(rows: &[(&str, CheckFigures)]) -> Vec<Slice> {
    let slice = |(value, figures): &(&str, CheckFigures)| Slice {
        value: (*value).to_owned(),
        figures: *figures,
    };
    rows.iter().map(slice).collect()
}

#[test]
fn a_rarer_fault_needs_more_requests() {
    let needed =
        |failed| check(CheckKind::Errors, failing(failed, 1000), failing(0, 1000)).requests_needed;
    assert_eq!([1000, 180, 20].map(needed), [20, 47, 776]);
}

#[test]
fn a_version_as_bad_as_the_incident_is_hardly_ever_quiet_and_a_sound_one_hardly_ever_fires() {
    let mut random = fastrand::Rng::with_seed(7);
    for (faulty, calm) in [(900, 0), (180, 8), (50, 2), (600, 150)] {
        let check = check(
            CheckKind::Errors,
            failing(faulty, 1000),
            failing(calm, 1000),
        );
        let mut count = |per_thousand: usize, outcome: Outcome| {
            let mut trial = || {
                let requests = random.usize(1..2 * check.requests_needed);
                let failed = (0..requests).filter(|_| random.usize(..1000) < per_thousand);
                judge(&check, &failing(failed.count(), requests))
            };
            (0..2000).filter(|_| trial() == outcome).count()
        };
        assert!(count(faulty, Outcome::Quiet) <= 2, "{check:?}");
        assert!(count(calm, Outcome::Fires) <= 2, "{check:?}");
        assert!(count(calm, Outcome::Quiet) > 900, "{check:?}");
    }
}

#[test]
fn a_cold_start_is_not_the_slowness_and_failing_fast_is_no_fix() {
    let check = check(
        CheckKind::Latency,
        timed(500, 900.0, 2000.0),
        timed(500, 40.0, 80.0),
    );
    assert_eq!((check.threshold, check.requests_needed), (400.0, 20));
    assert_eq!(
        judge(&check, &timed(30, 40.0, 1500.0)),
        Outcome::MayBeChance
    );
    assert_eq!(judge(&check, &timed(12, 800.0, 1500.0)), Outcome::Fires);
    assert_eq!(judge(&check, &timed(30, 40.0, 90.0)), Outcome::Quiet);
    let failing_fast = CheckFigures {
        failed: 30,
        ..timed(30, 1.0, 2.0)
    };
    assert_eq!(judge(&check, &failing_fast), Outcome::TooFewSucceeded);
}

#[test]
fn checks_that_the_incident_would_pass_never_say_fixed() {
    let blind = check(CheckKind::Errors, failing(0, 500), failing(0, 500));
    let sharp = check(CheckKind::Errors, failing(400, 500), failing(0, 500));
    assert_eq!(fit(&blind), Fit::MissesIncident);
    let quiet = [FixVerdict::Fixed; 2];
    assert_eq!(
        verdict(&[blind.clone(), blind.clone()], &quiet),
        FixVerdict::NotExercised
    );
    assert_eq!(verdict(&[blind, sharp], &quiet), FixVerdict::Fixed);
}

#[test]
fn an_operation_that_always_failed_or_hardly_matters_is_left_out() {
    let incident = slices(&[
        ("GET /legacy", failing(300, 1000)),
        ("POST /pay", failing(400, 1000)),
        ("POST /new", failing(150, 200)),
        ("GET /rare", failing(20, 20)),
    ]);
    let calm = slices(&[
        ("GET /legacy", failing(290, 1000)),
        ("POST /pay", failing(2, 1000)),
        ("GET /rare", failing(0, 20)),
    ]);
    assert_eq!(
        worsened(CheckKind::Errors, &incident, &calm),
        ["POST /pay", "POST /new"]
    );
}

#[test]
fn a_cohort_has_most_of_the_trouble_and_can_be_met_again() {
    let values = |kind, rows: &[(&str, CheckFigures)]| {
        cohort(kind, slices(rows)).map(|it| it.values.join(" "))
    };
    let sound = ("USD", failing(3, 600));
    let errors = |rows: &[(&str, CheckFigures)]| values(CheckKind::Errors, rows);
    let two = [sound, ("JPY", failing(50, 50)), ("KRW", failing(40, 40))];
    assert_eq!(errors(&two).as_deref(), Some("JPY KRW"));
    assert_eq!(
        errors(&[("USD", failing(180, 600)), ("JPY", failing(20, 50))]),
        None
    );
    assert_eq!(errors(&[sound, ("order-88213", failing(50, 50))]), None);
    let slow = [
        ("free", timed(300, 20.0, 60.0)),
        ("business", timed(40, 900.0, 1200.0)),
    ];
    assert_eq!(
        values(CheckKind::Latency, &slow).as_deref(),
        Some("business")
    );
}

#[test]
fn a_key_of_a_build_a_place_an_id_or_an_outcome_makes_no_cohort() {
    let barred = "service.version app.version git.sha k8s.pod.name host.name cloud.availability_zone node \
        service.instance.id deployment.environment.name env user.id userId customer_id url.path client.address \
        http.response.status_code error.type payment.result http.route";
    for key in barred.split(' ') {
        assert!(!is_cohort_key(key), "{key}");
    }
    for key in [
        "customer.tier",
        "cart.currency",
        "paymentMethod",
        "http.request.header.x-plan",
    ] {
        assert!(is_cohort_key(key), "{key}");
    }
}
