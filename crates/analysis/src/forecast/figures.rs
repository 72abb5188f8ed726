//! A service's requests in one period, by endpoint.

use sitrep_model::Share;

/// The requests that have one value of a key, such as one endpoint.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub name: String,
    pub requests: f64,
    pub error_percent: f64,
}

impl Figures {
    pub fn failures(&self) -> f64 {
        self.requests * self.error_percent / 100.0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub rows: Vec<Figures>,
    /// Of all rows together.
    pub p95_ms: Option<f64>,
}

impl Traffic {
    pub fn requests(&self) -> f64 {
        self.rows.iter().map(|row| row.requests).sum()
    }

    pub fn failures(&self) -> Share {
        let failed: f64 = self.rows.iter().map(Figures::failures).sum();
        Share {
            bad: failed.round() as usize,
            of: self.requests().round() as usize,
        }
    }

    pub fn error_percent(&self) -> f64 {
        100.0 * self.failures().rate()
    }

    pub fn row(&self, name: &str) -> Option<&Figures> {
        self.rows.iter().find(|row| row.name == name)
    }

    /// Returns the error rate that this period's endpoints would give if each of `mix` counted with its `weight`. It
    /// leaves out those that this period lacks, and is `None` if it lacks all that have weight.
    pub(super) fn error_percent_for(
        &self,
        mix: &Traffic,
        weight: impl Fn(&Figures) -> f64,
    ) -> Option<f64> {
        let mut total = 0.0;
        let mut weighted = 0.0;
        for wanted in &mix.rows {
            if let Some(own) = self.row(&wanted.name) {
                total += weight(wanted);
                weighted += weight(wanted) * own.error_percent;
            }
        }
        (total > 0.0).then(|| weighted / total)
    }
}
