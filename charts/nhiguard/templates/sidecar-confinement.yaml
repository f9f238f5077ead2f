{{- $own := dict "root" . "name" "nhiguard-sidecar" "cluster" true }}
# RBAC can only say "patch pods" and "delete Secrets". This narrows them to what the responder does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, serviceaccounts]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [secrets]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, DELETE], resources: [networkpolicies]}
  matchConditions:
    - name: the-sidecar
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:nhiguard-sidecar'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
  validations:
    - message: nhiguard's sidecar may change only its own annotations and label
      expression: >-
        request.operation != 'UPDATE' || (
        {{- range list "spec" "secrets" "imagePullSecrets" "automountServiceAccountToken" "metadata.?finalizers" "metadata.?ownerReferences" }}
        variables.new.?{{ . }} == variables.old.?{{ . }} &&
        {{- end }}
        [[variables.new.metadata.?annotations.orValue({}), variables.old.metadata.?annotations.orValue({})],
        [variables.new.metadata.?labels.orValue({}), variables.old.metadata.?labels.orValue({})]].all(pair,
        pair.all(one, one.all(key, pair[0][?key] == pair[1][?key] ||
        key in ['nhiguard.io/decision', 'nhiguard.io/reason', 'nhiguard.io/finding', 'nhiguard.io/isolated']))))
    - message: nhiguard's sidecar may delete only the Secrets of service account tokens
      expression: request.resource.resource != 'secrets' || variables.old.type == 'kubernetes.io/service-account-token'
    # The sidecar cannot read Secrets. It rehearses a deletion, and learns from this refusal whose token it would end.
    - messageExpression: >-
        "nhiguard's sidecar may delete this token of " +
        string(variables.old.metadata.annotations['kubernetes.io/service-account.name']) + ' ' + string(variables.old.metadata.uid)
      expression: request.resource.resource != 'secrets' || !request.?dryRun.orValue(false)
    - message: nhiguard's sidecar may create only its own ConfigMaps
      expression: request.resource.resource != 'configmaps' || object.metadata.name in ['nhiguard-responder', 'nhiguard-evicted-pods']
    - message: nhiguard's sidecar may only isolate the pods that it has labelled
      expression: >-
        request.resource.resource != 'networkpolicies' || [object == null ? variables.old : variables.new].all(policy,
        policy.metadata.name.startsWith('nhiguard-isolated-') && !has(policy.spec.ingress) && !has(policy.spec.egress) &&
        'nhiguard.io/isolated' in policy.spec.podSelector.?matchLabels.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "nhiguard.metadata" $own | nindent 2 }}
spec:
  policyName: nhiguard-sidecar
  validationActions: [Deny]
