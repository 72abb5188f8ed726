//! What the filter bar offers while someone types, and what it says of a key that nothing has.

use sitrep_model::format::{clip, count, number};
use sitrep_model::page::{Completion, Frame};
use sitrep_model::{
    Environment, Filter, FilterReader, Matcher, Metric, OTHER_VALUES, Operator, Result, Service,
    Signal, Tab, Time, View,
};
use sitrep_telemetry::Selection;

use crate::sitrep::Sitrep;
use crate::telemetry::{KeyScope, KeySummary};

const OFFERED: usize = 12;
const VALUES_READ: usize = 500;
const VALUE_CHARACTERS: usize = 200;

async fn service_named(
    sitrep: &Sitrep,
    environment: &Environment,
    name: Option<&str>,
) -> Result<Option<Service>> {
    let Some(name) = name else { return Ok(None) };
    let environment = environment.name.as_deref();
    let service = sitrep.telemetry.recorded_service(environment, name).await?;
    Ok(Some(service))
}

/// `outcome` is whether anything matched, and the values of the first groups.
pub async fn unknown_key_notice(
    sitrep: &Sitrep,
    environment: &Environment,
    frame: &Frame,
    signal: Signal,
    selection: &Selection,
    (has_matches, values): (bool, Vec<String>),
) -> Result<Option<String>> {
    if selection.is_everything() {
        return Ok(None);
    }
    let service = service_named(sitrep, environment, frame.service.as_deref()).await?;
    let scope = KeyScope {
        now: frame.now,
        environment,
        service: service.as_ref(),
        signal,
        metric: frame.view.metric.as_ref().unwrap_or(&Metric::RequestRate),
        window: frame.window,
    };
    let values = values.iter().map(String::as_str);
    let hint = sitrep
        .telemetry
        .unknown_key_hint(scope, selection, has_matches, values);
    hint.await
}

/// A filter that is being typed: its finished matchers, and the one at its end.
struct Typed {
    finished: Filter,
    /// The key and the operator, once both are there.
    start: Option<(String, Operator)>,
    /// What there is of the key, or else of the value, in lower case.
    fragment: String,
}

impl Typed {
    fn read(text: &str) -> Typed {
        let mut reader = FilterReader::new(text);
        let mut finished = Filter::NONE;
        let mut last = text;
        while let Ok(matcher) = reader.matcher()
            && reader.take(",")
        {
            finished.0.push(matcher);
            last = reader.rest;
        }
        let mut reader = FilterReader::new(last);
        let start = reader.key().ok().zip(reader.operator().ok());
        let fragment = if start.is_some() { reader.rest } else { last };
        Typed {
            finished,
            start,
            fragment: fragment.trim().trim_matches(['"', '\'']).to_lowercase(),
        }
    }

    fn ending_in(&self, last: &str) -> String {
        let parts = self.finished.text().into_iter().chain([last.to_owned()]);
        Vec::from_iter(parts).join(", ")
    }
}

fn describe(summary: &KeySummary) -> String {
    match (summary.values.len(), summary.values.first()) {
        (1, Some(only)) => clip(only, 40),
        (0, _) => String::new(),
        (values, _) if values > 20 => "many values".to_owned(),
        (values, _) => count(values, "value"),
    }
}

async fn keys(
    sitrep: &Sitrep,
    scope: KeyScope<'_>,
    typed: &Typed,
    is_grouping: bool,
) -> Result<Vec<Completion>> {
    let mut keys = sitrep.telemetry.keys(scope).await?;
    keys.retain(|it| it.key.to_lowercase().contains(&typed.fragment));
    keys.sort_by_key(|it| it.key != typed.fragment);
    let completion = |summary: &KeySummary| {
        let matcher = Matcher::new(&summary.key, Operator::Equal, "").to_string();
        Completion {
            label: summary.key.clone(),
            detail: describe(summary),
            text: match is_grouping {
                true => summary.key.clone(),
                false => typed.ending_in(matcher.trim_end_matches('"')),
            },
            is_complete: is_grouping,
        }
    };
    Ok(keys.iter().take(OFFERED).map(completion).collect())
}

async fn values(
    sitrep: &Sitrep,
    scope: KeyScope<'_>,
    typed: &Typed,
    (key, operator): (&str, Operator),
) -> Result<Vec<Completion>> {
    let read = async |filter: &Filter| {
        let selection = Selection::new(filter, Some(key))?;
        let (_, groups) = sitrep
            .telemetry
            .tally(scope, selection, VALUES_READ)
            .await?;
        Result::<_>::Ok(groups)
    };
    let mut groups = read(&typed.finished).await?;
    let has_more = groups.iter().any(|group| group.value == OTHER_VALUES);
    if has_more && !typed.fragment.is_empty() {
        let pattern = format!("(?i).*{}.*", regex::escape(&typed.fragment));
        let narrower = typed
            .finished
            .with(Matcher::new(key, Operator::Matches, &pattern));
        groups = read(&narrower).await?;
    }
    groups.retain(|group| {
        !matches!(group.value.as_str(), "" | OTHER_VALUES)
            && group.value.len() <= VALUE_CHARACTERS
            && group.value.to_lowercase().contains(&typed.fragment)
            && (!operator.compares_numbers() || sitrep_model::decimal(&group.value).is_some())
    });
    groups.sort_by_key(|group| group.value.to_lowercase() != typed.fragment);
    let completion = |group: sitrep_model::Group| {
        let value = match operator {
            Operator::Matches | Operator::NotMatches => regex::escape(&group.value),
            _ => group.value.clone(),
        };
        Completion {
            text: typed.ending_in(&Matcher::new(key, operator, &value).to_string()),
            label: group.value,
            detail: match group.total {
                0 => String::new(),
                total => number(total as f64),
            },
            is_complete: true,
        }
    };
    Ok(groups.into_iter().take(OFFERED).map(completion).collect())
}

/// Lists ways to go on with the text of a view's filter, or with `is_grouping` of its key to group by.
pub async fn completions(
    sitrep: &Sitrep,
    now: Time,
    view: &View,
    text: &str,
    is_grouping: bool,
) -> Result<Vec<Completion>> {
    if text.len() > Filter::MAX_CHARACTERS {
        return Ok(Vec::new());
    }
    let subject = sitrep.incidents.subject(now, view).await?;
    let environment = &subject.environment;
    let service = service_named(sitrep, environment, subject.shown_service()).await?;
    let ingested = view.metric.as_ref().filter(|metric| !metric.is_derived());
    let scope = KeyScope {
        now,
        environment,
        service: service.as_ref(),
        signal: match view.tab {
            Tab::Logs => Signal::Logs,
            Tab::Metrics => Signal::Metrics,
            _ => Signal::Traces,
        },
        metric: ingested.unwrap_or(&Metric::RequestRate),
        window: subject.window(),
    };
    let typed = Typed::read(text);
    match &typed.start {
        Some((key, operator)) if !is_grouping => {
            values(sitrep, scope, &typed, (key, *operator)).await
        }
        _ => keys(sitrep, scope, &typed, is_grouping).await,
    }
}
