"""Hot keys: what the cache and bounded loads take off the nodes, and what detection names and costs."""

import re
from typing import Any, Callable

from harness import Lab
from harness.heat import top

from ..contenders import Contender
from ..scenario import Scenario, Study
from ..workload import Load, get, set_


def commands_run(contender: Contender) -> list[int]:
    """With all that Ringway sends on its own account."""
    return [int(node.info("stats")["total_commands_processed"]) for node in contender.nodes]


def node_loads(name: str, load: Load, figures: Callable[[list[int], int], dict[str, float]],
               **options: Any) -> Scenario:
    """`figures` gets the commands that each node ran while the load was measured, and the load's requests."""
    before: list[int] = []

    def begin(contender: Contender) -> None:
        before[:] = commands_run(contender)

    def end(contender: Contender, measured: dict[str, Any]) -> dict[str, float]:
        return figures([now - was for now, was in zip(commands_run(contender), before)], measured["requests"])

    return Scenario(name, load, set_(), peers=[], length=5, during=begin, observe=end, **options)


def one_key(pipeline: int) -> Scenario:
    return node_loads(f"hot-key-p{pipeline}", Load([get()], pipeline=pipeline, keys=1),
                      lambda loads, requests: {"percent_reaching_node": 100 * max(loads) / requests},
                      settings={"hot_keys": {"cache": True}})


def zipf(name: str, **hot_keys: bool) -> Scenario:
    return node_loads(name, Load([get()], pipeline=16, keys=100_000, zipf=1.2),
                      lambda loads, requests: {"busiest_percent_of_fair": 800 * max(loads) / requests},
                      nodes=8, direct=False, settings={"mode": "cache", "hot_keys": hot_keys})


def top_ten(_: Any) -> list[dict[str, Any]]:
    """Of the ten hottest of a million keys: how many `ringway top` has in its first ten, and at all."""
    rows = []
    for exponent in (0.99, 1.2):
        with Lab() as lab:
            proxy = lab.proxy(4)
            load = Load([get()], pipeline=16, keys=1_000_000, zipf=exponent, tolerate=["miss"])
            load.run(proxy.address, seconds=3)
            ranks = [int(re.sub(r"\D", "", row["key"])) for row in top(proxy)["hottest"]]
        rows.append({"zipf": exponent, "seconds": 3,
                     "in the first ten": sum(rank < 10 for rank in ranks[:10]),
                     "shown": sum(rank < 10 for rank in ranks)})
    return rows


SCENARIOS = [
    one_key(16),
    one_key(128),
    zipf("hot-zipf-off"),
    zipf("hot-zipf-bounded", bounded_loads=True),
    zipf("hot-zipf-cached", cache=True),
    Study("hot-top-ten", top_ten),
]
