//! Reads the reason, and the step that it calls for, out of what the scheduler and the kubelet say.

use std::net::SocketAddr;

/// What the scheduler says of nodes, the same in plain words, and what to do. The more specific come first.
const OBSTACLES: [(&str, &str, &str); 7] = [
    (
        "Insufficient cpu",
        "too little free CPU",
        "Lower the pods' CPU request, or add a node.",
    ),
    (
        "Insufficient memory",
        "too little free memory",
        "Lower the pods' memory request, or add a node.",
    ),
    ("Too many pods", "the nodes are full", "Add a node."),
    (
        "anti-affinity",
        "their anti-affinity rules the nodes out",
        "Relax the pods' anti-affinity, or add a node.",
    ),
    (
        "affinity",
        "their selector or affinity fits none",
        "Compare the pods' node selector and affinity with the nodes' labels.",
    ),
    (
        "taint",
        "the nodes are tainted",
        "Compare the pods' tolerations with the nodes' taints.",
    ),
    (
        "were unschedulable",
        "the nodes are cordoned",
        "Uncordon the nodes, unless they are being drained.",
    ),
];

/// Returns what rules out the most nodes, and the step for it. The message is like `0/4 nodes are available: 1 node(s) were
/// unschedulable, 3 Insufficient cpu`.
pub(super) fn for_scheduling(message: &str) -> Option<(&'static str, &'static str)> {
    let (_, reasons) = message.split_once("nodes are available: ")?;
    let counted = reasons.split(", ").filter_map(|reason| {
        let nodes: u32 = reason.split(' ').next()?.parse().ok()?;
        let index = OBSTACLES
            .iter()
            .position(|(words, ..)| reason.contains(words))?;
        Some((nodes, std::cmp::Reverse(index)))
    });
    let (_, std::cmp::Reverse(index)) = counted.max()?;
    let (_, obstacle, step) = OBSTACLES[index];
    Some((obstacle, step))
}

pub(super) fn for_image_pull(message: &str) -> &'static str {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|it| message.contains(it));
    if says(&["no such host", "dial tcp", "timeout"]) {
        "Check the registry's address, and that the nodes can reach it."
    } else if says(&["unauthorized", "forbidden", "denied"]) {
        "Check the image's name, and the pods' pull secret."
    } else if says(&["not found", "manifest unknown"]) {
        "Check the image's name and tag, and that it was pushed."
    } else {
        "Check that the image exists, and that the cluster can reach and sign in to its registry."
    }
}

/// Returns the port of the first address in a probe's failure.
pub(super) fn probed_port(message: &str) -> Option<u16> {
    let words = message.split(|letter: char| !letter.is_ascii_digit() && !".:".contains(letter));
    let mut addresses =
        words.filter_map(|word| word.trim_end_matches(':').parse::<SocketAddr>().ok());
    Some(addresses.next()?.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_that_rules_out_the_most_nodes_counts() {
        let obstacle = |reasons: &str| {
            Some(for_scheduling(&format!("0/4 nodes are available: {reasons}."))?.0)
        };
        let control_plane =
            "1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }";
        assert_eq!(
            obstacle(&format!("{control_plane}, 3 Insufficient cpu")),
            Some("too little free CPU")
        );
        assert_eq!(
            obstacle(&format!("1 Insufficient memory, {control_plane}")),
            Some("too little free memory")
        );
        assert_eq!(
            obstacle("4 node(s) were unschedulable"),
            Some("the nodes are cordoned")
        );
        assert_eq!(obstacle("4 node(s) had a new reason"), None);
    }

    #[test]
    fn a_probes_port_is_read_from_its_address() {
        assert_eq!(
            probed_port("dial tcp 10.0.3.7:7001: connect: connection refused"),
            Some(7001)
        );
        assert_eq!(
            probed_port(r#"Get "http://10.0.3.7:8080/ready": EOF"#),
            Some(8080)
        );
        assert_eq!(probed_port("HTTP probe failed with statuscode: 503"), None);
    }
}
