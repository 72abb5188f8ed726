//! Gives pages and tools a brief that they share, and tells a tool why there is none.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use sitrep_model::{ErrorCode, Result, Time, Window, format};
use tokio::time::timeout;

use super::cache::{BriefRequest, CacheKey, Freshness, SharedBrief};
use super::service::Briefs;
use crate::incidents::Subject;

/// Well within a query's time limit, so that the tool can still return everything else.
const TOOL_WAIT: Duration = Duration::from_secs(12);

/// The brief that a tool gets.
pub(crate) enum ToolBrief {
    Current(Arc<SharedBrief>),
    /// An earlier brief, as the current one was not ready in time.
    Earlier(Arc<SharedBrief>),
    /// Why there is no brief, in whole sentences.
    Unavailable(String),
}

impl ToolBrief {
    pub fn shared(&self) -> Result<&SharedBrief, &str> {
        match self {
            ToolBrief::Current(shared) | ToolBrief::Earlier(shared) => Ok(shared),
            ToolBrief::Unavailable(reason) => Err(reason),
        }
    }

    /// Says that the brief is old or missing, if it is.
    pub fn caveat(&self, now: Time) -> Option<String> {
        match self {
            ToolBrief::Current(_) => None,
            ToolBrief::Earlier(shared) => Some(format!(
                "The brief covers {}, as a newer one is still being computed.",
                format::window(shared.brief.window, now)
            )),
            ToolBrief::Unavailable(reason) => Some(reason.clone()),
        }
    }
}

impl Briefs {
    /// Returns a recent brief of the subject, and computes one if there is none.
    pub(crate) async fn cached(
        self: &Arc<Self>,
        now: Time,
        subject: &Subject,
    ) -> Result<Arc<SharedBrief>> {
        let request = self.request(now, subject).await?;
        self.share(&request, Freshness::PAGE, subject).await
    }

    /// Returns the subject's brief if it is ready in time, and else an earlier one or the reason.
    pub(crate) async fn for_tool(self: &Arc<Self>, now: Time, subject: &Subject) -> ToolBrief {
        self.within(TOOL_WAIT, now, subject).await
    }

    pub(crate) async fn within(
        self: &Arc<Self>,
        wait: Duration,
        now: Time,
        subject: &Subject,
    ) -> ToolBrief {
        let attempt = async {
            let request = self.request(now, subject).await?;
            match timeout(wait, self.share(&request, Freshness::TOOL, subject)).await {
                Ok(shared) => shared.map(ToolBrief::Current),
                Err(_) => Ok(self.cache.latest(&request).map_or_else(
                    || ToolBrief::Unavailable(still_computing(wait)),
                    ToolBrief::Earlier,
                )),
            }
        };
        attempt.await.unwrap_or_else(|problem| {
            if problem.code == ErrorCode::Internal {
                tracing::error!(error = &problem as &dyn Error, "brief failed");
            }
            ToolBrief::Unavailable(format!("The brief could not be computed. {problem}"))
        })
    }

    /// Returns whether, since the last call, a brief has been finished that a page may have been drawn without.
    pub fn take_finished_late(&self) -> bool {
        self.cache.take_finished_late()
    }

    pub(crate) async fn clear_cache(&self) {
        self.exceptions.entries().clear();
        self.cache.clear().await;
    }

    async fn request(&self, now: Time, subject: &Subject) -> Result<BriefRequest> {
        Ok(BriefRequest {
            key: CacheKey {
                place: subject.view.place.clone(),
                environment: subject.environment.clone(),
                service: subject.service.clone(),
                selected: subject.view.window,
                last: subject.view.last.filter(|_| subject.view.window.is_none()),
                change_count: self
                    .changes
                    .list(&subject.environment, None, Window::ALL, 1)
                    .await?
                    .total,
            },
            now,
            window: subject.window(),
            telemetry_revision: self.telemetry.revision().await?,
        })
    }

    async fn share(
        self: &Arc<Self>,
        request: &BriefRequest,
        freshness: Freshness,
        subject: &Subject,
    ) -> Result<Arc<SharedBrief>> {
        let compute = || {
            let briefs = self.clone();
            let subject = subject.clone();
            let now = request.now;
            async move { briefs.of(now, &subject).await }
        };
        self.cache.get_or_compute(request, freshness, compute).await
    }
}

fn still_computing(wait: Duration) -> String {
    format!(
        "The brief was not ready after {} seconds, and is still being computed. Call again in a moment.",
        wait.as_secs()
    )
}
