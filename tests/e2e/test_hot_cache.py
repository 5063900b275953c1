"""The local cache of hot keys."""

import itertools
import time

import pytest

from harness import decode, encode, node_entry, wait_until
from harness.admin import Metrics, watched
from harness.heat import burst, calls, warm
from harness.load import Load

CACHE = {"cache": True, "max_age": "1h"}
NO_TRACKING = ["--user", "default", "on", "nopass", "~*", "&*", "+@all", "-client|tracking"]
NULL = b"$-1\r\n"
STALENESS = 0.05


def sleep_past(seconds):
    """For a promise about time: what follows must hold however much later it runs."""
    time.sleep(seconds + 0.005)


def trackers(node):
    return [client for client in node.redis().client_list() if "t" in client["flags"]]


@pytest.fixture(scope="module")
def shared(module_lab):
    return watched(module_lab, 2, top={"workers": 2}, mode="cache", hot_keys=CACHE)


@pytest.fixture(scope="module")
def untracked(module_lab):
    """No node reports a change here, so only the proxy's own marks can make a write visible."""
    nodes = module_lab.nodes(2, args=NO_TRACKING)
    return watched(module_lab, nodes, top={"workers": 2}, mode="cache",
                   hot_keys={**CACHE, "allow_untracked": True})


@pytest.mark.parametrize("write, read", [
    (("SET", "v"), ("GET",)),
    (("HSET", "f", "v"), ("HGETALL",)),
    (("HSET", "f", "v"), ("HGET", "f")),
    (("ZADD", 1.5, "m"), ("ZRANGE", 0, -1, "WITHSCORES")),
    (("SADD", "m"), ("SMEMBERS",)),
    (("DEL",), ("GET",)),
    (("SET", "v"), ("EXISTS",)),
    (("HSET", "f", "v"), ("MGET",)),
], ids=lambda words: words[0])
def test_cached_replies_are_the_nodes_own_in_each_protocol(shared, write, read):
    key = f"{write[0]}-{read[0]}"
    shared.call(write[0], key, *write[1:])
    node = shared.lab.backends[shared.locate([key])[key]]
    for protocol in (2, 3, 2, 3):
        command = (read[0], key, *read[1:])
        assert warm(shared.client(protocol=protocol), shared.nodes, *command) == \
            node.client(protocol=protocol).call(*command)


def test_mget_takes_hot_keys_from_the_cache_and_cold_ones_from_nodes(shared):
    client = shared.client()
    client.call("MSET", "m:a", "A", "m:b", "B", *(word for i in range(20) for word in (f"m:{i}", i)))
    assert decode(warm(client, shared.nodes, "MGET", "m:a", "m:none", "m:b")) == [b"A", None, b"B"]
    hits = Metrics(shared)("ringway_hot_cache_hits_total")

    def mixes():
        for i in range(19):
            assert client.value("MGET", f"m:{i}", "m:b", f"m:{i + 1}", "m:a") == \
                [b"%d" % i, b"B", b"%d" % (i + 1), b"A"]
        return Metrics(shared)("ringway_hot_cache_hits_total") > hits
    wait_until(mixes)


def test_databases_keep_their_own_copies(shared):
    client = shared.client()
    for database in (0, 3):
        client.pipeline([("SELECT", database), ("SET", "db", database)])
        warm(client, shared.nodes, "GET", "db")
    replies = client.pipeline([("GET", "db"), ("SELECT", 0), ("GET", "db")])
    assert list(map(decode, replies)) == [b"3", "OK", b"0"]


SET_UNDECLARED = "return redis.call('SET', '{w}k', 'new')"


