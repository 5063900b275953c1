"""Clients that misbehave, and the limits that contain them. The memory figures themselves are a benchmark."""

import contextlib
import os
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Error, decode, encode, wait_until
from harness.certificates import Authority
from harness.load import Load

MIB = 1 << 20
OK, PONG = b"+OK\r\n", b"+PONG\r\n"
LARGE = b"x" * MIB
LARGE_REPLY = b"$%d\r\n%s\r\n" % (MIB, LARGE)
# On a busy machine, a node takes seconds to build hundreds of large replies.
PATIENT = {"timeouts": {"request": "60s"}, "health": {"timeout": "60s"}}


def resident(proxy, field="VmRSS"):
    return int(proxy.status(field)) * 1024


def peak(proxy):
    return resident(proxy, "VmHWM")


def calls(node, command):
    return int(node.info("commandstats").get(f"cmdstat_{command}", "calls=0").split(",")[0][6:])


def warmed_client(proxy):
    """A client whose window has opened wide on small replies."""
    client = proxy.client()
    assert client.call("SET", "large", LARGE) == OK
    client.pipeline([("GET", "absent")] * 200)
    return client


def send_until_closed(client, data):
    with contextlib.suppress(OSError):
        client.send_raw(data)


@pytest.mark.release_only
@pytest.mark.parametrize("command", ["GET", "MGET"])
def test_a_client_that_never_reads_is_slowed_and_others_are_served(lab, command):
    proxy = lab.proxy(1, **PATIENT)
    greedy = warmed_client(proxy)
    before = calls(proxy.nodes[0], command.lower())
    greedy.send_raw(encode(command, "large") * 10000)
    wait_until(lambda: calls(proxy.nodes[0], command.lower()) > before + 100)
    assert proxy.call("GET", "large") == LARGE_REPLY
    assert peak(proxy) < 64 * MIB
    assert greedy.read().endswith(LARGE_REPLY)


@pytest.mark.release_only
def test_a_client_that_never_reads_and_also_writes_is_closed(lab):
    proxy = lab.proxy(1, **PATIENT)
    greedy = warmed_client(proxy)
    greedy.send_raw((encode("GET", "large") + encode("INCR", "count")) * 2000)
    proxy.wait_event("client_closed", "output_limit")
    assert proxy.call("GET", "large") == LARGE_REPLY
    assert peak(proxy) < 128 * MIB


def test_reads_that_are_put_off_keep_their_order_and_precede_later_writes(lab):
    proxy = lab.proxy(3, limits={"client_output": "256KiB"})
    client = proxy.client()
    values = {f"key:{i}": b"%d" % i * (20000 if i % 3 else 1) for i in range(100)}
    client.pipeline([("SET", key, value) for key, value in values.items()] + [("GET", "absent")] * 200)
    keys = random.Random(1).choices(list(values), k=1200)
    client.send_raw(b"".join(encode("GET", key) for key in keys) + encode("DEL", *values))
    wait_until(lambda: sum(calls(node, "get") for node in proxy.nodes) > 300)
    assert all(decode(client.read()) == values[key] for key in keys)
    assert client.read() == b":100\r\n"
    assert sum(calls(node, "get") for node in proxy.nodes) > 1400, "no read was sent twice"


@pytest.mark.parametrize("between", [[], [("INCR", "count")]], ids=["reads", "mixed"])
def test_a_slow_reader_is_not_cut_off(lab, between):
    proxy = lab.proxy(1, limits={"client_output": "1MiB", "client_input": "4KiB"})
    client = warmed_client(proxy)
    commands = [("GET", "large"), *between] * 40 + [("PING",)] * 2000
    client.send_raw(b"".join(encode(*command) for command in commands))
    for count in range(1, 41):
        time.sleep(0.04)
        assert client.read() == LARGE_REPLY
        assert not between or client.read() == b":%d\r\n" % count
    assert all(client.read() == PONG for _ in range(2000))


@pytest.mark.release_only
def test_a_million_commands_written_before_any_reply_is_read(lab):
    client = lab.proxy(2).client()
    client.send_raw((encode("GET", "a") + encode("ECHO", "twenty bytes of text")) * 500000)
    client.finish_sending()
    assert client.read_to_end() == b"$-1\r\n$20\r\ntwenty bytes of text\r\n" * 500000


def test_writing_past_the_input_limit_without_reading_ends_in_a_logged_close(lab):
    proxy = lab.proxy(1, limits={"client_input": "1MiB"})
    with pytest.raises(ConnectionError):
        proxy.client().send_raw(encode("ECHO", "x" * 1000) * 60000)
    proxy.wait_event("client_closed", "input_limit")


