"""Outages and changes of ring, as status, metrics and explain show them."""

import json
import math

from harness import ringway, wait_until
from harness.admin import Metrics, fetch, status, watched

BRISK = {"interval": "50ms"}


def pool_of(proxy):
    return status(proxy)["pools"][0]


def change_of(proxy):
    return pool_of(proxy).get("change", {})


def explain(proxy, key):
    return json.loads(ringway("explain", "--json", proxy.path, key).stdout)[0]


def test_an_ejection_and_its_hints(lab):
    proxy = watched(lab, 3, mode="cache", health=BRISK)
    node = proxy.nodes[0]
    key = proxy.key_on(node)
    node.kill()
    wait_until(lambda: pool_of(proxy)["nodes"][0]["state"] == "ejected")
    assert proxy.call("SET", key, "v") == b"+OK\r\n"
    route = explain(proxy, key)
    assert route["stand_in"] and key.encode() in lab.backends[route["node"]].keys()
    metrics = Metrics(proxy)
    assert metrics("ringway_node_ejected", node=node.name) == metrics("ringway_node_ejected") == 1
    assert metrics("ringway_ejections_total") == metrics("ringway_hints_written_total") == 1
    assert "ejections 1, hints written 1" in ringway("status", proxy.path).stdout


def test_a_change_is_shown_from_waiting_to_moving(lab):
    nodes = lab.nodes(2)
    first, second = (watched(lab, nodes, top={"version": "old"}, health=BRISK,
                             resharding={"keys_per_second": 20}) for _ in range(2))
    wait_until(lambda: len(pool_of(first)["proxies"]) == 2)
    first.client().pipeline([("SET", f"key:{i}", "v") for i in range(3000)])
    newcomer = lab.node()

    def update(proxy):
        proxy.add_node(newcomer)
        assert proxy.reload({**proxy.fleet, "version": "new"}, settle=False)

    update(first)
    wait_until(lambda: str(second.pid) in change_of(first).get("waiting_for", ""))
    wait_until(lambda: {(each["version"], each["self"], each["agrees"]) for each in pool_of(first)["proxies"]}
               == {("new", True, True), ("old", False, False)})
    assert pool_of(first)["nodes"][2]["role"] == "joining"
    assert "held up by proxy" in ringway("status", first.path).stdout
    metrics = Metrics(first)
    assert metrics("ringway_proxies_disagreeing") == metrics("ringway_reshard_blocked") == 1

    update(second)
    for proxy in (first, second):
        wait_until(lambda: change_of(proxy).get("keys_moved"))
    assert "keys moved" in ringway("status", first.path).stdout
    key = first.key_on(newcomer)
    route = explain(first, key)
    assert route["node"] == newcomer.name and route["moves_from"]["name"] in {node.name for node in nodes}
    assert first.value("GET", key) == b"v"
    metrics = Metrics(first)
    assert metrics("ringway_reshard_phase", phase="moving") == 1
    assert 0 < metrics("ringway_reshard_progress_ratio") < 1
    assert metrics("ringway_keys_moved_total") + Metrics(second)("ringway_keys_moved_total") > 0
    assert metrics("ringway_ring_requests_total", version="old") == 3000
    assert metrics("ringway_ring_requests_total", version="new", fingerprint=route["fingerprint"]) == 1


def test_forget_ends_the_wait_for_a_dead_node(lab):
    proxy = watched(lab, 3, health=BRISK)
    wait_until(lambda: pool_of(proxy)["proxies"])
    dead = proxy.nodes[2]
    key = proxy.key_on(dead)
    for name, cause in ((dead.name, "still in the fleet file"), ("nobody", "no node 'nobody'")):
        refused = ringway("forget", proxy.path, name)
        assert refused.returncode == 1 and cause in refused.stderr
    proxy.client().pipeline([("SET", f"other:{i}", "v") for i in range(300)])
    dead.kill()
    proxy.remove_node(dead)
    assert proxy.reload(settle=False)
    wait_until(lambda: "ringway forget" in change_of(proxy).get("waiting_for", ""))
    assert pool_of(proxy)["nodes"][2]["role"] == "leaving"
    wait_until(lambda: change_of(proxy)["progress"] > 0.5)
    assert change_of(proxy)["progress"] < 0.9 and "seconds_left" not in change_of(proxy)
    assert not proxy.events("move_progress", " 0 s left")
    assert "ringway forget" in fetch(proxy.fleet["admin"], "/status")[1]
    assert math.isnan(Metrics(proxy)("ringway_reshard_remaining_seconds"))
    assert ringway("forget", proxy.path, dead.name).returncode == 0
    proxy.wait_event("node_forgotten", dead.name)
    wait_until(lambda: "change" not in pool_of(proxy))
    assert proxy.call("SET", key, "v") == b"+OK\r\n"


def test_only_the_owner_reads_the_error_behind_a_stall(lab):
    proxy = watched(lab, 1, health=BRISK)
    proxy.client().pipeline([("SET", f"secret:{i}", "v") for i in range(100)])
    proxy.add_node(lab.node(args=["--rename-command", "RESTORE", ""]))
    assert proxy.reload(settle=False)
    wait_until(lambda: "says" in change_of(proxy).get("waiting_for", ""))
    proxy.wait_event("ring_waiting", "stalled")
    wait_until(lambda: proxy.info("ringway")["ring_waiting_for"])
    for public in fetch(proxy.fleet["admin"], "/status")[1], proxy.log(), str(proxy.info("ringway")):
        assert "stalled" in public and "secret" not in public
