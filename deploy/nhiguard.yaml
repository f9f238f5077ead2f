---
# Source: nhiguard/templates/operator-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nhiguard-operator
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
---
# Source: nhiguard/templates/sidecar-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nhiguard-sidecar
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
---
# Source: nhiguard/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: nhiguard-config
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    clusterName: ""
    defaults: []
    learningPeriod: 7d
    maxResponse: Annotate
    namespace: nhiguard
    notifications: []

---
# Source: nhiguard/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: nhiprofiles.nhiguard.io
spec:
  group: nhiguard.io
  names:
    kind: NHIProfile
    plural: nhiprofiles
    shortNames:
    - nhi
    singular: nhiprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.settings.lifecycle
      name: Lifecycle
      type: string
    - jsonPath: .status.trust
      name: Trust
      type: number
    - jsonPath: .status.decision
      name: Decision
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.settings.response
      name: Response
      priority: 1
      type: string
    - jsonPath: .status.permits.guarded
      name: Guarded
      priority: 1
      type: boolean
    - jsonPath: .status.suspects[0].action
      name: Action
      priority: 1
      type: string
    - jsonPath: .status.suspects[0].outcome.result
      name: Outcome
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How far the service account of the same name is trusted, and what happens when
          it is not.
        properties:
          spec:
            default: {}
            description: What is declared about a service account. Every field is optional.
            properties:
              exceptions:
                description: Behaviour that is expected although the account has not shown it before.
                items:
                  description: >-
                    A request is excepted when it matches every list that is given. `*` in an entry
                    matches any text.
                  properties:
                    addresses:
                      description: |-
                        Addresses, CIDR ranges or names of configured networks that the account's tokens may be used from.
                        With no other list, only the address is excepted: what the caller does is still judged.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    callers:
                      description: |-
                        Accounts, as namespace/name, whose pods may call with this account's tokens. With no other list, what they
                        do is still judged.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    expiresAt:
                      description: When this ends.
                      format: date-time
                      nullable: true
                      type: string
                    names:
                      description: The names of the objects.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    namespaces:
                      description: >-
                        The namespaces of the objects. An empty entry is a request for the whole
                        cluster.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    onlyIn:
                      description: Only in namespaces of this kind.
                      enum:
                      - OrdinaryNamespaces
                      - NewNamespaces
                      - null
                      nullable: true
                      type: string
                    reason:
                      description: Why this is expected.
                      maxLength: 512
                      minLength: 1
                      type: string
                    resources:
                      description: Resources as RBAC spells them, such as secrets or pods/exec.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    steps:
                      description: Takeover steps, by the id of their rule, such as exec.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                    verbs:
                      description: Verbs as RBAC spells them.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                  required:
                  - reason
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      an exception must list steps, verbs, resources, namespaces, names, addresses or
                      callers
                    rule: "[self.?steps, self.?verbs, self.?resources, self.?namespaces, self.?names, self.?addresses, self.?callers].exists(l, l.hasValue() && size(l.value()) > 0)"
                maxItems: 32
                type: array
              expectedWindows:
                description: When the account is expected to be active. Calls at other times raise an ALERT.
                items:
                  properties:
                    days:
                      description: The days on which the window opens. The default is every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      type: array
                    end:
                      description: When it closes, as HH:MM. A time not after start is on the next day.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    start:
                      description: When it opens, as HH:MM.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      description: An IANA name such as Europe/Berlin. The default is UTC.
                      maxLength: 64
                      nullable: true
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 16
                nullable: true
                type: array
              expiresAt:
                description: Any use after this time is evidence of theft.
                format: date-time
                nullable: true
                type: string
              guard:
                description: |-
                  Refuse a takeover step that the account has never taken, on its first call. It needs a maxResponse of
                  Confine or more.
                nullable: true
                type: boolean
              lifecycle:
                description: How long the account is meant to live. It sets the default thresholds.
                enum:
                - Ephemeral
                - Persistent
                - Undeclared
                - null
                nullable: true
                type: string
              optIn:
                description: |-
                  Responses that are withheld unless listed: WholeAccount acts on a credential that the account's rightful
                  users share, AnyPod evicts a running pod that no ReplicaSet or DaemonSet would replace, and Isolate cuts a
                  pod off the network in place of evicting it.
                items:
                  enum:
                  - WholeAccount
                  - AnyPod
                  - Isolate
                  type: string
                maxItems: 3
                nullable: true
                type: array
              overrides:
                description: Decisions by people, as `nhiguard block`, `unblock` and `mark` write them.
                items:
                  description: A person's decision. Each is applied once, in order.
                  properties:
                    action:
                      description: |-
                        Block stops a credential. Unblock lifts a block and clears the evidence from before `at`. MarkBenign also
                        teaches the baseline that the behaviour is the account's own. MarkConfirmed says that it was not, and holds
                        the credential as far as response allows. Close ends the incident whose id is in `credential`, and lifts nothing.
                      enum:
                      - Block
                      - Unblock
                      - MarkBenign
                      - MarkConfirmed
                      - Close
                      type: string
                    at:
                      description: When the decision was made.
                      format: date-time
                      type: string
                    credential:
                      description: A credential as status.suspects names it. The default is the whole account.
                      maxLength: 600
                      minLength: 1
                      nullable: true
                      type: string
                    reason:
                      description: Why.
                      maxLength: 512
                      nullable: true
                      type: string
                  required:
                  - action
                  - at
                  type: object
                maxItems: 32
                type: array
              owners:
                description: The people or teams to tell.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 16
                nullable: true
                type: array
              prior:
                description: The Beta distribution that trust starts from. The default is alpha 2, beta 2.
                nullable: true
                properties:
                  alpha:
                    description: Conformant evidence assumed at the start.
                    format: double
                    type: number
                  beta:
                    description: Anomalous evidence assumed at the start.
                    format: double
                    type: number
                required:
                - alpha
                - beta
                type: object
                x-kubernetes-validations:
                - message: alpha and beta must be above 0 and at most 100
                  rule: self.alpha > 0.0 && self.alpha <= 100.0 && self.beta > 0.0 && self.beta <= 100.0
              response:
                description: >-
                  What happens on BLOCK, capped by the configuration's maxResponse. The default
                  is Annotate.
                enum:
                - Annotate
                - Confine
                - Deny
                - Revoke
                - null
                nullable: true
                type: string
              rogue:
                description: "The account is known to be compromised: every credential is blocked when it is used."
                nullable: true
                type: boolean
              thresholds:
                description: Replaces the lifecycle's thresholds.
                nullable: true
                properties:
                  allow:
                    description: Trust below this is ALERT.
                    format: double
                    type: number
                  block:
                    description: Trust below this is BLOCK.
                    format: double
                    type: number
                required:
                - allow
                - block
                type: object
                x-kubernetes-validations:
                - message: thresholds must satisfy 0 < block < allow < 1
                  rule: 0.0 < self.block && self.block < self.allow && self.allow < 1.0
            type: object
          status:
            description: What nhiguard has concluded. Only the operator writes it.
            nullable: true
            properties:
              activity:
                description: The account's requests. It is refreshed at a bounded rate, so it can lag.
                nullable: true
                properties:
                  events:
                    format: int64
                    type: integer
                  firstSeen:
                    format: date-time
                    type: string
                  lastSeen:
                    format: date-time
                    type: string
                required:
                - events
                - firstSeen
                - lastSeen
                type: object
              conditions:
                description: |-
                  Ready: all that is declared is in force. BaselineMature: every sign is enforced.
                  Watched: audit events are arriving. Enforceable: nothing so far speaks against the guard or a response.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decision:
                description: >-
                  The decision on the account's worst credential. Its other credentials are not
                  affected.
                enum:
                - ALLOW
                - ALERT
                - BLOCK
                type: string
              detection:
                description: How the learned layers stand.
                nullable: true
                properties:
                  layers:
                    description: A Rejected model failed the check of its own fit, and has no weight.
                    items:
                      description: How one model or layer stands.
                      properties:
                        fit:
                          description: "For a model: how well it tells held-out windows from altered ones, as an AUC. Below 0.75 it is rejected."
                          format: double
                          nullable: true
                          type: number
                        name:
                          type: string
                        state:
                          enum:
                          - Waiting
                          - Active
                          - Rejected
                          type: string
                      required:
                      - name
                      - state
                      type: object
                    type: array
                  pace:
                    description: Whose pace its calls have, by timing and operations alone.
                    enum:
                    - human
                    - nhi
                    - rpa
                    nullable: true
                    type: string
                  training:
                    description: Whether the calls that the account was learned from can be believed.
                    enum:
                    - clean
                    - suspiciously_clean
                    - baseline_poisoned
                    - post_training_shift
                    type: string
                required:
                - layers
                - training
                type: object
              observedGeneration:
                description: The generation of the spec that this status reflects.
                format: int64
                type: integer
              overflow:
                description: Blocked credentials for which `suspects` has no room.
                nullable: true
                properties:
                  annotated:
                    default: []
                    description: The credentials that are only annotated.
                    items:
                      type: string
                    type: array
                  confined:
                    description: The credentials that are held to the account's usual calls.
                    items:
                      type: string
                    type: array
                  denied:
                    default: []
                    description: The credentials that are refused.
                    items:
                      type: string
                    type: array
                  established:
                    description: "Set when even these lists are full: every token with no pod is then blocked, except these older ones."
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              permits:
                description: What an account may do where the webhooks are strict.
                nullable: true
                properties:
                  guarded:
                    description: "The guard is armed: no credential of the account may take a step that is not listed."
                    type: boolean
                  steps:
                    description: The takeover steps that it may take, and where.
                    items:
                      description: >-
                        A request is within this when it matches all that is given. `*` in an entry
                        matches any text.
                      properties:
                        expiresAt:
                          description: When this ends.
                          format: date-time
                          nullable: true
                          type: string
                        names:
                          description: The names of the objects.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        namespaces:
                          description: >-
                            The namespaces of the objects. An empty entry is a request for the whole
                            cluster.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        onlyIn:
                          description: Only in namespaces of this kind.
                          enum:
                          - OrdinaryNamespaces
                          - NewNamespaces
                          - null
                          nullable: true
                          type: string
                        resources:
                          description: Resources as RBAC spells them, such as secrets or pods/exec.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        steps:
                          description: Takeover steps, by the id of their rule, such as exec.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        verbs:
                          description: Verbs as RBAC spells them.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                      type: object
                    type: array
                  usual:
                    description: All that a confined credential may do, beside discovery, Leases and Events.
                    items:
                      description: >-
                        A request is within this when it matches all that is given. `*` in an entry
                        matches any text.
                      properties:
                        expiresAt:
                          description: When this ends.
                          format: date-time
                          nullable: true
                          type: string
                        names:
                          description: The names of the objects.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        namespaces:
                          description: >-
                            The namespaces of the objects. An empty entry is a request for the whole
                            cluster.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        onlyIn:
                          description: Only in namespaces of this kind.
                          enum:
                          - OrdinaryNamespaces
                          - NewNamespaces
                          - null
                          nullable: true
                          type: string
                        resources:
                          description: Resources as RBAC spells them, such as secrets or pods/exec.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        steps:
                          description: Takeover steps, by the id of their rule, such as exec.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                        verbs:
                          description: Verbs as RBAC spells them.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                      type: object
                    type: array
                type: object
              phase:
                description: >-
                  Learning until 100 events or learningPeriod; Dormant after an unusual silence
                  of a day or more.
                enum:
                - Learning
                - Active
                - Dormant
                type: string
              reason:
                description: Why the decision is not ALLOW, in a few words.
                nullable: true
                type: string
              settings:
                description: >-
                  The settings in force, from the spec, the configuration's defaults and the
                  account's annotations, in that order.
                properties:
                  expiresAt:
                    format: date-time
                    nullable: true
                    type: string
                  guard:
                    type: boolean
                  lifecycle:
                    enum:
                    - Ephemeral
                    - Persistent
                    - Undeclared
                    type: string
                  optIn:
                    items:
                      enum:
                      - WholeAccount
                      - AnyPod
                      - Isolate
                      type: string
                    type: array
                  origins:
                    additionalProperties:
                      description: Where a setting came from. One that is not listed has its built-in default.
                      enum:
                      - Spec
                      - Config
                      - Annotation
                      - MaxResponse
                      type: string
                    description: Where each setting came from. One that is not listed has its built-in default.
                    type: object
                  owners:
                    items:
                      type: string
                    type: array
                  prior:
                    properties:
                      alpha:
                        description: Conformant evidence assumed at the start.
                        format: double
                        type: number
                      beta:
                        description: Anomalous evidence assumed at the start.
                        format: double
                        type: number
                    required:
                    - alpha
                    - beta
                    type: object
                    x-kubernetes-validations:
                    - message: alpha and beta must be above 0 and at most 100
                      rule: self.alpha > 0.0 && self.alpha <= 100.0 && self.beta > 0.0 && self.beta <= 100.0
                  response:
                    enum:
                    - Annotate
                    - Confine
                    - Deny
                    - Revoke
                    type: string
                  rogue:
                    type: boolean
                  thresholds:
                    properties:
                      allow:
                        description: Trust below this is ALERT.
                        format: double
                        type: number
                      block:
                        description: Trust below this is BLOCK.
                        format: double
                        type: number
                    required:
                    - allow
                    - block
                    type: object
                    x-kubernetes-validations:
                    - message: thresholds must satisfy 0 < block < allow < 1
                      rule: 0.0 < self.block && self.block < self.allow && self.allow < 1.0
                required:
                - lifecycle
                - prior
                - response
                - thresholds
                type: object
              suspects:
                description: The credentials under ALERT or BLOCK, worst first.
                items:
                  properties:
                    action:
                      description: What is to be enforced against this credential.
                      enum:
                      - Annotate
                      - Confine
                      - Deny
                      - Revoke
                      - null
                      nullable: true
                      type: string
                    address:
                      description: Where the suspect calls came from, if not from the credential's own place.
                      nullable: true
                      type: string
                    credential:
                      description: "`pod:UID` for a pod's tokens, `JTI=ID` for another token, `secret:NAME` for a legacy token, or `account`."
                      type: string
                    credentialId:
                      description: The credential id of the deciding request.
                      nullable: true
                      type: string
                    decision:
                      enum:
                      - ALLOW
                      - ALERT
                      - BLOCK
                      type: string
                    endedAt:
                      description: When the credential stopped being valid. It is shown as ALERT for a day after.
                      format: date-time
                      nullable: true
                      type: string
                    exceptions:
                      description: What `nhiguard allow` would add to the spec.
                      items:
                        description: >-
                          A request is excepted when it matches every list that is given. `*` in an entry
                          matches any text.
                        properties:
                          addresses:
                            description: |-
                              Addresses, CIDR ranges or names of configured networks that the account's tokens may be used from.
                              With no other list, only the address is excepted: what the caller does is still judged.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          callers:
                            description: |-
                              Accounts, as namespace/name, whose pods may call with this account's tokens. With no other list, what they
                              do is still judged.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          expiresAt:
                            description: When this ends.
                            format: date-time
                            nullable: true
                            type: string
                          names:
                            description: The names of the objects.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          namespaces:
                            description: >-
                              The namespaces of the objects. An empty entry is a request for the whole
                              cluster.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          onlyIn:
                            description: Only in namespaces of this kind.
                            enum:
                            - OrdinaryNamespaces
                            - NewNamespaces
                            - null
                            nullable: true
                            type: string
                          reason:
                            description: Why this is expected.
                            maxLength: 512
                            minLength: 1
                            type: string
                          resources:
                            description: Resources as RBAC spells them, such as secrets or pods/exec.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          steps:
                            description: Takeover steps, by the id of their rule, such as exec.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                          verbs:
                            description: Verbs as RBAC spells them.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            type: array
                        required:
                        - reason
                        type: object
                        x-kubernetes-validations:
                        - message: >-
                            an exception must list steps, verbs, resources, namespaces, names, addresses or
                            callers
                          rule: "[self.?steps, self.?verbs, self.?resources, self.?namespaces, self.?names, self.?addresses, self.?callers].exists(l, l.hasValue() && size(l.value()) > 0)"
                      maxItems: 8
                      type: array
                    finding:
                      description: The id of the finding.
                      type: string
                    incident:
                      description: The id of the incident that the finding belongs to.
                      nullable: true
                      type: string
                    kind:
                      enum:
                      - token_away_from_pod
                      - used_after_expiry
                      - used_after_pod_finished
                      - minted_by_suspect
                      - second_caller
                      - sensitive_operation
                      - unusual_operations
                      - unusual_namespaces
                      - unusual_objects
                      - burst
                      - outside_expected_window
                      - rogue
                      - blocked_by_person
                      - human_pace
                      - entropy_drift
                      - dormant_reactivation
                      - suspiciously_clean
                      - baseline_poisoned
                      - post_training_shift
                      - equilibrium_evasion
                      - coordinated_campaign
                      - another_program
                      - takeover_step
                      - step_refused
                      - unusual_amount
                      - unusual_pattern
                      - crowd
                      type: string
                    layers:
                      additionalProperties:
                        format: double
                        type: number
                      description: The evidence that each layer has added, in anomalous events.
                      type: object
                    outcome:
                      description: What the responder did.
                      nullable: true
                      properties:
                        message:
                          description: What was done, what was not, and the command that finishes the job.
                          type: string
                        result:
                          enum:
                          - Annotated
                          - Evicted
                          - Isolated
                          - SecretDeleted
                          - AlreadyGone
                          - CannotEndAlone
                          - NotReplaceable
                          - WorkloadAlreadyEvicted
                          - RateLimited
                          - Paused
                          - NotTheAccounts
                          - DisruptionBudget
                          - Failed
                          type: string
                      required:
                      - message
                      - result
                      type: object
                    pod:
                      nullable: true
                      type: string
                    reasons:
                      description: The unusual beside the usual.
                      items:
                        type: string
                      type: array
                    signs:
                      description: What a BLOCK rests on.
                      items:
                        enum:
                        - place
                        - program
                        - step
                        - expiry
                        type: string
                      type: array
                    since:
                      description: When the deciding request was made.
                      format: date-time
                      type: string
                    trust:
                      format: double
                      type: number
                    withheld:
                      description: Why the action may not be Revoke.
                      enum:
                      - ProtectedAccount
                      - RestsOnAnnotation
                      - BaselineTooYoung
                      - OldLog
                      - WholeAccount
                      - ResponseRaisedLater
                      - OddsTooLow
                      - OneSign
                      - HasCause
                      - Crowd
                      - NotReplaceable
                      - null
                      nullable: true
                      type: string
                  required:
                  - credential
                  - decision
                  - finding
                  - kind
                  - reasons
                  - since
                  - trust
                  type: object
                maxItems: 16
                type: array
              trust:
                description: "From 0 to 1: the lower of the account's blended trust and its worst caller's."
                format: double
                type: number
              trustInterval:
                description: The 90% credible interval of the worst caller's trust.
                items:
                  format: double
                  type: number
                type: array
              verdicts:
                description: What the layers have concluded about the account as a whole in the last 30 days.
                items:
                  description: >-
                    What a layer has concluded about the identity as a whole. It raises an ALERT
                    and is never enforced.
                  properties:
                    finding:
                      default: ""
                      description: The id of the finding.
                      type: string
                    kind:
                      default: unusual_operations
                      enum:
                      - token_away_from_pod
                      - used_after_expiry
                      - used_after_pod_finished
                      - minted_by_suspect
                      - second_caller
                      - sensitive_operation
                      - unusual_operations
                      - unusual_namespaces
                      - unusual_objects
                      - burst
                      - outside_expected_window
                      - rogue
                      - blocked_by_person
                      - human_pace
                      - entropy_drift
                      - dormant_reactivation
                      - suspiciously_clean
                      - baseline_poisoned
                      - post_training_shift
                      - equilibrium_evasion
                      - coordinated_campaign
                      - another_program
                      - takeover_step
                      - step_refused
                      - unusual_amount
                      - unusual_pattern
                      - crowd
                      type: string
                    reason:
                      default: ""
                      type: string
                    since:
                      default: "1970-01-01T00:00:00.000000Z"
                      format: date-time
                      type: string
                  type: object
                type: array
            required:
            - decision
            - observedGeneration
            - phase
            - settings
            - trust
            - trustInterval
            type: object
        title: NHIProfile
        type: object
    selectableFields:
    - jsonPath: .status.decision
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: nhiguard/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nhiguard-operator
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [serviceaccounts, nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [list, watch, create, delete]}
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [nhiguard]
    # `create` puts it back after a blocked credential has deleted it.
    verbs: [get, list, watch, create, patch]
