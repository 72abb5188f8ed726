//! Renders the Markdown that people and agents wrote as safe HTML or safe Markdown, and escapes untrusted text.

use std::sync::LazyLock;

use indexmap::IndexSet;
use pulldown_cmark::{
    Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
};
use regex::Regex;
use sitrep_model::{Content, EvidenceId, Section};

const DIALECT: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);
const ALLOWED_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];
/// The characters that can start inline markup.
const SPECIAL_CHARACTERS: &str = "\\`*_[]<>|~&!$";

static EVIDENCE_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bev-\d{1,12}\b").expect("a valid pattern"));

/// Escapes text and puts it on one line, so that it cannot become a link, an image, a heading or a mention.
pub fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for letter in collapse_whitespace(text).chars() {
        if SPECIAL_CHARACTERS.contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
        // Code hosts find mentions and references after rendering, so only an invisible word joiner stops them.
        if matches!(letter, '@' | '#') {
            escaped.push('\u{2060}');
        }
    }
    escaped.replace("://", ":\u{2060}//")
}

/// Writes a link whose text is escaped with [`literal`].
pub fn link(text: &str, address: &str) -> String {
    format!(
        "[{}]({})",
        literal(text),
        address
            .replace('(', "%28")
            .replace(')', "%29")
            .replace(' ', "%20")
    )
}

/// Writes a table, whose cells are Markdown already. Returns `None` if it has no rows. A column of numbers is aligned
/// to the right.
pub fn grid(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Option<String> {
    let rows = Vec::from_iter(rows);
    let is_number = |cell: &String| {
        let digits = cell.trim_end_matches('%').replace(',', "");
        cell.is_empty() || digits.parse::<f64>().is_ok()
    };
    let rule = |column: usize| {
        let has_numbers = rows.iter().filter_map(|row| row.get(column)).all(is_number);
        if has_numbers { "---:" } else { "---" }
    };
    let mut lines = vec![
        head.join(" | "),
        Vec::from_iter((0..head.len()).map(rule)).join(" | "),
    ];
    lines.extend(rows.iter().map(|row| row.join(" | ")));
    (!rows.is_empty()).then(|| format!("| {} |", lines.join(" |\n| ")))
}

/// Finds the evidence ids that `text` mentions, each once, in order of first mention.
pub fn evidence_ids(text: &str) -> Vec<EvidenceId> {
    let ids: IndexSet<&str> = EVIDENCE_ID.find_iter(text).map(|id| id.as_str()).collect();
    ids.into_iter().map(EvidenceId::from).collect()
}

/// Renders a block as sanitised HTML. `origin` is Sitrep's public URL, and links to it become relative.
pub fn html(content: &Content, origin: &str) -> String {
    let style = Style {
        origin,
        link_base: "",
        no_evidence_mark: " <mark>no evidence</mark>",
    };
    sanitised(Rewriter::rewrite(content, style).into_iter())
}

/// Renders Markdown that Sitrep wrote itself, with [`literal`] and [`link`], as HTML.
pub fn own_html(text: &str) -> String {
    sanitised(Parser::new_ext(text, DIALECT))
}

fn sanitised<'a>(events: impl Iterator<Item = Event<'a>>) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    // The pages' policy allows no inline style, and the sanitiser drops it. Text cannot hold a tag, as it is escaped.
    for cell in ["th", "td"] {
        let styled = format!("<{cell} style=\"text-align: right\">");
        html = html.replace(&styled, &format!("<{cell} align=\"right\">"));
    }
    ammonia::Builder::default()
        .rm_tags(["img"])
        .clean(&html)
        .to_string()
}

/// Renders a block as Markdown for a file. Its links are absolute, and it leaves nothing open that could swallow the
/// text after it.
pub fn portable(content: &Content, origin: &str) -> String {
    let style = Style {
        origin,
        link_base: origin,
        no_evidence_mark: " *(no evidence)*",
    };
    let mut events = Rewriter::rewrite(content, style);
    let mut in_code_block = false;
    for event in &mut events {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code_block = true,
            Event::End(TagEnd::CodeBlock) => in_code_block = false,
            // Without a final line break, the writer leaves the code block open, as it was typed.
            Event::Text(text) if in_code_block && !text.ends_with('\n') => {
                *text = format!("{text}\n").into()
            }
            // The writer escapes only the first character of a text, and passes inline HTML through as it is.
            Event::Text(text) if !in_code_block => {
                *event = Event::InlineHtml(backslash_escape(text).into())
            }
            _ => {}
        }
    }
    let fence_length =
        pulldown_cmark_to_cmark::calculate_code_block_token_count(events.iter()).unwrap_or(3);
    let options = pulldown_cmark_to_cmark::Options {
        code_block_token_count: fence_length,
        list_token: '-',
        ..Default::default()
    };
    let mut text = String::new();
    match pulldown_cmark_to_cmark::cmark_with_options(events.iter(), &mut text, DIALECT, options) {
        Ok(_) => text.trim().to_owned(),
        Err(_) => literal(&content.text),
    }
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn backslash_escape(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter == '#' || SPECIAL_CHARACTERS.contains(letter) {
            escaped.push('\\');
        }
        escaped.push(letter);
    }
    escaped
}

/// Returns the path of `address` if it points at one of Sitrep's own views.
fn own_path<'a>(address: &'a str, origin: &str) -> Option<&'a str> {
    let path = address.strip_prefix(origin).unwrap_or(address);
    // A browser reads `//host` and `/\host` as another site.
    (path.starts_with('/') && !path[1..].starts_with(['/', '\\'])).then_some(path)
}

fn link_start(address: String) -> Event<'static> {
    Event::Start(Tag::Link {
        link_type: LinkType::Inline,
        dest_url: address.into(),
        title: "".into(),
        id: "".into(),
    })
}