@pytest.mark.release_only
@pytest.mark.parametrize("clients, size, count", [(1, 100, 500000), (200, MIB, 2), (30, 10 * MIB, 1)])
def test_writers_to_a_paused_node_are_slowed_and_memory_falls_afterwards(lab, clients, size, count):
    proxy = lab.proxy(1, top={"workers": 2, "limits": {"memory": "48MiB"}}, **PATIENT)
    resting = resident(proxy)
    stream = encode("SET", "key", b"x" * size) * count

    def write(client):
        client.send_raw(stream)
        client.finish_sending()
        return client.read_to_end()

    def has_stopped_growing(seen=[]):
        seen.append(resident(proxy))
        return len(seen) > 30 and seen[-1] == seen[-8]

    proxy.nodes[0].freeze()
    with ThreadPoolExecutor(clients) as threads:
        results = threads.map(write, [proxy.client() for _ in range(clients)])
        wait_until(has_stopped_growing)
        assert proxy.call("PING") == PONG
        proxy.nodes[0].thaw()
        assert {replies.replace(OK, b"") or len(replies) for replies in results} == {len(OK) * count}
    assert peak(proxy) < resting + 2 * 48 * MIB
    assert not proxy.events("client_closed")
    busy = proxy.client()
    wait_until(lambda: busy.call("GET", "absent") and resident(proxy) < resting + 8 * MIB, "memory to fall")


def test_a_reply_too_large_for_memory_becomes_an_error(lab):
    proxy = lab.proxy(2, top={"limits": {"memory": "32MiB"}})
    client = proxy.client()
    keys = [proxy.key_on(node) for node in proxy.nodes]
    client.pipeline([("SET", key, LARGE) for key in keys])
    refused, after = client.pipeline([("MGET", *keys * 60), ("GET", keys[0])])
    assert refused.startswith(b"-ERR") and b"limits.memory" in refused[:100]
    assert after == LARGE_REPLY
    assert client.call("MGET", *keys * 2) == b"*4\r\n" + LARGE_REPLY * 4


def test_a_request_too_large_for_memory_gets_an_error(lab):
    client = lab.proxy(1, top={"limits": {"memory": "4MiB"}}).client()
    client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (8 * MIB))
    assert b"limits.memory" in client.read_to_end()


def test_an_open_transaction_that_holds_the_memory_is_closed(lab):
    proxy = lab.proxy(1, top={"limits": {"memory": "8MiB"}})
    hoarder = proxy.client()
    flood = encode("MULTI") + encode("SET", "key", b"x" * 100000) * 400
    threading.Thread(target=send_until_closed, args=[hoarder, flood], daemon=True).start()
    assert proxy.call("SET", "small", "v") == OK
    proxy.wait_event("client_closed", "memory_limit")
    assert proxy.call("SET", "large", LARGE) == OK


def test_a_transaction_is_limited_in_bytes(lab):
    client = lab.proxy(1, limits={"client_input": "64KiB"}).client()
    replies = client.pipeline([("MULTI",), *[("SET", "key", "x" * 10000)] * 10, ("EXEC",), ("GET", "key")])
    assert b"limits.client_input" in replies[-3]
    assert replies[-2].startswith(b"-EXECABORT") and replies[-1] == b"$-1\r\n"


@pytest.mark.parametrize("command, limit", [(("SET", "key", "x" * 2000), b"limits.request_size"),
                                            (("DEL", *"abcdefghijklm"), b"limits.arguments")])
def test_an_oversized_request_names_its_limit(lab, command, limit):
    client = lab.proxy(1, limits={"request_size": "1KiB", "arguments": 12}).client()
    client.send(*command)
    assert limit in client.read_to_end()


