use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Icon {
    Agent,
    Alert,
    Bell,
    Board,
    Bookmark,
    Check,
    Clock,
    Close,
    Column,
    Copy,
    Database,
    Deploy,
    Down,
    Exclude,
    Exit,
    Filter,
    Flag,
    Grip,
    Group,
    Home,
    Key,
    Keys,
    Audit,
    Minus,
    Note,
    Outside,
    Person,
    Plug,
    Plus,
    Search,
    Server,
    Services,
    Shield,
    Sliders,
    Stop,
    Terminal,
    Theme,
    Tool,
    Undo,
}

impl Icon {
    pub fn view(self) -> AnyView {
        let strokes = match self {
            Icon::Agent => "M8 2l1.5 4.5L14 8 9.5 9.5 8 14 6.5 9.5 2 8l4.5-1.5z",
            Icon::Alert => "M8 2.2l6.2 11H1.8zM8 6.5v3M8 11.4v.1",
            Icon::Bell => "M4 11V7a4 4 0 018 0v4l1.2 1H2.8zM6.6 14h2.8",
            Icon::Board => "M2.5 2.5h11v11h-11zM2.5 7h11M7 7v6.5",
            Icon::Grip => "M6 4v.1M10 4v.1M6 8v.1M10 8v.1M6 12v.1M10 12v.1",
            Icon::Bookmark => "M4.5 2.5h7v11L8 11l-3.5 2.5z",
            Icon::Check => "M3 8.5l3.3 3.3L13 4.8",
            Icon::Clock => "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3.2l2 1.3",
            Icon::Close => "M4 4l8 8M12 4l-8 8",
            Icon::Column => "M2.5 3h11v10h-11zM6.2 3v10M9.8 3v10",
            Icon::Database => {
                "M3 4c0-2.3 10-2.3 10 0S3 6.3 3 4v8c0 2.3 10 2.3 10 0V4M3 8c0 2.3 10 2.3 10 0"
            }
            Icon::Server => "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.7v.1M5 11.2v.1",
            Icon::Filter => "M2.5 3.5h11L9.3 8.5v4l-2.6 1v-5z",
            Icon::Group => "M2.5 4h11M2.5 8h7M2.5 12h3.5",
            Icon::Copy => "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
            Icon::Deploy => "M8 10.5v-8M4.8 5.5L8 2.3l3.2 3.2M2.5 10.5v3h11v-3",
            Icon::Down => "M4 6.5l4 4 4-4",
            Icon::Key => {
                "M10.5 2.5a3 3 0 100 6 3 3 0 000-6zM8.4 7.6L2.5 13.5M4.3 11.7L6 13.4M6.2 9.8l1.3 1.3"
            }
            Icon::Keys => "M1.8 4h12.4v8H1.8zM4.5 6.7v.1M8 6.7v.1M11.5 6.7v.1M5.5 9.5h5",
            Icon::Audit => "M3.5 2.5h9v11h-9zM6 5.7h4M6 8h4M6 10.3h2.5",
            Icon::Terminal => "M3 4.5L6.5 8 3 11.5M8.5 12H13",
            Icon::Exclude => "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM5.5 8h5",
            Icon::Exit => "M6.5 2.5h-4v11h4M7 8h7M11.5 5.3L14 8l-2.5 2.7",
            Icon::Flag => "M3.5 14V2.5M3.5 3h9l-2 3 2 3h-9",
            Icon::Home => "M2.5 7L8 2.3 13.5 7v6.5H10v-4H6v4H2.5z",
            Icon::Minus => "M4 8h8",
            Icon::Plus => "M4 8h8M8 4v8",
            Icon::Note => "M2.5 3h11v8H7.5l-3 2.5V11h-2z",
            Icon::Outside => "M5 11l6-6M6 5h5v5",
            Icon::Plug => "M6 2v3M10 2v3M4 5h8v2.5a4 4 0 01-8 0zM8 11.5V14",
            Icon::Person => {
                "M8 2.5a2.6 2.6 0 100 5.2 2.6 2.6 0 000-5.2zM3 13.5c.5-2.4 2.4-3.5 5-3.5s4.5 1.1 5 3.5"
            }
            Icon::Search => "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.3 10.3l3.4 3.4",
            Icon::Services => {
                "M2.5 2.5h4.3v4.3H2.5zM9.2 2.5h4.3v4.3H9.2zM2.5 9.2h4.3v4.3H2.5zM9.2 9.2h4.3v4.3H9.2z"
            }
            Icon::Shield => "M8 2l5 1.8V8c0 3-2 5-5 6-3-1-5-3-5-6V3.8z",
            Icon::Sliders => "M2.5 5h11M2.5 11h11M6 3v4M10 9v4",
            Icon::Stop => "M4 4h8v8H4z",
            Icon::Theme => "M13.5 9.5A5.8 5.8 0 016.5 2.5a5.8 5.8 0 107 7z",
            Icon::Tool => "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
            Icon::Undo => "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H6",
        };
        view! {
            <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
                <path d=strokes />
            </svg>
        }
        .into_any()
    }
}
