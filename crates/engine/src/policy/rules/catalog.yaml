# The built-in rules. Technique ids follow MITRE ATT&CK v17.
#
# A rule matches when any entry of `when` does, and an entry when all that it lists does.
# `nature` says who else does this, and so when a match is excused:
#   deploying  deployment tools, by trade
#   manual     people and a few special tools
#   hostile    nobody: it counts from an identity's first call
# `step` marks a takeover step. The guard sees one before it is served, so it cannot depend on the answer.

# Access
- id: anonymous-request
  title: an anonymous request was allowed
  attack: [T1078.001]
  severity: high
  nature: manual
  when: [{resources: ["*"], signals: ANONYMOUS | ALLOWED}]
- id: anonymous-grant
  title: granted a role to anonymous users
  attack: [T1098.006]
  severity: critical
  nature: deploying
  step: true
  when: [{actions: [create, update], resources: &bindings [rolebindings, clusterrolebindings], signals: ANONYMOUS_SUBJECT}]
- id: listed-address
  title: called from an address listed as hostile
  attack: [T1090.003]
  severity: critical
  nature: hostile
  when: [{signals: LISTED_ADDRESS}]
- id: public-address
  title: called from a public address
  attack: [T1528]
  severity: medium
  nature: manual
  when: [{signals: PUBLIC_ADDRESS | NEW_ADDRESS}]
- id: unexpected-user
  title: is not an allowed user, or calls as an administrator
  attack: [T1078]
  severity: high
  nature: manual
  when: [{signals: UNLISTED_USER}, {signals: ADMIN}]
- id: new-client
  title: called with a new program or from a new address
  attack: [T1078]
  severity: low
  nature: deploying
  when: [{signals: NEW_AGENT}, {signals: NEW_ADDRESS}]
- id: untrusted-node
  title: registered a node that is not on the allowed list
  attack: [T1078]
  severity: high
  nature: hostile
  when: [{actions: [create], resources: [nodes], signals: UNLISTED_NODE}]
- id: impersonation
  title: impersonated another user
  attack: [T1134]
  severity: high
  nature: manual
  step: true
  anywhere: true
  when: [{signals: IMPERSONATING}]

# Discovery
- id: permission-check
  title: asked what it is allowed to do
  attack: [T1069.003]
  severity: medium
  nature: manual
  when: [{resources: [selfsubjectaccessreviews, selfsubjectrulesreviews, selfsubjectreviews]}]
- id: denied-request
  title: tried something that it has no right to
  attack: [T1613]
  severity: low
  nature: manual
  when: [{signals: DENIED | NEW_OPERATION}]
- id: resource-sweep
  title: swept through many kinds of object
  attack: [T1613]
  severity: medium
  nature: deploying
  when: [{actions: [get, list], signals: SWEEP}]
- id: attack-tool
  title: used a known attack tool
  attack: [T1613]
  severity: critical
  nature: hostile
  when:
    - signals: LISTED_AGENT
    - resources: [pods/exec]
      uri: [peirates, kubeletctl, kdigger, kube-hunter, linpeas, amicontained, deepce]

# Credentials
- id: secrets-listed-widely
  title: listed Secrets cluster-wide or in a system namespace
  attack: [T1552.007]
  severity: high
  nature: deploying
  step: true
  includes: [secrets-listed, secrets-read-elsewhere]
  when:
    - {actions: [list], resources: [secrets], signals: ALL_NAMESPACES}
    - {actions: [list], resources: [secrets], signals: ALL_NAMES | SYSTEM_NAMESPACE}
- id: secrets-listed
  title: listed all the Secrets of a namespace
  attack: [T1552.007]
  severity: high
  nature: deploying
  step: true
  includes: [secrets-read-elsewhere]
  when: [{actions: [list], resources: [secrets], signals: ALL_NAMES | ORDINARY_NAMESPACE}]
- id: secrets-read-elsewhere
  title: read Secrets outside its own namespace
  attack: [T1552.007]
  severity: high
  nature: deploying
  step: true
  when: [{actions: [get, list], resources: [secrets], signals: OTHER_NAMESPACE}]
- id: many-secrets
  title: read many Secrets that were new to it
  attack: [T1552.007]
  severity: medium
  nature: deploying
  when: [{actions: [get, list], resources: [secrets], signals: MANY_SECRETS}]
