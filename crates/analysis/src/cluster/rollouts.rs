//! What a rollout changed.

use sitrep_model::{ClusterObject, ObjectState, PodTemplate, TemplateField};

use super::inventory::Cluster;

/// Lists the fields that differ between two pod templates, as a unified diff. It is empty if none does.
pub fn template_diff(name: &str, old: &PodTemplate, new: &PodTemplate) -> String {
    let find = |template: &'_ PodTemplate, path: &str| -> Option<TemplateField> {
        template.fields.iter().find(|it| it.path == path).cloned()
    };
    let mut lines = String::new();
    for before in &old.fields {
        let TemplateField {
            path,
            value,
            digest,
        } = before;
        match find(new, path) {
            None => lines += &format!("-{path}: {value}\n"),
            Some(after) if after.value != *value => {
                lines += &format!("-{path}: {value}\n+{path}: {}\n", after.value);
            }
            Some(after) if digest.zip(after.digest).is_some_and(|(a, b)| a != b) => {
                lines += &format!("-{path}: {value}\n+{path}: [masked, changed]\n");
            }
            Some(_) => {}
        }
    }
    for after in new.fields.iter().filter(|it| find(old, &it.path).is_none()) {
        lines += &format!("+{}: {}\n", after.path, after.value);
    }
    if lines.is_empty() {
        return lines;
    }
    format!("--- a/{name}\n+++ b/{name}\n@@ pod template @@\n{lines}")
}

impl Cluster {
    /// Checks whether a HorizontalPodAutoscaler sets the workload's number of replicas.
    pub fn is_autoscaled(&self, workload: &ClusterObject) -> bool {
        self.objects.iter().any(|object| match &object.state {
            ObjectState::Autoscaler(target) => {
                object.namespace == workload.namespace
                    && target.kind == workload.kind
                    && target.name == workload.name
            }
            _ => false,
        })
    }
}
