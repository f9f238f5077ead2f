//! Native audit lines, wrapped as log services and shippers wrap them.

use serde_json::{Value, json};

pub type Wrap = fn(&[&str]) -> String;

/// Each keeps all that the native line says.
pub const LOSSLESS: [(&str, Wrap); 14] = [
    ("CloudWatch subscription", |lines| {
        let message =
            |some| json!({"messageType": "DATA_MESSAGE", "subscriptionFilters": ["all"], "logEvents": events(some)});
        lines.chunks(50).map(|some| message(some).to_string()).collect()
    }),
    ("filter-log-events", |lines| {
        format!("{:#}\n{{\"events\": []}}", json!({"events": events(lines), "searchedLogStreams": []}))
    }),
    ("Logs Insights", |lines| {
        let row = |line| json!([{"field": "@timestamp", "value": "2027-01-02 00:00:00.000"}, {"field": "@message", "value": line}]);
        format!(
            "{:#}",
            json!({"results": each(lines, row), "statistics": {"recordsMatched": 1.0}, "status": "Complete"})
        )
    }),
    ("Logs Insights, from the console", |lines| each(lines, |line| json!({"@message": parsed(line)})).to_string()),
    ("S3 export", |lines| lines.iter().map(|line| format!("2027-01-02T00:00:00.000Z {line}\n")).collect()),
    ("AKS records", |lines| {
        let record = |line| json!({"category": "kube-audit", "time": "2027-01-02T00:00:00.0000000Z", "properties": {"log": line}});
        lines.chunks(20).map(|some| format!("{}\n", json!({"records": each(some, record)}))).collect()
    }),
    ("AzureDiagnostics", |lines| each(lines, |line| json!({"Category": "kube-audit", "log_s": line})).to_string()),
    ("AKSAudit", |lines| by_line(lines, aks_row)),
    ("OTLP", |lines| {
        otlp(each(lines, |line| json!({"timeUnixNano": "1798848000000000000", "body": {"stringValue": line}})))
    }),
    ("OTLP, parsed", |lines| by_line(lines, |line| parsed(&otlp(json!([{"body": any_value(parsed(line))}]))))),
    ("Fluent Bit", |lines| by_line(lines, |line| json!({"date": 1_798_848_000.5, "log": format!("{line}\n")}))),
    ("Vector", |lines| by_line(lines, |line| json!({"host": "node-1", "message": line, "source_type": "file"}))),
    ("Loki", |lines| {
        let stream = |some| json!({"stream": {"job": "audit"}, "values": each(some, |line| json!(["1798848000000000000", line]))});
        let answer = |some| json!({"status": "success", "data": {"resultType": "streams", "result": [stream(some)]}});
        lines.chunks(1000).map(|some| format!("{}\n", answer(some))).collect()
    }),
    ("logcli", |lines| by_line(lines, |line| json!({"labels": {}, "line": line, "timestamp": "2027-01-02T00:00:00Z"}))),
];

fn parsed(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

fn each<'a>(lines: &[&'a str], wrap: impl Fn(&'a str) -> Value) -> Value {
    lines.iter().copied().map(wrap).collect()
}

fn by_line<'a>(lines: &[&'a str], wrap: impl Fn(&'a str) -> Value) -> String {
    lines.iter().map(|line| format!("{}\n", wrap(line))).collect()
}

fn events(lines: &[&str]) -> Value {
    each(lines, |line| json!({"timestamp": 1_798_848_000_000_i64, "message": line}))
}

fn otlp(records: Value) -> String {
    json!({"resourceLogs": [{"resource": {"attributes": []}, "scopeLogs": [{"scope": {}, "logRecords": records}]}]})
        .to_string()
}

fn any_value(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            let pairs = members.into_iter().map(|(key, value)| json!({"key": key, "value": any_value(value)}));
            json!({"kvlistValue": {"values": pairs.collect::<Value>()}})
        }
        Value::Array(items) => json!({"arrayValue": {"values": items.into_iter().map(any_value).collect::<Value>()}}),
        Value::Number(number) => json!({"intValue": number.to_string()}),
        Value::Bool(truth) => json!({"boolValue": truth}),
        Value::String(text) => json!({"stringValue": text}),
        Value::Null => json!({}),
    }
}

/// As `az monitor log-analytics query` prints it: the dynamic columns are strings of JSON.
fn aks_row(line: &str) -> Value {
    let event = parsed(line);
    let dynamic = |key: &str| event.get(key).map_or_else(|| "None".to_owned(), Value::to_string);
    json!({
        "AuditId": event["auditID"], "Stage": event["stage"], "RequestUri": event["requestURI"], "Verb": event["verb"],
        "UserAgent": event["userAgent"], "RequestReceivedTime": event["requestReceivedTimestamp"], "PodName": "kube-apiserver-0",
        "User": dynamic("user"), "SourceIps": dynamic("sourceIPs"), "ObjectRef": dynamic("objectRef"),
        "ResponseStatus": dynamic("responseStatus"), "RequestObject": dynamic("requestObject"), "Annotations": dynamic("annotations"),
    })
}

/// As GKE logs it, with no credential id, pod, groups or URI.
pub fn gke_entry(line: &str) -> Value {
    let event = parsed(line);
    let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let [group, namespace, resource, name, subresource] =
        ["apiGroup", "namespace", "resource", "name", "subresource"].map(|key| text(&format!("/objectRef/{key}")));
    let join =
        |parts: &[&str], glue| parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(glue);
    let (group, verb) = (if group.is_empty() { "core" } else { group }, text("/verb"));
    let place = if namespace.is_empty() || resource == "namespaces" {
        String::new()
    } else {
        format!("namespaces/{namespace}")
    };
    let (method, path) = match resource {
        "" => (
            format!("io.k8s.{verb}"),
            text("/requestURI").split('?').next().unwrap_or_default().trim_start_matches('/').to_owned(),
        ),
        _ => (
            join(&["io.k8s", group, "v1", resource, subresource, verb], "."),
            join(&[group, "v1", &place, resource, name, subresource], "/"),
        ),
    };
    let code = match event["responseStatus"]["code"].as_u64().unwrap_or_default() {
        ..=399 => 0,
        401 => 16,
        403 => 7,
        404 => 5,
        409 => 10,
        _ => 13,
    };
    let (stage, long) = (text("/stage"), verb == "watch" || subresource == "exec");
    json!({
        "insertId": format!("{}{stage}", text("/auditID")), "timestamp": event["requestReceivedTimestamp"], "labels": event["annotations"],
        "operation": {"first": !long || stage == "ResponseStarted", "last": stage != "ResponseStarted"},
        "protoPayload": {
            "serviceName": "k8s.io", "methodName": method, "resourceName": path, "status": {"code": code}, "request": event["requestObject"],
            "authenticationInfo": {"principalEmail": text("/user/username")},
            "requestMetadata": {"callerIp": event["sourceIPs"].as_array().and_then(|all| all.last()), "callerSuppliedUserAgent": event["userAgent"]},
        },
    })
}
