//! The address that the tab shows, and moving to another.

use leptos::prelude::*;
use leptos_router::NavigateOptions;
use leptos_router::hooks::{use_location, use_navigate};
use sitrep_model::{Place, View};

#[derive(Clone, Copy)]
pub struct Navigator {
    /// The path and query.
    pub url: Memo<String>,
    pub path: Memo<String>,
    /// The address whose data is on screen, which lags `url` while a page loads.
    pub drawn: RwSignal<String>,
    navigate: Callback<String>,
}

impl Navigator {
    pub(super) fn provide() {
        let location = use_location();
        let path = location.pathname;
        let url = Memo::new(move |_| match location.search.get() {
            query if query.is_empty() => path.get(),
            query => format!("{}?{query}", path.get()),
        });
        let navigate = use_navigate();
        // The page scrolls once it has the new view's data.
        let navigate = Callback::new(move |url: String| {
            let options = NavigateOptions {
                resolve: false,
                scroll: false,
                ..NavigateOptions::default()
            };
            navigate(&url, options);
        });
        provide_context(Navigator {
            url,
            path,
            drawn: RwSignal::new(url.get_untracked()),
            navigate,
        });
    }

    pub fn get() -> Navigator {
        expect_context()
    }

    /// Returns the address of a page. Pages that show one environment stay in the one that the tab's address names.
    pub fn href_of(self, place: Place) -> String {
        let has_environment = place.is_of_dependencies()
            || matches!(
                place,
                Place::Home
                    | Place::Incidents
                    | Place::Services
                    | Place::Service(_)
                    | Place::Explore
                    | Place::Dashboards
                    | Place::Dashboard(_)
            );
        let mut view = View::at(place);
        if has_environment {
            view.environment = View::parse(&self.url.read())
                .ok()
                .and_then(|here| here.environment);
        }
        view.href()
    }

    pub fn shows(self, url: &str) -> bool {
        *self.url.read_untracked() == url
    }

    pub fn go(self, url: String) {
        if !self.shows(&url) {
            self.navigate.run(url);
        }
    }
}
