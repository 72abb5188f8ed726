//! An uploaded file as Sitrep would read it, with the choices that change that.

use leptos::prelude::*;
use sitrep_model::page::Report;
use sitrep_model::{
    Attachment, Choices, DateOrder, Decimal, DoubtfulRow, Interpretation, Permission, format,
};

use super::IncidentField;
use super::functions::{RereadTable, SettleTable};
use super::table::first_and_last_rows;
use crate::ui::{Form, FormAction, Rows, Select, apply, memo, options};

const DATE_ORDERS: [(&str, &str); 3] = [
    ("", "As the file shows"),
    ("day_first", "Day first, 31/12"),
    ("month_first", "Month first, 12/31"),
];
const DECIMAL_MARKS: [(&str, &str); 3] = [
    ("", "As the file shows"),
    ("point", "Decimal point, 1,234.5"),
    ("comma", "Decimal comma, 1.234,5"),
];
/// What Excel's plain CSV is written in, by the language of the computer that saved it.
const ENCODINGS: [(&str, &str); 16] = [
    ("", "UTF-8"),
    ("windows-1252", "Western European (Windows)"),
    ("macintosh", "Western European (Mac)"),
    ("windows-1250", "Central European"),
    ("windows-1251", "Cyrillic"),
    ("windows-1253", "Greek"),
    ("windows-1254", "Turkish"),
    ("windows-1255", "Hebrew"),
    ("windows-1256", "Arabic"),
    ("windows-1257", "Baltic"),
    ("windows-874", "Thai"),
    ("shift_jis", "Japanese"),
    ("gbk", "Simplified Chinese"),
    ("big5", "Traditional Chinese"),
    ("euc-kr", "Korean"),
    ("utf-16le", "UTF-16"),
];

/// Selects the option without a value if nothing is chosen. A browser would select another when its text changes.
fn or_first(chosen: Memo<Option<String>>) -> Signal<Option<String>> {
    Signal::derive(move || Some(chosen.get().unwrap_or_default()))
}

#[component]
pub fn Preview(
    attachment: Memo<Attachment>,
    report: Memo<Report>,
    settle: FormAction<SettleTable>,
) -> impl IntoView {
    let reread = FormAction::<RereadTable>::new();
    let read = memo(attachment, |it| {
        it.interpretation.clone().unwrap_or_default()
    });
    let name = attachment.read_untracked().preview.name.clone();
    let id = move || attachment.read().id;
    let size = move || {
        let attachment = attachment.read();
        let rows = format::count(attachment.preview.table.total, "row");
        format!("{rows}, from {}", attachment.added_by)
    };
    let replaced = name.clone();
    let attach = move || {
        let replaces = |it: &Attachment| it.is_attached && it.preview.name == replaced;
        if report.read().attachments.iter().any(replaces) {
            "Replace the earlier one"
        } else {
            "Attach"
        }
    };
    let is_open = move || !read.read().questions.is_empty();
    let questions = move || {
        let question = |text: String| {
            view! {
                <p class="notice" role="alert">
                    {text}
                    "."
                </p>
            }
        };
        read.get()
            .questions
            .into_iter()
            .map(question)
            .collect_view()
    };
    let notes = move || {
        let doubtful = read.get().doubtful_rows;
        let mut notes = attachment.get().preview.notes;
        notes.retain(|note| doubtful.iter().all(|row| row.note != *note));
        notes
            .into_iter()
            .map(|note| view! { <p class="cut">{note}</p> })
            .collect_view()
    };
    let columns = move || {
        attachment
            .get()
            .preview
            .table
            .columns
            .into_iter()
            .enumerate()
            .collect()
    };
    let doubtful = move || read.get().doubtful_rows.into_iter().enumerate().collect();
    view! {
        <section class="card exhibit focused preview" aria-label=format!("Preview of {name}")>
            <header>
                <h2>
                    <code>{name.clone()}</code>
                </h2>
                <span class="tag warning">"Preview: check its columns and types"</span>
                <span class="muted">{size}</span>
                <Form action=settle class="aside" needs=Permission::Note>
                    <IncidentField report />
                    <input type="hidden" name="table" value=id />
                    <button class="button" name="keep" value="false">
                        "Discard"
                    </button>
                    <button
                        class="button primary"
                        name="keep"
                        value="true"
                        disabled=is_open
                        title=move || is_open().then_some("Answer the question below first")
                    >
                        {attach}
                    </button>
                </Form>
            </header>
            {questions}
            <Form action=reread class="applies" needs=Permission::Note>
                <IncidentField report />
                <input type="hidden" name="table" value=id />
                <FileChoices read />
                <div class="rows" tabindex="0">
                    <table>
                        <thead>
                            <tr>
                                <Rows
                                    each=columns
                                    key=|it: &(usize, String)| format!("{} {}", it.0, it.1)
                                    let:column
                                >
                                    <Heading column=column.get_untracked() attachment read />
                                </Rows>
                            </tr>
                        </thead>
                        <tbody>{move || first_and_last_rows(&attachment.read())}</tbody>
                    </table>
                </div>
                <Rows
                    each=doubtful
                    key=|it: &(usize, DoubtfulRow)| format!("{} {}", it.0, it.1.line)
                    let:row
                >
                    <RowChoice row read />
                </Rows>
            </Form>
            {notes}
        </section>
    }
}

