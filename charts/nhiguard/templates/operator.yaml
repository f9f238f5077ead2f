{{- $storage := .Values.operator.storage }}
{{- $part := dict "root" . "name" "nhiguard-operator" "component" "operator" "values" .Values.operator "user" (ternary 0 65532 (ne $storage.hostPath "")) }}
apiVersion: v1
kind: Service
metadata: {{- include "nhiguard.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "nhiguard.selector" "operator" | nindent 4 }}
  ports:
    - {name: score, port: 9443}
    - {name: metrics, port: 9480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "nhiguard.metadata" $part | nindent 2 }}
spec:
  # One scorer must see all of an account's requests.
  replicas: 1
  serviceName: nhiguard-operator
  # So that an upgrade replaces a pod that never became ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "nhiguard.selector" "operator" | nindent 6 }}
  template:
    metadata: {{- include "nhiguard.podMetadata" $part | nindent 6 }}
    spec: {{- include "nhiguard.podSpec" $part | nindent 6 }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - {{- include "nhiguard.container" $part | nindent 10 }}
          args:
            - operator
            - --config=/etc/nhiguard/config/config.yaml
            - --certificate-lifetime={{ .Values.certificates.lifetime }}
            {{- if .Values.certificates.certManager.enabled }}
            - --external-certificates
            {{- end }}
          ports:
            - {name: score, containerPort: 9443}
            - {name: metrics, containerPort: 9480}
          volumeMounts:
            - {name: data, mountPath: /var/lib/nhiguard}
            - {name: config, mountPath: /etc/nhiguard/config, readOnly: true}
            {{- if .Values.operator.secretName }}
            - {name: secrets, mountPath: /etc/nhiguard/secrets, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: nhiguard-config}}
        {{- with .Values.operator.secretName }}
        - {name: secrets, secret: {secretName: {{ quote . }}}}
        {{- end }}
  {{- if $storage.hostPath }}
        - {name: data, hostPath: {path: {{ quote $storage.hostPath }}, type: DirectoryOrCreate}}
  {{- else if $storage.existingClaim }}
        - {name: data, persistentVolumeClaim: {claimName: {{ quote $storage.existingClaim }}}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $storage.size }}}}
        {{- with $storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
