"""Publish and subscribe: Redis's bytes and counts, across workers and proxies, through reloads and faults."""

import random
import resource
import threading

import pytest

from harness import HANG_UP, decode, encode, wait_until

TWO_WORKERS = {"workers": 2}


def subscribed(endpoint, *names, command="SUBSCRIBE", **options):
    client = endpoint.client(**options)
    client.send(command, *names)
    for name in names:
        assert decode(client.read())[:2] == [command.lower().encode(), name.encode()]
    return client


def message(channel, payload):
    return encode("message", channel, payload)


def exchange(client, *command):
    """Every frame that a command brings, up to the reply to a PING behind it."""
    client.send_raw(encode(*command) + encode("PING", "end"))
    frames = [client.read()]
    while not frames[-1].endswith(b"$3\r\nend\r\n"):
        frames.append(client.read())
    return frames


@pytest.fixture(scope="module")
def shared(module_lab):
    return module_lab.proxy(3, top=TWO_WORKERS)


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_session_gets_the_bytes_of_redis(lab, shared, protocol):
    session = [
        ("UNSUBSCRIBE",), ("PUNSUBSCRIBE",), ("SUNSUBSCRIBE",), ("UNSUBSCRIBE", "a", "b"), ("SUBSCRIBE",),
        ("SUBSCRIBE", "a", "b", "a", ""), ("subscribe", "b"), ("PSUBSCRIBE", "a*"), ("SSUBSCRIBE", "a", "s"),
        ("PING",), ("PING", "x", "y"), ("GET", "a"), ("CLIENT", "GETNAME"), ("NOSUCH",), ("GET",),
        ("PUBLISH", "nobody", "x"), ("PUBSUB", "NUMPAT"), ("PUBSUB", "NUMSUB"),
        ("PUBSUB", "NUMSUB", "a", "z"), ("UNSUBSCRIBE", "b", "b", "z", ""), ("UNSUBSCRIBE",),
        ("UNSUBSCRIBE",), ("PUNSUBSCRIBE",), ("GET", "a"),
        ("SUNSUBSCRIBE", "s"), ("SUNSUBSCRIBE",), ("GET", "a"), ("PUBSUB", "HELP"), ("PUBSUB", "NOSUCH"),
        ("PUBSUB", "CHANNELS", "a", "b"), ("PUBSUB", "CHANNELS"), ("SUBSCRIBE", "a"), ("RESET",),
        ("GET", "a"), ("SUBSCRIBE", "a"),
    ]
    ours, theirs = (lab.client(server.address, protocol=protocol) for server in (shared, lab.node()))
    for command in session:
        assert exchange(ours, *command) == exchange(theirs, *command), command
    assert ours.call("QUIT") == b"+OK\r\n"
    assert ours.read_to_end() == b""
    wait_until(lambda: shared.value("PUBSUB", "CHANNELS") == [])


