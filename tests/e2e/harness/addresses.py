"""Addresses as the fleet file writes them, and ports that nobody else will take."""

import random
import socket

from .waiting import PATIENCE

# Below the range for outgoing connections, which could take a port while its server is down.
PORTS = range(10000, 32768)


def claim_port():
    """Returns a free port, and a socket that keeps every other test run off it until closed."""
    for port in random.SystemRandom().sample(PORTS, 50):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0ringway-test-port-{port}")
            with socket.socket() as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(("127.0.0.1", port))
            return port, claim
        except OSError:
            claim.close()
    raise RuntimeError("no free port")


def is_unix(address):
    return address.startswith("/")


def host_and_port(address):
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def connect(address, timeout=PATIENCE):
    if not is_unix(address):
        connection = socket.create_connection(host_and_port(address), timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def accepts_connections(address):
    try:
        connect(address).close()
    except OSError:
        return False
    return True
