//! Live updates. Only a visible tab holds a connection, as a browser allows about six to one server.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use js_sys::Date;
use leptos::prelude::*;
use leptos::task::spawn_local;
use sitrep_model::page::{LiveUpdate, PULSE_SECONDS};
use sitrep_model::{Event, EventBody, MILLISECOND, Member, Place, Tab, Time, View};
use web_sys::EventSource;

use super::{find, listen, property, requests, tab_id};
use crate::codec;
use crate::shell::functions::report_move;
use crate::state::{Connection, Follow, Live, Navigator, session};

/// A call often moves the page, and any other request meanwhile would hold up the new view.
pub const AFTER_THE_MOVE: Duration = Duration::from_millis(120);
const RECONNECT_AFTER_MS: f64 = 2_000.0;
/// After sleep, or a change of network, a connection can be dead without the browser knowing.
const DEAD_AFTER_MS: f64 = 2.5 * 1000.0 * PULSE_SECONDS as f64;

struct Listener {
    live: Live,
    navigator: Navigator,
    follow: Follow,
    /// The person for whom the page was drawn.
    member: Option<Member>,
    last_seq: Cell<i64>,
    /// The version of the data that the page was rendered from. Only the first connection sends it.
    rendered: Cell<Option<String>>,
    source: RefCell<Option<EventSource>>,
    /// By the browser's clock, which may be wrong.
    heard_at: Cell<f64>,
    /// The server's clock, and the browser's at that moment.
    last_pulse: Cell<Option<(Time, f64)>>,
}

/// Follows the log from `seq` on, for as long as the page lives.
pub fn connect(seq: i64, rendered: Option<String>) {
    let listener = Rc::new(Listener {
        live: Live::get(),
        navigator: Navigator::get(),
        follow: Follow::get(),
        member: session().member.clone(),
        last_seq: Cell::new(seq),
        rendered: Cell::new(rendered),
        source: RefCell::new(None),
        heard_at: Cell::new(0.0),
        last_pulse: Cell::new(None),
    });
    listener.open();
    let on_shown = listener.clone();
    listen(&document(), "visibilitychange", move |_| on_shown.open());
    let on_online = listener.clone();
    listen(&window(), "online", move |_| on_online.open());
    set_interval(move || listener.tick(), Duration::from_secs(1));
}

/// Tells the others what this tab shows.
pub fn report_position(navigator: Navigator) {
    let url = navigator.url.get_untracked();
    spawn_local(async move {
        let _ = report_move(tab_id(), url).await;
    });
}

impl Listener {
    fn close(&self) {
        self.source.take().iter().for_each(EventSource::close);
    }

    fn set_connection(&self, connection: Connection) {
        let current = self.live.connection.get_untracked();
        // Trying again while signed out says nothing new.
        if current != connection
            && (current, connection) != (Connection::SignedOut, Connection::Offline)
        {
            self.live.connection.set(connection);
        }
    }

    /// The browser gives up for good after an error status, so reconnecting is ours to do.
    fn tick(self: &Rc<Self>) {
        if document().hidden() {
            return;
        }
        if let Some((wall_time, then)) = self.last_pulse.get() {
            let elapsed = (Date::now() - then) as i64 * MILLISECOND;
            self.live.wall_time.set(wall_time + elapsed);
        }
        let timeout = if self.source.borrow().is_some() {
            DEAD_AFTER_MS
        } else {
            RECONNECT_AFTER_MS
        };
        if (Date::now() - self.heard_at.get()).abs() >= timeout {
            self.set_connection(Connection::Offline);
            self.open();
        }
    }

