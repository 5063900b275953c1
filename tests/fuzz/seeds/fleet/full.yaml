version: 1.2
workers: auto
admin: 127.0.0.1:9380
pools:
  a: &shared
    listen: [127.0.0.1:6380, /run/a.sock]
    mode: cache
    ring: {algorithm: vnodes, points: 40, hash_tag: "[]"}
    nodes:
      - &first {name: n1, address: "[::1]:7001", weight: 1.5, labels: [eu]}
      - {name: n2, address: localhost:7002}
    routes:
      - {prefix: "bull:", together: true}
      - {prefix: "eu:", labels: [eu]}
      - {prefix: "t9:", node: n1}
    timeouts: {connect: 500ms, request: 2s}
    limits: {request_size: 64MiB}
    commands: {allow: [CONFIG GET], deny: [KEYS, "@dangerous"], declare: [{name: "X.*", last_key: -1}]}
    hot_keys: {cache: true}
  b:
    <<: *shared
    listen: 127.0.0.1:6381
    users: [{name: u, passwords: [p, {env: P}], commands: ["@read", "-get"], keys: ["u:"]}]
    rollout: {percent: 2.5, ring: arcs, prefixes: [x]}
