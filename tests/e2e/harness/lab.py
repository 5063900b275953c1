"""The owner of everything that one test starts."""

import collections
import contextlib
import tempfile
from pathlib import Path

from .addresses import claim_port
from .client import Client
from .mock import MockNode, Relay
from .node import Node
from .process import Process
from .proxy import Proxy, node_entry, write_fleet


class Lab:
    """A context manager. It closes what it made newest first, so clients go before their proxy, and then
    frees its ports and its directory."""

    open_labs = []

    def __init__(self):
        self._cleanup = contextlib.ExitStack()
        self._ports = self._cleanup.enter_context(contextlib.ExitStack())
        # Not pytest's tmp_path, which can be too long for a unix socket.
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ringway-")))
        self._counts = collections.Counter()
        self.backends = {}
        self.proxies = []

    def __enter__(self):
        Lab.open_labs.append(self)
        return self

    def __exit__(self, *_):
        Lab.open_labs.remove(self)
        self._cleanup.close()

    def on_close(self, action):
        self._cleanup.callback(action)

    def own(self, thing):
        self.on_close(thing.close)
        return thing

    def _name(self, kind):
        self._counts[kind] += 1
        return f"{kind}-{self._counts[kind]}"

    def path(self, name):
        return self.directory / name

    def port(self):
        port, claim = claim_port()
        self._ports.enter_context(claim)
        return port

    def address(self, unix=False):
        return str(self.path(self._name("socket"))) if unix else f"127.0.0.1:{self.port()}"

    def client(self, address, **options):
        return self.own(Client(address, **options))

    def process(self, *command, **options):
        """Starts any other program, such as redis-sentinel or nginx."""
        label = self._name(Path(command[0]).name)
        return self.own(Process(self, label, **options)).spawn(*command)

    def _backend(self, backend):
        self.backends.setdefault(backend.name, backend)
        return self.own(backend)

    def node(self, name=None, start=True, **options):
        """A redis-server. Options: password, unix, args, address."""
        node = self._backend(Node(self, name or self._name("node"), **options))
        return node.start() if start else node

    def nodes(self, count, **options):
        starting = [self.node(start=False, **options).start(wait=False) for _ in range(count)]
        return [node.wait_ready() for node in starting]

    def mock(self, name=None, **replies):
        return self._backend(MockNode(self, name or self._name("mock"), replies)).start()

    def relay(self, target):
        return self.own(Relay(self, target)).start()

    def pool(self, nodes=3, **settings):
        """A pool's settings. `nodes` is a count, or a list of nodes, mocks, relays and node_entry() dicts."""
        nodes = self.nodes(nodes) if isinstance(nodes, int) else nodes
        entries = [node if isinstance(node, dict) else node_entry(node) for node in nodes]
        return {"listen": self.address(), "nodes": entries, **settings}

    def fleet_file(self, fleet):
        """Writes a dict, text or bytes to a new file, and returns its path."""
        return write_fleet(self.path(self._name("fleet") + ".yaml"), fleet)

    def serve(self, fleet, start=True, **options):
        """A proxy on a whole fleet dict. Options: password (for its clients), env, wrapper."""
        proxy = self.own(Proxy(self, self._name("proxy"), fleet, **options))
        self.proxies.append(proxy)
        return proxy.start() if start else proxy

    def proxy(self, nodes=3, top=None, start=True, **settings):
        """A proxy with one pool, named main. `top` holds the settings outside the pool."""
        return self.serve({**(top or {}), "pools": {"main": self.pool(nodes, **settings)}}, start)

    def proxy_logs(self):
        return [(f"log of {proxy.label}", proxy.log()[-8000:]) for proxy in self.proxies]