@pytest.mark.threaded
def test_random_traffic_gets_the_messages_and_counts_of_redis(lab):
    random_source = random.Random(3)
    channels = [f"{letter}{digit}" for letter in "ab" for digit in "123"]
    patterns = ["a*", "?1", "*"]
    servers = [lab.proxy(3, top=TWO_WORKERS), lab.node()]
    subscribers = [[server.client(protocol=2 + i // 3) for server in servers] for i in range(6)]
    publishers = [server.client() for server in servers]
    for step in range(600):
        prefix, names = random_source.choice([("", channels), ("S", channels), ("P", patterns)])
        chosen = random_source.sample(names, random_source.randint(1, 2))
        if step % 2:
            verb = random_source.choice(["SUBSCRIBE", "UNSUBSCRIBE"])
            ours, theirs = random_source.choice(subscribers)
            # Leaving everything brings every message that is owed, in an order that may differ.
            for command in [(prefix + verb, *chosen)] if step % 10 != 1 else [
                    ("UNSUBSCRIBE", *channels), ("SUNSUBSCRIBE", *channels), ("PUNSUBSCRIBE", *patterns)]:
                ours.send(*command)
                theirs.send(*command)
            expected = exchange(theirs, "UNSUBSCRIBE", "unused")
            ours.send_raw(encode("UNSUBSCRIBE", "unused") + encode("PING", "end"))
            assert sorted(ours.read() for _ in expected) == sorted(expected), step
            continue
        channel = random_source.choice(channels)
        for command in [("PUBLISH", channel, step), ("SPUBLISH", channel, step), ("PUBSUB", "NUMPAT"),
                        ("PUBSUB", "NUMSUB", *channels), ("PUBSUB", "SHARDNUMSUB", *channels)]:
            assert publishers[0].call(*command) == publishers[1].call(*command), (step, command)
        for listing in [("CHANNELS",), ("SHARDCHANNELS", "a*")]:
            ours, theirs = (sorted(publisher.value("PUBSUB", *listing)) for publisher in publishers)
            assert ours == theirs


def test_a_message_published_before_an_unsubscribe_arrives_before_its_reply(proxy):
    subscribed(proxy, "fence")
    client, publisher = proxy.client(), proxy.client()
    for number in range(100):
        client.call("SUBSCRIBE", "fence")
        assert publisher.call("PUBLISH", "fence", number) == b":2\r\n"
        assert client.call("UNSUBSCRIBE") == message("fence", number)
        assert client.read() == b"*3\r\n$11\r\nunsubscribe\r\n$5\r\nfence\r\n:0\r\n"


def test_a_publish_follows_the_writes_pipelined_before_it(lab):
    slow, quick = lab.nodes(2)
    proxy = lab.proxy([slow, quick], timeouts={"request": "20s"})
    key, channel = proxy.key_on(slow), proxy.key_on(quick)
    listener, writer = subscribed(proxy, channel), proxy.client()
    slow.call("CLIENT", "PAUSE", 20000, "WRITE")
    writer.send_raw(encode("SET", key, "new") + encode("PUBLISH", channel, "changed"))
    wait_until(lambda: slow.info("clients")["blocked_clients"] != "0")
    assert proxy.call("PUBLISH", channel, "first") == b":1\r\n"
    assert listener.read() == message(channel, "first")
    slow.call("CLIENT", "UNPAUSE")
    assert listener.read() == message(channel, "changed")


def test_a_publish_in_a_transaction_counts_every_subscriber(proxy):
    listeners = [subscribed(proxy, "news") for _ in range(3)]
    replies = proxy.client().pipeline([("MULTI",), ("SET", "a", 1), ("PUBLISH", "news", "hi"), ("EXEC",)])
    assert replies[-1] == b"*2\r\n+OK\r\n:3\r\n"
    assert all(listener.read() == message("news", "hi") for listener in listeners)


@pytest.mark.threaded
def test_a_pool_can_be_removed_while_a_frozen_node_owes_confirmations(lab):
    nodes = lab.nodes(2)
    pools = {"main": lab.pool(nodes, resharding=False), "other": lab.pool(nodes[:1], resharding=False)}
    proxy = lab.serve({**TWO_WORKERS, "pools": pools})
    address = pools["other"]["listen"]
    listener = subscribed(proxy, "*", command="PSUBSCRIBE", address=address)
    nodes[1].freeze()
    pools["other"]["nodes"] = pools["main"]["nodes"]
    assert proxy.reload()
    waiting = proxy.client(address)
    waiting.send("SUBSCRIBE", *"abcdefgh")
    del pools["other"]
    assert proxy.reload()
    assert listener.read_to_end() == b""
    waiting.read_to_end()
    assert proxy.call("PING") == b"+PONG\r\n"


@pytest.mark.threaded
def test_5000_subscribers_share_one_link_for_each_worker_and_node(lab):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    proxy = lab.proxy(3, top=TWO_WORKERS)
    clients = [proxy.client() for _ in range(5000)]
    for number, client in enumerate(clients):
        client.send("SUBSCRIBE", "all", f"own:{number}")
    for client in clients:
        assert [decode(client.read())[2] for _ in range(2)] == [1, 2]
    assert all(int(node.info("clients")["connected_clients"]) < 10 for node in proxy.nodes)
    assert proxy.value("PUBSUB", "NUMSUB", "all") == [b"all", 5000]
    assert proxy.value("PUBLISH", "all", "hello") == 5000
    assert all(client.read() == message("all", "hello") for client in clients)
    for client in clients:
        client.close()
    wait_until(lambda: proxy.value("PUBSUB", "CHANNELS") == [])


def test_a_stalled_subscriber_is_closed_and_the_others_carry_on(lab):
    proxy = lab.proxy(1, limits={"subscriber_output": "1MiB"})
    stalled, publisher = subscribed(proxy, "news"), proxy.client()
    readers = [subscribed(proxy, "news", protocol=protocol) for protocol in (2, 3)]
    payload = b"x" * 256 * 1024
    for _ in range(400):
        receivers = publisher.value("PUBLISH", "news", payload)
        assert all(decode(reader.read()) == [b"message", b"news", payload] for reader in readers)
        if receivers == 2:
            break
    assert receivers == 2
    proxy.wait_event("client_closed", "output")
    stalled.read_to_end()


def test_two_proxies_share_channels_and_patterns(lab):
    nodes = lab.nodes(3)
    first, second = lab.proxy(nodes), lab.proxy(nodes)
    channels = [first.key_on(node) for node in nodes]
    by_name, by_pattern = subscribed(first, *channels), subscribed(second, "key:*", command="PSUBSCRIBE")
    for proxy in (first, second):
        for channel in channels:
            assert proxy.call("PUBLISH", channel, "hi") == b":2\r\n"
            assert by_name.read() == message(channel, "hi")
            assert by_pattern.read() == encode("pmessage", "key:*", channel, "hi")


@pytest.mark.threaded
def test_reloads_drop_no_subscriber_and_lose_or_double_no_message(lab):
    nodes = lab.nodes(4)
    proxy = lab.proxy(nodes[:2], top=TWO_WORKERS)
    channels = [f"channel:{number}" for number in range(24)]
    listeners = [subscribed(proxy, *channels), subscribed(proxy, *channels),
                 subscribed(proxy, "channel:*", command="PSUBSCRIBE")]
    publishers = [proxy.client(), proxy.client()]
    sent, counts, stop = [], set(), threading.Event()

    def publish():
        while not stop.is_set() and len(sent) < 200000:
            batch = [(channel, str(len(sent))) for channel in channels]
            counts.update(publishers[len(sent) // 24 % 2].pipeline([("PUBLISH", *each) for each in batch]))
            sent.extend(batch)

    def rename():
        proxy.pool["nodes"][0]["name"] = "renamed"

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        for change in [lambda: proxy.add_node(nodes[2]), lambda: proxy.add_node(nodes[3], weight=3),
                       lambda: proxy.remove_node(nodes[0]), lambda: proxy.add_node(nodes[0]),
                       lambda: proxy.pool.update(timeouts={"request": "9s"}), rename]:
            change()
            assert proxy.reload()
            mark = len(sent)
            wait_until(lambda: len(sent) > mark + 48 or not thread.is_alive())
    finally:
        stop.set()
        thread.join()
    assert counts == {b":3\r\n"}
    for listener in listeners:
        heard = [decode(frame) for frame in exchange(listener, "UNSUBSCRIBE", *channels)]
        heard += [decode(frame) for frame in exchange(listener, "PUNSUBSCRIBE")]
        assert sorted((frame[-2].decode(), frame[-1].decode()) for frame in heard
                      if frame[0] in (b"message", b"pmessage")) == sorted(sent)


def test_a_subscriber_still_hears_a_proxy_that_has_the_old_file(lab):
    old, new = lab.nodes(2)
    ahead, behind = (lab.proxy([old], resharding={"enabled": False}) for _ in range(2))
    listener = subscribed(ahead, "news")
    ahead.add_node(new)
    ahead.remove_node(old)
    assert ahead.reload()
    for proxy in (ahead, behind):
        assert proxy.call("PUBLISH", "news", proxy.label) == b":1\r\n"
        assert listener.read() == message("news", proxy.label)
    old.kill()
    assert ahead.call("PUBLISH", "news", "still") == b":1\r\n"
    assert listener.read() == message("news", "still")


def test_a_new_node_password_drops_no_subscriber(lab):
    node = lab.node(password="one")
    proxy = lab.proxy([node], node_password="one")
    listener = subscribed(proxy, "news")
    assert node.call("ACL", "SETUSER", "default", ">two") == b"+OK\r\n"
    proxy.pool["node_password"] = "two"
    assert proxy.reload()
    assert proxy.call("PUBLISH", "news", "hi") == b":1\r\n"
    assert listener.read() == message("news", "hi")


@pytest.mark.parametrize("mode", ["store", "cache"])
def test_a_restart_disconnects_only_those_who_may_have_missed_messages(lab, mode):
    proxy = lab.proxy(3, mode=mode)
    lost, kept = (proxy.key_on(node) for node in proxy.nodes[:2])
    affected = [subscribed(proxy, lost), subscribed(proxy, "*", command="PSUBSCRIBE")]
    spared = subscribed(proxy, kept)
    proxy.nodes[0].restart(keep_data=False)
    assert [client.read_to_end() for client in affected] == [b"", b""]
    assert proxy.call("PUBLISH", kept, "on") == b":1\r\n"
    assert spared.read() == message(kept, "on")

    def hears_again():
        try:
            again = subscribed(proxy, lost)
            return proxy.call("PUBLISH", lost, "back") == b":1\r\n" and again.read() == message(lost, "back")
        except ConnectionError:
            return False

    wait_until(hears_again)


def test_a_pattern_outlasts_an_outage_but_not_its_end(lab):
    proxy = lab.proxy(2)
    down, up = (proxy.key_on(node) for node in proxy.nodes)
    proxy.nodes[0].kill()
    wait_until(lambda: b"it is down" in proxy.call("GET", down))
    refused = proxy.client()
    refused.send("SUBSCRIBE", down)
    assert refused.read_to_end() == b""
    listener = subscribed(proxy, "*", command="PSUBSCRIBE")
    assert proxy.call("PUBLISH", up, "hi") == b":1\r\n"
    assert proxy.value("PUBSUB", "CHANNELS") == []
    proxy.nodes[0].start()
    assert listener.read_to_end() == encode("pmessage", "*", up, "hi")


def test_a_subscription_that_the_node_refuses_or_drops_is_not_confirmed(lab):
    node = lab.node()
    node.call("ACL", "SETUSER", "default", "resetchannels", "&open", "&ringway:*")
    proxy = lab.proxy([node])
    client = proxy.client()
    assert client.call("SUBSCRIBE", "open", "shut").startswith(b"-NOPERM")
    assert client.call("GET", "a") == b"$-1\r\n"
    wait_until(lambda: proxy.call("PUBLISH", "open", "x") == b":0\r\n")

    client = lab.proxy([lab.mock(SUBSCRIBE=HANG_UP)]).client()
    client.send("SUBSCRIBE", "a")
    assert client.read_to_end() == b""


def test_keyspace_notifications_come_from_every_node_without_our_records(lab):
    proxy = lab.proxy(lab.nodes(3, args=["--notify-keyspace-events", "KE$"]))
    keys = [proxy.key_on(node) for node in proxy.nodes]
    events = subscribed(proxy, "__keyevent@0__:set")
    named = subscribed(proxy, *(f"__keyspace@0__:{key}" for key in keys))
    matched = subscribed(proxy, "__keyspace@*", command="PSUBSCRIBE")
    for node, key in zip(proxy.nodes, keys):
        node.call("SET", "ringway:test", 1)
        proxy.call("SET", key, 1)
        assert events.read() == message("__keyevent@0__:set", key)
        assert named.read() == message(f"__keyspace@0__:{key}", "set")
        assert decode(matched.read())[2] == f"__keyspace@0__:{key}".encode()


def test_the_proxies_channels_are_out_of_reach(lab):
    proxy = lab.proxy(1)
    node, client = proxy.nodes[0], proxy.client()
    subscribed(node, "ringway:own")
    for command in [("SUBSCRIBE", "a", "ringway:own"), ("SSUBSCRIBE", "ringway:own"),
                    ("PSUBSCRIBE", "ringway:*"), ("PUBLISH", "ringway:a", 1), ("SPUBLISH", "ringway:a", 1)]:
        assert client.call(*command).startswith(b"-NOPERM")
    assert client.value("PUBSUB", "CHANNELS") == []
    assert client.value("PUBSUB", "NUMSUB", "ringway:own") == [b"ringway:own", 0]
    everything = subscribed(proxy, "*", command="PSUBSCRIBE")
    node.call("PUBLISH", "ringway:own", "hidden")
    node.call("PUBLISH", "open", "shown")
    assert everything.read() == encode("pmessage", "*", "open", "shown")


def test_a_reload_that_takes_a_channel_from_a_user_disconnects_its_subscriber(lab):
    user = {"name": "app", "passwords": ["secret"], "channels": ["a:", "b:"]}
    proxy = lab.proxy(1, users=[user])
    kept, revoked = (subscribed(proxy, name, user="app", password="secret") for name in ("a:1", "b:1"))
    user["channels"] = ["a:"]
    assert proxy.reload()
    assert revoked.read_to_end() == b""
    assert kept.call("PING") == encode("pong", "")
