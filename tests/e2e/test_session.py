"""Logging in, protocols, databases, CLIENT, and what each user may do."""

import re

import pytest

from harness import Error, encode, wait_until

OK = b"+OK\r\n"


def listed(client, *filters):
    lines = client.value("CLIENT", "LIST", *filters).decode().splitlines()
    return [dict(field.split("=", 1) for field in line.split()) for line in lines]


def test_both_protocols_on_one_port_get_the_bytes_of_redis(lab):
    proxy, reference = lab.proxy(3), lab.node()
    commands = [("SET", "s", 1), ("GET", "s"), ("GET", "absent"), ("HSET", "h", "f", "v"), ("HGETALL", "h"),
                ("ZADD", "z", 1.5, "m"), ("ZRANGE", "z", 0, -1, "WITHSCORES"), ("MGET", "s", "absent", "h"),
                ("LPOP", "absent", 2), ("CLIENT", "GETNAME"), ("ROLE",), ("FLUSHALL",), ("RANDOMKEY",)]
    for protocol in 2, 3:
        got, expected = (server.client(protocol=protocol).pipeline(commands) for server in (proxy, reference))
        assert got == expected


def test_logging_in_goes_as_with_redis(lab):
    proxy, reference = lab.proxy(2, password="pw"), lab.node(password="pw")
    commands = [("GET", "k"), ("NOSUCH",), ("HELLO", 3), ("HELLO", "x"), ("AUTH", "wrong"),
                ("AUTH", "a", "pw"),
                ("HELLO", 3, "AUTH", "default", "wrong"), ("HELLO", 3, "AUTH"), ("PING",),
                ("HELLO", 3, "AUTH", "default", "pw", "SETNAME", "app"), ("CLIENT", "GETNAME"), ("GET", "k"),
                ("HELLO", 4), ("HELLO",), ("HELLO", 2), ("GET", "k"), ("AUTH", "wrong"), ("PING",),
                ("RESET",), ("PING",), ("AUTH", "pw"), ("ACL", "WHOAMI"), ("CLIENT", "GETNAME")]
    got, expected = ([re.sub(rb"id\r\n:\d+", b"id", reply)
                      for reply in server.client(password=None).pipeline(commands)]
                     for server in (proxy, reference))
    assert got == expected


