# Four Redis nodes on this machine behind one port. docs/configuration.md lists every setting.
version: sample-1
pools:
  sessions:
    listen: 127.0.0.1:6380
    mode: cache # a dead node's keys go to the next owner; "store" never reroutes
    nodes: # the name places keys, so an address can change without moving any
      - {name: cache-01, address: 127.0.0.1:7001}
      - {name: cache-02, address: 127.0.0.1:7002}
      - {name: cache-03, address: 127.0.0.1:7003}
      - {name: cache-04, address: 127.0.0.1:7004}
