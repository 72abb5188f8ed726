use std::collections::BTreeSet;

use crate::support::*;

fn links(html: &str) -> impl Iterator<Item = String> {
    let anchors = html
        .split("<a ")
        .skip(1)
        .map(|rest| &rest[..rest.find('>').unwrap()]);
    let hrefs = anchors.map(|tag| {
        tag.split("href=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .replace("&amp;", "&")
    });
    // A browser keeps the fragment to itself.
    hrefs
        .map(|href| href.split('#').next().unwrap().to_owned())
        .filter(|href| !href.is_empty())
}

/// Links that differ only in the values of their parameters lead to the same kind of page.
fn kind_of(link: &str) -> String {
    let (path, query) = link.split_once('?').unwrap_or((link, ""));
    let keys: Vec<&str> = query
        .split('&')
        .filter_map(|pair| {
            if pair.starts_with("tab=") {
                Some(pair)
            } else {
                pair.split('=').next()
            }
        })
        .collect();
    if query.is_empty() {
        path.to_owned()
    } else {
        format!("{:?} {keys:?}", path.split('/').nth(1))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_link_leads_to_a_page_and_an_unknown_id_to_a_404() {
    let site = Site::new(true).await;
    let guest = site.send("GET /", &[], "").await.cookie();
    let get = async |link: &str| {
        site.send(&format!("GET {link}"), &[("cookie", &guest)], "")
            .await
    };
    let (mut seen, mut level) = (BTreeSet::new(), vec!["/".to_owned()]);
    for _ in 0..4 {
        // Many at once, since Leptos can fail under concurrent rendering alone. All at once would run into the time limits.
        let mut pages = Vec::new();
        for links in level.chunks(12) {
            pages.extend(futures::future::join_all(links.iter().map(|link| get(link))).await);
        }
        for (link, page) in level.iter().zip(&pages) {
            assert!(
                page.status == 200 && !page.text.contains("role=\"alert\""),
                "{link}: {}",
                page.status
            );
            assert!(
                page.header("content-security-policy")
                    .contains("frame-ancestors 'none'")
            );
        }
        level = pages
            .iter()
            .flat_map(|page| links(&page.text))
            .filter(|link| seen.insert(kind_of(link)))
            .collect();
    }
    assert!(seen.len() > 40, "{seen:?}");

    for link in [
        "/incidents/none",
        "/services/none",
        "/nowhere",
        "/api/nothing",
        "/assets/none.css",
        "/explore?evidence=ev-9",
    ] {
        assert_eq!(get(link).await.status, 404, "{link}");
    }
    assert_eq!(get("/explore?from=yesterday").await.status, 400);
    assert!(
        !get("/services/%3C%2Ftitle%3E%3Cb%3E")
            .await
            .text
            .contains("<b>"),
        "a page's title is text too"
    );
}
