//! Gives the simulator's bare pods all that a Deployment's pod has on a real node: about 5 KB of JSON.

use serde_json::{Value, json};

const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn fill_out(pod: &mut Value) {
    if pod["kind"] != "Pod" {
        return;
    }
    let (app, at, uid) = (
        pod["spec"]["serviceAccountName"].clone(),
        pod["metadata"]["creationTimestamp"].clone(),
        pod["metadata"]["uid"].as_str().unwrap_or_default().replace('-', ""),
    );
    pod["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app, "pod-template-hash": "6d65f8cb58"});
    pod["metadata"]["annotations"] = json!({"checksum/config": uid.repeat(2), "prometheus.io/scrape": "true"});

    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1});
    let env = ["LOG_LEVEL", "QUEUE_URL", "REGION", "DATABASE_HOST"]
        .map(|name| json!({"name": name, "value": "shop.internal"}));
    let (image, mounts) = (
        pod["spec"]["containers"][0]["image"].clone(),
        json!([{"name": "kube-api-access", "readOnly": true, "mountPath": TOKEN_FOLDER}]),
    );
    pod["spec"]["containers"] = json!([{
        "name": "main", "image": image, "args": ["--listen=:8080"], "env": env, "volumeMounts": mounts,
        "ports": [{"containerPort": 8080, "protocol": "TCP"}], "livenessProbe": probe, "readinessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
    }]);
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    pod["spec"]["volumes"] = json!([{"name": "kube-api-access", "projected": {"sources": sources}}]);
    let tolerate = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    pod["spec"]["tolerations"] = ["not-ready", "unreachable"].map(tolerate).into();

    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    pod["status"]["conditions"] =
        conditions.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": at})).into();
    pod["status"]["containerStatuses"] = json!([{
        "name": "main", "image": image, "imageID": format!("sha256:{uid}{uid}"), "containerID": format!("containerd://{uid}{uid}"),
        "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": at}}, "volumeMounts": mounts,
    }]);
    let managed = [("kube-controller-manager", "spec"), ("kubelet", "status")].map(|(manager, part)| {
        let fields = json!({format!("f:{part}"): fields_of(&pod[part])});
        json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "time": at, "fieldsType": "FieldsV1", "fieldsV1": fields})
    });
    pod["metadata"]["managedFields"] = managed.into();
}

/// As managed fields name them.
fn fields_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (format!("f:{name}"), fields_of(value))).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (format!("i:{index}"), fields_of(item))).collect()
        }
        _ => json!({}),
    }
}
