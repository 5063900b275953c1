"""Two proxies, the nodes behind them, and a relay between each proxy and each node."""

import datetime
import re
import signal
import time
from dataclasses import dataclass, field

from harness import Relay
from harness.proxy import write_fleet

INTERVAL = 0.2
NODE_COUNT = 6
FEWEST_NODES = 4


@dataclass(frozen=True)
class Profile:
    name: str
    mode: str
    changes_ring: bool = False
    hot_keys: dict = field(default_factory=dict)

    @property
    def keeps_copies(self):
        return bool(self.hot_keys)


PROFILES = {profile.name: profile for profile in [
    Profile("store", "store"),
    Profile("cache", "cache"),
    Profile("store-rings", "store", changes_ring=True),
    Profile("cache-rings", "cache", changes_ring=True),
    Profile("hot-cache", "cache", changes_ring=True, hot_keys={"cache": True}),
    Profile("bounded-loads", "cache", changes_ring=True, hot_keys={"bounded_loads": True}),
]}


def milliseconds(seconds):
    return f"{round(seconds * 1000)}ms"


class Fleet:
    """A layout is a ring's algorithm and a dict from node name to weight."""

    def __init__(self, lab, profile, relay_type=Relay):
        self.profile = profile
        # With the log of writes, a store's node loses nothing to SIGKILL.
        arguments = ["--appendonly", "yes", "--appendfsync", "no"] if profile.mode == "store" else []
        nodes = lab.nodes(NODE_COUNT if profile.changes_ring else FEWEST_NODES, args=arguments)
        self.nodes = {node.name: node for node in nodes}
        self.relays = [{node.name: lab.own(relay_type(lab, node)).start() for node in nodes}
                       for _ in range(2)]
        self.layout = ("arcs", {node.name: 1 for node in nodes[:FEWEST_NODES]})
        self.proxies = [lab.serve({"workers": 2, "pools": {"main": self.pool(lab.address(), index)}})
                        for index in range(2)]

    def pool(self, address, index):
        algorithm, weights = self.layout
        return {
            "listen": address, "mode": self.profile.mode, "ring": {"algorithm": algorithm},
            "nodes": [{"name": name, "address": self.relays[index][name].address, "weight": weight}
                      for name, weight in weights.items()],
            "health": {"interval": milliseconds(INTERVAL), "timeout": milliseconds(INTERVAL * 1.4),
                       "failures": 2, "max_backoff": milliseconds(INTERVAL * 2)},
            "timeouts": {"request": "2s"}, "resharding": {"keys_per_second": 400},
            "hot_keys": self.profile.hot_keys}

    def deliver_file(self, index):
        """Gives a proxy the current layout. One that is dead reads it when it starts."""
        proxy = self.proxies[index]
        proxy.fleet["pools"]["main"] = self.pool(proxy.address, index)
        write_fleet(proxy.path, proxy.fleet)
        if proxy.running:
            proxy.signal(signal.SIGHUP)

    def events(self, index, event):
        """A proxy's log lines as (time, event, node name or None)."""
        offset = time.time() - time.monotonic()
        for line in self.proxies[index].events(event):
            stamp, _, name = line.split()[:3]
            moment = datetime.datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() - offset
            node = re.search(r"node (node-\d+)", line)
            yield moment, name, node and node[1]

    def count(self, event):
        return sum(len(proxy.events(event)) for proxy in self.proxies)
