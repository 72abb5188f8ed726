//! The form of a command's payload that may be shown or exported.

use crate::argo_cd::{self, ArgoCdSettings};
use crate::argo_rollouts::ArgoRolloutsSettings;
use crate::executor::ExecutorSettings;
use crate::flux::FluxSettings;
use crate::helm;
use crate::kubernetes::KubernetesSettings;
use crate::kubernetes::mask::mask_patch;

/// Returns `payload` without its secrets, given the name of the executor that drafted it. The result is for reading:
/// it must never be sent, or stored in place of the payload. Masking it again changes nothing.
pub fn mask_payload(executor: &str, payload: &str) -> String {
    match executor {
        KubernetesSettings::NAME | ArgoRolloutsSettings::NAME => mask_patch(payload),
        // A GitOps executor's payload can be that of the workload's executor inside it.
        ArgoCdSettings::NAME => argo_cd::mask_patch(payload).unwrap_or_else(|| mask_patch(payload)),
        FluxSettings::NAME if !helm::is_command(payload) => mask_patch(payload),
        // Helm's arguments name a revision and no values. The others keep their credentials in headers and addresses.
        _ => payload.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_payload_that_can_be_a_patch_is_masked() {
        let payload = "./deploy checkout v1";
        for executor in ["by_hand", "cloudflare", "helm", "webhook"] {
            assert_eq!(mask_payload(executor, payload), payload);
        }
        for executor in ["argo_cd", "argo_rollouts", "flux", "kubernetes"] {
            assert!(!mask_payload(executor, payload).contains("deploy"));
        }
        let helm_command = r#"["rollback","checkout","1"]"#;
        assert_eq!(mask_payload("flux", helm_command), helm_command);
    }
}
