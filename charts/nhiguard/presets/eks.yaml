# EKS. Replace CLUSTER, and give the account nhiguard-sidecar a role, as docs/eks.md says. Untested on EKS.
# A new cluster has no default StorageClass: set operator.storage.className.
audit:
  file:
    enabled: false
  cloudWatch:
    logGroup: /aws/eks/CLUSTER/cluster