def test_a_large_request_before_logging_in_is_refused(lab):
    client = lab.proxy(1, password="pw").client()
    client.send_raw(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n")
    assert client.read_to_end().startswith(b"-ERR Protocol error: unauthenticated")


def test_the_proxy_logs_in_to_nodes_as_a_user(lab):
    node = lab.node(password="root", args=["--user", "app", "on", ">secret", "~*", "&*", "+@all"])
    proxy = lab.proxy([node], node_user="app", node_password="secret")
    assert proxy.client(protocol=3).call("SET", "k", 1) == OK
    assert b"user=app" in node.value("CLIENT", "LIST")
    assert "secret" not in proxy.log()


def test_a_typical_opening_pipeline(proxy):
    replies = proxy.client().pipeline([("CLIENT", "SETINFO", "LIB-NAME", "lib"), ("CLIENT", "SETNAME", "app"),
                                       ("INFO",), ("SELECT", 0), ("COMMAND", "DOCS"), ("GET", "k")])
    assert [replies[0], replies[1], replies[3], replies[5]] == [OK, OK, OK, b"$-1\r\n"]
    assert b"redis_version:%s\r\n" % proxy.nodes[0].info()["redis_version"].encode() in replies[2]
    assert b"\nloading:0\r\n" in replies[2]
    assert replies[4].startswith(b"*") and b"getrange" in replies[4]


def test_a_selected_database_is_the_clients_own(proxy):
    first, second = proxy.client(), proxy.client()
    assert first.pipeline([("SET", "k", 0), ("MOVE", "k", 3), ("SELECT", 3), ("GET", "k"), ("SELECT", 99),
                           ("DBSIZE",)]) == [
        OK, b":1\r\n", OK, b"$1\r\n0\r\n", b"-ERR DB index is out of range\r\n", b":1\r\n"]
    assert second.value("GET", "k") is None
    assert first.pipeline([("RESET",), ("GET", "k")]) == [b"+RESET\r\n", b"$-1\r\n"]


def test_a_pool_with_a_database_reaches_no_other(lab):
    proxy = lab.proxy(1, database=5)
    node, client = proxy.nodes[0], proxy.client()
    node.call("SET", "other", 1)
    assert client.pipeline([("SELECT", 0), ("SET", "k", 1)]) == [OK, OK]
    assert node.redis(db=5).get("k") == b"1"
    for command in ("SELECT", 1), ("MOVE", "k", 0), *(("COPY", "k", "c", db, 0) for db in ("DB", "DB\0x")):
        assert "database" in client.value(*command)
        assert b"database" in b"".join(client.pipeline([["MULTI"], command, ["EXEC"]]))
    assert proxy.info("keyspace") == {"db0": "keys=1,expires=0,avg_ttl=0"}
    assert client.pipeline([["MULTI"], ["FLUSHALL"], ["SET", "k", 2], ["EXEC"]])[-1] == b"*2\r\n" + OK + OK
    assert client.call("FLUSHALL") == OK
    assert node.keys() == {b"other"} and node.redis(db=5).get("k") is None


def test_replies_can_be_switched_off(proxy):
    client = proxy.client()
    commands = [("CLIENT", "REPLY", "OFF"), ("INCR", "n"), ("NOSUCH",), ("CLIENT", "REPLY", "ON"),
                ("CLIENT", "REPLY", "SKIP"), ("INCR", "n"), ("INCR", "n"), ("QUIT",)]
    client.send_raw(b"".join(encode(*command) for command in commands))
    assert client.read_to_end() == OK + b":3\r\n" + OK


def test_odd_turns_of_a_connection_get_the_bytes_of_redis(lab):
    servers = lab.proxy(2), lab.node()
    for script in ["CLIENT REPLY SKIP; RESET; PING", "CLIENT REPLY OFF; RESET", "SELECT 9999999999",
                   "WATCH k; SUBSCRIBE c; EXEC; MULTI; UNSUBSCRIBE; EXEC", "CLIENT REPLY SKIP\0x; PING",
                   "CLIENT KILL TYPE odd; CLIENT LIST TYPE odd"]:
        clients = [server.client() for server in servers]
        for client in clients:
            client.send_raw(b"".join(encode(*command.split()) for command in f"{script}; QUIT".split(";")))
        assert clients[0].read_to_end() == clients[1].read_to_end(), script


def test_the_list_shows_subscriptions_and_queued_commands(proxy):
    subscriber, queuer = proxy.client(), proxy.client()
    subscriber.pipeline([("SUBSCRIBE", "a"), ("SUBSCRIBE", "b"), ("PSUBSCRIBE", "p*"), ("SSUBSCRIBE", "s")])
    queuer.pipeline([("MULTI",), ("INCR", "n"), ("INCR", "n")])
    shown = {tuple(entry[field] for field in ("flags", "sub", "psub", "ssub", "multi"))
             for entry in listed(proxy.client())}
    assert shown == {("P", "2", "1", "1", "-1"), ("x", "0", "0", "0", "2"), ("N", "0", "0", "0", "-1")}


def test_tracking_is_refused(proxy):
    assert isinstance(proxy.client(protocol=3).value("CLIENT", "TRACKING", "ON"), Error)


@pytest.mark.threaded
def test_clients_are_listed_and_killed_across_workers(lab):
    proxy = lab.proxy(1, top={"workers": 3})
    clients = [proxy.client() for _ in range(6)]
    ids = [client.value("CLIENT", "ID") for client in clients]
    for number, client in enumerate(clients):
        assert client.call("CLIENT", "SETNAME", f"c{number}") == OK
    asker = clients[0]
    assert {(int(entry["id"]), entry["name"]) for entry in listed(asker)} == {
        (own, f"c{number}") for number, own in enumerate(ids)}
    assert b" name=c0 " in asker.value("CLIENT", "INFO")

    assert asker.value("CLIENT", "KILL", "ID", ids[1]) == 1
    assert asker.call("CLIENT", "KILL", listed(asker, "ID", ids[2])[0]["addr"]) == OK
    assert asker.call("CLIENT", "KILL", "127.0.0.1:1") == b"-ERR No such client\r\n"
    assert asker.value("CLIENT", "KILL", "TYPE", "normal") == 3
    assert [client.read_to_end() for client in clients[1:]] == [b""] * 5
    assert asker.value("CLIENT", "KILL", "USER", "default", "SKIPME", "no") == 1
    assert asker.read_to_end() == b""


def test_a_user_is_held_to_its_commands_keys_and_channels(lab):
    users = [{"name": "root", "passwords": ["r"]},
             {"name": "tenant", "passwords": ["old", "new"], "keys": ["t:"]},
             {"name": "reader", "passwords": ["p"], "commands": ["@read"]}]
    proxy = lab.proxy(1, users=users)
    root, tenant, reader = (proxy.client(user=user["name"], password=user["passwords"][-1]) for user in users)
    assert root.call("MSET", "t:a", 1, "secret", 2) == OK

    assert tenant.value("GET", "t:a") == b"1"
    for command in [("GET", "secret"), ("MGET", "t:a", "secret"), ("RENAME", "t:a", "x"), ("FLUSHDB",),
                    ("SORT", "t:list", "GET", "sec*"), ("ZUNIONSTORE", "t:z", 1, "secret"),
                    ("SLOWLOG", "GET"),
                    ("EVAL", "return redis.call('GET', 'secret')", 0), ("PUBLISH", "other", 1),
                    ("SUBSCRIBE", "t:x", "other"), ("PSUBSCRIBE", "*"), ("PUBSUB", "CHANNELS")]:
        assert tenant.call(*command).startswith(b"-NOPERM"), command
    assert tenant.value("KEYS", "*") == [b"t:a"]
    assert tenant.value("SCAN", 0)[1] == [b"t:a"]
    assert {tenant.value("RANDOMKEY") for _ in range(20)} == {b"t:a"}

    assert reader.value("GET", "secret") == b"2"
    assert reader.call("DEL", "secret").startswith(b"-NOPERM")

    proxy.pool["users"] = [users[0], {**users[1], "keys": ["u:"]}]
    assert proxy.reload()
    assert tenant.call("GET", "t:a").startswith(b"-NOPERM")
    assert reader.read_to_end() == b""


@pytest.mark.threaded
def test_the_slow_log_merges_workers_and_hides_passwords(lab):
    proxy = lab.proxy(1, top={"workers": 2}, password="hunter2", slowlog={"slower_than": "0ms"})
    first, second = (proxy.client(password="hunter2") for _ in range(2))
    first.call("SET", "k", "v" * 200)
    second.call("GET", "k")
    entries = first.value("SLOWLOG", "GET", -1)
    assert [entry[3] for entry in entries[:2]] == [
        [b"GET", b"k"], [b"SET", b"k", b"v" * 128 + b"... (72 more bytes)"]]
    assert len(entries) == 4 and "hunter2" not in str(entries)
    assert first.call("SLOWLOG", "RESET") == OK
    wait_until(lambda: second.value("SLOWLOG", "LEN") == 1)
