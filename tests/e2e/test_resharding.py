"""A change of ring moves the keys, and clients notice nothing."""

import contextlib
import copy
import threading

import pytest

from harness import Error, decode, node_entry, wait_until

OK = b"+OK\r\n"
QUICK = {"interval": "50ms", "timeout": "2s", "failures": 2, "max_backoff": "100ms"}
CRAWL = {"keys_per_second": 1}


def start(lab, nodes=3, **settings):
    return lab.proxy(nodes, **{"health": QUICK, **settings})


def twin_of(proxy, pool=None):
    pool = {**copy.deepcopy(pool or proxy.pool), "listen": proxy.lab.address()}
    return proxy.lab.serve({**proxy.fleet, "pools": {"main": pool}})


def ring(proxy):
    return proxy.info("ringway")


def wait_for_phase(proxy, phase):
    wait_until(lambda: ring(proxy).get("ring_phase") == phase, f"phase {phase}")


def begin_move(*proxies):
    for proxy in proxies:
        assert proxy.reload(settle=False)
    for proxy in proxies:
        wait_for_phase(proxy, "moving")


def finish_move(*proxies):
    for proxy in proxies:
        proxy.pool["resharding"] = {"keys_per_second": 0}
        assert proxy.reload(settle=False)
    for proxy in proxies:
        proxy.wait_for_ring()


def fill(proxy, count, prefix="key:"):
    keys = [f"{prefix}{i}" for i in range(count)]
    assert proxy.client().pipeline([("SET", key, key, "EX", 5000) for key in keys]) == [OK] * count
    return keys


def assert_in_place(proxy, keys, nodes):
    found = sorted((key.decode(), node.name) for node in nodes for key in node.keys())
    assert found == sorted(proxy.locate(keys).items())


def assert_readable(proxy, keys):
    assert [decode(reply) for reply in proxy.client().pipeline([("GET", key) for key in keys])] == [
        key.encode() for key in keys]


def moving_keys(proxy, node, count, prefix="moving:"):
    """Keys that the edited file gives to `node`."""
    proxy.write_file()
    return proxy.keys_on(node, count, prefix)


@contextlib.contextmanager
def running(*loops):
    """Calls each function over and over on a thread of its own, and raises what any of them raised."""
    done, failures = threading.Event(), []

    def repeat(loop):
        try:
            while not done.is_set() and loop() is not False:
                pass
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[loop]) for loop in loops]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]


@pytest.mark.threaded
@pytest.mark.parametrize("mode", ["store", "cache"])
def test_growing_and_shrinking_under_load_misses_nothing(lab, mode):
    nodes = lab.nodes(12)
    proxy = start(lab, nodes[:8], mode=mode, top={"workers": 2})
    keys = fill(proxy, 3000)
    reader, writer, turns = proxy.client(), proxy.client(), [0, 0]

    def read():
        turns[0] += 1
        some = keys[turns[0] % 100::100]
        assert reader.value("MGET", *some) == [key.encode() for key in some]
        assert reader.value("GET", keys[turns[0] * 7 % 3000]) is not None

    def write():
        turns[1] += 1
        key = keys[turns[1] * 13 % 3000]
        replies = writer.pipeline([("DEL", "gone:" + key), ("SET", key, key, "XX", "KEEPTTL")])
        assert replies == [b":0\r\n", OK]

    with running(read, write):
        for members in nodes, nodes[3:9]:
            proxy.pool["nodes"] = [node_entry(node) for node in members]
            assert proxy.reload()
    assert_in_place(proxy, keys, nodes)
    assert all(4900 < decode(ttl) <= 5000 for ttl in reader.pipeline([("TTL", key) for key in keys]))
    assert nodes[0].value("EXISTS", "ringway:ring") == 0 and min(turns) > 1


