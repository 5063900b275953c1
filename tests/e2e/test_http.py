"""The admin address: probes, status and metrics."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import node_entry, ringway, wait_until
from harness.addresses import accepts_connections, host_and_port
from harness.admin import Metrics, fetch, watched

HOSTILE = 'a"b\\c}<img/src=x/onerror=alert(1)>é'


def test_probes_and_refusals(lab):
    proxy = watched(lab, 2)
    admin = proxy.fleet["admin"]
    assert fetch(admin, "/healthz") == (200, "ok\n")
    assert fetch(admin, "/metrics", "HEAD") == (200, "")
    assert fetch(admin, "/nothing")[0] == 404
    assert fetch(admin, "/status", "POST")[0] == 405
    for node, code in zip(proxy.nodes, (200, 503)):
        key = proxy.key_on(node)
        node.kill()
        proxy.call("GET", key)
        proxy.wait_event("node_down", node.name)
        assert fetch(admin, "/readyz")[0] == code
        assert Metrics(proxy)("ringway_node_up", node=node.name) == 0
    assert fetch(admin, "/healthz")[0] == 200
    proxy.nodes[0].start()
    wait_until(lambda: fetch(admin, "/readyz") == (200, "ready\n"))


def test_counts_are_exact_across_workers_and_reloads(lab):
    proxy = watched(lab, 2, top={"workers": 2, "version": "v7"})
    node = proxy.nodes[0]
    present, absent = proxy.keys_on(node, 2)
    for client in [proxy.client() for _ in range(4)]:
        client.pipeline([("SET", present, "v"), ("GET", present), *[("GET", absent)] * 2, ("INCR", present)])
    assert proxy.reload()
    metrics = Metrics(proxy)
    assert metrics("ringway_requests_total", pool="main") == 20
    assert metrics("ringway_command_duration_seconds_count", command="get") == 12
    assert metrics("ringway_command_duration_seconds_bucket", command="get", le="+Inf") == 12
    assert metrics("ringway_command_errors_total", command="incr") == 4
    assert metrics("ringway_errors_total", cause="node_reply") == metrics("ringway_errors_total") == 4
    assert (metrics("ringway_hits_total"), metrics("ringway_misses_total")) == (4, 8)
    assert metrics("ringway_node_duration_seconds_count", node=node.name) == 20
    assert metrics("ringway_clients") == 4
    assert metrics("ringway_reloads_total", result="applied") == 1
    assert metrics("ringway_node_share_ratio") == pytest.approx(1)

    pool, = json.loads(fetch(proxy.fleet["admin"], "/status")[1])["pools"]
    assert [each["requests"] for each in pool["nodes"]] == [20, 0]
    assert set(pool["ring"]["owners"]) == {0, 1}
    assert pool["ring"]["fingerprint"] in ringway("check", proxy.path).stdout
    assert metrics("ringway_ring_info", version="v7", fingerprint=pool["ring"]["fingerprint"]) == 1


def test_metrics_pass_promtool_and_clients_cannot_add_series(lab):
    node = lab.node(password="node-secret")
    proxy = watched(lab, [node_entry(node, name=HOSTILE)], top={"version": HOSTILE + "é" * 150},
                    node_password="node-secret")
    client = proxy.client()
    client.pipeline([("GET", "first"), ("NOSUCH",)])
    before = Metrics(proxy)
    client.pipeline([command for i in range(50) for command in [("GET", f"key-secret{i}"), (f"NOSUCH{i}",)]])
    after = Metrics(proxy)
    assert [sample[:2] for sample in after.samples] == [sample[:2] for sample in before.samples]
    assert after("ringway_node_up", node=HOSTILE) == 1
    assert "secret" not in after.text + fetch(proxy.fleet["admin"], "/status")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=after.text, text=True,
                             capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_the_address_follows_reloads_and_a_taken_port_fails_the_whole_reload(lab):
    proxy = lab.proxy(1, top={"version": "one"})
    first, second, taken = lab.address(), lab.address(), lab.address()
    lab.own(socket.create_server(host_and_port(taken)))
    assert proxy.reload({**proxy.fleet, "admin": first})
    assert not proxy.reload({**proxy.fleet, "admin": taken, "version": "two"})
    assert proxy.events("reload_failed", f"admin: cannot listen on {taken}")
    assert json.loads(fetch(first, "/status")[1])["version"] == "one"
    assert proxy.reload({**proxy.fleet, "admin": second})
    assert fetch(second, "/healthz")[0] == 200 and not accepts_connections(first)
    del proxy.fleet["admin"]
    assert proxy.reload() and not accepts_connections(second)


def test_idle_connections_give_way_and_bursts_are_served(lab):
    proxy = watched(lab, 1)
    admin = proxy.fleet["admin"]
    idle = [lab.client(admin) for _ in range(40)]
    for client in idle:
        client.send_raw(b"GET /metr")
    assert fetch(admin, "/healthz")[0] == 200
    assert idle[0].read_to_end() == b""
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda path: fetch(admin, path)[0], ["/metrics", "/status"] * 40)) == {200}
    for _ in range(10):
        lab.client(admin).send_raw(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
    assert proxy.stop() == 0


def test_two_thousand_nodes_are_all_reported(lab):
    nodes = [{"name": f"n{i}", "address": str(lab.path(f"absent-{i}"))} for i in range(2048)]
    proxy = watched(lab, nodes)
    assert Metrics(proxy)("ringway_node_share_ratio") == pytest.approx(1)
    assert ringway("status", proxy.path).stdout.count(" down ") == 2048
