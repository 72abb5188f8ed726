//! Choosing a remedy after recovery, with and without an agent's proposal.

use serde_json::{Value, json};
use sitrep_model::{Approval, ErrorCode, Problem, Remediation, Remedy};

use super::outage::*;
use crate::testing::*;

async fn stored(live: &Fixture) -> Approval {
    live.sitrep.approvals.get(&"apr-1".into()).await.unwrap()
}

async fn recover(live: &Fixture) {
    traffic(live, "v2", 20..25, 0).await;
    verdict_at(live, 25).await;
}

async fn choose(live: &Fixture) -> Result<Remediation, Problem> {
    live.sitrep
        .gate
        .choose_remedy(live.clock(), &person(), &"apr-1".into(), Remedy::FixForward)
        .await
}

async fn recommend(live: &Fixture) -> Value {
    let options = json!({ "diagnosis": "A leak", "recommendation": "emergency_hotfix" });
    live.call("propose_remediation_options", options).await
}

#[tokio::test]
async fn a_person_chooses_once_after_recovery_without_any_proposal() {
    let live = rolled_back(8).await;
    assert!(!stored(&live).await.awaits_remedy());
    assert_eq!(choose(&live).await.unwrap_err().code, ErrorCode::Conflict);

    recover(&live).await;
    assert!(stored(&live).await.awaits_remedy());
    let chosen = choose(&live).await.unwrap();
    assert_eq!(chosen.recommendation, None);
    let approval = stored(&live).await;
    assert_eq!(approval.state.remediation(), Some(&chosen));
    assert!(!approval.awaits_remedy());
    let markdown = chosen.draft.unwrap().markdown;
    assert!(
        markdown.contains("The reason for the rollback, proposed by"),
        "{markdown}"
    );
    assert!(
        markdown.contains("not checked by Sitrep: Why"),
        "{markdown}"
    );
    assert_eq!(choose(&live).await.unwrap_err().code, ErrorCode::Conflict);

    let told = recommend(&live).await;
    assert_eq!(told["choice"], "fix_forward");
    assert_eq!(told["recommendation"], Value::Null);
}

#[tokio::test]
async fn a_recommendation_keeps_its_stored_form_and_its_value_in_results() {
    let live = rolled_back(8).await;
    recover(&live).await;
    assert_eq!(recommend(&live).await["recommendation"], "emergency_hotfix");
    live.tamper("UPDATE approvals SET remediation = json_set(remediation, '$.recommendation', 'keep_investigating')").await;
    assert!(stored(&live).await.awaits_remedy());
    let chosen = choose(&live).await.unwrap();
    assert_eq!(chosen.recommendation, Some(Remedy::KeepInvestigating));
    assert_eq!(chosen.diagnosis, "A leak");
}
