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


def test_settling_a_hint_refuses_a_mover_that_still_carries_the_old_value(lab):
    home, other = lab.node("a"), lab.node("b")
    other.redis().zadd(HINTS, {b"@a": 0, b"ha\x003\x00hinted": 0})
    other.redis(db=3).hset("ringway:claims:1", mapping={"hinted": "1", "other": "2"})
    proxy = cache(lab, [home, other])
    assert proxy.value("GET", proxy.key_on(home)) is None
    assert other.redis(db=3).hkeys("ringway:claims:1") == [b"other"]


def test_settling_a_hint_reaches_an_owner_that_the_old_value_has_moved_to(lab):
    proxy = cache(lab, 3)
    home, holder, owner = proxy.nodes
    hinted, other = proxy.keys_on(owner, 2)
    put(proxy.client(), [hinted, other], "old")
    holder.redis().zadd(HINTS, {f"@{home.name}": 0, f"h{home.name}\x000\x00{hinted}": 0})
    wait_until(lambda: len(members(holder)) == 1)
    assert get(proxy.client(), [hinted, other]) == [None, b"old"]


def test_a_stand_in_that_dies_is_noted_again_for_a_peer_that_cleared_its_note(lab):
    proxy = cache(lab)
    home, stand_in, witness = proxy.nodes[:3]
    take_out(proxy, home, home.freeze)
    note, = (each for each in members(witness) if each.startswith(f"p{home.name}\0s{stand_in.name}".encode()))
    wait_until(lambda: witness.value("ZREM", HINTS, note) == 0)
    stand_in.kill()
    wait_until(lambda: note in members(witness))
    home.thaw()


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


def forbid_clients_keys(node):
    """Hints can still be kept, but no scan can delete what it finds."""
    assert node.value("ACL", "SETUSER", "default", "resetkeys", "~ringway:*") == "OK"


def allow_all_keys(node):
    assert node.value("ACL", "SETUSER", "default", "allkeys") == "OK"


def write_in_outage_and_lose_hints(proxy, client, home, stand_in, keys):
    take_out(proxy, home, home.kill)
    put(client, keys, "old")
    assert stand_in.value("DEL", HINTS) == 1


@pytest.mark.parametrize("restart", [False, True])
def test_copies_that_outlast_their_homes_return_do_not_come_back_with_a_later_ring(lab, restart):
    proxy = cache(lab, 2)
    home, stand_in = proxy.nodes
    keys = proxy.keys_on(home, 3000)
    write_in_outage_and_lose_hints(proxy, proxy.client(), home, stand_in, keys)
    forbid_clients_keys(stand_in)
    bring_back(proxy, home, home.start)
    proxy.wait_event("recovery_failed")
    proxy.value("DEL", *keys)
    if restart:
        proxy.kill()
        proxy.start()
    allow_all_keys(stand_in)

    proxy.remove_node(home)
    assert proxy.reload()
    assert proxy.value("EXISTS", *keys) == 0


def begin_slow_move(lab, proxy):
    """Adds a node. The sweep has so much to do that it gets to few of the test's keys."""
    put(proxy.client(), [f"ballast:{i}" for i in range(2000)], "value")
    newcomer = lab.node()
    proxy.pool["resharding"] = {"keys_per_second": 1}
    proxy.add_node(newcomer)
    assert proxy.reload(settle=False)
    wait_until(lambda: proxy.info("ringway")["ring_phase"] == "moving")
    return newcomer


def finish_move(proxy):
    proxy.pool["resharding"] = {"keys_per_second": 0}
    assert proxy.reload(settle=False)
    proxy.wait_for_ring()


def test_nor_do_those_of_a_home_that_returns_in_mid_move(lab):
    proxy = cache(lab, 2)
    home, stand_in = proxy.nodes
    client, at_home = proxy.client(), proxy.keys_on(home, 100)
    newcomer = begin_slow_move(lab, proxy)
    keys = [key for key, owner in proxy.locate(at_home).items() if owner == home.name]
    write_in_outage_and_lose_hints(proxy, client, home, stand_in, keys)
    bring_back(proxy, home, home.start)
    client.value("DEL", *keys)
    finish_move(proxy)

    proxy.remove_node(home)
    proxy.remove_node(newcomer)
    assert proxy.reload()
    assert client.value("EXISTS", *keys) == 0


