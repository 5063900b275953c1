"""One run: clients and faults, then recovery, then the verdict."""

import collections
import itertools
import json
import shutil
import time
from dataclasses import dataclass

from harness import ROOT, Lab, Relay, ringway, wait_until
from harness.load import Load

from .clients import DATABASES, KEYS, Actor, get
from .fleet import INTERVAL, Fleet
from .freshness import Circumstances, check_fresh
from .history import ERROR, LOST, OK, READ, REFUSED
from .linearizable import check_linearizable
from .nemesis import Nemesis

ACTORS_FOR_EACH_DATABASE = 2
UP = "node_up"
EVIDENCE = ROOT / "build/faults"
EVENTS = {"ejections": "node_ejected", "flushes": "node_flushed", "moves finished": "resharded"}


@dataclass
class Verdict:
    violations: list
    counts: collections.Counter
    oldest: float  # of the old values that were within their bound
    evidence: object

    def __str__(self):
        return "\n".join([*map(str, self.violations[:5]), f"The history and the logs are in {self.evidence}"])


def spans_where(changes, holds):
    """`changes` are (time, name, state). Returns the spans in which `holds` is true of the dict of states."""
    states, spans = {}, []
    changes = sorted(changes, key=lambda change: change[0])
    for (moment, name, state), following in zip(changes, changes[1:] + [(float("inf"),)]):
        states[name] = state
        if holds(states):
            spans.append((moment, following[0]))
    return spans


def circumstances_of(fleet, nemesis, stalls):
    """A proxy's opinion of each node comes from its log. One that starts logs only those that are down."""
    opinions = [(moment, (index, name), event if node else UP) for index in range(2)
                for moment, event, node in fleet.events(index, f"{UP}|node_down|node_ejected|control_socket")
                for name in ([node] if node else fleet.nodes)]
    faults = [change for name, start, end in nemesis.outages
              for change in [(start, ("fault", name), "fault"), (end, ("fault", name), UP)]]

    phases = [(moment, index, event) for index in range(2)
              for moment, event, _ in fleet.events(index, "ring_changing|resharded|control_socket")]

    def differ(states):
        return any(states.get((0, node)) != states.get((1, node)) for node in fleet.nodes)

    def two_are_out(states):
        return len({node for (_, node), state in states.items() if state != UP}) >= 2

    return Circumstances(INTERVAL, spans_where(opinions, differ), spans_where(opinions + faults, two_are_out),
                         stalls, nemesis.kills, fleet.profile.keeps_copies,
                         spans_where(phases, lambda states: "ring_changing" in states.values()))


def watch_for_stalls(stalls):
    def step():
        due = time.monotonic() + 0.005
        time.sleep(0.005)
        if time.monotonic() > due + 0.005:
            stalls.append((due, time.monotonic()))
    return step


def is_settled(proxy):
    info = proxy.info("ringway")
    return info["ring_phase"] == "stable" and info["ring_fingerprint"] == info["file_fingerprint"]


def reads_copies(proxy):
    pool = json.loads(ringway("top", "--json", proxy.path).stdout)["pools"][0]
    return pool["cache_hits"] + pool["spilled_reads"] > 0


def keep_evidence(directory, fleet, nemesis, history):
    """One file in the order of time, with the faults, the proxies' logs and every operation."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    lines = [(moment, f"{moment:.4f} FAULT {text}") for moment, text in nemesis.diary]
    for index, proxy in enumerate(fleet.proxies):
        shutil.copy(proxy.log_path, directory)
        lines += [(moment, f"{moment:.4f} LOG {proxy.label} {line.split(None, 2)[2]}")
                  for (moment, _, _), line in zip(fleet.events(index, r"\w+"), proxy.events(r"\w+"))]
    lines += [(operation.start, str(operation)) for operation in history]
    (directory / "history.txt").write_text("".join(f"{line}\n" for _, line in sorted(lines)))


def count(fleet, nemesis, history, excused):
    outcomes = collections.Counter(operation.outcome for operation in history)
    return collections.Counter({
        "operations": len(history), "failed": outcomes[REFUSED] + outcomes[ERROR] + outcomes[LOST],
        "hits": sum(each.kind == READ and each.outcome == OK and each.value is not None for each in history),
        **nemesis.counts, **{name: fleet.count(event) for name, event in EVENTS.items()},
        "old values within bounds": len(excused)})


def run_trial(profile, seed, torment, relay_type=Relay):
    """`torment` gets the Nemesis and the running Load."""
    evidence = EVIDENCE / f"{profile.name}-{seed}"
    with Lab() as lab:
        fleet = Fleet(lab, profile, relay_type)
        nemesis, stalls = Nemesis(fleet, seed), []
        places = itertools.product(range(2), DATABASES, range(ACTORS_FOR_EACH_DATABASE))
        actors = [lab.own(Actor(f"c{number}", index, fleet.proxies[index].address, database, seed, profile))
                  for number, (index, database, _) in enumerate(places)]
        try:
            with Load(watch_for_stalls(stalls), *(actor.step for actor in actors)) as load:
                load.wait_rounds(30)
                if profile.keeps_copies:
                    wait_until(lambda: any(map(reads_copies, fleet.proxies)), "a hot key to be copied")
                torment(nemesis, load)
                wait_until(lambda: all(map(is_settled, fleet.proxies)), "the ring to settle")
            for actor in actors:
                wait_until(lambda: actor.perform([get(key) for key in KEYS]), "every key to be readable")
        except BaseException as failure:
            keep_evidence(evidence, fleet, nemesis, [each for actor in actors for each in actor.history])
            raise AssertionError(f"{failure!r}\nThe history and the logs are in {evidence}") from failure

        history = [operation for actor in actors for operation in actor.history]
        if profile.mode == "store":
            violations, excused = check_linearizable(history), []
        else:
            violations, excused = check_fresh(history, circumstances_of(fleet, nemesis, stalls))
        violations += [violation for actor in actors for violation in actor.violations]
        if violations:
            keep_evidence(evidence, fleet, nemesis, history)
        return Verdict(violations, count(fleet, nemesis, history, excused), max(excused, default=0), evidence)
