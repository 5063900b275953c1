"""The daemon and its command line."""

import os
import re
import signal
import subprocess
from pathlib import Path

import yaml

from .client import Endpoint
from .process import Process
from .waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[3]
RINGWAY = str(Path(os.environ.get("RINGWAY", ROOT / "build/ringway")).resolve())
SANITIZER_REPORT = re.compile(r"(?:ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")


def ringway(*arguments, input=None, text=True, **options):
    """Runs a subcommand to its end. Fails on a crash or a sanitizer report, but not on an exit status."""
    result = subprocess.run([RINGWAY, *map(str, arguments)], input=input or ("" if text else b""), text=text,
                            capture_output=True, timeout=options.pop("timeout", PATIENCE), **options)
    errors = result.stderr if text else result.stderr.decode(errors="replace")
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(errors), \
        f"ringway {arguments} ended with status {result.returncode}:\n{errors}"
    return result


def node_entry(node, **settings):
    """A node, mock or relay as an entry of a pool's `nodes`."""
    return {"name": node.name, "address": node.address, **settings}


class FleetDumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write_fleet(path, fleet):
    """Replaces the file in one step. `fleet` is a dict, or the file's text or bytes."""
    if isinstance(fleet, dict):
        fleet = yaml.dump(fleet, Dumper=FleetDumper, sort_keys=False)
    draft = path.with_suffix(".draft")
    draft.write_bytes(fleet.encode() if isinstance(fleet, str) else fleet)
    draft.replace(path)
    return path


class Proxy(Process, Endpoint):
    """`fleet` is the fleet file as a dict: edit it, then reload(). `pool`, `nodes` and `address` are those of
    its first pool."""

    def __init__(self, lab, label, fleet, password=None, **options):
        super().__init__(lab, label, **options)
        self.fleet = fleet
        self.password = password
        self.path = write_fleet(lab.path(f"{label}.yaml"), fleet)
        self.expected_status = 0

    @property
    def pool(self):
        return next(iter(self.fleet["pools"].values()))

    @property
    def nodes(self):
        return [self.lab.backends[entry["name"]] for entry in self.pool["nodes"]]

    @property
    def address(self):
        listen = self.pool["listen"]
        return listen if isinstance(listen, str) else listen[0]

    def add_node(self, node, **settings):
        self.pool["nodes"].append(node_entry(node, **settings))

    def remove_node(self, node):
        self.pool["nodes"] = [entry for entry in self.pool["nodes"] if entry["name"] != node.name]

    def start(self, wait=True):
        write_fleet(self.path, self.fleet)
        self.expected_status = 0
        mark = self.log_mark()
        self.spawn(RINGWAY, "serve", self.path)
        if wait:
            self.wait_event("ready", since=mark)
        return self

    def log_mark(self):
        """The log's present end, for `since`."""
        return self.log_path.stat().st_size

    def events(self, event, containing="", since=0):
        """The log lines of an event. `event` is a regular expression, so "a|b" finds either."""
        with self.log_path.open("rb") as log:
            log.seek(since)
            lines = log.read().decode(errors="replace").split("\n")[:-1]
        pattern = re.compile(rf'^\S+ \w+ (?:{event})(?: |$)|"event": ?"(?:{event})"')
        return [line for line in lines if containing in line and pattern.search(line)]

    def wait_event(self, event, containing="", since=0):
        lines = self.wait_alive(lambda: self.events(event, containing, since), f"event {event} {containing}")
        return lines[0]

    def write_file(self):
        write_fleet(self.path, self.fleet)

    def wait_for_ring(self):
        """Waits until the first pool routes by its file, with every key moved."""
        def settled():
            ring = self.info("ringway")
            return ring.get("ring_phase") == "stable" and ring["file_fingerprint"] in expected and \
                ring["ring_fingerprint"] == ring["file_fingerprint"]
        expected = ringway("check", "--json", self.path).stdout
        self.wait_alive(settled, "the change of ring")

    def reload(self, fleet=None, settle=True):
        """Writes self.fleet, or in its place the given dict or text, and sends SIGHUP. True if it applied.
        With `settle`, a reload that changes the ring also waits for the keys to move."""
        write_fleet(self.path, self.fleet if fleet is None else fleet)
        mark = self.log_mark()
        self.signal(signal.SIGHUP)
        outcome = self.wait_event("reloaded|reload_failed", since=mark)
        applied = "reload_failed" not in outcome
        if applied and isinstance(fleet, dict):
            self.fleet = fleet
        if settle and self.events("ring_differs", since=mark):
            self.wait_event("resharded", since=mark)
            self.wait_for_ring()
        return applied

    def locate(self, keys, *options):
        """Maps each key to its node's name, by the file last written."""
        result = ringway("locate", *options, self.path, input="".join(f"{key}\n" for key in keys))
        assert result.returncode == 0, result.stderr
        return dict(line.rsplit("\t", 1) for line in result.stdout.splitlines())

    def keys_on(self, node, count, prefix="key:"):
        """`count` keys that the ring places on a node, given as itself or by name."""
        name = getattr(node, "name", node)
        candidates = [f"{prefix}{i}" for i in range((count + 20) * len(self.pool["nodes"]) * 4)]
        keys = [key for key, owner in self.locate(candidates).items() if owner == name]
        assert len(keys) >= count, f"only {len(keys)} of {len(candidates)} keys are on {name}"
        return keys[:count]

    def key_on(self, node, prefix="key:"):
        return self.keys_on(node, 1, prefix)[0]

    def kill(self):
        if self.running:
            self.expected_status = -signal.SIGKILL
        super().kill()

    def close(self):
        if self.process is None:
            return
        try:
            status = self.stop()
        finally:
            super().kill()
        assert status == self.expected_status and not SANITIZER_REPORT.search(self.log()), \
            f"{self.label} ended with status {status}:\n{self.log()[-20000:]}"
