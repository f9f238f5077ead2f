//! AWS CloudTrail and GitHub's audit log, in the terms of a request to an API server.

use nhiguard_engine::{Batch, Event, Signals, hash};
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::forms::envelope::any_time;
use crate::forms::text::parse_time;

/// The first of these members that is text.
fn first<'a>(record: &'a Value, pointers: &[&str]) -> &'a str {
    pointers.iter().find_map(|pointer| record.pointer(pointer)?.as_str()).unwrap_or_default()
}

fn verb(operation: &str) -> &'static str {
    let operation = operation.to_ascii_lowercase();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| operation.starts_with(prefix));
    match () {
        () if starts(&["list", "describe", "lookup", "search", "scan"]) => "list",
        () if starts(&["get", "batchget", "head", "query", "decrypt", "download", "clone", "fetch"]) => "get",
        () if starts(&["create", "run", "assume", "add", "generate"]) => "create",
        () if starts(&["delete", "terminate", "destroy", "remove"]) => "delete",
        () => "update",
    }
}

/// The identity is the role and not its session, the credential is the access key, and the region stands for the
/// namespace.
pub(crate) fn cloudtrail(text: &str, batch: &mut Batch) -> Result<(), String> {
    let record: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let get = |pointer| first(&record, &[pointer]);
    let identity = ["/sessionContext/sessionIssuer/arn", "/arn", "/invokedBy", "/principalId"];
    let (user, operation) = (first(&record["userIdentity"], &identity), get("/eventName"));
    let error = get("/errorCode");
    let object = ["/bucketName", "/secretId", "/roleArn", "/functionName", "/tableName", "/name"];
    // People who sign in through Identity Center get a role too.
    let is_role = get("/userIdentity/type") == "AssumedRole" && !user.contains("AWSReservedSSO_");
    batch.push(&Event {
        time: parse_time(get("/eventTime")).ok_or("a CloudTrail record with no valid eventTime")?,
        fingerprint: hash::key(0, record["eventID"].as_str().unwrap_or(text)),
        address: get("/sourceIPAddress").parse().ok(),
        code: match error {
            "" => 200,
            _ if error.contains("AccessDenied") || error.contains("Unauthorized") => 403,
            _ => 400,
        },
        signals: if is_role { Signals::MACHINE } else { Signals::empty() },
        user,
        agent: get("/userAgent"),
        verb: verb(operation),
        group: get("/eventSource"),
        resource: get("/eventSource").trim_end_matches(".amazonaws.com"),
        subresource: operation,
        namespace: get("/awsRegion"),
        name: first(&record["requestParameters"], &object),
        credential_id: get("/userIdentity/accessKeyId"),
        ..Event::default()
    });
    Ok(())
}

/// The credential is the token's hash, and the organization stands for the namespace.
pub(crate) fn github(text: &str, batch: &mut Batch) -> Result<(), String> {
    let record: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let get = |pointer| first(&record, &[pointer]);
    let (category, operation) = get("/action").split_once('.').ok_or("not an audit record: it has no user or verb")?;
    let time = ["@timestamp", "created_at"].iter().find_map(|key| any_time(&to_raw_value(&record[key]).ok()?));
    let actor = get("/actor");
    let is_bot = record["actor_is_bot"] == true || record["actor_is_bot"] == "true" || actor.ends_with("[bot]");
    batch.push(&Event {
        time: time.ok_or("a GitHub audit record with no valid @timestamp or created_at")?,
        fingerprint: hash::key(0, record["_document_id"].as_str().unwrap_or(text)),
        address: get("/actor_ip").parse().ok(),
        code: 200,
        signals: if is_bot { Signals::MACHINE } else { Signals::empty() },
        user: &if actor.is_empty() { String::new() } else { format!("github:{actor}") },
        agent: get("/user_agent"),
        verb: verb(operation),
        group: "github.com",
        resource: category,
        subresource: operation,
        namespace: get("/org"),
        name: first(&record, &["/repo", "/repository"]),
        credential_id: get("/hashed_token"),
        ..Event::default()
    });
    Ok(())
}
