"""Host names, through a preloaded resolver that the tests control."""

import os
import subprocess

import pytest

from harness import ROOT, Error, node_entry, wait_until


@pytest.fixture(scope="module")
def stub(module_lab):
    library = module_lab.path("resolver.so")
    source = ROOT / "tests/e2e/stubs/resolver.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


class Names:
    def __init__(self, lab, stub):
        self.lab = lab
        self.env = {"LD_PRELOAD": str(stub), "STUB_HOSTS": str(lab.directory),
                    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    def answer(self, name, answer):
        self.lab.path("answer").write_text(answer)
        self.lab.path("answer").replace(self.lab.path(name))

    def proxy(self, nodes, **health):
        health = {"interval": "50ms", "max_backoff": "100ms", **health}
        return self.lab.serve({"pools": {"main": self.lab.pool(nodes, health=health)}}, env=self.env)


@pytest.fixture
def names(lab, stub):
    return Names(lab, stub)


def named(node, name):
    return node_entry(node, address=f"{name}:{node.port}")


def twin(lab, node):
    """Another server on the same port of another loopback address."""
    return lab.node(address=f"127.0.0.2:{node.port}", args=["--bind", "127.0.0.2"])


@pytest.mark.threaded
def test_traffic_follows_a_name_and_no_key_changes_node(lab, names):
    old, other = lab.nodes(2)
    new = twin(lab, old)
    names.answer("a.test", "127.0.0.1")
    proxy = names.proxy([named(old, "a.test"), other], dns_interval="50ms")
    client = proxy.client()
    writes = [["SET", f"k{i}", i] for i in range(100)]
    assert set(client.pipeline(writes)) == {b"+OK\r\n"}
    before = old.keys(), other.keys()
    names.answer("a.test", "127.0.0.2")
    proxy.wait_event("address_changed", "127.0.0.2")
    wait_until(lambda: client.value("EXISTS", *before[0]) == 0)
    assert set(client.pipeline(writes)) == {b"+OK\r\n"}
    assert (new.keys(), other.keys()) == before
    assert not proxy.events("node_down")


def test_a_failure_has_the_name_looked_up_again(lab, names):
    old = lab.node()
    new = twin(lab, old)
    names.answer("a.test", "127.0.0.1")
    proxy = names.proxy([named(old, "a.test")], dns_interval="24h")
    names.answer("a.test", "127.0.0.2")
    old.kill()
    client = proxy.client()
    wait_until(lambda: client.value("SET", "k", 1) == "OK")
    assert new.keys() == {b"k"}


def test_every_address_is_tried(lab, names):
    names.answer("a.test", "::1 127.0.0.3 127.0.0.1")
    proxy = names.proxy([named(lab.mock(), "a.test")])
    assert proxy.value("GET", "k") is None
    assert not proxy.events("node_down")


def test_a_failing_resolver_leaves_a_working_node_alone(lab, names):
    names.answer("a.test", "127.0.0.1")
    proxy = names.proxy([named(lab.node(), "a.test")], dns_interval="50ms")
    names.answer("a.test", "")
    wait_until(lambda: len(proxy.events("resolve_failed")) > 4)
    assert proxy.value("SET", "k", 1) == "OK"
    assert not proxy.events("node_down")


@pytest.mark.threaded
def test_a_name_that_fails_then_hangs_costs_only_its_node_and_heals(lab, names):
    unknown, known = lab.nodes(2)
    proxy = names.proxy([named(unknown, "a.test"), known])
    lost, kept = proxy.key_on(unknown), proxy.key_on(known)
    client = proxy.client()
    proxy.wait_event("node_down", "cannot resolve")
    for answer in ("", "hang"):
        names.answer("a.test", answer)
        wait_until(lambda: not answer or "a.test hangs" in proxy.log())
        reply = client.value("MGET", lost, kept)
        assert isinstance(reply, Error) and unknown.name in reply
        assert client.value("SET", kept, 1) == "OK"
    names.answer("a.test", "127.0.0.1")
    proxy.wait_event("node_up", unknown.name)
    assert client.value("MGET", lost, kept) == [None, b"1"]


def test_stuck_look_ups_hold_up_neither_another_name_nor_the_exit(lab, names):
    node = lab.node()
    stuck = [{"name": f"stuck-{i}", "address": f"stuck-{i}.test:1", "weight": 0} for i in range(70)]
    for i in range(70):
        names.answer(f"stuck-{i}.test", "hang")
    names.answer("a.test", "127.0.0.1")
    proxy = names.proxy([*stuck, named(node, "a.test")])
    client = proxy.client()
    wait_until(lambda: client.value("SET", "k", 1) == "OK")
    assert proxy.stop() == 0
