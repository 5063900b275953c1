pools:
  a:
    listen: 127.0.0.1:6380
    nodes:
      - {name: n1, address: 127.0.0.1:7001}
