"""What clients did and saw. Times are time.monotonic()'s."""

from dataclasses import dataclass
from typing import Any

READ, WRITE, DELETE, INCREMENT = "read", "write", "delete", "increment"

# How an operation ended.
OK, REFUSED, ERROR, LOST = "ok", "refused", "error", "lost"


@dataclass(eq=False)
class Operation:
    """One command's part on one key. `value` is what was written, which is unique, or what came back, with
    None for a miss. REFUSED means that it cannot have run; ERROR and LOST (no reply) that it may have."""

    kind: str
    value: Any
    start: float
    end: float
    outcome: str = OK
    proxy: int = 0
    key: Any = None
    batch: Any = None  # the same for the commands of one pipeline
    position: int = 0

    def follows_in_pipeline(self, other):
        return self.batch is not None and self.batch == other.batch and self.position > other.position

    def __str__(self):
        return (f"{self.start:.4f}..{self.end:.4f} proxy-{self.proxy + 1} {self.kind} {self.key} "
                f"{self.value!r} {self.outcome}")


@dataclass
class Violation:
    what: str
    operations: list

    def __str__(self):
        return "\n    ".join([self.what, *map(str, self.operations)])


def by_key(history):
    keys = {}
    for operation in history:
        keys.setdefault(operation.key, []).append(operation)
    return keys
