# RKE2. Untested. First name deploy/audit-policy.yaml as audit-policy-file in /etc/rancher/rke2/config.yaml.
audit:
  file:
    path: /var/lib/rancher/rke2/server/logs/audit.log
    # Where SELinux enforces, an ordinary container may not read it.
    seLinuxType: spc_t