---
# Source: nhiguard/templates/sidecar-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nhiguard-sidecar
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
# Source: nhiguard/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nhiguard-view
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch]}
---
# Source: nhiguard/templates/user-rbac.yaml
# Not part of `edit` or `admin`: whoever edits a profile can lift its blocks. Bind it on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nhiguard-edit
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [nhiguard.io], resources: [nhiprofiles], verbs: [get, list, watch, create, update, patch, delete]}
---
# Source: nhiguard/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nhiguard-operator
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nhiguard-operator}
subjects: [{kind: ServiceAccount, name: nhiguard-operator, namespace: "nhiguard"}]
---
# Source: nhiguard/templates/sidecar-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nhiguard-sidecar
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nhiguard-sidecar}
subjects: [{kind: ServiceAccount, name: nhiguard-sidecar, namespace: "nhiguard"}]
---
# Source: nhiguard/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nhiguard-operator
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nhiguard-ca, nhiguard-operator-tls, nhiguard-sidecar-tls, nhiguard-webhook-token]
    verbs: [get, list, watch, patch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca, nhiguard-report], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-pause], verbs: [list, watch]}
---
# Source: nhiguard/templates/sidecar-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nhiguard-sidecar
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [nhiguard-sidecar-tls, nhiguard-webhook-token], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], resourceNames: [nhiguard-operator], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-ca, nhiguard-client-ca, nhiguard-pause], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nhiguard-responder, nhiguard-evicted-pods], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nhiguard-responder], verbs: [get, update]}
---
# Source: nhiguard/templates/user-rbac.yaml
# For the investigation commands. What they read names every identity in the cluster, so bind it on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nhiguard-investigate
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [nhiguard-operator-0], verbs: [get, create]}

