# Talos, which logs by default. Label the namespace pod-security.kubernetes.io/enforce=privileged. Untested.
audit:
  file:
    path: /var/log/audit/kube/kube-apiserver.log
    runAsUser: 65534
