{{- $file := .Values.audit.file }}
{{- $kafka := .Values.audit.kafka }}
{{- $part := dict "root" . "name" "nhiguard-sidecar" "component" "sidecar" "values" .Values.sidecar "user" 65532 }}
{{- if $file.enabled }}
{{- $part = mergeOverwrite $part (dict "seLinuxType" $file.seLinuxType) }}
{{- $_ := set $part "user" (int $file.runAsUser) }}
{{- if not .Values.sidecar.nodeSelector }}
{{- $terms := list }}
{{- range list "control-plane" "master" }}
{{- $terms = append $terms (dict "matchExpressions" (list (dict "key" (print "node-role.kubernetes.io/" .) "operator" "Exists"))) }}
{{- end }}
{{- $_ := set $part "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard") | nindent 2 }}
spec:
  {{- with .Values.sidecar.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "nhiguard.selector" "sidecar" | nindent 4 }}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
    - {name: trust, port: 9444}
    - {name: metrics, port: 9481}
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" $file.enabled }}
metadata: {{- include "nhiguard.metadata" $part | nindent 2 }}
spec:
  {{- if not $file.enabled }}
  replicas: {{ .Values.sidecar.replicas }}
  {{- end }}
  # The new pod is ready before the old one goes, unless they would need the same ports.
  {{ ternary "updateStrategy" "strategy" $file.enabled }}:
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 1, maxUnavailable: 0}" .Values.sidecar.hostNetwork }}
  selector:
    matchLabels: {{- include "nhiguard.selector" "sidecar" | nindent 6 }}
  template:
    metadata: {{- include "nhiguard.podMetadata" $part | nindent 6 }}
    spec: {{- include "nhiguard.podSpec" $part | nindent 6 }}
      {{- if .Values.sidecar.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      tolerations: {{ concat .Values.sidecar.tolerations (ternary (list (dict "operator" "Exists")) list $file.enabled) | toJson }}
      {{- if not $file.enabled }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nhiguard.selector" "sidecar" | nindent 14 }}
      {{- end }}
      containers:
        - {{- include "nhiguard.container" $part | nindent 10 }}
          args:
            - sidecar
            - --config=/etc/nhiguard/config/config.yaml
            {{- if $file.enabled }}
            - --audit-log=/audit/{{ base $file.path }}
            {{- end }}
            {{- if .Values.audit.webhook.enabled }}
            - --spool=/spool
            - --spool-mib={{ int .Values.audit.webhook.spoolMiB }}
            {{- end }}
            {{- with .Values.audit.cloudWatch.logGroup }}
            - {{ printf "--cloudwatch-group=%s" . | quote }}
            {{- end }}
            {{- with .Values.audit.pubSub.subscription }}
            - {{ printf "--pubsub-subscription=%s" . | quote }}
            {{- end }}
            {{- with $kafka.topic }}
            - {{ printf "--kafka-topic=%s" . | quote }}
            - --kafka-properties=/etc/nhiguard/kafka/client.properties
            {{- end }}
          ports:
            - {name: trust, containerPort: 9444}
            - {name: webhooks, containerPort: 9445}
            - {name: metrics, containerPort: 9481}
          volumeMounts:
            - {name: config, mountPath: /etc/nhiguard/config, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/nhiguard, readOnly: true}
            {{- if $file.enabled }}
            - {name: audit, mountPath: /audit, readOnly: true}
            {{- end }}
            {{- if .Values.audit.webhook.enabled }}
            - {name: spool, mountPath: /spool}
            {{- end }}
            {{- if $kafka.topic }}
            - {name: kafka, mountPath: /etc/nhiguard/kafka, readOnly: true}
            {{- end }}
      volumes:
        {{- if $kafka.topic }}
        - {name: kafka, secret: {secretName: {{ quote $kafka.secretName }}}}
        {{- end }}
        - {name: config, configMap: {name: nhiguard-config}}
        - {name: token, projected: {sources: [{serviceAccountToken: {audience: nhiguard, path: token}}]}}
        {{- if $file.enabled }}
        # The folder and not the file, or rotation would go unseen.
        - {name: audit, hostPath: {path: {{ dir $file.path | quote }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if .Values.audit.webhook.enabled }}
        - {name: spool, emptyDir: {sizeLimit: {{ add .Values.audit.webhook.spoolMiB 64 }}Mi}}
        {{- end }}
