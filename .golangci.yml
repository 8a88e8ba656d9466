version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableChecksOnMethods, disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    depguard:
      rules:
        # Logic takes values and returns values. Only these packages talk to a cluster.
        one-door-to-a-cluster:
          files:
            - "$all"
            - "!$test"
            - "!**/internal/kube/**"
            - "!**/internal/live/apply/**"
            - "!**/internal/live/server/**"
            - "!**/internal/testbed/**"
          deny:
            - pkg: k8s.io/client-go
              desc: only kube, deliver, server and testbed use a Kubernetes client
        # A simulator that shared the product's predictions would agree with its mistakes.
        simulator-stands-apart:
          list-mode: lax
          files: ["**/internal/testbed/**"]
          allow: [gpufleet.dev/gpufleet/internal/testbed]
          deny:
            - pkg: gpufleet.dev/gpufleet
              desc: the test bed shares no code with the product
        product-has-no-simulator:
          files: ["$all", "!$test", "!**/internal/testbed/**", "!**/test/e2e/**", "!**/tools/**"]
          deny:
            - pkg: gpufleet.dev/gpufleet/internal/testbed
              desc: the test bed is for tests
        allocpolicy-needs-nothing:
          list-mode: strict
          files: ["**/allocpolicy/**", "!$test"]
          allow: ["$gostd"]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
