"""A store's promise: each key's operations fit one order that respects real time and pipelines.

A write with no clear answer may take effect at any later time, or never. To keep the search small, such a
write counts only if some read saw it, and such deletes and increments are a stock to draw on when nothing
else explains a result."""

import dataclasses

from .history import DELETE, INCREMENT, OK, READ, REFUSED, WRITE, Violation, by_key

BEGINS, STOCK_GROWS, ENDS = range(3)


def apply(operation, value):
    """The key's next value and how much of the stock that takes, or None if the result is impossible."""
    if operation.kind in (WRITE, DELETE):
        return operation.value, 0
    if operation.kind == READ and operation.value == value:
        return value, 0
    if isinstance(operation.value, int):
        gap = operation.value - (value or 0) - (operation.kind == INCREMENT)
        return (operation.value, gap) if gap >= 0 else None
    return (None, 1) if operation.value is None and not isinstance(value, int) else None


def timeline(operations):
    first_seen = {}
    for read in sorted((each for each in operations if each.kind == READ and each.outcome == OK),
                       key=lambda each: each.end):
        first_seen.setdefault(read.value, read.end)
    events = []
    for operation in operations:
        if operation.outcome == REFUSED:
            continue
        if operation.outcome != OK and operation.kind == WRITE and operation.value in first_seen:
            end = max(operation.start, first_seen[operation.value])
            operation = dataclasses.replace(operation, end=end, batch=None)
        elif operation.outcome != OK:
            if operation.kind in (DELETE, INCREMENT):
                events.append((operation.start, STOCK_GROWS, operation))
            continue
        events += [(operation.start, BEGINS, operation), (operation.end, ENDS, operation)]
    return sorted(events, key=lambda event: (*event[:2], event[2].position))


def take_effect(worlds, ending, running, stock):
    """A world is a value with the running operations that have taken effect, and maps to the least stock
    used. Returns those in which `ending` has."""
    results, seen, todo = {}, dict(worlds), list(worlds.items())
    while todo:
        (value, done), used = todo.pop()
        if ending in done:
            world = (value, done - {ending})
            results[world] = min(used, results.get(world, used))
            continue
        waiting = running - done
        for operation in waiting:
            step = apply(operation, value)
            if not step or any(operation.follows_in_pipeline(other) for other in waiting):
                continue
            world, cost = (step[0], done | {operation}), used + step[1]
            if cost < seen.get(world, stock + 1):
                seen[world] = cost
                todo.append((world, cost))
    return results


def check_key(operations):
    worlds, running, stock = {(None, frozenset()): 0}, set(), 0
    for _, event, operation in timeline(operations):
        if event == BEGINS:
            running.add(operation)
        elif event == STOCK_GROWS:
            stock += 1
        elif worlds := take_effect(worlds, operation, running, stock):
            running.remove(operation)
        else:
            before = sorted((each for each in operations if each.start <= operation.end),
                            key=lambda each: each.start)
            return Violation(f"no order explains {operation}, after:", before[-12:])
    return None


def check_linearizable(history):
    """The first violation on each key."""
    return list(filter(None, map(check_key, by_key(history).values())))
