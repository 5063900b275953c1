"""Runs the fault test over many seeds, and prints what it did and found."""

import argparse
import collections
import itertools
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from bench.report import table

from .fleet import PROFILES
from .trial import EVIDENCE, run_trial


def run_one(name, seed, seconds):
    try:
        verdict = run_trial(PROFILES[name], seed, lambda nemesis, _: nemesis.run(seconds))
    except AssertionError as failure:
        print(f"{name}, seed {seed}: FAILED\n{failure}", flush=True)
        return collections.Counter({"runs": 1, "runs that failed": 1}), 0
    print(f"{name}, seed {seed}:", f"FAILED\n{verdict}" if verdict.violations else "passed", flush=True)
    return verdict.counts + collections.Counter({"runs": 1, "runs that failed": bool(verdict.violations)}), \
        verdict.oldest


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("profiles", nargs="*", default=list(PROFILES), help="some of " + ", ".join(PROFILES))
    parser.add_argument("--seed", type=int, default=1, help="the first seed (%(default)s)")
    parser.add_argument("--runs", type=int, default=10, help="seeds for each profile (%(default)s)")
    parser.add_argument("--seconds", type=float, default=20, help="of faults in each run (%(default)s)")
    parser.add_argument("--jobs", type=int, default=3, help="runs at a time (%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.profiles) - set(PROFILES):
        parser.error(f"unknown profile: {', '.join(unknown)}")

    began = time.monotonic()
    totals = {name: collections.Counter({"runs": 0, "runs that failed": 0}) for name in options.profiles}
    oldest = dict.fromkeys(options.profiles, 0)
    with ProcessPoolExecutor(options.jobs) as jobs:
        runs = [(name, jobs.submit(run_one, name, seed, options.seconds))
                for seed, name in itertools.product(range(options.seed, options.seed + options.runs), totals)]
        for name, run in runs:
            counts, age = run.result()
            totals[name].update(counts)
            oldest[name] = max(oldest[name], age)
    for name, total in totals.items():
        total["the oldest of them, ms"] = round(oldest[name] * 1000)

    rows = [{"": row, **{name: f"{total[row]:,}" for name, total in totals.items()}}
            for row in dict.fromkeys(itertools.chain(*totals.values()))]
    report = (f"Seeds {options.seed} to {options.seed + options.runs - 1}, "
              f"{options.seconds:g} s of faults each, "
              f"{time.monotonic() - began:.0f} s in all.\n\n{table(rows)}")
    EVIDENCE.mkdir(parents=True, exist_ok=True)
    (EVIDENCE / "soak.md").write_text(report)
    print(f"\n{report}\nWritten to {EVIDENCE / 'soak.md'}")
    return any(total["runs that failed"] for total in totals.values())


if __name__ == "__main__":
    sys.exit(main())
