"""Framing, ordering and the commands that split, as bytes on the wire."""

import os
import threading

import pytest

from harness import encode, wait_until

OK = b"+OK\r\n"
NIL = b"$-1\r\n"


def bulk(value):
    return b"$%d\r\n%s\r\n" % (len(value), value)


@pytest.fixture(scope="module")
def shared(module_lab):
    return module_lab.proxy(3)


def test_each_key_is_stored_where_locate_says(shared):
    keys = [f"placed:{i}" for i in range(300)]
    assert shared.client().pipeline([("SET", key, key) for key in keys]) == [OK] * len(keys)
    found = {key.decode(): node.name for node in shared.nodes for key in node.keys("placed:*")}
    assert found == shared.locate(keys)
    assert len(set(found.values())) == 3


def test_inline_commands_blank_lines_and_quit(lab):
    proxy = lab.proxy(2)
    client = proxy.client()
    client.send_raw(b'SET k "a b\\x00"\r\nPING\r\n*0\r\n*-1\r\nGET k\n\r\nQUIT\r\nGET k\r\n')
    assert client.read_to_end() == OK + b"+PONG\r\n" + bulk(b"a b\0") + OK
    assert not proxy.events("client_closed")


@pytest.mark.parametrize("request_bytes", [
    b"*1\r\n$04\r\nPING\r\n", b"*01\r\n$4\r\nPING\r\n", b"*1\r\n$-1\r\n", b"*1\r\n:1\r\n", b'GET "k\r\n',
    b"*2\r\n$3\r\nGET\r\n$536870913\r\n",
])
def test_a_malformed_request_gets_what_redis_gives(shared, request_bytes):
    outcomes = []
    for server in shared, shared.nodes[0]:
        client = server.client()
        client.send_raw(encode("GET", "absent") + request_bytes)
        outcomes.append(client.read_to_end())
    assert outcomes[0] == outcomes[1]
    assert outcomes[0].startswith(NIL + b"-ERR Protocol error")


