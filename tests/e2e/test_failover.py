"""A cache fails over, and never serves a value older than one that it has acknowledged."""

import threading

import pytest

from harness import Error, decode, wait_until

OK = b"+OK\r\n"
QUICK = {"interval": "50ms", "timeout": "400ms", "failures": 2, "max_backoff": "100ms"}


def cache(lab, nodes=4, **settings):
    return lab.proxy(nodes, **{"mode": "cache", "health": QUICK, **settings})


def twin_of(proxy, **changes):
    return proxy.lab.serve({"pools": {"main": {**proxy.pool, "listen": proxy.lab.address(), **changes}}})


def put(client, keys, value):
    assert client.pipeline([("SET", key, value) for key in keys]) == [OK] * len(keys)


def get(client, keys):
    return [decode(reply) for reply in client.pipeline([("GET", key) for key in keys])]


def take_out(proxy, node, how):
    mark = proxy.log_mark()
    how()
    proxy.wait_event("node_ejected", f"node {node.name}:", since=mark)


def bring_back(proxy, node, how):
    mark = proxy.log_mark()
    how()
    proxy.wait_event("node_up", f"node {node.name} ", since=mark)


def flushed(proxy):
    return len(proxy.events("node_flushed"))


@pytest.mark.threaded
def test_a_killed_node_costs_readers_its_share_of_hits_and_no_error(lab):
    proxy = cache(lab, top={"workers": 2})
    keys = [f"key:{i}" for i in range(400)]
    put(proxy.client(), keys, "v")
    victim = proxy.nodes[1]
    lost = {key.decode() for key in victim.keys()}
    done, seen = threading.Event(), set()

    def read(client):
        while not done.is_set():
            seen.update(get(client, keys[:100]))
            reply = client.value("MGET", *keys[:20])
            seen.update([reply] if isinstance(reply, Error) else reply)

    readers = [threading.Thread(target=read, args=[proxy.client()]) for _ in range(2)]
    for reader in readers:
        reader.start()
    try:
        wait_until(lambda: seen)
        take_out(proxy, victim, victim.kill)
        wait_until(lambda: None in seen)
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert seen == {b"v", None}
    assert {key for key, value in zip(keys, get(proxy.client(), keys)) if value is None} == lost


def test_a_thawed_node_has_lost_only_what_was_written_meanwhile(lab):
    proxy = cache(lab)
    home, client = proxy.nodes[0], proxy.client()
    keys = proxy.keys_on(home, 1500)
    rewritten, deleted, untouched = keys[:1200], keys[1200:1400], keys[1400:]
    for outage in range(2):
        put(client, keys, "old")
        take_out(proxy, home, home.freeze)
        put(client, rewritten, "new")
        client.value("DEL", *deleted)
        assert set(get(client, rewritten)) == {b"new"} and set(get(client, deleted + untouched)) == {None}
        assert client.value("DBSIZE") == len(client.value("KEYS", "*")) == len(rewritten)
        bring_back(proxy, home, home.thaw)
        assert set(get(client, rewritten + deleted)) == {None}, outage
        assert set(get(client, untouched)) == {b"old"}
        assert [node.keys() for node in proxy.nodes[1:]] == [set()] * 3
    assert flushed(proxy) == 0


def test_every_kind_of_write_leaves_a_hint(lab):
    proxy = cache(lab)
    home, client = proxy.nodes[0], proxy.client()
    a, b, c, d, e, f, g = proxy.keys_on(home, 7)
    put(client, [a, b, c, d, e], "old")
    client.pipeline([("RPUSH", f, "old"), ("SELECT", 2), ("SET", g, "old"), ("SELECT", 3), ("SET", g, "old"),
                     ("SELECT", 0)])
    take_out(proxy, home, home.freeze)
    replies = client.pipeline([
        ("MSET", a, 1, "other", 1), ("MULTI",), ("SET", b, 1), ("EXEC",),
        ("WATCH", c), ("MULTI",), ("SET", c, 1), ("EXEC",),
        ("EVAL", "return redis.call('SET', KEYS[1], 1)", 1, d), ("EXPIRE", e, 0), ("BLPOP", f, 0.01),
        ("SELECT", 2), ("SET", g, 1), ("MOVE", g, 3), ("SELECT", 0)])
    assert not [reply for reply in replies if b"-ERR" in reply]
    bring_back(proxy, home, home.thaw)
    assert home.keys() == set() and [home.redis(db=db).get(g) for db in (2, 3)] == [None, None]
    assert flushed(proxy) == 0


