# What nhiguard needs: metadata of every request, reads included, and the few bodies that rules look at.
# No Secret or token is ever logged, but a workload's literal environment values are.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*]
  - level: Request
    verbs: [create, update, patch]
    resources:
      - {group: "", resources: [pods, pods/ephemeralcontainers, services]}
      - {group: apps, resources: [deployments, daemonsets, statefulsets]}
      - {group: batch, resources: [jobs, cronjobs]}
      - {group: networking.k8s.io, resources: [ingresses]}
      - {group: rbac.authorization.k8s.io}
      - {group: nhiguard.io, resources: [nhiprofiles]}
  - level: Metadata
