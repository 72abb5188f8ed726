//! A person's edits of the checks.

use sitrep_model::page::{CheckRow, SignaturePanel};
use sitrep_model::{CheckKind, CheckSubject, ErrorCode, FixVerdict, Result};

use super::shop::*;
use crate::signatures::CheckEdit;
use crate::testing::*;

fn errors(filter: &str) -> CheckEdit {
    CheckEdit {
        replaces: None,
        subject: CheckSubject {
            kind: CheckKind::Errors,
            filter: filter.parse().unwrap(),
            text: String::new(),
        },
        threshold: None,
    }
}

async fn save(live: &Fixture, edit: CheckEdit) -> Result<()> {
    live.sitrep
        .signatures
        .save_check(live.clock(), &person(), &id(), edit)
        .await
}

async fn remove(live: &Fixture, check: &CheckRow) -> Result<()> {
    let signatures = &live.sitrep.signatures;
    signatures
        .remove_check(live.clock(), &person(), &id(), &check.fields.key)
        .await
}

async fn derive_again(live: &Fixture) -> Result<()> {
    live.sitrep
        .signatures
        .derive_again(minute(live, 30), &person(), &id(), None)
        .await
}

async fn panel(live: &Fixture) -> SignaturePanel {
    let now = live.clock().data_time;
    live.sitrep
        .signatures
        .panel(now, &id())
        .await
        .unwrap()
        .unwrap()
}

#[tokio::test]
async fn an_edit_is_measured_and_logged_and_stays_until_the_checks_are_derived_again() {
    let live = incident().await;
    verdict(&live, "v2").await;
    let derived = panel(&live).await.checks;
    save(&live, errors("http.route=/cart")).await.unwrap();
    let edited = panel(&live).await;
    assert_eq!(edited.checks[3].warning, "Does not fire on the incident");
    assert_eq!(edited.checks[3].incident.text, "0% of 100 requests");
    assert_eq!(edited.verdicts, []);
    assert!(
        logged(&live).await[1]
            .starts_with("Added a check to the signature: Errors on any request where")
    );
    assert!(!follow(&live, 50).await);

    for check in &derived {
        remove(&live, check).await.unwrap();
    }
    assert_eq!(
        remove(&live, &derived[0]).await.unwrap_err().code,
        ErrorCode::Conflict
    );
    assert_eq!(verdict(&live, "v2").await, FixVerdict::NotExercised);
    remove(&live, &edited.checks[3]).await.unwrap();
    assert!(verify(&live, "v2", None).await.is_err());

    derive_again(&live).await.unwrap();
    assert_eq!(panel(&live).await.checks, derived);
    assert!(follow(&live, 50).await);
}

#[tokio::test]
async fn a_mistaken_check_is_refused() {
    let live = incident().await;
    let with_threshold = |threshold| CheckEdit {
        threshold: Some(threshold),
        ..errors("")
    };
    let mut without_text = errors("");
    without_text.subject.kind = CheckKind::Log;
    let twice = errors(&panel(&live).await.checks[0].fields.filter);
    for (edit, says) in [
        (errors("currncy=JPY"), "No stored request"),
        (errors("http.route=~'('"), "regular expression"),
        (with_threshold(100.0), "under 100"),
        (with_threshold(f64::NAN), "above 0"),
        (without_text, "needs a text"),
        (twice, "has that check already"),
    ] {
        let problem = save(&live, edit).await.unwrap_err();
        assert!(problem.message.contains(says), "{problem}");
    }
    assert_eq!(stored(&live, &id()).await.edited_by, None);
}

#[tokio::test]
async fn after_retention_a_threshold_can_be_changed_and_the_checks_cannot_be_derived_away() {
    let live = incident().await;
    let first = panel(&live).await.checks.remove(0);
    expire_telemetry(&live).await;
    let stricter = CheckEdit {
        replaces: Some(first.fields.key),
        threshold: Some(0.5),
        ..errors(&first.fields.filter)
    };
    save(&live, stricter).await.unwrap();
    assert_eq!(
        derive_again(&live).await.unwrap_err().code,
        ErrorCode::Conflict
    );
    let changed = panel(&live).await.checks.remove(0);
    assert_eq!(changed.rule, "Fires above 0.5%, needs 20 requests");
    assert_eq!(changed.incident.text, "100% of 100 requests");
}
