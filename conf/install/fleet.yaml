# Name your Redis nodes here, then run `ringway check` on this file.
# The installed manual's configuration.md lists every setting.
pools:
  main:
    listen: 127.0.0.1:6380
    mode: store # "cache" sends a dead node's keys to the next owner
    nodes: # the name places keys, so an address can change without moving any
      - {name: node-01, address: 127.0.0.1:6379}
