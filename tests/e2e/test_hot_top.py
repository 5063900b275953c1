"""Detection, `ringway top`, and where key names may show."""

import os
import pty
import random
import subprocess

import pytest

from harness import RINGWAY, ringway, wait_until
from harness.admin import Metrics, fetch, watched
from harness.heat import burst, top
from harness.load import Load


@pytest.mark.threaded
def test_top_ranks_keys_across_workers_with_size_and_node(lab):
    proxy = lab.proxy(3, top={"workers": 2})
    clients = [proxy.client(), proxy.client()]
    clients[0].call("SET", "first", "v" * 500)
    clients[0].call("SET", "rare", "v" * 100_000)
    reads = [("GET", "first")] * 6000 + [("MGET", "second", i) for i in range(2000)]
    reads += [("GET", f"cold:{i}") for i in range(4000)]
    random.Random(1).shuffle(reads)
    for client in clients:
        client.pipeline(reads)

    pool = top(proxy)
    first, second = pool["hottest"][:2]
    assert (first["key"], second["key"]) == ("first", "second")
    assert 1.5 < first["per_second"] / second["per_second"] < 7
    assert 500 <= first["bytes"] < 520
    owners = proxy.locate(["first", "rare"])
    assert first["node"] == owners["first"]
    assert pool["largest"][0] == {"key": "rare", "bytes": pytest.approx(100_000, 0.001),
                                  "node": owners["rare"]}


def test_top_shows_the_node_that_burns(proxy):
    client = proxy.client()
    with Load(lambda: burst(client, "GET", "key")) as load:
        load.wait_rounds(2)
        busiest = wait_until(lambda: [node for node in top(proxy)["nodes"] if node["per_second"] > 100])[0]
    assert busiest["name"] == proxy.locate(["key"])["key"]
    assert busiest["load"] == pytest.approx(3, 0.1)


@pytest.mark.parametrize("exposed", [False, True])
def test_names_are_escaped_and_stay_on_the_control_socket(lab, exposed):
    proxy = watched(lab, 1, hot_keys={"cache": True, "expose_names": exposed})
    client = proxy.client()
    for key in (b'token\x1b[2J\xff\0"\n', b"k" * 5000 + b"a", b"k" * 5000 + b"b"):
        burst(client, "GET", key, count=1000)
    escaped = r'token\x1b[2J\xff\x00"\x0a'
    shown = ringway("top", "--once", proxy.path).stdout
    assert escaped in shown and "\x1b" not in shown and "k" * 256 + "...\n" in shown

    metrics = Metrics(proxy)
    assert metrics("ringway_hottest_key_rate") > 0
    named = [labels["key"] for _, labels, _ in metrics.samples if "key" in labels]
    assert sorted(named) == (["k" * 256 + "...", escaped] if exposed else [])
    assert "token" not in proxy.log() + fetch(proxy.fleet["admin"], "/status")[1] + str(proxy.info())


def test_top_redraws_on_a_terminal_until_the_daemon_stops(lab, proxy):
    burst(proxy.client(), "GET", "famous", count=1000)
    screen, terminal = pty.openpty()
    lab.on_close(lambda: os.close(screen))
    with subprocess.Popen([RINGWAY, "top", proxy.path], stdout=terminal, stderr=subprocess.DEVNULL) as viewer:
        os.close(terminal)
        drawn = b""
        while drawn.count(b"\x1b[H") < 2:
            drawn += os.read(screen, 4096)
        proxy.stop()
    assert b"famous" in drawn and viewer.returncode == 1
    assert drawn.index(b"\x1b[?7l") < drawn.index(b"famous") < drawn.index(b"\x1b[?7h"), "names must not wrap"


def test_top_refuses_an_unknown_pool(proxy):
    result = ringway("top", "--pool", "other", proxy.path)
    assert result.returncode == 1 and "no pool 'other'" in result.stderr
