use super::*;

fn traffic(rows: &[(&str, f64, f64)]) -> Traffic {
    let row = |&(name, requests, error_percent): &(&str, f64, f64)| Figures {
        name: name.to_owned(),
        requests,
        error_percent,
    };
    Traffic {
        rows: rows.iter().map(row).collect(),
        p95_ms: None,
    }
}

#[test]
fn an_endpoint_is_missing_only_if_the_target_would_have_met_it() {
    let current = traffic(&[
        ("GET /cart", 900.0, 0.0),
        ("GET /coupons", 90.0, 0.0),
        ("POST /gift", 10.0, 0.0),
        ("GET", 50.0, 0.0),
        ("GET NOT_FOUND", 50.0, 0.0),
        ("GET /once", 1.0, 0.0),
    ]);
    let missing = |served: f64| {
        let target = traffic(&[("GET /cart", served, 0.0)]);
        names(&never_served(&current, &target))
    };
    assert_eq!(missing(50_000.0), "GET /coupons and POST /gift");
    assert_eq!(missing(100.0), "GET /coupons");
    assert_eq!(missing(5.0), "");
}

#[test]
fn a_dependency_is_gone_only_if_it_answers_nobody() {
    let target = traffic(&[
        ("kept", 50.0, 0.0),
        ("shared", 50.0, 0.0),
        ("refusing", 50.0, 0.0),
        ("retired", 50.0, 0.0),
        ("never worked", 50.0, 100.0),
    ]);
    let own = traffic(&[("kept", 50.0, 100.0)]);
    let everyone = traffic(&[("shared", 9.0, 0.0), ("refusing", 9.0, 100.0)]);
    assert_eq!(
        names(&gone_dependencies(&target, &own, &everyone)),
        "refusing and retired"
    );
}

#[test]
fn the_targets_errors_are_weighed_by_todays_requests() {
    let current = traffic(&[("a", 10.0, 0.0), ("b", 90.0, 0.0), ("new", 50.0, 0.0)]);
    let target = traffic(&[("a", 900.0, 10.0), ("b", 100.0, 0.0)]);
    let percent = target.error_percent_for(&current, |row| row.requests);
    assert_eq!(percent, Some(1.0));
}
