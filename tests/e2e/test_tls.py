"""TLS on listeners and to nodes."""

import random
import ssl
from pathlib import Path

import pytest

from harness import Client, encode, node_entry, ringway, wait_until
from harness.certificates import Authority
from harness.load import Load

OK = b"+OK\r\n"
QUICK = {"interval": "50ms", "max_backoff": "100ms"}


@pytest.fixture
def authority(lab):
    return Authority(lab, "authority")


def assert_turned_away(proxy, tls):
    with pytest.raises(OSError), Client(proxy.address, tls=tls) as client:
        client.call("SET", "intruder", 1)


@pytest.mark.threaded
def test_values_of_every_size_cross_tls_on_both_sides(lab, authority):
    nodes = [authority.node(), authority.node()]
    proxy = lab.proxy(nodes, top={"workers": 2}, tls=authority.issue("proxy"),
                      node_tls={"ca": authority.certificate})
    sizes = [0, 1, *range(16384 - 48, 16384 + 8, 7), 32768, 100_000, 12 << 20]
    values = {f"key:{size}": random.Random(size).randbytes(size) for size in sizes}
    writer, reader = (proxy.client(tls=authority.client_context()) for _ in range(2))
    assert writer.pipeline([("SET", key, value) for key, value in values.items()]) == [OK] * len(values)
    assert reader.value("MGET", *values) == list(values.values())
    assert reader.pipeline([("INCR", "counter")] * 20_000) == [b":%d\r\n" % (i + 1) for i in range(20_000)]
    assert proxy.redis(ssl=True, ssl_ca_certs=authority.certificate).get("counter") == b"20000"
    assert all(node.client(tls=authority.client_context()).value("DBSIZE") for node in nodes)


def test_a_plain_client_is_turned_away_and_logged(lab, authority):
    proxy = lab.proxy(1, tls=authority.issue("proxy"))
    proxy.client().close()
    silent = proxy.client()
    assert_turned_away(proxy, None)
    assert "does not speak TLS" in proxy.wait_event("tls_refused")
    assert proxy.client(tls=authority.client_context()).call("EXISTS", "intruder") == b":0\r\n"
    assert len(proxy.events("tls_refused")) == 1
    assert proxy.stop() == 0 and silent.read_to_end() == b""


def test_a_listener_with_a_ca_requires_a_client_certificate(lab, authority):
    proxy = lab.proxy(1, tls={**authority.issue("proxy"), "ca": authority.certificate})
    assert_turned_away(proxy, authority.client_context())
    assert_turned_away(proxy, authority.client_context(Authority(lab, "other").issue("stranger")))
    proxy.wait_event("tls_refused", "certificate was refused")
    member = proxy.client(tls=authority.client_context(authority.issue("member")))
    assert member.call("EXISTS", "intruder") == b":0\r\n"


@pytest.mark.parametrize("hosts, trusted, cause", [
    ("IP:127.0.0.2", True, "IP address mismatch"),
    ("DNS:elsewhere.test", True, "hostname mismatch"),
    ("IP:127.0.0.1", False, "certificate was refused"),
])
def test_a_node_with_the_wrong_certificate_gets_nothing(lab, authority, hosts, trusted, cause):
    node = authority.node(hosts)
    entry = node_entry(node, address=f"localhost:{node.port}" if "DNS" in hosts else node.address)
    proxy = lab.proxy([entry], node_tls={"ca": authority.certificate} if trusted else True)
    assert proxy.call("SET", "secret", 1).startswith(b"-")
    wait_until(lambda: cause in proxy.log(), "the cause in the log")

    proxy.pool["node_tls"] = {"verify": False}
    assert proxy.reload()
    wait_until(lambda: proxy.call("EXISTS", "secret") == b":0\r\n")


def test_nodes_are_verified_by_host_name_or_server_name(lab, authority):
    node = authority.node("DNS:localhost,DNS:shared.test")
    trust = {"ca": authority.certificate}
    by_host = lab.proxy([node_entry(node, address=f"localhost:{node.port}")], node_tls=trust)
    by_setting = lab.proxy([node], node_tls={**trust, "server_name": "shared.test"})
    assert by_host.call("SET", "k", "v") == OK
    assert by_setting.value("GET", "k") == b"v"


def test_probes_use_tls_and_the_client_certificate(lab, authority):
    node = authority.node(verify_clients=True)
    proxy = lab.proxy([node], health=QUICK,
                      node_tls={"ca": authority.certificate, **authority.issue("proxy")})
    assert proxy.call("SET", "k", "v") == OK
    node.kill()
    proxy.wait_event("node_down")
    mark = proxy.log_mark()
    node.start()
    proxy.wait_event("node_up", since=mark)
    wait_until(lambda: proxy.call("SET", "k", "v") == OK)


