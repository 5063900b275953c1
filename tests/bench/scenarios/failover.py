"""One cache node of four fails, with default health settings."""

import statistics
import time
from argparse import Namespace
from typing import Any

from harness import Lab

from .. import contenders
from ..report import Row
from ..scenario import Scenario, Study
from ..workload import Load, get, set_

CACHE = {"mode": "cache"}
TOLERANT = ["miss", "error"]
PATIENCE = 30


def fail_once(how: str) -> Row:
    """The time is from the fault until a write to one of the node's keys has succeeded."""
    load = Load([get(weight=9), set_()], rate=5000, tolerate=TOLERANT)
    with Lab() as lab:
        contender = contenders.start("ringway", lab, Scenario(how, load, set_(), settings=CACHE))
        victim, client, took = contender.nodes[0], contender.process.client(), []
        key = contender.process.key_on(victim, "probe:")

        def during() -> None:
            began = time.monotonic()
            getattr(victim, how)()
            while client.value("SET", key, 1) != "OK":
                assert time.monotonic() - began < PATIENCE, "no failover"
                time.sleep(0.001)
            took.append(time.monotonic() - began)
            time.sleep(0.2)

        figures = load.run(contender.address, 2 * PATIENCE, 0.5, during=during, until_done=True)
        victim.kill()
    return {"failover ms": took[0] * 1e3, "errors at 5,000 requests/s": figures["error"]["count"],
            "slowest request ms": figures["max_ns"] / 1e6}


def failover_time(options: Namespace) -> list[Row]:
    rows = []
    for name, how in {"killed": "kill", "frozen": "freeze"}.items():
        rounds = [fail_once(how) for _ in range(options.rounds)]
        rows.append({"node": name, **{column: statistics.median(each[column] for each in rounds)
                                      for column in rounds[0]}})
    return rows


def kill_node(contender: Any) -> None:
    contender.nodes[0].kill()


def count_outcomes(_: Any, figures: Row) -> dict[str, float]:
    return {"misses": figures["miss"]["count"], "errors": figures["error"]["count"]}


SCENARIOS = [
    Study("failover-time", failover_time),
    # twemproxy is not set to eject the node: it answers its keys with errors, which count as requests.
    Scenario("failover-p16", Load([get(weight=9), set_()], pipeline=16, tolerate=TOLERANT), set_(),
             peers=["twemproxy"], direct=False, settings=CACHE, length=4, during=kill_node,
             observe=count_outcomes),
]
