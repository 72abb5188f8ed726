//! Decides which alerts are of one outage. docs/alerts.md has the rules.

mod sets;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use sitrep_model::{HOUR, TimeDelta, Window};

use sets::{Sets, Traits};
pub use topology::{Layout, Topology};

/// One fault's alerts begin within this time of each other, as their rules wait for different times.
const CASCADE_TIME: TimeDelta = TimeDelta::minutes(15);
/// A suspect is known to be in trouble still, so it ties alerts that began further apart.
const SUSPECT_TIME: TimeDelta = HOUR;
/// Sharing a node, or only being connected, is often chance. So those alerts have to begin closer together.
const COINCIDENCE_TIME: TimeDelta = TimeDelta::minutes(5);
/// More outages than this at once, among connected services, are taken to be one whose cause is not seen.
const MAX_SEPARATE_OUTAGES: usize = 3;

/// The alerts of one service that name the same node, or none.
#[derive(Clone, Debug)]
pub struct Member {
    pub service: String,
    pub node: Option<String>,
    /// From the start of the first to the start of the last.
    pub began: Window,
}

/// Alerts that are together already: those of an incident, or the new ones of a service.
#[derive(Debug)]
pub struct Group {
    pub members: Vec<Member>,
    /// Two fixed groups never become one outage.
    pub is_fixed: bool,
}

/// The positions of one outage's groups, each with a sentence on what ties it to another.
pub type Outage = Vec<(usize, Option<String>)>;

/// A member with the position of its group.
type Placed<'a> = (usize, &'a Member);

fn began_within(limit: TimeDelta, one: &Member, other: &Member) -> bool {
    one.began.from - other.began.to <= limit && other.began.from - one.began.to <= limit
}

struct Grouper<'a> {
    topology: &'a Topology,
    /// In the order in which they began.
    members: Vec<Placed<'a>>,
    by_service: BTreeMap<&'a str, Vec<Placed<'a>>>,
    sets: Sets<'a>,
}

impl<'a> Grouper<'a> {
    /// Creates a grouper, and applies every rule but that for storms.
    fn tie(topology: &'a Topology, groups: &'a [Group]) -> Grouper<'a> {
        let mut members = Vec::new();
        let mut all_traits = Vec::new();
        for (position, group) in groups.iter().enumerate() {
            let mut traits = Traits {
                is_fixed: group.is_fixed,
                ..Traits::default()
            };
            for member in &group.members {
                members.push((position, member));
                if let [only] = topology.suspects_behind(&member.service)[..] {
                    traits.causes.insert(only);
                }
            }
            all_traits.push(traits);
        }
        members.sort_by_key(|(_, member)| member.began.from);
        let mut by_service: BTreeMap<&str, Vec<Placed>> = BTreeMap::new();
        for placed in &members {
            by_service
                .entry(&placed.1.service)
                .or_default()
                .push(*placed);
        }
        let mut grouper = Grouper {
            topology,
            members,
            by_service,
            sets: Sets::new(all_traits),
        };
        grouper.tie_by_node();
        grouper.tie_by_calls();
        grouper.tie_by_suspect();
        grouper
    }

    fn tie_by_node(&mut self) {
        let mut last_on_node: BTreeMap<&str, Placed> = BTreeMap::new();
        for &(group, member) in &self.members {
            let service = &member.service;
            let named = member.node.as_deref();
            for node in self.topology.nodes_of(service).chain(named) {
                for &(its_group, of_node) in self.by_service.get(node).into_iter().flatten() {
                    if began_within(CASCADE_TIME, member, of_node) {
                        self.sets.join([its_group, group], || {
                            format!("{service} runs on the node {node}.")
                        });
                    }
                }
            }
            if let Some(node) = named
                && let Some((its_group, other)) = last_on_node.insert(node, (group, member))
                && began_within(COINCIDENCE_TIME, member, other)
            {
                let reason = || {
                    format!(
                        "{service} and {} both alert on the node {node}.",
                        other.service
                    )
                };
                self.sets.join([its_group, group], reason);
            }
        }
    }

    /// Direct calls go first, as they make the plainest reasons.
    fn tie_by_calls(&mut self) {
        let graph = &self.topology.graph;
        for is_direct in [true, false] {
            for &(group, member) in &self.members {
                let caller = &member.service;
                let (callees, verb): (Vec<&str>, _) = match is_direct {
                    true => (graph.callees(caller).collect(), "calls"),
                    false => (graph.downstream(caller).collect(), "depends on"),
                };
                let alerting = callees
                    .into_iter()
                    .filter_map(|name| self.by_service.get(name));
                for &(its_group, callee) in alerting.flatten() {
                    let groups = [group, its_group];
                    if began_within(CASCADE_TIME, member, callee)
                        && !self.sets.have_different_causes(groups)
                    {
                        self.sets
                            .join(groups, || format!("{caller} {verb} {}.", callee.service));
                    }
                }
            }
        }
    }

    fn tie_by_suspect(&mut self) {
        let mut last_behind: BTreeMap<&str, Placed> = BTreeMap::new();
        for &(group, member) in &self.members {
            for suspect in self.topology.suspects_behind(&member.service) {
                let Some((its_group, other)) = last_behind.insert(suspect, (group, member)) else {
                    continue;
                };
                let groups = [its_group, group];
                if began_within(SUSPECT_TIME, member, other)
                    && !self.sets.have_different_causes(groups)
                {
                    let reason = || {
                        format!(
                            "{} and {} share the suspect {suspect}.",
                            member.service, other.service
                        )
                    };
                    self.sets.join(groups, reason);
                }
            }
        }
    }

    /// Lists, for each component of the call graph, the members that began at about the time of its last.
    fn latest_by_component(&self) -> Vec<Vec<Placed<'a>>> {
        let components = self.topology.graph.components();
        let mut by_component: BTreeMap<usize, Vec<Placed>> = BTreeMap::new();
        for placed in &self.members {
            if let Some(component) = components.get(placed.1.service.as_str()) {
                by_component.entry(*component).or_default().push(*placed);
            }
        }
        for members in by_component.values_mut() {
            let (_, last) = members[members.len() - 1];
            members.retain(|(_, member)| began_within(COINCIDENCE_TIME, member, last));
        }
        by_component.into_values().collect()
    }
}

/// Sorts groups into outages. Each group is in exactly one.
pub fn outages(topology: &Topology, groups: &[Group]) -> Vec<Outage> {
    let mut grouper = Grouper::tie(topology, groups);

    // A storm is judged without regard to incidents, so that it is still one after its first alerts have been joined.
    let alone = |members: &Vec<Placed>| Group {
        members: members
            .iter()
            .map(|(_, member)| (*member).clone())
            .collect(),
        is_fixed: false,
    };
    let services = Vec::from_iter(grouper.by_service.values().map(alone));
    let mut afresh = Grouper::tie(topology, &services);
    for members in grouper.latest_by_component() {
        let names = BTreeSet::from_iter(members.iter().map(|(_, member)| member.service.as_str()));
        let separate = names
            .iter()
            .map(|name| afresh.sets.root(afresh.by_service[name][0].0));
        if BTreeSet::from_iter(separate).len() > MAX_SEPARATE_OUTAGES {
            for (group, member) in &members {
                let reason = || {
                    format!(
                        "{} began to alert with many services that calls connect it to.",
                        member.service
                    )
                };
                grouper.sets.join([members[0].0, *group], reason);
            }
        }
    }
    grouper.sets.into_outages()
}
