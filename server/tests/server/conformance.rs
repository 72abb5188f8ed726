//! What every executor has to do, tried through the gate.

use std::assert_matches;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use sitrep_core::access::PasskeyInput;
use sitrep_core::gate::PlanChange;
use sitrep_core::tools::{Caller, dispatch};
use sitrep_core::{Settings, Sitrep};
use sitrep_executors::{ManagedService, SendOutcome, ServiceSettings};
use sitrep_model::{Actor, Approval, ApprovalStatus, ErrorCode, Member, Policies, Policy, Rights};
use tempfile::TempDir;

pub const SERVICE: &str = "checkout";

/// A deploy system, as a test sees it from outside.
pub trait System {
    /// Whether Sitrep can ask it what runs. If not, its pipeline reports each deploy.
    const KEEPS_HISTORY: bool;

    async fn deploy(&self, version: &str);

    async fn running(&self) -> String;

    /// Whatever it takes for a rollout to get on.
    async fn help_along(&self, _gate: &Gate, _approval: &Approval) {}
}

pub fn managed(settings: Value) -> ManagedService {
    serde_json::from_value::<ServiceSettings>(settings)
        .unwrap()
        .build()
        .unwrap()
}

pub struct Gate {
    pub sitrep: Arc<Sitrep>,
    pub member: Member,
    _folder: TempDir,
}

impl Gate {
    pub async fn new(managed: ManagedService) -> Gate {
        let folder = TempDir::new().unwrap();
        let settings = Settings {
            origin: "http://localhost".to_owned(),
            policies: Policies {
                policy: Policy::CLICK,
                ..Policies::default()
            },
            services: [(SERVICE.into(), managed)].into(),
            ..Settings::default()
        };
        let sitrep = Sitrep::open(folder.path(), settings).await.unwrap();
        let member = sitrep
            .access
            .ensure_member(sitrep.clock(), "Tester", None)
            .await
            .unwrap();
        Gate {
            sitrep: Arc::new(sitrep),
            member,
            _folder: folder,
        }
    }

    pub async fn report(&self, version: &str) {
        let report = serde_json::from_value(
            json!({ "service": SERVICE, "kind": "deploy", "version": version }),
        )
        .unwrap();
        self.sitrep
            .changes
            .report(self.sitrep.clock(), &Actor::Sitrep, report)
            .await
            .unwrap();
    }

    pub async fn propose(&self, version: &str) -> Value {
        let arguments =
            json!({ "service": SERVICE, "to_version": version, "reason": "Why" }).to_string();
        dispatch(
            &self.sitrep,
            self.sitrep.clock(),
            Caller::new(Actor::agent("Agent"), Rights::AGENT),
            "propose_rollback",
            arguments,
        )
        .await
    }

    pub async fn approve(&self, id: &str) -> Result<(), ErrorCode> {
        let revision = self
            .sitrep
            .approvals
            .get(&id.into())
            .await
            .unwrap()
            .revision;
        let seen = PlanChange {
            revision: Some(revision),
            ..PlanChange::default()
        };
        let approved = self
            .sitrep
            .gate
            .approve(
                self.sitrep.clock(),
                &self.member,
                &id.into(),
                &seen,
                None,
                &PasskeyInput::Nothing,
            )
            .await;
        approved.map(drop).map_err(|problem| problem.code)
    }

    pub async fn execute(&self, id: &str) -> Approval {
        self.sitrep
            .gate
            .execute(self.sitrep.clock(), &id.into())
            .await
            .unwrap()
    }

    /// Proposes, approves and sends.
    pub async fn begin(&self, version: &str) -> Approval {
        let proposed = self.propose(version).await;
        let id = proposed["approval_id"]
            .as_str()
            .unwrap_or_else(|| panic!("{proposed}"));
        self.approve(id).await.unwrap();
        self.execute(id).await
    }

    pub async fn until_over(
        &self,
        mut approval: Approval,
        meanwhile: impl AsyncFn(&Approval),
    ) -> Approval {
        for _ in 0..600 {
            if approval.status() != ApprovalStatus::Executing {
                return approval;
            }
            meanwhile(&approval).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.sitrep
                .gate
                .poll_rollouts(self.sitrep.clock())
                .await
                .unwrap();
            approval = self.sitrep.approvals.get(&approval.id).await.unwrap();
        }
        panic!("it never ended: {approval:?}");
    }
}

/// Leaves the system at v1, after v2, v3 and v4. Returns the request that took it there.
pub async fn conform<S: System>(system: &S, managed: ManagedService) -> (Gate, Approval) {
    let gate = Gate::new(managed.clone()).await;
    let deploy = async |version| {
        system.deploy(version).await;
        if !S::KEEPS_HISTORY {
            gate.report(version).await;
        }
    };
    deploy("v1").await;
    deploy("v2").await;
    assert_eq!(gate.propose("v7").await["error"]["code"], "NOT_FOUND");
    assert_eq!(
        gate.propose("v2").await["error"]["code"],
        "INVALID_ARGUMENTS"
    );
    assert_eq!(gate.propose("v1").await["from_version"], "v2");
    let first = gate.execute("apr-1").await;
    assert_eq!(
        (first.status(), system.running().await.as_str()),
        (ApprovalStatus::Pending, "v2")
    );

    deploy("v3").await;
    assert_eq!(gate.approve("apr-1").await, Err(ErrorCode::PlanStale));
    assert_eq!(gate.propose("v1").await["revision"], 2);
    gate.approve("apr-1").await.unwrap();
    deploy("v4").await;
    let refusal = gate.execute("apr-1").await.refusal().unwrap();
    assert!(
        refusal.code == ErrorCode::PlanStale && refusal.message.contains("v4"),
        "{refusal}"
    );
    if S::KEEPS_HISTORY {
        let sent = managed
            .executor
            .send("past the gate", &first.steps()[0].command)
            .await;
        assert_matches!(sent, SendOutcome::Overtaken(_));
    }
    assert_eq!(system.running().await, "v4");

    let done = gate
        .until_over(gate.begin("v1").await, async |approval| {
            system.help_along(&gate, approval).await
        })
        .await;
    assert_eq!(
        (
            done.status(),
            done.revision,
            system.running().await.as_str()
        ),
        (ApprovalStatus::Executed, 3, "v1"),
        "{done:?}"
    );
    assert_eq!(
        gate.sitrep
            .targets
            .current_state(
                &gate
                    .sitrep
                    .telemetry
                    .recorded_service(None, SERVICE)
                    .await
                    .unwrap()
            )
            .await
            .unwrap()
            .version,
        "v1"
    );
    assert_eq!(gate.execute("apr-1").await, done);
    (gate, done)
}