def test_a_browser_request_runs_no_command(shared):
    client = shared.client()
    client.send_raw(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET smuggled 1\r\n")
    assert client.read_to_end().startswith(b"-ERR Protocol error")
    assert shared.call("GET", "smuggled") == NIL


@pytest.mark.parametrize("command", [
    ("MSET", "wrong:a", 1, "wrong:b"), ("MGET",), ("EVAL", "return 1", -1), ("EVAL", "return 1", 3, "a"),
    ("EVAL", "return 1", "x"), ("GET",), ("GET", "a", "b"), ("NOSUCH", "a", "b\r\nc"), ("OBJECT", "NOSUCH"),
    ("OBJECT",), ("ZUNION", 0, "a"), ("PING", 1, 2), ("XREAD", "STREAMS", "a", "b", "c"),
])
def test_a_wrong_command_gets_the_error_of_redis_and_the_connection_lives(shared, command):
    client = shared.client()
    assert client.call(*command) == shared.nodes[0].call(*command)
    assert client.call("EXISTS", "wrong:a", "wrong:b") == b":0\r\n"


def test_sizes_around_every_buffer_edge(shared):
    client = shared.client()
    edges = [208, 320, 2560, 4096, 10240, 16384, 65536, 81920]
    for size in [0, 1] + [edge + offset for edge in edges for offset in range(-64, 65, 3)]:
        data = os.urandom(size)
        replies = client.pipeline([("SET", "edge", data), ("SET", data, ""), ("MGET", "edge", data),
                                   ("GETDEL", data), ("GET", "edge")])
        assert replies == [OK, OK, b"*2\r\n" + bulk(data) + bulk(b""), bulk(b""), bulk(data)]


def test_a_large_key_and_large_values(shared):
    client = shared.client()
    key, value = os.urandom(1 << 20), os.urandom(9 << 20)
    assert client.pipeline([("SET", key, value), ("GET", key), ("ECHO", key), ("GETDEL", key)]) == [
        OK, bulk(value), bulk(key), bulk(value)]


@pytest.mark.release_only
def test_the_largest_value(lab):
    proxy = lab.proxy(1, timeouts={"request": "30s"})
    client = proxy.client()
    size = 512 << 20
    piece = os.urandom(1 << 20)
    client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % size)
    for _ in range(size // len(piece)):
        client.send_raw(piece)
    client.send_raw(b"\r\n")
    assert client.read() == OK
    wait_until(lambda: proxy.call("STRLEN", "k") == b":%d\r\n" % size)
    reply = client.call("GET", "k")
    assert len(reply) == size + 14 and reply.count(piece) == 512


def test_a_pipeline_cut_at_every_byte(shared):
    stream = encode("SET", "cut", "") + b"GET cut\r\n" + encode("MGET", "cut", "absent")
    stream += encode("DEL", "cut")
    client, other = shared.client(), shared.client()
    for cut in range(1, len(stream)):
        client.send_raw(stream[:cut])
        assert other.call("PING") == b"+PONG\r\n"
        client.send_raw(stream[cut:])
        assert [client.read() for _ in range(4)] == [OK, bulk(b""), b"*2\r\n" + bulk(b"") + NIL, b":1\r\n"]


def test_a_client_that_stops_sending_still_gets_its_replies(shared):
    client = shared.client()
    client.send_raw(encode("INCR", "half-closed") * 2000)
    client.finish_sending()
    assert client.read_to_end() == b"".join(b":%d\r\n" % count for count in range(1, 2001))


def test_replies_in_one_write_reach_their_own_clients(lab):
    seen = threading.Event()

    def answer(request):
        if request[1] == b"first":
            seen.set()
            return None
        return b"-E1\r\n$2\r\nhi\r\n"

    proxy = lab.proxy([lab.mock(GET=answer)])
    first, second = proxy.client(), proxy.client()
    first.send("GET", "first")
    wait_until(seen.is_set)
    assert second.call("GET", "second") == bulk(b"hi")
    assert first.read() == b"-E1\r\n"


def test_a_late_reply_reaches_no_other_request(lab):
    timed_out = threading.Event()

    def answer(request):
        if request[1] == b"slow":
            timed_out.wait(20)
        return bulk(request[1])

    proxy = lab.proxy([lab.mock(GET=answer)], timeouts={"request": "1s"})
    client = proxy.client()
    assert client.call("GET", "slow") == b"-ERR node mock-1 is unavailable: it timed out\r\n"
    client.send("GET", "quick")
    timed_out.set()
    assert client.read() == bulk(b"quick")


def test_split_commands_count_as_one_redis_does(shared):
    client = shared.client()
    keys = [f"split:{i}" for i in range(30)]
    pairs = [part for key in keys + keys[:1] for part in (key, "v")]
    assert client.call("MSET", *pairs, keys[0], "last") == OK
    assert client.value("MGET", keys[0], "absent", keys[1]) == [b"last", None, b"v"]
    assert client.value("EXISTS", *keys, *keys, "absent") == 60
    assert client.value("TOUCH", *keys, "absent") == 30
    assert client.value("DEL", *keys[:20], *keys[:20]) == 20
    assert client.value("UNLINK", *keys) == 10


def test_a_wide_mget_is_one_request_for_each_node(lab):
    proxy = lab.proxy(3)
    client = proxy.client()
    assert client.call("MSET", *[part for i in range(0, 60000, 2) for part in (f"k{i}", i)]) == OK
    wanted = [i % 60000 for i in range(100000)]
    assert client.value("MGET", *[f"k{i}" for i in wanted]) == [None if i % 2 else b"%d" % i for i in wanted]
    for node in proxy.nodes:
        assert node.info("commandstats")["cmdstat_mget"].startswith("calls=1,")


def test_a_part_that_fails_is_no_false_ok_and_no_false_miss(lab):
    broken = lab.mock(MSET=b"-OOM no room\r\n", MGET=b"-ERR broken\r\n", DEL=b"-ERR broken\r\n")
    proxy = lab.proxy([lab.node(), broken])
    good, bad = (proxy.key_on(node) for node in proxy.nodes)
    client = proxy.client()
    assert client.call("MSET", good, 1, bad, 1) == b"-OOM no room\r\n"
    assert client.call("MGET", good, bad) == b"-ERR broken\r\n"
    assert client.call("DEL", good, bad) == b"-ERR broken\r\n"


def test_unix_sockets_and_ipv6_on_both_sides(lab):
    by_path, by_ipv6 = lab.node(unix=True), lab.node()
    listen = [lab.address(unix=True), f"[::1]:{lab.port()}"]
    nodes = [by_path, {"name": by_ipv6.name, "address": f"[::1]:{by_ipv6.port}"}]
    proxy = lab.proxy(nodes, listen=listen)
    for address, node in zip(listen, [by_path, by_ipv6]):
        key = proxy.key_on(node)
        assert proxy.client(address).call("SET", key, 1) == OK
        assert node.value("GET", key) == b"1"


def test_redis_benchmark_runs_its_whole_suite(lab):
    proxy = lab.proxy(3)
    run = lab.process("redis-benchmark", "-p", proxy.port, "-n", 400, "-c", 10, "-P", 4, "-r", 100, "--csv")
    assert run.wait() == 0
    assert '"MSET (10 keys)"' in run.log() and "Error" not in run.log()