def test_clients_that_never_log_in_or_shake_hands_are_closed(lab):
    authority = Authority(lab, "authority")
    nodes, timeouts = lab.nodes(1), {"login": "500ms"}
    secure = lab.pool(1, tls=authority.issue("proxy"), timeouts=timeouts)
    proxy = lab.serve({"pools": {"plain": lab.pool(nodes, password="secret", timeouts=timeouts),
                                 "secure": secure}})
    members = [proxy.client(password="secret"), lab.client(secure["listen"], tls=authority.client_context())]
    stranger, mute, oversized = proxy.client(), lab.client(secure["listen"]), proxy.client()
    oversized.send_raw(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n")
    assert oversized.read_to_end().startswith(b"-ERR Protocol error: unauthenticated")
    assert b"timeouts.login" in stranger.read_to_end()
    assert mute.read_to_end() == b""
    assert [member.call("PING") for member in members] == [PONG] * 2


def test_idle_clients_are_closed_on_a_silent_proxy(lab):
    proxy = lab.proxy(1, timeouts={"idle": "3s"})
    idle, subscriber = proxy.client(), proxy.client()
    subscriber.call("SUBSCRIBE", "news")
    began = time.monotonic()
    assert idle.call("PING") == PONG
    assert idle.read_to_end() == b""
    assert time.monotonic() - began >= 3
    assert b"pong" in subscriber.call("PING")


def test_a_removed_pool_does_not_wait_for_ever(lab):
    nodes = lab.nodes(1)
    leaving = lab.pool(nodes)
    proxy = lab.serve({"drain_timeout": "200ms", "pools": {"staying": lab.pool(1), "leaving": leaving}})
    in_transaction, in_command = lab.client(leaving["listen"]), lab.client(leaving["listen"])
    assert in_transaction.call("MULTI") == OK
    in_command.send_raw(encode("PING") + b"*2\r\n$3\r\nGET")
    assert in_command.read() == PONG
    del proxy.fleet["pools"]["leaving"]
    assert proxy.reload()
    assert in_transaction.read_to_end() == in_command.read_to_end() == b""


@pytest.mark.threaded
def test_the_limits_on_clients_and_dedicated_connections_span_the_workers(lab):
    proxy = lab.proxy(1, top={"workers": 2, "limits": {"clients": 6}}, limits={"dedicated_connections": 3})
    clients = [proxy.client() for _ in range(6)]
    replies = [client.call("WATCH", "key") for client in clients]
    assert replies[:3] == [OK] * 3
    assert all(b"limits.dedicated_connections" in reply for reply in replies[3:])
    assert proxy.client().read_to_end() == b"-ERR max number of clients reached\r\n"
    assert clients[0].call("UNWATCH") == OK
    wait_until(lambda: clients[3].call("WATCH", "key") == OK)


def cpu_ticks(proxy):
    return sum(map(int, Path(f"/proc/{proxy.pid}/stat").read_text().split()[13:15]))


def is_served(proxy):
    with contextlib.suppress(ConnectionError):
        return proxy.call("SET", "key", "v") == OK


@pytest.mark.parametrize("lowered", ["before the start", "while running"])
def test_running_out_of_descriptors_neither_spins_nor_ejects_and_heals(lab, lowered):
    limit = ["prlimit", "--nofile=64:64"]
    pool = lab.pool(2, mode="cache", health={"interval": "50ms", "timeout": "5s"})
    proxy = lab.serve({"pools": {"main": pool}}, wrapper=limit if lowered == "before the start" else ())
    assert lab.process(*limit, "--pid", proxy.pid).wait() == 0
    mark = proxy.log_mark()
    crowd = [proxy.client() for _ in range(200)]
    proxy.wait_event("client_refused|accept_failed")
    ticks, began = cpu_ticks(proxy), time.monotonic()
    probes = calls(proxy.nodes[0], "info")
    for node in proxy.nodes:
        node.call("CLIENT", "KILL", "TYPE", "normal")
    wait_until(lambda: time.monotonic() - began > 0.5 and calls(proxy.nodes[0], "info") > probes)
    assert (cpu_ticks(proxy) - ticks) / os.sysconf("SC_CLK_TCK") < (time.monotonic() - began) / 4
    for client in crowd:
        client.close()
    wait_until(lambda: is_served(proxy))
    assert not proxy.events("node_down|node_ejected", since=mark)


@pytest.mark.threaded
@pytest.mark.parametrize("mode", ["store", "cache"])
def test_nodes_and_clients_die_under_multi_key_load(lab, mode):
    proxy = lab.proxy(4, mode=mode, top={"workers": 2})
    nodes = proxy.nodes
    homes = proxy.locate(f"{writer}:{i}" for writer in "ab" for i in range(12))
    dead = set()

    def worker(name):
        client, keys = proxy.client(), [key for key in homes if key.startswith(name)]
        rounds = iter(range(10 ** 9))

        def step():
            value, dead_before = b"%d" % next(rounds), set(dead)
            pairs = [part for key in keys for part in (key, value)]
            written, read, echo = map(decode, client.pipeline([("MSET", *pairs), ("MGET", *keys),
                                                               ("ECHO", value)]))
            assert echo == value
            if written == "OK":
                assert len(dead_before) < len(nodes)
                assert mode == "cache" or not dead_before & {homes[key] for key in keys}
                assert isinstance(read, Error) or set(read) <= ({value, None} if mode == "cache" else {value})
        return step

    pacer = proxy.client()

    def vanish():
        with socket.create_connection(("127.0.0.1", proxy.port)) as connection:
            connection.sendall((encode("MGET", *homes) * 20)[:-random.randrange(1, 50)])
        # Waiting for as much work again keeps a slow build from being buried.
        pacer.pipeline([("MGET", *homes)] * 20)

    with Load(worker("a"), worker("b"), vanish) as load:
        for node in random.Random(mode).sample(nodes, len(nodes)):
            load.wait_rounds(20)
            node.kill()
            dead.add(node.name)
        load.wait_rounds(5)
