"""Moves over other transports and servers, and the faults that are hard to meet."""

from harness import Error, decode, node_entry, ringway, wait_until
from harness.certificates import Authority
from test_replication import group, replica_of, start_sentinel
from test_resharding import (CRAWL, assert_in_place, assert_readable, begin_move, fill, finish_move,
                             ring, start, twin_of)


def calls(node, command):
    return int(node.info("commandstats").get(f"cmdstat_{command}", "calls=0,").split(",")[0][6:])


def test_keys_move_between_nodes_that_speak_only_tls(lab):
    authority = Authority(lab, "authority")
    old, new = authority.node(), authority.node()
    proxy = start(lab, [old], node_tls={"ca": authority.certificate}, resharding=CRAWL)
    keys, large = fill(proxy, 500), bytes(range(256)) * 4000
    old.client(tls=authority.client_context()).call("CONFIG", "SET", "rdbcompression", "no")
    proxy.call("SET", "large", large)
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    assert_readable(proxy, keys[:100])
    finish_move(proxy)
    assert_readable(proxy, keys)
    assert new.client(tls=authority.client_context()).value("GET", "large") == large
    assert old.client(tls=authority.client_context()).value("KEYS", "[kl]*") == []


def test_keys_move_to_a_sentinel_group_and_off_it_again(lab):
    plain, primary = lab.nodes(2)
    replica = replica_of(lab, primary)
    proxy = start(lab, [plain])
    keys = fill(proxy, 300)
    proxy.pool["nodes"] = [group(start_sentinel(lab, primary), password="watchword")]
    assert proxy.reload()
    wait_until(lambda: len(replica.keys()) == 300)
    assert plain.keys() == set()
    proxy.pool["nodes"] = [node_entry(plain)]
    assert proxy.reload()
    assert_in_place(proxy, keys, [plain, primary])


def test_a_blocked_xread_and_open_transactions_follow_their_keys(lab):
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL)
    fill(proxy, 2000)
    proxy.client().pipeline([("XADD", "news", "1-1", "f", 1), ("XADD", "jobs", "1-1", "f", 1),
                             ("XGROUP", "CREATE", "jobs", "g", "$"), ("MSET", "{a}1", 1, "{a}2", 2, "b", 7)])
    reader, worker, queuer, watcher = (proxy.client() for _ in range(4))
    reader.send("XREAD", "BLOCK", 0, "STREAMS", "news", "$")
    worker.send("XREADGROUP", "GROUP", "g", "me", "BLOCK", 0, "STREAMS", "jobs", ">")
    wait_until(lambda: calls(old, "xlen") >= 2)
    queuer.pipeline([("MULTI",), ("INCR", "{a}1"), ("INCR", "{a}2")])
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    assert queuer.value("EXEC") == [2, 3]
    for stream, client in ("news", reader), ("jobs", worker):
        proxy.call("XADD", stream, "2-1", "f", 2)
        assert decode(client.read()) == [[stream.encode(), [[b"2-1", [b"f", b"2"]]]]]
    watcher.call("WATCH", "b")
    finish_move(proxy)
    assert watcher.pipeline([("MULTI",), ("INCR", "b"), ("EXEC",)])[2] == b"*1\r\n:8\r\n"


def test_large_keys_move_whole_and_count_for_more_in_the_pace(lab):
    old, new = lab.nodes(2, args=["--rdbcompression", "no"])
    proxy = start(lab, [old], resharding={"keys_per_second": 100})
    for i in range(12):
        proxy.call("SETRANGE", f"large:{i}", 3_000_000, i)
    proxy.call("EVAL", "for i=1,100000 do redis.call('ZADD',KEYS[1],i,i) end", 1, "scores")
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    wait_until(lambda: int(ring(proxy)["move_keys"]) > 0)
    asked = calls(old, "pubsub|channels")
    wait_until(lambda: calls(old, "pubsub|channels") > asked + 15)
    assert len(old.keys()) > 5
    assert proxy.value("ZCARD", "scores") == 100000
    finish_move(proxy)
    assert [proxy.value("GETRANGE", f"large:{i}", 3_000_000, -1) for i in range(12)] == [
        b"%d" % i for i in range(12)]


def test_a_target_that_evicts_the_claims_stalls_the_move_and_no_request(lab):
    old = lab.node(args=["--rdbcompression", "no"])
    new = lab.node(args=["--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"])
    proxy = start(lab, [old])
    proxy.call("SETRANGE", "large", 2_000_000, "x")
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    wait_until(lambda: f"because node {new.name} " in ring(proxy)["ring_waiting_for"])
    assert proxy.value("STRLEN", "large") == 2_000_001
    new.call("CONFIG", "SET", "maxmemory", 0)
    proxy.wait_for_ring()
    assert new.value("STRLEN", "large") == 2_000_001


def test_no_claim_outlives_the_move(lab):
    """One that did would let a slow mover overwrite what a client has written since."""
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL)
    fill(proxy, 300)
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    for database in 0, 5:
        new.redis(db=database).hset("ringway:claims:1", "key", "of a mover that died")
    finish_move(proxy)
    assert not any(new.redis(db=database).exists("ringway:claims:1") for database in (0, 5))


def test_reading_a_key_that_is_not_on_its_source_writes_nothing(lab):
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL)
    fill(proxy, 2000)
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    client, before = proxy.client(), (calls(new, "hdel"), calls(old, "exists"))
    assert not any(client.value("GET", f"absent:{i % 200}") for i in range(600))
    assert calls(new, "hdel") - before[0] < 50 and calls(old, "exists") - before[1] < 300


