apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
