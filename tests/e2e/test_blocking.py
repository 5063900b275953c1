"""Commands that wait."""

import signal
import threading
import time

import pytest

from harness import decode, encode, wait_until


def blocked(proxy):
    return int(proxy.info("clients")["blocked_clients"])


def block(proxy, command, **options):
    """A new client that is waiting in this command."""
    client = proxy.client(**options)
    before = blocked(proxy)
    client.send(*command.split())
    wait_until(lambda: blocked(proxy) > before, f"{command} to block")
    return client


def calls(node, command):
    return int(node.info("commandstats").get(f"cmdstat_{command}", "calls=0").split(",")[0].split("=")[1])


@pytest.fixture(scope="module")
def shared(module_lab):
    return module_lab.proxy(3, top={"workers": 2})


@pytest.fixture(scope="module")
def reference(module_lab):
    return module_lab.node()


@pytest.fixture(scope="module")
def apart(shared):
    """A key on each node."""
    return [shared.key_on(node) for node in shared.nodes]


@pytest.fixture
def proxy(shared, reference):
    wait_until(lambda: blocked(shared) == 0)
    for server in [shared, reference]:
        server.call("FLUSHALL")
    return shared


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_without_a_wake_up_are_those_of_redis(proxy, reference, apart, protocol):
    script = """RPUSH B 1 2 3 4; RPUSH C 5; BLPOP A B C 0; BRPOP A C B 0; BLMPOP 0 3 A C B RIGHT COUNT 2
        BLMOVE B {B}2 LEFT LEFT 0; BLPOP A B 0.001; BLPOP A x; BLPOP A -1; BLPOP A nan; BLPOP A B 1e-9x
        BLMPOP 0 2 A B UP; BLMPOP 0 0 A LEFT; BRPOPLPUSH A {A}2 0.001; ZADD C 1 a 2.5 b 3 c 4 d; BLPOP A C 0
        BZPOPMIN A C 0; BZPOPMAX A B C 0; BZMPOP 0 2 A C MIN COUNT 5; BZMPOP 0.001 2 A C MAX
        XADD A 1-1 f v; XREAD STREAMS A 0; XREAD BLOCK 0 STREAMS A 0; XREAD BLOCK 1 STREAMS A $
        XREAD BLOCK x STREAMS A $; XREAD BLOCK -1 STREAMS A $; XREADGROUP GROUP block c BLOCK 0 STREAMS A >
        XGROUP CREATE A block 0; XREADGROUP GROUP block c BLOCK 0 STREAMS A >
        XREADGROUP GROUP block c STREAMS A >; XREADGROUP GROUP block c BLOCK 1 STREAMS A >
        WAIT 0 0; WAIT 1 1; WAIT x 0; WAIT 0 -1; CLIENT UNBLOCK 99999; CLIENT UNBLOCK x; CLIENT UNBLOCK 1 x"""
    names = {**dict(zip("ABC", apart)), "{A}2": f"{{{apart[0]}}}2", "{B}2": f"{{{apart[1]}}}2"}
    lines = script.replace("\n", ";").split(";")
    commands = [[names.get(word, word) for word in line.split()] for line in lines]
    ours, theirs = (server.client(protocol=protocol).pipeline(commands) for server in [proxy, reference])
    assert list(zip(lines, ours)) == list(zip(lines, theirs))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("command, wake", [
    ("BLPOP a b c d 0", "RPUSH c 1 2"),
    ("BRPOP a b c d 100", "RPUSH d 1 2"),
    ("BLMPOP 0 3 a b c LEFT COUNT 2", "RPUSH b 1 2 3"),
    ("BZPOPMIN a b c 0", "ZADD c 1.5 x 2 y"),
    ("BZMPOP 0 3 a b c MAX COUNT 2", "ZADD a 1.5 x 2 y"),
    ("BLMOVE a {a}to LEFT RIGHT 0", "RPUSH a 1 2"),
    ("XREAD BLOCK 0 STREAMS s {s}2 $ $", "XADD s 2-0 f new"),
    ("XREAD BLOCK 0 STREAMS s {s}2 $ $", "XADD {s}2 1-0 f new"),
    ("XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XADD s 2-0 f new"),
])
def test_a_wake_up_gives_the_reply_of_redis(proxy, reference, protocol, command, wake):
    replies = []
    for server in [proxy, reference]:
        server.client().pipeline([["XADD", "s", "1-0", "f", "old"], ["XGROUP", "CREATE", "s", "g", "$"]])
        waiter = block(server, command, protocol=protocol)
        waiter.send("PING")
        server.call(*wake.split())
        replies.append([waiter.read(), waiter.read()])
    assert replies[0] == replies[1]


def test_keys_keep_their_priority_across_nodes(proxy, apart):
    keys = [apart[2], apart[0], f"{{{apart[2]}}}2", apart[1]]
    client = proxy.client()
    client.pipeline([["RPUSH", key, "x"] for key in reversed(keys)])
    assert [client.value("BLPOP", *keys, 0)[0].decode() for _ in keys] == keys


