"""Probes decide which nodes take traffic."""

import random
import resource

import pytest

from harness import Error, decode, wait_until
from harness.load import Load

QUICK = {"interval": "50ms", "max_backoff": "100ms"}
LIBRARY = "#!lua name=lib\nredis.register_function('answer', function() return %d end)"


def test_a_killed_node_is_ejected_alone_and_returns(proxy):
    dead, alive = proxy.nodes[:2]
    lost, kept = proxy.key_on(dead), proxy.key_on(alive)
    client = proxy.client()
    dead.kill()
    proxy.wait_event("node_down", dead.name)
    assert dead.name in client.value("SET", lost, 1)
    assert client.value("SET", kept, 1) == "OK"
    dead.start()
    proxy.wait_event("node_up", dead.name)
    assert client.value("SET", lost, 1) == "OK"
    assert len(proxy.events("node_down")) == 1


def test_a_frozen_node_is_noticed_without_traffic(lab):
    proxy = lab.proxy(1, health={**QUICK, "timeout": "300ms"})
    proxy.nodes[0].freeze()
    proxy.wait_event("node_down", "no reply within 300 ms")
    mark = proxy.log_mark()
    proxy.nodes[0].thaw()
    proxy.wait_event("node_up", since=mark)
    assert proxy.value("SET", "k", 1) == "OK"


def test_trouble_on_a_worker_brings_the_probe_forward(lab):
    mock = lab.mock()
    proxy = lab.proxy([mock], health={"interval": "1h", "window": "24h"})
    mock.replies["GET"] = mock.replies["PING"] = b"-BUSY Redis is busy running a script\r\n"
    assert proxy.value("GET", "k").startswith("BUSY")
    proxy.wait_event("node_down", "not ready: BUSY")


def test_one_timeout_ejects_nothing(lab):
    mock = lab.mock()
    proxy = lab.proxy([mock], health=QUICK)
    answers = iter([None])
    mock.replies["PING"] = lambda _: next(answers, b"+PONG\r\n")
    before = len(mock.received("PING"))
    wait_until(lambda: len(mock.received("PING")) > before + 4)
    assert not proxy.events("node_down")


def test_an_ordinary_error_says_nothing_about_health(lab):
    mock = lab.mock(PING=b"-MISCONF cannot persist\r\n", INFO=b"-NOPERM no\r\n")
    assert lab.proxy([mock]).value("GET", "k") is None


def test_no_request_reaches_a_node_until_probes_pass(lab):
    mock = lab.mock()
    mock.kill()
    proxy = lab.proxy([mock], health=QUICK)
    client = proxy.client()
    mock.replies["PING"] = b"-LOADING Redis is loading the dataset in memory\r\n"

    def refused():
        assert mock.name in client.value("GET", "k")

    with Load(refused):
        mock.start()
        wait_until(lambda: len(mock.received("PING")) > 10)
    assert not mock.received("GET")
    mock.replies["PING"] = b"+PONG\r\n"
    proxy.wait_event("node_up")
    assert client.value("GET", "k") is None


def test_a_node_that_falls_silent_gives_a_bounded_error_and_then_none_waits(lab):
    silent, alive = lab.mock(), lab.node()
    proxy = lab.proxy([silent, alive], health={**QUICK, "timeout": "400ms"}, timeouts={"request": "2s"})
    lost, kept = proxy.key_on(silent), proxy.key_on(alive)
    silent.replies = dict.fromkeys(silent.replies)
    waiting = proxy.client()
    waiting.send("GET", lost)
    assert proxy.value("SET", kept, 1) == "OK"
    proxy.wait_event("node_down", silent.name)
    assert silent.name in proxy.value("GET", lost)
    assert silent.name in decode(waiting.read())
    assert len(silent.received("GET")) == 1


def test_data_lands_only_in_the_configured_database(lab):
    node = lab.node(password="hunter2")
    proxy = lab.proxy([node], node_password="hunter2", database=10)
    client = proxy.client()
    assert client.value("SET", "before", 1) == "OK"
    assert node.value("CLIENT", "KILL", "TYPE", "normal") >= 2
    wait_until(lambda: client.value("SET", "after", 1) == "OK")
    assert node.redis(db=10).mget("before", "after") == [b"1", b"1"]

    proxy.pool["database"] = 99
    assert proxy.reload()
    proxy.wait_event("node_down", "cannot select database 99")
    assert isinstance(client.value("SET", "nowhere", 1), Error)
    assert not node.keys()
    assert not node.redis(db=10).exists("nowhere")


