# The accounts of the operator and the sidecar, with the rights that maxResponse: Revoke needs.
apiVersion: v1
kind: Namespace
metadata: {name: nhiguard}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nhiguard-operator, namespace: nhiguard}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nhiguard-sidecar, namespace: nhiguard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nhiguard-operator}
rules:
  - {apiGroups: [""], resources: [serviceaccounts, pods, nodes], verbs: [list, watch]}
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [list, watch, create, delete]}
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nhiguard-operator, namespace: nhiguard}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nhiguard-ca, nhiguard-operator-tls, nhiguard-sidecar-tls]
    verbs: [get, list, watch, patch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nhiguard-sidecar}
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # Leave these two out unless maxResponse is Revoke.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nhiguard-sidecar, namespace: nhiguard}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [nhiguard-sidecar-tls], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca, nhiguard-pause], verbs: [get, list, watch]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nhiguard-responder, nhiguard-evicted-pods]
    verbs: [get, update]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nhiguard-responder], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nhiguard-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nhiguard-operator}
subjects: [{kind: ServiceAccount, name: nhiguard-operator, namespace: nhiguard}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nhiguard-operator, namespace: nhiguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nhiguard-operator}
subjects: [{kind: ServiceAccount, name: nhiguard-operator, namespace: nhiguard}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nhiguard-sidecar}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nhiguard-sidecar}
subjects: [{kind: ServiceAccount, name: nhiguard-sidecar, namespace: nhiguard}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nhiguard-sidecar, namespace: nhiguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nhiguard-sidecar}
subjects: [{kind: ServiceAccount, name: nhiguard-sidecar, namespace: nhiguard}]
