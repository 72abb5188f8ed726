//! A metric's series for each value of a key.

use sitrep_model::{OTHER_VALUES, Series};

use crate::series_builder::{SeriesBuilder, Statistic};

/// A series before its groups are chosen.
pub struct Computed {
    pub steps: SeriesBuilder,
    pub statistic: Statistic,
    pub unit: String,
    /// What the values are computed from, in words.
    pub basis: String,
    /// The names of the sources that answered.
    pub source: String,
}

#[derive(Clone, Debug)]
pub struct GroupSeries {
    /// Empty for what lacks the key, and [`OTHER_VALUES`] for the rest.
    pub value: String,
    pub series: Series,
    /// The number of requests or events behind it. A gauge has none.
    pub count: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Grouped {
    /// All groups together.
    pub all: Series,
    /// Those that were chosen, and then the rest as one if there is any.
    pub groups: Vec<GroupSeries>,
}

/// Which groups get a series of their own.
#[derive(Clone, Copy)]
pub enum GroupChoice<'a> {
    /// So many, by their figure over the whole window. For an error rate, those with the most failures.
    Largest(usize),
    These(&'a [String]),
}

/// The figures of the requests that have one value of a key.
#[derive(Clone, Debug, Default)]
pub struct RequestFigures {
    pub value: String,
    pub requests: f64,
    pub request_rate: Option<f64>,
    pub error_rate: Option<f64>,
    pub p95_latency: Option<f64>,
}

impl Computed {
    pub fn new(steps: SeriesBuilder, statistic: Statistic, unit: &str, basis: String) -> Computed {
        Computed {
            source: steps.source.to_owned(),
            steps,
            statistic,
            unit: unit.to_owned(),
            basis,
        }
    }

    /// Returns the series of a metric that has no points.
    pub fn empty(steps: SeriesBuilder) -> Computed {
        Computed::new(steps, Statistic::Mean, "", "no points".to_owned())
    }

    /// Returns the series of these groups together. Every figure in it is finite.
    fn series_of(&self, groups: &[&str]) -> Series {
        Series {
            source: self.source.clone(),
            unit: self.unit.clone(),
            basis: self.basis.clone(),
            ..self.steps.series(groups, self.statistic)
        }
        .into_finite()
    }

    pub fn series(&self) -> Series {
        self.series_of(&Vec::from_iter(self.steps.groups()))
    }

    fn group(&self, value: &str, members: &[&str]) -> GroupSeries {
        let count = || members.iter().map(|it| self.steps.count_of(it)).sum();
        GroupSeries {
            value: value.to_owned(),
            series: self.series_of(members),
            count: (!self.statistic.is_of_levels()).then(count),
        }
    }

    pub fn each_group(&self) -> Vec<GroupSeries> {
        let named = self.steps.groups().filter(|it| *it != OTHER_VALUES);
        let groups = named.map(|value| self.group(value, &[value]));
        groups.filter(|it| !it.series.points.is_empty()).collect()
    }

    /// Chooses the groups. For levels, `all` and the rest are not right, as levels cannot be added up afterwards.
    pub fn grouped(&self, choice: GroupChoice) -> Grouped {
        let named = self.steps.groups().filter(|it| *it != OTHER_VALUES);
        let mut groups: Vec<GroupSeries> = Vec::new();
        match choice {
            GroupChoice::These(values) => {
                groups.extend(values.iter().map(|value| self.group(value, &[value])));
            }
            GroupChoice::Largest(limit) => {
                let figure = |group: &GroupSeries| group.series.overall.unwrap_or(f64::MIN);
                groups.extend(named.map(|value| self.group(value, &[value])));
                groups.retain(|group| group.series.overall.is_some());
                let count = |group: &GroupSeries| group.count.unwrap_or(0.0);
                // A value with one request, which failed, must not push out one that fails a third of thousands.
                if self.statistic == Statistic::ErrorRate {
                    let failures = |group: &GroupSeries| figure(group) * count(group);
                    groups.sort_by(|a, b| {
                        let by_count = count(b).total_cmp(&count(a));
                        failures(b).total_cmp(&failures(a)).then(by_count)
                    });
                    groups.truncate(limit);
                }
                groups.sort_by(|a, b| {
                    let by_count = count(b).total_cmp(&count(a));
                    figure(b).total_cmp(&figure(a)).then(by_count)
                });
                groups.truncate(limit);
            }
        }
        let is_left = |value: &&str| groups.iter().all(|group| group.value != *value);
        let rest = self.group(
            OTHER_VALUES,
            &Vec::from_iter(self.steps.groups().filter(is_left)),
        );
        if rest.series.overall.is_some() && rest.count != Some(0.0) {
            groups.push(rest);
        }
        Grouped {
            all: self.series(),
            groups,
        }
    }

    /// Lists the figures of each group that had a request.
    pub fn request_figures(&self) -> Vec<RequestFigures> {
        let figures = |value: &str| {
            let overall = |statistic| self.steps.series(&[value], statistic).into_finite().overall;
            RequestFigures {
                value: value.to_owned(),
                requests: self.steps.count_of(value),
                request_rate: overall(Statistic::PerMinute),
                error_rate: overall(Statistic::ErrorRate),
                p95_latency: overall(Statistic::P95),
            }
        };
        let all = self.steps.groups().map(figures);
        all.filter(|it| it.requests > 0.0).collect()
    }
}
