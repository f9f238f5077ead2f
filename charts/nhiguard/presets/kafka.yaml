# Any cluster whose audit log is shipped to Kafka, with the Secret of docs/kafka.md.
audit:
  file:
    enabled: false
  kafka:
    topic: kubernetes-audit
sidecar:
  replicas: 3
