//! JSON that is safe to show.

use std::fmt::Write;

use nhiguard_engine::text::printable;

/// The same JSON, with whatever could steer a terminal written as an escape. serde_json does so only below U+0020.
pub fn escaped(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\u{7f}' && !printable(c.encode_utf8(&mut [0; 4]), 1).starts_with(c) {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(safe, "\\u{unit:04x}"));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_steers_is_escaped() {
        assert_eq!(super::escaped("[\n\"é\u{7f}\u{9b}\u{202e}🦀\"]".into()), "[\n\"é\\u007f\\u009b\\u202e🦀\"]");
    }
}
