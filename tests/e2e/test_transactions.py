"""MULTI, EXEC, DISCARD and WATCH."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from harness import HANG_UP, Client, Error, decode, encode, wait_until

OK, QUEUED, NULL_ARRAY = b"+OK\r\n", b"+QUEUED\r\n", b"*-1\r\n"


def run(client, *commands):
    """EXEC's decoded reply to these commands, each a string of words."""
    replies = client.pipeline([["MULTI"], *(command.split() for command in commands), ["EXEC"]])
    return decode(replies[-1])


def accepted(node):
    return int(node.info("stats")["total_connections_received"])


@pytest.fixture(scope="module")
def fleet(module_lab):
    nodes = module_lab.nodes(3)
    return {"atomic": module_lab.proxy(nodes), "split": module_lab.proxy(nodes, transactions="split"),
            "reference": module_lab.node()}


@pytest.fixture
def atomic(fleet):
    for node in [*fleet["atomic"].nodes, fleet["reference"]]:
        node.call("FLUSHALL")
    return fleet["atomic"]


@pytest.fixture
def split(fleet, atomic):
    return fleet["split"]


@pytest.fixture(scope="module")
def apart(fleet):
    """A key on each node."""
    return [fleet["atomic"].key_on(node) for node in fleet["atomic"].nodes]


def assert_same_as_redis(proxy, reference, protocol, script):
    commands = [command.split() for command in script]
    with proxy.client(protocol=protocol) as ours, reference.client(protocol=protocol) as theirs:
        assert list(zip(script, ours.pipeline(commands))) == list(zip(script, theirs.pipeline(commands)))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("script", [
    "EXEC; DISCARD; UNWATCH; MULTI; MULTI; WATCH a; EXEC",
    "MULTI; SET a 1; NOSUCH; EXEC; GET a; MULTI; GET; DISCARD; NOSUCH; MULTI; SET a 2; EXEC",
    "MULTI; SET a 1; EXEC now; EXEC; GET a",
    "MULTI; SET a x; INCR a; LPUSH a 1; GET a; EVAL return 9 a; MSET a 1 b; EXEC",
    "MULTI; PING; SET a 1; ECHO hi; CLIENT SETNAME me; CLIENT GETNAME; UNWATCH; PING a b; EXEC",
    "MULTI; EVAL return(7) 0; EXEC; MULTI; EVAL return(7) 0; HSET a f v; HGETALL a; EXEC",
    "MULTI; SET a 0; SELECT 1; SET a 1; SELECT 99; GET a; EXEC; GET a; SELECT 0; GET a",
    "MULTI; BLPOP a 0; BLMOVE a a LEFT LEFT 0; XREAD BLOCK 0 STREAMS a $; WAIT 1 0; EXEC",
    "WATCH a; SET a 1; MULTI; CLIENT SETNAME no; SET a 2; EXEC; CLIENT GETNAME; GET a",
    "WATCH a; SET a 1; MULTI; EXEC; WATCH a; MULTI; EXEC; WATCH a; SET a 2; MULTI; NOSUCH; EXEC",
    "WATCH a; SET a 1; UNWATCH; MULTI; INCR a; EXEC; WATCH a; MULTI; DISCARD; INCR a; MULTI; INCR a; EXEC",
    "WATCH a; SELECT 1; SET a 1; MULTI; INCR a; EXEC; GET a; SELECT 0; WATCH a; MULTI; GET a; EXEC",
    "WATCH a; SET a 1; MULTI; SET a 2; RESET; MULTI; GET a; EXEC",
    "SET a 1; MULTI; DBSIZE; EXEC; MULTI; PUBLISH c m; SET a 2; EXEC",
    "MULTI; SCRIPT LOAD return(1); EVALSHA 930269f31393d0be681588b6ab08dccee7d6bb67 1 a; EXEC",
])
def test_replies_are_those_of_redis(fleet, atomic, protocol, script):
    assert_same_as_redis(atomic, fleet["reference"], protocol, script.split("; "))