@pytest.mark.threaded
def test_counts_stay_exact_while_proxies_reload_apart_and_one_is_killed(lab):
    first = start(lab, resharding={"keys_per_second": 300})
    second = twin_of(first)
    keys = [f"count:{i}" for i in range(300)]
    acknowledged, in_doubt = [[0] * len(keys), [0] * len(keys)], set()

    def counter(client, counts):
        def count():
            at = sum(counts) * 7 % len(keys)
            try:
                assert isinstance(client.value("INCR", keys[at]), int)
            except ConnectionError:
                in_doubt.add(at)
                return False
            counts[at] += 1
        return count

    def let_count():
        before = sum(acknowledged[0])
        wait_until(lambda: sum(acknowledged[0]) > before + 300)

    joining = lab.nodes(2)
    with running(counter(first.client(), acknowledged[0]), counter(second.client(), acknowledged[1])):
        for proxy in first, second:
            let_count()
            assert ring(first)["ring_phase"] == "stable" and joining[0].keys() == set()
            for node in joining:
                proxy.add_node(node)
            assert proxy.reload(settle=False)
        second.wait_event("ring_changing", "moving")
        second.kill()
        first.wait_for_ring()
        let_count()
    for at, value in enumerate(first.value("MGET", *keys)):
        assert int(value) - acknowledged[0][at] - acknowledged[1][at] in ((0, 1) if at in in_doubt else (0,))
    assert_in_place(first, keys, first.nodes)


def test_a_key_moves_before_its_first_command_with_its_type_and_database(lab):
    proxy = start(lab, resharding=CRAWL)
    old, new = proxy.nodes, lab.node()
    proxy.add_node(new)
    a, b, c, d, e, f = moving_keys(proxy, new, 6)
    client = proxy.client(protocol=3)
    fill(proxy, 300)
    client.pipeline([("HSET", a, "f", 1), ("XADD", b, "1-1", "f", 1), ("XGROUP", "CREATE", b, "g", 0),
                     ("MSET", c, 1, d, 5, e, "here", f, "x" * 3000000), ("SELECT", 4),
                     ("ZADD", a, 2, "m"), ("PEXPIRE", a, 900000), ("SET", e, "there"), ("SELECT", 0)])
    begin_move(proxy)
    assert client.value("HINCRBY", a, "f", 1) == 2 and new.value("HGET", a, "f") == b"2"
    assert client.value("XINFO", "GROUPS", b)[0][b"name"] == b"g"
    assert client.pipeline([("DEL", c), ("GET", c), ("MOVE", e, 4), ("STRLEN", f)]) == [
        b":1\r\n", b"_\r\n", b":0\r\n", b":3000000\r\n"]
    assert client.pipeline([("WATCH", d), ("MULTI",), ("INCR", d), ("EXEC",)])[3] == b"*1\r\n:6\r\n"
    finish_move(proxy)
    assert new.redis(db=4).zscore(a, "m") == 2 and 800000 < new.redis(db=4).pttl(a) <= 900000
    assert client.value("GET", c) is None
    assert not [node for node in old if node.redis(db=4).dbsize()]


def test_a_slow_mover_does_not_bring_a_deleted_key_back(lab):
    source, target = lab.nodes(2)
    relay = lab.relay(source)
    quick = start(lab, [source], resharding=CRAWL, health={"interval": "50ms", "timeout": "20s"})
    slow = twin_of(quick, {**quick.pool, "nodes": [node_entry(relay)]})
    fill(quick, 1000)
    for proxy in quick, slow:
        proxy.add_node(target)
    key, = moving_keys(quick, target, 1)
    quick.call("SET", key, "old")
    begin_move(quick, slow)

    # Its claim is made and its dump is taken, but the dump is held up on the way back.
    def dumps():
        return int(source.info("commandstats").get("cmdstat_dump", "calls=0,").split(",")[0][6:])

    held = relay.hold_replies_containing(b"old")
    before, reader = dumps(), slow.client()
    reader.send("GET", key)
    wait_until(lambda: dumps() > before and held.is_set())
    assert quick.value("DEL", key) == 1
    relay.heal()
    assert reader.read() == b"$-1\r\n"
    assert quick.value("GET", key) is None


