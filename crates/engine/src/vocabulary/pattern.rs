//! Lists of wildcards and address ranges, as configuration and specs write them.

use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

/// Whether `text` fits `pattern`, in which `*` stands for any text. It takes time in proportion to their lengths.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// As a filter: an empty list lets everything through.
pub fn admits(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| fits(pattern, text))
}

/// Wildcards in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Patterns(pub Vec<String>);

impl Patterns {
    pub fn add(&mut self, pattern: &str) {
        self.0.push(pattern.to_owned());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        !self.is_empty() && self.admits(text)
    }

    pub fn admits(&self, text: &str) -> bool {
        admits(&self.0, text)
    }
}

/// Address ranges, sorted and merged so that a long list costs a binary search.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema)]
#[schemars(inline)]
pub struct Ranges(#[schemars(with = "Vec<String>")] Vec<IpNet>);

impl Ranges {
    pub fn new(ranges: Vec<IpNet>) -> Self {
        Self(IpNet::aggregate(&ranges))
    }

    pub fn parse_one(text: &str) -> Result<IpNet, String> {
        text.parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| format!("{text:?} is neither an address nor a CIDR range"))
    }

    pub fn ranges(&self) -> &[IpNet] {
        &self.0
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|range| range.network() <= address);
        self.0[..after].last().is_some_and(|range| range.contains(&address))
    }
}

impl<'de> Deserialize<'de> for Ranges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let texts = Vec::<String>::deserialize(deserializer)?;
        let ranges = texts.iter().map(|text| Self::parse_one(text)).collect::<Result<_, _>>();
        ranges.map(Self::new).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_is_special() {
        for (pattern, text) in [("*", ""), ("a*", "a"), ("a*a", "aa"), ("*b*d", "abcd"), ("a**c*", "abc"), ("", "")] {
            assert!(fits(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a*a", "a"), ("*b*b*", "abc"), ("a?", "ab"), ("a", "ab"), ("*d*b*", "abcd")] {
            assert!(!fits(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn ranges_of_both_families_are_found() {
        let ranges: Ranges = serde_json::from_str(r#"["fd00::/8", "10.1.0.7/16", "10.0.0.1", "10.1.2.0/24"]"#).unwrap();
        for (address, inside) in
            [("10.1.9.9", true), ("10.0.0.1", true), ("10.0.0.2", false), ("fd12::1", true), ("::1", false)]
        {
            assert_eq!(ranges.contains(address.parse().unwrap()), inside, "{address}");
        }
    }
}
