//! Disjoint sets of groups, which remember why each group was joined.

use std::collections::{BTreeMap, BTreeSet};

use super::Outage;

/// What is known of a whole set.
#[derive(Default)]
pub(super) struct Traits<'a> {
    pub is_fixed: bool,
    /// The suspects that are each the only one behind some member.
    pub causes: BTreeSet<&'a str>,
}

pub(super) struct Sets<'a> {
    parents: Vec<usize>,
    traits: Vec<Traits<'a>>,
    reasons: Vec<Option<String>>,
}

impl<'a> Sets<'a> {
    pub fn new(traits: Vec<Traits<'a>>) -> Sets<'a> {
        Sets {
            parents: (0..traits.len()).collect(),
            reasons: vec![None; traits.len()],
            traits,
        }
    }

    pub fn root(&mut self, mut group: usize) -> usize {
        while self.parents[group] != group {
            self.parents[group] = self.parents[self.parents[group]];
            group = self.parents[group];
        }
        group
    }

    pub fn have_different_causes(&mut self, groups: [usize; 2]) -> bool {
        let [one, other] = groups.map(|group| self.root(group));
        let (one, other) = (&self.traits[one].causes, &self.traits[other].causes);
        !one.is_empty() && !other.is_empty() && one.is_disjoint(other)
    }

    /// Joins the sets of two groups, unless each has a fixed group.
    pub fn join(&mut self, groups: [usize; 2], reason: impl FnOnce() -> String) {
        let [kept, joined] = groups.map(|group| self.root(group));
        if kept == joined || self.traits[kept].is_fixed && self.traits[joined].is_fixed {
            return;
        }
        self.parents[joined] = kept;
        let Traits { is_fixed, causes } = std::mem::take(&mut self.traits[joined]);
        self.traits[kept].is_fixed |= is_fixed;
        self.traits[kept].causes.extend(causes);
        let reason = reason();
        for group in groups {
            self.reasons[group].get_or_insert_with(|| reason.clone());
        }
    }

    pub fn into_outages(mut self) -> Vec<Outage> {
        let mut outages: BTreeMap<usize, Outage> = BTreeMap::new();
        for group in 0..self.parents.len() {
            let outage = outages.entry(self.root(group)).or_default();
            outage.push((group, self.reasons[group].take()));
        }
        outages.into_values().collect()
    }
}
