"""The two kinds of entry in a scenario file's SCENARIOS."""

from dataclasses import dataclass, field
from typing import Any, Callable, Optional, Sequence

from .workload import Load, Operation

PEERS = ("twemproxy", "predixy")


@dataclass(frozen=True)
class Scenario:
    """One load, run through Ringway, through each peer that can serve it, and straight to one Redis."""

    name: str
    load: Load
    fill: Optional[Operation] = None  # run first, on each key
    goal: Optional[float] = None  # how many times less CPU than the best peer
    peers: Sequence[str] = PEERS
    direct: bool = True
    nodes: int = 4
    workers: int = 1
    unix: bool = False  # towards clients and nodes
    tls: bool = False  # towards clients
    settings: dict[str, Any] = field(default_factory=dict)  # for Ringway's pool
    top_settings: dict[str, Any] = field(default_factory=dict)
    length: float = 1  # as a multiple of the usual measuring time
    # Gets the Contender as measuring starts, to kill a node or reload. Each round then has a new fleet.
    during: Optional[Callable[[Any], None]] = None
    # Gets the Contender and the generator's figures after a round; returns more figures to report.
    observe: Optional[Callable[[Any, dict[str, Any]], dict[str, float]]] = None


@dataclass(frozen=True)
class Study:
    """Any other measurement. `run` gets the driver's options, and returns a table, one dict to a row."""

    name: str
    run: Callable[[Any], list[dict[str, Any]]]
