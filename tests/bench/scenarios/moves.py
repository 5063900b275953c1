"""Going from 8 nodes to 12: the sweep's speed, what clients feel of it, memory, and the hit rate."""

import contextlib
import dataclasses
import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, Iterator, Optional

from harness import Lab

from .. import contenders
from ..contenders import Contender
from ..plot import hit_rate_chart
from ..report import Row
from ..scenario import Scenario, Study
from ..workload import Load, get, mset, set_

SIZE = 16
LONGEST_MOVE = 3500
LEAD_SECONDS = 5
LONGEST_PEER_RUN = 60


def traffic(options: Namespace) -> Load:
    return Load([get(SIZE, weight=9), set_(SIZE)], keys=options.keys, rate=options.rate, tolerate=["miss"])


def unpin(*processes: Any) -> None:
    """A move is mostly the nodes' work, so here every process may use every core."""
    for process in processes:
        for thread in os.listdir(f"/proc/{process.pid}/task"):
            os.sched_setaffinity(int(thread), contenders.CORES)


@contextlib.contextmanager
def filled(name: str, keys: int, pace: Optional[int] = None) -> Iterator[Contender]:
    settings = {} if pace is None else {"resharding": {"keys_per_second": pace}}
    os.sched_setaffinity(0, contenders.CORES)
    try:
        with Lab() as lab:
            contender = contenders.start(name, lab, Scenario(name, Load([set_(SIZE)]), nodes=8,
                                                             settings=settings))
            unpin(contender.process)
            Load([mset(min(keys, 1000), SIZE)], clients=4, keys=keys, fill=True).run(contender.address, 1800)
            yield contender
    finally:
        contenders.pin_driver()


def grow(contender: Contender) -> float:
    """Has Ringway take in the nodes beyond its first eight. Returns the seconds until every key has moved."""
    proxy = contender.process
    for node in contender.nodes[8:]:
        proxy.add_node(node)
    mark, began = proxy.log_mark(), time.monotonic()
    assert proxy.reload(settle=False)
    while not proxy.events("resharded", since=mark):
        assert proxy.running and time.monotonic() - began < LONGEST_MOVE, "the move did not end"
        time.sleep(0.02)
    return time.monotonic() - began


def start_joiners(contender: Contender) -> None:
    contender.nodes += contender.lab.nodes(4)


def keys_moved(contender: Contender) -> int:
    return sum(node.value("DBSIZE") - node.value("EXISTS", "ringway:ring") for node in contender.nodes[8:])


def peak_mib(contender: Contender) -> float:
    return int(contender.process.status("VmHWM")) / 1024


def cpu_seconds(*processes: Any) -> float:
    fields = [Path(f"/proc/{process.pid}/stat").read_text().split() for process in processes]
    return sum(int(each[13]) + int(each[14]) for each in fields) / os.sysconf("SC_CLK_TCK")


def sweep(options: Namespace) -> list[Row]:
    """Unthrottled and with no clients, at two sizes, to show that neither cost nor memory grows."""
    rows = []
    for keys in options.keys // 10, options.keys:
        with filled("ringway", keys, pace=0) as contender:
            start_joiners(contender)
            before = peak_mib(contender)
            own, theirs = cpu_seconds(contender.process), cpu_seconds(*contender.nodes)
            seconds = grow(contender)
            moved = keys_moved(contender)
            rows.append({"keys": keys, "moved": moved, "seconds": seconds, "keys/s": moved / seconds,
                         "proxy µs/key": (cpu_seconds(contender.process) - own) / moved * 1e6,
                         "nodes µs/key": (cpu_seconds(*contender.nodes) - theirs) / moved * 1e6,
                         "peak MiB before": before, "peak MiB after": peak_mib(contender)})
    return rows


def describe(figures: Row) -> Row:
    return {"seconds": figures["wall_ns"] / 1e9, "requests/s": figures["requests"] / figures["wall_ns"] * 1e9,
            "misses": figures["miss"]["count"], "p50 µs": figures["p50_ns"] / 1e3,
            "p99 µs": figures["p99_ns"] / 1e3, "max ms": figures["max_ns"] / 1e6,
            "CPU µs/request": figures["watched_cpu_ns"] / figures["requests"] / 1e3}


