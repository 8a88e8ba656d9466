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
        # A folder under internal imports only itself and those before it.
        order-01-text:
          list-mode: lax
          files: ["**/internal/text/**", "!$test"]
          allow: [&text gpufleet.dev/gpufleet/internal/text]
          deny: &later [{pkg: gpufleet.dev/gpufleet/internal, desc: it comes later in the order of CONTRIBUTING.md}]
        order-02-model:
          list-mode: lax
          files: ["**/internal/model/**", "!$test"]
          allow: [*text, &model gpufleet.dev/gpufleet/internal/model]
          deny: *later
        order-03-upstream:
          list-mode: lax
          files: ["**/internal/upstream/**", "!$test"]
          allow: [*text, *model, &upstream gpufleet.dev/gpufleet/internal/upstream]
          deny: *later
        order-04-rollout:
          list-mode: lax
          files: ["**/internal/rollout/**", "!$test"]
          allow: [*text, *model, *upstream, &rollout gpufleet.dev/gpufleet/internal/rollout]
          deny: *later
        order-05-allocation:
          list-mode: lax
          files: ["**/internal/allocation/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, &allocation gpufleet.dev/gpufleet/internal/allocation]
          deny: *later
        order-06-source:
          list-mode: lax
          files: ["**/internal/source/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, &source gpufleet.dev/gpufleet/internal/source]
          deny: *later
        order-07-analysis:
          list-mode: lax
          files: ["**/internal/analysis/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, &analysis gpufleet.dev/gpufleet/internal/analysis]
          deny: *later
        order-08-render:
          list-mode: lax
          files: ["**/internal/render/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, *analysis, &render gpufleet.dev/gpufleet/internal/render]
          deny: *later
        order-09-trust:
          list-mode: lax
          files: ["**/internal/trust/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, *analysis, *render, &trust gpufleet.dev/gpufleet/internal/trust]
          deny: *later
        order-10-kube:
          list-mode: lax
          files: ["**/internal/kube/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, *analysis, *render, *trust, &kube gpufleet.dev/gpufleet/internal/kube]
          deny: *later
        order-11-engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, *analysis, *render, *trust, *kube, &engine gpufleet.dev/gpufleet/internal/engine]
          deny: *later
        order-12-live:
          list-mode: lax
          files: ["**/internal/live/**", "!$test"]
          allow: [*text, *model, *upstream, *rollout, *allocation, *source, *analysis, *render, *trust, *kube, *engine, &live gpufleet.dev/gpufleet/internal/live]
          deny: *later
        # Logic takes values and returns values. Only these packages talk to a cluster.
        client-go:
          files: ["$all", "!$test", "!**/internal/kube/**", "!**/internal/live/**", "!**/internal/testbed/**"]
          deny:
            - pkg: k8s.io/client-go
              desc: only kube, live and testbed use a Kubernetes client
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
