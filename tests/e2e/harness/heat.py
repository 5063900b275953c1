"""Making keys hot, and seeing which reads reach the nodes."""

import json

from .proxy import ringway
from .waiting import wait_until

BURST = 400


def calls(nodes, command):
    """How often the nodes have run a command."""
    lines = (node.info("commandstats").get(f"cmdstat_{command.lower()}", "calls=0") for node in nodes)
    return sum(int(line.split(",")[0].removeprefix("calls=")) for line in lines)


def burst(client, *command, count=BURST):
    """Pipelines one command many times, and returns the distinct replies."""
    return set(client.pipeline([command] * count))


def warm(client, nodes, *command):
    """Repeats a read until the cache answers it, and returns the reply."""
    def cached():
        burst(client, *command)
        before = calls(nodes, command[0])
        reply = client.call(*command)
        return calls(nodes, command[0]) == before and reply
    return wait_until(cached, f"{command} to be cached")


def top(proxy):
    """One reading of the first pool."""
    result = ringway("top", "--json", proxy.path)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["pools"][0]