@pytest.mark.parametrize("protocol", [2, 3])
def test_random_split_transactions_match_redis(fleet, split, protocol):
    chance = random.Random(protocol)
    forms = ["SET K 1", "INCR K", "GET K", "RPUSH K x", "MSET K 1 K 2 K 3", "MGET K K K K", "DEL K K",
             "EXISTS K K K", "PING", "SELECT 1", "SELECT 0", "DBSIZE", "PUBLISH K m", "EVAL return(1) 0"]

    def command():
        words = chance.choice(forms).split()
        return " ".join(f"k{chance.randrange(12)}" if word == "K" else word for word in words)

    script = []
    for _ in range(200):
        script += [f"WATCH k{chance.randrange(12)}", command()] if chance.random() < 0.4 else []
        script += ["MULTI", *(command() for _ in range(chance.randrange(8)))]
        script += chance.choices([["EXEC"], ["DISCARD"], ["GET", "EXEC"], ["FLUSHDB", command(), "EXEC"]],
                                 [10, 1, 1, 1])[0]
    assert_same_as_redis(split, fleet["reference"], protocol, script)


def test_a_default_pipeline_is_atomic_or_refused_whole(atomic, apart):
    client = atomic.redis()
    assert client.pipeline().set("{u}a", 1).incr("{u}b").execute() == [True, 1]
    for keys in [apart[:2], atomic.keys_on(atomic.nodes[0], 2)]:
        with pytest.raises(redis.ResponseError, match="transactions: atomic"):
            client.pipeline().set(keys[0], 1).set(keys[1], 1).execute()
        assert client.exists(*keys) == 0
    assert "transactions: atomic" in run(atomic.client(), "FLUSHDB", "SET a 1")
    assert client.exists("{u}a") == 1


def test_a_block_on_a_shared_link_takes_in_no_other_command(atomic):
    writer, reader = atomic.client(), atomic.client()
    assert writer.pipeline([["MULTI"], ["SET", "a", "x" * 100000]]) == [OK, QUEUED]
    assert reader.call("GET", "a") == b"$-1\r\n"
    assert writer.pipeline([["SELECT", 3], ["EXEC"]])[1] == b"*2\r\n" + OK + OK
    assert reader.value("STRLEN", "a") == 100000


def test_a_command_across_nodes_spoils_the_transaction(split, apart):
    assert run(split.client(), f"SET {apart[0]} 1", f"RENAME {apart[0]} {apart[1]}").startswith("EXECABORT")
    assert run(split.client(), f"SET {apart[0]} 1", "PUBLISH ringway:x m").startswith("EXECABORT")
    assert split.value("EXISTS", *apart) == 0


def test_writes_elsewhere_run_only_if_the_watched_part_commits(split, apart):
    client = split.client()
    writes = [f"INCR {apart[1]}", f"INCR {apart[0]}", f"INCR {apart[2]}"]
    assert client.call("WATCH", apart[0]) == OK
    split.call("SET", apart[0], 5)
    assert run(client, *writes) is None
    assert client.call("WATCH", apart[0]) == OK
    assert run(client, *writes) == [1, 6, 1]


def test_watching_keys_apart_is_refused_and_guards_the_next_exec(split, apart):
    client = split.client()
    assert client.call("WATCH", *apart).startswith(b"-CROSSSLOT")
    assert run(client, f"SET {apart[0]} 1").startswith("CROSSSLOT")
    assert run(client, f"INCR {apart[0]}") == [1]


