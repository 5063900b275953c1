"""What clients that misbehave, or are merely many, cost in memory."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from harness import Lab, encode, wait_until
from harness.addresses import connect

from ..scenario import Study

MIB = 1 << 20
Row = dict[str, Any]


def resident(proxy: Any, field: str = "VmRSS") -> float:
    """In MiB."""
    return int(proxy.status(field)) / 1024


def row(case: str, figure: str, measured: float, goal: float) -> Row:
    return {"case": case, "figure": figure, "measured": float(measured),
            "goal": f"under {goal:g}, {'met' if measured < goal else 'missed'}"}


def never_reads(lab: Any, case: str, between: bytes) -> list[Row]:
    proxy = lab.proxy(4)
    greedy, other = proxy.client(), proxy.client()
    keys = [f"large:{i}" for i in range(20)]
    greedy.pipeline([("SET", key, b"x" * MIB) for key in keys] + [("GET", "absent")] * 1000)
    greedy.send_raw(b"".join(encode("GET", key) + between for key in keys) * 100)
    slowest, end = 0.0, time.monotonic() + 3
    while (began := time.monotonic()) < end:
        assert other.call("GET", "absent") == b"$-1\r\n"
        slowest = max(slowest, time.monotonic() - began)
    return [{**row(case, "peak MiB", resident(proxy, "VmHWM"), 128),
             "note": f"another client's slowest GET took {slowest * 1000:.0f} ms"}]


def million_unread(lab: Any) -> list[Row]:
    proxy = lab.proxy(4)
    resting, client, began = resident(proxy), proxy.client(), time.monotonic()
    client.send_raw(b"".join(encode("SET", f"key:{i}", "v" * 32) for i in range(500000)) +
                    b"".join(encode("GET", f"key:{i}") for i in range(500000)))
    client.finish_sending()
    assert client.read_to_end() == b"+OK\r\n" * 500000 + b"$32\r\n%s\r\n" % (b"v" * 32) * 500000
    seconds = time.monotonic() - began
    time.sleep(3)
    case = "a million commands before any read"
    return [{**row(case, "peak MiB", resident(proxy, "VmHWM"), 128), "note": f"complete in {seconds:.1f} s"},
            row(case, "MiB kept 3 s later", resident(proxy) - resting, 4)]


def idle_clients(lab: Any, count: int = 10000) -> list[Row]:
    proxy = lab.proxy(4)
    proxy.client().pipeline([("GET", i) for i in range(100)])
    time.sleep(3)
    resting = resident(proxy)
    for number in range(count):
        connection = lab.own(connect(proxy.address))
        connection.sendall(encode("GET", number))
        assert connection.recv(100) == b"$-1\r\n"
    time.sleep(3)
    return [row(f"{count:,} idle clients", "bytes each", (resident(proxy) - resting) * MIB / count, 1024)]


def out_of_descriptors(lab: Any) -> list[Row]:
    proxy = lab.serve({"pools": {"main": lab.pool(4, mode="cache")}}, wrapper=["prlimit", "--nofile=64:64"])

    def cpu_seconds() -> float:
        fields = Path(f"/proc/{proxy.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def is_served() -> bool:
        with contextlib.suppress(ConnectionError):
            return proxy.call("SET", "key", "v") == b"+OK\r\n"
        return False

    crowd = [proxy.client() for _ in range(200)]
    before = cpu_seconds()
    time.sleep(3)
    busy = (cpu_seconds() - before) / 3
    for client in crowd:
        client.close()
    wait_until(is_served)
    case = "200 clients, 64 descriptors"
    return [{**row(case, "% of a core", busy * 100, 5), "note": "served again once they left"},
            row(case, "nodes ejected", len(proxy.events("node_down|node_ejected")), 1)]


def run(_: Any) -> list[Row]:
    cases = [lambda lab: never_reads(lab, "asks for 2 GB, never reads", b""),
             lambda lab: never_reads(lab, "the same, with a write after each read", encode("INCR", "count")),
             million_unread, idle_clients, out_of_descriptors]
    rows = []
    for case in cases:
        with Lab() as lab:
            rows += case(lab)
    return rows


SCENARIOS = [Study("misbehaving-clients", run)]