@pytest.mark.parametrize("turns_round", [False, True])
def test_a_copy_on_a_keys_old_owner_does_not_replace_a_later_write(lab, turns_round):
    proxy = cache(lab, 1)
    source, client = proxy.nodes[0], proxy.client()
    target = begin_slow_move(lab, proxy)
    keys = proxy.keys_on(target, 100)
    put(client, keys, "moved")
    write_in_outage_and_lose_hints(proxy, client, target, source, keys)
    bring_back(proxy, target, target.start)
    put(client, keys, "new")

    if turns_round:
        proxy.remove_node(target)
    finish_move(proxy)
    assert set(get(client, keys)) == {b"new"}


def test_hints_that_are_lost_after_a_node_was_scanned_have_it_scanned_again(lab):
    proxy = cache(lab, 3)
    home, *others = proxy.nodes
    client, at_home = proxy.client(), proxy.keys_on(home, 100)
    proxy.remove_node(home)
    for node in others:
        node.call("MSET", *(word for key in at_home for word in (key, "stray")))
        forbid_clients_keys(node)
    assert proxy.reload(settle=False)
    waiting = proxy.wait_event("ring_waiting", "the scan of node ")
    first, second = sorted(others, key=lambda node: f"node {node.name} " not in waiting)
    allow_all_keys(first)
    proxy.wait_event("ring_waiting", f"the scan of node {second.name} ")

    keys = [key for key, owner in proxy.locate(at_home).items() if owner == first.name]
    write_in_outage_and_lose_hints(proxy, client, home, first, keys)
    forbid_clients_keys(first)
    bring_back(proxy, home, home.start)
    proxy.wait_event("recovery_failed")
    client.value("DEL", *keys)
    for node in others:
        allow_all_keys(node)
    proxy.wait_for_ring()
    assert client.value("EXISTS", *at_home) == 0


def test_no_proxy_begins_a_move_before_the_scan_is_done(lab):
    nodes = lab.nodes(2)
    leaving, staying = nodes
    proxies = [cache(lab, nodes) for _ in range(3)]
    key = proxies[0].key_on(leaving)
    staying.call("SET", key, "stray")
    forbid_clients_keys(staying)
    for proxy in proxies:
        proxy.remove_node(leaving)
        assert proxy.reload(settle=False)
    for proxy in proxies:
        proxy.wait_event("ring_waiting", "scan")
    scanner, = (proxy for proxy in proxies if proxy.events("ring_waiting", "the scan of node "))
    scanner.kill()
    proxies.remove(scanner)
    wait_until(lambda: any(proxy.events("ring_waiting", "the scan of node ") for proxy in proxies))
    assert {proxy.info("ringway")["ring_phase"] for proxy in proxies} == {"preparing"}

    allow_all_keys(staying)
    for proxy in proxies:
        proxy.wait_for_ring()
        assert proxy.value("GET", key) is None


@pytest.mark.parametrize("mode", ["cache", "store"])
def test_a_new_owner_loses_only_the_strays_that_it_would_serve_and_only_in_a_cache(lab, mode):
    proxy, newcomer = lab.proxy(2, mode=mode, health=QUICK), lab.node()
    keys = [f"key:{i}" for i in range(300)]
    put(proxy.client(), keys, "value")
    proxy.add_node(newcomer)
    proxy.write_file()
    its_own, anothers = proxy.key_on(newcomer, "stray:"), proxy.key_on(proxy.nodes[0], "stray:")
    newcomer.call("MSET", its_own, "stray", anothers, "stray")
    assert proxy.reload()
    assert newcomer.value("MGET", its_own, anothers) == [b"stray" if mode == "store" else None, b"stray"]
    assert proxy.value("EXISTS", *keys) == len(keys)


def test_a_cache_node_that_is_renamed_keeps_its_keys(lab):
    proxy = cache(lab, 2)
    keys = [f"key:{i}" for i in range(300)]
    put(proxy.client(), keys, "value")
    proxy.pool["nodes"][0]["name"] = "renamed"
    assert proxy.reload()
    assert proxy.value("EXISTS", *keys) == len(keys)
