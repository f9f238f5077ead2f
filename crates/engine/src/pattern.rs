//! Lists of wildcards and address ranges, as configuration and specs write them.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

/// Wildcards in which `*` stands for any text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect())
    }

    pub fn add(&mut self, pattern: &str) {
        self.0.push(WildMatch::new(pattern));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    /// As a filter: an empty list lets everything through.
    pub fn admits(&self, text: &str) -> bool {
        self.is_empty() || self.matches(text)
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|patterns: Vec<String>| Self::new(&patterns))
    }
}

/// Address ranges, sorted and merged so that a long list costs a binary search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges(Vec<IpNet>);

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
    fn ranges_of_both_families_are_found() {
        let ranges: Ranges = serde_json::from_str(r#"["fd00::/8", "10.1.0.7/16", "10.0.0.1", "10.1.2.0/24"]"#).unwrap();
        for (address, inside) in
            [("10.1.9.9", true), ("10.0.0.1", true), ("10.0.0.2", false), ("fd12::1", true), ("::1", false)]
        {
            assert_eq!(ranges.contains(address.parse().unwrap()), inside, "{address}");
        }
    }
}
