# kind, with the audit log where its documentation puts it. Untested.
audit:
  file:
    path: /var/log/kubernetes/kube-apiserver-audit.log