def sentinel_entry(lab, node, authority, **options):
    """Starts a Sentinel for the node, with a certificate from `authority`."""
    port = lab.port()
    settings = lab.path(f"sentinel-{port}.conf")
    settings.write_text(f"bind 127.0.0.1\nsentinel monitor group 127.0.0.1 {node.port} 1\n")
    sentinel = lab.process("redis-sentinel", settings, *authority.server_options(port, **options))
    sentinel.wait_alive(lambda: "+monitor" in sentinel.log(), "monitoring")
    return {"name": "shard", "sentinel": {"group": "group", "addresses": [f"127.0.0.1:{port}"]}}


@pytest.mark.parametrize("hosts, trusted, cause", [
    ("IP:127.0.0.2", True, "IP address mismatch"),
    ("IP:127.0.0.1", False, "certificate was refused"),
])
def test_a_sentinel_with_the_wrong_certificate_is_not_believed(lab, authority, hosts, trusted, cause):
    issuer = authority if trusted else Authority(lab, "other")
    entry = sentinel_entry(lab, authority.node(), issuer, hosts=hosts)
    proxy = lab.proxy([entry], health=QUICK, node_tls={"ca": authority.certificate})
    proxy.wait_event("sentinel_lost|node_down", cause)
    assert proxy.call("SET", "k", "v").startswith(b"-")


def test_keys_move_over_tls(lab, authority):
    nodes = [authority.node(verify_clients=True) for _ in range(2)]
    identity = authority.issue("proxy")
    proxy = lab.proxy(nodes[:1], health=QUICK, node_tls={"ca": authority.certificate, **identity})
    keys = [f"key:{i}" for i in range(200)]
    proxy.client().pipeline([("SET", key, "v") for key in keys])
    proxy.add_node(nodes[1])
    assert proxy.reload()
    assert proxy.value("MGET", *keys) == [b"v"] * 200
    assert nodes[1].client(tls=authority.client_context(identity)).value("KEYS", "key:*")


def test_sentinels_and_dedicated_connections_use_tls(lab, authority):
    entry = sentinel_entry(lab, authority.node(verify_clients=True), authority, verify_clients=True)
    proxy = lab.proxy([entry], health=QUICK,
                      node_tls={"ca": authority.certificate, **authority.issue("proxy")})
    wait_until(lambda: proxy.call("SET", "k", "v") == OK)

    waiter, subscriber = proxy.client(), proxy.client()
    waiter.send("BLPOP", "queue", 0)
    assert subscriber.value("SUBSCRIBE", "news") == [b"subscribe", b"news", 1]
    proxy.client().pipeline([("RPUSH", "queue", "job"), ("PUBLISH", "news", "hello")])
    assert waiter.read() == encode("queue", "job")
    assert subscriber.read() == encode("message", "news", "hello")


@pytest.mark.threaded
def test_a_reload_rotates_certificates_and_drops_nobody(lab, authority):
    node = authority.node(verify_clients=True)
    identity = authority.issue("proxy")
    proxy = lab.proxy([node], top={"workers": 2}, tls=dict(identity),
                      node_tls={"ca": authority.certificate, **identity})
    trust = authority.client_context()
    lasting = proxy.client(tls=trust)

    def count(client):
        assert client.call("INCR", "counter").startswith(b":")

    def visit():
        with Client(proxy.address, tls=trust) as client:
            count(client)

    def served_certificate():
        return proxy.client(tls=trust).socket.getpeercert(binary_form=True)

    with Load(lambda: count(lasting), visit) as load:
        for _ in range(3):
            authority.issue("proxy")
            assert proxy.reload()
            assert served_certificate() == ssl.PEM_cert_to_DER_cert(Path(identity["certificate"]).read_text())
            load.wait_rounds(5)
        assert proxy.reload()
        assert ["changed tls certificates, changed node_tls certificates" in line
                for line in proxy.events("reloaded")] == [True, True, True, False]

        before = served_certificate()
        Path(identity["key"]).write_text(Path(authority.issue("other")["key"]).read_text())
        assert not proxy.reload()
        assert proxy.events("reload_failed", "does not belong") and served_certificate() == before
        load.wait_rounds(5)
    assert int(lasting.value("GET", "counter")) == sum(load.rounds)


def test_an_unusable_certificate_stops_the_start(lab, authority):
    identity = authority.issue("proxy")
    Path(identity["certificate"]).write_text("not a certificate\n")
    result = ringway("serve", lab.proxy([lab.mock()], start=False, tls=identity).path)
    assert result.returncode == 1
    assert identity["certificate"] in result.stderr and "PEM" in result.stderr
