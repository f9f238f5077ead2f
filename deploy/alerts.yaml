# Prometheus alerting rules. For the Prometheus operator, put `groups` under the spec of a PrometheusRule.
groups:
  - name: nhiguard
    rules:
      - alert: NHIGuardBlock
        expr: sum without (state) (nhiguard_incidents{decision="BLOCK"}) > 0 or nhiguard_profiles{decision="BLOCK"} > 0
        labels: {severity: critical}
        annotations: {summary: "A credential is blocked, or its incident is not closed: run nhiguard status"}
      - alert: NHIGuardUnfinished
        expr: nhiguard_incidents_unfinished > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A token that was to be revoked still works: run nhiguard incidents, then nhiguard revoke"}
      - alert: NHIGuardBlind
        expr: nhiguard_nothing_arriving == 1 or nhiguard_nothing_parsed == 1 or absent(nhiguard_nothing_arriving)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No audit event is being scored: run nhiguard doctor"}
      - alert: NHIGuardLate
        expr: nhiguard_audit_lag_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Audit events are over 10 minutes late. After 15, a BLOCK is only annotated"}
      - alert: NHIGuardLosingEvents
        expr: increase(nhiguard_gaps_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: Audit records were lost before they were scored}
      - alert: NHIGuardFault
        expr: nhiguard_faults > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Part of nhiguard is failing: its /healthz and its log name it"}
      - alert: NHIGuardCertificateExpiring
        expr: nhiguard_certificate_expiry_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: A serving certificate is not being renewed}
      - alert: NHIGuardPaused
        expr: max(nhiguard_paused) == 1
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "Enforcement has been paused for six hours: nhiguard resume"}
