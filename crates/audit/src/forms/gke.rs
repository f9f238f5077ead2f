//! A Cloud Logging entry of GKE, which has no native record inside, and no credential ids.

use nhiguard_engine::Batch;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::forms::native::{Record, User};
use crate::forms::text::{Text, parse_time};
use crate::forms::uri;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Entry<'a> {
    insert_id: Text<'a>,
    timestamp: Text<'a>,
    operation: Operation,
    labels: Option<&'a RawValue>,
    proto_payload: Payload<'a>,
}

#[derive(Deserialize)]
struct Exec {
    #[serde(rename = "command.gke.io/command")]
    command: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    first: bool,
    last: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Payload<'a> {
    service_name: Text<'a>,
    method_name: Text<'a>,
    resource_name: Text<'a>,
    authentication_info: Details<'a>,
    request_metadata: Details<'a>,
    status: Details<'a>,
    request: Option<&'a RawValue>,
}

/// The members that we want of three small objects.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Details<'a> {
    principal_email: Text<'a>,
    caller_ip: Text<'a>,
    caller_supplied_user_agent: Text<'a>,
    code: u16,
}

pub(crate) fn read(text: &str, batch: &mut Batch) -> Result<(), String> {
    let entry: Entry<'_> = serde_json::from_str(text).map_err(|error| format!("not a Cloud Logging entry: {error}"))?;
    let payload = entry.proto_payload;
    if &*payload.service_name != "k8s.io" {
        return Err(format!(
            "an entry of {}, not of k8s.io. Filter on resource.type=k8s_cluster",
            &*payload.service_name
        ));
    }
    let time = parse_time(&entry.timestamp).ok_or("a Cloud Logging entry with no valid timestamp")?;
    let (target, verb) = payload.method_name.rsplit_once('.').unwrap_or_default();
    let parts: Vec<_> = payload.resource_name.split('/').collect();
    let (object, mut path) = match parts[..] {
        [group, _, ref rest @ ..] if target != "io.k8s" => {
            (Some(uri::in_group(if group == "core" { "" } else { group }, rest)), String::new())
        }
        _ => (None, format!("/{}", &*payload.resource_name)),
    };
    let labels = entry.labels.map_or("null", RawValue::get);
    // Rules look for an exec's command where the API server has it.
    if object.as_ref().is_some_and(|object| &*object.subresource == "exec")
        && let Ok(Exec { command }) = serde_json::from_str(labels)
    {
        path = format!("?command={}", form_urlencoded::byte_serialize(command.as_bytes()).collect::<String>());
    }
    let stage = match (entry.operation.first, entry.operation.last) {
        (true, false) => "ResponseStarted",
        (false, true) => "ResponseComplete",
        // The only entry of its request, however long that was.
        _ => "",
    };
    let mut record = Record {
        audit_id: entry.insert_id,
        stage: Text(stage.into()),
        uri: Text(path.into()),
        verb: Text(verb.into()),
        user: Some(User::named(payload.authentication_info.principal_email)),
        agent: payload.request_metadata.caller_supplied_user_agent,
        object,
        code: http_status(payload.status.code),
        body: payload.request,
        annotations: serde_json::from_str(labels).unwrap_or_default(),
        ..Record::default()
    };
    record.source.last = payload.request_metadata.caller_ip;

    record.push_to(batch, time);
    Ok(())
}

fn http_status(grpc: u16) -> u16 {
    match grpc {
        0 => 200,
        3 | 9 | 11 => 400,
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        8 => 429,
        16 => 401,
        _ => 500,
    }
}
