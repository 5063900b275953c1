"""Describes a load, and runs the load generator on it.

Commands and expected replies are text in which id_(n) stands for the nth key id that an operation draws.
A value starts with its key's id, so a reply that belongs to another key is caught.
"""

import dataclasses
import json
import signal
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any, Callable, Optional, Sequence

from harness import RINGWAY, encode

LOAD = Path(RINGWAY).parent / "bench/load"
CURSOR = "<cursor>"
OK = "+OK\r\n"


class LoadFailed(Exception):
    pass


class Starts(str):
    """An expected reply of which only the start is known."""


INTEGER = Starts(":")


def id_(n: int = 0) -> str:
    return f"@{n:07}"


def key(n: int = 0, prefix: str = "key:") -> str:
    return prefix + id_(n)


def value(size: int, n: int = 0) -> str:
    return id_(n).ljust(size, "v")


def bulk(text: str) -> str:
    return f"${len(text)}\r\n{text}\r\n"


def array(*replies: str) -> str:
    return f"*{len(replies)}\r\n" + "".join(replies)


@dataclass(frozen=True)
class Exchange:
    """Commands sent together, and the replies that they must get. CURSOR is the last reply's SCAN cursor."""

    commands: Sequence[Sequence[object]] = ()
    replies: Sequence[str] = ()

    def __add__(self, other: "Exchange") -> "Exchange":
        return Exchange([*self.commands, *other.commands], [*self.replies, *other.replies])

    def to_json(self) -> dict[str, Any]:
        text = "".join(encode(*command).decode() for command in self.commands)
        request, cursor, after = text.partition(bulk(CURSOR))
        return {"request": request, **({"after_cursor": after} if cursor else {}),
                "replies": [[reply, not isinstance(reply, Starts)] for reply in self.replies]}


def call(*command: object, reply: str) -> Exchange:
    return Exchange([command], [reply])


@dataclass(frozen=True)
class Operation:
    """What counts as one request. With followers, it counts once as each of them gets its reply."""

    own: Exchange
    follower: Exchange = Exchange()
    weight: float = 1

    def to_json(self) -> dict[str, Any]:
        return {"own": self.own.to_json(), "follower": self.follower.to_json(), "weight": self.weight}

    def size(self) -> int:
        """Bytes in its longer direction."""
        return max(len(self.own.to_json()["request"]), sum(map(len, self.own.replies)))


def command(*words: object, reply: str, weight: float = 1) -> Operation:
    return Operation(call(*words, reply=reply), weight=weight)


def get(size: int = 64, weight: float = 1) -> Operation:
    return command("GET", key(), reply=bulk(value(size)), weight=weight)


def set_(size: int = 64, weight: float = 1) -> Operation:
    return command("SET", key(), value(size), reply=OK, weight=weight)


def mget(width: int, size: int = 64) -> Operation:
    values = (bulk(value(size, n)) for n in range(width))
    return command("MGET", *map(key, range(width)), reply=array(*values))


def mset(width: int, size: int = 64) -> Operation:
    return command("MSET", *(word for n in range(width) for word in (key(n), value(size, n))), reply=OK)


HELLO_3 = Operation(call("HELLO", 3, reply=Starts("%")))


@dataclass(frozen=True)
class Load:
    operations: Sequence[Operation]
    clients: int = 50
    pipeline: int = 1
    rate: float = 0  # requests a second, open loop; 0 is a closed loop
    keys: int = 10_000
    zipf: float = 0  # the exponent; 0 is uniform
    followers: int = 0  # further connections for each client: subscribers, or blocked readers
    reconnect: bool = False  # a new connection for each pipeline
    greeting: Operation = Operation(call("PING", reply="+PONG\r\n"))
    fill: bool = False  # take each id in turn, and stop after the last
    tolerate: Sequence[str] = ()  # "miss", "error"

    def filling(self, operation: Operation) -> "Load":
        """The load that runs `operation` on each of this load's keys."""
        pipeline = 64 if operation.size() < 1024 else 1
        return Load([operation], clients=2, pipeline=pipeline, keys=self.keys, fill=True)

    def run(self, address: str, seconds: float, warmup: float = 0, watched_pid: int = 0,
            tls_ca: Optional[str] = None, during: Optional[Callable[[], None]] = None,
            until_done: bool = False) -> dict[str, Any]:
        """Returns the generator's figures. `during` is called when the measuring starts; with `until_done`,
        the measuring ends when it returns."""
        workload = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        workload.update(address=address, seconds=seconds, warmup=warmup, watched_pid=watched_pid,
                        **({"tls_ca": tls_ca} if tls_ca else {}))
        with Popen([LOAD], stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as process:
            assert process.stdin and process.stdout
            try:
                process.stdin.write(json.dumps(workload, default=Operation.to_json))
                process.stdin.close()
                output = process.stdout.readline()
                if output == "measuring\n":
                    if during:
                        during()
                    if until_done:
                        process.send_signal(signal.SIGUSR1)
                    output = ""
                output += process.stdout.read()
            except BaseException:
                process.kill()
                raise
        if process.returncode != 0:
            raise LoadFailed(output.strip() or f"the load generator ended with status {process.returncode}")
        figures = json.loads(output)
        for outcome in ("wrong", "error", "miss"):
            if figures[outcome]["count"] and outcome not in self.tolerate:
                raise LoadFailed("{count} {0} replies, such as {example}".format(outcome, **figures[outcome]))
        return figures
