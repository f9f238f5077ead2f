# OpenShift, which logs by default. Untested. First:
#   oc -n nhiguard adm policy add-scc-to-user privileged -z nhiguard-sidecar
#   oc -n nhiguard adm policy add-scc-to-user nonroot-v2 -z nhiguard-operator
audit:
  file:
    path: /var/log/kube-apiserver/audit.log
    seLinuxType: spc_t
config:
  protectedAccounts: ["openshift*/*"]
