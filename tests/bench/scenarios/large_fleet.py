"""The command line, a start and a reload, on a tenth of a large fleet and on all of it."""

import time
from argparse import Namespace
from typing import Any, Callable

from harness import Lab, ringway

from ..report import Row
from ..scenario import Study

KEYS = "".join(f"key:{i}\n" for i in range(100_000))


def milliseconds(action: Callable[[], Any]) -> float:
    began = time.monotonic()
    assert action()
    return (time.monotonic() - began) * 1e3


def measure_fleet(count: int) -> Row:
    """Every name is a link to one server's socket. The proxy's work is real, but no key has to move."""
    with Lab() as lab:
        server = lab.node(unix=True, args=["--maxclients", 8 * count, "--tcp-backlog", 4096])
        entries = [{"name": f"cache-{i}", "address": str(lab.path(f"alias-{i}"))} for i in range(count)]
        for i in range(count):
            lab.path(f"alias-{i}").symlink_to(server.address)
        proxy = lab.proxy(entries[:-1], start=False)
        grown = {"pools": {"main": {**proxy.pool, "nodes": entries}}}
        new = lab.fleet_file(grown)

        def run(*arguments: object, **options: Any) -> float:
            return milliseconds(lambda: ringway(*arguments, **options).returncode == 0)

        row = {"nodes": count, "locate one key, ms": run("locate", new, "key"),
               "locate 100,000, ms": run("locate", new, input=KEYS),
               "plan, ms": run("plan", proxy.path, new),
               "start to first reply, ms": milliseconds(lambda: proxy.start().client().value("SET", "k", 1)),
               "reload, ms": run("reload", proxy.path)}
        mark = proxy.log_mark()
        new.replace(proxy.path)
        row["add a node, ms"] = milliseconds(
            lambda: run("reload", proxy.path) and proxy.wait_event("resharded", since=mark))
        return {**row, "peak MiB": int(proxy.status("VmHWM")) / 1024}


def large_fleet(_: Namespace) -> list[Row]:
    return [measure_fleet(205), measure_fleet(2048)]


SCENARIOS = [Study("nodes-2048", large_fleet)]
