"""Start-up, SIGHUP, the file watch and SIGTERM."""

import os
import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness import Error, encode, ringway, wait_until
from harness.addresses import accepts_connections, host_and_port
from harness.certificates import Authority
from harness.load import Load


def connections_to(node):
    return int(node.info("stats")["total_connections_received"])


def worker_count(proxy):
    tasks = Path(f"/proc/{proxy.pid}/task")
    return sum(name.read_text() == "ringway-worker\n" for name in tasks.glob("*/comm"))


def test_a_bad_file_stops_start_up_with_its_cause(lab):
    result = ringway("serve", lab.fleet_file("pools: {a: {listen: 127.0.0.1:1, nodse: []}}"))
    assert result.returncode == 1 and "nodse" in result.stderr


def test_the_descriptor_limit_is_raised_and_auto_follows_affinity(lab):
    wrapper = ["prlimit", "--nofile=100:500", "taskset", "-c", min(os.sched_getaffinity(0))]
    proxy = lab.serve({"workers": "auto", "pools": {"main": lab.pool([lab.mock()])}}, wrapper=wrapper)
    assert resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE) == (500, 500)
    wait_until(lambda: worker_count(proxy) == 1)


@pytest.mark.threaded
def test_a_hundred_reloads_under_load_lose_nothing(lab):
    proxy = lab.proxy(3, top={"workers": 2})
    home = proxy.nodes[0]
    key = proxy.key_on(home)
    counted = []

    def counter():
        client = proxy.client()
        return lambda: counted.extend(int(reply[1:]) for reply in client.pipeline([["INCR", key]] * 8))

    with Load(counter(), counter(), counter()) as load:
        for i in range(50):
            proxy.fleet["version"] = f"v{i}"
            proxy.pool["timeouts"] = {"request": f"{10 + i}s"}
            host = "localhost" if i % 2 else "127.0.0.1"
            proxy.pool["nodes"][1]["address"] = f"{host}:{proxy.nodes[1].port}"
            assert proxy.reload()
            assert not proxy.reload("pools:\n  main: {listen: ")
            load.wait_rounds(1)
    assert sorted(counted) == list(range(1, len(counted) + 1))
    assert int(home.value("GET", key)) == len(counted)
    assert len(proxy.events("reloaded")) == len(proxy.events("reload_failed")) == 50


@pytest.mark.threaded
def test_a_pipeline_stays_in_order_while_reloads_replace_its_connections(lab):
    node = lab.node()
    proxy = lab.proxy([node], top={"workers": 8})
    client = proxy.client()
    thousand_rounds = (encode("SET", "k", 1) + encode("DEL", "k") + encode("GET", "k")) * 1000

    def send():
        for _ in range(100):
            client.send_raw(thousand_rounds)

    def readdress():
        entry = proxy.pool["nodes"][0]
        entry["address"] = f"localhost:{node.port}" if entry["address"] == node.address else node.address
        assert proxy.reload()

    with ThreadPoolExecutor(1) as sender, Load(readdress):
        sending = sender.submit(send)
        for _ in range(100_000):
            assert client.read() + client.read() + client.read() == b"+OK\r\n:1\r\n$-1\r\n"
        sending.result()


def test_unchanged_nodes_and_renamed_pools_keep_their_connections(lab):
    node = lab.node()
    proxy = lab.proxy([node], health={"timeout": "10s", "window": "1h"})
    client = proxy.client()
    assert client.value("SET", "k", 1) == "OK"
    before = connections_to(node)
    proxy.pool["slowlog"] = {"length": 5}
    assert proxy.reload({"pools": {"renamed": proxy.pool}})
    assert client.value("GET", "k") == b"1"
    assert connections_to(node) == before + 1
    assert "pool renamed: renamed from main, changed slowlog" in proxy.events("reloaded")[0]


def test_rotating_certificates_replaces_no_connection(lab):
    authority = Authority(lab, "authority")
    node = authority.node(verify_clients=True)
    direct = node.client(tls=authority.client_context(authority.issue("operator")))
    proxy = lab.proxy([node], node_tls={"ca": authority.certificate, **authority.issue("proxy")},
                      health={"timeout": "10s", "window": "1h"})
    client = proxy.client()
    assert client.value("SET", "k", 1) == "OK"
    opened = direct.value("INFO", "stats").split()[2]
    assert opened.startswith(b"total_connections_received")
    authority.issue("proxy")
    assert proxy.reload()
    assert client.value("GET", "k") == b"1"
    assert direct.value("INFO", "stats").split()[2] == opened


