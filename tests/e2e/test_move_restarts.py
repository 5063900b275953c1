"""A source that restarts in the middle of a move leaves no key behind."""

from harness import Relay, decode, wait_until

QUICK = {"interval": "50ms", "timeout": "2s", "failures": 2, "max_backoff": "100ms"}
KEYS = [f"key:{i}" for i in range(1000)]


def test_the_sweep_does_not_trust_a_cursor_from_before_a_restart(lab):
    proxy = lab.proxy(1, health=QUICK, resharding={"keys_per_second": 500})
    source, target = proxy.nodes[0], lab.node()
    proxy.client().pipeline([("SET", key, key) for key in KEYS])
    proxy.add_node(target)
    assert proxy.reload(settle=False)
    wait_until(lambda: target.value("DBSIZE") > 150)
    source.restart()
    proxy.wait_for_ring()
    wait_until(lambda: proxy.info("ringway")["nodes_up"] == "2")
    replies = proxy.client().pipeline([("GET", key) for key in KEYS])
    assert [key for key, reply in zip(KEYS, replies) if decode(reply) != key.encode()] == []


class LoadingOnce(Relay):
    """The first time that its databases are listed, the node shows none and refuses a command on data."""

    loading = True

    def alter(self, data):
        if not self.loading or not data.endswith(b"INFO\r\n$8\r\nkeyspace\r\n"):
            return data
        self.loading = False
        return data.replace(b"keyspace", b"nothing!").replace(b"DBSIZE", b"REFUSE")


def test_a_source_that_is_loading_is_not_taken_for_empty(lab):
    source = lab.own(LoadingOnce(lab, lab.node())).start()
    proxy = lab.proxy([source], health=QUICK)
    proxy.client().pipeline([("SET", key, key) for key in KEYS])
    proxy.add_node(lab.node())
    assert proxy.reload(settle=False)
    proxy.wait_for_ring()
    assert not source.loading
    assert proxy.value("EXISTS", *KEYS) == len(KEYS)
