//! What a browser's cookies say about how to draw its pages.

use crate::state::{THEME_COOKIE, TIME_COOKIE, TimeChoice, ZONE_COOKIE};

#[derive(Clone, Default)]
pub struct Preferences {
    pub(crate) theme: Option<&'static str>,
    /// The IANA name of the browser's time zone.
    pub(crate) zone: Option<String>,
    pub(crate) time: Option<TimeChoice>,
}

impl Preferences {
    /// `cookie` returns the value of the cookie with that name.
    pub fn read(cookie: impl Fn(&str) -> Option<String>) -> Preferences {
        let theme = cookie(THEME_COOKIE);
        let time = cookie(TIME_COOKIE);
        Preferences {
            theme: ["light", "dark"]
                .into_iter()
                .find(|name| theme.as_deref() == Some(name)),
            zone: cookie(ZONE_COOKIE),
            time: [TimeChoice::Local, TimeChoice::Utc]
                .into_iter()
                .find(|choice| time.as_deref() == Some(choice.name())),
        }
    }
}
