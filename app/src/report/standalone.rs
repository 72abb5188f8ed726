//! The postmortem as one HTML file. It is drawn by the report's own components, runs no script and loads nothing.

use leptos::prelude::*;
use sitrep_core::report::Postmortem;
use sitrep_model::Place;
use sitrep_model::page::ShownBlock;

use super::block::body;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; font-src data:";

fn block(postmortem: &Postmortem, shown: &ShownBlock) -> AnyView {
    let outdated = shown.outdated.clone().map(|why| {
        view! {
            <p class="notice">
                <strong>"This may be out of date. "</strong>
                {why}
            </p>
        }
    });
    let body = body(shown, &postmortem.timeline, postmortem.incident.opened_at);
    view! { <div class="block">{outdated}{body}</div> }.into_any()
}

/// `styles` is the pages' stylesheet.
pub fn postmortem_html(postmortem: &Postmortem, styles: String) -> String {
    let title = postmortem.incident.title.clone();
    let fact = |(name, text): (&'static str, String)| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>{text}</dd>
            </div>
        }
    };
    let sections = postmortem.sections().map(|(section, blocks)| {
        let blocks = blocks.iter().map(|shown| block(postmortem, shown));
        view! {
            <h2>{section.label()}</h2>
            {blocks.collect_view()}
        }
    });
    let parts = postmortem.appendix_html();
    let appendix = (!parts.is_empty()).then(|| {
        let part = |(heading, html): (&'static str, String)| {
            view! {
                <h3>{heading}</h3>
                <div class="markdown appendix" inner_html=html></div>
            }
        };
        view! {
            <h2>"Appendix"</h2>
            {parts.into_iter().map(part).collect_view()}
        }
    });
    let synthetic = postmortem
        .is_synthetic
        .then(|| view! { <strong>" All of its data is synthetic."</strong> });
    let page = view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta http-equiv="Content-Security-Policy" content=POLICY />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <base href=postmortem.origin.clone() />
                <title>{format!("Postmortem: {title}")}</title>
                <style inner_html=styles></style>
            </head>
            <body class="standalone">
                <main class="document">
                    <h1>{title.clone()}</h1>
                    <dl class="heading">
                        {postmortem.facts().into_iter().map(fact).collect_view()}
                    </dl>
                    <p class="muted">
                        "Times are in UTC. Links open "
                        <a href=Place::Report(postmortem.incident.id.clone())
                            .path()>"the incident in Sitrep"</a> "." {synthetic}
                    </p>
                    {sections.collect_view()}
                    {appendix}
                </main>
            </body>
        </html>
    };
    page.to_html()
}