def test_optimistic_counting_is_exact(atomic):
    def add_one(pipeline):
        count = int(pipeline.get("n") or 0)
        pipeline.multi()
        pipeline.set("n", count + 1)

    def count(client):
        for _ in range(40):
            client.transaction(add_one, "n")

    threads = [threading.Thread(target=count, args=[atomic.redis()]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert atomic.value("GET", "n") == b"160"


def test_transactions_reuse_connections_and_leave_no_state(lab):
    proxy = lab.proxy(1)
    node, client = proxy.nodes[0], proxy.client()
    before = accepted(node)
    for _ in range(20):
        assert client.pipeline([["MULTI"], ["INCR", "n"], ["EXEC"]] * 500)[-1].startswith(b"*1\r\n:")
    for round_ in range(50):
        with proxy.client() as leaver:
            leaver.pipeline([["WATCH", "w"], ["MULTI"], ["SET", "n", 0]][:1 + round_ % 3])
        client.call("INCR", "w")
        client.call("WATCH", "other")
        assert run(client, "INCR n") == [10001 + round_]
    assert accepted(node) - before < 15


def test_one_nodes_refusal_stops_every_part(lab):
    proxy = lab.proxy(2, transactions="split")
    first, second = (proxy.key_on(node) for node in proxy.nodes)
    client = proxy.client()
    proxy.nodes[1].call("CONFIG", "SET", "maxmemory", 1)
    reply = run(client, f"SET {first} 1", f"SET {second} 1")
    assert reply.startswith("EXECABORT") and "OOM" in reply
    proxy.nodes[1].kill()
    assert run(client, f"SET {first} 1", f"SET {second} 1").startswith("EXECABORT")
    assert proxy.nodes[0].keys() == set()


def test_nothing_runs_on_a_node_that_refuses_multi(lab):
    node = lab.node()
    node.call("ACL", "SETUSER", "default", "-multi")
    client = lab.proxy([node]).client()
    assert "NOPERM" in run(client, "SET a 1")
    assert client.call("GET", "a") == b"$-1\r\n"


def test_a_part_that_fails_late_gives_errors_and_no_publish(lab):
    node = lab.node()
    mock = lab.mock(MULTI=OK, DISCARD=OK, SET=QUEUED, MSET=QUEUED, EXEC=HANG_UP)
    proxy = lab.proxy([node, mock], transactions="split")
    good, bad = proxy.key_on(node), proxy.key_on(mock)
    listener = node.client()
    listener.call("SUBSCRIBE", good)
    reply = run(proxy.client(), f"PUBLISH {good} m", f"SET {good} 1", f"SET {bad} 1",
                f"MSET {good} 2 {bad} 2")
    assert [isinstance(value, Error) for value in reply] == [True, False, True, True]
    assert listener.value("PING") == [b"pong", b""]


def test_publish_follows_the_writes_even_if_the_client_has_left(lab):
    relay = lab.relay(lab.node())
    proxy = lab.proxy([lab.node(), relay], transactions="split")
    key, channel = proxy.key_on(relay), proxy.key_on(proxy.nodes[0])
    subscriber, client = proxy.client(), proxy.client()
    subscriber.call("SUBSCRIBE", channel)
    identity = client.value("CLIENT", "ID")
    relay.cut()
    client.send_raw(f"MULTI\r\nPUBLISH {channel} done\r\nSET {key} 1\r\nEXEC\r\n".encode())
    assert [client.read() for _ in range(3)] == [OK, QUEUED, QUEUED]
    assert proxy.value("CLIENT", "KILL", "ID", identity) == 1
    assert not subscriber.has_input()
    relay.heal()
    assert decode(subscriber.read())[2] == b"done"
    assert relay.target.value("GET", key) == b"1"


def test_a_watch_ends_with_its_link_or_when_its_key_changes_node(lab):
    proxy = lab.proxy(2, resharding={"enabled": False})
    old, kept = proxy.nodes
    key, staying = proxy.key_on(old), proxy.key_on(kept)
    client, other = proxy.client(), proxy.client()
    client.call("WATCH", key)
    old.call("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: other.call("GET", key) == b"$-1\r\n")
    assert not isinstance(run(client, f"SET {key} 1"), list)

    assert client.call("WATCH", key) == other.call("WATCH", staying) == OK
    proxy.remove_node(old)
    assert proxy.reload()
    assert run(client, f"SET {key} 1") is None
    assert run(other, f"SET {staying} 1") == ["OK"]
    assert run(client, f"INCR {key}") == [1]
    assert old.keys() == set()


def test_limits_on_queued_bytes_and_watchers(lab):
    proxy = lab.proxy(1, limits={"client_input": "64KiB", "dedicated_connections": 1})
    client, other = proxy.client(), proxy.client()
    client.call("MULTI")
    replies = [client.call("APPEND", "a", "x" * 10000) for _ in range(8)]
    assert replies[0] == QUEUED and b"limits.client_input" in replies[-1]
    assert client.call("EXEC").startswith(b"-EXECABORT")

    assert client.call("WATCH", "a") == OK
    assert b"limits.dedicated_connections" in other.call("WATCH", "a")
    assert run(other, "SET a 1") is None
    assert client.value("EXISTS", "a") == 0


def test_a_very_long_transaction(split):
    commands = [f"INCR k{i % 100}" if i % 2 else "PING" for i in range(20000)]
    reply = run(split.client(), *commands)
    assert len(reply) == 20000 and reply[-2:] == ["PONG", 200]


@pytest.mark.threaded
def test_each_request_gets_one_reply_while_nodes_clients_and_the_ring_change(lab):
    nodes = lab.nodes(3)
    proxy = lab.proxy(nodes, transactions="split", top={"workers": 2}, resharding={"enabled": False})
    scripts = ["MULTI; INCR #; MSET # 1 # 2; PUBLISH # m; EXEC", "WATCH #; MULTI; INCR #; INCR #; EXEC",
               "MULTI; INCR #; EXEC", "MULTI; SELECT 1; INCR #; DBSIZE; INCR #; EXEC", "WAIT 0 1",
               "BLPOP l# l# l# 0.01", "RPUSH l# x", "XREAD BLOCK 10 STREAMS s# $", "XADD s# * f v"]
    done = threading.Event()

    def work(seed):
        chance = random.Random(seed)
        while not done.is_set():
            script = "; ".join(chance.choices(scripts, k=3))
            script = "".join(str(chance.randrange(6)) if letter == "#" else letter for letter in script)
            commands = [command.split() for command in script.split("; ")]
            with Client(proxy.address) as client:
                if chance.random() < 0.3:
                    client.send_raw(b"".join(encode(*command) for command in commands[:-1]) + b"BLPOP l1 0\n")
                else:
                    assert client.pipeline([*commands, ["ECHO", "end"]])[-1] == b"$3\r\nend\r\n"

    with ThreadPoolExecutor(6) as threads:
        workers = [threads.submit(work, seed) for seed in range(6)]
        try:
            for node in nodes * 2:
                node.call("CLIENT", "KILL", "TYPE", "normal")
                proxy.remove_node(node)
                assert proxy.reload()
                proxy.add_node(node)
                assert proxy.reload()
                node.restart(keep_data=False)
        finally:
            done.set()
    for worker in workers:
        worker.result()
    wait_until(lambda: proxy.info("clients")["blocked_clients"] == "0")


@pytest.mark.parametrize("protocol", [2, 3])
def test_on_one_node_commands_on_every_key_are_inside_the_block(lab, protocol):
    proxy, reference = lab.proxy(1), lab.node()
    proxy.nodes[0].call("HSET", "ringway:claims:1", "hidden", 1)
    script = """MULTI; RANDOMKEY; SET a 1; DBSIZE; KEYS *; SCAN 0 COUNT 100; SCAN x; RANDOMKEY; DEL a b; EXEC
        WATCH a; MULTI; SET a 1; SCRIPT LOAD return(1); SELECT 1; DBSIZE; SET b 1; FLUSHDB; SELECT 0
        DBSIZE; EXEC
        WATCH a; INCR a; MULTI; FLUSHALL; EXEC; MULTI; GET a; FLUSHALL x; FLUSHALL; PING; GET a; EXEC"""
    assert_same_as_redis(proxy, reference, protocol, script.replace("\n", ";").split(";"))

    client = proxy.client(protocol=protocol)
    keys = {b"k%d" % i for i in range(100)}
    client.pipeline([("SET", key, 1) for key in keys])
    cursor, seen = run(client, "SCAN 0", "GET a")[0]
    while cursor != b"0":
        cursor, more = client.value("SCAN", cursor)
        seen += more
    assert set(seen) == keys
    proxy.nodes[0].call("CONFIG", "RESETSTAT")
    assert run(client, "INCR n", "FLUSHDB", "INCR n") == [1, "OK", 1]
    assert proxy.nodes[0].info("commandstats")["cmdstat_exec"].startswith("calls=1,")


def test_a_cut_transaction_that_stops_midway_is_not_called_discarded(lab):
    proxy = lab.proxy(3, mode="cache", routes=[{"prefix": "q:", "together": True}])
    home = lab.backends[proxy.locate(["q:1"])["q:1"]]
    key = proxy.key_on(next(node for node in proxy.nodes if node is not home))
    client = proxy.client()
    home.kill()
    wait_until(lambda: client.call("SET", "q:1", 1) == OK)
    assert run(client, f"SET {key} 1", "EVAL return(1) 1 q:1").startswith("EXECABORT")
    assert client.value("GET", key) is None
    assert run(client, f"SET {key} 1", "DBSIZE", "EVAL return(1) 1 q:1").startswith("ERR Transaction stopped")
    assert client.value("GET", key) == b"1"