---
# Source: nhiguard/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nhiguard-operator
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nhiguard-operator}
subjects: [{kind: ServiceAccount, name: nhiguard-operator, namespace: "nhiguard"}]

---
# Source: nhiguard/templates/sidecar-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nhiguard-sidecar
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nhiguard-sidecar}
subjects: [{kind: ServiceAccount, name: nhiguard-sidecar, namespace: "nhiguard"}]

---
# Source: nhiguard/templates/operator.yaml
apiVersion: v1
kind: Service
metadata:
  name: nhiguard-operator
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/component: operator
  ports:
    - {name: score, port: 9443}
    - {name: metrics, port: 9480}
---
# Source: nhiguard/templates/sidecar.yaml
apiVersion: v1
kind: Service
metadata:
  name: nhiguard
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/component: sidecar
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
    - {name: trust, port: 9444}
    - {name: metrics, port: 9481}
---
# Source: nhiguard/templates/sidecar.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nhiguard-sidecar
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  # The new pod is ready before the old one goes, unless they would need the same ports.
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: nhiguard
      app.kubernetes.io/component: sidecar
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nhiguard
        app.kubernetes.io/component: sidecar
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        linkerd.io/inject: disabled
        checksum/config: 90037416daaddad99ee32a758921a102c325806337f1623a099d5add500eec63
    spec:
      serviceAccountName: nhiguard-sidecar
      enableServiceLinks: false
      affinity: {"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"node-role.kubernetes.io/control-plane","operator":"Exists"}]},{"matchExpressions":[{"key":"node-role.kubernetes.io/master","operator":"Exists"}]}]}}}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        runAsNonRoot: false
        fsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      tolerations: [{"operator":"Exists"}]
      containers:
        -
          name: sidecar
          image: localhost/nhiguard:0.1.0
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"50m","memory":"48Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          args:
            - sidecar
            - --config=/etc/nhiguard/config/config.yaml
            - --audit-log=/audit/audit.log
          ports:
            - {name: trust, containerPort: 9444}
            - {name: webhooks, containerPort: 9445}
            - {name: metrics, containerPort: 9481}
          volumeMounts:
            - {name: config, mountPath: /etc/nhiguard/config, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/nhiguard, readOnly: true}
            - {name: audit, mountPath: /audit, readOnly: true}
      volumes:
        - {name: config, configMap: {name: nhiguard-config}}
        - {name: token, projected: {sources: [{serviceAccountToken: {audience: nhiguard, path: token}}]}}
        # The folder and not the file, or rotation would go unseen.
        - {name: audit, hostPath: {path: "/var/log/kubernetes/audit", type: DirectoryOrCreate}}

---
# Source: nhiguard/templates/operator.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nhiguard-operator
  namespace: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  # One scorer must see all of an account's requests.
  replicas: 1
  serviceName: nhiguard-operator
  # So that an upgrade replaces a pod that never became ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: nhiguard
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nhiguard
        app.kubernetes.io/component: operator
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        linkerd.io/inject: disabled
        checksum/config: 90037416daaddad99ee32a758921a102c325806337f1623a099d5add500eec63
    spec:
      serviceAccountName: nhiguard-operator
      enableServiceLinks: false
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      tolerations: []
      containers:
        -
          name: operator
          image: localhost/nhiguard:0.1.0
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          args:
            - operator
            - --config=/etc/nhiguard/config/config.yaml
            - --certificate-lifetime=180d
          ports:
            - {name: score, containerPort: 9443}
            - {name: metrics, containerPort: 9480}
          volumeMounts:
            - {name: data, mountPath: /var/lib/nhiguard}
            - {name: config, mountPath: /etc/nhiguard/config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: nhiguard-config}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 4Gi}}

