"""Runs one scenario: the contenders take turns, round after round, so that drift hits them all alike."""

import contextlib
import functools
import statistics
from argparse import Namespace
from typing import Any, Iterator, Optional

from harness import Lab

from . import contenders
from .contenders import Contender
from .scenario import PEERS, Scenario
from .workload import LoadFailed

METRICS = ("cpu_us", "per_second", "p50_us", "p99_us", "peak_mib")

Rounds = list[dict[str, Any]]


def run_round(contender: Contender, scenario: Scenario, options: Namespace) -> dict[str, Any]:
    seconds = options.seconds * scenario.length
    during = functools.partial(scenario.during, contender) if scenario.during else None
    figures = scenario.load.run(contender.address, seconds, min(seconds / 6, 1), contender.process.pid,
                                contender.tls_ca, during)
    if not figures["requests"] or not figures["p50_ns"]:
        raise LoadFailed(f"no request began and ended within {seconds} s")
    return {
        "cpu_us": figures["watched_cpu_ns"] / figures["requests"] / 1e3,
        "per_second": figures["requests"] / figures["wall_ns"] * 1e9,
        "p50_us": figures["p50_ns"] / 1e3,
        "p99_us": figures["p99_ns"] / 1e3,
        "peak_mib": int(contender.process.status("VmHWM")) / 1024,
        "busy": figures["watched_cpu_ns"] / figures["wall_ns"],
        "generator_busy": figures["own_cpu_ns"] / figures["wall_ns"],
        "observed": scenario.observe(contender, figures) if scenario.observe else {},
    }


def medians(rounds: Rounds) -> dict[str, Any]:
    columns = {name: [each[name] for each in rounds] for name in rounds[0]}
    return {name: medians(column) if name == "observed" else statistics.median(column)
            for name, column in columns.items()}


def advantage(metric: str, ours: Rounds, theirs: Rounds) -> float:
    """Compared within each round, because a shared host changes speed from one minute to the next."""
    ratio = statistics.median(other[metric] / own[metric] for own, other in zip(ours, theirs))
    return 1 / ratio if metric == "per_second" else ratio


def compare(rounds: dict[str, Rounds]) -> Optional[dict[str, Any]]:
    """Ringway against the best peer in each metric, or else against direct Redis. Above 1 is better."""
    rivals = [name for name in PEERS if name in rounds] or [name for name in ["direct"] if name in rounds]
    if "ringway" not in rounds or not rivals:
        return None
    ratios = {metric: min(advantage(metric, rounds["ringway"], rounds[name]) for name in rivals)
              for metric in METRICS}
    return {"against": rivals, **ratios}


def measure(scenario: Scenario, options: Namespace) -> dict[str, Any]:
    names = [name for name in contenders.entrants(scenario) if name in options.contenders]
    rounds: dict[str, Rounds] = {name: [] for name in names}
    failures: dict[str, str] = {}

    @contextlib.contextmanager
    def blaming(name: str) -> Iterator[None]:
        try:
            yield
        except (LoadFailed, AssertionError) as failure:
            failures[name] = f"{failures.get(name, '')} {failure}".strip()

    with contextlib.ExitStack() as whole_run:
        running: dict[str, Contender] = {}
        for turn in range(options.rounds * len(names)):
            # Each round starts with another contender.
            name = names[(turn + turn // len(names)) % len(names)]
            if name in failures:
                continue
            with blaming(name), contextlib.ExitStack() as this_turn:
                if scenario.during or name not in running:
                    lifetime = this_turn if scenario.during else whole_run
                    lifetime.enter_context(blaming(name))
                    running[name] = contenders.start(name, lifetime.enter_context(Lab()), scenario)
                rounds[name].append(run_round(running[name], scenario, options))
    results = {name: medians(rounds[name]) for name in names if name not in failures}
    ratios = compare({name: rounds[name] for name in results})
    return {"name": scenario.name, "goal": scenario.goal, "results": results, "ratios": ratios,
            "failures": failures, "rounds": rounds}
