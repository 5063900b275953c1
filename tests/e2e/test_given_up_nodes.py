"""A cache node that leaves the file while it is out."""

from harness import wait_until

QUICK = {"interval": "50ms", "timeout": "2s", "failures": 2, "max_backoff": "100ms"}
KEYS = [f"key:{i}" for i in range(300)]


def test_its_stand_ins_copies_do_not_return_with_a_later_ring(lab):
    proxy = lab.proxy(4, mode="cache", health=QUICK)
    client, dead, newcomer = proxy.client(), proxy.nodes[0], lab.node()
    dead.kill()
    proxy.wait_event("node_ejected")
    client.pipeline([("SET", key, "old") for key in KEYS])

    proxy.remove_node(dead)
    proxy.add_node(newcomer, weight=3)
    assert proxy.reload()
    proxy.wait_for_ring()
    wait_until(lambda: isinstance(client.value("DEL", *KEYS), int))

    proxy.remove_node(newcomer)
    assert proxy.reload()
    proxy.wait_for_ring()
    assert client.value("EXISTS", *KEYS) == 0