def test_scripts_on_a_together_route_find_the_keys_they_do_not_declare(lab):
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL, routes=[{"prefix": "q[1]:", "together": True}])
    fill(proxy, 2000, "q[1]:")
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    count = "local n=0 for i=0,1999 do n=n+redis.call('EXISTS','q[1]:'..i) end return n"
    assert proxy.value("EVAL", count, 1, "q[1]:0") == 2000


def test_waiters_subscribers_watchers_and_scans_carry_on(lab):
    proxy = start(lab, 2, resharding={"keys_per_second": 3000})
    other = twin_of(proxy)
    keys = fill(proxy, 3000)
    new = lab.node()
    for each in proxy, other:
        each.add_node(new)
    name, watched = moving_keys(proxy, new, 2)
    waiter, subscriber, patterned, watcher, scanner, publisher = (
        *(proxy.client() for _ in range(5)), other.client())
    waiter.send("BLPOP", name, 0)
    subscriber.call("SUBSCRIBE", name)
    patterned.call("PSUBSCRIBE", "moving:*")
    watcher.call("WATCH", watched)
    sent, scans = [], []

    def publish():
        assert publisher.value("PUBLISH", name, len(sent)) == 2
        sent.append(b"%d" % len(sent))

    def scan():
        seen, cursor = set(), None
        while cursor != b"0":
            cursor, batch = scanner.value("SCAN", cursor or 0, "COUNT", 100)
            seen.update(batch)
        scans.extend([len(seen), len(scanner.value("KEYS", "key:*"))])

    with running(publish, scan):
        assert proxy.reload(settle=False) and other.reload()
        proxy.wait_for_ring()
    assert set(scans) == {len(keys)}
    for listener in subscriber, patterned:
        assert sorted(decode(listener.read())[-1] for _ in sent) == sorted(sent)
    other.call("SET", watched, 1)
    assert watcher.pipeline([("MULTI",), ("SET", watched, 2), ("EXEC",)])[2] == b"*-1\r\n"
    other.call("RPUSH", name, "job")
    assert decode(waiter.read()) == [name.encode(), b"job"]


def test_a_change_waits_for_every_proxy_and_names_the_one_it_waits_for(lab):
    proxy = start(lab, top={"version": "v1"})
    behind = twin_of(proxy)
    keys = fill(proxy, 200)
    old_pool = copy.deepcopy(proxy.pool)
    proxy.add_node(lab.node())
    ahead = twin_of(proxy)
    assert proxy.reload(settle=False)
    wait_until(lambda: f"/{behind.pid}, whose file (version 'v1')" in ring(proxy)["ring_waiting_for"])
    assert_readable(ahead, keys)
    assert ring(ahead)["live_proxies"] == "3" and proxy.nodes[-1].keys() == set()

    behind.kill()
    proxy.wait_for_ring()
    ahead.wait_for_ring()
    late = twin_of(proxy, old_pool)
    assert_readable(late, keys)
    assert_in_place(proxy, keys, proxy.nodes)


def test_a_restart_with_a_new_file_or_in_mid_move_carries_on(lab):
    proxy = start(lab, 2, resharding=CRAWL)
    keys = fill(proxy, 500)
    old = proxy.nodes
    proxy.kill()
    proxy.pool["nodes"] = [node_entry(node) for node in [old[1], *lab.nodes(2)]]
    wait_for_phase(proxy.start(), "moving")
    assert_readable(proxy, keys[:100])
    proxy.kill()
    assert_readable(proxy.start(), keys[50:200])
    finish_move(proxy)
    assert_in_place(proxy, keys, [old[0], *proxy.nodes])


@pytest.mark.parametrize("second_change", ["the old file", "another ring"])
def test_a_second_change_in_mid_move_is_safe(lab, second_change):
    proxy = start(lab, resharding=CRAWL)
    keys = fill(proxy, 600)
    new = lab.node()
    proxy.add_node(new)
    begin_move(proxy)
    assert_readable(proxy, keys[:300])
    assert proxy.value("DEL", *keys[200:400]) == 200
    if second_change == "the old file":
        proxy.remove_node(new)
        assert proxy.reload(settle=False)
        proxy.wait_event("ring_changing", "turning")
    else:
        proxy.pool["ring"] = {"algorithm": "rendezvous"}
        assert proxy.reload(settle=False)
    finish_move(proxy)
    assert_in_place(proxy, keys[:200] + keys[400:], {new, *proxy.nodes})


