# kubeadm, with --audit-log-path as in the Kubernetes documentation. These are the defaults.
audit:
  file:
    path: /var/log/kubernetes/audit/audit.log