---
# Source: nhiguard/templates/admission.yaml
# The operator fills in caBundle, so that every render is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: nhiguard
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
  # Otherwise AKS leaves kube-system out of the webhook.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
  - name: credentials.nhiguard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: nhiguard, namespace: "nhiguard", port: 443, path: /admit}
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE, CONNECT], resources: ["*/*"]}
    matchConditions:
      - name: service-accounts-only
        expression: request.userInfo.username.startsWith('system:serviceaccount:')
      # Waiting on a dead webhook would cost controllers their leadership, and others their own checks.
      - name: not-leases-or-reviews
        expression: "!(request.resource.resource in ['leases', 'tokenreviews', 'subjectaccessreviews'])"
      - name: not-the-control-plane-or-nhiguard
        expression: >-
          !(request.userInfo.username in ["system:serviceaccount:kube-system:attachdetach-controller","system:serviceaccount:kube-system:bootstrap-signer","system:serviceaccount:kube-system:certificate-controller","system:serviceaccount:kube-system:cloud-node-controller","system:serviceaccount:kube-system:cloud-provider","system:serviceaccount:kube-system:clusterrole-aggregation-controller","system:serviceaccount:kube-system:cronjob-controller","system:serviceaccount:kube-system:daemon-set-controller","system:serviceaccount:kube-system:deployment-controller","system:serviceaccount:kube-system:device-taint-eviction-controller","system:serviceaccount:kube-system:disruption-controller","system:serviceaccount:kube-system:endpoint-controller","system:serviceaccount:kube-system:endpointslice-controller","system:serviceaccount:kube-system:endpointslicemirroring-controller","system:serviceaccount:kube-system:ephemeral-volume-controller","system:serviceaccount:kube-system:expand-controller","system:serviceaccount:kube-system:generic-garbage-collector","system:serviceaccount:kube-system:horizontal-pod-autoscaler","system:serviceaccount:kube-system:job-controller","system:serviceaccount:kube-system:kube-apiserver-serving-clustertrustbundle-publisher","system:serviceaccount:kube-system:kube-controller-manager","system:serviceaccount:kube-system:kube-scheduler","system:serviceaccount:kube-system:legacy-service-account-token-cleaner","system:serviceaccount:kube-system:namespace-controller","system:serviceaccount:kube-system:node-controller","system:serviceaccount:kube-system:persistent-volume-binder","system:serviceaccount:kube-system:pod-garbage-collector","system:serviceaccount:kube-system:podcertificaterequestcleaner","system:serviceaccount:kube-system:pv-protection-controller","system:serviceaccount:kube-system:pvc-protection-controller","system:serviceaccount:kube-system:replicaset-controller","system:serviceaccount:kube-system:replication-controller","system:serviceaccount:kube-system:resource-claim-controller","system:serviceaccount:kube-system:resourcequota-controller","system:serviceaccount:kube-system:root-ca-cert-publisher","system:serviceaccount:kube-system:route-controller","system:serviceaccount:kube-system:selinux-warning-controller","system:serviceaccount:kube-system:service-account-controller","system:serviceaccount:kube-system:service-cidrs-controller","system:serviceaccount:kube-system:service-controller","system:serviceaccount:kube-system:statefulset-controller","system:serviceaccount:kube-system:storage-version-garbage-collector","system:serviceaccount:kube-system:storage-version-migrator-controller","system:serviceaccount:kube-system:token-cleaner","system:serviceaccount:kube-system:ttl-after-finished-controller","system:serviceaccount:kube-system:ttl-controller","system:serviceaccount:kube-system:validatingadmissionpolicy-status-controller","system:serviceaccount:kube-system:volumeattributesclass-protection-controller","system:serviceaccount:kube-system:kube-proxy","system:serviceaccount:kube-system:coredns","system:serviceaccount:kube-system:kube-dns","system:serviceaccount:kube-system:konnectivity-agent","system:serviceaccount:nhiguard:nhiguard-operator","system:serviceaccount:nhiguard:nhiguard-sidecar"])

