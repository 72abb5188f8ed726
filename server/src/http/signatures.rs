//! The signatures of webhook messages. Each is an HMAC-SHA256 in hex.

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use sitrep_core::alerts::AlertSettings;
use sitrep_model::{ErrorCode, Problem, Result, Time, TimeDelta};

use super::request_meta::header;

/// The default header of the signature, which differs between versions of Grafana.
const SIGNATURE_HEADERS: [&str; 2] = ["x-grafana-alerting-signature", "x-grafana-alert-signature"];
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

/// Checks whether any of the signatures is that of `prefix` and then `body`.
fn is_signed(secret: &str, prefix: &str, body: &[u8], signatures: &[&str]) -> bool {
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(secret.as_bytes()) else {
        return false;
    };
    let mac = mac.chain_update(prefix).chain_update(body);
    let mut decoded = signatures.iter().filter_map(|text| hex::decode(text).ok());
    decoded.any(|signature| mac.clone().verify_slice(&signature).is_ok())
}

/// A sender whose signature is its only credential.
pub struct Signer {
    header: &'static str,
    scheme: &'static str,
    /// The key of its secret in the settings.
    setting: &'static str,
}

/// While a secret is being replaced, PagerDuty sends a signature for each.
pub const PAGERDUTY: Signer = Signer {
    header: "x-pagerduty-signature",
    scheme: "v1=",
    setting: "alerts.pagerduty_secret",
};
pub const GITHUB: Signer = Signer {
    header: "x-hub-signature-256",
    scheme: "sha256=",
    setting: "github.secret",
};

impl Signer {
    /// Fails unless one of the secrets signed the body.
    pub fn check(&self, secrets: &[&str], headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let listed = header(headers, self.header).unwrap_or_default().split(',');
        let signatures =
            Vec::from_iter(listed.filter_map(|text| text.trim().strip_prefix(self.scheme)));
        let mut usable = secrets.iter().filter(|secret| !secret.is_empty());
        if usable.any(|secret| is_signed(secret, "", body, &signatures)) {
            return Ok(());
        }
        let message = match signatures.is_empty() {
            true => "The message is not signed",
            false => "The signature does not match",
        };
        let hint = format!("Give the sender and {} the same secret.", self.setting);
        Err(Problem::new(ErrorCode::Unauthenticated, message, hint))
    }
}

/// Checks Grafana's signature, of the body or of `seconds:body`.
pub fn check_grafana(
    settings: &AlertSettings,
    wall_time: Time,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<()> {
    let Some(secret) = &settings.grafana_secret else {
        return Ok(());
    };
    let secret = secret.reveal().map_err(Problem::unavailable)?;
    let refused = |message: &str| {
        let hint = "Give the contact point the same HMAC secret and header names as [alerts] has.";
        Problem::new(ErrorCode::Unauthenticated, message, hint)
    };
    let signature = match &settings.grafana_signature_header {
        Some(name) => header(headers, name.as_str()),
        None => SIGNATURE_HEADERS
            .into_iter()
            .find_map(|name| header(headers, name)),
    };
    let signature = signature.ok_or_else(|| refused("The message is not signed"))?;
    let mut prefix = String::new();
    if let Some(name) = &settings.grafana_timestamp_header {
        let stamp = header(headers, name.as_str()).unwrap_or_default();
        let signed_at = stamp
            .parse::<i64>()
            .ok()
            .map(|seconds| Time::MIN + TimeDelta::seconds(seconds));
        if signed_at.is_none_or(|signed_at| (wall_time - signed_at).abs() > MAX_CLOCK_SKEW) {
            return Err(refused(
                "The signature's timestamp is missing, or more than five minutes off",
            ));
        }
        prefix = format!("{stamp}:");
    }
    if !is_signed(&secret, &prefix, body, &[signature]) {
        return Err(refused("The signature does not match"));
    }
    Ok(())
}
