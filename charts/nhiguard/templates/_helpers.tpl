{{/* Names are fixed: there is one release in a cluster, and the programs look their objects up by name. */}}

{{- define "nhiguard.metadata" -}}
name: {{ .name }}
{{- if not .cluster }}
namespace: {{ .root.Release.Namespace }}
{{- end }}
labels:
  app.kubernetes.io/name: nhiguard
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{- end }}

{{- define "nhiguard.selector" -}}
app.kubernetes.io/name: nhiguard
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "nhiguard.config" -}}
{{- $config := merge (dict "namespace" .Release.Namespace) (deepCopy .Values.config) }}
{{- with .Values.telemetry.otlpEndpoint }}
{{- $_ := set $config "notifications" (append ($config.notifications | default list) (dict "name" "telemetry-endpoint" "kind" "Otlp" "url" .)) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* A mesh's proxy would hide the callers' addresses, and put itself between the API server and its webhooks. */}}
{{- define "nhiguard.podMetadata" -}}
labels:
  {{- include "nhiguard.selector" .component | nindent 2 }}
  sidecar.istio.io/inject: "false"
  istio.io/dataplane-mode: none
  {{- with .values.podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
annotations:
  linkerd.io/inject: disabled
  checksum/config: {{ include "nhiguard.config" .root | sha256sum }}
  {{- with .values.podAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "nhiguard.podSpec" -}}
serviceAccountName: nhiguard-{{ .component }}
enableServiceLinks: false
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- $affinity := deepCopy (.values.affinity | default dict) }}
{{- if and .nodeAffinity (not $affinity.nodeAffinity) }}
{{- $_ := set $affinity "nodeAffinity" .nodeAffinity }}
{{- end }}
{{- with $affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- with .values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
securityContext:
  runAsUser: {{ .user }}
  runAsGroup: {{ .user }}
  runAsNonRoot: {{ ne (int .user) 0 }}
  fsGroup: {{ .user }}
  seccompProfile: {type: RuntimeDefault}
  {{- with .seLinuxType }}
  seLinuxOptions: {type: {{ . }}}
  {{- end }}
{{- end }}

{{- define "nhiguard.container" -}}
name: {{ .component }}
image: {{ .root.Values.image.repository }}:{{ .root.Values.image.tag | default .root.Chart.AppVersion }}{{ with .root.Values.image.digest }}@{{ . }}{{ end }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2}
livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
env:
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  {{- with .root.Values.telemetry.otlpEndpoint }}
  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
  {{- end }}
  {{- with .values.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A ServiceAccount with a ClusterRole and a Role of the same name. */}}
{{- define "nhiguard.bindings" -}}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- include "nhiguard.metadata" (dict "root" $.root "name" $.name "cluster" (eq $kind "ClusterRole")) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects: [{kind: ServiceAccount, name: {{ $.name }}, namespace: {{ $.root.Release.Namespace | quote }}}]
{{- end }}
{{- end }}
