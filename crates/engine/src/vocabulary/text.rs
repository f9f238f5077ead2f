//! Small pieces of wording, and the one place where text from a log is made safe to show.

use std::fmt::Write;

use super::time::{DAY, HOUR, MINUTE, SECOND, Span};

/// Text from a log, cut to `limit` characters, with whatever could steer a terminal written as an escape.
pub fn printable(text: &str, limit: usize) -> String {
    let mut shown = String::new();
    for (index, c) in text.chars().enumerate() {
        if index == limit {
            shown.push('…');
            break;
        }
        let steers = matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{61c}' | '\u{feff}');
        if c.is_control() || steers {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `1204` as `1,204`.
pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// `1 call`, `1,204 calls`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// `a, b and c`, or `a, b, c and 4 more` when there are `total` in all.
pub fn list<T: AsRef<str>>(shown: &[T], total: usize) -> String {
    let more = total.saturating_sub(shown.len());
    let mut text = String::new();
    for (index, item) in shown.iter().enumerate() {
        let last = index + 1 == shown.len() && more == 0;
        text.push_str(if index == 0 {
            ""
        } else if last {
            " and "
        } else {
            ", "
        });
        text.push_str(item.as_ref());
    }
    if more > 0 {
        let _ = write!(text, " and {more} more");
    }
    text
}

/// A length of time in the largest unit that fits twice.
pub fn span(span: Span) -> String {
    let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")];
    let (unit, noun) = units.into_iter().find(|&(unit, _)| span >= 2 * unit).unwrap_or((SECOND, "second"));
    count((span.max(0) / unit) as u64, noun)
}

/// An enum's name, as JSON spells it.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é", 20), "a\\u{1b}[2J\\n\\u{202e}é");
        assert_eq!(printable("abcdef", 3), "abc…");
    }

    #[test]
    fn numbers_and_lists_read_as_prose() {
        assert_eq!(count(1_204_005, "call"), "1,204,005 calls");
        assert_eq!(list(&["a", "b", "c"], 3), "a, b and c");
        assert_eq!(list(&["a", "b"], 6), "a, b and 4 more");
        assert_eq!(span(90 * SECOND), "90 seconds");
    }
}
