"""Prints docs/commands.md, from the table that `command-probe table` shows."""

import subprocess
import sys
import textwrap
from typing import Iterator, NamedTuple

INTRODUCTION = """\
# Commands

Ringway knows the commands of Redis 7.0 to 8.10 and of Valkey up to 9.1, and those of Redis 8's JSON, time
series, vector set and probabilistic types. A node that lacks one gives its own error. Any other command gets
Redis's `unknown command` error, unless the fleet file declares its key positions. `commands.deny` blocks any
command.

`make command-reference` writes this page from the table in `src/resp`.
"""

SECTIONS = {
    "one key": ("On one key", "Sent to the node that holds the key."),
    "keyed": ("On keys that must be together",
              "Sent to one node. When one of these names several keys, they must share a hash tag or a "
              "`together` route, or the pool must have one node. Otherwise it gets a `CROSSSLOT` error and "
              "changes nothing."),
    "split": ("Split across nodes", "Each node gets one request for its keys, and the replies are merged."),
    "blocking": ("Blocking", "These wait in the proxy, and delay no other client."),
    "special": ("Handled by the proxy",
                "The proxy answers these itself, or chooses the nodes that they go to."),
    "admin": ("Administration", "Refused unless `commands.allow` names them. They then go to every node."),
    "refused": ("Refused", "These have no meaning through a proxy."),
}


class Command(NamedTuple):
    name: str
    section: str
    group: str
    note: str


def read_table(probe: str) -> Iterator[Command]:
    for line in subprocess.check_output([probe, "table"], text=True).splitlines():
        name, kind, _, keys, flags, categories, note = line.split("\t")
        first, last, _ = keys.split()
        one_key = kind == "keyed" and first == last and "finder" not in flags
        groups = [word for word in categories.split() if word not in ("@read", "@write", "@fast", "@slow")]
        yield Command(name.upper().replace("|", " "), "one key" if one_key else kind,
                      groups[0][1:] if groups else "other", note)


def listing(commands: list[Command], everything: list[Command]) -> str:
    """A container stands for its subcommands where they are all in this list, and is left out otherwise."""
    names = {command.name for command in commands}
    shown = set(names)
    for name in names:
        below = {command.name for command in everything if command.name.startswith(name + " ")}
        shown -= below if below <= names else {name}
    return ", ".join(f"`{name}`" for name in sorted(shown))


def table(heading: str, column: str, commands: list[Command], everything: list[Command]) -> str:
    rows = [f"| {heading} | Commands |", "|---|---|"]
    for value in sorted({getattr(command, column) for command in commands}):
        members = [command for command in commands if getattr(command, column) == value]
        label = value if column == "group" else value[0].upper() + value[1:]
        names = listing(members, everything if column == "group" else members)
        rows.append(f"| {label} | {names} |")
    return "\n".join(rows)


def section(key: str, everything: list[Command]) -> Iterator[str]:
    title, summary = SECTIONS[key]
    commands = [command for command in everything if command.section == key]
    yield f"## {title}"
    yield textwrap.fill(summary, 110)
    if key == "one key":
        yield table("Type", "group", commands, everything)
    elif key != "refused":
        yield listing(commands, everything)
    if noted := [command for command in commands if command.note]:
        yield table("Why" if key == "refused" else "Note", "note", noted, everything)


def main() -> None:
    everything = list(read_table(sys.argv[1]))
    print(INTRODUCTION)
    print("\n\n".join(part for key in SECTIONS for part in section(key, everything)))


if __name__ == "__main__":
    main()
