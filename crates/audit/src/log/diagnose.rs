//! Names what people give us in place of an audit log.

pub(crate) fn looks_like(text: &str) -> Option<&'static str> {
    let bytes = text.as_bytes();
    let has = |needle: &str| text.contains(needle);
    let klog = matches!(bytes, [b'I' | b'W' | b'E' | b'F', date @ .., ] if date.len() > 5 && date[..4].iter().all(u8::is_ascii_digit) && date[4] == b' ');
    Some(if has("msg=audit(") {
        "it is a Linux auditd log. The API server writes its own where --audit-log-path says, often /var/log/kubernetes/audit/audit.log"
    } else if klog || (has("\"caller\"") && has(".go:")) {
        "it is a component's standard error, not an audit log. The API server writes that where --audit-log-path says"
    } else if has("\"involvedObject\"") || has("\"regarding\"") {
        "it holds Kubernetes Events, as from `kubectl get events`, not audit events"
    } else if has("\"metadata\"") && has("\"kind\"") && !has("\"auditID\"") && !has("\"Event\"") {
        "it holds Kubernetes objects. Pass those with --objects, beside an audit log"
    } else if text.starts_with("apiVersion:") || text.starts_with("kind:") || text.starts_with("---") {
        "it is YAML, such as an audit policy or a manifest. Audit logs are JSON"
    } else if has(" AUDIT: id=") {
        "it is in the legacy text format. Start the API server with --audit-log-format=json"
    } else if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"BZh") || has("7zXZ\0") || has("\0ustar") {
        "it is an archive, or compressed with something other than gzip or zstd. Unpack it first"
    } else if has("\0") || has("\u{fffd}") {
        "it is not text"
    } else if !has("{") && !has(", ") && has(",") {
        "it is CSV with no column of whole records, such as @message. Export that column, or export JSON"
    } else {
        return None;
    })
}
