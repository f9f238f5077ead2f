# AKS, through an Event Hub named kube-audit and the Secret of docs/aks.md. Untested on AKS.
audit:
  file:
    enabled: false
  kafka:
    topic: kube-audit
