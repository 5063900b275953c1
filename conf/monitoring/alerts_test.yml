# Each fault sits beside a healthy twin that must stay quiet.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ringway", instance="a"}', values: 1x60}
      - {series: 'up{job="ringway", instance="b"}', values: 0x60}
      - {series: 'ringway_node_up{instance="a", pool="good", node="n1"}', values: 1 0 1x58}
      - {series: 'ringway_node_up{instance="a", pool="good", node="n2"}', values: 1x60}
      - {series: 'ringway_node_up{instance="a", pool="bad", node="n3"}', values: 1 0x59}
      - {series: 'ringway_requests_total{pool="good"}', values: 0+6000x60}
      - {series: 'ringway_requests_total{pool="bad"}', values: 0+6000x60}
      - {series: 'ringway_errors_total{pool="good", cause="node_reply"}', values: 0+600x60}
      - {series: 'ringway_errors_total{pool="bad", cause="timeout"}', values: 0+600x60}
      - {series: 'ringway_node_duration_seconds_bucket{pool="good", node="n1", le="0.067108864"}', values: 0+100x60}
      - {series: 'ringway_node_duration_seconds_bucket{pool="good", node="n1", le="+Inf"}', values: 0+100x60}
      - {series: 'ringway_node_duration_seconds_bucket{pool="good", node="n2", le="0.067108864"}', values: 0+90x60}
      - {series: 'ringway_node_duration_seconds_bucket{pool="good", node="n2", le="0.268435456"}', values: 0+100x60}
      - {series: 'ringway_node_duration_seconds_bucket{pool="good", node="n2", le="+Inf"}', values: 0+100x60}
      - {series: 'ringway_misses_total{pool="good"}', values: 0+60000x120}
      - {series: 'ringway_misses_total{pool="bad"}', values: 0+600x100 120000+60000x20}
      - {series: 'ringway_clients{instance="a", pool="good"}', values: 50x60}
      - {series: 'ringway_clients{instance="a", pool="bad"}', values: 45x60}
      - {series: 'ringway_clients{instance="c", pool="good"}', values: 50x60}
      - {series: 'ringway_clients_limit{instance="a"}', values: 100x60}
      - {series: 'ringway_clients_limit{instance="c"}', values: 100x60}
      - {series: 'ringway_last_reload_successful{instance="a"}', values: 0x60}
      - {series: 'ringway_last_reload_successful{instance="c"}', values: 1x60}
      - {series: 'ringway_ring_info{instance="a", pool="good", version="1", fingerprint="f1"}', values: 1x60}
      - {series: 'ringway_ring_info{instance="c", pool="good", version="2", fingerprint="f1"}', values: 1x60}
      - {series: 'ringway_ring_info{instance="a", pool="bad", version="1", fingerprint="f1"}', values: 1x60}
      - {series: 'ringway_ring_info{instance="c", pool="bad", version="2", fingerprint="f2"}', values: 1x60}
      - {series: 'ringway_proxies_disagreeing{pool="good"}', values: 1x5 0x54}
      - {series: 'ringway_proxies_disagreeing{pool="bad"}', values: 1x60}
      - {series: 'ringway_reshard_blocked{pool="good"}', values: 1x5 0x54}
      - {series: 'ringway_reshard_blocked{pool="bad"}', values: 1x60}
      - {series: 'ringway_ejections_total{pool="good"}', values: 0x10 1x49}
      - {series: 'ringway_ejections_total{pool="bad"}', values: 0+1x60}
      - {series: 'ringway_recovery_flushes_total{pool="good"}', values: 1x60}
      - {series: 'ringway_recovery_flushes_total{pool="bad"}', values: 0x10 1x49}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingwayNodeDown, exp_alerts: []}
      - eval_time: 20m
        alertname: RingwayUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: ringway, instance: b}
            exp_annotations: {summary: "b does not answer scrapes."}
      - eval_time: 20m
        alertname: RingwayPoolDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: bad}
            exp_annotations: {summary: "a reaches no node of bad."}
      - eval_time: 20m
        alertname: RingwayNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad, node: n3}
            exp_annotations: {summary: "Proxies that cannot use n3: 1."}
      - eval_time: 20m
        alertname: RingwayRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical, pool: bad}
            exp_annotations: {summary: "10% of requests to bad fail."}
      - eval_time: 20m
        alertname: RingwayNodeSlow
        exp_alerts:
          - exp_labels: {severity: warning, pool: good, node: n2}
            exp_annotations: {summary: "n2 takes over 100 ms at the 99th percentile."}
      - eval_time: 115m
        alertname: RingwayMissesSurging
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad}
            exp_annotations: {summary: "Misses in bad have tripled; check the database's load."}
      - eval_time: 20m
        alertname: RingwayClientsNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is close to limits.clients."}
      - eval_time: 20m
        alertname: RingwayReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its fleet file; ringway status says why."}
      - eval_time: 20m
        alertname: RingwayRingsDiffer
        exp_alerts:
          - exp_labels: {severity: critical, pool: bad}
            exp_annotations: {summary: "Proxies route bad by 2 different rings."}
      - eval_time: 20m
        alertname: RingwayProxiesDisagree
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad}
            exp_annotations: {summary: "Proxies of bad have different files; ringway status lists them."}
      - eval_time: 20m
        alertname: RingwayReshardBlocked
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad}
            exp_annotations: {summary: "The change of bad is held up; ringway status says by what."}
      - eval_time: 20m
        alertname: RingwayNodesFlapping
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad}
            exp_annotations: {summary: "Nodes of bad are ejected again and again."}
      - eval_time: 20m
        alertname: RingwayHintsLost
        exp_alerts:
          - exp_labels: {severity: info, pool: bad}
            exp_annotations: {summary: "A node of bad was emptied on its return; expect misses."}
