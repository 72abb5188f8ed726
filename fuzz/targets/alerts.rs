#![no_main]

use sitrep_core::alerts::webhooks::decode;
use sitrep_core::alerts::{AlertSettings, pagerduty};
use sitrep_model::AlertSource;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    drop(pagerduty::decode(
        body,
        &AlertSettings::default(),
        sitrep_fuzz::ARRIVAL,
    ));
    for source in [AlertSource::Alertmanager, AlertSource::Grafana] {
        let Ok(message) = decode(
            source,
            body,
            &AlertSettings::default(),
            sitrep_fuzz::ARRIVAL,
        ) else {
            continue;
        };
        for alert in message.alerts {
            assert!(!alert.service.trim().is_empty() && !alert.headline().is_empty());
            assert!(alert.resolved_at.is_none_or(|end| end >= alert.started_at));
            assert!(
                alert
                    .link
                    .is_none_or(|link| link.to_ascii_lowercase().starts_with("http"))
            );
        }
    }
});