- id: odd-secret-read
  title: asked for Secrets and was refused, or asked with an unusual client
  attack: [T1552.007]
  severity: medium
  nature: manual
  when:
    - {actions: [get, list], resources: [secrets], signals: DENIED | NEW_OPERATION}
    - {actions: [get, list], resources: [secrets], signals: NEW_AGENT}
    - {actions: [list], resources: [secrets], signals: NODE | ALL_NAMESPACES}
- id: token-request
  title: minted a service account token
  attack: [T1552.007]
  severity: high
  nature: manual
  step: true
  when: [{actions: [create], resources: [serviceaccounts/token]}]
- id: long-lived-token
  title: created a long-lived token Secret
  attack: [T1098]
  severity: critical
  nature: deploying
  step: true
  when: [{actions: [create], resources: [secrets], signals: TOKEN_SECRET}]
- id: certificate-request
  title: made or deleted a certificate request
  attack: [T1098.006]
  severity: high
  nature: manual
  when: [{actions: [create, update, delete], resources: [certificatesigningrequests]}]
- id: certificate-approval
  title: approved a certificate request
  attack: [T1098.006]
  severity: high
  nature: manual
  step: true
  when: [{actions: [update], resources: [certificatesigningrequests/approval]}]
- id: exec-reads-credentials
  title: ran a command that reads tokens or cloud metadata
  attack: [T1552.001, T1552.005]
  severity: critical
  nature: manual
  step: true
  when:
    - resources: [pods/exec]
      uri: [serviceaccount/token, /run/secrets, 169.254.169.254, metadata.google.internal, .aws/credentials, /etc/shadow]
- id: credentials-in-configmap
  title: put credentials in a ConfigMap
  attack: [T1552.001]
  severity: low
  nature: deploying
  when: [{resources: [configmaps], signals: CREDENTIAL_DATA}]

# Execution
- id: exec
  title: ran a command in a pod or attached to one
  attack: [T1609]
  severity: high
  nature: manual
  step: true
  when: [{resources: [pods/exec, pods/attach]}]
- id: reverse-shell
  title: ran a reverse shell or piped a download into a shell
  attack: [T1059, T1105]
  severity: critical
  nature: hostile
  step: true
  when:
    - resources: [pods/exec]
      uri:
        - "sh -i */dev/tcp/"
        - "bash -i */dev/tcp/"
        - "/dev/tcp/* 0>&1"
        - nc -e
        - ncat -e
        - "socat *exec:"
        - pty.spawn
        - curl * | sh
        - curl * | bash
        - wget * | sh
        - wget * | bash
- id: ephemeral-container
  title: added a container to a running pod
  attack: [T1609]
  severity: high
  nature: manual
  step: true
  when: [{actions: [update], resources: [pods/ephemeralcontainers]}]
- id: port-forward
  title: forwarded a pod's port
  attack: [T1572]
  severity: high
  nature: manual
  step: true
  when: [{resources: [pods/portforward]}]
- id: file-copy
  title: copied files out of a pod
  attack: [T1530]
  severity: high
  nature: manual
  when: [{resources: [pods/exec], uri: ["tar cf - "]}]
- id: node-proxy
  title: reached a kubelet through the node proxy
  attack: [T1611]
  severity: high
  nature: manual
  step: true
  when: [{resources: [nodes/proxy], unlessPaths: [/metrics*, /stats*, /healthz*]}]
- id: listed-image
  title: ran a mining or disallowed image
  attack: [T1610, T1496]
  severity: critical
  nature: hostile
  step: true
  when:
    - actions: &writes [create, update]
      resources: &pods
        [pods, pods/ephemeralcontainers, deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs, replicationcontrollers]
      signals: LISTED_IMAGE

# Escalation
- id: privileged-pod
  title: ran a privileged container
  attack: [T1611]
  severity: critical
  nature: deploying
  step: true
  when: [{actions: *writes, resources: *pods, signals: PRIVILEGED}]
- id: host-namespace
  title: ran a pod in the host's namespaces
  attack: [T1611]
  severity: high
  nature: deploying
  step: true
  when: [{actions: *writes, resources: *pods, signals: HOST_NAMESPACE}]
