//! What log services and shippers wrap a record in, and the other logs that map to the same event. All are told by
//! their shape.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use nhiguard_engine::Time;
use nhiguard_engine::time::SECOND;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::forms::text::{Text, parse_time};

pub(crate) enum Contents<'a> {
    /// A record, or another envelope, with the time that the envelope gives it.
    Wrapped(Cow<'a, str>, Option<Time>),
    /// Base64 of text, which may be compressed, once decoded.
    Packed(Vec<u8>),
    Gke,
    CloudTrail,
    GitHub,
    /// A cell of a result that is not the message.
    Nothing,
}

type Member<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Envelope<'a> {
    /// CloudWatch, Vector and OpenShift.
    message: Member<'a>,
    #[serde(rename = "@message")]
    insights_message: Member<'a>,
    /// Fluent Bit and AKS.
    log: Member<'a>,
    #[serde(rename = "log_s")]
    azure_log: Member<'a>,
    properties: Member<'a>,
    /// logcli.
    line: Member<'a>,
    /// OTLP.
    body: Member<'a>,
    string_value: Member<'a>,
    kvlist_value: Member<'a>,
    /// A Logs Insights cell.
    field: Member<'a>,
    value: Member<'a>,
    /// A subscription as Lambda gets it, a Pub/Sub message, and Loki's answer.
    awslogs: Member<'a>,
    data: Member<'a>,
    #[serde(rename = "CloudTrailEvent")]
    looked_up: Member<'a>,

    proto_payload: Member<'a>,
    user_identity: Member<'a>,
    action: Member<'a>,
    #[serde(rename = "_document_id")]
    document_id: Member<'a>,
    #[serde(rename = "created_at")]
    created_at: Member<'a>,
    #[serde(rename = "AuditId")]
    azure_audit_id: Member<'a>,

    time: Member<'a>,
    timestamp: Member<'a>,
    #[serde(rename = "@timestamp")]
    at_timestamp: Member<'a>,
    #[serde(rename = "TimeGenerated")]
    time_generated: Member<'a>,
    time_unix_nano: Member<'a>,
}

/// What is in `text`, which is no native record.
pub(crate) fn open(text: &str) -> Option<Contents<'_>> {
    match text.trim_start().as_bytes().first()? {
        b'{' => object(text),
        b'"' => Some(Contents::Wrapped(serde_json::from_str::<Text<'_>>(text).ok()?.0, None)),
        // CloudWatch's exports, `aws logs tail` and container runtimes put the time before each line.
        _ => {
            let start = text[..text.floor_char_boundary(256)].find("{\"").filter(|_| text.contains("auditID"))?;
            Some(Contents::Wrapped(text[start..].into(), text.split(' ').next().and_then(parse_time)))
        }
    }
}

fn object(text: &str) -> Option<Contents<'_>> {
    let it: Envelope<'_> = serde_json::from_str(text).ok()?;
    let times = [it.time, it.timestamp, it.at_timestamp, it.time_generated, it.time_unix_nano];
    let time = times.into_iter().flatten().find_map(any_time);
    let wrapped = |inner| Some(Contents::Wrapped(inner, time));
    if it.proto_payload.is_some() {
        return Some(Contents::Gke);
    } else if it.user_identity.is_some() {
        return Some(Contents::CloudTrail);
    } else if it.action.is_some() && it.document_id.or(it.at_timestamp).or(it.created_at).is_some() {
        return Some(Contents::GitHub);
    } else if it.azure_audit_id.is_some() {
        return wrapped(from_columns(serde_json::from_str(text).ok()?).to_string().into());
    } else if it.kvlist_value.is_some() {
        return wrapped(from_any_value(serde_json::from_str(text).ok()?).to_string().into());
    } else if it.field.is_some_and(|field| field.get() != "\"@message\"") {
        return Some(Contents::Nothing);
    }
    let members = [it.message, it.insights_message, it.log, it.azure_log, it.properties, it.line, it.body];
    let more = [it.string_value, it.field.and(it.value), it.awslogs, it.looked_up, it.data];
    let inner = members.into_iter().chain(more).flatten().next()?.get();
    match serde_json::from_str::<Text<'_>>(inner) {
        Ok(Text(text)) if it.data.is_some() => {
            BASE64.decode(&*text).ok().map(Contents::Packed).or_else(|| wrapped(text))
        }
        Ok(Text(text)) => wrapped(text),
        Err(_) => wrapped(inner.into()),
    }
}

/// RFC 3339, or a count of seconds, milliseconds, microseconds or nanoseconds, told apart by size.
pub(crate) fn any_time(value: &RawValue) -> Option<Time> {
    let text = value.get().trim_matches('"');
    let Ok(number) = text.parse::<f64>() else { return parse_time(text) };
    let seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|s| (1e8..1e11).contains(s))?;
    Some(Time((seconds * SECOND as f64).round() as i64))
}

/// A row of Azure's AKSAudit table as a native record. Some clients print its dynamic columns as strings of JSON.
fn from_columns(mut row: Map<String, Value>) -> Value {
    let columns = [
        ("AuditId", "auditID"),
        ("Stage", "stage"),
        ("RequestUri", "requestURI"),
        ("Verb", "verb"),
        ("UserAgent", "userAgent"),
        ("RequestReceivedTime", "requestReceivedTimestamp"),
    ];
    let dynamic = [
        ("User", "user"),
        ("SourceIps", "sourceIPs"),
        ("ObjectRef", "objectRef"),
        ("ResponseStatus", "responseStatus"),
        ("RequestObject", "requestObject"),
        ("Annotations", "annotations"),
    ];
    let mut record: Map<_, _> =
        columns.into_iter().filter_map(|(column, key)| Some((key.to_owned(), row.remove(column)?))).collect();
    for (column, key) in dynamic {
        let value = match row.remove(column).unwrap_or_default() {
            Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
            value => value,
        };
        record.insert(key.to_owned(), value);
    }
    record.into()
}

/// OTLP's form of a body that a collector has parsed, as plain JSON.
fn from_any_value(value: Value) -> Value {
    let Value::Object(object) = value else { return Value::Null };
    let (kind, mut inner) = object.into_iter().next().unwrap_or_default();
    let items = match inner.get_mut("values").map(Value::take) {
        Some(Value::Array(items)) => items.into_iter(),
        _ => Default::default(),
    };
    let pair =
        |mut pair: Value| Some((pair.get("key")?.as_str()?.to_owned(), from_any_value(pair.get_mut("value")?.take())));
    match kind.as_str() {
        "kvlistValue" => items.filter_map(pair).collect::<Map<_, _>>().into(),
        "arrayValue" => items.map(from_any_value).collect(),
        "intValue" => inner.as_str().and_then(|text| text.parse::<i64>().ok()).map_or(inner, Into::into),
        "doubleValue" => inner.as_f64().map_or(inner, |number| (number as i64).into()),
        _ => inner,
    }
}
