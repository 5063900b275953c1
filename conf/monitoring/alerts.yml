# Prometheus alert rules. Check changes with: promtool test rules alerts_test.yml
groups:
  - name: ringway
    rules:
      - alert: RingwayUnreachable
        expr: up{job="ringway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer scrapes."}

      - alert: RingwayPoolDown
        expr: max by (instance, pool) (ringway_node_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} reaches no node of {{ $labels.pool }}."}

      - alert: RingwayNodeDown
        expr: count by (pool, node) (ringway_node_up == 0)
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Proxies that cannot use {{ $labels.node }}: {{ $value }}."}

      # A node's own errors, such as WRONGTYPE and NOSCRIPT, are part of normal traffic.
      - alert: RingwayRequestsFailing
        expr: >
          sum by (pool) (rate(ringway_errors_total{cause=~"node_down|connection|timeout|limit"}[5m]))
          / sum by (pool) (rate(ringway_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.pool }} fail."}

      - alert: RingwayNodeSlow
        expr: >
          histogram_quantile(0.99, sum by (pool, node, le) (rate(ringway_node_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} takes over 100 ms at the 99th percentile."}

      - alert: RingwayMissesSurging
        expr: >
          sum by (pool) (rate(ringway_misses_total[5m]))
          > 100 + 3 * sum by (pool) (rate(ringway_misses_total[1h] offset 30m))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Misses in {{ $labels.pool }} have tripled; check the database's load."}

      - alert: RingwayClientsNearLimit
        expr: sum by (instance) (ringway_clients) / max by (instance) (ringway_clients_limit) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is close to limits.clients."}

      - alert: RingwayReloadFailed
        expr: ringway_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its fleet file; ringway status says why."}

      - alert: RingwayRingsDiffer
        expr: count by (pool) (count by (pool, fingerprint) (ringway_ring_info)) > 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Proxies route {{ $labels.pool }} by {{ $value }} different rings."}

      - alert: RingwayProxiesDisagree
        expr: max by (pool) (ringway_proxies_disagreeing) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Proxies of {{ $labels.pool }} have different files; ringway status lists them."}

      - alert: RingwayReshardBlocked
        expr: max by (pool) (ringway_reshard_blocked) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The change of {{ $labels.pool }} is held up; ringway status says by what."}

      - alert: RingwayNodesFlapping
        expr: max by (pool) (increase(ringway_ejections_total[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "Nodes of {{ $labels.pool }} are ejected again and again."}

      - alert: RingwayHintsLost
        expr: sum by (pool) (increase(ringway_recovery_flushes_total[15m])) > 0
        labels: {severity: info}
        annotations: {summary: "A node of {{ $labels.pool }} was emptied on its return; expect misses."}