- id: host-path
  title: mounted a sensitive path of the host
  attack: [T1611]
  severity: critical
  nature: deploying
  step: true
  when: [{actions: *writes, resources: *pods, signals: HOST_PATH}]
- id: strong-binding
  title: granted an administrator's role
  attack: [T1098.006]
  severity: critical
  nature: deploying
  step: true
  when: [{actions: *writes, resources: *bindings, signals: STRONG_ROLE}]
- id: risky-role
  title: wrote a role that can take over other identities
  attack: [T1098.006]
  severity: high
  nature: deploying
  step: true
  when: [{actions: *writes, resources: [roles, clusterroles], signals: RISKY_RULE}]
- id: system-role-changed
  title: changed a system role or the cloud's user mapping
  attack: [T1098.006]
  severity: critical
  nature: deploying
  step: true
  when:
    - actions: [update, delete]
      resources: [clusterroles, clusterrolebindings]
      names: ["system:*", cluster-admin, admin, edit, view]
    - {actions: [update, delete], resources: [configmaps], names: [aws-auth], signals: SYSTEM_NAMESPACE}
- id: rbac-edit
  title: edited RBAC, or a workload right after RBAC
  attack: [T1098.006]
  severity: high
  nature: deploying
  when:
    - actions: [create, update, delete]
      resources: [roles, clusterroles, rolebindings, clusterrolebindings]
    - actions: [create, update]
      resources: &workloads [pods, deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
      signals: AFTER_RBAC_EDIT
- id: controller-account-pod
  title: gave a pod a built-in controller's account
  attack: [T1078.001]
  severity: critical
  nature: hostile
  step: true
  when: [{actions: *writes, resources: *pods, signals: CONTROLLER_ACCOUNT | SYSTEM_NAMESPACE}]

# Persistence
- id: system-workload
  title: created a workload or account in a system namespace, or a look-alike of a static pod
  attack: [T1036.005, T1136]
  severity: high
  nature: deploying
  step: true
  when:
    - {actions: [create], resources: *workloads, signals: SYSTEM_NAMESPACE}
    - {actions: [create], resources: [serviceaccounts], signals: SYSTEM_NAMESPACE}
    - {actions: [create], resources: [pods], signals: STATIC_POD}
- id: scheduled-workload
  title: created a CronJob or a DaemonSet
  attack: [T1053.003]
  severity: high
  nature: deploying
  when: [{actions: [create], resources: [cronjobs, daemonsets]}]
- id: admission-changed
  title: changed admission control
  attack: [T1546]
  severity: high
  nature: deploying
  step: true
  when:
    - actions: [create, update, delete]
      resources:
        - validatingwebhookconfigurations
        - mutatingwebhookconfigurations
        - validatingadmissionpolicies
        - validatingadmissionpolicybindings
- id: exposure
  title: exposed a NodePort, or an Ingress without TLS
  attack: [T1133]
  severity: medium
  nature: deploying
  when: [{resources: [services, ingresses], signals: EXPOSED}]

# Evasion and impact
- id: events-deleted
  title: deleted Events
  attack: [T1070]
  severity: high
  nature: manual
  when: [{actions: [delete], resources: [events]}]
- id: coredns-changed
  title: changed the cluster's DNS
  attack: [T1565.001]
  severity: critical
  nature: deploying
  when:
    - actions: [update, delete]
      resources: [configmaps]
      names: [coredns, coredns-custom, kube-dns]
      signals: SYSTEM_NAMESPACE
- id: destruction
  title: deleted workloads or Secrets
  attack: [T1485]
  severity: medium
  nature: deploying
  when: [{actions: [delete], resources: [deployments, statefulsets, daemonsets, secrets, namespaces, persistentvolumeclaims]}]

# nhiguard itself
- id: guard-tampering
  title: changed one of nhiguard's own objects, loosened its own profile or lifted a block
  attack: [T1562.001]
  severity: critical
  nature: deploying
  step: true
  when:
    - {signals: OWN_OBJECT}
    - {actions: *writes, resources: &profiles [nhiprofiles.nhiguard.io], signals: OWN_PROFILE | LOOSENS}
    - {actions: [delete], resources: *profiles, signals: OWN_PROFILE}
    - {actions: *writes, resources: *profiles, signals: LIFTS_BLOCK}
