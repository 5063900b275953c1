"""Stand-ins that misbehave on request: a scripted node, and a relay that can be cut."""

import contextlib
import socket
import threading

from .addresses import connect, host_and_port
from .client import Endpoint, decode, read_frame

HANG_UP = object()

INFO = (b"# Server\r\nredis_version:7.0.15\r\nrun_id:" + b"0" * 40 + b"\r\n# Persistence\r\nloading:0\r\n"
        b"# Replication\r\nrole:master\r\n")
DEFAULT_REPLIES = {
    "PING": b"+PONG\r\n",
    "INFO": b"$%d\r\n%s\r\n" % (len(INFO), INFO),
    "HELLO": b"%1\r\n$5\r\nproto\r\n:3\r\n",
    "GET": b"$-1\r\n",
    **dict.fromkeys(["AUTH", "SELECT", "CLIENT", "SET", "MSET"], b"+OK\r\n"),
}


def hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class ThreadedServer(Endpoint):
    """Runs serve(connection) on a thread for each connection."""

    def __init__(self, lab, name):
        self.lab = lab
        self.name = name
        self.address = lab.address()
        self.accepted = 0
        self.connections = set()
        self._listener = None

    def start(self):
        self._listener = socket.create_server(host_and_port(self.address), backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()
        return self

    def _accept(self, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.accepted += 1
                self.connections.add(connection)
                threading.Thread(target=self._run, args=[connection], daemon=True).start()

    def _run(self, connection):
        with connection, contextlib.suppress(OSError):
            self.serve(connection)
        self.connections.discard(connection)

    def drop_connections(self):
        for connection in list(self.connections):
            hang_up(connection)

    def kill(self):
        """Drops every connection and refuses new ones, until start()."""
        if self._listener:
            hang_up(self._listener)
            self._acceptor.join()
            self._listener = None
        self.drop_connections()

    def close(self):
        self.kill()


class MockNode(ThreadedServer):
    """`replies` maps an upper-case command name to its answer, and may be changed at any time. An answer is
    bytes, None for silence, HANG_UP, a list of these, or a function from the request (a list of bytes) to one
    of them; a generator function can wait between pieces. Probes get a healthy primary's answers. So that the
    proxy's bookkeeping does not set off a script, requests on its own keys always get the default answers."""

    def __init__(self, lab, name, replies):
        super().__init__(lab, name)
        self.replies = {**DEFAULT_REPLIES, **replies}
        self.requests = []

    def received(self, command):
        return [request for request in list(self.requests) if request[0].upper() == command.encode()]

    def serve(self, connection):
        with connection.makefile("rb") as stream:
            while True:
                request = decode(read_frame(stream))
                own = any(argument.startswith(b"ringway:") for argument in request)
                if not own:
                    self.requests.append(request)
                answer = (DEFAULT_REPLIES if own else self.replies).get(
                    request[0].decode(errors="replace").upper(), b"-ERR unknown command\r\n")
                self._answer(connection, request, answer)

    def _answer(self, connection, request, answer):
        if answer is HANG_UP:
            raise ConnectionAbortedError
        if callable(answer):
            self._answer(connection, request, answer(request))
        elif isinstance(answer, bytes):
            connection.sendall(answer)
        elif answer is not None:
            for piece in answer:
                self._answer(connection, request, piece)


class Relay(ThreadedServer):
    """A TCP path to `target`, under the target's name. cut() holds bytes back in both directions, as a broken
    network does, and heal() delivers them late. kill() and drop_connections() close instead."""

    def __init__(self, lab, target):
        super().__init__(lab, target.name)
        self.target = target
        self.password = target.password
        self._requests_flow = threading.Event()
        self._replies_flow = threading.Event()
        self._marker_seen = threading.Event()
        self.heal()

    def cut(self, requests=True, replies=True):
        if requests:
            self._requests_flow.clear()
        if replies:
            self._replies_flow.clear()

    def hold_replies_containing(self, marker):
        """Cuts a connection's replies once they hold `marker`. The event tells when that has happened."""
        self._marker = marker
        return self._marker_seen

    def heal(self):
        self._marker = None
        self._requests_flow.set()
        self._replies_flow.set()

    def serve(self, connection):
        self._requests_flow.wait()
        with connect(self.target.address, timeout=None) as onward:
            back = threading.Thread(target=self._pump, args=[onward, connection, self._replies_flow],
                                    daemon=True)
            back.start()
            self._pump(connection, onward, self._requests_flow)
            back.join()

    def alter(self, data):
        """For a subclass that tampers with what passes."""
        return data

    def _pump(self, source, sink, flow):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if flow is self._replies_flow and self._marker and self._marker in data:
                    flow.clear()
                    self._marker_seen.set()
                flow.wait()
                sink.sendall(self.alter(data))
        flow.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def close(self):
        self.kill()
        self.heal()
