//! Puts the draft's blocks together from the incident's course.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sitrep_model::format::clip;
use sitrep_model::{
    Conclusion, Content, Event, Exhibit, HOUR, Incident, MINUTE, Metric, Milestone, Place, Plot,
    Result, Section, Showing, Tab, Time, TimeDelta, View, Window,
};

use super::course::{AFTERMATH, Course, Detection};
use super::service::Reports;
use crate::telemetry::tolerate_source_error;

// Each block of the draft has the same id in every report.
const SUMMARY: u32 = 1;
const IMPACT: u32 = 2;
const CAUSE: u32 = 3;
const ERROR_CHART: u32 = 4;
const LATENCY_CHART: u32 = 5;
const TIMELINE: u32 = 6;
const RESPONSE: u32 = 7;
const RESPONSE_TIMES: u32 = 8;

pub(super) fn is_drafted_id(id: u32) -> bool {
    id <= RESPONSE_TIMES
}

const LEAST_CONTEXT: TimeDelta = TimeDelta::minutes(10);
const MAX_ANNOTATIONS: usize = 8;

/// The report as Sitrep would write it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub blocks: BTreeMap<u32, Content>,
    /// The lines of the timeline that are in no event.
    pub milestones: Vec<Milestone>,
    pub has_telemetry: bool,
    /// Whether a source failed while it was written.
    pub is_partial: bool,
}

impl Draft {
    fn first_chart(&self) -> Option<&Plot> {
        self.blocks.values().find_map(Content::plot)
    }

    /// Checks whether it lacks telemetry that `earlier` was written from, after retention or a source's failure.
    pub fn knows_less_than(&self, earlier: &Draft) -> bool {
        let has_lost_points = match (self.first_chart(), earlier.first_chart()) {
            (Some(new), Some(old)) => new.has_lost_points_of(old),
            (new, old) => new.is_none() && old.is_some(),
        };
        has_lost_points
            || earlier.has_telemetry && !self.has_telemetry
            || self.is_partial && !earlier.is_partial
    }
}

fn annotations(course: &Course, axis: Window) -> Vec<(Time, String)> {
    let mut marks = vec![match course.detection {
        Detection::Alert(time) => (time, "The first alert".to_owned()),
        Detection::Declared(time, _) => (time, "The incident was declared".to_owned()),
    }];
    if let Some(change) = course.blamed_change() {
        let release = &change.release;
        let text = format!(
            "{} of {} {}",
            change.kind.label(),
            release.service,
            release.version
        );
        marks.push((release.time, text));
    }
    marks.extend(course.attempts.iter().map(|it| (it.time, it.what.clone())));
    marks.retain(|(time, _)| (axis.from..=axis.to).contains(time));
    marks.truncate(MAX_ANNOTATIONS);
    marks.sort_by_key(|(time, _)| *time);
    let tidy = |(time, text): (Time, String)| (time.floor(MINUTE), clip(text.trim(), 120));
    marks.into_iter().map(tidy).collect()
}

impl Reports {
    /// Charts a metric of the most affected service, with about as much calm before the onset as trouble after it.
    async fn draft_chart(&self, course: &Course, metric: Metric) -> Result<Option<Content>> {
        let Course { incident, now, .. } = course;
        let service = course
            .impacts
            .first()
            .map_or(&incident.service, |it| &it.service);
        let end = incident.ended_at.unwrap_or(*now);
        let end = end.max(course.recovered_at().unwrap_or(end));
        let window = Window {
            from: course
                .onset()
                .map_or(incident.opened_at, |it| it.min(incident.opened_at)),
            to: end.max(incident.opened_at + MINUTE),
        };
        let context = window.length().clamp(LEAST_CONTEXT, HOUR);
        let axis = Window {
            from: window.from - context,
            to: (window.to + window.length().min(AFTERMATH))
                .min(*now)
                .max(window.to),
        };
        let view = View {
            service: (*service != incident.service).then(|| service.clone()),
            metric: Some(metric.clone()),
            window: Some(window),
            ..View::at(Place::Incident(incident.id.clone())).on_tab(Tab::Metrics)
        };
        let plot = self.plot(
            *now,
            incident.environment.as_deref(),
            service,
            &metric,
            axis,
            &view,
        );
        let plot = match tolerate_source_error(plot.await)? {
            Ok(plot) if !plot.points.is_empty() => plot,
            _ => return Ok(None),
        };
        let title = format!("{} of {service}", metric.label());
        Ok(Some(Content {
            section: Section::Impact,
            annotations: annotations(course, plot.axis),
            exhibit: Some(Exhibit::new(title, view.href(), Showing::Chart(plot))),
            ..Content::default()
        }))
    }

    /// `events` are those of the incident's timeline.
    pub(super) async fn draft(
        &self,
        now: Time,
        incident: &Incident,
        events: &[Event],
    ) -> Result<Draft> {
        let course = self.course(now, incident, events).await?;
        let mut blocks = BTreeMap::new();
        for (id, section, text) in [
            (SUMMARY, Section::Summary, Some(course.summary())),
            (IMPACT, Section::Impact, Some(course.impact())),
            (CAUSE, Section::Cause, Some(course.cause())),
            (RESPONSE, Section::Response, course.response()),
            (RESPONSE_TIMES, Section::Response, course.response_times()),
        ] {
            let prose = |text| Content {
                section,
                text,
                ..Content::default()
            };
            blocks.extend(text.map(|text| (id, prose(text))));
        }
        // Only what rose is charted. Where nothing did, both charts show that.
        let first = course.impacts.first();
        let errors = first.is_none_or(|it| it.failures.is_some());
        let latency = match first {
            Some(impact) => impact.slowness.as_ref().map(|it| it.metric.clone()),
            None => Some(Metric::P95Latency),
        };
        for (id, metric) in [
            (ERROR_CHART, errors.then_some(Metric::ErrorRate)),
            (LATENCY_CHART, latency),
        ] {
            if let Some(metric) = metric {
                blocks.extend(
                    self.draft_chart(&course, metric)
                        .await?
                        .map(|chart| (id, chart)),
                );
            }
        }
        let link = Place::Incident(incident.id.clone()).path();
        let timeline = Content {
            section: Section::Timeline,
            exhibit: Some(Exhibit::new(
                "The onset and the decisions, in UTC".to_owned(),
                link,
                Showing::Timeline,
            )),
            ..Content::default()
        };
        blocks.insert(TIMELINE, timeline);
        Ok(Draft {
            blocks,
            milestones: course.milestones(),
            has_telemetry: course.brief.verdict != Conclusion::NoData,
            is_partial: course.is_partial,
        })
    }
}
