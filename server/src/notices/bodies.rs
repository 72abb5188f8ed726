//! Messages for Slack and Teams. Telemetry and agents write parts of a notice, so its text goes only where it cannot
//! format itself, mention anyone or make a link.

use serde_json::{Value, json};
use sitrep_model::format::clip;

const LINK_LABEL: &str = "Open in Sitrep";
const MAX_SLACK_SECTION: usize = 3_000;

fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Slack shows the blocks, and uses `text` in notifications. `marker` is not shown, and lets the message be found again.
pub fn slack(text: &str, link: &str, marker: &str) -> Value {
    let link = format!("<{}|{LINK_LABEL}>", escape_for_slack(link));
    let text = clip(&escape_for_slack(text), MAX_SLACK_SECTION);
    json!({
        "text": format!("{text} {link}"),
        "blocks": [
            { "type": "section", "block_id": marker, "text": { "type": "plain_text", "text": text, "emoji": false } },
            { "type": "section", "text": { "type": "mrkdwn", "text": link } },
        ],
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

/// Writes an Adaptive Card for a workflow's webhook. A `TextRun` is the one kind of text that Teams does not read as
/// Markdown.
pub fn teams(text: &str, link: &str) -> Value {
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] }],
        "actions": [{ "type": "Action.OpenUrl", "title": LINK_LABEL, "url": link }],
    });
    json!({
        "type": "message",
        "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
    })
}