def test_the_log_says_which_nodes_changed(lab):
    proxy = lab.proxy(3)
    kept, heavier, removed = proxy.nodes
    added = lab.node()
    proxy.remove_node(removed)
    proxy.add_node(added)
    proxy.pool["nodes"][0]["address"] = f"localhost:{kept.port}"
    proxy.pool["nodes"][1]["weight"] = 2
    assert proxy.reload()
    assert (f"added {added.name}, removed {removed.name}, reweighted {heavier.name}, "
            f"readdressed {kept.name}, new ring") in proxy.events("reloaded")[0]
    key = proxy.key_on(added)
    assert proxy.value("SET", key, 1) == "OK"
    wait_until(lambda: key.encode() in added.keys())


def test_listeners_pools_and_workers_come_and_go(lab):
    proxy = lab.proxy(1)
    client = proxy.client()
    first, second = proxy.address, lab.address(unix=True)
    extra = lab.pool(1)
    proxy.pool["listen"] = second
    assert proxy.reload({"workers": 3, "pools": {"main": proxy.pool, "extra": extra}})
    wait_until(lambda: worker_count(proxy) == 3)
    assert client.value("SET", "k", 1) == "OK"
    assert lab.client(second).value("GET", "k") == b"1"
    assert lab.client(extra["listen"]).value("GET", "k") is None
    wait_until(lambda: not accepts_connections(first))

    assert proxy.reload({"pools": {"main": proxy.pool}})
    wait_until(lambda: not accepts_connections(extra["listen"]))
    assert client.value("GET", "k") == b"1"


def test_a_reload_that_cannot_bind_changes_nothing(lab):
    proxy = lab.proxy(1)
    first, free, taken = proxy.address, lab.address(), lab.address()
    proxy.pool.update(listen=[free, taken], password="new")
    with socket.create_server(host_and_port(taken)):
        assert not proxy.reload()
    assert taken in proxy.events("reload_failed")[0]
    assert not accepts_connections(free)
    assert lab.client(first).value("SET", "k", 1) == "OK"


def held_request(lab, **top):
    """A proxy, a client whose GET is at the node, and the event that lets the node answer."""
    release = threading.Event()
    lab.on_close(release.set)
    mock = lab.mock(GET=lambda _: release.wait() and b"$4\r\nlate\r\n")
    proxy = lab.proxy([mock], top=top, timeouts={"request": "1h"})
    client = proxy.client()
    client.send("GET", "k")
    wait_until(lambda: mock.received("GET"))
    return proxy, client, release


def test_a_sighup_during_a_reload_is_not_lost(lab):
    proxy, client, release = held_request(lab)
    extra = lab.pool([lab.mock()])
    proxy.fleet["pools"]["extra"] = extra
    proxy.path.write_text(yaml.dump({**proxy.fleet, "version": "first"}))
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: accepts_connections(extra["listen"]))
    assert lab.client(extra["listen"]).value("PING") == "PONG"
    proxy.path.write_text(yaml.dump({**proxy.fleet, "version": "second"}))
    proxy.signal(signal.SIGHUP)
    assert not proxy.events("reloaded")
    release.set()
    assert client.read() == b"$4\r\nlate\r\n"
    proxy.wait_event("reloaded", "second")


def test_watch_follows_a_swapped_symbolic_link(lab):
    proxy = lab.proxy([lab.mock()], top={"watch": True})

    def publish(version):
        lab.path(version).mkdir()
        lab.path(f"{version}/fleet.yaml").write_text(yaml.dump({**proxy.fleet, "version": version}))
        lab.path("..data_tmp").symlink_to(version)
        lab.path("..data_tmp").replace(lab.path("..data"))

    publish("first")
    lab.path("link").symlink_to("..data/fleet.yaml")
    lab.path("link").replace(proxy.path)
    proxy.wait_event("reloaded", "first")
    publish("second")
    proxy.wait_event("reloaded", "second")
    assert len(proxy.events("reloaded|reload_failed")) == 2


@pytest.mark.threaded
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_answers_what_is_in_flight(lab, number):
    proxy, client, release = held_request(lab, workers=2)
    idle = proxy.client()
    assert idle.value("PING") == "PONG"
    proxy.signal(number)
    assert idle.read_to_end() == b""
    wait_until(lambda: not accepts_connections(proxy.address))
    release.set()
    assert client.read_to_end() == b"$4\r\nlate\r\n"
    assert proxy.wait() == 0


def test_stopping_gives_up_at_the_drain_timeout(lab):
    proxy, client, _ = held_request(lab, drain_timeout="100ms")
    proxy.signal(signal.SIGHUP)
    assert proxy.stop() == 0
    assert b"late" not in client.read_to_end()


def test_it_starts_with_every_node_down(lab):
    proxy = lab.proxy([lab.node(start=False), lab.node(start=False)])
    assert len(proxy.events("node_down", "refused")) == 2
    assert isinstance(proxy.value("GET", "k"), Error)