@pytest.mark.parametrize("writes, after", [
    ([("SET", "{w}k", "new")], b"new"),
    ([("MSET", "a", 1, "b", 2, "{w}k", "new", *range(400))], b"new"),
    ([("DEL", "a", "b", "{w}k")], None),
    ([("SET", "{w}j", "new"), ("RENAME", "{w}j", "{w}k")], b"new"),
    ([("SET", "{w}j", "new"), ("COPY", "{w}j", "{w}k", "REPLACE")], b"new"),
    ([("MOVE", "{w}k", 1)], None),
    ([("MULTI",), ("SET", "{w}k", "new"), ("EXEC",)], b"new"),
    ([("MULTI",), ("SET", "a", 1), ("DBSIZE",), ("MSET", "b", 1, "{w}k", "new"), ("EXEC",)], b"new"),
    ([("WATCH", "{w}k"), ("MULTI",), ("SET", "{w}k", "new"), ("EXEC",)], b"new"),
    ([("MULTI",), ("EVAL", SET_UNDECLARED, 1, "{w}j"), ("EXEC",)], b"new"),
    ([("MULTI",), ("FLUSHDB",), ("EXEC",)], None),
    ([("EVAL", SET_UNDECLARED, 1, "{w}j")], b"new"),
    ([("EVAL", SET_UNDECLARED + " + {}", 1, "{w}j")], b"new"),
    ([("CLIENT", "REPLY", "ON"), ("GETSET", "{w}k", "new")], b"new"),
    ([("FLUSHALL",)], None),
], ids=lambda case: "-".join(write[0] for write in case) if isinstance(case, list) else "")
@pytest.mark.threaded
def test_every_kind_of_write_is_visible_on_every_worker(untracked, writes, after):
    with untracked.client() as first, untracked.client() as second:
        first.call("SET", "{w}k", "old")
        for client in (first, second):
            assert decode(warm(client, untracked.nodes, "GET", "{w}k")) == b"old"
        replies = first.pipeline([("GET", "{w}k"), *writes, ("GET", "{w}k")])
        assert (decode(replies[0]), decode(replies[-1])) == (b"old", after), replies
        assert second.value("GET", "{w}k") == after


@pytest.mark.threaded
def test_a_pop_that_had_to_wait_is_visible(untracked):
    reader, waiter = untracked.client(), untracked.client()
    waiter.send("BLMOVE", "{q}from", "{q}to", "LEFT", "LEFT", 0)
    wait_until(lambda: untracked.info()["blocked_clients"] == "1")
    assert warm(reader, untracked.nodes, "LLEN", "{q}to") == b":0\r\n"
    untracked.call("RPUSH", "{q}from", "job")
    assert decode(waiter.read()) == b"job"
    assert reader.value("LLEN", "{q}to") == 1


@pytest.mark.parametrize("which", ["shared", "untracked"])
@pytest.mark.threaded
def test_no_read_is_older_than_an_answered_write(request, which):
    proxy = request.getfixturevalue(which)
    writer, readers = proxy.client(), [proxy.client() for _ in range(3)]
    answered = [writer.value("INCR", "count")]

    def write():
        replies = writer.pipeline([("GET", "count")] * 100 + [("INCR", "count"), ("GET", "count")])
        assert [int(decode(reply)) - answered[0] for reply in replies] == [0] * 100 + [1, 1]
        answered[0] += 1

    def read(client):
        least = answered[0]
        assert min(int(decode(reply)) for reply in burst(client, "GET", "count", count=20)) >= least

    hits = Metrics(proxy)("ringway_hot_cache_hits_total")
    with Load(write, *(lambda client=client: read(client) for client in readers)) as load:
        load.wait_rounds(200)
        wait_until(lambda: Metrics(proxy)("ringway_hot_cache_hits_total") > hits + 1000)


@pytest.mark.parametrize("write", [("SET", "far", "new"), ("FLUSHALL",)], ids=lambda words: words[0])
def test_a_write_from_elsewhere_ends_the_copy(shared, write):
    client = shared.client()
    client.call("SET", "far", "old")
    warm(client, shared.nodes, "GET", "far")
    shared.lab.backends[shared.locate(["far"])["far"]].call(*write)
    deadline = time.monotonic() + STALENESS
    while time.monotonic() < deadline:
        client.call("GET", "far")
    assert {decode(reply) for reply in burst(client, "GET", "far")} == {b"new" if write[1:] else None}


