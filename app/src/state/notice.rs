//! The error of a control that has no room for one, such as a lone button.

use leptos::prelude::*;
use sitrep_model::Problem;

use super::Navigator;

#[derive(Clone, Copy)]
pub struct Notice(pub RwSignal<Option<Problem>>);

impl Notice {
    pub(super) fn provide() {
        let problem = RwSignal::new(None);
        let url = Navigator::get().url;
        Effect::new(move || {
            url.track();
            problem.set(None);
        });
        provide_context(Notice(problem));
    }

    pub fn get() -> Notice {
        expect_context()
    }
}
