# RKE2. Its default policy logs nothing: replace /etc/rancher/rke2/audit-policy.yaml. Untested.
audit:
  file:
    path: /var/lib/rancher/rke2/server/logs/audit.log
