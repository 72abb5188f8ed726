//! Who calls whom, from whichever telemetry says.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct CallGraph {
    callees: BTreeMap<String, BTreeSet<String>>,
    /// For each caller, all that it reaches.
    downstream: BTreeMap<String, BTreeSet<String>>,
}

impl CallGraph {
    pub fn of<'a>(edges: impl IntoIterator<Item = (&'a str, &'a str)>) -> CallGraph {
        let mut graph = CallGraph::default();
        for (caller, callee) in edges
            .into_iter()
            .filter(|(caller, callee)| caller != callee)
        {
            graph.callees.entry(callee.to_owned()).or_default();
            let callees = graph.callees.entry(caller.to_owned()).or_default();
            callees.insert(callee.to_owned());
        }
        for caller in graph.callees.keys() {
            let mut reached = BTreeSet::new();
            let mut open = vec![caller];
            while let Some(next) = open.pop() {
                for callee in graph.callees[next].iter().filter(|it| *it != caller) {
                    if reached.insert(callee.clone()) {
                        open.push(callee);
                    }
                }
            }
            graph.downstream.insert(caller.clone(), reached);
        }
        graph
    }

    pub fn contains(&self, name: &str) -> bool {
        self.callees.contains_key(name)
    }

    pub fn callees(&self, caller: &str) -> impl Iterator<Item = &str> {
        self.callees
            .get(caller)
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    /// Lists everything that `caller` calls, directly or not.
    pub fn downstream(&self, caller: &str) -> impl Iterator<Item = &str> {
        self.downstream
            .get(caller)
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    /// Returns whether `caller` calls `callee`, directly or not.
    pub fn depends_on(&self, caller: &str, callee: &str) -> bool {
        self.downstream
            .get(caller)
            .is_some_and(|all| all.contains(callee))
    }

    /// Numbers the connected components, whatever the direction of the calls.
    pub fn components(&self) -> BTreeMap<&str, usize> {
        let mut neighbours: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (caller, callees) in &self.callees {
            for callee in callees {
                neighbours.entry(caller).or_default().push(callee);
                neighbours.entry(callee).or_default().push(caller);
            }
        }
        let mut components = BTreeMap::new();
        for (number, first) in neighbours.keys().enumerate() {
            let mut open = vec![*first];
            while let Some(next) = open.pop() {
                if !components.contains_key(next) {
                    components.insert(next, number);
                    open.extend(&neighbours[next]);
                }
            }
        }
        components
    }

    pub fn has_caller(&self, callee: &str) -> bool {
        self.callees
            .values()
            .any(|callees| callees.contains(callee))
    }
}
