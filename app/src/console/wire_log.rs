//! Each request that the console has sent, with its reply.

use leptos::prelude::*;
use sitrep_model::format;

use super::client::Exchange;
use crate::ui::{Card, Empty, keyed};

#[component]
pub fn WireLog(wire: RwSignal<Vec<Exchange>>) -> impl IntoView {
    let nothing = || {
        view! { <Empty heading="Nothing has been sent">"Each request shows here, with its reply."</Empty> }
    };
    view! {
        <Card heading="Wire log" remark="Newest first">
            {move || wire.read().is_empty().then(nothing)}
            {move || keyed(wire.get().into_iter().map(row))}
        </Card>
    }
}

fn row(exchange: Exchange) -> (String, AnyView) {
    let Exchange {
        number,
        method,
        name,
        latency_ms,
        failed,
        request,
        response,
    } = exchange;
    let row = view! {
        <details class="exchange">
            <summary class="row">
                <span class="muted number">{number}</span>
                <code>{method}</code>
                <code class="what muted">{name}</code>
                {failed.then(|| view! { <span class="tag failed">"error"</span> })}
                <span class="muted number">{format::value(latency_ms, "ms")}</span>
            </summary>
            <div>
                <pre tabindex="0" aria-label="Request">
                    {request}
                </pre>
                <pre tabindex="0" aria-label="Response">
                    {response}
                </pre>
            </div>
        </details>
    };
    (number.to_string(), row.into_any())
}