def run_for(contender: Contender, load: Load, seconds: float) -> Row:
    return load.run(contender.address, seconds, 0.2, contender.process.pid)


def run_through_move(contender: Contender, load: Load) -> Row:
    def during() -> None:
        grow(contender)
    return load.run(contender.address, LONGEST_MOVE, 0.2, contender.process.pid, during=during,
                    until_done=True)


def around_move(options: Namespace, load: Load) -> list[Row]:
    with filled("ringway", options.keys, options.pace) as contender:
        start_joiners(contender)
        runs = {"before": run_for(contender, load, options.seconds * 5),
                "during": run_through_move(contender, load),
                "after": run_for(contender, load, options.seconds * 5)}
    return [{"the move": when, **describe(figures),
             "p99 against before": f"{figures['p99_ns'] / runs['before']['p99_ns']:.2f}x"}
            for when, figures in runs.items()]


def latency(options: Namespace) -> list[Row]:
    return around_move(options, traffic(options))


def sweep_latency(options: Namespace) -> list[Row]:
    """Clients keep to a few keys, which move at once. What they feel after that is the sweep."""
    return around_move(options, dataclasses.replace(traffic(options), keys=min(options.keys, 1000)))


def pipelined(options: Namespace) -> list[Row]:
    return around_move(options, dataclasses.replace(traffic(options), rate=0, pipeline=16))


def restart_twemproxy(contender: Contender) -> Contender:
    contender.process.kill()
    grown = contenders.serve_twemproxy(contender.lab, Scenario("", Load([set_(SIZE)])), contender.nodes)
    unpin(grown.process)
    return grown


def hit_rates(runs: list[Row]) -> list[float]:
    """The share of reads that hit, for each half second. Nine requests in ten are reads."""
    good, missed = ([count for run in runs for count in run[outcome]["each_100ms"]]
                    for outcome in ("ok", "miss"))
    steps = [(sum(good[at:at + 5]), sum(missed[at:at + 5])) for at in range(0, len(good) - 4, 5)]
    return [1 - misses / (0.9 * (others + misses)) if others else 0 for others, misses in steps]


def hit_rate(options: Namespace) -> list[Row]:
    """Also writes OUTPUT-hit-rate.svg. twemproxy cannot reload, so it is restarted."""
    load, lead = traffic(options), min(LEAD_SECONDS, options.seconds * 10)
    with filled("ringway", options.keys, options.pace) as contender:
        start_joiners(contender)
        runs = [run_for(contender, load, lead), run_through_move(contender, load),
                run_for(contender, load, lead)]
        rows = [{"through": "ringway", "keys": options.keys, **describe(runs[1]),
                 "keys moved": keys_moved(contender), "peak MiB": peak_mib(contender)}]
    lines, move_seconds = {"ringway": hit_rates(runs)}, runs[1]["wall_ns"] / 1e9
    if "twemproxy" in options.contenders and contenders.PROGRAMS["twemproxy"]:
        with filled("twemproxy", options.keys) as contender:
            start_joiners(contender)
            runs = [run_for(contender, load, lead)]
            runs.append(run_for(restart_twemproxy(contender), load,
                                min(move_seconds + lead, LONGEST_PEER_RUN)))
        rows.append({"through": "twemproxy", "keys": options.keys, **describe(runs[1])})
        lines["twemproxy"] = hit_rates(runs)
    Path(f"{options.output}-hit-rate.svg").write_text(hit_rate_chart(
        f"Hit rate from 8 nodes to 12: {options.keys:,} keys, {options.rate:,} requests a second", lines,
        0.5, {"nodes added": lead, "move ends": lead + move_seconds}))
    return rows


SCENARIOS = [
    Study("move-sweep", sweep),
    Study("move-latency", latency),
    Study("move-sweep-latency", sweep_latency),
    Study("move-pipelined", pipelined),
    Study("move-hit-rate", hit_rate),
]
