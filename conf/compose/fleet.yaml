workers: auto
admin: 0.0.0.0:9380
watch: true
pools:
  main:
    listen: 0.0.0.0:6380
    password: {env: RINGWAY_PASSWORD}
    mode: cache
    nodes:
      - {name: cache-01, address: "redis-1:6379"}
      - {name: cache-02, address: "redis-2:6379"}
      - {name: cache-03, address: "redis-3:6379"}
