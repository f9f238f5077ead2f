{{- $own := dict "root" . "name" "nhiguard-sidecar" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
  {{- with .Values.sidecar.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nhiguard.metadata" (merge (dict "cluster" true) $own) | nindent 2 }}
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- if eq (toString .Values.config.maxResponse) "Revoke" }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [delete]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
  {{- if .Values.isolation.enabled }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [nhiguard-sidecar-tls, nhiguard-webhook-token], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], resourceNames: [nhiguard-operator], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca, nhiguard-client-ca, nhiguard-pause], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-responder, nhiguard-evicted-pods], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nhiguard-responder], verbs: [get, update]}
{{- include "nhiguard.bindings" $own }}