#[component]
fn FileChoices(read: Memo<Interpretation>) -> impl IntoView {
    let chosen = move |pick: fn(&Choices) -> Option<String>| {
        or_first(Memo::new(move |_| pick(&read.read().choices)))
    };
    let dates = chosen(|it| {
        let position = DateOrder::ALL
            .iter()
            .position(|order| Some(*order) == it.dates)?;
        Some(DATE_ORDERS[position + 1].0.to_owned())
    });
    let decimal = chosen(|it| {
        let position = Decimal::ALL
            .iter()
            .position(|mark| Some(*mark) == it.decimal)?;
        Some(DECIMAL_MARKS[position + 1].0.to_owned())
    });
    let worksheets = Signal::derive(move || {
        let option = |(position, name): (usize, &String)| {
            let value = if position == 0 { "" } else { name };
            (value.to_owned(), name.clone())
        };
        read.read()
            .worksheets
            .iter()
            .enumerate()
            .map(option)
            .collect()
    });
    let is_workbook = move || !read.read().worksheets.is_empty();
    view! {
        <div class="fields padded">
            <label hidden=is_workbook>
                "Encoding"
                <Select
                    name="choices[encoding]"
                    label="Encoding"
                    options=options(ENCODINGS)
                    chosen=chosen(|it| it.encoding.clone())
                />
            </label>
            <label hidden=move || {
                !is_workbook()
            }>
                "Worksheet"
                <Select
                    name="choices[worksheet]"
                    label="Worksheet"
                    options=worksheets
                    chosen=chosen(|it| it.worksheet.clone())
                />
            </label>
            <label>
                "Dates"
                <Select
                    name="choices[dates]"
                    label="Dates"
                    options=options(DATE_ORDERS)
                    chosen=dates
                />
            </label>
            <label>
                "Numbers"
                <Select
                    name="choices[decimal]"
                    label="Numbers"
                    options=options(DECIMAL_MARKS)
                    chosen=decimal
                />
            </label>
            <label>
                "Offset, if no zone"
                <input
                    name="choices[offset]"
                    placeholder="+00:00"
                    pattern="[+\\-]\\d\\d:\\d\\d"
                    autocomplete="off"
                    value=move || read.get().choices.offset
                    on:change=apply
                />
            </label>
            <button class="button">"Read again"</button>
        </div>
    }
}

#[component]
fn Heading(
    column: (usize, String),
    attachment: Memo<Attachment>,
    read: Memo<Interpretation>,
) -> impl IntoView {
    let (position, name) = column;
    let chosen = {
        let name = name.clone();
        Memo::new(move |_| Some(read.read().choices.kind_of(&name)?.name().to_owned()))
    };
    let kind = move || attachment.read().preview.kinds.get(position).copied();
    let kinds = Signal::derive(move || {
        let found = match kind() {
            Some(kind) if chosen.read().is_none() => kind.name(),
            _ => "as the file shows",
        };
        options([
            ("", found),
            ("number", "Read as numbers"),
            ("time", "Read as times"),
            ("text", "Read as text"),
        ])
    });
    let field = format!("choices[columns][{position}]");
    view! {
        <th scope="col" class:number=move || kind().is_some_and(|it| it.is_numeric())>
            {name.clone()}
            <input type="hidden" name=format!("{field}[name]") value=name.clone() />
            <Select
                name=format!("{field}[kind]")
                label=format!("Type of {name}")
                options=kinds
                chosen=or_first(chosen)
            />
        </th>
    }
}

#[component]
fn RowChoice(row: Memo<(usize, DoubtfulRow)>, read: Memo<Interpretation>) -> impl IntoView {
    let (position, DoubtfulRow { line, .. }) = row.get_untracked();
    let chosen = Memo::new(move |_| Some(read.read().choices.keeps(line)?.to_string()));
    // Only what a person has changed is sent, so that Sitrep goes on judging the other lines.
    let choices = Signal::derive(
        move || match (row.read().1.is_kept, chosen.read().is_some()) {
            (true, false) | (false, true) => options([("", "Keep it"), ("false", "Skip it")]),
            _ => options([("", "Skip it"), ("true", "Keep it")]),
        },
    );
    let field = format!("choices[rows][{position}]");
    view! {
        <p class="cut filters">
            <span class="grow">{move || row.get().1.note}</span>
            <input type="hidden" name=format!("{field}[line]") value=line />
            <Select
                name=format!("{field}[keep]")
                label=format!("Line {line}")
                options=choices
                chosen=or_first(chosen)
            />
        </p>
    }
}