/// What differs between the HTML and the Markdown output.
struct Style<'a> {
    /// Sitrep's public URL.
    origin: &'a str,
    /// What goes before the path of a link to one of Sitrep's views.
    link_base: &'a str,
    /// What goes after a claim that links to no evidence.
    no_evidence_mark: &'static str,
}

/// The paragraph or list item that is being read.
#[derive(Default)]
struct Claim {
    has_statement: bool,
    has_citation: bool,
}

/// Makes a block's Markdown events safe. Raw HTML becomes code, an image becomes a link, an evidence id becomes a link
/// to the evidence, and a claim without evidence is marked.
struct Rewriter<'a> {
    content: &'a Content,
    style: Style<'a>,
    output: Vec<Event<'a>>,
    claim: Claim,
    /// For each link or image that is open in the input, whether a link was opened for it in the output.
    open_links: Vec<bool>,
    in_code_block: bool,
}

impl<'a> Rewriter<'a> {
    fn rewrite(content: &'a Content, style: Style<'a>) -> Vec<Event<'a>> {
        let mut rewriter = Rewriter {
            content,
            style,
            output: Vec::new(),
            claim: Claim::default(),
            open_links: Vec::new(),
            in_code_block: false,
        };
        for event in TextMergeStream::new(Parser::new_ext(&content.text, DIALECT)) {
            rewriter.end_claim_at(&event);
            rewriter.push(event);
        }
        rewriter.output
    }

    /// Ends the current claim if `event` is a block boundary, and marks the claim if it lacks evidence.
    fn end_claim_at(&mut self, event: &Event) {
        match event {
            Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::HtmlBlock)
            | Event::Start(Tag::List(_)) => {
                let claim = std::mem::take(&mut self.claim);
                let needs_evidence =
                    self.content.section != Section::ActionItems && self.content.exhibit.is_none();
                if needs_evidence && claim.has_statement && !claim.has_citation {
                    self.output
                        .push(Event::InlineHtml(self.style.no_evidence_mark.into()));
                }
            }
            Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::Table) => {
                self.claim = Claim::default()
            }
            _ => {}
        }
    }

    fn push(&mut self, event: Event<'a>) {
        match event {
            Event::Start(
                Tag::Link {
                    dest_url,
                    link_type,
                    ..
                }
                | Tag::Image {
                    dest_url,
                    link_type,
                    ..
                },
            ) => {
                self.open_link(&dest_url, link_type);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => self.close_link(),
            Event::Start(Tag::HtmlBlock) => self.output.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => self.output.push(Event::End(TagEnd::Paragraph)),
            Event::Html(html) | Event::InlineHtml(html) => self.push_html_as_code(&html),
            // Every heading becomes level 3, below the report's own.
            Event::Start(Tag::Heading { .. }) => {
                let heading = Tag::Heading {
                    level: HeadingLevel::H3,
                    id: None,
                    classes: Vec::new(),
                    attrs: Vec::new(),
                };
                self.output.push(Event::Start(heading));
            }
            Event::End(TagEnd::Heading(_)) => self
                .output
                .push(Event::End(TagEnd::Heading(HeadingLevel::H3))),
            Event::Text(text) if !self.in_code_block && self.open_links.is_empty() => {
                self.push_prose(&text)
            }
            other => {
                match other {
                    Event::Text(_) | Event::Code(_) => self.claim.has_statement = true,
                    Event::Start(Tag::CodeBlock(_)) => self.in_code_block = true,
                    Event::End(TagEnd::CodeBlock) => self.in_code_block = false,
                    _ => {}
                }
                self.output.push(other);
            }
        }
    }

    /// Opens a link, unless its scheme is not allowed or it is inside another link. Its text is kept either way.
    fn open_link(&mut self, destination: &str, link_type: LinkType) {
        let own_path = own_path(destination, self.style.origin);
        self.claim.has_citation |= own_path.is_some();
        let address = if self.open_links.contains(&true) {
            None
        } else if link_type == LinkType::Email {
            Some(format!("mailto:{destination}"))
        } else if let Some(path) = own_path {
            Some(format!("{}{path}", self.style.link_base))
        } else if ALLOWED_SCHEMES
            .iter()
            .any(|scheme| destination.starts_with(scheme))
        {
            Some(destination.to_owned())
        } else {
            None
        };
        self.open_links.push(address.is_some());
        self.output.extend(address.map(link_start));
    }

    fn close_link(&mut self) {
        if self.open_links.pop() == Some(true) {
            self.output.push(Event::End(TagEnd::Link));
        }
    }

    fn push_html_as_code(&mut self, html: &str) {
        if !html.trim().is_empty() {
            self.claim.has_statement = true;
            self.output.extend([
                Event::Code(collapse_whitespace(html).into()),
                Event::Text(" ".into()),
            ]);
        }
    }

    /// Adds text from outside links and code, with a link for each id of the block's evidence.
    fn push_prose(&mut self, text: &str) {
        // A lead-in, such as "Likely because:", claims nothing by itself.
        self.claim.has_statement = !text.trim_end().ends_with(':');
        let mut copied = 0;
        for id in EVIDENCE_ID.find_iter(text) {
            let Some(citation) = self
                .content
                .evidence
                .iter()
                .find(|citation| citation.id == id.as_str())
            else {
                continue;
            };
            self.output.extend([
                Event::Text(text[copied..id.start()].to_owned().into()),
                link_start(format!("{}{}", self.style.link_base, citation.link)),
                Event::Text(id.as_str().to_owned().into()),
                Event::End(TagEnd::Link),
            ]);
            self.claim.has_citation = true;
            copied = id.end();
        }
        self.output
            .push(Event::Text(text[copied..].to_owned().into()));
    }
}
