//! Moving panels with the pointer and the arrow keys, and saying what each change did.

use leptos::ev::{KeyboardEvent, PointerEvent};
use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::DashboardId;
use web_sys::Element;

use super::functions::{BoardSaved, change_dashboard};
use crate::browser::{bring_into_view, closest, find};
use crate::state::{Live, Notice};
use crate::ui::Icon;

/// How many moves can wait while a key is held down.
const MAX_QUEUED: usize = 8;

#[derive(Clone, Copy)]
struct Step {
    panel: u32,
    act: &'static str,
    onto: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Arranger {
    id: StoredValue<DashboardId>,
    /// The person's latest change, which the page announces and offers to undo.
    pub latest: RwSignal<Option<BoardSaved>>,
    /// The panel that is being dragged, and the one under the pointer.
    pub drag: RwSignal<Option<(u32, u32)>>,
    /// Moves are sent in order, so that quick key presses all count.
    queue: StoredValue<Vec<Step>>,
    live: Live,
    notice: Notice,
}

fn panel_under(event: &PointerEvent) -> Option<u32> {
    let under = document().element_from_point(event.client_x() as f32, event.client_y() as f32)?;
    closest(&under, "[data-panel]")?
        .get_attribute("data-panel")?
        .parse()
        .ok()
}

/// Scrolls to the handle that has the focus, once its panel has moved.
pub fn follow_handle() {
    find(".handle:focus-visible")
        .iter()
        .for_each(bring_into_view);
}

impl Arranger {
    pub fn new(id: DashboardId) -> Arranger {
        Arranger {
            id: StoredValue::new(id),
            latest: RwSignal::new(None),
            drag: RwSignal::new(None),
            queue: StoredValue::new(Vec::new()),
            live: Live::get(),
            notice: Notice::get(),
        }
    }

    fn send(self, step: Step) {
        let waiting = self.queue.read_value().len();
        if waiting < MAX_QUEUED {
            self.queue.write_value().push(step);
        }
        if waiting > 0 {
            return;
        }
        let id = self.id.get_value();
        spawn_local(async move {
            while let Some(step) = self
                .queue
                .try_with_value(|it| it.first().copied())
                .flatten()
            {
                let Step { panel, act, onto } = step;
                match change_dashboard(id.clone(), act.into(), None, Some(panel), onto, None).await
                {
                    Ok(saved) => drop(self.latest.try_set(Some(saved))),
                    Err(failure) => self.notice.0.set(Some(failure.into_problem())),
                }
                self.queue.try_update_value(|queue| queue.remove(0));
            }
            self.live.refresh();
        });
    }

    pub fn handle(self, panel: u32, title: Memo<String>) -> AnyView {
        let pressed = move |event: KeyboardEvent| {
            let act = match event.key().as_str() {
                "ArrowLeft" | "ArrowUp" => "earlier",
                "ArrowRight" | "ArrowDown" => "later",
                _ => return,
            };
            if !event.alt_key() && !event.meta_key() {
                event.prevent_default();
                self.send(Step {
                    panel,
                    act,
                    onto: None,
                });
            }
        };
        let begin = move |event: PointerEvent| {
            if event.button() == 0 {
                let _ = event_target::<Element>(&event).set_pointer_capture(event.pointer_id());
                self.drag.set(Some((panel, panel)));
            }
        };
        let extend = move |event: PointerEvent| {
            if self.drag.read_untracked().is_some() {
                self.drag
                    .set(Some((panel, panel_under(&event).unwrap_or(panel))));
            }
        };
        let finish = move |_| {
            let onto = self.drag.write().take().map(|(_, onto)| onto);
            if onto.is_some_and(|onto| onto != panel) {
                self.send(Step {
                    panel,
                    act: "move",
                    onto,
                });
            }
        };
        view! {
            <button
                class="icon-button handle"
                aria-label=move || format!("Move {}", title.read())
                title="Drag, or press the arrow keys"
                on:keydown=pressed
                on:pointerdown=begin
                on:pointermove=extend
                on:pointerup=finish
                on:pointercancel=move |_| self.drag.set(None)
            >
                {Icon::Grip.view()}
            </button>
        }
        .into_any()
    }
}
