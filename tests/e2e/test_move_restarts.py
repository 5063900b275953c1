"""A source that restarts in the middle of a move leaves no key behind."""

from harness import decode, wait_until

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
