{format: 1, ring: {algorithm: twemproxy, distribution: ketama, hash: md5, unsigned_bytes: false, hash_tag: "{}"},
 nodes: [
  {name: n1, address: "127.0.0.1:7001", weight: 2, labels: [eu], zone: z, replicas: [{address: "[::1]:7002"}]},
  {name: n2, sentinel: {group: g, addresses: ["localhost:26379"]}, weight: 1}],
 routes: [{prefix: "b:", together: true}, {prefix: "e\x00", labels: [eu]}, {prefix: t, node: n1}],
 rollout: {percent: 2.50, prefixes: [x], ring: {algorithm: arcs, arcs: 16},
  nodes: [{name: n3, address: /run/n3.sock, weight: 0.500}], routes: []}}
