{{- $own := dict "root" . "name" "nhiguard-operator" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nhiguard.metadata" (merge (dict "cluster" true) $own) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts, nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [list, watch, create, delete]}
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [nhiguard]
    # `create` puts it back after a blocked credential has deleted it.
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nhiguard-ca, nhiguard-operator-tls, nhiguard-sidecar-tls, nhiguard-webhook-token]
    verbs: [get, list, watch, patch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca, nhiguard-report], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-pause], verbs: [list, watch]}
{{- include "nhiguard.bindings" $own }}
