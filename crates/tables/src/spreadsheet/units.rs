//! Recognises the currency or the unit that stands beside a number, or under a heading.

const SYMBOLS: &str = "$€£¥₹₩₽%";
/// Only the common ones, as any three capitals would also make a number of `SKU 12`.
const CURRENCIES: [&str; 26] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "CAD", "AUD", "NZD", "INR", "SEK", "NOK", "DKK",
    "PLN", "CZK", "HUF", "BRL", "MXN", "SGD", "HKD", "KRW", "ZAR", "US$", "R$", "kr", "zł",
];
/// What else a row of units has, in lower case.
const MEASURES: [&str; 16] = [
    "ms", "s", "sec", "seconds", "min", "minutes", "h", "hours", "kg", "g", "pcs", "units",
    "count", "bytes", "mb", "utc",
];

fn unit_at_start(text: &str) -> Option<&str> {
    let code = CURRENCIES.into_iter().find(|code| text.starts_with(code));
    let symbol = text
        .chars()
        .next()
        .filter(|letter| SYMBOLS.contains(*letter));
    code.or(symbol.map(|letter| &text[..letter.len_utf8()]))
}

fn unit_at_end(text: &str) -> Option<&str> {
    let code = CURRENCIES.into_iter().find(|code| text.ends_with(code));
    let symbol = text
        .chars()
        .next_back()
        .filter(|letter| SYMBOLS.contains(*letter));
    code.or(symbol.map(|letter| &text[text.len() - letter.len_utf8()..]))
}

/// Takes a currency or the percent sign off either end, and returns it with the rest.
pub fn split_unit(text: &str) -> (Option<&str>, &str) {
    let text = text.trim();
    let is_digit = |letter: char| letter.is_ascii_digit();
    if text.starts_with(is_digit) && text.ends_with(is_digit) {
        (None, text)
    } else if let Some(unit) = unit_at_start(text) {
        (Some(unit), text[unit.len()..].trim())
    } else if let Some(unit) = unit_at_end(text) {
        (Some(unit), text[..text.len() - unit.len()].trim())
    } else {
        (None, text)
    }
}

/// Checks whether a cell only names a unit, such as `EUR` or `(ms)`.
pub fn is_unit(cell: &str) -> bool {
    let name = cell.trim_matches(['(', ')', '[', ']']);
    let name = name.strip_prefix("in ").unwrap_or(name);
    matches!(split_unit(name), (Some(_), ""))
        || MEASURES.iter().any(|it| it.eq_ignore_ascii_case(name))
}
