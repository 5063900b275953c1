"""Failover on nodes that are full, locked down, restarted in turn or cut off all at once."""

import pytest

from harness import wait_until
from test_failover import OK, QUICK, bring_back, cache, flushed, get, put, take_out

HINTS, BEATS = "ringway:hints:1", "ringway:beats:1"


def members(node):
    return node.value("ZRANGE", HINTS, 0, -1)


def beat(node):
    return sum(int(count or 0) for count in node.value("HVALS", BEATS))


@pytest.mark.parametrize("token_kept", [True, False])
def test_records_in_format_1_are_settled(lab, token_kept):
    """Later versions must read these bytes. Add to them, and never change them."""
    home, other = lab.node("a"), lab.node("b")
    for node in home, other:
        node.redis(db=0).set(b"written\0\xff", "old")
        node.redis(db=12).set("elsewhere", "old")
    home.call("SET", "kept", "old")
    straggler = home.client()
    straggler.call("CLIENT", "SETNAME", "ringway:00000000000000ab:7:0")
    other.redis().zadd("ringway:hints:1", dict.fromkeys([
        b"!0123456789abcdef" if token_kept else b"!fedcba9876543210", b"@a",
        b"ha\x000\x00written\x00\xff", b"ha\x0012\x00elsewhere",
        b"pa\x00sb\x000123456789abcdef", b"pa\x00cringway:00000000000000ab:7:0"], 0))
    proxy = cache(lab, [home, other])
    assert proxy.value("GET", proxy.key_on(home)) is None
    assert (home.keys(), other.keys()) == ({b"kept"} if token_kept else set(), set())
    assert [node.redis(db=12).dbsize() for node in (home, other)] == [0, 0]
    assert straggler.read_to_end() == b"" and len(members(other)) == 1


def test_a_lost_mark_in_format_1_flushes(lab):
    home, other = lab.node("a"), lab.node("b")
    home.call("SET", "k", "old")
    other.redis().zadd("ringway:hints:1", {b"@a": 0, b"pa\x00lost": 0})
    proxy = cache(lab, [home, other])
    assert proxy.value("GET", proxy.key_on(home)) is None
    assert home.keys() == set()


def test_the_loss_of_the_only_record_outlives_the_proxy(lab):
    proxy = cache(lab, 2)
    home, other = proxy.nodes
    key = proxy.key_on(home)
    put(proxy.client(), [key], "old")
    take_out(proxy, home, home.freeze)
    put(proxy.client(), [key], "new")
    other.call("DEL", HINTS)
    wait_until(lambda: any(member.startswith(b"p") for member in members(other)))
    proxy.kill()
    home.thaw()
    assert proxy.start().value("GET", key) is None


def test_a_node_that_forbids_flushing_and_client_is_emptied_and_returns(lab):
    args = [word for name in ("FLUSHALL", "FLUSHDB", "CLIENT") for word in ("--rename-command", name, "")]
    proxy = cache(lab, lab.nodes(2, args=args))
    home, other = proxy.nodes
    keys = proxy.keys_on(home, 2500)
    put(proxy.client(), keys, "old")
    home.redis(db=15).set("k", "old")
    take_out(proxy, home, home.freeze)
    put(proxy.client(), keys[:10], "new")
    other.call("DEL", HINTS)
    bring_back(proxy, home, home.thaw)
    assert (home.keys(), home.redis(db=15).dbsize(), flushed(proxy)) == (set(), 0, 1)
    assert proxy.call("SET", keys[0], "newer") == OK and home.keys() == {keys[0].encode()}


def test_nodes_that_forbid_scripts_do_not_stand_in(lab):
    proxy = cache(lab, lab.nodes(2, args=["--rename-command", "EVAL", ""]))
    home, other = proxy.nodes
    lost, kept = proxy.key_on(home), proxy.key_on(other)
    home.kill()
    proxy.wait_event("node_down")
    refusal, count = proxy.client().pipeline([("SET", lost, 1), ("INCR", kept)])
    assert f"{home.name} is unavailable".encode() in refusal and count == b":1\r\n"
    assert other.keys() == {kept.encode()} and proxy.events("hints_refused")
    bring_back(proxy, home, home.start)


def test_a_server_that_was_new_to_the_pool_keeps_the_promise_too(lab):
    proxy = cache(lab, 2)
    (first, other), stranger = proxy.nodes, lab.node()
    key = proxy.key_on(first)
    stranger.call("SET", "left over", 1)
    proxy.pool["nodes"][0]["address"] = stranger.address
    assert proxy.reload()
    put(proxy.client(), [key], "old")
    take_out(proxy, first, stranger.freeze)
    put(proxy.client(), [key], "new")
    other.call("DEL", HINTS)
    bring_back(proxy, first, stranger.thaw)
    assert proxy.value("GET", key) is None


def test_a_snapshot_from_before_a_flush_is_not_served(lab):
    proxy = cache(lab, 2)
    home, client = proxy.nodes[0], proxy.client()
    key = proxy.key_on(home)
    put(client, [key], "old")
    wait_until(lambda: beat(home) > 12)
    home.save()
    assert client.call("FLUSHDB") == OK
    put(client, [key], "new")
    first = wait_until(lambda: beat(home))
    wait_until(lambda: beat(home) > first + 2)
    take_out(proxy, home, home.kill)
    bring_back(proxy, home, home.start)
    assert client.value("GET", key) is None


