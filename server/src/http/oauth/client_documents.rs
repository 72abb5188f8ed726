//! Client ID Metadata Documents. An outsider chooses their address, so only a public host is asked.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::lookup_host;

use super::clients::{Client, is_loopback};
use crate::logging::log_outbound_call;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The special-purpose ranges of RFC 6890 that can lead to a host. Of IPv6, all outside 2000::/3 is special.
const NOT_PUBLIC: [&str; 16] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "224.0.0.0/3",
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
];

fn is_public(address: IpAddr) -> bool {
    let mut ranges = NOT_PUBLIC
        .iter()
        .filter_map(|range| range.parse::<IpNet>().ok());
    !ranges.any(|range| range.contains(&address))
}

pub async fn fetch(id: &str, own_url: &str) -> Result<Client, String> {
    let url = Url::parse(id).map_err(|cause| format!("Its client_id is no address: {cause}"))?;
    let host = url.host_str().unwrap_or_default();
    let unreadable = |cause: String| format!("Its description at {host} cannot be read: {cause}");
    if url.path() == "/"
        || url.fragment().is_some()
        || !url.username().is_empty()
        || url.password().is_some()
    {
        return Err(unreadable(
            "the address needs a path, and no user or fragment".to_owned(),
        ));
    }
    let port = url.port_or_known_default().unwrap_or_default();
    let found = lookup_host((host.trim_matches(['[', ']']), port)).await;
    let addresses: Vec<SocketAddr> = found
        .map_err(|cause| unreadable(cause.to_string()))?
        .collect();
    // Someone who tries Sitrep on their own machine may have the client's document there too.
    let is_local = Url::parse(own_url).is_ok_and(|own| is_loopback(&own)) && is_loopback(&url);
    if !is_local && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err(unreadable("it is not a public host".to_owned()));
    }
    // The request goes to the addresses that were checked, whatever the name resolves to by then.
    let client = sitrep_http::client_builder()
        .timeout(TIMEOUT)
        .user_agent("Sitrep")
        .resolve_to_addrs(host, &addresses);
    let read = async {
        let started = Instant::now();
        let outcome = client.build()?.get(url.clone()).send().await;
        log_outbound_call("client document", &url, started, &outcome);
        sitrep_http::text_of(outcome?.error_for_status()?).await
    };
    let text = read
        .await
        .map_err(|error| unreadable(sitrep_http::cause(error)))?;
    let document: Value = serde_json::from_str(&text).unwrap_or_default();
    let client = Client::deserialize(&document)
        .ok()
        .filter(|_| document["client_id"] == id);
    client.ok_or_else(|| {
        unreadable("it is not JSON with this client_id and redirect_uris".to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_outside_the_special_ranges_is_public() {
        assert!(
            NOT_PUBLIC
                .iter()
                .all(|range| range.parse::<IpNet>().is_ok())
        );
        for address in [
            "127.0.0.1",
            "10.1.2.3",
            "172.31.0.1",
            "169.254.0.9",
            "100.64.0.1",
            "::1",
            "::ffff:10.0.0.1",
            "fd00::1",
            "fe80::1",
        ] {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["172.32.0.1", "203.0.114.7", "2a00::1"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