def test_nodes_track_only_hot_keys(lab):
    proxy = lab.proxy(1, hot_keys=CACHE)
    client = proxy.client()
    warm(client, proxy.nodes, "GET", "hot")
    client.pipeline([command for i in range(2000) for command in (("GET", i), ("SET", i, i))])
    stats = proxy.nodes[0].info("stats")
    assert (stats["tracking_total_keys"], stats["tracking_total_prefixes"]) == ("1", "0")


def test_nothing_outlives_its_key(shared):
    client = shared.client()
    client.call("SET", "brief", "v")
    warm(client, shared.nodes, "GET", "brief")
    for node in shared.nodes:
        node.call("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    client.call("PEXPIRE", "brief", 300)
    deadline = time.monotonic() + 0.302
    while time.monotonic() < deadline:
        burst(client, "GET", "brief", count=10)
    assert burst(client, "GET", "brief") == {NULL}


def test_nothing_outlives_a_field(lab):
    expiry = time.monotonic() + 3600
    node = lab.mock(
        COMMAND=b"*1\r\n*1\r\n$5\r\nhpttl\r\n", PTTL=b":-1\r\n", TYPE=b"+hash\r\n",
        HRANDFIELD=encode("a", "b"),
        HPTTL=lambda _: b"*2\r\n:-1\r\n:%d\r\n" % max((expiry - time.monotonic()) * 1000, -1),
        HLEN=lambda _: b":%d\r\n" % (1 + (time.monotonic() < expiry)))
    client = lab.proxy([node], hot_keys=CACHE, resharding={"enabled": False}).client()
    wait_until(lambda: burst(client, "HLEN", "h") and node.received("HPTTL"))
    assert node.received("HPTTL")[0] == [b"HPTTL", b"h", b"FIELDS", b"2", b"a", b"b"]
    expiry = time.monotonic() + 0.3
    client.call("SET", "h", "stands for HPEXPIRE")
    while time.monotonic() < expiry + 0.002:
        burst(client, "HLEN", "h", count=10)
    assert burst(client, "HLEN", "h") == {b":1\r\n"}


def test_max_age_bounds_what_is_never_reported(lab):
    proxy = lab.proxy(lab.nodes(1, args=NO_TRACKING),
                      hot_keys={"cache": True, "allow_untracked": True, "max_age": "200ms"})
    client = proxy.client()
    warm(client, proxy.nodes, "GET", "k")
    proxy.nodes[0].call("SET", "k", "new")
    sleep_past(0.2)
    assert client.value("GET", "k") == b"new"


def test_a_node_that_forbids_tracking_is_named_and_not_cached(lab):
    proxy = watched(lab, lab.nodes(1, args=NO_TRACKING), hot_keys=CACHE)
    client = proxy.client()
    wait_until(lambda: burst(client, "GET", "k") and proxy.events("tracking_forbidden", "allow_untracked"))
    before = calls(proxy.nodes, "GET")
    burst(client, "GET", "k", count=100)
    assert calls(proxy.nodes, "GET") - before >= 100
    assert Metrics(proxy)("ringway_hot_untracked_nodes") == 1
    assert len(proxy.events("tracking_forbidden")) == 1


def test_the_cache_empties_when_tracking_drops_and_then_recovers(lab):
    proxy = watched(lab, 1, hot_keys=CACHE)
    node, client = proxy.nodes[0], proxy.client()
    client.call("SET", "k", "v" * 10_000)
    warm(client, [node], "GET", "k")
    assert Metrics(proxy)("ringway_hot_cache_bytes") > 10_000
    node.call("CLIENT", "KILL", "ID", trackers(node)[0]["id"])
    wait_until(lambda: Metrics(proxy)("ringway_hot_cache_bytes") < 1000)
    node.call("SET", "k", "new")
    assert decode(warm(client, [node], "GET", "k")) == b"new" and len(trackers(node)) == 1


@pytest.fixture
def relayed(lab):
    """A node, the relay to it, and a proxy that is slow to give up on either."""
    node = lab.node()
    relay = lab.relay(node)
    return node, relay, watched(lab, [relay], hot_keys=CACHE, timeouts={"request": "30s"},
                                health={"interval": "10s", "timeout": "10s"})


def test_a_silent_link_vouches_for_nothing(relayed):
    node, relay, proxy = relayed
    client = proxy.client()
    warm(client, [node], "GET", "k")
    relay.cut()
    node.call("SET", "k", "new")
    sleep_past(STALENESS)
    client.send("GET", "k")
    assert not client.has_input(within=0.05)
    relay.heal()
    assert decode(client.read()) == b"new"


def test_concurrent_misses_send_one_request(relayed):
    node, _, proxy = relayed
    client = proxy.client()

    def sends_one():
        warm(client, [node], "GET", "k")
        client.call("SET", "k", "v")
        before = calls([node], "GET")
        assert burst(client, "GET", "k", count=8) == {b"$1\r\nv\r\n"}
        return calls([node], "GET") - before == 1
    wait_until(sends_one)


@pytest.mark.parametrize("command", [("GET", "k"), ("MGET", "k", "j")], ids=lambda words: words[0])
def test_misses_that_pile_up_behind_a_slow_node_send_two_requests(relayed, command):
    node, relay, proxy = relayed
    clients, values = [proxy.client() for _ in range(20)], itertools.count()

    def sends_two():
        value = b"v%d" % next(values)
        warm(clients[0], [node], *command)
        clients[0].call("SET", "k", value)
        before = calls([node], command[0])
        relay.cut(requests=False)
        for client in clients:
            client.send(*command)
        proxy.call("PING")
        relay.heal()
        assert [decode(client.read()) for client in clients] == [[value, None] if command[2:] else value] * 20
        return calls([node], command[0]) - before <= 2 * len(command[1:])
    wait_until(sends_two)


def test_a_read_after_expiry_does_not_share_a_fill_from_before(relayed):
    node, relay, proxy = relayed
    early, late = proxy.client(), [proxy.client() for _ in range(5)]
    warm(early, [node], "GET", "k")
    early.call("SET", "k", "brief")
    relay.cut(requests=False)
    direct, before = node.client(), calls([node], "GET")
    early.send("GET", "k")
    wait_until(lambda: calls([node], "GET") > before)
    direct.call("PEXPIRE", "k", 1)
    sleep_past(0.001)
    for client in late:
        client.send("GET", "k")
    late[0].send("SET", "k", "next")
    proxy.call("PING")
    relay.heal()
    assert decode(early.read()) == b"brief"
    assert late[0].read() == NULL
    assert {decode(client.read()) for client in late[1:]} <= {None, b"next"}


def test_a_write_that_timed_out_and_ran_is_not_hidden(lab):
    node = lab.node()
    relay = lab.relay(node)
    proxy = lab.proxy([relay], hot_keys=CACHE, timeouts={"request": "500ms"},
                      health={"interval": "10s", "timeout": "10s"})
    client = proxy.client()
    warm(client, [node], "GET", "k")
    relay.cut(requests=False)
    assert client.call("SET", "k", "new").startswith(b"-")
    relay.heal()
    assert wait_until(lambda: {reply for reply in burst(client, "GET", "k") if reply[:1] != b"-"}) == \
        {b"$3\r\nnew\r\n"}


def test_a_fill_that_raced_a_write_is_discarded(relayed):
    node, relay, proxy = relayed
    client = proxy.client()
    client.call("SET", "k", "old")
    warm(client, [node], "STRLEN", "k")
    relay.cut(requests=False)
    before = calls([node], "GET")
    client.send("GET", "k")
    wait_until(lambda: calls([node], "GET") > before)
    node.call("SET", "k", "new")
    sleep_past(STALENESS)
    relay.heal()
    assert decode(client.read()) == b"old"
    assert decode(warm(client, [node], "GET", "k")) == b"new"


def test_the_cache_stays_within_its_size(lab):
    proxy = watched(lab, 1, hot_keys={**CACHE, "cache_size": "16KiB"})
    client = proxy.client()
    value = bytes(range(256)) * 100
    client.call("SET", "k", value)
    warm(client, proxy.nodes, "GETRANGE", "k", 0, 9)
    for start in range(0, 2000, 100):
        ranges = [(at, at + 999) for at in range(start, start + 100)] + [(0, len(value))]
        replies = client.pipeline([("GETRANGE", "k", *each) for each in ranges])
        assert list(map(decode, replies)) == [value[first:last + 1] for first, last in ranges]
        assert Metrics(proxy)("ringway_hot_cache_bytes") <= 16384


def test_keys_that_outgrow_the_cache_stay_right_while_they_change(lab):
    proxy = watched(lab, 2, hot_keys={**CACHE, "cache_size": "16KiB"})

    def churn(client, keys):
        counts = itertools.count()

        def once():
            value = b"%03000d" % next(counts)
            writes = [("SET", key, value) for key in keys]
            replies = client.pipeline(writes) and client.pipeline([("GET", key) for key in keys] * 100)
            assert set(map(decode, replies)) == {value}
            assert client.value("MGET", *keys) == [value] * len(keys)
        return once

    with Load(*(churn(proxy.client(), [f"{name}{i}" for i in range(4)]) for name in "abc")) as load:
        load.wait_rounds(15)
        wait_until(lambda: Metrics(proxy)("ringway_hot_cache_hits_total") > 1000)
        assert Metrics(proxy)("ringway_hot_cache_bytes") <= 16384


def test_a_copy_never_comes_from_a_replica(lab):
    primary = lab.node(args=["--repl-diskless-sync-delay", 0])
    replica = lab.node(args=["--replicaof", "127.0.0.1", primary.port, "--replica-read-only", "no"])
    proxy = lab.proxy([node_entry(primary, replicas=[replica.address])], hot_keys=CACHE, replica_reads=True,
                      health={"interval": "50ms"})
    client, probes = proxy.client(), itertools.count()
    wait_until(lambda: client.call("STRLEN", next(probes)) and calls([replica], "STRLEN"))
    client.call("SET", "k", "primary's")
    wait_until(lambda: replica.value("GET", "k"))
    replica.call("SET", "k", "replica's")
    assert decode(warm(client, [primary, replica], "GET", "k")) == b"primary's"


def test_a_copy_is_refused_to_a_user_who_may_not_read_the_key(lab):
    users = [{"name": "all", "passwords": ["a"]}, {"name": "some", "passwords": ["s"], "keys": ["own:"]}]
    proxy = lab.proxy(1, hot_keys=CACHE, users=users)
    warm(proxy.client(user="all", password="a"), proxy.nodes, "GET", "secret")
    assert proxy.client(user="some", password="s").call("GET", "secret").startswith(b"-NOPERM")


def test_failover_and_return_bring_no_old_copy_back(lab):
    proxy = lab.proxy(3, mode="cache", hot_keys=CACHE)
    home, client = proxy.nodes[0], proxy.client()
    key = proxy.key_on(home)
    client.call("SET", key, "old")
    warm(client, proxy.nodes, "GET", key)
    home.save()
    home.kill()
    wait_until(lambda: client.call("SET", key, "new") == b"+OK\r\n")
    assert burst(client, "GET", key) == {b"$3\r\nnew\r\n"}
    home.start()
    replies = set()
    wait_until(lambda: replies.update(burst(client, "GET", key)) or trackers(home))
    assert replies | {warm(client, proxy.nodes, "GET", key)} <= {b"$3\r\nnew\r\n", NULL}


@pytest.mark.threaded
def test_reloads_under_load_switch_the_cache_and_move_its_keys(lab):
    proxy = lab.proxy(lab.nodes(1, args=NO_TRACKING), top={"workers": 2})
    clients = [proxy.client(), proxy.client()]
    keys = itertools.cycle(range(4))

    def count():
        key = next(keys)
        total = clients[0].value("INCR", key)
        for client in clients:
            assert burst(client, "GET", key, count=100) == {encode(total)[4:]}

    with Load(count) as load:
        for cache in (True, False, True):
            proxy.pool["hot_keys"] = {"cache": cache, "allow_untracked": True}
            assert proxy.reload()
            load.wait_rounds(30)
        added = lab.node()
        proxy.remove_node(proxy.nodes[0])
        proxy.add_node(added)
        assert proxy.reload()
        wait_until(lambda: load.wait_rounds(4) or trackers(added))
