"""The harness breaks things as it says it does; the failure tests rest on that."""

import signal

import pytest

from harness import HANG_UP, Error, Lab, Push, decode


@pytest.mark.parametrize("unix", [False, True])
def test_a_node_restarts_with_or_without_its_data(lab, unix):
    node = lab.node(password="secret", unix=unix)
    node.redis().set("k", "v")
    assert node.restart().call("GET", "k") == b"$1\r\nv\r\n"
    assert node.restart(keep_data=False).keys() == set()


def test_a_frozen_node_answers_after_the_thaw(lab):
    node = lab.node()
    client = node.client()
    node.freeze()
    client.send("PING")
    assert not client.has_input(within=0.05)
    node.thaw()
    assert client.has_input(within=20)
    assert client.read() == b"+PONG\r\n"


def test_resp3_frames_are_read_whole(lab):
    client = lab.node().client(protocol=3)
    assert client.value("DEBUG", "PROTOCOL", "map") == {0: False, 1: True, 2: False}
    assert client.value("DEBUG", "PROTOCOL", "attrib") == b"Some real reply following the attribute"
    assert client.value("DEBUG", "PROTOCOL", "verbatim") == b"This is a verbatim\nstring"
    assert isinstance(client.value("NOSUCH"), Error)
    assert isinstance(client.value("SUBSCRIBE", "news"), Push)


def test_a_cut_relay_delivers_late_and_a_killed_one_refuses(lab):
    node = lab.node()
    relay = lab.relay(node)
    client = relay.client()
    relay.cut()
    client.send("SET", "k", "v")
    assert not client.has_input(within=0.05)
    assert node.keys() == set()
    relay.heal()
    assert client.read() == b"+OK\r\n"
    relay.kill()
    assert client.read_to_end() == b""
    with pytest.raises(ConnectionRefusedError):
        relay.client()
    assert relay.start().value("GET", "k") == b"v"


def test_a_mock_follows_its_script(lab):
    mock = lab.mock(GET=[b"$5\r\nab", HANG_UP], ECHO=lambda request: b"+%s\r\n" % request[1])
    client = mock.client()
    assert mock.info()["role"] == "master"
    assert decode(client.call("echo", "hi")) == "hi"
    client.send("GET", "k")
    assert client.read_to_end() == b"$5\r\nab"
    assert mock.received("GET") == [[b"GET", b"k"]]


@pytest.mark.threaded
def test_keys_go_where_key_on_says_and_reload_reports_its_result(lab):
    proxy = lab.proxy([lab.node(), lab.relay(lab.node()), lab.mock(GET=b"+scripted\r\n")], top={"workers": 2})
    node, relayed, mock = proxy.nodes
    client = proxy.client()
    for real in (node, relayed):
        key = proxy.key_on(real)
        assert client.call("SET", key, "v") == b"+OK\r\n"
        assert real.keys() == {key.encode()}
    assert client.call("GET", proxy.key_on(mock)) == b"+scripted\r\n"
    assert not proxy.reload("pools: [")
    assert proxy.reload()


def test_a_proxy_that_dies_fails_the_test():
    with pytest.raises(AssertionError, match="ended with status -9"), Lab() as lab:
        proxy = lab.proxy(1)
        proxy.signal(signal.SIGKILL)
        proxy.wait()
