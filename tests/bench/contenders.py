"""Starts what is measured, each on nodes of its own. The measured process has a core to itself; the driver,
the load generator and the nodes share another."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, Callable, Optional

import yaml

from harness import Lab
from harness.addresses import accepts_connections

from .scenario import Scenario
from .workload import Load

CORES = sorted(os.sched_getaffinity(0))
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin"
PROGRAMS = {"twemproxy": shutil.which("nutcracker", path=SEARCH_PATH), "predixy": shutil.which("predixy")}


@dataclass
class Contender:
    name: str
    lab: Any
    process: Any  # for Ringway, the harness's Proxy
    address: str
    nodes: list[Any]
    tls_ca: Optional[str] = None


def pin_driver() -> None:
    os.sched_setaffinity(0, CORES[-1:])


def pinned(scenario: Scenario) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, CORES[:scenario.workers]))]


def start_nodes(lab: Any, scenario: Scenario) -> list[Any]:
    return lab.nodes(scenario.nodes, unix=scenario.unix, args=["--hz", 1 if scenario.nodes > 16 else 10])


def make_certificate(lab: Any) -> tuple[str, str]:
    certificate, key = str(lab.path("certificate.pem")), str(lab.path("key.pem"))
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=localhost", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    return certificate, key


def client_limit(scenario: Scenario) -> int:
    """Above Redis's default of 10,000 only where the load needs that; otherwise 0."""
    return scenario.load.clients + 100 if scenario.load.clients > 9000 else 0


def start_ringway(lab: Any, scenario: Scenario) -> Contender:
    nodes = start_nodes(lab, scenario)
    pool = lab.pool(nodes, listen=lab.address(scenario.unix), **scenario.settings)
    fleet = {"workers": scenario.workers, "pools": {"bench": pool}, **scenario.top_settings}
    certificate = None
    if scenario.tls:
        certificate, key = make_certificate(lab)
        pool["tls"] = {"certificate": certificate, "key": key}
    if limit := client_limit(scenario):
        fleet["limits"] = {"clients": limit}
    proxy = lab.serve(fleet, wrapper=pinned(scenario))
    return Contender("ringway", lab, proxy, proxy.address, nodes, certificate)


def buffer_size(peer: str, load: Load) -> int:
    """The setting that most affects a peer, at what a sweep from 512 B to 256 KiB found best for such a load.
    twemproxy takes a whole buffer for each request, so with many in flight it wants small ones."""
    largest = max(operation.size() for operation in load.operations)
    if largest > 8192:
        return 262144 if largest > 131072 else 65536
    if peer == "twemproxy":
        return 512 if load.clients * load.pipeline > 4000 else 2048 if load.pipeline > 1 else 16384
    return 4096 if load.clients > 4000 else 16384


def start_peer(lab: Any, scenario: Scenario, name: str, address: str, nodes: list[Any],
               *arguments: object) -> Contender:
    process = lab.process(PROGRAMS[name], *arguments, wrapper=pinned(scenario))
    process.wait_alive(lambda: accepts_connections(address), "listening")
    return Contender(name, lab, process, address, nodes)


def start_twemproxy(lab: Any, scenario: Scenario) -> Contender:
    return serve_twemproxy(lab, scenario, start_nodes(lab, scenario))


def serve_twemproxy(lab: Any, scenario: Scenario, nodes: list[Any]) -> Contender:
    address, path = lab.address(scenario.unix), lab.path("twemproxy.yml")
    path.write_text(yaml.safe_dump({"bench": {
        "listen": address, "redis": True, "hash": "murmur", "hash_tag": "{}", "distribution": "ketama",
        "preconnect": True, "backlog": 4096,
        "servers": [f"{node.address}:1 {node.name}" for node in nodes]}}))
    return start_peer(lab, scenario, "twemproxy", address, nodes, "--conf-file", path,
                      "--output", "/dev/stderr", "--verbose", 4, "--stats-addr", "127.0.0.1",
                      "--stats-port", lab.port(), "--mbuf-size", buffer_size("twemproxy", scenario.load))


def start_predixy(lab: Any, scenario: Scenario) -> Contender:
    nodes, address, path = start_nodes(lab, scenario), lab.address(scenario.unix), lab.path("predixy.conf")
    groups = "".join(f"Group {node.name} {{\n+ {node.address}\n}}\n" for node in nodes)
    # Without the latency monitors of its sample file, and with no log line for a new connection.
    path.write_text(f"Bind {address}\nWorkerThreads {scenario.workers}\n"
                    f"BufSize {buffer_size('predixy', scenario.load)}\nLogInfoSample 0\nLogNoticeSample 0\n"
                    'StandaloneServerPool {\nRefreshMethod fixed\nHash crc16\nHashTag "{}"\n'
                    f"Distribution modula\n{groups}}}\n")
    return start_peer(lab, scenario, "predixy", address, nodes, path)


def start_direct(lab: Any, scenario: Scenario) -> Contender:
    arguments: list[object] = ["--maxclients", client_limit(scenario) or 10000]
    certificate, tls_address = None, None
    if scenario.tls:
        certificate, key = make_certificate(lab)
        port = lab.port()
        tls_address = f"127.0.0.1:{port}"
        arguments += ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key,
                      "--tls-auth-clients", "no"]
    node = lab.node(unix=scenario.unix, args=arguments, wrapper=pinned(scenario))
    return Contender("direct", lab, node, tls_address or node.address, [node], certificate)


STARTERS: dict[str, Callable[[Lab, Scenario], Contender]] = {
    "ringway": start_ringway, "twemproxy": start_twemproxy, "predixy": start_predixy, "direct": start_direct}


def entrants(scenario: Scenario) -> list[str]:
    return ["ringway", *(peer for peer in scenario.peers if PROGRAMS[peer]), *["direct"] * scenario.direct]


def start(name: str, lab: Any, scenario: Scenario) -> Contender:
    contender = STARTERS[name](lab, scenario)
    if scenario.fill:
        scenario.load.filling(scenario.fill).run(contender.address, seconds=600, tls_ca=contender.tls_ca)
    return contender