def test_a_proxy_that_the_nodes_have_dropped_reads_the_ring_again(lab):
    proxy = start(lab, 2)
    dropped = twin_of(proxy, {**proxy.pool, "health": {"interval": "1h", "window": "24h", "timeout": "1m"}})
    keys = fill(dropped, 200)
    dropped.freeze()
    for node in proxy.nodes:
        node.call("CLIENT", "KILL", "TYPE", "pubsub")
    proxy.add_node(lab.node())
    assert proxy.reload()
    dropped.thaw()
    wait_until(lambda: ring(dropped)["ring_fingerprint"] == ring(proxy)["ring_fingerprint"])
    assert_readable(dropped, keys)


def test_a_rollout_moves_only_what_is_in_its_scope(lab):
    proxy = start(lab, 2)
    keys = fill(proxy, 300, "in:") + fill(proxy, 300, "out:")
    new = lab.node()
    nodes = [*proxy.pool["nodes"], node_entry(new)]
    proxy.pool["rollout"] = {"percent": 100, "prefixes": ["in:"], "nodes": nodes}
    assert proxy.reload()
    assert new.keys("in:*") and not new.keys("out:*")
    del proxy.pool["rollout"]
    proxy.pool["nodes"] = nodes
    assert proxy.reload()
    assert_in_place(proxy, keys, proxy.nodes)


def test_a_rolling_restart_carries_a_change_through(lab):
    first = start(lab, 2)
    proxies = [first, twin_of(first), twin_of(first)]
    keys = fill(first, 300)
    leaving, new = first.nodes[0], lab.node()
    for proxy in proxies:
        assert proxy.stop() == 0
        proxy.remove_node(leaving)
        proxy.add_node(new)
        proxy.start()
        for each in proxies:
            assert_readable(each, keys)
    first.wait_for_ring()
    assert_in_place(first, keys, [leaving, *first.nodes])


def test_the_steps_that_requests_wait_for_send_no_layout(lab):
    proxy = start(lab, 2)
    proxy.add_node(lab.node())
    monitor = proxy.nodes[0].client()
    monitor.call("MONITOR")
    assert proxy.reload()
    proxy.nodes[0].call("ECHO", "the end")
    lines = list(iter(lambda: b"the end" in (line := monitor.read()) or line, True))
    written = [sum(b'lua] "HSET"' in line and field in line for line in lines)
               for field in (b"main:head", b"main:from")]
    assert written == [4, 2]


def test_a_script_on_a_together_route_shuts_out_slow_movers_of_that_route_only(lab):
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL, routes=[{"prefix": "q:", "together": True}])
    fill(proxy, 300)
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    new.call("HSET", "ringway:claims:1", "q:undeclared", "token", "other", "token")
    assert proxy.value("EVAL", "return 1", 1, "q:0") == 1
    assert new.value("HMGET", "ringway:claims:1", "q:undeclared", "other") == [None, b"token"]


def test_a_stalled_move_ends_a_transaction_and_costs_a_pipeline_one_try_a_key(lab):
    old, new = lab.node(), lab.node(args=["--rename-command", "RESTORE", ""])
    proxy = start(lab, [old], resharding=CRAWL, routes=[{"prefix": "q:", "together": True}])
    keys = fill(proxy, 300, "q:")
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    *_, executed, after = proxy.client().pipeline([("MULTI",), ("EVAL", "return 1", 1, "q:0"), ("EXEC",),
                                                   ("PING",)])
    assert isinstance(decode(executed), Error) and after == b"+PONG\r\n"
    before = calls(old, "dump")
    assert_readable(proxy, keys)
    assert calls(old, "dump") - before < 3000


def test_sort_finds_the_keys_that_its_patterns_name(lab):
    old, new = lab.nodes(2)
    proxy = start(lab, [old], resharding=CRAWL)
    fill(proxy, 2000)
    for tag in "ab":
        proxy.call("RPUSH", f"{{{tag}}}", 1, 2)
        proxy.call("MSET", f"{{{tag}}}w1", 9, f"{{{tag}}}w2", 8, f"{{{tag}}}v1", "x", f"{{{tag}}}v2", "y")
    proxy.pool["nodes"] = [node_entry(new)]
    begin_move(proxy)
    assert proxy.value("SORT", "{a}", "BY", "{a}w*", "GET", "{a}v*") == [b"y", b"x"]
    replies = proxy.client().pipeline([("MULTI",), ("SORT", "{b}", "BY", "{b}w*", "GET", "{b}v*"), ("EXEC",)])
    assert decode(replies[2]) == [[b"y", b"x"]]


def test_forget_lapses_when_the_node_comes_back(lab):
    proxy = start(lab, 2)
    behind = twin_of(proxy)
    keys = fill(proxy, 100)
    leaving = proxy.nodes[0]
    leaving.save()
    proxy.remove_node(leaving)
    assert proxy.reload(settle=False)

    def after(action, event):
        mark = proxy.log_mark()
        action()
        proxy.wait_event(event, since=mark)

    after(leaving.kill, "node_down")
    assert ringway("forget", proxy.path, leaving.name).returncode == 0
    after(leaving.start, "node_up")
    after(leaving.kill, "node_down")
    behind.kill()
    wait_until(lambda: "ringway forget" in ring(proxy)["ring_waiting_for"])
    leaving.start()
    proxy.wait_for_ring()
    assert_readable(proxy, keys)
