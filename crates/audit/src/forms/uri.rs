//! The object of a request, and how to read it from the path for records that lack `objectRef`.

use serde::Deserialize;

use crate::forms::text::Text;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub(crate) struct ObjectRef<'a> {
    pub api_group: Text<'a>,
    pub resource: Text<'a>,
    pub subresource: Text<'a>,
    pub namespace: Text<'a>,
    pub name: Text<'a>,
}

pub(crate) fn object(uri: &str) -> ObjectRef<'_> {
    let path = uri.split('?').next().unwrap_or_default();
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        ["api", _, ref rest @ ..] => in_group("", rest),
        ["apis", group, _, ref rest @ ..] => in_group(group, rest),
        _ => ObjectRef::default(),
    }
}

/// The object that the path segments after the API version name.
pub(crate) fn in_group<'a>(group: &'a str, parts: &[&'a str]) -> ObjectRef<'a> {
    let (namespace, rest) = match parts.strip_prefix(&["watch"]).unwrap_or(parts) {
        // A namespace, or its own subresource, is logged as being in itself.
        rest @ (["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"]) => (*namespace, rest),
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        rest => ("", rest),
    };
    let part = |index: usize| Text(rest.get(index).copied().unwrap_or_default().into());
    let api_group = Text(if rest.is_empty() { "" } else { group }.into());
    ObjectRef { api_group, namespace: Text(namespace.into()), resource: part(0), name: part(1), subresource: part(2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_objects() {
        for (uri, expected) in [
            ("/api/v1/namespaces/shop/pods/web/exec?command=ls", ["", "shop", "pods", "web", "exec"]),
            ("/apis/apps/v1/deployments?watch=1", ["apps", "", "deployments", "", ""]),
            ("/api/v1/namespaces/shop/finalize", ["", "shop", "namespaces", "shop", "finalize"]),
            ("/apis/apps/v1", [""; 5]),
            ("/healthz", [""; 5]),
        ] {
            let o = object(uri);
            assert_eq!([&*o.api_group, &o.namespace, &o.resource, &o.name, &o.subresource], expected, "{uri}");
        }
    }
}
