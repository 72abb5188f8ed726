//! What a board's page shows.

use std::assert_matches;

use sitrep_model::page::{PanelContent, TabContent};
use sitrep_model::{ErrorCode, Metric, format};

use super::*;

fn content(page: &BoardPage, index: usize) -> &PanelContent {
    page.panels[index]
        .content
        .as_ref()
        .unwrap()
        .as_ref()
        .unwrap()
}

/// Reads a page as a browser does, so that a busy machine changes nothing.
async fn loaded(live: &Fixture, url: &str) -> BoardPage {
    let mut page = page(live, url).await;
    for panel in page.panels.iter_mut().filter(|it| it.content.is_none()) {
        let ids = [panel.id];
        let read = pages::slow_panels(&live.sitrep, live.clock(), &page.frame.view, &ids);
        *panel = read.await.unwrap().remove(0);
    }
    page
}

#[tokio::test]
async fn a_panel_shows_what_the_explorer_shows_and_fails_alone() {
    let demo = Fixture::demo().await;
    let panels = [
        json!({ "service": "$service", "metric": "error_rate" }),
        json!({ "service": "$service", "metric": "error_rate", "kind": "figure" }),
        json!({ "service": "gone", "metric": "error_rate" }),
        json!({ "service": "$service", "level": "error", "kind": "figure" }),
        json!({ "service": "$service", "kind": "table" }),
        json!({ "query": "no line has this", "kind": "figure" }),
    ];
    let id = create(&demo, panels.map(panel).to_vec()).await;
    let page = loaded(
        &demo,
        &format!("/dashboards/{id}?last=20m&var-service=checkout-api"),
    )
    .await;

    let opened = &page.panels[0].frame.view;
    assert_eq!(
        opened.href(),
        "/explore?tab=metrics&service=checkout-api&metric=error_rate&last=20m"
    );
    let Ok(TabContent::Metrics { charts, tables }) = demo.page(opened).await.unwrap().content
    else {
        panic!("no metrics");
    };
    let explored = &charts.unwrap().services[0].charts[0];
    let PanelContent::Series(drawn) = content(&page, 0) else {
        panic!("no chart");
    };
    assert_eq!(explored.metric, Metric::ErrorRate);
    assert_eq!(
        (drawn.charts[0].selected, drawn.charts[0].baseline),
        (explored.selected, explored.baseline)
    );
    let expected = format::value(explored.selected.unwrap(), "%");
    assert_matches!(content(&page, 1), PanelContent::Figure { value, .. } if *value == expected);

    let failure = page.panels[2].content.clone().unwrap().unwrap_err();
    assert_eq!(failure.code, ErrorCode::NotFound);

    let search = json!({ "service": "checkout-api", "level": "error", "from": "now-20m" });
    let total = demo.call("search_logs", search).await["total"]
        .as_f64()
        .unwrap();
    let expected = format::grouped(total, 0);
    assert_matches!(content(&page, 3), PanelContent::Figure { value, .. } if *value == expected);
    let PanelContent::Requests(table) = content(&page, 4) else {
        panic!("no table");
    };
    assert_eq!(
        table.rows[0].cells[1].figure,
        tables[0].rows[0].cells[1].figure
    );
    assert_matches!(content(&page, 5), PanelContent::Nothing(_));
}

#[tokio::test]
async fn a_variable_comes_from_the_address_then_from_its_default() {
    let live = Fixture::empty().await;
    let filter = r#"route="$route", price="$$usd""#;
    let id = create(
        &live,
        vec![panel(json!({ "level": "warn", "filter": filter }))],
    )
    .await;
    let filter_at = async |query: &str| {
        let page = page(&live, &format!("/dashboards/{id}?{query}")).await;
        page.panels[0].frame.view.filter.to_string()
    };
    assert_eq!(filter_at("").await, r#"price="$usd""#);
    let values = sitrep_model::Variables(vec![("route".into(), "/cart".into())]);
    edit(&live, &id, None, Edit::SetDefaults(values))
        .await
        .unwrap();
    assert_eq!(filter_at("").await, r#"route="/cart", price="$usd""#);
    assert_eq!(filter_at("var-route=*").await, r#"price="$usd""#);
    assert_eq!(
        filter_at("var-route=a%22,b=1").await,
        r#"route="a\",b=1", price="$usd""#
    );
}