@pytest.mark.parametrize("real, given, cause", [
    ("right", "hunter2", "wrong user or password"),
    ("right", None, "NOAUTH"),
    (None, "hunter2", "it has no password"),
])
def test_a_password_mistake_is_named_and_a_reload_mends_it(lab, real, given, cause):
    proxy = lab.proxy([lab.node(password=real)], **({"node_password": given} if given else {}))
    proxy.wait_event("node_down", cause)
    assert "hunter2" not in proxy.log()
    proxy.pool.pop("node_password", None)
    proxy.pool.update({"node_password": real} if real else {})
    assert proxy.reload()
    assert proxy.value("SET", "k", 1) == "OK"


@pytest.mark.release_only
def test_running_out_of_descriptors_does_not_count_against_a_node(lab):
    mock = lab.mock()
    proxy = lab.proxy([mock], health=QUICK)
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    mock.drop_connections()
    wait_until(lambda: len(proxy.events("probe_skipped")) > 6)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, limits)
    assert proxy.value("GET", "k") is None
    assert not proxy.events("node_down")


def test_the_lowest_version_is_reported(lab):
    info = b"redis_version:6.2.14\r\n"
    proxy = lab.proxy([lab.node(), lab.mock(INFO=b"$%d\r\n%s\r\n" % (len(info), info))])
    assert proxy.info("server")["redis_version"] == "6.2.14"


def test_a_node_that_joins_or_restarts_gets_the_libraries(lab):
    proxy = lab.proxy(2, health=QUICK)
    assert proxy.value("FUNCTION", "LOAD", LIBRARY % 1) == b"lib"
    joiner = lab.node()
    proxy.add_node(joiner)
    assert proxy.reload()
    assert joiner.value("FCALL", "answer", 0) == 1

    joiner.save()
    assert proxy.value("FUNCTION", "LOAD", "REPLACE", LIBRARY % 2) == b"lib"
    joiner.kill()
    proxy.wait_event("node_down", joiner.name)
    joiner.start()
    proxy.wait_event("node_up", joiner.name)
    assert joiner.value("FCALL", "answer", 0) == 2


def test_a_restart_too_quick_to_eject_is_still_seen(lab):
    proxy = lab.proxy(2, health={**QUICK, "failures": 1000, "window": "24h"})
    assert proxy.value("FUNCTION", "LOAD", LIBRARY % 1) == b"lib"
    node = proxy.nodes[0].restart(keep_data=False)
    proxy.wait_event("node_restarted", node.name)
    wait_until(lambda: node.value("FCALL", "answer", 0) == 1)
    assert not proxy.events("node_down")


@pytest.mark.parametrize("holder", [0, 2])
def test_start_up_fills_gaps_in_libraries(lab, holder):
    nodes = lab.nodes(3)
    nodes[holder].value("FUNCTION", "LOAD", LIBRARY % 1)
    lab.proxy(nodes)
    assert [node.value("FCALL", "answer", 0) for node in nodes] == [1, 1, 1]


@pytest.mark.threaded
def test_every_request_gets_one_true_reply_while_nodes_and_clients_die(lab):
    proxy = lab.proxy(4, top={"workers": 2}, health=QUICK)
    chance = random.Random(22)
    client = proxy.client()
    rounds = []

    def write_then_read():
        keys = [f"k{len(rounds)}:{i}" for i in range(12)]
        pairs = [part for key in keys for part in (key, key)]
        replies = client.pipeline([["MSET", *pairs], ["MGET", *keys], ["ECHO", keys[0]]])
        wrote, read, echo = map(decode, replies)
        assert echo == keys[0].encode()
        assert wrote == "OK" or isinstance(wrote, Error)
        if wrote == "OK" and not isinstance(read, Error):
            assert read == [key.encode() for key in keys]
        rounds.append(wrote == "OK")

    def leave_early():
        with proxy.client() as leaver:
            leaver.send("MGET", *range(chance.randrange(1, 200)))
            if chance.random() < 0.5:
                leaver.read()

    with Load(write_then_read, leave_early) as load:
        for _ in range(20):
            chance.choice(proxy.nodes).value("CLIENT", "KILL", "TYPE", "normal")
            load.wait_rounds(6)
        for node in proxy.nodes:
            node.kill()
            load.wait_rounds(6)
    assert any(rounds) and not any(rounds[-4:])
