use sitrep_model::{MINUTE, Time};

use super::*;

fn pairs(text: &str, separator: char) -> BTreeSet<(String, String)> {
    let all = text
        .split_whitespace()
        .filter_map(|pair| pair.split_once(separator));
    all.map(|(first, second)| (first.to_owned(), second.to_owned()))
        .collect()
}

/// Words such as `web>cart` for a call, `cart@node` for a placement and `db!` for a suspect.
fn topology(text: &str) -> Topology {
    let layout = Layout {
        calls: pairs(text, '>'),
        placements: pairs(text, '@'),
    };
    Topology {
        suspects: pairs(text, '!').into_iter().map(|(name, _)| name).collect(),
        ..Topology::new(&layout, None)
    }
}

/// Each word is a group: `cart`, `cart@node`, `cart+20` for one that began 20 minutes later, or `*cart` for a fixed one.
fn grouped(layout: &str, alerts: &str) -> Vec<String> {
    let words = Vec::from_iter(alerts.split(' '));
    let group = |word: &&str| {
        let (name, minutes) = word.split_once('+').unwrap_or((word, "0"));
        let (service, node) = name
            .split_once('@')
            .map_or((name, None), |(name, node)| (name, Some(node)));
        let start = Time::MIN + minutes.parse::<i64>().unwrap() * MINUTE;
        let member = Member {
            service: service.trim_start_matches('*').to_owned(),
            node: node.map(str::to_owned),
            began: Window {
                from: start,
                to: start,
            },
        };
        Group {
            members: vec![member],
            is_fixed: word.starts_with('*'),
        }
    };
    let found = outages(&topology(layout), &Vec::from_iter(words.iter().map(group)));
    let written =
        |outage: Outage| Vec::from_iter(outage.iter().map(|(group, _)| words[*group])).join(" ");
    let mut found = Vec::from_iter(found.into_iter().map(written));
    found.sort();
    found
}

const SHOP: &str = "web>cart web>search cart>pay pay>db search>db mail>smtp";

#[test]
fn calls_tie_a_caller_to_what_it_depends_on_and_not_two_callees_to_each_other() {
    assert_eq!(grouped(SHOP, "pay web mail"), ["mail", "pay web"]);
    assert_eq!(grouped(SHOP, "pay search"), ["pay", "search"]);
    assert_eq!(grouped(SHOP, "pay search web"), ["pay search web"]);
    assert_eq!(
        grouped(SHOP, "pay cart+15 web+31"),
        ["pay cart+15", "web+31"]
    );
}

#[test]
fn a_suspect_ties_what_depends_on_it_and_two_suspects_stay_apart_under_one_caller() {
    assert_eq!(
        grouped(&format!("{SHOP} db!"), "pay search+40 mail"),
        ["mail", "pay search+40"]
    );
    assert_eq!(
        grouped(&format!("{SHOP} pay! search!"), "web cart pay search"),
        ["search", "web cart pay"]
    );
}

#[test]
fn a_node_ties_what_runs_on_it_only_if_it_alerts_or_is_named() {
    let nodes = "a@n1 b@n1 c@n2";
    assert_eq!(grouped(nodes, "a b"), ["a", "b"]);
    assert_eq!(grouped(nodes, "a b c n1+10"), ["a b n1+10", "c"]);
    assert_eq!(
        grouped("", "a@n1 b@n1+2 c@n2 d@n1+9"),
        ["a@n1 b@n1+2", "c@n2", "d@n1+9"]
    );
}

#[test]
fn four_connected_outages_at_once_are_a_storm_and_fixed_groups_stay_apart() {
    let star = "hub>a hub>b hub>c hub>d x>y";
    assert_eq!(grouped(star, "a b c x").len(), 4);
    assert_eq!(grouped(star, "a b c d+9").len(), 4);
    assert_eq!(grouped(star, "a b c d x"), ["a b c d", "x"]);
    assert_eq!(grouped(star, "*a *b c d hub"), ["*a c d hub", "*b"]);
}
