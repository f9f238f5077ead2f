{{- if .Values.crds.enabled }}
{{- /* A template, and not under crds/, so that upgrades reach it. */}}
{{- $crd := .Files.Get "files/nhiprofiles.yaml" }}
{{- if .Values.crds.keep }}
{{- $crd = replace "\nmetadata:\n" "\nmetadata:\n  annotations: {helm.sh/resource-policy: keep}\n" $crd }}
{{- end }}
{{ $crd }}
{{- end }}
