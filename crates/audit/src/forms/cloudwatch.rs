//! CloudWatch's own envelopes, read in one pass. All of an EKS cluster's log comes in them, and telling an envelope by
//! its shape takes several passes over the escaped record inside.

use nhiguard_engine::Time;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::forms::envelope::any_time;
use crate::forms::text::Text;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
struct Batch<'a> {
    log_events: Vec<Event<'a>>,
}

/// With any other member it is another shipper's, and may hold more than its message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, bound = "'de: 'a")]
pub(crate) struct Event<'a> {
    pub message: Text<'a>,
    timestamp: &'a RawValue,
    #[serde(rename = "id", alias = "eventId")]
    _id: Option<&'a RawValue>,
    #[serde(rename = "ingestionTime")]
    _ingested: Option<&'a RawValue>,
    #[serde(rename = "logStreamName")]
    _stream: Option<&'a RawValue>,
}

impl Event<'_> {
    pub fn time(&self) -> Option<Time> {
        any_time(self.timestamp)
    }
}

/// The events in `text`, if it is one or a batch of them, and whole.
pub(crate) fn events(text: &str) -> Option<Vec<Event<'_>>> {
    match text[..text.floor_char_boundary(48)].split('"').nth(1)? {
        "message" | "timestamp" | "id" | "eventId" | "ingestionTime" | "logStreamName" => {
            serde_json::from_str(text).ok().map(|event| vec![event])
        }
        "messageType" | "logEvents" => serde_json::from_str(text).ok().map(|batch: Batch<'_>| batch.log_events),
        _ => None,
    }
}