def test_waiters_are_served_in_order_on_one_connection(lab):
    proxy = lab.proxy(1)
    node = proxy.nodes[0]
    waiters = [block(proxy, "BLPOP q 0") for _ in range(30)]
    assert int(node.info("clients")["connected_clients"]) < 8
    node.call("RPUSH", "q", *range(20))
    assert [int(decode(waiter.read())[1]) for waiter in waiters[:20]] == list(range(20))
    assert blocked(proxy) == 10 and calls(node, "blpop") < 80


def test_a_wait_outlasts_the_timeouts_and_does_not_poll(lab):
    proxy = lab.proxy(1, timeouts={"request": "1s", "idle": "1s"})
    waiter, idler = block(proxy, "BLPOP q 0"), proxy.client()
    assert idler.call("SET", "a", 1) == b"+OK\r\n"
    assert idler.read_to_end() == b""
    assert calls(proxy.nodes[0], "llen") < 4
    proxy.call("RPUSH", "q", "x")
    assert decode(waiter.read()) == [b"q", b"x"]


def test_a_timeout_is_never_early_and_takes_nothing(proxy, apart):
    client = proxy.client()
    started = time.monotonic()
    assert client.call("BLPOP", *apart, 0.1) == b"*-1\r\n"
    assert time.monotonic() - started >= 0.1
    assert client.pipeline([["RPUSH", apart[1], "x"], ["LLEN", apart[1]]]) == [b":1\r\n"] * 2


def test_a_waiter_that_disconnects_takes_nothing(proxy, apart):
    leaver = block(proxy, f"BLPOP {' '.join(apart)} 0")
    stayer = block(proxy, f"BLPOP {apart[1]} 0")
    leaver.close()
    proxy.call("RPUSH", apart[1], "x")
    assert decode(stayer.read())[1] == b"x"


@pytest.mark.parametrize("command, fill, read", [
    ("BRPOP q 0", "RPUSH q 1 2 3", "LRANGE q 0 -1"),
    ("BLMPOP 0 1 q LEFT COUNT 2", "RPUSH q 1 2 3", "LRANGE q 0 -1"),
    ("BZMPOP 0 1 q MIN COUNT 2", "ZADD q 0.1 a -inf b 3 c", "ZRANGE q 0 -1 WITHSCORES"),
])
def test_what_is_popped_as_the_client_leaves_goes_back(lab, command, fill, read):
    node = lab.node()
    relay = lab.relay(node)
    proxy = lab.proxy([relay])
    client = proxy.client(protocol=3)
    identity = client.value("CLIENT", "ID")
    client.call("BLPOP", "other", 0.001)
    node.call(*fill.split())
    whole = node.call(*read.split())
    relay.cut(requests=False)
    client.send(*command.split())
    wait_until(lambda: node.call(*read.split()) != whole)
    assert proxy.value("CLIENT", "KILL", "ID", identity) == 1
    relay.heal()
    wait_until(lambda: node.call(*read.split()) == whole)


@pytest.mark.threaded
def test_every_element_is_delivered_once(proxy, apart):
    taken = []

    def consume(client, timeout):
        while (reply := client.value("BRPOP", *apart, timeout)) is None or reply[1] != b"stop":
            taken.extend(reply[1:] if reply else [])

    threads = [threading.Thread(target=consume, args=[proxy.client(), timeout]) for timeout in [0, 0.001] * 3]
    for thread in threads:
        thread.start()
    producer = proxy.client()
    for number in range(600):
        producer.call("LPUSH", apart[number % 3], number)
    producer.call("LPUSH", apart[2], *["stop"] * len(threads))
    for thread in threads:
        thread.join()
    assert sorted(map(int, taken)) == list(range(600))


def test_each_group_and_each_reader_gets_its_entries(proxy):
    for group in "gh":
        proxy.call("XGROUP", "CREATE", "s", group, "$", "MKSTREAM")
    members = [block(proxy, f"XREADGROUP GROUP {group} c COUNT 1 BLOCK 0 STREAMS s >") for group in "ggghhh"]
    readers = [block(proxy, "XREAD COUNT 1 BLOCK 0 STREAMS s $") for _ in range(3)]
    proxy.client().pipeline([["XADD", "s", f"{number}-0", "f", "v"] for number in [1, 2, 3]])
    ids = [decode(client.read())[0][1][0][0] for client in members + readers]
    assert sorted(ids[:3]) == sorted(ids[3:6]) == [b"1-0", b"2-0", b"3-0"] and ids[6:] == [b"1-0"] * 3


def test_a_wait_survives_a_flush_another_type_and_another_database(proxy):
    waiter = proxy.client()
    waiter.send_raw(encode("SELECT", 2) + encode("BLPOP", "q", 0))
    waiter.read()
    wait_until(lambda: blocked(proxy))
    other = proxy.client()
    for command in ["RPUSH q wrong", "SELECT 2", "SET q text", "FLUSHDB", "RPUSH q right"]:
        other.call(*command.split())
    assert decode(waiter.read()) == [b"q", b"right"]


