# GKE. Replace PROJECT, and let the account nhiguard-sidecar subscribe, as docs/gke.md says. Untested on GKE.
audit:
  file:
    enabled: false
  pubSub:
    subscription: projects/PROJECT/subscriptions/nhiguard
