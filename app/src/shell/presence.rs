//! Who is here, what each is looking at, and following one of them.

use leptos::prelude::*;
use sitrep_model::{Actor, Participant, Person, View};

use crate::state::{Follow, Live, Navigator};
use crate::ui::{Icon, Rows, avatar, byline};

const FACES: usize = 4;

fn whereabouts(url: &str) -> String {
    let view = View::parse(url).unwrap_or_default();
    if !view.place.has_tabs() {
        return view.place.label().to_owned();
    }
    let subject = view.service.as_deref().unwrap_or(view.place.label());
    format!("{} · {subject}", view.tab.label())
}

/// Goes where the leader goes, until the person goes somewhere of their own.
fn follow_leader(leader: RwSignal<Option<Actor>>) {
    let participants = Live::get().participants;
    let navigator = Navigator::get();
    let follow = Follow::get();
    let led_to = Memo::new(move |_| {
        let leader = leader.get()?;
        let participants = participants.read();
        let found = participants.iter().find(|other| other.actor == leader)?;
        Some(found.view.clone())
    });
    let last_led = StoredValue::new(None::<View>);
    Effect::new(move || {
        if let Some(url) = led_to.get()
            && !follow.is_typing()
        {
            last_led.set_value(View::parse(&url).ok());
            navigator.go(url);
        }
    });
    Effect::new(move || {
        if View::parse(&navigator.url.read()).ok() != last_led.get_value() {
            leader.set(None);
        }
    });
}

#[component]
pub fn Presence(me: Person) -> impl IntoView {
    let participants = Live::get().participants;
    let leader = RwSignal::new(None);
    follow_leader(leader);
    let others = Memo::new(move |_| {
        let mut others = participants.get();
        others.retain(|other| other.actor != Actor::Person(me.clone()));
        others
    });
    let faces = move || {
        let others = others.read();
        let more = (others.len() > FACES)
            .then(|| view! { <span class="avatar">{format!("+{}", others.len() - FACES)}</span> });
        view! {
            {others.iter().take(FACES).map(|other| avatar(&other.actor)).collect_view()}
            {more}
        }
    };
    let following = move || {
        let text = format!("Following {}", leader.get()?.name());
        Some(view! {
            <button
                class="chip"
                aria-current="true"
                title="Stop following"
                on:click=move |_| leader.set(None)
            >
                {text}
                {Icon::Close.view()}
            </button>
        })
    };
    view! {
        {following}
        <details class="menu presence" hidden=move || others.read().is_empty()>
            <summary
                aria-label=move || format!("Also here: {}", others.read().len())
                title="Who else is here"
            >
                {faces}
            </summary>
            <ul class="card" aria-label="Who is here">
                <Rows each=move || others.get() key=|other| other.actor.to_string() let:participant>
                    <ParticipantRow participant leader />
                </Rows>
            </ul>
        </details>
    }
}

#[component]
fn ParticipantRow(
    participant: Memo<Participant>,
    leader: RwSignal<Option<Actor>>,
) -> impl IntoView {
    let actor = participant.get_untracked().actor;
    view! {
        <li>
            {avatar(&actor)}
            <span class="what">
                {byline(&actor)} <a class="muted" href=move || participant.get().view>
                    {move || whereabouts(&participant.read().view)}
                </a>
            </span>
            <button
                class="button closes"
                aria-label=format!("Follow {}", actor.name())
                on:click=move |_| leader.set(Some(participant.get_untracked().actor))
            >
                "Follow"
            </button>
        </li>
    }
}