def test_a_full_target_stalls_the_move_and_loses_nothing(lab):
    proxy = start(lab, 2)
    keys = fill(proxy, 300)
    new = lab.node(args=["--maxmemory", 1])
    proxy.add_node(new)
    begin_move(proxy)
    wait_until(lambda: f"node {new.name} says: OOM" in ring(proxy)["ring_waiting_for"])
    assert_readable(proxy, keys)
    assert "OOM" in proxy.value("APPEND", proxy.key_on(new), "x")
    new.call("CONFIG", "SET", "maxmemory", 0)
    proxy.wait_for_ring()
    assert_in_place(proxy, keys, proxy.nodes)
    assert_readable(proxy, keys)


def test_a_target_that_cannot_restore_stalls_the_move_until_it_is_taken_out(lab):
    proxy = start(lab, 2)
    keys = fill(proxy, 300)
    new = lab.node(args=["--rename-command", "RESTORE", ""])
    proxy.add_node(new)
    begin_move(proxy)
    wait_until(lambda: f"node {new.name} says" in ring(proxy)["ring_waiting_for"])
    assert_readable(proxy, keys)
    proxy.remove_node(new)
    proxy.add_node(lab.node())
    assert proxy.reload()
    assert_in_place(proxy, keys, proxy.nodes)


def test_keys_that_are_not_ours_stay_and_a_renamed_node_keeps_its_own(lab):
    proxy = start(lab, 2)
    first, second = proxy.nodes
    keys = fill(proxy, 300)
    foreign = proxy.keys_on(second, 50, "foreign:")
    first.client().pipeline([("SET", key, 1) for key in foreign])
    proxy.pool["nodes"][0]["name"] = "renamed"
    assert proxy.reload()
    assert_readable(proxy, keys)
    assert len(first.keys("foreign:*")) == 50 and len(first.keys("key:*")) + len(second.keys()) == 300


def test_moving_can_be_turned_off(lab):
    proxy = start(lab, 1, resharding={"enabled": False})
    keys = fill(proxy, 100)
    proxy.add_node(lab.node())
    assert proxy.reload()
    assert 0 < proxy.value("EXISTS", *keys) < 100 and len(proxy.nodes[0].keys()) == 100


def test_a_dead_node_that_leaves_a_cache_is_given_up_and_flushed_if_it_rejoins(lab):
    proxy = start(lab, mode="cache")
    keys = fill(proxy, 200)
    dead = proxy.nodes[0]
    lost = sorted(key.decode() for key in dead.keys())
    dead.save()
    dead.kill()
    proxy.remove_node(dead)
    assert proxy.reload()
    assert proxy.value("EXISTS", *keys) == len(keys) - len(lost)
    assert proxy.value("DEL", *lost) == 0
    proxy.add_node(dead.start())
    assert proxy.reload()
    assert proxy.value("EXISTS", *lost) == 0


def test_a_cache_source_that_fails_in_mid_move_brings_no_old_value(lab):
    proxy = start(lab, 2, mode="cache", resharding=CRAWL, health={**QUICK, "timeout": "400ms"})
    keys = fill(proxy, 400)
    source = proxy.nodes[0]
    its_own = sorted(key.decode() for key in source.keys())
    for node in lab.nodes(2):
        proxy.add_node(node)
    begin_move(proxy)
    source.freeze()
    proxy.wait_event("node_ejected")
    changed = its_own[::2]
    assert not isinstance(proxy.value("DEL", *changed), Error)
    source.thaw()
    finish_move(proxy)
    assert proxy.value("EXISTS", *changed) == 0
    assert_readable(proxy, [key for key in keys if key not in changed])