---
# Source: nhiguard/templates/sidecar-confinement.yaml
# RBAC can only say "patch pods" and "delete Secrets". This narrows them to what the responder does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nhiguard-sidecar
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, serviceaccounts]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [secrets]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, DELETE], resources: [networkpolicies]}
  matchConditions:
    - name: the-sidecar
      expression: request.userInfo.username == 'system:serviceaccount:nhiguard:nhiguard-sidecar'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
  validations:
    - message: nhiguard's sidecar may change only its own annotations and label
      expression: >-
        request.operation != 'UPDATE' || (
        variables.new.?spec == variables.old.?spec &&
        variables.new.?secrets == variables.old.?secrets &&
        variables.new.?imagePullSecrets == variables.old.?imagePullSecrets &&
        variables.new.?automountServiceAccountToken == variables.old.?automountServiceAccountToken &&
        variables.new.?metadata.?finalizers == variables.old.?metadata.?finalizers &&
        variables.new.?metadata.?ownerReferences == variables.old.?metadata.?ownerReferences &&
        [[variables.new.metadata.?annotations.orValue({}), variables.old.metadata.?annotations.orValue({})],
        [variables.new.metadata.?labels.orValue({}), variables.old.metadata.?labels.orValue({})]].all(pair,
        pair.all(one, one.all(key, pair[0][?key] == pair[1][?key] ||
        key in ['nhiguard.io/decision', 'nhiguard.io/reason', 'nhiguard.io/finding', 'nhiguard.io/isolated']))))
    - message: nhiguard's sidecar may delete only the Secrets of service account tokens
      expression: request.resource.resource != 'secrets' || variables.old.type == 'kubernetes.io/service-account-token'
    # The sidecar cannot read Secrets. It rehearses a deletion, and learns from this refusal whose token it would end.
    - messageExpression: >-
        "nhiguard's sidecar may delete this token of " +
        string(variables.old.metadata.annotations['kubernetes.io/service-account.name']) + ' ' + string(variables.old.metadata.uid)
      expression: request.resource.resource != 'secrets' || !request.?dryRun.orValue(false)
    - message: nhiguard's sidecar may create only its own ConfigMaps
      expression: request.resource.resource != 'configmaps' || object.metadata.name in ['nhiguard-responder', 'nhiguard-evicted-pods']
    - message: nhiguard's sidecar may only isolate the pods that it has labelled
      expression: >-
        request.resource.resource != 'networkpolicies' || [object == null ? variables.old : variables.new].all(policy,
        policy.metadata.name.startsWith('nhiguard-isolated-') && !has(policy.spec.ingress) && !has(policy.spec.egress) &&
        'nhiguard.io/isolated' in policy.spec.podSelector.?matchLabels.orValue({}))
---
# Source: nhiguard/templates/sidecar-confinement.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nhiguard-sidecar
  labels:
    app.kubernetes.io/name: nhiguard
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: nhiguard-sidecar
  validationActions: [Deny]