    fn open(self: &Rc<Self>) {
        self.close();
        if document().hidden() {
            return;
        }
        self.heard_at.set(Date::now());
        let asked = [
            ("after", self.last_seq.get().to_string()),
            ("rendered", self.rendered.take().unwrap_or_default()),
            ("tab", tab_id()),
            ("view", self.navigator.url.get_untracked()),
        ];
        let query = serde_urlencoded::to_string(asked).unwrap_or_default();
        let Ok(source) = EventSource::new(&format!("/ui/live?{query}")) else {
            return;
        };
        let this = self.clone();
        listen(&source, "open", move |_| {
            this.set_connection(Connection::Online);
            report_position(this.navigator);
        });
        let this = self.clone();
        listen(&source, "error", move |_| this.on_error());
        let this = self.clone();
        listen(&source, "message", move |message| {
            this.on_message(&property(&message, "data").as_string().unwrap_or_default());
        });
        self.source.replace(Some(source));
    }

    fn on_error(self: &Rc<Self>) {
        let state = self.source.borrow().as_ref().map(EventSource::ready_state);
        self.close();
        self.heard_at.set(Date::now());
        self.set_connection(Connection::Offline);
        self.live.participants.set(Vec::new());
        if state == Some(EventSource::CLOSED) {
            let this = self.clone();
            spawn_local(async move {
                if requests::is_signed_out().await {
                    this.set_connection(Connection::SignedOut);
                }
            });
        }
    }

    fn on_message(&self, text: &str) {
        self.heard_at.set(Date::now());
        match codec::decode(text.as_bytes()) {
            Ok(LiveUpdate::Event(event)) => self.on_event(*event),
            Ok(LiveUpdate::Drafts(drafts)) => self.live.drafts.set(drafts),
            Ok(LiveUpdate::Presence(participants)) => self.live.participants.set(participants),
            Ok(LiveUpdate::Pulse { wall, member }) => self.on_pulse(wall, &member),
            // Whatever else it is, such as news from a newer server, reading again is right.
            _ if person_is_reading() || shown(self.navigator).paused => self.live.refresh_panel(),
            _ => self.live.refresh(),
        }
    }

    fn on_pulse(&self, wall_time: Time, member: &Member) {
        self.last_pulse.set(Some((wall_time, Date::now())));
        let access = |member: &Member| (member.person.id, member.role, member.passkeys > 0);
        let drawn_for = self.member.as_ref().map(access);
        // The tools that were offered, and the buttons that work, were chosen for who this was.
        if drawn_for.is_some_and(|was| was != access(member)) {
            let _ = location().reload();
        } else if untrack(|| self.live.is_behind()) {
            self.live.refresh();
        }
    }

    fn on_event(&self, event: Event) {
        self.last_seq.set(event.seq);
        let live = self.live;
        let navigator = self.navigator;
        let is_on_audit = shown(navigator).place == Place::Audit;
        match event.body {
            EventBody::ToolCalled(call) => {
                if let Ok(finding) = call.outcome
                    && call.moves_tab == Some(tab_id())
                {
                    self.follow.agent_went_to(finding.focus);
                }
                let show = move || show_call(live, navigator, event.seq);
                set_timeout(show, AFTER_THE_MOVE);
            }
            EventBody::Said { .. } if !is_on_audit => live.refresh_panel(),
            // Reading again could be refused in its turn, and so on for ever.
            EventBody::Refused { .. } if !is_on_audit => {}
            _ => live.refresh(),
        }
    }
}

fn shown(navigator: Navigator) -> View {
    View::parse(&navigator.url.read_untracked()).unwrap_or_default()
}

/// An incident's Overview shows who has looked where, and the audit log lists the call.
fn show_call(live: Live, navigator: Navigator, seq: i64) {
    let view = shown(navigator);
    match (view.place, view.tab) {
        (Place::Incident(_), Tab::Overview) | (Place::Audit, _) => live.refresh(),
        _ if live.panel_seq.get_value() < seq => live.refresh_panel(),
        _ => {}
    }
}

/// New rows would move the line that someone has opened, or the text that they are copying.
fn person_is_reading() -> bool {
    let selection = window().get_selection().ok().flatten();
    selection.is_some_and(|selection| !selection.is_collapsed())
        || find("details.log[open]").is_some()
}
