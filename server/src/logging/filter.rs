//! Which events are logged.

use anyhow::{Context, ensure};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

/// Sitrep's own targets. A target matches by prefix, so `sitrep` covers the modules of all its crates.
const OWN_TARGETS: [&str; 6] = [
    "sitrep",
    "gate",
    "outbound",
    "request",
    "intake",
    "background",
];
const EXPECTED: &str =
    "Give a level (off, error, warn, info, debug or trace), or a list such as info,request=debug";

/// Lays comma-separated `LEVEL` and `TARGET=LEVEL` directives over the default level.
///
/// A bare level raises only Sitrep's own targets, because other crates' debug lines can hold addresses and headers.
pub fn parse(directives: &str, default: LevelFilter) -> anyhow::Result<Targets> {
    let mut level = default;
    let mut named = Vec::new();
    // `Targets::from_str` would take a misspelt level for a target, and then log nothing.
    for directive in directives
        .split(',')
        .map(str::trim)
        .filter(|directive| !directive.is_empty())
    {
        match directive.split_once('=') {
            None => level = parse_level(directive)?,
            Some((target, target_level)) => {
                let target = target.trim();
                let is_name = target
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "_:.-".contains(letter));
                ensure!(
                    is_name && !target.is_empty(),
                    "{target:?} is not a target. {EXPECTED}"
                );
                named.push((target, parse_level(target_level.trim())?));
            }
        }
    }
    let own = OWN_TARGETS.map(|target| (target, level));
    Ok(Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        // Its errors quote an upstream's whole address, which can hold a secret. Sitrep logs those failures itself.
        .with_target("rmcp", LevelFilter::OFF)
        // These quote a reply that they cannot parse, with its `env` values, and warn at each retry.
        .with_target("kube_client", LevelFilter::OFF)
        .with_target("kube_runtime", LevelFilter::OFF)
        .with_targets(own)
        .with_targets(named))
}

fn parse_level(text: &str) -> anyhow::Result<LevelFilter> {
    // tracing reads empty text as `error`.
    ensure!(!text.is_empty(), "a target has no level. {EXPECTED}");
    text.parse()
        .ok()
        .with_context(|| format!("{text:?} is not a level. {EXPECTED}"))
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn a_bare_level_raises_only_sitreps_targets_and_a_named_target_keeps_the_other_defaults() {
        let enables = |directives, target, level| {
            parse(directives, LevelFilter::INFO)
                .unwrap()
                .would_enable(target, &level)
        };
        assert!(enables("", "gate", Level::INFO) && enables("", "sitrep_core::gate", Level::INFO));
        assert!(enables("", "sqlx", Level::WARN) && !enables("", "sqlx", Level::INFO));
        assert!(!enables("debug", "rmcp::transport::worker", Level::ERROR));
        assert!(
            enables("debug", "request", Level::DEBUG) && !enables("debug", "reqwest", Level::INFO)
        );
        assert!(
            enables("request=off", "gate", Level::INFO)
                && !enables("request=off", "request", Level::ERROR)
        );
        assert!(
            enables("rmcp=debug, error", "rmcp", Level::DEBUG)
                && !enables("rmcp=debug, error", "sqlx", Level::WARN)
        );
    }

    #[test]
    fn a_mistake_is_an_error() {
        for directives in [
            "verbose",
            "gate=loud",
            "gate=",
            "=info",
            "gate=info=debug",
            "gate[{id}]=info",
        ] {
            assert!(
                parse(directives, LevelFilter::INFO).is_err(),
                "{directives}"
            );
        }
    }
}
