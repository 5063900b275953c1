"""Bounded loads: reads of hot keys spill to their next owners."""

import random

import pytest

from harness import decode, wait_until
from harness.admin import Metrics, watched
from harness.heat import burst, calls
from harness.load import Load

COPIES = "ringway:copies:1"


def spilling(lab, nodes=4, top=None, **hot_keys):
    return watched(lab, nodes, top=top, mode="cache", hot_keys={"bounded_loads": True, **hot_keys})


def spill(proxy, client, *command):
    """Repeats a read until other nodes have answered it, and returns every distinct reply."""
    before = Metrics(proxy)("ringway_hot_spills_total")
    replies = set()

    def has_spilled():
        # Placing a copy takes a few rounds, and one that nobody reads for 50 ms is dropped.
        for _ in range(4):
            replies.update(burst(client, *command))
        return Metrics(proxy)("ringway_hot_spills_total") > before + 100

    wait_until(has_spilled, "reads to spill")
    return replies


@pytest.fixture(scope="module")
def shared(module_lab):
    return spilling(module_lab, top={"workers": 2})


def test_the_busiest_node_stays_near_its_bound(lab):
    proxy = spilling(lab, 8)
    client = proxy.client()
    keys = range(10_000)
    reads = random.Random(1).choices(keys, [(key + 1) ** -1.2 for key in keys], k=5000)
    client.pipeline([("SET", key, key) for key in set(reads)])

    def busiest():
        before = [calls([node], "GET") + calls([node], "HGET") for node in proxy.nodes]
        assert [int(decode(reply)) for reply in client.pipeline([("GET", key) for key in reads])] == reads
        loads = [calls([node], "GET") + calls([node], "HGET") - was for node, was in zip(proxy.nodes, before)]
        return max(loads) / (len(reads) / 8)

    wait_until(lambda: busiest() < 1.3)
    proxy.pool["hot_keys"] = {}
    assert proxy.reload()
    assert busiest() > 1.6


def test_even_traffic_spills_nothing(lab):
    proxy = spilling(lab, load_factor=2)
    client = proxy.client()
    keys = [key for node in proxy.nodes for key in proxy.keys_on(node, 1)]
    client.pipeline([("GET", key) for key in keys] * 2000)
    metrics = Metrics(proxy)
    assert (metrics("ringway_hot_keys"), metrics("ringway_hot_spills_total")) == (4, 0)


def test_copies_are_hidden_and_expire(lab):
    proxy = spilling(lab)
    client = proxy.client()
    client.call("SET", "k", "v")
    assert spill(proxy, client, "GET", "k") == {b"$1\r\nv\r\n"}
    lives = [node.value("PTTL", COPIES) for node in proxy.nodes]
    assert 0 < max(lives) <= 5000 and -1 not in lives
    assert set().union(*(node.keys() for node in proxy.nodes)) == {b"k"}
    assert (client.value("DBSIZE"), client.value("KEYS", "*")) == (1, [b"k"])
    assert list(proxy.redis().scan_iter()) == [b"k"]
    assert {client.value("RANDOMKEY") for _ in range(20)} == {b"k"}
    assert proxy.info("keyspace")["db0"].startswith("keys=1,expires=0,")
    assert client.call("HGETALL", COPIES).startswith(b"-NOPERM")


def test_a_spilled_reply_keeps_its_protocol_and_database(shared):
    client = shared.client(protocol=3)
    client.pipeline([("SELECT", 2), ("HSET", "h", "f", b"\0\r\n")])
    assert spill(shared, client, "HGETALL", "h") == {b"%1\r\n$1\r\nf\r\n$3\r\n\0\r\n\r\n"}
    assert spill(shared, shared.client(), "HGETALL", "h") == {b"*0\r\n"}


@pytest.mark.threaded
def test_writes_end_spilled_copies(shared):
    clients = [shared.client(), shared.client()]
    for client in clients:
        assert spill(shared, client, "GET", "w") == {b"$-1\r\n"}
    clients[0].call("SET", "w", "here")
    for client in clients:
        assert spill(shared, client, "GET", "w") == {b"$4\r\nhere\r\n"}
    shared.lab.backends[shared.locate(["w"])["w"]].call("SET", "w", "away")
    wait_until(lambda: burst(clients[0], "GET", "w") == {b"$4\r\naway\r\n"})
    assert spill(shared, clients[0], "GET", "w") == {b"$4\r\naway\r\n"}


def test_a_read_whose_copy_is_gone_still_comes_before_a_later_write(shared):
    client = shared.client()
    client.call("SET", "n", 0)
    misses = Metrics(shared)("ringway_hot_spill_misses_total")

    def loses_copies():
        before, = spill(shared, client, "GET", "n")
        for node in shared.nodes:
            node.call("DEL", COPIES)
        replies = client.pipeline([("GET", "n")] * 20 + [("INCR", "n"), ("GET", "n")])
        assert set(replies[:20]) == {before} and int(decode(replies[-1])) == int(decode(before)) + 1
        return Metrics(shared)("ringway_hot_spill_misses_total") > misses + 20
    wait_until(loses_copies)


def test_killing_a_node_with_copies_fails_no_read(lab):
    proxy = spilling(lab)
    client = proxy.client()
    client.call("SET", "k", "v")
    spill(proxy, client, "GET", "k")

    def read():
        assert burst(client, "GET", "k") == {b"$1\r\nv\r\n"}

    with Load(read) as load:
        wait_until(lambda: [node for node in proxy.nodes if node.value("EXISTS", COPIES)])[0].kill()
        wait_until(lambda: proxy.info()["nodes_up"] == "3")
        load.wait_rounds(5)


def test_a_value_too_large_for_the_cache_spills(lab):
    proxy = spilling(lab, cache=True, cache_size="8KiB")
    client = proxy.client()
    client.call("SET", "k", "v" * 5000)
    assert [decode(reply) for reply in spill(proxy, client, "GET", "k")] == [b"v" * 5000]


def test_a_node_that_takes_no_copies_is_named(lab):
    proxy = spilling(lab, 2)
    key = proxy.key_on(proxy.nodes[0])
    proxy.nodes[1].call("CONFIG", "SET", "maxmemory", 1)
    client = proxy.client()
    wait_until(lambda: burst(client, "GET", key) and proxy.events("spill_refused", "node-2"))
    assert burst(client, "GET", key) == {b"$-1\r\n"}
