# k3s, with the audit log where its hardening guide puts it. Untested.
audit:
  file:
    path: /var/lib/rancher/k3s/server/logs/audit.log
