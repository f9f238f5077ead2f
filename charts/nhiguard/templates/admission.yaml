{{- if .Values.admission.enabled }}
{{- $exempt := list }}
{{- range .Files.Get "files/control-plane-accounts.json" | fromJsonArray }}
{{- $exempt = append $exempt (printf "system:serviceaccount:kube-system:%s" .) }}
{{- end }}
{{- range list "operator" "sidecar" }}
{{- $exempt = append $exempt (printf "system:serviceaccount:%s:nhiguard-%s" $.Release.Namespace .) }}
{{- end }}
# The operator fills in caBundle, so that every render is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "nhiguard.metadata" (dict "root" . "name" "nhiguard" "cluster" true) | nindent 2 }}
  # Otherwise AKS leaves kube-system out of the webhook.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
  - name: credentials.nhiguard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.admission.timeoutSeconds }}
    clientConfig:
      service: {name: nhiguard, namespace: {{ .Release.Namespace | quote }}, port: 443, path: /admit}
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE, CONNECT], resources: ["*/*"]}
    matchConditions:
      - name: service-accounts-only
        expression: request.userInfo.username.startsWith('system:serviceaccount:')
      # Waiting on a dead webhook would cost controllers their leadership, and others their own checks.
      - name: not-leases-or-reviews
        expression: "!(request.resource.resource in ['leases', 'tokenreviews', 'subjectaccessreviews'])"
      - name: not-the-control-plane-or-nhiguard
        expression: >-
          !(request.userInfo.username in {{ toJson $exempt }})
{{- end }}
