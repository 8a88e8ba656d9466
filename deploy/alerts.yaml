# Example Prometheus rules for "gpufleet controller". They expect its pods' port
# "metrics" to be scraped. With the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: gpufleet-controller
    rules:
      - alert: GPUFleetNodeFailed
        expr: max by (node, pool, reason) (gpufleet_controller_node_failed) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.node }} keeps the startup taint: {{ $labels.reason }}"
          description: >-
            It is paid for and takes no pod, and Karpenter launches no other in its place.
            Its condition GPUFleetProblem says why. Fix that, or delete the node.
      - alert: GPUFleetNodeDrifted
        expr: max by (node, pool) (gpufleet_controller_node_drifted) == 1
        # A rollout takes a while to reach every node.
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} differs from pool {{ $labels.pool }}"
          description: The controller changes no node that is open to work. Run gpufleet plan, and then apply.
      - alert: GPUFleetControllerHasNoLeader
        expr: absent(gpufleet_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gpufleet controller leads
          description: Nodes that join keep the startup taint. Look at the pods of the Deployment gpufleet-controller.
      - alert: GPUFleetControllerRejectsFleet
        expr: max(gpufleet_reload_failed{what="fleet"} and on (instance) gpufleet_controller_leader) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller's fleet has errors
          description: New nodes are set up from the last good one, and a pod that restarts has none. Its log has the errors.
      - alert: GPUFleetControllerRequestsFail
        expr: sum(increase(gpufleet_controller_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps failing the controller's requests
          description: Its log names the request. After an upgrade, render and install its roles again.
