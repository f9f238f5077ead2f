# For --authorization-config. `nhiguard api-server-files` writes it for the server's version, with the accounts that
# are exempt filled in. As it stands, it needs Kubernetes 1.34.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
  - {type: Node, name: node}
  - type: Webhook
    name: nhiguard
    webhook:
      timeout: 1s
      failurePolicy: NoOpinion
      # A cached "no opinion" would let a blocked credential go on.
      authorizedTTL: 1ms
      unauthorizedTTL: 1ms
      cacheUnauthorizedRequests: false
      subjectAccessReviewVersion: v1
      matchConditionSubjectAccessReviewVersion: v1
      connectionInfo:
        type: KubeConfigFile
        kubeConfigFile: /etc/kubernetes/nhiguard/authorization.kubeconfig
      matchConditions:
        - expression: request.user.startsWith('system:serviceaccount:')
        - expression: "!has(request.resourceAttributes) || request.resourceAttributes.resource != 'leases'"
        - expression: >-
            !(request.user in [])
  - {type: RBAC, name: rbac}
