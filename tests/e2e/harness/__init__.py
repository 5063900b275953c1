"""Real nodes, the real proxy and exact bytes, all on loopback.

    def test_example(lab):
        proxy = lab.proxy(3, mode="cache", top={"workers": 2})   # or a list of nodes, mocks and relays
        client = proxy.client()                                  # protocol=3, password="..."
        key = proxy.key_on(proxy.nodes[0])
        assert client.call("SET", key, "v") == b"+OK\\r\\n"        # exact bytes; client.value(...) decodes
        assert proxy.nodes[0].redis().get(key) == b"v"           # redis-py
        proxy.nodes[0].kill()                                    # start, restart, freeze, thaw
        wait_until(lambda: client.call("GET", key) == b"$-1\\r\\n")
        proxy.add_node(lab.node())                               # or edit proxy.fleet or proxy.pool
        assert proxy.reload()

For several pools, or several proxies on the same nodes: lab.serve({"pools": {"a": lab.pool(nodes)}}).
$RINGWAY names the binary under test; the default is build/ringway.
"""

from .client import Client, Error, Push, decode, encode
from .lab import Lab
from .mock import HANG_UP, MockNode, Relay
from .node import Node
from .proxy import RINGWAY, ROOT, Proxy, node_entry, ringway
from .waiting import PATIENCE, wait_until

__all__ = [
    "Client", "Error", "HANG_UP", "Lab", "MockNode", "Node", "PATIENCE", "Proxy", "Push", "RINGWAY", "ROOT",
    "Relay", "decode", "encode", "node_entry", "ringway", "wait_until",
]
