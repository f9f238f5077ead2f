//! Reads things known to be hostile, from STIX 2.1 bundles and plain lists.

use std::path::{Path, PathBuf};

use nhiguard_audit::input;
use nhiguard_engine::Time;
use nhiguard_engine::pattern::Ranges;
use nhiguard_engine::policy::config::Indicators;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error("cannot read indicators from {path}: {1}", path = .0.display())]
pub struct Error(PathBuf, String);

/// Adds the indicators of `path` that are in force at `now`. Returns how many it could not use.
pub fn add(indicators: &mut Indicators, path: &Path, now: Time) -> Result<usize, Error> {
    let failed = |why: String| Error(path.to_owned(), why);
    let text = input::read_to_string(path).map_err(|error| failed(error.to_string()))?;
    let (entries, unusable) =
        if text.trim_start().starts_with('{') { stix(&text, now).map_err(failed)? } else { (plain(&text), 0) };
    let mut ranges = indicators.addresses.ranges().to_vec();
    for (place, kind, value) in entries {
        match kind.as_str() {
            _ if value.is_empty() => {
                return Err(failed(format!("{place}: the {kind} is empty, so it can never match")));
            }
            "agent" => indicators.agents.add(&value),
            "image" => indicators.images.add(&value),
            _ => ranges.push(
                Ranges::parse_one(&value)
                    .map_err(|why| failed(format!("{place}: {why}. Other entries start with agent: or image:")))?,
            ),
        }
    }
    indicators.addresses = Ranges::new(ranges);
    Ok(unusable)
}

/// Where it stands, its kind, and its value.
type Entry = (String, String, String);

fn plain(text: &str) -> Vec<Entry> {
    let entry = |(number, line): (usize, &str)| {
        let line = without_comment(line).trim();
        let (kind, value) = match line.split_once(':').map(|(kind, value)| (kind.trim().to_lowercase(), value.trim())) {
            Some((kind, value)) if kind == "agent" || kind == "image" => (kind, value),
            // Block lists put a comment or a reference after the address.
            _ => {
                let first = line.split(|c: char| c.is_whitespace() || "#;,".contains(c)).next();
                ("address".to_owned(), first.filter(|first| !first.is_empty())?)
            }
        };
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Some((format!("line {number}"), kind, unquoted.unwrap_or(value).to_owned()))
    };
    (1..).zip(text.lines()).filter_map(entry).collect()
}

/// A comment starts at a `#` after white space. Elsewhere, that may be part of a user agent.
fn without_comment(line: &str) -> &str {
    let mut before = line.match_indices('#').map(|(at, _)| &line[..at]);
    before.find(|before| before.chars().next_back().is_none_or(char::is_whitespace)).unwrap_or(line)
}

fn stix(text: &str, now: Time) -> Result<(Vec<Entry>, usize), String> {
    let bundle: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let objects = bundle["objects"].as_array().ok_or("it is JSON, but not a STIX bundle: it has no `objects`")?;
    let time = |value: &Value| serde_json::from_value::<Time>(value.clone()).ok();
    let in_force = |object: &&Value| {
        object["type"] == "indicator"
            && object["revoked"] != true
            && time(&object["valid_until"]).is_none_or(|until| now < until)
    };
    let (mut entries, mut unusable) = (Vec::new(), 0);
    for indicator in objects.iter().filter(in_force) {
        let found = indicator["pattern"].as_str().and_then(comparisons).unwrap_or_default();
        unusable += usize::from(found.is_empty());
        entries.extend(found.into_iter().map(|(kind, value)| (indicator["id"].to_string(), kind.to_owned(), value)));
    }
    Ok((entries, unusable))
}

/// The alternatives of a pattern. One with AND, NOT or a sequence gives none: its parts alone would match too much.
fn comparisons(pattern: &str) -> Option<Vec<(&'static str, String)>> {
    let pattern = pattern.replace("'User-Agent'", "User-Agent");
    let parts: Vec<_> = pattern.split('\'').collect();
    let (mut kind, mut found) = (None, Vec::new());
    for pair in parts.chunks(2) {
        let syntax = pair[0];
        if ["AND", "NOT", "FOLLOWEDBY", "MATCHES", "!=", "<", ">", "REPEATS", "START"]
            .iter()
            .any(|word| syntax.contains(word))
        {
            return None;
        }
        if syntax.trim() != "," {
            let kinds =
                [("-addr:value", "address"), ("src_ref.value", "address"), ("User-Agent", "agent"), ("image", "image")];
            kind = kinds
                .into_iter()
                .find(|(path, _)| syntax.contains(path) && !syntax.contains("email") && !syntax.contains("mac-"))
                .map(|(_, kind)| kind);
        }
        found.extend(kind.zip(pair.get(1)).map(|(kind, value)| {
            (kind, if syntax.contains("LIKE") { value.replace('%', "*") } else { (*value).to_owned() })
        }));
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_quotes_are_no_part_of_an_entry() {
        let list =
            "# image:none\nagent:kube-hunter/* # June\nImage : 'evil:*'\t#\nagent:C#/1 (a; b)\n; old\n10.0.0.1#x";
        let entries: Vec<_> = plain(list).into_iter().map(|(_, kind, value)| format!("{kind} {value}")).collect();
        assert_eq!(entries, ["agent kube-hunter/*", "image evil:*", "agent C#/1 (a; b)", "address 10.0.0.1"]);
    }
}
