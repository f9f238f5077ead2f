{{- if .Values.certificates.certManager.enabled }}
{{- range $component, $service := dict "operator" "nhiguard-operator" "sidecar" "nhiguard" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "nhiguard.metadata" (dict "root" $ "name" (printf "nhiguard-%s" $component)) | nindent 2 }}
spec:
  secretName: nhiguard-{{ $component }}-tls
  issuerRef: {{ required "certificates.certManager.issuerRef is needed" ($.Values.certificates.certManager.issuerRef | default nil) | toJson }}
  dnsNames: [{{ $service }}.{{ $.Release.Namespace }}.svc, {{ $service }}.{{ $.Release.Namespace }}.svc.cluster.local]
{{- end }}
{{- end }}
{{- if and .Values.sidecar.disruptionBudget (not .Values.audit.file.enabled) }}
---
# The webhooks fail open, so a drain must not take every sidecar at once. It leaves a DaemonSet's pods alone.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-sidecar") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nhiguard.selector" "sidecar" | nindent 6 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-operator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nhiguard.selector" "operator" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9480}]
    - ports: [{port: 9443}]
      from:
        - podSelector:
            matchLabels: {{- include "nhiguard.selector" "sidecar" | nindent 14 }}
{{- end }}
{{- if .Values.telemetry.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard") | nindent 2 }}
    {{- with .Values.telemetry.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nhiguard}
  endpoints: [{port: metrics}]
{{- end }}
