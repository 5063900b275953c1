"""Commands on several keys, on every key, and on every node."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from harness import RINGWAY, Error, encode, wait_until

OK = b"+OK\r\n"
LIBRARY = """#!lua name=lib
redis.register_function('fetch', function(keys) return redis.call('GET', keys[1]) end)"""


def fill(proxy, count):
    keys = {b"key:%d" % i for i in range(count)}
    assert proxy.call("MSET", *[part for key in keys for part in (key, "v")]) == OK
    return keys


def redis_cli(proxy, *arguments, stdin=b""):
    return subprocess.run(["redis-cli", "-p", str(proxy.port), *arguments], input=stdin, capture_output=True,
                          check=True, timeout=30).stdout


def test_keys_that_may_be_apart_are_refused_even_when_they_share_a_node(proxy):
    client = proxy.client()
    first, neighbour = proxy.keys_on(proxy.nodes[0], 2)
    client.call("SADD", first, "m")
    for other in neighbour, proxy.key_on(proxy.nodes[1]):
        for command in [("SUNION", first, other), ("RENAME", first, other), ("MSETNX", other, 1, "third", 2),
                        ("EVAL", "return redis.call('DEL', KEYS[1])", 2, first, other),
                        ("SORT", first, "ALPHA", "STORE", other), ("SORT", first, "BY", "weight:*"),
                        ("SORT", first, "ALPHA", "GET", "*{%s}" % first)]:
            reply = client.value(*command)
            assert reply.startswith("CROSSSLOT") and "hash tag" in reply, command
    assert client.value("KEYS", "*") == [first.encode()]


@pytest.mark.parametrize("count, prefix", [(3, "{tag}"), (3, "bull:"), (1, "")])
def test_keys_that_are_together_by_rule_work(lab, count, prefix):
    client = lab.proxy(count, routes=[{"prefix": "bull:", "together": True}]).client()
    a, b, c = (prefix + name for name in "abc")
    assert client.pipeline([("SADD", a, 1), ("SADD", b, 2), ("SUNIONSTORE", c, a, b), ("RENAME", c, a),
                            ("SET", prefix + "w2", "two"), ("EVAL", "return #KEYS", 2, a, b)]) == [
        b":1\r\n", b":1\r\n", b":2\r\n", OK, OK, b":2\r\n"]
    assert client.value("SORT", a, "GET", prefix + "w*") == [None, b"two"]


def test_scan_sees_every_key_through_any_proxy(lab):
    proxy = lab.proxy(3)
    other = lab.proxy(proxy.nodes[::-1])
    keys = fill(proxy, 10000)
    clients = [proxy.client(), other.client()]
    seen, cursor = set(), b"0"
    while not seen or cursor != b"0":
        clients.reverse()
        cursor, batch = clients[0].value("SCAN", cursor, "COUNT", 10)
        assert cursor.isdigit() and int(cursor) < 1 << 53
        seen.update(batch)
    assert seen == keys
    assert clients[0].call("SCAN", "x") == b"-ERR invalid cursor\r\n"


def test_whole_keyspace_commands_hide_our_records(proxy):
    client = proxy.client()
    for node in proxy.nodes:
        node.call("ZADD", "ringway:hints:1", 0, "x")
    assert client.pipeline([("DBSIZE",), ("RANDOMKEY",), ("KEYS", "*")]) == [b":0\r\n", b"$-1\r\n", b"*0\r\n"]
    keys = fill(proxy, 2)
    assert {client.value("RANDOMKEY") for _ in range(200)} == keys
    keys = fill(proxy, 100)
    assert set(client.value("KEYS", "*")) == set(proxy.redis().scan_iter()) == keys
    assert client.value("DBSIZE") == 100
    assert client.value("MEMORY", "USAGE", "key:1") > 0
    assert client.value("OBJECT", "ENCODING", "key:1") == b"embstr"
    for command in ("GET", "ringway:ring"), ("MSET", "a", 1, "ringway:x", 1), ("DEL", "ringway:ring"):
        assert client.call(*command).startswith(b"-NOPERM")
    assert client.call("FLUSHDB", "ASYNC") == OK
    assert [node.keys() for node in proxy.nodes] == [set()] * 3


def test_info_sums_the_nodes(lab):
    nodes = [lab.node(args=["--maxmemory", "10mb"]),
             lab.node(args=["--maxmemory", "20mb", "--maxmemory-policy", "allkeys-lru"])]
    proxy = lab.proxy(nodes, top={"version": "v7"})
    fill(proxy, 50)
    proxy.client().pipeline([("SELECT", 2), ("SET", "k", 1, "EX", 100)])
    info = proxy.redis().info()
    assert (info["db0"]["keys"], info["db2"]["keys"], info["db2"]["expires"]) == (50, 1, 1)
    assert (info["maxmemory"], info["maxmemory_policy"]) == (30 << 20, "allkeys-lru")
    assert info["used_memory"] > int(nodes[0].info()["used_memory"]) * 1.5
    assert (info["role"], info["cluster_enabled"]) == ("master", 0)
    assert (info["fleet_version"], info["nodes_up"]) == ("v7", 2)
    assert set(proxy.info("persistence", "CLUSTER")) == {"loading", "cluster_enabled"}


def test_scripts_and_functions_are_on_every_node(proxy):
    client = proxy.client()
    keys = [proxy.key_on(node) for node in proxy.nodes]
    script = "return redis.call('SET', KEYS[1], ARGV[1])"
    digest = client.value("SCRIPT", "LOAD", script)
    assert client.value("FUNCTION", "LOAD", LIBRARY) == b"lib"
    for key in keys:
        assert client.call("EVALSHA", digest, 1, key, key) == OK
        assert client.value("FCALL", "fetch", 1, key) == key.encode()
    assert client.value("EVAL", "return 7", 0) == 7
    assert client.value("SCRIPT", "EXISTS", digest, "0" * 40) == [1, 0]

    proxy.nodes[1].call("SCRIPT", "FLUSH")
    assert client.value("SCRIPT", "EXISTS", digest) == [0]
    assert client.value("EVALSHA", digest, 1, keys[1], 1).startswith("NOSCRIPT")


def test_a_script_sent_by_eval_runs_by_digest_on_every_node(lab):
    proxy = lab.proxy(3, transactions="split", top={"workers": 2})
    client = proxy.client()
    keys = [proxy.key_on(node) for node in proxy.nodes]

    def calls(number):
        script = f"return {number}"
        digest = hashlib.sha1(script.encode()).hexdigest()
        return [("EVAL", script, 1, keys[0]), *(("EVALSHA", digest, 1, key) for key in keys[1:] * 2)]

    assert client.pipeline(calls(1)) == [b":1\r\n"] * 5
    assert proxy.nodes[1].info("commandstats")["cmdstat_script|load"].startswith("calls=1,")
    assert client.pipeline([["MULTI"], *calls(2), ["EXEC"]])[-1] == b"*5\r\n" + b":2\r\n" * 5
    watched = [calls(3)[0], ["WATCH", keys[1]], ["MULTI"], *calls(3)[1:], ["EXEC"]]
    assert client.pipeline(watched)[-1] == b"*4\r\n" + b":3\r\n" * 4
    assert client.value(*calls(4)[0]) == 4 and client.value("SCRIPT", "EXISTS", calls(4)[1][1]) == [1]

    assert client.value(*calls(5)[0]) == 5 and proxy.call("SCRIPT", "FLUSH") == OK
    assert client.value(*calls(5)[1]).startswith("NOSCRIPT")
    client.pipeline([calls(number)[0] for number in range(10, 1100)])
    assert client.value(*calls(10)[1]).startswith("NOSCRIPT") and client.value(*calls(1099)[1]) == 1099


def test_declared_commands_are_routed_by_their_keys(lab):
    renames = {"GETRANGE": "M.READ", "APPEND": "M.ADD", "BITOP": "N.MERGE"}
    nodes = lab.nodes(3, args=[word for pair in renames.items() for word in ("--rename-command", *pair)])
    declared = ["M.*", {"name": "N.MERGE", "first_key": 2, "last_key": -1}]
    proxy = lab.proxy(nodes, commands={"declare": declared})
    client = proxy.client()
    for node in nodes:
        key = proxy.key_on(node)
        copy = f"{{{key}}}copy"
        assert client.value("m.add", key, "abc") == 3 and client.value("N.MERGE", "OR", copy, key) == 3
        assert client.pipeline([["MULTI"], ["M.READ", copy, 1, 1], ["EXEC"]])[-1] == b"*1\r\n$1\r\nb\r\n"
        assert node.keys() == {key.encode(), copy.encode()}
    assert client.value("N.MERGE", "OR", "a", "b").startswith("CROSSSLOT")
    assert client.value("N.OTHER", "a").startswith("ERR unknown command")
    assert client.value("M.ADD").startswith("ERR wrong number of arguments")

    client.pipeline([["MULTI"], ["M.ADD", key, "d"]])
    del proxy.pool["commands"]
    assert proxy.reload()
    assert client.value("EXEC") == [4] and client.value("M.ADD", key, "e").startswith("ERR unknown command")


def test_a_runaway_script_can_be_killed(lab):
    proxy = lab.proxy(lab.nodes(2, args=["--busy-reply-threshold", 20]), timeouts={"request": "20s"})
    runner, other = proxy.client(), proxy.client()
    assert other.value("SCRIPT", "KILL").startswith("NOTBUSY")
    runner.send("EVAL", "while true do end", 1, proxy.key_on(proxy.nodes[1]))
    wait_until(lambda: other.call("SCRIPT", "KILL") == OK)
    assert b"killed" in runner.read()


def test_administration_is_refused_until_allowed(lab):
    proxy = lab.proxy(2)
    client = proxy.client()
    for command in [("CONFIG", "SET", "hz", 11), ("DEBUG", "SLEEP", 0), ("SHUTDOWN",), ("MONITOR",),
                    ("REPLICAOF", "NO", "ONE"), ("ACL", "LIST"), ("MODULE", "LIST")]:
        assert isinstance(client.value(*command), Error), command

    proxy.pool["commands"] = {"allow": ["CONFIG"], "deny": ["KEYS"]}
    assert proxy.reload()
    assert client.call("CONFIG", "SET", "hz", 11) == OK
    assert [node.value("CONFIG", "GET", "hz")[1] for node in proxy.nodes] == [b"11", b"11"]
    assert "commands.deny" in client.value("KEYS", "*")


def test_redis_cli_does_real_work(proxy):
    stream = b"".join(encode("SET", f"key:{i}", "v" * (i % 100)) for i in range(20000))
    assert b"errors: 0, replies: 20000" in redis_cli(proxy, "--pipe", stdin=stream)
    assert len(set(redis_cli(proxy, "--scan", "--pattern", "key:1*").split())) == 11111
    assert b"20000 strings with" in redis_cli(proxy, "--bigkeys")
    redis_cli(proxy, "HSET", "h", "f", "v")
    assert redis_cli(proxy, "-3", "--no-raw", "HGETALL", "h") == b'1# "f" => "v"\n'


def test_hiredis_does_real_work(proxy):
    subprocess.run([Path(RINGWAY).with_name("hiredis-client"), str(proxy.port)], check=True, timeout=60)
    assert all(node.keys() for node in proxy.nodes)