@pytest.mark.parametrize("database, pool_database", [(0, 0), (3, 0), (0, 5)])
def test_a_mover_keeps_what_a_proxy_with_the_source_out_has_written(lab, database, pool_database):
    proxy = start(lab, 1, mode="cache", resharding=CRAWL, database=pool_database)
    source, target, stored_in = proxy.nodes[0], lab.node(), database or pool_database
    client = proxy.redis(db=database)
    keys = [f"key:{i}" for i in range(2000)]
    client.mset(dict.fromkeys(keys, "old"))
    proxy.add_node(target)
    begin_move(proxy)
    moving = [key for key, owner in proxy.locate(keys).items() if owner == target.name][:60]
    written, deleted, untouched = moving[:20], moving[20:40], moving[40:]
    # Without the mark of an outage, nobody settles these hints.
    with target.redis(db=pool_database) as records, target.redis(db=stored_in) as data:
        hints = (f"h{source.name}\0{stored_in}\0{key}" for key in written + deleted)
        records.zadd("ringway:hints:1", dict.fromkeys(hints, 0))
        data.mset(dict.fromkeys(written, "new"))
        data.delete(*deleted)
    assert client.mget(written + deleted + untouched) == [b"new"] * 20 + [None] * 20 + [b"old"] * 20
    wait_until(lambda: source.redis(db=stored_in).exists(*moving) == 0)


def test_a_rollout_moves_only_the_further_keys_and_rolls_back(lab):
    proxy = start(lab, 2)
    keys = fill(proxy, 2000)
    new = lab.node()
    on_new = []
    for percent in 20, 60, 0:
        proxy.pool["rollout"] = {"percent": percent, "nodes": [*proxy.pool["nodes"], node_entry(new)]}
        assert proxy.reload()
        assert_in_place(proxy, keys, [new, *proxy.nodes])
        on_new.append(new.keys())
    assert on_new[0] < on_new[1] and not on_new[2]
    assert 90 < len(on_new[0]) < 180 and 330 < len(on_new[1]) < 470


def test_leaving_a_twemproxy_ring(lab):
    proxy = start(lab, 3, ring={"algorithm": "twemproxy"}, database=3)
    keys = fill(proxy, 500)
    del proxy.pool["ring"]
    assert proxy.reload()
    assert_readable(proxy, keys)
    assert proxy.value("DBSIZE") == 500


def test_a_flush_in_mid_move_leaves_no_key_and_the_record_comes_back(lab):
    proxy = start(lab, 2, resharding=CRAWL)
    keys = fill(proxy, 300)
    proxy.add_node(lab.node())
    begin_move(proxy)
    assert proxy.call("FLUSHALL") == OK
    assert proxy.value("EXISTS", *keys) == 0
    wait_until(lambda: all(node.value("EXISTS", "ringway:ring") for node in proxy.nodes))


@pytest.mark.parametrize("field, value", [("head", "nonsense"), ("from", "nodes: 7")])
def test_a_damaged_record_is_replaced_and_holds_no_secret(lab, field, value):
    proxy = start(lab, lab.nodes(2, password="hunter2"), node_password="hunter2")
    keys = fill(proxy, 50)
    record = proxy.nodes[0].value("HGETALL", "ringway:ring")
    assert record and b"hunter2" not in b"".join(record)
    proxy.kill()
    for node in proxy.nodes:
        node.call("HSET", "ringway:ring", f"main:{field}", value)
    assert_readable(proxy.start(), keys)
    wait_until(lambda: proxy.nodes[1].value("HGET", "ringway:ring", f"main:{field}") != value.encode())


def test_a_frozen_proxy_holds_a_change_up_but_no_request(lab):
    proxy = start(lab, 2)
    frozen = twin_of(proxy)
    keys = fill(proxy, 100)
    new = lab.node()
    frozen.add_node(new)
    proxy.add_node(new)
    assert frozen.reload(settle=False)
    wait_until(lambda: "whose file" in ring(proxy)["ring_waiting_for"])
    frozen.freeze()
    assert proxy.reload(settle=False)
    wait_until(lambda: f"/{frozen.pid}, which has not" in ring(proxy)["ring_waiting_for"])
    assert_readable(proxy, keys)
    frozen.thaw()
    proxy.wait_for_ring()
    assert_readable(frozen, keys)
