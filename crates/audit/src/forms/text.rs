//! Strings and times, as every form of record has them.

use std::borrow::Cow;

use nhiguard_engine::Time;
use serde::{Deserialize, Deserializer};

/// Text that borrows from the record unless it has escapes. `null` is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<Key<'a>>::deserialize(deserializer)?.map(|text| text.0).unwrap_or_default()))
    }
}

#[derive(Deserialize)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(crate) fn parse_time(text: &str) -> Option<Time> {
    text.parse::<jiff::Timestamp>().ok().map(Time::from)
}
