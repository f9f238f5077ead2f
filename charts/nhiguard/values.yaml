image:
  # Build it with `make image`, and push it where your nodes can pull it.
  repository: localhost/nhiguard
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123..., to pin the image whatever the tag comes to mean.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The configuration file, as `nhiguard scan --config` reads it too. docs/configuration.md has every field, and
# `nhiguard config check` checks it in a file of values.
config:
  # Named in every notification.
  clusterName: ""
  # The most that any profile may ask for: Annotate, Confine, Deny or Revoke. The guard needs Confine or more.
  # Only Revoke gives the right to evict and delete.
  maxResponse: Annotate
  # How long an account is watched before a sign other than its place is enforced, and before its guard arms.
  learningPeriod: 7d
  # Settings for accounts, such as [{match: {namespaces: [shop]}, spec: {response: Revoke}}].
  defaults: []
  # Where findings go, such as [{name: chat, kind: Slack, urlFile: /etc/nhiguard/secrets/slack-url}].
  notifications: []

audit:
  # Follow the API server's log. A sidecar then runs on each control-plane node.
  file:
    enabled: true
    path: /var/log/kubernetes/audit/audit.log
    # The log's owner. Nobody else may read it.
    runAsUser: 0
    # An SELinux type that may read it, where one is needed.
    seLinuxType: ""
  # Take events from the API server's audit webhook. `nhiguard api-server-files` writes its side.
  webhook:
    enabled: false
    # What may wait for the operator. Events beyond it are dropped and counted.
    spoolMiB: 512
  # Read EKS's log from CloudWatch, such as /aws/eks/CLUSTER/cluster. docs/eks.md has the steps.
  cloudWatch:
    logGroup: ""
  # Read GKE's log from Pub/Sub, such as projects/PROJECT/subscriptions/NAME. docs/gke.md has the steps.
  pubSub:
    subscription: ""
  # Read a Kafka topic, or AKS's Event Hub. docs/kafka.md and docs/aks.md have the steps.
  kafka:
    topic: ""
    # A Secret with the key client.properties. It is mounted at /etc/nhiguard/kafka.
    secretName: nhiguard-kafka

admission:
  # Warn of, or refuse, a blocked credential's writes. It fails open.
  enabled: true
  timeoutSeconds: 2

isolation:
  # Let profiles with optIn: [Isolate] get a NetworkPolicy in place of an eviction.
  enabled: false

operator:
  storage:
    size: 4Gi
    # The default is the cluster's default StorageClass. With none, set this, or one of the next two.
    className: ""
    existingClaim: ""
    # A folder on the node. Pin the operator with nodeSelector. It then runs as root, with no capabilities.
    hostPath: ""
  # A Secret to mount at /etc/nhiguard/secrets, for the URLs and signing keys of notifications.
  secretName: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []
  env: []

sidecar:
  # Used when no audit file is followed, and the sidecars are a Deployment.
  replicas: 2
  # Let a drain take one of those replicas at a time.
  disruptionBudget: true
  # For control planes that cannot reach the pod network, such as EKS with an overlay.
  hostNetwork: false
  # Fix the Service's address, so that API servers' files stay right through a reinstall.
  clusterIP: ""
  # Such as the role of a cloud's workload identity.
  serviceAccountAnnotations: {}
  podLabels: {}
  podAnnotations: {}
  # Such as system-cluster-critical. While no sidecar runs, the webhooks let everything pass.
  priorityClassName: ""
  resources:
    requests: {cpu: 50m, memory: 48Mi}
    limits: {memory: 256Mi}
  # The default, when a file is followed, is the nodes with the label node-role.kubernetes.io/control-plane or master.
  nodeSelector: {}
  # A nodeAffinity here replaces that default too.
  affinity: {}
  tolerations: []
  env: []

certificates:
  # Of the serving certificates. The operator renews them after a third of it. cert-manager has its own.
  lifetime: 180d
  # Have cert-manager issue them. The issuer must put ca.crt in its Secrets, as a CA issuer does.
  certManager:
    enabled: false
    issuerRef: {}

crds:
  enabled: true
  # Keep the CRD, and so every NHIProfile, on uninstall.
  keep: true

networkPolicy:
  # Let only the sidecars reach Score. Leave it off with sidecar.hostNetwork, whose traffic has no pod to select.
  enabled: false

telemetry:
  # An OTLP/gRPC collector for metrics, traces and findings, such as http://collector.monitoring:4317.
  otlpEndpoint: ""
  serviceMonitor:
    enabled: false
    labels: {}
