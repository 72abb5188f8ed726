//! PagerDuty's REST API: the brief, as a note on each of its incidents that is an alert here.

use reqwest::header::{ACCEPT, AUTHORIZATION, FROM};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::{Value, json};
use sitrep_core::Sitrep;
use sitrep_core::notify::{Notice, Thread};

use super::http::{DeliveryError, send};

pub const API: &str = "https://api.pagerduty.com";
/// A storm can page for each service, and the API's rate limit is shared with whatever else uses the key.
const MAX_PAGES: u32 = 20;

pub struct PagerDuty {
    client: Client,
    api: Url,
    token: String,
    /// The address of the user whose notes they are.
    from: String,
}

impl PagerDuty {
    pub fn new(client: Client, api: Url, token: String, from: String) -> PagerDuty {
        PagerDuty {
            client,
            api,
            token,
            from,
        }
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, DeliveryError> {
        let request = request
            .header(AUTHORIZATION, format!("Token token={}", self.token))
            .header(ACCEPT, "application/vnd.pagerduty+json;version=2")
            .header(FROM, &self.from);
        let text = sitrep_http::text_of(send(&self.api, request).await?).await?;
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    /// Checks the key and the user. A test adds no note, as that would take an incident, which pages someone.
    pub async fn check(&self) -> Result<(), DeliveryError> {
        let mut url = sitrep_http::joined(&self.api, &["users"]);
        url.query_pairs_mut().append_pair("query", &self.from);
        let reply = self.call(self.client.get(url)).await?;
        let mut addresses = reply["users"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|user| user["email"].as_str());
        if addresses.any(|address| address.eq_ignore_ascii_case(&self.from)) {
            return Ok(());
        }
        Err(DeliveryError::Permanent(format!(
            "PagerDuty has no user {}",
            self.from
        )))
    }

    /// Adds a note to one of PagerDuty's incidents, unless an earlier try did.
    async fn add_note(&self, page: &str, content: &str) -> Result<(), DeliveryError> {
        let url = sitrep_http::joined(&self.api, &["incidents", page, "notes"]);
        let reply = self.call(self.client.get(url.clone())).await?;
        let mut notes = reply["notes"].as_array().into_iter().flatten();
        if !notes.any(|note| note["content"] == content) {
            self.call(
                self.client
                    .post(url)
                    .json(&json!({ "note": { "content": content } })),
            )
            .await?;
        }
        Ok(())
    }

    /// Gives each open page of the notice's incident the latest brief, if it lacks that. A page can come after the brief.
    /// `key` names this target in the store.
    pub async fn bring_up_to_date(
        &self,
        sitrep: &Sitrep,
        key: &str,
        notice: &Notice,
    ) -> Result<(), DeliveryError> {
        let notifications = &sitrep.notifications;
        let Some(incident_id) = &notice.incident_id else {
            return Ok(());
        };
        let Some(brief) = notifications.latest_brief(incident_id).await? else {
            return Ok(());
        };
        // A note is plain text, but apps make a link of any address in it.
        let title = sitrep.incidents.get(incident_id).await?.title;
        let brief = format!("Sitrep's brief of \"{title}\"\n{brief}").replace("://", "[:]//");
        let text = format!("{brief}\nOpen in Sitrep: {}", notice.link);
        let mut outcome = Ok(());
        for page in sitrep.alerts.open_pages(incident_id, MAX_PAGES).await? {
            let key = format!("{key} {page}");
            if notifications
                .thread(&key, incident_id)
                .await?
                .is_some_and(|known| known.text == text)
            {
                continue;
            }
            match self.add_note(&page, &text).await {
                Ok(()) => {}
                // One page that takes no note must not keep it from the others.
                Err(refusal @ DeliveryError::Permanent(_)) => outcome = Err(refusal),
                Err(error) => return Err(error),
            }
            let told = Thread {
                message: page,
                text: text.clone(),
            };
            notifications
                .save_thread(&key, incident_id, &told, Some(notice.time))
                .await?;
        }
        outcome
    }
}