def test_hints_do_not_crowd_out_a_stand_ins_own_keys(lab):
    proxy = cache(lab, lab.nodes(2, args=["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"]))
    home, other = proxy.nodes
    keys = proxy.keys_on(home, 3000, prefix="k" * 700)
    client = proxy.client()
    put(client, keys[:10], "old")
    take_out(proxy, home, home.freeze)
    for start in range(0, len(keys), 100):
        client.value("DEL", *keys[start:start + 100])
    wait_until(lambda: (other.value("MEMORY", "USAGE", HINTS, "SAMPLES", 0) or 0) < 2 << 20)
    bring_back(proxy, home, home.thaw)
    assert get(client, keys[:10]) == [None] * 10


def test_a_stand_in_that_is_slow_to_be_taken_back_causes_no_flush(lab):
    relays = [lab.relay(node) for node in lab.nodes(2)]
    proxy = cache(lab, relays, health={**QUICK, "max_backoff": "30s"})
    home, other = relays
    changed, kept = proxy.keys_on(home, 2)
    client = proxy.client()
    put(client, [changed, kept], "old")
    take_out(proxy, home, home.kill)
    put(client, [changed], "new")
    other.kill()
    proxy.wait_event("node_down", f"node {other.name} ")
    other.target.call("CONFIG", "SET", "busy-reply-threshold", 1)
    busy = other.target.client()
    busy.send("EVAL", "while true do end", 0)
    wait_until(lambda: other.target.call("PING").startswith(b"-BUSY"))
    mark = proxy.log_mark()
    other.start()
    home.target.call("CONFIG", "RESETSTAT")
    home.start()
    stats = home.target.redis().info
    wait_until(lambda: flushed(proxy) or
               stats("commandstats").get("cmdstat_client|list", {}).get("calls", 0) > 6)
    other.target.call("SCRIPT", "KILL")
    proxy.wait_event("node_up", f"node {home.name} ", since=mark)
    assert (get(client, [changed, kept]), flushed(proxy)) == ([None, b"old"], 0)


def test_a_rolling_restart_with_data_flushes_nothing(lab):
    proxy = cache(lab, 3)
    keys = [f"key:{i}" for i in range(60)]
    put(proxy.client(), keys, "v")
    for node in proxy.nodes:
        take_out(proxy, node, lambda: node.client().send("SHUTDOWN", "SAVE"))
        node.kill()
        bring_back(proxy, node, node.start)
    assert (set(get(proxy.client(), keys)), flushed(proxy)) == ({b"v"}, 0)


def test_a_blip_of_the_whole_network_flushes_nothing(lab):
    relays = [lab.relay(node) for node in lab.nodes(4)]
    proxy = cache(lab, relays, health={**QUICK, "interval": "200ms", "max_backoff": "30s"})
    keys = [f"key:{i}" for i in range(60)]
    put(proxy.client(), keys, "v")
    take_out(proxy, relays[0], relays[0].kill)
    for relay in relays[1:]:
        relay.kill()
    for relay in relays:
        proxy.wait_event("node_down", f"node {relay.name} ")
    mark = proxy.log_mark()
    for relay in relays:
        relay.start()
    for relay in relays:
        proxy.wait_event("node_up", f"node {relay.name} ", since=mark)
    assert (set(get(proxy.client(), keys)), flushed(proxy)) == ({b"v"}, 0)


def test_a_node_that_refuses_writes_stays_out_and_holds_nothing_up(lab):
    proxy = cache(lab, 2)
    home = proxy.nodes[0]
    (changed, kept), client = proxy.keys_on(home, 2), proxy.client()
    put(client, [changed, kept], "old")
    home.call("CONFIG", "SET", "min-replicas-to-write", 1)
    take_out(proxy, home, home.freeze)
    put(client, [changed], "new")
    proxy.kill()
    home.thaw()
    assert proxy.start().value("GET", changed) == b"new"
    bring_back(proxy, home, lambda: home.call("CONFIG", "SET", "min-replicas-to-write", 0))
    assert (get(proxy.client(), [changed, kept]), flushed(proxy)) == ([None, b"old"], 0)


def test_a_stand_in_that_refused_writes_for_a_time_drops_its_copies(lab):
    proxy = cache(lab, 2)
    (home, other), client = proxy.nodes, proxy.client()
    key = proxy.key_on(home)
    take_out(proxy, home, home.kill)
    put(client, [key], "old")
    other.call("CONFIG", "SET", "min-replicas-to-write", 1)
    proxy.wait_event("hints_refused")
    bring_back(proxy, home, home.start)
    put(client, [key], "new")
    mark = proxy.log_mark()
    home.kill()
    proxy.wait_event("node_down", since=mark)
    take_out(proxy, home, lambda: other.call("CONFIG", "SET", "min-replicas-to-write", 0))
    assert client.value("GET", key) is None
