apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-view" "cluster" true) | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch]}
---
# Not part of `edit` or `admin`: whoever edits a profile can lift its blocks. Bind it on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-edit" "cluster" true) | nindent 2 }}
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch, create, update, patch, delete]}
---
# For the investigation commands. What they read names every identity in the cluster, so bind it on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-investigate") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [nhiguard-operator-0], verbs: [get, create]}
