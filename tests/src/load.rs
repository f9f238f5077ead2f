//! Puts objects straight into etcd, since the API server would give them new UIDs and times, and take far longer.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Cluster, run, tool};

pub(crate) const MAX_PUTS: usize = 2000;
/// etcd refuses a request of more than 1.5 MiB.
const MAX_BYTES: usize = 1 << 20;

impl Cluster {
    /// Adds the accounts, pods, nodes, roles and bindings of a JSON list, and their namespaces.
    pub async fn load(&self, list: &str) -> anyhow::Result<()> {
        self.load_edited(list, |_| {}).await
    }

    pub async fn load_edited(&self, list: &str, edit: impl Fn(&mut Value)) -> anyhow::Result<()> {
        let (mut list, mut puts) = (serde_json::from_str::<Value>(list)?, BTreeMap::new());
        for mut object in list["items"].as_array_mut().into_iter().flatten().map(Value::take) {
            edit(&mut object);
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
            let [name, namespace] =
                ["name", "namespace"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
            let key = match object["kind"].as_str() {
                Some("Pod") => format!("pods/{namespace}/{name}"),
                Some("ServiceAccount") => format!("serviceaccounts/{namespace}/{name}"),
                Some("Node") => format!("minions/{name}"),
                Some(kind @ ("Role" | "RoleBinding")) => format!("{}s/{namespace}/{name}", kind.to_lowercase()),
                Some(kind @ ("ClusterRole" | "ClusterRoleBinding")) => format!("{}s/{name}", kind.to_lowercase()),
                _ => continue,
            };
            puts.insert(key, Value::from(object.to_string()));
            if !["", "default"].contains(&namespace) && !namespace.starts_with("kube-") {
                let object = || json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
                puts.entry(format!("namespaces/{namespace}")).or_insert_with(|| object().to_string().into());
            }
        }
        let puts: Vec<_> = puts.into_iter().map(|(key, value)| format!("put /registry/{key} {value}\n")).collect();
        let longest = puts.iter().map(String::len).max().unwrap_or(1);
        for some in puts.chunks((MAX_BYTES / longest).clamp(1, MAX_PUTS)) {
            let mut etcdctl = tool("etcdctl");
            etcdctl.args(["--endpoints", &self.etcd_url, "--command-timeout=60s", "txn"]);
            run(etcdctl, &format!("\n{}\n\n", some.concat())).await?;
        }
        Ok(())
    }
}
