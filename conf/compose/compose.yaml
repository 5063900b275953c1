# Three Redis nodes behind Ringway:
#     export RINGWAY_PASSWORD=$(openssl rand -hex 16)
#     docker compose -f conf/compose/compose.yaml up --build
#     REDISCLI_AUTH=$RINGWAY_PASSWORD redis-cli -p 6380 set greeting hello
name: ringway

x-node: &node
  image: redis:7
  command: [redis-server, --save, ""]

services:
  redis-1: *node
  redis-2: *node
  redis-3: *node

  ringway:
    build: ../..
    depends_on: [redis-1, redis-2, redis-3]
    environment:
      RINGWAY_PASSWORD: ${RINGWAY_PASSWORD:?set it to the password that clients will use}
    ports:
      - 127.0.0.1:6380:6380
      - 127.0.0.1:9380:9380
    # The folder, because a file mounted alone keeps its old text once an editor replaces it.
    volumes:
      - .:/etc/ringway:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
