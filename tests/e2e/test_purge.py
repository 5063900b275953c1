"""What the scans around a change of ring must never delete, and never skip."""

import pytest

from harness import node_entry, ringway, wait_until
from test_failover import put, take_out

QUICK = {"interval": "50ms", "timeout": "2s", "failures": 2, "max_backoff": "100ms"}
RING, HINTS = "ringway:ring", "ringway:hints:1"
UNTHROTTLED = {"keys_per_second": 0}
KEYS = [f"{prefix}:{i}" for prefix in ("key", "session", "{tag}") for i in range(400)]


def changes(pool, spare):
    """Edits the pool, and names each edit."""
    nodes = pool["nodes"]
    nodes.append(node_entry(spare))
    yield "a node added"
    nodes[0]["weight"] = 4
    yield "a node reweighted"
    nodes[1]["name"] = "renamed"
    yield "a node renamed"
    nodes[0]["name"], nodes[1]["name"] = "first", "second"
    del nodes[2]
    yield "two renamed and one removed"
    pool["routes"] = [{"prefix": "session:", "node": "first"}]
    yield "a route added"
    del pool["routes"]
    yield "a route removed"
    for percent in (30, 100, 10):
        pool["rollout"] = {"percent": percent, "ring": {"algorithm": "rendezvous"}}
        yield f"a rollout at {percent}%"


@pytest.mark.parametrize("mode", ["cache", "store"])
@pytest.mark.parametrize("database", [0, 2])
def test_no_change_of_ring_loses_a_key_of_this_pool_or_another(lab, mode, database):
    nodes = lab.nodes(4)
    pools = {"main": lab.pool(nodes[:3], mode=mode, database=database, health=QUICK, resharding=UNTHROTTLED)}
    if database:
        pools["store"] = lab.pool(nodes, database=3)
        pools["cache"] = lab.pool(nodes, database=1, mode="cache")
        pools["plain"] = lab.pool(nodes, resharding=False)
    proxy = lab.serve({"pools": pools})
    clients = [lab.client(pool["listen"]) for pool in pools.values()]
    if not database:
        clients.append(proxy.client())
        assert clients[-1].value("SELECT", 5) == "OK"
    for client in clients:
        put(client, KEYS, "value")

    for change in changes(proxy.pool, nodes[3]):
        assert proxy.reload(), change
        assert [client.value("EXISTS", *KEYS) for client in clients] == [len(KEYS)] * len(clients), change


def remove_dead_node_and_rename_the_other(proxy):
    proxy.remove_node(proxy.nodes[0])
    proxy.pool["nodes"][0]["name"] = "renamed"
    assert proxy.reload(settle=False)


def cache_with_one_node_left(lab, **settings):
    proxy = lab.proxy(2, mode="cache", health=QUICK, **settings)
    dead, staying = proxy.nodes
    keys = proxy.keys_on(dead, 100)
    take_out(proxy, dead, dead.kill)
    return proxy, dead, staying, keys


def test_a_renamed_node_keeps_what_is_written_to_the_keys_of_a_node_given_up(lab):
    proxy, _, staying, keys = cache_with_one_node_left(lab, resharding={"keys_per_second": 1})
    put(staying.client(), [f"ballast:{i}" for i in range(2000)], "value")
    remove_dead_node_and_rename_the_other(proxy)
    wait_until(lambda: staying.value("HGET", RING, "main:forgotten"))
    wait_until(lambda: proxy.value("SET", keys[0], "value") == "OK")
    put(proxy.client(), keys, "value")

    # A proxy that takes the sweep over scans again.
    proxy.pool["resharding"] = UNTHROTTLED
    proxy.kill()
    proxy.start()
    proxy.wait_for_ring()
    assert proxy.value("EXISTS", *keys) == len(keys)


def test_so_it_does_in_a_cache_that_has_become_a_store(lab):
    proxy, dead, staying, keys = cache_with_one_node_left(lab)
    put(proxy.client(), keys, "value")
    assert staying.value("DEL", HINTS) == 1
    proxy.pool["mode"] = "store"
    remove_dead_node_and_rename_the_other(proxy)
    assert ringway("forget", proxy.path, dead.name).returncode == 0
    proxy.wait_for_ring()
    assert proxy.value("EXISTS", *keys) == len(keys)


def test_a_node_that_is_renamed_over_a_restart_keeps_its_keys(lab):
    proxy = lab.proxy(3, mode="cache", health=QUICK)
    put(proxy.client(), KEYS, "value")
    proxy.stop()
    proxy.pool["nodes"][0]["name"] = "renamed"
    proxy.start()
    proxy.wait_for_ring()
    assert proxy.value("EXISTS", *KEYS) == len(KEYS)


def test_a_node_that_forbids_select_is_scanned_all_the_same(lab):
    proxy, newcomer = lab.proxy(2, mode="cache", health=QUICK), lab.node()
    proxy.add_node(newcomer)
    proxy.write_file()
    key = proxy.key_on(newcomer)
    newcomer.call("SET", key, "stray")
    for node in proxy.nodes:
        assert node.value("ACL", "SETUSER", "default", "-select") == "OK"
    assert proxy.reload(settle=False)
    proxy.wait_event("ring_waiting", f"the scan of node {newcomer.name} ")

    assert newcomer.value("ACL", "SETUSER", "default", "+select") == "OK"
    proxy.wait_for_ring()
    assert proxy.value("GET", key) is None
