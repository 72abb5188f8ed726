//! The zone in which times are shown: the browser's own, or UTC.

use std::sync::Arc;

use leptos::prelude::*;
use leptos::server::SharedValue;
use leptos::task::spawn_local;
use serde::{Deserialize, Serialize};
use sitrep_model::Zone;

use crate::browser::{browser_zone, set_cookie};
use crate::codec::JsonValue;
use crate::shell::functions::load_zone;

pub const ZONE_COOKIE: &str = "sitrep_zone";
pub const TIME_COOKIE: &str = "sitrep_time";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum TimeChoice {
    #[default]
    Local,
    Utc,
}

impl TimeChoice {
    pub fn name(self) -> &'static str {
        match self {
            TimeChoice::Local => "local",
            TimeChoice::Utc => "utc",
        }
    }
}

/// What the server drew the page with.
#[derive(Default, Serialize, Deserialize)]
struct Initial {
    choice: TimeChoice,
    local: Zone,
}

impl Initial {
    #[cfg(feature = "ssr")]
    fn of_request() -> Initial {
        let request = crate::server::request();
        let preferences = expect_context::<crate::server::Preferences>();
        let now = request.clock().wall_time;
        // The demo's story is told in UTC.
        let usual = if request.sitrep.mode.is_demo() {
            TimeChoice::Utc
        } else {
            TimeChoice::Local
        };
        Initial {
            choice: preferences.time.unwrap_or(usual),
            local: preferences
                .zone
                .and_then(|name| crate::server::zone_named(&name, now))
                .unwrap_or_default(),
        }
    }

    #[cfg(not(feature = "ssr"))]
    fn of_request() -> Initial {
        Initial::default()
    }
}

#[derive(Clone, Copy)]
pub struct Times {
    pub choice: RwSignal<TimeChoice>,
    pub local: RwSignal<Arc<Zone>>,
    pub shown: Memo<Arc<Zone>>,
}

impl Times {
    pub(super) fn provide() {
        let initial =
            SharedValue::<_, JsonValue>::new_with_encoding(Initial::of_request).into_inner();
        let choice = RwSignal::new(initial.choice);
        let local = RwSignal::new(Arc::new(initial.local));
        let shown = Memo::new(move |_| match choice.get() {
            TimeChoice::Local => local.get(),
            TimeChoice::Utc => Arc::default(),
        });
        // On a first visit, or after a journey, the server did not know the browser's zone.
        Effect::new(move || {
            let name = browser_zone();
            if name != local.read_untracked().name {
                set_cookie(ZONE_COOKIE, &name);
                spawn_local(async move {
                    if let Ok(Some(zone)) = load_zone(name).await {
                        local.set(Arc::new(zone));
                    }
                });
            }
        });
        provide_context(Times {
            choice,
            local,
            shown,
        });
    }

    pub fn get() -> Times {
        expect_context()
    }

    pub fn choose(self, choice: TimeChoice) {
        set_cookie(TIME_COOKIE, choice.name());
        self.choice.set(choice);
    }
}

/// Returns the zone in which to show times. It is not tracked, as a page is mounted anew when the zone changes.
pub fn zone() -> Arc<Zone> {
    Times::get().shown.get_untracked()
}

/// Tells the server the browser's zone, so that the first page after signing in is drawn in it.
pub fn remember_zone() {
    let name = browser_zone();
    if name != Zone::default().name {
        set_cookie(ZONE_COOKIE, &name);
    }
}
