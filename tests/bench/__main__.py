"""Measures Ringway beside twemproxy, predixy (if on PATH) and direct Redis."""

import argparse
import fnmatch
import importlib
import json
import platform
import re
import resource
import sys
from pathlib import Path
from typing import Any, Union

from harness import ROOT

from . import contenders, report
from .measure import measure
from .scenario import Scenario, Study

Entry = Union[Scenario, Study]


def discover() -> dict[str, list[Entry]]:
    files = sorted(Path(__file__).with_name("scenarios").glob("*.py"))
    return {path.stem: importlib.import_module(f"{__package__}.scenarios.{path.stem}").SCENARIOS
            for path in files}


def select(groups: dict[str, list[Entry]], patterns: list[str]) -> list[Entry]:
    chosen = {}
    for pattern in " ".join(patterns).replace(",", " ").split():
        found = {entry.name: entry for group, entries in groups.items() for entry in entries
                 if fnmatch.filter(["all", group, entry.name], pattern)}
        if not found:
            sys.exit(f"No scenario matches '{pattern}'. To see them all: make bench BENCH_ARGS=--list")
        chosen.update(found)
    return list(chosen.values())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("only", nargs="*", default=["headline"], help="scenario files, names or patterns")
    parser.add_argument("--list", action="store_true", help="name the scenarios and stop")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender (%(default)s)")
    parser.add_argument("--seconds", type=float, default=0.6, help="measuring time of a turn (%(default)s)")
    parser.add_argument("--contenders", type=lambda names: names.split(","),
                        default=list(contenders.STARTERS), help="some of " + ",".join(contenders.STARTERS))
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench/results",
                        help="writes OUTPUT.md, OUTPUT.json and OUTPUT.svg (build/bench/results)")
    parser.add_argument("--keys", type=int, default=1_000_000, help="in the move- studies (%(default)s)")
    parser.add_argument("--pace", type=int, help="keys a second in a paced move (Ringway's default)")
    parser.add_argument("--rate", type=int, default=40_000, help="requests a second in a move (%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.contenders) - set(contenders.STARTERS):
        parser.error(f"unknown contender: {', '.join(unknown)}")
    return options


def describe_method(options: argparse.Namespace) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {len(contenders.CORES)} cores, Linux "
            f"{platform.release()}. Medians of {options.rounds} interleaved rounds of {options.seconds} s. "
            "The measured process has a core for each worker; nodes and load generator share the last core.")


def main() -> int:
    options = parse_options()
    groups = discover()
    if options.list:
        for group, entries in groups.items():
            print(f"{group}: {' '.join(entry.name for entry in entries)}")
        return 0
    if len(contenders.CORES) < 2:
        sys.exit("The benchmark needs two cores.")
    contenders.pin_driver()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    results: dict[str, Any] = {"method": describe_method(options), "scenarios": [], "studies": {}}
    for entry in select(groups, options.only):
        print(f"{entry.name}:", end=" ", file=sys.stderr, flush=True)
        if isinstance(entry, Study):
            results["studies"][entry.name] = entry.run(options)
            print("done", file=sys.stderr)
            continue
        row = measure(entry, options)
        results["scenarios"].append(row)
        costs = [f"{name} {report.cell(each['cpu_us'])} µs" for name, each in row["results"].items()]
        failures = [f"{name} FAILED: {why}" for name, why in row["failures"].items()]
        print(", ".join(costs + failures), file=sys.stderr)

    texts = {"md": report.markdown(results), "json": json.dumps(results, indent=1),
             "svg": report.chart(results["scenarios"])}
    for suffix, text in texts.items():
        Path(f"{options.output}.{suffix}").write_text(text)
    print(f"\n{texts['md']}\nWritten to {options.output}.md, .json and .svg")
    return int(any(row["failures"] for row in results["scenarios"]))


if __name__ == "__main__":
    sys.exit(main())