@pytest.mark.threaded
@pytest.mark.parametrize("reason, reply", [("TIMEOUT", b"*-1"), ("ERROR", b"-UNBLOCKED")])
def test_client_unblock(proxy, reason, reply):
    waiter = proxy.client()
    identity = waiter.value("CLIENT", "ID")
    waiter.send("BLPOP", "q", 0)
    wait_until(lambda: proxy.value("CLIENT", "UNBLOCK", identity, reason) == 1)
    assert waiter.read().startswith(reply)


def test_waiters_follow_their_keys_to_another_node(lab):
    proxy = lab.proxy(2, resharding={"enabled": False})
    old, new = proxy.nodes
    queue, stream = proxy.keys_on(old, 2)
    popper, reader = block(proxy, f"BLPOP {queue} 0"), block(proxy, f"XREAD BLOCK 0 STREAMS {stream} $")
    new.call("XADD", stream, "5-0", "f", "came before the change")
    proxy.remove_node(old)
    assert proxy.reload()
    assert decode(reader.read())[0][1][0][0] == b"5-0"
    proxy.call("RPUSH", queue, "x")
    assert decode(popper.read())[1] == b"x"


def test_a_lost_link_is_replaced_and_a_dead_node_is_reported(lab):
    proxy = lab.proxy(1)
    node = proxy.nodes[0]
    first, second = block(proxy, "BLPOP q 0"), block(proxy, "BLPOP q 0")
    wait_until(lambda: calls(node, "llen") == 2)
    node.client().pipeline([["CLIENT", "KILL", "TYPE", "normal"], ["RPUSH", "q", "x"]])
    assert decode(first.read())[1] == b"x"
    node.kill()
    assert second.read().startswith(b"-ERR node")


def test_a_node_without_tracking_is_polled(lab):
    node = lab.node()
    node.call("ACL", "SETUSER", "default", "-client")
    proxy = lab.proxy([node])
    waiter = block(proxy, "BZPOPMIN q 0")
    proxy.wait_event("tracking_refused")
    node.call("ZADD", "q", 1, "x")
    assert decode(waiter.read())[1] == b"x"


def test_draining_answers_every_waiter(lab):
    proxy = lab.proxy(2)
    waiters = [block(proxy, command) for command in ["BLPOP a b 100", "BLPOP a b 0", "WAIT 1 0"]]
    proxy.signal(signal.SIGTERM)
    assert [waiter.read_to_end()[:4] for waiter in waiters] == [b"*-1\r", b"-UNB", b"-ERR"]
    assert proxy.wait() == 0


def test_wait_counts_the_clients_writes_and_delays_nobody(lab):
    primary = lab.node()
    replica = lab.node(args=["--replicaof", "127.0.0.1", primary.port])
    proxy = lab.proxy([primary])
    client = proxy.client()
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
    assert client.pipeline([["SET", "a", 1], ["WAIT", 1, 0]])[1] == b":1\r\n"
    replica.freeze()
    assert client.pipeline([["SET", "a", 2], ["WAIT", 1, 10]])[1] == b":0\r\n"
    client.send("WAIT", 1, 0)
    wait_until(lambda: blocked(proxy))
    assert proxy.value("GET", "a") == b"2"
    replica.thaw()
    assert client.read() == b":1\r\n"
    assert replica.value("GET", "a") == b"2" and proxy.value("DBSIZE") == 1


def test_an_option_cut_short_by_a_nul_still_waits_in_the_proxy(proxy):
    proxy.call("XADD", "s", "1-1", "f", "old")
    reader = block(proxy, "XREAD BLOCK\0x 0 STREAMS s $\0x")
    assert proxy.value("XADD", "s", "2-1", "f", "new") == b"2-1"
    assert decode(reader.read()) == [[b"s", [[b"2-1", [b"f", b"new"]]]]]


def test_blmovem_waits(lab):
    # With no count it is BLMOVE, which stands in for it on a server older than 8.10.
    proxy = lab.proxy(lab.nodes(2, args=["--rename-command", "BLMOVE", "BLMOVEM"]))
    assert proxy.value("BLMOVEM", "{q}a", "{q}b", "LEFT", "LEFT", 0.001) is None
    mover = block(proxy, "BLMOVEM {q}a {q}b LEFT LEFT 0")
    proxy.call("RPUSH", "{q}a", "job")
    assert b"job" in mover.read() and proxy.value("LRANGE", "{q}b", 0, -1) == [b"job"]


def test_a_pop_on_thousands_of_keys(proxy):
    keys = [f"q{i}" for i in range(2000)]
    popper = block(proxy, f"BLPOP {' '.join(keys)} 0")
    proxy.call("RPUSH", keys[-1], "job")
    assert decode(popper.read()) == [b"q1999", b"job"]
