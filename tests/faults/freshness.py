"""A cache's promise: once a write or delete is acknowledged, no later read returns an older value."""

import bisect
from dataclasses import dataclass, field

from .history import DELETE, INCREMENT, LOST, OK, READ, REFUSED, WRITE, Violation, by_key

# In health intervals.
DISAGREEMENT_BOUND = 3
BOUND_WITHOUT_STAND_IN = 8

TRACKING_LAG = 0.05


def overlap(spans, start, end):
    return sum(max(0, min(end, until) - max(start, since)) for since, until in spans)


@dataclass
class Circumstances:
    """What the promise depends on. The lists hold (start, end) spans."""

    interval: float = 0
    disagreements: list = field(default_factory=list)  # the proxies differed on whether a node is out
    double_outages: list = field(default_factory=list)  # two nodes were unreachable
    stalls: list = field(default_factory=list)  # the machine was too busy to run the test's relays
    kills: list = field(default_factory=list)  # (proxy, time)
    keeps_copies: bool = False  # of hot keys
    moves: list = field(default_factory=list)  # either proxy might have carried any key to a new owner

    def allowance(self, old, new, read):
        """For how long after `new` was acknowledged `read` may still return `old`."""
        allowed = 0
        if len({old.proxy, new.proxy, read.proxy}) > 1 or overlap(self.moves, new.start, read.end):
            since = new.start - self.interval
            if overlap(self.disagreements, since, read.end):
                doubled = overlap(self.double_outages, since, read.end)
                allowed = self.interval * (BOUND_WITHOUT_STAND_IN if doubled else DISAGREEMENT_BOUND)
        if self.keeps_copies and new.proxy != read.proxy:
            allowed += TRACKING_LAG
        return allowed and allowed + overlap(self.stalls, new.end, read.start)

    def may_run_late(self, write, read):
        """Only a proxy that lives can close off the connection that carries a failed write."""
        return write.outcome == LOST or (write.outcome != OK and any(
            proxy == write.proxy and write.start < time < read.end for proxy, time in self.kills))


def precedes(first, second):
    return first.end < second.start or (second.follows_in_pipeline(first) and first.outcome == OK)


def check_counter(operations):
    """A miss starts a counter again, so all that can be told is that no increment ran twice."""
    starts = sorted(each.start for each in operations if each.kind == INCREMENT and each.outcome != REFUSED)
    for operation in operations:
        if operation.outcome == OK and (operation.value or 0) > bisect.bisect(starts, operation.end):
            return Violation("a counter is above the number of its increments:", [operation])
    return None


def check_register(operations, circumstances, excused):
    writes = {each.value: each for each in operations if each.kind == WRITE and each.outcome != REFUSED}
    changes = sorted((each for each in operations if each.kind in (WRITE, DELETE) and each.outcome == OK),
                     key=lambda each: each.start)
    starts = [each.start for each in changes]
    for read in operations:
        if read.kind != READ or read.outcome != OK or read.value is None:
            continue
        old = writes.get(read.value)
        if not old or precedes(read, old):
            return Violation("a read returned what had not been written:", [read, *filter(None, [old])])
        if circumstances.may_run_late(old, read):
            continue
        newer = [new for new in changes[bisect.bisect_left(starts, old.start):bisect.bisect(starts, read.end)]
                 if precedes(old, new) and precedes(new, read)]
        for new in newer:
            allowed = circumstances.allowance(old, new, read)
            if not allowed or read.start - new.end > allowed:
                return Violation(f"a read returned a value {read.start - new.end:.3f} s out of date, where "
                                 f"{allowed:.3f} s is allowed:", [old, new, read])
        if newer:
            excused.append(read.start - min(new.end for new in newer))
    return None


def check_fresh(history, circumstances):
    """Returns the first violation on each key, and the age of each old value that was within its bound."""
    excused = []
    found = [check_counter(operations) if any(each.kind == INCREMENT for each in operations) else
             check_register(operations, circumstances, excused) for operations in by_key(history).values()]
    return list(filter(None, found)), excused
