apiVersion: v1
kind: ConfigMap
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard-config") | nindent 2 }}
data:
  config.yaml: | {{- include "nhiguard.config" . | nindent 4 }}