def test_a_proxy_that_starts_afterwards_settles_the_hints_first(lab):
    proxy = cache(lab)
    home = proxy.nodes[0]
    changed, kept = proxy.keys_on(home, 2)
    put(proxy.client(), [changed, kept], "old")
    take_out(proxy, home, home.freeze)
    put(proxy.client(), [changed], "new")
    proxy.kill()
    home.thaw()
    assert get(proxy.start().client(), [changed, kept]) == [None, b"old"]


def test_a_proxy_that_never_saw_the_outage_settles_its_hints(lab):
    nodes = lab.nodes(3)
    relay = lab.relay(nodes[0])
    cut_off, unaware = cache(lab, [relay, *nodes[1:]]), cache(lab, nodes)
    key = unaware.key_on(nodes[0])
    put(unaware.client(), [key], "old")
    take_out(cut_off, relay, relay.cut)
    put(cut_off.client(), [key], "new")
    wait_until(lambda: unaware.value("GET", key) is None)
    put(cut_off.client(), [key], "newer")
    put(unaware.client(), [key], "newest")
    wait_until(lambda: cut_off.value("GET", key) is None)
    assert not unaware.events("node_down") and flushed(unaware) == 0


@pytest.mark.parametrize("loss", ["evicted", "stand-in killed", "flushdb"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_node_whose_hints_are_lost_is_flushed(lab, loss, restart):
    proxy = cache(lab)
    home, client = proxy.nodes[0], proxy.client()
    key = proxy.key_on(home)
    put(client, [key], "old")
    take_out(proxy, home, home.freeze)
    if loss == "flushdb":
        assert client.call("FLUSHDB") == OK
    else:
        put(client, [key], "new")
        stand_in, = (node for node in proxy.nodes[1:] if node.keys())
        stand_in.call("DEL", "ringway:hints:1") if loss == "evicted" else stand_in.kill()
    if restart:
        proxy.kill()
        home.thaw()
        client = proxy.start().client()
    else:
        bring_back(proxy, home, home.thaw)
    assert client.value("GET", key) is None
    assert proxy.wait_event("node_flushed", home.name)
    if loss == "evicted":
        wait_until(lambda: not stand_in.keys(), "the copy to be purged")


def test_a_copy_that_no_hint_names_is_never_served(lab):
    proxy = cache(lab, 2)
    home, other = proxy.nodes
    key = proxy.key_on(home)
    other.call("SET", key, "from another time")
    take_out(proxy, home, home.kill)
    assert proxy.value("GET", key) is None


def test_a_stand_in_that_was_out_too_does_not_serve_its_old_copy(lab):
    proxy = cache(lab, 4, health={**QUICK, "interval": "200ms"})
    client = proxy.client()
    home = proxy.nodes[0]
    key = proxy.key_on(home)
    take_out(proxy, home, home.kill)
    put(client, [key], "first")
    stand_in, = (node for node in proxy.nodes[1:] if node.keys())
    take_out(proxy, stand_in, stand_in.freeze)
    put(client, [key], "second")
    assert client.value("GET", key) == b"second"
    bring_back(proxy, stand_in, stand_in.thaw)
    assert client.value("GET", key) is None
    put(client, [key], "third")
    take_out(proxy, stand_in, stand_in.kill)
    assert client.value("GET", key) is None


def test_commands_stuck_on_an_old_connection_cannot_run_later(lab):
    nodes = lab.nodes(2)
    relay = lab.relay(nodes[0])
    proxy = cache(lab, [relay, nodes[1]])
    key, client = proxy.key_on(relay), proxy.client()
    put(client, [key], "first")
    fields = nodes[0].value("CLIENT", "LIST").split()
    name, = (field for field in fields if field.startswith(b"name=ringway:"))
    straggler = nodes[0].client()
    assert straggler.call("CLIENT", "SETNAME", name[len("name="):]) == OK

    take_out(proxy, relay, relay.cut)
    bring_back(proxy, relay, relay.heal)
    assert straggler.read_to_end() == b""


def test_a_write_that_may_have_run_is_not_repeated(lab):
    nodes = lab.nodes(2)
    relay = lab.relay(nodes[0])
    proxy = cache(lab, [relay, nodes[1]])
    key, client = proxy.key_on(relay), proxy.client()
    assert client.value("INCR", key) == 1
    relay.cut(requests=False)
    assert nodes[0].name in client.value("INCR", key)
    assert (nodes[0].value("GET", key), nodes[1].value("GET", key)) == (b"2", None)


@pytest.mark.parametrize("saved", ["before the last write", "last"])
def test_a_restart_from_an_older_snapshot_is_flushed(lab, saved):
    proxy = cache(lab, 2)
    home, client = proxy.nodes[0], proxy.client()
    key = proxy.key_on(home)
    put(client, [key], "old")
    home.save()
    put(client, [key], "new")
    before = sum(map(int, home.value("HVALS", "ringway:beats:1")))
    wait_until(lambda: sum(map(int, home.value("HVALS", "ringway:beats:1"))) > before + 1)
    if saved == "last":
        home.save()
    take_out(proxy, home, home.kill)
    bring_back(proxy, home, home.start)
    assert (client.value("GET", key), flushed(proxy)) == ((b"new", 0) if saved == "last" else (None, 1))


def test_a_server_that_was_never_ours_is_not_flushed(lab):
    proxy = cache(lab, 2)
    put(proxy.client(), ["a", "b", "c", "d"], 1)
    stranger = lab.node()
    stranger.call("SET", "precious", 1)
    proxy.pool["nodes"][0]["address"] = stranger.address
    assert proxy.reload()
    assert proxy.call("SET", proxy.key_on(proxy.nodes[0]), 1) == OK
    assert b"precious" in stranger.keys()


def test_the_cap_stops_a_cascade(lab):
    proxy = cache(lab, 4, failover={"max_ejected": "25%"})
    first, second = proxy.nodes[:2]
    take_out(proxy, first, first.kill)
    second.kill()
    proxy.wait_event("node_down", second.name)
    assert f"{second.name} is unavailable" in proxy.value("GET", proxy.key_on(second))
    first.start()
    proxy.wait_event("node_ejected", second.name)
    assert proxy.value("GET", proxy.key_on(second)) is None


def test_failover_keeps_to_its_depth_and_to_a_routes_nodes(lab):
    nodes = lab.nodes(3)
    routes = [{"prefix": "pin:", "node": nodes[0].name}, {"prefix": "q:", "together": True}]
    proxy = cache(lab, nodes, routes=routes)
    off = twin_of(proxy, failover={"depth": 0})
    queue_node = lab.backends[proxy.locate(["q:1"])["q:1"]]
    take_out(proxy, nodes[0], nodes[0].kill)
    assert "unavailable" in proxy.value("SET", "pin:1", 1)
    assert "unavailable" in off.value("SET", proxy.key_on(nodes[0]), 1)
    if queue_node is not nodes[0]:
        bring_back(proxy, nodes[0], nodes[0].start)
        take_out(proxy, queue_node, queue_node.kill)
    assert "do not fail over" in proxy.value("EVAL", "return 1", 1, "q:1")


def test_a_store_never_reroutes(lab):
    proxy = lab.proxy(2, health=QUICK)
    home, other = proxy.nodes
    key = proxy.key_on(home)
    home.kill()
    proxy.wait_event("node_down")
    assert f"{home.name} is unavailable" in proxy.value("SET", key, 1)
    assert other.keys() == set()


def test_waiters_and_subscribers_follow_a_failover(lab):
    proxy = cache(lab, 2)
    home = proxy.nodes[0]
    name = proxy.key_on(home)
    waiter, subscriber = proxy.client(), proxy.client()
    subscriber.call("SUBSCRIBE", name)
    waiter.send("BLPOP", name, 0)
    wait_until(lambda: proxy.info("clients")["blocked_clients"] == "1")
    take_out(proxy, home, home.kill)
    assert subscriber.read_to_end() == b""
    proxy.call("RPUSH", name, "job")
    assert decode(waiter.read()) == [name.encode(), b"job"]

    subscriber = proxy.client()
    subscriber.call("SUBSCRIBE", name)
    assert proxy.value("PUBLISH", name, "hello") == 1
    assert decode(subscriber.read())[2] == b"hello"


def test_a_retried_read_stays_out_of_a_transaction_begun_behind_it(lab):
    relays = [lab.relay(node) for node in lab.nodes(4)]
    proxy = cache(lab, relays)
    client, key = proxy.client(), proxy.key_on(relays[0])
    put(client, [key], "v")
    relays[0].cut()
    assert client.pipeline([("GET", key), ("MULTI",), ("SET", key, "w")]) == [b"$-1\r\n", OK, b"+QUEUED\r\n"]
    assert client.value("EXEC") == ["OK"]
